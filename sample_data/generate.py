"""Regenerate the synthetic samples and the template: python sample_data/generate.py"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ROW_COUNT, CANDIDATE_COUNT, DAILY_VOLATILITY = 1_000, 50, 0.01
PLANTED_NAME, PLANTED_SHARPE = "variant_17", 2.0
OPTIMIZER_ROW_COUNT, WEIGHT_COUNT, POPULATION_SIZE, GENERATION_COUNT = 750, 10, 15, 8


def generate_noise(seed: int) -> pd.DataFrame:
    values = np.random.default_rng(seed).normal(0, DAILY_VOLATILITY, (ROW_COUNT, CANDIDATE_COUNT))
    names = [f"variant_{number:02}" for number in range(1, CANDIDATE_COUNT + 1)]
    return pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=ROW_COUNT, name="date"), names)


def generate_optimizer_trials(seed: int) -> pd.DataFrame:
    """Return every trial of a genetic search over the weights of indicators that predict nothing."""
    rng, shape = np.random.default_rng(seed), (POPULATION_SIZE, WEIGHT_COUNT)
    market = rng.normal(0, DAILY_VOLATILITY, (OPTIMIZER_ROW_COUNT, 1))
    indicator_returns = rng.normal(size=(OPTIMIZER_ROW_COUNT, WEIGHT_COUNT)) * market

    def backtest(weights: NDArray[np.float64]) -> pd.DataFrame:
        names = [", ".join(f"w{number}={value:.12g}" for number, value in enumerate(row, 1)) for row in weights]
        dates = pd.bdate_range("2022-01-03", periods=OPTIMIZER_ROW_COUNT, name="date")
        return pd.DataFrame(indicator_returns @ weights.T / np.linalg.norm(weights, axis=1), dates, names)

    weights = rng.uniform(-1, 1, shape)
    for _ in range(GENERATION_COUNT - 1):
        trials = backtest(weights)
        elite = weights[np.argsort((trials.mean() / trials.std()).to_numpy())[-POPULATION_SIZE // 3 :]]
        children = np.where(rng.random(shape) < 0.5, *elite[rng.integers(len(elite), size=(2, POPULATION_SIZE))])
        weights = np.vstack([weights, np.clip(children + rng.normal(0, 0.15, shape), -1, 1)])
    return backtest(weights)


def generate_samples() -> dict[str, str]:
    """Return the CSV text of each sample, by file name."""
    planted = generate_noise(seed=2)
    column = planted[PLANTED_NAME]
    planted[PLANTED_NAME] = column - column.mean() + PLANTED_SHARPE * column.std() / np.sqrt(252)
    frames = {
        "noise.csv": generate_noise(seed=1),
        "optimizer_noise.csv": generate_optimizer_trials(seed=7),
        "planted_edge.csv": planted,
        "template.csv": generate_noise(seed=3).iloc[:80, :10],
    }
    # Adding 0.0 converts -0.0 to 0.0.
    return {name: frame.round(4).add(0.0).to_csv(lineterminator="\n") for name, frame in frames.items()}


if __name__ == "__main__":
    for name, text in generate_samples().items():
        Path(__file__).with_name(name).write_text(text, newline="")
