"""Time and peak memory on large inputs, each in a separate process (Linux): python -m benchmarks.scale"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pbo_core as pbo
from benchmarks.timing import (
    generate_noise,
    print_table_header,
    print_table_row,
    read_memory_megabytes,
    reset_peak_memory,
)
from pbo_core.reporting.report import render_report

CASES = (
    ("24 blocks", 2520, 1000),
    ("whole study", 2520, 5000),
    ("whole study", 50_000, 100),
    ("study and report", 2520, 50_000),
    ("study and report", 500_000, 100),
)


def _run_workload(name: str, returns: pbo.Returns) -> object:
    if name == "24 blocks":
        result = pbo.cscv(returns, 24 if returns.candidate_count > 3 else 2)
        return result.pbo, result.prob_loss
    study = pbo.run(returns)
    return render_report(study) if name == "study and report" else study.to_dict()


def measure_workload(name: str, row_count: int, candidate_count: int) -> tuple[float, float, float]:
    """Return the duration in seconds, the memory before the data is read, and the peak afterwards, both in MiB."""
    _run_workload(name, pbo.read_returns(generate_noise(100, 3)))  # Load the compiled kernels first.
    idle_mb = read_memory_megabytes("VmRSS")
    returns = pbo.read_returns(generate_noise(row_count, candidate_count))
    reset_peak_memory()
    start = time.perf_counter()
    _run_workload(name, returns)
    return time.perf_counter() - start, idle_mb, read_memory_megabytes("VmHWM")


def main() -> None:
    print_table_header("Work", "Time", "Matrix", "Peak memory", "Peak less the idle process")
    for name, row_count, candidate_count in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            seconds, idle_mb, peak_mb = executor.submit(measure_workload, name, row_count, candidate_count).result()
        matrix_mb = row_count * candidate_count * 8 / 2**20
        print_table_row(
            f"{name.capitalize()}, {row_count:,} × {candidate_count:,}",
            f"{seconds:.1f} s",
            f"{matrix_mb:,.0f} MB",
            f"{peak_mb:,.0f} MB",
            f"{(peak_mb - idle_mb) / matrix_mb:.1f} matrices",
        )


if __name__ == "__main__":
    main()
