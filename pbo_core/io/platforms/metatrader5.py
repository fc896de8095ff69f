"""Reader for MetaTrader 5's deals in xlsx, HTML or CSV. They are recognized by structure, so in any language."""

from dataclasses import replace
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.io.layouts.closed_trades import TradeListSchema, match_column_text
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.time_axis import raise_missing_time_axis
from pbo_core.io.layouts.trade_labels import CHARGE_PATTERN
from pbo_core.io.layouts.trades import extract_closed_trades
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells, Row
from pbo_core.io.parsing.dates import is_date
from pbo_core.io.parsing.file_formats import FileContents, RawDocument
from pbo_core.io.parsing.names import normalize_key_column
from pbo_core.io.parsing.numerals import is_number, parse_numeric_cells, replace_out_of_range
from pbo_core.io.parsing.sheets import SheetCollection, parse_sheet_rows
from pbo_core.io.platforms.reports import (
    find_backtest_period,
    is_trades_layout_allowed,
    parse_key_value_pairs,
    parse_labeled_metric,
    reconcile_net_profit,
)
from pbo_core.utils.arrays import FloatArray

_DEAL_KEYS = ("time", "deal", "symbol", "type", "direction", "volume", "price", "order", "commission", "swap", "profit")
"""The heading keys before Balance and Comment. Translated reports have the same column order."""
_PROFIT_KEYS = ("commission", "fee", "swap", "profit")
_REQUIRED_KEYS = {"time", "deal", "symbol", "type", "volume", "commission", "profit"}
_PERIOD_PATTERN = r"\((\d{4}\.\d\d\.\d\d) - (\d{4}\.\d\d\.\d\d)\)"
_MAX_COLUMNS = 20


def read_export(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the deals as one run, or None for another format. Raise `InputError` for the optimizer's scores."""
    if (
        isinstance(contents, RawDocument)
        and b"Tester Optimizator Results" in contents.data.replace(b"\0", b"")[:10_000]
    ):
        raise_missing_time_axis("MetaTrader's score for each pass")
    if isinstance(contents, RawDocument) or not is_trades_layout_allowed(options):
        return None
    if isinstance(contents, SheetCollection):
        return _parse_report(contents, options)
    if len(contents.heading_keys) > _MAX_COLUMNS or contents.body.empty:
        return None
    columns = _find_deal_columns(contents.headings, list(contents.preview.rows[0]))
    return None if columns is None else _parse_deals(contents, columns, options)


def _find_deal_columns(header: Row, first_row: Row) -> dict[str, int] | None:
    """Return the column index of each heading key, or None if the two rows do not begin a table of deals."""
    if len(header) < len(_REQUIRED_KEYS) or not header[0] or is_date(header[0]):
        return None
    if set(keys := list(map(headings.normalize_heading, header))) >= _REQUIRED_KEYS:
        return {key: keys.index(key) for key in keys}
    if sum(map(bool, header)) < len(_DEAL_KEYS) + 2 or len(first_row) <= len(_DEAL_KEYS):
        return None
    time, deal_number, symbol, deal_type, direction, volume, *_ = first_row
    is_deposit = deal_type and not is_number(deal_type) and not (symbol or direction or volume)
    is_trade = deal_type in ("buy", "sell") and direction.startswith(("in", "out"))
    if not (is_date(time) and deal_number.isdigit() and (is_deposit or is_trade)):
        return None
    # An account history also has a fee column, which shifts the deposit's amount and balance one column right.
    has_fees = is_deposit and len(first_row) > 12 and first_row[11] == first_row[12] != first_row[10]
    keys = [*_DEAL_KEYS[:9], *(["fee"] if has_fees else []), *_DEAL_KEYS[9:], "balance"]
    return {key: column for column, key in enumerate(keys)}


def _parse_report(sheets: SheetCollection, options: ReadOptions) -> list[RunEvents] | None:
    """Return the deals in the first three sheets, with the period and parameters listed above them, or None."""
    preceding_rows: list[Row] = []
    for name in sheets.get_readable_names(options.sheet)[:3]:
        if max(map(len, sheets.read_first_rows(name)), default=0) > _MAX_COLUMNS:
            return None
        rows = sheets.read_rows(name)
        for index, (header, first_row) in enumerate(pairwise(rows)):
            if (columns := _find_deal_columns(header, first_row)) is None:
                continue
            deal_rows = takewhile(lambda row: any(map(is_date, row[:2])), rows[index + 1 :])
            cells = parse_sheet_rows([header, *deal_rows], options.decimal, index + 1, row_offset=index)
            summary_rows = [row for row in preceding_rows + rows[:index] if row and not is_date(row[0])]
            period = find_backtest_period(summary_rows, _PERIOD_PATTERN)
            parameters = parse_key_value_pairs(cell for row in summary_rows for cell in row)
            runs = [
                replace(run, reported_range=period, parameters=parameters)
                for run in _parse_deals(cells, columns, options)
            ]
            net_profit = parse_labeled_metric(summary_rows + rows[-30:], "totalnetprofit", options)
            return runs if len(runs) > 1 else [reconcile_net_profit(runs[0], net_profit)]
        preceding_rows += rows
    return None


def _parse_deals(cells: Cells, columns: dict[str, int], options: ReadOptions) -> list[RunEvents]:
    """Return the trades and charges as runs. Transfers are excluded, and an initial deposit is the capital."""
    time_column, volume_column, balance_column = columns["time"], columns["volume"], columns.get("balance")
    deal_mask = (cells.get_column_text(time_column) != "").to_numpy()  # The last row has totals and no time.
    result_mask = deal_mask & (
        (cells.get_column_text(columns["symbol"]) != "").to_numpy()
        | match_column_text(cells, columns["type"], CHARGE_PATTERN)
    )
    skip_columns = set(range(len(cells.heading_keys))).difference((volume_column, balance_column))
    numbers = replace_out_of_range(parse_numeric_cells(cells, options.decimal, skip_columns).values)
    schema = TradeListSchema(
        time_column,
        ResultFormula(tuple(columns[key] for key in _PROFIT_KEYS if key in columns)),
        is_net=True,
        closed_mask=result_mask,
        transfer_mask=deal_mask & ~result_mask,
        entry_times=_match_entry_times(cells, columns, np.nan_to_num(numbers[:, volume_column])),
        running_total_columns=[] if balance_column is None else [balance_column],
    )
    runs = extract_closed_trades(
        replace(cells, notes=("Read as MetaTrader 5's deals, entries included.",)), schema, options
    )
    deposit = None if balance_column is None or result_mask[0] else float(numbers[0, balance_column])
    return [replace(run, event_label="deal", capital=deposit) for run in runs]


def _match_entry_times(cells: Cells, columns: dict[str, int], lots: FloatArray) -> pd.Series:
    """Return the entry time of the position that each deal closes, or the deal's time if it opens one.

    Matching is FIFO within each symbol: the nth lot sold pairs with the nth lot bought.
    """
    entry_rows = np.arange(len(lots))
    symbols = normalize_key_column(cells.body[columns["symbol"]]).str.upper()
    side_masks = [match_column_text(cells, columns["type"], f"^{side}$") for side in ("buy", "sell")]
    for symbol in symbols.unique():
        buy_rows, sell_rows = (np.flatnonzero(side_mask & (symbols == symbol).to_numpy()) for side_mask in side_masks)
        for rows, opposite_rows in ((buy_rows, sell_rows), (sell_rows, buy_rows)):
            match_indices = np.cumsum(lots[opposite_rows]).searchsorted(np.cumsum(lots[rows]) - lots[rows] + 1e-6)
            entry_rows[rows] = np.minimum(rows, np.append(opposite_rows, len(lots))[match_indices])
    return cells.get_column_text(columns["time"]).iloc[entry_rows].set_axis(cells.body.index)
