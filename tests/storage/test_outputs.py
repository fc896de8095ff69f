"""No output replaces an input, a frozen study, or a file of another kind."""

import json
import os
from pathlib import Path

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.storage.outputs import write_export_files
from tests.monitoring.helpers import FAST_SETTINGS, HISTORY, make_frozen_study
from tests.storage.helpers import replace_member

FLAGS = ["--n-blocks", "4", "--noise-draws", "19", "--sensitivity-blocks", "4"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    HISTORY.to_csv("data.csv")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "candidates.csv --export .",
        "data.csv --export .",
        "data.csv --report candidates.csv",
        "data.csv --report link.html",
        "data.csv --report missing/../data.csv",
        "data.csv --save missing/../frozen.study",
        "data.csv --report frozen.study",
        "data.csv --save frozen.study",
        "data.csv --round-of frozen.study --save frozen.study",
    ],
)
def test_run_with_protected_output_exits_2_and_changes_no_file(arguments, capsys):
    HISTORY.to_csv("candidates.csv")
    os.link("data.csv", "link.html")
    pbo.save_study(make_frozen_study(), "frozen.study")
    expected = read_files()
    assert main(["run", *arguments.split(), *FLAGS]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert read_files() == expected


def test_run_replaces_its_earlier_outputs_unless_one_is_an_input():
    for _ in range(2):
        assert main(["run", "data.csv", "--export", ".", "--report", "a.html", "--save", "a.study", *FLAGS]) == 0
    expected = read_files()
    assert main(["run", "data.csv", "--benchmark", "pick_returns.csv", "--export", ".", *FLAGS]) == 2
    assert read_files() == expected


@pytest.mark.parametrize("write_output", [pbo.save_study, pbo.write_report])
@pytest.mark.parametrize(
    "file_name", ["data.csv", "missing/../data.csv", "frozen.study", "newer.study", "damaged.study"]
)
def test_python_output_over_protected_file_raises(write_output, file_name):
    first_round = make_frozen_study()
    for name in ("frozen.study", "newer.study"):
        pbo.save_study(first_round, name)
    replace_member("newer.study", "format.json", lambda _: json.dumps({"format": 99, "version": "9.0"}))
    Path("damaged.study").write_bytes(Path("frozen.study").read_bytes()[:-100])
    expected = read_files()
    with pytest.raises(pbo.InputError, match=f"would overwrite .*{Path(file_name).name}") as error:
        write_output(pbo.run(HISTORY * 2, round_of=first_round), file_name)
    assert "damaged," not in str(error.value)
    assert read_files() == expected


def test_save_study_over_parent_or_differently_frozen_copy_raises():
    pbo.save_study(pbo.run(HISTORY, **FAST_SETTINGS), "a.study")
    with pytest.raises(pbo.InputError, match="is a round of"):
        pbo.save_study(pbo.run(HISTORY * 2, round_of="a.study"), "a.study")
    first, second = pbo.open_study("a.study"), pbo.open_study("a.study").changed(rule="top", top_n=3)
    assert first.freeze() != second.freeze()
    pbo.save_study(first, "a.study")
    with pytest.raises(pbo.InputError, match="frozen otherwise"):
        pbo.save_study(second, "a.study")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="The platform has no FIFOs.")
@pytest.mark.parametrize("write_output", [pbo.save_study, pbo.write_report])
def test_python_output_over_fifo_raises(write_output):
    os.mkfifo("pipe")
    with pytest.raises(pbo.InputError, match="not a regular file"):
        write_output(pbo.run(HISTORY, **FAST_SETTINGS), "pipe")
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("file_name", ["candidates.csv", "frozen_weights.csv"])
def test_export_over_user_file_in_earlier_export_exits_2_and_changes_no_file(file_name):
    assert main(arguments := ["run", "data.csv", "--export", ".", *FLAGS]) == 0
    with Path(file_name).open("ab") as file:
        file.write(b"my,edit\n")
    expected = read_files()
    assert (main(arguments), read_files()) == (2, expected)


def test_interrupted_export_can_be_repeated():
    write_export_files(Path(), {"a.csv": lambda: b"1", "b.csv": lambda: b"1"}, [])
    with pytest.raises(ZeroDivisionError):
        write_export_files(Path(), {"a.csv": lambda: b"2", "b.csv": lambda: 1 / 0}, [])
    write_export_files(Path(), {"a.csv": lambda: b"3", "b.csv": None}, [])
    assert (Path("a.csv").read_bytes(), Path("b.csv").exists()) == (b"3", False)


def test_python_paths_expand_home_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    pbo.save_study(study := pbo.run(HISTORY, **FAST_SETTINGS), "~/a.study")
    pbo.write_report(study, "~/a.html")
    assert (pbo.open_study("~/a.study").id, pbo.verify("~/a.study"), Path("a.html").exists()) == (study.id, [], True)
