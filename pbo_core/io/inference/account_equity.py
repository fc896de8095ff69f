"""Removal of deposits, withdrawals and unfunded rows from an account's equity."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ValueKind
from pbo_core.errors import InputError
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing import headings
from pbo_core.utils.text import format_count, format_list

_MIN_FUNDING_RATIO = 10
"""The size of a first level, in typical later steps, above which it is a deposit and not a first profit."""


def drop_unfunded_rows(table: ParsedTable) -> ParsedTable:
    """Return a table of one account's equity without the zeros before its first deposit, and any other unchanged."""
    if len(table.names) != 1 or not (
        table.kind == "equity" or headings.is_heading_match(table.names[0], headings.ACCOUNT_PATTERN)
    ):
        return table
    levels = table.values[:, 0]
    first_row = int((np.nan_to_num(levels) != 0).argmax())
    funded_levels = levels[first_row:][~np.isnan(levels[first_row:])]
    if not (levels[:first_row] == 0).any() or not (funded_levels > 0).all():
        return table
    steps = np.abs(np.diff(funded_levels))
    if not steps.any() or funded_levels[0] < _MIN_FUNDING_RATIO * np.median(steps[steps > 0]):
        return table
    return replace(
        table,
        values=table.values[first_row:],
        index=table.index[first_row:],
        skipped_rows={**table.skipped_rows, "unfunded": first_row},
    ).with_notes(f"Left out {format_count(first_row, 'row')} of zero equity before the first deposit.")


def remove_cash_flows(table: ParsedTable, kind: ValueKind | None) -> ParsedTable:
    """Return `table` with the levels that each account would have had without its `cash_flows`.

    As equity, a period's return is (equity - flow) / previous equity - 1. As cumulative profit, the flow is subtracted
    from the period's step. A flow in a row without a level counts towards the next level.
    """
    if not table.cash_flows:
        return table
    if kind not in (None, "equity", "cumulative_pnl"):
        raise InputError(
            f"`kind` is {kind}, but {format_list(table.cash_flows)} is equity with deposits or withdrawals; "
            "expected equity, or cumulative_pnl for profit in money. Change `kind`, or set `cash_flows` to none."
        )
    values = table.values.copy()
    for column, name in enumerate(table.names):
        if name not in table.cash_flows:
            continue
        has_level = ~np.isnan(values[:, column])
        levels = values[has_level, column]
        net_deposits = _accumulate_flows(table.cash_flows[name], table.index[has_level])
        if kind == "cumulative_pnl":
            values[has_level, column] = levels - (net_deposits - net_deposits[:1])
        else:
            growth = np.divide(
                levels[1:] - np.diff(net_deposits), levels[:-1], out=np.ones_like(levels[1:]), where=levels[:-1] != 0
            )
            values[has_level, column] = np.cumprod(np.concatenate([levels[:1], growth]))
    return replace(table, values=values, kind=table.kind or "equity")


def _accumulate_flows(flows: pd.Series, index: pd.Index) -> np.ndarray:
    """Return the sum of `flows` up to each entry of `index`, which has lost its times if files were matched by day."""
    if isinstance(index, pd.DatetimeIndex) and index.is_normalized:
        flows = flows.set_axis(pd.DatetimeIndex(flows.index).normalize())
    return flows.groupby(level=0).sum().cumsum().reindex(index, method="ffill").fillna(0).to_numpy()
