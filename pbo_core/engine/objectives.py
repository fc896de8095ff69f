"""The scorer of each objective: its kernel family, its input values, and the conversion of its keys to scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd

from pbo_core.config.settings import ObjectiveName
from pbo_core.engine import kernels
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.utils.arrays import (
    FloatArray,
    Int32Array,
    IntArray,
    allocate_aligned_zeros,
    as_readonly,
    as_readonly_any_order,
)
from pbo_core.utils.parallel import make_chunks, parallel_map

MetricName = ObjectiveName | Literal["max_drawdown"]
type ChunkScorer = Callable[[slice], FloatArray]

_MAX_SEGMENT_ROWS = 512
"""The longest run of rows summed directly. Longer sums lose the precision that separates a tie from a difference."""


def compute_log_growth(values: FloatArray) -> FloatArray:
    """Return ln(1 + values), with `kernels.RUIN_LOG_GROWTH` for a loss of 100% or more."""
    growth = np.empty_like(values)

    def fill_rows(rows: slice) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            np.fmax(np.log1p(values[rows], out=growth[rows]), kernels.RUIN_LOG_GROWTH, out=growth[rows])

    parallel_map(
        fill_rows, make_chunks(len(values), values.size / max(len(values), 1), max_chunk_cost=1e5), "Compounding"
    )
    return growth


def _compute_segment_edges(row_ranges: IntArray) -> IntArray:
    """Return the edges of disjoint segments from which each of the possibly overlapping `row_ranges` can be merged."""
    return np.union1d(row_ranges, np.arange(row_ranges.min(), row_ranges.max(), _MAX_SEGMENT_ROWS)[1:])


def collect_scores(score_chunk: ChunkScorer, chain_count: int, column_count: int) -> FloatArray:
    """Return the scores of all chains, [chain, column], computed in chunks that stay in the CPU cache."""
    scores = np.empty((chain_count, column_count))

    def fill_chunk(chunk: slice) -> None:
        scores[chunk] = score_chunk(chunk)

    parallel_map(fill_chunk, make_chunks(chain_count, column_count, max_chunk_cost=5e4), "Scoring")
    return scores


@dataclass(frozen=True, eq=False)
class Scorer:
    """The evaluator of one metric on one rows × candidates matrix."""

    family: int
    values: FloatArray
    key_constant: float
    keys_to_scores: Callable[[FloatArray, FloatArray], FloatArray]
    """The function that maps keys and their row counts to scores."""
    hurdle_series: pd.Series | None = None

    @cached_property
    def hurdle(self) -> FloatArray:
        """The amount subtracted from each row: `hurdle_series`, or zeros without one."""
        return np.zeros(len(self.values)) if self.hurdle_series is None else np.array(self.hurdle_series, np.float64)

    def summarize_ranges(self, row_ranges: IntArray, center: FloatArray | None = None) -> FloatArray:
        """Return summaries [piece, component, candidate] of `values - hurdle - center`, reading each row once."""
        (row_count, column_count), edges = self.values.shape, _compute_segment_edges(row_ranges)
        inputs = self.values, self.hurdle, np.zeros(column_count) if center is None else center
        segments = np.zeros((len(edges) - 1, kernels.get_summary_size(self.family), column_count))

        def summarize_rows(chunk: slice) -> None:
            kernels.build_row_summarizer(self.family)(*inputs, edges[chunk.start : chunk.stop + 1], segments[chunk])

        def summarize_columns(chunk: slice) -> None:
            kernels.build_column_summarizer(self.family)(*inputs, edges, chunk.start, chunk.stop, segments)

        if self.values.flags.c_contiguous:
            parallel_map(
                summarize_rows,
                make_chunks(len(segments), self.values.size / max(len(segments), 1)),
                "Summarising blocks",
            )
        else:
            parallel_map(summarize_columns, make_chunks(column_count, row_count), "Summarising blocks")
        return self.merge_spans(segments, np.searchsorted(edges, row_ranges), np.arange(len(segments)))

    def summarize_resamples(
        self, row_ranges: IntArray, center: FloatArray, row_orders: IntArray
    ) -> Iterator[FloatArray]:
        """Return an iterator of `summarize_ranges` results, one per resample r, whose row t is `row_orders[r, t]`."""
        edges = _compute_segment_edges(row_ranges)
        segments = np.empty((len(row_orders), len(edges) - 1, kernels.get_summary_size(self.family), len(center)))
        strip_shape = 1 + len(self.values) + kernels.STRIP_WIDTH, min(kernels.STRIP_WIDTH, len(center))
        strip = allocate_aligned_zeros(strip_shape, np.float64)
        total = allocate_aligned_zeros((1, 4, kernels.STRIP_WIDTH), np.float64)
        kernels.build_resample_summarizer(self.family)(
            as_readonly(self.values), self.hurdle, center, row_orders, edges, strip, total, segments
        )
        return map(
            partial(self.merge_spans, spans=np.searchsorted(edges, row_ranges), order=np.arange(len(edges) - 1)),
            segments,
        )

    def merge_spans(self, summaries: FloatArray, spans: IntArray, order: IntArray) -> FloatArray:
        """Return, for each (start, stop) in `spans`, the merged summary of the pieces `order[start:stop]`."""
        merged = np.zeros((len(spans), *summaries.shape[1:]))
        kernels.merge_summaries(self.family, summaries, spans, order, merged)
        return merged

    def build_chunk_scorer(
        self, row_ranges: IntArray, chains: Int32Array, columns: IntArray | Int32Array | None = None
    ) -> ChunkScorer:
        """Return a thread-safe function that gives the `compute_scores` of a slice of `chains`, with two axes."""
        row_counts = np.append(row_ranges[:, 1] - row_ranges[:, 0], 0)[chains].sum(axis=1, dtype=np.float64)
        piece_columns = np.zeros(chains.shape, np.int32)
        if columns is not None:
            piece_columns[:] = columns.reshape(len(chains), -1)
        chains, summaries = np.array(chains, np.int32, order="C"), self.summarize_ranges(row_ranges)

        def score_chunk(chunk: slice) -> FloatArray:
            keys = np.empty((len(chains[chunk]), self.values.shape[1] if columns is None else 1))
            kernels.compute_chain_keys(
                self.family, summaries, chains[chunk], piece_columns[chunk], row_counts[chunk], self.key_constant, keys
            )
            return self.keys_to_scores(keys, row_counts[chunk, None])

        return score_chunk

    def compute_scores(
        self, row_ranges: IntArray, chains: Int32Array, columns: IntArray | Int32Array | None = None
    ) -> FloatArray:
        """Return the score of each chain of `row_ranges`.

        `columns` gives the candidate of each chain, or of each position in each chain, and the result is [chain].
        Without `columns`, the result is [chain, candidate].
        """
        score_chunk = self.build_chunk_scorer(row_ranges, chains, columns)
        scores = collect_scores(score_chunk, len(chains), self.values.shape[1] if columns is None else 1)
        return scores if columns is None else scores[:, 0]

    def compute_full_history_scores(self) -> FloatArray:
        """Return every candidate's score on all rows."""
        return np.asarray(self.compute_scores(np.array([[0, len(self.values)]]), np.zeros((1, 1), np.int32))[0])


def _compute_signed_sqrt(keys: FloatArray) -> FloatArray:
    """Return sign(keys) * sqrt(|keys|), with results within rounding error of zero set to zero."""
    root = np.sqrt(np.abs(keys))
    return np.where(root > kernels.TOLERANCE, np.copysign(root, keys), 0.0)


def _convert_sharpe_keys(periods_per_year: float, keys: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return the annualized Sharpe ratios (ddof=1) for keys of the SHARPE family."""
    return np.asarray(
        _compute_signed_sqrt(keys / (row_counts - np.abs(keys)))
        * np.sqrt((row_counts - 1) / row_counts * periods_per_year)
    )


def compute_sharpe_from_sums(
    row_counts: FloatArray | int, sums: FloatArray, sums_of_squares: FloatArray, periods_per_year: float
) -> FloatArray:
    """Return the annualized Sharpe ratio from precomputed sums, or 0 where the rows are constant."""
    squared_deviations = sums_of_squares - sums**2 / row_counts
    sd = np.sqrt(
        np.where(squared_deviations > kernels.TOLERANCE * sums_of_squares, squared_deviations, np.inf)
        / np.maximum(row_counts - 1, 1)
    )
    return np.asarray(sums / row_counts / sd * np.sqrt(periods_per_year))


def _convert_sortino_keys(periods_per_year: float, keys: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return the annualized Sortino ratios for keys of the SORTINO family."""
    return np.asarray(_compute_signed_sqrt(keys / row_counts) * np.sqrt(periods_per_year))


def _compute_cagr(periods_per_year: float, log_growth: FloatArray, row_counts: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.asarray(np.expm1(log_growth * periods_per_year / row_counts))


def _compute_cagr_from_profit(
    periods_per_year: float, capital: float, profit: FloatArray, row_counts: FloatArray
) -> FloatArray:
    return _compute_cagr(periods_per_year, compute_log_growth(profit / capital), row_counts)


def _round_to_break_even(break_even: float, keys: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return `keys` as scores, rounding those near `break_even` to it so that rounding error never counts as a loss."""
    return np.where(np.abs(keys - break_even) < kernels.TOLERANCE, break_even, keys)


def get_break_even_score(objective: object) -> float:
    """Return the score of `objective` that means neither profit nor loss."""
    return 1.0 if objective == "profit_factor" else 0.0


def has_percentage_metrics(returns: Returns) -> bool:
    """Return whether CAGR and percentage drawdown are defined, which for money requires capital."""
    return returns.unit == "return" or returns.capital is not None


def validate_metric_inputs(returns: Returns, metric: object) -> None:
    """Raise `InputError` if `metric` requires a benchmark or capital that `returns` lacks."""
    if metric == "information_ratio" and returns.benchmark is None:
        raise InputError(
            "The information ratio needs a benchmark, but `benchmark` is not set. "
            "Set `benchmark`, or choose another `objective`."
        )
    if metric == "cagr" and not has_percentage_metrics(returns):
        raise InputError(
            "CAGR needs capital when the data is in money, but `capital` is not set. "
            "Set `capital`, or choose another `objective`."
        )


def build_mean_scorer(values: FloatArray) -> Scorer:
    """Return a scorer of the column means of any rows × columns array."""
    return Scorer(kernels.TOTAL, as_readonly_any_order(values), -np.inf, np.divide)


def build_sharpe_scorer(values: FloatArray, periods_per_year: float, hurdle: pd.Series | None = None) -> Scorer:
    """Return a scorer of the annualized Sharpe ratio of any rows × columns array, in excess of `hurdle`."""
    return Scorer(
        kernels.SHARPE,
        as_readonly_any_order(values),
        float(periods_per_year),
        partial(_convert_sharpe_keys, periods_per_year),
        hurdle,
    )


def build_scorer(returns: Returns, metric: MetricName) -> Scorer:
    """Return the scorer of `metric` on `returns`."""
    values, periods_per_year, capital = returns.values, float(returns.periods_per_year), returns.capital
    validate_metric_inputs(returns, metric)
    if metric in ("sharpe", "information_ratio"):
        return build_sharpe_scorer(
            values, periods_per_year, returns.risk_free if metric == "sharpe" else returns.benchmark
        )
    if metric == "sortino":
        return Scorer(
            kernels.SORTINO,
            values,
            periods_per_year,
            partial(_convert_sortino_keys, periods_per_year),
            returns.risk_free,
        )
    if metric == "mean":
        return build_mean_scorer(values)
    if metric == "profit_factor":
        return Scorer(kernels.PROFIT_FACTOR, values, periods_per_year, partial(_round_to_break_even, 1.0))
    if returns.unit == "return":
        return _build_compounding_scorer(values, periods_per_year, metric)
    if metric == "calmar":
        return Scorer(kernels.CALMAR_MONEY, values, periods_per_year, partial(_round_to_break_even, 0.0))
    if metric == "max_drawdown":
        return Scorer(
            kernels.DRAWDOWN,
            values,
            periods_per_year,
            lambda drawdown, _: np.minimum(drawdown / capital, 1) if capital else drawdown,
        )
    assert capital
    return Scorer(kernels.TOTAL, values, -capital, partial(_compute_cagr_from_profit, periods_per_year, capital))


def _build_compounding_scorer(values: FloatArray, periods_per_year: float, metric: MetricName) -> Scorer:
    """Return the scorer of CAGR, Calmar or maximum drawdown for simple returns, which it converts to log growth."""
    log_growth = as_readonly(compute_log_growth(values))
    if metric == "cagr":
        return Scorer(kernels.TOTAL, log_growth, kernels.RUIN_LOG_GROWTH, partial(_compute_cagr, periods_per_year))
    if metric == "calmar":
        return Scorer(kernels.CALMAR, log_growth, periods_per_year, partial(_round_to_break_even, 0.0))
    return Scorer(kernels.DRAWDOWN, log_growth, periods_per_year, lambda log_drawdown, _: -np.expm1(-log_drawdown))
