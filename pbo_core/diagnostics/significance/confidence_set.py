"""The Model Confidence Set (Hansen, Lunde and Nason 2011): a set that is likely to contain the best candidate."""

import numpy as np
import pandas as pd

from pbo_core.diagnostics.basis import Basis
from pbo_core.utils.arrays import BoolArray, Float32Array, FloatArray

CONFIDENCE_SET_LEVEL = 0.9
_CANDIDATES_PER_ELIMINATION = 20
"""A step eliminates at most one candidate in this many. The paper's one per step is too slow for large sets."""


def find_retained_candidates(means: FloatArray, mean_errors: Float32Array) -> BoolArray:
    """Return the mask of candidates left when the max statistic no longer rejects that their `means` are equal.

    `mean_errors` is each resample's mean minus the observed mean; shape [resample, candidate].
    """
    remaining, errors = np.arange(len(means)), np.ascontiguousarray(mean_errors.T)
    while len(remaining) > 1:
        deviations = errors.mean(axis=0) - errors
        standard_errors = np.sqrt(np.einsum("ij,ij->i", deviations, deviations) / errors.shape[1])
        if not standard_errors.any():
            break
        standard_errors = np.maximum(standard_errors, 1e-6 * standard_errors.max())
        deviations /= standard_errors[:, None]
        t_statistics = (means[remaining].mean() - means[remaining]) / standard_errors
        rejected_count = np.count_nonzero(t_statistics > np.quantile(deviations.max(axis=0), CONFIDENCE_SET_LEVEL))
        if not rejected_count:
            break
        eliminated_count = min(rejected_count, max(1, len(remaining) // _CANDIDATES_PER_ELIMINATION))
        retained = np.sort(np.argsort(-t_statistics, kind="stable")[eliminated_count:])
        remaining, errors = remaining[retained], errors[retained]
    return np.isin(np.arange(len(means)), remaining)


def compute_confidence_set(basis: Basis, mean_errors: Float32Array) -> BoolArray:
    """Return the mask of candidates in the confidence set, comparing the testable ones by their mean on the basis.

    `mean_errors` has shape [resample, testable candidate].
    """
    returns, columns = basis.returns, np.flatnonzero(basis.is_testable)
    # Duplicates would bias the average, so only the first of each group is tested, and its result applies to all.
    group_ids = (
        pd.factorize(np.array(returns.candidate_sha256)[columns])[0]
        if returns.duplicate_mask.any()
        else np.arange(len(columns))
    )
    first_indices = np.unique(group_ids, return_index=True)[1]
    is_group_retained = find_retained_candidates(basis.mean[columns[first_indices]], mean_errors[:, first_indices])
    return np.isin(np.arange(returns.candidate_count), columns[is_group_retained[group_ids]])
