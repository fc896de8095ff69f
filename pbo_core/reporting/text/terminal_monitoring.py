"""Text of a live check and of a library's statuses, for the command line. Click removes the colors from a pipe."""

from collections.abc import Sequence

import click

from pbo_core.monitoring.live_warnings import describe_skipped_rows
from pbo_core.reporting.text import live_check
from pbo_core.reporting.text.library_status import build_status_card, summarize_statuses
from pbo_core.reporting.text.terminal_layout import escape_nonprintable, wrap_text
from pbo_core.storage.status_summary import StudyStatus
lazy from pbo_core.monitoring.check import LiveCheckResult

_TONE_COLORS = {"good": "green", "warning": "yellow", "bad": "red"}


def _style_label(label: str, tone: str) -> str:
    return click.style(label, _TONE_COLORS[tone], bold=True) if tone in _TONE_COLORS else label


def format_live_check(check: LiveCheckResult) -> str:
    label = _style_label(live_check.format_status_label(check), live_check.get_status_tone(check))
    lines = [
        f"{live_check.format_question(check)}  {label}",
        wrap_text(live_check.describe_check(check), "  "),
        *(wrap_text(warning.message, "  Warning: ") for warning in check.warnings),
        wrap_text(check.reading or describe_skipped_rows(check.skipped_rows), "  "),
    ]
    return "\n".join(filter(None, lines))


def _format_study_status(status: StudyStatus) -> str:
    card = build_status_card(status)
    identifier = f" [{status.id}]" if status.id else ""
    facts = " ".join(f"{label}: {value}." for label, value in card.facts.items())
    lines = [
        f"{_style_label(card.label, card.tone)}: {escape_nonprintable(card.name + identifier)}",
        wrap_text(facts, "  "),
        *(wrap_text(alert, "  - ") for alert in card.alerts),
        wrap_text(card.verdict, "  "),
    ]
    return "\n".join(filter(None, lines))


def format_library_status(statuses: Sequence[StudyStatus]) -> str:
    """Return the counts by status, and then a paragraph on each of the non-empty `statuses`."""
    return "\n\n".join([summarize_statuses(statuses), *map(_format_study_status, statuses)])
