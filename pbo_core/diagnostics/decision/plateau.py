"""Grid neighborhoods for the plateau rule: a candidate, and those one step from it in one numeric parameter."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
lazy from scipy.sparse import csr_array

from pbo_core.errors import NotComputableError
from pbo_core.utils.arrays import FloatArray, IntArray

_MAX_ABS_SCORE = 1e100
"""Infinite scores are clipped to this, so that their sum cannot be NaN."""


def _find_adjacent_cells(cells: IntArray, axis: int) -> tuple[IntArray, IntArray]:
    """Return the indices (lower, upper) of the pairs of `cells` that differ by one step on `axis` and on no other.

    `cells` has shape [cell, parameter]. A coordinate of -1 is a missing value, which has no neighbors.
    """
    shifted_cells = cells + (np.arange(cells.shape[1]) == axis)
    upper = pd.MultiIndex.from_arrays(list(cells.T)).get_indexer(pd.MultiIndex.from_arrays(list(shifted_cells.T)))
    lower = np.flatnonzero((upper >= 0) & (cells[:, axis] >= 0))
    return lower, upper[lower]


@dataclass(frozen=True, eq=False)
class GridNeighborhoods:
    cell_indices: IntArray
    """Each candidate's grid cell. Several candidates can have the same cell."""
    adjacency: Any
    """A sparse matrix of shape [cell, candidate], with 1 where the candidate is one step from the cell."""

    @classmethod
    def from_parameters(cls, parameters: pd.DataFrame | None) -> Self:
        """Return the neighborhoods. Raise `NotComputableError` if no two candidates are adjacent."""
        if parameters is None:
            raise NotComputableError(
                "A plateau needs the candidates' parameters, and these have none. "
                "Name the columns like 'fast=5, slow=50'."
            )
        columns = [values for _, values in parameters.items()]
        numeric_axes = [axis for axis, values in enumerate(columns) if values.dtype.kind in "iuf"]
        coordinates = [pd.factorize(values, sort=axis in numeric_axes)[0] for axis, values in enumerate(columns)]
        cells, cell_indices = np.unique(np.column_stack(coordinates), axis=0, return_inverse=True)
        lower, upper = np.hstack(
            [np.zeros((2, 0), np.int64), *(_find_adjacent_cells(cells, axis) for axis in numeric_axes)]
        )
        if not len(lower):
            raise NotComputableError("A plateau needs a grid, and no two candidates are one numeric step apart.")
        cell_adjacency = csr_array((np.ones(len(lower)), (lower, upper)), shape=(len(cells),) * 2)
        membership = csr_array((np.ones(len(cell_indices)), (cell_indices, np.arange(len(cell_indices)))))
        return cls(cell_indices, (cell_adjacency + cell_adjacency.T) @ membership)

    def compute_mean_scores(self, scores: FloatArray) -> FloatArray:
        """Return the mean of `scores` over each candidate's neighborhood; shape [split, candidate]."""
        finite_scores = np.clip(scores, -_MAX_ABS_SCORE, _MAX_ABS_SCORE)
        return np.asarray(
            (finite_scores + (self.adjacency @ finite_scores.T).T[:, self.cell_indices])
            / (1 + self.adjacency.sum(axis=1)[self.cell_indices])
        )
