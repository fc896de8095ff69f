"""Conversion between `SplitFits` and a study file's `refit.json` and `refit.parquet`."""

from math import comb
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.engine.design_builders import MAX_CPCV_SPLITS
from pbo_core.returns import SplitFits
from pbo_core.storage.schemas import RefitDesignSchema


def serialize_fits(fits: SplitFits) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the design document and a table of shape (paths × periods, candidates).

    The table's index has two levels: the period, and the last period that its labels cover.
    """
    path_count = len(fits.values)
    index = pd.MultiIndex.from_arrays([np.tile(fits.index, path_count), np.tile(fits.label_end_periods, path_count)])
    table = pd.DataFrame(fits.values.reshape(len(index), -1), index, list(fits.names), copy=False)
    return RefitDesignSchema(edges=fits.edges.tolist(), k_test=fits.k_test, embargo=fits.embargo).model_dump(), table


def deserialize_fits(document: object, table: pd.DataFrame, matrix: pd.DataFrame) -> SplitFits:
    """Return the fits that `serialize_fits` stored. Raise `ValueError` if they are invalid or do not match `matrix`."""
    design = RefitDesignSchema.model_validate(document)
    edges, group_count = np.array(design.edges), len(design.edges) - 1
    if design.k_test >= group_count or comb(group_count, design.k_test) > MAX_CPCV_SPLITS:
        raise ValueError(
            f"refit.json has `k_test` {design.k_test} with {group_count} groups; "
            f"expected fewer test groups than groups, and at most {MAX_CPCV_SPLITS:,} splits"
        )
    values = table.to_numpy(float).reshape(comb(group_count - 1, design.k_test - 1), -1, table.shape[1])
    index, label_end_periods = (table.index.get_level_values(level)[: values.shape[1]] for level in (0, 1))
    is_complete = np.isfinite(values).all() and (np.diff(edges) > 0).all() and edges[-1] <= len(index)
    has_matrix_labels = table.columns.equals(matrix.columns) and index.dtype.kind == matrix.index.dtype.kind
    if not (is_complete and has_matrix_labels and index.is_monotonic_increasing and index.is_unique):
        raise ValueError(
            "refit.parquet does not match refit.json and matrix.parquet; "
            "expected finite values for the same candidates, over increasing periods that cover every group"
        )
    return SplitFits(
        values=values,
        names=tuple(table.columns),
        index=index,
        label_end_periods=label_end_periods.to_numpy(np.int64),
        edges=edges,
        k_test=design.k_test,
        embargo=design.embargo,
    )
