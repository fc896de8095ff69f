"""A whole study, reopening, a large upload and each feature, as ratios: python -m benchmarks.throughput"""

from functools import partial

from phacker.cscv import cscv as phacker

import pbo_core as pbo
from benchmarks import features, large_upload, reopen
from benchmarks.timing import generate_noise, measure_median_seconds, print_table_header, print_time_ratio


def measure_whole_study() -> None:
    values = generate_noise(2520, 1000)
    seconds, peer_seconds = measure_median_seconds(
        lambda: pbo.run(values).to_dict(), partial(phacker, values), min_total_seconds=4
    )
    print_time_ratio("Whole study, 2,520 × 1,000", seconds, "phacker", peer_seconds)


def main() -> None:
    print_table_header("Work", "Ours", "Peer", "Ratio")
    measure_whole_study()
    for benchmark in (reopen, large_upload, features):
        benchmark.main()


if __name__ == "__main__":
    main()
