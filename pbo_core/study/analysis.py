"""`Analysis`: the resolved designs of a study, and its cached results, which `results` defines."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.config.settings import DESIGN_SETTINGS, RANKING_SETTINGS, SELECTION_SETTINGS, SPLIT_SETTINGS, Settings
from pbo_core.diagnostics.basis import resolve_basis
from pbo_core.diagnostics.data.risk_free import detect_missing_risk_free
from pbo_core.diagnostics.decision.outlook import Outlook, simulate_outlook
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.rules import SelectionRule, resolve_top_n
from pbo_core.diagnostics.decision.verdict import (
    DATA_DEFECT_MESSAGES,
    MISSING_TRIAL_COUNT_MESSAGE,
    SINGLE_CANDIDATE_MESSAGE,
    DataDefect,
    Verdict,
    VerdictEvidence,
    compute_verdict,
)
from pbo_core.diagnostics.significance.bootstrap import Resampler
from pbo_core.diagnostics.significance.nested import NESTED_LEAK_MESSAGE
from pbo_core.diagnostics.significance.search import (
    ADAPTIVE_SEARCH_MESSAGE,
)
from pbo_core.engine.blocks import BlockDesign
from pbo_core.engine.design_builders import (
    WindowDesign,
    build_cpcv_blocks,
    build_study_blocks,
    build_walk_forward_windows,
)
from pbo_core.engine.designs import Cpcv, Cscv
from pbo_core.engine.nested import validate_nested_searches
from pbo_core.engine.objectives import validate_metric_inputs
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import Returns
from pbo_core.study.cache import CachedResult, ResultCache
from pbo_core.study.results import decision, designs, forecasting, robustness, significance

NON_DESIGN_SETTINGS = ("n_trials", "sensitivity_blocks")
_INFERRED_SEARCH_MESSAGE = (
    "These trials look as if an optimizer chose them after seeing their scores on the whole history, in which case the "
    "test data leaked and no split is out-of-sample. If they were fixed in advance, the search setting must say so."
)
# The settings that each group of results depends on.
_CSCV, _CPCV, _WALK_FORWARD = (
    (*SELECTION_SETTINGS, *SPLIT_SETTINGS, *DESIGN_SETTINGS[name]) for name in ("CSCV", "CPCV", "walk-forward")
)
_FORECAST = (*_CSCV, "top_n", "seed", "basis", "n_trials", "decay", "search", "is_fitted")
_PICK = (*SELECTION_SETTINGS, "rule", "top_n")
_RESAMPLING = ("label_horizon_bars", "seed")


class Analysis(ResultCache):
    """The statistics of one matrix under one set of settings."""

    cscv_selection = CachedResult(designs.evaluate_cscv_selection, *_CSCV)
    cscv = CachedResult(
        designs.evaluate_cscv,
        *_CSCV,
        *RANKING_SETTINGS,
        "seed",
        "noise_draws",
        "sensitivity_blocks",
        is_audited=True,
        needs_alternatives=True,
    )
    cpcv = CachedResult(designs.evaluate_cpcv, *_CPCV, *RANKING_SETTINGS, is_audited=True, needs_alternatives=True)
    matrix_cpcv = CachedResult(designs.evaluate_matrix_cpcv, *_CPCV, *RANKING_SETTINGS, needs_alternatives=True)
    walk_forward = CachedResult(
        designs.evaluate_walk_forward, *_WALK_FORWARD, *RANKING_SETTINGS, is_audited=True, needs_alternatives=True
    )
    alternate_walk_forward = CachedResult(
        designs.evaluate_alternate_walk_forward, *_WALK_FORWARD, *RANKING_SETTINGS, needs_alternatives=True
    )
    refit = CachedResult(designs.evaluate_refit, *SELECTION_SETTINGS, is_audited=True)
    hindsight_selection = CachedResult(designs.evaluate_hindsight_selection, *SELECTION_SETTINGS)
    walk_forward_hindsight_selection = CachedResult(designs.evaluate_walk_forward_hindsight_selection, *_WALK_FORWARD)
    full_history_scores = CachedResult(designs.evaluate_full_history_scores, *SELECTION_SETTINGS)
    pick = CachedResult(designs.evaluate_pick, *_PICK)
    basis = CachedResult(designs.evaluate_basis, "basis")
    reference_returns = CachedResult(
        designs.evaluate_reference_returns,
    )
    attribution = CachedResult(designs.evaluate_attribution, *_PICK, "label_horizon_bars")

    pooled_resampler = CachedResult(significance.evaluate_pooled_resampler, *_RESAMPLING)
    pooled_basis_resampler = CachedResult(significance.evaluate_pooled_basis_resampler, *_RESAMPLING, "basis")
    resampler = CachedResult(significance.evaluate_resampler, *_RESAMPLING, *SELECTION_SETTINGS)
    basis_resampler = CachedResult(significance.evaluate_basis_resampler, *_RESAMPLING, *_PICK, "basis")
    noise = CachedResult(
        significance.evaluate_noise,
        *_CSCV,
        *RANKING_SETTINGS,
        "seed",
        "noise_draws",
        is_audited=True,
        needs_alternatives=True,
    )
    pbo_p_value = CachedResult(
        significance.evaluate_pbo_p_value,
        *_CSCV,
        *RANKING_SETTINGS,
        "seed",
        "noise_draws",
        is_audited=True,
        needs_alternatives=True,
    )
    sharpe = CachedResult(significance.evaluate_sharpe, *_PICK, "basis", "n_trials")
    effective_trials = CachedResult(significance.evaluate_effective_trials, needs_alternatives=True)
    superiority = CachedResult(significance.evaluate_superiority, *_RESAMPLING, *_PICK, "basis", is_audited=True)
    pick_p_value = CachedResult(
        significance.evaluate_pick_p_value, *_RESAMPLING, *_PICK, "basis", "n_trials", is_audited=True
    )
    single_trial_p_value = CachedResult(
        significance.evaluate_single_trial_p_value, *_RESAMPLING, *_PICK, "basis", is_audited=True
    )
    break_even_trials = CachedResult(
        significance.evaluate_break_even_trials, *_RESAMPLING, *_PICK, "basis", "search", "is_fitted", is_audited=True
    )
    haircuts = CachedResult(significance.evaluate_haircuts, *_PICK, "basis", "n_trials")

    trial_density = CachedResult(forecasting.evaluate_trial_density, "basis")
    search = CachedResult(forecasting.evaluate_search, "basis", "search", "n_trials")
    posterior = CachedResult(
        forecasting.evaluate_posterior,
        *_RESAMPLING,
        *_PICK,
        "basis",
        "search",
        "n_trials",
        is_audited=True,
        needs_alternatives=True,
    )
    stale_prices = CachedResult(
        forecasting.evaluate_stale_prices,
    )
    forecast = CachedResult(forecasting.evaluate_forecast, *_FORECAST, "rule", is_audited=True)
    single_trial_forecast = CachedResult(
        forecasting.evaluate_single_trial_forecast,
        *_RESAMPLING,
        *_PICK,
        "basis",
        "decay",
        "search",
        "is_fitted",
        is_audited=True,
    )
    stability = CachedResult(forecasting.evaluate_stability, *_RESAMPLING, *_PICK, "basis")
    inactive_winner_stats = CachedResult(forecasting.evaluate_inactive_winner_stats, *_CSCV, "basis")

    rules = CachedResult(decision.evaluate_rules, *_FORECAST, *_WALK_FORWARD, is_audited=True, needs_alternatives=True)
    confidence_set = CachedResult(
        decision.evaluate_confidence_set, *_RESAMPLING, *_PICK, "basis", needs_alternatives=True
    )
    candidates = CachedResult(decision.evaluate_candidates, *_FORECAST, "rule", is_audited=True)
    out_of_sample = CachedResult(
        decision.evaluate_out_of_sample, *_WALK_FORWARD, *_PICK, is_audited=True, needs_alternatives=True
    )
    risk = CachedResult(decision.evaluate_risk, *_WALK_FORWARD, *_PICK, "basis", is_audited=True)
    one_year_outlook = CachedResult(decision.evaluate_one_year_outlook, *_FORECAST, "rule", is_audited=True)
    market_sharpes = CachedResult(decision.evaluate_market_sharpes, "basis")
    markets = CachedResult(decision.evaluate_markets, *_PICK, "basis")
    pooling = CachedResult(
        decision.evaluate_pooling, *_CSCV, *_WALK_FORWARD, "seed", "basis", is_audited=True, needs_alternatives=True
    )

    winners = CachedResult(robustness.evaluate_winners, *_CSCV, "rank_tie", needs_alternatives=True)
    block_results = CachedResult(robustness.evaluate_block_results, *_CSCV, needs_alternatives=True)
    fall = CachedResult(robustness.evaluate_fall, *_CSCV, "seed", needs_alternatives=True)
    dominance = CachedResult(robustness.evaluate_dominance, *_CSCV, "seed", needs_alternatives=True)
    sensitivity = CachedResult(
        robustness.evaluate_sensitivity,
        *_CSCV,
        *RANKING_SETTINGS,
        "sensitivity_blocks",
        is_audited=True,
        needs_alternatives=True,
    )
    fan = CachedResult(robustness.evaluate_fan, *_WALK_FORWARD, needs_alternatives=True)
    costs = CachedResult(robustness.evaluate_costs, *_CSCV, *RANKING_SETTINGS, "seed", "basis", needs_alternatives=True)
    data_audit = CachedResult(
        robustness.evaluate_data_audit,
    )
    audit = CachedResult(robustness.evaluate_audit, *_CSCV, "n_trials", "basis")

    def __init__(
        self,
        returns: Returns,
        settings: Settings,
        *,
        is_fitted: bool = False,
        known_trial_count: int = 0,
        base: Analysis | None = None,
        on_audited_access: Callable[[Analysis, CachedResult[Any]], None] | None = None,
    ) -> None:
        """Resolve the designs, and raise `InputError` if `settings` do not fit `returns`.

        `is_fitted` states that the columns were fitted on this history. `known_trial_count` covers all rounds. `base`
        is an analysis of the same `returns`, whose results are reused where their settings are unchanged.
        """
        self.returns, self.settings, self.is_fitted = returns, settings, is_fitted
        self.is_nested = returns.nested is not None
        """Whether `optimize` reran the search in each split. `cpcv` and `walk_forward` then hold those winners."""
        self.known_trial_count = max(known_trial_count, returns.trial_count)
        self.basis_name = resolve_basis(returns, settings.basis)
        self.missing_risk_free = detect_missing_risk_free(returns, self.basis_name)
        self.n_trials = max(settings.n_trials or 0, self.known_trial_count)
        """The trials that every result allows for. A stated count cannot undo those that the study has seen."""
        # An unset value is None here: a default may shrink to fit the data, and the same value set explicitly may not.
        dependency_values = dict.fromkeys(Settings.model_fields) | settings.explicit_values
        super().__init__(
            dependency_values | {"is_fitted": is_fitted, "n_trials": (self.n_trials, settings.n_trials is None)},
            base,
            on_audited_access,
        )
        validate_metric_inputs(returns, settings.objective)
        if settings.n_trials and settings.n_trials < returns.candidate_count:
            raise InputError(
                f"`n_trials` is {settings.n_trials:,}; expected at least the {returns.candidate_count:,} candidates in "
                "the data. Count every trial, uploaded or not."
            )
        if returns.nested:
            validate_nested_searches(returns.nested, returns, settings)
        self.top_n = resolve_top_n(returns, settings)
        self.selection_rule = SelectionRule(settings.rule, returns, settings)
        if settings.rule == "plateau":
            _ = self.selection_rule.neighborhoods  # Raises if the parameters form no grid.
        self.blocks = build_study_blocks(returns, settings)
        self.cpcv_groups: BlockDesign | None = None
        with suppress(NotComputableError):
            self.cpcv_groups = build_cpcv_blocks(returns, settings)
        self.windows: WindowDesign | None = None
        with suppress(NotComputableError):
            self.windows = build_walk_forward_windows(returns, settings)

    @property
    def is_single_backtest(self) -> bool:
        """Whether the data holds one distinct candidate, so that the results with `needs_alternatives` are None."""
        return self.basis.has_single_candidate

    def get_missing_alternatives_reason(self) -> str:
        return SINGLE_CANDIDATE_MESSAGE if self.is_single_backtest else ""

    @property
    def needs_trial_count(self) -> bool:
        """Whether nothing measures the selection bias: the data holds one backtest, and `n_trials` is not stated."""
        return self.is_single_backtest and self.settings.n_trials is None

    @property
    def is_trial_count_understated(self) -> bool:
        return self.settings.n_trials not in (None, self.n_trials)

    def validate_trial_count(self) -> None:
        if self.needs_trial_count:
            raise NotComputableError(MISSING_TRIAL_COUNT_MESSAGE)

    def require_cscv(self) -> Cscv:
        """Return `cscv`. Raise `NotComputableError` for one backtest."""
        return self.require_result(Analysis.cscv)

    @property
    def pbo_ranking(self) -> Cscv | Cpcv:
        """The splits behind the verdict's PBO: those of CSCV, or the nested searches."""
        return self.require_result(Analysis.cpcv) if self.is_nested else self.require_cscv()

    def validate_not_nested(self, variant: str) -> None:
        if self.is_nested:
            raise NotComputableError(f"The nested searches did not cover {variant}.")

    def select_pick(self, rule: SelectionRule) -> Pick:
        if rule.rule != "best":
            self.validate_not_nested("any selection method but the best trial")
        return Pick.from_mask(
            rule.rule, self.returns, rule.select_candidates(self.hindsight_selection, np.array([0]))[0]
        )

    def require_pick_column(self) -> int:
        if self.pick.column_index is None:
            raise NotComputableError("This test covers a single candidate, and the selected strategy is a blend.")
        return self.pick.column_index

    def build_basis_resampler(self, pick: Pick) -> Resampler:
        pooled_resampler = self.require_result(Analysis.pooled_basis_resampler)
        return pooled_resampler.with_pick_block_length(pick.compute_basis_results(self.basis))

    @property
    def leak_reason(self) -> str | None:
        """Why the matrix's splits, curves and p-values are not out-of-sample, or None if they are."""
        if self.is_fitted:
            return DATA_DEFECT_MESSAGES["fitted"]
        if self.search.kind == "fixed":
            return None
        if self.is_nested:
            return NESTED_LEAK_MESSAGE
        return _INFERRED_SEARCH_MESSAGE if self.search.source == "inferred" else ADAPTIVE_SEARCH_MESSAGE

    @property
    def curve_leak_reason(self) -> str | None:
        """`leak_reason` for `pbo_ranking`, `cpcv` and `walk_forward`, which nested searches make out-of-sample."""
        return None if self.is_nested and not self.is_fitted else self.leak_reason

    @property
    def has_missing_trials(self) -> bool:
        """Whether `n_trials` exceeds the candidates and pruned trials. No split can correct for missing trials."""
        return self.n_trials > self.returns.trial_count

    @property
    def data_defect(self) -> DataDefect | None:
        return "fitted" if self.is_fitted else "stale_prices" if self.stale_prices else None

    @property
    def verdict(self) -> Verdict:
        return compute_verdict(self.verdict_evidence)

    @property
    def verdict_evidence(self) -> VerdictEvidence:
        returns, pick = self.returns, self.pick
        return VerdictEvidence(
            pbo=self.pbo_ranking.pbo if self.cscv else None,
            noise_p_value=self.pbo_p_value,
            forecast=self.forecast,
            stability=self.stability,
            pick_p_value=self.pick_p_value,
            noise_draws=self.settings.noise_draws,
            search=self.search,
            posterior_probability=self.posterior.probability if self.posterior else None,
            is_trial_count_stated=self.settings.n_trials is not None,
            data_defect=self.data_defect,
            has_inactive_winners=self.inactive_winner_stats.is_above_threshold,
            is_pick_inactive=pick.is_inactive(returns),
            is_pick_copy=bool(self.basis.is_copy[pick.candidate_mask].all()),
            is_pick_blend=pick.column_index is None,
            is_pick_offsetting=pick.is_offsetting,
            is_nested=self.is_nested and not self.is_single_backtest,
            is_risk_free_missing=self.missing_risk_free is not None,
            is_before_costs=returns.sweep is not None and returns.sweep.cost_bps is None,
        )

    @property
    def track_records(self) -> dict[str, pd.Series]:
        """The pick's backtest and `out_of_sample`, each followed by `reference_returns` over the same rows."""
        reference_name = "mix" if self.returns.benchmark is None else "benchmark"
        records = {"backtest": self.pick.returns, reference_name: self.reference_returns}
        if self.is_single_backtest and self.returns.benchmark is None:
            del records["mix"]  # It is the backtest itself.
        if self.out_of_sample is not None:
            records["out_of_sample"] = self.out_of_sample
            records[f"{reference_name}_out_of_sample"] = self.reference_returns.iloc[-len(self.out_of_sample) :]
        return records

    def simulate_outlook(self, years: float) -> Outlook:
        forecast, resampler = self.require_result(Analysis.forecast), self.require_result(Analysis.basis_resampler)
        return simulate_outlook(self.pick, self.basis, forecast, resampler, years)

    @property
    def effective_settings(self) -> dict[str, Any]:
        """Every setting, with the defaults as they were resolved for this history."""
        settings, objective = dict(self.settings), self.settings.objective
        settings |= {
            "n_blocks": self.blocks.block_count,
            "label_horizon_bars": self.blocks.horizon,
            "basis": self.basis_name,
        }
        if self.cpcv_groups:
            settings |= {"n_groups": self.cpcv_groups.block_count, "k_test": self.cpcv_groups.k_test}
        if self.known_trial_count > self.returns.candidate_count:
            settings["n_trials"] = self.n_trials
        if callable(objective):
            settings["objective"] = f"function {getattr(objective, '__qualname__', type(objective).__name__)}"
        return settings | {"sensitivity_blocks": list(self.settings.sensitivity_blocks)}

    @property
    def effective_design(self) -> dict[str, Any]:
        """The settings that can change a result of the selection. A `search` that is detected anyway is None."""
        design = {name: value for name, value in self.effective_settings.items() if name not in NON_DESIGN_SETTINGS}
        design["top_n"] = self.top_n if self.settings.rule == "top" else None
        if self.settings.search and self.settings.search == self.search.detected_kind:
            design["search"] = None
        if self.windows:
            design |= {"train_bars": self.windows.train_bars, "test_bars": self.windows.test_bars}
        return design
