"""Reader for TradingView's list of trades, alone or in a workbook. Each trade has an entry row and an exit row."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.layouts.closed_trades import TradeListSchema, match_column_text
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.time_axis import find_date_columns
from pbo_core.io.layouts.trades import extract_closed_trades
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells, NoRowsError, Row
from pbo_core.io.parsing.dates import parse_date_column
from pbo_core.io.parsing.file_formats import FileContents, RawDocument
from pbo_core.io.parsing.sheets import SheetCollection, parse_sheet_rows
from pbo_core.io.platforms.reports import (
    find_backtest_period,
    is_trades_layout_allowed,
    iterate_labeled_values,
    parse_labeled_metric,
    reconcile_net_profit,
)
from pbo_core.utils.arrays import BoolArray
from pbo_core.utils.text import truncate_middle

_TYPE_COLUMN = 1
_TRADE_NUMBER_PATTERN = r"trade(no|number)?"
_PROFIT_PATTERN = r"(net)?(pl|pnl|profit)([a-z]{3,5})?"
"""A profit heading, optionally followed by any currency code or NONE."""
_OPEN_SIGNAL_PATTERN = (
    r"^(?:open|offen|ouverte?|abiert[oa]|abert[oa]|apert[oa]|otwart[ay]|aç.k|öppen|terbuka|mở|откр.*"
    r"|未平仓|未平倉|持仓中?|未決済|オープン|오픈|미결제?)$"
)
_DATE_RANGE_PATTERN = r"^(.*\d{4}.*?) — (.*\d{4}.*)$"


def read_export(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the closed trades as runs, or None for another format."""
    if isinstance(contents, RawDocument) or not is_trades_layout_allowed(options):
        return None
    return _parse_trades(contents, options) if isinstance(contents, Cells) else _parse_workbook(contents, options)


def _parse_workbook(sheets: SheetCollection, options: ReadOptions) -> list[RunEvents] | None:
    """Return the runs in the trades sheet, with the period, capital and parameters from the other sheets."""
    trade_sheet_names = [
        name for name in sheets.get_readable_names(options.sheet)[:8] if _is_trade_sheet(sheets.read_first_rows(name))
    ]
    if not trade_sheet_names:
        return None
    try:
        runs = _parse_trades(parse_sheet_rows(sheets.read_rows(trade_sheet_names[0]), options.decimal), options)
    except NoRowsError:
        runs = [RunEvents()]
    other_sheets = [sheets.read_first_rows(name) for name in sheets.visible_names[:8] if name != trade_sheet_names[0]]
    if runs is None or len(runs) > 1 or not other_sheets:
        return runs
    property_rows = [row for row in sheets.read_rows(sheets.visible_names[-1]) if len(row) == 2]
    # If its label is translated, the backtesting range is the last range: it follows the narrower trading range.
    range_rows = [[*iterate_labeled_values(property_rows, "backtestingrange")], *property_rows[::-1]]
    run = replace(
        runs[0],
        reported_range=find_backtest_period(range_rows, _DATE_RANGE_PATTERN),
        capital=parse_labeled_metric(property_rows + other_sheets[0], "initialcapital", options),
        parameters={name: value for name, value in property_rows if not re.search(_DATE_RANGE_PATTERN, value[:200])},
    )
    return [reconcile_net_profit(run, parse_labeled_metric(other_sheets[0], "netprofit", options))]


def _is_trade_sheet(rows: list[Row]) -> bool:
    if not rows or not 6 <= len(rows[0]) <= 30:
        return False
    has_paired_rows = len(rows) > 2 and rows[1][:1] == rows[2][:1] and "".join(rows[1][:1]).isdigit()
    return has_paired_rows or headings.is_heading_match("".join(rows[0][:2]), f"{_TRADE_NUMBER_PATTERN}type")


def _parse_trades(cells: Cells, options: ReadOptions) -> list[RunEvents] | None:
    """Return the closed trades as runs, or None if `cells` is not TradingView's list. Open trades are excluded."""
    if not 3 <= len(cells.heading_keys) <= 30 or len(cells.text_columns) < 2:
        return None
    number_column = headings.find_column(cells.heading_keys, _TRADE_NUMBER_PATTERN)
    if (schema := _detect_english_schema(cells)) is None:
        number_column, schema = 0, _detect_translated_schema(cells, options)
        note = "Read as TradingView's list in translation. Check that no trade that is still open was counted."
        cells = replace(cells, notes=(*cells.notes, note))
    if schema is None:
        return None
    exit_mask, times = schema.closed_mask, cells.get_column_text(schema.exit_time_column)
    signal_columns = [column for column in cells.text_columns[:4] if column != _TYPE_COLUMN]
    open_mask = exit_mask & np.any(
        [match_column_text(cells, column, _OPEN_SIGNAL_PATTERN) for column in signal_columns], axis=0
    )
    if open_mask.any():  # An open trade is valued at the last bar. On earlier days, "Open" is the name of an order.
        dates = _parse_times(cells, schema.exit_time_column, options).dt.normalize()
        open_mask &= (dates == dates.max()).to_numpy()
    open_mask |= exit_mask & ~match_column_text(cells, schema.exit_time_column, r"\d")
    entry_times = None
    if number_column is not None:
        trade_numbers = cells.get_column_text(number_column)
        entry_time_by_trade = times[~exit_mask].groupby(trade_numbers[~exit_mask]).first()
        entry_times = trade_numbers.map(entry_time_by_trade).astype("str").fillna(times)
    schema = replace(schema, closed_mask=exit_mask & ~open_mask, entry_times=entry_times, includes_open_profit=True)
    return extract_closed_trades(cells, schema, options, open_trade_count=int(open_mask.sum()))


def _detect_english_schema(cells: Cells) -> TradeListSchema | None:
    """Return the schema of a list with English headings, or None."""
    keys = cells.heading_keys
    time_column, type_column = (headings.find_column(keys, pattern) for pattern in (r"dateandtime|datetime", "type"))
    profit_column = headings.find_column(keys, headings.NET_PROFIT_PATTERN, headings.PROFIT_PATTERN, _PROFIT_PATTERN)
    exit_mask = match_column_text(cells, type_column, "exit")
    valid_mask = exit_mask | match_column_text(cells, type_column, "entry")
    if time_column is None or type_column is None or profit_column is None or not valid_mask.any():
        return None
    if not valid_mask.all():
        row = int(valid_mask.argmin())
        raise InputError(
            f"Row {cells.body.index[row]} has the type '{truncate_middle(cells.get_column_text(type_column).iloc[row])}"
            "', which is neither an entry nor an exit. Correct its type."
        )
    return TradeListSchema(
        time_column,
        ResultFormula((profit_column,)),
        is_net=True,
        closed_mask=exit_mask,
        running_total_columns=headings.find_all_columns(keys, f"cum(ulative)?{_PROFIT_PATTERN}"),
    )


def _detect_translated_schema(cells: Cells, options: ReadOptions) -> TradeListSchema | None:
    """Return the schema of a translated list from its column order, or None.

    Each money column is followed by its percentage, and the first money column is the profit.
    """
    keys = cells.heading_keys
    money_columns = [
        column for column in range(4, len(keys) - 1) if "%" in keys[column + 1] and "%" not in keys[column]
    ]
    date_columns = [column for column in find_date_columns(cells) if column in (2, 3)]
    if len(money_columns) < 2 or len(date_columns) != 1 or _TYPE_COLUMN not in cells.text_columns:
        return None
    trade_numbers = cells.get_column_text(0)
    if (
        len(trade_numbers) % 2
        or not trade_numbers.str.isdigit().all()
        or (trade_numbers[::2].to_numpy() != trade_numbers[1::2]).any()
    ):
        return None
    return TradeListSchema(
        date_columns[0],
        ResultFormula((money_columns[0],)),
        is_net=True,
        closed_mask=_infer_exit_mask(cells, date_columns[0], options),
        # The running total follows the profit in older exports, and the two excursions in newer ones.
        running_total_columns=[money_columns[1], money_columns[-1]],
    )


def _parse_times(cells: Cells, column: int, options: ReadOptions) -> pd.Series:
    """Parse the timestamps in `column`, with NaT for a cell without digits, such as the exit of an open trade."""
    text = cells.get_column_text(column)
    text = text[text.str.contains(r"\d")]
    times = parse_date_column(text, options.date_order, [], is_evenly_spaced=False)
    return pd.Series(times, text.index).reindex(cells.body.index)


def _infer_exit_mask(cells: Cells, time_column: int, options: ReadOptions) -> BoolArray:
    """Return a mask of the first or of the second row of every pair, whichever is more often the later one."""
    times = _parse_times(cells, time_column, options)
    first_times, second_times = times.to_numpy().reshape(-1, 2).T
    is_exit_first = (first_times > second_times).sum() >= (first_times < second_times).sum()
    return np.asarray(np.arange(len(times)) % 2 != is_exit_first)
