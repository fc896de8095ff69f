"""The train and test rows of each split, which are all that distinguishes CSCV, CPCV and walk-forward.

A *piece* is a range of rows, and a *chain* is a sequence of pieces in time order. Each *side* of a split, train or
test, is an early chain followed by a late one. Thousands of splits share a few hundred chains, so once the chains are
summarized, a side costs one merge.

For example, with twelve rows in four blocks and a label horizon of one row, the fifth split tests blocks 2 and 4:

    row      0  1  2    3  4  5    6  7  8    9 10 11
    side     T  T  .    t  t  t    .  T  .    t  t  t      T is train, t is test, . is purged
    chain    ------ early -----    ------ late ------

>>> from pbo_core.engine.blocks import BlockDesign
>>> layout = BlockDesign(row_count=12, edges=np.array([0, 3, 6, 9, 12]), k_test=2, horizon=1).split_layout
>>> [layout.row_ranges[chain[chain >= 0]].tolist() for chain in layout.chains[layout.sides[4]]]
[[[0, 2]], [[7, 8]], [[3, 6]], [[9, 12]]]
>>> layout.get_row_indices("train", 4).tolist(), layout.get_row_indices("test", 4).tolist()
([0, 1, 7], [3, 4, 5, 9, 10, 11])
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Literal, Self

import numpy as np

from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray

Side = Literal["train", "test"]
SplitIndexer = IntArray | slice
_SIDE_COLUMNS: dict[Side, slice] = {"train": slice(0, 2), "test": slice(2, 4)}


@dataclass(frozen=True, eq=False)
class SplitLayout:
    """The rows of every split, stored as shared pieces and chains."""

    row_ranges: IntArray
    """Half-open row ranges, [piece, (start, stop)]."""
    chains: Int32Array
    """Piece indices in time order, padded with -1, [chain, position]."""
    sides: Int32Array
    """Chain indices, [split, (early train, late train, early test, late test)]."""
    execution_order: Int32Array
    """A permutation of the splits in which those that share chains are adjacent."""

    def __len__(self) -> int:
        return len(self.sides)

    @cached_property
    def chain_row_counts(self) -> FloatArray:
        piece_lengths = np.append(self.row_ranges[:, 1] - self.row_ranges[:, 0], 0).astype(np.float64)
        return np.asarray(piece_lengths[self.chains].sum(axis=1))

    def get_chain_indices(self, side: Side, split_indices: SplitIndexer = slice(None)) -> Int32Array:
        """Return the chains on `side` of each split, [split, (early, late)]."""
        return self.sides[split_indices, _SIDE_COLUMNS[side]]

    def count_rows(self, side: Side, split_indices: SplitIndexer = slice(None)) -> FloatArray:
        """Return the number of rows on `side` of each split."""
        early_chains, late_chains = self.get_chain_indices(side, split_indices).T
        return np.asarray(self.chain_row_counts[early_chains] + self.chain_row_counts[late_chains])

    def get_side_chains(self, side: Side, split_indices: SplitIndexer = slice(None)) -> Int32Array:
        """Return the piece indices on `side` of each split, [split, position]. Any position may be -1 padding."""
        return self.chains[self.get_chain_indices(side, split_indices)].reshape(-1, 2 * self.chains.shape[1])

    def get_row_indices(self, side: Side, split: int) -> IntArray:
        """Return the ascending row indices on `side` of one split."""
        chain = self.get_side_chains(side, np.array([split]))[0]
        return np.concatenate([np.arange(0), *(np.arange(*piece) for piece in self.row_ranges[chain[chain >= 0]])])

    def sample_indices(self, max_count: int, seed: int, mirrored: bool = False) -> IntArray:
        """Return ascending split indices: all of them, or a seeded sample of `max_count` if there are more.

        `mirrored` samples complementary pairs. In CSCV, the i-th split from the end is the complement of split i.
        """
        if len(self) <= max_count:
            return np.arange(len(self))
        population_size, sample_size = (len(self) // 2, max_count // 2) if mirrored else (len(self), max_count)
        indices = np.sort(np.argpartition(np.random.PCG64(seed).random_raw(population_size), sample_size)[:sample_size])
        return np.append(indices, len(self) - 1 - indices[::-1]) if mirrored else indices

    def take_splits(self, split_indices: IntArray) -> Self:
        """Return the layout of only `split_indices`, preserving their relative execution order."""
        execution_ranks = np.empty(len(self), np.int32)
        execution_ranks[self.execution_order] = np.arange(len(self))
        return replace(
            self,
            sides=self.sides[split_indices],
            execution_order=np.argsort(execution_ranks[split_indices]).astype(np.int32),
        )


def make_split_batches(split_count: int, batch_size: int = 200_000) -> list[slice]:
    """Return slices that partition `range(split_count)`. The default size bounds the memory of a batch's chains."""
    return [slice(start, start + batch_size) for start in range(0, split_count, batch_size)]


def build_contiguous_splits(train_ranges: IntArray, test_ranges: IntArray) -> SplitLayout:
    """Return the layout of splits with one half-open row range per side. Both arrays are [split, (start, stop)]."""
    split_count = len(train_ranges)
    # Each piece is its own chain. One more chain, which is empty, is the late chain of every side.
    chains = np.append(np.arange(2 * split_count), -1).astype(np.int32)[:, None]
    sides = np.full((split_count, 4), 2 * split_count, np.int32)
    sides[:, 0], sides[:, 2] = np.arange(split_count), np.arange(split_count, 2 * split_count)
    return SplitLayout(
        np.concatenate([train_ranges, test_ranges]), chains, sides, np.arange(split_count, dtype=np.int32)
    )


@dataclass(frozen=True, eq=False)
class BlockCombinations:
    """Every combination of `k_test` test blocks, in lexicographic order, independent of the data.

    With n blocks, block b is piece b. A gap adds three trimmed variants: piece b + n follows a test block and loses
    its first rows, piece b + 2n precedes one and loses its last rows, and piece b + 3n loses both.
    """

    block_count: int
    k_test: int
    masks: IntArray
    """One bitmask per split, in which bit b is set if block b is a test block."""
    chains: Int32Array
    sides: Int32Array
    execution_order: Int32Array

    def get_test_mask(self, split_indices: SplitIndexer = slice(None)) -> BoolArray:
        """Return whether each split tests each block, [split, block]."""
        return _unpack_bits(self.masks[split_indices], 0, self.block_count)

    def get_test_blocks(self, split_indices: SplitIndexer = slice(None)) -> IntArray:
        """Return the zero-based test blocks of each split, [split, position]."""
        return np.nonzero(self.get_test_mask(split_indices))[1].reshape(-1, self.k_test)


def _unpack_bits(masks: IntArray, start: int, stop: int) -> BoolArray:
    """Return bits `start:stop` of each mask, [mask, bit]."""
    mask_bytes = np.ascontiguousarray(masks, "<i8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(mask_bytes, axis=1, count=stop, bitorder="little")[:, start:].astype(bool)


def _enumerate_masks(block_count: int, k_test: int) -> IntArray:
    """Return every mask of `block_count` bits with `k_test` of them set, in lexicographic order of the set bits."""
    empty = np.zeros(0, np.int64)
    masks_by_bit_count = {0: np.zeros(1, np.int64)}
    for width in range(1, block_count + 1):
        masks_by_bit_count = {
            bit_count: np.concatenate(
                [masks_by_bit_count.get(bit_count - 1, empty) << 1 | 1, masks_by_bit_count.get(bit_count, empty) << 1]
            )
            for bit_count in range(max(0, k_test - block_count + width), min(k_test, width) + 1)
        }
    return masks_by_bit_count[k_test]


def _build_chains(
    masks: IntArray, start: int, stop: int, side: Side, block_count: int, has_gap: bool
) -> tuple[Int32Array, Int32Array]:
    """Return the distinct chains that blocks `start:stop` form on `side`, and each split's index among them."""
    # With a gap, the trimming of a training block depends on one neighboring block in each direction.
    margin = int(has_gap and side == "train")
    relevant_bits = (1 << stop + margin) - (1 << max(start - margin, 0))
    patterns = np.unique(masks & relevant_bits)
    pieces = np.arange(start, stop) + margin * block_count * (
        _unpack_bits(patterns << 1, start, stop) + 2 * _unpack_bits(patterns >> 1, start, stop)
    )
    is_absent = _unpack_bits(patterns, start, stop) != (side == "test")
    chains = np.take_along_axis(np.where(is_absent, -1, pieces), np.argsort(is_absent, axis=1, kind="stable"), axis=1)
    chains = np.pad(chains, ((0, 0), (0, block_count - block_count // 2 - chains.shape[1])), constant_values=-1)
    return chains.astype(np.int32), np.searchsorted(patterns, masks & relevant_bits).astype(np.int32)


@lru_cache(maxsize=32)
def build_block_combinations(block_count: int, k_test: int, has_gap: bool) -> BlockCombinations:
    """Return the chains and sides of every split. `has_gap` adds the pieces trimmed by purge and embargo."""
    masks, middle = _enumerate_masks(block_count, k_test), block_count // 2
    sides = np.empty((len(masks), 4), np.int32)
    chain_tables: list[Int32Array] = []
    for column, (side, (start, stop)) in enumerate(product(_SIDE_COLUMNS, [(0, middle), (middle, block_count)])):
        chains, chain_indices = _build_chains(masks, start, stop, side, block_count, has_gap)
        sides[:, column] = chain_indices + sum(map(len, chain_tables))
        chain_tables.append(chains)
    # Splits that test equally many early blocks, and agree on the two middle blocks, use the same late chains.
    sort_keys = np.bitwise_count(masks & (1 << middle) - 1) * 4 + (masks >> middle - 1 & 3 * has_gap).astype(np.uint8)
    return BlockCombinations(
        block_count,
        k_test,
        masks,
        np.concatenate(chain_tables),
        sides,
        np.argsort(sort_keys, kind="stable").astype(np.int32),
    )
