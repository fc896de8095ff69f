"""Reconciliation of results with a file's totals, running totals and balances, which shows whether they are net."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from pbo_core.returns import Note
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_count, truncate_middle

_MAX_SEARCHED_COST_COLUMNS = 6
"""The most cost columns for which all 3**n sign combinations are tried."""
_MATERIALITY_FRACTION = 1e-3
"""The fraction of summed absolute results above which a discrepancy is an audit finding, and not only a note."""


@dataclass(frozen=True)
class ReconciliationResult:
    """The outcome of comparing results with one reported total. `discrepancy` is empty if they agree."""

    reference_label: str
    discrepancy: str = ""
    is_material: bool = False


@dataclass(frozen=True, eq=False)
class RunningTotalMatch:
    """The best fit of results and costs to the increments of a running total."""

    cost_signs: tuple[int, ...]
    """The coefficient of each cost column: -1 if subtracted, 1 if added as written, 0 if already included."""
    match_fraction: float
    """The fraction of active rows that agree."""
    reconciliation: ReconciliationResult


def infer_decimal_resolution(values: FloatArray) -> float:
    """Return the unit of the last decimal digit in `values`, from 1e-2 to 1e-12, which bounds the rounding error."""
    sample = values[np.abs(values) < 1e15][:500]
    return next(
        (10.0**-digits for digits in range(2, 12) if np.allclose(sample.round(digits), sample, rtol=1e-14, atol=0)),
        1e-12,
    )


def reconcile_total(
    values: FloatArray, reported_total: float, reference_label: str, computed_total: float | None = None
) -> ReconciliationResult:
    """Compare `computed_total`, by default the sum of `values`, with `reported_total`, allowing for rounding."""
    computed_total = float(values.sum()) if computed_total is None else computed_total
    tolerance = infer_decimal_resolution(np.array([reported_total])) + (
        infer_decimal_resolution(values) * np.sqrt(len(values))
    )
    if abs(computed_total - reported_total) <= tolerance:
        return ReconciliationResult(reference_label)
    return ReconciliationResult(
        reference_label,
        f"they come to {computed_total:,.8g}, and it is {reported_total:,.8g}",
        is_material=bool(abs(computed_total - reported_total) > _MATERIALITY_FRACTION * np.abs(values).sum()),
    )


def reconcile_increments(
    results: FloatArray, costs: FloatArray, increments: FloatArray, resolution: FloatArray | float, reference_label: str
) -> RunningTotalMatch:
    """Return the cost signs with which `results + costs @ signs` best matches a running total's `increments`.

    `costs` has shape (rows, cost columns). `resolution` bounds the rounding error of `increments`. Rows with a
    non-finite result or increment are ignored.
    """
    is_comparable = np.isfinite(increments) & np.isfinite(results)
    tolerance = np.broadcast_to(1.5 * (resolution + infer_decimal_resolution(results)), increments.shape)[is_comparable]
    residuals, costs = (increments - results)[is_comparable], np.nan_to_num(costs[is_comparable])
    cost_count = costs.shape[1]
    sign_combinations = (
        list(product((0, -1, 1), repeat=cost_count))
        if cost_count <= _MAX_SEARCHED_COST_COLUMNS
        else [(0,) * cost_count, (-1,) * cost_count]
    )

    def compute_errors(signs: tuple[int, ...]) -> tuple[BoolArray, FloatArray]:
        absolute_errors = np.abs(residuals - costs @ np.array(signs, dtype=float))
        return absolute_errors > tolerance, absolute_errors

    # Minimize the number of mismatched rows, then the total error.
    best_signs = min(
        sign_combinations, key=lambda signs: tuple(round(float(errors.sum()), 9) for errors in compute_errors(signs))
    )
    is_mismatch, absolute_errors = compute_errors(best_signs)
    if not is_mismatch.any():
        return RunningTotalMatch(best_signs, 1.0, ReconciliationResult(reference_label))
    is_active = is_mismatch | (results[is_comparable] != 0)
    total_error = absolute_errors[is_mismatch].sum()
    return RunningTotalMatch(
        best_signs,
        match_fraction=float(1 - is_mismatch.sum() / is_active.sum()),
        reconciliation=ReconciliationResult(
            reference_label,
            f"{is_mismatch.sum():,} of {format_count(len(is_mismatch), 'row')} differ from its steps, "
            f"by {total_error:,.6g} in all",
            is_material=bool(total_error > _MATERIALITY_FRACTION * np.abs(results[is_comparable]).sum()),
        ),
    )


def format_reconciliation_notes(
    reconciliations: Sequence[tuple[str, ReconciliationResult]], has_dropped_rows: bool, has_holdout: bool
) -> list[str]:
    """Return one note per reference total, from (candidate name, result) pairs that cover the whole of each file.

    With `has_holdout`, no figure is quoted, since it would include the rows after `end`.
    """
    notes: list[str] = []
    for label in dict.fromkeys(result.reference_label for _, result in reconciliations):
        entries = [(name, result) for name, result in reconciliations if result.reference_label == label]
        if not (mismatches := [(name, result) for name, result in entries if result.discrepancy]):
            notes.append(
                f"The whole file adds up to {label}. Rows were then left out, so the totals here differ from it."
                if has_dropped_rows
                else Note(f"What was read adds up to {label}.", "reconciled")
            )
            continue
        name, result = max(mismatches, key=lambda entry: entry[1].is_material)
        text = (
            f"The results do not add up to {label}, for {len(mismatches):,} of "
            f"{format_count(len(entries), 'candidate')}. In '{truncate_middle(name)}', "
            f"{'the difference is not shown, as it includes the holdout' if has_holdout else result.discrepancy}."
        )
        notes.append(Note(text, "total_mismatch") if result.is_material else text)
    return notes
