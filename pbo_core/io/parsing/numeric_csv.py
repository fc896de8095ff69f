"""A multithreaded fast path for the most common large CSV: one date column followed only by decimal numbers.

pandas converts one column at a time, which takes two to three times as long for a wide table (10 s against 4 s for
2,520 rows by 10,000 columns on two cores).
"""

import re
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pbo_core.io.parsing.dates import is_date
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.parallel import parallel_map

_CHUNK_BYTES = 2**20
_LINE_FEED = ord("\n")
# Integers other than 0 do not match: such a column may hold dates or names, whose text must be preserved.
_DECIMAL_REGEXES = {
    decimal_mark: re.compile(rf"0|-?\d+([{decimal_mark}]\d+|([{decimal_mark}]\d+)?[eE][+-]?\d+)")
    for decimal_mark in ".,"
}
_UNAMBIGUOUS_DECIMAL_COMMA_REGEX = re.compile(r"-?0,\d+|-?\d+,(\d\d?|\d{4,})")


def count_line_feeds(data: memoryview) -> int:
    """Return the number of line feeds in `data`, several times faster than `bytes.count`."""
    chunks = (
        np.frombuffer(data[start : start + _CHUNK_BYTES], np.uint8) for start in range(0, len(data), _CHUNK_BYTES)
    )
    return sum(int(np.count_nonzero(chunk == _LINE_FEED)) for chunk in chunks)


def _detect_decimal_mark(separator: str, decimal: str | None, cells: list[str]) -> str | None:
    """Return "." or ",", or None if the `cells` of one row do not determine the decimal mark."""
    if separator == ";":
        return "," if decimal != "point" and any(map(_UNAMBIGUOUS_DECIMAL_COMMA_REGEX.fullmatch, cells)) else None
    return "." if separator in ",\t|" and decimal != "comma" else None


def _find_cell_bounds(lines: memoryview, separator: str, row_count: int, column_count: int) -> IntArray:
    """Return each cell's start and stop, with shape (row_count, column_count, 2), or raise `ArrowInvalid`."""
    characters = np.frombuffer(lines, np.uint8)
    is_delimiter = characters == ord(separator)
    is_delimiter |= characters == _LINE_FEED
    positions = np.flatnonzero(is_delimiter)
    row_ends = positions[column_count - 1 :: column_count]
    if len(positions) + 1 != row_count * column_count or (characters[row_ends] != _LINE_FEED).any():
        raise pa.ArrowInvalid(f"A row has a different number of cells than the expected {column_count}.")
    bounds = np.empty(2 * len(positions) + 2, np.int64)
    bounds[0], bounds[1:-1:2], bounds[2::2], bounds[-1] = 0, positions, positions + 1, len(characters)
    return bounds.reshape(row_count, column_count, 2)


def _view_cells(text: bytes | memoryview, bounds: IntArray, skipped_column_count: int = 0) -> pa.Array:
    """Return an array whose even elements are the cells of `text` within `bounds`, or null in the skipped columns.

    The odd elements are the text between the cells, and are null, so that nothing is copied.
    """
    is_valid = np.zeros(bounds.shape, bool)
    is_valid[:, skipped_column_count:, 0] = True
    buffers = map(pa.py_buffer, (bounds.ravel(), text, np.packbits(is_valid, bitorder="little")))
    return pa.LargeStringArray.from_buffers(bounds.size - 1, *buffers)


def _cast_to_floats(cells: pa.Array, decimal_mark: str) -> FloatArray:
    """Return the number in each of `cells`. The value for a null is undefined."""
    if decimal_mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            raise pa.ArrowInvalid("A cell contains '.'; expected decimal commas without thousands separators.")
        cells = pc.replace_substring(cells, ",", ".")
    return np.frombuffer(cells.cast(pa.float64()).buffers()[1], np.float64, len(cells))


def parse_numeric_csv(
    data: bytes, offset: int, separator: str, decimal: str | None, sample_row: list[str]
) -> tuple[pd.DataFrame, FloatArray] | None:
    """Parse `data` from byte `offset`, or return None unless every row is a date and numbers, like `sample_row`.

    The result is the table body, and its values with shape (rows, columns) and NaN in the date column.
    """
    decimal_mark = _detect_decimal_mark(separator, decimal, sample_row[1:])
    if (
        decimal_mark is None
        or not is_date(sample_row[0])
        or not all(map(_DECIMAL_REGEXES[decimal_mark].fullmatch, sample_row[1:] or [""]))
    ):
        return None
    offsets = [offset]
    while offsets[-1] < len(data):
        offsets.append(data.find(b"\n", offsets[-1] + _CHUNK_BYTES) + 1 or len(data))
    chunks = [memoryview(data)[start : stop - (data[stop - 1] == _LINE_FEED)] for start, stop in pairwise(offsets)]
    line_counts = [count_line_feeds(chunk) + 1 for chunk in chunks]
    row_starts, column_count = [0, *accumulate(line_counts)], len(sample_row)
    values, date_bounds = np.empty((row_starts[-1], column_count)), np.empty((row_starts[-1], 1, 2), np.int64)

    def parse_chunk(index: int) -> None:
        rows = slice(row_starts[index], row_starts[index + 1])
        bounds = _find_cell_bounds(chunks[index], separator, line_counts[index], column_count)
        numbers = _cast_to_floats(_view_cells(chunks[index], bounds, skipped_column_count=1), decimal_mark)
        values[rows] = numbers[::2].reshape(-1, column_count)
        values[rows, 0], date_bounds[rows] = np.nan, bounds[:, :1] + offsets[index]

    try:
        parallel_map(parse_chunk, range(len(chunks)), "Reading")
    except pa.ArrowInvalid:
        return None
    dates = _view_cells(data, date_bounds).drop_null().to_pandas()
    if dates.str.contains('"', regex=False).any():
        return None
    body = pd.DataFrame(values[:, 1:], columns=range(1, column_count), copy=False)
    body.insert(0, 0, dates)
    return body, values
