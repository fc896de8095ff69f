"""Sentences about a study whose optimizer was rerun inside each split."""

from pbo_core.engine.designs import WalkForward
from pbo_core.engine.nested import NestedSelection
from pbo_core.reporting.text.formatting import format_interval, format_number
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, truncate_middle
from pbo_core.utils.trial_labels import round_float_parameters

NESTED_PBO_DEFINITION = (
    "PBO, the probability of backtest overfitting, is here how often a split's own search chose an in-sample winner "
    "that ranks in the bottom half, among random trials, on data that it never saw."
)
NESTED_SENSITIVITY_NOTE = (
    "This is the matrix PBO, which is leaked. The nested searches ran with one set of validation settings."
)
FIXED_SETTING_HELP = "The nested searches ran with this value. To change it, run pbo.optimize again."


def describe_nested_searches(study: Study) -> str:
    """Return the sampler, and the number and size of the searches, or "" if `study` is not nested."""
    nested = study.returns.nested
    if nested is None:
        return ""
    pruned_clause = f" On the whole history, it pruned {nested.pruned_count:,}." if nested.pruned_count else ""
    return (
        f"Nested: {truncate_middle(nested.sampler)} ran {format_count(nested.trial_count, 'trial')} on the whole "
        f"history, and again on the training data of each of {format_count(len(nested.split_winners), 'split')} and "
        f"{format_count(len(nested.window_winners), 'window')}.{pruned_clause}"
    )


def format_mean_test_sharpes(study: Study) -> tuple[str, str]:
    """Return the winners' mean CPCV test Sharpe in the nested searches, and in the matrix."""
    nested_sharpe, matrix_sharpe = (
        format_number(study.analysis.require_result(result).test_metrics["sharpe"].mean())
        for result in (Analysis.cpcv, Analysis.matrix_cpcv)
    )
    return nested_sharpe, matrix_sharpe


def describe_nested_sharpe(study: Study) -> str:
    """Return the adjusted Sharpe of a nested study and its range, as a clause, or "" without a forecast."""
    if (forecast := study.forecast) is None:
        return ""
    has_declined = study.stability is not None and study.stability.declined
    allowances = " and ".join(["the decline"] * has_declined + ["the other trials"] * forecast.upper_limit)
    return (
        f"On data that they never saw{allowances and f', and allowing for {allowances}'}, the searches' in-sample "
        f"winners have a mean Sharpe of {format_number(forecast.adjusted)} (90%: "
        f"{format_interval(forecast.adjusted_low, forecast.adjusted_high)})"
    )


def describe_unsearched_trials(study: Study) -> str:
    """Return why trials outside the nested searches rule out `profitable`, or "" if `study` has no such trials."""
    if (nested := study.returns.nested) is None or not study.analysis.has_missing_trials:
        return ""
    count = study.analysis.n_trials - nested.trial_count
    return (
        f"{format_count(count, 'other trial')}, such as an earlier round's, {'was' if count == 1 else 'were'} not "
        "rerun in the splits and may have shaped this search. So no result on this history can prove a profit; only "
        "a holdout or live results can."
    )


def format_window_winners(walk: WalkForward) -> list[str]:
    """Return a label for each window's winner. A nested one has its parameters, as it is no trial of the matrix."""
    if not isinstance(walk, NestedSelection):
        return [walk.returns.name_shortener(walk.names[column]) for column in walk.winner]
    labels = (
        ", ".join(f"{name}={value}" for name, value in row.dropna().items())
        for _, row in walk.winner_parameters.astype(object).iterrows()
    )
    return [truncate_middle(round_float_parameters(label), 60) for label in labels]
