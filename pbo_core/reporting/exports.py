"""Exports of a study's results as CSV and JSON files."""

import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pbo_core.diagnostics.decision.markets import compute_market_weights
from pbo_core.engine.designs import MAX_CURVE_CELLS
from pbo_core.engine.selection import Selection
from pbo_core.returns import Returns
from pbo_core.storage.outputs import write_export_files
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.progress import iterate_with_progress

_CELLS_PER_CHUNK, _BYTES_PER_CELL, _SPLIT_TABLE_COLUMN_COUNT = 200_000, 16, 8


def _escape_formula(cell: object) -> object:
    """Return `cell` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _encode_csv_chunk(chunk: pd.DataFrame, with_header: bool) -> bytes:
    """Return `chunk` as UTF-8 CSV, with formulas escaped in the cells, the column names and the index."""
    table = chunk.rename(columns=_escape_formula)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].map(_escape_formula)
    if table.index.dtype.kind not in "iuM":
        table.index = table.index.map(_escape_formula)
    index_label = table.index.name or ("date" if isinstance(table.index, pd.DatetimeIndex) else "row")
    # Excel decodes a file as UTF-8 only if it starts with a byte-order mark.
    encoding = "utf-8-sig" if with_header else "utf-8"
    return table.to_csv(index_label=str(_escape_formula(index_label)), header=with_header).encode(encoding)


def _encode_csv_in_chunks(get_rows: Callable[[slice], pd.DataFrame], row_count: int, column_count: int) -> bytes:
    """Return the CSV of a table that `get_rows` supplies in slices, and report progress after each slice."""
    buffer, chunk_size = io.BytesIO(), max(_CELLS_PER_CHUNK // column_count, 10)
    for start in iterate_with_progress(range(0, row_count, chunk_size), "Writing a table"):
        buffer.write(_encode_csv_chunk(get_rows(slice(start, start + chunk_size)), with_header=start == 0))
    return buffer.getvalue()


def format_size_warning(cell_count: int) -> str:
    """Return the estimated file size as a label suffix, or "" below 20 MB."""
    megabytes = cell_count * _BYTES_PER_CELL / 1e6
    return f" (about {float(f'{megabytes:.2g}'):,.0f} MB)" if megabytes >= 20 else ""


def to_csv(table: pd.DataFrame) -> bytes:
    return _encode_csv_in_chunks(table.iloc.__getitem__, *table.shape)


def format_test_blocks_column(table: pd.DataFrame, separator: str = " ") -> pd.DataFrame:
    """Return `table` with the block numbers in its `test_blocks` column, if it has one, joined into text."""
    if "test_blocks" not in table:
        return table
    return table.assign(test_blocks=[separator.join(map(str, blocks)) for blocks in table["test_blocks"]])


@dataclass(frozen=True)
class CsvExport:
    """A CSV file that is generated on demand."""

    generate_csv: Callable[[], bytes]
    cell_count: int = 0
    """The approximate number of non-empty cells; 0 for a table that is always small."""


def _build_splits_export(selection: Selection) -> CsvExport:
    split_count = len(selection.split_layout)
    return CsvExport(
        lambda: _encode_csv_in_chunks(
            lambda rows: format_test_blocks_column(selection.to_frame(rows)), split_count, _SPLIT_TABLE_COLUMN_COUNT
        ),
        split_count * _SPLIT_TABLE_COLUMN_COUNT,
    )


def _build_curves_export(
    get_table: Callable[[], pd.DataFrame], cell_count: int, density: float = 1
) -> CsvExport | None:
    """Return the export of a curve table, or None above `MAX_CURVE_CELLS`. `density` is the non-empty fraction."""
    return CsvExport(lambda: to_csv(get_table()), int(density * cell_count)) if cell_count <= MAX_CURVE_CELLS else None


def export_matrix_csv(returns: Returns) -> bytes:
    return to_csv(returns.frame)


def export_fingerprints_csv(returns: Returns) -> bytes:
    """Return a CSV of each candidate's one-based column number, name and SHA-256."""
    index = pd.RangeIndex(1, returns.candidate_count + 1, name="column")
    return to_csv(pd.DataFrame({"candidate": returns.names, "sha256": returns.candidate_sha256}, index))


def _export_weights_csv(weights: pd.Series | dict[str, float]) -> bytes:
    return to_csv(pd.Series(weights).rename_axis("candidate").to_frame("weight"))


def export_results_json(study: Study, sensitivity: bool = False, decide: bool = False) -> str:
    return json.dumps(study.to_dict(sensitivity, decide), indent=2, allow_nan=False)


def _build_all_exports(study: Study) -> dict[str, CsvExport | None]:
    """Return every CSV export by file name, with None for those that are unavailable for `study`."""
    cpcv, walk, row_count = study.cpcv, study.walk_forward, study.returns.row_count
    is_pooled = study.returns.market_panel is not None
    return {
        "cscv_splits.csv": _build_splits_export(study.cscv) if study.cscv else None,
        "cpcv_splits.csv": _build_splits_export(cpcv) if cpcv else None,
        "cpcv_curves.csv": (
            _build_curves_export(lambda: cpcv.curves, row_count * cpcv.n_splits, cpcv.n_paths / cpcv.n_splits)
            if cpcv
            else None
        ),
        "cpcv_paths.csv": _build_curves_export(lambda: cpcv.paths, row_count * cpcv.n_paths) if cpcv else None,
        "walk_forward.csv": _build_splits_export(walk) if walk else None,
        "pick_weights.csv": CsvExport(lambda: _export_weights_csv(study.pick.weights)),
        "pick_returns.csv": CsvExport(lambda: to_csv(study.pick.returns.to_frame()), 2 * row_count),
        "frozen_weights.csv": CsvExport(partial(_export_weights_csv, study.frozen.weights)) if study.frozen else None,
        "market_weights.csv": CsvExport(lambda: to_csv(compute_market_weights(study.returns, study.pick)))
        if is_pooled
        else None,
        "markets.csv": CsvExport(lambda: to_csv(study.analysis.require_result(Analysis.markets)))
        if is_pooled
        else None,
        "candidates.csv": CsvExport(lambda: to_csv(study.candidates)),
        "fingerprints.csv": CsvExport(partial(export_fingerprints_csv, study.returns)),
    }


def build_csv_exports(study: Study) -> dict[str, CsvExport]:
    """Return the CSV exports that are available for `study`, by file name."""
    return {file_name: export for file_name, export in _build_all_exports(study).items() if export}


def write_csv_exports(study: Study, output_directory: Path, input_paths: Sequence[str] = ()) -> None:
    """Write the available CSV exports to `output_directory`.

    The file of an unavailable export is removed, so that an earlier study's file is not mistaken for this one's.
    """
    generators = {name: export.generate_csv if export else None for name, export in _build_all_exports(study).items()}
    write_export_files(output_directory, generators, input_paths)
