"""Tests of whether any candidate, and the pick in particular, has a positive mean on the basis after the search.

White's Reality Check (2000), Hansen's test of superior predictive ability (2005) and Romano and Wolf's step-down
procedure (2005) share one set of resamples.
"""

import math
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.special import stdtr

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import Resampler, compute_p_value
from pbo_core.diagnostics.significance.studentization import Studentizer
from pbo_core.errors import NotComputableError
from pbo_core.returns import MIN_ACTIVE_ROWS
from pbo_core.utils.arrays import Float32Array, FloatArray, IntArray
from pbo_core.utils.parallel import CPU_COUNT, parallel_map

RESAMPLE_COUNT = 1_000
SIGNIFICANCE_LEVEL = 0.05
_RELATIVE_TOLERANCE = 1e-5
"""Resampled statistics are in single precision, and one that equals the observed statistic must still count."""


def find_testable_columns(basis: Basis) -> IntArray:
    """Return the column indices of the testable candidates. Raise `NotComputableError` if there are none."""
    if not basis.is_testable.any():
        raise NotComputableError(
            f"Each candidate is cash-like, a copy of the benchmark, or active in under {MIN_ACTIVE_ROWS} bars; "
            "a test of profit needs at least one that is not."
        )
    return np.flatnonzero(basis.is_testable)


def adjust_sidak(p_value: float, test_count: float) -> float:
    """Return the probability that at least one of `test_count` independent tests gives a p-value this small."""
    return -math.expm1(test_count * math.log1p(-p_value)) if p_value < 1 else 1.0


@dataclass(frozen=True)
class CandidateTestResult:
    """The test of one candidate's mean."""

    step_down_p_value: float
    """The step-down p-value, which is adjusted for the other candidates in the matrix."""
    t_statistic: float
    degrees_of_freedom: float
    """The degrees of freedom of the t statistic."""
    candidate_count: int
    """The number of candidates in the matrix."""

    def compute_adjusted_p_value(self, n_trials: int) -> float:
        """Return the p-value adjusted for all `n_trials`, including those that are missing from the matrix."""
        if n_trials <= self.candidate_count:
            return self.step_down_p_value
        # The bootstrap p-value is at least 1 / (RESAMPLE_COUNT + 1), so with many trials it could never be significant.
        parametric_p_value = adjust_sidak(float(stdtr(self.degrees_of_freedom, -self.t_statistic)), n_trials)
        return max(
            self.step_down_p_value,
            min(adjust_sidak(self.step_down_p_value, n_trials / self.candidate_count), parametric_p_value),
        )


@dataclass(frozen=True)
class SuperiorityResult:
    benchmark: str | None
    """The benchmark's name, or None on the absolute basis."""
    reality_check_p_value: float
    spa_p_value: float
    tested: int
    """The number of testable candidates."""
    superior: dict[str, float] = field(repr=False)
    """The step-down p-value of each significantly profitable candidate, by descending t statistic."""
    pick: CandidateTestResult | None = field(repr=False)
    """The pick's test, or None if the pick is a blend or is not testable."""
    mean_errors: Float32Array | None = field(default=None, repr=False, compare=False)
    """Each resampled mean minus the observed mean; shape [resample, testable candidate]. None if read from a cache."""


def _compute_upper_tail_p_values(draws: Float32Array, observed: FloatArray | float) -> FloatArray:
    """Return the p-value of `observed` against each column of `draws`, whose first axis is the resample."""
    extreme_counts = np.count_nonzero(draws >= observed - _RELATIVE_TOLERANCE * np.abs(observed), axis=0)
    return np.asarray(compute_p_value(extreme_counts, len(draws)))


def _compute_step_down_p_values(t_statistics: FloatArray, draws: Float32Array, other_max: Float32Array) -> FloatArray:
    """Return the Romano-Wolf adjusted p-values of `t_statistics`, which are in descending order.

    `draws` has shape [resample, candidate]. `other_max` is each resample's maximum over all other candidates.
    """
    remaining_max = np.maximum(np.maximum.accumulate(draws[:, ::-1], axis=1), other_max[:, None])[:, ::-1]
    return np.maximum.accumulate(_compute_upper_tail_p_values(remaining_max, t_statistics))


def run_superiority_tests(basis: Basis, pick_column: int | None, resampler: Resampler) -> SuperiorityResult:
    """Run the three tests on the testable candidates. `pick_column` is None if the pick is a blend."""
    returns, columns = basis.returns, find_testable_columns(basis)
    row_count, mean, std = returns.row_count, basis.mean[columns], basis.std[columns]
    binned_resampler = resampler.binned_resampler
    studentizer = Studentizer(basis, columns, resampler.bin_edges, binned_resampler.block_length)
    _, observed_errors = studentizer.compute_means_and_errors(np.arange(binned_resampler.row_count)[None])
    t_statistics = mean / std / observed_errors[0] / basis.error_scale
    # Hansen's consistent recentering: significantly negative means are retained in the resamples.
    null_means = np.where(t_statistics < -np.sqrt(2 * np.log(np.log(row_count))), mean / std, 0).astype(np.float32)
    # Only the pick, the candidates above it and those with t >= 1 need individual p-values.
    min_t_statistic = t_statistics[columns == pick_column].min(initial=1)
    top_indices = np.argsort(-t_statistics, kind="stable")[: np.count_nonzero(t_statistics >= min_t_statistic)]

    mean_errors = np.empty((RESAMPLE_COUNT, len(columns)), np.float32)
    top_draws, other_max = (
        np.empty((RESAMPLE_COUNT, len(top_indices)), np.float32),
        np.empty(RESAMPLE_COUNT, np.float32),
    )

    def resample_batch(batch: slice) -> None:
        """Fill in the errors of the means, the top candidates' t statistics, and the maximum of the others'."""
        means, standard_errors = studentizer.compute_means_and_errors(binned_resampler.draw_index_batch(batch))
        np.multiply(means, (std * basis.error_scale).astype(np.float32), out=mean_errors[batch])
        # Standard errors are recomputed per resample. Fixed ones give many false positives on short histories.
        draws = (means + null_means) / standard_errors
        top_draws[batch] = draws[:, top_indices]
        draws[:, top_indices] = -np.inf
        other_max[batch] = draws.max(axis=1)

    # Each batch reads the whole matrix from memory, which costs as much as ten resamples.
    batches = binned_resampler.make_batches(RESAMPLE_COUNT, math.ceil(RESAMPLE_COUNT / max(2 * CPU_COUNT, 10)))
    parallel_map(resample_batch, batches, "Testing for profit")
    p_values = _compute_step_down_p_values(t_statistics[top_indices], top_draws, other_max)
    p_value_by_column = dict(zip(columns[top_indices].tolist(), p_values.tolist(), strict=True))
    pick_result = None
    if pick_column is not None and pick_column in p_value_by_column:
        # Capped at the i.i.d. t statistic: in the far tail, an underestimated standard error would look significant.
        iid_t_statistic = basis.mean[pick_column] / basis.std[pick_column] * np.sqrt(row_count) / basis.error_scale
        pick_result = CandidateTestResult(
            step_down_p_value=p_value_by_column[pick_column],
            t_statistic=float(min(t_statistics[columns == pick_column][0], iid_t_statistic)),
            degrees_of_freedom=float(
                min(returns.active_row_counts[pick_column], row_count / resampler.block_length) - 1
            ),
            candidate_count=returns.candidate_count,
        )
    max_draws = np.maximum(top_draws.max(axis=1, initial=0), other_max)
    return SuperiorityResult(
        benchmark=basis.benchmark_name,
        reality_check_p_value=float(_compute_upper_tail_p_values(mean_errors.max(axis=1), mean.max())),
        spa_p_value=float(_compute_upper_tail_p_values(max_draws, max(t_statistics.max(), 0))),
        tested=len(columns),
        superior={
            returns.names[column]: p_value
            for column, p_value in p_value_by_column.items()
            if p_value <= SIGNIFICANCE_LEVEL and basis.mean[column] > 0
        },
        pick=pick_result,
        mean_errors=mean_errors,
    )
