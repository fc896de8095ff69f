"""Selection of the best candidate on each split's training rows, and its ranking on the test rows."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pbo_core.config.settings import MedianRule, RankTie, SelectionTie, Settings
from pbo_core.engine import kernels
from pbo_core.engine.objectives import Scorer, build_scorer
from pbo_core.engine.splits import SplitLayout, build_contiguous_splits
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray
from pbo_core.utils.parallel import make_chunks, parallel_map
from pbo_core.utils.progress import iterate_with_progress

_DIGITS_PATTERN = re.compile("[0-9]+")
_MEDIAN_WEIGHTS: dict[MedianRule, float] = {"strict": 0.0, "half": 0.5, "inclusive": 1.0}


def resolve_tied_rank(
    min_rank: IntArray | Int32Array, max_rank: IntArray | Int32Array, rank_tie: RankTie
) -> FloatArray:
    """Return the rank that `rank_tie` assigns to a score tied across the ranks `min_rank` to `max_rank`."""
    return np.asarray(
        (min_rank + max_rank) / 2 if rank_tie == "average" else min_rank if rank_tie == "min" else max_rank, np.float64
    )


def compute_rounding_scale(scores: FloatArray) -> FloatArray:
    """Return the scale of each score's rounding error: its magnitude, or the median magnitude if that is larger."""
    magnitudes = np.abs(np.where(np.isfinite(scores), scores, 0))
    return np.asarray(np.maximum(magnitudes, np.median(magnitudes, axis=-1, keepdims=True)))


class SplitOutcomes(NamedTuple):
    """The output arrays of the selection kernel, with one element per split."""

    winner: Int32Array
    is_tied: BoolArray
    train_key: FloatArray
    test_key: FloatArray
    below_count: Int32Array
    above_count: Int32Array

    @classmethod
    def allocate_zeros(cls, split_count: int) -> SplitOutcomes:
        return cls(
            winner=np.zeros(split_count, np.int32),
            is_tied=np.zeros(split_count, bool),
            train_key=np.zeros(split_count),
            test_key=np.zeros(split_count),
            below_count=np.zeros(split_count, np.int32),
            above_count=np.zeros(split_count, np.int32),
        )

    def take_splits(self, split_indices: IntArray) -> SplitOutcomes:
        """Return a copy of the outcomes of `split_indices`."""
        return SplitOutcomes._make(array[split_indices] for array in self)

    def assign_splits(self, split_indices: IntArray | slice, outcomes: SplitOutcomes) -> None:
        """Overwrite the outcomes of `split_indices` in place."""
        arrays: tuple[np.ndarray, ...] = self
        for array, values in zip(arrays, outcomes, strict=True):
            array[split_indices] = values

    def compute_ranks(self, candidate_count: int, rank_tie: RankTie) -> FloatArray:
        """Return each winner's test rank, where 1 is worst."""
        return resolve_tied_rank(self.below_count + 1, candidate_count - self.above_count, rank_tie)

    def compute_median_counts(self, candidate_count: int, rank_tie: RankTie) -> tuple[int, int]:
        """Return the numbers of winners that rank below the median and exactly at it."""
        ranks, median_rank = self.compute_ranks(candidate_count, rank_tie), (candidate_count + 1) / 2
        return int(np.count_nonzero(ranks < median_rank)), int(np.count_nonzero(ranks == median_rank))

    def compute_pbo(self, candidate_count: int, rank_tie: RankTie, median_rule: MedianRule) -> float:
        """Return the fraction of winners below the median, with those exactly at it weighted by `median_rule`."""
        below_median_count, at_median_count = self.compute_median_counts(candidate_count, rank_tie)
        return (below_median_count + _MEDIAN_WEIGHTS[median_rule] * at_median_count) / len(self.winner)


@lru_cache(maxsize=4)
def compute_tie_order(names: tuple[str, ...], selection_tie: SelectionTie) -> IntArray:
    """Return each candidate's tie-break priority (lowest wins) in the high 32 bits, and its column in the low 32.

    Names are compared in case-insensitive natural order, so ma_5 precedes ma_10.
    """
    columns = np.arange(len(names))
    priorities = columns if selection_tie == "first" else columns[::-1].copy()
    if selection_tie == "name":
        sort_keys = [_DIGITS_PATTERN.sub(lambda match: match[0].zfill(20), name.casefold()) for name in names]
        priorities[sorted(range(len(names)), key=sort_keys.__getitem__)] = columns
    return priorities << 32 | columns


def select_by_summaries(
    family: int, summaries: FloatArray, layout: SplitLayout, key_constant: float, tie_order: IntArray
) -> SplitOutcomes:
    """Return the outcome of every split in `layout` from its pieces' `summaries`, [piece, component, candidate]."""
    find_winners, rank_winners = kernels.build_winner_finder(family), kernels.build_winner_ranker(family)
    outcomes, chain_row_counts = SplitOutcomes.allocate_zeros(len(layout)), layout.chain_row_counts

    def select_chunk(chunk: slice) -> None:
        split_indices = layout.execution_order[chunk].astype(np.intp)
        sides, chunk_outcomes = (
            layout.sides.take(split_indices, axis=0),
            SplitOutcomes.allocate_zeros(len(split_indices)),
        )
        inputs = summaries, layout.chains, chain_row_counts, sides, key_constant
        winner, is_tied, train_key, *test_outcomes = chunk_outcomes
        find_winners(*inputs, tie_order, winner, is_tied, train_key)
        rank_winners(*inputs, winner, *test_outcomes)
        outcomes.assign_splits(split_indices, chunk_outcomes)

    # Each chunk summarizes its chains again, a cost that is amortized only over thousands of splits.
    cost_per_split = min(summaries.shape[2], 10_000) + 200
    parallel_map(select_chunk, make_chunks(len(layout), cost_per_split), "Ranking splits")
    return outcomes


def call_objective(objective: Callable[[Any], Any], values: FloatArray) -> FloatArray:
    """Return a user-defined objective's scores for `values`, raising `InputError` for a wrong shape or NaN."""
    scores = np.asarray(objective(values), dtype=np.float64)
    if scores.shape != values.shape[1:]:
        raise InputError(
            f"`objective` returned shape {scores.shape}; expected {values.shape[1:]}. "
            "Take a rows × candidates array and return one score per candidate."
        )
    if np.isnan(scores).any():
        raise InputError(
            f"`objective` returned NaN for {np.isnan(scores).sum():,} of {len(scores):,} candidates; expected numbers "
            "that can be ranked. Return 0 where a score is undefined."
        )
    return scores


def _select_by_function(
    objective: Callable[[Any], Any], values: FloatArray, layout: SplitLayout, tie_order: IntArray
) -> SplitOutcomes:
    """Return the outcomes of a user-defined objective. The kernel ranks each side's scores as one-row totals."""
    outcomes = SplitOutcomes.allocate_zeros(len(layout))
    score_layout = build_contiguous_splits(np.array([[0, 1]]), np.array([[1, 2]]))
    for split in iterate_with_progress(range(len(layout)), "Calling the objective"):
        scores = np.array(
            [call_objective(objective, values[layout.get_row_indices(side, split)]) for side in ("train", "test")]
        )
        summaries = np.stack([scores, compute_rounding_scale(scores)], axis=1)
        outcomes.assign_splits(
            slice(split, split + 1), select_by_summaries(kernels.TOTAL, summaries, score_layout, -np.inf, tie_order)
        )
    return outcomes


def validate_distinct_candidates(returns: Returns) -> None:
    """Raise `InputError` unless at least two candidates differ. A small sample usually avoids the full scan."""
    sample = returns.values[:: max(1, returns.row_count // 8), :16]
    if not any((values != values[:, :1]).any() for values in (sample, returns.values)):
        actual = "only one" if returns.candidate_count == 1 else f"{returns.candidate_count:,} that are all the same"
        raise InputError(
            f"Ranking needs at least two distinct candidates, but the data has {actual}. "
            "Include every variant that you tried, the poor ones too. `pbo.run` can judge one backtest without ranking."
        )


def prepare_scorer(returns: Returns, settings: Settings) -> Scorer | None:
    """Return the objective's scorer for reuse across selections, or None for a user-defined objective."""
    return None if callable(settings.objective) else build_scorer(returns, settings.objective)


def select_winners(
    returns: Returns, settings: Settings, layout: SplitLayout, scorer: Scorer | None = None
) -> tuple[SplitOutcomes, Callable[[FloatArray, FloatArray], FloatArray]]:
    """Return the outcome of every split, and the function that maps its keys and row counts to scores.

    Pass `scorer` to reuse a `prepare_scorer` result.
    """
    objective, tie_order = settings.objective, compute_tie_order(returns.names, settings.selection_tie)
    if callable(objective):
        return _select_by_function(objective, returns.values, layout, tie_order), lambda keys, _: keys
    scorer = scorer or build_scorer(returns, objective)
    summaries = scorer.summarize_ranges(layout.row_ranges)
    return select_by_summaries(scorer.family, summaries, layout, scorer.key_constant, tie_order), scorer.keys_to_scores
