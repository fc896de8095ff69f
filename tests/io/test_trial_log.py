import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.reporting.text.findings import describe_pick_parameters
from tests.matrices import make_noise_matrix

FRAME = make_noise_matrix(300, 6)
SERIES = FRAME.iloc[:, 0]
GRID = [{"fast": fast, "slow": slow} for fast in (5, 10) for slow in (30, 40, 50)]
WRITER_CODE = """
import os, signal, sys
import numpy as np
import pbo_core as pbo
log, writer = pbo.TrialLog(sys.argv[1]), int(sys.argv[2])
print(flush=True), input()
for step in range(20):
    if (writer, step) == (1, 10):
        os.fsync = lambda descriptor: (os.ftruncate(descriptor, 100), os._exit(9))
    log.add_trial(np.random.default_rng([writer, step]).normal(0, 0.01, 100), {"writer": writer, "step": step})
"""


@pytest.fixture
def log(tmp_path):
    return pbo.TrialLog(tmp_path / "trials")


@pytest.fixture
def grid_log(log):
    for (_, returns), parameters in zip(FRAME.items(), GRID, strict=True):
        log.add_trial(returns, parameters)
    return log


def test_log_directory_and_zip_give_exact_values_and_parameters(grid_log, tmp_path):
    zip_path = shutil.make_archive(tmp_path / "copy", "zip", tmp_path, "trials")
    for source in (pickle.loads(pickle.dumps(grid_log)), str(grid_log.directory), zip_path):
        returns = pbo.read_returns(source)
        assert np.array_equal(returns.values, FRAME)
        assert returns.index.equals(FRAME.index)
        assert returns.names[:2] == ("fast=5, slow=30", "fast=5, slow=40")
        assert returns.parameters.to_dict("records") == GRID
    assert grid_log.trial_count == 6


def test_command_line_reads_log(grid_log, capsys):
    assert main(["run", str(grid_log.directory), "--n-blocks", "4", "--noise-draws", "19"]) == 0
    assert "6 candidates" in capsys.readouterr().out


def test_concurrent_writers_keep_all_trials_but_the_one_being_written_at_a_kill(log):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER_CODE, log.directory, str(writer)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(pbo.__file__).parents[1],
        )
        for writer in range(2)
    ]
    for process in writers:
        process.stdout.readline()
    for process in writers:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in writers:
        process.communicate()
    assert [process.returncode for process in writers] == [0, 9]
    returns = pbo.read_returns(log)
    assert returns.parameters.groupby("writer")["step"].agg(list).tolist() == [[*range(20)], [*range(10)]]
    for values, seed in zip(returns.values.T, returns.parameters.to_numpy(), strict=True):
        assert np.array_equal(values, np.random.default_rng(seed).normal(0, 0.01, 100))


def test_repeated_trial_counts_again_and_copied_file_does_not(grid_log):
    shutil.copytree(grid_log, grid_log.directory / "backup")
    pbo.TrialLog(grid_log.directory).add_trial(SERIES, GRID[0])
    returns = pbo.read_returns(grid_log)
    assert returns.names[6:] == ("fast=5, slow=30 (2)",)
    assert returns.parameters.iloc[6].to_dict() == GRID[0]


def test_warm_up_is_trimmed_and_later_gap_raises_question(grid_log):
    grid_log.add_trial(SERIES.iloc[10:].iloc[::-1], {"fast": 1, "slow": 2})
    assert np.array_equal(pbo.read_returns(grid_log).values[:, 6], SERIES.iloc[10:])
    grid_log.add_trial(SERIES.iloc[:-20], {"fast": 3, "slow": 4})
    with pytest.raises(pbo.AmbiguousInputError, match="'fast=3, slow=4' at"):
        pbo.read_returns(grid_log)
    assert pbo.read_returns(grid_log, missing="drop_rows").index.equals(FRAME.index[10:-20])


def test_index_types_are_matched_by_day(log):
    dates = FRAME.index
    indexes = [
        dates.as_unit("s"),
        (dates + pd.Timedelta(hours=16)).tz_localize("America/New_York"),
        dates.date,
        dates.to_period("D"),
        dates.strftime("%Y-%m-%d"),
        dates.strftime("%Y%m%d").astype(int),
    ]
    for (_, returns), index in zip(FRAME.items(), indexes, strict=True):
        log.add_trial(returns.set_axis(index))
    returns = pbo.read_returns(log)
    assert np.array_equal(returns.values, FRAME)
    assert returns.index.equals(dates)
    assert (returns.names[0], returns.parameters) == ("trial 1", None)


@pytest.mark.parametrize(("first", "text"), [(SERIES, "300 rows with dates"), (SERIES.to_numpy(), "300 rows without")])
def test_undated_trial_of_another_length_is_named(log, first, text):
    log.add_trial(first, {"a": 1})
    log.add_trial(SERIES.tolist()[5:], {"a": 2})
    with pytest.raises(pbo.InputError, match="'a=2' has 295 rows without dates") as error:
        pbo.read_returns(log)
    assert f"'a=1' has {text}" in str(error.value)


def test_different_parameter_sets_survive_study_file(tmp_path):
    log = pbo.TrialLog(tmp_path / "trials", optimizer="Optuna")
    for index, (_, returns) in enumerate(FRAME.items()):
        log.add_trial(returns, {"span": np.int64(index), "mean": np.median} if index % 2 else {"width": index / 8})
    study = pbo.run(log, n_blocks=4, noise_draws=19)
    expected = {"width": [0, np.nan], "span": [np.nan, 1], "mean": ["(unset)", "median"]}
    assert study.returns.parameters.iloc[:2].reset_index(drop=True).equals(pd.DataFrame(expected))
    assert "Only some trials set width, span" in " ".join(study.returns.notes)
    assert (study.search.kind, study.search.optimizer) == ("adaptive", "Optuna")
    pbo.save_study(study, tmp_path / "log.study")
    assert pbo.open_study(tmp_path / "log.study").returns.parameters.equals(study.returns.parameters)
    _, win_fractions = study.parameter_map("width", "span")
    assert list(win_fractions.index) == ["1", "3", "5", "(unset)"]
    assert win_fractions.sum(axis=None) == pytest.approx(1)
    assert describe_pick_parameters(study).count(" = ") == study.pick.name.count("=")


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (1.2, "float that is not one column"),
        (FRAME, "it has 6 columns"),
        (SERIES * np.nan, "has no numbers"),
        ([0.1, np.inf], "inf at row 2"),
        (SERIES.iloc[[0, 1, 1]], "repeats"),
        (pd.Series({"sharpe": 1.0, "cagr": 0.1}), "not an unambiguous date"),
    ],
)
def test_invalid_returns_name_the_trial_and_store_nothing(log, returns, message):
    with pytest.raises(pbo.InputError, match=f"Trial fast=5: .*{message}"):
        log.add_trial(returns, {"fast": 5})
    assert list(log.directory.iterdir()) == []


def test_truncated_trial_and_other_table_are_named(grid_log):
    FRAME.to_csv(grid_log.directory / "prices.csv")
    with pytest.raises(pbo.InputError, match=r"a trial log and also prices\.csv"):
        pbo.read_returns(grid_log)
    path = min(grid_log.directory.iterdir())
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(pbo.InputError, match=f"{path.name}: The file cannot be read as a trial"):
        pbo.read_returns(grid_log)


@pytest.mark.parametrize("rows", [np.arange(50, 250), np.r_[10:100, 101:211]])
def test_undated_trials_with_other_row_numbers_are_rejected(log, rows):
    series = SERIES.reset_index(drop=True)
    log.add_trial(series[10:210], {"a": 1})
    log.add_trial(-series[10:210], {"a": 2})
    assert pbo.read_returns(log).values.shape == (200, 2)
    log.add_trial(series[rows], {"a": 3})
    with pytest.raises(pbo.InputError, match=f"'a=3' has 200 rows without dates, numbered {rows[0]} to {rows[-1]}"):
        pbo.read_returns(log)


def test_undated_trials_with_different_gaps_name_the_first_unshared_row(log):
    series = SERIES.reset_index(drop=True)
    log.add_trial(series.drop(70), {"a": 1})
    log.add_trial(series.drop(40), {"a": 2})
    with pytest.raises(pbo.InputError, match=r"^'a=2' has 299 .* and 'a=1' has 299 .* only the second has row 40;"):
        pbo.read_returns(log)
