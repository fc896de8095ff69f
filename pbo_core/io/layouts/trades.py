"""Reader for the trades layout, which has one row per trade."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.inference.frequency import is_regularly_spaced
from pbo_core.io.layouts.closed_trades import ClosedTrades, TradeListSchema, find_columns, match_column_text
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.formulas import (
    ResultFormula,
    build_column_choices,
    build_formula_from_options,
)
from pbo_core.io.layouts.time_axis import find_date_columns
from pbo_core.io.layouts.trade_labels import detect_transfers, find_group_columns
from pbo_core.io.layouts.unused_columns import UnusedColumns, find_unused_columns
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import parse_date_column
from pbo_core.io.parsing.numerals import (
    find_currencies,
    parse_numeric_cells,
)
from pbo_core.returns import SkipReason
from pbo_core.utils.text import format_count, format_list, truncate_middle

# Patterns for normalized headings.
_EXIT_TIME_PATTERN = r"(exit|clos(e|ing))(time|date|datetime|timestamp)|closed(at)?|dateclosed"
_ENTRY_TIME_PATTERN = r"(entry|open(ing)?)(time|date|datetime|timestamp)|opened(at)?|dateopened"
_CURRENCY_PATTERN = r"(profit|pnl|pl)?(currency|ccy)(primary)?"
# Patterns for cell text.
_SIDE_PATTERN = r"(?:buy|sell|long|short)\b.*"
_NO_EXIT_PATTERN = r"^(?:open|nat|nan|1970.01.01(?:[ t][0:]+)?)?$"  # Some platforms write the Unix epoch for null.


def is_trade_list(cells: Cells) -> bool:
    """Return whether the headings name both an exit time and a profit."""
    return len(cells.heading_keys) <= headings.MAX_RUN_COLUMNS and all(
        find_columns(cells, pattern) for pattern in (_EXIT_TIME_PATTERN, headings.PROFIT_PATTERN)
    )


def is_possible_trade_list(cells: Cells, dates: pd.DatetimeIndex) -> bool:
    """Return whether the rows may be trades: irregular `dates` need a side, a second date or a profit column.

    Regular `dates` need a side, and also either a second date, or a profit and repeated dates.
    """
    if not 2 < len(cells.heading_keys) <= headings.MAX_RUN_COLUMNS:
        return False
    if find_columns(cells, headings.EQUITY_PATTERN) and find_columns(cells, headings.EQUITY_AUXILIARY_PATTERN):
        return False  # Equity sampled on events.
    has_profit = bool(find_columns(cells, headings.PROFIT_PATTERN))
    if not has_profit and len(cells.text_columns) < 2:
        return False
    has_sides = any(
        cells.get_column_text(column, 200).str.fullmatch(_SIDE_PATTERN, case=False).mean() > 0.3
        for column in cells.text_columns
    )
    has_exits = len(find_date_columns(cells)) > 1
    if not is_regularly_spaced(dates):
        return has_sides or has_exits or has_profit
    return has_sides and (has_exits or (has_profit and not dates.is_unique))


def read_trades(cells: Cells, options: ReadOptions, net_formula: ResultFormula | None = None) -> list[RunEvents]:
    """Return the closed trades of each strategy. `net_formula` is the net profit of a recognized platform's list."""
    keys, date_columns = cells.heading_keys, find_date_columns(cells)
    exit_column = (
        headings.find_column(keys, _EXIT_TIME_PATTERN)
        if options.date_column is None
        else cells.find_column_index(options.date_column)
    )
    exit_column = date_columns[0] if exit_column is None and len(date_columns) == 1 else exit_column
    profit_column = headings.find_column(keys, headings.NET_PROFIT_PATTERN, headings.PROFIT_PATTERN)
    if exit_column is None or (profit_column is None and not options.column):
        raise build_trade_ambiguity_error(
            cells,
            options,
            f"The headings ({format_list(cells.column_labels)}) do not identify each trade's exit time and profit.",
        )
    is_open = (
        match_column_text(cells, headings.find_column(keys, "status|state"), "^(?:open|opened|running|active)$")
        | match_column_text(cells, headings.find_column(keys, "isopen"), "^(?:true|yes|1)$")
        | match_column_text(cells, exit_column, _NO_EXIT_PATTERN)
    )
    is_transfer = detect_transfers(cells, is_open, options)
    entry_column = headings.find_column(keys, _ENTRY_TIME_PATTERN)
    if entry_column is None and len(other_date_columns := set(date_columns) - {exit_column}) == 1:
        (entry_column,) = other_date_columns
    schema = TradeListSchema(
        exit_column,
        net_formula or ResultFormula(() if profit_column is None else (profit_column,)),
        is_net=bool(net_formula or find_columns(cells, headings.NET_PROFIT_PATTERN)),
        closed_mask=~is_open & ~is_transfer,
        transfer_mask=is_transfer,
        entry_times=None if entry_column is None else cells.get_column_text(entry_column),
        running_total_columns=find_columns(cells, f"{headings.CUMULATIVE_PROFIT_PATTERN}|{headings.BALANCE_PATTERN}"),
    )
    runs = extract_closed_trades(cells, schema, options, open_trade_count=int((is_open & ~is_transfer).sum()))
    if len(runs) > 1 or options.candidate_column is not None:
        return runs
    amount_columns = map(cells.find_column_index, (*options.column, *options.cost_columns))
    used_columns = (*date_columns, *schema.profit_formula.columns, *amount_columns)
    return [replace(runs[0], group_columns=find_group_columns(cells, schema.closed_mask, used_columns))]


def extract_closed_trades(
    cells: Cells, schema: TradeListSchema, options: ReadOptions, open_trade_count: int = 0
) -> list[RunEvents]:
    """Return the closed trades of each strategy in the list. Columns that `options` name override `schema`."""
    notes = list(cells.notes)
    is_transfer = np.zeros(len(cells.body), dtype=bool) if schema.transfer_mask is None else schema.transfer_mask
    if open_trade_count:
        notes.append(f"Left out {format_count(open_trade_count, 'trade')} still open or without an exit time.")
    if is_transfer.any():
        notes.append(
            f"Left out deposits and withdrawals, which are no result: row {format_list(cells.body.index[is_transfer])}."
        )
    skipped_rows: dict[SkipReason, int] = {"open_trade": open_trade_count, "transfer": int(is_transfer.sum())}
    if not schema.closed_mask.any():
        return [RunEvents(notes=tuple(notes), preview=cells.preview, skipped_rows=skipped_rows)]
    if options.date_column is not None:
        schema = replace(schema, exit_time_column=cells.find_column_index(options.date_column))
    is_net = schema.is_net
    if options.column or options.cost_columns:
        schema = replace(
            schema,
            profit_formula=build_formula_from_options(options, cells.find_column_index, schema.profit_formula),
            is_net=True,
        )
    exit_dates, entry_dates = _parse_trade_dates(cells, schema, options, notes)
    trades = ClosedTrades.from_cells(cells, schema, options, exit_dates)
    formula, reconciliations = trades.resolve_net_formula(options)
    profits = trades.compute_profits(formula)
    notes.append(f"Took each trade's result from {formula.format_expression(cells.column_labels)}.")
    unused_columns = (
        {} if is_net or trades.is_confirmed_by_balance(formula) else _find_unused_amounts(trades, formula, options)
    )
    if unused_columns:
        notes.append(f"Did not count {format_list(unused_columns)}. Name any cost in `cost_columns`.")
    closed_rows = np.flatnonzero(schema.closed_mask)
    currencies = _find_trade_currencies(cells, formula, closed_rows)
    unit_error = formula.find_cost_sign_error(trades.numbers.values[schema.closed_mask], cells.column_labels, options)
    closed_names = trades.strategy_names[schema.closed_mask]
    rows_by_strategy = closed_names.groupby(closed_names, sort=False).indices
    # A strategy whose trades are all still open is a trial too.
    listed_names = filter(None, trades.strategy_names[~is_transfer].unique())
    rows_by_strategy |= {name: np.zeros(0, np.intp) for name in listed_names if name not in rows_by_strategy}
    if len(rows_by_strategy) > 1:
        notes.append(f"The list names {len(rows_by_strategy):,} strategies, and each is a candidate.")
    return [
        RunEvents(
            name=str(name) if len(rows_by_strategy) > 1 else "",
            event_dates=exit_dates[rows],
            values=profits[rows],
            entry_dates=None if entry_dates is None else entry_dates[rows],
            reconciliations=reconciliations,
            notes=tuple(notes),
            preview=cells.preview,
            skipped_rows=skipped_rows,
            currencies=currencies if len(currencies) < 2 else _find_trade_currencies(cells, formula, closed_rows[rows]),
            unused_columns=unused_columns,
            unit_error=unit_error,
        )
        for name, rows in rows_by_strategy.items()
    ]


def _find_unused_amounts(trades: ClosedTrades, formula: ResultFormula, options: ReadOptions) -> UnusedColumns:
    cells, schema = trades.cells, trades.schema
    known_columns = {schema.exit_time_column, *schema.running_total_columns, *find_date_columns(cells)}
    if options.candidate_column not in (None, NO_COLUMN):
        known_columns.add(cells.find_column_index(options.candidate_column))
    values = parse_numeric_cells(cells, options.decimal, skip_columns=known_columns).values[schema.closed_mask]
    columns = sorted(set(range(len(cells.column_labels))) - known_columns)
    return find_unused_columns(cells.column_labels, values, formula, columns)


def build_trade_ambiguity_error(
    cells: Cells, options: ReadOptions, reason: str, *extra_choices: ReadOptionChoice
) -> AmbiguousInputError:
    """Return an error that offers the likely exit time and profit columns, followed by `extra_choices`."""
    last_times = {}
    for column in find_date_columns(cells):
        with suppress(InputError):
            text = cells.get_column_text(column)
            last_times[column] = parse_date_column(
                text[text != ""], options.date_order, [], is_evenly_spaced=False
            ).max()
    exit_column = max(reversed(last_times), key=last_times.__getitem__, default=None)
    exit_label = options.date_column or (None if exit_column is None else cells.column_labels[exit_column])
    numbers = parse_numeric_cells(cells, options.decimal, skip_columns=last_times)
    trade_options = {"layout": "trades"} | ({"date_column": exit_label} if exit_label else {})
    prefix = "a list of trades" + (f" that close on '{truncate_middle(exit_label)}'" if exit_label else "")
    choices = [
        replace(choice, label=f"{prefix}, with {choice.label}", options=trade_options | dict(choice.options))
        for choice in build_column_choices(cells.column_labels, numbers.values, options, per_trade=True)
    ]
    return AmbiguousInputError(
        f"{reason} Name them in `date_column` and `column`, and any costs in `cost_columns`.",
        "layout",
        [*choices, *extra_choices],
    )


def _find_trade_currencies(cells: Cells, formula: ResultFormula, rows: np.ndarray) -> frozenset[str]:
    """Return the currencies of the profits: from their cells, or else their headings, or else a currency column."""
    amounts = [cells.get_column_text(column).iloc[rows] for column in formula.columns if column in cells.text_columns]
    labels = [pd.Series([cells.column_labels[column] for column in formula.columns], dtype="str")]
    codes = [cells.get_column_text(column).iloc[rows] for column in find_columns(cells, _CURRENCY_PATTERN)]
    codes = [column for column in codes if column.str.len().max() <= 3]  # 'EUR/USD' is a symbol.
    return next(
        filter(None, (find_currencies(pd.concat(text)) for text in (amounts, labels, codes) if text)), frozenset()
    )


def _parse_trade_dates(
    cells: Cells, schema: TradeListSchema, options: ReadOptions, notes: list[str]
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    """Return the closed trades' exit dates, and their entry dates if the list has any."""
    exits, entries = cells.get_column_text(schema.exit_time_column)[schema.closed_mask], schema.entry_times
    entries = None if entries is None else entries[schema.closed_mask].replace("", None).fillna(exits)
    # Parse both together, since the entries may determine the order of day and month where the exits do not.
    times = parse_date_column(pd.concat([exits, entries]), options.date_order, notes, is_evenly_spaced=False)
    exit_dates, entry_dates = times[: len(exits)].normalize(), times[len(exits) :].normalize()
    return exit_dates, None if entries is None else pd.DatetimeIndex(np.minimum(entry_dates, exit_dates))
