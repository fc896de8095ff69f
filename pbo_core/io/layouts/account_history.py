"""Joining of one account's files or sheets, which may overlap in time and differ in their other columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.layouts.events import LayoutResult, RunEvents
from pbo_core.io.layouts.runs import extract_result_column, extract_run_results
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing import headings
from pbo_core.utils.text import format_list, truncate_middle


def find_cash_flow_columns(table: ParsedTable) -> tuple[str, ...] | None:
    """Return the headings that show the account's deposits and withdrawals, or None if `table` shows none."""
    labels = (*table.names, *table.ignored_columns)
    if names := tuple(label for label in labels if headings.is_heading_match(label, headings.TRANSFER_PATTERN)):
        return names
    return table.ignored_columns if table.cash_flows or table.skipped_rows.get("transfer") else None


def is_missing_cash_flows(table: ParsedTable, known_columns: tuple[str, ...] | None) -> bool:
    """Return whether `table` cannot show the flows of an account whose other table showed them in `known_columns`."""
    if known_columns is None or find_cash_flow_columns(table) is not None:
        return False
    return not (known_columns and set(known_columns) <= set(table.ignored_columns))


def join_account_parts(
    parts: Sequence[tuple[str, LayoutResult]], options: ReadOptions
) -> list[tuple[str, LayoutResult]] | None:
    """Return the named `parts` without their overlaps, or None unless they agree wherever they overlap."""
    run_lists = [result for _, result in parts if isinstance(result, list)]
    if run_lists:
        runs = _merge_trade_lists(run_lists) if len(run_lists) == len(parts) else None
        return [(parts[0][0], runs)] if runs else None
    tables = [(name, table) for name, table in parts if isinstance(table, ParsedTable)]
    if not all(isinstance(table.index, pd.DatetimeIndex) and len(table.index) for _, table in tables):
        return None
    try:
        tables = [(name, extract_run_results([name], [table], options)[0]) for name, table in tables]
        common_names = min((table.names for _, table in tables), key=len)
        if not all(set(common_names) <= set(table.names) for _, table in tables):
            return None
        tables = [(name, _select_columns(table, common_names, options)) for name, table in tables]
    except InputError:
        return None  # Reading the parts together raises the error, with valid choices.
    kinds = {table.kind for _, table in tables} - {None}
    if len(kinds) > 1 or (trimmed_tables := _trim_overlaps(tables)) is None:
        return None
    if not options.cash_flows:
        _validate_cash_flow_columns(trimmed_tables)
    return [(name, replace(table, kind=next(iter(kinds), None))) for name, table in trimmed_tables]


def _select_columns(table: ParsedTable, names: tuple[str, ...], options: ReadOptions) -> ParsedTable:
    if len(names) == 1 < len(table.names):
        return extract_result_column(table, options.with_changes(column=names))
    if table.names == names:
        return table
    other_names = [name for name in table.names if name not in names]
    return replace(
        table,
        values=table.frame[list(names)].to_numpy(),
        names=names,
        parameters=None,
        preview_labels=(),
        ignored_columns=(*table.ignored_columns, *other_names),
    )


def _trim_overlaps(tables: Sequence[tuple[str, ParsedTable]]) -> list[tuple[str, ParsedTable]] | None:
    """Return the tables in time order, each from the last row of the one before; None if an overlap differs."""
    trimmed_tables: list[tuple[str, ParsedTable]] = []
    history = pd.DataFrame()
    for name, table in sorted(tables, key=lambda entry: (entry[1].index[0], -len(entry[1].index))):
        if len(history) and table.index[0] < (end := history.index[-1]):
            earlier, later = history.loc[table.index[0] : table.index[-1]], table.frame.loc[:end]
            if not earlier.index.equals(later.index):
                return None
            # An export's first row may have no result, because nothing precedes it.
            if not (np.isclose(earlier, later, rtol=1e-9, atol=1e-12) | later.isna().to_numpy()).all():
                return None
            if table.index[-1] <= end:
                continue
            is_kept = table.index >= end
            cash_flows = {column: flows[flows.index > end] for column, flows in table.cash_flows.items()}
            table = replace(table, values=table.values[is_kept], index=table.index[is_kept], cash_flows=cash_flows)
        history = table.frame if history.empty else pd.concat([history, table.frame[table.index > history.index[-1]]])
        trimmed_tables.append((name, table))
    return trimmed_tables


def _validate_cash_flow_columns(tables: Sequence[tuple[str, ParsedTable]]) -> None:
    """Raise `InputError` if only some parts of an account's equity show its deposits and withdrawals."""
    for name, table in tables:
        is_equity = table.kind == "equity" or headings.is_heading_match(table.names[0], headings.ACCOUNT_PATTERN)
        columns = find_cash_flow_columns(table) if is_equity else None
        if bare_names := [other_name for other_name, other in tables if is_missing_cash_flows(other, columns)]:
            raise InputError(
                f"{truncate_middle(name)} shows the account's deposits and withdrawals, but {format_list(bare_names)} "
                "does not, so any there would count as results. Add that column, with zeros if there were none."
            )


def _merge_trade_lists(run_lists: Sequence[list[RunEvents]]) -> list[RunEvents] | None:
    """Return each strategy's trades from all lists, or None if the lists are not parts of the same strategies."""
    if len({frozenset(run.name for run in runs) for runs in run_lists}) > 1:
        return None
    runs = [
        _merge_trades([run for runs in run_lists for run in runs if run.name == first_run.name])
        for first_run in run_lists[0]
    ]
    return list(filter(None, runs)) if all(runs) else None


def _merge_trades(runs: Sequence[RunEvents]) -> RunEvents | None:
    """Return the trades of `runs`, with those that several list counted once; None if a shared day differs."""
    if any(run.kind != "pnl" for run in runs):
        return None
    history: dict[pd.Timestamp, Counter[float]] = {}
    for run in sorted((run for run in runs if len(run.event_dates)), key=lambda run: run.event_dates.min()):
        daily_groups = pd.Series(run.values).round(9).groupby(run.event_dates)
        trades = {pd.Timestamp(str(day)): Counter(profits) for day, profits in daily_groups}
        start = min(trades)
        end = min(max(history, default=pd.Timestamp.min), max(trades))
        for day in history.keys() | trades.keys():
            earlier, later = history.get(day, Counter()), trades.get(day, Counter())
            # An export may begin or end during a day, and then has only some of that day's trades.
            is_partial = bool(day in (start, end) and earlier and later and (earlier <= later or later <= earlier))
            if start < end and start <= day <= end and earlier != later and not is_partial:
                return None
            history[day] = earlier | later if earlier == later or is_partial else earlier + later
    days = sorted(history)
    group_labels = dict.fromkeys(label for run in runs for label in run.group_columns)
    return replace(
        runs[0],
        event_dates=pd.DatetimeIndex(days, dtype="M8[us]").repeat([history[day].total() for day in days]),
        values=np.array([profit for day in days for profit in history[day].elements()], float),
        entry_dates=None,
        reported_range=None,
        reconciliations=(),
        skipped_rows=dict(sum((Counter(run.skipped_rows) for run in runs), Counter())),
        unread_dates=tuple(date for run in runs for date in run.unread_dates),
        group_columns={
            label: tuple(dict.fromkeys(value for run in runs for value in run.group_columns.get(label, ())))
            for label in group_labels
        },
        unused_columns={label: formula for run in runs for label, formula in run.unused_columns.items()},
        currencies=frozenset().union(*(run.currencies for run in runs)),
        unit_error=next(filter(None, (run.unit_error for run in runs)), ""),
    )
