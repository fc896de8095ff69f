"""The chart of one backtest's forecast against the number of trials that it was chosen from."""

import numpy as np

from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.reporting.charts.primitives import (
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    Chart,
    build_axis,
    build_line_trace,
    build_marker_trace,
    build_reference_line,
)
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_number
from pbo_core.study.study import Study

_MIN_AXIS_TRIALS = 10_000
_REFERENCE_TRIALS = 100


def plot_forecast_by_trials(study: Study, single_trial_forecast: Forecast) -> Chart:
    """Plot the adjusted and forecast Sharpe ratios for each `n_trials`, and mark the stated count."""
    n_trials = study.analysis.n_trials
    trial_counts = np.unique(np.geomspace(1, max(_MIN_AXIS_TRIALS, 10 * n_trials), 60).round())
    forecasts = [single_trial_forecast.deflate_for_trials(int(count)) for count in trial_counts]
    traces = [
        build_line_trace(
            trial_counts, np.array([forecast.adjusted for forecast in forecasts]), "After selection bias", NEUTRAL_COLOR
        ),
        build_line_trace(
            trial_counts, np.array([forecast.sharpe for forecast in forecasts]), "Forecast", PRIMARY_COLOR, 2.2
        ),
    ]
    if stated_forecast := study.forecast:
        traces.append(
            build_marker_trace(
                [n_trials],
                [stated_forecast.sharpe],
                name="As stated",
                marker={"color": PRIMARY_COLOR, "size": 12, "symbol": "diamond"},
                showlegend=True,
                hovertemplate="%{x:,}: %{y:.2f}",
            )
        )
    compared_count = n_trials if n_trials > 1 else _REFERENCE_TRIALS
    return Chart(
        "forecast_by_trials",
        title=(
            f"Expect a Sharpe of {'at most ' * single_trial_forecast.upper_limit}"
            f"{format_number(single_trial_forecast.sharpe)} if this was the only trial, and "
            f"{format_number(single_trial_forecast.deflate_for_trials(compared_count).sharpe)} "
            f"{'as' if n_trials > 1 else 'if it was'} the best of {compared_count:,}"
        ),
        traces=traces,
        layout={
            "xaxis": build_axis("Number of trials (log scale)", type="log", dtick=1, tickformat="~s"),
            "yaxis": build_axis("Annualised Sharpe"),
            "shapes": [build_reference_line(0, "y", dash="solid")],
        },
        note=(
            f"Measured against {findings.format_basis_name(study.analysis.basis)}. "
            "Selection bias is the best Sharpe that so many independent trials would show by luck. The forecast is "
            "lower again, because it shrinks weak evidence and allows for decay."
        ),
        height=320,
    )
