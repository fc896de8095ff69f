"""Builders that turn settings into a block or window design for a given history.

A default that does not fit the history is reduced, with a note. An explicit value that does not fit is an error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np
import pandas as pd

from pbo_core.config.settings import Settings
from pbo_core.engine.blocks import BlockDesign, align_edges, compute_block_edges, count_embargo_rows
from pbo_core.engine.splits import SplitLayout, build_contiguous_splits
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import IntArray
from pbo_core.utils.text import format_count

MIN_ROWS_PER_BLOCK = 5
MAX_CPCV_SPLITS = 200_000
MAX_WINDOWS = 5_000


def resolve_label_horizon(returns: Returns, settings: Settings) -> int:
    """Return `label_horizon_bars` if it is set explicitly, and otherwise the data's longest holding time in rows."""
    is_explicit = "label_horizon_bars" in settings.model_fields_set
    return settings.label_horizon_bars if is_explicit else returns.max_holding_bars


def get_min_score_rows(settings: Settings) -> int:
    """Return the minimum number of rows on which the objective is defined."""
    return 2 if settings.objective == "sharpe" else 1


def validate_blocks(blocks: BlockDesign, settings: Settings, block_noun: str, count_setting: str) -> BlockDesign:
    """Return `blocks`, or raise `InputError` if a block or either side of a split is too short."""
    blocks.validate_sizes(block_noun, count_setting)
    min_rows = get_min_score_rows(settings)
    if blocks.sizes.min() * blocks.k_test < min_rows or not blocks.has_min_train_rows(min_rows):
        raise InputError(
            f"With `{count_setting}` of {blocks.block_count}, a split has too few bars on one side; the objective "
            f"needs at least {format_count(min_rows, 'bar')}. "
            f"Use a longer history, a shorter label horizon or embargo, or another `{count_setting}`."
        )
    return blocks


def _has_explicit_nonzero_value(settings: Settings, names: set[str]) -> bool:
    return any(getattr(settings, name) for name in settings.model_fields_set & names)


def _build_first_valid_design(
    build_design: Callable[[int], BlockDesign], block_counts: Sequence[int], settings: Settings, setting_names: set[str]
) -> BlockDesign:
    """Return the design for the first of `block_counts` that is valid.

    If none is, raise the last `InputError` where the user set one of `setting_names`. Otherwise raise
    `NotComputableError`, so that a study omits the design.
    """
    for block_count in block_counts:
        try:
            return build_design(block_count)
        except InputError as error:
            last_error = error
    raise last_error if _has_explicit_nonzero_value(settings, setting_names) else NotComputableError(str(last_error))


def _list_block_counts(
    returns: Returns, settings: Settings, count_setting: str, embargo_setting: str, min_count: int, step: int
) -> range:
    """Return the block counts to try, in descending order. There is always at least one."""
    requested_count: int = getattr(settings, count_setting)
    if count_setting in settings.model_fields_set:
        return range(requested_count, requested_count + 1)
    max_count = max(min_count, min(requested_count, returns.row_count // MIN_ROWS_PER_BLOCK // step * step))
    block_counts = range(max_count, min_count - 1, -step)
    if not _has_explicit_nonzero_value(settings, {"label_horizon_bars", embargo_setting}):
        return block_counts
    # An explicit horizon or embargo must not silently lower the block count. Only calendar alignment may.
    if settings.align:
        alignable_counts = (
            count
            for count in block_counts
            if np.diff(compute_block_edges(returns.index, count, settings.remainder, settings.align)).all()
        )
        max_count = next(alignable_counts, max_count)
    return range(max_count, max_count + 1)


def _describe_reduced_default(noun: str, default: int, actual: int) -> tuple[str, ...]:
    """Return one note if `actual` differs from `default`, and otherwise none."""
    note = f"The default of {default} {noun} does not fit this history, so it is {actual}."
    return (note,) if actual != default else ()


def _describe_empty_embargo(design_name: str, percent: float, embargo_rows: int) -> tuple[str, ...]:
    """Return one note if a positive embargo `percent` rounds down to zero rows, and otherwise none."""
    note = f"The {design_name} embargo of {percent:g}% is under one bar, so it removes none."
    return (note,) if percent > 0 and not embargo_rows else ()


def build_cscv_blocks(returns: Returns, settings: Settings) -> BlockDesign:
    """Return the CSCV design: an even number of blocks, of which each split tests half."""

    def build_design(block_count: int) -> BlockDesign:
        edges = compute_block_edges(returns.index, block_count, settings.remainder, settings.align)
        embargo = count_embargo_rows(settings.cscv_embargo_pct, returns.row_count)
        notes = (
            *_describe_reduced_default("blocks", settings.n_blocks, block_count),
            *_describe_empty_embargo("PBO", settings.cscv_embargo_pct, embargo),
        )
        blocks = BlockDesign(
            returns.row_count, edges, block_count // 2, resolve_label_horizon(returns, settings), embargo, notes
        )
        return validate_blocks(blocks, settings, "block", "n_blocks")

    block_counts = _list_block_counts(returns, settings, "n_blocks", "cscv_embargo_pct", min_count=2, step=2)
    return _build_first_valid_design(build_design, block_counts, settings, {"n_blocks", "cscv_embargo_pct"})


def build_study_blocks(returns: Returns, settings: Settings) -> BlockDesign:
    """Return the CSCV design of a study. One backtest shows no split, so block settings that do not fit are ignored."""
    try:
        return build_cscv_blocks(returns, settings)
    except InputError:
        if returns.candidate_count > 1:
            raise
    if returns.row_count < (min_rows := 2 * get_min_score_rows(settings)):
        raise InputError(
            f"The backtest has {format_count(returns.row_count, 'bar')}; expected at least {min_rows}. "
            "Give a longer history."
        )
    return build_cscv_blocks(returns, settings.with_changes(n_blocks=None, align=None, cscv_embargo_pct=None))


def validate_test_groups(n_groups: int, k_test: int) -> None:
    """Raise `InputError` if `k_test` leaves no training group or gives more than `MAX_CPCV_SPLITS` splits."""
    if k_test >= n_groups:
        raise InputError(
            f"`k_test` is {k_test}, which leaves none of {n_groups} groups to train on. Use at most {n_groups - 1}."
        )
    if comb(n_groups, k_test) > MAX_CPCV_SPLITS:
        raise InputError(
            f"`k_test` of {k_test} with `n_groups` of {n_groups} gives {comb(n_groups, k_test):,} CPCV splits; "
            f"the limit is {MAX_CPCV_SPLITS:,}. Lower `k_test` or `n_groups`."
        )


def build_cpcv_blocks(returns: Returns, settings: Settings) -> BlockDesign:
    """Return the CPCV design: `n_groups` blocks, of which each split tests `k_test`."""
    horizon = resolve_label_horizon(returns, settings)

    def build_design(group_count: int) -> BlockDesign:
        k_test = settings.k_test if "k_test" in settings.model_fields_set or group_count > 3 else 1
        validate_test_groups(group_count, k_test)
        edges = compute_block_edges(returns.index, group_count, settings.remainder, settings.align)
        embargo = requested_embargo = count_embargo_rows(settings.embargo_pct, returns.row_count)
        if "embargo_pct" not in settings.model_fields_set:
            embargo = max(0, min(requested_embargo, int(np.diff(edges).min()) - 1 - horizon))
        notes = (
            *_describe_reduced_default("CPCV groups", settings.n_groups, group_count),
            *_describe_empty_embargo("CPCV", settings.embargo_pct, requested_embargo),
            *_describe_reduced_default("test groups", settings.k_test, k_test),
            *_describe_reduced_default("embargoed bars", requested_embargo, embargo),
        )
        return validate_blocks(
            BlockDesign(returns.row_count, edges, k_test, horizon, embargo, notes), settings, "group", "n_groups"
        )

    group_counts = _list_block_counts(
        returns, settings, "n_groups", "embargo_pct", min_count=min(settings.n_groups, settings.k_test + 1), step=1
    )
    return _build_first_valid_design(build_design, group_counts, settings, {"n_groups", "k_test", "embargo_pct"})


@dataclass(frozen=True, eq=False)
class WindowDesign:
    """A walk-forward design. Each window trains on the rows that precede it, except the last `horizon` rows."""

    edges: IntArray
    """The row offsets that delimit the test windows."""
    train_bars: int
    test_bars: int
    horizon: int
    anchored: bool

    @cached_property
    def split_layout(self) -> SplitLayout:
        test_starts = self.edges[:-1]
        train_starts = np.zeros_like(test_starts) if self.anchored else np.maximum(test_starts - self.train_bars, 0)
        train_ranges = np.column_stack([train_starts, np.maximum(train_starts, test_starts - self.horizon)])
        return build_contiguous_splits(train_ranges, np.column_stack([test_starts, self.edges[1:]]))


def build_walk_forward_windows(returns: Returns, settings: Settings, delay: int = 0) -> WindowDesign:
    """Return the walk-forward design for `returns`, with the first test window shifted `delay` rows later."""
    return build_windows_from_index(returns.index, settings, resolve_label_horizon(returns, settings), delay)


def build_windows_from_index(index: pd.Index, settings: Settings, horizon: int, delay: int = 0) -> WindowDesign:
    """Return the walk-forward design over `index`. Training defaults to 30% of the rows, and each test to 10%."""
    row_count, min_rows = len(index), get_min_score_rows(settings)
    error_type = InputError if settings.train_bars or settings.test_bars else NotComputableError
    train_bars = settings.train_bars or max(3 * row_count // 10, min_rows)
    test_bars = settings.test_bars or max(row_count // 10, min_rows)
    if train_bars + delay + test_bars > row_count:
        raise error_type(
            f"Walk-forward needs {train_bars:,} training bars and {test_bars:,} test bars, but the history has "
            f"{row_count:,}. Lower `train_bars` or `test_bars`."
        )
    if test_bars < min_rows:
        raise error_type(f"`test_bars` is {test_bars}, but a Sharpe ratio needs two bars. Set it to at least 2.")
    if (window_count := (row_count - train_bars) // test_bars) > MAX_WINDOWS:
        raise error_type(
            f"`test_bars` of {test_bars:,} gives {window_count:,} walk-forward windows; the limit is {MAX_WINDOWS:,}. "
            "Raise `test_bars`."
        )
    test_starts = np.unique(align_edges(np.arange(train_bars + delay, row_count, test_bars), index, settings.align))
    windows = WindowDesign(np.append(test_starts, row_count), train_bars, test_bars, horizon, settings.anchored)
    # Merge a final window shorter than half of `test_bars` into the previous window.
    if len(test_starts) > 1 and row_count - test_starts[-1] < max(min_rows, test_bars / 2):
        windows = replace(windows, edges=np.delete(windows.edges, -2))
    if windows.split_layout.count_rows("train").min() < min_rows:
        raise error_type(
            f"`train_bars` is {train_bars:,}, but each walk-forward window needs {min_rows + horizon:,} training bars "
            "to cover a score and the label horizon. Raise `train_bars`."
        )
    return windows
