"""Technical indicators. Each maps closing prices and a period to a series that is defined from row `period` on."""

from collections.abc import Callable

import pandas as pd


def _compute_rsi(close: pd.Series, period: int) -> pd.Series:
    """Return the RSI with Wilder's smoothing, seeded with the first change, or 50 until the price first changes."""
    change = close.diff()
    mean_gain, mean_absolute_change = (
        series.ewm(alpha=1 / period, adjust=False).mean() for series in (change.clip(lower=0), change.abs())
    )
    return (100 * mean_gain / mean_absolute_change).mask(mean_absolute_change == 0, 50.0)


INDICATORS: dict[str, Callable[[pd.Series, int], pd.Series]] = {
    "EMA": lambda close, period: close.ewm(span=period, adjust=False).mean(),
    "SMA": lambda close, period: close.rolling(period).mean(),
    "RSI": _compute_rsi,
    "ROC": lambda close, period: 100 * (close / close.shift(period) - 1),
    # These windows exclude the current close, which could never break out of a range that includes it.
    "HIGHEST": lambda close, period: close.rolling(period).max().shift(),
    "LOWEST": lambda close, period: close.rolling(period).min().shift(),
}
