"""Resolution and validation of each row's time from user-supplied indexes, and checks that rows are aligned."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbo_core.errors import InputError
from pbo_core.utils.arrays import IntArray
from pbo_core.utils.text import format_count

type TimesLike = pd.Index | pd.Series | NDArray[Any] | Sequence[Any]
_DATE_TEXT_PATTERN = re.compile(r"\d{1,4}([/.-])\d{1,2}\1\d{1,4}")


def _convert_to_index(values: TimesLike, source_name: str) -> pd.Index:
    """Return `values` as a one-level index, which is a DatetimeIndex for dates. Errors refer to `source_name`."""
    try:
        index = values if isinstance(values, pd.Index) else pd.Index(values)
    except TypeError, ValueError:
        raise InputError(
            f"{source_name} is of type {type(values).__name__}; expected a one-dimensional sequence. "
            "Give one time for each row."
        ) from None
    if isinstance(index, pd.MultiIndex):
        levels = (_convert_to_index(index.get_level_values(level), source_name) for level in range(index.nlevels))
        date_levels = [level for level in levels if isinstance(level, pd.DatetimeIndex)]
        if len(date_levels) != 1:
            raise InputError(
                f"{source_name} has {format_count(len(date_levels), 'level')} of dates; expected exactly one. "
                "Give each row's time as `index`."
            )
        return date_levels[0]
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.inferred_type in ("date", "datetime", "datetime64", "string"):
        with suppress(ValueError):
            return pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    if len(index) and _DATE_TEXT_PATTERN.match(str(index[0])) and not isinstance(index, pd.DatetimeIndex):
        raise InputError(
            f"{source_name} contains dates such as {index[0]}, whose order is unclear; expected datetimes or "
            "ISO 8601 text. Apply pandas.to_datetime."
        )
    return index


def parse_row_times(values: TimesLike, source_name: str, row_count: int) -> pd.Index:
    """Return `values` as an index, raising `InputError` unless it has one non-missing value per row."""
    index = _convert_to_index(values, source_name)
    if len(index) != row_count:
        raise InputError(
            f"{source_name} has {format_count(len(index), 'value')} for {format_count(row_count, 'row')}. "
            "Give one value per row."
        )
    if index.hasnans:
        raise InputError(
            f"{source_name} is missing in {format_count(len(index) - len(index.dropna()), 'row')}, first at position "
            f"{index.isna().argmax()}; expected a value in every row. Drop those rows, or fill in the values."
        )
    return index


def _parse_dates(values: TimesLike) -> pd.DatetimeIndex | None:
    """Return `values` as a DatetimeIndex, or None if they are not unambiguous dates."""
    with suppress(InputError):
        return times if isinstance(times := _convert_to_index(values, ""), pd.DatetimeIndex) else None
    return None


def is_datetime_or_numeric(index: pd.Index) -> bool:
    return isinstance(index, pd.DatetimeIndex) or index.dtype.kind in "iuf"


def convert_to_naive_utc(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return times if times.tz is None else times.tz_convert(None)


def _collect_indexes(row_count: int, sources: Sequence[object]) -> list[pd.Index]:
    """Return the index of each pandas object in `sources`, raising `InputError` unless it has `row_count` rows."""
    indexes = [source.index for source in sources if isinstance(source, pd.DataFrame | pd.Series)]
    for index in indexes:
        if len(index) != row_count:
            raise InputError(
                f"`index` or `label_end` has {len(index):,} rows; expected {row_count:,}, as in the data. Align them."
            )
    return indexes


def _validate_alignment(indexes: list[pd.Index], date_indexes: list[pd.DatetimeIndex]) -> None:
    """Raise `InputError` if `date_indexes` differ, or if two of `indexes` order the same labels differently."""
    for dates in date_indexes:
        if (is_different := convert_to_naive_utc(dates) != convert_to_naive_utc(date_indexes[0])).any():
            raise InputError(
                "The data, `index` and `label_end` are not on the same dates; they first differ at position "
                f"{is_different.argmax()}. Align them row for row."
            )
    for left, right in combinations(map(_drop_date_levels, indexes), 2):
        if not left.equals(right) and set(left) == set(right):
            raise InputError(
                "The data, `index` and `label_end` list the same rows in different orders; expected one order. "
                "Align them row for row."
            )


def _drop_date_levels(index: pd.Index) -> pd.Index:
    """Return the levels of `index` that are not dates, which distinguish the rows of one date."""
    date_levels = [level for level in range(index.nlevels) if _parse_dates(index.get_level_values(level)) is not None]
    if len(date_levels) == index.nlevels:
        return pd.Index([])
    return index.droplevel(date_levels) if isinstance(index, pd.MultiIndex) else index


def _is_date_column(column: pd.Series) -> bool:
    """Return whether `column` contains datetimes, date text or YYYYMMDD integers."""
    if column.dtype.kind in "iu":
        return bool(column.between(1900_01_01, 2100_12_31).all() and (column // 100 % 100).between(1, 12).all())
    return _parse_dates(column) is not None or _DATE_TEXT_PATTERN.match(str(column.iloc[0])) is not None


def _validate_no_repeated_date_column(data: object) -> None:
    """Raise `InputError` if `data` is a DataFrame with a column of repeated dates, which suggests a panel."""
    if isinstance(data, pd.DataFrame) and len(data):
        for name, column in data.select_dtypes(exclude=["float", "bool"]).items():
            if _is_date_column(column) and not column.is_unique:
                raise InputError(
                    f"The column {name!r} repeats dates, so the rows may be a panel, but `index` is not set. "
                    "Give each row's time as `index`."
                )


def resolve_row_times(
    row_count: int, explicit_index: TimesLike | None, *sources: object, groups: TimesLike | None = None
) -> pd.Index:
    """Return each row's time.

    In order of precedence: dates in `explicit_index` or in the index of one of `sources`, then any other
    `explicit_index`, then `groups`, then a source's repeating or ascending index, and finally the row numbers.
    """
    indexes = _collect_indexes(row_count, sources)
    explicit_times = [] if explicit_index is None else [parse_row_times(explicit_index, "`index`", row_count)]
    group_times = [] if groups is None else [parse_row_times(groups, "`groups`", row_count)]
    # With explicit times, an index without exactly one level of dates is ignored instead of rejected.
    source_times = [
        parse_row_times(index, "The index", row_count)
        for index in indexes
        if not (explicit_times or group_times) or _parse_dates(index) is not None
    ]
    date_indexes = [times for times in (*explicit_times, *source_times) if isinstance(times, pd.DatetimeIndex)]
    indexes += (
        [explicit_index] if isinstance(explicit_index, pd.MultiIndex) else _collect_indexes(row_count, [explicit_index])
    )
    _validate_alignment(indexes, date_indexes)
    if preferred_times := [*date_indexes, *explicit_times, *group_times]:
        return preferred_times[0]
    for source in sources:
        _validate_no_repeated_date_column(source)
    # Unique labels that are out of order are an artifact of sorting, not times. Repeated labels indicate a panel.
    fallback_times = (
        index
        for index in source_times
        if index.has_duplicates or (is_datetime_or_numeric(index) and index.is_monotonic_increasing)
    )
    return next(fallback_times, pd.RangeIndex(row_count))


def find_series_index(*sources: object) -> pd.Index | None:
    """Return the index of the first Series in `sources`, or None if there is none."""
    return next((source.index for source in sources if isinstance(source, pd.Series)), None)


def is_misaligned(results: object, row_indices: IntArray, times: pd.Index, row_labels: pd.Index | None = None) -> bool:
    """Return whether `results` is a pandas object whose index does not identify the expected rows in time order.

    The expected rows have the positions `row_indices`, the times `times` and optionally the labels `row_labels`.
    """
    if not isinstance(results, pd.Series | pd.DataFrame) or (
        row_labels is not None and results.index.equals(row_labels)
    ):
        return False
    if (dates := _parse_dates(results.index)) is not None:
        if isinstance(times, pd.DatetimeIndex) and (dates.tz is None) == (times.tz is None):
            return bool((dates != times).any())
        return not dates.is_monotonic_increasing
    levels = [results.index.get_level_values(level) for level in range(results.index.nlevels)]
    result_labels = levels[-1]  # groupby prepends the asset to each row's label.
    if np.array_equal(result_labels, row_indices) or any(map(times.equals, levels)):
        return False
    for labels in (row_labels, times, pd.Index(row_indices)):
        if labels is not None and labels.nlevels == 1 and labels.is_unique and set(labels) == set(result_labels):
            return not times.take(labels.get_indexer(result_labels)).equals(times)
    # Ascending labels prove nothing, since a table sorted by date need not have them. A default index is unlabeled.
    return not results.index.equals(pd.RangeIndex(len(row_indices)))
