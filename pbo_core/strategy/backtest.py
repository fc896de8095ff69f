"""The backtest of every parameter combination of a strategy.

A signal at one close earns the return from that close to the next.
"""

import hashlib
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io import LOAD_OPTIONS, MAX_CELLS, ParsedTable, Prices, Source, interpret_table, load_table, read_prices
from pbo_core.io.prices import load_price_table
from pbo_core.returns import Returns, SweepProvenance
from pbo_core.strategy.definition import (
    POSITIONS_BY_SIDE,
    AfterBarsRule,
    CompositeRule,
    Indicator,
    Operand,
    SignalRule,
    Strategy,
    StrategyParameter,
)
from pbo_core.strategy.indicators import INDICATORS
from pbo_core.strategy.market_sweep import sweep_markets
from pbo_core.utils.arrays import FloatArray, IntArray, as_readonly
from pbo_core.utils.jit import compile_kernel
from pbo_core.utils.parallel import make_chunks, parallel_map
from pbo_core.utils.text import format_count

HoldingThresholdArray = NDArray[np.int32]
"""The minimum holding period, in rows, at which a rule triggers; shape [row, candidate].

A comparison gives 0 or `_NEVER`. An `all` rule takes the maximum over its nested rules, and `any` the minimum.
"""
_PRICE_OPTIONS = (*(name for name in LOAD_OPTIONS if name != "cost_columns"), "missing", "end", "periods_per_year")
_NEVER = 2**31 - 1
_RELATIVE_TOLERANCE = 1e-12
"""Two averages of a constant price can differ in the last digit, which must not count as a crossing."""


@compile_kernel
def _evaluate_comparison(
    upper_series: FloatArray,
    upper_columns: IntArray,
    lower_series: FloatArray,
    lower_columns: IntArray,
    requires_crossing: bool,
    thresholds: HoldingThresholdArray,
) -> None:
    """Fill `thresholds` with 0 where a candidate's comparison is true, and with `_NEVER` elsewhere.

    Both series have one more row than `thresholds`: their row 0 precedes the first signal.
    """
    was_not_above = np.empty(len(upper_columns), np.bool_)
    for row in range(len(thresholds) + 1):
        for column in range(len(upper_columns)):
            upper, lower = (
                upper_series[row, np.uint64(upper_columns[column])],
                lower_series[row, np.uint64(lower_columns[column])],
            )
            tolerance = _RELATIVE_TOLERANCE * abs(lower)
            if row > 0:
                is_triggered = (upper - lower > tolerance) & (was_not_above[column] | (not requires_crossing))
                thresholds[row - 1, column] = 0 if is_triggered else _NEVER
            was_not_above[column] = upper - lower <= tolerance


@compile_kernel
def _simulate_trades(
    entry_thresholds: HoldingThresholdArray,
    exit_thresholds: HoldingThresholdArray,
    price_returns: FloatArray,
    entry_position: float,
    exit_position: float,
    unit_cost: float,
    first_column: int,
    results: FloatArray,
    turnover: FloatArray,
) -> None:
    """Write a chunk of candidates' net returns and turnover into `results` and `turnover`, from `first_column`."""
    positions, holding_bars = np.zeros(entry_thresholds.shape[1]), np.zeros(entry_thresholds.shape[1], np.int32)
    for row in range(len(price_returns)):
        price_return = price_returns[row]
        for column in range(entry_thresholds.shape[1]):
            previous = positions[column]
            is_entry = (previous != entry_position) & (entry_thresholds[row, column] == 0)
            is_exit = holding_bars[column] >= exit_thresholds[row, column]
            positions[column] = position = entry_position if is_entry else exit_position if is_exit else previous
            holding_bars[column] = holding_bars[column] + 1 if position == entry_position else 0
            turnover[row, np.uint64(first_column + column)] = trade_size = abs(position - previous)
            # Adding 0.0 normalizes -0.0.
            results[row, np.uint64(first_column + column)] = position * price_return - unit_cost * trade_size + 0.0


class _SignalEvaluator:
    """An evaluator of a strategy's rules, which computes each operand once per parameter value, not per candidate."""

    def __init__(self, strategy: Strategy, close: FloatArray) -> None:
        self.close, self.warm_up_bars = pd.Series(close), strategy.warm_up_bars
        self.row_count = len(close) - 1 - strategy.warm_up_bars
        # A candidate's index is a mixed-radix number, whose digits index the values of each parameter.
        quotients = np.arange(strategy.combination_count)
        self.value_indices: dict[StrategyParameter | None, IntArray] = {None: np.zeros_like(quotients)}
        for parameter in reversed(strategy.parameters):
            quotients, self.value_indices[parameter] = np.divmod(quotients, len(parameter.values))
        self.operand_series = {
            operand: as_readonly(self._compute_operand_series(operand)) for operand in strategy.operands
        }

    def _compute_operand_series(self, operand: Operand) -> FloatArray:
        """Return the operand's values from the row before the first signal; shape [row_count + 1, parameter value]."""
        if isinstance(operand, StrategyParameter):
            return np.tile(operand.values, (self.row_count + 1, 1))
        columns = (
            [INDICATORS[operand.kind](self.close, int(period)) for period in operand.period.values]
            if operand
            else [self.close]
        )
        return np.column_stack([column.to_numpy(np.float64)[self.warm_up_bars - 1 : -1] for column in columns])

    def _get_series_and_columns(self, operand: Operand, chunk: slice) -> tuple[FloatArray, IntArray]:
        """Return the operand's series, and the column of it that each candidate in `chunk` uses."""
        parameter = operand.period if isinstance(operand, Indicator) else operand
        return self.operand_series[operand], self.value_indices[parameter][chunk]

    def get_parameter_values(self, parameter: StrategyParameter) -> FloatArray:
        """Return the value of `parameter` for each candidate."""
        return np.array(parameter.values)[self.value_indices[parameter]]

    def compute_thresholds(self, rule: SignalRule, chunk: slice) -> HoldingThresholdArray:
        """Return the holding period at which `rule` triggers; shape [row, candidate in `chunk`]."""
        if isinstance(rule, CompositeRule):
            return reduce(
                np.maximum if rule.requires_all else np.minimum,
                (self.compute_thresholds(nested_rule, chunk) for nested_rule in rule.rules),
            )
        thresholds = np.empty((self.row_count, chunk.stop - chunk.start), np.int32)
        if isinstance(rule, AfterBarsRule):
            thresholds[:] = np.minimum(self.get_parameter_values(rule.bars)[chunk], _NEVER)
        else:
            _evaluate_comparison(
                *self._get_series_and_columns(rule.upper, chunk),
                *self._get_series_and_columns(rule.lower, chunk),
                rule.requires_crossing,
                thresholds,
            )
        return thresholds


def _build_parameter_frame(strategy: Strategy, evaluator: _SignalEvaluator) -> pd.DataFrame:
    """Return a column for each swept parameter, indexed by candidate name."""
    columns = {
        parameter.name: evaluator.get_parameter_values(parameter)
        for parameter in strategy.parameters
        if len(parameter.values) > 1
    }
    labels = [[f"{name}={value:.15g}" for value in values.tolist()] for name, values in columns.items()]
    candidate_names = list(map(", ".join, zip(*labels, strict=True))) or [strategy.name]
    integer_columns = {name: values.astype(int) for name, values in columns.items() if (values % 1 == 0).all()}
    return pd.DataFrame(columns | integer_columns, pd.Index(candidate_names))


def _build_notes(strategy: Strategy, prices: Prices) -> tuple[str, ...]:
    return (
        *prices.notes,
        f"The first {format_count(strategy.warm_up_bars, 'price')} warm up the indicators. "
        "Every candidate then starts flat.",
        "The strategy states no cost_bps, so it runs at zero cost."
        if strategy.cost_bps is None
        else f"Each unit of position traded costs {strategy.cost_bps:g} bps.",
        "The candidates' longest after_bars is the label horizon unless one is set."
        if strategy.holding_periods
        else "The rules use prices alone, so the label horizon is 0 unless one is set.",
    )


def run_backtest(strategy: Strategy, prices: Prices) -> Returns:
    """Return the net returns of every parameter combination, over the rows after the warm-up."""
    close, warm_up_bars, candidate_count = prices.close, strategy.warm_up_bars, strategy.combination_count
    row_count = len(close) - 1 - warm_up_bars
    if row_count < 2:
        raise InputError(
            f"The strategy's longest period is {warm_up_bars:,} and the data has {format_count(len(close), 'price')}; "
            f"expected at least {warm_up_bars + 3:,}. Use shorter periods or a longer history."
        )
    if len(close) * candidate_count > MAX_CELLS:
        raise InputError(
            f"The sweeps make {candidate_count:,} combinations over {len(close):,} prices, and the limit is "
            f"{MAX_CELLS:,} cells. Sweep fewer values, or use a shorter history."
        )
    evaluator = _SignalEvaluator(strategy, close)
    price_returns = close[warm_up_bars + 1 :] / close[warm_up_bars:-1] - 1
    results, turnover = np.empty((row_count, candidate_count)), np.empty((row_count, candidate_count))
    entry_position, exit_position = map(float, POSITIONS_BY_SIDE[strategy.side])

    def backtest_chunk(chunk: slice) -> None:
        _simulate_trades(
            evaluator.compute_thresholds(strategy.entry_rule, chunk),
            evaluator.compute_thresholds(strategy.exit_rule, chunk),
            price_returns,
            entry_position,
            exit_position,
            (strategy.cost_bps or 0) / 1e4,
            chunk.start,
            results,
            turnover,
        )

    parallel_map(backtest_chunk, make_chunks(candidate_count, row_count, max_chunk_cost=1e6), "Backtesting")
    parameters = _build_parameter_frame(strategy, evaluator)
    dates = prices.index.to_numpy("datetime64[us]") if isinstance(prices.index, pd.DatetimeIndex) else np.zeros(0)
    index = prices.index[warm_up_bars + 1 :] if len(dates) else pd.RangeIndex(1, row_count + 1)
    holding_bars = [evaluator.get_parameter_values(bars).astype(int) for bars in strategy.holding_periods]
    return Returns(
        results,
        tuple(parameters.index),
        index,
        "return",
        prices.periods_per_year,
        interpretation="backtested from a strategy",
        notes=_build_notes(strategy, prices),
        parameters=parameters if len(parameters.columns) else None,
        holding_bars_by_name=dict(zip(parameters.index, np.max(holding_bars, axis=0).tolist(), strict=True))
        if holding_bars
        else {},
        turnover=turnover,
        validated_values=results,
        sweep=SweepProvenance(
            strategy.text, hashlib.sha256(dates.tobytes() + close.tobytes()).hexdigest(), strategy.cost_bps
        ),
        buy_and_hold=pd.Series(price_returns, index, name="buy-and-hold"),
    )


def sweep_strategy(strategy: Strategy, prices: Source | ParsedTable, options: ReadOptions) -> Returns:
    """Read `prices`, backtest `strategy` on them, and return the matrix of candidates.

    File options apply to the prices, and candidate options to the matrix. `start` trims the matrix, so that earlier
    prices can warm up the indicators.
    """
    if options.market_parameter:
        table = prices if isinstance(prices, ParsedTable) else load_price_table(prices, options)
        matrix = sweep_markets(strategy, table, options, run_backtest)
    else:
        matrix = run_backtest(strategy, read_prices(prices, options.select_fields((*_PRICE_OPTIONS, "start"))))
    matrix_options = options.with_changes(**dict.fromkeys(_PRICE_OPTIONS))
    return interpret_table(load_table(matrix, matrix_options), matrix_options)
