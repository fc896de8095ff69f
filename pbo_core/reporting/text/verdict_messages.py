"""The verdict messages and headline metrics of a study. Their wording must claim no more than the evidence shows."""

from dataclasses import dataclass, replace
from typing import Literal

from pbo_core.diagnostics.data.risk_free import NO_RISK_FREE_MESSAGE
from pbo_core.diagnostics.decision.forecast import OFFSETTING_BLEND_MESSAGE, Forecast
from pbo_core.diagnostics.decision.verdict import DATA_DEFECT_MESSAGES, LOW_PBO, SINGLE_CANDIDATE_MESSAGE
from pbo_core.diagnostics.significance.posterior import MIN_POSTERIOR_PROBABILITY
from pbo_core.engine.designs import BlockRanking
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.reporting.text import findings, nested, search, single_backtest
from pbo_core.reporting.text.formatting import (
    capitalize_first,
    format_interval,
    format_number,
    format_p_value_clause,
    format_percent,
)
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count

Tone = Literal["good", "warning", "bad", "open"]
SELECTION_QUESTION = "Does selecting the best backtest work?"
PROFIT_QUESTION = "Does the selected strategy make money?"
PBO_DEFINITION = (
    "PBO, the probability of backtest overfitting, is how often the candidate that was best on half of history "
    "ranks in the bottom half on the rest."
)
_VERDICT_TONES: dict[str, Tone] = {"reliable": "good", "profitable": "good", "overfit": "bad", "losing": "bad"}
_STATISTIC_LABELS = {
    "pbo": "PBO",
    "noise_p_value": "the p-value",
    "pick_p_value": "the p-value",
    "posterior_probability": "the probability",
}
_PENDING_TEXT = "…"
MAX_TRACK_RECORD_YEARS = 100


@dataclass(frozen=True)
class VerdictMessage:
    """A question, its short answer (`label`), the color category of that answer (`tone`) and an explanation."""

    question: str
    label: str
    tone: Tone
    text: str


@dataclass(frozen=True)
class KeyMetric:
    """A named, formatted value with a visible caption and a tooltip."""

    name: str
    value: str
    caption: str
    help_text: str


def format_forecast(forecast: Forecast | FrozenDecision) -> str:
    return (
        f"Backtest {format_number(forecast.backtest)}. {'Expect at most' if forecast.upper_limit else 'Expect'} "
        f"{format_number(forecast.sharpe)} (90%: {format_interval(forecast.low, forecast.high)})"
    )


def describe_forecast_steps(forecast: Forecast) -> str:
    return (
        f"The backtest Sharpe of {format_number(forecast.backtest)} is {format_number(forecast.adjusted)} after "
        f"selection bias and any decline, and {format_number(forecast.sharpe)} after shrinkage and a decay of "
        f"{format_percent(forecast.decay, 0)}."
    )


def build_pbo_metric(ranking: BlockRanking, terms: SplitTerms, caption: str, help_text: str) -> KeyMetric:
    """Return the PBO of `ranking`. If the test rows leaked, the reason replaces `caption`."""
    name, pbo_text = terms.pbo_name, format_percent(ranking.pbo)
    if terms.is_leaked:
        return KeyMetric(name, pbo_text, "The test data leaked, so the true PBO may be higher.", PBO_DEFINITION)
    return KeyMetric(name, pbo_text, caption, help_text)


def _build_break_even_metric(study: Study) -> KeyMetric:
    return KeyMetric(
        "Total trials that would erase it",
        single_backtest.format_break_even_trials(study.break_even_trials),
        single_backtest.describe_break_even(study),
        single_backtest.BREAK_EVEN_DEFINITION,
    )


def _build_forecast_metric(study: Study, wait: bool) -> KeyMetric:
    returns, analysis, name = study.returns, study.analysis, "Forecast Sharpe"
    help_text = (
        "The backtest less selection bias, shrinkage of weak evidence, and decay. The range is for the selected "
        "strategy's true Sharpe from now on: a few years of live results scatter more widely."
    )
    caption = (
        f"Annualised, for {returns.name_shortener(study.pick.name, 40)}, "
        f"against {findings.describe_basis(analysis.basis)}."
    )
    if not (wait or analysis.is_cached(Analysis.forecast)):
        return KeyMetric(name, _PENDING_TEXT, caption, help_text)
    if (forecast := study.forecast) is None:
        return KeyMetric(name, "No forecast", analysis.get_unavailable_reason(Analysis.forecast), help_text)
    if forecast.upper_limit:
        caption += (
            f" An upper limit: the data holds {returns.candidate_count:,} of "
            f"{format_count(analysis.n_trials, 'trial')}."
        )
    return KeyMetric(name, format_forecast(forecast), caption, help_text)


def build_headline_metrics(study: Study, wait: bool = True) -> list[KeyMetric]:
    """Return PBO, or the break-even trials of one backtest, and the forecast.

    If `wait` is false, an uncached forecast is shown as an ellipsis, not computed.
    """
    definition = nested.NESTED_PBO_DEFINITION if study.analysis.is_nested else PBO_DEFINITION
    return [
        build_pbo_metric(
            study.analysis.pbo_ranking, SplitTerms.for_curves(study), definition, "A random choice gives 50%."
        )
        if study.cscv
        else _build_break_even_metric(study),
        _build_forecast_metric(study, wait),
    ]


def _mark_borderline(message: VerdictMessage, study: Study, question: str) -> VerdictMessage:
    """Return `message`, with a marked label and an added sentence if the answer to `question` is near a threshold."""
    clauses = [
        f"{_STATISTIC_LABELS[result.statistic]} is close to the threshold of "
        + (f"{result.threshold:g}" if result.statistic.endswith("p_value") else format_percent(result.threshold))
        for result in study.verdict.borderline_results
        if result.question == question
    ]
    if not clauses:
        return message
    text = f"{message.text} {capitalize_first(', and '.join(clauses))}."
    return replace(message, label=f"{message.label} (borderline)", text=text)


def _build_selection_message(study: Study) -> VerdictMessage:
    """Return the answer to `SELECTION_QUESTION`, explained by `verdict.selection_reason`."""
    verdict, analysis = study.verdict, study.analysis
    if study.cscv is None:
        return VerdictMessage(SELECTION_QUESTION, "No answer", "open", SINGLE_CANDIDATE_MESSAGE)
    pbo_text = (
        f"{'Among random trials, the nested' if analysis.is_nested else 'The'} in-sample winner ranked in the bottom "
        f"half in {format_percent(analysis.pbo_ranking.pbo)} of the splits."
    )
    p_value_text = format_p_value_clause(analysis.pbo_p_value)
    high_pbo_text = f"{pbo_text} That is no better than a random choice"
    message = VerdictMessage(
        SELECTION_QUESTION,
        label=capitalize_first(verdict.selection),
        tone=_VERDICT_TONES.get(verdict.selection, "open"),
        text={
            **{defect: f"{pbo_text} That proves nothing. {cause}" for defect, cause in DATA_DEFECT_MESSAGES.items()},
            "adaptive": f"{pbo_text} That proves nothing after an adaptive search, which scores well on noise too.",
            "beats_noise": f"{pbo_text} Luck alone rarely does that well on this data ({p_value_text}).",
            "high": f"{high_pbo_text}, which is all that “overfit” means here.",
            "severe": f"{high_pbo_text}: do not deploy.",
            "idle": findings.describe_inactive_winners(analysis.inactive_winner_stats),
            "equally_good": f"{high_pbo_text}, so choosing among these candidates adds nothing.",
            "middling": f"{pbo_text} A random choice gives 50%, and “reliable” needs under {LOW_PBO:.0%}.",
            "untested": (
                f"{pbo_text} It could not be compared with luck. "
                + analysis.get_unavailable_reason(Analysis.pbo_p_value)
            ),
            "within_noise": (
                f"{pbo_text} That looks good, but luck alone does as well too often on this data ({p_value_text})."
            ),
        }[verdict.selection_reason],
    )
    return _mark_borderline(message, study, "selection")


def format_required_track_record(forecast: Forecast, unit_prefix: str = "") -> str:
    """Return `forecast.years_needed` as text such as "about 3 years". `unit_prefix` precedes "years" or "months"."""
    years = forecast.years_needed or 0
    if years > MAX_TRACK_RECORD_YEARS:
        return f"over {MAX_TRACK_RECORD_YEARS} {unit_prefix}years"
    duration = (
        format_count(round(years), f"{unit_prefix}year")
        if years >= 2
        else format_count(max(round(12 * years), 1), f"{unit_prefix}month")
    )
    return f"{'at least' if forecast.upper_limit else 'about'} {duration}"


def is_profit_forecast(forecast: Forecast) -> bool:
    """Return whether `forecast.sharpe` is above zero at the two decimals that are displayed."""
    return round(forecast.sharpe, 2) > 0


def describe_required_history(forecast: Forecast) -> str:
    if not is_profit_forecast(forecast):
        return f"No profit is forecast, and the top of the range is a Sharpe of {format_number(forecast.high)}."
    return (
        f"Proving a Sharpe of {format_number(forecast.sharpe)} would take "
        f"{format_required_track_record(forecast, 'more ')} of results."
    )


def _build_profit_message(study: Study) -> VerdictMessage:
    """Return the answer to `PROFIT_QUESTION`, explained by `verdict.profit_reason`."""
    verdict, analysis, basis = study.verdict, study.analysis, study.analysis.basis
    search_text = f"a search of {format_count(analysis.n_trials, 'trial')}"
    p_value_text = format_p_value_clause(study.pick_p_value)
    evidence_text = (
        nested.describe_nested_sharpe(study)
        if analysis.is_nested
        else "The selected strategy's backtest looks significant"
        if analysis.leak_reason
        else "Net of selection bias, the whole range of the blend's Sharpe is above zero"
        if study.pick.column_index is None
        else f"The selected strategy's record is better than {search_text} explains ({p_value_text})"
    )
    posterior_text = (
        "Allowing for the optimizer, the probability that its true Sharpe is above zero is "
        f"{format_percent(study.posterior.probability if study.posterior else None)}"
    )
    break_date = study.stability and study.stability.break_date
    history_text = describe_required_history(study.forecast) if study.forecast else ""
    unsearched_text = nested.describe_unsearched_trials(study)
    loss_prefix = (
        f"The selected strategy lags {findings.format_basis_name(basis)}: even" if basis.benchmark_name else "Even"
    )
    texts = {
        **DATA_DEFECT_MESSAGES,
        "significant": f"{evidence_text}, and a profit remains net of selection bias.",
        "range_above_zero": f"{evidence_text}.",
        "range_includes_zero": f"Net of selection bias, the range of the blend's Sharpe includes zero. {history_text}",
        "trials_missing": f"{evidence_text}. {unsearched_text}"
        if unsearched_text
        else f"{evidence_text}, but that cannot allow for the trials that are not in the data.",
        "nested_above_zero": f"{evidence_text}.",
        "nested_includes_zero": f"{evidence_text}. That range includes zero. {unsearched_text or history_text}",
        "posterior_above_zero": f"{posterior_text}.",
        "posterior_too_low": f"{posterior_text}, and “profitable” needs over {MIN_POSTERIOR_PROBABILITY:.0%}.",
        "single_candidate": single_backtest.describe_missing_trial_count(study),
        "declined": f"The selected strategy declined around {break_date}, and its results since then do not prove a "
        "profit.",
        "cancels": OFFSETTING_BLEND_MESSAGE,
        "below_zero": f"{loss_prefix} the top of the forecast's range is below zero.",
        "idle": "The in-sample winners' risk cannot be measured, so no profit is proven."
        if study.cscv and analysis.inactive_winner_stats.is_above_threshold
        else f"The selected strategy is constant, is declared cash or almost never loses. {findings.CASH_LIKE_REMEDY}",
        "copy": f"The selected strategy only replicates {findings.format_basis_name(basis)}, so it has no "
        + ("alpha." if basis.name == "alpha" else "profit of its own."),
        "untested": "It could not be compared with luck. "
        + (
            analysis.get_unavailable_reason(Analysis.pick_p_value) or analysis.get_unavailable_reason(Analysis.forecast)
        ),
        "not_significant": (
            f"In {search_text}, luck alone too often does as well as the selected strategy ({p_value_text}). "
            f"{history_text}"
        ),
        "no_gain_forecast": f"{evidence_text}, but nothing is left of it net of selection bias. {history_text}",
        "no_risk_free": f"{evidence_text}, but that may be interest. {NO_RISK_FREE_MESSAGE}",
        "before_costs": f"{evidence_text}, but only before costs. State cost_bps in the strategy.",
    }
    message = VerdictMessage(
        PROFIT_QUESTION,
        "Unproven (before costs)" if verdict.profit_reason == "before_costs" else capitalize_first(verdict.profit),
        _VERDICT_TONES.get(verdict.profit, "open"),
        texts[verdict.profit_reason],
    )
    message = _mark_borderline(message, study, "profit")
    return replace(message, text=f"{message.text} Measured against {findings.describe_basis(basis)}.")


def build_verdict_messages(study: Study, wait: bool = True) -> tuple[VerdictMessage, ...]:
    """Return the selection and profit messages, or placeholders if `wait` is false and the verdict is not cached."""
    if wait or (
        study.analysis.is_cached(Analysis.noise)
        and study.analysis.is_cached(Analysis.pick_p_value)
        and study.analysis.is_cached(Analysis.forecast)
    ):
        return _build_selection_message(study), _build_profit_message(study)
    return tuple(
        VerdictMessage(question, _PENDING_TEXT, "open", "Comparing with luck.")
        for question in (SELECTION_QUESTION, PROFIT_QUESTION)
    )


def explain_verdict(study: Study) -> str:
    """Return the leak and its remedy, or else why only one of the two verdicts is positive; "" if neither applies."""
    if leak_text := search.describe_leak(study):
        return leak_text
    is_reliable, is_profitable = study.verdict.selection == "reliable", study.verdict.profit == "profitable"
    if is_reliable == is_profitable or study.cscv is None:
        return ""
    rivals = "random trials" if study.analysis.is_nested else "the other candidates"
    return "The two answers differ because " + (
        f"the in-sample winner stays ahead of {rivals}, which does not by itself show a profit."
        if is_reliable
        else f"the selected strategy earns, but the backtest does not show that it beats {rivals}."
    )
