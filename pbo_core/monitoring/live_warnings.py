"""Warnings on conditions that the stop lines do not detect. Each builder returns None if its condition is absent.

The imports are lazy, because `pbo status` evaluates a stored `StaleRule` without them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

lazy import numpy as np
lazy import pandas as pd

from pbo_core.utils.text import format_count, format_list
lazy from pbo_core.monitoring.frozen_decision import MAX_HOLIDAY_DAYS, FrozenDecision
lazy from pbo_core.returns import format_row_label
lazy from pbo_core.utils.arrays import FloatArray

WarningCode = Literal[
    "low_percentile", "drawdown", "size", "gap", "jump", "stale", "rows_skipped", "unused_columns", "absent_markets"
]
"""In the order in which warnings are listed."""

LOW_PERCENTILE = 0.1
JUMP_RATIO = 10
"""The multiple of the backtest's median absolute result above which a move may be a cash flow."""
_REPORTING_DELAY_DAYS = 4
_SKIP_REASON_TEXTS = {
    "backtest": "of the backtest itself",
    "inside_history": "dated inside the studied history",
    "starting_level": "giving only the starting level",
    "other_table": "in another table or sheet",
    "missing": "with a missing value",
    "restart": "where a later file starts again",
    "date_range": "outside `start` and `end`",
    "open_trade": "of trades that are still open",
    "transfer": "of deposits or withdrawals",
    "unfunded": "before the account was funded",
}
_REPORTED_SKIP_REASONS = ("inside_history", "other_table", "missing", "restart")
"""The reasons that can hide a result. The others are counted without a warning."""


@dataclass(frozen=True)
class LiveWarning:
    code: WarningCode
    message: str


def build_percentile_warning(percentile: float) -> LiveWarning | None:
    if percentile >= LOW_PERCENTILE:
        return None
    return LiveWarning("low_percentile", "The result is below the 10th percentile of the simulated paths.")


def build_drawdown_warning(frozen: FrozenDecision, drawdown: float) -> LiveWarning | None:
    if drawdown <= frozen.drawdown:
        return None
    return LiveWarning(
        "drawdown",
        f"The maximum drawdown, {frozen.format_amount(drawdown)}, has passed {frozen.format_amount(frozen.drawdown)}, "
        "the 97.5th percentile for one year.",
    )


def build_size_warning(frozen: FrozenDecision, results: FloatArray, size: float | None) -> LiveWarning | None:
    if len(results) >= frozen.min_live_rows and not results.any():
        return LiveWarning("size", "Every result is zero. Check that results are arriving.")
    if size is None or 0.5 <= size <= 2:
        return None
    return LiveWarning(
        "size",
        f"The typical move is {size:.2g} times the backtest's. The stop line holds only at the size that was studied, "
        "which for a blend is the mean of its members.",
    )


def find_longest_gap(frozen: FrozenDecision, index: pd.Index) -> tuple[str, str] | None:
    """Return the dates around the longest interval since the backtest, if it exceeds a holiday and 1.6 periods."""
    if not isinstance(index, pd.DatetimeIndex) or frozen.history_ends is None:
        return None
    dates = index.insert(0, pd.Timestamp(frozen.history_ends))
    step_days = np.diff(dates) / np.timedelta64(1, "D")
    position = int(step_days.argmax())
    max_step_days = max(min(frozen.longest_step, MAX_HOLIDAY_DAYS) + 0.9, 1.6 * 365 / frozen.periods_per_year)
    labels = format_row_label(dates, position), format_row_label(dates, position + 1)
    return labels if step_days[position] > max_step_days else None


def build_gap_warning(gap: tuple[str, str] | None) -> LiveWarning | None:
    return LiveWarning("gap", f"There are no results between {gap[0]} and {gap[1]}.") if gap else None


def find_jumps(frozen: FrozenDecision, frame: pd.DataFrame) -> pd.Series:
    """Return the moves in unadjusted equity that may be cash flows, as signed multiples of the typical move."""
    ratios = frame.loc[frame["source"] == "unadjusted_equity", "value"] / frozen.typical_move
    return ratios[ratios.abs() > JUMP_RATIO]


def describe_jumps(jumps: pd.Series) -> str:
    labels = format_list([format_row_label(jumps.index, position) for position in range(len(jumps))])
    bound = "up to " if len(jumps) > 1 else ""
    return f"Equity moved by {bound}{jumps.abs().max():,.0f} times the typical move at {labels}"


def build_jump_warning(frozen: FrozenDecision, frame: pd.DataFrame, is_cause_of_stop: bool) -> LiveWarning | None:
    if (jumps := find_jumps(frozen, frame)).empty:
        return None
    consequence = " If it is a withdrawal, the stop is false." if is_cause_of_stop else ""
    return LiveWarning(
        "jump",
        f"{describe_jumps(jumps)}, which is counted as a result.{consequence} "
        "Set `cash_flows` to the column of deposits and withdrawals, or to none.",
    )


@dataclass(frozen=True)
class StaleRule:
    """The date after which a row is overdue."""

    last_date: str
    """The ISO date of the last result or, without `has_results`, of the freeze."""
    max_age_days: float
    has_results: bool

    @classmethod
    def from_decision(cls, frozen: FrozenDecision, last_update: str | None) -> Self:
        """Return a rule that allows two periods, because a row may be dated at the start of its period.

        `last_update` is None if no live results are stored, as when a scheduled check omits `--keep`.
        """
        max_step_days = max(min(frozen.longest_step, MAX_HOLIDAY_DAYS), 2 * 365 / frozen.periods_per_year)
        return cls((last_update or frozen.date)[:10], max_step_days + _REPORTING_DELAY_DAYS, last_update is not None)

    def build_warning(self, today: date) -> LiveWarning | None:
        if (age_days := (today - date.fromisoformat(self.last_date)).days) <= self.max_age_days:
            return None
        if not self.has_results:
            return LiveWarning("stale", f"No results have been kept since the freeze on {self.last_date}.")
        return LiveWarning("stale", f"The last result is from {self.last_date}, {format_count(age_days, 'day')} ago.")


def describe_skipped_rows(skipped_rows: Mapping[str, int]) -> str:
    counts = (
        f"{format_count(count, 'row')} {_SKIP_REASON_TEXTS.get(reason, 'for another reason')}"
        for reason, count in skipped_rows.items()
    )
    return f"Left out {', '.join(counts)}." if skipped_rows else ""


def build_skipped_rows_warning(skipped_rows: Mapping[str, int]) -> LiveWarning | None:
    lost_rows = {reason: count for reason, count in skipped_rows.items() if reason in _REPORTED_SKIP_REASONS}
    return LiveWarning("rows_skipped", describe_skipped_rows(lost_rows)) if lost_rows else None


def build_unused_columns_warning(names: tuple[str, ...]) -> LiveWarning | None:
    if not names:
        return None
    return LiveWarning(
        "unused_columns",
        f"The result does not count the amounts in {format_list(names, len(names))}. "
        "Name any cost in `cost_columns`, and any other column in `exclude`.",
    )


def build_absent_markets_warning(markets: tuple[str, ...]) -> LiveWarning | None:
    if not markets:
        return None
    return LiveWarning(
        "absent_markets",
        f"Data is missing for longer than a holiday for {format_list(markets, 10)}. The other markets took all the "
        "capital on those dates, so check that the file is complete.",
    )
