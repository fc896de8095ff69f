"""Charts of the CSCV winners' out-of-sample ranks and scores, over all splits and in one split."""

import numpy as np
import pandas as pd

from pbo_core.engine.designs import BlockRanking, Cpcv, Cscv
from pbo_core.engine.objectives import get_break_even_score
from pbo_core.engine.selection import compute_logit
from pbo_core.reporting.charts.design import build_role_bands
from pbo_core.reporting.charts.primitives import (
    MAX_PLOTTED_MAGNITUDE,
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    TRAIN_COLOR,
    Chart,
    build_axis,
    build_equity_axis,
    build_line_trace,
    build_marker_trace,
    build_metric_axis,
    build_percent_axis,
    build_reference_line,
    build_time_axis,
    compute_equity_curve,
    compute_time_coordinates,
    escape_label,
    get_favorable_color,
    select_quantile_indices,
    to_rgba,
)
from pbo_core.reporting.text.formatting import format_number, format_percent, format_rank
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.utils.arrays import BoolArray, FloatArray

_MAX_UNBINNED_CANDIDATES = 24
_BINS_PER_SIDE = 12
_MAX_RANK_POINTS = 1_000


def compute_logit_bins(cscv: BlockRanking) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the center, width and fraction of splits of each histogram bin. No bin straddles the median."""
    candidate_count = cscv.ranked_count
    # Tied ranks are half-integers, so the counts are indexed by twice the rank.
    fractions = np.bincount((2 * cscv.rank).astype(int), minlength=2 * candidate_count + 1)[2:] / cscv.n_splits
    logits = compute_logit(np.arange(2, 2 * candidate_count + 1) / 2, candidate_count)
    if candidate_count <= _MAX_UNBINNED_CANDIDATES:
        stride = 1 if fractions[1::2].any() else 2
        centers = logits[::stride]
        return centers, np.full(len(centers), 0.85 * np.diff(centers).min()), fractions[::stride]
    bin_width = logits[-1] / _BINS_PER_SIDE
    rank_bins = np.sign(logits) * np.minimum(np.ceil(np.abs(logits) / bin_width), _BINS_PER_SIDE)
    bin_indices = np.arange(-_BINS_PER_SIDE, _BINS_PER_SIDE + 1)
    bin_fractions = np.bincount((rank_bins + _BINS_PER_SIDE).astype(int), fractions, len(bin_indices))
    # Ranks exactly on the median have a separate bin at zero. If that is empty, both sides shift to close the gap.
    centers = (bin_indices - np.sign(bin_indices) / 2 * (bin_fractions[_BINS_PER_SIDE] == 0)) * bin_width
    return centers, np.full(len(bin_indices), 0.92 * bin_width), bin_fractions.astype(float)


def plot_logit_histogram(cscv: BlockRanking, terms: SplitTerms) -> Chart:
    """Plot the histogram of the logits of the winners' out-of-sample ranks."""
    centers, widths, fractions = compute_logit_bins(cscv)
    y_max, median_fraction = 1.15 * fractions.max(), fractions[centers == 0].sum()
    favorable_color = get_favorable_color(terms)
    colors = [NEGATIVE_COLOR if center < 0 else favorable_color if center > 0 else NEUTRAL_COLOR for center in centers]
    bars = {
        "type": "bar",
        "x": centers,
        "y": fractions,
        "width": widths,
        "marker": {"color": colors, "line": {"width": 0}},
        "hovertemplate": "Logit %{x:.2f}: %{y:.1%} of splits<extra></extra>",
    }
    note = "The logit is the rank on a scale where the median is zero, so left of zero is the bottom half."
    if median_fraction:
        note += f" The bar at zero, {format_percent(median_fraction)}, is on the median."
    return Chart(
        "logit_histogram",
        title=f"{terms.pbo_name} {format_percent(cscv.pbo)}: how often the in-sample winner ranks below the median",
        traces=[bars],
        layout={
            "xaxis": build_axis(f"Logit of {terms.adjective} rank"),
            "yaxis": build_percent_axis("Share of splits", range=[0, y_max]),
            "shapes": [build_reference_line(0, "x", "median") | {"y0": median_fraction / y_max}],
        },
        note=note,
    )


def _clip_infinite_scores(scores: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return `scores` with infinite values clipped to just outside the finite range, and the mask of those values."""
    is_finite = np.abs(scores) < MAX_PLOTTED_MAGNITUDE
    low, high = (scores[is_finite].min(), scores[is_finite].max()) if is_finite.any() else (0.0, 0.0)
    margin = 0.12 * (high - low) or 1.0
    return np.clip(scores, low - margin, high + margin), ~is_finite


def plot_degradation(
    cscv: Cscv | Cpcv,
    terms: SplitTerms,
    against_rank: bool = True,
    max_points: int = 1_500,
    selected_split: int | None = None,
) -> Chart:
    """Plot each winner's in-sample score against its out-of-sample rank, or score.

    The points are a sample of `max_points` splits plus the extremes of both axes. Their `customdata` is the one-based
    split number; `selected_split` is the zero-based index of a split to highlight.
    """
    returns, objective = cscv.returns, cscv.settings.objective
    outcomes = cscv.relative_rank if against_rank else cscv.test_score
    threshold = 0.5 if against_rank else get_break_even_score(objective)
    x_values, is_x_infinite = _clip_infinite_scores(cscv.train_score)
    y_values, is_y_infinite = _clip_infinite_scores(outcomes)
    is_infinite = is_x_infinite | is_y_infinite
    split_indices = np.union1d(
        cscv.split_layout.sample_indices(max_points, cscv.settings.seed),
        [x_values.argmin(), x_values.argmax(), y_values.argmin(), y_values.argmax()],
    )
    hover_values = "" if is_infinite.any() else f"<br>in-sample %{{x}}, {terms.adjective} %{{y}}"
    traces = [
        build_marker_trace(
            x_values[split_indices],
            y_values[split_indices],
            customdata=(split_indices + 1).astype(np.int32),
            marker={
                "color": np.sign(outcomes[split_indices] - threshold),
                "symbol": np.where(is_infinite[split_indices], "x", "circle").tolist()
                if is_infinite.any()
                else "circle",
                "cmin": -1,
                "cmax": 1,
                "colorscale": [[0, NEGATIVE_COLOR], [0.5, NEUTRAL_COLOR], [1, get_favorable_color(terms)]],
                **({"size": 9, "opacity": 0.7} if len(split_indices) < 100 else {"size": 5, "opacity": 0.5}),
            },
            hovertemplate=f"Split %{{customdata:,}}{hover_values}<extra></extra>",
        )
    ]
    if selected_split is not None:
        traces.append(
            build_marker_trace(
                x_values[[selected_split]],
                y_values[[selected_split]],
                marker={"symbol": "circle-open", "size": 16, "color": TEST_COLOR, "line": {"width": 2.5}},
                hoverinfo="skip",
            )
        )
    note = (
        f"{len(split_indices):,} of {cscv.n_splits:,} splits are drawn."
        if len(split_indices) < cscv.n_splits
        else "A point is a split."
    )
    if is_infinite.any():
        note += (
            f" In {format_percent(is_infinite.mean(), 0)} the score is infinite: "
            "those are the crosses, drawn at the edge."
        )
    if against_rank:
        median_rank = format_percent(float(np.median(y_values)), 0)
        title = f"{terms.sentence_opener}, the in-sample winner's median relative rank is {median_rank}"
        y_axis = build_percent_axis(f"{terms.heading} rank", range=[-0.03, 1.03])
        note += "" if terms.is_leaked else " Higher is better."
    else:
        train_median, test_median = (
            format_metric_value(float(np.quantile(scores, 0.5, method="nearest")), objective, returns)
            for scores in (cscv.train_score, cscv.test_score)
        )
        title = f"The in-sample winner's median {get_metric_label(objective)} goes from {train_median} to {test_median}"
        y_axis = build_metric_axis(terms.adjective, objective, returns)
        x_range = np.array([x_values.min(), x_values.max()])
        traces.append(build_line_trace(x_range, x_range, "No degradation", NEUTRAL_COLOR, 1.5, "dot"))
        note += f" The slope, {format_number(cscv.slope)}, is negative even with a real edge: base nothing on it."
    return Chart(
        "rank_degradation" if against_rank else "score_degradation",
        title=title,
        traces=traces,
        layout={
            "xaxis": build_metric_axis("In-sample", objective, returns),
            "yaxis": y_axis,
            "shapes": [build_reference_line(threshold, "y", "" if against_rank else "break-even")],
        },
        note=note,
    )


def plot_split_equity(cscv: Cscv, split_index: int, terms: SplitTerms) -> Chart:
    """Plot the equity of one split's winner, separately over its training rows and its test rows."""
    returns, objective, winner = cscv.returns, cscv.settings.objective, int(cscv.winner[split_index])
    shapes, legend, _ = build_role_bands(returns, cscv.blocks, split_index)
    times, curves = compute_time_coordinates(returns.index), []
    for side in ("train", "test"):
        period_returns, rows = np.zeros(returns.row_count), cscv.split_layout.get_row_indices(side, split_index)
        period_returns[rows] = returns.values[rows, winner]
        curves.append(compute_equity_curve(period_returns, returns))
    return Chart(
        "split_equity",
        title=(
            f"{returns.name_shortener(returns.names[winner], 40)}: {get_metric_label(objective)} "
            f"{format_metric_value(cscv.train_score[split_index], objective, returns)} in-sample, "
            f"{format_metric_value(cscv.test_score[split_index], objective, returns)} {terms.adverb}"
        ),
        traces=[
            build_line_trace(times, curves[0], "In-sample", TRAIN_COLOR),
            build_line_trace(times, curves[1], terms.heading, TEST_COLOR),
            *(entry for entry in legend if entry["name"] not in ("Train", "Test")),
        ],
        layout={
            "xaxis": build_time_axis(returns.index) | {"showgrid": False},
            "yaxis": build_equity_axis(returns, curves),
            "shapes": shapes,
        },
        note="Each curve moves only in its own blocks.",
    )


def plot_split_ranks(cscv: Cscv, split_index: int, split_table: pd.DataFrame, terms: SplitTerms) -> Chart:
    """Plot the in-sample against the out-of-sample rank of the candidates in `split_table` (see `Study.split`)."""
    train_ranks, test_ranks = split_table["train_rank"].to_numpy(), split_table["test_rank"].to_numpy()
    candidate_count, sample = len(split_table), select_quantile_indices(train_ranks, _MAX_RANK_POINTS)
    traces = [
        build_marker_trace(
            train_ranks[columns],
            test_ranks[columns],
            name=name,
            marker=marker,
            text=[escape_label(cscv.returns.name_shortener(cscv.names[column])) for column in columns],
            showlegend=True,
            hovertemplate=f"%{{text}}<br>rank %{{x}} in-sample, %{{y}} {terms.adverb}<extra></extra>",
        )
        for columns, name, marker in (
            (sample, "Candidates", {"color": to_rgba(NEUTRAL_COLOR, 0.7), "size": 9 if candidate_count < 60 else 5}),
            (
                cscv.winner[[split_index]],
                "In-sample winner",
                {"color": TEST_COLOR if terms.is_leaked else PRIMARY_COLOR, "size": 13, "symbol": "diamond"},
            ),
        )
    ]
    tick_options = {"dtick": 1} if candidate_count < 12 else {}
    note = f"{len(sample):,} of {candidate_count:,} candidates are drawn. " if len(sample) < candidate_count else ""
    return Chart(
        "split_ranks",
        title=(f"The in-sample winner ranks {format_rank(cscv.rank[split_index], candidate_count)} {terms.adverb}"),
        traces=traces,
        layout={
            "xaxis": build_axis("In-sample rank (1 is worst)", **tick_options),
            "yaxis": build_axis(f"{terms.heading} rank", **tick_options),
            "shapes": [build_reference_line((candidate_count + 1) / 2, "y", "median")],
        },
        note=note + terms.select_note("A ranking that lasts would rise from left to right."),
    )
