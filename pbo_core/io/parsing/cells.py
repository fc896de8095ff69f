"""`Cells`: a table's header rows and body, before its layout is detected."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pbo_core.errors import InputError, TablePreview
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.names import deduplicate_names, resolve_column_reference
from pbo_core.returns import SkipReason
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import truncate_middle

Row = list[str]
MAX_PREVIEW_ROWS = 8


class NoRowsError(InputError):
    """A table with no data rows. Among lists of trades, such a file is a run with no trades."""

    def __init__(
        self, message: str = "The table has no rows of data; expected one row for each period or trade."
    ) -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Cells:
    header_rows: list[Row]
    """Zero or more rows of headings, each as wide as `body`."""
    body: pd.DataFrame
    """Numeric, date or text columns labeled from 0, indexed by row number in the source."""
    notes: tuple[str, ...] = ()
    missing_sentinels: tuple[float, ...] = ()
    """The numbers that the file declares as missing-value markers."""
    is_point_ambiguous: bool = False
    """Whether the point in 1.234 could be a thousands separator, as in a semicolon-separated file."""
    parsed_values: FloatArray | None = None
    """`body` as floats with NaN for the dates in column 0, if the parser has already converted it."""
    totals_row: Row | None = None
    """The row of totals below the data, if any."""
    count_row_cells: Callable[[], pd.Series] | None = None
    """For a text file, a function that returns the cell count of each source row by parsing the file again."""
    continuation_rows: tuple[int, ...] = ()
    """The source row at which each later table begins, if `body` joins several that follow each other in time."""
    skipped_rows: Mapping[SkipReason, int] = field(default_factory=dict)
    unread_dates: tuple[str, ...] = ()
    """The date, as written, of each row of numbers in the tables and sheets that were not read."""
    time_axis_cache: dict[tuple[str | None, ...], Any] = field(default_factory=dict)
    """The time axis of column 0, keyed by parsing options. Files with the same header and dates share one cache."""

    @cached_property
    def headings(self) -> list[str]:
        """One heading per column: the header row with the most distinct values, with blanks filled from the others."""
        if not self.header_rows:
            return [""] * self.body.shape[1]
        primary_row = max(reversed(self.header_rows), key=lambda row: len(set(row) - {""}))
        merged_row = [
            next(filter(None, column), "") for column in zip(primary_row, *self.header_rows[::-1], strict=True)
        ]
        last_row = self.header_rows[-1]
        if last_row is not primary_row and headings.is_heading_match(last_row[0], headings.DATE_PATTERN):
            merged_row[0] = last_row[0]  # Below rows of parameters, the date heading has a separate row.
        return merged_row

    @cached_property
    def heading_keys(self) -> list[str]:
        """The normalized headings."""
        return [headings.normalize_heading(heading) for heading in self.headings]

    @cached_property
    def text_columns(self) -> list[int]:
        """The indices of the columns with a non-numeric dtype."""
        return [column for column, dtype in enumerate(self.body.dtypes) if dtype.kind not in "fiu"]

    @cached_property
    def column_labels(self) -> tuple[str, ...]:
        """A unique name for each column."""
        return deduplicate_names(self.headings, [])

    @cached_property
    def preview(self) -> TablePreview:
        first_rows = self.body.iloc[:MAX_PREVIEW_ROWS, : headings.MAX_RUN_COLUMNS]
        rows = tuple(tuple(map(_format_preview_cell, row)) for row in first_rows.to_numpy(object))
        return TablePreview(
            self.column_labels[: headings.MAX_RUN_COLUMNS], rows, int(self.body.index[0]) if rows else 1
        )

    def find_column_index(self, name: str) -> int:
        return resolve_column_reference(name, self.column_labels)

    def get_column_name(self, column: int) -> str:
        return self.headings[column] or f"column {column + 1}"

    def get_column_text(self, column: int, max_rows: int | None = None) -> pd.Series:
        """Return a column as stripped strings, with "" for missing cells."""
        return self.body[column].iloc[:max_rows].astype("str").fillna("").str.strip()


def is_full_match(cells: Any, pattern: str) -> bool:
    """Return whether `cells` is a string array in which every element matches `pattern`.

    This calls Arrow directly, because the overhead of pandas' string methods exceeds the time to parse a small file.
    """
    if not isinstance(cells.dtype, pd.StringDtype):
        return False
    return bool(pc.all(pc.match_substring_regex(pa.array(cells), f"^(?:{pattern})$"), skip_nulls=False).as_py())


def _format_preview_cell(cell: Any) -> str:
    if isinstance(cell, float) and not pd.isna(cell):
        return str(cell).removesuffix(".0")
    return "" if pd.isna(cell) is True else truncate_middle(str(cell).strip().removesuffix(" 00:00:00"))
