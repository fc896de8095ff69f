"""Expansion of a parameter grid or list into named candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import pandas as pd

from pbo_core.errors import InputError
from pbo_core.io.parsing.names import deduplicate_names
from pbo_core.utils.text import truncate_middle
from pbo_core.utils.trial_labels import format_parameter_value

type ParameterGrid = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]


def _expand_grid(grid: ParameterGrid) -> list[dict[str, Any]]:
    """Return each candidate's parameters: the Cartesian product of a mapping, or the entries of a list."""
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
                raise InputError(
                    f"In `grid`, '{name}' needs a list of the values to try, even if there is only one; "
                    f"got {truncate_middle(repr(values))}."
                )
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    entries = list(grid) if isinstance(grid, Iterable) else [grid]
    if not all(isinstance(entry, Mapping) for entry in entries):
        raise InputError(
            f"`grid` is {truncate_middle(repr(grid))}; expected a mapping like {{'depth': [2, 4]}}, "
            "or a list with one mapping for each candidate, like [{'depth': 2}, {'depth': 4}]."
        )
    return [dict(entry) for entry in entries]


@dataclass(frozen=True, eq=False)
class CandidateSet:
    """The candidates of a refit study, in grid order."""

    keyword_arguments: list[dict[str, Any]]
    """Each candidate's parameters, as passed to `trade`."""
    names: tuple[str, ...]
    parameters: pd.DataFrame
    """The same parameters as strings, indexed by candidate name."""

    @classmethod
    def from_grid(cls, grid: ParameterGrid, notes: list[str]) -> Self:
        """Expand `grid` and name its candidates, appending to `notes` if duplicate names are numbered."""
        combinations = _expand_grid(grid)
        if not combinations:
            raise InputError("`grid` gives no candidate; expected at least 1. Give each parameter one or more values.")
        records = [
            {str(name): format_parameter_value(value) for name, value in combination.items()}
            for combination in combinations
        ]
        names = deduplicate_names([", ".join(map("=".join, record.items())) or "default" for record in records], notes)
        return cls(combinations, names, pd.DataFrame(records, pd.Index(names), dtype=str).fillna("default"))
