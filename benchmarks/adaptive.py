"""False verdicts and power after an optimizer's search: python -m benchmarks.adaptive [SAMPLE_COUNT]

Setting `search="fixed"` gives the answers of a study that ignores how the trials were chosen.
"""

import sys
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

import pbo_core as pbo
from benchmarks import worlds
from benchmarks.adaptive_worlds import OPTIMIZERS, STRATEGIES, SearchWorld, search_randomly, simulate_trend_grid
from benchmarks.timing import print_table_header, print_table_row

ROW_COUNT = 756
TRIAL_COUNTS = (100, 200, 100, 400, 200, 100, 300, 100, 200, 800) * 2 + (2000,)
"""Successive samples cycle through these, so that the slow, large searches are few."""
CONDITIONS: dict[str, dict[str, Any]] = {
    "Neither": {},
    "Costs": {"cost_bps": 4},
    "Drift": {"has_drift": True},
    "Both": {"cost_bps": 4, "has_drift": True},
}
FIXED_GENERATORS: dict[str, worlds.DataGenerator] = {
    "one has Sharpe 2": worlds.simulate_planted_edge,
    "all have Sharpe 1": worlds.simulate_equal_edges,
    "Sharpes spread as N(0.2, 0.5)": worlds.simulate_dispersed_edges,
    **{
        f"random search, {strategy}, {count} parameters": SearchWorld(
            search_randomly, strategy, 100, count, 4, False, 3
        )
        for strategy, count in product(STRATEGIES, (3, 15))
    },
    **{
        f"{name}, {'named' if has_names else 'unnamed'}": partial(
            simulate_trend_grid, is_crossover=name == "crossovers", has_names=has_names
        )
        for name, has_names in product(("crossovers", "lookbacks"), (True, False))
    },
}


def _measure_study(study: pbo.Study, true_sharpe: float) -> dict[str, float]:
    row = {"true": true_sharpe, "backtest": study.forecast.backtest, "detected": study.search.kind == "adaptive"}
    row["deflated"] = study.sharpe.deflated >= 0.95
    for prefix, search in (("", None), ("fixed_", "fixed"), ("adaptive_", "adaptive")):
        variant = study.changed(search=search)
        row[f"{prefix}profitable"] = variant.verdict.profit == "profitable"
        row[f"{prefix}reliable"] = variant.verdict.selection == "reliable"
        row[f"{prefix}adjusted"], row[f"{prefix}forecast"] = variant.forecast.adjusted, variant.forecast.sharpe
    return row


def measure_searches(world: SearchWorld, sample_count: int, first_seed: int) -> pd.DataFrame:
    """Return one row per simulated search. A pick that never trades has no forecast, and is left out."""
    studies = (
        worlds.simulate_study(
            replace(world, trial_count=TRIAL_COUNTS[seed % len(TRIAL_COUNTS)]), ROW_COUNT, seed, noise_draws=19
        )
        for seed in range(first_seed, first_seed + sample_count)
    )
    return pd.DataFrame([_measure_study(*pair) for pair in studies if pair[0].forecast], dtype=float)


def _format_percents(samples: pd.DataFrame, *columns: str) -> str:
    return " / ".join(f"{100 * samples[column].mean():.0f}" for column in columns)


def _format_means(samples: pd.DataFrame, *columns: str) -> str:
    return " / ".join(f"{samples[column].mean():.2f}" for column in columns)


def print_false_rates(sample_count: int) -> None:
    print(f"No skill: percent called profitable as fixed / inferred / adaptive, of {sample_count} searches each")
    print_table_header("Search", *CONDITIONS, "Detected", "Deflated Sharpe over 95%", "Backtest / adjusted / forecast")
    tables: list[pd.DataFrame] = []
    for name, strategy in product(OPTIMIZERS, STRATEGIES):
        for condition in CONDITIONS.values():
            world = SearchWorld(OPTIMIZERS[name], strategy, **condition)
            tables.append(measure_searches(world, sample_count, first_seed=len(tables) * sample_count))
        row_tables = tables[-len(CONDITIONS) :]
        samples = pd.concat(row_tables)
        print_table_row(
            f"{name}, {strategy}",
            *(_format_percents(table, "fixed_profitable", "profitable", "adaptive_profitable") for table in row_tables),
            _format_percents(samples, "detected"),
            _format_percents(samples, "deflated"),
            _format_means(samples, "backtest", "adjusted", "forecast"),
        )
    print(
        "\nPercent over all of them:", (100 * pd.concat(tables).filter(regex="able|deflated").mean()).round(1), sep="\n"
    )


def print_adaptive_power(sample_count: int) -> None:
    print("\nThe best linear strategy has a true Sharpe of 3: percent called profitable as inferred / adaptive")
    print_table_header("Search", "Profitable", "True / backtest / adjusted")
    for name, strategy in product(OPTIMIZERS, STRATEGIES):
        samples = measure_searches(SearchWorld(OPTIMIZERS[name], strategy, edge_sharpe=3), sample_count, 0)
        print_table_row(
            f"{name}, {strategy}",
            _format_percents(samples, "profitable", "adaptive_profitable"),
            _format_means(samples, "true", "backtest", "adjusted"),
        )


def print_fixed_power(sample_count: int) -> None:
    print(f"\nFixed searches with skill: percent as fixed / inferred, of {sample_count} each")
    print_table_header("World", "Profitable", "Reliable", "Taken for adaptive")
    for name, generator in FIXED_GENERATORS.items():
        studies = (worlds.simulate_study(generator, ROW_COUNT, seed, noise_draws=19) for seed in range(sample_count))
        samples = pd.DataFrame([_measure_study(*pair) for pair in studies if pair[0].forecast], dtype=float)
        rates = (_format_percents(samples, f"fixed_{answer}", answer) for answer in ("profitable", "reliable"))
        print_table_row(name, *rates, _format_percents(samples, "detected"))


def main(sample_count: int = 42) -> None:
    print_fixed_power(2 * sample_count)
    print_false_rates(sample_count)
    print_adaptive_power(sample_count // 2)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
