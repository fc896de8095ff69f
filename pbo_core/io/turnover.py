"""Functions that read a turnover matrix and align it with a matrix of returns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.names import make_default_names
from pbo_core.io.sources.files import Source
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray, as_readonly
from pbo_core.utils.text import format_count, format_list, truncate_middle


def attach_turnover(returns: Returns, source: Source, options: ReadOptions) -> Returns:
    """Return `returns` with the turnover in `source` attached. `options` are those that `returns` was read with."""
    table = load_table(source, options.select_fields(("date_order", "decimal")))
    if (panel := returns.market_panel) is None or set(returns.names) <= set(table.names):
        return replace(returns, turnover=as_readonly(_read_turnover(returns, table, options)))
    panel = panel.select_sets(returns.names)
    has_column = np.array(panel.source_names) != ""
    has_data = ~np.isnan(panel.values).reshape(returns.row_count, -1)
    names = tuple(filter(None, panel.source_names))
    unpooled = returns.with_values(np.zeros((returns.row_count, len(names))), names=names, parameters=None)
    cells = np.zeros(has_data.shape)
    cells[:, has_column] = _read_turnover(unpooled, table, options, ~has_data[:, has_column])
    return replace(returns, turnover=as_readonly(panel.pool_cells(cells.reshape(panel.values.shape))))


def _read_turnover(
    returns: Returns, table: ParsedTable, options: ReadOptions, is_closed: BoolArray | bool = False
) -> FloatArray:
    """Return the turnover in `table` for each cell of `returns`. It may be missing where a market `is_closed`."""
    columns = _match_columns(returns, table, options)
    names = tuple(table.names[column] for column in columns)
    table.validate_columns(names)
    scale = [100 if name in table.percent_cell_columns | table.percent_heading_columns else 1 for name in names]
    turnover = table.values[np.ix_(_match_rows(returns, table), columns)] / scale
    turnover[np.isnan(turnover) & (is_closed | (options.missing == "zero"))] = 0
    if not (valid_mask := np.isfinite(turnover) & (turnover >= 0)).all():
        row, column = divmod(int(valid_mask.argmin()), returns.candidate_count)
        value_text = "missing" if np.isnan(turnover[row, column]) else f"{turnover[row, column]:g}"
        raise InputError(
            f"The turnover of '{truncate_middle(returns.names[column])}' at {returns.get_row_label(row)} is "
            f"{value_text}. Give the size of the position traded, which is zero or more."
        )
    return np.asarray(turnover)


def _match_columns(returns: Returns, table: ParsedTable, options: ReadOptions) -> IntArray:
    """Return the index in `table` of each candidate's column: by name, or by position if `table` has no names."""
    columns = pd.Index(table.names).get_indexer(pd.Index(returns.names))
    if (columns < 0).all() and table.names == make_default_names(returns.candidate_count):
        return np.arange(returns.candidate_count)
    if missing_names := [name for name, column in zip(returns.names, columns, strict=True) if column < 0]:
        raise InputError(
            f"The turnover has no column for {format_list(missing_names)}. "
            "Give its columns the same names as the candidates."
        )
    expected_names = {*returns.names, *options.exclude, *options.factors, options.benchmark, options.risk_free}
    has_dropped_candidates = options.set_aside or options.missing == "drop_candidates"
    if not has_dropped_candidates and (extra_names := [name for name in table.names if name not in expected_names]):
        raise InputError(f"The turnover has columns that are not candidates: {format_list(extra_names)}. Delete them.")
    return columns


def _match_rows(returns: Returns, table: ParsedTable) -> IntArray:
    """Return the index in `table` of each row of `returns`: by date if both have dates, and otherwise by position."""
    if returns.is_dated and isinstance(table.index, pd.DatetimeIndex):
        rows = table.index.get_indexer(returns.index)
        if (rows < 0).any():
            raise InputError(
                f"The turnover lacks {format_count((rows < 0).sum(), 'row')} of the results, the first at "
                f"{returns.get_row_label(int(rows.argmin()))}. Export both over the same dates."
            )
        return rows
    # Converting equity curves to returns drops the first row, which the turnover may still have.
    max_extra_rows = 1 if returns.provenance.has_starting_level else 0
    if not 0 <= (extra_row_count := len(table.index) - returns.row_count) <= max_extra_rows:
        raise InputError(
            f"The turnover has {format_count(len(table.index), 'row')} and the results have {returns.row_count:,}. "
            "Give both the same rows, or give both dates."
        )
    return np.arange(returns.row_count) + extra_row_count
