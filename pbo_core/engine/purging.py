"""Purging by label: rows grouped into periods, the span of each row's label, and the resulting row roles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import Settings
from pbo_core.engine.blocks import (
    EMBARGOED,
    PURGED,
    TEST,
    TRAIN,
    UNUSED,
    BlockDesign,
    compute_block_edges,
    count_embargo_rows,
)
from pbo_core.engine.design_builders import get_min_score_rows, validate_blocks, validate_test_groups
from pbo_core.engine.row_times import (
    TimesLike,
    convert_to_naive_utc,
    is_datetime_or_numeric,
    parse_row_times,
)
from pbo_core.errors import InputError
from pbo_core.returns import format_row_label
from pbo_core.utils.arrays import BoolArray, IntArray
from pbo_core.utils.text import format_count


def _find_period_starts(times: pd.Index, source_name: str) -> BoolArray:
    """Return a mask of the rows at which `times` changes, raising `InputError` if they are out of order.

    Dates and numbers must not decrease. Other labels, such as era names, only have to be contiguous.
    """
    steps = np.diff(pd.factorize(times, sort=is_datetime_or_numeric(times))[0], prepend=-1)
    if (steps < 0).any():
        position = int(np.argmax(steps < 0))
        raise InputError(
            f"The rows are out of time order: at position {position}, {source_name} goes back from "
            f"{times[position - 1]} to {times[position]}. Sort the rows by time, and a panel by time first. "
            "If those values are not times, give each row's time as `index`."
        )
    return steps > 0


def _find_label_end_rows(times: pd.Index, label_ends: pd.Index) -> IntArray:
    """Return, for each label, the index of the last row whose time is at or before the label's end."""
    is_same_kind = isinstance(times, pd.DatetimeIndex) == isinstance(label_ends, pd.DatetimeIndex)
    if not (is_same_kind and is_datetime_or_numeric(times) and is_datetime_or_numeric(label_ends)):
        raise InputError(
            f"`label_end` has dtype {label_ends.dtype}, but the rows' times have dtype {times.dtype}. Give both as "
            "dates, or both as numbers. If the data has no dates, give them as `index`."
        )
    if isinstance(times, pd.DatetimeIndex) and isinstance(label_ends, pd.DatetimeIndex):
        if (times.tz is None) != (label_ends.tz is None):
            raise InputError(
                f"Of `label_end` and the rows' times, only one has a time zone ({label_ends.tz or times.tz}). "
                "Give a time zone to both, or to neither."
            )
        times, label_ends = convert_to_naive_utc(times), convert_to_naive_utc(label_ends)
        # Clip first, because a distant end may overflow the finer resolution of `times`.
        label_ends = pd.DatetimeIndex(
            label_ends.where(label_ends <= times[-1], times[-1].ceil(label_ends.unit))
        ).as_unit(times.unit)
    if (is_early := np.asarray(label_ends < times)).any():
        position = int(is_early.argmax())
        raise InputError(
            f"At position {position}, `label_end` is {label_ends[position]}, which is before the row's time; "
            f"expected {times[position]} or later."
        )
    return np.asarray(times.searchsorted(label_ends, "right"), np.int64) - 1


@dataclass(frozen=True, eq=False)
class PeriodMap:
    """A mapping of time-ordered rows to periods. Rows with the same timestamp form one period."""

    index: pd.Index
    """Each period's time."""
    row_periods: IntArray
    """Each row's period index."""
    label_end_periods: IntArray
    """The index of the last period that each row's label overlaps."""

    @classmethod
    def from_times(
        cls, times: pd.Index, label_end: TimesLike | None, horizon: int, groups: TimesLike | None = None
    ) -> Self:
        """Return the periods of `times`. Each label spans `horizon` periods, or up to `label_end` if that is later.

        `groups` merges rows with different times, such as the bars of one day, into one period.
        """
        if len(times) == 0:
            raise InputError("The data has no rows to split. Pass data with at least one row per group.")
        is_period_start = _find_period_starts(times, "the index")
        if groups is not None:
            is_period_start &= _find_period_starts(parse_row_times(groups, "`groups`", len(times)), "`groups`")
        row_periods = np.cumsum(is_period_start) - 1
        label_end_periods = np.minimum(row_periods + horizon, row_periods[-1])
        if label_end is not None:
            end_rows = _find_label_end_rows(times, parse_row_times(label_end, "`label_end`", len(times)))
            label_end_periods = np.maximum(label_end_periods, row_periods[end_rows])
        return cls(times[is_period_start], row_periods, label_end_periods)

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def row_offsets(self) -> IntArray:
        """The first row of each period, followed by the row count."""
        return np.searchsorted(self.row_periods, np.arange(len(self) + 1))

    @cached_property
    def local_index(self) -> pd.Index:
        """The period times as naive local times, which determine where calendar units start."""
        return self.index.tz_localize(None) if isinstance(self.index, pd.DatetimeIndex) else self.index

    def take_first_periods(self, period_count: int) -> Self:
        """Return the first `period_count` periods. A label that ends later stays out of range, so its row is purged."""
        rows = slice(self.row_offsets[period_count])
        return type(self)(
            self.index[:period_count], self.row_periods[rows], np.minimum(self.label_end_periods[rows], period_count)
        )

    def compute_max_label_span(self, start: int, stop: int) -> int:
        """Return the longest label span, in periods, within periods `start:stop`."""
        rows = slice(*self.row_offsets[[start, stop]])
        return int((np.minimum(self.label_end_periods[rows], stop - 1) - self.row_periods[rows]).max())

    def compute_row_roles(
        self, train_range: Sequence[int] | IntArray, test_ranges: IntArray, embargo: int = 0
    ) -> IntArray:
        """Return each row's role as an index into `ROW_ROLES`.

        `train_range` bounds the periods that may train. That range and each of `test_ranges` is (start, stop), and
        `embargo` is in periods.
        """
        roles, periods = np.where(self.label_end_periods < len(self), TRAIN, PURGED), self.row_periods
        for start, stop in test_ranges:
            test_rows = slice(*self.row_offsets[[start, stop]])
            last_label_end = self.label_end_periods[test_rows].max()
            roles[(roles == TRAIN) & (periods > last_label_end) & (periods <= last_label_end + embargo)] = EMBARGOED
            roles[(roles != TEST) & (periods <= last_label_end) & (self.label_end_periods >= start)] = PURGED
            roles[test_rows] = TEST
        roles[(roles != TEST) & ((periods < train_range[0]) | (periods >= train_range[1]))] = UNUSED
        return roles

    def validate_train_size(self, roles: IntArray, min_periods: int, split_name: str, remedy: str) -> None:
        """Raise `InputError`, ending with `remedy`, if `roles` has fewer than `min_periods` training periods."""
        if (train_period_count := len(np.unique(self.row_periods[roles == TRAIN]))) < min_periods:
            label_spans = self.label_end_periods - self.row_periods
            raise InputError(
                f"After purging, {split_name} has {format_count(train_period_count, 'period')} to train on; expected "
                f"at least {min_periods}. The longest label, at "
                f"{format_row_label(self.index, self.row_periods[label_spans.argmax()])}, spans "
                f"{format_count(label_spans.max(), 'period')}. {remedy}"
            )


@dataclass(frozen=True, eq=False)
class PurgedGroups:
    """A CPCV design over periods, purged by each row's label."""

    periods: PeriodMap
    blocks: BlockDesign

    @classmethod
    def from_periods(cls, periods: PeriodMap, settings: Settings) -> Self:
        """Return the design. Raise `InputError` wherever `cpcv` would, or if purging leaves too few periods."""
        validate_test_groups(settings.n_groups, settings.k_test)
        edges = compute_block_edges(periods.local_index, settings.n_groups, settings.remainder, settings.align)
        blocks = BlockDesign(
            len(periods),
            edges,
            settings.k_test,
            settings.label_horizon_bars,
            embargo=count_embargo_rows(settings.embargo_pct, len(periods)),
        )
        design = cls(periods, validate_blocks(blocks, settings, "group", "n_groups"))
        if (periods.label_end_periods - periods.row_periods).max() > blocks.horizon:
            for split in range(blocks.n_splits):
                periods.validate_train_size(
                    design.compute_row_roles(split),
                    get_min_score_rows(settings),
                    f"split {split + 1}",
                    remedy="Use a longer history, shorter labels or embargo, or a lower `k_test`.",
                )
        return design

    def compute_roles_for_groups(self, test_groups: IntArray) -> IntArray:
        """Return each row's role when `test_groups` form the test set."""
        edges = self.blocks.edges
        test_ranges = np.column_stack([edges[test_groups], edges[test_groups + 1]])
        return self.periods.compute_row_roles(edges[[0, -1]], test_ranges, self.blocks.embargo)

    def compute_row_roles(self, split: int) -> IntArray:
        """Return each row's role in `split`."""
        return self.compute_roles_for_groups(self.blocks.combinations.get_test_blocks(np.array([split]))[0])


def get_train_test_indices(roles: IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the training rows and of the test rows."""
    return np.flatnonzero(roles == TRAIN), np.flatnonzero(roles == TEST)
