"""Evidence that the candidates are a grid: in their parameters, in their names, or in their correlations."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbo_core.utils.arrays import FloatArray

_MAX_STEP_RATIO = 1.75
"""The largest step of a sweep over its smallest. It allows rounding, but not a skipped or halved step."""
_NUMBER_PATTERN = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_NEIGHBOR_COUNT = 4
_MIN_LATTICE_CORRELATION = -0.2
_MIN_MUTUAL_FRACTION = 0.61
_MIN_RELATIVE_SPACING = 0.1


def _is_counter(values: pd.Series) -> bool:
    """Return whether the distinct `values` are consecutive integers that start at 0 or 1."""
    levels = set(values)
    return values.dtype != bool and levels in (set(range(len(levels))), set(range(1, len(levels) + 1)))


def _is_regularly_spaced(values: pd.Series) -> bool:
    """Return whether three or more distinct `values` are evenly spaced, on a linear or a logarithmic scale."""
    if len(values) < 3 or not pd.api.types.is_numeric_dtype(values):
        return False
    levels = np.sort(values.to_numpy(np.float64, na_value=np.nan))
    scales = (levels, np.log(levels)) if levels[0] > 0 else (levels,)
    return any(steps.max() < _MAX_STEP_RATIO * steps.min() for steps in map(np.diff, scales))


def _has_skipped_level(codes: pd.DataFrame, name: int) -> bool:
    """Return whether the level indices in column `name` have a gap for some combination of the other columns."""
    lines = codes.groupby([other for other in codes if other != name])[name]
    return bool((lines.max() - lines.min() >= lines.size()).any())


def is_grid(parameters: pd.DataFrame | None) -> bool:
    """Return whether the candidates are one regularly spaced parameter, or a grid of several with no repeats.

    A constraint such as fast < slow may cut off less than half of a grid. It skips no level between two that it
    keeps, whereas a fine grid inside a coarse one does. Counters alone are no evidence, because an optimizer's trial,
    generation and individual numbers fill a grid too.
    """
    if parameters is None:
        return False
    level_counts = parameters.nunique(dropna=False)
    varying = [values for _, values in parameters.loc[:, level_counts > 1].items()]
    if math.prod(level_counts.tolist()) >= 2 * len(parameters) or all(map(_is_counter, varying)):
        return False
    if len(varying) == 1:
        return _is_regularly_spaced(varying[0])
    codes = pd.DataFrame(np.column_stack([values.factorize(sort=True)[0] for values in varying]))
    return not codes.duplicated().any() and not any(_has_skipped_level(codes, name) for name in range(len(varying)))


def is_grid_in_names(names: Sequence[str]) -> bool:
    """Return whether the numbers in names such as ma_5_20 or sma10x50 fill a grid. The other text is one parameter.

    At least two of the numbers must take values that are not consecutive, because an unlabeled run of integers may
    count trials or generations from any start.
    """
    tokens = [_NUMBER_PATTERN.split(name) for name in names]
    if len(set(map(len, tokens))) > 1:
        return False
    numbers = pd.DataFrame([parts[1::2] for parts in tokens], dtype=float)
    if sum(bool((np.diff(np.unique(values)) != 1).any()) for _, values in numbers.items()) < 2:
        return False
    return is_grid(numbers.assign(text=["#".join(parts[::2]) for parts in tokens]))


def is_lattice(correlations: FloatArray) -> bool:
    """Return whether a square matrix of `correlations` is that of a coarse grid over a few parameters of one rule.

    Each condition excludes a kind of optimizer. One that fits weights or signs tries opposite positions. Mutations of
    a parent all have it as their nearest neighbor, whereas a grid's neighbors are mutual. A search that converges or
    refines has steps that are tiny beside its extent.
    """
    trial_count = len(correlations)
    if trial_count <= _NEIGHBOR_COUNT or correlations.min() < _MIN_LATTICE_CORRELATION:
        return False
    distances = 1 - correlations
    np.fill_diagonal(distances, np.inf)
    rows, neighbors = np.arange(trial_count)[:, None], np.argsort(distances, kind="stable")[:, :_NEIGHBOR_COUNT]
    mutual_fraction = (neighbors[neighbors] == rows[:, None]).any(axis=2).mean()
    spacing = np.median(distances[rows, neighbors[:, -1:]])
    mean_distance = distances[np.isfinite(distances)].mean()
    return bool(mutual_fraction > _MIN_MUTUAL_FRACTION and spacing > _MIN_RELATIVE_SPACING * mean_distance)
