"""Refit studies: splits against purgedcv, overhead against skfolio, and the rate of false verdicts.

python -m benchmarks.refit
"""

import time
from itertools import product

import numpy as np
import pandas as pd
import purgedcv
from joblib.externals.loky import get_reusable_executor
from scipy.spatial.distance import cdist
from skfolio.model_selection import CombinatorialPurgedCV, cross_val_predict
from skfolio.optimization import EqualWeighted

import pbo_core as pbo
from benchmarks.timing import generate_noise, print_table_header, print_table_row, to_dated_frame

FIT_SECONDS = 0.05
ROW_COUNT, LABEL_HORIZON = 1_260, 10


def compare_splits_with_purgedcv(design_count: int = 300) -> None:
    """Assert that random designs give the same splits as purgedcv.

    purgedcv's label intervals exclude their end, so its ends are one hour later. Its embargo is a duration.
    """
    split_count = 0
    for seed in range(design_count):
        rng = np.random.default_rng(seed)
        times = pd.Series(pd.date_range("2020", periods=rng.integers(200, 500)))
        label_ends = times + pd.to_timedelta(rng.integers(0, 15, len(times)), "D")
        n_groups, k_test, embargo_pct = int(rng.integers(5, 9)), int(rng.integers(1, 4)), int(rng.integers(0, 4))
        splitter = pbo.CombinatorialPurgedCV(
            n_groups, k_test, embargo_pct=embargo_pct, label_end=label_ends, index=times
        )
        peer_splitter = purgedcv.CombinatorialPurgedCV(
            n_groups,
            k_test,
            prediction_times=times,
            evaluation_times=label_ends + pd.Timedelta(hours=1),
            embargo=pd.Timedelta(days=embargo_pct * len(times) // 100),
        )
        for actual, expected in zip(splitter.split(times), peer_splitter.split(times), strict=True):
            assert all(map(np.array_equal, actual, expected, strict=True))
            split_count += 1
    print(f"All {split_count:,} splits of {design_count} random designs equal purgedcv's.")


class FixedDurationEstimator(EqualWeighted):
    def fit(self, X, y=None):  # noqa: N803
        time.sleep(FIT_SECONDS)
        return super().fit(X, y)


def measure_overhead() -> None:
    """Print the time spent outside the fits, each of which sleeps for `FIT_SECONDS`.

    Both libraries run 45 CPCV fits for each of 4 candidates, and `pbo.refit` also runs 7 forward fits for each.
    """
    frame = to_dated_frame(generate_noise(2_520, 4))
    values, label_ends = frame.to_numpy(), frame.index.shift(LABEL_HORIZON)

    def trade_column(train, test, column):
        time.sleep(FIT_SECONDS)
        return values[test, column]

    def run_refit(n_jobs):
        grid = {"column": range(4)}
        return pbo.refit(trade_column, grid, index=frame.index, label_end=label_ends, n_jobs=n_jobs).refit.paths

    def run_skfolio(n_jobs):
        splitter = CombinatorialPurgedCV(10, 2, purged_size=LABEL_HORIZON, embargo_size=25)
        return [cross_val_predict(FixedDurationEstimator(), frame, cv=splitter, n_jobs=n_jobs) for _ in range(4)]

    print_table_header("Time over the fits' own", "`n_jobs`", "Fits", "First call", "Later calls")
    for n_jobs, (name, workload, fit_count) in product(
        (1, 2), [("`pbo.refit`", run_refit, 208), ("skfolio", run_skfolio, 180)]
    ):
        get_reusable_executor().shutdown()
        overheads = []
        for _ in range(4):
            start = time.perf_counter()
            workload(n_jobs)
            overheads.append((time.perf_counter() - start) / (fit_count * FIT_SECONDS / n_jobs) - 1)
        print_table_row(name, n_jobs, fit_count, f"{overheads[0]:.1%}", f"{np.median(overheads[1:]):.1%}")


def simulate_knn_study(seed: int, signal: float, is_overlapping: bool) -> pbo.Study:
    """Return a refit study of k-nearest neighbors on autocorrelated features.

    The nearest rows are adjacent in time and their labels overlap, so any leak in the purge would show as skill.
    """
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(ROW_COUNT + LABEL_HORIZON, 3))).ewm(halflife=10).mean().to_numpy()
    asset_returns = 0.01 * (signal * np.sign(features[:, 0]) + rng.normal(size=len(features)))
    labels = np.lib.stride_tricks.sliding_window_view(asset_returns, LABEL_HORIZON).sum(axis=1)
    distances = cdist(features, features)

    def trade_knn(train, test, k):
        neighbors = np.argpartition(distances[np.ix_(test, train)], k, axis=1)[:, :k]
        positions = np.sign(labels[train][neighbors].mean(axis=1))
        return positions * (labels / LABEL_HORIZON if is_overlapping else asset_returns)[test]

    grid, index = {"k": [1, 2, 3, 5, 10, 25]}, np.arange(ROW_COUNT)
    return pbo.refit(
        trade_knn, grid, index=index, label_end=index + LABEL_HORIZON, n_groups=4, noise_draws=19, seed=seed
    )


def print_verdict_rates() -> None:
    print_table_header("World", "Runs", "Called profitable", "Mean Sharpe of the refit paths")
    for name, run_count, signal, is_overlapping in (
        ("noise", 2_000, 0, False),
        ("noise, returning whole trades' outcomes", 400, 0, True),
        ("a signal with a Sharpe of 2.4 if known", 100, 0.15, False),
        ("a signal with a Sharpe of 4.8 if known", 100, 0.3, False),
    ):
        studies = (simulate_knn_study(seed, signal, is_overlapping) for seed in range(run_count))
        profitable_rate, mean_sharpe = np.mean(
            [(study.verdict.profit == "profitable", study.refit.path_metrics["sharpe"].mean()) for study in studies],
            axis=0,
        )
        print_table_row(name, f"{run_count:,}", f"{profitable_rate:.1%}", f"{mean_sharpe:.2f}")


def main() -> None:
    compare_splits_with_purgedcv()
    measure_overhead()
    print_verdict_rates()


if __name__ == "__main__":
    main()
