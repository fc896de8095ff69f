"""Sentences that describe a study's results to a reader who is not a statistician."""

import math
from typing import Any

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.verdict import (
    DATA_DEFECT_MESSAGES,
    MISSING_TRIAL_COUNT_MESSAGE,
    SINGLE_CANDIDATE_MESSAGE,
    InactiveWinnerStats,
)
from pbo_core.diagnostics.significance.superiority import SuperiorityResult
from pbo_core.engine.blocks import BlockDesign
from pbo_core.engine.designs import BlockRanking, Cpcv, Cscv
from pbo_core.engine.refit import Refit
from pbo_core.reporting.text.formatting import capitalize_first, format_number, format_percent, format_rank
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.search import describe_search
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.audit_log import AuditLog
from pbo_core.study.cache import CachedResult
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list, truncate_middle
from pbo_core.utils.trial_labels import shorten_standalone_name

_LABELS_BY_RESULT: dict[CachedResult[Any], str] = {
    Analysis.forecast: "the forecast",
    Analysis.cpcv: "CPCV",
    Analysis.walk_forward: "walk-forward",
    Analysis.noise: "the PBO with no skill",
    Analysis.sharpe: "the deflated Sharpe",
    Analysis.superiority: "the tests of profit",
}
RESULT_LABELS = {result.name: label for result, label in _LABELS_BY_RESULT.items()}
COLUMN_TYPE_LABELS = {
    "fixed_rules": "Fixed rules",
    "out_of_sample": "Out-of-sample predictions",
    "fitted": "Fitted on this history",
}
_AUDIT_LOG_SCOPE = "The audit log covers this study only, and not separate runs on the same data."
_REPORT_LIMITATIONS = (
    "A new market regime: every figure comes from this one history.",
    "Look-ahead inside a candidate's own results, and unrealistic fills or costs.",
    "Trials that were left out of the upload, or validation settings that were tried elsewhere.",
    "Survivorship: markets or funds that closed, and so are missing from the data.",
    "A benchmark of prices alone: without its dividends or carry, it is too easy to beat.",
)
_SWITCHING_LIMITATION = "The cost of switching from one in-sample winner to the next."
CPCV_CURVES_EXPLANATION = (
    "A split curve follows one in-sample winner through the test groups of its split. "
    "A path joins the test groups of several splits into a whole history."
)
REFIT_EXPLANATION = (
    "Every candidate was refit on each split's purged training data, and each group holds the one that did best "
    "on the other groups. Most of these fits trained on later data and could not have been traded, so the verdict "
    "uses none. Their splits stay as they were fitted, whatever the CPCV settings are now."
)
CASH_LIKE_REMEDY = "If it is a cash deposit, exclude it. If it is a real strategy, list it in `not_cash`."
_FLAT_WINNER_REMEDY = (
    "Exclude a candidate that never trades. To evaluate one with few trades, limit the dates to when it traded."
)
EMPTY_AUDIT_MESSAGE = "The audit found nothing to report."
_MAX_GRID_CELLS_PER_CANDIDATE = 4
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_SELECTION_TIE_LABELS = {
    "name": "the name that sorts first",
    "first": "the leftmost column",
    "last": "the rightmost column",
}
_RANK_TIE_LABELS = {"average": "average", "min": "lowest", "max": "highest"}
_MEDIAN_RULE_LABELS = {"strict": "PBO does not count", "half": "PBO counts as half", "inclusive": "PBO counts in full"}


def format_basis_name(basis: Basis, max_length: int = 40) -> str:
    """Return the short name of what profit is measured against: the benchmark, the risk-free rate or cash."""
    if basis.benchmark_name:
        return truncate_middle(basis.benchmark_name, max_length)
    return "cash (0%)" if basis.returns.risk_free is None else "the risk-free rate"


def describe_basis(basis: Basis) -> str:
    """Return the full description of what profit is measured against."""
    if basis.uses_factors and len(basis.betas) > 1:
        return f"{format_basis_name(basis)}, after its betas (alpha)"
    if basis.benchmark_name:
        method = (
            "after its beta (alpha)"
            if basis.name == "alpha"
            else f"{basis.returns.period_name} by {basis.returns.period_name} (active return)"
        )
        return f"{format_basis_name(basis)}, {method}"
    risk_free = basis.returns.risk_free
    hurdle = "cash (0%)" if risk_free is None else f"the risk-free rate ({truncate_middle(str(risk_free.name), 30)})"
    if basis.returns.factors is not None:
        return f"{hurdle}, not the factors"
    return f"{hurdle}, as no benchmark was given" if basis.returns.benchmark is None else f"{hurdle}, not the benchmark"


def format_comparison_label(study: Study) -> str:
    """Return the legend label of the reference series: the benchmark, or else the equal-weight mix."""
    name = str(study.analysis.reference_returns.name)
    return capitalize_first(name) if study.returns.benchmark is None else f"Benchmark: {name}"


def list_report_limitations(study: Study) -> list[str]:
    return [*_REPORT_LIMITATIONS, *([] if study.analysis.is_single_backtest else [_SWITCHING_LIMITATION])]


def format_history_range(returns: Returns) -> str:
    return f"{returns.get_row_label(0)} to {returns.get_row_label(-1)}"


def describe_inactive_winners(statistics: InactiveWinnerStats) -> str:
    """Return how often a winner's risk could not be measured, with each cause that occurred and its remedy."""
    flat_names = [name for name in statistics.names if name not in statistics.cash_like_names]
    groups = (
        (flat_names, "made no trade in that split's training data", _FLAT_WINNER_REMEDY),
        (statistics.cash_like_names, "is declared cash or almost never loses", CASH_LIKE_REMEDY),
    )
    causes = [f"{cause} ({format_list(map(shorten_standalone_name, names), 3)})" for names, cause, _ in groups if names]
    text = (
        f"In {format_percent(statistics.win_fraction)} of the splits, the in-sample winner {' or '.join(causes)}, "
        "so its risk cannot be measured."
    )
    return " ".join([text, *(remedy for names, _, remedy in groups if names)])


def describe_pick(study: Study) -> str:
    """Return the name of the pick and a description of the rule that selected it."""
    pick, returns = study.pick, study.returns
    markets_clause = ""
    if panel := returns.market_panel:
        market_names = format_list(panel.markets, 8)
        markets_clause = f", traded on {format_count(len(panel.markets), 'market')} ({market_names})"
    if returns.candidate_count == 1:
        return f"{returns.name_shortener(pick.name, 200)}{markets_clause}, the only backtest in the data."
    objective_label = get_metric_label(study.settings.objective)
    candidates_text = format_count(returns.candidate_count, "candidate")
    rule_description = {
        "best": f"the highest {objective_label} of {candidates_text}",
        "plateau": f"of {candidates_text}, the one whose neighbourhood has the highest mean {objective_label}",
        "top": (
            f"of {candidates_text}, those with the highest {objective_label} "
            f"({format_list(pick.weights.index, 3, returns.name_shortener)})"
        ),
        "all": "no choice among them",
    }[pick.rule]
    return (
        f"{returns.name_shortener(pick.name, 500 if returns.name_shortener.has_trial_labels else 200)}"
        f"{markets_clause}. "
        f"The selection method is “{pick.rule}”: {rule_description}."
        + (f" It is rebalanced each {returns.period_name}, at no cost." if pick.column_index is None else "")
        + (" PBO and the splits still describe the method “best”." if pick.rule != "best" and study.cscv else "")
    )


def describe_best_candidate(study: Study) -> str:
    """Return the score of the best candidate over the full history, and the fraction of splits that it wins."""
    returns, objective, hindsight = study.returns, study.settings.objective, study.analysis.hindsight_selection
    column, cscv = int(hindsight.winner[0]), study.analysis.require_cscv()
    qualifier = (
        " on its own returns" if study.analysis.basis.benchmark_name and objective != "information_ratio" else ""
    )
    subject = (
        "the selected strategy"
        if study.pick.column_index == column
        else returns.name_shortener(returns.names[column], 80)
    )
    return (
        f"Of {format_count(returns.candidate_count, 'candidate')}, {subject} has the best "
        f"{get_metric_label(objective)}{qualifier} over the full history: "
        f"{format_metric_value(hindsight.train_score[0], objective, returns)}. "
        f"It wins {format_percent(cscv.win_counts[column] / cscv.n_splits)} of the "
        + ("matrix's leaked splits." if study.analysis.is_nested else "splits.")
    )


def describe_pick_parameters(study: Study) -> str:
    """Return the pick's value of each varying parameter, or "" if there is none or the pick is a blend."""
    parameters, varying_names = study.returns.parameters, find_varying_parameters(study.returns)
    if parameters is None or not varying_names or (column := study.pick.column_index) is None:
        return ""
    values = parameters.iloc[[column]].dropna(axis=1)
    assignments = [f"{name} = {values[name].iloc[0]}" for name in values.columns if name in varying_names]
    text = f"The selected strategy's parameters: {format_list(assignments, 30) or 'none'}."
    if study.returns.name_shortener.is_numbered_by_position:
        text += " A trial's number is its position among the candidates, from 1."
    return text


def collect_stability_warnings(study: Study) -> list[str]:
    """Return a warning if the pick's result declined, and one if its profit rests on a few periods."""
    stability, warnings = study.stability, []
    if stability and stability.declined:
        warnings.append(
            f"The selected strategy declined: its Sharpe was {format_number(stability.sharpe_before)} before "
            f"{stability.break_date}, and {format_number(stability.sharpe_after)} from then on. "
            "That date is an estimate."
        )
    if stability and stability.is_concentrated:
        period_name = study.returns.period_name
        warnings.append(
            f"The selected strategy's profit rests on a few {period_name}s: without its best "
            f"{format_count(stability.best_period_count, period_name)}, its Sharpe is "
            f"{format_number(stability.sharpe_without_best_periods)}."
        )
    return warnings


def collect_warnings(study: Study) -> list[str]:
    """Return a warning for each condition that could change the verdict, and the audit log revisions, newest first."""
    analysis, warnings = study.analysis, collect_stability_warnings(study)
    if not analysis.is_single_backtest and analysis.inactive_winner_stats.is_above_threshold:
        warnings.append(describe_inactive_winners(analysis.inactive_winner_stats))
    if analysis.is_fitted:
        warnings.append(f"{DATA_DEFECT_MESSAGES['fitted']} Use fixed rules, or out-of-sample predictions.")
    if (study.search.kind, study.search.detected_kind) == ("fixed", "adaptive"):
        warnings.append(
            f"The search: {describe_search(study.search)} If an optimizer ran, the verdict is too optimistic."
        )
    if analysis.is_trial_count_understated:
        warnings.append(
            f"The trials are stated as {study.settings.n_trials:,}, but the study has seen {analysis.n_trials:,}. "
            "The results allow for the larger number."
        )
    if not analysis.is_single_backtest and analysis.blocks.horizon < study.returns.max_holding_bars:
        warnings.append(
            f"The label horizon of {analysis.blocks.horizon:,} is shorter than the longest holding time, "
            f"{study.returns.format_periods(study.returns.max_holding_bars)}. "
            "Trades then lie on both sides of a split, so the result leaks."
        )
    return [*warnings, *(finding.text for finding in study.audit if finding.serious), *study.ledger.revisions[::-1]]


def describe_unavailable_results(study: Study) -> list[str]:
    """Return one message per distinct reason, naming the main results that are unavailable for that reason."""
    labels_by_reason: dict[str, list[str]] = {}
    for result, label in _LABELS_BY_RESULT.items():
        # The deflated Sharpe ratio is not defined for a blend, so its absence is not reported.
        is_applicable = result is not Analysis.sharpe or study.pick.column_index is not None
        reason = study.analysis.get_unavailable_reason(result) if is_applicable else ""
        if reason not in ("", SINGLE_CANDIDATE_MESSAGE, MISSING_TRIAL_COUNT_MESSAGE):  # The verdict gives those.
            labels_by_reason.setdefault(reason, []).append(label)
    return [f"Not computed: {format_list(labels)}. {reason}" for reason, labels in labels_by_reason.items()]


def describe_ties(cscv: BlockRanking) -> str:
    """Return the number of splits below the median, on the median, and with a tied winner, as text."""
    below_median_count, on_median_count = cscv.median_counts
    return (
        f"{below_median_count:,} of {format_count(cscv.n_splits, 'split')} are below the median, and "
        f"{on_median_count:,} on it (which {_MEDIAN_RULE_LABELS[cscv.settings.median_rule]}). "
        f"{int(cscv.outcomes.is_tied.sum()):,} had a tie for the in-sample winner."
    )


def describe_design(study: Study) -> str:
    """Return the CSCV settings, and the CPCV settings if CPCV is available, as text."""
    blocks, groups, settings = study.analysis.blocks, study.analysis.cpcv_groups, study.settings
    text = (
        f"CSCV (combinatorially symmetric cross-validation) uses {blocks.block_count} blocks and "
        f"{format_count(blocks.n_splits, 'split')}, and ranks by {get_metric_label(settings.objective)}. Its purge is "
        f"{study.returns.format_periods(blocks.horizon)}, and its embargo is "
        f"{study.returns.format_periods(blocks.embargo)}. "
        f"A tie goes to {_SELECTION_TIE_LABELS[settings.selection_tie]}, and tied ranks take the "
        f"{_RANK_TIE_LABELS[settings.rank_tie]}."
    )
    if groups is None:
        return text
    return (
        f"{text} CPCV (combinatorial purged cross-validation) tests {groups.k_test} of {groups.block_count} groups, "
        f"which gives {format_count(groups.n_splits, 'split')} and {format_count(groups.n_paths, 'path')}. Its "
        f"embargo is {study.returns.format_periods(groups.embargo)}."
    )


def describe_block_geometry(blocks: BlockDesign, block_noun: str, period_name: str) -> str:
    size_range = " to ".join(f"{size:,}" for size in sorted({blocks.sizes.min(), blocks.sizes.max()}))
    return (
        f"There are {blocks.block_count} {block_noun}s of {size_range} "
        f"{period_name if blocks.sizes.max() == 1 else f'{period_name}s'}. "
        f"Testing every choice of {blocks.k_test} makes {format_count(blocks.n_splits, 'split')}."
    )


def explain_split_calculation(cscv: Cscv, split_index: int, terms: SplitTerms) -> list[str]:
    """Return the steps from the scores to the logit of the split at the zero-based `split_index`."""
    returns, objective, candidate_count = cscv.returns, cscv.settings.objective, cscv.returns.candidate_count
    test_mask = cscv.blocks.combinations.get_test_mask(slice(split_index, split_index + 1))[0]
    train_blocks, test_blocks = (", ".join(map(str, mask.nonzero()[0] + 1)) for mask in (~test_mask, test_mask))
    rank, logit = float(cscv.rank[split_index]), float(cscv.logit[split_index])
    relative_rank = rank / (candidate_count + 1)
    conclusion = (
        "below the median, so it counts towards PBO" if logit < 0 else "above the median" if logit else "on the median"
    )
    outcomes, settings, winner_tie_text, rank_tie_text = cscv.outcomes, cscv.settings, "", ""
    if outcomes.is_tied[split_index]:
        winner_tie_text = f" That score is tied, and the tie goes to {_SELECTION_TIE_LABELS[settings.selection_tie]}."
    if tied_count := candidate_count - 1 - int(outcomes.below_count[split_index] + outcomes.above_count[split_index]):
        rank_tie_text = (
            f" It ties with {format_count(tied_count, 'other')}, "
            f"and takes the {_RANK_TIE_LABELS[settings.rank_tie]} of their ranks."
        )
    return [
        f"In-sample, on blocks {train_blocks}, {returns.name_shortener(returns.names[cscv.winner[split_index]])} "
        f"has the best {get_metric_label(objective)}: "
        f"{format_metric_value(cscv.train_score[split_index], objective, returns)}.{winner_tie_text}",
        f"{terms.sentence_opener}, on blocks {test_blocks}, it scores "
        f"{format_metric_value(cscv.test_score[split_index], objective, returns)} and ranks "
        f"{format_rank(rank, candidate_count)}.",
        f"Counted from the worst, that is rank {rank:,g}.{rank_tie_text} "
        f"Relative rank = {rank:,g} / ({candidate_count:,} + 1) = "
        f"{relative_rank:.4g}.",
        f"The logit puts the median at zero. Logit = ln({relative_rank:.4g} / {1 - relative_rank:.4g}) = "
        f"{format_number(logit, 3)}: {conclusion}.",
    ]


def describe_distinct_paths(cpcv: Cpcv | Refit) -> str:
    if cpcv.distinct_path_count == 1 < cpcv.n_paths:
        return f"All {cpcv.n_paths:,} paths are the same, because the same candidates win throughout."
    return (
        f"{cpcv.distinct_path_count:,} of {cpcv.n_paths:,} paths are distinct."
        if cpcv.n_paths > 1
        else "It has one path."
    )


def _describe_declared_design(audit_log: AuditLog) -> str:
    if audit_log.declared_design is None:
        return "No setting was declared as final before its result was seen"
    entry, prior_count = audit_log.declared_entry, audit_log.result_count_at_declaration
    outcome = "has not been run"
    if entry:
        outcome = "was run" if entry.pbo is None else f"gave a PBO of {format_percent(entry.pbo)}"
    suffix = f" (declared after seeing {format_count(prior_count, 'result')})" if prior_count else ""
    return f"The declared one {outcome}{suffix}"


def summarize_audit_log(study: Study) -> str:
    """Return the number of designs tried, the range of their PBOs and the outcome of the declared design, as text."""
    audit_log = study.ledger
    # Reading `study.cscv` first adds the current design to the audit log.
    pbos = [study.analysis.pbo_ranking.pbo] if study.cscv else []
    pbos += [entry.pbo for entry in audit_log.entries if entry.pbo is not None]
    keys = audit_log.list_design_keys(study.design_key)
    sentences = [f"{format_count(len(keys), 'validation setting was', 'validation settings were')} tried"]
    if audit_log.round_count > 1:
        sentences[0] += f" over {audit_log.round_count} rounds"
    if len(keys) > 1:
        index = keys.index(study.design_key)
        sentences[0] += f"; this was {f'the {_ORDINALS[index]}' if index < len(_ORDINALS) else f'number {index + 1:,}'}"
    if len(set(pbos)) > 1:
        sentences.append(f"PBO ranged from {format_percent(min(pbos))} to {format_percent(max(pbos))}")
    if grid_pbos := [pbo for entry in audit_log.entries for pbo in entry.sensitivity_range or ()]:
        sentences.append(
            f"The {'leaked ' * study.analysis.is_nested}sensitivity grid, which varies the settings automatically, "
            "showed PBOs of "
            f"{format_percent(min(grid_pbos))} to {format_percent(max(grid_pbos))}"
        )
    sentences += [_describe_declared_design(audit_log), _AUDIT_LOG_SCOPE]
    return ". ".join(sentences)


def summarize_gate_results(study: Study) -> str:
    if not study.gates:
        return "Not judged: no criteria are set."
    passed_count = sum(gate.passed for gate in study.gates)
    return f"{passed_count} passed, {len(study.gates) - passed_count} failed."


def describe_superior_candidates(study: Study, superiority: SuperiorityResult) -> str:
    """Return how many candidates pass the step-down test, and whether the test covers the whole search, as text."""
    superior_count, tested_text = len(superiority.superior), format_count(superiority.tested, "candidate")
    if study.analysis.leak_reason:
        return f"The step-down test passes {superior_count:,} of {tested_text}, which proves nothing after a leak."
    scope = "these columns, but not for the other trials" if study.analysis.has_missing_trials else "the search"
    outcome = (
        f"{superior_count:,} of {tested_text} {'beats' if superior_count == 1 else 'beat'}"
        if superior_count
        else f"none of {tested_text} clearly beats"
    )
    return f"Allowing for {scope}, {outcome} {format_basis_name(study.analysis.basis)}."


def find_varying_parameters(returns: Returns) -> list[str]:
    """Return the names of the parameters that differ between candidates, by descending number of distinct values."""
    if returns.parameters is None:
        return []
    level_counts = returns.parameters.nunique().sort_values(ascending=False, kind="stable")
    return list(level_counts.index[level_counts > 1])


def has_parameter_grid(returns: Returns) -> bool:
    """Return whether the candidates fill enough of a grid for a mean score at each parameter value to be useful."""
    if returns.parameters is None or returns.sweep:
        return returns.sweep is not None
    level_counts = [count for count in returns.parameters.nunique().tolist() if count > 1]
    if len(level_counts) == 1:
        return not returns.name_shortener.has_trial_labels
    return bool(math.prod(level_counts) <= _MAX_GRID_CELLS_PER_CANDIDATE * returns.candidate_count)
