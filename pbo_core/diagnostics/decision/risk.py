"""Risk and return metrics for a series of results that covers the last rows of a history."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbo_core.diagnostics.basis import Basis, resolve_basis
from pbo_core.diagnostics.decision.outlook import compute_cumulative_results, compute_curve_drawdowns
from pbo_core.engine.objectives import MetricName, build_scorer, has_percentage_metrics
from pbo_core.returns import Returns, Unit
from pbo_core.utils.arrays import FloatArray

TAIL_PROBABILITY = 0.05


def _compute_risk_metrics(results: pd.Series, returns: Returns) -> dict[str, float]:
    """Return the metrics of `results`, using the benchmark and risk-free rate of the last rows of `returns`."""
    values, periods_per_year = results.to_numpy(np.float64), returns.periods_per_year
    single_candidate = returns.slice_rows(slice(returns.row_count - len(results), None)).with_values(
        values.copy()[:, None], names=("results",), parameters=None, turnover=None, capital=None, factors=None
    )

    def compute_metric(metric: MetricName) -> float:
        return float(build_scorer(single_candidate, metric).compute_full_history_scores()[0])

    beta = alpha = np.nan
    if resolve_basis(single_candidate, None) == "alpha":
        basis = Basis.from_returns(single_candidate, "alpha")
        beta, alpha = float(basis.betas[0, 0]), float(basis.mean[0]) * periods_per_year
    return {
        "annual_return": compute_metric("cagr")
        if has_percentage_metrics(single_candidate)
        else float(values.mean()) * periods_per_year,
        "volatility": float(single_candidate.moments[1][0]) * periods_per_year**0.5,
        "sharpe": compute_metric("sharpe"),
        "beta": beta,
        "alpha": alpha,
        "information_ratio": np.nan if single_candidate.benchmark is None else compute_metric("information_ratio"),
        "max_drawdown": compute_metric("max_drawdown"),
        "expected_shortfall": -float(np.sort(values)[: int((len(values) - 1) * TAIL_PROBABILITY) + 1].mean()),
    }


def build_risk_frame(results_by_name: dict[str, pd.Series], returns: Returns) -> pd.DataFrame:
    """Return a row for each metric and a column for each series, with NaN where a metric is undefined.

    Metrics are in the unit of the results, annualized except for `max_drawdown` and `expected_shortfall`, which is the
    mean loss in the worst 5% of rows. `annual_return` is the CAGR or, for profit in money, the mean annual profit.
    """
    return pd.DataFrame({name: _compute_risk_metrics(results, returns) for name, results in results_by_name.items()})


def compute_drawdown_series(results: FloatArray, unit: Unit) -> FloatArray:
    """Return the drawdown after each row of `results`, as a fraction or in money."""
    return compute_curve_drawdowns(compute_cumulative_results(results, unit), unit)


@dataclass(frozen=True)
class DrawdownEpisode:
    depth: float
    start_row: int
    """The first row below the peak."""
    trough_row: int
    recovery_row: int | None
    """The first row back at the peak, or None if there is no recovery."""


def find_worst_drawdowns(results: FloatArray, unit: Unit, max_count: int = 5) -> list[DrawdownEpisode]:
    """Return up to `max_count` drawdown episodes, deepest first."""
    drawdowns = compute_drawdown_series(results, unit)
    starts, stops = np.flatnonzero(np.diff(drawdowns > 0, prepend=False, append=False)).reshape(-1, 2).T.tolist()
    depths = np.maximum.reduceat(drawdowns, starts) if starts else np.zeros(0)
    return [
        DrawdownEpisode(
            depth=float(depths[episode]),
            start_row=starts[episode],
            trough_row=starts[episode] + int(drawdowns[starts[episode] : stops[episode]].argmax()),
            recovery_row=stops[episode] if stops[episode] < len(drawdowns) else None,
        )
        for episode in np.argsort(-depths, kind="stable")[:max_count]
    ]


def _build_period_index(returns: Returns) -> pd.Index:
    """Return each row's calendar year, or its month if the history is under two years. Undated years count from 1."""
    index = returns.index
    if not isinstance(index, pd.DatetimeIndex):
        return pd.Index(np.arange(returns.row_count) // returns.periods_per_year + 1, name="year").astype(int)
    has_two_years = (index[-1] - index[0]).days >= 730
    return index.to_period("Y").rename("year") if has_two_years else index.to_period("M").rename("month")


def aggregate_by_period(results_by_name: dict[str, pd.Series], returns: Returns) -> pd.DataFrame:
    """Return each series' total result per period, with NaN before it starts. The index is named 'year' or 'month'."""
    frame = pd.DataFrame(
        {name: results.set_axis(pd.RangeIndex(-len(results), 0)) for name, results in results_by_name.items()}
    )
    if returns.unit == "pnl":
        return frame.groupby(_build_period_index(returns)).sum(min_count=1)
    return (1 + frame).clip(lower=0).groupby(_build_period_index(returns)).prod(min_count=1) - 1
