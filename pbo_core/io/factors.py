"""Functions that read known factors from columns, files or in-memory data, and align them with the candidates' rows."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, ValueKind
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.benchmark import (
    align_series,
    find_row_ranges,
    get_series_name,
    interpret_series,
    translate_series_errors,
)
from pbo_core.io.inference.adjustments import has_stated_rate
from pbo_core.io.inference.frequency import infer_periods_per_year
from pbo_core.io.inference.risk_free import convert_risk_free_column, format_risk_free_note, infer_risk_free_kind
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.headings import normalize_heading
from pbo_core.io.prices import find_close_column
from pbo_core.io.sources.files import Source, Upload
from pbo_core.returns import Note, Returns
from pbo_core.utils.text import format_count, format_list, truncate_middle

RISK_FREE_HEADING = "RF"
RISK_FREE_NOTE_CODE = "factor_risk_free"
_FRENCH_HEADINGS = frozenset(
    map(normalize_heading, ("Mkt-RF", "SMB", "HML", "RMW", "CMA", "Mom", "UMD", "WML", "ST_Rev", "LT_Rev"))
)
"""The factors in Kenneth French's data library, which publishes them in percent."""
_MAX_FRACTION_VOLATILITY = 1.0
"""Annualized. French's factors have 0.03 to 0.4 as fractions, and 100 times that in percent."""


def get_source_name(source: object) -> str | None:
    """Return the name under which `ReadOptions.factors` lists `source`, or None for in-memory data."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    return source.name if isinstance(source, Upload) else None


def split_factor_sources(factors: Any) -> tuple[tuple[str, ...], tuple[Source, ...]]:
    """Return the file and column names in the keyword `factors`, and its files and in-memory data.

    A string is a file if it has a suffix and exists, and otherwise a column name.
    """
    items: Sequence[Any] = factors if isinstance(factors, list | tuple) else [] if factors is None else [factors]
    sources = (item for item in items if not isinstance(item, str) or _is_existing_file(item))
    return tuple(filter(None, map(get_source_name, items))), tuple(sources)


def is_rate_heading(heading: str) -> bool:
    return normalize_heading(heading) == normalize_heading(RISK_FREE_HEADING)


def has_rate_column(source: Source, options: ReadOptions) -> bool:
    """Return whether a separate source of factors includes the risk-free rate."""
    return any(map(is_rate_heading, _load_factor_table(source, options).names))


def _load_factor_table(source: Source, options: ReadOptions) -> ParsedTable:
    return load_table(source, options.select_fields(("date_order", "decimal")), include_all_columns=True)


def _is_existing_file(name: str) -> bool:
    return bool(Path(name).suffix) and Path(name).expanduser().is_file()


def attach_factors(returns: Returns, sources: Sequence[Source], options: ReadOptions) -> Returns:
    """Return `returns` with the series in `sources`, and the columns that `options.factors` names, as its factors."""
    source_names = set(map(get_source_name, sources))
    column_names = [name for name in options.factors if name not in source_names]
    if not (sources or column_names):
        return returns
    returns, factors = _extract_columns(returns, column_names)
    separate_factors: list[Returns] = []
    with translate_series_errors("The factors", "factors_kind"):
        tables = [_load_factor_table(source, options) for source in sources]
        for source, table in zip(sources, tables, strict=True):
            previous_count = len(factors) + len(separate_factors)
            separate_factors.extend(_iterate_factors(source, table, returns, options, previous_count))
    _check_coverage_ambiguity(returns, separate_factors, options)
    for factor in separate_factors:
        returns, series = align_series(returns, factor, options, "factors", "the factor file")
        factors.append(series)
    rate_tables = [table for table in tables if any(map(is_rate_heading, table.names))]
    if rate_tables and not has_stated_rate(returns):
        returns = _attach_rate_column(returns, rate_tables[0], options)
    names = pd.Index([series.name for series in factors])
    if names.has_duplicates:
        raise InputError(
            f"`factors` has more than one series named {format_list(names[names.duplicated()].unique())}; expected "
            "distinct names. Give each factor once: a five-factor file already holds the three factors."
        )
    # A series of prices has no result for its first row, so a later factor can shorten `returns`.
    frame = pd.DataFrame({series.name: series.iloc[-returns.row_count :] for series in factors})
    names_by_interpretation = defaultdict(list)
    for factor in separate_factors:
        names_by_interpretation[factor.interpretation].append(factor.names[0])
    notes = [f"Factors {format_list(names, 8)}: {text}." for text, names in names_by_interpretation.items()]
    return replace(returns, factors=frame, notes=tuple(dict.fromkeys((*returns.notes, *notes))))


def _extract_columns(returns: Returns, names: Sequence[str]) -> tuple[Returns, list[pd.Series]]:
    """Return `returns` without the candidates in `names`, and their results. A name may already be a factor."""
    factors = []
    for name in names:
        if name in returns.names:
            factors.append(pd.Series(returns.values[:, returns.names.index(name)], returns.index, name=name, copy=True))
        elif returns.factors is not None and name in returns.factors:
            factors.append(returns.factors[name])
        else:
            raise InputError(
                f"`factors` names '{truncate_middle(name)}', which is neither a file that was found nor a candidate's "
                f"column ({format_list(returns.names)}). Check the name, or give the file too."
            )
    remaining_columns = [column for column, name in enumerate(returns.names) if name not in names]
    if not remaining_columns:
        raise InputError(f"`factors` names every column ({format_list(names)}); expected at least one candidate.")
    if len(remaining_columns) < returns.candidate_count:
        returns = returns.select_candidates(remaining_columns)
    return returns, factors


def _find_factor_columns(table: ParsedTable) -> list[int]:
    """Return the close of price bars, or else every column but the risk-free rate."""
    if {"high", "low"} <= {*map(normalize_heading, table.names)}:
        return [find_close_column(table)]
    if columns := [column for column, name in enumerate(table.names) if not is_rate_heading(name)]:
        return columns
    raise InputError(f"The table has only {format_list(table.names)}; expected a factor. Give it as `risk_free`.")


def _iterate_factors(
    source: Source, table: ParsedTable, returns: Returns, options: ReadOptions, previous_count: int
) -> Iterator[Returns]:
    """Yield each factor in `table`, which was loaded from `source`, on its own rows."""
    columns = _find_factor_columns(table)
    for number, column in enumerate(columns, previous_count + 1):
        name = table.names[column]
        if len(columns) == 1 or get_source_name(source) is None:
            name = get_series_name(source, name, f"factor {number}")
        yield interpret_series(table, column, name, resolve_factor_kind(table, column, options), returns)


def _attach_rate_column(returns: Returns, table: ParsedTable, options: ReadOptions) -> Returns:
    """Return `returns` with the RF column of a table of factors as its risk-free rate."""
    heading = next(filter(is_rate_heading, table.names))
    with translate_series_errors("The factors", "risk_free_kind"):
        table.validate_columns((heading,))
        values = table.values[:, table.names.index(heading)]
        periods_per_year = infer_periods_per_year(table.index) if returns.is_dated else returns.periods_per_year
        kind = options.risk_free_kind or infer_risk_free_kind(
            values,
            RISK_FREE_HEADING,
            periods_per_year,
            has_percent_signs=heading in table.percent_cell_columns,
            is_beside_percentages=any(
                resolve_factor_kind(table, column, options) == "percent" for column in _find_factor_columns(table)
            ),
        )
        rates = convert_risk_free_column(values, RISK_FREE_HEADING, kind, periods_per_year, "return", None)
        rate_table = ParsedTable(rates[:, None], (RISK_FREE_HEADING,), table.index)
        series = interpret_series(rate_table, 0, RISK_FREE_HEADING, "return", returns)
    returns, interest = align_series(returns, series, options, "factors", "the factor file")
    note = Note(
        f"The factors' {RISK_FREE_HEADING} column is the risk-free rate. If the candidates already are excess "
        "or self-financing returns, set `risk_free` to 0.",
        RISK_FREE_NOTE_CODE,
    )
    notes = (*returns.notes, note, format_risk_free_note(RISK_FREE_HEADING, kind))
    return replace(returns, risk_free=interest, notes=notes)


def resolve_factor_kind(table: ParsedTable, column: int, options: ReadOptions) -> ValueKind | None:
    """Return percent or return for one of French's factors, and otherwise `factors_kind`, which is None to infer it."""
    values = pd.Series(table.values[:, column]).dropna()
    is_french = normalize_heading(table.names[column]) in _FRENCH_HEADINGS and values.min() < 0 < values.max()
    if not is_french or options.factors_kind not in (None, "return", "percent", "equity"):
        return options.factors_kind
    volatility = values.std() * np.sqrt(infer_periods_per_year(table.index))
    return "percent" if volatility > _MAX_FRACTION_VOLATILITY else "return"


def _check_coverage_ambiguity(returns: Returns, factors: Sequence[Returns], options: ReadOptions) -> None:
    """Raise `AmbiguousInputError` with the `start` and `end` that every factor covers, unless those are all the rows.

    Published factors lag by a month or two. Dropping the later rows silently could hide a loss.
    """
    first_row, last_row = 0, returns.row_count - 1
    for factor in factors:
        if returns.is_dated and factor.is_dated:
            starts, stops = find_row_ranges(returns, factor, options, "factors")
            if len(covered_rows := np.flatnonzero(stops > starts)):
                first_row, last_row = max(first_row, covered_rows[0]), min(last_row, covered_rows[-1])
    dates = {}
    if first_row > 1:  # `align_series` drops a single first row, for which prices give no result.
        dates["start"] = returns.index[first_row].date()
    if last_row < returns.row_count - 1:
        dates["end"] = returns.index[last_row].date()
    if not dates or first_row >= last_row:
        return
    consequence = f"keeps {last_row - first_row + 1:,} of {format_count(returns.row_count, returns.period_name)}"
    choice = ReadOptionChoice(
        "covered_rows",
        "Study the dates that the factors cover",
        consequence + (", and the later ones become the holdout" if "end" in dates else ""),
        dates,
    )
    raise AmbiguousInputError(
        f"`factors` cover the candidates' dates from {returns.get_row_label(first_row)} to "
        f"{returns.get_row_label(last_row)}; expected {returns.get_row_label(0)} to {returns.get_row_label(-1)}.",
        next(iter(dates)),
        [choice],
    )
