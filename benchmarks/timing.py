"""Shared benchmark helpers: test data, time and memory measurement, and Markdown table output."""

import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

Workload = Callable[[], object]


def generate_noise(row_count: int, candidate_count: int) -> np.ndarray:
    """Return normal returns with a standard deviation of 1%, seeded by their shape."""
    return np.random.default_rng([row_count, candidate_count]).normal(0, 0.01, (row_count, candidate_count))


def to_dated_frame(values: np.ndarray) -> pd.DataFrame:
    """Return `values` indexed by business days, or by minutes from 20,000 rows."""
    index = pd.date_range("2005-01-03", periods=len(values), freq="B" if len(values) < 20_000 else "min", name="date")
    return pd.DataFrame(values, index, [f"rule_{number}" for number in range(values.shape[1])])


def write_noise_csv(path: Path, row_count: int, candidate_count: int, float_format: str | None = None) -> None:
    """Write a CSV of noise. Formatting is slow, so a tenth of the rows is formatted and repeated under new dates."""
    frame = to_dated_frame(generate_noise(row_count // 10, candidate_count))
    heading, *lines = frame.to_csv(index=False, float_format=float_format).splitlines()
    dates = to_dated_frame(generate_noise(row_count, 1)).index
    with path.open("w") as file:
        file.write(f"date,{heading}\n")
        file.writelines(f"{date.date()},{line}\n" for date, line in zip(dates, lines * 10, strict=True))


def measure_median_seconds(*workloads: Workload, min_total_seconds: float = 1.5) -> list[float]:
    """Return each workload's median warm duration in seconds.

    The workloads are interleaved over three passes, so that background load affects them equally.
    """
    all_durations: list[list[float]] = [[] for _ in workloads]
    for workload in workloads:
        workload()
    for pass_number in (1, 2, 3):
        for workload, durations in zip(workloads, all_durations, strict=True):
            time.sleep(0.3)  # Idle thread pools busy-wait briefly, which would slow the next workload.
            while len(durations) < pass_number or sum(durations) < min_total_seconds * pass_number / 3:
                start = time.perf_counter()
                workload()
                durations.append(time.perf_counter() - start)
    return [float(np.median(durations)) for durations in all_durations]


def print_time_ratio(label: str, seconds: float, peer_name: str, peer_seconds: float) -> None:
    print_table_row(
        label,
        format_milliseconds(seconds),
        f"{peer_name} {format_milliseconds(peer_seconds)}",
        f"{seconds / peer_seconds:.2g}× as long",
    )


def print_table_header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def print_table_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def format_milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{1 if seconds < 0.1 else 0}f} ms"


def read_memory_megabytes(field: str, pid: int | str = "self") -> float:
    """Return a memory `field` of /proc/PID/status, such as VmRSS or VmHWM, in MiB."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def reset_peak_memory(pid: int | str = "self") -> None:
    """Reset the process's peak resident set size (VmHWM) to its current value."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
