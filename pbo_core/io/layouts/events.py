"""Runs with results on irregular dates, and their alignment to one daily calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from pbo_core.errors import InputError, TablePreview
from pbo_core.io.inference.frequency import build_trading_calendar
from pbo_core.io.layouts.reconciliation import ReconciliationResult
from pbo_core.io.layouts.unused_columns import UnusedColumns
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.names import deduplicate_names
from pbo_core.io.parsing.numerals import format_currency_error
from pbo_core.io.sources import limits
from pbo_core.returns import Note, SkipReason, TradeSummary
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_count, format_list

DateRange = tuple[pd.Timestamp, pd.Timestamp]
_MIN_COVERAGE_FRACTION = 0.7
"""The fraction of the calendar that a run must span to count as tested over all of it."""


@dataclass(frozen=True, eq=False)
class RunEvents:
    """One candidate's events: each trade's profit, each day's return, or equity after each event in time order."""

    name: str = ""
    event_dates: pd.DatetimeIndex = field(default_factory=lambda: pd.DatetimeIndex([], dtype="M8[us]"))
    values: FloatArray = field(default_factory=lambda: np.zeros(0))
    kind: Literal["pnl", "return", "equity"] = "pnl"
    entry_dates: pd.DatetimeIndex | None = None
    reported_range: DateRange | None = None
    """The first and last day of the backtest, if the file reports them."""
    trades_weekends: bool = False
    """Whether the market is open at weekends."""
    capital: float | None = None
    optimizer: str | None = None
    """The optimizer that chose this run's parameters, if the file shows one."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    event_label: str = "closed trade"
    reconciliations: tuple[ReconciliationResult, ...] = ()
    notes: tuple[str, ...] = ()
    preview: TablePreview | None = None
    skipped_rows: Mapping[SkipReason, int] = field(default_factory=dict)
    """The rows of the whole list that are not results. Every run of one list has the same counts."""
    unread_dates: tuple[str, ...] = ()
    group_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    unused_columns: UnusedColumns = field(default_factory=dict)
    currencies: frozenset[str] = frozenset()
    unit_error: str = ""

    @property
    def active_dates(self) -> np.ndarray:
        """The event dates, followed by any entry dates."""
        return np.concatenate([dates.to_numpy() for dates in (self.event_dates, self.entry_dates) if dates is not None])

    @property
    def date_range(self) -> DateRange | None:
        """The reported range, extended to include every active date; None if there is neither."""
        dates = self.active_dates
        active_bounds = map(pd.Timestamp, (dates.min(), dates.max())) if len(dates) else ()
        bounds = [*(self.reported_range or ()), *active_bounds]
        return (min(bounds), max(bounds)) if bounds else None


LayoutResult = ParsedTable | list[RunEvents]
"""The parsed contents of one file."""


def align_runs_to_calendar(runs: Sequence[RunEvents]) -> ParsedTable:
    """Return a table with one row per trading day and one column per run.

    A run is flat on days without events inside its backtest period, and NaN outside that period.
    """
    kind, date_ranges = runs[0].kind, [run.date_range for run in runs]
    if not any(len(run.event_dates) for run in runs):
        raise InputError(
            "The trade list has no closed trades; expected at least one. Export it again once a trade has closed."
        )
    bounds = [date for date_range in date_ranges for date in date_range or ()]
    start, end = min(bounds), max(bounds)
    limits.validate_date_span(start.date(), end.date())
    limits.validate_matrix_shape((end - start).days * 5 // 7, len(runs))
    calendar = build_trading_calendar(
        start,
        end,
        active_dates=pd.DatetimeIndex(np.concatenate([run.active_dates for run in runs])),
        trades_weekends=any(run.trades_weekends for run in runs),
    )
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    names = deduplicate_names([run.name for run in runs], notes)
    values = np.column_stack([_resample_daily(run, calendar) for run in runs])
    isolated_columns = _find_isolated_runs(runs, date_ranges, (end - start).days + 1)
    for column, (run, date_range) in enumerate(zip(runs, date_ranges, strict=True)):
        if date_range and (run.reported_range or column in isolated_columns):
            values[(calendar < date_range[0]) | (calendar > date_range[1]), column] = np.nan
    notes += _format_run_notes(runs, names)
    capitals = {run.capital for run in runs if run.capital and 0 < run.capital < np.inf}
    if len(capitals) > 1:
        amounts = format_list(f"{capital:,.10g}" for capital in sorted(capitals))
        notes.append(f"The runs began with different capital ({amounts}).")
    overlap_warning = (
        f"The trades of {format_list(names[column] for column in isolated_columns)} overlap little with the other "
        "runs', as if backtested over a different period."
    )
    return ParsedTable(
        values,
        names,
        calendar,
        _collect_varying_parameters(runs, names),
        tuple(notes),
        kind=kind,
        interpretation="closed trades added up by day" if kind == "pnl" else None,
        trade_summaries=tuple(
            TradeSummary(
                name,
                run.event_label,
                run.event_dates,
                None
                if run.entry_dates is None
                else calendar.searchsorted(run.event_dates) - calendar.searchsorted(run.entry_dates),
            )
            for name, run in zip(names, runs, strict=True)
            if kind == "pnl"
        ),
        reconciliations=tuple(
            (name, result) for name, run in zip(names, runs, strict=True) for result in run.reconciliations
        ),
        unit_error=next(filter(None, (run.unit_error or format_currency_error(run.currencies) for run in runs)), ""),
        layout="trades" if kind == "pnl" else "runs",
        source_preview=next((run.preview for run in runs if run.preview), None),
        optimizer=next((run.optimizer for run in runs if run.optimizer), None),
        capital=capitals.pop() if len(capitals) == 1 else None,
        missing_data_warning=overlap_warning if isolated_columns else "",
    )


def _resample_daily(run: RunEvents, calendar: pd.DatetimeIndex) -> FloatArray:
    """Return one value per day of `calendar`: the last equity, forward-filled, or the sum of that day's results."""
    daily_groups = pd.Series(run.values).groupby(run.event_dates)
    if run.kind == "equity":
        return np.asarray(daily_groups.last().reindex(calendar).ffill(limit_area="inside"))
    return np.asarray(daily_groups.sum().reindex(calendar, fill_value=0.0))


def _find_isolated_runs(runs: Sequence[RunEvents], date_ranges: list[DateRange | None], day_count: int) -> list[int]:
    """Return the indices of trade lists that appear to cover only a subrange of the `day_count` calendar days.

    These report no backtest period, and their inactivity at either end is too long to be a pause in trading.
    """
    ordinal_ranges = np.array([(start.toordinal(), end.toordinal()) for start, end in filter(None, date_ranges)])
    starts, ends = np.sort(ordinal_ranges, axis=0).T
    has_covering_run = np.ptp(ordinal_ranges, axis=1).max() + 1 >= _MIN_COVERAGE_FRACTION * day_count or day_count <= 31
    isolated_indices = []
    for run_index, (run, date_range) in enumerate(zip(runs, date_ranges, strict=True)):
        if date_range is None or run.reported_range or run.kind != "pnl":
            continue
        start, end = date_range
        coverage, trade_day_count = ((end - start).days + 1) / day_count, run.event_dates.nunique()
        # n * coverage ** (n - 1) bounds the probability that n uniformly drawn days span so short a range.
        is_clustered = coverage < _MIN_COVERAGE_FRACTION and (
            trade_day_count * coverage ** (trade_day_count - 1) < 0.01 / len(runs)
        )
        overlap_count = starts.searchsorted(end.toordinal(), "right") - ends.searchsorted(start.toordinal())
        if is_clustered or (overlap_count == 1 and not has_covering_run):
            isolated_indices.append(run_index)
    return isolated_indices


def _format_run_notes(runs: Sequence[RunEvents], names: tuple[str, ...]) -> list[str]:
    """Return the reader notes on resampling, currencies and runs without trades."""
    notes: list[str] = []
    if runs[0].kind == "equity":
        notes.append("The equity was sampled on events. Took each day's last value and carried it over quiet days.")
    if len(currencies := {currency for run in runs for currency in run.currencies}) > 1:
        notes.append(Note(f"The runs are in different currencies ({format_list(sorted(currencies))}).", "currencies"))
    if inactive_names := [name for name, run in zip(names, runs, strict=True) if not len(run.event_dates)]:
        notes.append(
            f"Took {format_count(len(inactive_names), 'run')} with no trades as flat: {format_list(inactive_names)}."
        )
    return notes


def _collect_varying_parameters(runs: Sequence[RunEvents], names: tuple[str, ...]) -> pd.DataFrame | None:
    """Return the parameters that every run has and that vary, since a report also lists many constant ones."""
    common_parameters = {
        name: [run.parameters[name] for run in runs]
        for name in runs[0].parameters
        if all(name in run.parameters for run in runs)
    }
    varying_parameters = {name: values for name, values in common_parameters.items() if len(set(values)) > 1}
    return pd.DataFrame(varying_parameters, pd.Index(names)) if varying_parameters else None


def extract_equity_events(times: pd.DatetimeIndex, equity: FloatArray, notes: list[str]) -> RunEvents | None:
    """Return `equity` as events in time order, or None if it was sampled at a fixed interval or time of day."""
    times, equity = (times[::-1], equity[::-1]) if times[0] > times[-1] else (times, equity)
    intervals = pd.Series(np.diff(times.to_numpy()))
    has_fixed_time_of_day = (times - times.normalize()).nunique() == 1
    if times.is_unique and (has_fixed_time_of_day or intervals.value_counts(normalize=True).iloc[0] >= 0.5):
        return None
    order = np.argsort(times, kind="stable")
    dates = times[order].normalize()
    if len(dates) > 1 and dates[0] == dates[1]:
        # Date the opening equity one business day earlier, or the first day's result would be lost.
        dates = dates.delete(0).insert(0, dates[0] - pd.offsets.BDay())
    return RunEvents("", dates, equity[order], "equity", notes=tuple(notes))
