"""Charts of the selection rule's out-of-sample track record, compared with the reference series."""

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.risk import compute_drawdown_series
from pbo_core.reporting.charts.primitives import (
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    build_amount_axis,
    build_axis,
    build_equity_axis,
    build_line_trace,
    build_reference_line,
    build_time_axis,
    compute_equity_curve,
    compute_time_coordinates,
    escape_label,
    to_rgba,
)
from pbo_core.reporting.tables import track_record
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_amount, format_number
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, truncate_middle


def _get_rule_color(terms: SplitTerms) -> str:
    """Return the color of the rule's results. After a leak it is that of test rows, as the reference is neutral."""
    return TEST_COLOR if terms.is_leaked else PRIMARY_COLOR


def _format_reference_name(study: Study) -> str:
    """Return the name of the reference series for use inside a sentence."""
    name = str(study.analysis.reference_returns.name)
    return f"the {name}" if study.returns.benchmark is None else truncate_middle(name, 30)


def plot_out_of_sample_equity(study: Study, oos_returns: pd.Series) -> Chart:
    """Plot the equity and drawdown of `oos_returns`, and of the reference series over the same rows."""
    returns, risk, row_count = study.returns, study.risk, len(oos_returns)
    times = compute_time_coordinates(returns.index)[-row_count - 1 :]
    reference_returns = study.analysis.reference_returns.to_numpy()[-row_count:]
    terms = SplitTerms.for_curves(study)
    rule_color = _get_rule_color(terms)
    rule_fill = {"fill": "tozeroy", "fillcolor": to_rgba(rule_color, 0.25)}
    traces, curves = [], []
    for period_returns, name, color, width, fill in (
        (reference_returns, findings.format_comparison_label(study), NEUTRAL_COLOR, 1.3, {}),
        (oos_returns.to_numpy(), f"Selection method, {terms.adverb}", rule_color, 2, rule_fill),
    ):
        curves.append(compute_equity_curve(period_returns, returns))
        drawdowns = np.append(0, compute_drawdown_series(period_returns, returns.unit))
        traces += [
            build_line_trace(times, curves[-1], name, color, width),
            build_line_trace(times, -drawdowns, name, color, 1, max_points=400)
            | fill
            | {"yaxis": "y2", "showlegend": False},
        ]
    rule_sharpe, reference_sharpe = map(format_number, risk.T["sharpe"].iloc[-2:])
    return Chart(
        "out_of_sample",
        title=(
            f"{terms.sentence_opener}, Sharpe against cash was {rule_sharpe} for the selection method and "
            f"{reference_sharpe} for {_format_reference_name(study)}. The method's maximum drawdown was "
            f"{format_amount(risk['out_of_sample']['max_drawdown'], returns.unit)}"
        ),
        traces=traces,
        layout={
            "xaxis": build_time_axis(returns.index) | {"anchor": "y2"},
            "yaxis": build_equity_axis(returns, curves) | {"domain": [0.36, 1]},
            "yaxis2": build_amount_axis("Drawdown", returns.unit, domain=[0, 0.3], nticks=4),
        },
        note=track_record.describe_out_of_sample_record(study),
        height=380,
    )


def plot_period_returns(study: Study) -> Chart:
    """Plot the out-of-sample return of the rule and of the reference series in each calendar period."""
    table = track_record.compute_period_returns(study).iloc[:, -2:].dropna()
    rule_totals, reference_totals = table.to_numpy().T
    period_name, unit, terms = str(table.index.name), study.returns.unit, SplitTerms.for_curves(study)
    traces = [
        {
            "type": "bar",
            "x": list(map(str, table.index)),
            "y": totals,
            "name": escape_label(name),
            "marker": {"color": color, "line": {"width": 0}},
            "showlegend": True,
        }
        for totals, name, color in (
            (rule_totals, f"Selection method, {terms.adverb}", _get_rule_color(terms)),
            (reference_totals, findings.format_comparison_label(study), to_rgba(NEUTRAL_COLOR, 0.7)),
        )
    ]
    return Chart(
        "by_period",
        title=(
            f"{terms.sentence_opener}, the selection method lost in {(rule_totals < 0).sum()} of "
            f"{format_count(len(table), period_name)}, "
            f"and earned more than {_format_reference_name(study)} in {(rule_totals > reference_totals).sum()}"
        ),
        traces=traces,
        layout={
            "xaxis": build_axis(type="category", showgrid=False),
            "yaxis": build_amount_axis("Return" if unit == "return" else "Profit", unit),
            "shapes": [build_reference_line(0, "y", dash="solid")],
        },
        note=f"The first and last {period_name}s may be incomplete.",
        height=280,
    )
