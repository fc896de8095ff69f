"""False answers on pure factor exposure, and power for an alpha: python -m benchmarks.factors [SAMPLE_COUNT]"""

import sys

import numpy as np
import pandas as pd

import pbo_core as pbo
from benchmarks.timing import print_table_header, print_table_row

CANDIDATE_COUNT = 20
FACTOR_SHARPES = np.array([0.5, 0.4, 0.6, 0.8, 0.7, 0.8])
"""Annualized and independent, so that their joint Sharpe ratio is 1.6 and an error in the betas matters."""


def simulate_exposure(
    seed: int, row_count: int, periods_per_year: int, alpha_sharpe: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return candidates and heavy-tailed factors. Every candidate's residual has the Sharpe ratio `alpha_sharpe`."""
    rng, root_periods = np.random.default_rng(seed), np.sqrt(periods_per_year)
    shocks = rng.standard_t(5, (row_count, len(FACTOR_SHARPES))) * np.sqrt(3 / 5)
    factors = 0.1 / root_periods * (shocks + FACTOR_SHARPES / root_periods)
    betas = rng.normal(0.4, 0.15, (len(FACTOR_SHARPES), CANDIDATE_COUNT))
    residuals = 0.06 / root_periods * rng.normal(alpha_sharpe / root_periods, 1, (row_count, CANDIDATE_COUNT))
    return pd.DataFrame(factors @ betas + residuals).add_prefix("s"), pd.DataFrame(factors).add_prefix("factor_")


def evaluate_sample(seed: int, row_count: int, periods_per_year: int, alpha_sharpe: float) -> dict[str, bool]:
    candidates, factors = simulate_exposure(seed, row_count, periods_per_year, alpha_sharpe)
    study = pbo.run(
        candidates,
        kind="return",
        factors=factors,
        factors_kind="return",
        risk_free=0,
        periods_per_year=periods_per_year,
        n_blocks=8,
        noise_draws=19,
    )
    assert study.forecast is not None
    return {
        "profitable": study.verdict.profit == "profitable",
        "profitable_against_cash": study.changed(basis="absolute").verdict.profit == "profitable",
        "is_covered": study.forecast.adjusted_low <= alpha_sharpe <= study.forecast.adjusted_high,
    }


def main(sample_count: int = 200) -> None:
    """Print the rates. A false-positive rate needs more precision, so it gets 2.5 times `sample_count`."""
    print_table_header("Rows", "True Sharpe of alpha", "Profitable", "Profitable against cash", "90% range holds it")
    for label, row_count, periods_per_year in (("1,260 days", 1260, 252), ("120 months", 120, 12)):
        for alpha_sharpe in (0.0, 1.0, 1.5):
            seeds = range(sample_count if alpha_sharpe else 5 * sample_count // 2)
            samples = pd.DataFrame(evaluate_sample(seed, row_count, periods_per_year, alpha_sharpe) for seed in seeds)
            print_table_row(label, f"{alpha_sharpe:g}", *(f"{rate:.1%}" for rate in samples.mean()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
