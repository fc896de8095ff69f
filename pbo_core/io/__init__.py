"""Input: decode sources into cells, parse cells into a `ParsedTable`, and interpret that table as `Returns`."""

from pbo_core.config.settings import LOAD_OPTIONS
from pbo_core.io.api import load_owned_table, read_returns, read_returns_with_options
from pbo_core.io.factors import split_factor_sources
from pbo_core.io.inference.interpreter import interpret_table
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.prices import Prices, load_price_table, read_prices
from pbo_core.io.references import TableWithReferences
from pbo_core.io.sources.files import Source, Upload, is_separate_source
from pbo_core.io.sources.limits import MAX_CELLS
from pbo_core.io.turnover import attach_turnover

__all__ = [
    "LOAD_OPTIONS",
    "MAX_CELLS",
    "ParsedTable",
    "Prices",
    "Source",
    "TableWithReferences",
    "Upload",
    "attach_turnover",
    "interpret_table",
    "is_separate_source",
    "load_owned_table",
    "load_price_table",
    "load_table",
    "read_prices",
    "read_returns",
    "read_returns_with_options",
    "split_factor_sources",
]
