"""Number formats shared by the dashboard, the report and the command line."""

import math

lazy from pbo_core.returns import Unit

MISSING_VALUE_TEXT = "n/a"


def format_percent(fraction: float | None, digits: int = 1) -> str:
    """Return `fraction` as a percentage. A value inside (0, 1) that would round to 0% or 100% is shown as a bound."""
    if fraction is None or not abs(fraction) < 1e4:
        return MISSING_VALUE_TEXT if fraction is None else f"{format_number(100 * fraction)}%"
    resolution = 10**-digits
    if 0 < fraction * 100 < resolution / 2:
        return f"<{resolution:g}%"
    if 100 - resolution / 2 <= fraction * 100 < 100:
        return f">{100 - resolution:g}%"
    return f"{round(100 * fraction, digits):z,g}%".replace("-", "−")


def format_number(value: float | None, digits: int = 2) -> str:
    """Return `value` with `digits` decimals, with none from 1,000, and in scientific notation from 1e12."""
    if value is None or math.isnan(value):
        return MISSING_VALUE_TEXT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:.2e}" if abs(value) >= 1e12 else f"{value:z,.{0 if abs(value) >= 1000 else digits}f}"
    return text.replace("-", "−")


def format_interval(low: float, high: float) -> str:
    return f"{format_number(low)} to {format_number(high)}"


def format_significant_digits(value: float, digits: int = 3) -> str:
    """Return `value` with at least `digits` significant digits, for numbers whose scale depends on the data."""
    if not value or not math.isfinite(value):
        return format_number(value, 0)
    return format_number(value, min(12, max(0, digits - 1 - math.floor(math.log10(abs(value))))))


def format_money(amount: float) -> str:
    """Return `amount` with two decimals, or with four significant digits below 1 (as for a cryptocurrency)."""
    return f"{amount:z,.2f}".replace("-", "−") if 1 <= abs(amount) < 1e12 else format_significant_digits(amount, 4)


def format_byte_size(byte_count: int) -> str:
    exponent = min(int(math.log10(max(byte_count, 1000)) // 3), 3)
    return f"{format_significant_digits(byte_count / 1000**exponent, 2)} {('kB', 'MB', 'GB')[exponent - 1]}"


def format_p_value(p_value: float | None) -> str:
    return MISSING_VALUE_TEXT if p_value is None else "<0.001" if p_value < 0.0009 else f"{p_value:.3f}"


def format_p_value_clause(p_value: float | None) -> str:
    """Return text such as "p = 0.031" or "p < 0.001"."""
    return f"p = {format_p_value(p_value)}".replace("= <", "< ")


def _format_ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def format_rank(rank: float, count: int) -> str:
    """Return `rank`, in which 1 is the worst of `count`, as a position from the best, such as "3rd of 50"."""
    position = count + 1 - rank
    if position % 1:
        return f"between {_format_ordinal(int(position))} and {_format_ordinal(int(position) + 1)} of {count:,}"
    label = "first" if position == 1 else "last" if position == count else _format_ordinal(int(position))
    return f"{label} of {count:,}"


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_amount(value: float, unit: Unit, digits: int = 1) -> str:
    """Return `value` as a percentage if `unit` is "return", else as an amount of money."""
    return format_percent(value, digits) if unit == "return" else format_significant_digits(value)
