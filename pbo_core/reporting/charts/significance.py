"""Charts of statistical significance: the null distribution of PBO and the deflated Sharpe ratio."""

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.verdict import HIGH_PBO, LOW_PBO, SEVERE_PBO
from pbo_core.diagnostics.significance.noise import NoiseRange
from pbo_core.diagnostics.significance.sharpe import SharpeStatistics
from pbo_core.engine.designs import Cscv
from pbo_core.reporting.charts.primitives import (
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    Chart,
    build_axis,
    build_band_shape,
    build_line_trace,
    build_marker_trace,
    build_percent_axis,
    build_reference_line,
    get_favorable_color,
    to_rgba,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_p_value_clause, format_percent
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.utils.text import format_count

_UPPER_PBO_BANDS = (
    ("moderate", LOW_PBO, HIGH_PBO, to_rgba(NEUTRAL_COLOR, 0.05)),
    ("high", HIGH_PBO, SEVERE_PBO, to_rgba(NEGATIVE_COLOR, 0.07)),
    ("severe", SEVERE_PBO, 1, to_rgba(NEGATIVE_COLOR, 0.15)),
)


def plot_noise_range(noise: NoiseRange, cscv: Cscv, terms: SplitTerms) -> Chart:
    """Plot the histogram of PBO over resampled histories without skill, with the observed PBO."""
    counts, edges = np.histogram(noise.draws, 20, (0, 1))
    fractions = counts / len(noise.draws)
    peak, color = fractions.max(), get_favorable_color(terms)
    low_band = ("low", 0, LOW_PBO, to_rgba(color, 0.1))
    traces = [
        {
            "type": "bar",
            "x": edges[:-1] + 0.025,
            "y": fractions,
            "width": 0.047,
            "name": "PBO with no skill",
            "showlegend": True,
            "marker": {"color": to_rgba(NEUTRAL_COLOR, 0.65), "line": {"width": 0}},
            "hovertemplate": "PBO near %{x}: %{y:.1%}<extra></extra>",
        },
        build_line_trace(np.array([noise.low, noise.high]), np.full(2, 1.12 * peak), "Middle 90%", NEUTRAL_COLOR, 4),
        build_line_trace(np.full(2, cscv.pbo), np.array([0, 1.2 * peak]), "This study", color, 3),
    ]
    note = f"{len(noise.draws):,} resamples of this data with every candidate's edge removed. The bands are customary."
    if noise.n_splits < cscv.n_splits:
        note += f" The p-value uses {noise.n_splits:,} splits, on which PBO is {format_percent(noise.observed)}."
    return Chart(
        "noise_range",
        title=(
            f"{terms.pbo_name} is {format_percent(cscv.pbo)}; PBO with no skill is {format_percent(noise.low, 0)} to "
            f"{format_percent(noise.high, 0)} ({format_p_value_clause(noise.p_value)})"
        ),
        traces=traces,
        layout={
            "xaxis": build_percent_axis("PBO", range=[-0.01, 1.01], tickvals=[0, LOW_PBO, HIGH_PBO, SEVERE_PBO, 1]),
            "yaxis": build_percent_axis("Share of histories", range=[0, 1.36 * peak]),
            "shapes": [
                build_band_shape(
                    start, stop, color, label={"text": name, "textposition": "top center", "font": {"size": 11}}
                )
                for name, start, stop, color in (low_band, *_UPPER_PBO_BANDS)
            ],
        },
        note=terms.append_caveat(note),
        height=340,
    )


def plot_deflated_sharpe(statistics: SharpeStatistics, basis: Basis, terms: SplitTerms) -> Chart:
    """Plot the selected strategy's deflated Sharpe ratio as a function of the number of trials."""
    trial_counts = np.unique(np.geomspace(1, max(10_000, 100 * statistics.n_trials), 80).round())
    deflated_sharpes = np.array([statistics.compute_deflated_sharpe(int(count)) for count in trial_counts])
    color = get_favorable_color(terms)
    traces = [
        build_line_trace(trial_counts, deflated_sharpes, "Deflated Sharpe", color) | {"showlegend": False},
        build_marker_trace(
            [statistics.n_trials],
            [statistics.deflated],
            name="This study",
            marker={"color": color, "size": 12, "symbol": "diamond"},
            showlegend=True,
            hovertemplate="%{x:,}: %{y:.1%}",
        ),
    ]
    return Chart(
        "deflated_sharpe",
        title=(
            f"After {format_count(statistics.n_trials, 'trial')}, "
            f"the selected strategy's deflated Sharpe is {format_percent(statistics.deflated)}"
        ),
        traces=traces,
        layout={
            "xaxis": build_axis("Number of trials (log scale)", type="log", dtick=1, tickformat="~s"),
            "yaxis": build_percent_axis("Deflated Sharpe", range=[-0.03, 1.08], dtick=0.25),
            "shapes": [build_reference_line(0.95, "y", "95%")],
        },
        note=terms.select_note(
            f"It is the confidence that the selected strategy's Sharpe against {findings.format_basis_name(basis)} is "
            "not luck. If more trials were run than uploaded, read the curve at that number."
        ),
        height=340,
    )
