"""Simulated paths of the selected strategy: quantile bands, a drawdown quantile and a stop line."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.significance.bootstrap import Resampler
from pbo_core.engine.curves import compute_equity
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import Unit
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.parallel import parallel_map

QUANTILE_LEVELS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
FALSE_STOP_RATE = 0.05
_DRAWDOWN_QUANTILE = 0.975
"""Real years exceed a simulated quantile about twice as often as simulated years do: history omits future crises."""
_MAX_CHECKPOINTS_PER_YEAR = 366
_MAX_HORIZON_ROWS = 1_000_000
_VOLATILITY_DISPERSION_FACTOR = 1.1
"""A sample of a few years underestimates how much the next year's volatility can differ."""


@dataclass(frozen=True, eq=False)
class Outlook:
    """The distribution of cumulative return, or profit in money, from the next row on. No benchmark is subtracted."""

    bands: pd.DataFrame = field(repr=False)
    """By row: `low` to `high` contains 90% of the paths, and 5% of the paths reach `stop` in some row."""
    drawdown: float
    """The 97.5th percentile of the paths' maximum drawdowns."""
    chance_of_loss: float
    """The fraction of the paths that end below their start."""
    years_needed: float | None
    """The years of new results needed to show that the forecast is above zero, or None if it is not."""
    quantiles: FloatArray = field(repr=False)
    """The quantiles at `QUANTILE_LEVELS`; shape [row of `bands`, level]."""
    max_drawdowns: FloatArray = field(repr=False)
    """Each path's maximum drawdown."""

    def compute_drawdown_chance(self, max_drawdown: float) -> float:
        """Return the fraction of the paths whose drawdown reaches `max_drawdown`, a fraction or an amount of money."""
        return float(np.mean(self.max_drawdowns >= max_drawdown))


def _select_band_quantiles(quantiles: ArrayLike) -> FloatArray:
    """Return the 5%, 50% and 95% columns of `quantiles`; shape [3, row]."""
    return np.transpose(quantiles)[[QUANTILE_LEVELS.index(level) for level in (0.05, 0.5, 0.95)]]


def build_bands_frame(quantiles: ArrayLike, stop: ArrayLike, rows: ArrayLike) -> pd.DataFrame:
    """Return the columns `low`, `median`, `high` and `stop`, indexed by `rows`."""
    bands = dict(zip(("low", "median", "high"), _select_band_quantiles(quantiles), strict=True))
    return pd.DataFrame(bands | {"stop": np.asarray(stop)}, pd.Index(np.asarray(rows), name="row"))


def compute_cumulative_results(results: FloatArray, unit: Unit) -> FloatArray:
    """Return the compounded return, or the cumulative profit in money, after each row."""
    return compute_equity(results, unit) - (unit == "return")


def compute_curve_drawdowns(cumulative_results: FloatArray, unit: Unit) -> FloatArray:
    """Return the drawdown at each row, as a fraction or in money. The initial value of 0 counts as a peak."""
    peaks = np.maximum(np.maximum.accumulate(cumulative_results), 0)
    return np.asarray((peaks - cumulative_results) / (1 + peaks if unit == "return" else 1))


def compute_log_volatility_std(results: FloatArray, periods_per_year: float) -> float:
    """Return the standard deviation of log volatility across years, or across quarters of the history if shorter."""
    window_rows = max(min(round(periods_per_year), len(results) // 4), 6)
    volatilities = results[len(results) % window_rows :].reshape(-1, window_rows).std(axis=1)
    active_volatilities = volatilities[volatilities > 1e-3 * results.std()]
    return float(np.log(active_volatilities).std(ddof=1)) if len(active_volatilities) > 1 else 0.0


def _sample_stratified_normals(variable_count: int, path_count: int, seed: int) -> FloatArray:
    """Return evenly spaced normal quantiles, permuted independently for each variable; shape [variable, path].

    Stratification lets a small number of paths represent each distribution well.
    """
    quantiles = np.array([NormalDist().inv_cdf((index + 0.5) / path_count) for index in range(path_count)])
    return np.asarray(quantiles[np.random.PCG64([seed, 1]).random_raw((variable_count, path_count)).argsort(axis=1)])


def _simulate_paths(
    pick: Pick, basis: Basis, forecast: Forecast, resampler: Resampler, checkpoints: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the cumulative results, of shape [checkpoint, path], and each path's maximum drawdown."""
    returns, horizon = basis.returns, int(checkpoints[-1])
    raw_results, basis_results = pick.returns.to_numpy(), pick.compute_basis_results(basis)
    path_count = 4_000 if horizon <= 2_000 else 1_000
    sharpe_normals, baseline_normals, volatility_normals = _sample_stratified_normals(3, path_count, resampler.seed)
    # The pick also earns the component that the basis subtracts, sampled from its historical mean and standard error.
    baseline = raw_results - basis_results
    means = forecast.sample_sharpes(sharpe_normals) * basis_results.std() / np.sqrt(returns.periods_per_year)
    means += baseline.mean() + baseline_normals * baseline.std() / np.sqrt(len(baseline))
    log_volatility_std = compute_log_volatility_std(raw_results, returns.periods_per_year)
    scales = np.exp(_VOLATILITY_DISPERSION_FACTOR * log_volatility_std * volatility_normals)
    shocks = raw_results - raw_results.mean()
    risk_free = 0.0 if returns.risk_free is None else float(returns.risk_free.mean())

    def simulate_batch(batch: slice) -> tuple[FloatArray, FloatArray]:
        excess_results = shocks[resampler.draw_index_batch(batch, horizon).T] + means[batch] - risk_free
        paths = compute_cumulative_results(excess_results * scales[batch] + risk_free, returns.unit)
        return paths[checkpoints - 1], compute_curve_drawdowns(paths, returns.unit).max(axis=0)

    batches = resampler.make_batches(path_count, max_batch_size=500, length=horizon)
    path_batches, drawdown_batches = zip(*parallel_map(simulate_batch, batches, "Simulating"), strict=True)
    return np.hstack(path_batches), np.concatenate(drawdown_batches)


def simulate_outlook(pick: Pick, basis: Basis, forecast: Forecast, resampler: Resampler, years: float) -> Outlook:
    """Return the outlook for the next `years`, from bootstrap paths whose means are sampled from `forecast`."""
    if not 0 < years <= 30:
        raise InputError(f"`years` is {years}; expected more than 0 and at most 30.")
    horizon = max(1, round(years * basis.returns.periods_per_year))
    if horizon > _MAX_HORIZON_ROWS:
        raise NotComputableError(
            f"A {years:g}-year outlook would run for {basis.returns.format_periods(horizon)}, and the limit is "
            f"{_MAX_HORIZON_ROWS:,}."
        )
    # Intraday data gets about one checkpoint per day.
    checkpoint_count = min(horizon, round(_MAX_CHECKPOINTS_PER_YEAR * max(years, 1)))
    checkpoints = np.unique(np.linspace(0, horizon, checkpoint_count + 1)[1:].round().astype(int))
    paths, max_drawdowns = _simulate_paths(pick, basis, forecast, resampler, checkpoints)
    quantiles = np.quantile(np.sort(paths), QUANTILE_LEVELS, axis=1).T
    low, median, _ = _select_band_quantiles(quantiles)
    # In the first two weeks the spread is near zero and fat-tailed. Without floors, most false stops would occur there.
    spread = np.maximum(median - low, np.minimum(paths.std(axis=1), np.sqrt(checkpoints) * float(pick.returns.std())))
    spread = np.maximum(spread, spread[len(spread) // 25])
    max_shortfalls = ((median[:, None] - paths) / spread[:, None]).max(axis=0)
    stop = np.maximum(
        median - np.quantile(max_shortfalls, 1 - FALSE_STOP_RATE) * spread,
        -1 if basis.returns.unit == "return" else -np.inf,
    )
    return Outlook(
        bands=build_bands_frame(quantiles, stop, checkpoints),
        drawdown=float(np.quantile(max_drawdowns, _DRAWDOWN_QUANTILE)),
        chance_of_loss=float(np.mean(paths[-1] < 0)),
        years_needed=forecast.years_needed,
        quantiles=quantiles,
        max_drawdowns=max_drawdowns,
    )
