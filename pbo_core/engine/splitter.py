"""The scikit-learn-compatible CPCV splitter, for models that are refit on each split."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.config.settings import CalendarUnit, RemainderPolicy, Settings
from pbo_core.engine.blocks import ROW_ROLES, BlockDesign
from pbo_core.engine.design_builders import validate_test_groups
from pbo_core.engine.purging import PeriodMap, PurgedGroups, get_train_test_indices
from pbo_core.engine.row_times import TimesLike, resolve_row_times
from pbo_core.errors import InputError
from pbo_core.utils.arrays import IntArray


@dataclass(frozen=True, eq=False)
class CombinatorialPurgedCV:
    """Combinatorial purged cross-validation, as a splitter that scikit-learn accepts as `cv`.

    Rows must be in time order. Rows with the same timestamp form one period: they are tested together, and count
    once toward the horizon and the embargo.

    Parameters
    ----------
    n_groups, k_test, label_horizon_bars, embargo_pct, remainder, align
        As in `cpcv`, counted in periods.
    label_end
        The time at which each row's label is known. A training row is purged if the interval from its time to its
        `label_end` overlaps that of a test row. The embargo starts after the last test label.
    index
        Each row's time. Without it, times come from the index of the data or of `label_end`, or from `groups`.
        Estimators such as `LassoCV` pass the splitter an array with no index, so with them a panel or `align`
        requires `index`. Without times, each row is a separate period.

    Examples
    --------
    Twelve rows in four groups, with one row purged on each side of a test run:

    >>> cv = CombinatorialPurgedCV(n_groups=4, k_test=2, label_horizon_bars=1, embargo_pct=0)
    >>> for train, test in list(cv.split(range(12)))[:3]:
    ...     print(train, test)
    [ 7  8  9 10 11] [0 1 2 3 4 5]
    [ 4 10 11] [0 1 2 6 7 8]
    [4 5 6 7] [ 0  1  2  9 10 11]

    References
    ----------
    López de Prado (2018), Advances in Financial Machine Learning, chapters 7 and 12.
    """

    n_groups: int = Settings.model_fields["n_groups"].default
    k_test: int = Settings.model_fields["k_test"].default
    label_horizon_bars: int = Settings.model_fields["label_horizon_bars"].default
    embargo_pct: float = Settings.model_fields["embargo_pct"].default
    remainder: RemainderPolicy = Settings.model_fields["remainder"].default
    align: CalendarUnit | None = None
    _: KW_ONLY
    label_end: TimesLike | None = field(default=None, repr=False)
    index: TimesLike | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        validate_test_groups(self._settings.n_groups, self._settings.k_test)

    @property
    def _settings(self) -> Settings:
        return Settings.from_dict({name: value for name, value in vars(self).items() if name in Settings.model_fields})

    def _build_design(self, data: Any, groups: TimesLike | None) -> PurgedGroups:
        """Return the purged groups for the rows of `data`, or else of `index`, `label_end` or `groups`."""
        row_source = next((source for source in (data, self.index, self.label_end, groups) if source is not None), None)
        if row_source is None:
            raise InputError(
                "`X`, `index`, `label_end` and `groups` are all None; expected one of them to define the rows. "
                "Pass the data as `X`, or give the splitter `index`."
            )
        row_count = row_source.shape[0] if hasattr(row_source, "shape") else len(row_source)
        times = resolve_row_times(row_count, self.index, data, self.label_end, groups=groups)
        if self.align and not isinstance(times, pd.DatetimeIndex):
            raise InputError(
                f"`align` is '{self.align}', which needs dates, but the splitter received none: estimators such as "
                "LassoCV strip them. Give the splitter `index`, as in index=X.index."
            )
        settings = self._settings
        periods = PeriodMap.from_times(times, self.label_end, settings.label_horizon_bars, groups)
        return PurgedGroups.from_periods(periods, settings)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:  # noqa: N803
        """Return the number of splits. The arguments exist for scikit-learn and are ignored."""
        return comb(self.n_groups, self.k_test)

    def split(self, X: Any, y: Any = None, groups: TimesLike | None = None) -> Iterator[tuple[IntArray, IntArray]]:  # noqa: N803
        """Return an iterator of (train, test) row positions in `X`. Rows with equal `groups` form one period."""
        design = self._build_design(X, groups)
        return (get_train_test_indices(design.compute_row_roles(split)) for split in range(design.blocks.n_splits))

    def paths(self) -> pd.DataFrame:
        """Return a groups × paths table of the split that supplies each cell. All three are numbered from 1."""
        path_splits = BlockDesign(self.n_groups, np.arange(self.n_groups + 1), self.k_test).path_splits
        path_names = [f"path_{number}" for number in range(1, len(path_splits) + 1)]
        return pd.DataFrame(path_splits.T + 1, pd.RangeIndex(1, self.n_groups + 1, name="group"), path_names)

    def summary(self, X: Any = None, groups: TimesLike | None = None) -> pd.DataFrame:  # noqa: N803
        """Return one row per split: its test groups, and its train, test, purged, embargoed and unused row counts."""
        design = self._build_design(X, groups)
        role_counts = [
            np.bincount(design.compute_row_roles(split), minlength=len(ROW_ROLES))
            for split in range(design.blocks.n_splits)
        ]
        frame = pd.DataFrame(role_counts, pd.RangeIndex(1, len(role_counts) + 1, name="split"), list(ROW_ROLES))
        frame.insert(0, "test_groups", list(map(tuple, (design.blocks.combinations.get_test_blocks() + 1).tolist())))
        return frame
