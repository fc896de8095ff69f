"""Studies and matrices that several reporting tests share."""

from functools import cache

import numpy as np
import pandas as pd
from optuna.samplers import RandomSampler

import pbo_core as pbo
from tests.matrices import make_noise_matrix

MARKUP_NAME = "<img src=x>$a$"


def make_degenerate_matrix():
    """Return a matrix with a total loss in column 0, a column that never loses and a constant column."""
    frame = make_noise_matrix(90, 4)
    frame.iloc[10, 0], frame["gains"], frame["flat"] = -1, frame["s01"].abs(), 0.0
    return frame


def run_infinite_score_study():
    return pbo.run(make_degenerate_matrix(), objective="sortino", kind="return", n_blocks=6)


@cache
def run_complete_study():
    """Return a frozen study of refit models that has every result, and HTML in its candidate names."""
    dates, values = pd.bdate_range("2020-01-01", periods=300), make_noise_matrix(300, 3).to_numpy()
    models = pbo.refit(
        lambda train, test, a, b: values[test, a] + 0.002 * len(b) / 14 + values[train, a].mean(),
        {"a": [0, 1, 2], "b": [MARKUP_NAME, f"{MARKUP_NAME}!"]},
        label_end=pd.Series(dates.shift(3), dates),
        n_groups=5,
        n_blocks=4,
        noise_draws=19,
    )
    study = pbo.run(
        models.returns,
        turnover=models.returns.frame * 0 + 0.5,
        n_blocks=4,
        noise_draws=19,
        sensitivity_blocks=4,
        require={"pbo": {"max": 0.4}},
    )
    study.freeze()
    study.check(make_noise_matrix(30, 1).set_axis(dates.shift(300)[:30]), keep=True, kind="return")
    return study


@cache
def run_nested_study():
    """Return a study of nested searches over 12 noise series, in which a `bonus` of `MARKUP_NAME` always wins."""
    frame = make_noise_matrix(400, 12)

    def backtest(trial):
        returns = frame.iloc[:, trial.suggest_int("column", 0, 11)] * np.sqrt(trial.suggest_float("size", 0.5, 2))
        return returns + 0.0015 * (trial.suggest_categorical("bonus", [MARKUP_NAME, "none"]) == MARKUP_NAME)

    gates = {"mean_sharpe": {"min": 0}, "pbo": {"max": 0.3}}
    settings = {"n_groups": 4, "n_blocks": 4, "noise_draws": 19, "sensitivity_blocks": 4, "require": gates}
    return pbo.optimize(backtest, n_trials=12, sampler=RandomSampler, **settings)
