"""Charts of one candidate's equity, and of the candidates' scores over their parameters."""

import math

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.candidates import compute_parameter_profile
from pbo_core.reporting.charts.primitives import (
    DARK_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    PlotlyProperties,
    build_axis,
    build_category_axis,
    build_color_bar,
    build_equity_layout,
    build_line_trace,
    build_marker_trace,
    build_metric_axis,
    compute_equity_curve,
    compute_time_coordinates,
    escape_label,
    select_quantile_indices,
    to_rgba,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_number
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label, is_percentage
from pbo_core.study.study import Study
from pbo_core.utils.text import truncate_middle

_PANELS_PER_ROW, _MAX_POINTS_PER_PANEL = 5, 300


def plot_candidate_equity(study: Study, column: int) -> Chart:
    """Plot the equity of the candidate at index `column`, of the pick and of the reference series."""
    returns, pick = study.returns, study.pick
    name = returns.name_shortener(returns.names[column], 48)
    lines = [
        (study.analysis.reference_returns.to_numpy(), findings.format_comparison_label(study), NEUTRAL_COLOR, "dot"),
        (pick.returns.to_numpy(), f"Selected: {returns.name_shortener(pick.name, 38)}", PRIMARY_COLOR, "solid"),
        *([(returns.values[:, column], name, TEST_COLOR, "solid")] if column != pick.column_index else []),
    ]
    times = compute_time_coordinates(returns.index)
    curves = [compute_equity_curve(period_returns, returns) for period_returns, *_ in lines]
    title = f"{name} has a backtest Sharpe of {format_number(study.candidates['sharpe'].iloc[column])}"
    if column == pick.column_index:
        title += ", and is the selected strategy"
    elif returns.nonconstant_mask[column] and pick.returns.std() > 0:
        correlation = np.corrcoef(pick.returns, returns.values[:, column])[0, 1]
        title += f", and correlates with the selected strategy at {format_number(correlation)}"
    return Chart(
        "one_candidate",
        title=title,
        traces=[
            build_line_trace(times, curve, label, color, dash=dash)
            for curve, (_, label, color, dash) in zip(curves, lines, strict=True)
        ],
        layout=build_equity_layout(returns, curves),
        note="These curves are hindsight, and not what to expect.",
    )


def _build_parameter_axis(parameter: str, levels: pd.Index) -> PlotlyProperties:
    """Return a category axis of the `levels` of `parameter`, with the first at the origin."""
    axis = build_category_axis(list(levels), max_length=14, title=escape_label(parameter, 40))
    return axis | {"range": [-0.5, len(levels) - 0.5]}


def plot_parameter_profile(study: Study, parameter: str) -> Chart:
    """Plot the mean full-history score at each level of `parameter`."""
    returns, objective, name = study.returns, study.settings.objective, truncate_middle(parameter, 24)
    mean_scores = compute_parameter_profile(returns, study.analysis.full_history_scores, parameter)
    trace = build_line_trace(np.arange(len(mean_scores), dtype=float), mean_scores.to_numpy(), name, PRIMARY_COLOR)
    title = f"No score over {name} is finite"
    if mean_scores.notna().any():
        title = (
            f"The mean {get_metric_label(objective)} is highest at {name} "
            f"{truncate_middle(str(mean_scores.idxmax()), 20)}: "
            f"{format_metric_value(mean_scores.max(), objective, returns)}"
        )
    return Chart(
        "parameter_profile",
        title=title,
        traces=[trace | {"mode": "lines+markers", "showlegend": False, "hovertemplate": "%{y:.3~r}<extra></extra>"}],
        layout={
            "xaxis": _build_parameter_axis(parameter, mean_scores.index),
            "yaxis": build_metric_axis("Backtest", objective, returns),
        },
        height=260,
    )


def plot_parameter_map(study: Study, x_parameter: str, y_parameter: str) -> Chart:
    """Plot a heatmap of the score over two parameters, with markers sized by the fraction of splits won."""
    score_table, win_table = study.parameter_map(x_parameter, y_parameter)
    returns, objective = study.returns, study.settings.objective
    scores, win_fractions = score_table.to_numpy(float), np.nan_to_num(win_table.to_numpy(float))
    rows, columns = np.nonzero(win_fractions)
    heatmap = {
        "type": "heatmap",
        "z": scores,
        "xgap": 1,
        "ygap": 1,
        "colorscale": [[0, to_rgba(PRIMARY_COLOR, 0.04)], [1, PRIMARY_COLOR]],
        "hoverongaps": False,
        "colorbar": build_color_bar(f"Full-history {get_metric_label(objective)}", is_percentage(objective, returns)),
        "hovertemplate": "%{x}, %{y}: %{z:.3~r}<extra></extra>",
    }
    win_markers = build_marker_trace(
        columns,
        rows,
        customdata=win_fractions[rows, columns],
        marker={
            "size": 4 + 20 * np.sqrt(win_fractions[rows, columns]),
            "color": "#fff",
            "opacity": 0.95,
            "line": {"color": DARK_COLOR, "width": 1},
        },
        hovertemplate="%{x}, %{y}: wins %{customdata:.1%}<extra></extra>",
    )
    title = "Score and wins over two parameters"
    if np.isfinite(scores).any():
        row, column = np.unravel_index(np.nanargmax(scores), scores.shape)
        neighborhood = scores[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        if neighbor_count := int(np.isfinite(neighborhood).sum()) - 1:
            neighbor_mean = (np.nansum(neighborhood) - scores[row, column]) / neighbor_count
            title = (
                f"The best cell scores {format_metric_value(scores[row, column], objective, returns)}, "
                f"and its neighbours {format_metric_value(neighbor_mean, objective, returns)} on average"
            )
    return Chart(
        "parameter_map",
        title=title,
        traces=[heatmap, win_markers],
        layout={
            "xaxis": _build_parameter_axis(x_parameter, score_table.columns),
            "yaxis": _build_parameter_axis(y_parameter, score_table.index),
        },
        note="A dot's size is the fraction of the splits that it wins. A plateau has neighbours near its best; a "
        "spike stands alone.",
        height=max(360, 120 + 14 * len(scores)),
    )


def plot_parameter_scores(study: Study, parameter_names: list[str], max_panels: int = 20) -> Chart:
    """Plot the candidates' full-history scores against each of `parameter_names`, one panel per parameter."""
    returns, objective, scores = study.returns, study.settings.objective, study.analysis.full_history_scores
    assert returns.parameters is not None
    plotted_names = [name for name in returns.parameters.columns if name in parameter_names[:max_panels]]
    finite_columns = np.flatnonzero(np.isfinite(scores))
    sample = finite_columns[select_quantile_indices(scores[finite_columns], _MAX_POINTS_PER_PANEL)]
    groups = (
        (sample, "Candidates", {"color": to_rgba(NEUTRAL_COLOR, 0.6), "size": 4}),
        (
            sample[study.pick.candidate_mask[sample]] if study.pick.column_index is None else [study.pick.column_index],
            "Selected strategy",
            {"color": PRIMARY_COLOR, "size": 9, "symbol": "diamond"},
        ),
    )
    row_count = math.ceil(len(plotted_names) / _PANELS_PER_ROW)
    column_count = math.ceil(len(plotted_names) / row_count)
    height = 110 + 140 * row_count
    row_gap, traces, layout = 62 / (height - 110), [], {}
    panel_height = (1 + row_gap) / row_count - row_gap
    for panel_index, name in enumerate(plotted_names):
        row, column = divmod(panel_index, column_count)
        suffix, values = str(panel_index + 1) if panel_index else "", returns.parameters[name]
        is_numeric, top = values.dtype.kind in "iuf", 1 - row * (panel_height + row_gap)
        layout[f"xaxis{suffix}"] = build_axis(
            escape_label(str(name), 20),
            type=select_parameter_scale(values) if is_numeric else "category",
            domain=[column / column_count, (column + 0.9) / column_count],
            anchor=f"y{suffix}",
            nticks=4,
        )
        y_axis = build_metric_axis("Backtest", objective, returns) | {"title": {"text": ""}}
        layout[f"yaxis{suffix}"] = y_axis | {
            "domain": [max(top - panel_height, 0), top],
            "anchor": f"x{suffix}",
            "showticklabels": column == 0,
            **({"matches": "y"} if suffix else {}),
        }
        traces += [
            build_marker_trace(
                values.to_numpy(float)[columns]
                if is_numeric
                else [escape_label(str(value), 20) for value in values.iloc[columns]],
                scores[columns],
                xaxis=f"x{suffix}",
                yaxis=f"y{suffix}",
                name=group_name,
                showlegend=panel_index == 0,
                marker=marker,
                text=[escape_label(returns.name_shortener(returns.names[index], 24)) for index in columns],
                hovertemplate="%{text}<br>%{x}: %{y:.3~r}<extra></extra>",
            )
            for columns, group_name, marker in groups
        ]
    note = "These scores are hindsight. An optimizer crowds its trials around a peak even on noise."
    if len(sample) < returns.candidate_count:
        note += f" {len(sample):,} of {returns.candidate_count:,} candidates are drawn."
    if max_panels < len(parameter_names):
        note += f" {len(plotted_names)} of {len(parameter_names):,} parameters are drawn."
    title = f"Backtest {get_metric_label(objective)} against each parameter"
    return Chart("parameter_scores", title, traces, layout, note, height)


def select_parameter_scale(values: pd.Series) -> str:
    """Return "log" for positive `values` whose median is nearer the minimum than uniform sampling explains."""
    return "log" if values.min() > 0 and values.max() > 10 * values.median() else "linear"
