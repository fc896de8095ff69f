"""Compiled kernels that summarize rows, merge summaries and select each split's winner.

A summary is four numbers that describe one candidate over some rows. Two summaries merge into the summary of
their rows in sequence, so no split ever reads the rows again. A *key* orders candidates as their score does, but
is cheaper; `objectives` turns keys into scores.

    family                   summary                                        key
    TOTAL                    sum, sum of |x|                                sum
    SHARPE                   sum, sum of x^2                                sum * |sum| / second
    SORTINO                  sum, sum of min(x, 0)^2                        sum * |sum| / second
    PROFIT_FACTOR            gains, losses                                  gains / losses
    DRAWDOWN, CALMAR(_MONEY) sum, final drawdown, trough, max drawdown      max drawdown, or Calmar itself

`key_constant` is the periods per year for Calmar. For TOTAL it is the sum that means ruin, below which all keys tie.
Tables of summaries are [piece, component, candidate], so that the inner loops run along candidates and vectorize.
All inlined helpers must stay in this file, because numba invalidates a cached kernel only when its own file changes.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pbo_core.utils.arrays import BoolArray, FloatArray, Int32Array, IntArray
from pbo_core.utils.jit import compile_inline, compile_kernel
from pbo_core.utils.simd import fill_vector, load_vector, store_vector

SummaryTuple = tuple[float, float, float, float]

TOTAL, SHARPE, SORTINO, PROFIT_FACTOR, DRAWDOWN, CALMAR, CALMAR_MONEY = range(7)
TOLERANCE = 1e-12
RUIN_LOG_GROWTH = -1e30
"""The log growth of a total loss: finite, so that sums and differences never become NaN."""
TILE_WIDTH = 256
"""The number of candidates compared at a time, small enough that their summaries stay in the CPU cache."""
STRIP_WIDTH = 32
"""The number of candidates resampled at a time, few enough that all their rows stay in the CPU cache."""
EMPTY_SUMMARY = (0.0, 0.0, 0.0, 0.0)
_INT64_MAX = 2**63 - 1
_LN2 = float(np.log(2))
_ROUNDING_OFFSET = 1.5 * 2**52
"""An addend that rounds a float to an integer and leaves that integer in the low bits."""


@compile_inline
def _summarize_row(family: int, value: float) -> SummaryTuple:
    """Return the summary of a single row."""
    loss = -value if value < 0 else 0.0
    if family == TOTAL:
        return value, abs(value), 0.0, 0.0
    if family == SHARPE:
        return value, value * value, 0.0, 0.0
    if family == SORTINO:
        return value, loss * loss, 0.0, 0.0
    if family == PROFIT_FACTOR:
        return value + loss, loss, 0.0, 0.0
    return value, loss, -loss, loss


@compile_inline
def _select_max(a: float, b: float) -> float:
    return a if a > b else b


@compile_inline
def _merge_pair(family: int, early: SummaryTuple, late: SummaryTuple) -> SummaryTuple:
    """Return the summary of the rows of `early` followed by those of `late`."""
    if family < DRAWDOWN:
        return early[0] + late[0], early[1] + late[1], 0.0, 0.0
    end_drawdown = _select_max(late[1], early[1] - late[0])
    trough = early[0] + late[2] if early[0] + late[2] < early[2] else early[2]
    return early[0] + late[0], end_drawdown, trough, _select_max(_select_max(early[3], late[3]), early[1] - late[2])


@partial(compile_inline, fastmath={"contract"})
def _compute_expm1(x: float) -> float:
    """Return exp(x) - 1, as a power of two times a short series. Unlike `math.expm1`, this vectorizes."""
    x = 700.0 if x > 700.0 else _select_max(x, -700.0)
    rounded = x * (1 / _LN2) + _ROUNDING_OFFSET
    r = x - (rounded - _ROUNDING_OFFSET) * _LN2
    r2 = r * r
    even_terms = 1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600)))))
    odd_terms = 1 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800)))))
    power_of_two = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return float(power_of_two * (r * odd_terms + r2 * even_terms) + (power_of_two - 1))


@compile_inline
def _divide_safely(numerator: float, denominator: float) -> float:
    """Return the quotient, with 0 / 0 defined as 0."""
    return numerator / denominator if numerator != 0 else 0.0


@compile_inline
def _compute_key(family: int, summary: SummaryTuple, row_count: float, key_constant: float) -> float:
    """Return the key of a summary of `row_count` rows, as tabulated in the module docstring."""
    if family == TOTAL:
        return 0.0 if abs(summary[0]) < TOLERANCE * summary[1] else _select_max(summary[0], key_constant)
    if family == SHARPE:
        key = summary[0] * abs(summary[0]) / summary[1]
        # |key| reaches the row count only where the rows do not vary. NaN, from no trades, fails the test too.
        return key if abs(key) < row_count * (1 - TOLERANCE) else 0.0
    if family == SORTINO:
        return _divide_safely(summary[0] * abs(summary[0]), summary[1])
    if family == PROFIT_FACTOR:
        return _divide_safely(summary[0], summary[1])
    if family == DRAWDOWN:
        return summary[3]
    if family == CALMAR:
        return _divide_safely(_compute_expm1(summary[0] * (key_constant / row_count)), abs(_compute_expm1(-summary[3])))
    return _divide_safely(summary[0] * (key_constant / row_count), summary[3])


@compile_inline
def _compute_tie_bounds(
    family: int, key: float, summary: SummaryTuple, row_count: float, key_constant: float
) -> tuple[float, float]:
    """Return the lowest and highest keys that differ only by rounding from `key`, the key of `summary`."""
    if np.isinf(key):
        return key, key
    if family == SHARPE or family == SORTINO:  # noqa: SIM109 (a tuple test would not fold at compile time)
        root = np.copysign(np.sqrt(abs(key)), key)
        tolerance = TOLERANCE * (np.sqrt(row_count) + abs(root))
        return (root - tolerance) * abs(root - tolerance), (root + tolerance) * abs(root + tolerance)
    if family == TOTAL:
        tolerance = TOLERANCE * summary[1]
    elif family == PROFIT_FACTOR:
        tolerance = TOLERANCE * key
    else:
        tolerance = TOLERANCE * (abs(key) + key_constant / np.sqrt(row_count))
    return key - tolerance, key + tolerance


@compile_inline
def _load_summary(family: int, table: FloatArray, row: int, column: int) -> SummaryTuple:
    i, j = np.uint64(row), np.uint64(column)  # Unsigned indices skip the negative-index check.
    if family < DRAWDOWN:
        return table[i, 0, j], table[i, 1, j], 0.0, 0.0
    return table[i, 0, j], table[i, 1, j], table[i, 2, j], table[i, 3, j]


@compile_inline
def _store_summary(family: int, table: FloatArray, row: int, column: int, summary: SummaryTuple) -> None:
    i, j = np.uint64(row), np.uint64(column)
    table[i, 0, j], table[i, 1, j] = summary[0], summary[1]
    if family >= DRAWDOWN:
        table[i, 2, j], table[i, 3, j] = summary[2], summary[3]


@compile_inline
def _append_piece(
    family: int, table: FloatArray, row: int, source: FloatArray, piece: int, first_column: int, width: int
) -> None:
    """Merge `width` summaries of `source[piece]`, starting at `first_column`, into `table[row]`."""
    for j in range(width):
        merged = _merge_pair(
            family, _load_summary(family, table, row, j), _load_summary(family, source, piece, first_column + j)
        )
        _store_summary(family, table, row, j, merged)


@compile_inline
def _load_merged(family: int, table: FloatArray, left: int, right: int, column: int) -> SummaryTuple:
    """Return the merged summary of table rows `left` and `right` for one candidate."""
    return _merge_pair(family, _load_summary(family, table, left, column), _load_summary(family, table, right, column))


@compile_inline
def _summarize_chain(family: int, summaries: FloatArray, chains: Int32Array, chain: int, column: int) -> SummaryTuple:
    """Return the summary of one chain's pieces for one candidate."""
    total = EMPTY_SUMMARY
    for position in range(chains.shape[1]):
        if chains[chain, position] < 0:
            break
        total = _merge_pair(family, total, _load_summary(family, summaries, chains[chain, position], column))
    return total


@compile_inline
def _allocate_tile(row_count: int, summary_size: int) -> FloatArray:
    """Return an uninitialized table for one tile, aligned so that no vector load straddles two cache lines."""
    size = row_count * summary_size * TILE_WIDTH
    buffer = np.empty(size + 8)
    offset = -np.int64(buffer.ctypes.data) // 8 % 8
    return buffer[offset : offset + size].reshape(row_count, summary_size, TILE_WIDTH)


@compile_inline
def _get_padded_index(indices: Int32Array | IntArray, position: int) -> int:
    """Return `indices[position] + 1`, or 0 past the end: an index into a table whose row 0 is padding."""
    return 1 + indices[position] if position < len(indices) else 0


@compile_inline
def _summarize_tile(
    family: int,
    table: FloatArray,
    summaries: FloatArray,
    chains: Int32Array,
    chain_indices: Int32Array,
    first_column: int,
    width: int,
) -> None:
    """Write the summary of each chain in `chain_indices` to `table`, for one tile of candidates."""
    # A contiguous copy of the tile's pieces. Row 0 is an empty summary, which represents piece -1.
    pieces = _allocate_tile(1 + len(summaries), summaries.shape[1])
    for piece in range(-1, len(summaries)):
        for j in range(width):
            _store_summary(
                family,
                pieces,
                1 + piece,
                j,
                EMPTY_SUMMARY if piece < 0 else _load_summary(family, summaries, piece, first_column + j),
            )
    for slot in range(len(chain_indices)):
        chain = chains[chain_indices[slot]]
        # Four pieces per step, because writing to the table costs more than merging.
        for position in range(0, len(chain), 4):
            piece_rows = (
                _get_padded_index(chain, position),
                _get_padded_index(chain, position + 1),
                _get_padded_index(chain, position + 2),
                _get_padded_index(chain, position + 3),
            )
            for j in range(width if piece_rows[0] or position == 0 else 0):
                total = _load_summary(family, table, slot, j) if position else EMPTY_SUMMARY
                for piece_row in piece_rows:
                    total = _merge_pair(family, total, _load_summary(family, pieces, piece_row, j))
                _store_summary(family, table, slot, j, total)


@compile_inline
def _assign_chain_slots(sides: Int32Array, side_column: int, chain_count: int) -> tuple[Int32Array, Int32Array]:
    """Return the chains that one side of these splits uses, and each chain's index among them (-1 if unused)."""
    chain_indices, chain_slots = np.empty(chain_count, np.int32), np.empty(chain_count, np.int32)
    for chain in range(chain_count):
        chain_slots[chain] = -1
    slot_count = 0
    for split in range(len(sides)):
        for chain in (sides[split, side_column], sides[split, side_column + 1]):
            if chain_slots[chain] < 0:
                chain_indices[slot_count], chain_slots[chain] = chain, slot_count
                slot_count += 1
    return chain_indices[:slot_count], chain_slots


@compile_inline
def _to_sortable_int(key: float) -> int:
    """Return an integer that sorts as `key` does. An integer maximum vectorizes; a float maximum does not."""
    bits = np.float64(key).view(np.int64)
    return bits ^ ((bits >> 63) & _INT64_MAX)  # type: ignore[return-value]


def get_summary_size(family: int) -> int:
    """Return the number of summary components that `family` uses."""
    return 2 if family < DRAWDOWN else 4


@compile_inline
def _summarize_two_rows(family: int, early_value: float, late_value: float) -> SummaryTuple:
    """Return the summary of two rows. Two rows per step halve the dependent additions and the memory traffic."""
    return _merge_pair(family, _summarize_row(family, early_value), _summarize_row(family, late_value))


@cache
def build_row_summarizer(family: int) -> Callable[[FloatArray, FloatArray, FloatArray, IntArray, FloatArray], None]:
    """Return the kernel that merges rows `edges[i]:edges[i + 1]`, minus `hurdle` and `center`, into `out[i]`."""

    def summarize_by_row(
        values: FloatArray, hurdle: FloatArray, center: FloatArray, edges: IntArray, out: FloatArray
    ) -> None:
        for segment in range(len(edges) - 1):
            start, stop = edges[segment], edges[segment + 1]
            paired_stop = stop - (stop - start) % 2
            for row in range(start, paired_stop, 2):
                row_a, row_b = np.uint64(row), np.uint64(row + 1)
                hurdle_a, hurdle_b = hurdle[row_a], hurdle[row_b]
                for j in range(values.shape[1]):
                    pair_summary = _summarize_two_rows(
                        family, values[row_a, j] - hurdle_a - center[j], values[row_b, j] - hurdle_b - center[j]
                    )
                    _store_summary(
                        family,
                        out,
                        segment,
                        j,
                        _merge_pair(family, _load_summary(family, out, segment, j), pair_summary),
                    )
            for row in range(paired_stop, stop):
                for j in range(values.shape[1]):
                    row_summary = _summarize_row(family, values[row, j] - hurdle[row] - center[j])
                    _store_summary(
                        family,
                        out,
                        segment,
                        j,
                        _merge_pair(family, _load_summary(family, out, segment, j), row_summary),
                    )

    return compile_kernel(summarize_by_row, f"_{family}")


@cache
def build_column_summarizer(
    family: int,
) -> Callable[[FloatArray, FloatArray, FloatArray, IntArray, int, int, FloatArray], None]:
    """Return the bit-identical counterpart of the row summarizer for a column range of Fortran-ordered values."""

    def summarize_by_column(
        values: FloatArray,
        hurdle: FloatArray,
        center: FloatArray,
        edges: IntArray,
        first_column: int,
        stop_column: int,
        out: FloatArray,
    ) -> None:
        for j in range(first_column, stop_column):
            for segment in range(len(edges) - 1):
                start, stop = edges[segment], edges[segment + 1]
                series, hurdles, column_center, total = (
                    values[start:stop, j],
                    hurdle[start:stop],
                    center[j],
                    EMPTY_SUMMARY,
                )
                for pair in range(len(series) // 2):
                    row_a, row_b = np.uint64(2 * pair), np.uint64(2 * pair + 1)
                    total = _merge_pair(
                        family,
                        total,
                        _summarize_two_rows(
                            family,
                            series[row_a] - hurdles[row_a] - column_center,
                            series[row_b] - hurdles[row_b] - column_center,
                        ),
                    )
                if len(series) % 2:
                    total = _merge_pair(family, total, _summarize_row(family, series[-1] - hurdles[-1] - column_center))
                _store_summary(family, out, segment, j, total)

    return compile_kernel(summarize_by_column, f"_{family}")


@compile_inline
def _accumulate_rows(family: int, strip: FloatArray, row_order: IntArray, total: FloatArray) -> None:
    """Write to `total` the summary of the rows `row_order` of `strip`, four per step. Row 0 pads the last step."""
    for j in range(STRIP_WIDTH):
        _store_summary(family, total, 0, j, EMPTY_SUMMARY)
    for position in range(0, len(row_order), 4):
        row_a, row_b, row_c, row_d = (
            _get_padded_index(row_order, position),
            _get_padded_index(row_order, position + 1),
            _get_padded_index(row_order, position + 2),
            _get_padded_index(row_order, position + 3),
        )
        for j in range(strip.shape[1]):
            early = _summarize_two_rows(family, strip[np.uint64(row_a), j], strip[np.uint64(row_b), j])
            late = _summarize_two_rows(family, strip[np.uint64(row_c), j], strip[np.uint64(row_d), j])
            _store_summary(
                family,
                total,
                0,
                j,
                _merge_pair(family, _merge_pair(family, _load_summary(family, total, 0, j), early), late),
            )


@compile_inline
def _accumulate_sharpe_rows(strip: FloatArray, row_order: IntArray, total: FloatArray) -> None:
    """Write to `total` what `_accumulate_rows` gives for SHARPE, twice as fast because the sums stay in registers."""
    sums = squares = fill_vector(0.0, STRIP_WIDTH)
    for position in range(0, len(row_order), 2):
        early = load_vector(strip, _get_padded_index(row_order, position) * strip.shape[1], STRIP_WIDTH)
        late = load_vector(strip, _get_padded_index(row_order, position + 1) * strip.shape[1], STRIP_WIDTH)
        sums, squares = sums + (early + late), squares + (early * early + late * late)
    store_vector(total, 0, sums)
    store_vector(total, STRIP_WIDTH, squares)


@cache
def build_resample_summarizer(family: int) -> Callable[..., None]:
    """Return the kernel that writes to `out[r]` the summaries of resample r, whose row t is `row_orders[r, t]`.

    Every resample reads a strip of columns before the next is copied to `strip`, which starts as zeros of shape
    [1 + row + `STRIP_WIDTH`, column]: a vector load from a narrower strip runs past its row. `total` holds one strip's
    summaries. Both buffers should start on a cache line.
    """

    def summarize_resamples(
        values: FloatArray,
        hurdle: FloatArray,
        center: FloatArray,
        row_orders: IntArray,
        edges: IntArray,
        strip: FloatArray,
        total: FloatArray,
        out: FloatArray,
    ) -> None:
        for first_column in range(0, values.shape[1], STRIP_WIDTH):
            width = min(STRIP_WIDTH, values.shape[1] - first_column)
            for row in range(len(values)):
                for j in range(width):
                    column = np.uint64(first_column + j)
                    strip[1 + row, j] = values[row, column] - hurdle[row] - center[column]
            for resample in range(len(row_orders)):
                row_order, summaries = row_orders[resample], out[resample]
                for segment in range(len(edges) - 1):
                    segment_rows = row_order[edges[segment] : edges[segment + 1]]
                    if family == SHARPE:
                        _accumulate_sharpe_rows(strip, segment_rows, total)
                    else:
                        _accumulate_rows(family, strip, segment_rows, total)
                    for j in range(width):
                        _store_summary(family, summaries, segment, first_column + j, _load_summary(family, total, 0, j))

    return compile_kernel(summarize_resamples, f"_{family}")


@compile_kernel
def merge_summaries(family: int, summaries: FloatArray, spans: IntArray, order: IntArray, out: FloatArray) -> None:
    """Merge the pieces `order[spans[i, 0]:spans[i, 1]]` into `out[i]`."""
    for span in range(len(spans)):
        for piece in order[spans[span, 0] : spans[span, 1]]:
            _append_piece(family, out, span, summaries, piece, 0, out.shape[2])


@compile_kernel
def compute_chain_keys(
    family: int,
    summaries: FloatArray,
    chains: Int32Array,
    columns: Int32Array,
    row_counts: FloatArray,
    key_constant: float,
    out: FloatArray,
) -> None:
    """Write to `out[i, j]` the key of `chains[i]`, reading the piece at position p from column `columns[i, p] + j`."""
    total = np.empty((1, 4, out.shape[1]))
    for chain in range(len(chains)):
        for j in range(out.shape[1]):
            _store_summary(family, total, 0, j, EMPTY_SUMMARY)
        for position in range(chains.shape[1]):
            if chains[chain, position] >= 0:
                _append_piece(
                    family, total, 0, summaries, chains[chain, position], columns[chain, position], out.shape[1]
                )
        for j in range(out.shape[1]):
            out[chain, j] = _compute_key(family, _load_summary(family, total, 0, j), row_counts[chain], key_constant)


@cache
def build_winner_finder(family: int) -> Callable[..., None]:
    """Return the kernel that writes each split's `winner`, its `train_key`, and whether it is tied.

    `tie_order` breaks ties, lowest first, and stores each candidate's column in its low 32 bits.
    """

    def find_winners(
        summaries: FloatArray,
        chains: Int32Array,
        chain_row_counts: FloatArray,
        sides: Int32Array,
        key_constant: float,
        tie_order: IntArray,
        winner: Int32Array,
        is_tied: BoolArray,
        train_key: FloatArray,
    ) -> None:
        chain_indices, chain_slots = _assign_chain_slots(sides, 0, len(chains))
        table, keys = _allocate_tile(len(chain_indices), summaries.shape[1]), _allocate_tile(1, 1)[0, 0]
        tie_lower, tie_upper = np.empty(len(sides)), np.empty(len(sides))
        for first_column in range(0, summaries.shape[2], TILE_WIDTH):
            width = min(TILE_WIDTH, summaries.shape[2] - first_column)
            _summarize_tile(family, table, summaries, chains, chain_indices, first_column, width)
            for split in range(len(sides)):
                left, right = chain_slots[sides[split, 0]], chain_slots[sides[split, 1]]
                row_count = chain_row_counts[sides[split, 0]] + chain_row_counts[sides[split, 1]]
                max_sortable_key = _to_sortable_int(-np.inf)
                for j in range(width):
                    key = _compute_key(family, _load_merged(family, table, left, right, j), row_count, key_constant)
                    keys[j] = key
                    max_sortable_key = max(max_sortable_key, _to_sortable_int(key))
                best_key = np.int64(max_sortable_key ^ ((max_sortable_key >> 63) & _INT64_MAX)).view(np.float64)
                if first_column > 0 and best_key < tie_lower[split]:
                    continue
                is_new_best = first_column == 0 or best_key > tie_upper[split]
                if is_new_best:
                    lane = TILE_WIDTH
                    for j in range(width):
                        lane = min(lane, j + TILE_WIDTH * (keys[j] != best_key))
                    best_summary = _load_merged(family, table, left, right, lane)
                    tie_lower[split], tie_upper[split] = _compute_tie_bounds(
                        family, best_key, best_summary, row_count, key_constant
                    )
                    train_key[split] = best_key
                lower_bound, tie_count, min_tie_order = tie_lower[split], 0, _INT64_MAX
                for j in range(width):
                    tie_count += keys[j] >= lower_bound
                    # A penalty instead of a branch, so that the loop vectorizes.
                    min_tie_order = min(
                        min_tie_order, tie_order[np.uint64(first_column + j)] + ((keys[j] < lower_bound) << 62)
                    )
                is_tied[split] = tie_count > 1 or not is_new_best
                if is_new_best or min_tie_order < tie_order[winner[split]]:
                    winner[split] = min_tie_order & 0xFFFFFFFF

    return compile_kernel(find_winners, f"_{family}")


@cache
def build_winner_ranker(family: int) -> Callable[..., None]:
    """Return the kernel that writes each winner's `test_key`, and counts the candidates below and above it in test."""

    def rank_winners(
        summaries: FloatArray,
        chains: Int32Array,
        chain_row_counts: FloatArray,
        sides: Int32Array,
        key_constant: float,
        winner: Int32Array,
        test_key: FloatArray,
        below_count: Int32Array,
        above_count: Int32Array,
    ) -> None:
        tie_lower, tie_upper = np.empty(len(sides)), np.empty(len(sides))
        for split in range(len(sides)):
            left, right, column = sides[split, 2], sides[split, 3], winner[split]
            winner_summary = _merge_pair(
                family,
                _summarize_chain(family, summaries, chains, left, column),
                _summarize_chain(family, summaries, chains, right, column),
            )
            row_count = chain_row_counts[left] + chain_row_counts[right]
            test_key[split] = _compute_key(family, winner_summary, row_count, key_constant)
            tie_lower[split], tie_upper[split] = _compute_tie_bounds(
                family, test_key[split], winner_summary, row_count, key_constant
            )
        chain_indices, chain_slots = _assign_chain_slots(sides, 2, len(chains))
        table = _allocate_tile(len(chain_indices), summaries.shape[1])
        for first_column in range(0, summaries.shape[2], TILE_WIDTH):
            width = min(TILE_WIDTH, summaries.shape[2] - first_column)
            _summarize_tile(family, table, summaries, chains, chain_indices, first_column, width)
            for split in range(len(sides)):
                left, right = chain_slots[sides[split, 2]], chain_slots[sides[split, 3]]
                row_count = chain_row_counts[sides[split, 2]] + chain_row_counts[sides[split, 3]]
                lower_bound, upper_bound, tile_below_count, tile_above_count = tie_lower[split], tie_upper[split], 0, 0
                for j in range(width):
                    key = _compute_key(family, _load_merged(family, table, left, right, j), row_count, key_constant)
                    tile_below_count += key < lower_bound
                    tile_above_count += key > upper_bound
                below_count[split] += tile_below_count
                above_count[split] += tile_above_count

    return compile_kernel(rank_winners, f"_{family}")
