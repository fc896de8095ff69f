"""Sentences about a study of one backtest, whose alternatives are not in the data."""

import math

from pbo_core.diagnostics.significance.break_even import compute_break_even_trials
from pbo_core.reporting.text.formatting import MISSING_VALUE_TEXT, format_number, format_p_value_clause
from pbo_core.reporting.text.glossary import GLOSSARY
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count

TRIAL_COUNT_QUESTION = "How many trials were there?"
TRIAL_COUNT_GUIDANCE = (
    "Count every variant that was tried before this one was chosen: parameters, rules, markets and periods. "
    "If it is someone else's backtest, ask them. If in doubt, give the higher number."
)
BREAK_EVEN_DEFINITION = (
    f"{GLOSSARY['Break-even trials']} "
    "It follows from Sidak's correction, and with fewer trials the answer is “profitable”. The deflated Sharpe is a "
    "stricter test, which usually fails at fewer trials. Similar trials count for less, and an optimizer's can count "
    "for more."
)
_MAX_DISPLAYED_TRIALS = 1_000_000


def format_break_even_trials(break_even_trials: float | None) -> str:
    """Return the smallest whole number of trials above `break_even_trials`, as text."""
    if break_even_trials is None:
        return MISSING_VALUE_TEXT
    if break_even_trials >= _MAX_DISPLAYED_TRIALS:
        return f"Over {_MAX_DISPLAYED_TRIALS:,}"
    return f"{math.floor(break_even_trials) + 1:,}" if break_even_trials >= 1 else "None needed"


def describe_break_even(study: Study) -> str:
    """Return what `break_even_trials` means for this backtest, or why there is none."""
    analysis = study.analysis
    if (break_even_trials := analysis.break_even_trials) is None:
        return analysis.get_unavailable_reason(Analysis.break_even_trials)
    sharpe_text = f"Sharpe of {format_number(analysis.require_result(Analysis.sharpe).sharpe)}"
    if break_even_trials < 1:
        p_value_text = format_p_value_clause(analysis.single_trial_p_value)
        return f"Its {sharpe_text} is not significant even if nothing else was tried ({p_value_text})."
    stated_text = f" The study counts {analysis.n_trials:,}." if study.settings.n_trials else ""
    is_limited_by_p_value = break_even_trials == compute_break_even_trials(
        analysis.require_result(Analysis.single_trial_p_value)
    )
    outcome = "is not significant by the adjusted p-value" if is_limited_by_p_value else "may be all selection bias"
    return f"If this backtest is the best of that many trials, its {sharpe_text} {outcome}.{stated_text}"


def describe_missing_trial_count(study: Study) -> str:
    """Return the explanation of the profit answer while `n_trials` is not stated."""
    if (break_even_trials := study.analysis.break_even_trials) is None:
        is_untested = study.analysis.single_trial_p_value is None
        return "It could not be compared with luck. " * is_untested + describe_break_even(study)
    if break_even_trials < 1:
        return "Luck alone too often does as well, however few trials there were."
    return "That depends on how many trials this backtest was chosen from. Set `n_trials` to get an answer."


def describe_trial_count(study: Study) -> str:
    """Return the trial count behind one backtest, for the table of assumptions."""
    if study.analysis.needs_trial_count:
        return "Not stated, so there is no forecast. The data holds one backtest."
    origin = "as the study has seen" if study.analysis.is_trial_count_understated else "as stated"
    return f"{format_count(study.analysis.n_trials, 'trial')}, {origin}. The data holds one backtest."
