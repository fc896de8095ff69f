"""Inference of the number of periods per year, and the trading calendar for results on irregular dates."""

import numpy as np
import pandas as pd

from pbo_core.returns import Note
from pbo_core.utils.arrays import FloatArray

DEFAULT_PERIODS_PER_YEAR = 252.0
_STANDARD_PERIODS_PER_YEAR = (252, 365, 52, 26, 12, 4, 2, 1)


def infer_periods_per_year(index: pd.Index) -> float:
    """Return the rows per year of `index`, rounded to a standard frequency within 12%; 252 if it has no dates."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return DEFAULT_PERIODS_PER_YEAR
    days, bar_counts = np.unique(np.floor(to_epoch_days(index)), return_counts=True)
    # The first and last days may be incomplete.
    bars_per_day = float(np.median(bar_counts[1:-1] if len(bar_counts) > 2 else bar_counts.max()).round())
    intervals = np.diff(days)
    if len(intervals) == 0 or (median_interval := np.median(intervals)) == 1:
        bars_by_weekday = np.bincount((days % 7).astype(np.int64), weights=bar_counts, minlength=7)
        if bars_by_weekday.min() > 0.3 * bars_by_weekday.max():
            return bars_per_day * 365
        if len(days) < 30 or bars_per_day > 1:
            return bars_per_day * 252
    # Long gaps carry no information about the sampling frequency.
    days_per_year = 365.25 / float(intervals[intervals <= 10 * median_interval].mean())
    return bars_per_day * next(
        (standard for standard in _STANDARD_PERIODS_PER_YEAR if abs(days_per_year / standard - 1) < 0.12),
        float(f"{days_per_year:.3g}"),
    )


def resolve_periods_per_year(index: pd.Index, periods_per_year: float | None, notes: list[str]) -> float:
    """Return `periods_per_year` if set, and otherwise the inferred value, with a note if `index` has no dates."""
    if periods_per_year is None and not isinstance(index, pd.DatetimeIndex):
        notes.append(
            Note(f"The rows have no dates, so {DEFAULT_PERIODS_PER_YEAR:g} bars a year are assumed.", "no_dates")
        )
    return periods_per_year or infer_periods_per_year(index)


def to_epoch_days(index: pd.DatetimeIndex) -> FloatArray:
    """Return each timestamp as fractional days since 1970-01-01."""
    return np.asarray((index.to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def is_regularly_spaced(times: pd.DatetimeIndex) -> bool:
    """Return whether at least 60% of the intervals are within 11% of the median, as for bars but not for trades."""
    unique_times = np.unique(to_epoch_days(times.unique()))
    days = np.unique(np.floor(unique_times))
    intervals = np.diff(days if len(days) == len(unique_times) else unique_times)
    return len(intervals) >= 3 and bool((np.abs(intervals / np.median(intervals) - 1) < 0.11).mean() >= 0.6)


def build_trading_calendar(
    start: pd.Timestamp, end: pd.Timestamp, active_dates: pd.DatetimeIndex, trades_weekends: bool
) -> pd.DatetimeIndex:
    """Return the weekdays and `active_dates` from `start` to `end`, or every day if weekends are traded."""
    dates = pd.date_range(start, end, unit="us")
    includes_weekends = trades_weekends or (active_dates.day_of_week >= 5).sum() > 0.15 * len(active_dates)
    return dates if includes_weekends else dates[(dates.day_of_week < 5) | dates.isin(active_dates)]
