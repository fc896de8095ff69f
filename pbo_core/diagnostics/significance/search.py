"""Whether the trials were fixed in advance, or chosen by an optimizer that saw scores on the whole history."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from pbo_core.config.settings import SearchKind
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import (
    MIN_BOOTSTRAP_ROWS,
    estimate_block_lengths,
    estimate_variance_ratio,
)
from pbo_core.diagnostics.significance.grids import is_grid, is_grid_in_names, is_lattice
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.progress import iterate_with_progress

SearchSource = Literal["declared", "platform", "grid", "inferred"]
TrialPattern = Literal["lattice", "similar_subset"]
ADAPTIVE_SEARCH_MESSAGE = (
    "An optimizer chose these trials after seeing their scores on the whole history, so no split is out-of-sample."
)
MIN_CROWDING_Z = 1.0
MIN_ISOLATION_GAP, MIN_CLUSTER_GAP = 0.2, 0.15
_MAX_INDEPENDENT_CORRELATION = 0.2
"""The mean correlation above which the best trials of a larger search may descend from one another."""
_BEST_TRIAL_COUNT = 10
_MAX_LATTICE_PARAMETERS = 4
_REFERENCE_COUNT = 200
_MAX_CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Search:
    """How the trials were chosen, and the evidence for that."""

    kind: SearchKind
    source: SearchSource
    detected_kind: SearchKind
    """The `kind` if the `search` setting were unset."""
    optimizer: str | None = None
    """The optimizer whose results file was read."""
    crowding_gap: float | None = None
    """How far crowded trials outscore isolated ones, in standard deviations of the Sharpes. None if untested."""
    crowding_z: float | None = None
    """`crowding_gap` over its standard error in a fixed search without skill."""
    pattern: TrialPattern | None = None
    """The pattern in the correlations that reversed the crowding test's answer, if one did."""

    def with_declared_kind(self, kind: SearchKind | None) -> Self:
        return self if kind is None else replace(self, kind=kind, source="declared")


@dataclass(frozen=True, eq=False)
class TrialDensity:
    """The testable candidates in ascending order of Sharpe, which makes samples independent of column order."""

    columns: IntArray = field(repr=False)
    weights: FloatArray = field(repr=False)
    """They sum to 1, and are small for a trial that is highly correlated with many others."""
    cluster_weights: FloatArray = field(repr=False)
    """They sum to 1, and are large for a trial with many near copies. A negatively correlated trial is not one."""
    is_lattice: bool
    """Whether the trials are spaced like a coarse grid over a few parameters."""


def compute_correlations(basis: Basis, columns: IntArray, references: IntArray) -> FloatArray:
    """Return the correlations on the basis, with shape (len(references), len(columns)), without copying the matrix."""
    values = basis.returns.values
    products, hurdle_products = np.zeros((len(references), values.shape[1])), np.zeros(len(references))
    chunk_size = max(_MAX_CHUNK_CELLS // len(references), 1)
    for start in iterate_with_progress(range(0, len(values), chunk_size), "Comparing trials"):
        rows = slice(start, start + chunk_size)
        standardized = (basis.get_results(references, rows) - basis.mean[references]) / basis.std[references]
        # These are orthogonal to a constant and the regressors, so the other side needs only `hurdle` subtracted.
        products += standardized.T @ values[rows]
        hurdle_products += basis.hurdle[rows] @ standardized
    products = products[:, columns]
    products -= hurdle_products[:, None]
    products /= (len(values) - 1) * basis.std[columns]
    return products


def estimate_trial_density(basis: Basis) -> TrialDensity | None:
    """Return each trial's weights, or None if no candidate is testable.

    `weights` are proportional to (sum of squared correlations)^-2, and `cluster_weights` to the sum of cubed positive
    correlations.
    """
    columns = np.flatnonzero(basis.is_testable)
    if not len(columns):
        return None
    columns = columns[np.argsort(basis.sharpes[columns], kind="stable")]
    reference_count = min(len(columns), _REFERENCE_COUNT)
    positions = (2 * np.arange(reference_count) + 1) * len(columns) // (2 * reference_count)
    correlations = compute_correlations(basis, columns, columns[positions])
    correlations[np.arange(reference_count), positions] = 0
    has_lattice_spacing = is_lattice(correlations[:, positions])
    neighbor_counts = np.maximum(reference_count - np.isin(np.arange(len(columns)), positions), 1)
    scale = (len(columns) - 1) / neighbor_counts
    weights = (1 + np.einsum("ij,ij->j", correlations, correlations) * scale) ** -2.0
    np.maximum(correlations, 0, out=correlations)
    cluster_weights = 1 + np.einsum("ij,ij,ij->j", correlations, correlations, correlations) * scale
    return TrialDensity(columns, weights / weights.sum(), cluster_weights / cluster_weights.sum(), has_lattice_spacing)


def compute_effective_years(results: FloatArray, block_length: float, periods_per_year: float) -> float:
    """Return the years in `results`, divided by their long-run variance over their plain variance if that exceeds 1."""
    return len(results) / periods_per_year / estimate_variance_ratio(results, block_length)


def find_search_from_provenance(returns: Returns) -> Search | None:
    """Return the search if the file's format, the parameters or the names determine it, and otherwise None."""
    if optimizer := returns.provenance.optimizer:
        return Search("adaptive", "platform", "adaptive", optimizer)
    has_grid = is_grid_in_names(returns.names) if returns.parameters is None else is_grid(returns.parameters)
    return Search("fixed", "grid", "fixed") if returns.sweep or has_grid else None


def _measure_crowding(basis: Basis, columns: IntArray, contrast: FloatArray, years: float) -> tuple[float, float]:
    """Return the z-statistic and the gap, in standard deviations of the Sharpes, of `contrast` @ Sharpes."""
    returns = basis.returns
    exposures = np.zeros(returns.candidate_count)
    exposures[columns] = contrast / basis.std[columns]
    results = basis.compute_weighted_results(exposures[None])[:, 0]
    sharpe_gap = float(results.mean()) * math.sqrt(returns.periods_per_year)
    # With equal weights or equal Sharpes, as for duplicates, each ratio would divide two rounding errors.
    z = sharpe_gap * math.sqrt(years) / basis.error_scale / max(float(results.std(ddof=1)), 1e-6)
    return z, sharpe_gap / max(float(basis.sharpes[columns].std()), 1e-6)


def _has_similar_trials(basis: Basis, columns: IntArray) -> bool:
    correlations = compute_correlations(basis, columns, columns)[np.triu_indices(len(columns), 1)]
    return len(columns) > 1 and bool(correlations.mean() > _MAX_INDEPENDENT_CORRELATION)


def _count_varying_parameters(returns: Returns) -> int:
    return 0 if returns.parameters is None else int((returns.parameters.nunique(dropna=False) > 1).sum())


def infer_search(basis: Basis, density: TrialDensity | None, *, is_subset: bool) -> Search:
    """Return `adaptive` if the trials crowd where the scores are high, which a search fixed in advance cannot know.

    Either of two contrasts suffices: isolated trials score below the mean, as when a search converges, or clustered
    trials score above it, as when most trials of discontinuous rules stay isolated. The stronger one is reported.

    Two patterns reverse the answer. A real edge can be strongest where a lattice is densest. Conversely, dropping the
    worst trials removes the contrast, so if `is_subset` of the search, similar best trials count as adaptive.
    """
    returns = basis.returns
    if density is None or returns.row_count < MIN_BOOTSTRAP_ROWS or basis.has_single_candidate:
        return Search("fixed", "inferred", "fixed")
    columns = density.columns
    best_results = basis.get_results(columns[-1:])
    years = compute_effective_years(
        best_results[:, 0], float(estimate_block_lengths(best_results)[0]), returns.periods_per_year
    )
    outcomes = []
    for contrast, min_gap in (
        (1 / len(columns) - density.weights, MIN_ISOLATION_GAP),
        (density.cluster_weights - 1 / len(columns), MIN_CLUSTER_GAP),
    ):
        z, gap = _measure_crowding(basis, columns, contrast, years)
        outcomes.append((z > MIN_CROWDING_Z and gap > min_gap, z, gap))
    is_crowded, z, gap = max(outcomes)
    pattern: TrialPattern | None = None
    if is_subset and _has_similar_trials(basis, columns[-_BEST_TRIAL_COUNT:]):
        pattern = None if is_crowded else "similar_subset"
    elif is_crowded and density.is_lattice and _count_varying_parameters(returns) <= _MAX_LATTICE_PARAMETERS:
        pattern = "lattice"
    kind: SearchKind = "adaptive" if is_crowded != bool(pattern) else "fixed"
    return Search(kind, "inferred", kind, crowding_gap=gap, crowding_z=z, pattern=pattern)
