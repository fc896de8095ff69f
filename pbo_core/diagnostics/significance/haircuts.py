"""Multiple-testing haircuts of the pick's Sharpe ratio (Harvey and Liu 2015).

Each adjustment takes the smallest p-values of `trial_count` tests in ascending order, and treats the others as 1.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import digamma, stdtr, stdtrit

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import validate_row_count
from pbo_core.diagnostics.significance.superiority import find_testable_columns
from pbo_core.errors import NotComputableError
from pbo_core.returns import MIN_ACTIVE_ROWS
from pbo_core.utils.arrays import FloatArray


def adjust_bonferroni(sorted_p_values: FloatArray, trial_count: int) -> FloatArray:
    return np.minimum(sorted_p_values * trial_count, 1)


def adjust_holm(sorted_p_values: FloatArray, trial_count: int) -> FloatArray:
    return np.minimum(np.maximum.accumulate(sorted_p_values * (trial_count - np.arange(len(sorted_p_values)))), 1)


def adjust_bhy(sorted_p_values: FloatArray, trial_count: int) -> FloatArray:
    """Return the Benjamini-Hochberg-Yekutieli adjusted p-values."""
    harmonic_sum = float(digamma(trial_count + 1)) + np.euler_gamma
    scaled_p_values = sorted_p_values * trial_count * harmonic_sum / np.arange(1, len(sorted_p_values) + 1)
    return np.minimum(np.minimum.accumulate(scaled_p_values[::-1])[::-1], 1)


ADJUSTMENT_METHODS = {"Bonferroni": adjust_bonferroni, "Holm": adjust_holm, "BHY": adjust_bhy}


@dataclass(frozen=True)
class Haircut:
    method: str
    p_value: float
    sharpe: float
    """The annualized Sharpe ratio at which a single test would give the adjusted `p_value`."""
    cut: float
    """The fraction of the unadjusted Sharpe ratio that the adjustment removes."""


@dataclass(frozen=True)
class Haircuts:
    """The pick's Sharpe ratio on the basis, its two-sided p-value, and its haircut under each method."""

    candidate: str
    sharpe: float
    p_value: float
    adjusted: tuple[Haircut, ...]


def compute_haircuts(basis: Basis, pick_column: int, n_trials: int) -> Haircuts:
    """Return the haircuts of the candidate in `pick_column`, which must be testable and have a positive Sharpe."""
    returns, sharpe = basis.returns, float(basis.sharpes[pick_column])
    validate_row_count(returns)
    columns, degrees_of_freedom = find_testable_columns(basis), returns.row_count - 1
    if sharpe <= 0 or not basis.is_testable[pick_column]:
        raise NotComputableError(
            f"The selected strategy has a Sharpe ratio of {sharpe:.2f} and is active in "
            f"{returns.active_row_counts[pick_column]:,} of {returns.format_periods(returns.row_count)}; a haircut "
            f"needs a positive Sharpe ratio and {MIN_ACTIVE_ROWS} active {returns.period_name}s."
        )
    t_statistics = basis.sharpes * np.sqrt(returns.row_count / returns.periods_per_year) / basis.error_scale
    p_values = 2 * stdtr(degrees_of_freedom, -np.abs(t_statistics))
    sorted_p_values, haircuts = np.sort(p_values[columns]), []
    for method, adjust_p_values in ADJUSTMENT_METHODS.items():
        p_value = float(adjust_p_values(sorted_p_values, n_trials)[sorted_p_values.searchsorted(p_values[pick_column])])
        adjusted_t = abs(float(stdtrit(degrees_of_freedom, p_value / 2))) if p_value < 1 else 0.0
        retained_fraction = min(adjusted_t / float(t_statistics[pick_column]), 1.0)
        haircuts.append(Haircut(method, p_value, sharpe * retained_fraction, 1 - retained_fraction))
    return Haircuts(returns.names[pick_column], sharpe, float(p_values[pick_column]), tuple(haircuts))
