"""Functions that read one market's closing prices for a strategy sweep."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.inference.adjustments import resolve_date_slice
from pbo_core.io.inference.frequency import resolve_periods_per_year
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable, make_row_index
from pbo_core.io.parsing import headings
from pbo_core.io.sources.files import Source
from pbo_core.returns import format_row_label
from pbo_core.utils.arrays import FloatArray, as_readonly
from pbo_core.utils.text import format_count, format_list, truncate_middle

_MAX_COLUMN_CHOICES = 8


@dataclass(frozen=True, eq=False)
class Prices:
    close: FloatArray
    """Positive, finite closing prices, oldest first."""
    index: pd.Index
    periods_per_year: float
    notes: tuple[str, ...]
    column_name: str


def load_price_table(source: Source, options: ReadOptions) -> ParsedTable:
    """Parse every column of `source`. This is the expensive step of `read_prices`, so callers may cache it."""
    return load_table(source, options.with_changes(column=None, cost_columns=None), include_all_columns=True)


def read_prices(source: Source | ParsedTable, options: ReadOptions) -> Prices:
    """Read the closing prices of `source`, preferring an adjusted close.

    Prices before `options.start` are included, back to the last invalid one, because they warm up the indicators.
    """
    table = source if isinstance(source, ParsedTable) else load_price_table(source, options)
    try:
        if len(options.column) > 1:
            raise InputError(
                f"`column` names {format_list(options.column)}, but a sweep trades one market. "
                "Give `column` one name, or set `market_parameter` to trade them all."
            )
        column = table.find_column_index(options.column[0]) if options.column else find_close_column(table)
    except InputError as error:
        error.preview, error.sheet_names = table.preview, table.sheet_names
        raise
    name, notes = table.names[column], list(table.notes)
    table.validate_columns((name,))
    if len(table.names) > 1:
        notes.append(f"Took the prices from '{truncate_middle(name)}'.")
    window = resolve_date_slice(table.index, options, [])
    invalid_rows = np.flatnonzero(~(table.values[: window.start, column] > 0))
    window = slice(invalid_rows[-1] + 1 if len(invalid_rows) else 0, window.stop)
    if window.stop < len(table.index):
        notes.append(f"Left out the prices after {format_row_label(table.index, window.stop - 1)}.")
    close, index = table.values[window, column], table.index[window]
    if (missing_mask := np.isnan(close)).any():
        if options.missing != "drop_rows":
            consequence = f"keeps {(~missing_mask).sum():,} of {format_count(len(close), 'row')}"
            raise AmbiguousInputError(
                f"{format_count(missing_mask.sum(), 'price is', 'prices are')} missing, first at "
                f"{format_row_label(index, int(missing_mask.argmax()))}.",
                "missing",
                [ReadOptionChoice("drop_rows", "drop those rows", consequence)],
            )
        notes.append(f"Dropped {format_count(missing_mask.sum(), 'row')} with no price.")
    close, index = close[~missing_mask], index[~missing_mask]
    if not (valid_mask := np.isfinite(close) & (close > 0)).all():
        row = int(valid_mask.argmin())
        raise InputError(
            f"The price at {format_row_label(index, row)} is {close[row]:g}; expected a finite number above zero. "
            f"Correct it, and check that the column '{truncate_middle(name)}' holds prices and not returns."
        )
    if len(close) < 2:
        raise InputError(
            f"The column '{truncate_middle(name)}' has {format_count(len(close), 'price')}; expected at least two."
        )
    index = index if isinstance(index, pd.DatetimeIndex) else make_row_index(len(close))
    periods_per_year = resolve_periods_per_year(index, options.periods_per_year, notes)
    return Prices(as_readonly(close), index, periods_per_year, tuple(notes), name)


def _match_close_columns(table: ParsedTable) -> list[int]:
    """Return the columns that match the most preferred heading of a close, or none."""
    # A name may include the ticker: 'Close, SPY' or 'SPY.Close'.
    keys_by_column = [
        [headings.normalize_heading(token) for token in (name, *name.replace(".", ",").split(","))]
        for name in table.names
    ]
    for pattern in headings.CLOSE_PATTERNS:
        if matches := [index for index, keys in enumerate(keys_by_column) if headings.find_all_columns(keys, pattern)]:
            return matches
    return []


def find_close_columns(table: ParsedTable) -> list[int]:
    """Return the columns that are headed as a close or, if none is, every column."""
    return _match_close_columns(table) or list(range(len(table.names)))


def find_close_column(table: ParsedTable) -> int:
    """Return the index of the only column, or of the only close column. Raise `AmbiguousInputError` otherwise."""
    if len(columns := find_close_columns(table)) == 1:
        return columns[0]
    reason = "No column is headed Close."
    if _match_close_columns(table):
        reason = f"The table has several closes: {format_list(table.names[column] for column in columns)}."
    raise _build_close_ambiguity_error(table, columns, reason)


def _build_close_ambiguity_error(table: ParsedTable, columns: Sequence[int], reason: str) -> AmbiguousInputError:
    """Return an error that offers each of `columns` with valid, positive values as the close."""
    labels = table.preview_labels if table.preview_labels and table.parameters is None else table.names
    choices = []
    for column in columns[:_MAX_COLUMN_CHOICES]:
        prices = table.values[:, column][~np.isnan(table.values[:, column])]
        if len(prices) > 1 and (prices > 0).all() and table.names[column] not in table.column_errors:
            choices.append(
                ReadOptionChoice(
                    labels[column],
                    f"'{truncate_middle(labels[column])}' is the close",
                    f"from {prices[0]:g} to {prices[-1]:g}",
                )
            )
    if len(choices) == min(len(columns), _MAX_COLUMN_CHOICES):
        label = f"each of the {len(columns):,} columns is a market"
        choices.append(ReadOptionChoice("market", label, options={"market_parameter": "market"}))
    return AmbiguousInputError(f"{reason} Which column holds the prices to trade?", "column", choices)
