"""The kind of search, the posterior, the forecast and the stability of the pick."""

import math

from pbo_core.diagnostics.data.audit import (
    AuditFinding,
)
from pbo_core.diagnostics.data.stale_prices import detect_stale_prices
from pbo_core.diagnostics.decision.forecast import Forecast, compute_forecast
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.rules import SelectionRule
from pbo_core.diagnostics.decision.stability import Stability, compute_stability
from pbo_core.diagnostics.decision.verdict import (
    DATA_DEFECT_MESSAGES,
    InactiveWinnerStats,
    compute_inactive_winner_stats,
)
from pbo_core.diagnostics.significance.nested import compute_nested_sharpe
from pbo_core.diagnostics.significance.posterior import Posterior, compute_posterior
from pbo_core.diagnostics.significance.search import (
    Search,
    TrialDensity,
    estimate_trial_density,
    find_search_from_provenance,
    infer_search,
)
from pbo_core.engine.nested import NestedCpcv
from pbo_core.errors import NotComputableError
lazy from pbo_core.study.analysis import Analysis


def evaluate_trial_density(analysis: Analysis) -> TrialDensity | None:
    return estimate_trial_density(analysis.basis)


def evaluate_search(analysis: Analysis) -> Search:
    """Return whether the trials were fixed in advance or chosen adaptively, and how that is known."""
    is_subset = analysis.n_trials > analysis.known_trial_count and not analysis.is_single_backtest
    detected = find_search_from_provenance(analysis.returns) or infer_search(
        analysis.basis, analysis.trial_density, is_subset=is_subset
    )
    return detected.with_declared_kind(analysis.settings.search)


def _compute_posterior(analysis: Analysis, pick: Pick) -> Posterior | None:
    if analysis.search.kind == "fixed" or analysis.is_nested or analysis.is_single_backtest:
        return None
    block_length = analysis.build_basis_resampler(pick).block_length
    return compute_posterior(analysis.basis, analysis.trial_density, pick.candidate_mask, block_length)


def evaluate_posterior(analysis: Analysis) -> Posterior | None:
    """Return the posterior of the selected strategy's true Sharpe after an adaptive search."""
    if (posterior := _compute_posterior(analysis, analysis.pick)) is None:
        kind = "nested" if analysis.is_nested else "fixed"
        raise NotComputableError(f"The search is {kind}, so the splits measure the selection bias directly.")
    return posterior


def evaluate_stale_prices(analysis: Analysis) -> AuditFinding | None:
    return detect_stale_prices(analysis.returns)


def compute_rule_forecast(analysis: Analysis, rule: SelectionRule, pick: Pick) -> Forecast:
    if analysis.data_defect:
        raise NotComputableError(DATA_DEFECT_MESSAGES[analysis.data_defect])
    resampler = analysis.build_basis_resampler(pick)
    posterior, ranking = _compute_posterior(analysis, pick), analysis.cscv and analysis.pbo_ranking
    return compute_forecast(
        analysis.cscv,
        analysis.basis,
        rule,
        pick,
        resampler,
        analysis.search.kind == "adaptive" if analysis.is_single_backtest else analysis.has_missing_trials,
        decay=analysis.settings.decay,
        max_adjusted=posterior.sharpe if posterior else math.inf,
        deflation_trial_count=analysis.n_trials
        if (posterior or analysis.is_nested) and analysis.has_missing_trials
        else 0,
        nested_sharpe=compute_nested_sharpe(ranking, analysis.basis_name) if isinstance(ranking, NestedCpcv) else None,
    )


def evaluate_forecast(analysis: Analysis) -> Forecast | None:
    if not analysis.is_single_backtest:
        return compute_rule_forecast(analysis, analysis.selection_rule, analysis.pick)
    forecast = analysis.require_result(Analysis.single_trial_forecast)
    analysis.validate_trial_count()
    return forecast.deflate_for_trials(analysis.n_trials).widen_after_decline(
        analysis.stability, analysis.returns.row_count
    )


def evaluate_single_trial_forecast(analysis: Analysis) -> Forecast | None:
    """Return the forecast of one backtest, had nothing else been tried."""
    if not analysis.is_single_backtest:
        raise NotComputableError("The data holds several candidates, so `forecast` allows for the search.")
    return compute_rule_forecast(analysis, analysis.selection_rule, analysis.pick)


def evaluate_stability(analysis: Analysis) -> Stability | None:
    """Return whether the selected strategy's profit declined within the history, or rests on a few periods."""
    block_length = analysis.require_result(Analysis.basis_resampler).block_length
    return compute_stability(analysis.pick.compute_basis_results(analysis.basis), analysis.returns, block_length)


def evaluate_inactive_winner_stats(analysis: Analysis) -> InactiveWinnerStats:
    if analysis.is_single_backtest:
        return compute_inactive_winner_stats(analysis.hindsight_selection)
    return compute_inactive_winner_stats(analysis.pbo_ranking if analysis.is_nested else analysis.cscv_selection)
