"""Readers for brokers' account histories: Alpaca's portfolio history and MetaTrader 4's statement."""

from dataclasses import replace
from itertools import takewhile

import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.io.layouts.closed_trades import TradeListSchema, match_column_text
from pbo_core.io.layouts.dispatch import parse_layout
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.runs import extract_result_column
from pbo_core.io.layouts.trades import extract_closed_trades
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.cells import Cells, Row
from pbo_core.io.parsing.dates import is_date
from pbo_core.io.parsing.file_formats import FileContents
from pbo_core.io.parsing.sheets import SheetCollection, parse_sheet_rows
from pbo_core.io.platforms.reports import is_trades_layout_allowed, parse_labeled_metric, reconcile_net_profit

_ALPACA_KEYS = {"timestamp", "equity", "profitloss", "profitlosspct"}
_OPEN_TIME_COLUMN, _TYPE_COLUMN, _CLOSE_TIME_COLUMN, _MAGIC_COLUMN, _STATEMENT_COLUMN_COUNT = 1, 2, 8, 9, 14
_AMOUNT_COLUMNS = (10, 11, 12, 13)
"""Commission, Taxes, Swap and Profit."""


def read_alpaca_history(contents: FileContents, options: ReadOptions) -> ParsedTable | None:
    """Return the account's equity by New York date, or None for another format."""
    if (
        not isinstance(contents, Cells)
        or not set(contents.heading_keys) >= _ALPACA_KEYS
        or options.layout not in (None, "runs")
        or contents.body.empty
    ):
        return None
    time_column = contents.heading_keys.index("timestamp")
    seconds = pd.to_numeric(contents.body[time_column], errors="coerce")
    if contents.body[time_column].dtype.kind != "M" and seconds.between(1e9, 5e9).all():
        # A day is stamped at 20:00 in New York, which is the next day in UTC.
        body = contents.body.copy()
        body[time_column] = pd.to_datetime(seconds, unit="s", utc=True).dt.tz_convert("America/New_York")
        note = "Read as Alpaca's portfolio history, by the day in New York."
        contents = replace(contents, body=body, notes=(*contents.notes, note))
    table = parse_layout(contents, options.with_changes(layout="wide"))
    assert isinstance(table, ParsedTable)
    if options.column:
        return extract_result_column(table, options)
    equity_label = contents.column_labels[contents.heading_keys.index("equity")]
    return replace(extract_result_column(table, options.with_changes(column=equity_label)), kind="equity")


def read_metatrader4_statement(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the Closed Transactions, or None for another format. Open Trades and Working Orders follow them."""
    if not isinstance(contents, SheetCollection) or not contents.names or not is_trades_layout_allowed(options):
        return None
    sheet_name = options.sheet if options.sheet in contents.names else contents.names[0]
    first_rows = contents.read_first_rows(sheet_name)
    header_index = next((index for index, row in enumerate(first_rows) if _is_statement_header(row)), None)
    if header_index is None:
        return None
    rows = contents.read_rows(sheet_name)
    header, later_rows = rows[header_index], rows[header_index + 1 :]
    closed_rows = list(takewhile(lambda row: row[:2] != header[:2], later_rows))
    open_rows = takewhile(lambda row: row[:2] != header[:2], later_rows[len(closed_rows) + 1 :])
    table_rows = [[*header, "Magic"]]
    for row, next_row in zip(closed_rows, [*closed_rows[1:], []], strict=False):
        # An expert adviser's number is in a row of its own, below its order.
        has_magic = len(next_row) > _MAGIC_COLUMN and not any(next_row[:_MAGIC_COLUMN])
        magic = next_row[_MAGIC_COLUMN] if has_magic else ""
        padded_row = [*row, *[""] * _STATEMENT_COLUMN_COUNT][:_STATEMENT_COLUMN_COUNT]
        table_rows.append([*padded_row, magic] if _is_order_row(row) else [])
    open_trade_count = sum(map(_is_order_row, open_rows))
    if not any(table_rows[1:]):
        return [RunEvents()]
    cells = replace(
        parse_sheet_rows(table_rows, options.decimal, header_index + 1, row_offset=header_index),
        notes=("Read as MetaTrader 4's account statement.",),
    )
    is_order = match_column_text(cells, _TYPE_COLUMN, "^(?:buy|sell)")
    schema = TradeListSchema(
        _CLOSE_TIME_COLUMN,
        ResultFormula(_AMOUNT_COLUMNS),
        is_net=True,
        closed_mask=match_column_text(cells, _TYPE_COLUMN, "^(?:buy|sell)$"),  # A cancelled order is a "buy limit".
        transfer_mask=~is_order,
        entry_times=cells.get_column_text(_OPEN_TIME_COLUMN),
    )
    runs = extract_closed_trades(cells, schema, options, open_trade_count)
    closed_profit = parse_labeled_metric(closed_rows, "closedpl", options)
    return runs if len(runs) > 1 else [reconcile_net_profit(runs[0], closed_profit)]


def _is_statement_header(row: Row) -> bool:
    return (
        len(row) == _STATEMENT_COLUMN_COUNT
        and (row[0], row[_CLOSE_TIME_COLUMN]) == ("Ticket", "Close Time")
        and row[_AMOUNT_COLUMNS[0] :] == ["Commission", "Taxes", "Swap", "Profit"]
    )


def _is_order_row(row: Row) -> bool:
    return len(row) > _OPEN_TIME_COLUMN and row[0].isdigit() and is_date(row[_OPEN_TIME_COLUMN])
