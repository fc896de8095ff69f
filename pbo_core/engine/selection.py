"""The results common to all designs: each split's winner, with its scores, test rank and other metrics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import MedianRule, Settings
from pbo_core.engine.curves import aggregate_curve_metrics, compute_chain_metrics, get_curve_metric_names
from pbo_core.engine.objectives import (
    ChunkScorer,
    MetricName,
    Scorer,
    build_mean_scorer,
    build_scorer,
    collect_scores,
    get_break_even_score,
)
from pbo_core.engine.splits import Side, SplitIndexer, SplitLayout, make_split_batches
from pbo_core.engine.winner_selection import SplitOutcomes, call_objective, select_winners
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """Each split's in-sample winner and its out-of-sample rank, with no reference to the returns matrix."""

    names: tuple[str, ...]
    settings: Settings
    split_layout: SplitLayout
    outcomes: SplitOutcomes
    keys_to_scores: Callable[[FloatArray, FloatArray], FloatArray]

    @property
    def winner(self) -> Int32Array:
        """The column index of each split's winner."""
        return self.outcomes.winner

    @property
    def ranked_count(self) -> int:
        """The number of candidates among which each winner is ranked, including itself."""
        return len(self.names)

    @cached_property
    def train_score(self) -> FloatArray:
        return self.keys_to_scores(self.outcomes.train_key, self.split_layout.count_rows("train"))

    @cached_property
    def test_score(self) -> FloatArray:
        return self.keys_to_scores(self.outcomes.test_key, self.split_layout.count_rows("test"))

    @cached_property
    def rank(self) -> FloatArray:
        """Each winner's test rank, where 1 is worst."""
        return self.outcomes.compute_ranks(self.ranked_count, self.settings.rank_tie)

    @property
    def relative_rank(self) -> FloatArray:
        return self.rank / (self.ranked_count + 1)

    @property
    def logit(self) -> FloatArray:
        return compute_logit(self.rank, self.ranked_count)

    @cached_property
    def median_counts(self) -> tuple[int, int]:
        """The numbers of winners that rank below the median and exactly at it."""
        return self.outcomes.compute_median_counts(self.ranked_count, self.settings.rank_tie)

    def compute_pbo(self, median_rule: MedianRule) -> float:
        """Return the PBO under `median_rule`, which may differ from the rule in `settings`."""
        return self.outcomes.compute_pbo(self.ranked_count, self.settings.rank_tie, median_rule)

    @cached_property
    def pbo(self) -> float:
        """The fraction of splits whose winner ranks below the median out of sample."""
        return self.compute_pbo(self.settings.median_rule)

    @cached_property
    def prob_loss(self) -> float:
        """The fraction of splits whose winner scores below break-even out of sample."""
        return float(np.mean(self.test_score < get_break_even_score(self.settings.objective)))

    @cached_property
    def win_counts(self) -> IntArray:
        """The number of splits that each candidate wins."""
        return np.bincount(self.winner, minlength=len(self.names))

    def to_frame(self, split_indices: SplitIndexer = slice(None)) -> pd.DataFrame:
        """Return one row per split, indexed by its one-based number."""
        ranks, candidate_count = self.rank[split_indices], self.ranked_count
        columns = {
            "winner": pd.Index(self.names).take(self.winner[split_indices]),
            "train_score": self.train_score[split_indices],
            "test_score": self.test_score[split_indices],
            "rank": ranks,
            "relative_rank": ranks / (candidate_count + 1),
            "logit": compute_logit(ranks, candidate_count),
            "tied_winner": self.outcomes.is_tied[split_indices],
        }
        return pd.DataFrame(columns, pd.Index(np.arange(1, len(self.split_layout) + 1)[split_indices], name="split"))

    @cached_property
    def splits(self) -> pd.DataFrame:
        """The table of all splits, one row each."""
        return self.to_frame()


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Ranking):
    """A ranking together with its returns matrix, from which the winners' other metrics are computed."""

    returns: Returns = field(kw_only=True)

    @classmethod
    def from_splits(
        cls,
        returns: Returns,
        settings: Settings,
        layout: SplitLayout,
        scorer: Scorer | None = None,
        **subclass_fields: Any,
    ) -> Self:
        """Select and rank a winner in each split of `layout`. Pass `scorer` to reuse a `prepare_scorer` result."""
        outcomes, keys_to_scores = select_winners(returns, settings, layout, scorer)
        return cls(returns.names, settings, layout, outcomes, keys_to_scores, returns=returns, **subclass_fields)

    @cached_property
    def inactive_winner_mask(self) -> BoolArray:
        """A mask of the splits whose winner is cash-like or has only zeros in its training rows."""
        is_inactive = self.returns.cash_like_mask[self.winner]
        zero_row_counts = self.returns.row_count - self.returns.active_row_counts
        splits_to_check = np.flatnonzero(zero_row_counts[self.winner] >= self.split_layout.count_rows("train"))
        for batch in make_split_batches(len(splits_to_check)):
            split_indices = splits_to_check[batch]
            unique_columns, subset_columns = np.unique(self.winner[split_indices], return_inverse=True)
            mean_abs_returns = build_mean_scorer(
                np.abs(self.returns.values.take(unique_columns, axis=1))
            ).compute_scores(
                self.split_layout.row_ranges, self.split_layout.get_side_chains("train", split_indices), subset_columns
            )
            is_inactive[split_indices] |= mean_abs_returns == 0
        return is_inactive

    def compute_winner_metrics(
        self, metrics: Sequence[MetricName], side: Side, split_indices: SplitIndexer = slice(None)
    ) -> dict[str, FloatArray]:
        """Return each of `metrics` for each split's winner, on the rows of `side`."""
        return compute_chain_metrics(
            self.returns,
            metrics,
            self.split_layout.row_ranges,
            self.split_layout.get_side_chains(side, split_indices),
            self.winner[split_indices],
        )

    @cached_property
    def test_metrics(self) -> dict[str, FloatArray]:
        """The winner's test Sharpe ratio, CAGR (where defined) and maximum drawdown in every split."""
        metrics = get_curve_metric_names(self.returns)
        batch_results = [
            self.compute_winner_metrics(metrics, "test", batch) for batch in make_split_batches(len(self.split_layout))
        ]
        return {metric: np.concatenate([result[metric] for result in batch_results]) for metric in metrics}

    @property
    def aggregate_metrics(self) -> dict[str, float | None]:
        """The mean Sharpe ratio, mean CAGR and worst drawdown over the single splits."""
        metrics = aggregate_curve_metrics(self.test_metrics)
        return {
            "mean_sharpe": metrics["sharpe"],
            "mean_cagr": metrics.get("cagr"),
            "worst_split_drawdown": metrics["max_drawdown"],
        }

    @cached_property
    def benchmark_selection(self) -> Self | None:
        """The same splits with the benchmark as every winner, which gives its metrics over the same rows."""
        if (benchmark := self.returns.benchmark) is None:
            return None
        names, values = (str(benchmark.name),), benchmark.to_numpy()[:, None]
        benchmark_returns = self.returns.with_values(values, names=names, parameters=None, turnover=None)
        return replace(
            self, names=names, returns=benchmark_returns, outcomes=SplitOutcomes.allocate_zeros(len(self.split_layout))
        )

    def build_candidate_scorer(self, side: Side, split_indices: IntArray) -> ChunkScorer:
        """Return a thread-safe function that gives the `compute_candidate_scores` of a slice of `split_indices`."""
        objective, layout = self.settings.objective, self.split_layout
        if callable(objective):  # A user's function may not be thread-safe, so it is called here.
            values = self.returns.values
            scores = np.array(
                [call_objective(objective, values[layout.get_row_indices(side, split)]) for split in split_indices]
            )
            return lambda chunk: scores[chunk]
        return build_scorer(self.returns, objective).build_chunk_scorer(
            layout.row_ranges, layout.get_side_chains(side, split_indices)
        )

    def compute_candidate_scores(self, side: Side, split_indices: IntArray) -> FloatArray:
        """Return every candidate's objective score on `side`, [split, candidate]. These are recomputed, not stored."""
        score_chunk = self.build_candidate_scorer(side, split_indices)
        return collect_scores(score_chunk, len(split_indices), self.returns.candidate_count)


def compute_logit(ranks: FloatArray, candidate_count: int) -> FloatArray:
    """Return the logit of the relative rank, `ranks / (candidate_count + 1)`."""
    return np.log(ranks / (candidate_count + 1 - ranks))
