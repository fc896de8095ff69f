"""Joining of several parsed files into one table, by rows or by columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from pathlib import PurePath

import numpy as np
import pandas as pd

from pbo_core.config.settings import ValueKind
from pbo_core.errors import InputError
from pbo_core.io.layouts.events import LayoutResult, RunEvents, align_runs_to_calendar
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.names import deduplicate_names
from pbo_core.io.sources import limits
from pbo_core.utils.arrays import as_c_contiguous
from pbo_core.utils.text import format_count, format_list


def join_files(file_names: list[str], results: Sequence[LayoutResult]) -> ParsedTable:
    """Return one table: consecutive files with the same columns are stacked, and any others add candidates."""
    stems = _make_distinct_stems(file_names)
    is_trade_list = [isinstance(result, list) and result[0].kind == "pnl" for result in results]
    if any(is_trade_list) and not all(is_trade_list):
        raise InputError(
            f"{file_names[is_trade_list.index(True)]} is a list of trades and "
            f"{file_names[is_trade_list.index(False)]} is not; expected one layout in all files. "
            "Export every candidate in the same way."
        )
    run_lists = [result for result in results if isinstance(result, list)]
    is_uniform = len(run_lists) == len(results) and len({runs[0].kind for runs in run_lists}) == 1
    if is_uniform and not _is_consecutive_history(run_lists):
        # The file stem prefixes each run's name, except for a named run in the only file.
        return align_runs_to_calendar(
            [
                run if run.name and len(stems) == 1 else replace(run, name=": ".join(filter(None, (stem, run.name))))
                for stem, runs in zip(stems, run_lists, strict=True)
                for run in runs
            ]
        )
    tables = normalize_times_of_day(
        [align_runs_to_calendar(result) if isinstance(result, list) else result for result in results]
    )
    if len(tables) == 1:
        return tables[0]
    table = _concatenate_rows(stems, tables) or _concatenate_columns(stems, tables)
    return replace(table, unit_error=next(filter(None, (table.unit_error for table in tables)), ""))


def _is_consecutive_history(run_lists: list[list[RunEvents]]) -> bool:
    """Return whether the files hold the same two or more strategies over consecutive periods."""
    if len(run_lists[0]) < 2 or len({frozenset(run.name for run in runs) for runs in run_lists}) > 1:
        return False
    bounds_by_file = [
        pd.DatetimeIndex([date for run in runs for date in run.date_range or ()]).sort_values() for runs in run_lists
    ]
    return find_chronological_order(bounds_by_file) is not None


def find_chronological_order(indexes: Sequence[pd.Index]) -> list[int] | None:
    """Return the positions of sorted date indexes in time order, or None if they overlap by more than an endpoint."""
    if len(indexes) < 2 or not all(isinstance(index, pd.DatetimeIndex) and len(index) > 1 for index in indexes):
        return None
    order = sorted(range(len(indexes)), key=lambda position: indexes[position][0])
    return order if all(indexes[earlier][-1] <= indexes[later][0] for earlier, later in pairwise(order)) else None


def normalize_times_of_day(tables: list[ParsedTable]) -> list[ParsedTable]:
    """Return daily tables indexed by date alone if their times of day differ, as midnight and the close do."""
    is_dated = all(isinstance(table.index, pd.DatetimeIndex) for table in tables)
    if not is_dated or all(table.index.equals(tables[0].index) for table in tables):
        return tables
    tables_with_dates = [(table, pd.DatetimeIndex(table.index).normalize()) for table in tables]
    times_of_day = {frozenset(np.unique(table.index - dates).tolist()) for table, dates in tables_with_dates}
    if len(times_of_day) == 1 or not all(dates.is_unique for _, dates in tables_with_dates):
        return tables
    note = "The files stamp their days with different times, so they were matched by day."
    return [replace(table, index=dates).with_notes(note) for table, dates in tables_with_dates]


def _concatenate_rows(stems: list[str], tables: list[ParsedTable]) -> ParsedTable | None:
    """Return tables with the same columns and consecutive dates stacked in time order, or None for other tables.

    An in-sample file and an out-of-sample file are the typical case.
    """
    order = find_chronological_order([table.index for table in tables])
    schemas = {(frozenset(table.names), table.percent_cell_columns, _get_stated_kind(table)) for table in tables}
    if order is None or len(schemas) > 1:
        return None
    stems, tables = [stems[position] for position in order], [tables[position] for position in order]
    first_table, notes = tables[0], [note for table in tables for note in table.notes]
    notes.append(f"{format_list(stems)} have the same columns and follow each other in time, so they are one history.")
    frame = pd.concat([table.frame[list(first_table.names)] for table in tables])
    if (is_duplicate := frame.index.duplicated()).any() and first_table.layout == "trades":
        frame = frame.groupby(level=0).sum(min_count=1)
    elif is_duplicate.any():
        frame = frame[~is_duplicate]
        notes.append("Where two files share a date, the earlier file's row was kept.")
    limits.validate_matrix_shape(*frame.shape)
    return replace(
        first_table,
        values=as_c_contiguous(frame.to_numpy()),
        index=frame.index,
        notes=tuple(dict.fromkeys(notes)),
        column_errors={
            name: f"{stem}: {message}"
            for stem, table in zip(stems, tables, strict=True)
            for name, message in table.column_errors.items()
        },
        trade_summaries=tuple(summary for table in tables for summary in table.trade_summaries),
        cash_flows={
            name: pd.concat([table.cash_flows[name] for table in tables if name in table.cash_flows])
            for name in first_table.names
            if any(name in table.cash_flows for table in tables)
        },
        kind=next(filter(None, (table.kind for table in tables)), None),
        reconciliations=tuple(entry for table in tables for entry in table.reconciliations),
        file_boundary_dates=tuple(
            sorted(
                [
                    *(table.index[-1] for table in tables[:-1]),
                    *(date for table in tables for date in table.file_boundary_dates),
                ]
            )
        ),
    )


def _get_stated_kind(table: ParsedTable) -> ValueKind | None:
    """Return `table.kind`, or None if it is equity, which only the files with cash flows may have proved."""
    return None if table.kind == "equity" else table.kind


def _make_distinct_stems(file_names: list[str]) -> list[str]:
    """Return the file names without suffixes, prefixed with the directories that differ if two stems collide."""
    paths = [PurePath(file_name) for file_name in file_names]
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    directories_by_depth = zip(*(path.parent.parts for path in paths), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, directories_by_depth)))
    return ["/".join((*path.parent.parts[common_depth:], path.stem)) for path in paths]


def _concatenate_columns(stems: list[str], tables: list[ParsedTable]) -> ParsedTable:
    """Return the outer join of `tables` on their index. File stems name single columns and qualify colliding names."""
    index = _build_union_index(stems, tables)
    sources = [(stem, table, name) for stem, table in zip(stems, tables, strict=True) for name in table.names]
    limits.validate_matrix_shape(len(index), len(sources))
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    notes.append(
        f"Joined {format_count(len(tables), 'file')} {'on dates' if index.dtype.kind == 'M' else 'row by row'}."
    )
    has_collision = len({name for _, _, name in sources}) < len(sources)
    names = deduplicate_names(
        [
            stem if len(table.names) == 1 else f"{stem}: {name}" if has_collision else name
            for stem, table, name in sources
        ],
        notes,
    )
    transposed_values, offset = np.full((len(names), len(index)), np.nan), 0
    for table in tables:
        transposed_values[offset : offset + len(table.names), index.get_indexer(table.index)] = table.values.T
        offset += len(table.names)
    sources_by_name = dict(zip(names, sources, strict=True))
    # An all-zero run is compatible with any kind. If kinds differ, runs known to be in percent are flagged by column.
    kinds = {table.kind for table in tables if np.nan_to_num(table.values).any()}
    return ParsedTable(
        as_c_contiguous(transposed_values.T),
        names,
        index,
        _concatenate_parameters(tables, names),
        tuple(notes),
        percent_cell_columns=frozenset(
            name
            for name, (_, table, source_name) in sources_by_name.items()
            if source_name in table.percent_cell_columns or (table.kind == "percent" and len(kinds) > 1)
        ),
        percent_heading_columns=frozenset(
            name
            for name, (_, table, source_name) in sources_by_name.items()
            if source_name in table.percent_heading_columns
        ),
        column_errors={
            name: f"{stem}: {table.column_errors[source_name]}"
            for name, (stem, table, source_name) in sources_by_name.items()
            if source_name in table.column_errors
        },
        kind=next(iter(kinds)) if len(kinds) == 1 else None,
        ignored_columns=tuple(dict.fromkeys(name for table in tables for name in table.ignored_columns)),
        layout=tables[0].layout,
        cash_flows={
            name: table.cash_flows[source_name]
            for name, (_, table, source_name) in sources_by_name.items()
            if source_name in table.cash_flows
        },
        currencies={
            name: table.currencies[source_name]
            for name, (_, table, source_name) in sources_by_name.items()
            if source_name in table.currencies
        },
        source_preview=tables[0].preview,
        reconciliations=tuple(
            (name, reconciliation)
            for name, (_, table, source_name) in sources_by_name.items()
            for reconciled_name, reconciliation in table.reconciliations
            if reconciled_name == source_name
        ),
    )


def _build_union_index(stems: list[str], tables: list[ParsedTable]) -> pd.Index:
    """Return the sorted union of the tables' dates. If any table is undated, all indexes must be equal."""
    first_index = tables[0].index
    if all(isinstance(table.index, pd.DatetimeIndex) for table in tables):
        other_indexes = [table.index for table in tables if not table.index.equals(first_index)]
        return first_index.append(other_indexes).unique().sort_values()
    for stem, table in zip(stems, tables, strict=True):
        if not table.index.equals(first_index):
            raise InputError(
                f"The rows of {stems[0]} ({len(first_index):,}) and {stem} ({len(table.index):,}) cannot be matched; "
                "expected dates in every file, or no dates and equal row counts. Give every file a date column."
            )
    return first_index


def _concatenate_parameters(tables: list[ParsedTable], names: tuple[str, ...]) -> pd.DataFrame | None:
    """Return the tables' parameters indexed by `names`, or None if a table has none or each has a single value."""
    frames = [table.parameters for table in tables if table.parameters is not None]
    if len(frames) < len(tables) or all(frame.shape == (1, 1) for frame in frames):
        return None
    return pd.concat(frames).set_axis(list(names))
