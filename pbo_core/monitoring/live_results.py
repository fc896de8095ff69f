"""The stored results of a frozen decision after its history, and how two versions of them merge."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import ValueKind
from pbo_core.errors import InputError
from pbo_core.returns import Unit
from pbo_core.utils.arrays import IntArray

RowSource = Literal["holdout", "live", "unadjusted_equity"]
"""`unadjusted_equity` is a live row from account levels whose cash flows were neither stated nor proved."""


@dataclass(frozen=True)
class LiveResults:
    """The per-period results of a frozen pick after its history."""

    round_number: int
    dates: tuple[str, ...] = ()
    """ISO 8601 timestamps. Empty if the rows are undated."""
    values: tuple[float, ...] = ()
    holdout_opened_at: str | None = None
    """The UTC time at which rows after `end` were first read."""
    updated_at: str = ""
    cleared_at: str = ""
    """The UTC time of the last explicit clearing, which stops an older copy from restoring the rows."""
    row_sources: tuple[RowSource, ...] = ()
    """One per value. Empty means that every row is live."""
    carried_rows: tuple[int, ...] = ()
    """The positions of non-trading days. They are stored separately so that a file can end on any day."""
    last_timestamp: str | None = None
    """The last row's time in its file. For polled equity, it shows how much of the last day is covered."""
    skipped_rows: Mapping[str, int] = field(default_factory=dict)
    """The number of rows left out of the last file, by reason."""
    kind: ValueKind | None = None
    """The kind of `column` in the last check of a series."""
    column: str | None = None
    unwidened_row_count: int = 0
    """The number of rows that release 0.2 stored. They keep its narrower yearly line, so that its stops stand."""
    cash_flow_columns: tuple[str, ...] | None = None
    """The headings that last showed deposits and withdrawals beside the equity. None if no source has shown any."""
    unused_columns: tuple[str, ...] = ()
    """The last source's columns that may be costs, and were not counted."""
    absent_markets: tuple[str, ...] = ()
    """The frozen markets that had no data in the last source for longer than a holiday."""

    def __post_init__(self) -> None:
        for name, items in (("dates", self.dates), ("row sources", self.row_sources)):
            if items and len(items) != len(self.values):
                raise ValueError(f"live results have {len(items)} {name}; expected {len(self.values)}, one per value")

    @property
    def frame(self) -> pd.DataFrame:
        """The stored rows, with the columns `value`, `source` and `is_carried`."""
        index = pd.to_datetime(self.dates, format="ISO8601") if self.dates else pd.RangeIndex(1, len(self.values) + 1)
        return pd.DataFrame(
            {
                "value": np.array(self.values, float),
                "source": self.row_sources or "live",
                "is_carried": np.isin(np.arange(len(index)), self.carried_rows),
            },
            index,
        )

    def with_frame(self, frame: pd.DataFrame) -> Self:
        return replace(
            self,
            dates=tuple(map(str, frame.index)) if isinstance(frame.index, pd.DatetimeIndex) else (),
            values=tuple(frame["value"].tolist()),
            row_sources=tuple(frame["source"]),
            carried_rows=tuple(np.flatnonzero(frame["is_carried"]).tolist()),
        )

    def combine_frames(self, other: Self) -> pd.DataFrame:
        """Return `frame`, with the rows that only `other` has added if both are dated."""
        return merge_live_frames(other.frame, self.frame)[0] if self.dates and other.dates else self.frame

    def merge_with(self, other: Self) -> Self:
        """Return the dated rows of both copies, preferring the later copy, with the earlier holdout opening."""
        earlier, later = sorted((self, other), key=lambda results: results.updated_at)
        later = replace(later, cleared_at=max(self.cleared_at, other.cleared_at))
        if earlier.updated_at > later.cleared_at:
            later = replace(
                later.with_frame(later.combine_frames(earlier)),
                last_timestamp=max(filter(None, (self.last_timestamp, other.last_timestamp)), default=None),
                kind=later.kind or earlier.kind,
                column=later.column or earlier.column,
                cash_flow_columns=(earlier if later.cash_flow_columns is None else later).cash_flow_columns,
            )
        opening_times = filter(None, (self.holdout_opened_at, other.holdout_opened_at))
        return replace(later, holdout_opened_at=min(opening_times, default=None))


def aggregate_results(results: pd.Series, group_starts: IntArray, unit: Unit) -> np.ndarray:
    """Return the compounded return, or the total profit, of each run of rows that begins at `group_starts`."""
    values = results.to_numpy()
    if unit == "pnl":
        return np.asarray(np.add.reduceat(values, group_starts))
    is_single_row = np.diff(group_starts, append=len(values)) == 1  # Unchanged, to avoid rounding error.
    return np.where(is_single_row, values[group_starts], np.multiply.reduceat(1 + values, group_starts) - 1)


def fold_carried_rows(frame: pd.DataFrame, unit: Unit) -> pd.Series:
    """Return one result per trading row of the non-empty `frame`, including those of the non-trading days before it.

    Non-trading days at the end count in the last row until the next trading day arrives, so the total is complete.
    """
    positions = np.flatnonzero(~frame["is_carried"]) if not frame["is_carried"].all() else np.array([len(frame) - 1])
    return pd.Series(aggregate_results(frame["value"], np.append(0, positions[:-1] + 1), unit), frame.index[positions])


def _count_equal_rows(first: pd.DataFrame, second: pd.DataFrame) -> int:
    return int(np.isclose(first["value"], second["value"], rtol=1e-3, atol=1e-6).sum())


def count_unadjusted_overwrites(stored: pd.DataFrame, new: pd.DataFrame) -> int:
    """Return the number of stored rows, net of cash flows, that unadjusted equity in `new` would change."""
    adjusted_labels = stored.index[stored["source"] == "live"]
    labels = adjusted_labels.intersection(new.index[new["source"] == "unadjusted_equity"])
    return len(labels) - _count_equal_rows(stored.loc[labels], new.loc[labels])


def merge_live_frames(stored: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return `stored` overwritten and extended by `new`, and the number of stored rows changed or removed.

    Undated rows cannot be matched, so an undated `new` replaces `stored`.
    """
    if not isinstance(stored.index, pd.DatetimeIndex):
        overlap = min(len(stored), len(new))
        return new, len(stored) - _count_equal_rows(stored.iloc[:overlap], new.iloc[:overlap])
    if not isinstance(new.index, pd.DatetimeIndex):
        raise InputError("The live data has no dates, but the kept results do. Add dates, or clear the kept results.")
    common_dates = stored.index.intersection(new.index)
    merged = pd.concat([stored.drop(common_dates), new]).sort_index()
    return merged, len(common_dates) - _count_equal_rows(stored.loc[common_dates], new.loc[common_dates])
