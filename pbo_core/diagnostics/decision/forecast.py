"""The forecast of the pick's Sharpe ratio: its backtest less selection bias, shrinkage and decay."""

import math
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import BasisName
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.rules import SelectionRule
from pbo_core.diagnostics.decision.stability import Stability, compute_stability
from pbo_core.diagnostics.significance.bootstrap import Resampler, sum_bins
from pbo_core.diagnostics.significance.nested import NestedSharpe
from pbo_core.diagnostics.significance.sharpe import compute_expected_maximum
from pbo_core.engine.designs import Cscv
from pbo_core.engine.objectives import build_sharpe_scorer, compute_sharpe_from_sums
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.parallel import parallel_map
from pbo_core.utils.text import truncate_middle

OFFSETTING_BLEND_MESSAGE = "The blend holds mirror images, which cancel and leave only their costs."
Z_90 = NormalDist().inv_cdf(0.95)
"""The half-width of a two-sided 90% normal interval, in standard errors."""
_SHRINKAGE_ERRORS = 2
"""An adjusted Sharpe ratio of this many standard errors is shrunk by half."""
_UPSIDE_FACTOR = 1.5
"""The upper margin per unit that shrinkage and decay removed. Above 1, so that the range covers a persistent edge."""


@dataclass(frozen=True)
class Forecast:
    """Annualized Sharpe ratios, measured against `basis`, in steps: `backtest`, `adjusted`, `shrunk` and `sharpe`.

    No step exceeds `backtest`. `low` to `high` is a 90% interval for the true Sharpe ratio from now on.
    """

    sharpe: float
    """The Sharpe ratio to expect: `shrunk` less the fraction `decay` of it, if it is positive."""
    low: float
    high: float
    adjusted: float
    """The selected strategy's Sharpe ratio over the history, net of selection bias."""
    adjusted_low: float = field(repr=False)
    adjusted_high: float = field(repr=False)
    """With `adjusted_low`, the 90% interval around `adjusted`. The verdict uses it."""
    shrunk: float = field(repr=False)
    """`adjusted` moved towards zero, by more where the evidence is weak."""
    decay: float = field(repr=False)
    backtest: float
    """The selected strategy's full-history Sharpe ratio."""
    basis: BasisName
    upper_limit: bool
    """Whether trials are missing from the data. The forecast cannot account for them, so it is biased upward."""
    standard_error: float = field(repr=False)
    """The standard error of `backtest`, or of the mean test Sharpe ratio of nested searches."""
    history_years: float = field(repr=False)
    """The length of the history."""

    @classmethod
    def from_adjusted(
        cls,
        adjusted: float,
        *,
        backtest: float,
        standard_error: float,
        decay: float,
        basis: BasisName,
        upper_limit: bool,
        history_years: float,
    ) -> Self:
        """Return the forecast that follows from an `adjusted` Sharpe ratio, which is capped at `backtest`."""
        adjusted = min(adjusted, backtest)
        # Half the history identifies a single skilled candidate less often than all of it, so `adjusted` is biased low.
        adjusted_high = adjusted + Z_90 * math.hypot(standard_error, (backtest - adjusted) / 2)
        weight = adjusted**2 / (adjusted**2 + (_SHRINKAGE_ERRORS * standard_error) ** 2) if adjusted else 0.0
        # A loss may be due to costs, which persist: it never shrinks to above the backtest, and it does not decay.
        shrunk = min(weight * adjusted, backtest)
        sharpe = shrunk - decay * max(shrunk, 0)
        # Below a profit, the range allows for up to twice the decay. Below a loss, it reaches the unshrunk estimate.
        downside = min(decay, 1 - decay) * shrunk if adjusted > 0 else sharpe - adjusted
        upside = _UPSIDE_FACTOR * max(adjusted - sharpe, 0)
        return cls(
            sharpe=sharpe,
            low=sharpe - math.hypot(standard_error, downside),
            high=min(sharpe + math.hypot(standard_error, upside), adjusted_high),
            adjusted=adjusted,
            adjusted_low=adjusted - Z_90 * standard_error,
            adjusted_high=adjusted_high,
            shrunk=shrunk,
            decay=decay,
            backtest=backtest,
            basis=basis,
            upper_limit=upper_limit,
            standard_error=standard_error,
            history_years=history_years,
        )

    def deflate_for_trials(self, trial_count: int) -> Self:
        """Return the forecast with `adjusted` at most the backtest less the best of `trial_count` skill-free trials.

        That limit is never below zero.
        """
        max_adjusted = max(self.backtest - compute_expected_maximum(trial_count) * self.standard_error, 0)
        return self.from_adjusted(
            min(self.adjusted, max_adjusted),
            backtest=self.backtest,
            standard_error=self.standard_error,
            decay=self.decay,
            basis=self.basis,
            upper_limit=self.upper_limit,
            history_years=self.history_years,
        )

    def widen_after_decline(self, stability: Stability | None, row_count: int) -> Self:
        """Return the forecast with a range that rests on the rows after the break, if `stability` has one.

        The low end reaches their Sharpe ratio, even if it is a loss that `sharpe` does not follow.
        """
        if stability is None or stability.break_row is None or stability.sharpe_after is None:
            return self
        standard_error = self.standard_error * math.sqrt(row_count / (row_count - stability.break_row))
        low = self.sharpe - math.hypot(standard_error, max(self.sharpe - stability.sharpe_after, 0))
        high = min(self.sharpe + standard_error, self.adjusted_high)
        return replace(self, low=min(self.low, low), high=max(self.high, high))

    def sample_sharpes(self, normals: FloatArray) -> FloatArray:
        """Map standard normal draws to Sharpe ratios with median `sharpe` and the 90% interval `low` to `high`."""
        return self.sharpe + normals * np.where(normals < 0, self.sharpe - self.low, self.high - self.sharpe) / Z_90

    @property
    def years_needed(self) -> float | None:
        """The years of new results needed for `sharpe` to be significantly above zero, or None if `sharpe` <= 0."""
        return self.history_years * (Z_90 * self.standard_error / self.sharpe) ** 2 if self.sharpe > 0 else None


def compute_bootstrap_sharpes(results: FloatArray, periods_per_year: float, resampler: Resampler) -> FloatArray:
    """Return the annualized Sharpe ratio of the series `results` in each resample."""
    binned_resampler = resampler.binned_resampler
    bin_totals, bin_squares = sum_bins(results, resampler.bin_edges), sum_bins(results**2, resampler.bin_edges)

    def compute_batch_sharpes(batch: slice) -> FloatArray:
        indices = binned_resampler.draw_index_batch(batch)
        return compute_sharpe_from_sums(
            len(results), bin_totals.take(indices).sum(axis=1), bin_squares.take(indices).sum(axis=1), periods_per_year
        )

    draw_count = min(20_000_000 // binned_resampler.row_count, 1_000)
    batches = binned_resampler.make_batches(draw_count, max_batch_size=250)
    return np.concatenate(parallel_map(compute_batch_sharpes, batches, "Resampling"))


def compute_paired_sharpe_difference(
    first: FloatArray, second: FloatArray, periods_per_year: float, label_horizon: int, seed: int
) -> tuple[float, float]:
    """Return the annualized Sharpe ratio of `second` minus that of `first`, and its paired bootstrap standard error."""
    pair = Returns(
        np.column_stack([first, second]), ("first", "second"), pd.RangeIndex(len(first)), "return", periods_per_year
    )
    resampler = Resampler.from_data(pair, label_horizon, seed)
    first_sharpe, second_sharpe = build_sharpe_scorer(pair.values, periods_per_year).compute_full_history_scores()
    first_draws, second_draws = (
        compute_bootstrap_sharpes(results, periods_per_year, resampler) for results in (first, second)
    )
    return float(second_sharpe - first_sharpe), float((second_draws - first_draws).std(ddof=1))


def compute_forecast(
    cscv: Cscv | None,
    basis: Basis,
    rule: SelectionRule,
    pick: Pick,
    resampler: Resampler,
    has_missing_trials: bool,
    *,
    decay: float,
    max_adjusted: float = math.inf,
    deflation_trial_count: int = 0,
    nested_sharpe: NestedSharpe | None = None,
) -> Forecast:
    """Return the forecast for `pick`. Raise `NotComputableError` if it is inactive or an offsetting blend.

    `adjusted` is the rule's mean out-of-sample Sharpe ratio, capped by `max_adjusted` and by a decline in the history.
    With `deflation_trial_count`, it is also at most the backtest less the best result of that many skill-free trials.
    `nested_sharpe`, the mean test Sharpe ratio of nested searches, replaces the estimate from `cscv`. With neither,
    the backtest is the estimate.
    """
    returns, results = basis.returns, pick.compute_basis_results(basis)
    if pick.is_inactive(returns):
        raise NotComputableError(
            f"The selected strategy, {truncate_middle(pick.name)}, is flat or cash-like; a forecast needs one that "
            "takes risk."
        )
    if pick.is_offsetting:
        raise NotComputableError(OFFSETTING_BLEND_MESSAGE)
    backtest = float(build_sharpe_scorer(results[:, None], returns.periods_per_year).compute_full_history_scores()[0])
    if nested_sharpe:
        estimate = nested_sharpe.mean
    else:
        estimate = float(rule.compute_out_of_sample_sharpes(cscv, basis).mean()) if cscv and results.any() else backtest
    standard_error = float(compute_bootstrap_sharpes(results, returns.periods_per_year, resampler).std(ddof=1))
    standard_error *= basis.error_scale * (nested_sharpe.error_scale if nested_sharpe else 1)
    stability = compute_stability(results, returns, resampler.block_length) if np.ptp(results) else None
    if stability:
        max_adjusted = min(max_adjusted, stability.max_adjusted_sharpe)
    forecast = Forecast.from_adjusted(
        min(estimate, max_adjusted),
        backtest=backtest,
        standard_error=standard_error,
        decay=decay,
        basis=basis.name,
        upper_limit=has_missing_trials,
        history_years=returns.row_count / returns.periods_per_year,
    )
    return forecast.deflate_for_trials(deflation_trial_count).widen_after_decline(stability, returns.row_count)
