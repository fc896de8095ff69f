"""The backtest of a strategy on each market in a table of prices, pooled by parameter set."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io import MAX_CELLS, ParsedTable, Prices, read_prices
from pbo_core.io.inference.adjustments import resolve_date_slice
from pbo_core.io.inference.frequency import resolve_periods_per_year
from pbo_core.io.inference.markets import pool_markets
from pbo_core.io.prices import find_close_columns
from pbo_core.returns import Returns, SweepProvenance
from pbo_core.strategy.definition import Strategy
from pbo_core.utils.text import format_count, format_list, truncate_middle


def _read_market_prices(
    table: ParsedTable, options: ReadOptions, min_price_count: int, notes: list[str]
) -> dict[str, Prices]:
    """Return each market's prices on its own trading days. A market with too few to trade is left out, with a note."""
    columns = [table.find_column_index(name) for name in options.column] or find_close_columns(table)
    table.validate_columns(tuple(table.names[column] for column in columns))
    stop = resolve_date_slice(table.index, options, []).stop
    if stop < len(table.index):
        notes.append(f"Left out the prices after {options.end}.")
    prices_by_market, short_names = {}, []
    for column in columns:
        name, rows = table.names[column], np.flatnonzero(~np.isnan(table.values[:stop, column]))
        if len(rows) < min_price_count:
            short_names.append(name)
            continue
        market_table = ParsedTable(table.values[rows, column, None], (name,), table.index[rows], None, ())
        prices = read_prices(market_table, ReadOptions())
        prices_by_market[name] = replace(prices, index=table.index[rows], notes=())
    if len(prices_by_market) < 2:
        raise InputError(
            f"`market_parameter` is set, and the data has {format_count(len(prices_by_market), 'market')} with at "
            f"least {min_price_count:,} prices; expected two or more, each in its own column. Add markets, or unset it."
        )
    if short_names:
        notes.append(f"Left out {format_list(short_names)}, with fewer than {min_price_count:,} prices.")
    return prices_by_market


def sweep_markets(
    strategy: Strategy, table: ParsedTable, options: ReadOptions, run_backtest: Callable[[Strategy, Prices], Returns]
) -> Returns:
    """Return the pooled results of `run_backtest` on each market's prices. `options.start` is not applied."""
    parameter, notes = str(options.market_parameter), list(table.notes)
    if parameter in (swept.name for swept in strategy.parameters):
        raise InputError(
            f"`market_parameter` is '{truncate_middle(parameter)}', which the strategy sweeps; expected a new name "
            "for the markets, such as market."
        )
    prices_by_market = _read_market_prices(table, options, strategy.warm_up_bars + 3, notes)
    if (cell_count := len(table.index) * len(prices_by_market) * strategy.combination_count) > MAX_CELLS:
        raise InputError(
            f"The sweep over {len(prices_by_market):,} markets has {cell_count:,} cells, and the limit is "
            f"{MAX_CELLS:,}. Sweep fewer values, or name fewer markets in `column`."
        )
    runs, digest = {}, hashlib.sha256()
    for market, prices in prices_by_market.items():
        run = run_backtest(strategy, prices)
        runs[market] = replace(run, index=prices.index[-run.row_count :])
        digest.update(f"{market}={run.sweep and run.sweep.prices_sha256}".encode())

    def join_markets(get_cells: Callable[[Returns], object]) -> pd.DataFrame:
        frames = [pd.DataFrame(np.asarray(get_cells(run)), run.index) for run in runs.values()]
        return pd.concat(frames, axis=1, sort=True)

    results, first_run = join_markets(lambda run: run.values), next(iter(runs.values()))
    index = results.index if first_run.is_dated else pd.RangeIndex(1, len(results) + 1)
    labels = [(market, name) for market in runs for name in first_run.names]
    names = tuple(f"{parameter}={market}, {name}" for market, name in labels)
    sets = pd.DataFrame(index=first_run.names) if first_run.parameters is None else first_run.parameters
    parameters = pd.concat([sets.assign(**{parameter: market}) for market in runs]).set_axis(pd.Index(names))
    periods_per_year = resolve_periods_per_year(index, options.periods_per_year, notes)
    unpooled = Returns(
        results.fillna(0).to_numpy(),
        names,
        index,
        "return",
        periods_per_year,
        interpretation=first_run.interpretation,
        notes=(*notes, *first_run.notes),
        parameters=parameters,
        holding_bars_by_name={
            name: first_run.holding_bars_by_name[set_name]
            for name, (_, set_name) in zip(names, labels, strict=True)
            if first_run.holding_bars_by_name
        },
        turnover=join_markets(lambda run: run.turnover).fillna(0).to_numpy(),
        sweep=SweepProvenance(strategy.text, digest.hexdigest(), strategy.cost_bps),
        buy_and_hold=join_markets(lambda run: run.buy_and_hold).mean(axis=1).set_axis(index).rename("buy-and-hold"),
    )
    return pool_markets(unpooled, options, results.notna().to_numpy())
