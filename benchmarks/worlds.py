"""Seeded generators of data sets whose true Sharpe ratios are known."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import pbo_core as pbo
from pbo_core.utils.arrays import FloatArray

CANDIDATE_COUNT = 50
UNIT_SHARPE_MEAN = 0.01 / np.sqrt(252)
"""The daily mean that gives an annualized Sharpe of 1 at a daily volatility of 1%."""
MOMENTUM_SPEC = """
strategy:
  indicators: [{ id: change, kind: ROC, period: { sweep: [1, 2, 3, 5, 8, 13, 21, 34, 55, 89] } }]
  rules:
    entry: { type: above, left: change, right: 0 }
    exit: { type: below, left: change, right: 0 }
  side: long_short
  cost_bps: 0
"""


@dataclass(frozen=True)
class SimulatedData:
    data: Any
    options: dict[str, Any] = field(default_factory=lambda: {"kind": "return"})
    """The keywords for `pbo.run`."""
    true_sharpes: FloatArray | None = None
    """Each candidate's true, tradable annualized Sharpe ratio on the basis. None means zero for all."""


DataGenerator = Callable[[Generator, int], SimulatedData]


def simulate_study(generator: DataGenerator, row_count: int, seed: int, **settings: Any) -> tuple[pbo.Study, float]:
    """Return the study of one data set and its pick's true Sharpe ratio, which for a blend is its members' mean."""
    sample = generator(np.random.default_rng([row_count, seed]), row_count)
    study = pbo.run(sample.data, seed=seed, **sample.options | settings)
    return study, 0.0 if sample.true_sharpes is None else float(sample.true_sharpes[study.pick.candidate_mask].mean())


def _draw_noise(rng: Generator, row_count: int, column_count: int = CANDIDATE_COUNT) -> FloatArray:
    return rng.normal(0, 0.01, (row_count, column_count))


def simulate_independent_noise(rng: Generator, row_count: int) -> SimulatedData:
    return SimulatedData(_draw_noise(rng, row_count))


def simulate_crossovers(rng: Generator, row_count: int) -> SimulatedData:
    """Return long-short moving-average crossovers on a driftless random walk."""
    price_returns = rng.normal(0, 0.01, row_count + 200)
    price = pd.Series(np.cumprod(1 + price_returns))
    pairs = list(product((2, 4, 7, 10, 15), range(20, 201, 20)))
    averages = {period: price.rolling(period).mean().to_numpy() for pair in pairs for period in pair}
    positions = np.column_stack([np.where(averages[fast] > averages[slow], 1, -1) for fast, slow in pairs])
    return SimulatedData(positions[199:-1] * price_returns[200:, None])


def simulate_heavy_tails(rng: Generator, row_count: int) -> SimulatedData:
    """Return five correlated clusters with t(4) shocks, stochastic volatility and an autocorrelation of 0.3."""
    step_count = row_count + 100
    cluster_shocks = rng.standard_t(4, (step_count, 5)).repeat(CANDIDATE_COUNT // 5, axis=1)
    values = 0.8 * cluster_shocks + 0.6 * rng.standard_t(4, (step_count, CANDIDATE_COUNT))
    volatility_shocks, log_volatility = rng.normal(0, 0.12, step_count), 0.0
    for step in range(1, step_count):
        log_volatility = 0.95 * log_volatility + volatility_shocks[step]
        values[step] = 0.3 * values[step - 1] + np.exp(log_volatility) * values[step]
    return SimulatedData(0.004 * values[100:])


def simulate_sparse_trades(rng: Generator, row_count: int) -> SimulatedData:
    """Return zero-mean take-profit rules that trade on 2% to 10% of the rows and win four trades in five."""
    shape = row_count, CANDIDATE_COUNT
    results = np.where(rng.random(shape) < 0.8, 0.005, -0.02) + rng.normal(0, 0.0005, shape)
    return SimulatedData(results * (rng.random(shape) < np.linspace(0.02, 0.1, CANDIDATE_COUNT)))


def simulate_autocorrelation(rng: Generator, row_count: int) -> SimulatedData:
    """Return AR(1) noise with a coefficient of 0.3, after 100 rows of burn-in."""
    values = _draw_noise(rng, row_count + 100)
    for step in range(1, len(values)):
        values[step] += 0.3 * values[step - 1]
    return SimulatedData(values[100:])


def simulate_smoothed_column(rng: Generator, row_count: int) -> SimulatedData:
    """Return 24 noise columns, one of them a ten-row moving average like the returns of an appraised asset."""
    values = _draw_noise(rng, row_count, 24)
    values[:, 7] = np.convolve(rng.normal(0, 0.01, row_count + 9), np.full(10, 0.1), "valid")
    return SimulatedData(values)


def simulate_low_volatility_bond(rng: Generator, row_count: int) -> SimulatedData:
    """Return 24 noise columns and a bond with a true Sharpe of 2, ranked by CAGR so that the bond rarely wins."""
    values = np.column_stack([_draw_noise(rng, row_count, 24), rng.normal(2 * UNIT_SHARPE_MEAN, 0.01, row_count) / 10])
    return SimulatedData(values, {"kind": "return", "objective": "cagr"}, np.append(np.zeros(24), 2))


def simulate_stock_and_cash(rng: Generator, row_count: int) -> SimulatedData:
    """Return allocations of 10% to 100% to a stock whose expected return equals the 5% cash rate."""
    values = 1.05 ** (1 / 252) - 1 + _draw_noise(rng, row_count, 1) * np.linspace(0.1, 1, 19)
    return SimulatedData(values, {"kind": "return", "risk_free": 0.05})


def simulate_levered_index(rng: Generator, row_count: int) -> SimulatedData:
    """Return a rising benchmark index levered 1.1 to 2.5 times, rounded to five decimals as in a file."""
    benchmark = rng.normal(UNIT_SHARPE_MEAN, 0.01, row_count)
    values = np.outer(benchmark, np.linspace(1.1, 2.5, 15)).round(5)
    return SimulatedData(values, {"kind": "return", "benchmark": benchmark.round(5)})


def simulate_tracking_error(rng: Generator, row_count: int) -> SimulatedData:
    """Return `simulate_levered_index` with independent noise added to each candidate."""
    sample = simulate_levered_index(rng, row_count)
    return SimulatedData(sample.data + _draw_noise(rng, row_count, 15) / 3, sample.options)


def simulate_preselected_noise(rng: Generator, row_count: int) -> SimulatedData:
    """Return the best 12 of 1,200 noise trials, with `n_trials` declared."""
    values = _draw_noise(rng, row_count, 1200)
    best_columns = np.argsort(values.mean(axis=0) / values.std(axis=0))[-12:]
    return SimulatedData(values[:, best_columns], {"kind": "return", "n_trials": 1200})


def simulate_averaged_prices(rng: Generator, row_count: int) -> SimulatedData:
    """Return the daily averages of an hourly random walk, with a momentum strategy to sweep over them."""
    hourly_prices = 100 * np.exp(rng.normal(0, 0.01 / np.sqrt(24), (row_count + 90) * 24).cumsum())
    return SimulatedData(hourly_prices.reshape(-1, 24).mean(axis=1), {"spec": MOMENTUM_SPEC})


def _add_drift(values: FloatArray, true_sharpes: FloatArray) -> SimulatedData:
    return SimulatedData(values + UNIT_SHARPE_MEAN * true_sharpes, true_sharpes=true_sharpes)


def simulate_planted_edge(rng: Generator, row_count: int, sharpe: float = 2) -> SimulatedData:
    """Return noise whose first candidate has a true Sharpe ratio of `sharpe`."""
    return _add_drift(_draw_noise(rng, row_count), sharpe * np.eye(CANDIDATE_COUNT)[0])


def simulate_equal_edges(rng: Generator, row_count: int) -> SimulatedData:
    """Return candidates that all have a true Sharpe of 1 and a pairwise correlation of 0.7."""
    values = np.sqrt(0.7) * _draw_noise(rng, row_count, 1) + np.sqrt(0.3) * _draw_noise(rng, row_count)
    return _add_drift(values, np.ones(CANDIDATE_COUNT))


def simulate_dispersed_edges(rng: Generator, row_count: int) -> SimulatedData:
    """Return candidates whose true Sharpe ratios are normal, with mean 0.2 and standard deviation 0.5."""
    return _add_drift(_draw_noise(rng, row_count), rng.normal(0.2, 0.5, CANDIDATE_COUNT))


# The keys are the labels of the tables in docs/validation.md.
NO_SKILL_GENERATORS: dict[str, DataGenerator] = {
    "independent": simulate_independent_noise,
    "crossovers": simulate_crossovers,
    "rough": simulate_heavy_tails,
    "trades": simulate_sparse_trades,
}
SPURIOUS_SKILL_GENERATORS: dict[str, DataGenerator] = {
    "autocorrelated": simulate_autocorrelation,
    "one smoothed": simulate_smoothed_column,
    "quiet bond": simulate_low_volatility_bond,
    "stock and cash": simulate_stock_and_cash,
    "levered index": simulate_levered_index,
    "tracking index": simulate_tracking_error,
    "best of many": simulate_preselected_noise,
    "average prices": simulate_averaged_prices,
}
