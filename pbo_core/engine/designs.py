"""The result classes of CSCV, CPCV and walk-forward, each of which extends `Selection`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import Settings, format_unknown_name
from pbo_core.engine.blocks import BlockDesign
from pbo_core.engine.curves import (
    build_metric_summary_frame,
    compute_equity,
    compute_path_metrics,
    concatenate_winner_returns,
)
from pbo_core.engine.design_builders import (
    WindowDesign,
    build_cpcv_blocks,
    build_cscv_blocks,
    build_walk_forward_windows,
)
from pbo_core.engine.objectives import Scorer
from pbo_core.engine.selection import Ranking, Selection
from pbo_core.engine.splits import SplitIndexer, build_contiguous_splits, make_split_batches
from pbo_core.engine.winner_selection import SplitOutcomes, prepare_scorer, select_winners, validate_distinct_candidates
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray, Int32Array, IntArray

MAX_CURVE_CELLS = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class BlockRanking(Ranking):
    """A ranking over every combination of test blocks."""

    blocks: BlockDesign

    def __repr__(self) -> str:
        return f"<PBO {self.pbo:.1%}, probability of loss {self.prob_loss:.1%}, {self.n_splits:,} splits>"

    @property
    def n_splits(self) -> int:
        return self.blocks.n_splits

    @property
    def notes(self) -> tuple[str, ...]:
        return self.blocks.notes

    @cached_property
    def slope(self) -> float | None:
        """The least-squares slope of test score on train score, or None if undefined.

        The slope is negative by construction, so it is no evidence for or against overfitting.
        """
        is_finite = np.isfinite(self.train_score) & np.isfinite(self.test_score)
        x, y = self.train_score[is_finite], self.test_score[is_finite]
        with np.errstate(all="ignore"):
            if len(x) < 2 or np.ptp(x) <= 1e-12 * np.abs(x).max():
                return None
            slope = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
        return slope if np.isfinite(slope) else None

    def to_frame(self, split_indices: SplitIndexer = slice(None)) -> pd.DataFrame:
        """Return one row per split, with a `test_blocks` column of one-based block numbers."""
        frame = super().to_frame(split_indices)
        block_numbers = self.blocks.combinations.get_test_blocks(split_indices) + 1
        frame.insert(0, "test_blocks", list(zip(*block_numbers.T.tolist(), strict=True)))
        return frame


@dataclass(frozen=True, eq=False, repr=False)
class Cscv(BlockRanking, Selection):
    """Combinatorially symmetric cross-validation (Bailey, Borwein, López de Prado and Zhu)."""

    @classmethod
    def from_returns(cls, returns: Returns, settings: Settings, scorer: Scorer | None = None) -> Self:
        validate_distinct_candidates(returns)
        blocks = build_cscv_blocks(returns, settings)
        return cls.from_splits(returns, settings, blocks.split_layout, scorer, blocks=blocks)

    def to_ranking(self) -> BlockRanking:
        """Return this result without its reference to the returns matrix."""
        return BlockRanking(
            self.names, self.settings, self.split_layout, self.outcomes, self.keys_to_scores, self.blocks
        )


@dataclass(frozen=True, eq=False, repr=False)
class Cpcv(BlockRanking, Selection):
    """Combinatorial purged cross-validation (López de Prado).

    A split curve is one winner's equity over the test groups of its split. A path spans the whole history: in each
    group, path p uses the winner of the p-th split that tests that group.
    """

    @classmethod
    def from_returns(cls, returns: Returns, settings: Settings) -> Self:
        validate_distinct_candidates(returns)
        blocks = build_cpcv_blocks(returns, settings)
        return cls.from_splits(returns, settings, blocks.split_layout, blocks=blocks)

    def __repr__(self) -> str:
        return f"<Cpcv: CPCV PBO {self.pbo:.1%}, {self.n_splits:,} splits, {self.n_paths:,} paths>"

    @property
    def n_paths(self) -> int:
        return self.blocks.n_paths

    @cached_property
    def path_winners(self) -> Int32Array:
        """The winners' column indices, [path, group]."""
        return self.winner[self.blocks.path_splits]

    @cached_property
    def distinct_path_count(self) -> int:
        return len(np.unique(self.path_winners, axis=0))

    @cached_property
    def path_metrics(self) -> dict[str, FloatArray]:
        return compute_path_metrics(self.returns, self.blocks.edges, self.path_winners)

    def get_split_returns(self, split: int) -> FloatArray:
        """Return the winner's returns on the test rows of `split`."""
        return np.asarray(self.returns.values[self.split_layout.get_row_indices("test", split), self.winner[split]])

    def get_path_returns(self, path: int) -> FloatArray:
        """Return the returns of `path` over all groups."""
        return concatenate_winner_returns(self.returns, self.blocks.edges, self.path_winners[path])

    def to_frame(self, split_indices: SplitIndexer = slice(None)) -> pd.DataFrame:
        """Return one row per split, including the winner's test metrics."""
        return (
            super()
            .to_frame(split_indices)
            .assign(**{name: values[split_indices] for name, values in self.test_metrics.items()})
        )

    @property
    def curves(self) -> pd.DataFrame:
        """The equity after each test row, one column per split, with NaN in the rows that a split does not test."""
        columns = (
            (
                self.split_layout.get_row_indices("test", split),
                compute_equity(self.get_split_returns(split), self.returns.unit),
            )
            for split in range(self.n_splits)
        )
        return self._build_curve_frame("split", self.n_splits, columns)

    @property
    def paths(self) -> pd.DataFrame:
        """The return or profit in each period, one column per path."""
        rows = slice(self.blocks.edges[0], self.blocks.edges[-1])
        return self._build_curve_frame(
            "path", self.n_paths, ((rows, self.get_path_returns(path)) for path in range(self.n_paths))
        )

    @property
    def summary(self) -> pd.DataFrame:
        """The mean, standard deviation and range of each metric, over splits and over paths."""
        return build_metric_summary_frame(self.test_metrics, self.path_metrics)

    def share_below(self, threshold: float, metric: str = "sharpe") -> tuple[float, float]:
        """Return the fraction of splits, and the fraction of paths, whose `metric` is below `threshold`."""
        if metric not in self.test_metrics:
            raise InputError(format_unknown_name("metric", metric, self.test_metrics))
        return (
            float(np.mean(self.test_metrics[metric] < threshold)),
            float(np.mean(self.path_metrics[metric] < threshold)),
        )

    def _build_curve_frame(
        self, noun: str, column_count: int, columns: Iterable[tuple[IntArray | slice, FloatArray]]
    ) -> pd.DataFrame:
        """Return a frame with columns `<noun>_1` onward, each filled from a (rows, values) pair and NaN elsewhere."""
        if (cell_count := column_count * self.returns.row_count) > MAX_CURVE_CELLS:
            raise InputError(
                f"A table of {column_count:,} {noun}s over {self.returns.format_periods(self.returns.row_count)} has "
                f"{cell_count:,} cells; the limit is {MAX_CURVE_CELLS:,}. Lower `k_test` or `n_groups`."
            )
        table = np.full((self.returns.row_count, column_count), np.nan, order="F")
        for column, (rows, values) in enumerate(columns):
            table[rows, column] = values
        block_rows = slice(self.blocks.edges[0], self.blocks.edges[-1])
        names = [f"{noun}_{number}" for number in range(1, column_count + 1)]
        return pd.DataFrame(table[block_rows], self.returns.index[block_rows], names, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class WalkForward(Selection):
    """Walk-forward selection, in which each window trades the winner of the preceding rows.

    Of the three designs, only this one could have been traded.
    """

    windows: WindowDesign

    @classmethod
    def from_returns(
        cls, returns: Returns, settings: Settings, windows: WindowDesign | None = None, scorer: Scorer | None = None
    ) -> Self:
        validate_distinct_candidates(returns)
        windows = windows or build_walk_forward_windows(returns, settings)
        scorer, layout = scorer or prepare_scorer(returns, settings), windows.split_layout
        outcomes = SplitOutcomes.allocate_zeros(len(layout))
        train_ranges, test_ranges = np.split(layout.row_ranges, 2)
        # Windows share no pieces, so a single batch would need memory proportional to windows × candidates.
        for batch in make_split_batches(len(layout), batch_size=64):
            batch_outcomes, keys_to_scores = select_winners(
                returns, settings, build_contiguous_splits(train_ranges[batch], test_ranges[batch]), scorer
            )
            outcomes.assign_splits(batch, batch_outcomes)
        return cls(returns.names, settings, layout, outcomes, keys_to_scores, windows, returns=returns)

    def __repr__(self) -> str:
        return f"<WalkForward: {len(self.split_layout):,} windows, Sharpe {self.metrics['sharpe']:.2f}>"

    @property
    def path(self) -> pd.Series:
        """The return or profit in each period after the first training window."""
        return pd.Series(
            concatenate_winner_returns(self.returns, self.windows.edges, self.winner),
            self.returns.index[self.windows.edges[0] :],
            name="walk_forward",
        )

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The Sharpe ratio, CAGR and maximum drawdown of the whole path."""
        path_metrics = compute_path_metrics(self.returns, self.windows.edges, self.winner[None, :])
        return {name: float(values[0]) for name, values in path_metrics.items()}

    def to_frame(self, split_indices: SplitIndexer = slice(None)) -> pd.DataFrame:
        """Return one row per window, including its first and last test dates and the winner's test metrics."""
        frame, edges = super().to_frame(split_indices), self.windows.edges
        frame.insert(0, "test_start", self.returns.index[edges[:-1][split_indices]])
        frame.insert(1, "test_end", self.returns.index[edges[1:][split_indices] - 1])
        return frame.assign(**{name: values[split_indices] for name, values in self.test_metrics.items()})


def select_in_sample(returns: Returns, settings: Settings, first_row: int = 0) -> Selection:
    """Return the selection of an ordinary backtest: one split that trains and tests on all rows from `first_row`."""
    row_ranges = np.array([[first_row, returns.row_count]])
    return Selection.from_splits(returns, settings, build_contiguous_splits(row_ranges, row_ranges))
