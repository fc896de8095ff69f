"""Notebook representations of a study and its results: small tables with one row per attribute."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pbo_core.diagnostics.decision.attribution import Attribution
from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.stability import Stability
from pbo_core.diagnostics.decision.verdict import Verdict
from pbo_core.diagnostics.robustness.costs import CostCurve
from pbo_core.diagnostics.robustness.degradation import Degradation, Dominance
from pbo_core.diagnostics.robustness.sensitivity import WalkForwardFan
from pbo_core.diagnostics.significance.haircuts import Haircuts
from pbo_core.diagnostics.significance.noise import NoiseRange
from pbo_core.diagnostics.significance.posterior import Posterior
from pbo_core.diagnostics.significance.search import Search
from pbo_core.diagnostics.significance.sharpe import SharpeStatistics
from pbo_core.diagnostics.significance.superiority import SuperiorityResult
from pbo_core.engine.designs import BlockRanking, Cpcv, WalkForward
from pbo_core.engine.nested import NestedSelection
from pbo_core.engine.refit import Refit
from pbo_core.engine.selection import Selection
from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.reporting.tables import result_tables, study_comparison
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text import findings, live_check, search, verdict_messages
from pbo_core.reporting.text.formatting import (
    MISSING_VALUE_TEXT,
    format_amount,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
    format_significant_digits,
)
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.terminal_layout import escape_nonprintable
from pbo_core.returns import Returns
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.gates import GateResult
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list, truncate_middle
from pbo_core.utils.trial_labels import shorten_standalone_name
lazy from pbo_core.reporting.html import render_component

_MAX_DISPLAYED_WEIGHTS = 10


def _format_attribute(name: str, value: Any) -> str:
    """Return `value` formatted by its type, or as a p-value if the attribute `name` ends in "p_value"."""
    if value is None or isinstance(value, str | bool | np.bool_):
        return MISSING_VALUE_TEXT if value is None else shorten_standalone_name(str(value))
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, Mapping):
        return format_list(map(shorten_standalone_name, value)) or "none"
    return format_p_value(value) if name.endswith("p_value") else format_significant_digits(value)


def _make_table_builder(
    *names: str, percent_names: tuple[str, ...] = (), note: str = ""
) -> Callable[[Any], DisplayTable]:
    """Return a function that tabulates the attributes `names` of a result, with `percent_names` as percentages."""

    def build_table(result: Any) -> DisplayTable:
        cells = {
            name: format_percent(getattr(result, name))
            if name in percent_names
            else _format_attribute(name, getattr(result, name))
            for name in names
        }
        return DisplayTable.from_mapping(cells, note)

    return build_table


def _build_study_table(study: Study) -> DisplayTable:
    rows = [
        *((metric.name, metric.value, metric.caption) for metric in verdict_messages.build_headline_metrics(study)),
        *(
            (message.question, message.label, message.text)
            for message in verdict_messages.build_verdict_messages(study)
        ),
        ("Selected strategy", study.returns.name_shortener(study.pick.name, 300), ""),
        ("Search", "", search.describe_study_search(study)),
    ]
    if study.gates:
        outcome = "Passed" if study.passed else "Failed"
        rows.append(("Acceptance criteria (gates)", outcome, findings.summarize_gate_results(study)))
    cautions = [search.describe_leak(study), search.describe_assumptions(study), *findings.collect_warnings(study)]
    rows += [("Caution", "", caution) for caution in cautions if caution]
    return DisplayTable((), rows, "lll", f"{study.returns.summary}. {findings.summarize_audit_log(study)}")


def _build_returns_table(returns: Returns) -> DisplayTable:
    return DisplayTable.from_mapping(
        {
            "summary": returns.summary,
            "index": findings.format_history_range(returns),
            "names": format_list(returns.names, shortener=returns.name_shortener),
        },
        note=truncate_middle(" ".join(returns.notes), 1000),
    )


def _build_hindsight_table(selection: Selection) -> DisplayTable:
    returns, objective = selection.returns, selection.settings.objective
    return DisplayTable.from_mapping(
        {
            "candidate": returns.name_shortener(selection.names[selection.winner[0]]),
            "score": format_metric_value(selection.train_score[0], objective, returns),
            **{name: format_metric_value(values[0], name, returns) for name, values in selection.test_metrics.items()},
        },
        note=(
            f"Chosen by {get_metric_label(objective)} on the data that it is measured on, so these figures flatter it."
        ),
    )


def _build_cpcv_table(cpcv: Cpcv | Refit) -> DisplayTable:
    table = result_tables.build_curve_summary_table(cpcv)
    introduction = findings.REFIT_EXPLANATION if isinstance(cpcv, Refit) else f"CPCV PBO is {format_percent(cpcv.pbo)}."
    return replace(table, note=f"{introduction} {table.note}")


def _build_walk_forward_table(walk: WalkForward) -> DisplayTable:
    return DisplayTable.from_mapping(
        {name: format_metric_value(value, name, walk.returns) for name, value in walk.metrics.items()},
        note=f"Over {format_count(len(walk.split_layout), 'window')}.",
    )


def _build_pick_table(pick: Pick) -> DisplayTable:
    rows = [
        (shorten_standalone_name(str(name)), format_percent(weight))
        for name, weight in pick.weights.head(_MAX_DISPLAYED_WEIGHTS).items()
    ]
    truncation_note = f" {len(rows)} of {len(pick.weights):,} are shown." if len(rows) < len(pick.weights) else ""
    return DisplayTable(("Candidate", "Weight"), rows, "lr", f"The selection method is “{pick.rule}”.{truncation_note}")


def _build_haircuts_table(haircuts: Haircuts) -> DisplayTable:
    return DisplayTable(
        header=("Adjustment", "p-value", "Sharpe"),
        rows=[
            ("None", format_p_value(haircuts.p_value), format_number(haircuts.sharpe)),
            *(
                (haircut.method, format_p_value(haircut.p_value), format_number(haircut.sharpe))
                for haircut in haircuts.adjusted
            ),
        ],
        column_alignments="lrr",
        note=shorten_standalone_name(haircuts.candidate),
    )


def _build_degradation_table(degradation: Degradation) -> DisplayTable:
    return DisplayTable(
        header=("Mean of the in-sample winners", "Train", "Test"),
        rows=[
            (
                get_metric_label(metric),
                format_significant_digits(degradation.train[metric].mean()),
                format_significant_digits(degradation.test[metric].mean()),
            )
            for metric in degradation.train
        ],
        column_alignments="lrr",
        note="Percentages are written as fractions.",
    )


def _build_costs_table(costs: CostCurve) -> DisplayTable:
    return DisplayTable(
        header=("cost_bps", "pbo", "test_sharpe"),
        rows=[
            (format_significant_digits(cost_bps), format_percent(pbo), format_number(sharpe))
            for cost_bps, pbo, sharpe in zip(costs.cost_bps, costs.pbo, costs.test_sharpe, strict=True)
        ],
        column_alignments="rrr",
        note=(
            ""
            if costs.break_even_bps is None
            else f"The in-sample winners break even at {format_number(costs.break_even_bps, 1)} basis points."
        ),
    )


def _build_fan_table(fan: WalkForwardFan) -> DisplayTable:
    return DisplayTable.from_mapping(
        {"walks": f"{len(fan.walks):,}", "sharpes": format_interval(fan.sharpes.min(), fan.sharpes.max())}
    )


def _build_outlook_table(outlook: Outlook) -> DisplayTable:
    return DisplayTable.from_mapping(
        {
            **{
                f"bands, last {name}": format_significant_digits(value)
                for name, value in outlook.bands.iloc[-1].items()
            },
            "drawdown": _format_attribute("drawdown", outlook.drawdown),
            "chance_of_loss": format_percent(outlook.chance_of_loss),
            "years_needed": _format_attribute("years_needed", outlook.years_needed),
        },
        note="Returns and their drawdown are written as fractions.",
    )


def _build_live_check_table(check: LiveCheckResult) -> DisplayTable:
    return DisplayTable.from_mapping(
        {
            live_check.format_question(check): live_check.format_status_label(check),
            "as_of": live_check.format_as_of(check),
            "total": format_amount(check.total, check.frozen.unit),
            "distance_to_stop": format_amount(check.distance_to_stop, check.frozen.unit),
            **{f"warning: {warning.code}": warning.message for warning in check.warnings},
        },
        live_check.describe_check(check),
    )


def _build_comparison_table(comparison: StudyComparison) -> DisplayTable:
    return replace(
        study_comparison.build_comparison_table(comparison), note=study_comparison.describe_comparison(comparison)
    )


_FORECAST_ATTRIBUTES = ("sharpe", "low", "high", "backtest", "basis", "upper_limit")
_FORECAST_NOTE = (
    "These are annualised Sharpes. `basis` names what they are measured against. The range from low to high is 90%."
)
_LEAKABLE_TYPES = frozenset(
    {BlockRanking, Cpcv, WalkForward, WalkForwardFan, Degradation, CostCurve, NoiseRange, SuperiorityResult}
)
"""The results that a leak flatters. They are cached across values of `search`, so they cannot tell if one did."""
_LEAK_NOTE = "These figures are too optimistic if the search was adaptive: see study.search."
_SHARPE_PROBABILITIES = ("probabilistic", "deflated")
TABLE_BUILDERS: dict[type, Callable[[Any], DisplayTable]] = {
    Study: _build_study_table,
    Returns: _build_returns_table,
    Selection: _build_hindsight_table,
    BlockRanking: _make_table_builder(
        "pbo", "prob_loss", "n_splits", percent_names=("pbo", "prob_loss"), note=verdict_messages.PBO_DEFINITION
    ),
    Cpcv: _build_cpcv_table,
    Refit: _build_cpcv_table,
    WalkForward: _build_walk_forward_table,
    Verdict: _make_table_builder("selection", "selection_reason", "profit", "profit_reason"),
    Forecast: _make_table_builder(*_FORECAST_ATTRIBUTES, "adjusted", note=_FORECAST_NOTE),
    Attribution: lambda result: DisplayTable.from_mapping(
        {
            **{name: _format_attribute(name, getattr(result, name)) for name in ("alpha", "t_statistic", "r_squared")},
            **{f"betas[{name!r}]": _format_attribute("beta", beta) for name, beta in result.betas.items()},
        },
        "Alpha is annualised. No figure allows for the search.",
    ),
    Stability: _make_table_builder(
        "declined", "break_date", "sharpe_before", "sharpe_after", "sharpe_without_best_periods", "is_concentrated"
    ),
    FrozenDecision: _make_table_builder(
        "date",
        "name",
        *_FORECAST_ATTRIBUTES,
        "max_drawdown",
        "max_drawdown_chance",
        percent_names=("max_drawdown_chance",),
        note=_FORECAST_NOTE,
    ),
    Search: lambda result: DisplayTable.from_mapping(
        {"kind": result.kind, "source": result.source}, search.describe_search(result)
    ),
    Posterior: _make_table_builder(
        "sharpe", "probability", percent_names=("probability",), note="The probability is of a true Sharpe above zero."
    ),
    Pick: _build_pick_table,
    NoiseRange: _make_table_builder("observed", "low", "high", "p_value", percent_names=("observed", "low", "high")),
    SharpeStatistics: _make_table_builder(
        "candidate", "sharpe", "lucky_sharpe", *_SHARPE_PROBABILITIES, "n_trials", percent_names=_SHARPE_PROBABILITIES
    ),
    SuperiorityResult: _make_table_builder("spa_p_value", "reality_check_p_value", "tested", "superior", "benchmark"),
    Haircuts: _build_haircuts_table,
    Degradation: _build_degradation_table,
    Dominance: _make_table_builder("first_order", "second_order", "n_splits"),
    CostCurve: _build_costs_table,
    WalkForwardFan: _build_fan_table,
    Outlook: _build_outlook_table,
    LiveCheckResult: _build_live_check_table,
    GateResult: _make_table_builder("name", "value", "min", "max", "passed", "reason"),
    StudyComparison: _build_comparison_table,
}


def _build_result_table(result: object) -> DisplayTable:
    """Return the table of `result`, from the builder of its most specific class in `TABLE_BUILDERS`."""
    result_type = next(base for base in type(result).__mro__ if base in TABLE_BUILDERS)
    table = TABLE_BUILDERS[result_type](result)
    if isinstance(result, NestedSelection):
        return replace(
            table, note=f"{table.note} Each in-sample winner comes from a search that never saw its test data."
        )
    return replace(table, note=f"{table.note} {_LEAK_NOTE}".lstrip()) if result_type in _LEAKABLE_TYPES else table


def _render_html_repr(result: object) -> str:
    # Without these CSS classes, a notebook typesets any text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{render_component("table", _build_result_table(result))}</div>'


def _render_text_repr(result: object) -> str:
    text = "; ".join(" ".join(row) for row in _build_result_table(result).rows)
    return f"<{type(result).__name__}: {escape_nonprintable(text)}>"


def register_notebook_reprs() -> None:
    """Set `_repr_html_` on each result class, so that the modules that define them need not import `reporting`."""
    for result_type in TABLE_BUILDERS:
        result_type._repr_html_ = _render_html_repr  # type: ignore[attr-defined]
    Selection.__repr__ = _render_text_repr  # type: ignore[method-assign]
