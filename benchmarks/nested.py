"""False verdicts, power and PBO of `pbo.optimize`: python -m benchmarks.nested [SAMPLE_COUNT]

Optuna's own TPE would take minutes for each study, so a sampler wraps the NumPy TPE of `adaptive_worlds`.
"""

import sys
from dataclasses import replace

import numpy as np
import optuna
import pandas as pd

import pbo_core as pbo
from benchmarks.adaptive_worlds import SearchWorld, iterate_tpe_batches, search_tpe
from benchmarks.timing import print_table_header, print_table_row

ROW_COUNT, TRIAL_COUNT, WEIGHT_COUNT = 1_260, 100, 15
SETTINGS = {"kind": "return", "noise_draws": 19, "n_blocks": 10, "train_bars": 1_000, "test_bars": 260}
"""There is one walk-forward window, since the verdict does not depend on it."""


class NumpyTpeSampler(optuna.samplers.BaseSampler):
    """A sampler whose one integer parameter is a position in `points`, which is faster than 15 suggestions."""

    def __init__(self, points: list[np.ndarray], seed: int) -> None:
        self._points, self._optimizer = points, iterate_tpe_batches(np.random.default_rng(seed), WEIGHT_COUNT)
        self._batch, self._scores = next(self._optimizer), []

    def infer_relative_search_space(self, study, trial):
        return {}

    def sample_relative(self, study, trial, search_space):
        return {}

    def sample_independent(self, study, trial, param_name, param_distribution):
        self._points.append(self._batch[len(self._scores)])
        return len(self._points) - 1

    def after_trial(self, study, trial, state, values):
        self._scores.append(values[0])
        if len(self._scores) == len(self._batch):
            self._batch, self._scores = self._optimizer.send(np.array(self._scores)), []


def measure_study(edge_sharpe: float, seed: int) -> dict[str, float]:
    """Return the nested answers for one simulated market, and those from the same study's matrix alone."""
    world, rng = SearchWorld(search_tpe, edge_sharpe=edge_sharpe), np.random.default_rng([int(10 * edge_sharpe), seed])
    backtest_points, _, loadings = world.simulate_market(rng, ROW_COUNT)
    index, points = pd.bdate_range("2015-01-01", periods=ROW_COUNT), []

    def get_point(position: int) -> np.ndarray:
        """Return a point that TPE proposed or, for the random trials' positions, a uniform one."""
        return points[position] if position < len(points) else np.random.default_rng(position).random(WEIGHT_COUNT)

    def backtest(trial):
        return pd.Series(backtest_points(get_point(trial.suggest_int("point", 0, 2**50))[None])[0], index)

    with pbo.progress(lambda *_: None):
        study = pbo.optimize(
            backtest, sampler=lambda seed: NumpyTpeSampler(points, seed), n_trials=TRIAL_COUNT, seed=seed, **SETTINGS
        )
    matrix_study = pbo.Study(replace(study.returns, nested=None), study.spec)
    pick_point = get_point(study.returns.parameters["point"].iloc[study.pick.column_index])
    return {
        "true": world.compute_true_sharpes(rng, pick_point[None], loadings)[0],
        "backtest": study.forecast.backtest,
        "nested_mean": study.cpcv.aggregate_metrics["mean_sharpe"],
        "matrix_mean": matrix_study.cpcv.aggregate_metrics["mean_sharpe"],
        "nested_profitable": study.verdict.profit == "profitable",
        "matrix_profitable": matrix_study.verdict.profit == "profitable",
        "nested_pbo": study.cpcv.pbo,
        "matrix_pbo": matrix_study.cscv.pbo,
        "low_pbo": study.cpcv.pbo < 0.3,
        "reliable": study.verdict.selection == "reliable",
        "overfit": study.verdict.selection == "overfit",
    }


def print_rates(edge_sharpe: float, sample_count: int) -> None:
    samples = pd.DataFrame([measure_study(edge_sharpe, seed) for seed in range(sample_count)], dtype=float)
    mean = samples.mean()
    print_table_row(
        sample_count,
        f"{mean.true:.2f} / {mean.backtest:.2f}",
        f"{mean.nested_mean:.2f} ± {samples.nested_mean.sem():.2f} / {mean.matrix_mean:.2f}",
        f"{mean.nested_profitable:.1%} / {mean.matrix_profitable:.1%}",
        f"{mean.nested_pbo:.0%} / {mean.matrix_pbo:.0%}",
        f"{mean.low_pbo:.1%} / {mean.reliable:.1%} / {mean.overfit:.1%}",
    )


def main(sample_count: int = 200) -> None:
    print_table_header(
        "Runs",
        "Sharpe: true / backtest",
        "Mean test Sharpe: nested / matrix",
        "Profitable: nested / matrix",
        "Mean PBO: nested / matrix",
        "Nested PBO under 30% / reliable / overfit",
    )
    for edge_sharpe, count in ((0, sample_count), (1.75, sample_count // 5), (2.5, sample_count // 5)):
        print_rates(edge_sharpe, count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
