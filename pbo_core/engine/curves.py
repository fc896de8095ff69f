"""The equity curves of the winners' out-of-sample returns, and the metrics of those curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.engine.objectives import MetricName, build_scorer, has_percentage_metrics
from pbo_core.returns import Returns, Unit
from pbo_core.utils.arrays import FloatArray, Int32Array, IntArray


def compute_equity(results: FloatArray, unit: Unit) -> FloatArray:
    """Return the equity after each row: wealth compounded from 1 for "return", or cumulative profit for "pnl"."""
    if unit == "pnl":
        return np.cumsum(results, axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.nan_to_num(np.cumprod(np.maximum(1 + results, 0), axis=0)))


def concatenate_winner_returns(returns: Returns, edges: IntArray, winners: IntArray | Int32Array) -> FloatArray:
    """Return one series that takes rows `edges[i]:edges[i + 1]` from candidate `winners[i]`."""
    return np.asarray(returns.values[np.arange(edges[0], edges[-1]), np.repeat(winners, np.diff(edges))])


def get_curve_metric_names(returns: Returns) -> tuple[MetricName, ...]:
    """Return the metrics reported for each curve. CAGR is omitted for money without capital."""
    return ("sharpe", "cagr", "max_drawdown") if has_percentage_metrics(returns) else ("sharpe", "max_drawdown")


def compute_chain_metrics(
    returns: Returns,
    metrics: Sequence[MetricName],
    row_ranges: IntArray,
    chains: Int32Array,
    columns: IntArray | Int32Array,
) -> dict[str, FloatArray]:
    """Return each metric's value for each chain of `row_ranges`.

    `columns` gives the candidate of each chain, or of each piece of each chain. Only those candidates are read.
    """
    unique_columns, subset_columns = np.unique(columns.astype(np.int64), return_inverse=True)
    subset = returns if len(unique_columns) == returns.candidate_count else returns.select_candidates(unique_columns)
    return {
        metric: build_scorer(subset, metric).compute_scores(row_ranges, chains, subset_columns) for metric in metrics
    }


def compute_path_metrics(returns: Returns, edges: IntArray, winners: IntArray | Int32Array) -> dict[str, FloatArray]:
    """Return the curve metrics of `concatenate_winner_returns` for each row of `winners`, which is [path, block]."""
    chains = np.broadcast_to(np.arange(len(edges) - 1, dtype=np.int32), winners.shape)
    return compute_chain_metrics(
        returns, get_curve_metric_names(returns), np.column_stack([edges[:-1], edges[1:]]), chains, winners
    )


@dataclass(frozen=True)
class MetricSummary:
    """The mean, standard deviation and range of a metric over curves.

    The curves share rows, so the spread is not a confidence interval.
    """

    mean: float
    sd: float | None
    lowest: float
    highest: float

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            mean, sd = float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else np.nan
        return cls(mean, sd if np.isfinite(sd) else None, float(values.min()), float(values.max()))


def aggregate_curve_metrics(metrics: dict[str, FloatArray]) -> dict[str, float]:
    """Return the worst drawdown, and the mean of each other metric, over the curves."""
    summaries = {metric: MetricSummary.from_values(values) for metric, values in metrics.items()}
    return {
        metric: summary.highest if metric == "max_drawdown" else summary.mean for metric, summary in summaries.items()
    }


def build_metric_summary_frame(
    split_metrics: dict[str, FloatArray], path_metrics: dict[str, FloatArray]
) -> pd.DataFrame:
    """Return one row of `MetricSummary` fields per metric, over splits and then over paths."""
    summaries = {
        (curve_type, name): vars(MetricSummary.from_values(values))
        for curve_type, metrics in (("splits", split_metrics), ("paths", path_metrics))
        for name, values in metrics.items()
    }
    return pd.DataFrame(list(summaries.values()), pd.MultiIndex.from_tuples(list(summaries), names=["over", "metric"]))
