"""The label, unit, direction and number format of each performance metric."""

from dataclasses import dataclass
from typing import Literal

from pbo_core.engine.objectives import has_percentage_metrics
from pbo_core.reporting.text.formatting import (
    MISSING_VALUE_TEXT,
    format_number,
    format_percent,
    format_significant_digits,
)
from pbo_core.returns import Returns


@dataclass(frozen=True)
class MetricDefinition:
    label: str
    """The metric's name, capitalized for use inside a sentence."""
    scale: Literal["annualized", "ratio", "per_period", "of_capital", "unknown"]
    is_lower_better: bool = False


METRIC_DEFINITIONS = {
    "sharpe": MetricDefinition("Sharpe", "annualized"),
    "sortino": MetricDefinition("Sortino", "annualized"),
    "calmar": MetricDefinition("Calmar", "annualized"),
    "information_ratio": MetricDefinition("information ratio", "annualized"),
    "profit_factor": MetricDefinition("profit factor", "ratio"),
    "mean": MetricDefinition("mean", "per_period"),
    "excess": MetricDefinition("mean excess", "per_period"),
    "turnover": MetricDefinition("turnover", "per_period", is_lower_better=True),
    "cagr": MetricDefinition("CAGR", "of_capital"),
    "max_drawdown": MetricDefinition("maximum drawdown", "of_capital", is_lower_better=True),
}
_CUSTOM_OBJECTIVE = MetricDefinition("score", "unknown")


def _get_definition(metric: object) -> MetricDefinition:
    """Return the definition of `metric`, which is a metric name or a user-defined objective function."""
    return METRIC_DEFINITIONS[metric] if isinstance(metric, str) else _CUSTOM_OBJECTIVE


def get_metric_label(metric: object) -> str:
    return _get_definition(metric).label


def is_lower_better(metric: object) -> bool:
    return _get_definition(metric).is_lower_better


def is_percentage(metric: object, returns: Returns) -> bool:
    """Return whether `metric` is displayed as a percentage, which depends on the unit of `returns`."""
    scale = _get_definition(metric).scale
    return (
        returns.unit == "return" if scale == "per_period" else scale == "of_capital" and has_percentage_metrics(returns)
    )


def format_unit_suffix(metric: object, returns: Returns) -> str:
    """Return the parenthesized unit that follows the label of `metric`, or "" if it has no unit."""
    unit = "%" if is_percentage(metric, returns) else "money"
    suffixes = {
        "per_period": f" ({unit} a {returns.period_name})",
        "of_capital": f" ({unit})",
        "annualized": " (annualised)",
    }
    return suffixes.get(_get_definition(metric).scale, "")


def format_metric_value(value: float | None, metric: object, returns: Returns) -> str:
    if value is None:
        return MISSING_VALUE_TEXT
    scale = _get_definition(metric).scale
    if is_percentage(metric, returns):
        return f"{format_significant_digits(100 * value)}%" if scale == "per_period" else format_percent(value)
    return format_number(value) if scale in ("annualized", "ratio") else format_significant_digits(value)
