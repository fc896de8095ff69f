"""`pbo.optimize` against the same searches in Optuna, with two jobs, and on Dask: python -m benchmarks.nested_speed"""

import time
from collections.abc import Callable
from functools import partial

import joblib
import numpy as np
import optuna
import pandas as pd
from distributed import Client, LocalCluster
from joblib.externals.loky import get_reusable_executor

import pbo_core as pbo
from benchmarks.timing import generate_noise, print_table_header, print_table_row, to_dated_frame
from pbo_core.fitting.execution import derive_seed
from pbo_core.fitting.optimize_runner import MAX_REFERENCE_TRIALS

TRIAL_COUNT, WEIGHT_COUNT = 200, 15


def backtest_weights(frame: pd.DataFrame, trial: optuna.Trial) -> pd.Series:
    """Return the result of trading the last column by the sign of a weighted sum of the other columns' last values."""
    weights = [trial.suggest_float(f"w{number}", -1, 1) for number in range(WEIGHT_COUNT)]
    return np.sign(frame.iloc[:, :-1] @ weights).shift(fill_value=0) * frame.iloc[:, -1]


BACKTEST = partial(backtest_weights, to_dated_frame(generate_noise(2_520, WEIGHT_COUNT + 1)))


def run_optimize(n_jobs: int | None, n_trials: int = TRIAL_COUNT) -> pbo.Study:
    with pbo.progress(lambda *_: None):
        return pbo.optimize(BACKTEST, n_trials=n_trials, n_jobs=n_jobs)


def run_in_optuna(study: pbo.Study) -> None:
    """Run the searches of `study` directly, with the same seeds and training rows."""

    def run_search(name: str, rows: np.ndarray, sampler_class: type, trial_count: int) -> None:
        def score_trial(trial: optuna.Trial) -> float:
            results = BACKTEST(trial).to_numpy()[rows]
            return results.mean() / results.std(ddof=1)

        sampler = sampler_class(seed=derive_seed(0, name))
        optuna.create_study(direction="maximize", sampler=sampler).optimize(score_trial, trial_count)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    all_rows = np.arange(study.returns.row_count)
    run_search("all rows", all_rows, optuna.samplers.TPESampler, TRIAL_COUNT)
    run_search("random trials", all_rows, optuna.samplers.RandomSampler, min(TRIAL_COUNT, MAX_REFERENCE_TRIALS))
    for noun, layout in (("split", study.cpcv.split_layout), ("window", study.walk_forward.split_layout)):
        for split in range(len(layout)):
            rows = layout.get_row_indices("train", split)
            run_search(f"{noun} {split + 1}", rows, optuna.samplers.TPESampler, TRIAL_COUNT)


def measure_seconds(workload: Callable[[], object]) -> float:
    start = time.perf_counter()
    workload()
    return time.perf_counter() - start


def print_durations() -> None:
    """Print the duration of 24 searches with Optuna's TPE. The first call with two jobs starts their processes."""
    study = run_optimize(1, n_trials=12)  # A warm-up that passes the 10 random trials with which TPE starts.
    direct_seconds = measure_seconds(partial(run_in_optuna, study))
    serial_seconds = measure_seconds(partial(run_optimize, 1))
    get_reusable_executor().shutdown()
    parallel_durations = [measure_seconds(partial(run_optimize, 2)) for _ in range(2)]
    print_table_header("Optuna directly", "`pbo.optimize`", "Overhead", "`n_jobs=2`, first call", "Later calls")
    print_table_row(
        f"{direct_seconds:.1f} s",
        f"{serial_seconds:.1f} s",
        f"{serial_seconds / direct_seconds - 1:.1%}",
        *(f"{seconds:.1f} s, {serial_seconds / seconds:.2f}× faster" for seconds in parallel_durations),
    )


def compare_with_dask(n_trials: int = 14) -> None:
    """Assert that two worker processes of a local Dask cluster give the results of one process."""
    expected = run_optimize(1, n_trials)
    # Without a dashboard, the scheduler still serves HTTP, on port 8787 unless it has another address.
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=scheduler_options,
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        actual = run_optimize(-1, n_trials)
        task_counts = list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert all(task_counts)
    assert actual.returns.sha256 == expected.returns.sha256
    assert actual.cpcv.paths.equals(expected.cpcv.paths)
    assert actual.walk_forward.path.equals(expected.walk_forward.path)
    print(f"\nTwo Dask workers ran {task_counts} tasks, with the same results as one process.")


def main() -> None:
    print_durations()
    compare_with_dask()


if __name__ == "__main__":
    main()
