"""The age of a study's history on the date of its report. No result depends on that date."""

from datetime import date

from pbo_core.reporting.text.formatting import format_number
from pbo_core.returns import Returns
from pbo_core.utils.text import format_count

_DAYS_PER_YEAR = 365.25
_MAX_RECENT_YEARS = 0.5


def describe_history_age(returns: Returns, today: date) -> str:
    """Return how long before `today` the history ends, or "" if it is recent or undated.

    Two periods also count as recent, because a row may be dated at the start of its period.
    """
    if not returns.is_dated:
        return ""
    years = (today - returns.index[-1].date()).days / _DAYS_PER_YEAR
    if years <= max(_MAX_RECENT_YEARS, 2 / returns.periods_per_year):
        return ""
    age = f"{format_number(years, 1)} years" if years >= 2 else format_count(round(12 * years), "month")
    return f"The backtest ends {age} before this report, and shows nothing of the time since."
