"""Detection of stacked tables or sheets that have the same columns and follow each other in time."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

import pandas as pd

from pbo_core.errors import InputError
from pbo_core.io.parsing.cells import Row
from pbo_core.io.parsing.dates import is_compact_date, is_date, parse_date_column
from pbo_core.io.parsing.numerals import is_number

_MAX_DATE_COLUMNS = 30


def is_same_header(row: Row, header_row: Row) -> bool:
    """Return whether `row` repeats `header_row`, ignoring case and empty cells at the end."""
    return "\0".join(row).rstrip("\0").lower() == "\0".join(header_row).rstrip("\0").lower()


def is_continuous_history(tables: Sequence[pd.DataFrame]) -> bool:
    """Return whether, in some date column, the periods of `tables` overlap by at most an endpoint."""
    for column in tables[0].columns[:_MAX_DATE_COLUMNS]:
        text = pd.concat([table[column] for table in tables], keys=range(len(tables)))
        text = text.dropna().astype("str").str.strip().str.removesuffix(".0")
        text = text[text.str.contains(r"\d")]
        if text.empty or not _is_date_cell(text.iloc[0]):
            continue
        for date_order in ("day_first", "month_first"):
            with suppress(InputError):
                dates = pd.Series(parse_date_column(text, date_order, []), text.index).groupby(level=0)
                periods = sorted(zip(dates.min(), dates.max(), strict=True))
                is_distinct = len(set(periods)) == len(tables)
                if is_distinct and all(earlier[1] <= later[0] for earlier, later in pairwise(periods)):
                    return True
    return False


def find_row_dates(rows: Iterable[Row]) -> tuple[str, ...]:
    """Return the first date of each row that also has a number, which excludes titles and export timestamps."""
    dates = []
    for row in rows:
        cells = [cell.strip().removesuffix(".0") for cell in row[:_MAX_DATE_COLUMNS]]
        date = next(filter(is_date, cells), None) or next(filter(_is_date_cell, cells), None)
        if date and any(is_number(cell) for cell in cells if cell != date):
            dates.append(date)
    return tuple(dates)


def _is_date_cell(cell: str) -> bool:
    is_unix_time = cell.isdigit() and len(cell) in (10, 13) and cell[0] == "1"
    return is_date(cell) or is_compact_date(cell) or is_unix_time
