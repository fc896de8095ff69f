"""Conversion of DataFrames and arrays: directly to a table if unambiguous, otherwise to cells for layout detection."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pbo_core.errors import InputError
from pbo_core.io.parsed_table import ParsedTable, make_row_index
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import is_compact_date, is_date, remove_timezone
from pbo_core.io.parsing.names import HeaderLevel, build_names_and_parameters, make_default_names
from pbo_core.io.parsing.parquet import convert_arrow_table
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import ArrowStream, MemorySource
from pbo_core.utils.arrays import frame_to_array
from pbo_core.utils.text import truncate_middle


def convert_to_frame_or_array(source: MemorySource) -> pd.DataFrame | NDArray[Any]:
    """Return an array as it is, and a Series, a dict of columns or an Arrow stream as a DataFrame."""
    if isinstance(source, np.ndarray | pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame()
    try:
        if isinstance(source, Mapping):
            return pd.DataFrame({name: _convert_column(column) for name, column in source.items()})
        stream = pa.chunked_array(source)
        if not pa.types.is_struct(stream.type):
            return convert_arrow_table(pa.table({str(getattr(source, "name", "")) or "c001": stream}))
        return convert_arrow_table(pa.table(source))
    except (TypeError, ValueError, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"The {type(source).__name__} cannot be made into a table ({truncate_middle(str(error), 120)}); expected "
            "a column for each candidate, all of one length or each indexed by distinct dates."
        ) from None


def _convert_column(column: Any) -> Any:
    is_arrow = isinstance(column, ArrowStream) and not isinstance(column, pd.Series)
    return pa.chunked_array(column).to_numpy() if is_arrow else column


def parse_array(array: NDArray[Any], as_cells: bool) -> ParsedTable | Cells:
    """Return a numeric array as a table that shares its memory if possible; return cells for text or `as_cells`."""
    if array.dtype.names:
        return parse_frame(pd.DataFrame(array), as_cells)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiuOU":
        raise InputError(
            f"The array has shape {array.shape} and dtype {array.dtype}; expected real numbers in 1 or 2 dimensions. "
            "Give a row for each period and a column for each candidate."
        )
    matrix = array[:, None] if array.ndim == 1 else array
    limits.validate_matrix_shape(*matrix.shape)
    if as_cells or array.dtype.kind in "OU":
        return Cells([], pd.DataFrame(matrix, index=make_row_index(len(matrix))).infer_objects())
    values = np.ma.filled(matrix.astype(np.float64, copy=False), np.nan)
    return ParsedTable(np.asarray(values), make_default_names(matrix.shape[1]), make_row_index(len(matrix)))


def parse_frame(frame: pd.DataFrame, as_cells: bool) -> ParsedTable | Cells:
    """Return `frame` as a table if it is unambiguously wide and `as_cells` is False, and otherwise as cells."""
    limits.validate_cell_count(*frame.shape)
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(frame.index.to_timestamp())
    levels = [
        HeaderLevel("" if title is None else str(title), _format_labels(frame.columns.get_level_values(level).tolist()))
        for level, title in enumerate(frame.columns.names)
    ]
    if as_cells or not _is_wide_float_matrix(frame, levels):
        return _convert_to_cells(frame, levels)
    limits.validate_matrix_shape(*frame.shape)
    notes: list[str] = []
    is_unnamed = isinstance(frame.columns, pd.RangeIndex) and frame.columns.equals(pd.RangeIndex(frame.shape[1]))
    names, parameters = build_names_and_parameters([] if is_unnamed else levels, frame.shape[1], notes)
    index = (
        remove_timezone(frame.index.rename(None), notes)
        if isinstance(frame.index, pd.DatetimeIndex)
        else make_row_index(len(frame))
    )
    return ParsedTable(frame_to_array(frame), names, index, parameters, tuple(notes)).sort_by_date()


def _format_labels(labels: list[object]) -> list[str]:
    return [label.strip() if isinstance(label, str) else str(label).removesuffix(" 00:00:00") for label in labels]


def _is_wide_float_matrix(frame: pd.DataFrame, levels: list[HeaderLevel]) -> bool:
    """Return whether every column is certainly a candidate, and every row a period."""
    dtypes = set(frame.dtypes.tolist())
    if frame.empty or not all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in dtypes):
        return False
    if any(
        headings.has_matching_heading(level.values, headings.RESERVED_HEADING_PATTERN) or "%" in "".join(level.values)
        for level in levels
    ):
        return False
    index, last_name = frame.index, levels[-1].values[-1]
    if isinstance(index, pd.DatetimeIndex):
        return index.is_unique and not index.hasnans
    is_default_index = isinstance(index, pd.RangeIndex) and index.name is None
    return is_default_index and not (is_date(last_name) or is_compact_date(last_name))


def _convert_to_cells(frame: pd.DataFrame, levels: list[HeaderLevel]) -> Cells:
    """Return the cells that `frame.to_csv` would write, without converting the numbers to text."""
    index, column_count = frame.index, frame.shape[1]
    if column_count == 0:
        raise InputError("The DataFrame has no columns; expected a column of results for each candidate.")
    is_date_like = not isinstance(index, pd.RangeIndex) and index.dtype.kind in "iu" and (index >= 1800).all()
    is_row_counter = index.name is None and index.dtype.kind in "iu" and not is_date_like
    index_columns = (
        pd.DataFrame(index=range(len(frame)))
        if is_row_counter
        else index.set_names(range(index.nlevels)).to_frame(index=False)
    )
    index_titles = [] if is_row_counter else ["" if name is None else str(name) for name in index.names]
    if (
        len(index_titles) == 1
        and index.dtype.kind in "fiu"
        and not headings.is_heading_match(index_titles[0], headings.DATE_PATTERN)
    ):
        index_titles = [""]  # An index is never a candidate, whatever its name.
    body = pd.concat([index_columns, frame.reset_index(drop=True).set_axis(range(column_count), axis=1)], axis=1)
    body = body.set_axis(range(body.shape[1]), axis=1).set_axis(make_row_index(len(body)))
    if len(levels) == 1:
        is_unnamed = frame.columns.equals(pd.RangeIndex(column_count))
        return Cells([[*index_titles, *(make_default_names(column_count) if is_unnamed else levels[0].values)]], body)
    if not index_titles:  # The level titles need a first column.
        body.insert(0, -1, np.nan)
        body, index_titles = body.set_axis(range(body.shape[1]), axis=1), [""]
    header_rows = [[title, *[""] * (len(index_titles) - 1), *values] for title, values in levels]
    return Cells([*header_rows, [*index_titles, *[""] * column_count]], body)
