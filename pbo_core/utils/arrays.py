"""Array type aliases, conversions to the memory layouts that kernels require, and low-memory reductions."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbo_core.utils.jit import compile_kernel
from pbo_core.utils.parallel import make_chunks, parallel_map

FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
IntArray = NDArray[np.int64]
Int32Array = NDArray[np.int32]
BoolArray = NDArray[np.bool_]

_CACHE_LINE_BYTES = 64
_PANEL_WIDTH = 256
"""The number of DataFrame columns that one task of `frame_to_array` copies."""


def allocate_aligned_zeros[T: np.generic](shape: tuple[int, ...], dtype: type[T]) -> NDArray[T]:
    """Return zeros that start on a cache line, so that no vector load spans two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][:byte_count].view(dtype).reshape(shape)


@compile_kernel
def _transpose_into(source: FloatArray, start: int, stop: int, out: FloatArray, column_offset: int) -> None:
    """Write rows `start:stop` of `source`, which is [column, row], to `out`, starting at column `column_offset`."""
    unrolled_count = len(source) - len(source) % 16
    # Sixteen columns fill two cache lines of a row. A fixed count and unsigned indices let the compiler unroll.
    for first_column in range(0, unrolled_count, 16):
        for row in range(start, stop):
            for lane in range(16):
                column = np.uint64(first_column + lane)
                out[np.uint64(row), np.uint64(column_offset) + column] = source[column, np.uint64(row)]
    for row in range(start, stop):
        for tail_column in range(unrolled_count, len(source)):
            out[row, column_offset + tail_column] = source[tail_column, row]


def frame_to_array(frame: pd.DataFrame) -> FloatArray:
    """Return `frame` as a float64 array in C or Fortran order, without a copy if one such array backs it.

    A large frame of several blocks is transposed to C order in column panels. Converting it whole would copy it twice.
    """
    if frame.size < 4e6 or frame.shape[1] <= _PANEL_WIDTH or _has_single_buffer(frame):
        return frame.to_numpy(np.float64)
    result = np.empty(frame.shape)
    panels = {start: frame.iloc[:, start : start + _PANEL_WIDTH] for start in range(0, frame.shape[1], _PANEL_WIDTH)}

    def copy_panel(start: int) -> None:
        _transpose_into(as_readonly(panels[start].to_numpy(np.float64).T), 0, len(result), result, start)

    parallel_map(copy_panel, list(panels), "Reading")
    return result


def _has_single_buffer(frame: pd.DataFrame) -> bool:
    base = frame.iloc[:, 0].to_numpy().base
    return isinstance(base, np.ndarray) and base.dtype == np.float64 and base.size >= frame.size


def as_c_contiguous(values: FloatArray) -> FloatArray:
    """Return `values` in C order, copying only if necessary."""
    return values if values.flags.c_contiguous else _copy_to_c_order(values)


def compact_in_place(values: FloatArray) -> FloatArray:
    """Return `values` in C order, reusing its base array if it is a view of at least half of that array's columns.

    This overwrites the base array, so the caller must be its only user.
    """
    base = values.base
    is_column_slice = isinstance(base, np.ndarray) and base.flags.carray and base.strides == values.strides
    if values.flags.c_contiguous or base is None or not is_column_slice or 2 * values.size < base.size:
        return as_c_contiguous(values)
    result: FloatArray = base.reshape(-1)[: values.size].reshape(values.shape)
    for chunk in make_chunks(len(result), result.shape[1], max_chunk_cost=1e5):
        result[chunk] = values[chunk]
    return result


def _copy_to_c_order(values: FloatArray) -> FloatArray:
    """Return a C-ordered copy, made on all cores. NumPy is slow to transpose a DataFrame's Fortran-ordered values."""
    if values.ndim < 2 or values.size < 50_000:
        return values.copy()
    result = np.empty(values.shape)

    def copy_rows(chunk: slice) -> None:
        if values.flags.f_contiguous:
            _transpose_into(as_readonly(values.T), chunk.start, chunk.stop, result, 0)
        else:
            result[chunk] = values[chunk]

    parallel_map(copy_rows, make_chunks(len(result), result.size / len(result), 1e6), "Reading")
    return result


def take_columns(values: FloatArray, columns: list[int]) -> FloatArray:
    """Return the `columns` (ascending indices) of `values`: a view if they are consecutive, otherwise a copy."""
    if columns and columns[-1] - columns[0] == len(columns) - 1:
        return values[:, columns[0] : columns[-1] + 1]
    return values[:, columns]


def as_readonly(values: FloatArray) -> FloatArray:
    """Return a read-only, C-ordered float64 view of `values`, so that each kernel compiles once for all inputs."""
    return as_readonly_any_order(as_c_contiguous(np.asarray(values, np.float64)))


def as_readonly_any_order(values: FloatArray) -> FloatArray:
    """Return a read-only float64 view of `values`, in Fortran order if it already is, and otherwise in C order."""
    array = np.asarray(values, np.float64)
    view = (array if array.flags.f_contiguous else as_c_contiguous(array)).view()
    view.flags.writeable = False
    return view


def copy_readonly(values: FloatArray) -> FloatArray:
    """Return a read-only, C-ordered copy of `values`, unaffected by later writes to the original."""
    return as_readonly(_copy_to_c_order(values))


@compile_kernel
def _compute_max_abs_bits(bits: IntArray) -> int:
    # With the sign bit cleared, floats sort as their bit patterns do, with NaN last. An integer maximum vectorizes.
    max_bits = 0
    for index in range(len(bits)):
        max_bits = max(max_bits, bits[index] & (2**63 - 1))
    return max_bits


def compute_max_abs(values: FloatArray) -> float:
    """Return the largest absolute value, or NaN if any element is NaN."""
    bits = as_readonly_any_order(values).ravel("K").view(np.int64)
    maxima = parallel_map(lambda chunk: _compute_max_abs_bits(bits[chunk]), make_chunks(len(bits), 0.2), "Reading")
    return float(np.int64(max(maxima, default=0)).view(np.float64))


def compute_column_moments(values: FloatArray, hurdle: FloatArray | None = None) -> tuple[FloatArray, FloatArray]:
    """Return each column's mean and sample standard deviation (ddof=1) after subtracting `hurdle[t]` from row t.

    Rows are processed in chunks, so no temporary array is as large as `values`.
    """
    row_count, chunk_size = len(values), max(1, 65_536 // values.shape[1])
    mean = values.mean(axis=0) - (0 if hurdle is None else hurdle.mean())
    sum_of_squares = np.zeros_like(mean)
    for start in range(0, row_count, chunk_size):
        deviations = values[start : start + chunk_size] - mean
        if hurdle is not None:
            deviations -= hurdle[start : start + chunk_size, None]
        sum_of_squares += np.einsum("ij,ij->j", deviations, deviations)
    return mean, np.sqrt(sum_of_squares / max(row_count - 1, 1))


def count_column_signs(values: FloatArray) -> tuple[IntArray, IntArray]:
    """Return each column's count of positive values and of negative values."""

    def count_rows(rows: slice) -> list[Int32Array]:
        return [compare(values[rows], 0).sum(axis=0, dtype=np.int32) for compare in (np.greater, np.less)]

    counts = np.zeros((2, values.shape[1]), np.int64)
    for chunk_counts in parallel_map(count_rows, make_chunks(len(values), values.shape[1], 2e6), "Reading"):
        counts += chunk_counts
    return counts[0], counts[1]
