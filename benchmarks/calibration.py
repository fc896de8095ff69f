"""False verdict rates and forecast errors on simulated data: python -m benchmarks.calibration [SAMPLE_COUNT]"""

import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pbo_core as pbo
from benchmarks import worlds
from benchmarks.timing import print_table_header, print_table_row
from pbo_core.config.settings import OBJECTIVES, RULES

VERDICTS = ("reliable", "profitable", "losing")
FORECAST_GENERATORS: dict[str, worlds.DataGenerator] = {
    "independent": worlds.simulate_independent_noise,
    "crossovers": worlds.simulate_crossovers,
    "autocorrelated": worlds.simulate_autocorrelation,
    "all have Sharpe 1, correlated at 0.7": worlds.simulate_equal_edges,
    "one has Sharpe 2": worlds.simulate_planted_edge,
    "one has Sharpe 4": partial(worlds.simulate_planted_edge, sharpe=4),
    "true Sharpes spread as N(0.2, 0.5)": worlds.simulate_dispersed_edges,
}


def compute_verdict_rates(
    generator: worlds.DataGenerator, sample_count: int, row_count: int, has_skill: bool = False, **settings: Any
) -> dict[str, float]:
    """Return the fraction of all samples that get each of `VERDICTS` and whose pick has, or lacks, true skill."""
    counts: Counter[str] = Counter()
    for seed in range(sample_count):
        study, true_sharpe = worlds.simulate_study(generator, row_count, seed, **settings)
        if (true_sharpe > 0) == has_skill:
            counts.update((study.verdict.selection, study.verdict.profit))
    return {verdict: counts[verdict] / sample_count for verdict in VERDICTS}


def estimate_james_stein(study: pbo.Study) -> float:
    """Return the pick's Sharpe ratio, shrunk towards the candidates' mean by the positive-part James-Stein factor."""
    sharpes, variance = study.analysis.basis.sharpes, study.returns.periods_per_year / study.returns.row_count
    deviations = sharpes - sharpes.mean()
    factor = max(0, 1 - (len(sharpes) - 3) * variance / np.sum(deviations**2))
    return float(sharpes.mean() + factor * deviations[study.pick.column_index])


def _format_rates(verdict_rates: dict[str, float]) -> str:
    return " / ".join(f"{100 * rate:.1f}" for rate in verdict_rates.values())


def print_verdict_rates(sample_count: int) -> None:
    print(f"Percent called {' / '.join(VERDICTS)}, of {sample_count} data sets each")
    print_table_header("Objective", "Rows", *worlds.NO_SKILL_GENERATORS, "planted")
    cases = [(objective, 1000) for objective in OBJECTIVES if objective != "information_ratio"]
    for objective, row_count in [*cases, ("sharpe", 250), ("sharpe", 120), ("sharpe", 60)]:
        false_rates = (
            compute_verdict_rates(generator, sample_count, row_count, objective=objective)
            for generator in worlds.NO_SKILL_GENERATORS.values()
        )
        true_rates = compute_verdict_rates(
            worlds.simulate_planted_edge, sample_count, row_count, has_skill=True, objective=objective
        )
        print_table_row(objective, f"{row_count:,}", *map(_format_rates, (*false_rates, true_rates)))
    print_table_header("World", "1,000 rows", "250 rows")
    for name, generator in worlds.SPURIOUS_SKILL_GENERATORS.items():
        print_table_row(
            name,
            *(_format_rates(compute_verdict_rates(generator, sample_count, row_count)) for row_count in (1000, 250)),
        )


def _compute_forecast_errors(study: pbo.Study, true_sharpe: float) -> np.ndarray:
    """Return the errors of the backtest, James-Stein and adjusted Sharpe ratios, and of the last one's two bounds."""
    forecast = study.forecast
    estimates = [forecast.backtest, estimate_james_stein(study), forecast.adjusted]
    return np.array([*estimates, forecast.adjusted_low, forecast.adjusted_high]) - true_sharpe


def print_forecast_errors(sample_count: int) -> None:
    print("\nRoot mean square error in the pick's true Sharpe, over 1,260 rows")
    print_table_header("World", "Backtest", "James-Stein", "Adjusted", "Range covers", "Low end too high")
    for name, generator in FORECAST_GENERATORS.items():
        *estimate_errors, low, high = np.transpose(
            [_compute_forecast_errors(*worlds.simulate_study(generator, 1260, seed)) for seed in range(sample_count)]
        )
        rmse_cells = (f"{np.sqrt(np.mean(errors**2)):.2f}" for errors in estimate_errors)
        print_table_row(name, *rmse_cells, f"{np.mean((low <= 0) & (high >= 0)):.0%}", f"{np.mean(low > 0):.0%}")


def _simulate_on_grid(
    generator: worlds.DataGenerator, rng: np.random.Generator, row_count: int
) -> worlds.SimulatedData:
    """Return the generator's data with its columns on a 5 × 10 parameter grid, which the plateau rule requires."""
    sample = generator(rng, row_count)
    grid = pd.MultiIndex.from_product([range(5), range(10)], names=["a", "b"])
    return replace(sample, data=pd.DataFrame(sample.data, columns=grid))


def print_rule_rates(sample_count: int) -> None:
    print("\nPercent called profitable under each rule, and in which some rule is told apart from best; 1,000 rows")
    print_table_header("World", *RULES, "Told apart")
    for name, generator in worlds.NO_SKILL_GENERATORS.items():
        counts: Counter[str] = Counter()
        for seed in range(sample_count):
            study = worlds.simulate_study(partial(_simulate_on_grid, generator), 1000, seed, noise_draws=19)[0]
            counts.update(rule for rule in RULES if study.changed(rule=rule).verdict.profit == "profitable")
            counts["different"] += bool(((study.rules["gap_low"] > 0) | (study.rules["gap_high"] < 0)).any())
        print_table_row(name, *(f"{100 * counts[key] / sample_count:.1f}" for key in (*RULES, "different")))


def main(sample_count: int = 200) -> None:
    for print_table in (print_verdict_rates, print_forecast_errors, print_rule_rates):
        print_table(sample_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
