"""The selection rules (best, plateau, top and all), and their out-of-sample results."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pbo_core.config.settings import RuleName, Settings
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.blends import compute_blend_test_sharpes
from pbo_core.diagnostics.decision.plateau import GridNeighborhoods
from pbo_core.engine.designs import Cscv, WalkForward
from pbo_core.engine.kernels import TOLERANCE
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.engine.selection import Selection
from pbo_core.engine.winner_selection import compute_rounding_scale, compute_tie_order
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray
from pbo_core.utils.parallel import make_chunks, parallel_map
from pbo_core.utils.progress import iterate_with_progress

_MAX_SPLITS_FOR_BEST, _MAX_SPLITS_FOR_OTHER_RULES = 12_870, 1_000
_MAX_BATCH_CELLS = 10_000_000


def sample_forecast_splits(cscv: Cscv, rule: RuleName = "best") -> IntArray:
    """Return split indices in complementary pairs, so that each row is in as many test sets as training sets."""
    max_splits = _MAX_SPLITS_FOR_BEST if rule == "best" else _MAX_SPLITS_FOR_OTHER_RULES
    return cscv.split_layout.sample_indices(max_splits, cscv.settings.seed, mirrored=True)


def resolve_top_n(returns: Returns, settings: Settings) -> int:
    """Return `settings.top_n`, which defaults to a tenth of the candidates and at least 2."""
    if (settings.top_n or 0) > returns.candidate_count:
        raise InputError(
            f"`top_n` is {settings.top_n:,}, and there are only {returns.candidate_count:,} candidates. "
            f"Set `top_n` to {returns.candidate_count:,} or less."
        )
    return settings.top_n or min(max(2, returns.candidate_count // 10), returns.candidate_count)


def _select_highest_scores(scores: FloatArray, count: int, tie_order: IntArray) -> BoolArray:
    """Return the mask of each split's `count` highest scores. At the cutoff, the first columns in `tie_order` win."""
    cutoffs = scores.max(axis=1, keepdims=True) if count == 1 else np.partition(scores, -count, axis=1)[:, [-count]]
    score_sample = np.hstack([cutoffs, scores[:, :: max(1, scores.shape[1] // 50)]])
    tolerances = TOLERANCE * compute_rounding_scale(score_sample)[:, :1]
    masks = scores >= cutoffs - tolerances
    for split, mask in enumerate(masks):
        if (surplus_count := np.count_nonzero(mask) - count) > 0:
            is_tied = mask & (scores[split] <= cutoffs[split] + tolerances[split])
            mask[tie_order[is_tied[tie_order]][-surplus_count:]] = False
    return np.asarray(masks)


@dataclass(frozen=True, eq=False)
class SelectionRule:
    """A selection rule applied to one matrix. The selected candidates have equal weights, rebalanced every row."""

    rule: RuleName
    returns: Returns
    settings: Settings

    @cached_property
    def neighborhoods(self) -> GridNeighborhoods:
        return GridNeighborhoods.from_parameters(self.returns.parameters)

    def select_candidates(self, selection: Selection, split_indices: IntArray) -> BoolArray:
        """Return the candidates selected from each split's training rows, as a mask of shape [split, candidate]."""
        if self.rule == "all":
            return np.ones((len(split_indices), self.returns.candidate_count), bool)
        if self.rule == "best":
            return np.asarray(selection.winner[split_indices, None] == np.arange(len(selection.names)))
        score_chunk = selection.build_candidate_scorer("train", split_indices)
        neighborhoods = self.neighborhoods if self.rule == "plateau" else None
        tie_order = np.argsort(compute_tie_order(self.returns.names, self.settings.selection_tie))

        def select_chunk(chunk: slice) -> BoolArray:
            if neighborhoods:
                return _select_highest_scores(neighborhoods.compute_mean_scores(score_chunk(chunk)), 1, tie_order)
            return _select_highest_scores(score_chunk(chunk), resolve_top_n(self.returns, self.settings), tie_order)

        # Each chunk is small enough to stay in the CPU cache.
        chunks = make_chunks(len(split_indices), self.returns.candidate_count, max_chunk_cost=2e5)
        return np.concatenate(parallel_map(select_chunk, chunks, "Selecting"))

    def _iterate_batches(
        self, selection: Selection, split_indices: IntArray, max_batch_size: int
    ) -> Iterator[tuple[IntArray, BoolArray]]:
        """Yield batches of `split_indices`, each with its `select_candidates` masks."""
        batch_size = int(np.clip(_MAX_BATCH_CELLS // self.returns.candidate_count, 1, max_batch_size))
        for start in iterate_with_progress(range(0, len(split_indices), batch_size), "Testing a selection method"):
            batch = split_indices[start : start + batch_size]
            yield batch, self.select_candidates(selection, batch)

    def compute_out_of_sample_sharpes(self, cscv: Cscv, basis: Basis) -> FloatArray:
        """Return the selection's annualized Sharpe ratio on the basis, over the test rows of each sampled split."""
        split_indices, layout = sample_forecast_splits(cscv, self.rule), cscv.split_layout
        if self.rule == "best":
            return basis.compute_out_of_sample_sharpes(layout, split_indices, cscv.winner[split_indices])
        if self.rule == "all":
            blend_results = basis.compute_blend_results(self.select_candidates(cscv, split_indices[:1])[0])[:, None]
            scorer = build_sharpe_scorer(blend_results, self.returns.periods_per_year)
            return scorer.compute_scores(layout.row_ranges, layout.get_side_chains("test", split_indices))[:, 0]
        return np.concatenate(
            [
                basis.compute_out_of_sample_sharpes(layout, batch, masks.argmax(axis=1))
                if self.rule == "plateau"
                else compute_blend_test_sharpes(cscv.blocks, basis, batch, masks)
                for batch, masks in self._iterate_batches(cscv, split_indices, len(split_indices))
            ]
        )

    def _iterate_windows(self, walk_forward: WalkForward) -> Iterator[tuple[BoolArray, slice]]:
        """Yield the candidate mask and the test rows of each walk-forward window."""
        edges = walk_forward.windows.edges
        for batch, masks in self._iterate_batches(walk_forward, np.arange(len(walk_forward.split_layout)), 64):
            yield from zip(masks, map(slice, edges[batch], edges[batch + 1], strict=True), strict=True)

    def compute_walk_forward_basis_results(self, walk_forward: WalkForward, basis: Basis) -> FloatArray:
        """Return the selection's result on the basis in each walk-forward test row."""
        return np.concatenate(
            [basis.compute_blend_results(mask, rows) for mask, rows in self._iterate_windows(walk_forward)]
        )

    def compute_walk_forward_returns(self, walk_forward: WalkForward) -> FloatArray:
        """Return the selection's raw result in each walk-forward test row."""
        return np.concatenate(
            [walk_forward.returns.values[rows, mask].mean(axis=1) for mask, rows in self._iterate_windows(walk_forward)]
        )
