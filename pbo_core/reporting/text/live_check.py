"""The label, tone and sentences of a live check. They need no study, so `pbo status` can use them."""

import math

from pbo_core.reporting.text.formatting import format_amount
from pbo_core.utils.text import format_count
lazy from pbo_core.diagnostics.decision.outlook import QUANTILE_LEVELS
lazy from pbo_core.monitoring.check import LiveCheckResult
lazy from pbo_core.reporting.text.verdict_messages import Tone
lazy from pbo_core.storage.status_summary import CheckSummary, StudyStatus

STATUS_LABELS = {"too_early": "Too early", "on_track": "On track", "stop": "Stop"}
SOURCE_LABELS = {"live": "Live results", "holdout": "Holdout results", "mixed": "Holdout and live results"}


def append_warning_count(label: str, warning_count: int) -> str:
    """Return `label` with the number of warnings, which must be visible where there is no color."""
    return f"{label}, with {format_count(warning_count, 'warning')}" if warning_count else label


def format_status_label(check: LiveCheckResult) -> str:
    return append_warning_count(STATUS_LABELS[check.status], len(check.warnings))


def format_question(check: LiveCheckResult) -> str:
    return f"Are the {SOURCE_LABELS[check.source].lower()} in line with the forecast?"


def get_status_tone(check: LiveCheckResult | StudyStatus) -> Tone:
    if check.status == "stop":
        return "bad"
    return "warning" if check.warnings else "good" if check.status == "on_track" else "open"


def format_as_of(check: LiveCheckResult | CheckSummary) -> str:
    return check.as_of or f"bar {check.rows:,} (undated)"


def describe_stop(check: LiveCheckResult | CheckSummary) -> str:
    """Return which limit the stopped `check` reached, and when."""
    if check.stop_reason == "max_drawdown" and check.frozen.max_drawdown:
        limit = format_amount(check.frozen.max_drawdown, check.frozen.unit)
        return f"It reached your maximum drawdown of {limit} at {check.stopped}."
    if check.stop_reason == "yearly":
        return f"It touched the yearly stop line at {check.stopped}, in year {check.year}."
    return f"It touched the stop line at {check.stopped}."


def _describe_result(check: LiveCheckResult) -> str:
    row_counts = {"holdout": check.holdout_rows, "live": check.rows - check.holdout_rows}
    rows = " and ".join(
        format_count(count, f"{source} {check.frozen.period_name}") for source, count in row_counts.items() if count
    )
    # Rounded down, so that a result under the 10th percentile never reads "above 10%".
    percent = math.floor(round(100 * check.percentile, 6))
    rank = "below 99%" if check.percentile <= QUANTILE_LEVELS[0] else f"above {percent}%"
    return (
        f"As of {format_as_of(check)}, after {rows}, the frozen strategy stands at "
        f"{format_amount(check.total, check.frozen.unit)}, {rank} of its simulated paths."
    )


def describe_check(check: LiveCheckResult) -> str:
    """Return the result since the freeze and its relation to the limits, without the warnings."""
    if check.status == "stop":
        return f"{describe_stop(check)} {_describe_result(check)}"
    distance = format_amount(check.distance_to_stop, check.frozen.unit)
    caveat = (
        f"It takes {check.frozen.min_live_rows} {check.frozen.period_name}s to be called on track."
        if check.status == "too_early"
        else "Not having stopped is no proof of an edge."
    )
    return f"{_describe_result(check)} A further loss of {distance} would reach the nearest limit. {caveat}"
