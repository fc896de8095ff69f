"""The parser that turns CSV, TSV and other delimited text into `Cells`."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells, NoRowsError, Row, is_full_match
from pbo_core.io.parsing.dates import ISO_DATE_PATTERN, is_compact_date, is_date
from pbo_core.io.parsing.numerals import MISSING_VALUE_TOKENS, parse_numeric_cells
from pbo_core.io.parsing.numeric_csv import count_line_feeds, parse_numeric_csv
from pbo_core.io.parsing.table_bounds import (
    TableHeader,
    classify_cell,
    extract_first_table,
    find_missing_sentinels,
    find_table_header,
)
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import SUPPORTED_FORMATS_MESSAGE, wrap_parser_errors
from pbo_core.utils.files import decode_text
from pbo_core.utils.progress import run_with_progress
from pbo_core.utils.text import format_count

_SEPARATORS = ("\t", ";", "|", ",", " ")
_MAX_SMALL_FILE_BYTES = 2**22
"""The size above which parsing dominates header detection: such a file reports progress and skips the format cache."""
_FORMULA_ESCAPE_PATTERN = r"^'([=+@-])"


@dataclass(frozen=True, eq=False)
class _CachedFormat:
    """A parsed file with one header line, followed only by rows of a date and numbers."""

    header_bytes: bytes
    sample_row: Row
    cells: Cells


type FormatCache = dict[tuple[str, str | None, int | None], _CachedFormat]
"""The latest format for each (separator, `decimal`, `header_rows`).

The files of a directory usually share a format, and detecting it for each more than doubles the time to read them
(7 s against 3 s for 1,000 files of 2,520 rows).
"""


def parse_delimited_text(data: bytes, decimal: str | None, header_rows: int | None, format_cache: FormatCache) -> Cells:
    """Parse the first table in `data`, detecting the encoding, line endings and separator."""
    if not data.isascii() or b"\0" in data:  # ASCII is valid UTF-8, and transcoding it would double the time.
        try:
            data = decode_text(data).encode()
        except InputError:
            raise InputError(f"The file is in an unsupported binary format. {SUPPORTED_FORMATS_MESSAGE}") from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return parse_table_cells(data, _detect_separator(data, decimal), decimal, header_rows, format_cache)


def parse_table_cells(
    data: bytes, separator: str, decimal: str | None, header_rows: int | None, format_cache: FormatCache
) -> Cells:
    """Parse the first table in `data`, which is UTF-8 text with LF line endings."""
    key = (separator, decimal, header_rows)
    if key in format_cache and (cells := _parse_with_cached_format(data, separator, decimal, format_cache[key])):
        format_cache[key] = replace(format_cache[key], cells=cells)
        return cells
    rows, end_offsets = _read_first_rows(data, separator, header_rows or 0)
    _validate_has_data_rows(rows)
    header = find_table_header(rows, header_rows)
    notes = []
    if title_count := sum(map(any, header.title_rows)):
        notes.append(f"Skipped {format_count(title_count, 'line')} above the table.")
    if sentinels := find_missing_sentinels(header.title_rows):
        notes.append(f"Read {' and '.join(f'{sentinel:g}' for sentinel in sentinels)} as missing, as the file says.")
    sample_rows = rows[header.data_start_index :]
    offset = end_offsets[header.data_start_index - 1] if header.data_start_index else 0
    first_line = data.count(b"\n", 0, offset) + 1
    fast_result = None if sentinels else parse_numeric_csv(data, offset, separator, decimal, rows[-1])
    full_body, values = fast_result or (_parse_body(data, offset, separator, sample_rows, decimal), None)
    full_body.index = pd.RangeIndex(first_line, first_line + len(full_body))
    if b'"' in data:
        _validate_quotes_closed(full_body, separator)
    table = extract_first_table(full_body, header, notes)
    body = table.rows
    aligned_rows = [row + [""] * (body.shape[1] - len(row)) for row in _align_header_rows(header, sample_rows)]
    _validate_row_lengths(body, aligned_rows, header.anchor_column or 0)
    count_row_cells = None if fast_result else partial(_count_row_cells, data, offset, separator, first_line)
    cells = Cells(
        aligned_rows,
        body,
        tuple(notes),
        missing_sentinels=sentinels,
        is_point_ambiguous=separator == ";",
        parsed_values=values,
        totals_row=table.totals_row,
        count_row_cells=count_row_cells,
        continuation_rows=table.continuation_rows,
        skipped_rows={"other_table": table.unread_row_count} if table.unread_row_count else {},
        unread_dates=table.unread_dates,
    )
    if (
        header.data_start_index == 1
        and aligned_rows == header.header_rows
        and body is full_body
        and _is_dated_numeric_table(cells, sample_rows)
    ):
        format_cache[key] = _CachedFormat(data[:offset], sample_rows[0], cells)
    return cells


def _is_dated_numeric_table(cells: Cells, sample_rows: list[Row]) -> bool:
    date_heading, *value_headings = cells.headings
    has_headings = bool(value_headings) and all(value_headings) and date_heading != "#"
    return has_headings and cells.text_columns == [0] and all(classify_cell(row[0]) == "date" for row in sample_rows)


def _parse_with_cached_format(data: bytes, separator: str, decimal: str | None, cached: _CachedFormat) -> Cells | None:
    """Return the result of `parse_table_cells` without header detection.

    The result is None unless `data` differs from the cached file only in its numbers or its ISO dates.
    """
    offset, column_count = len(cached.header_bytes), len(cached.sample_row)
    if (
        not data.startswith(cached.header_bytes)
        or len(data) > _MAX_SMALL_FILE_BYTES
        or data.count(separator.encode(), offset) != (column_count - 1) * _count_lines(data, offset)
    ):
        return None
    try:
        body = _parse_body(data, offset, separator, [cached.sample_row], decimal)
    except InputError:
        return None
    first_line = int(cached.cells.body.index[0])
    body.index = pd.RangeIndex(first_line, first_line + len(body))
    count_row_cells = partial(_count_row_cells, data, offset, separator, first_line)
    cells = replace(cached.cells, body=body, parsed_values=None, count_row_cells=count_row_cells)
    if body.shape[1] != column_count or cells.text_columns != [0]:
        return None
    if np.isinf(values := parse_numeric_cells(cells, decimal, skip_columns=[0]).values).any():
        return None
    dates = body[0].array
    if dates.equals(cached.cells.body[0].array):
        return replace(cells, parsed_values=values)
    return replace(cells, parsed_values=values, time_axis_cache={}) if is_full_match(dates, ISO_DATE_PATTERN) else None


def _count_lines(data: bytes, offset: int) -> int:
    return count_line_feeds(memoryview(data)[offset:-1]) + (offset < len(data))


def _validate_has_data_rows(rows: list[Row]) -> None:
    """Raise `NoRowsError` if `rows` holds at most one row, of text only."""
    nonblank_rows = list(filter(any, rows))
    if len(nonblank_rows) <= 1 and all(
        classify_cell(cell) in ("text", "missing") for row in nonblank_rows for cell in row
    ):
        raise NoRowsError


def _count_row_cells(data: bytes, offset: int, separator: str, first_line: int) -> pd.Series:
    """Return the number of cells in each row from byte `offset`, indexed by line number."""
    with wrap_parser_errors("a table"):
        rows = csv.reader(io.StringIO(data[offset:].decode()), delimiter=separator, skipinitialspace=True)
        cell_counts = list(map(len, rows))
    return pd.Series(cell_counts, pd.RangeIndex(len(cell_counts)) + first_line)


def _detect_separator(data: bytes, decimal: str | None) -> str:
    """Return the separator that yields the largest fraction of dates and numbers in up to 16 evenly spaced lines.

    Scoring the cells, instead of counting characters, prevents a decimal comma from being selected.
    """
    offsets = {data.rfind(b"\n", 0, len(data) * step // 16) + 1 for step in range(16)}
    lines = [data[offset : offset + 400].partition(b"\n")[0].decode(errors="ignore") for offset in offsets]
    if _is_one_column_of_decimal_commas(lines, decimal):
        return ";"
    scores = [_score_separator(separator, lines) for separator in _SEPARATORS]
    return _SEPARATORS[scores.index(max(scores))] if max(scores) > len(lines) / 8 else ","


def _is_one_column_of_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """Return whether each line, such as 12,50, is one number. Raise `AmbiguousInputError` if `decimal` must decide."""
    comma_lines = [line for line in lines if "," in line]
    is_ambiguous = bool(comma_lines) and all(re.fullmatch(r"-?\d+,\d+(e-\d+)?%?", line) for line in comma_lines)
    if is_ambiguous and decimal is None:
        choices = (
            ReadOptionChoice("comma", "decimal comma", "gives 1 column"),
            ReadOptionChoice("point", "separator", "gives 2 columns"),
        )
        raise AmbiguousInputError(f"The line '{min(comma_lines)}' could be one number or two.", "decimal", choices)
    return is_ambiguous and decimal == "comma"


def _score_separator(separator: str, lines: list[str]) -> float:
    """Return the sum, over the `lines` that `separator` splits, of the fraction of cells that are not text."""
    rows = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines if separator in line
    )
    score = sum(_compute_value_fraction(row) for row in rows if len(row) > 1)
    # Spaces also separate words, and a date from its time, so a space must score twice as high to be selected.
    return score / 2 if separator == " " else score


def _compute_value_fraction(row: Row) -> float:
    """Return the fraction of cells that are not text. Each other separator inside a cell counts as one more cell."""
    value_count = sum(classify_cell(cell.strip()) != "text" for cell in row)
    return value_count / (len(row) + sum(map("".join(row).count, "\t;|")))


def _read_first_rows(data: bytes, separator: str, header_row_count: int) -> tuple[list[Row], list[int]]:
    """Return enough rows for header detection, padded to equal width, and the byte offset at which each ends."""
    stream = io.BytesIO(data)
    rows: list[Row] = []
    end_offsets = []
    with wrap_parser_errors("a table"):
        reader = csv.reader(map(bytes.decode, stream), delimiter=separator, skipinitialspace=True)
        for row in islice(reader, header_row_count + 200):
            rows.append(list(map(str.strip, row)))
            end_offsets.append(stream.tell())
            if len(rows) >= header_row_count + 30 and len(row) * len(rows) > 100_000:
                break
    if not rows:
        raise NoRowsError("The file is empty. Export it again.")
    if b"'" in data[: end_offsets[-1]]:
        rows = [[re.sub(_FORMULA_ESCAPE_PATTERN, r"\1", cell) for cell in row] for row in rows]
    column_count = max(map(len, rows))
    limits.validate_cell_count(_count_lines(data, end_offsets[-1]) + len(rows), column_count)
    return [row + [""] * (column_count - len(row)) for row in rows], end_offsets


def _parse_body(data: bytes, offset: int, separator: str, sample_rows: list[Row], decimal: str | None) -> pd.DataFrame:
    """Parse `data` from byte `offset` with pandas. Numbers remain text if the decimal mark may be a comma."""
    sample_width = len(sample_rows[0])
    label_columns = [
        column
        for column in range(min(sample_width, 30))
        if any(classify_cell(row[column]) == "text" for row in sample_rows)
    ]
    as_text = decimal == "comma" or (separator != "," and any("," in cell for cell in sample_rows[-1]))
    stream = io.BytesIO(data)
    read_csv = partial(_read_csv, stream, offset, separator, label_columns)

    def parse_stream() -> pd.DataFrame:
        column_count = sample_width
        with wrap_parser_errors("a table"):
            try:
                body = read_csv(column_count, as_text)
            except pd.errors.ParserError:
                # A later row is wider than the sample: it may belong to another table.
                cell_counts = [line.count(separator.encode()) + 1 for line in io.BytesIO(data)]
                column_count = max(column_count, *cell_counts)
                limits.validate_cell_count(len(cell_counts), column_count)
                body = read_csv(column_count, as_text)
            if not as_text and decimal is None and _is_decimal_point_ambiguous(body, data, separator):
                return read_csv(column_count, as_text=True)
            return body

    is_small = len(data) <= _MAX_SMALL_FILE_BYTES
    body = parse_stream() if is_small else run_with_progress(parse_stream, "Reading", lambda: stream.tell() / len(data))
    for column in label_columns if b"'" in data else ():
        body[column] = body[column].str.replace(_FORMULA_ESCAPE_PATTERN, r"\1", regex=True)
    return body


def _read_csv(
    stream: io.BytesIO, offset: int, separator: str, label_columns: list[int], column_count: int, as_text: bool
) -> pd.DataFrame:
    """Call `pd.read_csv` from byte `offset`, reading `label_columns` (or all columns, with `as_text`) as strings."""
    stream.seek(offset)
    # A candidate may be named NA, so a label column has no missing-value tokens.
    na_values = (
        {column: MISSING_VALUE_TOKENS for column in range(column_count) if column not in label_columns}
        if label_columns
        else MISSING_VALUE_TOKENS
    )
    read_stream: Callable[..., Any] = partial(
        pd.read_csv,
        stream,
        sep=separator,
        header=None,
        names=range(column_count),
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        na_values=na_values,
        keep_default_na=False,
    )
    body: pd.DataFrame = read_stream(dtype="str", na_filter=False) if as_text else read_stream()
    # pandas converts labels such as True or inf. Passing `dtype` in the first call would slow other files by a third.
    if not all(isinstance(body[column].dtype, pd.StringDtype) for column in label_columns):
        stream.seek(offset)
        body = read_stream(dtype=dict.fromkeys(label_columns, "str"))
    return body


def _is_decimal_point_ambiguous(body: pd.DataFrame, data: bytes, separator: str) -> bool:
    """Return whether a point that pandas parsed as a decimal mark could be a thousands separator."""
    dtype_kinds = np.array([dtype.kind for dtype in body.dtypes])
    if "f" not in dtype_kinds:
        return False
    can_contain_commas = (b'"' if separator == "," else b",") in data
    text_columns = np.flatnonzero((dtype_kinds == "O") & can_contain_commas)
    if any(body[column].drop_duplicates().astype("str").str.contains(r"\d,\d").any() for column in text_columns):
        return True
    if separator != ";":
        return False
    magnitudes = np.abs(body.iloc[:, np.flatnonzero(dtype_kinds == "f")[:50]].to_numpy())
    magnitudes = magnitudes[magnitudes != np.floor(magnitudes)]
    return not ((magnitudes < 1) | (magnitudes >= 1000) | (np.abs(magnitudes - magnitudes.round(3)) > 1e-9)).any()


def _align_header_rows(header: TableHeader, sample_rows: list[Row]) -> list[Row]:
    """Return the header rows, shifted by one column if they do not line up with the data.

    R's `write.table` omits the date column's heading, and NumPy's `savetxt` puts a # before the headings.
    """
    if len(header.header_rows) != 1 or not sample_rows:
        return header.header_rows
    (header_row,) = header.header_rows
    if header_row[0] == "#" and header_row[-1] and not any(row[-1] for row in sample_rows):
        return [[*header_row[1:], ""]]
    is_one_short = all(header_row[:-1]) and not header_row[-1] and all(row[-1] for row in sample_rows[-5:])
    if (
        is_one_short
        and (is_date(sample_rows[0][0]) or is_compact_date(sample_rows[0][0]))
        and not headings.is_heading_match(header_row[0], headings.DATE_PATTERN)
    ):
        return [["", *header_row[:-1]]]
    return header.header_rows


def _validate_quotes_closed(body: pd.DataFrame, separator: str) -> None:
    """Raise `InputError` if a cell contains whole rows, as happens between two unmatched quotes."""
    row_pattern = rf"\n[^\n]*\d{re.escape(separator)}-?\d"
    for column in body.select_dtypes(exclude="number"):
        if (multirow_mask := body[column].drop_duplicates().astype("str").str.contains(row_pattern)).any():
            raise InputError(f"A quote in row {multirow_mask.idxmax()} is not closed on its line. Remove or close it.")


def _validate_row_lengths(body: pd.DataFrame, header_rows: list[Row], anchor_column: int) -> None:
    """Raise `InputError` if a row has a number beyond the last heading.

    An extra separator shifts every later cell into the next candidate's column.
    """
    heading_count = max(
        (column + 1 for row in header_rows for column, cell in enumerate(row) if cell), default=body.shape[1]
    )
    if (first_extra_column := max(heading_count, anchor_column + 1)) >= body.shape[1] or body.empty:
        return
    extra_cells = body.iloc[:, first_extra_column:].astype("str").fillna("")
    overflow_mask = extra_cells.apply(lambda column: column.str.fullmatch(r"[^a-zA-Z]*\d\S*\s*")).any(axis=1)
    if overflow_mask.any() and not extra_cells.iloc[:50, 0].str.strip().map(is_compact_date).all():
        raise InputError(
            f"Row {overflow_mask.idxmax()} has more cells than the {format_count(heading_count, 'heading')} above it. "
            "Give every column a heading, and put quotes around numbers that contain the separator."
        )
