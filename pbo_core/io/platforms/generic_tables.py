"""Readers for tables in a generic layout, whose platform determines which cost columns remain to be subtracted."""

from dataclasses import replace

from pbo_core.config.settings import NO_COLUMN, ReadOptions, ValueKind
from pbo_core.io.layouts.dispatch import parse_layout
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.runs import extract_result_column
from pbo_core.io.layouts.trades import is_trade_list, read_trades
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.file_formats import FileContents
from pbo_core.io.parsing.headings import STRATEGY_PATTERN, find_column
from pbo_core.io.platforms.reports import is_trades_layout_allowed

# For each platform: the heading keys that identify it, its return column, the costs to subtract, and their kind.
_DAILY_REPORT_COLUMNS: dict[str, tuple[set[str], str, tuple[str, ...], ValueKind]] = {
    "qlib": ({"return", "cost", "turnover", "bench"}, "return", ("cost",), "return"),
    "zipline": ({"returns", "portfoliovalue", "algorithmperiodreturn"}, "returns", (), "return"),
    "Interactive Brokers Flex": ({"todate", "twr"}, "twr", (), "percent"),
}
# For each platform: the heading keys that identify it, its profit column, and the cost columns to subtract.
_TRADE_LIST_COLUMNS = {
    "backtesting.py": ({"entrybar", "exitbar", "returnpct"}, "pnl", ()),
    "vectorbt": ({"avgentryprice", "entryfees", "exitfees"}, "pnl", ()),
    "freqtrade": ({"profitratio", "feeopen"}, "profitabs", ()),
    "Myfxbook": ({"opendate", "closedate", "action", "pips", "gain"}, "profit", ()),
    "QuantConnect": ({"entrytime", "exittime", "iswin", "mae"}, "pl", ("fees",)),
}


def read_daily_report(contents: FileContents, options: ReadOptions) -> ParsedTable | None:
    """Return one run's net returns, or None for another format or if `options` selects another column or layout."""
    if (
        not isinstance(contents, Cells)
        or options.column
        or options.candidate_column not in (None, NO_COLUMN)
        or options.layout not in (None, "runs")
    ):
        return None
    keys = contents.heading_keys
    for signature_keys, return_column, cost_columns, kind in _DAILY_REPORT_COLUMNS.values():
        if signature_keys <= set(keys) and find_column(keys, STRATEGY_PATTERN) is None:
            table = parse_layout(contents, options.with_changes(layout="wide"))
            assert isinstance(table, ParsedTable)
            options = options.with_changes(
                column=return_column, cost_columns=(*cost_columns, *options.cost_columns), cash_flows=NO_COLUMN
            )
            return replace(extract_result_column(table, options), kind=kind)
    return None


def read_trade_list(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the runs of a trade list from a platform in `_TRADE_LIST_COLUMNS`, or None for another format."""
    if not isinstance(contents, Cells) or not is_trades_layout_allowed(options) or not is_trade_list(contents):
        return None
    keys = contents.heading_keys
    for signature_keys, profit_key, cost_keys in _TRADE_LIST_COLUMNS.values():
        if {*signature_keys, profit_key, *cost_keys} <= set(keys):
            return read_trades(
                contents, options, ResultFormula((keys.index(profit_key),), tuple(map(keys.index, cost_keys)))
            )
    return None
