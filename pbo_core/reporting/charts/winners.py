"""Charts of the CSCV winners: win frequencies, returns by block and out-of-sample degradation."""

import numpy as np

from pbo_core.diagnostics.robustness.degradation import Degradation
from pbo_core.reporting.charts.primitives import (
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    Chart,
    build_axis,
    build_category_axis,
    build_color_bar,
    build_histogram_trace,
    build_metric_axis,
    build_percent_axis,
    build_reference_line,
    escape_label,
    get_favorable_color,
    to_rgba,
)
from pbo_core.reporting.text.formatting import capitalize_first, format_percent
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count

_MAX_PLOTTED_WINNERS = 10


def plot_win_frequencies(study: Study) -> Chart:
    """Plot the fraction of splits won by each of the most frequent winners, with its mean out-of-sample rank."""
    winners = study.analysis.require_result(Analysis.winners)
    returns, top_winners = study.returns, winners.head(_MAX_PLOTTED_WINNERS)
    win_fractions, ranks = top_winners["share"].to_numpy(), top_winners["relative_rank"].to_numpy()
    terms = SplitTerms.from_study(study)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": win_fractions,
        "y": np.arange(len(top_winners)),
        "marker": {"color": [NEGATIVE_COLOR if rank < 0.5 else get_favorable_color(terms) for rank in ranks]},
        "text": [f"ranks {format_percent(rank, 0)}" for rank in ranks],
        "textposition": "outside",
        "textfont": {"size": 11},
        "customdata": [escape_label(returns.name_shortener(name, 160), 160) for name in top_winners.index],
        "cliponaxis": False,
        "hovertemplate": "%{customdata}<br>wins %{x:.1%}, %{text}<extra></extra>",
    }
    # The axis is extended to fit the bar labels, but its ticks must not exceed 100%.
    tick_options = {"tickvals": np.linspace(0, 1, 5)} if win_fractions.max() > 0.6 else {}
    return Chart(
        "winner_shares",
        title=(
            f"{len(winners):,} of {format_count(returns.candidate_count, 'candidate')} were ever the in-sample winner; "
            f"the most frequent took {format_percent(win_fractions[0], 0)}"
        ),
        traces=[bars],
        layout={
            "xaxis": build_percent_axis("Share of splits won", range=[0, 1.7 * win_fractions.max()], **tick_options),
            "yaxis": build_category_axis(list(top_winners.index), returns.name_shortener),
        },
        note=f"The rank is its mean {terms.adjective} rank when it wins; the median is 50%.",
        height=360,
    )


def plot_block_heatmap(study: Study) -> Chart:
    """Plot the total return of each of the most frequent winners in each block."""
    returns, block_count = study.returns, study.analysis.blocks.block_count
    columns = study.analysis.require_result(Analysis.winners)["column"].to_numpy()[:_MAX_PLOTTED_WINNERS]
    totals, as_percent = (
        study.analysis.require_result(Analysis.block_results).totals[:, columns].T,
        returns.unit == "return",
    )
    color_limit = float(np.abs(totals).max()) or 1.0
    heatmap = {
        "type": "heatmap",
        "z": totals,
        "x": np.arange(1, block_count + 1),
        "xgap": 1,
        "ygap": 1,
        "zmin": -color_limit,
        "zmax": color_limit,
        "colorscale": [[0, NEGATIVE_COLOR], [0.5, to_rgba(NEUTRAL_COLOR, 0.08)], [1, PRIMARY_COLOR]],
        "colorbar": build_color_bar("Sum of returns" if as_percent else "Profit", as_percent),
        "hovertemplate": f"%{{y}}, block %{{x}}: %{{z:{'.1%' if as_percent else ',.4~r'}}}<extra></extra>",
    }
    gains = np.maximum(totals[0], 0)
    return Chart(
        "block_heat_map",
        title=(
            f"The most frequent in-sample winner made {format_percent(gains.max() / gains.sum(), 0)} "
            f"of its gains in block {gains.argmax() + 1}"
            if gains.any()
            else "The most frequent in-sample winner gained in no block"
        ),
        traces=[heatmap],
        layout={
            "xaxis": build_axis("Block", dtick=1 if block_count <= 10 else 2, showgrid=False, tickangle=0),
            "yaxis": build_category_axis([returns.names[column] for column in columns], returns.name_shortener),
        },
        note="The most frequent in-sample winners.",
        height=360,
    )


def plot_metric_change(degradation: Degradation, metric: str, returns: Returns, terms: SplitTerms) -> Chart:
    """Plot the histogram of the winners' out-of-sample minus in-sample `metric`."""
    changes = degradation.compute_change(metric)
    median_change = float(np.median(changes))
    return Chart(
        f"change_in_{metric}",
        title=(
            f"{capitalize_first(get_metric_label(metric))} typically {'falls' if median_change < 0 else 'rises'} by "
            f"{format_metric_value(abs(median_change), metric, returns)} {terms.adverb}"
        ),
        traces=[build_histogram_trace(changes, metric, 0, terms, bin_count=24)],
        layout={
            "xaxis": build_metric_axis("Change in", metric, returns),
            "yaxis": build_percent_axis("Share of splits"),
            "shapes": [build_reference_line(0, "x", "no change")],
        },
    )
