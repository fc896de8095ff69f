"""The test Sharpe ratios of equal-weight blends whose members differ between splits."""

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.engine.blocks import BlockDesign
from pbo_core.engine.objectives import compute_sharpe_from_sums
from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray, allocate_aligned_zeros
from pbo_core.utils.jit import compile_kernel
from pbo_core.utils.parallel import parallel_map
from pbo_core.utils.simd import fill_vector, load_vector, store_vector

_LANE_COUNT = 16
"""The number of rows that are summed at a time."""
_MAX_CHUNK_CELLS = 500_000


@compile_kernel
def _accumulate_blends(
    results: FloatArray, members: Int32Array, blend_indices: IntArray, strip: FloatArray, totals: FloatArray
) -> None:
    """Add the sum of each blend's `members` in each row of `results`, and its square, to `totals` [blend, 2, lane].

    `strip` is a buffer of shape [column, lane]. A matrix product would also multiply by every weight of zero.
    """
    for first_row in range(0, len(results), _LANE_COUNT):
        for column in range(results.shape[1]):
            for lane in range(_LANE_COUNT):
                row = np.uint64(first_row + lane)
                strip[column, lane] = results[row, column] if first_row + lane < len(results) else 0.0
        for blend in blend_indices:
            sums = fill_vector(0.0, _LANE_COUNT)
            for position in range(members.shape[1]):
                sums = sums + load_vector(strip, members[np.uint64(blend), position] * _LANE_COUNT, _LANE_COUNT)
            for component, term in enumerate((sums, sums * sums)):
                offset = (2 * blend + component) * _LANE_COUNT
                store_vector(totals, offset, load_vector(totals, offset, _LANE_COUNT) + term)


def compute_blend_test_sharpes(
    blocks: BlockDesign, basis: Basis, split_indices: IntArray, masks: BoolArray
) -> FloatArray:
    """Return the annualized test Sharpe ratio on the basis of each split's blend in `masks` [split, candidate].

    Every blend has the same number of members, so its sum has the same Sharpe ratio as its mean.
    """
    columns = np.flatnonzero(masks.any(axis=0))
    members = (np.flatnonzero(masks.take(columns, axis=1)) % len(columns)).astype(np.int32).reshape(len(masks), -1)
    test_mask = blocks.combinations.get_test_mask(split_indices)
    chunk_rows = _LANE_COUNT * max(1, _MAX_CHUNK_CELLS // _LANE_COUNT // len(columns))

    def sum_block(block: int) -> FloatArray:
        """Return the sums and the sums of squares over `block`, or zeros where it is not a test block; [split, 2]."""
        strip = allocate_aligned_zeros((len(columns), _LANE_COUNT), np.float64)
        totals = allocate_aligned_zeros((len(masks), 2, _LANE_COUNT), np.float64)
        for start in range(blocks.edges[block], blocks.edges[block + 1], chunk_rows):
            results = basis.get_results(columns, slice(start, min(start + chunk_rows, blocks.edges[block + 1])))
            _accumulate_blends(results, members, np.flatnonzero(test_mask[:, block]), strip, totals)
        return np.asarray(totals.sum(axis=2))

    sums, sums_of_squares = np.sum(parallel_map(sum_block, range(blocks.block_count), "Blending"), axis=0).T
    row_counts = np.asarray(test_mask @ blocks.sizes, np.float64)
    return compute_sharpe_from_sums(row_counts, sums, sums_of_squares, basis.returns.periods_per_year)
