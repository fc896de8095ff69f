"""Text and tables on the selection rules, the one-year outlook and the confidence set."""

import math

from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.diagnostics.significance.confidence_set import CONFIDENCE_SET_LEVEL
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text import findings, verdict_messages
from pbo_core.reporting.text.formatting import (
    MISSING_VALUE_TEXT,
    capitalize_first,
    format_amount,
    format_interval,
    format_number,
    format_percent,
)
from pbo_core.reporting.text.glossary import GLOSSARY
from pbo_core.reporting.text.metrics import get_metric_label
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.reporting.text.verdict_messages import KeyMetric
from pbo_core.returns import Unit
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list

_GAP_INTERVAL_NOTE = "The intervals of the differences are paired, and hold jointly at 95%. "


def describe_rule_comparison(study: Study) -> str:
    """Return a title that names the rules whose walk-forward Sharpe differs significantly from that of "best"."""
    if study.analysis.is_nested:
        return "The nested searches measured only the selection method “best”"
    if study.analysis.leak_reason:
        return "The test data leaked, so walk-forward cannot compare the selection methods"
    if study.analysis.has_missing_trials:
        return "With trials missing, every selection method's figures are upper limits"
    rules = study.analysis.require_result(Analysis.rules).dropna(subset="gap_low")
    if rules.empty:
        return "No other selection method can be compared with “best” on this data"
    clauses = [
        f"the {'methods' if mask.sum() > 1 else 'method'} {format_list(f'“{rule}”' for rule in rules.index[mask])} "
        f"{verb} “best”"
        for mask, verb in ((rules["gap_low"] > 0, "beat"), (rules["gap_high"] < 0, "trailed"))
        if mask.any()
    ]
    return (
        f"In walk-forward, {', and '.join(clauses)}"
        if clauses
        else "No selection method is significantly different from “best”"
    )


def _format_estimate(value: float, low: float, high: float) -> str:
    return f"{format_number(value)} ({format_interval(low, high)})"


def build_rules_table(study: Study) -> DisplayTable:
    """Return a table of each selection rule's pick and its backtest, forecast and walk-forward Sharpe ratios."""
    rules, rows = study.analysis.require_result(Analysis.rules), []
    for rule, row in rules.iterrows():
        label = format_setting_value(rule) + (" (chosen)" if rule == study.settings.rule else "")
        pick_name = study.returns.name_shortener(row["pick"], 40) if isinstance(row["pick"], str) else ""
        if row["why_not"]:
            rows.append((label, pick_name, "", MISSING_VALUE_TEXT, "", ""))
        else:
            rows.append(
                (
                    label,
                    pick_name,
                    format_number(row["backtest"]),
                    _format_estimate(row["forecast"], row["low"], row["high"]),
                    format_number(row["walk_forward"]),
                    "" if math.isnan(row["gap_low"]) else _format_estimate(row["gap"], row["gap_low"], row["gap_high"]),
                )
            )
    note = (
        f"Annualised Sharpes against {findings.describe_basis(study.analysis.basis)}. "
        f"{'' if study.analysis.leak_reason else _GAP_INTERVAL_NOTE}"
        "No method is recommended: choosing one is one more selection, and enters the audit log."
    )
    note += "".join(
        f" No forecast for {format_list(group.index)}. {reason!s}"
        for reason, group in rules.groupby("why_not", sort=False)
        if reason
    )
    if leak_reason := study.analysis.curve_leak_reason:
        note += f" Walk-forward overstates every method. {leak_reason}"
    if rules["pick"].dropna().duplicated().any():
        note += (
            " A forecast describes the method, so two methods that hold the same strategy can differ. Plan on the "
            "lower."
        )
    if study.analysis.has_missing_trials:
        note += " Trials are missing from the data, so every figure is an upper limit."
    return DisplayTable(
        ("Method", "Holds", "Backtest", "Forecast (90%)", "Walk-forward", "Difference from the best"),
        rows,
        "llrrrr",
        note,
    )


def describe_pick_members(study: Study) -> str:
    return f"The selected strategy holds {format_list(study.pick.weights.index, 12, study.returns.name_shortener)}."


def _format_outlook_result(value: float, unit: Unit) -> str:
    """Return `value` in `unit`. A return that rounds to zero is "0%", because "<0.1%" would read as a bound."""
    return format_amount(round(value, 3) if unit == "return" else value, unit)


def _build_track_record_metric(study: Study, forecast: Forecast) -> KeyMetric:
    sharpe_text = format_number(forecast.sharpe)
    value, caption = (
        (
            capitalize_first(verdict_messages.format_required_track_record(forecast)),
            f"to prove the forecast Sharpe of {sharpe_text}",
        )
        if verdict_messages.is_profit_forecast(forecast)
        else ("Not applicable", f"the forecast Sharpe is {sharpe_text}")
    )
    return KeyMetric(
        "Track record needed",
        value,
        caption,
        "The length of new results over which the forecast Sharpe would be significant against "
        f"{findings.format_basis_name(study.analysis.basis)}.",
    )


def build_outlook_metrics(study: Study, outlook: Outlook) -> list[KeyMetric]:
    """Return the median returns, drawdown, probability of loss and required track record of `outlook`."""
    unit, bands, forecast = study.returns.unit, outlook.bands, study.analysis.require_result(Analysis.forecast)
    quarter_horizon = [("next 3 months", bands.iloc[round(len(bands) / 4) - 1])] if len(bands) >= 4 else []
    upper_bound_prefix, lower_bound_prefix = ("At most ", "At least ") if forecast.upper_limit else ("", "")
    bias_caption = "too optimistic: trials are missing" if forecast.upper_limit else ""
    return [
        *(
            KeyMetric(
                f"Median {'return' if unit == 'return' else 'profit'}, {horizon}",
                upper_bound_prefix + _format_outlook_result(quantiles["median"], unit),
                f"90% range{', at best' if forecast.upper_limit else ''}: "
                + " to ".join(_format_outlook_result(quantiles[bound], unit) for bound in ("low", "high")),
                "The median of the selected strategy's simulated paths, and the range that holds 90% of them.",
            )
            for horizon, quantiles in (*quarter_horizon, ("next 12 months", bands.iloc[-1]))
        ),
        KeyMetric(
            "One-year drawdown, 97.5th percentile",
            lower_bound_prefix + format_amount(outlook.drawdown, unit),
            bias_caption or "not a limit: about 5% of real years exceeded it",
            f"{GLOSSARY['One-year drawdown, 97.5th percentile']} On real prices, about 5% of years did.",
        ),
        KeyMetric(
            "Probability of a losing year",
            lower_bound_prefix + format_percent(outlook.chance_of_loss, 0),
            bias_caption or "about 50% with no edge",
            "The fraction of the simulated paths that end the year below their start.",
        ),
        _build_track_record_metric(study, forecast),
    ]


def describe_outlook_assumptions(study: Study) -> str:
    note = (
        "The paths are simulated from the forecast's range and the selected strategy's history. No benchmark is "
        "subtracted"
    )
    if study.analysis.basis.benchmark_name:
        note += f", and {findings.format_basis_name(study.analysis.basis)} is taken to earn its historical mean"
        returns = study.returns
        if returns.benchmark is not None and returns.unit == "return" and not study.analysis.basis.uses_factors:
            note += f" of {format_number(100 * returns.periods_per_year * returns.benchmark.mean(), 1)}% a year"
    is_upper_limit = study.analysis.require_result(Analysis.forecast).upper_limit
    return f"{note}. Trials are missing from the data, so this is too optimistic." if is_upper_limit else f"{note}."


def describe_confidence_set(study: Study) -> str:
    """Return the size and meaning of the Model Confidence Set, or "" unless it excludes a tested candidate."""
    analysis = study.analysis
    if analysis.confidence_set is None:
        return ""
    member_count, tested_count = int(analysis.confidence_set.sum()), int(analysis.basis.is_testable.sum())
    if member_count == tested_count:
        return ""
    text = (
        f"The Model Confidence Set keeps {member_count:,} of {format_count(tested_count, 'candidate')}, "
        f"at {CONFIDENCE_SET_LEVEL:.0%}, by mean result against {findings.format_basis_name(analysis.basis)}. "
        "It drops only those clearly below the average of the rest, so "
        "one that it keeps may still be far behind the best."
    )
    untested_count = study.returns.candidate_count - tested_count
    return f"{text} {format_count(untested_count, 'other')} could not be tested." if untested_count else text


def build_candidate_column_labels(study: Study) -> dict[str, str]:
    """Return the display labels of the columns of `study.candidates` that are not parameters."""
    return {
        "score": f"{capitalize_first(get_metric_label(study.settings.objective))} (objective)",
        "sharpe": "Sharpe",
        "basis_sharpe": f"Sharpe of {'alpha' if study.analysis.basis.name == 'alpha' else 'active return'}",
        "return": "Annual return",
        "volatility": "Volatility",
        "max_drawdown": "Maximum drawdown",
        "turnover": "Annual turnover",
        "share_of_wins": "Splits won",
        "in_confidence_set": "In the confidence set",
    }
