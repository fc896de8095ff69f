"""The check of the results since a freeze against the frozen decision's stop lines and simulated quantiles."""

import math
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.outlook import (
    QUANTILE_LEVELS,
    build_bands_frame,
    compute_cumulative_results,
    compute_curve_drawdowns,
)
from pbo_core.monitoring import live_warnings, stop_lines
from pbo_core.monitoring.frozen_decision import FrozenDecision, compute_median_absolute_return
from pbo_core.monitoring.live_results import LiveResults, fold_carried_rows
from pbo_core.monitoring.live_warnings import LiveWarning, StaleRule
from pbo_core.returns import format_row_label
from pbo_core.utils import clock
from pbo_core.utils.arrays import FloatArray, IntArray

LiveCheckStatus = Literal["too_early", "on_track", "stop"]
ResultSource = Literal["live", "holdout", "mixed"]
StopReason = Literal["cumulative", "yearly", "max_drawdown"]
_STOP_REASONS: tuple[StopReason, ...] = ("cumulative", "yearly", "max_drawdown")


@dataclass(frozen=True, eq=False)
class LiveCheckResult:
    """The result of a check, over every row since the freeze. The field names are public JSON keys."""

    status: LiveCheckStatus
    percentile: float
    """The fraction of simulated paths below `total`, from 0.01 to 0.99."""
    rows: int
    """The number of trading rows."""
    year: int
    """The year since the freeze, from 1, that stopped, or else the last."""
    stopped: str | None
    """The label of the first row that reached a limit."""
    stop_reason: StopReason | None
    total: float
    """The cumulative return, or profit in money."""
    drawdown: float
    """The maximum drawdown."""
    size: float | None
    """The median absolute result divided by the backtest's; None with fewer than 10 nonzero results."""
    longest_gap: tuple[str, str] | None
    """The dates before and after the longest interval in which rows appear to be missing."""
    as_of: str | None
    """The date of the last row; None if the rows are undated."""
    distance_to_stop: float
    """The further loss that reaches the nearest limit, as a fraction of current equity or in money; 0 if stopped."""
    source: ResultSource
    holdout_rows: int
    """The number of rows that come from the study's holdout, and not from trading."""
    skipped_rows: dict[str, int]
    """The number of rows left out of the last file, by reason."""
    warnings: tuple[LiveWarning, ...]
    curve: pd.Series = field(repr=False)
    """The cumulative return, or profit in money, after each row."""
    bands: pd.DataFrame = field(repr=False)
    """By row number, to the end of the current year, on the scale of `curve`: `low`, `median`, `high`, and the limits
    `stop` (which never resets), `yearly_stop` and `drawdown_stop`, each NaN where it does not apply."""
    frozen: FrozenDecision = field(repr=False)
    reading: str = ""
    """A description of how the data passed to this check was interpreted."""


def _compute_limits(frozen: FrozenDecision, live_results: LiveResults, curve: FloatArray, rows: IntArray) -> FloatArray:
    """Return the limits in the order of `_STOP_REASONS`, or NaN where one does not apply; shape [limit, row]."""
    drawdown_line = np.append(stop_lines.compute_drawdown_line(frozen, curve), np.nan)
    return np.stack(
        [
            stop_lines.compute_cumulative_line(frozen, rows),
            stop_lines.compute_yearly_line(frozen, curve, rows, live_results.unwidened_row_count),
            drawdown_line[np.minimum(rows - 1, len(curve))],
        ]
    )


def _find_stop(
    frozen: FrozenDecision, live_results: LiveResults, frame: pd.DataFrame
) -> tuple[int, str, StopReason] | None:
    """Return the position, label and reason of the first trading row of `frame` that reaches a limit."""
    results = fold_carried_rows(frame, frozen.unit)
    curve, rows = compute_cumulative_results(results.to_numpy(), frozen.unit), np.arange(1, len(results) + 1)
    is_reached = curve <= _compute_limits(frozen, live_results, curve, rows)
    # The lines were calibrated at the checkpoints only, and `max_drawdown` at every row.
    is_reached[:2] &= np.isin((rows - 1) % frozen.rows_per_year + 1, frozen.rows)
    if not is_reached.any():
        return None
    position = int(is_reached.any(axis=0).argmax())
    return position, format_row_label(results.index, position), _STOP_REASONS[is_reached[:, position].argmax()]


def find_stop_label(frozen: FrozenDecision, live_results: LiveResults) -> str | None:
    """Return the label of the first row that reached a limit, or None."""
    stop = _find_stop(frozen, live_results, live_results.frame) if live_results.values else None
    return stop[1] if stop else None


def is_stopped_without_jumps(frozen: FrozenDecision, live_results: LiveResults, sign: Literal[1, -1]) -> bool:
    """Return whether the results stop if the jumps of that `sign` are deposits (1) or withdrawals (-1)."""
    frame = live_results.frame
    jumps = live_warnings.find_jumps(frozen, frame)
    frame.loc[jumps.index[sign * jumps > 0], "value"] = 0.0
    return _find_stop(frozen, live_results, frame) is not None


def _build_bands(frozen: FrozenDecision, live_results: LiveResults, curve: FloatArray) -> pd.DataFrame:
    rows = stop_lines.list_checkpoints(frozen, math.ceil(len(curve) / frozen.rows_per_year))
    stop, yearly_stop, drawdown_stop = _compute_limits(frozen, live_results, curve, rows)
    bands = build_bands_frame(stop_lines.compute_quantiles(frozen, rows), stop, rows)
    return bands.assign(yearly_stop=yearly_stop, drawdown_stop=drawdown_stop)


def make_stale_rule(check: LiveCheckResult, live_results: LiveResults) -> StaleRule | None:
    """Return when the row after those in `check` is overdue, or None if no further row is expected."""
    last_update = check.as_of or live_results.updated_at
    return StaleRule.from_decision(check.frozen, last_update) if last_update and check.source != "holdout" else None


def run_live_check(frozen: FrozenDecision, live_results: LiveResults, today: date | None = None) -> LiveCheckResult:
    """Return the check of the non-empty `live_results`. Only the warning `stale` depends on `today` (default: UTC)."""
    frame = live_results.frame
    results = fold_carried_rows(frame, frozen.unit)
    values, last_row = results.to_numpy(), np.array([len(results)])
    curve = compute_cumulative_results(values, frozen.unit)
    stop_position, stop_label, stop_reason = _find_stop(frozen, live_results, frame) or (len(curve) - 1, None, None)
    margin = max(float(curve[-1] - np.nanmax(_compute_limits(frozen, live_results, curve, last_row))), 0.0)
    holdout_count = int((frame.loc[results.index, "source"] == "holdout").sum())
    result = LiveCheckResult(
        status="stop" if stop_reason else "too_early" if len(results) < frozen.min_live_rows else "on_track",
        percentile=float(np.interp(curve[-1], stop_lines.compute_quantiles(frozen, last_row)[0], QUANTILE_LEVELS)),
        rows=len(results),
        year=stop_position // frozen.rows_per_year + 1,
        stopped=stop_label,
        stop_reason=stop_reason,
        total=float(curve[-1]),
        drawdown=float(compute_curve_drawdowns(curve, frozen.unit).max()),
        size=compute_median_absolute_return(values) / frozen.typical_move if np.count_nonzero(values) >= 10 else None,
        longest_gap=live_warnings.find_longest_gap(frozen, results.index),
        as_of=format_row_label(results.index, -1) if live_results.dates else None,
        distance_to_stop=0.0 if stop_reason or not margin else margin / _get_current_equity(frozen, curve),
        source="holdout" if holdout_count == len(results) else "mixed" if holdout_count else "live",
        holdout_rows=holdout_count,
        skipped_rows=dict(live_results.skipped_rows),
        warnings=(),
        curve=pd.Series(curve, results.index),
        bands=_build_bands(frozen, live_results, curve),
        frozen=frozen,
    )
    stale_rule = make_stale_rule(result, live_results)
    warnings = (
        live_warnings.build_percentile_warning(result.percentile),
        live_warnings.build_drawdown_warning(frozen, result.drawdown),
        live_warnings.build_size_warning(frozen, values, result.size),
        live_warnings.build_gap_warning(result.longest_gap),
        live_warnings.build_jump_warning(
            frozen, frame, is_cause_of_stop=bool(stop_reason) and not is_stopped_without_jumps(frozen, live_results, -1)
        ),
        stale_rule.build_warning(today or clock.get_utc_today()) if stale_rule else None,
        live_warnings.build_skipped_rows_warning(live_results.skipped_rows),
        live_warnings.build_unused_columns_warning(live_results.unused_columns),
        live_warnings.build_absent_markets_warning(live_results.absent_markets),
    )
    return replace(result, warnings=tuple(filter(None, warnings)))


def _get_current_equity(frozen: FrozenDecision, curve: FloatArray) -> float:
    """Return the divisor that turns a change in `curve` into a return on current equity; 1 for money."""
    return float(1 + curve[-1]) if frozen.unit == "return" else 1.0
