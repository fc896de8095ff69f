"""Verdicts on matrices that hold less of a search than they appear to."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks.adaptive_worlds import OPTIMIZERS, SearchWorld
from tests.matrices import make_matrix_with_edge

FAST_SETTINGS = {"kind": "return", "n_blocks": 8, "noise_draws": 19}
BACKTEST = np.random.default_rng(0).normal(0.002, 0.01, 750)


def simulate_best_trials(seed):
    values = SearchWorld(OPTIMIZERS["hill climbing"], trial_count=400)(np.random.default_rng(seed), 500).data
    return values[:, np.argsort(values.mean(axis=0) / values.std(axis=0))[-20:]]


def test_best_trials_of_optimizer_on_noise_are_unproven_with_small_forecast():
    studies = [
        pbo.run(simulate_best_trials(seed), search="adaptive", n_trials=400, **FAST_SETTINGS) for seed in range(6)
    ]

    assert {study.verdict.profit for study in studies} == {"unproven"}
    assert "trials_missing" in {study.verdict.profit_reason for study in studies}
    assert np.mean([study.forecast.backtest for study in studies]) > 2
    assert np.mean([study.forecast.sharpe for study in studies]) < 0.25


def test_best_trials_of_optimizer_are_inferred_adaptive_once_trial_count_is_stated():
    unstated = [pbo.run(simulate_best_trials(seed), **FAST_SETTINGS) for seed in range(4)]
    assert {study.verdict.profit for study in unstated} == {"profitable"}

    studies = [study.changed(n_trials=400) for study in unstated]

    assert {(study.search.pattern, study.verdict.profit) for study in studies} == {("similar_subset", "unproven")}
    assert np.mean([study.forecast.sharpe for study in studies]) < 0.25
    assert "profitable" in {study.changed(search="fixed").verdict.profit for study in studies}


def test_best_of_independent_trials_with_edge_stay_profitable():
    study = pbo.run(make_matrix_with_edge(), n_trials=600, **FAST_SETTINGS)

    assert (study.search.kind, study.verdict.profit) == ("fixed", "profitable")


def test_trials_of_earlier_round_do_not_make_correlated_round_adaptive():
    variants = BACKTEST[:, None] + np.random.default_rng(1).normal(0, 0.005, (750, 20))

    study = pbo.run(variants[:, 10:], round_of=pbo.run(variants[:, :10], **FAST_SETTINGS))

    assert (study.analysis.n_trials, study.search.kind, study.verdict.profit) == (20, "fixed", "profitable")


def test_inferred_adaptive_search_is_not_stated_as_fact():
    study = pbo.run(
        SearchWorld(OPTIMIZERS["genetic"], trial_count=300)(np.random.default_rng(0), 500).data, **FAST_SETTINGS
    )

    assert "look as if" in study.analysis.leak_reason
    assert study.changed(search="adaptive").analysis.leak_reason.startswith("An optimizer chose")


@pytest.mark.parametrize(
    "companion",
    [np.eye(750)[5] * 0.01, 1e-17 * np.sin(np.arange(750)), BACKTEST - 1e-4, 2 * BACKTEST, BACKTEST.round(3)],
    ids=["one trade", "residue", "net of a fee", "levered", "rounded"],
)
def test_backtest_beside_trivial_companion_gets_no_selection_answer(companion):
    verdict = pbo.run(pd.DataFrame({"backtest": BACKTEST, "companion": companion}), **FAST_SETTINGS).verdict

    assert (verdict.selection_reason, verdict.profit) == ("single_candidate", "unproven")


def test_coarsely_rounded_copy_is_one_candidate_but_other_discrete_results_are_two():
    signs = np.sign(BACKTEST) / 100
    pairs = [(BACKTEST.round(2), BACKTEST), (signs, np.append(-signs[:20], signs[20:])), (signs, BACKTEST[::-1] / 10)]

    studies = [pbo.run(np.column_stack(pair), **FAST_SETTINGS) for pair in pairs]

    assert [study.verdict.selection_reason == "single_candidate" for study in studies] == [True, False, False]


def test_backtest_beside_correlated_variant_is_a_selection():
    variant = BACKTEST + np.random.default_rng(1).normal(0, 0.001, 750)

    assert pbo.run(np.column_stack([BACKTEST, variant]), **FAST_SETTINGS).verdict.profit == "profitable"
