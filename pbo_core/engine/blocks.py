"""The partition of a history into blocks, and the purge and embargo around the test blocks."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from math import comb, inf

import numpy as np
import pandas as pd

from pbo_core.config.settings import CalendarUnit, RemainderPolicy
from pbo_core.engine.splits import BlockCombinations, SplitLayout, build_block_combinations
from pbo_core.errors import InputError
from pbo_core.utils.arrays import IntArray
from pbo_core.utils.text import format_count

ROW_ROLES = ("train", "test", "purged", "embargoed", "unused")
TRAIN, TEST, PURGED, EMBARGOED, UNUSED = range(len(ROW_ROLES))


def count_embargo_rows(percent: float, row_count: int) -> int:
    """Return `percent` of `row_count`, rounded down in exact arithmetic. In floats, 0.7% of 1,000 is 6.999..."""
    return int(Fraction(str(percent)) * row_count / 100) if percent else 0


def align_edges(edges: IntArray, index: pd.Index, align: CalendarUnit | None) -> IntArray:
    """Return each edge moved to the nearest row that starts a calendar unit. A tie goes to the earlier row."""
    if align is None:
        return edges
    if not isinstance(index, pd.DatetimeIndex):
        raise InputError(
            f"`align` is '{align}', which needs dates, but the data has none. Add a date column or unset `align`."
        )
    times, months_per_unit = index.to_numpy(), {"month": 1, "quarter": 3, "year": 12}[align]
    first_unit, last_unit = times[[0, -1]].astype("datetime64[M]").astype(np.int64) // months_per_unit
    start_rows = np.unique(
        times.searchsorted((months_per_unit * np.arange(first_unit + 1, last_unit + 1)).astype("datetime64[M]"))
    )
    if not len(start_rows):
        raise InputError(
            f"`align` is '{align}', but the whole history lies in one {align}; expected at least two. Unset `align`."
        )
    return start_rows[np.searchsorted((start_rows[:-1] + start_rows[1:]) / 2, edges)]


def compute_block_edges(
    index: pd.Index, block_count: int, remainder: RemainderPolicy, align: CalendarUnit | None
) -> IntArray:
    """Return the `block_count + 1` row offsets that delimit contiguous blocks. A block may be empty."""
    block_size, extra_row_count = divmod(len(index), block_count)
    edges = np.arange(block_count + 1) * block_size
    if remainder == "spread":
        edges += np.minimum(np.arange(block_count + 1), extra_row_count)
    elif remainder == "last":
        edges[-1] += extra_row_count
    elif remainder == "drop_first":
        edges += extra_row_count
    edges[1:-1] = align_edges(edges[1:-1], index, align)
    return edges


@dataclass(frozen=True, eq=False)
class BlockDesign:
    """A combinatorial design: each combination of `k_test` blocks is a test set, and the other blocks train.

    `horizon` training rows are purged on both sides of each run of test rows, and `embargo` more after it.
    """

    row_count: int
    edges: IntArray
    k_test: int
    horizon: int = 0
    embargo: int = 0
    notes: tuple[str, ...] = ()
    """Notes for the user on defaults that were reduced to fit the history."""

    @property
    def block_count(self) -> int:
        return len(self.edges) - 1

    @property
    def sizes(self) -> IntArray:
        return self.edges[1:] - self.edges[:-1]

    @property
    def n_splits(self) -> int:
        return comb(self.block_count, self.k_test)

    @property
    def n_paths(self) -> int:
        return comb(self.block_count - 1, self.k_test - 1)

    @property
    def gap_rows(self) -> int:
        """The number of training rows removed after each run of test rows."""
        return self.horizon + self.embargo

    @property
    def combinations(self) -> BlockCombinations:
        return build_block_combinations(self.block_count, self.k_test, self.gap_rows > 0)

    @cached_property
    def split_layout(self) -> SplitLayout:
        """The train and test rows of every split, with pieces numbered as in `BlockCombinations`."""
        block_ranges = np.column_stack([self.edges[:-1], self.edges[1:]])
        trims = (
            [(0, 0), (self.gap_rows, 0), (0, -self.horizon), (self.gap_rows, -self.horizon)]
            if self.gap_rows
            else [(0, 0)]
        )
        row_ranges = np.concatenate([block_ranges + trim for trim in trims])
        row_ranges[:, 1] = np.maximum(row_ranges[:, 0], row_ranges[:, 1])
        return SplitLayout(
            row_ranges, self.combinations.chains, self.combinations.sides, self.combinations.execution_order
        )

    @cached_property
    def path_splits(self) -> IntArray:
        """Split indices, [path, block]. For each block, path p uses the p-th split that tests it."""
        return np.nonzero(self.combinations.get_test_mask().T)[1].reshape(self.block_count, -1).T

    def has_min_train_rows(self, min_rows: int) -> bool:
        """Return whether every split has at least `min_rows` training rows.

        The splits are not enumerated, so the check is fast enough for an interactive control.
        """
        sizes = self.sizes.tolist()
        if (min(sizes) - self.gap_rows - self.horizon) * (self.block_count - self.k_test) >= min_rows:
            return True

        @cache
        def count_min_train_rows(block: int, remaining_tests: int, is_after_test: bool, is_test: bool) -> float:
            """Return the minimum training rows from `block` onward, over all positions of the remaining test blocks."""
            if block == self.block_count or remaining_tests < 0:
                return 0 if remaining_tests == 0 and not is_test else inf
            return min(
                (0 if is_test else max(sizes[block] - self.gap_rows * is_after_test - self.horizon * is_before_test, 0))
                + count_min_train_rows(block + 1, remaining_tests - is_test, is_test, is_before_test)
                for is_before_test in (False, True)
            )

        return min(count_min_train_rows(0, self.k_test, False, is_test) for is_test in (False, True)) >= min_rows

    def compute_row_roles(self, split: int) -> IntArray:
        """Return each row's role in `split`, as an index into `ROW_ROLES`."""
        roles = np.full(self.row_count, UNUSED)
        roles[self.edges[0] : self.edges[-1]] = PURGED
        for test_stop in self.edges[self.combinations.get_test_blocks(np.array([split]))[0] + 1]:
            roles[test_stop + self.horizon : min(test_stop + self.gap_rows, self.edges[-1])] = EMBARGOED
        roles[self.split_layout.get_row_indices("train", split)] = TRAIN
        roles[self.split_layout.get_row_indices("test", split)] = TEST
        return roles

    def validate_sizes(self, block_noun: str, count_setting: str) -> None:
        """Raise `InputError` if a block is empty or no longer than `gap_rows`.

        The message calls a block `block_noun`, and names `count_setting` as the setting for the block count.
        """
        min_size = int(self.sizes.min())
        if min_size < 1 and self.block_count > self.row_count:
            raise InputError(
                f"`{count_setting}` is {self.block_count}, but that many {block_noun}s do not fit "
                f"{format_count(self.row_count, 'bar')}; each needs at least one. Lower `{count_setting}`."
            )
        if min_size < 1:
            raise InputError(
                f"`{count_setting}` is {self.block_count}, but that many {block_noun}s do not fit the calendar: "
                f"`align` moves two boundaries to the same date. Lower `{count_setting}`, or align to a shorter unit."
            )
        if self.gap_rows >= min_size:
            max_count = self.row_count // (self.gap_rows + 1)
            alternative = f", or use at most {max_count} {block_noun}s" if 2 <= max_count < self.block_count else ""
            raise InputError(
                f"`label_horizon_bars` of {self.horizon:,} plus an embargo of {self.embargo:,} removes "
                f"{format_count(self.gap_rows, 'bar')}, but the shortest of {self.block_count} {block_noun}s has "
                f"{min_size:,}. Limit their sum to at most {format_count(min_size - 1, 'bar')}{alternative}."
            )
