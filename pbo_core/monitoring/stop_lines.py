"""The quantiles and stop lines of a frozen decision at any horizon, derived from its stored one-year outlook.

Nothing here is simulated, so the lines have no last row. Their constants are in `FrozenDecision.line_parameters`.
A change to a formula would move the lines of stored decisions, so it needs a new parameter there.
"""

import numpy as np

from pbo_core.diagnostics.decision.outlook import QUANTILE_LEVELS
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.returns import Unit
from pbo_core.utils.arrays import FloatArray, IntArray

_MEDIAN_INDEX = QUANTILE_LEVELS.index(0.5)
_MIN_EQUITY = 1e-6
"""The floor that keeps the logarithm of a total loss finite."""


def _to_additive(cumulative_results: FloatArray, unit: Unit) -> FloatArray:
    """Return `cumulative_results` on a scale where periods add: log returns, or unchanged money."""
    return np.log(np.maximum(1 + cumulative_results, _MIN_EQUITY)) if unit == "return" else cumulative_results


def _from_additive(values: FloatArray, unit: Unit) -> FloatArray:
    return np.expm1(np.minimum(values, 700)) if unit == "return" else values


def _interpolate_first_year(frozen: FrozenDecision, values: FloatArray, rows: IntArray) -> FloatArray:
    """Return `values`, which are defined at `frozen.rows`, at `rows`."""
    return np.asarray(np.interp(rows, (0, *frozen.rows), (0, *values)))


def _extrapolate(frozen: FrozenDecision, year_end_value: float, years: FloatArray) -> FloatArray:
    """Return the additive value after `years` of the quantile whose cumulative result is `year_end_value` at one year.

    The median grows linearly. The variance around it is proportional to `t + e^2 t^2` after `t` years: sampling noise
    plus an error in the mean, where `e` is the forecast's standard error on that side of the median.
    """
    median, value = _to_additive(np.array([frozen.quantiles[-1][_MEDIAN_INDEX], year_end_value]), frozen.unit)
    half_range = frozen.sharpe - frozen.low if value < median else frozen.high - frozen.sharpe
    error = half_range / frozen.line_parameters.range_z_score
    return np.asarray(median * years + (value - median) * np.sqrt((years + (error * years) ** 2) / (1 + error**2)))


def list_checkpoints(frozen: FrozenDecision, year_count: int) -> IntArray:
    """Return the row numbers, from 1, at which the lines are tested in the first `year_count` years."""
    return np.add.outer(np.arange(year_count) * frozen.rows_per_year, frozen.rows).ravel()


def compute_quantiles(frozen: FrozenDecision, rows: IntArray) -> FloatArray:
    """Return the cumulative result since the freeze at `QUANTILE_LEVELS`; shape [row, level]."""
    years = rows / frozen.rows_per_year
    return np.column_stack(
        [
            np.where(
                years <= 1,
                _interpolate_first_year(frozen, band, rows),
                _from_additive(_extrapolate(frozen, band[-1], years), frozen.unit),
            )
            for band in np.transpose(frozen.quantiles)
        ]
    )


def compute_cumulative_line(frozen: FrozenDecision, rows: IntArray) -> FloatArray:
    """Return the stop line for the result since the freeze, which never resets.

    It is the frozen line for one year, and then converges from that line's end to a low quantile as a power of time.
    """
    years, parameters = np.maximum(rows / frozen.rows_per_year, 1), frozen.line_parameters
    low = _extrapolate(frozen, frozen.quantiles[-1][QUANTILE_LEVELS.index(parameters.limit_level)], years)
    offset = (_extrapolate(frozen, frozen.stop[-1], years) - low) / years**parameters.convergence_exponent
    later_line = _from_additive(low + offset, frozen.unit)
    return np.where(years == 1, _interpolate_first_year(frozen, np.array(frozen.stop), rows), later_line)


def compute_yearly_line(
    frozen: FrozenDecision, curve: FloatArray, rows: IntArray, unwidened_row_count: int = 0
) -> FloatArray:
    """Return the line that restarts from `curve` at the start of each later year, on the scale of `curve`.

    It is NaN in the first year, where the cumulative line applies. `curve` must reach the start of the last row's
    year. Rows up to `unwidened_row_count` use the first year's width.
    """
    year_starts = (rows - 1) // frozen.rows_per_year * frozen.rows_per_year
    median, stop = (
        _to_additive(_interpolate_first_year(frozen, values, rows - year_starts), frozen.unit)
        for values in (np.array(frozen.quantiles)[:, _MEDIAN_INDEX], np.array(frozen.stop))
    )
    line = median - np.where(rows <= unwidened_row_count, 1, frozen.line_parameters.later_year_width) * (median - stop)
    start_values = _to_additive(curve[year_starts - 1], frozen.unit)
    return np.where(year_starts == 0, np.nan, _from_additive(start_values + line, frozen.unit))


def compute_drawdown_line(frozen: FrozenDecision, curve: FloatArray) -> FloatArray:
    """Return the cumulative result at which each row of `curve` would reach `max_drawdown`; NaN if there is none."""
    if frozen.max_drawdown is None:
        return np.full(len(curve), np.nan)
    peaks = np.maximum(np.maximum.accumulate(curve), 0)
    return np.asarray(peaks - frozen.max_drawdown * (1 + peaks if frozen.unit == "return" else 1))
