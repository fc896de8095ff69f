"""The wording of a library's statuses, which the Studies page and `pbo status` share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pbo_core.reporting.text import live_check
from pbo_core.reporting.text.formatting import format_amount
from pbo_core.storage.status_summary import StudyStatus, VerdictSummary
from pbo_core.utils.text import truncate_middle

if TYPE_CHECKING:  # `dataclass` would resolve a lazy import.
    from pbo_core.reporting.text.verdict_messages import Tone


@dataclass(frozen=True)
class StatusCard:
    name: str
    label: str
    tone: Tone
    facts: dict[str, str]
    """Formatted figures, by label."""
    verdict: str
    alerts: list[str]
    """The stop, the warnings, or why the study cannot be read."""


def _describe_verdict(verdict: VerdictSummary | None) -> str:
    if verdict is None:
        return "Verdict: not yet computed with these settings."
    answers = {
        "selection": "selection " + ("untested" if verdict.is_single_candidate else verdict.selection),
        "profit": "profit unproven" if verdict.profit == "unproven" else verdict.profit,
    }
    borderline_questions = verdict.borderline_questions
    labels = (answer + " (borderline)" * (question in borderline_questions) for question, answer in answers.items())
    return f"Verdict: {', '.join(labels)}."


def build_status_card(status: StudyStatus) -> StatusCard:
    name = truncate_middle(status.name, 80) + " (in a browser's library)" * status.is_in_browser_library
    if status.error:
        return StatusCard(name, "Cannot be read", "bad", {}, "", [f"Its status is unknown. {status.error}"])
    verdict_text = _describe_verdict(status.verdict)
    alerts = [warning.message for warning in status.warnings]
    if status.frozen is None:
        return StatusCard(name, "Not frozen", "open", {}, verdict_text, [])
    if (check := status.check) is None:
        label, facts = (
            live_check.append_warning_count("No results kept", len(alerts)),
            {"Frozen on": status.frozen.date[:10]},
        )
        return StatusCard(name, label, "warning" if alerts else "open", facts, verdict_text, alerts)
    facts = {
        "As of": live_check.format_as_of(check),
        live_check.SOURCE_LABELS[check.source]: format_amount(check.total, check.frozen.unit),
        "Distance to stop": "reached" if check.stopped else format_amount(check.distance_to_stop, check.frozen.unit),
    }
    if check.stopped:
        alerts.insert(0, live_check.describe_stop(check))
    label = live_check.append_warning_count(live_check.STATUS_LABELS[check.status], len(status.warnings))
    return StatusCard(name, label, live_check.get_status_tone(status), facts, verdict_text, alerts)


def _get_category(status: StudyStatus) -> str:
    if status.error:
        return "unreadable"
    if status.status == "stop":
        return "stopped"
    if status.warnings:
        return "with warnings"
    if status.check is None:
        return "frozen with no results" if status.frozen else "not frozen"
    category = live_check.STATUS_LABELS[status.check.status].lower()
    return f"{category} on the holdout" if status.check.source == "holdout" else category


def summarize_statuses(statuses: Sequence[StudyStatus]) -> str:
    """Return counts such as "1 stopped, 2 on track.", in the order of `statuses`."""
    return ", ".join(f"{count:,} {category}" for category, count in Counter(map(_get_category, statuses)).items()) + "."
