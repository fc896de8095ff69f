"""Functions that read a benchmark or a factor from a separate source and align it with the candidates' rows."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, ValueKind
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.io.inference.ambiguity import filter_valid_choices
from pbo_core.io.inference.frequency import to_epoch_days
from pbo_core.io.inference.interpreter import convert_table_to_returns, interpret_table
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS, build_kind_ambiguity_error
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing import headings
from pbo_core.io.prices import find_close_column
from pbo_core.io.sources.files import Source, Upload, is_separate_source
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray
from pbo_core.utils.text import format_count, format_list, truncate_middle

MAX_CLOSURE_DAYS = 11
"""The longest interval between rows that counts as a market closure and not as missing data."""
_MAX_HOLIDAY_FRACTION = 0.1
"""The largest fraction of rows on the benchmark's holidays. Weekends do not count: the candidates may trade on them."""
_DEFAULT_NAME_PATTERN = re.compile(r"[0-9]|c[0-9]{3}")
"""The names that the reader gives to columns with no heading."""


def read_with_benchmark(
    read_candidates: Callable[[ReadOptions], Returns], options: ReadOptions, benchmark: Source | None
) -> Returns:
    """Return the result of `read_candidates` with `benchmark` (a column name, file, Series or array) attached."""
    if not is_separate_source(benchmark):
        return read_candidates(options.with_changes(benchmark=benchmark))
    returns = read_candidates(options.with_changes(benchmark=None))
    with translate_series_errors("The benchmark", "benchmark_kind"):
        table = load_table(benchmark, options.select_fields(("date_order", "decimal")), include_all_columns=True)
        column = find_series_column(table)
        name = get_series_name(benchmark, table.names[column], "the benchmark")
        original = interpret_series(table, column, name, options.benchmark_kind, returns)
        note = f"The benchmark is '{truncate_middle(name)}', in a separate file: {original.interpretation}."
        returns = replace(returns, notes=(*returns.notes, note))
        returns, series = align_series(returns, original, options, "benchmark", "the benchmark")
    return replace(returns, benchmark=series)


@contextmanager
def translate_series_errors(subject: str, kind_option: str) -> Iterator[None]:
    """Prefix input errors with `subject`, and redirect a question about `kind` to `kind_option`."""
    try:
        yield
    except AmbiguousInputError as error:
        # The options that select or exclude columns apply to the candidates' file only, so they cannot resolve this.
        option = kind_option if error.option == "kind" else error.option
        choices = [replace(choice, options={}) for choice in error.answers if list(choice.options) == [error.option]]
        if option not in (kind_option, "date_order", "decimal"):
            raise InputError(f"{subject}: {error.question} Keep only its dates and one column.") from None
        raise AmbiguousInputError(f"{subject}: {error.question}", option, choices) from None
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def interpret_series(table: ParsedTable, column: int, name: str, kind: ValueKind | None, returns: Returns) -> Returns:
    """Return `column` as a one-column `Returns` on its original rows, in a unit comparable with `returns`."""
    heading = table.names[column]
    series_options = ReadOptions.from_dict(
        {"kind": kind, "missing": "drop_rows", "exclude": [other for other in table.names if other != heading]}
    )
    try:
        series = interpret_table(table, series_options)
    except AmbiguousInputError as ambiguity:
        if ambiguity.option != "level_restart":
            raise
        series = interpret_table(table, series_options.with_changes(level_restart="never"))  # As market prices do.
    series = replace(series, names=(name,))
    is_inferred_equity = kind is None and series.interpretation == KIND_DESCRIPTORS["equity"].interpretation
    if is_inferred_equity and (max_value := np.nanmax(table.values[:, column])) < 0.75:
        question = (
            f"The values of '{truncate_middle(heading)}' move like prices, but are at most {max_value:.3g}, "
            "which is small enough to be interest for each period."
        )
        raise build_kind_ambiguity_error(question, ("return", "percent", "equity"), len(table.index))
    if series.unit == returns.unit:
        return series
    description = f"The column '{truncate_middle(heading)}' holds {series.interpretation}"
    if returns.unit == "return":
        return_kinds = [kind for kind, descriptor in KIND_DESCRIPTORS.items() if descriptor.unit == "return"]
        error = build_kind_ambiguity_error(
            f"{description}; expected returns or prices, since the candidates hold returns.",
            return_kinds,
            len(table.index),
        )
        raise filter_valid_choices(error, series_options, partial(convert_table_to_returns, table))
    if returns.capital is None:
        raise InputError(f"{description}, and the candidates hold money. Set `capital` to compare the two.")
    return series


def find_series_column(table: ParsedTable) -> int:
    """Return the index of the close column, or else of a column with a heading such as Return or Equity."""
    try:
        return find_close_column(table)
    except InputError:
        column = headings.find_column(list(map(headings.normalize_heading, table.names)), *headings.RESULT_PATTERNS)
    if column is None:
        raise InputError(
            f"The table has several columns ({format_list(table.names)}); expected one, or one headed Close or Return. "
            "Keep only the dates and the column to use."
        )
    return column


def get_series_name(source: Source, heading: str, default_name: str) -> str:
    """Return `heading`, or the file's stem if the heading (such as Close) does not identify the instrument."""
    if not isinstance(source, str | os.PathLike | Upload):
        return default_name if _DEFAULT_NAME_PATTERN.fullmatch(heading) else heading
    is_generic = any(headings.is_heading_match(heading, pattern) for pattern in headings.RESULT_PATTERNS)
    stem = PurePath(source.name if isinstance(source, Upload) else source).stem
    return stem if is_generic or _DEFAULT_NAME_PATTERN.fullmatch(heading) else heading


def align_series(
    returns: Returns, series: Returns, options: ReadOptions, option_name: str, subject: str
) -> tuple[Returns, pd.Series]:
    """Return `returns` with any notes, and `series` on its rows: by date if both have dates, else by position.

    A first row with no result in `series` is dropped. Messages name `option_name`, and notes name `subject`.
    """
    notes = []
    if returns.is_dated and series.is_dated:
        starts, stops = find_row_ranges(returns, series, options, option_name)
        if stops[0] == 0 < stops[1] and returns.row_count > 2:
            notes.append(
                f"{subject.capitalize()} has no result for the first {returns.period_name} "
                f"({returns.get_row_label(0)}), so results begin after it."
            )
            returns, starts, stops = returns.slice_rows(slice(1, None)), starts[1:], stops[1:]
        if closures := _describe_closures(returns, series, stops == starts, option_name):
            notes.append(f"{subject.capitalize()} is taken as closed, and flat, on {closures}.")
        aligned_values = _aggregate_row_ranges(series, starts, stops)
    elif series.row_count == returns.row_count:
        aligned_values = series.values[:, 0]
    else:
        raise InputError(
            f"`{option_name}` has {format_count(series.row_count, 'result')} for the candidates' "
            f"{format_count(returns.row_count, 'row')}; expected one per row. "
            "Give both the same rows, or give both dates."
        )
    scale = 1.0 if series.unit == returns.unit else returns.capital or 1.0
    aligned = pd.Series(scale * aligned_values, returns.index, name=series.names[0])
    return replace(returns, notes=(*returns.notes, *notes)), aligned


def find_row_ranges(
    returns: Returns, series: Returns, options: ReadOptions, option_name: str
) -> tuple[IntArray, IntArray]:
    """Return, for each row of `returns`, the start and exclusive stop of the `series` rows within its period."""
    candidate_dates, series_dates = pd.DatetimeIndex(returns.index), pd.DatetimeIndex(series.index)
    period_name = returns.period_name
    has_same_period = series.period_name == period_name
    if series.periods_per_year < 0.65 * returns.periods_per_year and not has_same_period:
        raise InputError(
            f"`{option_name}` has {series.periods_per_year:g} bars a year, and the candidates have "
            f"{returns.periods_per_year:g}. Give a series that is at least as frequent."
        )
    # Some sources date a month by its first day and others by its last, so these are matched by calendar period.
    is_at_month_boundary = ((candidate_dates.day == 1) | (candidate_dates.day > 24)).all()
    if period_name in ("month", "quarter", "year") and (is_at_month_boundary or has_same_period):
        row_ends, series_times = (
            dates.to_period(period_name[0].upper()).asi8.astype(float) for dates in (candidate_dates, series_dates)
        )
        median_span, max_span = 1.0, 1.0
        if not has_same_period:
            series_times = _mask_partial_periods(series_times, series_dates, candidate_dates[-1], period_name)
    else:
        row_ends, series_times = to_epoch_days(candidate_dates), to_epoch_days(series_dates)
        if period_name != "bar":  # The sources may put different times of day on the same close.
            row_ends, series_times = np.floor(row_ends), np.floor(series_times)
        median_span = float(np.median(np.diff(row_ends)))
        max_span = median_span if options.missing == "drop_rows" else max(1.8 * median_span, MAX_CLOSURE_DAYS)
    # A row's period starts at the previous row. It includes holidays, but not missing or dropped rows.
    spans = np.diff(row_ends, prepend=-np.inf)
    row_starts = row_ends - np.where(spans <= max_span, spans, median_span)
    return series_times.searchsorted(row_starts + 1e-9, "right"), series_times.searchsorted(row_ends + 1e-9, "right")


def _mask_partial_periods(
    ordinals: FloatArray, dates: pd.DatetimeIndex, last_candidate_date: pd.Timestamp, period_name: str
) -> FloatArray:
    """Return the period `ordinals` of `dates`, with -inf or inf for a first or last period that lacks over 7 days."""
    first_period, last_period = dates[[0, -1]].to_period(period_name[0].upper())
    is_within_last_period = last_candidate_date.day > 1 and last_candidate_date in pd.Interval(
        last_period.start_time, last_period.end_time
    )
    required_end = last_candidate_date if is_within_last_period else last_period.end_time
    if (dates[0] - first_period.start_time).days > 7:
        ordinals = np.where(ordinals == ordinals[0], -np.inf, ordinals)
    return np.where(ordinals == ordinals[-1], np.inf, ordinals) if (required_end - dates[-1]).days > 7 else ordinals


def _describe_closures(returns: Returns, series: Returns, uncovered_mask: BoolArray, option_name: str) -> str:
    """Return a phrase for the rows with no result in `series`. Raise `InputError` unless they can be holidays.

    A longer or more frequent absence is missing data, which a return of zero would misstate.
    """
    if not uncovered_mask.any():
        return ""
    candidate_dates = pd.DatetimeIndex(returns.index)
    series_days = to_epoch_days(pd.DatetimeIndex(series.index))
    next_rows = series_days.searchsorted(to_epoch_days(candidate_dates)[uncovered_mask])
    gap_days = np.diff(series_days, prepend=-np.inf, append=np.inf)[next_rows]
    uncovered_rows = np.flatnonzero(uncovered_mask)
    missing_rows = uncovered_rows[(gap_days > MAX_CLOSURE_DAYS) | (returns.period_name not in ("day", "bar"))]
    holiday_mask = uncovered_mask & (candidate_dates.day_of_week < 5)
    count_text = returns.format_periods(len(uncovered_rows))
    example_label = returns.get_row_label(int(missing_rows[0] if len(missing_rows) else uncovered_rows[0]))
    if len(missing_rows) or holiday_mask.mean() > _MAX_HOLIDAY_FRACTION:
        raise InputError(
            f"`{option_name}` runs from {series.get_row_label(0)} to {series.get_row_label(-1)}, and has no "
            f"result for {count_text} of the candidates, such as {example_label}. "
            "Give a series that covers their dates, or set `start` and `end`."
        )
    return f"{count_text}, such as {example_label}"


def _aggregate_row_ranges(series: Returns, starts: IntArray, stops: IntArray) -> FloatArray:
    """Return the summed P&L or compounded return of each row range: 0 if empty, and the exact value if of one row."""
    values = np.append(series.values[:, 0], 0)
    bounds = np.column_stack([starts, stops]).ravel()
    totals = np.add.reduceat(values, bounds) if series.unit == "pnl" else np.multiply.reduceat(1 + values, bounds) - 1
    return np.select([stops == starts, stops == starts + 1], [0.0, values[starts]], totals[::2])
