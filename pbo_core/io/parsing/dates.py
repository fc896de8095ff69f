"""Date patterns, and a parser that infers the date format from a whole column."""

import re

import numpy as np
import pandas as pd

from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.parsing.cells import is_full_match
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import truncate_middle

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIMEZONE = r"\s*(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s*[ap]m)?"
_SEPARATOR = r"[-/., ]+"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|\d{4}[-/m]\d\d?|\d\d?[-/]\d{4}|\d{4}-?q[1-4]"
    rf"|(?:\d{{1,4}}{_SEPARATOR}|\d\d)?{_MONTH}(?:{_SEPARATOR})?\d{{1,4}}(?:{_SEPARATOR}\d{{2,4}})?"
    rf"|\d{{4}}{_SEPARATOR}{_MONTH}|\d{{4}}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?"
)
_PREFIX = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |\d{4}-\d\d-\d\d/)?"  # A weekday, or the start of a week.
TEXT_DATE_PATTERN = rf"{_PREFIX}(?:{_DATE})(?:[t, ]+{_TIME}(?:{_TIMEZONE})?)?|\d{{8}}[t ]+{_TIME}"
"""The pattern of lower-case text that is a date and cannot be a number."""
ISO_DATE_PATTERN = r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?"
TIME_OF_DAY_PATTERN = rf"(?i){_TIME}"
_COMPONENTS_PATTERN = rf"^{_PREFIX}(?P<date>.*?)(?:[t, ]+(?P<time>{_TIME})(?P<timezone>{_TIMEZONE})?)?$"

# The strptime formats for each pattern of hyphen-separated dates. A pair is (day first, month first).
_FORMATS_BY_PATTERN = {
    r"\d{4}-\d\d?-\d\d?": ("%Y-%m-%d",),
    r"\d\d?-\d\d?-\d{4}": ("%d-%m-%Y", "%m-%d-%Y"),
    r"\d\d?-\d\d?-\d\d": ("%d-%m-%y", "%m-%d-%y"),
    r"\d{4}-\d\d?": ("%Y-%m",),
    r"\d\d?-\d{4}": ("%m-%Y",),
    r"(19|20|18|21)\d{6}": ("%Y%m%d",),
    r"(19|20|18|21)\d{4}": ("%Y%m",),
    r"(19|20|18|21)\d\d": ("%Y",),
    r"\d\d?-[a-z]{3}-\d{4}": ("%d-%b-%Y",),
    r"\d\d?-[a-z]{3}-\d\d": ("%d-%b-%y",),
    r"[a-z]{3}-\d\d?-\d{4}": ("%b-%d-%Y",),
    r"[a-z]{3}-\d{4}": ("%b-%Y",),
    r"[a-z]{3}-\d\d": ("%b-%y",),
    r"\d{4}-[a-z]{3}-\d\d?": ("%Y-%b-%d",),
    r"\d{4}-[a-z]{3}": ("%Y-%b",),
}
_UNIX_EPOCH = "1970-01-01"
# Each numeric date encoding: (minimum plausible value, maximum, milliseconds per unit, epoch).
_NUMERIC_ENCODINGS = (
    (1e4, 8e4, 86_400_000, "1899-12-30"),
    (1e8, 5e9, 1e3, _UNIX_EPOCH),
    (1e11, 5e12, 1, _UNIX_EPOCH),
    (1e14, 5e15, 1e-3, _UNIX_EPOCH),
    (1e17, 5e18, 1e-6, _UNIX_EPOCH),
)


def is_date(cell: str) -> bool:
    return re.fullmatch(TEXT_DATE_PATTERN, cell.lower()) is not None


def is_compact_date(cell: str) -> bool:
    """Return whether `cell` is like 202401 or 20240131, which could also be a number."""
    return re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?", cell) is not None


def parse_date_column(
    column: pd.Series, date_order: str | None, notes: list[str], *, is_evenly_spaced: bool = True
) -> pd.DatetimeIndex:
    """Parse `column` into timezone-naive dates, or raise `InputError` for the first invalid cell.

    With `is_evenly_spaced`, the order and spacing of the rows are used to infer a `date_order` of None.
    """
    if column.dtype.kind == "M":
        dates = remove_timezone(pd.DatetimeIndex(column), notes)
    else:
        codes, unique_cells = pd.factorize(column, use_na_sentinel=False)
        dates = _parse_timestamps(pd.Series(unique_cells), date_order, notes, is_evenly_spaced).take(codes)
    if dates.hasnans:
        row = int(np.argmax(dates.isna()))
        cell = "" if pd.isna(column.iloc[row]) else truncate_middle(str(column.iloc[row]).strip())
        problem = f"'{cell}' is not a date in the format of the other rows" if cell else "the date is missing"
        raise InputError(
            f"In row {column.index[row]}, {problem}. Correct it (2024-01-31 always works) or delete the row."
        )
    return dates.as_unit("us").rename(None)


def remove_timezone(dates: pd.DatetimeIndex, notes: list[str]) -> pd.DatetimeIndex:
    return dates if dates.tz is None else _select_local_or_utc(dates.tz_localize(None), dates.tz_convert(None), notes)


def _select_local_or_utc(local: pd.DatetimeIndex, utc: pd.DatetimeIndex, notes: list[str]) -> pd.DatetimeIndex:
    """Return `local` for daily rows, to preserve their calendar day, and `utc` for bars, so that no hour repeats."""
    if local.normalize().nunique() == utc.nunique() or local.equals(utc):
        return local
    notes.append("Converted the times to UTC.")
    return utc


def _parse_timestamps(
    text: pd.Series, date_order: str | None, notes: list[str], is_evenly_spaced: bool
) -> pd.DatetimeIndex:
    """Parse dates with an optional time and UTC offset. An invalid cell becomes NaT."""
    if not (is_iso := is_full_match(text.array, ISO_DATE_PATTERN)):
        text = text.astype("str").fillna("").str.strip().str.lower().str.removesuffix(".0")
    if is_iso or text.str.fullmatch(ISO_DATE_PATTERN).all():
        return pd.DatetimeIndex(pd.to_datetime(text.to_numpy(object), format="ISO8601", errors="coerce", cache=False))
    if (dates := _parse_numeric_dates(pd.to_numeric(text.str.replace(",", "."), errors="coerce"), notes)) is not None:
        return dates
    components = text.str.extract(_COMPONENTS_PATTERN).fillna("")
    codes, unique_dates = pd.factorize(components["date"])
    dates = _parse_calendar_dates(pd.Series(unique_dates), date_order, notes, is_evenly_spaced).take(codes)
    local = dates + _parse_times_of_day(components["time"])
    if not components["timezone"].any():
        return local
    offsets = components["timezone"].str.extract(r"([+-])(\d\d):?(\d\d)?")
    offsets = offsets.replace("", None).fillna({0: "+", 1: "0", 2: "0"})
    offset_minutes = (offsets[0] + offsets[1]).astype(int) * 60 + (offsets[0] + offsets[2]).astype(int)
    return _select_local_or_utc(local, local - pd.to_timedelta(offset_minutes.to_numpy(), unit="min"), notes)


def _parse_numeric_dates(column: pd.Series, notes: list[str]) -> pd.DatetimeIndex | None:
    """Parse spreadsheet serial numbers or Unix times. Return None unless most values fit one encoding."""
    numbers: FloatArray = column.to_numpy(np.float64, na_value=np.nan)
    for min_value, max_value, unit_milliseconds, epoch in _NUMERIC_ENCODINGS:
        in_range_mask = (numbers >= min_value) & (numbers <= max_value)
        if in_range_mask.mean() > 0.5:
            is_serial = epoch != _UNIX_EPOCH
            notes.append(f"Read the dates as {'spreadsheet serial numbers' if is_serial else 'Unix times'}.")
            milliseconds = np.where(in_range_mask, numbers * unit_milliseconds, np.nan).round(-3 if is_serial else 0)
            return pd.Timestamp(epoch) + pd.to_timedelta(milliseconds, unit="ms")
    return None


def _parse_times_of_day(text: pd.Series) -> pd.TimedeltaIndex:
    codes, unique_times = pd.factorize(text)
    timestamps = pd.to_datetime("2000-01-01 " + unique_times, format="mixed", errors="coerce")
    return (timestamps - pd.Timestamp("2000-01-01")).take(codes)


def _parse_calendar_dates(
    text: pd.Series, date_order: str | None, notes: list[str], is_evenly_spaced: bool
) -> pd.DatetimeIndex:
    """Parse dates without times, in the format that fits most of the first 200. Other cells become NaT."""
    hyphenated = (
        text.str.replace(r"-?q([1-4])$", lambda quarter: f"-{3 * int(quarter[1])}", regex=True)
        .str.replace(r"([a-z]{3})[a-z]*", r"-\1-", regex=True)
        .str.replace(r"(\d)m(\d)", r"\1-\2", regex=True)
        .str.replace("[年月日년월일]", "-", regex=True)
        .str.replace(_SEPARATOR, "-", regex=True)
        .str.strip("-")
    )
    best_pattern = max(_FORMATS_BY_PATTERN, key=lambda pattern: hyphenated.head(200).str.fullmatch(pattern).sum())
    matching_text = hyphenated.where(hyphenated.str.fullmatch(best_pattern))
    dates_by_format = [
        pd.DatetimeIndex(pd.to_datetime(matching_text, format=date_format, errors="coerce"))
        for date_format in _FORMATS_BY_PATTERN[best_pattern]
    ]
    dates = dates_by_format[0]
    if len(dates_by_format) == 2 and not dates.equals(dates_by_format[1]):
        date_order = date_order or _infer_date_order(text, dates, dates_by_format[1], is_evenly_spaced)
        notes.append(f"Read the dates {date_order.replace('_', ' ')}.")
        dates = dates_by_format[date_order == "month_first"]
    if "%y" in _FORMATS_BY_PATTERN[best_pattern][0] and (jump_mask := np.abs(np.diff(dates.year)) > 50).any():
        raise InputError(
            f"The century of a two-digit year such as '{truncate_middle(text.iloc[jump_mask.argmax()])}' is ambiguous. "
            "Write the years with four digits."
        )
    return dates


def _infer_date_order(
    text: pd.Series, day_first: pd.DatetimeIndex, month_first: pd.DatetimeIndex, is_evenly_spaced: bool
) -> str:
    """Return the order that gives more valid dates, then sorted ones, then evenly spaced ones. A tie is ambiguous."""
    day_first_score, month_first_score = (
        _score_dates(dates.dropna(), is_evenly_spaced) for dates in (day_first, month_first)
    )
    if day_first_score != month_first_score:
        return "day_first" if day_first_score > month_first_score else "month_first"
    choices = [
        ReadOptionChoice(order, order.replace("_", " "), f"runs from {dates.min().date()} to {dates.max().date()}")
        for order, dates in (("day_first", day_first), ("month_first", month_first))
    ]
    example = text.iloc[int(np.argmax(day_first != month_first))]
    raise AmbiguousInputError(f"Dates such as {example} fit both day first and month first.", "date_order", choices)


def _score_dates(dates: pd.DatetimeIndex, is_evenly_spaced: bool) -> tuple[int, bool, bool]:
    """Return (count, is sorted, is sorted with similar steps). The flags are False unless `is_evenly_spaced`."""
    is_sorted = is_evenly_spaced and (dates.is_monotonic_increasing or dates.is_monotonic_decreasing)
    steps = np.abs(np.diff(dates.to_numpy()))
    return len(dates), is_sorted, bool(is_sorted and len(steps) and steps.max() <= 7 * steps.min())
