"""The winners' out-of-sample degradation, and their stochastic dominance over a random selection."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pbo_core.engine.designs import Cscv
from pbo_core.engine.objectives import MetricName, build_mean_scorer
from pbo_core.engine.splits import Side
from pbo_core.utils.arrays import FloatArray

_MAX_DEGRADATION_SPLITS = 5_000
_MAX_DOMINANCE_SPLITS = 1_000
_MAX_POOLED_SCORES = 1_000_000
_METRICS: tuple[MetricName, ...] = ("mean", "sharpe", "max_drawdown")


@dataclass(frozen=True, eq=False)
class Degradation:
    """The winner's metrics on the training and test rows of each sampled split.

    The keys are `mean`, `sharpe`, `max_drawdown`, `excess` (the mean minus that of the series named `compared_with`)
    and, if known, `turnover`.
    """

    compared_with: str
    train: dict[str, FloatArray] = field(repr=False)
    test: dict[str, FloatArray] = field(repr=False)

    def compute_change(self, metric: str) -> FloatArray:
        """Return each split's test value minus its training value."""
        return self.test[metric] - self.train[metric]


def compute_degradation(cscv: Cscv, comparison: pd.Series) -> Degradation:
    """Return the winners' metrics on a sample of splits, with `excess` measured against `comparison`."""
    returns, layout = cscv.returns, cscv.split_layout
    split_indices = layout.sample_indices(_MAX_DEGRADATION_SPLITS, cscv.settings.seed)
    comparison_scorer = build_mean_scorer(comparison.to_numpy()[:, None])

    def compute_side_metrics(side: Side) -> dict[str, FloatArray]:
        metrics = cscv.compute_winner_metrics(_METRICS, side, split_indices)
        chains = layout.get_side_chains(side, split_indices)
        metrics["excess"] = metrics["mean"] - comparison_scorer.compute_scores(layout.row_ranges, chains)[:, 0]
        if returns.turnover is not None:
            metrics["turnover"] = build_mean_scorer(returns.turnover).compute_scores(
                layout.row_ranges, chains, cscv.winner[split_indices]
            )
        return metrics

    return Degradation(str(comparison.name), compute_side_metrics("train"), compute_side_metrics("test"))


@dataclass(frozen=True, eq=False)
class Dominance:
    """The stochastic dominance of the winners' test scores over the pooled test scores of all candidates."""

    first_order: bool
    second_order: bool
    n_splits: int


def compare_distributions(winner_scores: FloatArray, pooled_scores: FloatArray) -> Dominance:
    """Return whether `winner_scores` stochastically dominates `pooled_scores`, to first and to second order.

    The winners' CDF is a step function, so both comparisons are tightest at its steps or at the upper end.
    """
    samples = winners, pooled = np.sort(winner_scores), np.sort(pooled_scores)
    finite_samples = [sample[sample.searchsorted(-1e150, "right") : sample.searchsorted(1e150)] for sample in samples]
    extremes = [sample[index] for sample in finite_samples if len(sample) for index in (0, -1)]
    low, high = min(extremes, default=0.0), max(extremes, default=0.0)
    span = high - low or 1.0
    for sample in samples:
        sample.clip(low - span, high + span, out=sample)
    # The difference of the integrals has an extremum wherever the pooled CDF reaches a level of the winners' CDF.
    crossings = pooled[np.minimum(np.arange(len(winners) + 1) * len(pooled) // len(winners), len(pooled) - 1)]
    points = np.unique(np.concatenate([winners, crossings, pooled[np.linspace(0, len(pooled) - 1, 400).astype(int)]]))

    def evaluate_cdf(sample: FloatArray) -> FloatArray:
        return np.searchsorted(sample, points + 1e-12 * span, "right") / len(sample)

    def integrate_cdf(sample: FloatArray) -> FloatArray:
        """Return the integral of the sorted sample's empirical CDF up to each of `points`."""
        counts = np.searchsorted(sample, points, "right")
        offsets = sample - low
        partial_sums = np.where(counts > 0, np.cumsum(offsets, out=offsets)[counts - 1], 0)
        return np.asarray((counts * (points - low) - partial_sums) / len(sample))

    cdf_gap, integral_gap = evaluate_cdf(pooled) - evaluate_cdf(winners), integrate_cdf(pooled) - integrate_cdf(winners)
    is_first_order = bool(cdf_gap.min() >= -1e-12 and cdf_gap.max() > 1e-12)
    return Dominance(
        first_order=is_first_order,
        second_order=is_first_order or bool(integral_gap.min() >= -1e-9 * span and integral_gap.max() > 1e-9 * span),
        n_splits=len(winners),
    )


def compute_dominance(cscv: Cscv) -> Dominance:
    """Compare the winners' test scores with all candidates' test scores, on a sample of splits."""
    max_splits = int(np.clip(_MAX_POOLED_SCORES // cscv.returns.candidate_count, 100, _MAX_DOMINANCE_SPLITS))
    split_indices = cscv.split_layout.sample_indices(max_splits, cscv.settings.seed)
    scores = cscv.compute_candidate_scores("test", split_indices)
    return compare_distributions(scores[np.arange(len(split_indices)), cscv.winner[split_indices]], scores.ravel())
