"""Functions that locate a table's header and last data row among titles, notes, totals and other tables."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Literal

import numpy as np
import pandas as pd

from pbo_core.errors import InputError
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Row, is_full_match
from pbo_core.io.parsing.continued_tables import find_row_dates, is_continuous_history, is_same_header
from pbo_core.io.parsing.dates import TEXT_DATE_PATTERN, is_compact_date, is_date
from pbo_core.io.parsing.numerals import is_missing_value, is_number
from pbo_core.utils.text import format_count, format_list

type CellType = Literal["missing", "date", "number", "text"]

_SUM_PATTERN = r"(grand)?totals?|sum"
_SUMMARY_PATTERN = rf"{_SUM_PATTERN}|subtotals?|mean|average|avg|median|std(ev)?|min|max|count|{headings.SCORE_PATTERN}"
_EDGE_COLUMN_COUNT = 30
"""The number of columns searched at an end of a wide row, where dates and labels are."""


@dataclass(frozen=True)
class TableHeader:
    header_rows: list[Row]
    data_start_index: int
    """The index of the first data row."""
    anchor_column: int | None
    """The column that every data row fills: its date, or else its first number. None if the header holds the dates."""
    title_rows: list[Row]


@dataclass(frozen=True, eq=False)
class TableBody:
    rows: pd.DataFrame
    totals_row: Row | None = None
    continuation_rows: tuple[int, ...] = ()
    """The source row of each later header whose table continues the first, and is included in `rows`."""
    unread_row_count: int = 0
    """The number of dated rows in later tables that do not continue the first."""
    unread_dates: tuple[str, ...] = ()


@lru_cache(maxsize=4096)
def classify_cell(cell: str) -> CellType:
    if is_missing_value(cell):
        return "missing"
    return "date" if is_date(cell) else "number" if is_number(cell) else "text"


def find_table_header(rows: list[Row], header_row_count: int | None) -> TableHeader:
    """Split a file's first `rows`, all of equal width, into titles, header and data.

    `header_row_count` is the number of rows above the data, or None to detect it.
    """
    if header_row_count is not None:
        return _build_explicit_header(rows, header_row_count)
    for index, row in enumerate(rows[:-1]):
        if _is_row_of_dates(row) and not _is_row_of_dates(rows[index + 1]):
            return TableHeader([row], index + 1, None, rows[:index])
    anchor_column, anchor_type = _find_anchor_column(rows)
    data_start = _find_data_start(rows, anchor_column, anchor_type)
    header_start = _find_header_start(rows, data_start)
    data_start = _find_header_end(rows, header_start, data_start, anchor_column)
    if header_start == data_start and anchor_type == "number":
        data_start += _count_parameter_rows(rows[data_start:])
    return TableHeader(list(filter(any, rows[header_start:data_start])), data_start, anchor_column, rows[:header_start])


def _build_explicit_header(rows: list[Row], data_start: int) -> TableHeader:
    if not any(map(any, rows[data_start:])):
        raise InputError(
            f"`header_rows` is {data_start:,}, but there is no data below row {data_start:,}. "
            "Lower `header_rows`, or unset it."
        )
    header_start = _find_header_start(rows, data_start)
    header_rows = list(filter(any, rows[header_start:data_start]))
    is_transposed = bool(header_rows) and _is_row_of_dates(header_rows[-1])
    anchor_column = None if is_transposed else _find_anchor_column(rows[data_start:])[0]
    return TableHeader(header_rows, data_start, anchor_column, rows[:header_start])


def find_missing_sentinels(title_rows: list[Row]) -> tuple[float, ...]:
    """Return the numbers in title sentences such as 'Missing values are shown as -999'."""
    lines = (line for line in map(" ".join, title_rows) if re.search(r"\bmissing\b", line, re.IGNORECASE))
    return tuple(float(match) for line in lines for match in re.findall(r"(?<!\w)-9\d+(?:\.\d+)?|\b9{3,}\b", line))


def extract_first_table(body: pd.DataFrame, header: TableHeader, notes: list[str]) -> TableBody:
    """Return the data rows of the first table in `body`, and of later ones with its header that continue it in time.

    Only blank rows, repeated headers, footers and later tables are removed. Any other invalid row remains, so that
    it raises an error later.
    """
    column = body[body.columns[-1 if header.anchor_column is None else header.anchor_column]]
    # Fast check for the common case of digits and punctuation only. A long table has few unique values.
    if is_full_match(column.unique(), r"[-+./: 0-9]*[0-9]"):
        return TableBody(body)
    anchor_cells = column.astype("str").fillna("").str.strip().str.lower()
    data_mask = anchor_cells.str.fullmatch(rf"{TEXT_DATE_PATTERN}|[^a-z]*\d[^a-z]*(e[+-]?\d+)?")
    if data_mask.all():
        return TableBody(body)
    # A title above a later header may be a date, such as "March 2025".
    title_lines = body.index[data_mask & anchor_cells.replace("", None).shift(-1).eq(_get_anchor_heading(header))]
    data_mask[[line for line in title_lines if body.shape[1] > 1 and _is_single_cell(body.loc[[line]])]] = False
    non_data = body[~data_mask].astype("str").fillna("")
    rows = {
        int(line): [cell.strip() for cell in row] for line, row in zip(non_data.index, non_data.to_numpy(), strict=True)
    }
    next_table_line, repeated_lines = _find_next_table(rows, header.header_rows, anchor_cells[data_mask])
    is_dated = is_date(anchor_cells.iloc[0]) or is_compact_date(anchor_cells.iloc[0])
    date_column = header.anchor_column if is_dated else None
    continuation_rows: tuple[int, ...] = ()
    unread_row_count = 0
    unread_dates: tuple[str, ...] = ()
    if next_table_line is not None:
        continuation_rows, separator_lines, end_line = _find_continuations(body, rows, header, next_table_line)
        if continuation_rows:
            notes.append(
                f"{len(continuation_rows) + 1:,} tables have the same columns and follow each other in time, "
                "so they are one history."
            )
        if end_line is not None:
            unread_cells = anchor_cells.loc[end_line:][data_mask.loc[end_line:]]
            unread_row_count = sum(is_date(cell) or is_compact_date(cell) or not is_dated for cell in unread_cells)
            unread_rows = body.loc[end_line:].iloc[:, :_EDGE_COLUMN_COUNT].astype("str").fillna("")
            unread_dates = find_row_dates(unread_rows.to_numpy().tolist())
            body = body.loc[: end_line - 1]
            notes.append(
                f"Read the first {'tables' if continuation_rows else 'table'} only. Another begins in row {end_line:,}."
            )
        body = body.drop(index=separator_lines, errors="ignore")
    footer_lines = list(takewhile(lambda line: line in rows and _is_footer(rows[line], date_column), body.index[::-1]))
    if labels := [_get_row_label(rows[line]) for line in footer_lines[::-1] if any(rows[line])]:
        notes.append(f"Left out {format_count(len(labels), 'row')} below the data: {format_list(labels)}.")
    # A last table whose dates are in another column has text in `date_column`, like a footer.
    footer_dates = find_row_dates(
        rows[line]
        for line in footer_lines
        if not headings.is_heading_match(_get_row_label(rows[line]), _SUMMARY_PATTERN)
    )
    skipped_lines = [line for line, row in rows.items() if not any(row)] + repeated_lines
    if skipped_count := len(set(skipped_lines).intersection(body.index).difference(footer_lines)):
        notes.append(f"Skipped {format_count(skipped_count, 'row')} with no data, blank or repeating the header.")
    totals_rows = (
        rows[line] for line in footer_lines if headings.is_heading_match(_get_row_label(rows[line]), _SUM_PATTERN)
    )
    return TableBody(
        body.drop(index=skipped_lines + footer_lines, errors="ignore"),
        None if continuation_rows else next(totals_rows, None),
        continuation_rows,
        max(unread_row_count, len(unread_dates)) + len(footer_dates),
        unread_dates + footer_dates,
    )


def _find_continuations(
    body: pd.DataFrame, non_data_rows: dict[int, Row], header: TableHeader, next_table_line: int
) -> tuple[tuple[int, ...], list[int], int | None]:
    """Return the header lines of the tables that continue the first, the lines between them, and where they end.

    The end is the line at which a table that is not read begins, or None.
    """
    header_lines = [
        line
        for line, row in non_data_rows.items()
        if line >= next_table_line and header.header_rows and is_same_header(row, header.header_rows[0])
    ]
    if not header_lines or header.anchor_column is None:
        return (), [], next_table_line
    anchor_column = header.anchor_column

    def is_separator(line: int) -> bool:
        return line in non_data_rows and _is_footer(non_data_rows[line], anchor_column)

    separator_lines: list[int] = []
    tables, end_line = [], None
    for header_line, next_header_line in pairwise([None, *header_lines, int(body.index[-1]) + 1]):
        start = body.index[0] if header_line is None else header_line + len(header.header_rows)
        lines = body.index[(body.index >= start) & (body.index < next_header_line)]
        data_lines = lines[: len(lines) - len(list(takewhile(is_separator, lines[::-1])))]
        line_rows = {line: non_data_rows[line] for line in data_lines if line in non_data_rows}
        end_line = _find_next_table(line_rows, header.header_rows, body.loc[data_lines, anchor_column])[0]
        separator_lines += range(header_line or start, start)
        data_lines = data_lines if end_line is None else data_lines[data_lines < end_line]
        if len(data_lines := data_lines.difference(list(line_rows))):
            tables.append((header_line, body.loc[data_lines]))
        if end_line is not None:
            break
        separator_lines += list(takewhile(is_separator, lines[::-1]))
    if len(tables) < 2 or not is_continuous_history([table for _, table in tables]):
        return (), [], next_table_line
    for (_, earlier), (_, later) in pairwise(tables):
        if earlier.iloc[-1].equals(later.iloc[0]):  # A table of levels may open with the last row of the one before.
            separator_lines.append(later.index[0])
    continuation_rows = tuple(line for line, _ in tables if line is not None)
    return continuation_rows, separator_lines, end_line


def _get_anchor_heading(header: TableHeader) -> str:
    if not header.header_rows or header.anchor_column is None:
        return ""
    return header.header_rows[0][header.anchor_column].lower()


def _is_single_cell(row: pd.DataFrame) -> bool:
    return bool(row.iloc[0].dropna().astype("str").str.strip().ne("").sum() <= 1)


def _get_row_label(row: Row) -> str:
    return next(filter(None, row), "")


def _is_row_of_dates(row: Row) -> bool:
    """Return whether `row` is the header of a transposed table: mostly unique dates, but not in the first cell."""
    if len(row) < 3 or classify_cell(row[0]) == "date":
        return False
    cells = [cell for cell in row[: 2 * _EDGE_COLUMN_COUNT] if cell]
    dates = [cell for cell in cells if is_date(cell) or is_compact_date(cell)]
    return len(set(dates)) == len(dates) >= max(3, len(cells) / 2)


def _find_anchor_column(rows: list[Row]) -> tuple[int, str]:
    """Return the column that best identifies data rows, and its cell type in those rows: "date" or "number"."""
    sample_rows, width = list(filter(any, rows))[-40:], len(rows[0])
    columns = [column for column in range(width) if min(column, width - column) < _EDGE_COLUMN_COUNT]
    counts: Counter[tuple[int, str]] = Counter(
        (column, classify_cell(row[column])) for column in columns for row in sample_rows
    )
    anchors = [(column, cell_type) for cell_type in ("date", "number") for column in columns]
    max_count = max(counts[anchor] for anchor in anchors)
    if max_count == 0:
        raise InputError(
            "The file has no rows of numbers; expected one row for each period and one column for each candidate."
        )
    return next(anchor for anchor in anchors if counts[anchor] > max_count / 3)


def _find_data_start(rows: list[Row], anchor_column: int, anchor_type: str) -> int:
    """Return the index of the first row, after any export metadata, with a cell of `anchor_type` in `anchor_column`."""
    matches = [index for index, row in enumerate(rows) if classify_cell(row[anchor_column]) == anchor_type]
    # Metadata such as 'Created, 2024-01-31' may match too, but then a header row follows it.
    for index in range(matches[0] + 1, matches[len(matches) // 2]):
        if classify_cell(rows[index - 1][0]) not in ("text", "missing"):
            break
        if classify_cell(rows[index][anchor_column]) == "text" and "number" not in map(
            classify_cell, rows[index][:_EDGE_COLUMN_COUNT]
        ):
            return next(match for match in matches if match > index)
    return matches[0]


def _find_header_start(rows: list[Row], data_start: int) -> int:
    """Return the index of the first header row, which follows a blank row or a title (text in the first cell only)."""
    header_start = next((index for index in reversed(range(data_start)) if any(rows[index])), data_start)
    while header_start > 0 and any(rows[header_start - 1][1:]):
        header_start -= 1
    is_title = sum(map(bool, rows[data_start])) > 1 and not any(any(row[1:]) for row in rows[header_start:data_start])
    return data_start if is_title else header_start


def _find_header_end(rows: list[Row], header_start: int, data_start: int, anchor_column: int) -> int:
    """Return `data_start`, or the index of an earlier data row whose anchor cell is blank or invalid.

    A row of parameters (window, 5, 10) also has numbers and no valid anchor, but belongs to the header.
    """
    has_index_column = is_date(rows[data_start][anchor_column]) or rows[data_start][anchor_column] in ("0", "1")
    for index in range(header_start + 1, data_start):
        row, previous_row = rows[index], rows[index - 1]
        cell_types = {
            classify_cell(cell)
            for column, cell in enumerate(row[:_EDGE_COLUMN_COUNT])
            if cell and column != anchor_column
        }
        if not cell_types or not cell_types <= {"number", "missing"}:
            continue
        names = [cell for column, cell in enumerate(previous_row) if cell and column != anchor_column]
        is_below_names = len(set(names)) == len(names) > 0 and classify_cell(names[0]) == "text"
        has_parameter_title = (
            has_index_column
            and previous_row[anchor_column]
            and row[anchor_column].replace(" ", "_").isidentifier()
            and not is_missing_value(row[anchor_column])
        )
        if headings.is_heading_match(previous_row[anchor_column], f"{headings.STRICT_DATE_PATTERN}|block") or (
            is_below_names and not has_parameter_title
        ):
            return index
    return data_start


def _count_parameter_rows(rows: list[Row]) -> int:
    """Return the number of numeric rows, such as 5, 10, 20, that are the header of a table with no text header."""
    text = pd.DataFrame([row[:_EDGE_COLUMN_COUNT] for row in rows[:40]])
    numbers = text.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all").fillna(0).to_numpy(np.float64)
    for row_count in range(min(6, len(numbers) // 2), 0, -1):
        header, data = numbers[:row_count], numbers[row_count:]
        if header.shape[1] < 2 or not np.isfinite(numbers).all() or np.unique(header, axis=1).shape != header.shape:
            continue
        if 0 < np.abs(data).max() < np.median(header, axis=1).min() / 5 and (header >= 0).all():
            return row_count
        is_integer_sequence = (
            row_count == 1 and (header % 1 == 0).all() and header[0, 0] >= 0 and (np.diff(header) > 0).all()
        )
        if is_integer_sequence and (data % 1 != 0).mean() > 0.3 and (header[0, 0] <= 1 or (data < 0).any()):
            return 1
    return 0


def _find_next_table(
    non_data_rows: dict[int, Row], header_rows: list[Row], anchor_cells: pd.Series
) -> tuple[int | None, list[int]]:
    """Return the line where a second table begins (or None), and the earlier lines that only repeat the header.

    `non_data_rows` and `anchor_cells`, which covers the data rows, are both indexed by line number.
    """
    repeated_lines: list[int] = []
    for line, row in non_data_rows.items():
        if anchor_cells.empty or not anchor_cells.index[0] < line < anchor_cells.index[-1] or not any(row):
            continue
        counts = Counter(map(classify_cell, row[:_EDGE_COLUMN_COUNT]))
        is_repeat = any(row[: len(header_row)] == header_row for header_row in header_rows)
        is_header = is_repeat or (counts["text"] >= min(2, len(row) - 1) and not (counts["number"] or counts["date"]))
        if not is_header or any(cell.startswith("#") for cell in row):
            continue
        is_separated = line - 1 in non_data_rows and line - 1 not in repeated_lines
        if is_repeat and not is_separated and anchor_cells.loc[line:].iloc[0] not in anchor_cells.loc[:line].to_numpy():
            repeated_lines.append(line)
        elif is_repeat or is_separated or headings.is_heading_match(row[0], headings.DATE_PATTERN):
            return line, repeated_lines
    return None, repeated_lines


def _is_footer(row: Row, date_column: int | None) -> bool:
    """Return whether `row` is a note or a summary row.

    Any text in `date_column` marks a summary row. Without dates, only a label in `_SUMMARY_PATTERN` does.
    """
    if headings.is_heading_match(_get_row_label(row), _SUMMARY_PATTERN):
        return True
    if date_column is None:
        return classify_cell(row[0]) != "number" and not any(row[1:]) and not row[0].startswith("#")
    is_text = re.fullmatch(r"[^\W\d]\D*", row[date_column]) and not is_missing_value(row[date_column])
    return bool(is_text) or "number" not in map(classify_cell, row)
