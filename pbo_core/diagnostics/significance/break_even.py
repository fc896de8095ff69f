"""The significance of one backtest, whose alternatives are not in the data."""

import math
import sys

lazy from scipy.special import stdtr

from pbo_core.diagnostics.significance.bootstrap import compute_autocovariances
from pbo_core.diagnostics.significance.sharpe import SharpeStatistics
from pbo_core.diagnostics.significance.superiority import SIGNIFICANCE_LEVEL, CandidateTestResult
from pbo_core.utils.arrays import FloatArray


def compute_single_trial_p_value(test: CandidateTestResult, statistics: SharpeStatistics, results: FloatArray) -> float:
    """Return the one-sided p-value of the mean of `results`, had it been the only trial.

    A correction for many trials needs the far tail, which the bootstrap cannot resolve. So this is the larger of two
    parametric p-values: the t-test's allows for autocorrelation, and the probabilistic Sharpe ratio's for skew and
    kurtosis. The bootstrap's p-value counts only if it is not significant.
    """
    # The bootstrap's kernel down-weights every lag, and the far tail magnifies that bias. An AR(1) fit has none.
    variance, lag_covariance = compute_autocovariances(results[:, None], max_lag=1)[:, 0]
    variance_ratio = (variance + lag_covariance) / (variance - lag_covariance)
    standard_error = results.std(ddof=1) * statistics.error_scale * math.sqrt(variance_ratio / len(results))
    return max(
        float(stdtr(test.degrees_of_freedom, -min(test.t_statistic, results.mean() / standard_error))),
        1 - statistics.probabilistic,
        test.step_down_p_value if test.step_down_p_value > SIGNIFICANCE_LEVEL else sys.float_info.min,
    )


def compute_break_even_trials(p_value: float) -> float:
    """Return the number of independent trials at which Sidak's correction raises `p_value` to the significance level.

    It is under 1 if `p_value` is not significant even without a correction.
    """
    return math.log1p(-SIGNIFICANCE_LEVEL) / math.log1p(-p_value) if p_value < 1 else 0.0
