"""Validation of live data whose misinterpretation would cause a false stop or hide a true one."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io import ParsedTable
from pbo_core.io.inference.frequency import infer_periods_per_year, to_epoch_days
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS, build_kind_ambiguity_error
from pbo_core.io.parsing.dates import parse_date_column
from pbo_core.monitoring.frozen_decision import FrozenDecision, compute_median_absolute_return
from pbo_core.monitoring.trading_days import normalize_dates
from pbo_core.returns import Returns, format_row_label
from pbo_core.utils.text import format_count, format_list, truncate_middle

_MAX_SCALE_RATIO = 20
"""The limit on the ratio of the live and backtest median absolute results, in either direction."""
_MAX_SHORT_SAMPLE_SCALE_RATIO = 100
"""The upper limit with fewer than 5 nonzero results, because a crash can exceed a ratio of 20 for a row or two."""


class ScaleMismatchError(InputError):
    """Live results whose order of magnitude differs from the backtest's."""


def get_first_level(table: ParsedTable, returns: Returns) -> float:
    """Return the first non-missing value of the `table` column from which the first column of `returns` was derived."""
    levels = table.values[:, table.names.index(returns.names[0])]
    return float(levels[~np.isnan(levels)][0])


def validate_unread_rows(table: ParsedTable, frozen: FrozenDecision, options: ReadOptions) -> None:
    """Raise `InputError` if an unread table or sheet has rows after the history, outside the period of `table`."""
    if not table.unread_dates or not isinstance(table.index, pd.DatetimeIndex):
        return
    first_day, last_day = table.index[[0, -1]].normalize()
    history_end = pd.Timestamp(frozen.history_ends or pd.Timestamp.min)
    text, row_counts = pd.Series(table.unread_dates, dtype="str"), []
    for date_order in (options.date_order,) if options.date_order else ("day_first", "month_first"):
        with suppress(InputError):
            days = parse_date_column(text, date_order, [], is_evenly_spaced=False).normalize()
            row_counts.append(int(((days > history_end) & ((days < first_day) | (days > last_day))).sum()))
    # Dates that cannot be parsed may be in any period.
    if row_count := max(row_counts, default=len(text)):
        remedy = "set `sheet` to the one to read" if len(table.sheet_names) > 1 else "delete them"
        error = InputError(
            f"The rows that were read run from {first_day:%Y-%m-%d} to {last_day:%Y-%m-%d}, but another table or sheet "
            f"has {format_count(row_count, 'row')} that may be outside that period. Tables are joined only if they "
            "have the same columns and do not overlap, and sheets also if they agree wherever they overlap. "
            "Put the results in one table or, if the other rows are not "
            f"results, {remedy}."
        )
        error.sheet_names = table.sheet_names
        raise error


def validate_single_system(table: ParsedTable) -> None:
    """Raise `AmbiguousInputError` if a column may split a trade list into systems, whose sum would hide a loss."""
    if not table.group_columns:
        return
    choices = [
        ReadOptionChoice(label, f"a system for each of {format_list(values)}")
        for label, values in table.group_columns.items()
    ]
    raise AmbiguousInputError(
        f"The trades differ in {format_list(table.group_columns)}, so they may belong to several systems.",
        "candidate_column",
        [*choices, ReadOptionChoice(NO_COLUMN, "add up all the trades")],
    )


def validate_trade_overlap(table: ParsedTable, results: pd.Series, previous_results: pd.Series) -> None:
    """Raise `InputError` if a trade list's daily `results` would overwrite a stored day with part of its trades.

    Only its first and last day can be partial, and only if stored rows precede or follow the list.
    """
    previous_dates = previous_results.index
    if not table.interpretation or previous_dates.empty or not isinstance(previous_dates, pd.DatetimeIndex):
        return
    first_date, last_date = results.index[0], results.index[-1]
    for date, is_partial in ((first_date, previous_dates[0] < first_date), (last_date, last_date < previous_dates[-1])):
        if is_partial and date in previous_dates and not np.isclose(results[date], previous_results[date]):
            raise InputError(
                f"The trades of {date:%Y-%m-%d} differ from the kept results for that date. Give the whole list."
            )


def validate_continuity(table: ParsedTable, returns: Returns, previous: pd.DataFrame, history: Returns) -> None:
    """Raise `InputError` if appending `returns` to the stored rows in `previous` would lose a result."""
    previous_results = previous["value"]
    if previous_results.empty and returns.provenance.has_starting_level and returns.names[0] in history.names:
        previous_results = pd.Series(0.0, history.index)  # A candidate's levels continue from the last backtest row.
    previous_dates = previous_results.index
    if previous_dates.empty or not (returns.is_dated and isinstance(previous_dates, pd.DatetimeIndex)):
        return
    first_date = normalize_dates(table.index, history).min()
    last_date, last_label = previous_dates[-1], format_row_label(previous_dates, -1)
    has_weekend_results = (pd.DatetimeIndex(history.index).day_of_week >= 5).any() or previous.loc[
        previous["is_carried"], "value"
    ].any()
    spans_weekend = not has_weekend_results and first_date.day_of_week > last_date.day_of_week >= 4
    if returns.provenance.has_starting_level and first_date > last_date + pd.Timedelta(days=2 * spans_weekend):
        raise InputError(
            f"The levels in '{truncate_middle(returns.names[0])}' begin after {last_label}, the last known row, "
            "so one period's result would be lost. Include that row."
        )


def validate_starting_level(
    table: ParsedTable, returns: Returns, stored_index: pd.Index, frozen: FrozenDecision, history: Returns
) -> None:
    """Raise `InputError` unless levels that begin the live results start at 0 or at a round starting balance.

    Levels from `cumsum` or `cumprod` already contain a result in their first row.
    """
    is_first_funding = "unfunded" in returns.provenance.skipped_rows
    if not returns.provenance.has_starting_level or returns.candidate_count > 1 or is_first_funding:
        return
    if returns.is_dated:
        first_date = normalize_dates(table.index, history)[0]
        is_in_history = frozen.history_ends is not None and first_date <= pd.Timestamp(frozen.history_ends)
        if is_in_history or (isinstance(stored_index, pd.DatetimeIndex) and (stored_index <= first_date).any()):
            return
    first_level = get_first_level(table, returns)
    is_round = first_level >= 1 and first_level == float(f"{first_level:.{2 if first_level >= 1000 else 1}g}")
    # One day's profit is often a round number too, but a starting balance is many times larger.
    if first_level == 0 or (is_round and (returns.unit == "return" or first_level > 5 * frozen.typical_move)):
        return
    remedy = (
        "Add a row before it with the starting level, dated as the history's last row."
        if returns.is_dated and frozen.history_ends
        else "Add a row before it, and count the levels from 0 there, or from 1 if they are equity."
    )
    raise InputError(
        f"The first level in '{truncate_middle(returns.names[0])}', {first_level:,.10g}, may already include one "
        f"period's result, which would be lost. {remedy}"
    )


def validate_unit_and_scale(returns: Returns, results: pd.Series, frozen: FrozenDecision) -> None:
    """Raise `InputError` if the live `results` differ from the backtest in unit or in order of magnitude."""
    if returns.unit != frozen.unit:
        expected = "profit in money" if frozen.unit == "pnl" else "returns"
        kinds = tuple(kind for kind, descriptor in KIND_DESCRIPTORS.items() if descriptor.unit == frozen.unit)
        raise build_kind_ambiguity_error(
            f"The values were read as {returns.interpretation}, but the study holds {expected}.",
            kinds,
            returns.row_count,
        )
    if returns.provenance.has_starting_level and returns.unit == "return":
        results = results[results != -1]  # A total loss is the same in any unit and size.
    ratio = compute_median_absolute_return(results.to_numpy()) / frozen.typical_move
    if ratio > _MAX_SHORT_SAMPLE_SCALE_RATIO or (
        np.count_nonzero(results) >= 5 and not 1 / _MAX_SCALE_RATIO < ratio < _MAX_SCALE_RATIO
    ):
        raise ScaleMismatchError(
            f"The median absolute result is {ratio:.3g} times the backtest's; expected {1 / _MAX_SCALE_RATIO} to "
            f"{_MAX_SCALE_RATIO}. The data is in another unit or size: check `kind`, or rescale it."
        )


def validate_frequency(index: pd.Index, frozen: FrozenDecision, history: Returns) -> None:
    """Raise `InputError` if the live dates in `index` have a different frequency from the backtest's."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return
    expected_per_year = infer_periods_per_year(history.index) if history.is_dated else frozen.periods_per_year
    # A short sample cannot show whether weekends are traded, so its tolerance is wider.
    is_long_sample = len(index) >= 30 and np.ptp(to_epoch_days(index)) >= 14
    live_per_year, max_ratio = infer_periods_per_year(index), 1.25 if is_long_sample else 1.6
    if not is_long_sample and isinstance(history.index, pd.DatetimeIndex):
        history_steps, live_step = np.diff(to_epoch_days(history.index)), np.diff(to_epoch_days(index)).min()
        if len(index) == 2 and np.median(history_steps) <= live_step <= max_ratio * np.quantile(history_steps, 0.95):
            return  # For example, a Friday and a Monday.
        live_per_year = expected_per_year * float(np.median(history_steps) / live_step)
    if not 1 / max_ratio < live_per_year / expected_per_year < max_ratio:
        raise InputError(
            f"The dates imply about {live_per_year:,.0f} bars a year; expected the study's {expected_per_year:,.0f}. "
            "Give the same frequency."
        )
