"""The heatmap of markets by parameter sets."""

import numpy as np

from pbo_core.reporting.charts.primitives import (
    NEGATIVE_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    Chart,
    PlotlyProperties,
    build_color_bar,
    escape_label,
    to_rgba,
)
from pbo_core.reporting.text.findings import format_basis_name
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study

_MAX_SETS, _MAX_X_TICKS, _MAX_Y_TICKS = 400, 12, 25


def _build_label_axis(labels: list[str], max_tick_count: int) -> PlotlyProperties:
    """Return an axis of positions, because truncated labels may be equal and would merge as categories."""
    step = -(-len(labels) // max_tick_count)
    ticks = {"tickvals": list(range(0, len(labels), step)), "ticktext": labels[::step]}
    return {**ticks, "automargin": True, "showgrid": False, "zeroline": False}


def plot_market_heatmap(study: Study) -> Chart:
    """Plot the backtest Sharpe ratio of each parameter set in each market."""
    all_sharpes = study.analysis.require_result(Analysis.market_sharpes)
    step = -(-all_sharpes.shape[1] // _MAX_SETS)
    sharpes = all_sharpes.iloc[:, ::step]
    markets, sets = ([escape_label(str(label), 30) for label in labels] for labels in sharpes.axes)
    heatmap = {
        "type": "heatmap",
        "z": sharpes.to_numpy(),
        "zmid": 0,
        "ygap": 1,
        "text": np.array([[f"{market}, {name}" for name in sets] for market in markets]),
        "colorscale": [[0, NEGATIVE_COLOR], [0.5, to_rgba(NEUTRAL_COLOR, 0.08)], [1, PRIMARY_COLOR]],
        "hoverongaps": False,
        "colorbar": build_color_bar("Sharpe", False),
        "hovertemplate": "%{text}: %{z:.2f}<extra></extra>",
    }
    return Chart(
        "market_heatmap",
        title=f"Backtest Sharpe against {format_basis_name(study.analysis.basis)}, by market and parameter set",
        traces=[heatmap],
        layout={
            "xaxis": _build_label_axis(sets, _MAX_X_TICKS),
            "yaxis": _build_label_axis(markets, _MAX_Y_TICKS) | {"autorange": "reversed"},
        },
        note="A column of one colour is a parameter set that behaves alike everywhere. A row of one colour is a "
        f"market in which the parameters hardly matter.{f' One set in {step} is shown.' * (step > 1)}",
        height=min(460, 220 + 12 * len(markets)),
    )
