"""Detection of a table's layout, and dispatch to the reader for that layout."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import InputError, ReadOptionChoice
from pbo_core.io.layouts import trades
from pbo_core.io.layouts.cash_flows import AccountColumns
from pbo_core.io.layouts.cell_errors import validate_row_widths
from pbo_core.io.layouts.events import LayoutResult, extract_equity_events
from pbo_core.io.layouts.long import read_long_layout
from pbo_core.io.layouts.result_columns import RunColumns
from pbo_core.io.layouts.time_axis import (
    TimeAxis,
    find_row_number_columns,
    find_time_axis,
    raise_missing_time_axis,
    validate_time_series_headings,
    validate_undated_rows,
)
from pbo_core.io.layouts.transposed import find_date_headings, read_transposed_layout
from pbo_core.io.layouts.wide import read_wide_layout
from pbo_core.io.parsed_table import ParsedTable, RepeatedDateError
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells, NoRowsError
from pbo_core.io.parsing.numerals import ParsedNumbers, parse_numeric_cells, replace_out_of_range
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_list


def parse_layout(cells: Cells, options: ReadOptions) -> LayoutResult:
    """Parse `cells` in the layout that `options.layout` names, or in the detected one if it is unset."""
    if cells.body.empty:
        raise NoRowsError
    if options.layout == "trades" or (options.layout is None and trades.is_trade_list(cells)):
        return trades.read_trades(cells, options)
    try:
        result = _parse_time_series(cells, options)
    except RepeatedDateError as error:
        if options.layout is None and (
            options.column or headings.find_all_columns(cells.heading_keys, headings.PROFIT_PATTERN)
        ):
            raise trades.build_trade_ambiguity_error(
                cells, options, f"{error} Alternatively, each row is a trade, with an exit time and a profit."
            ) from None
        raise
    return replace(result, source_preview=cells.preview) if isinstance(result, ParsedTable) else result


def _parse_time_series(cells: Cells, options: ReadOptions) -> LayoutResult:
    """Parse a table whose headings do not identify a trade list: transposed, long, an equity export or wide."""
    layout, notes = options.layout, list(cells.notes)
    if layout == "transposed" or (layout is None and find_date_headings(cells)):
        return read_transposed_layout(cells, options, notes)
    is_autodetected = layout is None and not options.column
    if is_autodetected:
        validate_time_series_headings(cells)
    axis = find_time_axis(cells, options, notes)
    if layout is None and axis.dates is not None and trades.is_possible_trade_list(cells, axis.dates):
        if options.column and options.date_column:
            return trades.read_trades(cells, options)
        raise trades.build_trade_ambiguity_error(
            cells,
            options,
            f"The rows look like trades, but the headings ({format_list(cells.column_labels)}) do not identify "
            "both an exit time and a profit.",
            ReadOptionChoice("wide", "a row for each period"),
            ReadOptionChoice("long", "a row for each date and candidate"),
        )
    numbers = parse_numeric_cells(cells, options.decimal, skip_columns=axis.source_columns)
    validate_row_widths(cells, numbers.values)
    columns = _find_data_columns(cells, numbers.values, axis, notes)
    if axis.dates is None and is_autodetected:
        validate_undated_rows(cells, numbers.values, columns)
    result = _read_long_or_equity_export(cells, numbers, axis, columns, options, notes)
    if result is None and layout == "long":
        raise InputError(
            "`layout` is long, but no column distinguishes the rows of one date; expected a date, a candidate name "
            "and a result in each row. Unset `layout`."
        )
    result = result or read_wide_layout(cells, numbers, axis, columns, notes).sort_by_date()
    if isinstance(result, ParsedTable) and axis.dates is not None and cells.continuation_rows:
        return replace(result, file_boundary_dates=_find_table_boundaries(cells, axis.dates))
    return result


def _find_table_boundaries(cells: Cells, dates: pd.DatetimeIndex) -> tuple[pd.Timestamp, ...]:
    """Return the last date of each joined table but the latest, after which a level may restart as in a new file."""
    table_numbers = np.searchsorted(cells.continuation_rows, cells.body.index)
    return tuple(sorted(pd.Series(dates).groupby(table_numbers).max())[:-1])


def _read_long_or_equity_export(
    cells: Cells, numbers: ParsedNumbers, axis: TimeAxis, columns: list[int], options: ReadOptions, notes: list[str]
) -> LayoutResult | None:
    """Return the table in long layout or as one run's equity export, or None if it is neither."""
    if (dates := axis.dates) is None:
        return None
    is_polled_equity = (
        len(columns) == 1
        and not dates.is_unique
        and headings.is_heading_match(cells.heading_keys[columns[0]], headings.ACCOUNT_PATTERN)
    )
    if is_polled_equity and options.layout is None:
        return _read_equity_export(cells, numbers, axis, columns[0], notes)
    has_candidate_column = options.candidate_column not in (None, NO_COLUMN)
    if options.layout == "long" or (
        options.layout is None and (has_candidate_column or dates.nunique() <= 0.75 * len(dates))
    ):
        if headings.find_all_columns(cells.heading_keys, headings.SCORE_PATTERN) and dates.nunique() == 1:
            raise_missing_time_axis("summary statistics for each candidate")
        return read_long_layout(cells, numbers, dates, columns, options, notes)
    column = None if options.layout == "wide" else _find_equity_column(cells, numbers.values, dates, options)
    return None if column is None else _read_equity_export(cells, numbers, axis, column, notes)


def _find_data_columns(cells: Cells, values: FloatArray, axis: TimeAxis, notes: list[str]) -> list[int]:
    """Return the indices of the columns that are not dates, row numbers or empty separators."""
    if counter_columns := find_row_number_columns(cells, values, axis):
        notes.append(
            f"Left out {format_list(map(cells.get_column_name, counter_columns))}, which only numbers the rows."
        )
    return [
        column
        for column in range(values.shape[1])
        if column not in axis.source_columns
        and column not in counter_columns
        and (cells.headings[column] or not np.isnan(values[:, column]).all())
    ]


def _find_equity_column(cells: Cells, values: FloatArray, dates: pd.DatetimeIndex, options: ReadOptions) -> int | None:
    """Return the index of the equity column if the table is one run's export with a balance or drawdown column."""
    keys = cells.heading_keys
    if (
        len(keys) >= 20
        or not headings.find_all_columns(keys, headings.EQUITY_AUXILIARY_PATTERN)
        or options.cost_columns
    ):
        return None
    explicit_columns = list(map(cells.find_column_index, options.column))
    columns = explicit_columns or headings.find_all_columns(keys, headings.EQUITY_PATTERN)
    run_columns = RunColumns(cells.column_labels, replace_out_of_range(values[np.argsort(dates, kind="stable")]))
    strategy_column = headings.find_column(keys, headings.STRATEGY_PATTERN)
    if (
        len(columns) != 1
        or columns[0] not in run_columns.find_account_columns()
        or (strategy_column is not None and cells.get_column_text(strategy_column).nunique() > 1)
    ):
        return None
    account = AccountColumns(run_columns.labels, run_columns.values, columns[0])
    has_flows = options.cash_flows != (NO_COLUMN,) and (
        options.cash_flows or account.find_flow_columns() or account.find_implied_flows()
    )
    return None if has_flows else columns[0]


def _read_equity_export(
    cells: Cells, numbers: ParsedNumbers, axis: TimeAxis, equity_column: int, notes: list[str]
) -> LayoutResult:
    """Return `equity_column` as a one-column table, or as events if it was sampled at irregular times."""
    ignored_names = [
        cells.get_column_name(column)
        for column, key in enumerate(cells.heading_keys)
        if key and column != equity_column and column not in axis.source_columns
    ]
    if ignored_names:
        notes.append(f"Took '{cells.get_column_name(equity_column)}' and left out {format_list(ignored_names)}.")
    table = replace(read_wide_layout(cells, numbers, axis, [equity_column], notes), layout="runs")
    table.validate_columns(table.names)
    if not (table.values[[0, -1]] > 0).all():
        return table.sort_by_date()  # May be cumulative profit, so the kind is inferred later.
    events = extract_equity_events(pd.DatetimeIndex(table.index), table.values[:, 0], notes)
    return replace(table, kind="equity").sort_by_date() if events is None else [replace(events, preview=cells.preview)]
