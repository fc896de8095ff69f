"""Handling of live equity that falls below zero, which has no return but must reach the stop line."""

from dataclasses import replace

import numpy as np

from pbo_core.config.settings import ReadOptions
from pbo_core.io import ParsedTable
from pbo_core.io.parsing import headings


def floor_negative_equity(table: ParsedTable, options: ReadOptions) -> ParsedTable:
    """Return one account's equity with zero from its first negative level on, and any other `table` unchanged."""
    kind, levels = options.kind or table.kind, table.values[:, 0]
    is_equity = kind == "equity" if kind else headings.is_heading_match(table.names[0], headings.ACCOUNT_PATTERN)
    if not is_equity or len(table.names) > 1 or not (levels < 0).any():
        return table
    row = int((levels < 0).argmax())
    earlier_levels = levels[:row][~np.isnan(levels[:row])]
    if not (len(earlier_levels) and earlier_levels[0] > 0):
        return table
    # Without a stated kind, a column that often changes sign holds per-period results, whatever its heading.
    if not kind and np.diff(levels < 0).sum() > max(1, len(levels) / 20):
        return table
    return replace(
        table,
        values=np.where(np.arange(len(levels)) < row, levels, 0.0)[:, None],
        kind="equity",
        cash_flows={name: flows.where(flows.index < table.index[row], 0.0) for name, flows in table.cash_flows.items()},
    )
