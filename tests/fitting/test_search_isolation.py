"""What may reach a search of `optimize`: from the backtest's trial, from the memo and from a checkpoint."""

from contextlib import suppress
from functools import partial

import numpy as np
import optuna
import pytest

import pbo_core as pbo
from pbo_core.fitting import backtester
from pbo_core.fitting.search import silence_optuna
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from tests.fitting.test_optimize import NOISE, assert_same_results, make_backtest, run_optimize

pytestmark = pytest.mark.filterwarnings("ignore:.*(constraints_func|is experimental)")


def set_constraint_and_suppress_errors(trial):
    with suppress(Exception):
        trial.set_constraint("drawdown", 1)


@pytest.mark.parametrize(
    ("use_trial", "name"),
    [
        (lambda trial: trial.set_constraint("drawdown", 1), "set_constraint"),
        (set_constraint_and_suppress_errors, "set_constraint"),
        (lambda trial: trial.study.enqueue_trial({"column": 3}), "study"),
    ],
)
def test_backtest_cannot_set_a_constraint_or_use_the_study(use_trial, name):
    def backtest(trial):
        use_trial(trial)
        return make_backtest()(trial)

    with pytest.raises(pbo.InputError, match=f"used `trial.{name}`.*TrialPruned"):
        run_optimize(backtest)


@pytest.mark.parametrize("get_constraints", [lambda trial: trial.user_attrs["c"], lambda trial: [1]])
def test_sampler_with_constraints_is_rejected(get_constraints):
    def backtest(trial):
        trial.set_user_attr("c", [1])
        return make_backtest()(trial)

    with pytest.raises(pbo.InputError, match=r"`sampler`.*TrialPruned"):
        run_optimize(backtest, sampler=partial(optuna.samplers.TPESampler, constraints_func=get_constraints))


def test_sampler_receives_no_reported_value_or_user_attribute():
    received = []

    class RecordingSampler(optuna.samplers.RandomSampler):
        def after_trial(self, study, trial, state, values):
            received.append(trial.user_attrs | trial.intermediate_values)

    def backtest(trial):
        results = make_backtest()(trial)
        trial.set_user_attr("mean", results.mean())
        trial.report(trial.user_attrs["mean"], 0)
        assert not trial.should_prune()
        return results

    run_optimize(backtest, sampler=RecordingSampler)
    assert received == [{}] * 72


def test_memo_changes_no_result_that_depends_on_the_trial_number(monkeypatch):
    def backtest(trial):
        return NOISE[trial.suggest_int("column", 0, 1) + trial.number]

    memoized = run_optimize(backtest)
    monkeypatch.setattr(backtester, "MAX_MEMO_BYTES", -1)
    assert_same_results(memoized, run_optimize(backtest))


def assert_resumed_equals_fresh(directory, backtest, **keywords):
    resumed = run_optimize(backtest, checkpoint_directory=directory, **keywords)
    assert_same_results(resumed, run_optimize(backtest, **keywords))


def test_checkpoints_of_another_objective_are_not_reused(tmp_path):
    def compute_score(values, sign):
        return sign * values.mean(axis=0)

    run_optimize(objective=partial(compute_score, sign=1), checkpoint_directory=tmp_path)
    assert_resumed_equals_fresh(tmp_path, make_backtest(), objective=partial(compute_score, sign=-1))


@pytest.mark.parametrize("change", ["data", "pruning", "range"])
def test_change_in_trials_that_never_won_discards_every_checkpoint(tmp_path, change):
    changes, assets = set(), []

    def backtest(trial):
        assets.append(asset := trial.suggest_categorical("asset", ["a", "b", "c"]))
        if asset == assets[0]:  # The first trial, which is part of each file's name, is unchanged.
            return NOISE[trial.suggest_int("column", 0, 11)] + 0.01
        lag = trial.suggest_int("lag", 0, 11 if "range" in changes else 3)
        if lag == 0 and "pruning" not in changes:
            raise optuna.TrialPruned
        return NOISE[lag] + (0.03 if "data" in changes or lag == 0 else 0)

    def interrupt(*_):
        raise KeyboardInterrupt

    run_optimize(backtest, checkpoint_directory=tmp_path)
    changes.add(change)
    with pytest.raises(KeyboardInterrupt), pbo.progress(lambda text, _: "searches" in text and interrupt()):
        run_optimize(backtest, checkpoint_directory=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_series_that_the_objective_reads_cannot_change():
    study = run_optimize(objective="information_ratio", benchmark=NOISE.mean(axis=1))
    with pytest.raises(pbo.InputError, match="`benchmark`"):
        pbo.run(study.returns, benchmark=-NOISE[0])
    assert pbo.run(study.returns, risk_free=0.05).cpcv.paths.equals(study.cpcv.paths)
    study = run_optimize()
    with pytest.raises(pbo.InputError, match="`risk_free`"):
        pbo.run(study.returns, risk_free=0.05)
    for change in ({"benchmark": -NOISE.mean(axis=1)}, {"periods_per_year": 260}):
        assert np.array_equal(pbo.run(study.returns, **change).cpcv.winner, study.cpcv.winner)


def test_optuna_is_silent_until_the_last_overlapping_search_ends():
    verbosity, first, second = optuna.logging.get_verbosity(), silence_optuna(), silence_optuna()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    overlap_verbosity = optuna.logging.get_verbosity()
    second.__exit__(None, None, None)
    assert (overlap_verbosity, optuna.logging.get_verbosity()) == (optuna.logging.ERROR, verbosity)


def test_holdout_description_names_backtested_returns():
    study = run_optimize(end="2021-02-01")
    study.freeze()
    assert " as backtested returns: " in study.check().reading


@pytest.mark.parametrize(("edge", "reason"), [(0.005, "trials_missing"), (0.001, "nested_includes_zero")])
def test_later_round_says_why_it_cannot_be_profitable(edge, reason):
    study = run_optimize(make_backtest(NOISE + edge), round_of=run_optimize())
    text = build_verdict_messages(study)[1].text
    assert (study.verdict.profit, study.verdict.profit_reason) == ("unproven", reason)
    assert f"{study.analysis.n_trials - 8} other trials, such as an earlier round's, were not rerun" in text
    assert "cannot allow" not in text
    assert "years of results" not in text


def test_repeated_trials_of_a_later_round_do_not_hide_the_earlier_round():
    first = run_optimize(make_backtest(NOISE + 0.005), n_trials=4)
    second = run_optimize(make_backtest(NOISE[[0, 1]] + 0.005), round_of=first)
    assert (second.analysis.n_trials, second.verdict.profit_reason) == (12, "trials_missing")
