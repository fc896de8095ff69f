"""A single-precision screen for the Sharpe family: on which side of the test median each split's winner ranks.

PBO needs only that side, so the screen bounds each rank and leaves the few undecided splits to the exact kernel. The
PBO is therefore identical to that of `select_by_summaries`.

The bound is on the root of a key, z = sum / sqrt(sum of squares). For a side of n rows in p pieces, the absolute sums
of the pieces total at most sqrt(n * sum of squares), and |z| <= sqrt(n). So rounding to, and computing in, a precision
with unit roundoff u changes z by at most (1.5 p + 1) u sqrt(n). Two values of z can be out of order only within twice
that distance.
"""

import math
from typing import NamedTuple

import numpy as np

from pbo_core.engine import kernels
from pbo_core.engine.splits import Side, SplitLayout
from pbo_core.engine.winner_selection import SplitOutcomes, select_by_summaries
from pbo_core.utils.arrays import Float32Array, FloatArray, Int32Array, IntArray, allocate_aligned_zeros
from pbo_core.utils.jit import compile_inline, compile_kernel
from pbo_core.utils.simd import (
    Vector,
    count_true_lanes,
    fill_vector,
    find_max_lane,
    load_vector,
    select_lanes,
    store_vector,
)

type VectorSummary = tuple[Vector, Vector]
"""The sums and the sums of squares of one tile of candidates."""

_LANE_COUNT = 64
"""The number of candidates in a tile."""
MIN_SCREENED_CANDIDATES = _LANE_COUNT
"""With fewer candidates, the exact kernel is as fast as the screen."""
_UNIT_ROUNDOFF = 2.0**-24
_MIN_REFERENCE_SQUARES = 1e-250
"""The floor of a candidate's largest piece, so that no value whose square underflows in float64 survives rescaling."""
_MIN_RELATIVE_SQUARES = 1e-20
"""Below this fraction of a candidate's largest piece, a sum of squares could underflow in a key."""
_ZERO_SQUARES = 1e-35
"""The substitute for a sum of squares of 0, which makes the key 0 instead of NaN."""


class _SideLayout(NamedTuple):
    """One side of every split, in an order in which splits with the same early chain are adjacent."""

    chains: Int32Array
    early_chains: Int32Array
    """The index in `chains` of each split's early chain."""
    late_chains: Int32Array
    """The distinct indices in `chains` of the late chains."""
    late_slots: Int32Array
    """The index in `late_chains` of each split's late chain."""
    pieces: Int32Array
    """Each split's pieces, followed by -1 padding; [split, position]."""
    key_limits: Float32Array
    """For each split, the magnitude below which a key proves that the rows are not constant."""


@compile_kernel
def _convert_summaries(summaries: FloatArray, tiles: Float32Array) -> None:
    """Write `summaries` to `tiles` [tile, piece, component, lane], rescaled for each candidate. Keys have no scale."""
    scales = np.empty(_LANE_COUNT)
    for tile in range(len(tiles)):
        first_column = np.uint64(tile * _LANE_COUNT)
        width = np.uint64(min(_LANE_COUNT, summaries.shape[2] - tile * _LANE_COUNT))
        for j in range(width):
            scales[j] = _MIN_REFERENCE_SQUARES
        for piece in range(len(summaries)):
            for j in range(width):
                squares = summaries[piece, 1, first_column + j]
                scales[j] = squares if squares > scales[j] else scales[j]
        for j in range(width):
            scales[j] = 1 / np.sqrt(scales[j])
        for piece in range(len(summaries)):
            for j in range(width):
                tiles[tile, piece, 0, j] = summaries[piece, 0, first_column + j] * scales[j]
            for j in range(width):
                squares = summaries[piece, 1, first_column + j]
                scaled = squares * scales[j] * scales[j]
                substitute = _ZERO_SQUARES if squares == 0 else np.nan
                tiles[tile, piece, 1, j] = scaled if scaled > _MIN_RELATIVE_SQUARES else substitute


@compile_inline
def _add_summary(total: VectorSummary, table: Float32Array, index: int) -> VectorSummary:
    """Return `total` plus summary number `index` of `table`, whose last two axes are [component, lane]."""
    offset = 2 * _LANE_COUNT * index
    sums, squares = load_vector(table, offset, _LANE_COUNT), load_vector(table, offset + _LANE_COUNT, _LANE_COUNT)
    return total[0] + sums, total[1] + squares


@compile_inline
def _sum_pieces(tiles: Float32Array, tile: int, chains: Int32Array, chain: int) -> VectorSummary:
    """Return the summary of the pieces in `chains[chain]` for one tile."""
    zeros = fill_vector(np.float32(0), _LANE_COUNT)
    total = zeros, zeros
    for position in range(chains.shape[1]):
        piece = chains[np.uint64(chain), position]
        if piece < 0:
            break
        total = _add_summary(total, tiles, tile * tiles.shape[1] + piece)
    return total


@compile_inline
def _compute_keys(summary: VectorSummary, key_limit: np.float32, fallback: Vector) -> Vector:
    """Return the keys, with `fallback` where the exact key might be 0 because the rows are constant, or is unknown."""
    keys = summary[0] * abs(summary[0]) / summary[1]
    return select_lanes(abs(keys) < key_limit, keys, fallback)


@compile_inline
def _shift_root(key: np.float32, shift: float) -> np.float32:
    """Return the key whose signed root exceeds that of `key` by `shift`."""
    root = math.copysign(math.sqrt(abs(key)), key) + shift
    return np.float32(root * abs(root))


@compile_inline
def _fill_table(
    table: Float32Array, tiles: Float32Array, tile: int, chains: Int32Array, chain_indices: Int32Array
) -> None:
    """Write the summary of each chain in `chain_indices` to `table`, for one tile."""
    for slot in range(len(chain_indices)):
        sums, squares = _sum_pieces(tiles, tile, chains, chain_indices[slot])
        store_vector(table, 2 * _LANE_COUNT * slot, sums)
        store_vector(table, 2 * _LANE_COUNT * slot + _LANE_COUNT, squares)


@compile_kernel
def _find_tile_maxima(
    tiles: Float32Array,
    fallbacks: Float32Array,
    table: Float32Array,
    side: _SideLayout,
    maxima: Float32Array,
) -> None:
    """Write to `maxima` [tile, split] the largest key of each tile on `side`."""
    for tile in range(len(tiles)):
        _fill_table(table, tiles, tile, side.chains, side.late_chains)
        fallback, early = (
            load_vector(fallbacks, tile * _LANE_COUNT, _LANE_COUNT),
            _sum_pieces(tiles, tile, side.chains, side.early_chains[0]),
        )
        for split in range(len(side.early_chains)):
            if split and side.early_chains[split] != side.early_chains[np.uint64(split - 1)]:
                early = _sum_pieces(tiles, tile, side.chains, side.early_chains[split])
            keys = _compute_keys(_add_summary(early, table, side.late_slots[split]), side.key_limits[split], fallback)
            maxima[tile, split] = find_max_lane(keys)


@compile_kernel
def _bound_winner_keys(
    tiles: Float32Array,
    fallbacks: Float32Array,
    maxima: Float32Array,
    train: _SideLayout,
    test: _SideLayout,
    margin: float,
    bounds: Float32Array,
) -> None:
    """Write to `bounds` [split, (lower, upper)] the range of the possible winners' test keys, plus `margin`."""
    for split in range(len(bounds)):
        best_key = np.float32(-np.inf)
        for tile in range(len(tiles)):
            best_key = max(best_key, maxima[tile, split])
        threshold, lowest, highest = _shift_root(best_key, -margin), np.float32(np.inf), np.float32(-np.inf)
        for tile in range(len(tiles)):
            if maxima[tile, split] > threshold:
                fallback = load_vector(fallbacks, tile * _LANE_COUNT, _LANE_COUNT)
                train_keys = _compute_keys(
                    _sum_pieces(tiles, tile, train.pieces, split), train.key_limits[split], fallback
                )
                test_keys = _compute_keys(
                    _sum_pieces(tiles, tile, test.pieces, split), test.key_limits[split], fallback
                )
                is_contender = train_keys > threshold
                lowest = min(lowest, -find_max_lane(select_lanes(is_contender, test_keys * -1, -np.inf)))
                highest = max(highest, find_max_lane(select_lanes(is_contender, test_keys, -np.inf)))
        # An infinite key is unknown. In training it leaves no contender, and in test it makes `highest` infinite.
        is_known = math.isfinite(highest)
        bounds[split, 0] = _shift_root(lowest, -margin) if is_known else -np.inf
        bounds[split, 1] = _shift_root(highest, margin) if is_known else np.inf


@compile_kernel
def _count_keys_outside(
    tiles: Float32Array, table: Float32Array, side: _SideLayout, bounds: Float32Array, majority: int, counts: Int32Array
) -> None:
    """Add to `counts` [split, (below, above)] the keys on `side` outside `bounds`, until either reaches `majority`."""
    for tile in range(len(tiles)):
        _fill_table(table, tiles, tile, side.chains, side.late_chains)
        early = _sum_pieces(tiles, tile, side.chains, side.early_chains[0])
        for split in range(len(side.early_chains)):
            if split and side.early_chains[split] != side.early_chains[np.uint64(split - 1)]:
                early = _sum_pieces(tiles, tile, side.chains, side.early_chains[split])
            if max(counts[split, 0], counts[split, 1]) < majority:
                keys = _compute_keys(_add_summary(early, table, side.late_slots[split]), side.key_limits[split], np.nan)
                counts[split, 0] += count_true_lanes(keys < bounds[split, 0])
                counts[split, 1] += count_true_lanes(keys > bounds[split, 1])


def _build_side_layout(layout: SplitLayout, side: Side, margin: float) -> _SideLayout:
    order = layout.execution_order.astype(np.int64)
    early_chains, late_chains = layout.get_chain_indices(side, order).T
    distinct_chains, late_slots = np.unique(late_chains, return_inverse=True)
    return _SideLayout(
        layout.chains,
        early_chains.copy(),
        distinct_chains,
        late_slots.astype(np.int32),
        -np.sort(-layout.get_side_chains(side, order), axis=1),
        np.square(np.sqrt(layout.count_rows(side, order)) - margin).astype(np.float32),
    )


class MedianScreen:
    """The screen for one layout and one set of candidates. It has work buffers, so each thread needs its own."""

    def __init__(self, layout: SplitLayout, tie_order: IntArray) -> None:
        self.layout, self.tie_order = layout, tie_order
        self.is_enabled = True
        """False once most splits of a call were undecided, as when candidates rarely trade."""
        sides: tuple[Side, ...] = ("train", "test")
        piece_count = max((layout.get_side_chains(side) >= 0).sum(axis=1).max() for side in sides)
        row_count = max(layout.count_rows(side).max() for side in sides)
        # The excess over the module's bound covers the tie tolerance, the rounding of thresholds, and unequal bins.
        self.margin = float(4 * (piece_count + 2) * _UNIT_ROUNDOFF * math.sqrt(row_count))
        self.train, self.test = (_build_side_layout(layout, side, self.margin) for side in sides)
        tile_count = math.ceil(len(tie_order) / _LANE_COUNT)
        self.tiles = allocate_aligned_zeros((tile_count, len(layout.row_ranges), 2, _LANE_COUNT), np.float32)
        self.tiles[:] = np.nan
        # An unknown key might be the largest, but a lane past the last candidate never is.
        self.fallbacks = np.where(np.arange(tile_count * _LANE_COUNT) < len(tie_order), np.inf, -np.inf).astype("f4")
        slot_count = max(len(self.train.late_chains), len(self.test.late_chains))
        self.table = allocate_aligned_zeros((slot_count, 2, _LANE_COUNT), np.float32)
        self.maxima = np.empty((tile_count, len(layout)), np.float32)

    def bound_ranks(self, summaries: FloatArray) -> SplitOutcomes:
        """Return outcomes that are valid only for `compute_pbo`: each rank is on its exact side of the median."""
        if not self.is_enabled:
            return self._select_exactly(summaries, self.layout)
        split_count, majority = len(self.layout), math.ceil(len(self.tie_order) / 2)
        bounds, counts = np.empty((split_count, 2), np.float32), np.zeros((split_count, 2), np.int32)
        _convert_summaries(summaries, self.tiles)
        _find_tile_maxima(self.tiles, self.fallbacks, self.table, self.train, self.maxima)
        _bound_winner_keys(self.tiles, self.fallbacks, self.maxima, self.train, self.test, self.margin, bounds)
        _count_keys_outside(self.tiles, self.table, self.test, bounds, majority, counts)
        outcomes = SplitOutcomes.allocate_zeros(split_count)
        order = self.layout.execution_order
        outcomes.below_count[order], outcomes.above_count[order] = counts.T
        undecided = np.flatnonzero(np.maximum(outcomes.below_count, outcomes.above_count) < majority)
        if len(undecided):
            outcomes.assign_splits(undecided, self._select_exactly(summaries, self.layout.take_splits(undecided)))
        self.is_enabled = len(undecided) <= split_count / 2
        return outcomes

    def _select_exactly(self, summaries: FloatArray, layout: SplitLayout) -> SplitOutcomes:
        return select_by_summaries(kernels.SHARPE, summaries, layout, key_constant=0.0, tie_order=self.tie_order)
