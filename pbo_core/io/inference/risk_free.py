"""Interpretation of a risk-free series, which may hold returns, annual yields or a bill fund's price."""

from typing import get_args

import numpy as np
import pandas as pd

from pbo_core.config.settings import RiskFreeKind
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.returns import Unit
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import truncate_middle

RISK_FREE_LABELS: dict[RiskFreeKind, str] = {
    "annual_percent": "a yearly rate in percent",
    "annual_fraction": "a yearly rate as a fraction",
    "period_return": "the return of each period",
    "period_percent": "the return of each period in percent",
    "price": "the price of a bill fund",
}
_MAX_UNASKED_RATE = 0.15
_MIN_ANNUAL_RATE, _MAX_ANNUAL_RATE = -0.05, 2.0
"""The range of the mean annual rate within which a kind is offered as a choice."""
_MAX_YIELD_PERCENT = 50
_MAX_HOLIDAY_ROWS = 7


def is_bill_fund_price(values: FloatArray) -> bool:
    """Return whether `values` are too large for a yield in percent, or grow from 1 or 10 without ever falling."""
    prices = values[~np.isnan(values)]
    if len(prices) < 3:
        return False
    steps = np.diff(prices)
    is_index = np.isclose(prices[0], [1, 10], rtol=1e-3).any() and (steps >= 0).all() and (steps > 0).mean() > 0.5
    return bool(prices.min() > _MAX_YIELD_PERCENT or is_index)


def convert_to_annual_rates(values: FloatArray, kind: RiskFreeKind, periods_per_year: float) -> FloatArray:
    """Return the annual rate, as a fraction, in each row. A price's first row takes the rate of its second."""
    with np.errstate(all="ignore"):
        if kind == "price":
            return pd.Series(values).ffill().pct_change().bfill().add(1).to_numpy() ** periods_per_year - 1
        fractions = values / 100 if kind.endswith("percent") else values
        return fractions if kind.startswith("annual") else (1 + fractions) ** periods_per_year - 1


def convert_to_period_interest(
    annual_rates: FloatArray, name: str, periods_per_year: float, unit: Unit, capital: float | None
) -> FloatArray:
    """Return the result in `unit` that compounds to each of `annual_rates`."""
    if (np.abs(annual_rates) > 10).any() or (annual_rates <= -1).any():
        raise InputError(
            f"The `risk_free` series '{truncate_middle(name)}' gives yearly rates from "
            f"{100 * np.nanmin(annual_rates):.3g}% to {100 * np.nanmax(annual_rates):.3g}%; expected -100% to 1,000%. "
            "Check `risk_free_kind` and the values."
        )
    if unit == "pnl" and capital is None:
        raise InputError(
            f"`risk_free` is '{truncate_middle(name)}' and the results are in money, which requires the capital that "
            "earns the rate. Set `capital`."
        )
    return ((1 + annual_rates) ** (1 / periods_per_year) - 1) * (capital if capital and unit == "pnl" else 1)


def check_risk_free_ambiguity(
    values: FloatArray, period_results: FloatArray, name: str, periods_per_year: float, unit: Unit
) -> None:
    """Raise `AmbiguousInputError` if `values`, which are `period_results` by default, may be annual yields."""
    if unit == "pnl":
        magnitude = float(np.nanmax(np.abs(values)))
        is_ambiguous, reason = (
            0 < magnitude < _MAX_YIELD_PERCENT,
            "may hold interest in money, or (with `capital`) a rate",
        )
    else:
        annual_rate = float(np.nanmean(period_results)) * periods_per_year
        is_ambiguous = abs(annual_rate) > _MAX_UNASKED_RATE or "yield" in name.lower()
        reason = f"would pay {annual_rate:,.0%} a year as returns or a price, but it may hold a yearly yield"
    if is_ambiguous:
        raise _build_ambiguity_error(values, name, periods_per_year, unit, reason)


def _build_ambiguity_error(
    values: FloatArray, name: str, periods_per_year: float, unit: Unit, reason: str
) -> AmbiguousInputError:
    """Return the question about `risk_free_kind`, with a choice for each kind that gives a plausible rate."""
    choices = []
    for kind in get_args(RiskFreeKind):
        mean_rate = float(np.nanmean(convert_to_annual_rates(values, kind, periods_per_year)))
        if unit == "pnl" and kind == "period_return":
            choices.append(ReadOptionChoice(kind, "the interest of each period, in money"))
        elif _MIN_ANNUAL_RATE < mean_rate < _MAX_ANNUAL_RATE and (kind != "price" or _is_accruing(values)):
            choices.append(ReadOptionChoice(kind, RISK_FREE_LABELS[kind], f"averages {mean_rate:.2%} a year"))
    question = f"The `risk_free` series '{truncate_middle(name)}' {reason}."
    return AmbiguousInputError(question, "risk_free_kind", choices)


def infer_risk_free_kind(
    values: FloatArray,
    name: str,
    periods_per_year: float,
    *,
    has_percent_signs: bool,
    is_beside_percentages: bool = False,
) -> RiskFreeKind:
    """Return the kind of a series from a separate source. Raise `AmbiguousInputError` if several are plausible.

    `is_beside_percentages` states that the source's other columns are in percent.
    """
    period_kind: RiskFreeKind = "period_percent" if has_percent_signs or is_beside_percentages else "period_return"
    kind = "price" if is_bill_fund_price(values) else period_kind
    period_returns = convert_to_annual_rates(values, kind, periods_per_year=1)
    check_risk_free_ambiguity(values, period_returns, name, periods_per_year, "return")
    is_plausible_fraction = 0 < abs(np.nanmean(values)) * periods_per_year <= _MAX_UNASKED_RATE
    if is_beside_percentages and is_plausible_fraction and not has_percent_signs:
        reason = "is beside factors in percent, but it may hold fractions"
        raise _build_ambiguity_error(values, name, periods_per_year, "return", reason)
    return kind


def convert_risk_free_column(
    values: FloatArray, name: str, kind: RiskFreeKind, periods_per_year: float, unit: Unit, capital: float | None
) -> FloatArray:
    """Return a column among the candidates as per-period results in `unit`. A yield is carried over holidays."""
    if kind == "period_return" or (kind == "period_percent" and unit == "return"):
        return values / 100 if kind == "period_percent" else values
    rates = pd.Series(convert_to_annual_rates(values, kind, periods_per_year))
    filled_rates = rates.ffill(limit=_MAX_HOLIDAY_ROWS).bfill(limit=_MAX_HOLIDAY_ROWS)
    return convert_to_period_interest(np.asarray(filled_rates), name, periods_per_year, unit, capital)


def _is_accruing(values: FloatArray) -> bool:
    """Return whether `values` rise at least twice as often as they fall, as the price of a bill fund does."""
    steps = np.diff(values)
    return bool((steps > 0).sum() > 2 * (steps < 0).sum())


def format_risk_free_note(name: str, kind: RiskFreeKind) -> str:
    return f"Read the risk-free series '{truncate_middle(name)}' as {RISK_FREE_LABELS[kind]}."
