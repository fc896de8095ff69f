"""The posterior of the pick's true Sharpe after an adaptive search. Bayes' rule ignores how the trials were chosen.

A trial's t-statistic is the sum of an edge, a trading cost and sampling noise. In the eigenvectors of the trials'
weighted correlation matrix the noise is white, so each direction is a scalar normal model. The formulas are in
docs/adaptive-searches.md.
"""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtr, softmax

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.search import TrialDensity, compute_effective_years
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray

MIN_POSTERIOR_PROBABILITY = 0.95
_SAMPLE_SIZE = 200
_MAX_CHUNK_ROWS = 10_000
_MIN_EIGENVALUE = 1e-4
_SATURATION_EIGENVALUE = 0.02
"""Directions well above this get equal prior variance, because an optimizer inflates the direction that it climbs."""
_COST_DISPERSION = 0.5
"""The standard deviation of the trials' costs, as a fraction of their mean."""
_EDGE_SHARPES = np.append(0, 0.25 * 2 ** (np.arange(15) / 2))
_COST_SHARPES = np.append(0, 0.125 * 2 ** (np.arange(13) / 2))


@dataclass(frozen=True)
class Posterior:
    sharpe: float
    """The posterior mean of the pick's true annualized Sharpe on the basis."""
    probability: float
    """The posterior probability that it is above zero."""


def _build_prior(nonzero_weights: FloatArray) -> FloatArray:
    """Return probabilities with one half on the first hypothesis, which is zero."""
    return np.append(0.5, 0.5 * nonzero_weights / nonzero_weights.sum())


def _sample_trials(density: TrialDensity) -> tuple[IntArray, FloatArray]:
    """Return at most `_SAMPLE_SIZE` columns and their weights, by systematic sampling in proportion to weight."""
    if len(density.columns) <= _SAMPLE_SIZE:
        return density.columns, density.weights
    draws = np.searchsorted(density.weights.cumsum(), (np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE)
    positions, counts = np.unique(draws, return_counts=True)
    return density.columns[positions], counts / _SAMPLE_SIZE


def _correlate_with_pick(basis: Basis, columns: IntArray, pick_results: FloatArray) -> FloatArray:
    """Return the correlation matrix of `columns` on the basis, with the pick as its last row and column."""
    products, centered_pick = np.zeros((len(columns) + 1,) * 2), pick_results - pick_results.mean()
    for start in range(0, len(pick_results), _MAX_CHUNK_ROWS):
        rows = slice(start, start + _MAX_CHUNK_ROWS)
        centered = np.column_stack([basis.get_results(columns, rows) - basis.mean[columns], centered_pick[rows]])
        products += centered.T @ centered
    norms = np.sqrt(products.diagonal())
    return np.asarray(products / np.outer(norms, norms))


def compute_posterior(
    basis: Basis, density: TrialDensity | None, pick_mask: BoolArray, block_length: float
) -> Posterior:
    """Return the posterior for equal weights in the candidates of `pick_mask`, or zeros if nothing is testable."""
    pick_results = basis.compute_blend_results(pick_mask)
    if density is None or pick_results.std() <= 1e-6 * abs(pick_results.mean()):
        return Posterior(0.0, 0.0)
    years = compute_effective_years(pick_results, block_length, basis.returns.periods_per_year)
    root_years = math.sqrt(years) / basis.error_scale
    columns, weights = _sample_trials(density)
    correlations = _correlate_with_pick(basis, columns, pick_results)
    trial_correlations, root_weights = correlations[:-1, :-1], np.sqrt(weights)
    eigenvalues, eigenvectors = np.linalg.eigh(trial_correlations * np.outer(root_weights, root_weights))
    is_retained = eigenvalues > _MIN_EIGENVALUE
    eigenvalues = eigenvalues[is_retained]
    whitening = root_weights[:, None] * eigenvectors[:, is_retained] / np.sqrt(eigenvalues)
    pick_loadings = correlations[-1, :-1] @ whitening

    # The axes are [edge hypothesis, cost hypothesis, direction].
    edge_shares = eigenvalues / (eigenvalues + _SATURATION_EIGENVALUE)
    edge_variances = (_EDGE_SHARPES[:, None, None] * root_years) ** 2 * edge_shares / edge_shares.sum()
    costs = _COST_SHARPES[:, None] * root_years
    # A trial and its mirror image pay the same cost, so costs covary as the squared correlation.
    cost_shares = np.einsum("ik,ik->k", whitening, trial_correlations**2 @ whitening)
    variances = 1 + edge_variances + (_COST_DISPERSION * costs) ** 2 * cost_shares
    gross_scores = (basis.sharpes[columns] * root_years + costs) @ whitening
    prior = np.outer(_build_prior(_EDGE_SHARPES[1:] ** -0.5), _build_prior(np.ones(len(costs) - 1)))
    probabilities = softmax(np.log(prior) - (gross_scores**2 / variances + np.log(variances)).sum(axis=2) / 2)

    gains = edge_variances / variances
    # Diversification lowers a blend's volatility, but not its costs.
    cost_scale = (basis.std * basis.is_eligible)[pick_mask].mean() / pick_results.std(ddof=1)
    means = (gains * gross_scores) @ pick_loadings - cost_scale * costs.T
    deviations = np.sqrt((edge_variances * (1 - gains)) @ pick_loadings**2)
    positive_probabilities = ndtr(means[1:] / np.maximum(deviations[1:], 1e-12))
    return Posterior(
        sharpe=float((probabilities * means).sum() / root_years),
        probability=float((probabilities[1:] * positive_probabilities).sum()),
    )
