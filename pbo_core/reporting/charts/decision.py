"""Charts of the selection rules' forecasts and the one-year outlook."""

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.reporting.charts.primitives import (
    NEGATIVE_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    PlotlyProperties,
    build_amount_axis,
    build_axis,
    build_band_shape,
    build_category_axis,
    build_line_trace,
    build_reference_line,
    escape_label,
    to_rgba,
)
from pbo_core.reporting.text import decision, findings
from pbo_core.reporting.text.formatting import capitalize_first, format_amount
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.returns import Unit
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study


def plot_rule_forecasts(study: Study) -> Chart:
    """Plot each selection rule's forecast Sharpe ratio, with its 90% interval, and its backtest Sharpe ratio."""
    rules = study.analysis.require_result(Analysis.rules)
    forecasts = rules["forecast"].to_numpy()
    common_properties: PlotlyProperties = {
        "type": "scatter",
        "mode": "markers",
        "y": np.arange(len(rules)),
        "showlegend": True,
        "hovertemplate": "%{x:.2f}",
    }
    forecast_trace = common_properties | {
        "x": forecasts,
        "name": "Forecast, with its 90% range",
        "marker": {"color": PRIMARY_COLOR, "size": 11},
        "error_x": {
            "type": "data",
            "color": PRIMARY_COLOR,
            "thickness": 2.5,
            "width": 0,
            "array": rules["high"].to_numpy() - forecasts,
            "arrayminus": forecasts - rules["low"].to_numpy(),
        },
    }
    backtest_trace = common_properties | {
        "x": rules["backtest"].to_numpy(),
        "name": "Backtest",
        "marker": {"color": TEST_COLOR, "size": 13, "symbol": "diamond-open", "line": {"width": 2.5}},
    }
    labels = [format_setting_value(rule) + (" (n/a)" if reason else "") for rule, reason in rules["why_not"].items()]
    selected_row = list(rules.index).index(study.settings.rule)
    basis_name = escape_label(findings.format_basis_name(study.analysis.basis, 24))
    return Chart(
        "rules",
        title=decision.describe_rule_comparison(study),
        traces=[forecast_trace, backtest_trace],
        layout={
            "xaxis": build_axis(f"Annualised Sharpe against {basis_name}"),
            "yaxis": build_category_axis(labels),
            "shapes": [
                build_band_shape(
                    0,
                    1,
                    to_rgba(PRIMARY_COLOR, 0.08),
                    xref="x domain",
                    yref="y",
                    y0=selected_row - 0.5,
                    y1=selected_row + 0.5,
                ),
                build_reference_line(0, "x"),
            ],
        },
        note="The chosen selection method is shaded.",
        height=300,
    )


def build_forecast_cone(
    bands: pd.DataFrame, unit: Unit, period_name: str
) -> tuple[list[PlotlyProperties], PlotlyProperties]:
    """Return the traces and layout of the 90% band, median and stop line in `bands`, each starting at the origin."""
    steps = np.append(0.0, bands.index)
    curves = {name: np.append(0.0, values) for name, values in bands.items()}
    traces = [
        build_line_trace(steps, curves["high"], "High", PRIMARY_COLOR, 0, max_points=len(steps))
        | {"showlegend": False},
        build_line_trace(steps, curves["low"], "90% of simulated paths", PRIMARY_COLOR, 0, max_points=len(steps))
        | {"fill": "tonexty", "fillcolor": to_rgba(PRIMARY_COLOR, 0.18)},
        build_line_trace(steps, curves["median"], "Median", PRIMARY_COLOR),
        build_line_trace(steps, curves["stop"], "Stop line", NEGATIVE_COLOR, 1.8, "dash"),
    ]
    hover_format = {"hovertemplate": "%{x}: %{y:.1%}"} if unit == "return" else {}
    layout = {
        "xaxis": build_axis(f"{capitalize_first(period_name)}s ahead"),
        "yaxis": build_amount_axis("Cumulative return" if unit == "return" else "Cumulative profit (money)", unit),
        "shapes": [build_reference_line(0, "y", dash="dot")],
    }
    return [trace | hover_format for trace in traces], layout


def plot_outlook(study: Study, outlook: Outlook) -> Chart:
    """Plot the quantiles of the pick's simulated cumulative return over one year, with the stop line."""
    unit, bands = study.returns.unit, outlook.bands
    traces, layout = build_forecast_cone(bands, unit, study.returns.period_name)
    if len(bands) >= 4:
        layout["shapes"].append(build_reference_line(bands.index[-1] / 4, "x", "3 months", dash="dot"))
    is_upper_limit = study.analysis.require_result(Analysis.forecast).upper_limit
    low, high = (format_amount(bands[bound].iloc[-1], unit) for bound in ("low", "high"))
    return Chart(
        "cone",
        f"In a year{', at best' if is_upper_limit else ''}: {low} to {high} in 90% of simulated paths",
        traces,
        layout,
        note=decision.describe_outlook_assumptions(study),
        height=300,
    )
