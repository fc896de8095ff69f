"""Readers for the exports of backtesting platforms. Each returns None for a file that its platform did not write."""

import re
from collections.abc import Callable

from pbo_core.config.settings import ReadOptions
from pbo_core.io.layouts.events import LayoutResult
from pbo_core.io.parsing.file_formats import FileContents
from pbo_core.io.platforms import brokers, freqtrade, generic_tables, lean, metatrader4, metatrader5, tradingview
from pbo_core.io.sources.files import Upload, get_file_suffix

PLATFORM_READERS: dict[str, Callable[[FileContents, ReadOptions], LayoutResult | None]] = {
    "freqtrade": freqtrade.read_export,
    "QuantConnect LEAN": lean.read_export,
    "MetaTrader 5": metatrader5.read_export,
    "MetaTrader 4": metatrader4.read_export,
    "MetaTrader 4 statement": brokers.read_metatrader4_statement,
    "Alpaca": brokers.read_alpaca_history,
    "TradingView": tradingview.read_export,
    "qlib, zipline and Interactive Brokers": generic_tables.read_daily_report,
    "other lists of trades": generic_tables.read_trade_list,
}
_METATRADER_REGEX = re.compile(rb"strategy tester|client terminal|<title>statement:", re.IGNORECASE)
_AUXILIARY_FILE_REGEX = re.compile(f"{freqtrade.AUXILIARY_FILE_PATTERN}|{lean.AUXILIARY_FILE_PATTERN}")


def read_platform_export(contents: FileContents, options: ReadOptions) -> LayoutResult | None:
    """Return the result of the first reader that recognizes `contents`, or None."""
    return next(filter(None, (reader(contents, options) for reader in PLATFORM_READERS.values())), None)


def is_potential_result_file(file: Upload) -> bool:
    """Return False for an HTML page that MetaTrader did not write, such as a chart saved next to the results."""
    is_html = get_file_suffix(file.name) in (".htm", ".html")
    return not is_html or _METATRADER_REGEX.search(file.data[:8000].replace(b"\0", b"")) is not None


def is_auxiliary_file(name: str) -> bool:
    """Return whether `name` is that of a log or metadata file that a platform writes next to its results."""
    return _AUXILIARY_FILE_REGEX.search(name) is not None
