"""Charts of the input data: the candidates' equity curves and their coverage."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbo_core.reporting.charts.primitives import (
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    PlotlyProperties,
    build_category_axis,
    build_discrete_color_scale,
    build_equity_axis,
    build_legend_entry,
    build_line_trace,
    build_multiline_trace,
    build_time_axis,
    compute_equity_curve,
    compute_time_coordinates,
    select_quantile_indices,
    to_rgba,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.returns import Returns
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_count

_MAX_BACKGROUND_CURVES = 30
_MAX_COVERAGE_COLUMNS = 20
_MAX_COVERAGE_BUCKETS = 250


def build_candidate_background(returns: Returns) -> tuple[PlotlyProperties, PlotlyProperties, str]:
    """Return a gray trace of candidates sampled from worst to best, its y axis, and a note if any are omitted."""
    columns = select_quantile_indices(returns.moments[0], _MAX_BACKGROUND_CURVES)
    curves = [compute_equity_curve(returns.values[:, column], returns) for column in columns]
    trace = build_multiline_trace(
        compute_time_coordinates(returns.index), curves, "Candidates", to_rgba(NEUTRAL_COLOR, 0.55), max_points=160
    )
    note = f"{len(columns)} of {returns.candidate_count:,} candidates are drawn, from the worst to the best."
    return trace, build_equity_axis(returns, curves), note if len(columns) < returns.candidate_count else ""


def plot_equity_curves(study: Study) -> Chart:
    """Plot the equity of the best candidate, the pick and the benchmark over a sample of the candidates."""
    returns, objective, hindsight = study.returns, study.settings.objective, study.analysis.hindsight_selection
    background, y_axis, note = build_candidate_background(returns)
    times, best_column = compute_time_coordinates(returns.index), int(hindsight.winner[0])
    best_name = returns.name_shortener(returns.names[best_column], 40)
    lines = [(returns.values[:, best_column], best_name, PRIMARY_COLOR, 2.2, "solid")]
    if study.pick.column_index != best_column:
        lines.append(
            (
                study.pick.returns.to_numpy(),
                f"Selected: {returns.name_shortener(study.pick.name, 38)}",
                TEST_COLOR,
                2.2,
                "solid",
            )
        )
    if returns.benchmark is not None:
        lines.append(
            (returns.benchmark.to_numpy(), findings.format_comparison_label(study), NEGATIVE_COLOR, 1.5, "dot")
        )
    label, score_text = get_metric_label(objective), format_metric_value(hindsight.train_score[0], objective, returns)
    return Chart(
        "equity",
        title=(
            f"The backtest of {best_name} has a {label} of {score_text}"
            if study.analysis.is_single_backtest
            else f"In hindsight, {best_name} has the best {label}: {score_text}"
        ),
        traces=[
            *[background] * (returns.candidate_count > 1),
            *(
                build_line_trace(times, compute_equity_curve(period_returns, returns), label, color, width, dash)
                for period_returns, label, color, width, dash in lines
            ),
        ],
        layout={"xaxis": build_time_axis(returns.index), "yaxis": y_axis},
        note=note,
    )


def plot_coverage(values: FloatArray, names: Sequence[str], index: pd.Index) -> Chart:
    """Plot the flat, active and missing periods of `values`, of shape (rows, columns), in which NaN is missing.

    If there are too many columns, those with the most missing cells take priority.
    """
    missing_counts = np.isnan(values).sum(axis=0)
    incomplete_count = int(np.count_nonzero(missing_counts))
    incomplete_columns = np.argsort(-missing_counts, kind="stable")[: min(incomplete_count, _MAX_COVERAGE_COLUMNS)]
    complete_columns = np.flatnonzero(missing_counts == 0)
    columns = np.union1d(
        incomplete_columns,
        complete_columns[select_quantile_indices(complete_columns, _MAX_COVERAGE_COLUMNS - len(incomplete_columns))],
    )
    sample = values[:, columns]
    is_active = (sample != 0) & (sample != np.roll(sample, 1, axis=0))
    bucket_starts = np.unique(np.linspace(0, len(values), _MAX_COVERAGE_BUCKETS, endpoint=False).astype(int))
    # One missing cell sets the state of its whole bucket, so that short gaps stay visible.
    states = np.where(
        np.logical_or.reduceat(np.isnan(sample), bucket_starts), 2, np.logical_or.reduceat(is_active, bucket_starts)
    )
    colors = {"Flat": to_rgba(NEUTRAL_COLOR, 0.3), "Active": to_rgba(PRIMARY_COLOR, 0.55), "Missing": NEGATIVE_COLOR}
    heatmap = {
        "type": "heatmap",
        "z": states.T.astype(np.int8),
        "x": compute_time_coordinates(index)[np.append(bucket_starts, len(values))],
        "ygap": 1,
        "hoverinfo": "skip",
        **build_discrete_color_scale(list(colors.values())),
    }
    missing_text = (
        f"{format_count(missing_counts.sum(), 'missing cell')}, in {format_count(incomplete_count, 'column')}"
    )
    return Chart(
        "coverage",
        f"The file has {missing_text}" if incomplete_count else "No cell is missing",
        [heatmap, *(build_legend_entry(name, color) for name, color in colors.items())],
        {
            "xaxis": build_time_axis(index) | {"showgrid": False},
            "yaxis": build_category_axis([names[column] for column in columns.tolist()]),
        },
        note="Flat is a known zero; missing is unknown."
        + (f" {len(columns)} of {len(names):,} columns are drawn." if len(columns) < len(names) else ""),
        height=max(200, 110 + 15 * len(columns)),
    )
