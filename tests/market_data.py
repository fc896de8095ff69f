"""Results of several parameter sets in markets with different starts and holidays."""

import numpy as np
import pandas as pd

MARKETS, LOOKBACKS = ("AAA", "BBB", "CCC", "DDD"), (5, 10, 20)


def make_market_frame(row_count=360, has_gaps=True):
    rng = np.random.default_rng(26)
    columns = {}
    for number, market in enumerate(MARKETS):
        is_open = np.ones(row_count, bool)
        if has_gaps and number:
            is_open[: 30 * number] = False
            is_open[number + 100 :: 17 + number] = False
        for lookback in LOOKBACKS:
            results = rng.normal(0.0004, 0.005 * (number + 1), row_count)
            columns[f"asset={market}, look={lookback}"] = np.where(is_open, results, np.nan)
    return pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=row_count, name="date"))
