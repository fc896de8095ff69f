"""The null distribution of PBO, from bootstrap resamples of the demeaned data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pbo_core.diagnostics.significance.bootstrap import Resampler, compute_p_value
from pbo_core.engine import kernels
from pbo_core.engine.designs import Cscv
from pbo_core.engine.median_screen import MIN_SCREENED_CANDIDATES, MedianScreen
from pbo_core.engine.objectives import Scorer, build_mean_scorer, build_scorer
from pbo_core.engine.splits import SplitLayout
from pbo_core.engine.winner_selection import SplitOutcomes, compute_tie_order, select_by_summaries, select_winners
from pbo_core.errors import NotComputableError
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.parallel import CPU_COUNT, parallel_map
from pbo_core.utils.progress import iterate_with_progress

_MAX_SCORES_PER_DRAW = 1_000_000
_MIN_SUMMARY_BUDGET_CELLS = 8_000_000
_MAX_DRAWS_PER_BATCH = 50
_MIN_SPLITS = 1_000
_CUSTOM_OBJECTIVE_SPLITS = 100
_PROGRESS_DESCRIPTION = "Measuring luck"


@dataclass(frozen=True, eq=False)
class NoiseRange:
    """The distribution of PBO under the null hypothesis that no candidate is better than another."""

    observed: float
    """The study's PBO over the same `n_splits` splits as each resample."""
    low: float
    """The 5th percentile of the resampled PBOs."""
    high: float
    """The 95th percentile of the resampled PBOs."""
    p_value: float
    n_splits: int
    draws: FloatArray = field(repr=False)
    """The PBO of each resample."""


def _compute_column_centers(scorer: Scorer) -> FloatArray:
    """Return each column's mean of the terms that the objective sums: excess results or log growth."""
    values, hurdle = scorer.values, scorer.hurdle
    centers: FloatArray = build_mean_scorer(values).compute_full_history_scores() - hurdle.mean()
    # A total loss has no finite log growth, so average that column's other rows.
    for column in np.flatnonzero(centers < kernels.RUIN_LOG_GROWTH / len(values) / 2):
        finite_growth = values[values[:, column] > kernels.RUIN_LOG_GROWTH, column]
        centers[column] = finite_growth.mean() if len(finite_growth) else 0
    # Rounding in the mean would leave a constant column a tiny riskless gain, and so an infinite Sortino ratio.
    for column in np.flatnonzero(np.isclose(centers, values[0] - hurdle[0], rtol=1e-9, atol=0)):
        excess = values[:, column] - hurdle
        if (excess == excess[0]).all():
            centers[column] = excess[0]
    return centers


def _build_summarizer(
    scorer: Scorer, row_ranges: IntArray, bin_edges: IntArray
) -> Callable[[IntArray], Iterator[FloatArray]]:
    """Return a function that maps bin indices [resample, time] to each resample's demeaned `row_ranges` summaries."""
    centers = _compute_column_centers(scorer)
    if len(bin_edges) > len(scorer.values):  # Each bin is one row.
        return partial(scorer.summarize_resamples, row_ranges, centers)
    bin_summaries = scorer.summarize_ranges(np.column_stack([bin_edges[:-1], bin_edges[1:]]), centers)
    bin_ranges = np.searchsorted(bin_edges, row_ranges)
    return lambda index_batch: (scorer.merge_spans(bin_summaries, bin_ranges, indices) for indices in index_batch)


def _compute_pbo(cscv: Cscv, outcomes: SplitOutcomes) -> float:
    return outcomes.compute_pbo(cscv.returns.candidate_count, cscv.settings.rank_tie, cscv.settings.median_rule)


def _simulate_null_pbos(cscv: Cscv, layout: SplitLayout, resampler: Resampler) -> FloatArray:
    """Return the PBO over the splits of `layout` for each of `noise_draws` demeaned resamples."""
    returns, settings = cscv.returns, cscv.settings
    if callable(settings.objective):
        # A user's function cannot score summaries, so build each resample's full matrix.
        demeaned = returns.values - _compute_column_centers(build_mean_scorer(returns.values))
        resamples = (
            returns.with_values(demeaned[resampler.draw_indices(draw)])
            for draw in iterate_with_progress(range(settings.noise_draws), _PROGRESS_DESCRIPTION)
        )
        return np.array([_compute_pbo(cscv, select_winners(resample, settings, layout)[0]) for resample in resamples])

    scorer = build_scorer(returns, settings.objective)
    tie_order = compute_tie_order(returns.names, settings.selection_tie)
    summarize_resamples = _build_summarizer(scorer, layout.row_ranges, resampler.bin_edges)

    def compute_batch_pbos(batch: slice) -> list[float]:
        rank_winners: Callable[[FloatArray], SplitOutcomes] = (
            MedianScreen(layout, tie_order).bound_ranks
            if scorer.family == kernels.SHARPE and returns.candidate_count >= MIN_SCREENED_CANDIDATES
            else partial(
                select_by_summaries, scorer.family, layout=layout, key_constant=scorer.key_constant, tie_order=tie_order
            )
        )
        index_batch = resampler.binned_resampler.draw_index_batch(batch)
        return [_compute_pbo(cscv, rank_winners(summaries)) for summaries in summarize_resamples(index_batch)]

    # A batch reads the matrix once. The budget limits all threads' summaries to half the size of a large matrix.
    max_cells_per_thread = max(returns.values.size // 2, _MIN_SUMMARY_BUDGET_CELLS) // CPU_COUNT
    cells_per_draw = len(layout.row_ranges) * kernels.get_summary_size(scorer.family) * returns.candidate_count
    draws_per_thread = math.ceil(settings.noise_draws / CPU_COUNT)
    max_batch_size = max(1, min(max_cells_per_thread // cells_per_draw, draws_per_thread, _MAX_DRAWS_PER_BATCH))
    batches = resampler.binned_resampler.make_batches(settings.noise_draws, max_batch_size)
    return np.concatenate(parallel_map(compute_batch_pbos, batches, _PROGRESS_DESCRIPTION))


def compute_noise_range(cscv: Cscv, resampler: Resampler) -> NoiseRange:
    """Remove each column's mean, resample whole rows, and recompute PBO on a sample of the design's splits."""
    returns, settings = cscv.returns, cscv.settings
    if not returns.nonconstant_mask.any():
        raise NotComputableError(
            f"All {returns.candidate_count:,} candidates have constant results; "
            "the PBO with no skill needs at least one whose results vary."
        )
    max_splits = (
        _CUSTOM_OBJECTIVE_SPLITS
        if callable(settings.objective)
        else max(_MIN_SPLITS, _MAX_SCORES_PER_DRAW // (returns.candidate_count + 200))
    )
    split_indices = cscv.split_layout.sample_indices(max_splits, settings.seed)
    null_pbos = _simulate_null_pbos(cscv, cscv.split_layout.take_splits(split_indices), resampler)
    observed_pbo = _compute_pbo(cscv, cscv.outcomes.take_splits(split_indices))
    low, high = np.quantile(null_pbos, [0.05, 0.95]).tolist()
    return NoiseRange(
        observed=observed_pbo,
        low=low,
        high=high,
        p_value=compute_p_value(int(np.count_nonzero(null_pbos <= observed_pbo)), len(null_pbos)),
        n_splits=len(split_indices),
        draws=null_pbos,
    )
