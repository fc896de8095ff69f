"""CPCV of models that were refit on each split, with nested selection among the candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import Settings
from pbo_core.engine.blocks import TRAIN, BlockDesign
from pbo_core.engine.curves import (
    build_metric_summary_frame,
    compute_chain_metrics,
    compute_equity,
    compute_path_metrics,
    get_curve_metric_names,
)
from pbo_core.engine.design_builders import get_min_score_rows
from pbo_core.engine.designs import select_in_sample
from pbo_core.engine.purging import PeriodMap, PurgedGroups
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import Returns, SplitFits
from pbo_core.utils.arrays import FloatArray, IntArray


def get_split_fits(returns: Returns) -> SplitFits:
    """Return the CPCV fits of the candidates in `returns`.

    Raise `NotComputableError` if there are none, or if they would reveal holdout rows.
    """
    fits = returns.fits
    if not returns.provenance.is_refit:
        raise NotComputableError("The candidates are not refit models. Create those in Python with `pbo.refit`.")
    if fits is None or fits.index[-1] > returns.index[-1]:
        raise NotComputableError(
            "The models were fitted and tested on data after `end`, so their curves would reveal the "
            "holdout. Pass `end` to `pbo.refit` itself."
        )
    if fits.names == returns.names:
        return fits
    columns = pd.Index(fits.names).get_indexer(pd.Index(returns.names))
    return replace(fits, values=fits.values.take(columns, axis=2), names=returns.names)


def compute_path_indices(blocks: BlockDesign) -> IntArray:
    """Return the path that contains each split's results for each group, [split, group]. Only test groups are valid."""
    return np.asarray(blocks.combinations.get_test_mask().cumsum(axis=0) - 1)


def _build_returns_like(template: Returns, values: FloatArray, names: tuple[str, ...], index: pd.Index) -> Returns:
    """Return `values` as `Returns` with the unit, frequency, capital and risk-free rate of `template`.

    The rate must be constant, because `index` may start before the first row of `template`.
    """
    rate = template.risk_free
    if rate is not None and rate.nunique() > 1:
        raise NotComputableError(
            "`risk_free` varies over time, so its value before the first forward test is not known. "
            "Give `risk_free` as a constant annual rate."
        )
    rate = None if rate is None else pd.Series(rate.iloc[0], index, name=rate.name)
    return Returns(
        values, names, index, template.unit, template.periods_per_year, risk_free=rate, capital=template.capital
    )


def _select_group_winner(
    returns: Returns, fits: SplitFits, design: PurgedGroups, settings: Settings, group: int
) -> tuple[int, float]:
    """Return the column and score of the best candidate on the other test groups of the splits that test `group`.

    Periods whose labels overlap those of `group` are purged from the score, as they were from the fits.
    """
    path_indices, is_tested = compute_path_indices(design.blocks), design.blocks.combinations.get_test_mask()
    periods = np.flatnonzero(design.compute_roles_for_groups(np.array([group])) == TRAIN)
    period_groups = np.searchsorted(design.blocks.edges, periods, "right") - 1
    if len(periods) < (min_rows := get_min_score_rows(settings)):
        raise NotComputableError(
            f"After purging, too few bars remain to select a candidate for group {group + 1}: {len(periods)}, where "
            f"the objective needs {min_rows}. Use a longer history, or shorter labels or embargo."
        )
    # With `k_test` above 2, several splits test each pair of groups. Their histories are concatenated.
    paths_by_group = {
        other_group: path_indices[is_tested[:, group] & is_tested[:, other_group], other_group]
        for other_group in set(period_groups.tolist())
    }
    period_paths = np.array([paths_by_group[other_group] for other_group in period_groups]).T
    values = fits.values[period_paths, periods].reshape(-1, len(fits.names))
    validation_returns = _build_returns_like(returns, values, fits.names, pd.RangeIndex(len(values)))
    try:
        selection = select_in_sample(validation_returns, settings)
    except InputError as error:
        raise NotComputableError(f"No candidate can be selected for group {group + 1}. {error}") from None
    return int(selection.winner[0]), float(selection.train_score[0])


@dataclass(frozen=True, eq=False, repr=False)
class Refit:
    """The split curves and paths of refit models. Each group uses a candidate selected without that group's rows.

    Most of these fits trained on rows later than those they traded, so the verdict does not use them.
    """

    returns: Returns
    """The returns over the whole history, one column per path."""
    blocks: BlockDesign
    winners: pd.DataFrame
    """One row per group: its dates, the selected candidate, and the score that selected it."""
    benchmark_selection = None
    """Always None, because the study stores its benchmark only from the first forward test onward."""

    @classmethod
    def from_returns(cls, returns: Returns, settings: Settings) -> Self:
        fits = get_split_fits(returns)
        if settings.objective == "information_ratio":
            raise NotComputableError(
                "`objective` is 'information_ratio', but the benchmark is not stored before the first forward test, "
                "so it cannot rank the refit models. Use another `objective`."
            )
        edges, block_rows = fits.edges, np.arange(fits.edges[0], fits.edges[-1])
        blocks = BlockDesign(len(fits.index), edges, fits.k_test, embargo=fits.embargo)
        design = PurgedGroups(PeriodMap(fits.index, np.arange(blocks.row_count), fits.label_end_periods), blocks)
        winner_columns, scores = zip(
            *(_select_group_winner(returns, fits, design, settings, group) for group in range(blocks.block_count)),
            strict=True,
        )
        return cls(
            returns=_build_returns_like(
                returns,
                values=fits.values[:, block_rows, np.repeat(winner_columns, blocks.sizes)].T,
                names=tuple(f"path_{number}" for number in range(1, blocks.n_paths + 1)),
                index=fits.index[block_rows],
            ),
            blocks=BlockDesign(len(block_rows), edges - edges[0], fits.k_test),
            winners=pd.DataFrame(
                {
                    "start": fits.index[edges[:-1]],
                    "end": fits.index[edges[1:] - 1],
                    "winner": [fits.names[column] for column in winner_columns],
                    "score": scores,
                },
                pd.RangeIndex(1, blocks.block_count + 1, name="group"),
            ),
        )

    def __repr__(self) -> str:
        return f"<Refit: {self.n_splits:,} splits, {self.n_paths:,} paths>"

    @property
    def n_splits(self) -> int:
        return self.blocks.n_splits

    @property
    def n_paths(self) -> int:
        return self.blocks.n_paths

    @property
    def distinct_path_count(self) -> int:
        return int((~self.returns.duplicate_mask).sum())

    @cached_property
    def _test_groups_and_paths(self) -> tuple[IntArray, IntArray]:
        """Each split's test groups and the paths that contain its results for them, both [split, position]."""
        groups = self.blocks.combinations.get_test_blocks()
        return groups, np.take_along_axis(compute_path_indices(self.blocks), groups, axis=1)

    def get_split_returns(self, split: int) -> FloatArray:
        """Return the selected candidates' returns on the test rows of `split`."""
        groups, paths = self._test_groups_and_paths
        rows = self.blocks.split_layout.get_row_indices("test", split)
        return np.asarray(self.returns.values[rows, np.repeat(paths[split], self.blocks.sizes[groups[split]])])

    def get_path_returns(self, path: int) -> FloatArray:
        return self.returns.values[:, path]

    @cached_property
    def test_metrics(self) -> dict[str, FloatArray]:
        groups, paths = self._test_groups_and_paths
        return compute_chain_metrics(
            self.returns,
            get_curve_metric_names(self.returns),
            self.blocks.split_layout.row_ranges,
            groups.astype(np.int32),
            paths,
        )

    @cached_property
    def path_metrics(self) -> dict[str, FloatArray]:
        columns = np.indices((self.n_paths, self.blocks.block_count))[0]
        return compute_path_metrics(self.returns, self.blocks.edges, columns)

    @property
    def curves(self) -> pd.DataFrame:
        """The equity after each test row, one column per split, with NaN in the rows that a split does not test."""
        curves = {
            f"split_{split + 1}": pd.Series(
                compute_equity(self.get_split_returns(split), self.returns.unit),
                self.returns.index[self.blocks.split_layout.get_row_indices("test", split)],
            )
            for split in range(self.n_splits)
        }
        return pd.DataFrame(curves, self.returns.index)

    @property
    def paths(self) -> pd.DataFrame:
        """The return or profit in each period, one column per path."""
        return self.returns.frame

    @property
    def summary(self) -> pd.DataFrame:
        """The mean, standard deviation and range of each metric, over splits and over paths."""
        return build_metric_summary_frame(self.test_metrics, self.path_metrics)
