"""The basis on which every profit statistic is measured: absolute, active or alpha."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import BasisName
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.engine.splits import SplitIndexer, SplitLayout
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray, compute_column_moments
from pbo_core.utils.text import format_list, truncate_middle

EQUAL_WEIGHT_MIX_NAME = "equal-weight mix"
_MAX_COPY_RESIDUAL = 0.01
"""The fraction of a candidate's volatility below which its residual is only the rounding error of a copy."""
_MIN_COPY_CORRELATION = 0.9999
_MIN_ROUNDED_CORRELATION = 0.9
_MIN_RELATIVE_STD = 1e-9
"""Below this fraction of the largest standard deviation, a column is floating-point residue."""
_MAX_BENCHMARK_SHARPE = 0.5
"""Per row. Above this, the estimation error of beta times the benchmark's mean would be mistaken for alpha."""
_MAX_VARIANCE_INFLATION = 1_000
"""Above this, a regressor is a combination of the others, apart from rounding."""
_MIN_ROWS_PER_REGRESSOR = 5


def build_comparison_series(returns: Returns) -> pd.Series:
    """Return the benchmark or, without one, the equal-weight mix of the candidates."""
    if returns.benchmark is not None:
        return returns.benchmark
    return pd.Series(returns.values.mean(axis=1), returns.index, name=EQUAL_WEIGHT_MIX_NAME)


def _to_array_or_zeros(series: pd.Series | None, row_count: int) -> FloatArray:
    return np.zeros(row_count) if series is None else series.to_numpy(np.float64)


def resolve_basis(returns: Returns, requested_basis: BasisName | None) -> BasisName:
    """Return `requested_basis`, or the default for the data. Raise `InputError` if the data cannot support it."""
    if returns.factors is not None:
        _validate_factor_model(returns)
        requested_basis = requested_basis or "alpha"
    if returns.benchmark is None:
        if requested_basis == "active" or (requested_basis == "alpha" and returns.factors is None):
            raise InputError(
                f"`basis` is {requested_basis}, which needs a benchmark, and the data has none. "
                "Give one, or set `basis` to absolute."
            )
        return requested_basis or "absolute"
    has_beta = has_measurable_beta(
        returns.benchmark.to_numpy() - _to_array_or_zeros(returns.risk_free, returns.row_count)
    )
    if requested_basis == "alpha" and not has_beta:
        raise InputError(
            f"`basis` is alpha, but the benchmark '{truncate_middle(str(returns.benchmark.name))}' is as steady as "
            f"cash, so no beta to it can be measured; expected a Sharpe ratio under {_MAX_BENCHMARK_SHARPE} per bar. "
            "Set `basis` to active."
        )
    return requested_basis or ("alpha" if has_beta else "active")


def has_measurable_beta(excess_results: FloatArray) -> bool:
    """Return whether a regressor varies enough, relative to its mean, to separate a beta from an alpha."""
    return bool(abs(excess_results.mean()) < _MAX_BENCHMARK_SHARPE * excess_results.std())


def build_regressors(returns: Returns) -> pd.DataFrame:
    """Return the alpha basis's regressors: the benchmark's excess result, if there is one, and then the factors."""
    regressors = pd.DataFrame(index=returns.index) if returns.factors is None else returns.factors.copy()
    if returns.benchmark is not None:
        excess = returns.benchmark.to_numpy() - _to_array_or_zeros(returns.risk_free, returns.row_count)
        regressors.insert(0, str(returns.benchmark.name), excess, allow_duplicates=True)
    return regressors


def find_collinear_names(regressors: pd.DataFrame, max_variance_inflation: float) -> tuple[str, ...]:
    """Return the regressors whose variance inflation factor, 1 / (1 - R squared on the others), exceeds the limit."""
    eigenvalues, eigenvectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(regressors.to_numpy().T)))
    inflation_factors = eigenvectors**2 @ (1 / np.maximum(eigenvalues, 1e-12))
    return tuple(map(str, regressors.columns[inflation_factors > max_variance_inflation]))


def _validate_factor_model(returns: Returns) -> None:
    """Raise `InputError` unless the rows can identify a beta to each factor and to the benchmark."""
    regressors = build_regressors(returns)
    if returns.row_count < (min_rows := _MIN_ROWS_PER_REGRESSOR * regressors.shape[1]):
        raise InputError(
            f"`factors` gives {regressors.shape[1]:,} betas to estimate from "
            f"{returns.format_periods(returns.row_count)}; expected at least {min_rows:,}. Give fewer factors, or a "
            "longer history."
        )
    if regressors.columns.has_duplicates:
        raise InputError(
            f"'{truncate_middle(str(regressors.columns[0]))}' is both the `benchmark` and one of `factors`; expected "
            "distinct names. Remove or rename one."
        )
    if len(steady_names := regressors.columns[regressors.mean().abs() >= regressors.std()]):
        raise InputError(
            f"No beta can be measured to {format_list(steady_names)} in `factors` or `benchmark`: the mean per bar is "
            "at least the standard deviation, as for cash. Remove it, or give an interest rate as `risk_free`."
        )
    if collinear_names := find_collinear_names(regressors, _MAX_VARIANCE_INFLATION):
        raise InputError(
            f"`factors` are collinear: each of {format_list(collinear_names, 8)} is a combination of the others "
            f"(R squared over {1 - 1 / _MAX_VARIANCE_INFLATION:g}), so no separate betas exist. Remove one of them."
        )


def _regress(
    values: FloatArray, hurdle: FloatArray, excess_std: FloatArray, regressors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the least-squares betas, of shape [regressor, column], and each column's residual standard deviation.

    The dependent variables are `values` minus the per-row `hurdle`, and `excess_std` is their standard deviation.
    """
    centered = regressors - regressors.mean(axis=0)
    projection = np.linalg.pinv(centered, rtol=_MIN_RELATIVE_STD)
    betas = projection @ values - (projection @ hurdle)[:, None]
    explained_variance = np.einsum("kj,kj->j", betas, centered.T @ centered @ betas) / (len(regressors) - 1)
    return betas, np.sqrt(np.maximum(excess_std**2 - explained_variance, 0))


def _is_rounded_copy(first: FloatArray, second: FloatArray) -> bool:
    """Return whether two similar series differ everywhere by clearly less than the coarser one's smallest step."""
    if np.corrcoef(first, second)[0, 1] < _MIN_ROUNDED_CORRELATION:
        return False
    step = max(np.diff(np.unique(values)).min() for values in (first, second))
    return bool(np.abs(first - second).max() < 0.75 * step)


@dataclass(frozen=True, eq=False)
class Basis:
    """The candidates' results on a basis: the raw result, minus `hurdle`, minus `regressors` times `betas`.

    `hurdle` has one value per row. `mean`, `std` and `is_copy` have one per candidate.
    """

    name: BasisName
    returns: Returns
    hurdle: FloatArray
    regressors: FloatArray
    """[row, regressor]. Only the alpha basis has any regressor."""
    betas: FloatArray
    """[regressor, candidate]."""
    mean: FloatArray
    std: FloatArray
    is_copy: BoolArray
    """The mask of candidates that, on this basis, only replicate the benchmark, the factors or the risk-free rate."""

    @classmethod
    def from_returns(cls, returns: Returns, name: BasisName) -> Self:
        risk_free = _to_array_or_zeros(returns.risk_free, returns.row_count)
        hurdle = _to_array_or_zeros(returns.benchmark, returns.row_count) if name == "active" else risk_free
        mean, std = compute_column_moments(returns.values, hurdle) if hurdle.any() else returns.moments
        regressors, betas = np.zeros((returns.row_count, 0)), np.zeros((0, returns.candidate_count))
        raw_std, residual_std = returns.moments[1], std
        if name == "alpha":
            regressors = build_regressors(returns).to_numpy(np.float64)
            betas, std = _regress(returns.values, risk_free, std, regressors)
            mean = mean - regressors.mean(axis=0) @ betas
            # A levered copy with no financing cost would otherwise show the unpaid interest as alpha.
            replicating_series = np.column_stack([regressors, risk_free])
            residual_std = _regress(returns.values, np.zeros_like(risk_free), raw_std, replicating_series)[1]
        is_copy = returns.nonconstant_mask & (residual_std < _MAX_COPY_RESIDUAL * raw_std)
        return cls(name, returns, hurdle, regressors, betas, mean, std, is_copy)

    @property
    def uses_factors(self) -> bool:
        return self.name == "alpha" and self.returns.factors is not None

    @property
    def benchmark_name(self) -> str | None:
        """The name of the benchmark or factor model that the basis subtracts, or None if it subtracts neither."""
        if self.uses_factors:
            names = build_regressors(self.returns).columns
            return f"the {len(names)}-factor model" if len(names) > 1 else str(names[0])
        return None if self.name == "absolute" or self.returns.benchmark is None else str(self.returns.benchmark.name)

    @cached_property
    def error_scale(self) -> float:
        """The standard error of an alpha, over the one that treats the betas to the factors as known.

        An error in the betas is multiplied by the factors' means, which adds their joint squared Sharpe ratio per row
        (Gibbons, Ross and Shanken 1989), and each beta takes a degree of freedom. A benchmark alone has a scale of 1:
        the correction would be 0.1% on daily rows and 1.5% on 120 months, at a Sharpe ratio of 0.5.
        """
        if not self.uses_factors:
            return 1.0
        (row_count, regressor_count), means = self.regressors.shape, self.regressors.mean(axis=0)
        squared_sharpe = row_count * np.square(means @ np.linalg.pinv(self.regressors - means)).sum()
        return math.sqrt((1 + squared_sharpe) * (row_count - 1) / max(row_count - 1 - regressor_count, 1))

    @cached_property
    def is_eligible(self) -> BoolArray:
        """The mask of candidates whose results count as profit: not constant, cash-like or a benchmark copy."""
        return self.returns.nonconstant_mask & ~self.returns.cash_like_mask & ~self.is_copy

    @cached_property
    def is_testable(self) -> BoolArray:
        """The mask of eligible candidates with enough active rows. A small sample may contain none of the losses."""
        return self.is_eligible & ~self.returns.low_activity_mask

    @cached_property
    def has_single_candidate(self) -> bool:
        """Whether no selection took place: every competing candidate is a scaled, shifted or rounded copy of one.

        The testable candidates compete or, if there are none, the eligible ones or, failing those, the cash-like ones.
        """
        masks = (self.is_testable, self.is_eligible)
        is_competing = next((mask for mask in masks if mask.any()), self.returns.nonconstant_mask & ~self.is_copy)
        columns = np.flatnonzero(is_competing & (self.std > _MIN_RELATIVE_STD * self.std.max()))
        if len(columns) < 2:
            return True
        results = self.returns.values[:, columns[0]] - self.hurdle - self.regressors @ self.betas[:, columns[0]]
        # This is orthogonal to a constant and to `regressors`, so the other side needs only `hurdle` subtracted.
        standardized = (results - results.mean()) / self.std[columns[0]] / (len(results) - 1)
        covariances = np.einsum("i,ij->j", standardized, self.returns.values) - standardized @ self.hurdle
        distinct_columns = columns[covariances[columns] <= _MIN_COPY_CORRELATION * self.std[columns]]
        values = self.returns.values
        return all(_is_rounded_copy(values[:, columns[0]], values[:, column]) for column in distinct_columns)

    def get_results(
        self, columns: IntArray | list[int], rows: slice = slice(None), net_returns: Returns | None = None
    ) -> FloatArray:
        """Return results on the basis, with zeros for ineligible candidates; shape [row, column].

        `net_returns` replaces `returns` with the same candidates at another trading cost.
        """
        results = (net_returns or self.returns).values[rows].take(columns, axis=1)
        results -= self.hurdle[rows, None]
        if self.name == "alpha":
            results -= self.regressors[rows] @ self.betas[:, columns]
        results[:, ~self.is_eligible[columns]] = 0
        return results

    @cached_property
    def sharpes(self) -> FloatArray:
        """Each candidate's annualized full-history Sharpe ratio, or 0 if it is ineligible."""
        ratios = np.divide(self.mean, self.std, out=np.zeros_like(self.std), where=self.is_eligible)
        return np.asarray(ratios * np.sqrt(self.returns.periods_per_year))

    def compute_blend_results(self, candidate_mask: BoolArray, rows: slice = slice(None)) -> FloatArray:
        """Return the results on the basis of the equal-weight blend of `candidate_mask`; shape [row]."""
        if candidate_mask.sum() == 1:
            return self.get_results([int(candidate_mask.argmax())], rows)[:, 0]
        weights = (candidate_mask & self.is_eligible) / candidate_mask.sum()
        return self.compute_weighted_results(weights[None], rows)[:, 0]

    def compute_weighted_results(self, weights: FloatArray, rows: slice = slice(None)) -> FloatArray:
        """Return the results on the basis of `weights` [portfolio, candidate]; shape [row, portfolio]."""
        results: FloatArray = self.returns.values[rows] @ weights.T
        if self.hurdle.any() or self.name == "alpha":
            exposures = np.vstack([weights.sum(axis=1), self.betas @ weights.T])
            results -= np.column_stack([self.hurdle[rows], self.regressors[rows]]) @ exposures
        return results

    def compute_out_of_sample_sharpes(
        self,
        layout: SplitLayout,
        split_indices: SplitIndexer,
        columns: IntArray | Int32Array,
        net_returns: Returns | None = None,
    ) -> FloatArray:
        """Return, for each split, the annualized Sharpe ratio of its candidate in `columns` over its test rows."""
        unique_columns, inverse_indices = np.unique(columns.astype(np.int64), return_inverse=True)
        scorer = build_sharpe_scorer(
            self.get_results(unique_columns, net_returns=net_returns), self.returns.periods_per_year
        )
        return scorer.compute_scores(layout.row_ranges, layout.get_side_chains("test", split_indices), inverse_indices)
