"""File format detection, and dispatch to the parser for each format."""

import io
import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.delimited import FormatCache, parse_delimited_text
from pbo_core.io.parsing.parquet import convert_arrow_table, read_parquet_frame
from pbo_core.io.parsing.sheets import XLS_SIGNATURE, ZIP_SIGNATURE, SheetCollection, read_html_tables, read_workbook
from pbo_core.io.sources import limits
from pbo_core.io.sources.files import SUPPORTED_FORMATS_MESSAGE, Upload, get_file_suffix, wrap_parser_errors

_HTML_REGEX = re.compile(rb"<(!doctype html|html|head|body|table|div|meta|style|!--)\b", re.IGNORECASE)


@dataclass(frozen=True)
class RawDocument:
    """Unparsed JSON or XML, which only a platform reader can interpret."""

    data: bytes


FileContents = Cells | SheetCollection | RawDocument


def parse_file(
    file: Upload, options: ReadOptions, format_cache: FormatCache
) -> FileContents | pd.DataFrame | np.ndarray:
    """Parse `file` in the format that its first bytes, or else its suffix, indicate."""
    data, suffix = file.data, get_file_suffix(file.name)
    if suffix in (".pkl", ".pickle"):
        raise InputError(
            f"A {suffix} file is never read, because a pickle can run code when opened. "
            "Save the data with to_parquet()."
        )
    if data.startswith((ZIP_SIGNATURE, XLS_SIGNATURE)):
        return read_workbook(data, options.decimal)
    if data.startswith(b"PAR1"):
        return _read_parquet(data)
    if data.startswith(b"ARROW1"):
        return _read_feather(data)
    if data.startswith(b"\x93NUMPY"):
        return _read_npy(data)
    if data.startswith((b"%PDF", b"MATLAB ", b"{\\rtf")):
        raise InputError(f"PDF, MATLAB and RTF files cannot be read. {SUPPORTED_FORMATS_MESSAGE}")
    head = data[:400].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if suffix in (".htm", ".html") or _HTML_REGEX.match(head):
        return read_html_tables(data)
    if suffix in (".json", ".fthypt") or re.match(rb'\{\s*"|\[\s*\{|<\?xml', head):
        return RawDocument(data)
    return parse_delimited_text(data, options.decimal, options.header_rows, format_cache)


def parse_json(data: bytes) -> Any:
    limits.validate_document_size(len(data))
    with wrap_parser_errors("JSON"):
        return json.loads(data)


def _read_parquet(data: bytes) -> pd.DataFrame:
    with wrap_parser_errors("Parquet"):
        file = ParquetFile(pa.BufferReader(data))
        limits.validate_cell_count(file.metadata.num_rows, file.metadata.num_columns)
        return read_parquet_frame(file)


def _read_feather(data: bytes) -> pd.DataFrame:
    with wrap_parser_errors("Feather"):
        file = pa.ipc.open_file(data)
        batches, row_count = [], 0
        for index in range(file.num_record_batches):
            batches.append(file.get_batch(index))
            row_count += batches[-1].num_rows
            limits.validate_cell_count(row_count, len(file.schema))
        return convert_arrow_table(pa.Table.from_batches(batches, file.schema))


def _read_npy(data: bytes) -> np.ndarray:
    """Load an npy file, after validating the shape that its header declares."""
    with wrap_parser_errors("a NumPy array of numbers"):
        stream = io.BytesIO(data)
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        row_count, *other_dimensions = read_header(stream)[0]
        limits.validate_matrix_shape(row_count, int(np.prod(other_dimensions)))
        return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))
