"""False answers and power for the best of n trials, given alone: python -m benchmarks.single_backtest [SAMPLE_COUNT]"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

import pbo_core as pbo
from benchmarks.timing import print_table_header, print_table_row

ROW_COUNT = 1_260
TRIAL_COUNTS = (1, 20, 200)

type NoiseGenerator = Callable[[Generator, tuple[int, int]], np.ndarray]

NOISE_GENERATORS: dict[str, NoiseGenerator] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(4, shape) / np.sqrt(2),
    "negative skew": lambda rng, shape: (0.25 - rng.gamma(0.25, size=shape)) / 0.5,
    "autocorrelated": lambda rng, shape: lfilter([np.sqrt(1 - 0.3**2)], [1, -0.3], rng.normal(size=shape), axis=0),
}
"""Independent trials with zero mean and unit variance."""


def evaluate_sample(noise: str, true_sharpe: float, trial_count: int, seed: int) -> dict[str, float]:
    """Return the outcome for the best of `trial_count` trials, of which the first has `true_sharpe`."""
    values = 0.01 * NOISE_GENERATORS[noise](np.random.default_rng([seed, trial_count]), (ROW_COUNT, trial_count))
    values[:, 0] += 0.01 * true_sharpe / np.sqrt(252)
    best_column = int((values.mean(axis=0) / values.std(axis=0)).argmax())
    study = pbo.run(values[:, [best_column]], kind="return", n_trials=trial_count, seed=seed)
    return {"profitable": study.verdict.profit == "profitable", "forecast": study.forecast.sharpe}


def main(sample_count: int = 400) -> None:
    print_table_header("Trials", *(f"Profitable (mean forecast), best of {count}" for count in TRIAL_COUNTS))
    worlds = [(noise, 0.0) for noise in NOISE_GENERATORS] + [("normal", sharpe) for sharpe in (1.0, 1.5, 2.0)]
    for noise, true_sharpe in worlds:
        cells = []
        for trial_count in TRIAL_COUNTS:
            seeds = range(sample_count // 4 if true_sharpe else sample_count)
            samples = [evaluate_sample(noise, true_sharpe, trial_count, seed) for seed in seeds]
            means = pd.DataFrame(samples).mean()
            cells.append(f"{means['profitable']:.1%} ({means['forecast']:.2f})")
        print_table_row(f"one has a Sharpe of {true_sharpe:g}" if true_sharpe else f"no edge, {noise}", *cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
