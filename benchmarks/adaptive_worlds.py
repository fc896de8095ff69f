"""Seeded optimizer runs on simulated prices, with every trial kept and its true Sharpe ratio known.

A trial is a point in the unit cube. The optimizers maximize its Sharpe ratio on the whole history.
"""

from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks.worlds import UNIT_SHARPE_MEAN, SimulatedData
from pbo_core.utils.arrays import FloatArray

INDICATOR_PERSISTENCE = np.linspace(0.6, 0.98, 15)
"""The lag-1 autocorrelation of each indicator."""
TRUTH_ROW_COUNT = 2_500

Objective = Callable[[FloatArray], FloatArray]
"""Maps points [trial, parameter] to scores [trial]."""
Optimizer = Callable[[Generator, Objective, int, int], FloatArray]
"""Maps a generator, an objective, the parameter count and the trial count to the points that were tried."""


def search_randomly(rng: Generator, objective: Objective, parameter_count: int, trial_count: int) -> FloatArray:
    """Return uniform points. This search is fixed, since it never reads a score."""
    return rng.random((trial_count, parameter_count))


def iterate_tpe_batches(rng: Generator, parameter_count: int) -> abc.Generator[FloatArray, FloatArray]:
    """Yield the batches of a univariate tree-structured Parzen estimator on 40 bins, and receive their scores."""
    bin_count, batch_size, parameters = 40, 4, np.arange(parameter_count)
    kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(bin_count), np.arange(bin_count)) / 2.5) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)

    def count_bins(sample: FloatArray) -> FloatArray:
        bins = (sample * bin_count).astype(int) + bin_count * parameters
        return np.bincount(bins.ravel(), minlength=bin_count * parameter_count).reshape(-1, bin_count)

    points = rng.random((12, parameter_count))
    scores, counts = (yield points), count_bins(points)
    while True:
        good_counts = count_bins(points[np.argsort(-scores)[: min(len(points) // 10 + 1, 25)]])
        good, bad = (part @ kernel + 1 / bin_count for part in (good_counts, counts - good_counts))
        cumulative = good.cumsum(axis=1) / good.sum(axis=1, keepdims=True)
        proposals = (rng.random((24, batch_size, parameter_count, 1)) > cumulative[:, :-1]).sum(axis=3)
        best_bins = np.take_along_axis(proposals, (good / bad)[parameters, proposals].argmax(axis=0)[None], axis=0)[0]
        batch = (best_bins + rng.random(best_bins.shape)) / bin_count
        points, scores = np.vstack([points, batch]), np.append(scores, (yield batch))
        counts += count_bins(batch)


def search_tpe(rng: Generator, objective: Objective, parameter_count: int, trial_count: int) -> FloatArray:
    """Return the first `trial_count` points of `iterate_tpe_batches`."""
    optimizer = iterate_tpe_batches(rng, parameter_count)
    batches = [next(optimizer)]
    while sum(map(len, batches)) < trial_count:
        batches.append(optimizer.send(objective(batches[-1])))
    return np.vstack(batches)[:trial_count]


def search_genetic(rng: Generator, objective: Objective, parameter_count: int, trial_count: int) -> FloatArray:
    """Return the points of an elitist genetic search with uniform crossover and Gaussian mutation."""
    shape = min(trial_count // 5, 50), parameter_count
    points = rng.random(shape)
    scores = objective(points)
    while len(points) < trial_count:
        elite = points[np.argsort(-scores)[: shape[0] // 2]]
        children = np.where(rng.random(shape) < 0.5, *elite[rng.integers(len(elite), size=(2, shape[0]))])
        children = np.clip(children + rng.normal(0, 0.2, shape) * (rng.random(shape) < 0.2), 0, 1)
        points, scores = np.vstack([points, children]), np.append(scores, objective(children))
    return points[:trial_count]


def search_hill_climbing(rng: Generator, objective: Objective, parameter_count: int, trial_count: int) -> FloatArray:
    """Return the points of one hill climb, with no restart and no random exploration."""
    points = rng.normal(0, 0.1, (trial_count, parameter_count))
    best_point, best_score = rng.random(parameter_count), -np.inf
    for point in points:
        point[:] = np.clip(best_point + point, 0, 1)
        if (score := objective(point[None])[0]) > best_score:
            best_point, best_score = point, score
    return points


def search_coarse_to_fine(rng: Generator, objective: Objective, parameter_count: int, trial_count: int) -> FloatArray:
    """Return a coarse grid and then a fine grid around the best point, over three parameters at a time."""
    level_count = max(2, round((trial_count * 1.5 / parameter_count) ** (1 / 3)))
    offsets = (np.array(list(product(range(level_count), repeat=3))) + 0.5) / level_count - 0.5
    points = rng.random((1, parameter_count))
    scores = objective(points)
    for is_fine, start in product((False, True), range(0, parameter_count, 3)):
        grid, group = np.tile(points[scores.argmax()], (len(offsets), 1)), slice(start, start + 3)
        grid[:, group] = np.clip(grid[:, group] + offsets / level_count, 0, 1) if is_fine else offsets + 0.5
        points, scores = np.vstack([points, grid]), np.append(scores, objective(grid))
    return points


def compute_linear_signals(points: FloatArray, indicators: FloatArray) -> FloatArray:
    """Return [trial, row]: a weighted sum of the indicators with unit variance. Each parameter is a weight."""
    weights = points - 0.5 + 1e-9
    return (weights / np.linalg.norm(weights, axis=1, keepdims=True)) @ indicators[: points.shape[1]]


def compute_rule_signals(points: FloatArray, indicators: FloatArray) -> FloatArray:
    """Return [trial, row]: the sign of a vote among rules. Each has an indicator, a threshold and a weight."""
    votes = np.zeros((len(points), indicators.shape[1]))
    for choice, threshold, weight in points.T.reshape(-1, 3, len(points)):
        selected = indicators[np.minimum(choice * len(indicators), len(indicators) - 1).astype(int)]
        votes += ((selected > 2 * threshold[:, None] - 1) - 0.5) * (weight[:, None] - 0.5 + 1e-9)
    return np.sign(votes)


OPTIMIZERS: dict[str, Optimizer] = {
    "TPE": search_tpe,
    "genetic": search_genetic,
    "hill climbing": search_hill_climbing,
    "coarse, then fine": search_coarse_to_fine,
}
STRATEGIES = {"linear": compute_linear_signals, "rules": compute_rule_signals}


@dataclass(frozen=True)
class SearchWorld:
    """A `DataGenerator` whose columns are all the trials of one search, in shuffled order."""

    optimizer: Optimizer
    strategy: str = "linear"
    trial_count: int = 300
    parameter_count: int = 15
    cost_bps: float = 0
    has_drift: bool = False
    """Whether the market has a Sharpe of 0.6. The strategy is then long-biased, and the market is its benchmark."""
    edge_sharpe: float = 0
    """The true Sharpe, before costs, of the best linear strategy. With 0, prices are a random walk."""

    def simulate_market(self, rng: Generator, row_count: int) -> tuple[Objective, FloatArray, FloatArray]:
        """Return the function from points to results [trial, row], the market's returns, and the true loadings."""
        loadings = np.zeros(len(INDICATOR_PERSISTENCE))
        loadings[rng.choice(self.parameter_count, 3, replace=False)] = rng.normal(size=3)
        loadings *= self.edge_sharpe * UNIT_SHARPE_MEAN / np.linalg.norm(loadings)
        indicators = _simulate_indicators(rng, row_count)
        market = loadings @ indicators + rng.normal(0.6 * UNIT_SHARPE_MEAN * self.has_drift, 0.01, row_count)

        def backtest(points: FloatArray) -> FloatArray:
            positions = self._compute_positions(points, indicators)
            return positions * market - self._compute_costs(positions)

        return backtest, market, loadings

    def __call__(self, rng: Generator, row_count: int) -> SimulatedData:
        backtest, market, loadings = self.simulate_market(rng, row_count)

        def compute_sharpes(points: FloatArray) -> FloatArray:
            results = backtest(points)
            return results.sum(axis=1) / np.sqrt(np.einsum("ij,ij->i", results, results) + 1e-18)

        points = rng.permutation(self.optimizer(rng, compute_sharpes, self.parameter_count, self.trial_count))
        options = {"kind": "return"} | ({"benchmark": market} if self.has_drift else {})
        true_sharpes = self.compute_true_sharpes(rng, points, loadings) if self.edge_sharpe or self.cost_bps else None
        return SimulatedData(backtest(points).T, options, true_sharpes)

    def _compute_positions(self, points: FloatArray, indicators: FloatArray) -> FloatArray:
        signals = STRATEGIES[self.strategy](points, indicators)
        return (signals + 1) / 2 if self.has_drift else signals

    def _compute_costs(self, positions: FloatArray) -> FloatArray | float:
        return self.cost_bps and self.cost_bps / 1e4 * np.abs(np.diff(positions, prepend=0))

    def compute_true_sharpes(self, rng: Generator, points: FloatArray, loadings: FloatArray) -> FloatArray:
        """Return each trial's Sharpe on the basis, from its expected returns over new indicator values."""
        indicators = _simulate_indicators(rng, TRUTH_ROW_COUNT)
        positions = self._compute_positions(points, indicators)
        exposures = positions - positions.mean(axis=1, keepdims=True) if self.has_drift else positions
        means = np.mean(exposures * (loadings @ indicators) - self._compute_costs(positions), axis=1)
        return means / np.sqrt(np.mean(exposures**2, axis=1) + 1e-18) / UNIT_SHARPE_MEAN


def simulate_trend_grid(rng: Generator, row_count: int, is_crossover: bool, has_names: bool) -> SimulatedData:
    """Return a fixed grid on a trending market: crossovers with fast < slow, or 60 momentum lookbacks."""
    trend = lfilter([np.sqrt(1 - 0.97**2)], [1, -0.97], rng.normal(size=row_count + 200))
    market = pd.Series(0.01 * (0.22 * trend + rng.normal(size=len(trend))))
    price = market.cumsum()
    if is_crossover:
        signals = {
            f"fast={fast},slow={slow}": price.rolling(fast).mean() - price.rolling(slow).mean()
            for fast, slow in product((1, 2, 3, 5, 10, 20, 30, 50), (3, 5, 10, 20, 30, 40, 50, 60, 80, 100))
            if fast < slow
        }
    else:
        signals = {f"lookback={lookback}": price.diff(lookback) for lookback in range(2, 122, 2)}
    results = pd.DataFrame(signals).apply(np.sign).shift().mul(market, axis=0)[200:].reset_index(drop=True)
    return SimulatedData(results if has_names else results.to_numpy())


def _simulate_indicators(rng: Generator, row_count: int) -> FloatArray:
    """Return [indicator, row]: independent AR(1) series with unit variance, each known before its row's return."""
    return np.array(
        [
            lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=row_count + 200))[200:]
            for persistence in INDICATOR_PERSISTENCE
        ]
    )
