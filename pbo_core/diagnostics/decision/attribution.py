"""The regression of the pick's excess result on the benchmark and the factors."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbo_core.diagnostics.basis import build_regressors, find_collinear_names, has_measurable_beta
from pbo_core.diagnostics.significance.bootstrap import MIN_BOOTSTRAP_ROWS, estimate_block_lengths
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray

_MAX_VARIANCE_INFLATION = 10
"""Above this, a beta is too uncertain to read on its own. Alpha is not affected."""
_MAX_R_SQUARED = 0.9999
"""Above this, the residuals are only the rounding error of a copy."""


@dataclass(frozen=True, eq=False)
class Attribution:
    """The pick's full-history regression. No figure is adjusted for the search that selected the pick."""

    alpha: float
    """The intercept times the periods in a year, in the unit of the results."""
    t_statistic: float
    """Alpha over its Newey-West standard error. NaN if the history is too short to test, or the pick is a copy."""
    betas: pd.Series
    """By regressor: the benchmark, if there is one, and then each factor."""
    beta_t_statistics: pd.Series
    contributions: pd.Series
    """Each beta times its regressor's annualized mean. With `alpha`, they sum to the annualized mean excess result."""
    r_squared: float
    lag_count: int
    """The lags of the Newey-West covariance."""
    collinear_names: tuple[str, ...]
    """The regressors whose variance inflation factor exceeds 10."""


def _compute_newey_west_errors(influences: FloatArray, lag_count: int) -> FloatArray:
    """Return each coefficient's standard error (Newey and West 1987), from `influences` of shape [row, coefficient].

    The Bartlett-weighted sum of autocovariances equals the sum of squared moving sums over the window's length.
    """
    row_count, coefficient_count = influences.shape
    window = lag_count + 1
    totals = np.pad(influences, ((window, window), (0, 0))).cumsum(axis=0)
    variances = np.square(totals[window:] - totals[:-window]).sum(axis=0) / window
    return np.asarray(np.sqrt(variances * row_count / (row_count - coefficient_count)))


def compute_attribution(results: pd.Series, returns: Returns, label_horizon: int) -> Attribution:
    """Return the attribution of `results`, which has one value per row of `returns`."""
    regressors = build_regressors(returns)
    if regressors.empty:
        raise NotComputableError("Attribution needs `benchmark` or `factors`, and the data has neither. Give one.")
    if returns.factors is None and not has_measurable_beta(regressors.to_numpy()[:, 0]):
        raise NotComputableError("The benchmark is as steady as cash, so no beta to it can be measured.")
    if not np.ptp(results.to_numpy()):
        raise NotComputableError("The selected strategy's result is constant; attribution needs one that takes risk.")
    excess = results.to_numpy() - (0 if returns.risk_free is None else returns.risk_free.to_numpy())
    design = np.column_stack([np.ones(len(excess)), regressors.to_numpy()])
    projection = np.linalg.pinv(design)
    coefficients = projection @ excess
    residuals = excess - design @ coefficients
    r_squared = float(1 - residuals.var() / excess.var()) if np.ptp(excess) else 1.0
    t_statistics, lag_count = np.full(len(coefficients), np.nan), 0
    if len(excess) >= MIN_BOOTSTRAP_ROWS and r_squared < _MAX_R_SQUARED:
        # Newey and West's (1994) rule is too short for smoothed or overlapping results.
        block_length = math.ceil(estimate_block_lengths(residuals[:, None])[0])
        lag_count = max(int(4 * (len(excess) / 100) ** (2 / 9)), block_length, label_horizon)
        t_statistics = coefficients / _compute_newey_west_errors(projection.T * residuals[:, None], lag_count)
    betas = pd.Series(coefficients[1:], regressors.columns, name="beta")
    return Attribution(
        alpha=float(coefficients[0]) * returns.periods_per_year,
        t_statistic=float(t_statistics[0]),
        betas=betas,
        beta_t_statistics=pd.Series(t_statistics[1:], regressors.columns, name="t_statistic"),
        contributions=(betas * regressors.mean() * returns.periods_per_year).rename("contribution"),
        r_squared=r_squared,
        lag_count=lag_count,
        collinear_names=find_collinear_names(regressors, _MAX_VARIANCE_INFLATION),
    )
