"""The bootstraps and the tests of significance."""

from bisect import bisect_left
from dataclasses import replace

from pbo_core.config.settings import MAX_TRIALS
from pbo_core.diagnostics.data.risk_free import NO_RISK_FREE_MESSAGE
from pbo_core.diagnostics.decision.verdict import DATA_DEFECT_MESSAGES, Verdict, compute_verdict
from pbo_core.diagnostics.significance.bootstrap import Resampler
from pbo_core.diagnostics.significance.break_even import compute_break_even_trials, compute_single_trial_p_value
from pbo_core.diagnostics.significance.haircuts import Haircuts, compute_haircuts
from pbo_core.diagnostics.significance.nested import compute_nested_p_value
from pbo_core.diagnostics.significance.noise import NoiseRange, compute_noise_range
from pbo_core.diagnostics.significance.sharpe import (
    SharpeStatistics,
    compute_sharpe_statistics,
    estimate_effective_trials,
)
from pbo_core.diagnostics.significance.superiority import (
    CandidateTestResult,
    SuperiorityResult,
    adjust_sidak,
    run_superiority_tests,
)
from pbo_core.engine.design_builders import (
    resolve_label_horizon,
)
from pbo_core.engine.nested import NestedCpcv
from pbo_core.errors import NotComputableError
from pbo_core.returns import MIN_ACTIVE_ROWS
lazy from pbo_core.study.analysis import Analysis

_NO_BREAK_EVEN_REASONS = {
    "declined": "The backtest declined, and its results since then do not prove a profit.",
    "trials_missing": "An optimizer chose this backtest, and no correction allows for its trials.",
    "no_risk_free": NO_RISK_FREE_MESSAGE,
    "before_costs": "The results are before costs. State cost_bps in the strategy.",
}
"""By `ProfitReason`: why a significant backtest is not profitable even as the only trial."""


def evaluate_pooled_resampler(analysis: Analysis) -> Resampler | None:
    return Resampler.from_data(
        analysis.returns, resolve_label_horizon(analysis.returns, analysis.settings), analysis.settings.seed
    )


def evaluate_pooled_basis_resampler(analysis: Analysis) -> Resampler | None:
    if analysis.basis.name == "absolute":
        return analysis.require_result(Analysis.pooled_resampler)
    return Resampler.from_data(
        analysis.basis, resolve_label_horizon(analysis.returns, analysis.settings), analysis.settings.seed
    )


def evaluate_resampler(analysis: Analysis) -> Resampler | None:
    """Return the resampler of the raw returns, so that the noise range depends on neither the basis nor the rule."""
    winner_returns = analysis.returns.values[:, analysis.hindsight_selection.winner[0]]
    return analysis.require_result(Analysis.pooled_resampler).with_pick_block_length(winner_returns)


def evaluate_basis_resampler(analysis: Analysis) -> Resampler | None:
    return analysis.build_basis_resampler(analysis.pick)


def evaluate_noise(analysis: Analysis) -> NoiseRange | None:
    return compute_noise_range(analysis.require_cscv(), analysis.require_result(Analysis.resampler))


def evaluate_pbo_p_value(analysis: Analysis) -> float | None:
    """Return the p-value of the selection in `pbo_ranking`, against one without skill."""
    if isinstance(ranking := analysis.pbo_ranking, NestedCpcv):
        return compute_nested_p_value(ranking)
    return analysis.require_result(Analysis.noise).p_value


def evaluate_sharpe(analysis: Analysis) -> SharpeStatistics | None:
    return compute_sharpe_statistics(analysis.basis, analysis.require_pick_column(), analysis.n_trials)


def evaluate_effective_trials(analysis: Analysis) -> float | None:
    return estimate_effective_trials(analysis.returns)


def evaluate_superiority(analysis: Analysis) -> SuperiorityResult | None:
    return run_superiority_tests(
        analysis.basis, analysis.pick.column_index, analysis.require_result(Analysis.basis_resampler)
    )


def _require_pick_test(analysis: Analysis) -> CandidateTestResult:
    if (active_count := analysis.returns.active_row_counts[analysis.require_pick_column()]) < MIN_ACTIVE_ROWS:
        raise NotComputableError(
            f"The selected strategy has a gain or loss in {analysis.returns.format_periods(active_count)}, and a test "
            f"needs {MIN_ACTIVE_ROWS}. Give a longer history, or daily equity that includes open positions."
        )
    pick_test = analysis.require_result(Analysis.superiority).pick
    if pick_test is None:
        raise NotComputableError("The selected strategy is cash-like, or a copy of the benchmark.")
    return pick_test


def evaluate_pick_p_value(analysis: Analysis) -> float | None:
    """Return the adjusted p-value: how often `n_trials` with no skill match the selected strategy's evidence."""
    if not analysis.is_single_backtest:
        return _require_pick_test(analysis).compute_adjusted_p_value(analysis.n_trials)
    p_value = analysis.require_result(Analysis.single_trial_p_value)
    analysis.validate_trial_count()
    return adjust_sidak(p_value, analysis.n_trials)


def evaluate_single_trial_p_value(analysis: Analysis) -> float | None:
    """Return the p-value of one backtest, had nothing else been tried."""
    if not analysis.is_single_backtest:
        raise NotComputableError("The data holds several candidates, so `pick_p_value` allows for the search.")
    test, statistics = _require_pick_test(analysis), analysis.require_result(Analysis.sharpe)
    return compute_single_trial_p_value(test, statistics, analysis.pick.compute_basis_results(analysis.basis))


def evaluate_break_even_trials(analysis: Analysis) -> float | None:
    """Return the number of trials up to which one backtest is profitable. Under 1 if it is never significant."""
    if analysis.data_defect:
        raise NotComputableError(DATA_DEFECT_MESSAGES[analysis.data_defect])
    p_value = analysis.require_result(Analysis.single_trial_p_value)
    if (sidak_count := compute_break_even_trials(p_value)) < 1:
        return sidak_count
    forecast = analysis.require_result(Analysis.single_trial_forecast)
    evidence = replace(analysis.verdict_evidence, is_trial_count_stated=True)

    def compute_verdict_for_trials(trial_count: int) -> Verdict:
        adjusted_p_value = adjust_sidak(p_value, trial_count)
        return compute_verdict(
            replace(evidence, forecast=forecast.deflate_for_trials(trial_count), pick_p_value=adjusted_p_value)
        )

    # Significance is only one of the verdict's conditions, so another one may fail at fewer trials.
    trial_counts = range(1, int(min(sidak_count, MAX_TRIALS)) + 1)
    profitable_count = bisect_left(
        trial_counts, True, key=lambda count: compute_verdict_for_trials(count).profit != "profitable"
    )
    if profitable_count == 0:
        reason = _NO_BREAK_EVEN_REASONS.get(compute_verdict_for_trials(1).profit_reason, "")
        raise NotComputableError(f"A profit is unproven, however few trials there were. {reason}".rstrip())
    return sidak_count if profitable_count == len(trial_counts) else float(profitable_count)


def evaluate_haircuts(analysis: Analysis) -> Haircuts | None:
    analysis.validate_trial_count()
    return compute_haircuts(analysis.basis, analysis.require_pick_column(), analysis.n_trials)
