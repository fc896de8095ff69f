"""Functions that read a risk-free rate from a separate source and align it with the candidates' rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.io.benchmark import MAX_CLOSURE_DAYS, find_series_column, get_series_name
from pbo_core.io.inference.frequency import infer_periods_per_year, to_epoch_days
from pbo_core.io.inference.risk_free import (
    convert_to_annual_rates,
    convert_to_period_interest,
    format_risk_free_note,
    infer_risk_free_kind,
)
from pbo_core.io.loader import load_table
from pbo_core.io.sources.files import Source
from pbo_core.returns import Returns, format_row_label
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_count


def read_with_risk_free(
    read_candidates: Callable[[ReadOptions], Returns], source: Source | None, options: ReadOptions
) -> Returns:
    """Return the result of `read_candidates` with the rates in `source`, a file or Series, attached if it is set."""
    if source is None:
        return read_candidates(options)
    returns = read_candidates(options.with_changes(risk_free=None))
    try:
        return _attach_rates(returns, source, options)
    except AmbiguousInputError:
        raise
    except InputError as error:
        raise InputError(f"The risk-free rate: {error}") from None


def _attach_rates(returns: Returns, source: Source, options: ReadOptions) -> Returns:
    table = load_table(source, options.select_fields(("date_order", "decimal")), include_all_columns=True)
    column = find_series_column(table)
    heading = table.names[column]
    table.validate_columns((heading,))
    name = get_series_name(source, heading, "the risk-free series")
    has_value = np.isfinite(table.values[:, column])  # A yield is empty on holidays.
    values, index = table.values[has_value, column], table.index[has_value]
    if not len(values):
        raise InputError(f"Column '{heading}' is empty; expected a rate for each date.")
    is_dated = returns.is_dated and isinstance(index, pd.DatetimeIndex)
    periods_per_year = returns.periods_per_year
    if is_dated and (own_frequency := infer_periods_per_year(index)) != infer_periods_per_year(returns.index):
        periods_per_year = own_frequency
    kind = options.risk_free_kind or infer_risk_free_kind(
        values, name, periods_per_year, has_percent_signs=heading in table.percent_cell_columns
    )
    rates = convert_to_annual_rates(values, kind, periods_per_year)
    if is_dated:
        rates = _align_rates(rates, pd.DatetimeIndex(index), returns)
    elif len(table.index) == len(rates) == returns.row_count + (kind == "price"):
        rates = rates[-returns.row_count :]
    else:
        raise InputError(
            f"`risk_free` has {format_count(len(rates), 'value')} for the candidates' "
            f"{format_count(returns.row_count, 'row')}; expected one per row. Give both the same rows, or both dates."
        )
    interest = convert_to_period_interest(rates, name, returns.periods_per_year, returns.unit, returns.capital)
    return replace(
        returns,
        risk_free=pd.Series(interest, returns.index, name=name),
        notes=(*returns.notes, format_risk_free_note(name, kind)),
    )


def _align_rates(rates: FloatArray, dates: pd.DatetimeIndex, returns: Returns) -> FloatArray:
    """Return the latest rate at each row of `returns`. Raise `InputError` if a row has no rate near its date."""
    rate_days, row_days = np.floor(to_epoch_days(dates)), np.floor(to_epoch_days(pd.DatetimeIndex(returns.index)))
    positions = np.maximum(rate_days.searchsorted(row_days, "right") - 1, 0)
    max_age = max(MAX_CLOSURE_DAYS, 1.8 * float(np.median(np.diff(rate_days))) if len(rates) > 1 else 0)
    if (is_uncovered := np.abs(row_days - rate_days[positions]) > max_age).any():
        raise InputError(
            f"`risk_free` runs from {format_row_label(dates, 0)} to {format_row_label(dates, -1)}, and has no rate "
            f"for {returns.format_periods(int(is_uncovered.sum()))} of the candidates, such as "
            f"{returns.get_row_label(int(is_uncovered.argmax()))}. "
            "Give rates that cover their dates, or set `start` and `end`."
        )
    return np.asarray(rates[positions])
