"""Loading of a live source, and selection of the columns that hold the frozen pick's results."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.config.yaml_loader import SPEC_SECTIONS, parse_yaml
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io import ParsedTable, Source, load_table, read_prices
from pbo_core.io.parsing import headings
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.returns import Returns
from pbo_core.strategy.backtest import run_backtest
from pbo_core.strategy.definition import read_strategy
from pbo_core.utils.text import format_list, truncate_middle

_MAX_PRICE_COLUMNS = 12
_MAX_COLUMN_CHOICES = 30
_PROFIT_PATTERN = f"{headings.PERIOD_PROFIT_PATTERN}|{headings.CUMULATIVE_PROFIT_PATTERN}"


def _find_ignored_column(table: ParsedTable, pattern: str) -> str | None:
    """Return the only heading that matches `pattern` among the columns that a run's result left out, or None."""
    names = [name for name in table.ignored_columns if headings.is_heading_match(name, pattern)]
    return names[0] if len(names) == 1 and table.layout == "runs" else None


def is_derived_from_equity(table: ParsedTable) -> bool:
    """Return whether a run's return or profit equals the changes in its equity, and so includes any cash flow."""
    labels = [
        f"'{name}'" for name in table.ignored_columns if headings.is_heading_match(name, headings.ACCOUNT_PATTERN)
    ]
    return table.layout == "runs" and any(
        result.reference_label.endswith(tuple(labels)) and not result.discrepancy for _, result in table.reconciliations
    )


def _load_account_table(source: Source, frozen: FrozenDecision, options: ReadOptions) -> ParsedTable:
    """Load `source`. Of an account's equity and profit, a study of returns needs the equity, net of cash flows."""
    table = load_table(source, options, is_one_account=True)
    equity_name = _find_ignored_column(table, headings.ACCOUNT_PATTERN)
    is_inferred = not (options.column or options.capital) and options.kind in (None, "equity")
    is_profit = headings.is_heading_match(table.names[0], _PROFIT_PATTERN)
    if equity_name and is_profit and is_inferred and frozen.unit == "return":
        table = replace(
            load_table(source, options.with_changes(column=equity_name), is_one_account=True), kind="equity"
        )
    return replace(table, kind="cumulative_pnl") if (table.kind, frozen.unit) == ("equity", "pnl") else table


def load_live_table(
    source: Source, frozen: FrozenDecision, options: ReadOptions, inherited_options: ReadOptions
) -> ParsedTable:
    """Load `source` with `options`, and retry with `inherited_options` if that fails."""
    try:
        return _load_account_table(source, frozen, options)
    except InputError:
        if inherited_options == options:
            raise
        return _load_account_table(source, frozen, inherited_options)


def rerun_sweep(source: Source, frozen: FrozenDecision, history: Returns, options: ReadOptions) -> Returns | None:
    """Return the study's sweep over `source` if that extends the swept prices, else None.

    Other market prices raise `InputError`, because they would be misread as the pick's equity curve.
    """
    if history.sweep is None or isinstance(source, Returns):
        return None
    try:
        names = load_table(source, options, include_all_columns=True).names
        if len(names) > _MAX_PRICE_COLUMNS or frozen.weights.keys() <= set(names):
            return None
        prices = read_prices(source, options)
    except InputError:
        return None
    price_returns = pd.Series(prices.close, prices.index).pct_change().reindex(history.index)
    if history.buy_and_hold is not None and np.allclose(price_returns, history.buy_and_hold, atol=1e-5):
        sections = parse_yaml(history.sweep.text).as_mapping(SPEC_SECTIONS, required_keys=("strategy",))
        return run_backtest(read_strategy(sections["strategy"], history.sweep.text), prices)
    if headings.find_column([headings.normalize_heading(prices.column_name)], *headings.CLOSE_PATTERNS) is not None:
        raise InputError(
            f"Column '{truncate_middle(prices.column_name)}' looks like a market's prices, but does not contain the "
            "prices that were studied. Include those, or give the frozen strategy's own results under another heading."
        )
    return None


def validate_pick_columns(names: tuple[str, ...], frozen: FrozenDecision, history: Returns) -> None:
    """Raise `InputError` unless `names` include the pick's candidates, or are one series from outside the study."""
    name_set = set(names)
    if not (missing_names := [name for name in frozen.weights if name not in name_set]):
        return
    if len(names) > 1:
        raise InputError(
            f"There is no column for {format_list(missing_names)}. Give the frozen strategy's candidates, or one live "
            "series."
        )
    if names[0] in history.names or (history.benchmark is not None and names[0] == history.benchmark.name):
        raise InputError(
            f"The only column is '{truncate_middle(names[0])}', but the frozen strategy is "
            f"{truncate_middle(frozen.name)}. Give that strategy's results."
        )


def _build_column_ambiguity_error(table: ParsedTable, names: list[str], options: ReadOptions) -> AmbiguousInputError:
    """Return the question that selects one of `names`. In a list split by candidate, `column` is the profit's."""
    if table.layout == "wide":
        choices = [ReadOptionChoice(name, truncate_middle(name)) for name in names]
        return AmbiguousInputError("Which column holds the frozen strategy's live results?", "column", choices)
    choices = [
        ReadOptionChoice(
            name,
            f"check {truncate_middle(name)}",
            options={"exclude": tuple(dict.fromkeys([*options.exclude, *filter(name.__ne__, table.names)]))},
        )
        for name in names
    ]
    return AmbiguousInputError(
        f"The list holds {format_list(names)}. Which one is the frozen strategy?", "exclude", choices
    )


def select_pick_columns(
    table: ParsedTable, frozen: FrozenDecision, history: Returns, options: ReadOptions
) -> ParsedTable:
    """Return `table` with only the pick's candidates, or with the one series that `options.exclude` leaves.

    Ask which if there are several: an account export often has a market index or another system beside its results.
    """
    if frozen.weights.keys() <= set(table.names):
        names = list(frozen.weights)
    else:
        # The reader leaves a column of deposits in the table while it is still empty.
        empty_names = compress(table.names, ~np.nan_to_num(table.values).any(axis=0))
        excluded_names = {name for name in empty_names if headings.is_heading_match(name, headings.TRANSFER_PATTERN)}
        excluded_names.update(options.exclude)
        names = [name for name in table.names if name not in excluded_names] or list(table.names)
        if 1 < len(names) <= _MAX_COLUMN_CHOICES and set(names).isdisjoint(history.names):
            raise _build_column_ambiguity_error(table, names, options)
        validate_pick_columns(tuple(names), frozen, history)
    column_by_name = {name: column for column, name in enumerate(table.names)}
    values = table.values[:, [column_by_name[name] for name in names]]
    # Levels continue across files, unless a file starts again from the first file's level. The rule that
    # `read_returns` applies could take a crash for a restart.
    restart_dates = tuple(
        date
        for date in table.file_boundary_dates
        if options.level_restart or np.array_equal(values[table.index > date][:1], values[:1], equal_nan=True)
    )
    return replace(
        table,
        values=values,
        names=tuple(names),
        parameters=None,
        file_boundary_dates=restart_dates,
        ignored_columns=(*table.ignored_columns, *sorted(set(table.names) - set(names))),
    )
