"""Each candidate's mean and its standard error, in the observed history and in each resample.

The standard error allows for autocorrelation, weighting lag k by (1 - 1 / block length)^k as the stationary
bootstrap does. That sum over all lags equals the variance of an exponential moving sum, so it takes one pass.
"""

import math
from itertools import product

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.significance.bootstrap import sum_bins
from pbo_core.utils.arrays import Float32Array, IntArray, allocate_aligned_zeros
from pbo_core.utils.jit import compile_kernel
from pbo_core.utils.parallel import parallel_map
from pbo_core.utils.simd import fill_vector, load_vector, store_vector

_TILE_WIDTH = 64
_WARM_UP_BLOCKS = 12
"""After this many block lengths, the effect of the moving sum's initial value is negligible."""


@compile_kernel
def _compute_totals(
    tiles: Float32Array, index_batch: IntArray, warm_up_rows: int, decay: np.float32, totals: Float32Array
) -> None:
    """Fill `totals` [2, resample, column] with the sums of the values and of the squared moving sums.

    The first `warm_up_rows` indices of each resample only initialize the moving sum.
    """
    (draw_count, length), row_count = index_batch.shape, tiles.shape[1]
    for tile in range(len(tiles)):
        for draw in range(draw_count):
            moving_sums = sums = squares = fill_vector(np.float32(0), _TILE_WIDTH)
            for i in range(warm_up_rows):
                offset = (tile * row_count + index_batch[draw, np.uint64(i)]) * _TILE_WIDTH
                moving_sums = moving_sums * decay + load_vector(tiles, offset, _TILE_WIDTH)
            for i in range(warm_up_rows, length):
                offset = (tile * row_count + index_batch[draw, np.uint64(i)]) * _TILE_WIDTH
                values = load_vector(tiles, offset, _TILE_WIDTH)
                moving_sums = moving_sums * decay + values
                sums, squares = sums + values, squares + moving_sums * moving_sums
            store_vector(totals, (draw * len(tiles) + tile) * _TILE_WIDTH, sums)
            store_vector(totals, ((draw_count + draw) * len(tiles) + tile) * _TILE_WIDTH, squares)


class Studentizer:
    """Standardized columns in single precision, which is accurate enough for a p-value and twice as fast."""

    def __init__(self, basis: Basis, columns: IntArray, bin_edges: IntArray, block_length: float) -> None:
        """Store the mean of each bin of `bin_edges` as one row. `block_length` is in bins."""
        self.row_count, self.column_count, self.block_length = len(bin_edges) - 1, len(columns), block_length
        tile_count = math.ceil(self.column_count / _TILE_WIDTH)
        self.tiles = allocate_aligned_zeros((tile_count, self.row_count, _TILE_WIDTH), np.float32)
        bin_size = bin_edges[-1] / self.row_count
        chunk_rows = math.ceil(4096 / bin_size)

        def fill_chunk(origin: tuple[int, int]) -> None:
            row, column = origin
            edges, tile_columns = bin_edges[row : row + chunk_rows + 1], columns[column : column + _TILE_WIDTH]
            centered = basis.get_results(tile_columns, slice(edges[0], edges[-1])) - basis.mean[tile_columns]
            standardized = sum_bins(centered, edges) / (bin_size * basis.std[tile_columns])
            self.tiles[column // _TILE_WIDTH, row : row + chunk_rows, : len(tile_columns)] = standardized

        origins = product(range(0, self.row_count, chunk_rows), range(0, self.column_count, _TILE_WIDTH))
        parallel_map(fill_chunk, list(origins), "Preparing")

    def compute_means_and_errors(self, index_batch: IntArray) -> tuple[Float32Array, Float32Array]:
        """Return the standardized means and their standard errors, each of shape [resample, column].

        Each resample in `index_batch` is treated as circular, as in the bootstrap.
        """
        warm_up_rows, decay = int(_WARM_UP_BLOCKS * self.block_length), 1 - 1 / self.block_length
        warm_up_indices = index_batch[:, np.arange(-warm_up_rows, 0) % self.row_count]
        totals = np.empty((2, len(index_batch), len(self.tiles) * _TILE_WIDTH), np.float32)
        _compute_totals(
            self.tiles,
            np.ascontiguousarray(np.concatenate([warm_up_indices, index_batch], axis=1)),
            warm_up_rows,
            np.float32(decay),
            totals,
        )
        means, mean_squares = totals[:, :, : self.column_count] / self.row_count
        variances = (mean_squares - (self.block_length * means) ** 2) * ((1 - decay**2) / self.row_count)
        return means, np.sqrt(np.maximum(variances, 1e-6 / self.row_count))
