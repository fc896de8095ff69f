"""Handling of missing cells. They are dropped, trimmed or filled only by rule or by `missing`, always with a note."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbo_core.config.settings import MissingPolicy
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.parsing.names import format_selected_names
from pbo_core.returns import Note, format_row_label
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_count, truncate_middle

_MAX_WARM_UP_FRACTION = 0.1


def resolve_missing_values(
    is_missing: BoolArray,
    names: Sequence[str],
    index: pd.Index,
    candidate_count: int,
    policy: MissingPolicy | None,
    warning: str,
    notes: list[str],
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows and columns to retain, or raise `AmbiguousInputError` if `policy` does not decide.

    `is_missing` has shape (rows, columns). Columns after the first `candidate_count` are the benchmark and risk-free
    rate. A non-empty `warning` opens the error message, and prevents late starts from being trimmed as warm-up.
    """
    row_mask, column_mask = _find_nonempty_rows_and_columns(is_missing, names, index, candidate_count, notes)
    is_missing = is_missing & row_mask[:, None] & column_mask
    if not is_missing.any():
        return row_mask, column_mask
    row_has_missing, column_has_missing = np.asarray(is_missing.any(axis=1)), np.asarray(is_missing.any(axis=0))
    is_complete_row, incomplete_names = row_mask & ~row_has_missing, format_selected_names(names, column_has_missing)
    if policy == "zero":
        notes.append(f"Took {format_count(is_missing.sum(), 'missing cell')} as flat, in {incomplete_names}.")
        return row_mask, column_mask
    if policy == "drop_rows" and is_complete_row.any():
        notes.append(
            f"Dropped {row_has_missing.sum():,} of {format_count(row_mask.sum(), 'row')} "
            f"for missing values in {incomplete_names}."
        )
        return is_complete_row, column_mask
    # Dropping candidates does not remove the missing cells of a reference column.
    complete_candidate_count = int(
        0 if column_has_missing[candidate_count:].any() else (column_mask & ~column_has_missing)[:candidate_count].sum()
    )
    if policy == "drop_candidates" and complete_candidate_count:
        notes.append(f"Dropped {format_count(column_has_missing.sum(), 'candidate')} with gaps: {incomplete_names}.")
        return row_mask, column_mask & ~column_has_missing
    is_present = ~is_missing & row_mask[:, None] & column_mask
    is_after_start = is_missing & np.logical_or.accumulate(is_present, axis=0)
    if policy is None and not warning and not is_after_start.any() and 2 * is_complete_row.sum() >= row_mask.sum():
        note = (
            f"Trimmed {format_count(row_has_missing.sum(), 'row')} of warm-up. "
            f"Every column has begun by {format_row_label(index, int(is_complete_row.argmax()))}."
        )
        if (is_late := find_late_columns(is_missing[row_mask])).any():
            note = Note(
                f"{note} That is {row_has_missing.sum() / row_mask.sum():.0%} of every candidate's history, lost to "
                f"the late start of {format_selected_names(names, is_late)}.",
                "late_start",
            )
        notes.append(note)
        return is_complete_row, column_mask
    if candidate_count > 1 and is_present[:, :candidate_count].sum(axis=1).max() == 1:
        warning = "The candidates' dates do not overlap, so they cannot be compared: test them over the same period."
    row, column = divmod(int((is_after_start if is_after_start.any() else is_missing).argmax()), len(names))
    raise AmbiguousInputError(
        f"{warning and warning + ' '}{format_count(is_missing.sum(), 'cell is', 'cells are')} missing in "
        f"{incomplete_names}, such as '{truncate_middle(names[column])}' at {format_row_label(index, row)}.",
        "missing",
        _build_policy_choices(is_missing, row_mask, column_mask[:candidate_count], complete_candidate_count),
    )


def find_late_columns(is_missing: BoolArray) -> BoolArray:
    """Return a mask of the columns whose first value comes after more than a tenth of the rows that have any."""
    is_missing = is_missing[~is_missing.all(axis=1)]
    leading_row_counts = np.logical_and.accumulate(is_missing, axis=0).sum(axis=0)
    return np.asarray((leading_row_counts > _MAX_WARM_UP_FRACTION * len(is_missing)) & ~is_missing.all(axis=0))


def fill_missing_as_flat(values: FloatArray, is_level: bool) -> FloatArray:
    """Return `values` with NaN filled as for a flat candidate: with the adjacent level, or with zero."""
    return pd.DataFrame(values).ffill().bfill().to_numpy() if is_level else np.nan_to_num(values)


def _find_nonempty_rows_and_columns(
    is_missing: BoolArray, names: Sequence[str], index: pd.Index, candidate_count: int, notes: list[str]
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows with any candidate's value and of the columns with any value, and note the others."""
    column_mask = np.asarray(~is_missing.all(axis=0))
    row_mask = np.asarray(~is_missing[:, :candidate_count].all(axis=1))
    if not row_mask.any():
        raise InputError(
            f"Every cell is empty in {format_count(len(index), 'row')} of results; "
            "expected a number for each period and candidate."
        )
    if not column_mask[candidate_count:].all():
        raise InputError(
            f"Column {format_selected_names(names[candidate_count:], ~column_mask[candidate_count:])} is empty; "
            "expected numbers for `benchmark` and `risk_free`. Choose another column."
        )
    if not column_mask.all():
        notes.append(
            f"Dropped {format_count((~column_mask).sum(), 'empty column')}: "
            f"{format_selected_names(names, ~column_mask)}."
        )
    if not row_mask.all():
        notes.append(
            f"Dropped {format_count((~row_mask).sum(), 'empty row')}, "
            f"the first at {format_row_label(index, int(row_mask.argmin()))}."
        )
    return row_mask, column_mask


def _build_policy_choices(
    is_missing: BoolArray, row_mask: BoolArray, candidate_mask: BoolArray, complete_candidate_count: int
) -> list[ReadOptionChoice]:
    """Return the values of `missing` that leave any data, each with the amount that it retains or fills."""
    choices = []
    if complete_row_count := (row_mask & ~is_missing.any(axis=1)).sum():
        choices.append(
            ReadOptionChoice(
                "drop_rows",
                "drop those rows",
                consequence=f"keeps {complete_row_count:,} of {format_count(row_mask.sum(), 'row')}",
            )
        )
    if complete_candidate_count:
        choices.append(
            ReadOptionChoice(
                "drop_candidates",
                "drop those candidates",
                consequence=f"keeps {complete_candidate_count:,} of {format_count(candidate_mask.sum(), 'candidate')}",
            )
        )
    return [
        *choices,
        ReadOptionChoice("zero", "the candidate was flat", f"fills {format_count(is_missing.sum(), 'cell')}"),
    ]
