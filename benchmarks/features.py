"""Each feature's time at the usual size and at ten times it: python -m benchmarks.features"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import optuna
import pandas as pd

import pbo_core as pbo
from benchmarks.markets import simulate_markets
from benchmarks.timing import (
    Workload,
    format_milliseconds,
    generate_noise,
    print_table_header,
    print_table_row,
    to_dated_frame,
)
from pbo_core.io import Upload
from pbo_core.storage.repository import StudyRepository
from pbo_core.storage.status import list_study_statuses
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace

ROW_COUNT = 2_520


def compute_all_results(source: pd.DataFrame, **settings: object) -> None:
    pbo.run(source, **settings).to_dict(decide=True)


def prepare_adaptive_search(trial_count: int, _: Path) -> Workload:
    # The trials' weights on 15 signals are a random walk, so that each trial resembles the previous one.
    frame = to_dated_frame(generate_noise(ROW_COUNT, 15) @ generate_noise(15, trial_count).cumsum(axis=1) / 10)
    return partial(compute_all_results, frame, search="adaptive")


def prepare_nested_search(trial_count: int, _: Path) -> Workload:
    signals = to_dated_frame(generate_noise(ROW_COUNT, 3))

    def run_backtest(trial: optuna.Trial) -> pd.Series:
        return signals @ np.array([trial.suggest_float(name, -1, 1) for name in signals])

    return lambda: pbo.optimize(run_backtest, n_trials=trial_count, sampler=optuna.samplers.RandomSampler).to_dict()


def prepare_single_backtest(row_count: int, _: Path) -> Workload:
    return partial(compute_all_results, pd.DataFrame(generate_noise(row_count, 1)), n_trials=20)


def prepare_markets(market_count: int, _: Path) -> Workload:
    frame = simulate_markets(0, (ROW_COUNT, market_count, 100), 0, has_gaps=True)
    return partial(compute_all_results, frame, market_parameter="asset", market_weights="inverse_volatility")


def prepare_factors(candidate_count: int, _: Path) -> Workload:
    factors = to_dated_frame(generate_noise(ROW_COUNT, 5)).add_prefix("factor_")
    return partial(compute_all_results, to_dated_frame(generate_noise(ROW_COUNT, candidate_count)), factors=factors)


def prepare_trial_log(trial_count: int, directory: Path) -> Workload:
    log = pbo.TrialLog(directory)
    for index, (_, returns) in enumerate(to_dated_frame(generate_noise(ROW_COUNT, trial_count)).items()):
        log.add_trial(returns, {"fast": index % 50, "slow": index // 50})
    return partial(pbo.read_returns, log)


def prepare_live_check(live_row_count: int, _: Path) -> Workload:
    frame = to_dated_frame(generate_noise(ROW_COUNT + live_row_count, 100))
    study = pbo.run(frame.iloc[:ROW_COUNT])
    study.freeze()
    return partial(study.check, frame.iloc[ROW_COUNT:])


def prepare_status(study_count: int, directory: Path) -> Workload:
    repository = StudyRepository(directory)
    for index in range(study_count):
        frame = to_dated_frame(np.random.default_rng(index).normal(0, 0.01, (750, 4)))
        source = DataSource((Upload(f"sweep_{index}.parquet", frame.iloc[:500].to_parquet()),))
        workspace = Workspace.from_source(source, Spec().with_changes(n_blocks=4, noise_draws=19))
        workspace.study.freeze()
        workspace.study.check(frame.iloc[500:], keep=True)
        repository.add_workspace(workspace)
        repository.save_workspace(workspace.study.id)
    return lambda: list_study_statuses(StudyRepository(directory))


FEATURES: dict[str, tuple[Callable[[int, Path], Workload], int]] = {
    "Study of an adaptive search, {:,} trials": (prepare_adaptive_search, 1_000),
    "`pbo.optimize` with random sampling, {:,} trials a search": (prepare_nested_search, 20),
    "Study of one backtest, {:,} rows": (prepare_single_backtest, ROW_COUNT),
    "Study of 100 parameter sets on {:,} markets": (prepare_markets, 10),
    "Study against five factors, {:,} candidates": (prepare_factors, 1_000),
    "Reading a `TrialLog` of {:,} trials": (prepare_trial_log, 1_000),
    "Live check of {:,} rows": (prepare_live_check, 252),
    "Status of {:,} frozen studies": (prepare_status, 10),
}
"""By label, the function that builds a workload from its size and an unused directory, and the usual size."""


def measure_seconds_and_max_wait(workload: Workload) -> tuple[float, float]:
    """Return the duration of `workload`, and its longest interval without a progress report, in seconds."""
    report_times = [time.perf_counter()]
    with pbo.progress(lambda *_: report_times.append(time.perf_counter())):
        workload()
    report_times.append(time.perf_counter())
    return report_times[-1] - report_times[0], float(np.diff(report_times).max())


def main() -> None:
    print_table_header("Work", "Usual size", "Ten times it", "Ratio", "Longest wait without progress")
    for label, (prepare_workload, size) in FEATURES.items():
        with tempfile.TemporaryDirectory() as directory:
            baseline_workload = prepare_workload(size, Path(directory, "usual"))
            measure_seconds_and_max_wait(baseline_workload)  # The first run compiles and imports.
            baseline_seconds, _ = measure_seconds_and_max_wait(baseline_workload)
            seconds, max_wait = measure_seconds_and_max_wait(prepare_workload(10 * size, Path(directory, "large")))
        print_table_row(
            label.format(size),
            format_milliseconds(baseline_seconds),
            format_milliseconds(seconds),
            f"{seconds / baseline_seconds:.2g}× as long",
            format_milliseconds(max_wait),
        )


if __name__ == "__main__":
    main()
