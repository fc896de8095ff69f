"""Speed of `read_returns` against the equivalent pandas code: python -m benchmarks.read_speed"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import pbo_core as pbo
from benchmarks.timing import (
    generate_noise,
    measure_median_seconds,
    print_table_header,
    print_time_ratio,
    to_dated_frame,
    write_noise_csv,
)

ROW_COUNT = 2_520


def compare_with_pandas(label: str, path: Path, read_with_pandas: Callable[[], pd.DataFrame]) -> None:
    """Assert that both readers return the same values for `path`, and print their durations."""
    frame = pbo.read_returns(path).frame
    assert np.allclose(frame, read_with_pandas()[frame.columns], rtol=0, atol=1e-15)
    seconds, pandas_seconds = measure_median_seconds(lambda: pbo.read_returns(path), read_with_pandas)
    print_time_ratio(label, seconds, "pandas", pandas_seconds)


def measure_wide_csv(path: Path, candidate_count: int) -> None:
    write_noise_csv(path, ROW_COUNT, candidate_count)
    compare_with_pandas(
        f"Clean CSV, {ROW_COUNT:,} × {candidate_count:,}",
        path,
        lambda: pd.read_csv(path, index_col=0, parse_dates=True),
    )


def measure_decimal_commas(path: Path, frame: pd.DataFrame) -> None:
    frame.to_csv(path, sep=";", decimal=",")
    compare_with_pandas(
        f"Decimal commas, {ROW_COUNT:,} × {frame.shape[1]:,}",
        path,
        lambda: pd.read_csv(path, sep=";", decimal=",", index_col=0, parse_dates=True),
    )


def measure_long_csv(path: Path, frame: pd.DataFrame) -> None:
    frame.rename_axis(columns="rule").stack().rename("return").to_csv(path)
    compare_with_pandas(
        f"Long-form CSV, {ROW_COUNT:,} × {frame.shape[1]:,}",
        path,
        lambda: pd.read_csv(path, parse_dates=["date"]).pivot(index="date", columns="rule", values="return"),
    )


def measure_run_directory(directory: Path, frame: pd.DataFrame) -> None:
    directory.mkdir()
    for name, results in frame.items():
        results.rename("return").to_csv(directory / f"{name}.csv")

    def read_with_pandas() -> pd.DataFrame:
        runs = {path.stem: pd.read_csv(path, index_col=0, parse_dates=True)["return"] for path in directory.iterdir()}
        return pd.concat(runs, axis=1)

    compare_with_pandas(f"A directory of {frame.shape[1]:,} runs", directory, read_with_pandas)


def measure_trial_log(directory: Path, csv_path: Path) -> None:
    """Log each column of the matrix in `csv_path` as a trial, and compare reading the log with reading the CSV."""

    def read_with_pandas() -> pd.DataFrame:
        return pd.read_csv(csv_path, index_col=0, parse_dates=True).rename(columns="rule={}".format)

    log = pbo.TrialLog(directory)
    for name, results in pd.read_csv(csv_path, index_col=0, parse_dates=True).items():
        log.add_trial(results, {"rule": name})
    compare_with_pandas(f"A log of {log.trial_count:,} trials, against CSV", directory, read_with_pandas)


def main() -> None:
    print_table_header("Reading", "Ours", "Peer", "Ratio")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sweep.csv")
        measure_wide_csv(path, 10_000)
        measure_trial_log(Path(directory, "trials"), path)
        measure_decimal_commas(path, to_dated_frame(generate_noise(ROW_COUNT, 1_000)).round(6))
        for candidate_count in (100, 1_000):
            frame = to_dated_frame(generate_noise(ROW_COUNT, candidate_count)).round(6)
            measure_long_csv(path, frame)
            measure_run_directory(Path(directory, f"runs_{candidate_count}"), frame)


if __name__ == "__main__":
    main()
