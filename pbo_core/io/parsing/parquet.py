"""A chunked Parquet reader and writer, whose peak memory is little more than the size of the table."""

from itertools import pairwise
from typing import IO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile, ParquetWriter

from pbo_core.utils.arrays import as_c_contiguous
from pbo_core.utils.progress import iterate_with_progress

MAX_CHUNK_CELLS = 4_000_000
_ROW_GROUP_BOUNDARIES = np.array([0, 0.45, 0.75, 0.92, 1])
"""Row group boundaries as fractions of the rows. Later groups are smaller, since the output may be in memory too."""


def convert_arrow_table(table: pa.Table) -> pd.DataFrame:
    """Return `table` as a DataFrame, with dates as timestamps."""
    table.validate(full=True)
    return cast(pd.DataFrame, table.to_pandas(date_as_object=False))


def _read_columns(file: ParquetFile, columns: list[int] | None = None, ignore_metadata: bool = False) -> pd.DataFrame:
    table = file.reader.read_all(columns)
    table.validate(full=True)
    return cast(pd.DataFrame, table.to_pandas(ignore_metadata=ignore_metadata))


def read_parquet_frame(file: ParquetFile) -> pd.DataFrame:
    """Read `file` into a DataFrame, a few columns at a time if it is a large float64 matrix.

    A single read would keep three copies in memory: Arrow's, pandas' and the C-contiguous one.
    """
    schema, row_count = file.schema_arrow, file.metadata.num_rows
    if row_count * len(schema) <= MAX_CHUNK_CELLS:
        return _read_columns(file)
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    index_columns = [column for column, name in enumerate(schema.names) if name in index_names]
    data_columns = sorted(set(range(len(schema))) - set(index_columns))
    data_types = set(map(str, map(schema.types.__getitem__, data_columns)))
    if len(schema) != file.metadata.num_columns or data_types != {"double"}:
        return _read_columns(file)
    values, chunk_width = np.empty((row_count, len(data_columns))), max(1, MAX_CHUNK_CELLS // row_count)
    for start in iterate_with_progress(range(0, len(data_columns), chunk_width), "Reading"):
        chunk = slice(start, start + chunk_width)
        values[:, chunk] = _read_columns(file, data_columns[chunk], ignore_metadata=True).to_numpy()
    index = _read_columns(file, [data_columns[0], *index_columns]).index
    return pd.DataFrame(values, index, schema.empty_table().to_pandas().columns, copy=False)


def write_parquet_frame(frame: pd.DataFrame, file: IO[bytes]) -> None:
    """Write `frame` to `file`, in several row groups if it is a large float64 matrix, because Arrow copies its input.

    There are few groups, since each repeats the metadata of every column.
    """
    if frame.size <= MAX_CHUNK_CELLS or set(frame.dtypes) != {np.dtype(float)}:
        frame.to_parquet(file, use_dictionary=False, write_statistics=False)
        return
    schema = pa.Schema.from_pandas(frame.iloc[:0], preserve_index=True)
    boundaries = np.unique((_ROW_GROUP_BOUNDARIES * len(frame)).astype(int))
    with ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
        for start, stop in iterate_with_progress(list(pairwise(boundaries)), "Writing"):
            chunk = frame.iloc[start:stop]
            writer.write_table(
                pa.Table.from_arrays([*as_c_contiguous(chunk.to_numpy().T), chunk.index.to_numpy()], schema=schema)
            )
            pa.default_memory_pool().release_unused()
