import os
import re
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import replace
from itertools import count

import joblib
import numpy as np
import optuna
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.fitting import backtester, search

DATES = pd.bdate_range("2020-01-01", periods=300)
NOISE = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (300, 12)), DATES)
FAST_SETTINGS = {"n_trials": 8, "n_groups": 4, "train_bars": 150, "test_bars": 75, "n_blocks": 6, "noise_draws": 19}
SEARCH_COUNT = 10
pytestmark = pytest.mark.filterwarnings("ignore:BruteForceSampler is experimental")


def create_tpe_sampler(seed):
    return optuna.samplers.TPESampler(seed=seed, n_startup_trials=4)


def make_backtest(frame=NOISE, calls=None):
    def backtest(trial):
        column = trial.suggest_int("column", 0, frame.shape[1] - 1)
        if calls is not None:
            calls.append(column)
        return frame[column]

    return backtest


def run_optimize(backtest=None, **keywords):
    keywords = {"sampler": optuna.samplers.RandomSampler, **FAST_SETTINGS, **keywords}
    return pbo.optimize(backtest or make_backtest(), **keywords)


def run_exhaustive(frame=NOISE, **keywords):
    return run_optimize(make_backtest(frame), sampler=optuna.samplers.BruteForceSampler, n_trials=20, **keywords)


def compute_sharpe(values):
    return values.mean(axis=0) / values.std(axis=0, ddof=1) * np.sqrt(252)


def assert_same_results(actual, expected):
    assert (actual.returns.sha256, actual.returns.nested.names) == (
        expected.returns.sha256,
        expected.returns.nested.names,
    )
    assert actual.cpcv.paths.equals(expected.cpcv.paths)
    assert actual.walk_forward.path.equals(expected.walk_forward.path)


@pytest.fixture(scope="module")
def study():
    return run_optimize()


@pytest.mark.parametrize(("design", "split"), [("cpcv", 2), ("walk_forward", 0)])
def test_changed_test_rows_do_not_change_that_search_winner(design, split):
    def run_search(frame):
        def backtest(trial):
            return frame[[0, 1, 2]] @ [trial.suggest_float(f"weight_{number}", -1, 1) for number in range(3)]

        return getattr(run_optimize(backtest, sampler=create_tpe_sampler, label_horizon_bars=5), design)

    original, changed_frame = run_search(NOISE), NOISE.copy()
    unseen_rows = np.setdiff1d(np.arange(300), original.split_layout.get_row_indices("train", split))
    changed_frame.iloc[unseen_rows] -= 0.05 * np.sign(original.winner_parameters.iloc[split, 0]) * np.eye(12)[0]
    changed = run_search(changed_frame)
    is_unchanged = (changed.winner_parameters == original.winner_parameters).all(axis=1).tolist()
    assert is_unchanged[split]
    assert not all(is_unchanged)
    assert changed.test_score[split] < original.test_score[split]


@pytest.mark.parametrize("keywords", [{}, {"objective": "calmar"}, {"objective": "information_ratio"}], ids=str)
def test_exhaustive_searches_select_the_winners_of_the_matrix(keywords):
    keywords = {"label_horizon_bars": 3, "benchmark": NOISE.mean(axis=1).rename("index"), **keywords}
    study = run_exhaustive(**keywords)
    expected = pbo.run(NOISE, **FAST_SETTINGS | {"n_trials": None}, **keywords)
    assert study.returns.candidate_count == 12
    assert study.cpcv.winner_parameters["column"].tolist() == expected.cpcv.winner.tolist()
    assert study.cpcv.test_score == pytest.approx(expected.cpcv.test_score)
    assert study.cpcv.paths.equals(expected.cpcv.paths.set_axis(study.cpcv.paths.index))
    assert study.out_of_sample.tolist() == expected.out_of_sample.tolist()
    assert study.rules.loc["best", "walk_forward"] == pytest.approx(expected.rules.loc["best", "walk_forward"])


def test_forecast_and_pbo_come_from_the_winners_test_rows(study):
    cpcv, nested = study.cpcv, study.returns.nested
    references = [nested.parameters[column]["column"] for column in nested.reference_columns]
    sharpes = [compute_sharpe(NOISE.to_numpy()[cpcv.split_layout.get_row_indices("test", split)]) for split in range(6)]
    winner_sharpes = [row[column] for row, column in zip(sharpes, cpcv.winner_parameters["column"], strict=True)]
    margins = [np.sign(winner - row[references]).sum() for winner, row in zip(winner_sharpes, sharpes, strict=True)]
    assert study.forecast.adjusted == pytest.approx(np.mean(winner_sharpes))
    matrix_forecast = pbo.Study(replace(study.returns, nested=None), study.spec).forecast
    assert study.forecast.standard_error == pytest.approx(matrix_forecast.standard_error * np.sqrt(2 * 2 / 3))
    assert study.analysis.pbo_ranking.pbo == np.mean(np.array(margins) < 0)
    assert pbo.compare(study, study).table.loc["pbo"].iloc[0] == study.cpcv.pbo != study.cscv.pbo
    assert study.verdict.profit_reason == "nested_includes_zero"


def test_planted_edge_is_profitable_and_only_matrix_gates_fail():
    limits = {"pbo": {"max": 0.3}, "noise_p_value": {"max": 0.05}, "mean_sharpe": {"min": 1}}
    study = run_exhaustive(NOISE + 0.004 * np.eye(12)[5], require=limits | {"spa_p_value": {"max": 0.05}})
    assert (study.verdict.selection, study.verdict.profit) == ("reliable", "profitable")
    assert [gate.name for gate in study.gates if not gate.passed] == ["spa_p_value"]
    assert [gate.name for gate in study.changed(method="cscv").gates if gate.passed] == ["pbo", "noise_p_value"]
    assert study.changed(n_trials=100).verdict.profit_reason == "trials_missing"


def test_equal_edges_are_profitable_but_selection_is_not_reliable():
    verdict = run_exhaustive(NOISE + 0.004).verdict
    assert (verdict.selection, verdict.profit) == ("unproven", "profitable")


def test_memo_runs_conditional_parameters_once_and_changes_no_result(monkeypatch):
    calls = Counter()

    def backtest(trial):
        if trial.suggest_categorical("side", ["long", "short"]) == "long":
            results = NOISE[trial.suggest_int("column", 0, 4, step=2)]
        else:
            results = -NOISE[1] - NOISE[2] * trial.suggest_float("hedge", 0, 1, step=0.5)
        calls[str(trial.params)] += 1
        return results

    memoized = run_optimize(backtest, sampler=create_tpe_sampler)
    assert list(calls.values()) == [1] * 6
    monkeypatch.setattr(backtester, "MAX_MEMO_BYTES", -1)
    assert_same_results(run_optimize(backtest, sampler=create_tpe_sampler), memoized)
    assert calls.total() == 6 + 1 + SEARCH_COUNT * 8


def test_two_processes_give_the_same_results(study):
    frame, parent_id = NOISE, os.getpid()

    def backtest(trial):
        assert trial.number == 0 or os.getpid() != parent_id
        return frame[trial.suggest_int("column", 0, 11)]

    with joblib.parallel_config(n_jobs=2):
        assert_same_results(run_optimize(backtest), study)


def test_interrupted_run_resumes_without_repeating_finished_searches(study, tmp_path):
    def interrupt(_, fraction):
        if fraction >= 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), pbo.progress(interrupt):
        run_optimize(checkpoint_directory=tmp_path)
    paths, fractions = list(tmp_path.iterdir()), []
    assert len(paths) == 4
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    with pbo.progress(lambda description, fraction: "searches" in description and fractions.append(fraction)):
        assert_same_results(run_optimize(checkpoint_directory=tmp_path), study)
    assert fractions == [done_count / SEARCH_COUNT for done_count in range(3, SEARCH_COUNT + 1)]


def test_checkpoints_of_other_data_or_sampler_are_not_reused(tmp_path):
    calls = []
    run_optimize(make_backtest(NOISE, calls), checkpoint_directory=tmp_path)
    changed_frame = -NOISE
    changed_frame[calls[0]] = NOISE[calls[0]]  # The first trial, which is part of each file's name, is unchanged.
    for frame, sampler in ((changed_frame, optuna.samplers.RandomSampler), (changed_frame, create_tpe_sampler)):
        resumed = run_optimize(make_backtest(frame), sampler=sampler, checkpoint_directory=tmp_path)
        assert_same_results(resumed, run_optimize(make_backtest(frame), sampler=sampler))


@pytest.mark.parametrize(("n_jobs", "minutes"), [(1, 8), (3, 3)])
def test_time_left_comes_from_the_durations_of_the_searches(monkeypatch, capsys, n_jobs, minutes):
    clock = threading.local()
    monkeypatch.setattr(search, "monotonic", lambda: next(vars(clock).setdefault("times", count(step=60))))
    with joblib.parallel_config(backend="threading"):
        run_optimize(n_jobs=n_jobs)
    lines = [line.strip() for line in capsys.readouterr().err.splitlines()]
    assert (lines[2], lines[-1]) == (f"2 of 10 searches done, about {minutes} min left", "10 of 10 searches done")


def test_pruned_trials_count_but_are_not_missing():
    def backtest(trial):
        if (column := trial.suggest_int("column", 0, 11)) < 3:
            raise optuna.TrialPruned
        return NOISE[column]

    study = run_optimize(backtest, sampler=optuna.samplers.BruteForceSampler, n_trials=20)
    assert (study.returns.candidate_count, study.sharpe.n_trials) == (9, 12)
    assert not study.forecast.upper_limit
    assert "missing_trials" not in [finding.code for finding in study.audit]
    repeated = run_optimize(backtest, sampler=optuna.samplers.BruteForceSampler, n_trials=20, round_of=study)
    assert (repeated.sharpe.n_trials, repeated.forecast.upper_limit) == (12, False)
    losers = [name for name in study.returns.names if name != study.pick.name]
    for excluded_count in (2, 5):
        reduced = pbo.run(study.returns, exclude=losers[:excluded_count])
        assert (reduced.sharpe.n_trials, reduced.forecast.upper_limit) == (12, False)
    run_optimize(
        lambda trial: 2 * backtest(trial), sampler=optuna.samplers.BruteForceSampler, n_trials=20, round_of=study
    )
    assert pbo.run(study.returns.frame, round_of=study).sharpe.n_trials == 24


@pytest.mark.parametrize(
    ("get_output", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: NOISE[0].shift(), "returned nan at 2020-01-01"),
        (lambda: NOISE[0].iloc[5:], "returned other dates than the first trial: 295 rows from 2020-01-08"),
        (lambda: 1.5, "returned a value of type float; expected a pandas Series"),
    ],
)
def test_failing_trial_stops_the_run_and_names_its_parameters(get_output, message):
    columns = []

    def backtest(trial):
        columns.append(trial.suggest_int("column", 0, 11))
        return get_output() if len(columns) == 3 else NOISE[columns[-1]]

    with pytest.raises(pbo.InputError, match=message) as error:
        run_optimize(backtest)
    assert len(columns) == 3
    assert f"with column={columns[-1]} " in str(error.value)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n_trials": 1}, "`n_trials` is 1"),
        ({"sampler": optuna.samplers.RandomSampler()}, "returns a new sampler"),
        ({"sampler": lambda seed, shared=optuna.samplers.RandomSampler(): shared}, "returns a new sampler"),  # noqa: B008
        ({"spec": "validation:\n  n_trials: 3"}, "states 3 trials"),
        ({"market_parameter": "column"}, "does not accept `market_parameter`"),
        ({"rule": "top"}, "`rule` is 'top'"),
        ({"kind": "equity"}, "`kind` cannot be equity"),
        ({"n_groups": 2, "k_test": 2}, "leaves none of 2 groups"),
        ({"basis": "alpha"}, "needs a benchmark"),
        ({"end": "2019-01-01"}, "No rows lie between"),
    ],
)
def test_invalid_argument_raises_before_any_search(keywords, message):
    calls = []
    with pytest.raises(pbo.InputError, match=message):
        run_optimize(make_backtest(NOISE, calls), **keywords)
    assert len(calls) <= 1


def test_package_imports_without_optuna_and_optimize_gives_the_install_command():
    code = "import sys; sys.modules['optuna'] = None; import pbo_core; pbo_core.optimize(print)"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False).stderr
    assert re.search(r'ImportError: .* pip install "pbo-workbench\[optimize\]"', stderr)


def test_end_holds_rows_back_from_every_search():
    frame = pd.concat([NOISE, NOISE[:40].set_axis(pd.bdate_range("2021-03-01", periods=40)) + 0.02 * np.eye(12)[7]])
    study = run_optimize(make_backtest(frame), end="2021-02-26", sampler=create_tpe_sampler)
    assert_same_results(study, run_optimize(sampler=create_tpe_sampler))
    study.freeze()
    assert study.check().rows == 40


def test_percent_results_with_text_dates_give_the_same_study(study):
    actual = run_optimize(make_backtest(100 * NOISE.set_axis(DATES.strftime("%Y-%m-%d"))), kind="percent")
    pd.testing.assert_frame_equal(actual.cpcv.paths, study.cpcv.paths, check_freq=False)


@pytest.mark.parametrize(
    "change",
    [{"n_groups": 5}, {"objective": "mean"}, {"anchored": True}, {"rule": "all"}, {"search": "fixed"}],
    ids=str,
)
def test_setting_that_the_searches_fixed_cannot_change(study, change):
    with pytest.raises(pbo.InputError, match=f"`{next(iter(change))}` is .*, but the searches ran with"):
        study.changed(**change)


def test_other_settings_can_change_but_rows_and_best_trial_cannot(study):
    assert study.changed(n_blocks=4, decay=0.5, seed=1).cpcv.paths.equals(study.cpcv.paths)
    assert pbo.run(study.returns).cpcv.paths.equals(study.cpcv.paths)
    with pytest.raises(pbo.InputError, match="The searches ran on 300 days"):
        pbo.run(study.returns, end="2021-01-01")
    with pytest.raises(pbo.InputError, match="no longer a candidate"):
        pbo.run(study.returns, exclude=study.pick.name)


def test_next_round_inherits_the_design_and_counts_earlier_trials(study):
    backtest, sampler = make_backtest(-NOISE), optuna.samplers.RandomSampler
    second = pbo.optimize(backtest, n_trials=5, sampler=sampler, round_of=study)
    assert (second.cpcv.n_splits, len(second.walk_forward.splits)) == (6, 2)
    assert second.analysis.n_trials > 5
    assert second.forecast.upper_limit


def test_study_file_and_library_keep_the_nested_results(study, tmp_path, monkeypatch):
    monkeypatch.setenv("PBO_LIBRARY", str(tmp_path / "library"))
    path = tmp_path / "nested.study"
    pbo.save_study(study, path)
    pbo.save_study(study)
    for source in (path, study.id):
        reopened = pbo.open_study(source)
        assert_same_results(reopened, study)
        assert reopened.to_dict()["nested"] == study.to_dict()["nested"]
        assert reopened.forecast == study.forecast
    verification = pbo.verify(path)
    assert verification == []
    assert "cannot rerun the searches" in verification.caveat


def test_stored_winners_that_do_not_match_the_splits_are_rejected(study):
    nested = replace(study.returns.nested, split_winners=study.returns.nested.split_winners[:-1])
    with pytest.raises(pbo.InputError, match="do not match the splits"):
        pbo.Study(replace(study.returns, nested=nested), study.spec)
