"""The stationary bootstrap (Politis and Romano 1994), with its block length estimated from the data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pbo_core.diagnostics.basis import Basis
from pbo_core.engine.objectives import build_mean_scorer
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.jit import compile_inline, compile_kernel

MIN_BOOTSTRAP_ROWS = 60
"""With fewer rows, the significance tests give too many false positives."""
_BLOCK_LENGTH_QUANTILE = 0.9
_MAX_BLOCKS_PER_RESAMPLE = 10_000
"""More blocks add no accuracy, and on a very long history they only add cache misses."""
_MIN_ROWS_FOR_BINNING = 100_000


def validate_row_count(returns: Returns) -> None:
    """Raise `NotComputableError` if the history is too short for significance tests."""
    if returns.row_count < MIN_BOOTSTRAP_ROWS:
        raise NotComputableError(
            f"The history has {returns.format_periods(returns.row_count)}, and a significance test needs "
            f"{MIN_BOOTSTRAP_ROWS}: shorter histories give too many false positives."
        )


def compute_autocovariances(values: FloatArray, max_lag: int) -> FloatArray:
    """Return each column's autocovariances at lags 0 to `max_lag`; shape [lag, column]."""
    fft_length = 1 << (len(values) + max_lag).bit_length()
    spectrum = np.fft.rfft(np.ascontiguousarray((values - values.mean(axis=0)).T), fft_length)
    return np.fft.irfft(spectrum.real**2 + spectrum.imag**2, fft_length)[:, : max_lag + 1].T / len(values)


def estimate_variance_ratio(results: FloatArray, block_length: float) -> float:
    """Return the long-run variance of `results` over its plain variance, and at least 1.

    Lag k has the weight (1 - 1 / `block_length`)^k, as in the stationary bootstrap.
    """
    lags = np.arange(1, min(math.ceil(10 * block_length), len(results) - 1) + 1)
    covariances = compute_autocovariances(results[:, None], len(lags))[:, 0]
    excess = 2 * (1 - 1 / max(block_length, 1)) ** lags @ covariances[1:]
    return float(1 + excess / covariances[0]) if excess > 0 else 1.0


def estimate_block_lengths(values: FloatArray) -> FloatArray:
    """Return each column's optimal mean block length (Politis and White 2004; Patton, Politis and White 2009)."""
    row_count = len(values)
    run_length = max(5, int(np.log10(row_count)))
    max_lag = int(np.ceil(np.sqrt(row_count))) + run_length
    covariances = compute_autocovariances(values, max_lag + run_length)
    is_insignificant = np.abs(covariances[1:] / covariances[0]) < 2 * np.sqrt(np.log10(row_count) / row_count)
    # The flat-top window's bandwidth is twice the first lag that starts a run of insignificant autocorrelations.
    is_run_start = np.lib.stride_tricks.sliding_window_view(is_insignificant, run_length, axis=0).all(axis=2)
    bandwidth = np.minimum(2 * np.where(is_run_start.any(axis=0), is_run_start.argmax(axis=0) + 1, max_lag), max_lag)
    lags = np.arange(1, len(covariances))[:, None]
    weighted_covariances = 2 * np.clip(2 * (1 - lags / bandwidth), 0, 1) * covariances[1:]
    long_run_variance = np.maximum(np.abs(covariances[0] + weighted_covariances.sum(axis=0)), 1e-12 * covariances[0])
    block_lengths = (((lags * weighted_covariances).sum(axis=0) / long_run_variance) ** 2 * row_count) ** (1 / 3)
    return np.asarray(np.minimum(block_lengths, np.ceil(min(3 * np.sqrt(row_count), row_count / 3))))


def _estimate_pooled_block_length(
    get_results: Callable[[IntArray], FloatArray], ranked_columns: IntArray, row_count: int
) -> float:
    """Return a high quantile of the block lengths of an evenly spaced sample of `ranked_columns`, or 1 if empty."""
    if not len(ranked_columns):
        return 1
    sample_size = np.clip(1_000_000 // row_count, 8, 48)
    ranks = np.unique(np.linspace(0, len(ranked_columns) - 1, sample_size).round().astype(int))
    return float(np.quantile(estimate_block_lengths(get_results(ranked_columns[ranks])), _BLOCK_LENGTH_QUANTILE))


@compile_inline
def _to_uniform(bits: np.uint64) -> float:
    """Convert 64 random bits to a float in [0, 1)."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@compile_kernel
def _fill_row_indices(bits: NDArray[np.uint64], block_length: float, row_count: int, index_batch: IntArray) -> None:
    """Fill `index_batch` [resample, time] with row indices. `bits` has one extra column, for the initial row."""
    for draw in range(len(index_batch)):
        indices, row = index_batch[draw], int(_to_uniform(bits[draw, -1]) * row_count)
        for i in range(len(indices)):
            # One variate decides both whether a new block starts and at which row. -1 continues the current block.
            variate = _to_uniform(bits[draw, i]) * block_length
            indices[i] = min(int(variate * row_count), row_count - 1) if variate < 1 else -1
        # Fusing this loop with the previous one would create an unpredictable branch.
        for i in range(len(indices)):
            next_row = row + 1 if row + 1 < row_count else 0
            indices[i] = row = next_row if indices[i] < 0 else indices[i]


@dataclass(frozen=True)
class Resampler:
    """A source of row resamples, each determined by `seed` and its index, and independent of thread scheduling."""

    row_count: int
    block_length: float
    """The mean block length, in rows."""
    seed: int

    @classmethod
    def from_data(cls, data: Returns | Basis, label_horizon: int, seed: int) -> Self:
        """Return a resampler for raw results or results on a basis, with blocks of at least `label_horizon` rows."""
        if isinstance(data, Basis):
            returns, is_usable, means = data.returns, data.is_eligible, data.mean
        else:
            returns, is_usable = data, data.nonconstant_mask
            means = build_mean_scorer(data.values).compute_full_history_scores()
        validate_row_count(returns)
        # Ranking by mean makes the sample independent of the column order.
        ranked_columns = np.flatnonzero(is_usable)[np.argsort(means[is_usable], kind="stable")]
        block_length = max(
            _estimate_pooled_block_length(data.get_results, ranked_columns, returns.row_count),
            label_horizon,
            returns.row_count / _MAX_BLOCKS_PER_RESAMPLE,
            1,
        )
        return cls(returns.row_count, round(float(block_length), 2), seed)

    def with_pick_block_length(self, pick_results: FloatArray) -> Self:
        """Return a copy whose blocks are at least as long as those estimated for `pick_results`.

        The pooled estimate can miss a single smoothed column, which is the most likely to be selected.
        """
        has_variance = pick_results.std() > 1e-6 * abs(pick_results.mean())
        pick_block_length = estimate_block_lengths(pick_results[:, None])[0] if has_variance else 1
        return replace(self, block_length=max(self.block_length, round(float(pick_block_length), 2)))

    @property
    def bin_edges(self) -> IntArray:
        """The edges of the bins of consecutive rows that are resampled as units: single rows, unless there are many.

        A bin is no longer than the mean block, so binning loses no dependence that the blocks would preserve.
        """
        bin_count = self.row_count if self.row_count < _MIN_ROWS_FOR_BINNING else _MAX_BLOCKS_PER_RESAMPLE
        return np.arange(bin_count + 1) * self.row_count // bin_count

    @property
    def binned_resampler(self) -> Self:
        """The resampler whose rows are the bins of `bin_edges`."""
        bin_count = len(self.bin_edges) - 1
        return replace(self, row_count=bin_count, block_length=max(self.block_length / (self.row_count / bin_count), 1))

    def make_batches(self, draw_count: int, max_batch_size: int, length: int = 0) -> list[slice]:
        """Split `draw_count` resamples of `length` rows (default `row_count`) into batches of bounded memory."""
        batch_size = int(np.clip(1_000_000 // (length or self.row_count), 1, max_batch_size))
        return [slice(start, min(start + batch_size, draw_count)) for start in range(0, draw_count, batch_size)]

    def draw_index_batch(self, batch: slice, length: int = 0) -> IntArray:
        """Return `length` (default `row_count`) row indices for each resample in `batch`; shape [resample, time]."""
        length = length or self.row_count
        # NumPy guarantees a stable stream between releases for bit generators only, not for distributions.
        generator = np.random.PCG64(self.seed).advance(batch.start * (length + 1))
        indices = np.empty((batch.stop - batch.start, length), np.int64)
        _fill_row_indices(generator.random_raw((len(indices), length + 1)), self.block_length, self.row_count, indices)
        return indices

    def draw_indices(self, draw: int) -> IntArray:
        """Return the row indices of resample number `draw`."""
        return np.asarray(self.draw_index_batch(slice(draw, draw + 1))[0])


def sum_bins(values: FloatArray, edges: IntArray) -> FloatArray:
    """Return the sum over each bin's rows. `values` holds only the rows from `edges[0]` to `edges[-1]`."""
    return values if len(values) < len(edges) else np.add.reduceat(values, edges[:-1] - edges[0])


def compute_p_value[Count: (float, FloatArray)](extreme_count: Count, draw_count: int) -> Count:
    """Return a Monte Carlo p-value. The observed history counts as one more draw, so the result is never 0."""
    return (1 + extreme_count) / (1 + draw_count)
