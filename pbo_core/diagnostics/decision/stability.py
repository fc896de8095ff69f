"""Whether the pick's profit is spread over its history: a test for a decline, and the weight of its best periods."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from pbo_core.diagnostics.significance.bootstrap import estimate_variance_ratio
from pbo_core.engine.objectives import compute_sharpe_from_sums
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray

MIN_SEGMENT_FRACTION = 0.2
"""The smallest fraction of the rows on either side of a break."""
DECLINE_CRITICAL_VALUE = 2.8
"""The value that the largest decline statistic exceeds in 3% to 4% of steady Gaussian series."""
POST_BREAK_LEVEL = 0.001
"""The one-sided level of the test after a break. It is strict because those rows also selected the pick."""
BEST_PERIOD_FRACTION = 0.01


@dataclass(frozen=True)
class Stability:
    """How the selected strategy's profit is spread over the history. Sharpe ratios are annualized."""

    declined: bool
    """Whether the result after some row is significantly lower than before it."""
    break_date: str | None
    """The label of the first row after the break. This and the next two fields are None unless `declined`."""
    sharpe_before: float | None
    sharpe_after: float | None
    is_significant_after_break: bool
    """Whether the rows after the break show a profit on their own. False unless `declined`."""
    sharpe_without_best_periods: float
    best_period_count: int
    """The number of rows that `sharpe_without_best_periods` omits: 1% of the history, rounded up."""
    is_concentrated: bool
    """Whether most of the profit comes from the best periods, even after the worst ones are set against them."""
    break_row: int | None = field(repr=False)
    """The position of `break_date`, from 0."""

    @property
    def max_adjusted_sharpe(self) -> float:
        """The cap on the adjusted Sharpe. The floor is zero, since the break is chosen to make `sharpe_after` low."""
        return math.inf if self.sharpe_after is None else max(self.sharpe_after, 0.0)

    @property
    def has_unproven_decline(self) -> bool:
        """Whether the result declined and the rows after the break show no significant profit."""
        return self.declined and not self.is_significant_after_break


def _compute_sharpe(results: FloatArray, periods_per_year: float) -> float:
    total, squares = results.sum(keepdims=True), np.square(results).sum(keepdims=True)
    return float(compute_sharpe_from_sums(len(results), total, squares, periods_per_year)[0])


def _find_largest_decline(results: FloatArray) -> tuple[int, float]:
    """Return the row at which the decline is largest, and its t-statistic for independent rows.

    Both the mean and the Sharpe ratio must fall, since a smaller position size alone lowers the mean.
    """
    row_count = len(results)
    min_rows = math.ceil(MIN_SEGMENT_FRACTION * row_count)
    last_rows = slice(min_rows - 1, row_count - min_rows)
    rows_before = np.arange(1.0, row_count + 1)[last_rows]
    rows_after = row_count - rows_before
    totals, squares = np.cumsum(results), np.cumsum(np.square(results))
    total_before, squares_before = totals[last_rows], squares[last_rows]
    total_after, squares_after = totals[-1] - total_before, squares[-1] - squares_before
    mean_decline = (total_before / rows_before - total_after / rows_after) / results.std(ddof=1)
    sharpe_before = compute_sharpe_from_sums(rows_before, total_before, squares_before, 1)
    sharpe_after = compute_sharpe_from_sums(rows_after, total_after, squares_after, 1)
    statistics = np.minimum(mean_decline, sharpe_before - sharpe_after) * np.sqrt(rows_before * rows_after / row_count)
    index = int(statistics.argmax())
    return int(rows_before[index]), float(statistics[index])


def _is_concentrated(sorted_results: FloatArray, tail_count: int) -> bool:
    """Return whether trimming `tail_count` rows from each tail removes over half of a positive mean.

    Omitting only the best 1% lowers any daily Sharpe by 0.4 or more, so both tails are trimmed. The reduction must also
    exceed half a standard error, since a mean near zero is halved by chance.
    """
    mean, standard_error = sorted_results.mean(), sorted_results.std() / math.sqrt(len(sorted_results))
    return bool(mean > 0 and mean - sorted_results[tail_count:-tail_count].mean() > max(mean, standard_error) / 2)


def compute_stability(results: FloatArray, returns: Returns, block_length: float) -> Stability:
    """Return the stability of the pick's `results` on the basis, which has one value per row of `returns`.

    `block_length` is the bootstrap's mean block length in rows. Raise `NotComputableError` if `results` is constant.
    """
    if not np.ptp(results):
        raise NotComputableError(
            "The selected strategy is flat, cash-like or a copy of the benchmark, so it has no profit to test."
        )
    periods_per_year = returns.periods_per_year
    break_row, statistic = _find_largest_decline(results)
    before, after = results[:break_row], results[break_row:]
    # A shift in the mean looks like autocorrelation, so each segment is centred on its own mean.
    residuals = np.concatenate([before - before.mean(), after - after.mean()])
    error_factor = math.sqrt(estimate_variance_ratio(residuals, block_length))
    declined = statistic / error_factor > DECLINE_CRITICAL_VALUE
    t_statistic_after = _compute_sharpe(after, len(after)) / error_factor
    sorted_results, best_period_count = np.sort(results), math.ceil(BEST_PERIOD_FRACTION * len(results))
    return Stability(
        declined=declined,
        break_date=returns.get_row_label(break_row) if declined else None,
        sharpe_before=_compute_sharpe(before, periods_per_year) if declined else None,
        sharpe_after=_compute_sharpe(after, periods_per_year) if declined else None,
        is_significant_after_break=declined and t_statistic_after > NormalDist().inv_cdf(1 - POST_BREAK_LEVEL),
        sharpe_without_best_periods=_compute_sharpe(sorted_results[:-best_period_count], periods_per_year),
        best_period_count=best_period_count,
        is_concentrated=_is_concentrated(sorted_results, best_period_count),
        break_row=break_row if declined else None,
    )
