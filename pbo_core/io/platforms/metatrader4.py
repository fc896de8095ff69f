"""Reader for MetaTrader 4's HTML tester report. The orders are recognized by structure, so in any language."""

from dataclasses import replace

from pbo_core.config.settings import ReadOptions
from pbo_core.io.layouts.closed_trades import TradeListSchema
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.trades import extract_closed_trades
from pbo_core.io.parsing.cells import Row
from pbo_core.io.parsing.dates import is_date
from pbo_core.io.parsing.file_formats import FileContents
from pbo_core.io.parsing.numerals import parse_single_number
from pbo_core.io.parsing.sheets import SheetCollection, parse_sheet_rows
from pbo_core.io.platforms.reports import (
    find_backtest_period,
    is_trades_layout_allowed,
    parse_key_value_pairs,
    parse_labeled_metric,
    reconcile_net_profit,
)

_TIME_COLUMN, _ORDER_COLUMN, _PROFIT_COLUMN, _BALANCE_COLUMN, _COLUMN_COUNT = 1, 3, 8, 9, 10
_PERIOD_PATTERN = r"(\d{4}\.\d\d\.\d\d) \d\d:\d\d - (\d{4}\.\d\d\.\d\d) \d\d:\d\d"
"""The range of the tested bars. The requested range follows it in parentheses, and may include days with no data."""


def read_export(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the report's closed orders as one run, or None for another format."""
    if (
        not isinstance(contents, SheetCollection)
        or not contents.title.startswith("Strategy Tester:")
        or not contents.names
        or not is_trades_layout_allowed(options)
    ):
        return None
    summary_rows = contents.read_rows(contents.names[0])
    order_rows = contents.read_rows(contents.names[1]) if len(contents.names) > 1 else []
    net_profit = parse_labeled_metric(summary_rows, "totalnetprofit", options)
    period = find_backtest_period(summary_rows, _PERIOD_PATTERN)
    if len(order_rows) > 1 and _is_order_table(order_rows):
        run = _parse_orders(order_rows, options)
    elif len(order_rows) <= 1 and not net_profit and period:
        run = RunEvents()
    else:
        return None
    parameters = parse_key_value_pairs(
        pair for row in summary_rows for cell in row if ";" in cell for pair in cell.split(";")
    )
    return [reconcile_net_profit(replace(run, reported_range=period, parameters=parameters), net_profit)]


def _is_order_table(rows: list[Row]) -> bool:
    return len(rows[0]) == _COLUMN_COUNT and len(rows[1]) > _ORDER_COLUMN and is_date(rows[1][_TIME_COLUMN])


def _parse_orders(rows: list[Row], options: ReadOptions) -> RunEvents:
    """Return the closed orders as a run, whose capital is the balance before the first of them."""
    cells = replace(
        parse_sheet_rows(rows, options.decimal, header_rows=1),
        notes=("Read as MetaTrader 4's report: each closed order's profit, which is net of commission and swap.",),
    )
    closed_mask = (cells.get_column_text(_PROFIT_COLUMN) != "").to_numpy()
    schema = TradeListSchema(
        _TIME_COLUMN,
        ResultFormula((_PROFIT_COLUMN,)),
        is_net=True,
        closed_mask=closed_mask,
        entry_times=cells.get_column_text(_TIME_COLUMN)
        .groupby(cells.get_column_text(_ORDER_COLUMN))
        .transform("first"),
        running_total_columns=[_BALANCE_COLUMN],
    )
    (run,) = extract_closed_trades(cells, schema, options.with_changes(candidate_column=None))
    balance = parse_single_number(cells.get_column_text(_BALANCE_COLUMN).iloc[closed_mask.argmax()], options.decimal)
    return run if balance is None or not closed_mask.any() else replace(run, capital=round(balance - run.values[0], 2))
