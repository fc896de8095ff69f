"""False answers and power of pooled markets, and their speed: python -m benchmarks.markets [SAMPLE_COUNT | speed]"""

import sys

import numpy as np
import pandas as pd

import pbo_core as pbo
from benchmarks.timing import measure_median_seconds, print_table_header, print_table_row, to_dated_frame

MARKET_CORRELATION = 0.3


def simulate_markets(seed: int, shape: tuple[int, int, int], sharpe: float, has_gaps: bool) -> pd.DataFrame:
    """Return heavy-tailed results of `shape` (rows, markets, sets), each with the true annualized Sharpe `sharpe`.

    A set's results correlate across markets, and half of their variance is common to all sets. With `has_gaps`, every
    second market starts within the first two fifths of the rows, and 2% of each market's rows are holidays.
    """
    rng, (row_count, market_count, set_count) = np.random.default_rng(seed), shape

    def draw_shocks(count: int) -> np.ndarray:
        common, specific = (rng.standard_t(5, (row_count, size, count)) * np.sqrt(3 / 5) for size in (1, market_count))
        return np.sqrt(MARKET_CORRELATION) * common + np.sqrt(1 - MARKET_CORRELATION) * specific

    shocks = (draw_shocks(1) + draw_shocks(set_count)) / np.sqrt(2)
    values = (shocks + sharpe / np.sqrt(252)) * rng.uniform(0.005, 0.015, (market_count, 1))
    if has_gaps:
        starts = rng.integers(0, 2 * row_count // 5, market_count) * (np.arange(market_count) % 2)
        values[(np.arange(row_count)[:, None] < starts) | (rng.random((row_count, market_count)) < 0.02)] = np.nan
    names = [f"asset=M{market}, look={look}" for market in range(market_count) for look in range(set_count)]
    return to_dated_frame(values.reshape(row_count, -1)).set_axis(names, axis=1)


def print_calibration(sample_count: int) -> None:
    print_table_header("Weights", "True Sharpe in each market", "Samples", "Profitable")
    for weighting, sharpe in (("equal", 0), ("inverse_volatility", 0), ("equal", 0.3), ("equal", 0.6)):
        count = sample_count if sharpe == 0 else sample_count // 3
        studies = (
            pbo.run(
                simulate_markets(seed, (1260, 20, 14), sharpe, has_gaps=True),
                market_parameter="asset",
                market_weights=weighting,
                n_blocks=8,
                noise_draws=19,
            )
            for seed in range(count)
        )
        fraction = np.mean([study.verdict.profit == "profitable" for study in studies])
        print_table_row(weighting, sharpe, count, f"{fraction:.1%}")


def print_speed() -> None:
    """Print the time of 200 sets on 50 markets over 2,520 days, from a DataFrame to the verdict and to all results."""
    frame = simulate_markets(0, (2520, 50, 200), 0, has_gaps=False)
    print_table_header("From the DataFrame to", "Pooled", "Unpooled", "Ratio")
    for label, get_result in (("the verdict", lambda study: study.verdict), ("the JSON", pbo.Study.to_dict)):
        pooled, unpooled = measure_median_seconds(
            lambda get_result=get_result: get_result(pbo.run(frame, market_parameter="asset")),
            lambda get_result=get_result: get_result(pbo.run(frame)),
        )
        print_table_row(label, f"{pooled:.2f} s", f"{unpooled:.2f} s", f"{pooled / unpooled:.2f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["speed"]:
        print_speed()
    else:
        print_calibration(*map(int, sys.argv[1:] or [300]))
