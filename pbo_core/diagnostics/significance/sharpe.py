"""The probabilistic and deflated Sharpe ratios and related statistics (Bailey and López de Prado 2012, 2014; Lo 2002).

Unless stated otherwise, the formulas take per-period Sharpe ratios and raw kurtosis (3 for a normal distribution).
"""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import compute_autocovariances, validate_row_count
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.progress import iterate_with_progress, run_with_progress
from pbo_core.utils.text import truncate_middle

_NORMAL = NormalDist()
_MAX_GRAM_SIZE = 2_600
_MAX_CHUNK_CELLS = 13_000_000
_PROGRESS_DESCRIPTION = "Counting effective trials"


def _compute_sharpe_variance(sharpe: float, skew: float, kurtosis: float) -> float:
    """Return the asymptotic variance of the Sharpe ratio estimator, multiplied by the number of rows."""
    return max(1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2, 1e-12)


def compute_probabilistic_sharpe(sharpe: float, hurdle: float, row_count: float, skew: float, kurtosis: float) -> float:
    """Return the confidence that the true Sharpe ratio is above `hurdle`."""
    return _NORMAL.cdf(
        (sharpe - hurdle) * math.sqrt((row_count - 1) / _compute_sharpe_variance(sharpe, skew, kurtosis))
    )


def compute_expected_maximum(n_trials: float) -> float:
    """Return the approximate expected maximum of `n_trials` independent standard normal variables."""
    if n_trials < 2:
        return 0.0
    gamma = np.euler_gamma
    return -(1 - gamma) * _NORMAL.inv_cdf(1 / n_trials) - gamma * _NORMAL.inv_cdf(1 / (n_trials * math.e))


def compute_min_track_record_rows(sharpe: float, hurdle: float, skew: float, kurtosis: float) -> float | None:
    """Return the rows needed for 95% confidence that the true Sharpe is above `hurdle`, or None if `sharpe` is not."""
    if sharpe <= hurdle:
        return None
    return 1 + _compute_sharpe_variance(sharpe, skew, kurtosis) * (_NORMAL.inv_cdf(0.95) / (sharpe - hurdle)) ** 2


def compute_min_backtest_years(n_trials: int, annual_sharpe: float) -> float | None:
    """Return the years of history below which the best of `n_trials` skill-free trials should reach `annual_sharpe`."""
    return (compute_expected_maximum(n_trials) / annual_sharpe) ** 2 if annual_sharpe > 0 else None


def compute_lo_factor(periods_per_year: float, autocorrelations: FloatArray) -> float | None:
    """Return the annualization factor that replaces sqrt(`periods_per_year`), given autocorrelations from lag 1."""
    weights = np.maximum(periods_per_year - np.arange(1, len(autocorrelations) + 1), 0)
    variance = periods_per_year + 2 * float(np.sum(weights * autocorrelations))
    return periods_per_year / math.sqrt(variance) if variance > 0 else None


@dataclass(frozen=True)
class SharpeStatistics:
    """Statistics of the pick's full-history Sharpe ratio on the basis. All Sharpe ratios are annualized."""

    candidate: str
    sharpe: float
    lo_sharpe: float | None
    """The Sharpe ratio annualized with Lo's correction for autocorrelation."""
    skew: float
    kurtosis: float
    trial_sharpe_std: float
    n_trials: int
    row_count: int
    periods_per_year: float
    error_scale: float = field(default=1.0, repr=False)
    """The factor by which the error in the betas widens the standard error."""

    def _compute_confidence_above(self, annual_hurdle: float) -> float:
        scale = math.sqrt(self.periods_per_year)
        effective_rows = 1 + (self.row_count - 1) / self.error_scale**2
        return compute_probabilistic_sharpe(
            self.sharpe / scale, annual_hurdle / scale, effective_rows, self.skew, self.kurtosis
        )

    def compute_deflated_sharpe(self, n_trials: int) -> float:
        """Return the confidence that the true Sharpe is above the expected maximum of `n_trials` skill-free trials."""
        return self._compute_confidence_above(self.trial_sharpe_std * compute_expected_maximum(n_trials))

    @property
    def lucky_sharpe(self) -> float:
        """The expected maximum Sharpe ratio of `n_trials` skill-free trials."""
        return self.trial_sharpe_std * compute_expected_maximum(self.n_trials)

    @property
    def probabilistic(self) -> float:
        """The confidence that the true Sharpe ratio is above 0."""
        return self._compute_confidence_above(0.0)

    @property
    def deflated(self) -> float:
        """The confidence that the true Sharpe ratio is above `lucky_sharpe`."""
        return self.compute_deflated_sharpe(self.n_trials)

    @property
    def history_years(self) -> float:
        return self.row_count / self.periods_per_year

    @property
    def min_track_record_years(self) -> float | None:
        """The years needed for 95% confidence that the true Sharpe ratio is above 0."""
        min_rows = compute_min_track_record_rows(
            self.sharpe / math.sqrt(self.periods_per_year), 0.0, self.skew, self.kurtosis
        )
        return None if min_rows is None else min_rows * self.error_scale**2 / self.periods_per_year

    @property
    def min_backtest_years(self) -> float | None:
        """The history length at which `lucky_sharpe` would equal `sharpe`.

        The paper assumes that the trials' Sharpe ratios have a standard deviation of 1 / sqrt(years). Using
        `trial_sharpe_std` instead makes the result consistent with the deflated Sharpe ratio.
        """
        unscaled_years = compute_min_backtest_years(self.n_trials, self.sharpe)
        return None if unscaled_years is None else unscaled_years * self.trial_sharpe_std**2 * self.history_years


def _estimate_trial_sharpe_std(basis: Basis, n_trials: int) -> float:
    """Return the standard deviation of the annualized Sharpe ratios of all `n_trials`, including missing ones."""
    returns = basis.returns
    if basis.has_single_candidate:
        return math.sqrt(returns.periods_per_year / returns.row_count)
    # Against a hurdle, a rarely active column has an extreme Sharpe ratio that does not reflect the search.
    sharpes = basis.sharpes[basis.is_testable] if basis.hurdle.any() and basis.is_testable.sum() > 1 else basis.sharpes
    variance, missing_fraction = float(sharpes.var(ddof=1)), 1 - returns.candidate_count / n_trials
    # The top trials of a search have little dispersion. Assume that missing ones have at least that of pure noise.
    return math.sqrt(variance + missing_fraction * max(returns.periods_per_year / returns.row_count - variance, 0))


def compute_sharpe_statistics(basis: Basis, pick_column: int, n_trials: int) -> SharpeStatistics:
    """Return the statistics of the candidate in `pick_column`, selected from `n_trials` trials."""
    returns, sharpe = basis.returns, float(basis.sharpes[pick_column])
    validate_row_count(returns)
    if not basis.is_eligible[pick_column]:
        raise NotComputableError(
            f"The selected strategy, {truncate_middle(returns.names[pick_column])}, is flat, cash-like or a copy of "
            "the benchmark; a deflated Sharpe ratio needs a candidate that takes risk of its own."
        )
    results = basis.get_results([pick_column])[:, 0]
    z_scores = (results - results.mean()) / results.std()
    # Lo's sum covers a year of lags, but the estimates at long lags are mostly noise.
    autocorrelations = compute_autocovariances(z_scores[:, None], max_lag=round(returns.row_count ** (1 / 3)))[1:, 0]
    lo_factor = compute_lo_factor(returns.periods_per_year, autocorrelations)
    return SharpeStatistics(
        candidate=returns.names[pick_column],
        sharpe=sharpe,
        lo_sharpe=None if lo_factor is None else sharpe * lo_factor / math.sqrt(returns.periods_per_year),
        skew=float(np.mean(z_scores**2 * z_scores)),
        kurtosis=float(np.mean((z_scores**2) ** 2)),
        trial_sharpe_std=_estimate_trial_sharpe_std(basis, n_trials),
        n_trials=n_trials,
        row_count=returns.row_count,
        periods_per_year=returns.periods_per_year,
        error_scale=basis.error_scale,
    )


def estimate_effective_trials(returns: Returns) -> float:
    """Return the exponential of the entropy of the correlation matrix's eigenvalues. No test depends on it."""
    validate_row_count(returns)
    values, gram_size = returns.values, min(returns.values.shape)
    if gram_size > _MAX_GRAM_SIZE:
        raise NotComputableError(
            f"The data has {returns.format_periods(returns.row_count)} and {returns.candidate_count:,} candidates; "
            f"counting effective trials takes too long unless one of the two is at most {_MAX_GRAM_SIZE:,}."
        )
    if not returns.nonconstant_mask.any():
        raise NotComputableError(
            f"All {returns.candidate_count:,} candidates have constant results; "
            "counting effective trials needs at least one whose results vary."
        )
    mean, std = returns.moments
    inverse_std = np.divide(1, std, out=np.zeros_like(std), where=returns.nonconstant_mask)
    is_tall, chunk_size = returns.row_count >= returns.candidate_count, _MAX_CHUNK_CELLS // gram_size

    def compute_eigenvalues() -> FloatArray:
        # X'X and XX' have the same nonzero eigenvalues, so build the smaller one.
        gram = np.zeros((gram_size, gram_size))
        for start in iterate_with_progress(range(0, max(values.shape), chunk_size), _PROGRESS_DESCRIPTION):
            chunk = slice(start, start + chunk_size)
            rows, columns = (chunk, slice(None)) if is_tall else (slice(None), chunk)
            z_scores = values[rows, columns] - mean[columns]
            z_scores *= inverse_std[columns]
            gram += z_scores.T @ z_scores if is_tall else z_scores @ z_scores.T
        return np.asarray(np.linalg.eigvalsh(gram), np.float64)

    eigenvalues = run_with_progress(compute_eigenvalues, _PROGRESS_DESCRIPTION)
    fractions = eigenvalues[eigenvalues > 1e-12 * eigenvalues.sum()] / eigenvalues.sum()
    return float(np.exp(-np.sum(fractions * np.log(fractions))))
