"""The current date."""

from datetime import UTC, date, datetime


def get_utc_today() -> date:
    return datetime.now(UTC).date()
