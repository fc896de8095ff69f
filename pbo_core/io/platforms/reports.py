"""Helpers shared by the platform readers: labeled metrics, test periods and parameters."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import COLUMN_MAPPING_OPTIONS, InputError
from pbo_core.io.layouts.events import DateRange, RunEvents
from pbo_core.io.layouts.reconciliation import reconcile_total
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Row
from pbo_core.io.parsing.numerals import parse_single_number
from pbo_core.utils.text import format_list


def validate_no_column_options(options: ReadOptions, format_name: str) -> None:
    """Raise `InputError` if `options` selects columns or header rows, which the format does not have."""
    if set_options := [
        f"`{name}`"
        for name in (*COLUMN_MAPPING_OPTIONS, "header_rows")
        if getattr(options, name) not in (None, (), NO_COLUMN, (NO_COLUMN,))
    ]:
        raise InputError(
            f"The file is in {format_name} format, which has no columns to choose. Unset {format_list(set_options)}."
        )


def is_trades_layout_allowed(options: ReadOptions) -> bool:
    return options.layout in (None, "trades")


def iterate_labeled_values(rows: Iterable[Row], label_pattern: str) -> Iterator[str]:
    """Yield the next non-empty cell after each cell that matches `label_pattern`."""
    return (
        value
        for row in rows
        for label, value in pairwise(filter(None, row))
        if headings.is_heading_match(label, label_pattern)
    )


def parse_labeled_metric(rows: Iterable[Row], label_pattern: str, options: ReadOptions) -> float | None:
    """Return the number after the first cell that matches `label_pattern`, or None."""
    return parse_single_number(next(iterate_labeled_values(rows, label_pattern), ""), options.decimal)


def reconcile_net_profit(run: RunEvents, net_profit: float | None) -> RunEvents:
    """Return `run` with a comparison of its total against the reported `net_profit`, unless that is None."""
    if net_profit is None:
        return run
    return replace(
        run, reconciliations=(reconcile_total(run.values, net_profit, "the report's net profit"), *run.reconciliations)
    )


def find_backtest_period(rows: Iterable[Row], pattern: str) -> DateRange | None:
    """Return the first valid date range that the two groups of `pattern` capture in a cell, or None."""
    for match in filter(None, (re.search(pattern, cell[:200]) for row in rows for cell in row)):
        start_date, end_date = pd.to_datetime(list(match.groups()), format="mixed", errors="coerce").normalize()
        if start_date <= end_date:
            return start_date, end_date
    return None


def parse_key_value_pairs(texts: Iterable[str]) -> dict[str, str]:
    """Parse strings such as 'Length=10' into a dict, ignoring all others."""
    pairs = (text.partition("=") for text in texts)
    return {name.strip(): value.strip() for name, _, value in pairs if name.strip() and value.strip()}
