"""Detection of non-numeric cells and of rows with too few cells."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from pbo_core.errors import InputError
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.numerals import find_currencies, find_heading_currency, format_currency_error
from pbo_core.returns import format_row_label
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import truncate_middle


def mask_invalid_cells(
    cells: Cells,
    values: FloatArray,
    names: tuple[str, ...],
    index: pd.Index,
    locate_cell: Callable[[int, int], tuple[int, int]],
) -> dict[str, str]:
    """Replace infinite `values` with NaN in place, and return an error message for each affected candidate.

    Infinity stands for a cell that did not parse. `locate_cell` maps (row, candidate) to (row, column) of `cells.body`.
    """
    is_invalid = np.isinf(values)
    errors = {}
    for candidate in np.flatnonzero(is_invalid.any(axis=0)).tolist():
        row = int(is_invalid[:, candidate].argmax())
        source_row, source_column = locate_cell(row, candidate)
        date_suffix = f" ({format_row_label(index, row)})" if isinstance(index, pd.DatetimeIndex) else ""
        errors[names[candidate]] = format_invalid_number_error(
            str(cells.body[source_column].iloc[source_row]),
            f"row {cells.body.index[source_row]}{date_suffix}",
            names[candidate],
        )
    if errors:
        values[is_invalid] = np.nan
    return errors


def format_invalid_number_error(cell: str, row_label: str, column_name: str) -> str:
    return (
        f"In {row_label}, column '{truncate_middle(column_name)}' holds '{truncate_middle(cell.strip())}'; "
        "expected a finite number in the same format as the other cells. "
        "Correct it, empty the cell, or leave the column out with `exclude`."
    )


def find_currency_error(cells: Cells, columns: Iterable[int]) -> str:
    """Return the error message for the first of `columns` with amounts in several currencies, or ""."""
    text_columns = sorted(set(columns) & set(cells.text_columns))
    if not text_columns:
        return ""
    # One pass over all columns is enough for the usual table, which has at most one currency.
    if len(find_currencies(pd.concat([cells.body[column].astype("str") for column in text_columns]).dropna())) < 2:
        return ""
    messages = (format_currency_error(find_currencies(cells.get_column_text(column))) for column in text_columns)
    return next(filter(None, messages), "")


def find_column_currencies(cells: Cells, columns: Sequence[int], names: Sequence[str]) -> dict[str, str]:
    """Return the currency of each of `columns` that states one in its cells or else its heading, by its name."""
    text_columns = sorted(set(columns) & set(cells.text_columns))
    currencies = {column: find_heading_currency(cells.headings[column]) for column in columns}
    if text_columns:
        amounts = cells.body[text_columns].astype("str").to_numpy(object, na_value="").T
        find_currency = cache(lambda unit: min(find_currencies(pd.Series([unit], dtype="str")), default=None))
        for column, column_amounts in zip(text_columns, amounts, strict=True):
            # A zero is often written without its unit.
            amount = next((amount for amount in column_amounts if re.search("[1-9]", amount)), "")
            currencies[column] = find_currency(re.sub(r"[\d.,]", "", amount)) or currencies[column]
    return {name: currency for name, currency in zip(names, currencies.values(), strict=True) if currency}


def validate_row_widths(cells: Cells, values: FloatArray) -> None:
    """Raise `InputError` if a row of a text file has fewer cells than the complete rows.

    A lost cell shifts the rest of its row to the left, which looks like a missing value in the last column.
    """
    if cells.count_row_cells is None or not np.isfinite(values).any():
        return
    last_numeric_column = np.flatnonzero(np.isfinite(values).any(axis=0))[-1]
    if not (is_missing := np.isnan(values[:, last_numeric_column])).any():
        return
    widths = cells.count_row_cells().reindex(cells.body.index).to_numpy()
    expected_width = np.nanmin(widths[~is_missing])
    short_rows = np.flatnonzero(is_missing & (widths < expected_width) & np.isfinite(values).any(axis=1))
    # Some programs omit trailing empty cells, before the last candidate starts or after it ends.
    is_leading_or_trailing_block = (
        len(short_rows) > 1
        and short_rows[-1] - short_rows[0] == len(short_rows) - 1
        and (short_rows[0] == 0 or is_missing[short_rows[0] :].all())
    )
    if len(short_rows) and not is_leading_or_trailing_block:
        raise InputError(
            f"Row {cells.body.index[short_rows[0]]} has {widths[short_rows[0]]:.0f} cells where the others have "
            f"{expected_width:.0f}, so its numbers may have shifted. Restore the missing cell, or insert an empty one."
        )
