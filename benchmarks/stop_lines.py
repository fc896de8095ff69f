"""How often the stop lines are touched: python -m benchmarks.stop_lines [STUDY_COUNT]"""

import sys
from functools import partial

import numpy as np

from benchmarks import worlds
from benchmarks.timing import print_table_header, print_table_row
from pbo_core.monitoring.check import find_stop_label
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.monitoring.live_results import LiveResults
from pbo_core.study.analysis import Analysis
from pbo_core.utils.arrays import FloatArray

ROWS_PER_YEAR = 252
FALSE_STOP_YEARS = (1, 2, 3, 5, 10)
PATHS_PER_STUDY = 40


def find_stop_year(frozen: FrozenDecision, results: FloatArray) -> float:
    """Return the time of the first stop in years, or infinity."""
    label = find_stop_label(frozen, LiveResults(frozen.round, values=tuple(results.tolist())))
    return int(label.removeprefix("row ")) / ROWS_PER_YEAR if label else np.inf


def print_false_stops(study_count: int) -> None:
    print("\nFalse stops: each path draws a true Sharpe ratio from the frozen forecast's range, and keeps it")
    print_table_header("History", *(f"{years} y" for years in FALSE_STOP_YEARS))
    for sharpe, history_years in ((0, 2), (0, 10), (2.5, 2), (2.5, 5), (1.5, 20)):
        stop_years = []
        for seed in range(study_count):
            world = partial(worlds.simulate_planted_edge, sharpe=sharpe)
            study = worlds.simulate_study(world, history_years * ROWS_PER_YEAR, seed)[0]
            frozen, generator = study.freeze(), np.random.default_rng([seed, history_years])
            forecast = study.analysis.require_result(Analysis.forecast)
            for true_sharpe in forecast.sample_sharpes(generator.standard_normal(PATHS_PER_STUDY)):
                shocks = generator.normal(0, 0.01, max(FALSE_STOP_YEARS) * ROWS_PER_YEAR)
                stop_years.append(find_stop_year(frozen, shocks + true_sharpe * worlds.UNIT_SHARPE_MEAN))
        rates = (f"{np.mean(np.array(stop_years) <= years):.1%}" for years in FALSE_STOP_YEARS)
        print_table_row(f"{history_years} years, true Sharpe {sharpe}", *rates)


def print_stop_times(study_count: int) -> None:
    print("\nA pick with a true Sharpe of 2.5 over five years, and then another: how soon it is stopped")
    months_by_sharpe: dict[float, list[float]] = {live_sharpe: [] for live_sharpe in (2.5, 1, 0, -1.5)}
    for seed in range(study_count):
        frozen = worlds.simulate_study(partial(worlds.simulate_planted_edge, sharpe=2.5), 1260, seed)[0].freeze()
        for shocks in np.random.default_rng([seed, 1]).normal(0, 0.01, (PATHS_PER_STUDY // 4, 3 * ROWS_PER_YEAR)):
            for live_sharpe, months in months_by_sharpe.items():
                months.append(12 * find_stop_year(frozen, shocks + live_sharpe * worlds.UNIT_SHARPE_MEAN))
    print_table_header("Sharpe afterwards", "Within 3 months", "6 months", "A year", "3 years", "Median months")
    for live_sharpe, months in months_by_sharpe.items():
        median = np.quantile(months, 0.5, method="higher")
        stop_rates = (f"{np.mean(np.array(months) <= limit):.0%}" for limit in (3, 6, 12, 36))
        print_table_row(live_sharpe, *stop_rates, f"{median:.0f}" if median < np.inf else "over 36")


def main(study_count: int = 60) -> None:
    print_false_stops(study_count)
    print_stop_times(study_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
