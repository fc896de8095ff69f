"""`MarketPanel`, the per-market results behind a matrix whose candidates are pooled across markets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import MarketWeighting
from pbo_core.utils.arrays import BoolArray, FloatArray

MIN_ROWS_FOR_VOLATILITY = 20
"""The non-zero results that a market needs before its volatility sets its weight."""


def divide_or_zero(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    return np.divide(numerators, denominators, out=np.zeros(numerators.shape), where=denominators > 0)


def compute_inverse_volatilities(values: FloatArray) -> FloatArray:
    """Return 1 / the standard deviation of all earlier results, for each cell of `values` [row, market, set].

    It is NaN until a series has `MIN_ROWS_FOR_VOLATILITY` non-zero results that vary.
    """
    inverse_volatilities = np.full(values.shape, np.nan)
    for market in range(values.shape[1]):
        earlier = pd.DataFrame(values[:, market]).shift()
        std = earlier.expanding().std()
        is_measured = ((earlier.abs() > 0).cumsum() >= MIN_ROWS_FOR_VOLATILITY) & (std > 0)
        inverse_volatilities[:, market] = 1 / std.where(is_measured)
    return inverse_volatilities


@dataclass(frozen=True, eq=False, repr=False)
class MarketPanel:
    parameter: str
    markets: tuple[str, ...]
    set_names: tuple[str, ...]
    """The parameter sets. They include every candidate of the pooled matrix, and any that was left out later."""
    source_names: tuple[str, ...]
    """The source's column for each market and set, market by market; "" if it had none."""
    values: FloatArray
    """[row, market, set], with NaN where a market has no data."""
    inverse_volatilities: FloatArray | None = None
    """In the shape of `values`, or None for equal weights."""

    @property
    def weighting(self) -> MarketWeighting:
        return "equal" if self.inverse_volatilities is None else "inverse_volatility"

    def _select_cells(self, key: tuple[Any, ...]) -> Self:
        values, inverse_volatilities = (
            None if array is None else array[key] for array in (self.values, self.inverse_volatilities)
        )
        return replace(self, values=np.asarray(values), inverse_volatilities=inverse_volatilities)

    def slice_rows(self, rows: slice | BoolArray) -> Self:
        return self._select_cells((rows,))

    def select_sets(self, names: Sequence[str]) -> Self:
        if tuple(names) == self.set_names:
            return self
        columns = pd.Index(self.set_names).get_indexer(pd.Index(names))
        source_names = np.array(self.source_names, object).reshape(len(self.markets), -1)[:, columns]
        return replace(self._select_cells((..., columns)), set_names=tuple(names), source_names=(*source_names.flat,))

    def find_traded_cells(self) -> pd.DataFrame:
        """Return whether each market (rows) has any data for each set (columns)."""
        return pd.DataFrame(~np.isnan(self.values).all(axis=0), list(self.markets), list(self.set_names))

    def compute_weights(self) -> FloatArray:
        """Return the weights [row, market, set], which sum to 1 over the markets that have data on a row."""
        return _compute_weights(self.values, self.inverse_volatilities)

    def pool_results(self) -> FloatArray:
        """Return each set's result across the markets, [row, set], with NaN where no market has data."""
        return _pool(self.values, self.inverse_volatilities)

    def pool_choices(self, set_indices: np.ndarray) -> FloatArray:
        """Return the result in each row of trading the set `set_indices[m]` in each market m."""
        chosen = self._select_cells((slice(None), np.arange(len(self.markets))[:, None], set_indices[:, None]))
        return np.nan_to_num(chosen.pool_results()[:, 0])

    def pool_cells(self, cells: FloatArray) -> FloatArray:
        """Return the weighted sum over markets of finite `cells` in the shape of `values`, such as turnover."""
        return np.ascontiguousarray(np.einsum("rms,rms->rs", self.compute_weights(), cells))


def _compute_weights(values: FloatArray, inverse_volatilities: FloatArray | None) -> FloatArray:
    has_data = ~np.isnan(values)
    sizes = has_data.astype(np.float64)
    if inverse_volatilities is not None:
        is_measured = has_data & ~np.isnan(inverse_volatilities)
        measured_sizes = np.where(is_measured, inverse_volatilities, 0)
        # A market whose volatility is not yet known takes the mean size of the others.
        mean_sizes = divide_or_zero(
            measured_sizes.sum(axis=1, keepdims=True), is_measured.sum(axis=1, keepdims=True, dtype=np.float64)
        )
        sizes = np.where(is_measured, measured_sizes, sizes * np.where(mean_sizes > 0, mean_sizes, 1))
    return divide_or_zero(sizes, sizes.sum(axis=1, keepdims=True))


def _pool(values: FloatArray, inverse_volatilities: FloatArray | None) -> FloatArray:
    if inverse_volatilities is None and not np.isnan(means := values.mean(axis=1)).any():
        return np.asarray(means)
    has_data = ~np.isnan(values)
    totals = np.sum(values * _compute_weights(values, inverse_volatilities), axis=1, where=has_data)
    return np.where(has_data.any(axis=1), totals, np.nan)
