"""Verdicts on edges that end, and false declines on steady ones: python -m benchmarks.stability [SAMPLE_COUNT]"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks import worlds
from benchmarks.timing import print_table_header, print_table_row

NINE_YEARS = 9 * 252


def simulate_dead_edge(rng: Generator, row_count: int, is_shared: bool = False) -> worlds.SimulatedData:
    """Return noise with a true Sharpe of 3 in the first third of the rows, and none afterwards.

    The first candidate has that edge. If `is_shared`, all candidates have it, and they correlate at 0.7.
    """
    values = rng.normal(0, 0.01, (row_count, worlds.CANDIDATE_COUNT))
    if is_shared:
        values = np.sqrt(0.3) * values + np.sqrt(0.7) * rng.normal(0, 0.01, (row_count, 1))
    values[: row_count // 3, : None if is_shared else 1] += 3 * worlds.UNIT_SHARPE_MEAN
    return worlds.SimulatedData(values)


def evaluate_sample(generator: worlds.DataGenerator, row_count: int, seed: int) -> dict[str, float]:
    study = worlds.simulate_study(generator, row_count, seed, noise_draws=19)[0]
    stability = study.stability
    return {
        "profitable": study.verdict.profit == "profitable",
        "declined": stability.declined,
        "concentrated": stability.is_concentrated,
        "forecast": study.forecast.sharpe,
        "break_error_rows": abs(stability.break_row - row_count // 3) if stability.declined else np.nan,
    }


def main(sample_count: int = 200) -> None:
    print_table_header("World", "Profitable", "Declined", "Concentrated", "Mean forecast", "Median error of the break")
    for name, generator, row_count, has_break in (
        ("one dead edge", simulate_dead_edge, NINE_YEARS, True),
        ("a shared dead edge", partial(simulate_dead_edge, is_shared=True), NINE_YEARS, True),
        ("planted", worlds.simulate_planted_edge, 1000, False),
        ("rough", worlds.simulate_heavy_tails, 1000, False),
        ("trades", worlds.simulate_sparse_trades, 1000, False),
    ):
        samples = pd.DataFrame(evaluate_sample(generator, row_count, seed) for seed in range(sample_count))
        rates = (f"{samples[column].mean():.1%}" for column in ("profitable", "declined", "concentrated"))
        break_error = f"{samples['break_error_rows'].median():.0f} rows" if has_break else ""
        print_table_row(name, *rates, f"{samples['forecast'].mean():.2f}", break_error)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
