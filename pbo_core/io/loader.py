"""`load_table`, which parses any supported source into a `ParsedTable`."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from pbo_core.config.settings import LOAD_OPTIONS, NO_COLUMN, ReadOptions
from pbo_core.errors import COLUMN_MAPPING_OPTIONS, AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.inference.account_equity import drop_unfunded_rows
from pbo_core.io.inference.ambiguity import filter_valid_choices
from pbo_core.io.inference.interpreter import convert_table_to_returns
from pbo_core.io.layouts.account_history import join_account_parts
from pbo_core.io.layouts.dispatch import parse_layout
from pbo_core.io.layouts.events import LayoutResult, RunEvents
from pbo_core.io.layouts.frames import convert_to_frame_or_array, parse_array, parse_frame
from pbo_core.io.layouts.joining import join_files
from pbo_core.io.layouts.runs import extract_run_results
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.cells import Cells, NoRowsError
from pbo_core.io.parsing.continued_tables import find_row_dates
from pbo_core.io.parsing.delimited import FormatCache
from pbo_core.io.parsing.file_formats import RawDocument, parse_file
from pbo_core.io.parsing.sheets import SheetCollection, parse_continued_sheets
from pbo_core.io.platforms import is_auxiliary_file, is_potential_result_file, read_platform_export
from pbo_core.io.platforms.reports import validate_no_column_options
from pbo_core.io.sources.files import (
    SUPPORTED_FORMATS_MESSAGE,
    TRIAL_SUFFIX,
    ArrowStream,
    FileSource,
    Source,
    SourceUnpacker,
    Upload,
    get_file_suffix,
)
from pbo_core.io.trial_log import TrialLogReader
from pbo_core.returns import Returns, SkipReason
from pbo_core.utils.progress import run_with_progress
from pbo_core.utils.text import format_count, format_list, truncate_middle

_MAX_SHEET_CHOICES = 12


@dataclass(frozen=True, eq=False)
class _ParsedFile:
    name: str
    result: LayoutResult
    sheet_names: tuple[str, ...] = ()
    sheets: SheetCollection | None = None
    """The workbook, if some of its dated rows are not in `result`."""


class _UnrecognizedDocumentError(InputError):
    """A JSON or XML document that no platform reader recognizes. The file is skipped if there are others."""


def load_table(
    source: Source, options: ReadOptions, *, include_all_columns: bool = False, is_one_account: bool = False
) -> ParsedTable:
    """Parse `source` into a table, which may share memory with an array or DataFrame.

    This is the expensive step of `read_returns`, and depends only on the options in `LOAD_OPTIONS`. A single run's
    file is reduced to its result column unless `include_all_columns` is set, as it is for market prices. With
    `is_one_account`, files and sheets that agree wherever they overlap are one history.
    """
    if isinstance(source, Returns):
        return ParsedTable(
            source.values, source.names, source.index, source.parameters, source.notes, source_returns=source
        )
    # `end` only keeps the holdout out of the totals that an ambiguity quotes.
    load_options = options.select_fields((*LOAD_OPTIONS, "end"))
    return run_with_progress(
        partial(_parse_source, source, load_options, include_all_columns, is_one_account), "Reading"
    )


def _parse_source(source: Source, options: ReadOptions, include_all_columns: bool, is_one_account: bool) -> ParsedTable:
    notes: list[str] = []
    if isinstance(source, np.ndarray | pd.DataFrame | pd.Series | Mapping | ArrowStream):
        contents = convert_to_frame_or_array(source)
        files = [_read_with_valid_choices(lambda options: _ParsedFile("", _parse_table(contents, options)), options)]
    else:
        files = _read_files(_to_file_sources(source), options, notes)
    sheet_names = files[0].sheet_names
    if is_one_account:
        files = _join_account_files(files, options) or files
    try:
        table = _join_parsed_files(files, options, include_all_columns)
    except InputError as error:
        error.sheet_names = sheet_names
        if isinstance(error, AmbiguousInputError):
            filter_valid_choices(error, options, partial(_convert_files_to_returns, files))
        raise
    return replace(table, sheet_names=sheet_names).with_notes(*notes) if notes or sheet_names else table


def _join_account_files(files: Sequence[_ParsedFile], options: ReadOptions) -> list[_ParsedFile]:
    """Return the files and unjoined sheets as consecutive parts of one history, or none if they are not."""
    try:
        parts = [part for file in files for part in _split_sheets(file, options)]
    except InputError:
        return []
    joined_parts = join_account_parts(parts, options) if len(parts) > 1 else None
    return [_ParsedFile(name, result) for name, result in joined_parts or ()]


def _split_sheets(file: _ParsedFile, options: ReadOptions) -> list[tuple[str, LayoutResult]]:
    """Return the name and contents of each sheet with dated rows if `file` omits some, and otherwise its own."""
    if (sheets := file.sheets) is None or options.sheet is not None:
        return [(file.name, file.result)]
    return [
        (f"{file.name} ({name})", _parse_sheet(sheets, options.with_changes(sheet=name)))
        for name in sheets.visible_names
        if find_row_dates(sheets.read_first_rows(name))
    ]


def _to_file_sources(source: object) -> Sequence[FileSource]:
    """Return `source` as a sequence of paths and uploads, or raise `InputError` for any other type."""
    sources = [source] if isinstance(source, str | os.PathLike | Upload) else source
    if not isinstance(sources, list | tuple) or not all(
        isinstance(item, str | os.PathLike | Upload) for item in sources
    ):
        raise InputError(
            f"A source of type {type(source).__name__} cannot be read. "
            "Give a path, a list of paths, a pandas or polars DataFrame (collected, if it is lazy), an Arrow table, "
            "a dict of Series or a NumPy array."
        )
    return sources


def _join_parsed_files(
    files: Sequence[_ParsedFile], options: ReadOptions, include_all_columns: bool = False
) -> ParsedTable:
    """Join `files` into one table, reducing each run's file to its result unless `include_all_columns` is set."""
    results = {index: file.result for index, file in enumerate(files)}
    if not include_all_columns:
        tables = {index: result for index, result in results.items() if isinstance(result, ParsedTable)}
        reduced_tables = extract_run_results([files[index].name for index in tables], [*tables.values()], options)
        results.update(zip(tables, reduced_tables, strict=True))
    file_results = [
        drop_unfunded_rows(result) if isinstance(result, ParsedTable) and options.layout != "wide" else result
        for result in results.values()
    ]
    skipped_rows: Counter[SkipReason] = Counter()
    first_results = [result if isinstance(result, ParsedTable) else result[0] for result in file_results]
    for result in first_results:
        skipped_rows += Counter(result.skipped_rows)
    table = join_files([file.name or "strategy" for file in files], file_results)
    return replace(
        table,
        skipped_rows=dict(skipped_rows),
        unread_dates=tuple(date for result in first_results for date in result.unread_dates),
        unused_columns={label: item for result in first_results for label, item in result.unused_columns.items()},
        group_columns={label: values for result in first_results for label, values in result.group_columns.items()},
    )


def _convert_files_to_returns(files: Sequence[_ParsedFile], options: ReadOptions) -> Returns:
    return convert_table_to_returns(_join_parsed_files(files, options), options)


def _read_files(sources: Sequence[FileSource], options: ReadOptions, notes: list[str]) -> list[_ParsedFile]:
    """Parse every data file in `sources`, and add the names of skipped files to `notes`.

    A file with no rows is a run with no trades if another file lists trades, and otherwise an error.
    """
    unpacker, files, no_rows_errors = SourceUnpacker(is_auxiliary_file), [], []
    format_cache: FormatCache = {}
    log_reader = TrialLogReader()
    for file, is_discovered in unpacker.iterate_files(sources):
        if is_discovered and not is_potential_result_file(file):
            unpacker.skipped_names.append(file.name)
            continue
        try:
            if get_file_suffix(file.name) == TRIAL_SUFFIX:
                log_reader.add_file(file)
            else:
                files.append(_read_with_valid_choices(partial(_read_file, file, format_cache), options))
        except InputError as error:
            error.prefix_message(file.name)
            is_text_note = is_discovered and isinstance(error, NoRowsError) and get_file_suffix(file.name) == ".txt"
            if is_text_note or (isinstance(error, _UnrecognizedDocumentError) and (is_discovered or len(sources) > 1)):
                unpacker.skipped_names.append(file.name)
            elif isinstance(error, NoRowsError):
                files.append(_ParsedFile(file.name, [RunEvents()]))
                no_rows_errors.append(error)
            else:
                raise
    files += _read_trial_log(log_reader, files, options)
    has_trades = any(
        isinstance(file.result, list) and file.result[0].kind == "pnl" and file.result[0].date_range for file in files
    )
    if no_rows_errors and not has_trades:
        raise no_rows_errors[0]
    if skipped_names := unpacker.skipped_names:
        notes.append(
            f"Skipped {format_count(len(skipped_names), 'file')} with no results to read: {format_list(skipped_names)}."
        )
    if not files:
        raise InputError(" ".join(["The source contains no data files.", *notes, SUPPORTED_FORMATS_MESSAGE]))
    return files


def _read_trial_log(
    reader: TrialLogReader, other_files: Sequence[_ParsedFile], options: ReadOptions
) -> list[_ParsedFile]:
    """Return the log, if any, as one file. Raise `InputError` for `other_files`, which may or may not be trials."""
    if not reader.trials_by_id:
        return []
    if other_files:
        raise InputError(
            f"The source holds a trial log and also {format_list(file.name for file in other_files)}; "
            "expected the log alone. Move those files out, or add their results with TrialLog.add_trial."
        )
    validate_no_column_options(options, "the trial log")
    return [_ParsedFile("", reader.build_table())]


def _read_with_valid_choices(read_file: Callable[[ReadOptions], _ParsedFile], options: ReadOptions) -> _ParsedFile:
    """Call `read_file`. If the columns or sheet are ambiguous, re-raise with only the choices that read the file."""
    try:
        return read_file(options)
    except AmbiguousInputError as error:
        if error.option not in ("sheet", *COLUMN_MAPPING_OPTIONS):
            raise
        filtered_error = filter_valid_choices(
            error, options, lambda options: _convert_files_to_returns([read_file(options)], options)
        )
        filtered_error.preview, filtered_error.sheet_names = error.preview, error.sheet_names
        raise filtered_error from None


def _read_file(file: Upload, format_cache: FormatCache, options: ReadOptions) -> _ParsedFile:
    contents = parse_file(file, options, format_cache)
    if isinstance(contents, RawDocument):
        if result := read_platform_export(contents, options):
            return _ParsedFile(file.name, result)
        raise _UnrecognizedDocumentError(
            f"The JSON or XML document is not the result file of a supported platform. {SUPPORTED_FORMATS_MESSAGE}"
        )
    if not isinstance(contents, SheetCollection):
        return _ParsedFile(file.name, _parse_table(contents, options))
    try:
        result = read_platform_export(contents, options) or _parse_sheet(contents, options)
        has_unread_rows = bool((result if isinstance(result, ParsedTable) else result[0]).unread_dates)
        return _ParsedFile(file.name, result, contents.names, contents if has_unread_rows else None)
    except InputError as error:
        error.sheet_names = contents.names
        raise


def _parse_sheet(sheets: SheetCollection, options: ReadOptions) -> LayoutResult:
    """Parse `options.sheet`, or else the first numeric sheet. If that one is invalid, offer the others as choices."""
    name = sheets.find_first_numeric_sheet(options.sheet)
    try:
        other_names = [other_name for other_name in sheets.get_readable_names(options.sheet) if other_name != name]
        cells = parse_continued_sheets(sheets, name, other_names, options.decimal, options.header_rows)
        return _parse_table(cells, options)
    except InputError as error:
        other_names = [other_name for other_name in sheets.names if other_name != name]
        if isinstance(error, AmbiguousInputError) or options.sheet is not None or not other_names:
            raise
        choices = [
            ReadOptionChoice(other_name, f"read '{truncate_middle(other_name)}'")
            for other_name in other_names[:_MAX_SHEET_CHOICES]
        ]
        question = (
            f"In the sheet '{truncate_middle(name)}': {error} "
            f"The other sheets are {format_list(other_names, _MAX_SHEET_CHOICES)}."
        )
        sheet_error = AmbiguousInputError(question, "sheet", choices)
        sheet_error.preview = error.preview
        raise sheet_error from None


def _parse_table(contents: Cells | pd.DataFrame | np.ndarray, options: ReadOptions) -> LayoutResult:
    """Parse one table with the platform reader that recognizes it, or else by its layout."""
    if not isinstance(contents, Cells):
        as_cells = bool(
            options.date_column or options.candidate_column not in (None, NO_COLUMN)
        ) or options.layout not in (None, "wide", "runs")
        table = parse_array(contents, as_cells) if isinstance(contents, np.ndarray) else parse_frame(contents, as_cells)
        return table if isinstance(table, ParsedTable) else _parse_table(table, options)
    try:
        result = read_platform_export(contents, options) or parse_layout(contents, options)
    except InputError as error:
        error.preview = contents.preview
        raise
    if isinstance(result, ParsedTable):
        return _attach_unread_rows(result, contents)
    return [_attach_unread_rows(run, contents) for run in result]


def _attach_unread_rows[T: (ParsedTable, RunEvents)](result: T, cells: Cells) -> T:
    return replace(result, skipped_rows={**result.skipped_rows, **cells.skipped_rows}, unread_dates=cells.unread_dates)
