"""Detection of a table's date columns and row counters, and rejection of tables that have no time axis."""

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import TEXT_DATE_PATTERN, TIME_OF_DAY_PATTERN, is_compact_date, parse_date_column
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_list

_PERIOD_LABEL_PATTERN = rf"(?i)({headings.ROW_COUNTER_PATTERN[1:]}|{headings.DATE_PATTERN}|[bdmqtw])[ _-]?\d+"
"""A row label that numbers a period, such as 'Block 1' or 'Q2'."""


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """Each row's date, or None for an undated table, and the indices of the columns that the dates were parsed from."""

    dates: pd.DatetimeIndex | None
    source_columns: tuple[int, ...]


def find_time_axis(cells: Cells, options: ReadOptions, notes: list[str]) -> TimeAxis:
    """Return the time axis of `cells`. An axis in the first column is cached for files with identical dates."""
    cache_key = options.date_column, options.date_order, options.layout
    axis_notes: list[str] = []
    cached = cells.time_axis_cache.get(cache_key)
    axis, axis_notes = cached or (_parse_time_axis(cells, options, axis_notes), axis_notes)
    if axis.source_columns == (0,):
        cells.time_axis_cache[cache_key] = axis, axis_notes
    notes += axis_notes
    return axis


def _parse_time_axis(cells: Cells, options: ReadOptions, notes: list[str]) -> TimeAxis:
    """Parse the dates from one column, from a date and a time column, or from year, month and day columns."""
    if options.date_column == NO_COLUMN:
        return TimeAxis(None, ())
    date_column = (
        _detect_date_column(cells) if options.date_column is None else cells.find_column_index(options.date_column)
    )
    if date_column is None:
        return TimeAxis(None, ())
    compact_columns = _find_compact_date_columns(cells)
    is_explicit = options.date_column and options.layout == "wide"  # Every other column is then a candidate.
    if date_column in compact_columns and len(compact_columns) > 1 and not is_explicit:
        return TimeAxis(parse_date_column(cells.body[date_column], options.date_order, notes), tuple(compact_columns))
    time_column = next(
        (column for column in cells.text_columns[:30] if _is_majority_match(cells.body[column], TIME_OF_DAY_PATTERN)),
        None,
    )
    if time_column is not None:
        text = (
            cells.get_column_text(date_column).str.removesuffix(" 00:00:00") + " " + cells.get_column_text(time_column)
        )
        return TimeAxis(parse_date_column(text, options.date_order, notes), (date_column, time_column))
    year_column, month_column, day_column = (
        headings.find_column(cells.heading_keys[:5], unit) for unit in ("year", "month", "day")
    )
    if date_column == year_column and month_column is not None:
        columns = (date_column, month_column) if day_column is None else (date_column, month_column, day_column)
        years, *other_components = (cells.get_column_text(column).str.removesuffix(".0") for column in columns)
        text = years.str.cat(pd.concat(other_components, axis=1), sep="-")
        return TimeAxis(parse_date_column(text, options.date_order, notes), columns)
    return TimeAxis(parse_date_column(cells.body[date_column], options.date_order, notes), (date_column,))


def find_date_columns(cells: Cells) -> list[int]:
    """Return the indices of the date columns among the first `MAX_RUN_COLUMNS` non-numeric columns."""
    return [column for column in cells.text_columns[: headings.MAX_RUN_COLUMNS] if _has_dates(cells.body[column])]


def _has_dates(series: pd.Series) -> bool:
    return series.dtype.kind == "M" or _is_majority_match(series, TEXT_DATE_PATTERN)


def find_row_number_columns(cells: Cells, values: FloatArray, axis: TimeAxis) -> list[int]:
    """Return the indices of the columns that only number the rows, including a saved DataFrame index."""
    end_rows = values[[0, -1]]
    has_distinct_integer_ends = (end_rows == end_rows.round()).all(axis=0) & (end_rows[0] != end_rows[1])
    titles = cells.headings if cells.header_rows else ["untitled"] * len(cells.heading_keys)
    counter_columns = [
        column
        for column in sorted({0, *np.flatnonzero(has_distinct_integer_ends).tolist()})
        if _is_row_counter(titles[column], values[:, column], is_first_column=column == 0)
    ]
    is_saved_index = (
        headings.is_heading_match(titles[0], r"|unnamed0") and np.isfinite(values[:, 0]).all() and any(titles[1:])
    )
    if is_saved_index and 0 not in counter_columns:
        if axis.dates is None:
            raise_missing_time_axis(
                f"rows labelled {format_list(cells.get_column_text(0), 3)}, which are neither dates nor in order"
            )
        counter_columns.insert(0, 0)
    return counter_columns


def _is_row_counter(heading: str, values: FloatArray, is_first_column: bool) -> bool:
    """Return whether a column numbers the rows. The test on `values` is stricter if `heading` does not suggest it."""
    values = values[np.isfinite(values)]
    if len(values) < 2 or (values != values.round()).any():
        return False
    steps = np.diff(values)
    if headings.is_heading_match(heading, f"{headings.ROW_COUNTER_PATTERN}|{headings.DATE_PATTERN}|t"):
        return bool(
            (steps > 0).all() or (steps < 0).all() or (is_first_column and (np.diff(np.sort(values)) == 1).all())
        )
    has_unit_steps = (steps == 1).all() or (steps == -1).all()
    return bool(has_unit_steps and 0 <= values.min() <= 1 and len(values) >= (6 if is_first_column else 20))


def validate_undated_rows(cells: Cells, values: FloatArray, columns: list[int]) -> None:
    """Raise `InputError` if the rows of an undated table are candidates or statistics instead of periods."""
    if (score_column := headings.find_column(cells.heading_keys, headings.SCORE_PATTERN)) is not None:
        raise_missing_time_axis(f"a score for each candidate ('{cells.get_column_name(score_column)}')")
    first_column = min(columns, default=0)
    if (
        np.isinf(values[:, first_column]).all()
        and not cells.get_column_text(first_column).str.fullmatch(_PERIOD_LABEL_PATTERN).all()
    ):
        raise_missing_time_axis(
            f"rows named like '{cells.get_column_text(first_column).iloc[0][:40]}', which is not a date"
        )
    sample = values[:, columns[:50]]
    is_integer = (sample == sample.round()).all(axis=0)
    parameters = sample[:, is_integer & ((sample > 0) & (sample < 1e4)).all(axis=0)]
    if parameters.size > 4 and not is_integer.all() and len(np.unique(parameters, axis=0)) == len(sample) > 3:
        raise AmbiguousInputError(
            _format_missing_time_axis_error("what may be a row for each set of parameters"),
            "layout",
            [ReadOptionChoice("wide", "each row is a period after all")],
        )


def raise_missing_time_axis(description: str) -> NoReturn:
    """Raise `InputError` for a table that holds `description` instead of time series."""
    raise InputError(_format_missing_time_axis_error(description))


def _format_missing_time_axis_error(description: str) -> str:
    return (
        f"The table holds {description}, so the candidates have no common time axis; expected a row for each date and "
        "a column for each candidate. Export each candidate's returns or equity instead. docs/inputs.md has recipes "
        "for vectorbt, backtesting.py, bt, Optuna and pandas."
    )


def validate_time_series_headings(cells: Cells) -> None:
    """Raise `InputError` if the headings are those of an optimizer's trial log or of a year-by-month table."""
    keys = cells.heading_keys[:200]
    if headings.find_all_columns(keys, headings.OPTIMIZER_TIMESTAMP_PATTERN):
        raise_missing_time_axis("an optimiser's score for each trial")
    has_month_numbers = keys[1:13] == [str(month) for month in range(1, 13)] and len(keys) <= 14
    is_year_by_month = has_month_numbers and _is_majority_match(cells.body[0], r"(19|20)\d\d")
    if is_year_by_month or sum(headings.is_heading_match(key, headings.MONTH_PATTERN) for key in keys) >= 6:
        raise_missing_time_axis("one candidate's results by year and month")


def _detect_date_column(cells: Cells) -> int | None:
    """Return the index of the date column, or None. Text dates take precedence over numeric ones."""
    titled_columns = headings.find_all_columns(cells.heading_keys, headings.DATE_PATTERN)
    column_count = len(cells.heading_keys)
    edge_columns = [column for column in cells.text_columns if min(column, column_count - column) < 30]
    for column in dict.fromkeys(titled_columns + edge_columns):
        if _has_dates(cells.body[column]):
            return column
    if compact_columns := _find_compact_date_columns(cells):
        # Of a period's first and last day, the last dates its result.
        ranks = {
            column: (column in titled_columns, max(_sample_text(cells.body[column]))) for column in compact_columns
        }
        return max(ranks, key=ranks.__getitem__)
    for column in dict.fromkeys([*titled_columns, 0, min(1, column_count - 1), column_count - 1]):
        if _has_numeric_dates(cells, column, has_date_heading=column in titled_columns):
            return column
    # Return a non-numeric column headed as the date, so that parsing reports its invalid row instead of skipping it.
    return next(
        (
            column
            for column in titled_columns
            if cells.heading_keys[column].startswith("dat") and not _is_majority_match(cells.body[column], r"[\d.]+")
        ),
        None,
    )


def _find_compact_date_columns(cells: Cells) -> list[int]:
    """Return the columns that hold dates such as 20240131 under a heading such as ReportDate or ToDate."""
    columns = headings.find_all_columns(cells.heading_keys[: headings.MAX_RUN_COLUMNS], ".*date")
    return [column for column in columns if _is_majority_match(cells.body[column], r"(19|20)\d{6}(\.0)?")]


def _has_numeric_dates(cells: Cells, column: int, has_date_heading: bool) -> bool:
    """Return whether `column` holds years, compact dates (20240131), Excel serial numbers or Unix times."""
    text = pd.Series(_sample_text(cells.body[column]), dtype="str").str.removesuffix(".0")
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").dropna()
    if len(numbers) <= len(text) / 2:
        return False
    if has_date_heading:
        return bool(numbers.between(1800, 2200).all() or numbers.median() >= 1e4)
    is_monotonic = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    if numbers.nunique() < (2 if is_monotonic else len(text) / 2):
        return False
    is_integer_index = (
        headings.is_heading_match(cells.heading_keys[column], headings.ROW_COUNTER_PATTERN)
        and column == 0
        and (numbers % 1 == 0).all()
    )
    is_in_date_range = numbers.between(1900, 2100).all() or numbers.between(2e4, 6e4).all() or numbers.min() >= 1e8
    return bool(text.map(is_compact_date).mean() > 0.8 or (is_monotonic and is_integer_index and is_in_date_range))


def _sample_text(series: pd.Series) -> list[str]:
    """Return the non-empty cells among about 50 evenly spaced ones, stripped and in lower case."""
    sample = series.iloc[:: max(1, len(series) // 50)].astype("str").to_numpy(object, na_value="")
    return [text for cell in sample if (text := cell.strip().lower())]


def _is_majority_match(series: pd.Series, pattern: str) -> bool:
    """Return whether more than half of the sampled cells match `pattern` in full."""
    sample, regex = _sample_text(series), re.compile(pattern, re.ASCII)
    return sum(regex.fullmatch(cell) is not None for cell in sample) > len(sample) / 2
