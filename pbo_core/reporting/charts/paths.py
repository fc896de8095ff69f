"""Charts of the winners' out-of-sample equity in CPCV and walk-forward, and of its sensitivity to costs."""

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.robustness.costs import CostCurve
from pbo_core.diagnostics.robustness.sensitivity import WalkForwardFan
from pbo_core.engine.curves import MetricSummary
from pbo_core.engine.designs import Cpcv, WalkForward
from pbo_core.engine.refit import Refit
from pbo_core.reporting.charts.primitives import (
    DARK_COLOR,
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    PlotlyProperties,
    build_axis,
    build_equity_axis,
    build_equity_layout,
    build_histogram_trace,
    build_line_trace,
    build_marker_trace,
    build_metric_axis,
    build_multiline_trace,
    build_percent_axis,
    build_reference_line,
    build_time_axis,
    compute_equity_curve,
    compute_time_coordinates,
    downsample_curve_indices,
    escape_label,
    get_favorable_color,
    select_quantile_indices,
    to_rgba,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_interval, format_number, format_percent
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.nested import format_window_winners
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.text import format_count, truncate_middle

_MAX_PLOTTED_SPLITS = 66
MAX_PLOTTED_PATHS = 30


def get_initial_equity(returns: Returns) -> float:
    return 1.0 if returns.unit == "return" else 0.0


def build_split_curve_traces(
    cpcv: Cpcv | Refit, terms: SplitTerms, max_points: int
) -> tuple[list[PlotlyProperties], list[FloatArray]]:
    """Return the traces of the winners' test equity, sampled by Sharpe quantile if there are many, and those curves.

    Each trace's curves are downsampled to about `max_points`.
    """
    returns, initial_equity = cpcv.returns, get_initial_equity(cpcv.returns)
    split_indices = select_quantile_indices(cpcv.test_metrics["sharpe"], _MAX_PLOTTED_SPLITS)
    curves = [compute_equity_curve(cpcv.get_split_returns(split_index), returns) for split_index in split_indices]
    is_loss = np.array([curve[-1] < initial_equity for curve in curves])
    steps = np.arange(max(map(len, curves)), dtype=float)
    traces = [
        build_multiline_trace(
            steps,
            [curves[index] for index in np.flatnonzero(mask)],
            name,
            to_rgba(color, 0.7),
            max_points=max_points,
            curve_numbers=split_indices[mask] + 1,
        )
        | {"showlegend": False}
        for mask, name, color in (
            (~is_loss, "Ends up", get_favorable_color(terms)),
            (is_loss, "Ends down", NEGATIVE_COLOR),
        )
        if mask.any()
    ]
    return traces, curves


def plot_split_curves(cpcv: Cpcv | Refit, terms: SplitTerms, max_points: int = 120) -> Chart:
    """Plot the winner's test equity in each split."""
    returns, initial_equity = cpcv.returns, get_initial_equity(cpcv.returns)
    traces, curves = build_split_curve_traces(cpcv, terms, max_points)
    loss_count = sum(curve[-1] < initial_equity for curve in curves)
    curve_name = f"{'leaked' if terms.is_leaked else 'past'} CPCV test curve"
    if len(curves) < cpcv.n_splits:
        title = f"Of {len(curves)} {curve_name}s, {loss_count} ended below their start"
        note = terms.append_caveat(f"They span the {cpcv.n_splits:,} splits from the worst to the best.")
    else:
        title = f"{loss_count} of {format_count(cpcv.n_splits, curve_name)} ended below their start"
        note = terms.select_note("Each curve follows one in-sample winner through its test groups.")
    return Chart(
        "split_curves",
        title=title,
        traces=traces,
        layout={
            "xaxis": build_axis(f"{terms.heading} {returns.period_name}s"),
            "yaxis": build_equity_axis(returns, curves),
            "shapes": [build_reference_line(initial_equity, "y")],
        },
        note=f"CPCV is combinatorial purged cross-validation. {note}",
    )


def _compute_path_curves(cpcv: Cpcv | Refit, path_indices: IntArray, start_row: int) -> list[FloatArray]:
    """Return the equity curve of each of `path_indices`, from `start_row` of the history on."""
    offset = start_row - cpcv.blocks.edges[0]
    return [compute_equity_curve(cpcv.get_path_returns(index)[offset:], cpcv.returns) for index in path_indices]


def _build_path_range_trace(cpcv: Cpcv, first_row: int) -> PlotlyProperties:
    """Return a band from the lowest to the highest equity of a sample of the CPCV paths, from `first_row` on."""
    start_row = int(np.clip(first_row, cpcv.blocks.edges[0], cpcv.blocks.edges[-1]))
    path_indices = select_quantile_indices(cpcv.path_metrics["sharpe"], MAX_PLOTTED_PATHS)
    curves = np.array(_compute_path_curves(cpcv, path_indices, start_row))
    times = compute_time_coordinates(cpcv.returns.index)[start_row:]
    lower, upper = curves.min(axis=0), curves.max(axis=0)
    lower_indices, upper_indices = downsample_curve_indices(lower, 300), downsample_curve_indices(upper, 300)[::-1]
    return {
        "type": "scatter",
        "mode": "none",
        "x": np.append(times[lower_indices], times[upper_indices]),
        "y": np.append(lower[lower_indices], upper[upper_indices]),
        "fill": "toself",
        "fillcolor": to_rgba(NEUTRAL_COLOR, 0.2),
        "name": f"Range of {format_count(len(curves), 'CPCV path')}",
        "showlegend": True,
        "hoverinfo": "skip",
    }


def plot_full_paths(cpcv: Cpcv | Refit, terms: SplitTerms) -> Chart:
    """Plot the equity of the CPCV paths over the full history."""
    returns, summary = cpcv.returns, MetricSummary.from_values(cpcv.path_metrics["sharpe"])
    start_row, color = int(cpcv.blocks.edges[0]), to_rgba(get_favorable_color(terms), 0.8)
    path_indices = select_quantile_indices(cpcv.path_metrics["sharpe"], MAX_PLOTTED_PATHS)
    curves = _compute_path_curves(cpcv, path_indices, start_row)
    times = compute_time_coordinates(returns.index)[start_row:]
    trace = build_multiline_trace(times, curves, "CPCV paths", color, 300, path_indices + 1)
    sharpe_range = " to ".join(dict.fromkeys((format_number(summary.lowest), format_number(summary.highest))))
    return Chart(
        "paths",
        f"Over {format_count(cpcv.n_paths, 'full path')}, Sharpe is {sharpe_range}",
        [trace | {"showlegend": False}],
        build_equity_layout(returns, curves, shapes=[build_reference_line(get_initial_equity(returns), "y")]),
        terms.append_caveat(
            findings.describe_distinct_paths(cpcv)
            + (f" {len(curves)} are drawn." if len(curves) < cpcv.n_paths else "")
        ),
    )


def plot_metric_distribution(cpcv: Cpcv, metric: str, threshold: float, terms: SplitTerms) -> Chart:
    """Plot `metric` as a histogram over the splits and as markers over the paths, with a line at `threshold`."""
    split_fraction, path_fraction = cpcv.share_below(threshold, metric)
    path_values = cpcv.path_metrics[metric][select_quantile_indices(cpcv.path_metrics[metric], 100)]
    traces = [
        build_histogram_trace(cpcv.test_metrics[metric], metric, threshold, terms, bin_count=16),
        build_marker_trace(
            path_values,
            np.zeros(len(path_values)),
            name="Paths (the histogram shows splits)",
            showlegend=True,
            marker={"symbol": "diamond", "size": 9, "color": "#fff", "line": {"color": DARK_COLOR, "width": 1}},
            cliponaxis=False,
            hovertemplate="%{x}",
        ),
    ]
    return Chart(
        f"{metric}_distribution",
        title=(
            f"{terms.heading} {get_metric_label(metric)} is below "
            f"{format_metric_value(threshold, metric, cpcv.returns)} "
            f"in {format_percent(split_fraction, 0)} of splits and {format_percent(path_fraction, 0)} of paths"
        ),
        traces=traces,
        layout={
            "xaxis": build_metric_axis(terms.adjective, metric, cpcv.returns),
            "yaxis": build_percent_axis("Share of splits", rangemode="nonnegative"),
            "shapes": [build_reference_line(threshold, "x")],
        },
    )


def plot_walk_forward(study: Study, walk: WalkForward) -> Chart:
    """Plot the equity of `walk`, the other window type, the best candidate in hindsight and the CPCV range."""
    returns, first_row, terms = study.returns, int(walk.windows.edges[0]), SplitTerms.for_curves(study)
    times = compute_time_coordinates(returns.index)[first_row:]
    hindsight = study.analysis.require_result(Analysis.walk_forward_hindsight_selection)
    best_name = returns.name_shortener(returns.names[hindsight.winner[0]], 28)
    reference_returns = study.analysis.reference_returns.to_numpy()
    lines = [
        (reference_returns[first_row:], findings.format_comparison_label(study), NEUTRAL_COLOR, 1.8, "dot"),
        (
            returns.values[first_row:, hindsight.winner[0]],
            f"Best in hindsight: {best_name}",
            get_favorable_color(terms),
            1.5,
            "solid",
        ),
        *(
            (
                variant.path.to_numpy(),
                "Anchored walk-forward" if variant.windows.anchored else "Rolling walk-forward",
                TEST_COLOR,
                width,
                dash,
            )
            for variant, width, dash in ((study.analysis.alternate_walk_forward, 1.3, "dot"), (walk, 2.4, "solid"))
            if variant
        ),
    ]
    curves = [compute_equity_curve(period_returns, returns) for period_returns, *_ in lines]
    traces = [
        build_line_trace(times, curve, label, color, width, dash)
        for curve, (_, label, color, width, dash) in zip(curves, lines, strict=True)
    ]
    if len(walk.split_layout) <= 60:
        window_starts = walk.windows.edges[:-1] - first_row
        traces.append(
            build_marker_trace(
                times[window_starts],
                curves[-1][window_starts],
                marker={"color": TEST_COLOR, "size": 8},
                text=list(map(escape_label, format_window_winners(walk))),
                hovertemplate="From here: %{text}<extra></extra>",
            )
        )
    if study.cpcv:
        traces.insert(0, _build_path_range_trace(study.cpcv, first_row))
    title = (
        f"Walk-forward earns a Sharpe of {format_number(walk.metrics['sharpe'])}. On the same dates, "
        f"the best in hindsight, {best_name}, shows {format_number(hindsight.test_metrics['sharpe'][0])}"
    )
    if benchmark := walk.benchmark_selection:
        title += f", and {truncate_middle(benchmark.names[0], 20)} {format_number(benchmark.metrics['sharpe'])}"
    return Chart(
        "walk_forward",
        title,
        traces,
        build_equity_layout(returns, curves),
        note=f"{terms.select_note('Only walk-forward could have been traded.')} A dot starts each window.",
        height=380,
    )


def plot_walk_forward_fan(fan: WalkForwardFan, terms: SplitTerms) -> Chart:
    """Plot the equity of each walk-forward design in `fan`, from their first common row."""
    returns = fan.walks[0].returns
    times = compute_time_coordinates(returns.index)[fan.first_row :]
    curves = [
        compute_equity_curve(walk.path.to_numpy()[fan.first_row - returns.row_count :], returns) for walk in fan.walks
    ]
    traces = [build_line_trace(times, curves[0], "Current settings", TEST_COLOR, 2.4)]
    if len(curves) > 1:
        traces.insert(
            0,
            build_multiline_trace(
                times, curves[1:], "Other start dates and window lengths", to_rgba(NEUTRAL_COLOR, 0.55), max_points=160
            ),
        )
    return Chart(
        "walk_forward_fan",
        title=(
            f"Over {format_count(len(curves), 'walk-forward test')}, "
            f"Sharpe since {returns.get_row_label(fan.first_row)} "
            f"runs from {format_interval(fan.sharpes.min(), fan.sharpes.max())}"
        ),
        traces=traces,
        layout=build_equity_layout(returns, curves),
        note=terms.select_note("The spread shows how much any one curve owes to its dates.")
        + " All start at the first date that they share.",
    )


def plot_cost_curve(curve: CostCurve, basis: Basis, terms: SplitTerms) -> Chart:
    """Plot the winners' out-of-sample Sharpe ratio and PBO against the trading cost in basis points."""
    cost_noun = "extra cost" if curve.included_cost_bps is None else "cost"
    basis_name = findings.format_basis_name(basis, 20)
    shapes = [build_reference_line(0, "y"), build_reference_line(0.5, "y") | {"yref": "y2"}]
    if curve.break_even_bps is None:
        finding = f"still beat {basis_name} at {curve.cost_bps[-1]:,g} basis points of {cost_noun}"
    elif curve.break_even_bps == 0:
        finding = f"do not beat {basis_name} even with no {cost_noun}"
    else:
        finding = (
            f"break even against {basis_name} at {format_number(curve.break_even_bps, 1)} basis points of {cost_noun}"
        )
        shapes.append(build_reference_line(curve.break_even_bps, "x", "break-even", dash="dot"))
    if curve.included_cost_bps:
        shapes.append(build_reference_line(curve.included_cost_bps, "x", "stated", dash="dot") | {"yref": "y2 domain"})
    return Chart(
        "costs",
        title=f"{terms.sentence_opener}, the in-sample winners {finding}",
        traces=[
            build_line_trace(curve.cost_bps, curve.test_sharpe, f"{terms.heading} Sharpe", get_favorable_color(terms))
            | {"mode": "lines+markers"},
            build_line_trace(curve.cost_bps, curve.pbo, "PBO", NEGATIVE_COLOR)
            | {"mode": "lines+markers", "yaxis": "y2"},
        ],
        layout={
            "xaxis": build_axis(f"Basis points of {cost_noun} on each unit traded", anchor="y2"),
            "yaxis": build_axis(f"{terms.heading} Sharpe", domain=[0.54, 1]),
            "yaxis2": build_percent_axis("PBO", domain=[0, 0.46], range=[-0.05, 1.05], dtick=0.5),
            "shapes": shapes,
            "showlegend": False,
        },
        note="CSCV's in-sample winners are chosen again at each cost, and measured against "
        f"{findings.describe_basis(basis)}.",
        height=360,
    )


def plot_walk_forward_comparison(comparison: StudyComparison) -> Chart:
    """Plot the walk-forward equity of both studies over their common dates."""
    returns, index = comparison.first.returns, comparison.curves.index
    curves = [compute_equity_curve(period_returns, returns) for period_returns in comparison.curves.to_numpy().T]
    terms = SplitTerms(any(study.analysis.curve_leak_reason for study in (comparison.first, comparison.second)))
    title = "Walk-forward on the shared dates"
    if difference := comparison.difference:
        title += (
            f": the Sharpes differ by {format_number(difference.sharpe)} "
            f"(90%: {format_interval(difference.low, difference.high)})"
        )
    return Chart(
        "compared_walks",
        title=title,
        traces=[
            build_line_trace(compute_time_coordinates(index), curve, name, color)
            for curve, name, color in zip(curves, comparison.names, (PRIMARY_COLOR, TEST_COLOR), strict=True)
        ],
        layout={"xaxis": build_time_axis(index), "yaxis": build_equity_axis(returns, curves)},
        note=terms.append_caveat("No benchmark is subtracted."),
    )
