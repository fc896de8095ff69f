"""Detection of the joints between files, sheets or tables at which equity or a running total starts again."""

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, ValueKind
from pbo_core.errors import AmbiguousInputError, ReadOptionChoice
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS
from pbo_core.io.inference.reference_columns import LabeledMatrix
from pbo_core.utils.arrays import FloatArray

_MIN_LIKELIHOOD_RATIO = 20
"""The evidence, over all joints and columns, that decides between restarting and continuing."""
_MAX_STEP_RATIO = 10
"""The step across a joint, in typical steps, above which the later levels have a base of their own."""


def find_restart_dates(
    matrix: LabeledMatrix, kinds: list[ValueKind], boundary_dates: tuple[pd.Timestamp, ...], options: ReadOptions
) -> tuple[pd.Timestamp, ...]:
    """Return the `boundary_dates` after which a group of level columns restarts. Rows after `end` are not read."""
    if options.level_restart or not boundary_dates:
        return boundary_dates if options.level_restart == "always" else ()
    index = pd.DatetimeIndex(matrix.index)
    row_count = len(index) if options.end is None else int((index.normalize() <= pd.Timestamp(options.end)).sum())
    rows_by_date = {date: row for date in boundary_dates if 0 < (row := int((index <= date).sum())) < row_count}
    restart_rows: set[int] = set()
    for columns, kind in zip(matrix.column_groups, kinds, strict=True):
        if rows_by_date and KIND_DESCRIPTORS[kind].is_level:
            restart_rows.update(_find_restart_rows(matrix.values[:row_count, columns], kind, [*rows_by_date.values()]))
    return tuple(date for date, row in rows_by_date.items() if row in restart_rows)


def _find_restart_rows(levels: FloatArray, kind: ValueKind, first_rows: list[int]) -> list[int]:
    """Return those of `first_rows` that restart. Raise `AmbiguousInputError` if the levels do not show it."""
    frame = pd.DataFrame(levels).ffill().bfill()
    # An export that begins with its starting level, 0 or a round sum, would also restart exactly there.
    has_base_row = all(level == (float(f"{level:.2g}") if kind == "equity" else 0) for level in frame.iloc[0].dropna())
    frame = pd.DataFrame(np.log(frame.where(frame > 0))) if kind == "equity" else frame
    typical_steps = (frame.diff().drop(index=first_rows).replace(0, np.nan) ** 2).mean() ** 0.5
    restart_rows, log_odds = [], 0.0
    for row in first_rows:
        step_scores, start_scores = (
            (((frame.iloc[row] - frame.iloc[other_row]) / typical_steps) ** 2).dropna() for other_row in (row - 1, 0)
        )
        # Two starting rows may each include a result, so their difference has twice the variance of a step.
        log_odds += float((step_scores - start_scores / 2 - np.log(2)).sum()) / 2
        if (step_scores.any() and not start_scores.any()) or step_scores.median() > _MAX_STEP_RATIO**2:
            restart_rows.append(row)
    if restart_rows or has_base_row:
        return restart_rows
    if abs(log_odds) > np.log(_MIN_LIKELIHOOD_RATIO):
        return first_rows if log_odds > 0 else []
    raise AmbiguousInputError(
        "A later file or sheet begins near both the previous level and the first one, so it may continue or restart.",
        "level_restart",
        [ReadOptionChoice("never", "the levels continue"), ReadOptionChoice("always", "each one starts again")],
    )
