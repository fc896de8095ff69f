"""Whether the evidence supports approving the selected strategy, and when to stop trading it."""

from collections.abc import Iterator

from pbo_core.reporting.text import findings, live_check, monitoring
from pbo_core.reporting.text.audit_history import describe_other_results, format_gate_value
from pbo_core.reporting.text.formatting import capitalize_first, format_amount, format_number, format_percent
from pbo_core.reporting.text.verdict_messages import MAX_TRACK_RECORD_YEARS, Tone
from pbo_core.study.gates import GATES, compute_evaluation_metrics
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list


def _iterate_rejection_reasons(study: Study) -> Iterator[str]:
    """Yield a clause for each result that is evidence against the strategy."""
    if (check := study.monitor.stored_live_check) and check.status == "stop":
        yield f"the {live_check.SOURCE_LABELS[check.source].lower()} of the frozen strategy reached a stop"
    if failed_count := sum(not gate.passed for gate in study.gates):
        yield f"{format_count(failed_count, 'acceptance criterion', 'acceptance criteria')} failed"
    if study.verdict.selection == "overfit":
        yield "the selection is overfit"
    if study.verdict.profit == "losing":
        yield f"the strategy loses against {findings.format_basis_name(study.analysis.basis)}"


def _iterate_walk_forward_conditions(study: Study) -> Iterator[str]:
    """Yield a clause for each gated metric whose walk-forward value violates the gate's limit."""
    limits = {name: limit for name, limit in study.spec.require.items() if GATES[name].metric}
    if not limits or study.out_of_sample is None:
        return
    metrics = compute_evaluation_metrics(study.analysis, "walk_forward")
    for name, limit in limits.items():
        gate = GATES[name]
        if (value := metrics.get(gate.metric or "")) is not None and limit.describe_violation(value):
            yield (
                f"accept that the walk-forward result fails “{gate.walk_forward_label} {gate.format_limit(limit)}” "
                f"at {format_gate_value(name, value, limit)}"
            )


def _iterate_conditions(study: Study) -> Iterator[str]:
    """Yield a clause for each thing that a reviewer must check before approving a profitable strategy."""
    analysis, verdict, sweep = study.analysis, study.verdict, study.returns.sweep
    yield from _iterate_walk_forward_conditions(study)
    if "fixed_search" in verdict.assumptions:
        yield "confirm that no optimizer chose the trials"
    if "no_missing_trials" in verdict.assumptions or analysis.is_single_backtest:
        yield f"confirm that the search had only {format_count(analysis.n_trials, 'trial')}"
    if not (sweep and sweep.cost_bps):
        is_declared = bool(study.spec.declarations.cost_assumptions.strip())
        yield f"{'check the declared costs, and ' * is_declared}confirm that the returns are net of costs"
    if analysis.curve_leak_reason:
        yield "test it on data that the optimizer never saw"
    if any(result.question == "profit" for result in verdict.borderline_results):
        yield "allow for a borderline result"
    if study.forecast and study.forecast.upper_limit:
        yield "treat the forecast as an upper limit"
    if study.forecast and study.forecast.low <= 0:
        yield "accept that the forecast's range includes a loss"
    if describe_other_results(study):
        yield "review the other results in the audit log"
    if findings.collect_warnings(study) or ((check := study.monitor.stored_live_check) and check.warnings):
        yield "review the cautions"


def _describe_forecast(study: Study) -> str:
    """Return a sentence with the forecast Sharpe and the probability of a losing year, or "" without a forecast."""
    if (forecast := study.forecast) is None:
        return ""
    basis = study.analysis.basis
    basis_text = f" against {findings.format_basis_name(basis, 20)}" if basis.benchmark_name else ""
    text = f"The forecast Sharpe{basis_text} is {'at most ' * forecast.upper_limit}{format_number(forecast.sharpe)}"
    if outlook := study.analysis.one_year_outlook:
        probability_text = "at least " * forecast.upper_limit + format_percent(outlook.chance_of_loss, 0)
        text += f", and the probability of a losing year is {probability_text}"
    return f"{text}."


def _is_forecast_near_zero(study: Study) -> bool:
    """Return whether `MAX_TRACK_RECORD_YEARS` of new results would not make the forecast Sharpe significant."""
    years_needed = study.forecast.years_needed if study.forecast else None
    return years_needed is None or years_needed > MAX_TRACK_RECORD_YEARS


def _choose_recommendation(study: Study) -> tuple[str, str, Tone]:
    """Return the heading, reasons and tone of the first recommendation that applies."""
    is_unproven = study.verdict.profit == "unproven"
    if reasons := list(_iterate_rejection_reasons(study)):
        text = capitalize_first(format_list([*reasons, *["a profit is unproven"] * is_unproven], 5))
        return "Recommendation: do not approve.", f"{text}.", "bad"
    if is_unproven:
        text = (
            "The number of trials is not stated, so a profit cannot be tested."
            if study.analysis.needs_trial_count
            else "A profit is unproven, which is not proof of a loss."
        )
        gates_text = " Passing the acceptance criteria does not prove a profit." * bool(study.gates)
        return "Recommendation: do not approve on this evidence.", text + gates_text, "warning"
    if _is_forecast_near_zero(study):
        text = (
            "The past profit is significant, but the forecast is near zero: "
            f"{MAX_TRACK_RECORD_YEARS} years of new results would not confirm it."
        )
        return "Recommendation: do not approve on this evidence.", text, "warning"
    text = "The tests support a profit" + ", and every acceptance criterion passed" * bool(study.gates)
    if conditions := "; ".join(_iterate_conditions(study)):
        return "Recommendation: approve only with conditions.", f"{text}. Before approving: {conditions}.", "warning"
    return "Recommendation: the evidence supports approval.", f"{text}. That is no guarantee of a profit.", "good"


def build_recommendation(study: Study) -> tuple[str, list[str], Tone]:
    """Return the heading, lines and tone of the recommendation, which ends with the forecast.

    Approval needs a `profitable` verdict and a forecast that is not near zero. Gates and the live check can only count
    against it, because the author sets the gates' limits.
    """
    heading, reasons, tone = _choose_recommendation(study)
    return heading, [f"{reasons} {_describe_forecast(study)}".rstrip()], tone


def describe_stop_rule(study: Study) -> str:
    """Return the stop line after 3, 6 and 12 months: the frozen one, or else the one that freezing would set."""
    frozen = study.frozen
    if (source := frozen or study.analysis.one_year_outlook) is None:
        return "There is no forecast, and so no expected return, expected drawdown or stop line."
    stop_line, unit = source.bands["stop"], frozen.unit if frozen else study.returns.unit
    levels = format_list(
        f"{format_amount(stop_line.iloc[round(len(stop_line) * months / 12) - 1], unit)} after {months} months"
        for months in ((3, 6, 12) if len(stop_line) >= 4 else (12,))
    )
    text = (
        f"Stop if the cumulative {'return' if unit == 'return' else 'profit'} ever touches the stop line, which is at "
        f"{levels}. {monitoring.STOP_LINE_DEFINITION}"
    )
    if frozen is None:
        return f"{text} The line is provisional until the study is frozen."
    if frozen.max_drawdown is not None:
        text += f" Also stop at a drawdown of {format_amount(frozen.max_drawdown, unit)}."
    return f"{text} These limits were frozen on {frozen.date[:10]}."
