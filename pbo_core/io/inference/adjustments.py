"""The read options that apply both to a parsed table and to an existing `Returns`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import BUY_AND_HOLD, LOAD_OPTIONS, ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.inference.markets import pool_markets
from pbo_core.io.inference.risk_free import check_risk_free_ambiguity, convert_risk_free_column
from pbo_core.io.inference.trade_summaries import remove_holdout_trades
from pbo_core.io.parsing.names import find_index_by_name
from pbo_core.returns import Note, Returns
from pbo_core.utils.text import format_count, format_list, truncate_middle

_EXCESS_RETURNS_NOTE_CODE = "excess_returns"
_ANNUAL_RATE_KEY = "yearly_rate"
"""The key in `Series.attrs` of the annual rate from which a risk-free series was built."""


def assign_column_roles(
    names: Sequence[str], options: ReadOptions, notes: list[str], ignored_names: Collection[str] = ()
) -> tuple[Sequence[int], dict[str, int]]:
    """Return the candidates' column indices, and the index of 'benchmark' and 'risk_free' if they name a column.

    `exclude` may also list `ignored_names`: source columns that the layout has already dropped.
    """
    reference_columns = {
        role: find_index_by_name(name, names)
        for role, name in (("benchmark", options.benchmark), ("risk_free", options.risk_free))
        if isinstance(name, str)
    }
    excluded_columns = {
        find_index_by_name(name, names) for name in options.exclude if name in names or name not in ignored_names
    }
    if excluded_columns:
        notes.append(
            f"Left out {format_count(len(excluded_columns), 'column')}: "
            f"{format_list(names[column] for column in sorted(excluded_columns))}."
        )
    notes.extend(
        f"'{truncate_middle(names[column])}' is the {role.replace('_free', '-free rate')}, not a candidate."
        for role, column in reference_columns.items()
    )
    non_candidates, columns = excluded_columns | set(reference_columns.values()), range(len(names))
    candidate_columns = [column for column in columns if column not in non_candidates] if non_candidates else columns
    if not candidate_columns:
        raise InputError(
            f"No candidates remain among {format_count(len(names), 'column')}; expected at least one column of "
            "results that `exclude`, `benchmark` and `risk_free` do not name."
        )
    return candidate_columns, reference_columns


def resolve_date_slice(index: pd.Index, options: ReadOptions, notes: list[str], is_trade_list: bool = False) -> slice:
    """Return the slice of the sorted `index` from `options.start` to `options.end`, both inclusive.

    The note omits a trade list's row count, which would reveal the exit date of a trade in the holdout.
    """
    if options.start is None and options.end is None:
        return slice(0, len(index))
    bounds = f"`start` ({options.start or 'unset'}) and `end` ({options.end or 'unset'})"
    if not isinstance(index, pd.DatetimeIndex):
        raise InputError(f"The rows have no dates, which {bounds} require. Unset them, or add a date column.")
    dates = index.to_numpy().astype("datetime64[D]")
    start = 0 if options.start is None else int(dates.searchsorted(np.datetime64(options.start)))
    stop = len(dates) if options.end is None else int(dates.searchsorted(np.datetime64(options.end), side="right"))
    if stop <= start:
        raise InputError(
            f"No rows lie between {bounds}; expected a range that overlaps the data, from {dates[0]} to {dates[-1]}."
        )
    if stop - start < len(dates):
        kept_text = (
            format_count(stop - start, "row")
            if is_trade_list
            else f"{stop - start:,} of {format_count(len(dates), 'row')}"
        )
        notes.append(f"Kept {kept_text}, from {dates[start]} to {dates[stop - 1]}.")
    if is_holdout_empty(index, options):
        notes.append(Note(f"No data lies after {options.end}, so there is no holdout.", "nothing_held_back"))
    return slice(start, stop)


def is_holdout_empty(index: pd.Index, options: ReadOptions) -> bool:
    """Return whether `end` is set and the sorted `index` has no date after it."""
    return options.end is not None and index[-1].date() <= options.end


def finalize_returns(returns: Returns, options: ReadOptions) -> Returns:
    """Return `returns` with `capital`, an annual `risk_free` rate, `cash`, `not_cash` and `set_aside` applied."""
    if returns.row_count < min(2, returns.candidate_count):  # One row of one series is a day's live result.
        raise InputError(
            f"The data gives {format_count(returns.row_count, 'row')} of results; expected at least two periods."
        )
    if options.capital is not None:
        returns = replace(returns, capital=options.capital)
    rate = options.risk_free
    if rate is None and returns.risk_free is not None:
        rate = returns.risk_free.attrs.get(_ANNUAL_RATE_KEY)  # The frequency or capital may have changed.
    if isinstance(rate, float):
        returns = replace(returns, risk_free=_build_risk_free_series(rate, returns) if rate else None)
    if isinstance(options.risk_free, float) and options.risk_free:
        returns = replace(
            returns, notes=(*returns.notes, f"The risk-free rate is {100 * options.risk_free:g}% a year.")
        )
    if options.risk_free == 0 and not has_stated_rate(returns):
        note = Note("The risk-free rate is 0, so the results are taken as excess returns.", _EXCESS_RETURNS_NOTE_CODE)
        returns = replace(returns, notes=(*returns.notes, note))
    if options.capital is not None and returns.unit == "pnl":
        returns = replace(returns, notes=(*returns.notes, f"The capital is {options.capital:,.10g}."))
    if options.cash or options.not_cash:
        returns = _apply_cash_overrides(returns, options)
    return _drop_inactive_and_duplicates(returns) if options.set_aside else returns


def has_stated_rate(returns: Returns) -> bool:
    """Return whether `returns` has a risk-free rate, or was read with a `risk_free` of 0."""
    return returns.risk_free is not None or bool(returns.get_notes_by_code(_EXCESS_RETURNS_NOTE_CODE))


def apply_read_options(returns: Returns, options: ReadOptions) -> Returns:
    """Return an existing `Returns` with further options applied. Options that affect parsing raise `InputError`."""
    changed_options = {
        name: value
        for name, value in options.explicit_values.items()
        if value != ReadOptions.model_fields[name].default and not (name == "kind" and value == returns.unit)
    }
    if not changed_options:
        return returns
    if parsing_options := [
        name for name in ("kind", "missing", "level_restart", *LOAD_OPTIONS) if name in changed_options
    ]:
        option_names = format_list(f"`{name}`" for name in parsing_options)
        raise InputError(
            f"The data has been read already, so {option_names} cannot change it "
            f"(received {format_list(changed_options[name] for name in parsing_options)}). Unset {option_names}."
        )
    notes = list(returns.notes)
    references = {"benchmark": returns.benchmark, "risk_free": returns.risk_free}
    # An option that names the current reference series is already satisfied, and is not looked up among the columns.
    cleared_options = {
        role: None
        for role, series in references.items()
        if series is not None and series.name == getattr(options, role)
    }
    if returns.buy_and_hold is not None and (options.benchmark or "").replace("-", "_") == BUY_AND_HOLD:
        references["benchmark"], cleared_options["benchmark"] = returns.buy_and_hold, None
        notes.append("The benchmark is buy-and-hold: the swept prices' own return.")
    options = options.with_changes(**cleared_options)
    candidate_columns, reference_columns = assign_column_roles(returns.names, options, notes)
    rows = resolve_date_slice(returns.index, options, notes, bool(returns.get_notes_by_code("trade_count")))
    for role, column in reference_columns.items():
        references[role] = pd.Series(returns.values[:, column], returns.index, name=returns.names[column], copy=True)
    if "risk_free" in reference_columns and (rates := references["risk_free"]) is not None:
        references["risk_free"] = _interpret_risk_free_column(returns, rates, options)
    if rows != slice(0, returns.row_count):
        notes = [note for note in notes if note not in returns.get_notes_by_code("reconciled")]
    if options.periods_per_year is not None:
        notes = [note for note in notes if note not in returns.get_notes_by_code("no_dates")]
    adjusted_returns = replace(
        returns if len(candidate_columns) == returns.candidate_count else returns.select_candidates(candidate_columns),
        benchmark=references["benchmark"],
        risk_free=references["risk_free"],
        periods_per_year=options.periods_per_year or returns.periods_per_year,
        notes=tuple(dict.fromkeys(notes)),
        provenance=replace(
            returns.provenance,
            is_holdout_empty=returns.provenance.is_holdout_empty or is_holdout_empty(returns.index, options),
        ),
    )
    if rows.stop < returns.row_count:
        adjusted_returns = remove_holdout_trades(adjusted_returns, options)
    return finalize_returns(pool_markets(adjusted_returns.slice_rows(rows), options), options)


def _build_risk_free_series(annual_rate: float, returns: Returns) -> pd.Series:
    """Return the constant per-period result that compounds to `annual_rate`, in the unit of `returns`."""
    period_result = (1 + annual_rate) ** (1 / returns.periods_per_year) - 1
    if returns.unit == "pnl":
        if returns.capital is None:
            raise InputError(
                f"`risk_free` is {annual_rate:g} and the results are in money, which requires the capital that "
                "earns the rate. Set `capital`."
            )
        period_result *= returns.capital
    series = pd.Series(period_result, index=returns.index, name=f"{100 * annual_rate:g}% a year")
    series.attrs[_ANNUAL_RATE_KEY] = annual_rate
    return series


def _interpret_risk_free_column(returns: Returns, series: pd.Series, options: ReadOptions) -> pd.Series:
    """Return a column of an existing matrix as risk-free results, converted if `risk_free_kind` is set."""
    values, name, periods_per_year = series.to_numpy(), str(series.name), returns.periods_per_year
    if options.risk_free_kind is None:
        check_risk_free_ambiguity(values, values, name, periods_per_year, returns.unit)
        return series
    capital = options.capital or returns.capital
    results = convert_risk_free_column(values, name, options.risk_free_kind, periods_per_year, returns.unit, capital)
    return pd.Series(results, series.index, name=name)


def _apply_cash_overrides(returns: Returns, options: ReadOptions) -> Returns:
    """Return `returns` with the candidates in `cash` and `not_cash` recorded in `is_cash`."""
    cash_names, non_cash_names = (
        [returns.names[find_index_by_name(name, returns.names)] for name in names if name not in options.exclude]
        for names in (options.cash, options.not_cash)
    )
    if conflicting_names := sorted({*cash_names} & {*non_cash_names}):
        raise InputError(
            f"`cash` and `not_cash` both list {format_list(conflicting_names)}; a candidate cannot be both cash and "
            "not cash. Remove it from one of them."
        )
    declarations = {"cash": cash_names, "strategies, not cash": non_cash_names}
    notes = [f"Declared to be {label}: {format_list(names)}." for label, names in declarations.items() if names]
    return replace(
        returns,
        is_cash={**returns.is_cash, **dict.fromkeys(cash_names, True), **dict.fromkeys(non_cash_names, False)},
        notes=(*returns.notes, *notes),
    )


def _drop_inactive_and_duplicates(returns: Returns) -> Returns:
    """Return `returns` without the candidates that never trade or that duplicate an earlier one."""
    is_inactive, is_dropped = returns.inactive_mask, returns.inactive_mask | returns.duplicate_mask
    if is_inactive.all():
        raise InputError(
            f"`set_aside` would remove every candidate ({returns.candidate_count:,}), because none ever trades; "
            "expected at least one non-zero result. Check the export."
        )
    if not is_dropped.any():
        return returns
    note = (
        f"Set aside {format_count(is_inactive.sum(), 'flat candidate')} and "
        f"{format_count((is_dropped & ~is_inactive).sum(), 'duplicate')}: "
        f"{format_list(returns.names[column] for column in np.flatnonzero(is_dropped))}."
    )
    return replace(returns.select_candidates(np.flatnonzero(~is_dropped)), notes=(*returns.notes, note))
