"""The table of the freezes, holdout openings and stops in an audit log."""

from collections.abc import Iterator

from pbo_core.monitoring.check import run_live_check
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.monitoring.live_results import LiveResults
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text import live_check
from pbo_core.reporting.text.formatting import format_amount, format_number
from pbo_core.study.study import Study
from pbo_core.utils.trial_labels import shorten_standalone_name


def _iterate_events(frozen: FrozenDecision, live_results: LiveResults) -> Iterator[tuple[str, str, str]]:
    """Yield the name, date and details of each event of one decision."""
    details = f"{shorten_standalone_name(frozen.name, 40)}, with a forecast Sharpe of {format_number(frozen.sharpe)}"
    if frozen.max_drawdown is not None:
        details += f" and a maximum drawdown of {format_amount(frozen.max_drawdown, frozen.unit)}"
    yield "Frozen", frozen.date, f"{details}."
    if live_results.holdout_opened_at:
        yield "Holdout opened", live_results.holdout_opened_at, f"The data after {frozen.history_ends}."
    if live_results.cleared_at:
        yield "Results cleared", live_results.cleared_at[:16].replace("T", " "), ""
    if live_results.values and (check := run_live_check(frozen, live_results)).stopped:
        yield "Stopped", check.stopped, f"{live_check.SOURCE_LABELS[check.source]}. {live_check.describe_stop(check)}"


def build_decision_log_table(study: Study) -> DisplayTable:
    """Return the events of every study that shares the audit log of `study`, by decision, oldest first."""
    rows = [
        (event, date, "This study" if study_id == study.id else f"Another, in round {frozen.round}", details)
        for study_id, frozen, live_results in study.ledger.list_decisions()
        for event, date, details in _iterate_events(frozen, live_results)
    ]
    note = "Times are in UTC. A stop has the date of the result that reached the limit."
    return DisplayTable(("Event", "When", "Study", "Details"), rows, "llll", note)
