"""Reader for the <id>.json result of a QuantConnect LEAN backtest."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.layouts.events import RunEvents
from pbo_core.io.layouts.reconciliation import ReconciliationResult, reconcile_total
from pbo_core.io.parsing.file_formats import FileContents, RawDocument, parse_json
from pbo_core.io.parsing.numerals import replace_out_of_range
from pbo_core.io.platforms.reports import validate_no_column_options
from pbo_core.io.sources.files import wrap_parser_errors
from pbo_core.utils.arrays import FloatArray

AUXILIARY_FILE_PATTERN = (
    r"\d-(summary|order-events)\.json$|data-monitor-report-.*\.json$|-data-requests-.*\.txt$|(^|[/\\]|\d-)log\.txt$"
)
_DAY_SECONDS = 86_400


def read_export(contents: FileContents, options: ReadOptions) -> list[RunEvents] | None:
    """Return the daily returns of the Strategy Equity chart as one run, or None for another format."""
    if not isinstance(contents, RawDocument) or b'"Strategy Equity"' not in contents.data:
        return None
    validate_no_column_options(options, "LEAN's JSON")
    with wrap_parser_errors("LEAN's results"):
        result = _lowercase_keys(parse_json(contents.data))
        result = _lowercase_keys(result.get("results", result))
        series = _lowercase_keys(result["charts"]["Strategy Equity"])["series"]
        if (return_series := series.get("Return") or series.get("Daily Performance")) is None:
            raise InputError(
                "The Strategy Equity chart has no daily returns (a Return or Daily Performance series), as in LEAN's "
                "summary file. Give the backtest's <id>.json."
            )
        return [_build_run(result, _parse_chart_points(return_series))]


def _lowercase_keys(mapping: dict[str, Any] | None) -> dict[str, Any]:
    """Return `mapping` with lower-case keys, since older LEAN versions capitalize them."""
    return {key.lower(): value for key, value in (mapping or {}).items()}


def _parse_chart_points(series: dict[str, Any]) -> FloatArray:
    """Return an array of shape (points, 2): Unix time in seconds, and return in percent."""
    points = [
        (point["x"], point["y"]) if isinstance(point, dict) else (point[0], point[-1])
        for point in _lowercase_keys(series)["values"]
    ]
    return np.array(points, dtype=float)


def _build_run(result: dict[str, Any], points: FloatArray) -> RunEvents:
    """Return the run whose events are the chart's `points`, compounded by local calendar day."""
    if not np.isfinite(replace_out_of_range(points)).all() or (np.diff(points[:, 0]) < 0).any():
        raise ValueError("the daily returns of the Strategy Equity chart must be finite and in time order")
    points = points[int(points[0, 1] == 0) :]  # A first point of zero only marks the start.
    config, seconds, returns = _lowercase_keys(result.get("algorithmconfiguration")), points[:, 0], points[:, 1] / 100
    # A sample at local midnight, which daylight saving time moves by an hour, belongs to the previous day.
    midnight_seconds = pd.Series(seconds % _DAY_SECONDS).mode()[0]
    half_day = _DAY_SECONDS / 2
    offset_seconds = midnight_seconds - _DAY_SECONDS * (midnight_seconds > half_day - 3600)
    midnight_mask = np.abs((seconds - offset_seconds + half_day) % _DAY_SECONDS - half_day) <= 3600
    local_seconds = np.where(midnight_mask, seconds - half_day, seconds) - offset_seconds
    dates = pd.DatetimeIndex(pd.to_datetime(local_seconds, unit="s")).normalize().as_unit("us")
    daily_returns = pd.Series(1 + returns).groupby(dates).prod() - 1
    if (np.diff(daily_returns.index.to_numpy()) > np.timedelta64(1, "D")).mean() > 0.5:
        raise InputError(
            f"The Strategy Equity chart has been thinned to {len(daily_returns):,} returns from {dates[0].date()} to "
            f"{dates[-1].date()}; expected one a day. Give the backtest's full <id>.json."
        )
    nonzero_returns = daily_returns[daily_returns != 0]
    return RunEvents(
        event_dates=pd.DatetimeIndex(nonzero_returns.index),
        values=np.asarray(nonzero_returns, np.float64),
        kind="return",
        reported_range=(dates[0], dates[-1]),
        trades_weekends=int(config.get("tradingdaysperyear") or 252) > 300,
        parameters={name: str(value) for name, value in (config.get("parameters") or {}).items()},
        reconciliations=_reconcile_total_return(result.get("statistics") or {}, returns),
        notes=(
            "Read as QuantConnect LEAN's results: the daily return of its Strategy Equity chart, which is net of fees.",
        ),
    )


def _reconcile_total_return(statistics: dict[str, str], returns: FloatArray) -> tuple[ReconciliationResult, ...]:
    """Compare the compounded `returns` with the net profit in `statistics`. The result is empty if there is none."""
    start_equity, end_equity, reported_percent = (
        float(re.sub(r"[^\d.eE-]", "", str(statistics.get(name, ""))) or "nan")
        for name in ("Start Equity", "End Equity", "Net Profit")
    )
    if start_equity > 0 and end_equity >= 0:
        reported_percent = round(100 * (end_equity / start_equity - 1), 3)
    if np.isnan(reported_percent):
        return ()
    compounded_percent = 100 * (float(np.prod(1 + returns)) - 1)
    return (reconcile_total(100 * returns, reported_percent, "the report's net profit (%)", compounded_percent),)
