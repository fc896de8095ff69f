"""Speed of the public functions against other libraries: python -m benchmarks.peers"""

import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path

import holdout
import numpy as np
import pandas as pd
import vectorbt as vbt
from phacker.cscv import cscv as phacker
from skfolio.model_selection import CombinatorialPurgedCV

import pbo_core as pbo
from benchmarks.timing import (
    Workload,
    format_milliseconds,
    generate_noise,
    measure_median_seconds,
    print_table_header,
    print_table_row,
    print_time_ratio,
    to_dated_frame,
)
from pbo_core.config.settings import OBJECTIVES

PHACKER_SETTINGS = {"median_rule": "inclusive", "rank_tie": "min", "remainder": "drop_last", "selection_tie": "first"}
SAMPLE_DIRECTORY = Path(__file__).resolve().parents[1] / "sample_data"


def report_speedup(label: str, workload: Workload, peer_name: str, peer_workload: Workload) -> None:
    seconds, peer_seconds = measure_median_seconds(workload, peer_workload)
    print_table_row(
        label,
        format_milliseconds(seconds),
        f"{peer_name} {format_milliseconds(peer_seconds)}",
        f"{peer_seconds / seconds:.1f}× faster",
    )


def report_time_ratio(label: str, workload: Workload, peer_name: str, peer_workload: Workload) -> None:
    seconds, peer_seconds = measure_median_seconds(workload, peer_workload, min_total_seconds=5)
    print_time_ratio(label, seconds, peer_name, peer_seconds)


def measure_cscv(
    data: np.ndarray | pd.DataFrame, n_blocks: int = 16, description: str = "Sharpe", **settings: object
) -> None:
    """Time CSCV against phacker. Without extra `settings`, also assert that the two PBO values are equal."""

    def compute_pbo() -> float:
        return pbo.cscv(data, n_blocks, **PHACKER_SETTINGS, **settings).pbo

    if not settings:
        assert compute_pbo() == phacker(data, S=n_blocks)[0]
    label = f"CSCV {description}, {data.shape[0]:,} × {data.shape[1]:,}, {n_blocks} blocks"
    report_speedup(label, compute_pbo, "phacker", partial(phacker, data, S=n_blocks))


def format_crossover_spec(fast: range, slow: range) -> str:
    return f"""
strategy:
  indicators:
    - {{ id: fast, kind: SMA, period: {{ sweep: {list(fast)} }} }}
    - {{ id: slow, kind: SMA, period: {{ sweep: {list(slow)} }} }}
  rules:
    entry: {{ type: cross_above, left: fast, right: slow }}
    exit: {{ type: cross_below, left: fast, right: slow }}
"""


def build_eurusd_sweep() -> pd.DataFrame:
    """Return 1,000 crossovers on EUR/USD, of which a tenth are duplicates and a tenth never trade."""
    spec = format_crossover_spec(range(2, 42, 2), range(50, 250, 5))
    frame = pbo.sweep(spec, SAMPLE_DIRECTORY / "eurusd.csv").frame.iloc[-2560:]
    return pd.concat(
        [frame, frame.iloc[:, :100].add_suffix(" copy"), frame.iloc[:, :100].add_suffix(" flat") * 0], axis=1
    )


def measure_cpcv() -> None:
    values = generate_noise(2520, 1000)

    def rank_with_skfolio() -> np.ndarray:
        splits = list(CombinatorialPurgedCV(10, 2, purged_size=0, embargo_size=25).split(values))
        masks = np.zeros((2, len(splits), len(values)))
        for index, (train, tests) in enumerate(splits):
            masks[0, index, train], masks[1, index, np.concatenate(tests)] = 1, 1
        masks = masks.reshape(-1, len(values))
        counts = masks.sum(axis=1, keepdims=True)
        mean = masks @ values / counts
        train_scores, test_scores = np.split(mean / np.sqrt((masks @ values**2 - counts * mean**2) / (counts - 1)), 2)
        return (test_scores < test_scores[np.arange(len(splits)), train_scores.argmax(axis=1), None]).sum(axis=1) + 1

    assert (pbo.cpcv(values).rank == rank_with_skfolio()).all()
    report_speedup(
        "CPCV selection, 2,520 × 1,000", lambda: pbo.cpcv(values).rank, "skfolio and NumPy", rank_with_skfolio
    )


def measure_spa() -> None:
    values = generate_noise(2520, 1000)
    report_speedup(
        "SPA, 1,000 resamples, 2,520 × 1,000",
        lambda: pbo.run(values, label_horizon_bars=10).superiority,
        "holdout-backtest",
        partial(holdout.superior_predictive_ability, values, n_bootstrap=1000, block_length=10),
    )


def measure_sweep() -> None:
    close = pd.Series(100 * np.exp(generate_noise(5000, 1)[:, 0].cumsum()), pd.bdate_range("2005-01-03", periods=5000))
    fast, slow = range(2, 42, 2), range(50, 300, 5)
    fast_periods, slow_periods = zip(*product(fast, slow), strict=True)

    def sweep_with_vectorbt() -> vbt.Portfolio:
        fast_average = vbt.MA.run(close, list(fast_periods), short_name="a")
        slow_average = vbt.MA.run(close, list(slow_periods), short_name="b")
        # Every candidate starts flat after the longest warm-up.
        portfolio = vbt.Portfolio.from_signals(
            close[slow[-1] :],
            fast_average.ma_crossed_above(slow_average)[slow[-1] :],
            fast_average.ma_crossed_below(slow_average)[slow[-1] :],
        )
        portfolio.returns()
        return portfolio

    run_sweep = partial(pbo.sweep, format_crossover_spec(fast, slow), close)
    assert np.array_equal(run_sweep().values != 0, sweep_with_vectorbt().position_mask().to_numpy()[:-1])
    report_speedup("Crossover sweep, 5,000 × 1,000", run_sweep, "vectorbt", sweep_with_vectorbt)


def measure_long_history() -> None:
    wide, tall = generate_noise(2520, 1000), generate_noise(400_000, 24)
    wide_seconds, tall_seconds = measure_median_seconds(
        lambda: pbo.run(wide).to_dict(), lambda: pbo.run(tall).to_dict(), min_total_seconds=5
    )
    print_time_ratio(
        "Whole study, 400,000 × 24",
        tall_seconds,
        "as many cells of 2,520 × 1,000",
        wide_seconds * tall.size / wide.size,
    )


def measure_decision_results() -> None:
    grid = pd.MultiIndex.from_product([range(40), range(25)], names=["fast", "slow"])
    # The means differ, so that the confidence set has candidates to eliminate.
    returns = pbo.read_returns(
        to_dated_frame(generate_noise(2520, 1000) + np.linspace(0, 0.002, 1000)).set_axis(grid, axis=1)
    )
    cached_study = pbo.run(returns)
    cached_study.to_dict()

    def compute_decision_results() -> object:
        study = cached_study.changed()
        return study.rules, study.candidates, study.outlook()

    report_time_ratio(
        "Everything on Decide, 2,520 × 1,000",
        compute_decision_results,
        "the rest of the study",
        lambda: pbo.run(returns).to_dict(),
    )


def main() -> None:
    print_table_header("Work", "Ours", "Peer", "Ratio")
    for *shape, n_blocks in ((2560, 1000, 16), (5040, 10_000, 16), (2520, 500, 20), (1008, 100, 16)):
        measure_cscv(generate_noise(*shape), n_blocks)
    values = generate_noise(2560, 1000)
    for frame in map(to_dated_frame, (values, generate_noise(5040, 10_000))):
        measure_cscv(frame, description="Sharpe, DataFrame")
        measure_cscv(frame, description="Sharpe, DataFrame, purge and embargo", label_horizon_bars=5, embargo_pct=1)
        measure_cscv(
            pd.concat([frame.iloc[:, :300] + 0, frame.iloc[:, 300:] + 0], axis=1),
            description="Sharpe, joined DataFrame",
        )
    measure_cscv(
        np.ascontiguousarray(build_eurusd_sweep()), description="Sharpe, real sweep with flat and duplicate columns"
    )
    measure_cscv(values, description="Sharpe, purge and embargo", label_horizon_bars=5, embargo_pct=1)
    for objective in OBJECTIVES[1:-1]:  # The information ratio uses the Sharpe kernel.
        measure_cscv(values, description=objective, objective=objective)
    for run_benchmark in (measure_cpcv, measure_spa, measure_sweep, measure_long_history, measure_decision_results):
        run_benchmark()
    run_process = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    report_time_ratio(
        "`pbo run`, 80 × 10",
        partial(
            run_process, [Path(sys.executable).with_name("pbo"), "run", SAMPLE_DIRECTORY / "template.csv", "--json"]
        ),
        "importing pandas and numba",
        partial(run_process, [sys.executable, "-c", "import pandas, numba"]),
    )


if __name__ == "__main__":
    main()
