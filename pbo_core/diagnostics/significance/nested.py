"""The out-of-sample Sharpe ratio of nested searches, and whether they beat random trials."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pbo_core.config.settings import BasisName
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import MIN_BOOTSTRAP_ROWS, estimate_block_lengths
from pbo_core.diagnostics.significance.search import compute_effective_years
from pbo_core.engine.nested import NestedCpcv
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.errors import NotComputableError

NESTED_LEAK_MESSAGE = (
    "The trials in the matrix come from the search on the whole history, so results on their splits are not "
    "out-of-sample. The nested searches never saw their test data."
)
_MIN_GAP_STD = 1e-6


class NestedSharpe(NamedTuple):
    mean: float
    error_scale: float
    """The standard error of `mean` over that of one series' Sharpe ratio on the whole history."""


def _compute_error_scale(cpcv: NestedCpcv) -> float:
    """Return the standard deviation of the mean test Sharpe ratio without skill, in whole-history standard errors.

    Each of K groups both trains and tests, so two groups that agree by chance count twice. For an optimizer that finds
    the best linear combination, with k test groups, that multiplies the variance by 2 (K - k) / (K - 1).
    """
    group_count = cpcv.blocks.block_count
    return math.sqrt(max(2 * (group_count - cpcv.blocks.k_test) / (group_count - 1), 1))


def compute_nested_sharpe(cpcv: NestedCpcv, basis_name: BasisName) -> NestedSharpe:
    """Return the mean, over the splits, of the winner's annualized test Sharpe ratio on the basis."""
    basis = Basis.from_returns(cpcv.returns, basis_name)
    sharpes = basis.compute_out_of_sample_sharpes(cpcv.split_layout, slice(None), cpcv.winner)
    return NestedSharpe(float(sharpes.mean()), _compute_error_scale(cpcv))


def compute_nested_p_value(cpcv: NestedCpcv) -> float:
    """Return the one-sided p-value of the winners' mean test Sharpe ratio minus that of the random trials.

    The splits share rows, so the standard error derives from a single winner's difference over the whole history.
    """
    returns, layout = cpcv.returns, cpcv.split_layout
    if returns.row_count < MIN_BOOTSTRAP_ROWS:
        raise NotComputableError(
            f"The history has {returns.format_periods(returns.row_count)}; expected at least {MIN_BOOTSTRAP_ROWS}."
        )
    scorer = build_sharpe_scorer(returns.values, returns.periods_per_year, returns.risk_free)
    sharpes = scorer.compute_scores(layout.row_ranges, layout.get_side_chains("test", slice(None)))
    gap = sharpes[np.arange(len(layout)), cpcv.winner].mean() - sharpes[:, cpcv.reference_columns].mean()
    standardized = returns.values / np.where(returns.nonconstant_mask, returns.moments[1], np.inf)
    differences = standardized[:, cpcv.winner] - standardized[:, cpcv.reference_columns].mean(axis=1, keepdims=True)
    differences = differences[:, differences.std(axis=0) > _MIN_GAP_STD]
    variances = [
        series.var(ddof=1) / compute_effective_years(series, float(block_length), returns.periods_per_year)
        for series, block_length in zip(
            differences.T, estimate_block_lengths(differences) if differences.size else (), strict=True
        )
    ]
    return NormalDist().cdf(-gap / np.sqrt(np.mean(variances)) / _compute_error_scale(cpcv)) if variances else 1.0
