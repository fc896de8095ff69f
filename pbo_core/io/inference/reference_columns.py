"""`LabeledMatrix`, and the kinds of its benchmark and risk-free columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, RiskFreeKind, ValueKind
from pbo_core.errors import InputError
from pbo_core.io.inference.kinds import (
    KIND_DESCRIPTORS,
    infer_reference_kind,
)
from pbo_core.io.inference.risk_free import (
    check_risk_free_ambiguity,
    convert_risk_free_column,
    convert_to_annual_rates,
    format_risk_free_note,
    is_bill_fund_price,
)
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import truncate_middle


@dataclass(frozen=True, eq=False)
class LabeledMatrix:
    """The columns in use: the candidates, followed by any reference columns (benchmark and risk-free rate)."""

    values: FloatArray
    names: tuple[str, ...]
    index: pd.Index
    candidate_count: int

    @property
    def candidate_values(self) -> FloatArray:
        return self.values[:, : self.candidate_count]

    @property
    def column_groups(self) -> list[slice]:
        """The column slices that each have one kind: all candidates, then each reference column."""
        reference_columns = range(self.candidate_count, len(self.names))
        return [slice(self.candidate_count), *(slice(column, column + 1) for column in reference_columns)]


def resolve_reference_kinds(
    matrix: LabeledMatrix,
    table: ParsedTable,
    reference_columns: dict[str, int],
    kind: ValueKind,
    options: ReadOptions,
    periods_per_year: float,
    notes: list[str],
) -> tuple[LabeledMatrix, list[ValueKind]]:
    """Return `matrix` with yields turned into results, and the candidates' `kind` followed by each reference's."""
    kinds = [kind]
    for column, (role, table_column) in enumerate(reference_columns.items(), matrix.candidate_count):
        reference_kind = infer_reference_kind(
            matrix.values[:, column], kind, matrix.candidate_values, is_risk_free=role == "risk_free"
        )
        raw_values, name = table.values[:, table_column], matrix.names[column]
        rate_kind = None
        if role == "risk_free":
            rate_kind = _resolve_rate_kind(
                matrix.values[:, column], raw_values, name, reference_kind, options, periods_per_year
            )
        if rate_kind is None:
            kinds.append(_validate_reference_kind(name, role, reference_kind, kind, notes))
            continue
        unit, values = KIND_DESCRIPTORS[kind].unit, matrix.values.copy()
        capital = options.capital or table.capital
        values[:, column] = convert_risk_free_column(raw_values, name, rate_kind, periods_per_year, unit, capital)
        matrix = replace(matrix, values=values)
        kinds.append(unit)
        notes.append(format_risk_free_note(name, rate_kind))
    return matrix, kinds


def _resolve_rate_kind(
    values: FloatArray,
    raw_values: FloatArray,
    name: str,
    kind: ValueKind,
    options: ReadOptions,
    periods_per_year: float,
) -> RiskFreeKind | None:
    """Return `risk_free_kind`, or None if the column's inferred `kind` applies. Raise `AmbiguousInputError` if unsure.

    `raw_values` are `values` before a percent sign divided them by 100.
    """
    descriptor = KIND_DESCRIPTORS[kind]
    if options.risk_free_kind is not None:
        return None if options.risk_free_kind == "price" and descriptor.is_level else options.risk_free_kind
    if not descriptor.is_level:
        results = values / 100 if kind == "percent" else values
        check_risk_free_ambiguity(raw_values, results, name, periods_per_year, descriptor.unit)
    elif kind == "equity" and not is_bill_fund_price(values):
        check_risk_free_ambiguity(raw_values, values, name, periods_per_year, "return")
        return "period_return" if np.array_equal(values, raw_values, equal_nan=True) else "period_percent"
    elif kind != "equity" and (np.diff(values) < 0).mean() > 0.1:  # Accumulated interest rarely falls.
        check_risk_free_ambiguity(raw_values, values, name, periods_per_year, descriptor.unit)
    if descriptor.is_level and descriptor.unit == "return":
        levels = values if kind == "equity" else 1 + values / (100 if kind == "cumulative_percent" else 1)
        check_risk_free_ambiguity(
            raw_values, convert_to_annual_rates(levels, "price", 1), name, periods_per_year, "return"
        )
    return None


def _validate_reference_kind(
    name: str, role: str, kind: ValueKind, candidate_kind: ValueKind, notes: list[str]
) -> ValueKind:
    """Return the `kind` of a benchmark or risk-free column. Raise `InputError` if its unit is not the candidates'."""
    name, descriptor = truncate_middle(name), KIND_DESCRIPTORS[kind]
    if descriptor.unit != KIND_DESCRIPTORS[candidate_kind].unit:
        raise InputError(
            f"The `{role}` column '{name}' holds {descriptor.label} and the candidates hold "
            f"{KIND_DESCRIPTORS[candidate_kind].label}, which cannot be compared. "
            "Give it in the candidates' unit, or set `kind` if they are percentages."
        )
    if kind != candidate_kind:
        notes.append(f"Read '{name}' as {descriptor.label}, unlike the candidates.")
    return kind
