"""The chart of the steps from the pick's backtest Sharpe ratio to its forecast."""

import numpy as np

from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.reporting.charts.primitives import (
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    Chart,
    build_axis,
    build_category_axis,
    build_marker_trace,
    build_reference_line,
    escape_label,
    to_rgba,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_interval, format_number, format_percent
from pbo_core.study.study import Study


def plot_forecast_steps(study: Study, forecast: Forecast) -> Chart:
    """Plot the backtest, adjusted and forecast Sharpe ratios as bars, with the forecast's 90% range."""
    has_declined = study.stability is not None and study.stability.declined
    # A loss shrinks upwards, and does not decay.
    last_step = "Less shrinkage and decay" if forecast.adjusted >= 0 else "Shrunk towards zero"
    steps = ["Backtest", "After selection bias" + " and decline" * has_declined, last_step]
    sharpes = np.array([forecast.backtest, forecast.adjusted, forecast.sharpe])
    labels = [f"{label}:  {format_number(sharpe)}" for label, sharpe in zip(steps, sharpes, strict=True)]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": sharpes,
        "y": np.arange(3),
        "width": 0.62,
        "marker": {"color": [to_rgba(NEUTRAL_COLOR, 0.45), to_rgba(NEUTRAL_COLOR, 0.8), to_rgba(PRIMARY_COLOR, 0.6)]},
        "hovertemplate": "%{x:.2f}<extra></extra>",
    }
    range_line = build_marker_trace(
        [forecast.low, forecast.high],
        [2, 2],
        mode="lines+markers",
        line={"color": PRIMARY_COLOR, "width": 2},
        marker={"symbol": "line-ns", "size": 9, "line": {"color": PRIMARY_COLOR, "width": 2}},
        hovertemplate="%{x:.2f}<extra></extra>",
    )
    basis_name = escape_label(findings.format_basis_name(study.analysis.basis, 24))
    return Chart(
        "forecast_steps",
        title=(
            f"From a backtest Sharpe of {format_number(forecast.backtest)}, "
            f"expect {'at most ' * forecast.upper_limit}{format_number(forecast.sharpe)} "
            f"(90%: {format_interval(forecast.low, forecast.high)})"
        ),
        traces=[bars, range_line],
        layout={
            "xaxis": build_axis(f"Annualised Sharpe against {basis_name}"),
            "yaxis": build_category_axis(labels, max_length=60),
            "shapes": [build_reference_line(0, "x", dash="solid")],
        },
        note=(
            "Shrinkage moves weak evidence towards zero, and decay takes "
            f"{format_percent(forecast.decay, 0)} off any profit that remains. The line is the 90% range."
        ),
        height=170,
    )
