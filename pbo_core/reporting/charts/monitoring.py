"""The chart of a live check, and its sparkline."""

import base64

import numpy as np

from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.reporting.charts.decision import build_forecast_cone
from pbo_core.reporting.charts.primitives import (
    EMBARGOED_COLOR,
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    PURGED_COLOR,
    TEST_COLOR,
    TRAIN_COLOR,
    Chart,
    PlotlyProperties,
    build_axis,
    build_line_trace,
    downsample_curve_indices,
)
from pbo_core.reporting.text import live_check
from pbo_core.reporting.text.formatting import capitalize_first, format_amount
from pbo_core.reporting.text.monitoring import STOP_LINE_DEFINITION
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray

_SPARKLINE_WIDTH, _SPARKLINE_HEIGHT, _SPARKLINE_MARGIN = 132, 44, 2


def _build_limit_traces(check: LiveCheckResult) -> list[PlotlyProperties]:
    """Return the yearly line, broken where it restarts, and the user's drawdown limit, each only where it applies."""
    traces = []
    if len(line := check.bands["yearly_stop"].dropna()):
        year_starts = np.flatnonzero(np.diff((line.index - 1) // check.frozen.rows_per_year)) + 1
        x, y = (np.insert(values.to_numpy(float), year_starts, np.nan) for values in (line.index, line))
        traces.append(build_line_trace(x, y, "Yearly stop line", PURGED_COLOR, 1.8, "dot", max_points=len(y)))
    if len(line := check.bands["drawdown_stop"].dropna()):
        x, y = np.append(0.0, line.index), np.append(-(check.frozen.max_drawdown or 0), line)
        traces.append(build_line_trace(x, y, "Your maximum drawdown", EMBARGOED_COLOR, 1.8, "dashdot"))
    return traces


def _build_result_traces(check: LiveCheckResult) -> list[PlotlyProperties]:
    """Return the cumulative result, as one trace for the holdout rows and one for the live rows that follow."""
    curve = np.append(0.0, check.curve)
    segments = (("Holdout", TRAIN_COLOR, 0, check.holdout_rows), ("Live", TEST_COLOR, check.holdout_rows, check.rows))
    return [
        build_line_trace(np.arange(start, end + 1.0), curve[start : end + 1], name, color, 2.6)
        for name, color, start, end in segments
        if end > start
    ]


def plot_live_check(study: Study, check: LiveCheckResult) -> Chart:
    """Plot the cumulative result since the freeze over the frozen forecast's range, with every limit."""
    unit, period_name = check.frozen.unit, study.returns.period_name
    traces, layout = build_forecast_cone(check.bands[["low", "median", "high", "stop"]], unit, period_name)
    hover_format = {"hovertemplate": traces[0]["hovertemplate"]}
    traces += [trace | hover_format for trace in (*_build_limit_traces(check), *_build_result_traces(check))]
    note = "The stop line never resets."
    if check.rows > check.frozen.rows_per_year:
        note += " The yearly line restarts from the result at the start of each later year."
    return Chart(
        "forward_check",
        title=(
            f"{live_check.format_status_label(check)}: {live_check.SOURCE_LABELS[check.source].lower()} of "
            f"{format_amount(check.total, unit)} as of {live_check.format_as_of(check)}"
        ),
        traces=traces,
        layout=layout | {"xaxis": build_axis(f"{capitalize_first(period_name)}s after the backtest")},
        note=f"{note} {STOP_LINE_DEFINITION}",
        height=360,
    )


def render_sparkline(check: LiveCheckResult) -> str:
    """Return an SVG data URL of the cumulative result, its starting level and the nearest limit at each row.

    It is an image because Streamlit removes inline SVG, and one Plotly chart per study would be slow to draw.
    """
    curve = np.append(0.0, check.curve)
    rows = np.arange(len(curve), dtype=float)
    limits = check.bands[["stop", "yearly_stop", "drawdown_stop"]].max(axis=1)
    limit = np.interp(rows, limits.index, limits)
    value_range = min(curve.min(), limit.min()), max(curve.max(), limit.max())

    def render_polyline(values: FloatArray, color: str, attributes: str) -> str:
        indices = downsample_curve_indices(values, _SPARKLINE_WIDTH)
        x = np.interp(rows[indices], (0, check.rows), (_SPARKLINE_MARGIN, _SPARKLINE_WIDTH - _SPARKLINE_MARGIN))
        y = np.interp(values[indices], value_range, (_SPARKLINE_HEIGHT - _SPARKLINE_MARGIN, _SPARKLINE_MARGIN))
        points = " ".join(f"{left:.1f},{top:.1f}" for left, top in zip(x, y, strict=True))
        return f'<polyline points="{points}" fill="none" stroke="{color}" {attributes}/>'

    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_SPARKLINE_WIDTH}" height="{_SPARKLINE_HEIGHT}" '
        f'viewBox="0 0 {_SPARKLINE_WIDTH} {_SPARKLINE_HEIGHT}">'
        + render_polyline(np.zeros_like(curve), NEUTRAL_COLOR, 'stroke-width="0.6"')
        + render_polyline(limit, NEGATIVE_COLOR, 'stroke-dasharray="3 2"')
        + render_polyline(curve, PRIMARY_COLOR, 'stroke-width="1.6" stroke-linejoin="round"')
        + "</svg>"
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
