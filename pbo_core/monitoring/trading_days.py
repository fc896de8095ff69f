"""Alignment of dated live results with the study's trading days."""

import numpy as np
import pandas as pd

from pbo_core.errors import InputError
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.monitoring.live_results import LiveResults, aggregate_results
from pbo_core.returns import Returns, Unit
from pbo_core.utils.arrays import BoolArray

_MIN_DAILY_PERIODS_PER_YEAR = 200
_MAX_ACCRUAL_FRACTION = 0.01
"""The largest move, as a fraction of the pick's typical one, that can be interest on a day without trading."""


def normalize_dates(index: pd.Index, history: Returns) -> pd.Index:
    """Return `index` without times unless the study is intraday, since sources stamp the same day differently."""
    return index.normalize() if isinstance(index, pd.DatetimeIndex) and history.period_name != "bar" else index


def aggregate_by_day(results: pd.Series, history: Returns, unit: Unit) -> pd.Series:
    """Return one result per day, which for polled equity is the change in each day's last level."""
    if results.empty:
        return results
    days = normalize_dates(results.index, history)
    day_starts = np.flatnonzero(~days.duplicated())
    return pd.Series(aggregate_results(results, day_starts, unit), days[day_starts])


def find_non_trading_rows(results: pd.Series, frozen: FrozenDecision, history: Returns) -> BoolArray:
    """Return whether each row falls on a weekday that the study never has, or on a holiday.

    Holidays are found only in a statement with a row for every calendar day, for a pick that is almost never flat:
    they are the days that move no more than the closed days do.
    """
    if not (
        isinstance(results.index, pd.DatetimeIndex)
        and isinstance(history.index, pd.DatetimeIndex)
        and history.periods_per_year >= _MIN_DAILY_PERIODS_PER_YEAR
    ):
        return np.zeros(len(results), bool)
    is_closed = ~np.isin(results.index.day_of_week, history.index.day_of_week.unique())
    if not is_closed.any() or history.period_name != "day" or np.mean(frozen.compute_pick_results(history) == 0) > 0.01:
        return is_closed
    moves = np.abs(results.to_numpy())
    max_accrual = min(1.1 * moves[is_closed].max(), _MAX_ACCRUAL_FRACTION * frozen.typical_move)
    return np.asarray(is_closed | (moves <= max_accrual))


def resolve_partial_days(results: pd.Series, level_times: pd.DatetimeIndex, stored: LiveResults) -> pd.Series:
    """Return the `results` of levels read at `level_times`, adjusted so that no partial day replaces a stored day.

    A log of polled equity can be split at any time of day. Its first day continues the stored result of that day.
    """
    if stored.last_timestamp is None:
        return results
    stored_end, days = pd.Timestamp(stored.last_timestamp), pd.DatetimeIndex(results.index).normalize()
    stored_values, first_day, last_day = stored.frame["value"], level_times[0].normalize(), level_times[-1].normalize()
    is_partial = (days == first_day) | ((days == last_day) & (last_day < level_times[-1] < stored_end))
    complete_results = results[~(is_partial & days.isin(stored_values.index))]
    first_day_end = level_times[level_times.normalize() == first_day][-1]
    if not first_day < stored_end < first_day_end:
        return complete_results
    if stored_end not in level_times:
        raise InputError(
            f"The kept results end at {stored_end}, and the levels begin on that day without that row, so part of the "
            "day's result would be lost. Include that row, or the day before."
        )
    continuation = results[(days == first_day) & (results.index > stored_end)]
    return pd.concat([pd.Series(stored_values.iloc[-1], [stored_end]), continuation, complete_results])


def find_extended_day(level_times: pd.DatetimeIndex, stored: LiveResults) -> pd.Timestamp | None:
    """Return the last stored day if `level_times` contain its last reading and a later one, so that it changes."""
    if stored.last_timestamp is None or (stored_end := pd.Timestamp(stored.last_timestamp)) not in level_times:
        return None
    day = stored_end.normalize()
    return day if (level_times[level_times > stored_end].normalize() == day).any() else None
