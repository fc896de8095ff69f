"""`ParsedTable`: the periods-by-candidates matrix of a source, before conversion to returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import Layout, ValueKind
from pbo_core.errors import InputError, TablePreview
from pbo_core.io.layouts.reconciliation import ReconciliationResult
from pbo_core.io.layouts.unused_columns import UnusedColumns
from pbo_core.io.parsing.cells import MAX_PREVIEW_ROWS
from pbo_core.io.parsing.headings import MAX_RUN_COLUMNS
from pbo_core.io.parsing.names import resolve_column_reference
from pbo_core.returns import Returns, SkipReason, TradeSummary, format_row_label
from pbo_core.utils.arrays import FloatArray, as_c_contiguous
from pbo_core.utils.text import format_count, format_list, truncate_middle


class RepeatedDateError(InputError):
    """A candidate has two rows for one date, as in a list of trades."""


@dataclass(frozen=True, eq=False, repr=False)
class ParsedTable:
    """A source's numbers before missing-value handling and unit conversion."""

    values: FloatArray
    """Shape (rows, columns), oldest row first, with NaN for missing cells."""
    names: tuple[str, ...]
    index: pd.Index
    """Ascending dates, or row numbers from 1."""
    parameters: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()
    sheet_names: tuple[str, ...] = ()
    percent_cell_columns: frozenset[str] = frozenset()
    """The columns whose cells have a percent sign."""
    percent_heading_columns: frozenset[str] = frozenset()
    column_errors: Mapping[str, str] = field(default_factory=dict)
    """The error message for each column with a non-numeric cell, raised only if the column is used."""
    ignored_columns: tuple[str, ...] = ()
    """The headings of the source columns that are not in `values`."""
    kind: ValueKind | None = None
    """The kind of the values, if the layout determines it."""
    interpretation: str | None = None
    trade_summaries: tuple[TradeSummary, ...] = ()
    """One entry for each list of trades that was summed by day."""
    source_returns: Returns | None = None
    """The `Returns` that this table was made from, if any."""
    layout: Layout = "wide"
    preview_labels: tuple[str, ...] = ()
    """The label of each column in `source_preview`, for the wide layout."""
    source_preview: TablePreview | None = None
    capital: float | None = None
    optimizer: str | None = None
    """The optimizer that chose the columns, if the source is its results file."""
    reconciliations: tuple[tuple[str, ReconciliationResult], ...] = ()
    """Column names, each with its comparison against a total reported in its file."""
    file_boundary_dates: tuple[pd.Timestamp, ...] = ()
    """The last date of each file that another file continues. An equity curve may restart after such a date."""
    missing_data_warning: str = ""
    """The reason why missing cells may be an artifact of the layout. If set, none is trimmed as warm-up."""
    cash_flows: Mapping[str, pd.Series] = field(default_factory=dict)
    """The net deposits by row label, for each column of equity that includes some."""
    skipped_rows: Mapping[SkipReason, int] = field(default_factory=dict)
    unread_dates: tuple[str, ...] = ()
    """The date, as written, of each row of numbers in the tables and sheets that were not read."""
    group_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The values of each column of unknown role that splits a trade list into a few groups, by column label."""
    unused_columns: UnusedColumns = field(default_factory=dict)
    currencies: Mapping[str, str] = field(default_factory=dict)
    """The currency of each column whose cells or heading state one."""
    unit_error: str = ""
    """The reason why the values mix units or signs. It is raised when the table is converted to returns."""
    is_borrowed: bool = False
    """Whether `values` is a view of the caller's array."""

    def __repr__(self) -> str:
        return f"<ParsedTable: {format_count(len(self.index), 'row')} × {format_count(len(self.names), 'column')}>"

    @property
    def frame(self) -> pd.DataFrame:
        """A labeled copy of `values`."""
        return pd.DataFrame(self.values, index=self.index, columns=list(self.names), copy=True)

    @property
    def preview(self) -> TablePreview | None:
        """The first rows of the first file, or None if it has no columns to select, as in a platform's JSON."""
        if self.source_preview is not None or self.layout != "wide" or self.source_returns is not None:
            return self.source_preview
        rows = tuple(tuple(map(str, row)) for row in self.values[:MAX_PREVIEW_ROWS, :MAX_RUN_COLUMNS].tolist())
        return TablePreview(self.names[:MAX_RUN_COLUMNS], rows, 1)

    def find_column_index(self, name: str) -> int:
        """Return the index of the column with this name, or with this heading or number in the preview."""
        if name in self.names or self.source_preview is None or not self.preview_labels:
            return resolve_column_reference(name, self.names)
        label = self.source_preview.columns[resolve_column_reference(name, self.source_preview.columns)]
        if label not in self.preview_labels:
            raise InputError(
                f"The column '{truncate_middle(label)}' is not a column of results. "
                f"Choose one with numbers: {format_list(self.preview_labels)}."
            )
        return self.preview_labels.index(label)

    def with_notes(self, *notes: str) -> Self:
        """Return a copy with `notes` appended, without duplicates."""
        return replace(self, notes=tuple(dict.fromkeys((*self.notes, *notes))))

    def validate_columns(self, names: tuple[str, ...]) -> None:
        """Raise `InputError` for the first of `names` that has a non-numeric cell."""
        for name in names if self.column_errors else ():
            if name in self.column_errors:
                raise InputError(self.column_errors[name])

    def sort_by_date(self) -> Self:
        """Return the table in ascending date order, or raise `RepeatedDateError` if a date is duplicated."""
        index = self.index
        if not index.is_unique:
            duplicate_mask = index.duplicated()
            raise RepeatedDateError(
                f"The date {format_row_label(index, int(duplicate_mask.argmax()))} is repeated, in "
                f"{format_count(duplicate_mask.sum(), 'row')} in all. "
                "Keep one row for each date, or add the time of day or a column that names the candidate."
            )
        if index.is_monotonic_increasing:
            return self
        order = np.argsort(index)
        note = (
            "Reversed the rows, which ran newest first."
            if index.is_monotonic_decreasing
            else "Sorted the rows by date."
        )
        return replace(self, values=as_c_contiguous(self.values)[order], index=index[order]).with_notes(note)


def make_row_index(row_count: int) -> pd.Index:
    return pd.RangeIndex(1, row_count + 1)
