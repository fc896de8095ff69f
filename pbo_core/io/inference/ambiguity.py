"""Validation of the choices of an `AmbiguousInputError`, by reading the data with each."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import COLUMN_MAPPING_OPTIONS, AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.returns import Returns

_MIN_STUDY_ROWS = 4
"""The fewest rows that a study can split: two blocks of two."""


def filter_valid_choices(
    error: AmbiguousInputError,
    options: ReadOptions,
    read_returns: Callable[[ReadOptions], Returns],
    table_shape: tuple[int, int] = (0, 0),
) -> InputError:
    """Remove the invalid choices from `error` in place, and return the error to raise.

    A choice is valid if it leads to an ambiguity about another option, or leaves enough rows and candidates for a
    study, as far as `table_shape` allows.
    """
    min_rows, min_candidates = min(_MIN_STUDY_ROWS, table_shape[0] - 1), min(2, table_shape[1])
    valid_choices = []
    for choice in error.answers:
        try:
            returns = read_returns(options.with_changes(**choice.options))
        except InputError as next_error:
            if isinstance(next_error, AmbiguousInputError) and next_error.option != error.option:
                valid_choices.append(choice)
        else:
            if returns.row_count >= min_rows and returns.candidate_count >= min_candidates:
                valid_choices.append(
                    replace(choice, consequence=choice.consequence or _format_outcome(choice, returns))
                )
    error.answers = tuple(valid_choices)
    # A column mapping stays ambiguous without choices, since the user can still name the columns.
    return error if valid_choices or error.option in COLUMN_MAPPING_OPTIONS else InputError(error.question)


def _format_outcome(choice: ReadOptionChoice, returns: Returns) -> str:
    """Return the first candidate's total if `choice` selects a result column, and otherwise the shape of `returns`."""
    if "column" not in choice.options:
        return f"gives {returns.row_count:,} rows of {returns.candidate_count:,}"
    results = returns.values[:, 0]
    with np.errstate(over="ignore", invalid="ignore"):
        total = f"{results.sum():,.8g}" if returns.unit == "pnl" else f"{np.prod(1 + results) - 1:+,.1%}"
    return f"{'the first run totals' if returns.candidate_count > 1 else 'totals'} {total}"
