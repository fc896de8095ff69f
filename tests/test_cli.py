import errno
import io
import json
import os
from types import SimpleNamespace

import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.matrices import (
    INJECTION_NAMES,
    TEXTBOOK_MATRIX,
    TREND_DEMO_YAML,
    make_injection_matrix,
    make_matrix_with_edge,
    make_noise_matrix,
    make_price_frame,
)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command line in a temporary directory and returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    make_matrix_with_edge().to_csv("edge.csv")

    def invoke_cli(command_line):
        exit_code = main(command_line.split())
        return exit_code, *capsys.readouterr()

    return invoke_cli


def test_run_prints_text_summary(cli):
    TEXTBOOK_MATRIX.to_csv("teaching.csv", index=False)
    exit_code, stdout, stderr = cli("run teaching.csv --n-blocks 6 --objective mean")
    assert (exit_code, stderr) == (0, "")
    for phrase in ("Overfit", "do not deploy", "95%", "40%", "Caution: With only 4 candidates", "Not judged"):
        assert phrase in " ".join(stdout.split())


def test_run_json_equals_to_dict(cli):
    exit_code, stdout, _ = cli("run edge.csv --json --n-blocks 8 --exclude s00 --exclude s01 --anchored --sensitivity")
    expected = pbo.run("edge.csv", n_blocks=8, exclude=["s00", "s01"], anchored=True).to_dict(sensitivity=True)
    assert (exit_code, json.loads(stdout)) == (0, expected)


@pytest.mark.parametrize(("limit", "expected"), [("{max: 0.3}", 0), ("{min: 0.3}", 1)])
def test_run_exit_code_follows_gates(cli, tmp_path, limit, expected):
    (tmp_path / "spec.yaml").write_text(f"validation:\n  require:\n    pbo: {limit}\n")
    assert cli("run edge.csv --spec spec.yaml")[0] == expected


def test_run_sweeps_strategy_and_evaluates_gates(cli, tmp_path):
    (tmp_path / "strategy.yaml").write_text(TREND_DEMO_YAML)
    make_price_frame().to_csv("prices.csv")
    exit_code, stdout, _ = cli("run prices.csv --spec strategy.yaml --json")
    results = json.loads(stdout)
    assert (results["data"]["candidates"], results["cpcv"]["n_splits"], results["cpcv"]["n_paths"]) == (6, 45, 9)
    assert (len(results["gates"]["results"]), results["gates"]["passed"], exit_code) == (3, False, 1)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("run nowhere.csv", "nowhere.csv"),
        ("run edge.csv --n-blocks many", "n_blocks"),
        ("run edge.csv --n-blok 8", "--n-blocks"),
        ("run edge.csv --spec nowhere.yaml", "nowhere.yaml"),
        ("run edge.csv --report edge.csv", "overwrite"),
        ("run edge.csv --save edge.csv", ".study"),
        ("run edge.csv --save no/directory.study", "Cannot write"),
        ("verify edge.csv", "not a study file"),
    ],
)
def test_invalid_input_exits_2_with_message_on_stderr(cli, command_line, message):
    exit_code, stdout, stderr = cli(command_line)
    assert (exit_code, stdout) == (2, "")
    assert message in stderr


def test_rerun_of_saved_study_extends_audit_log(cli):
    cli("run edge.csv --n-blocks 8 --save a.study")
    assert cli("run a.study --n-blocks 6 --save a.study --report a.html")[0] == 0
    assert [entry.design for entry in pbo.open_study("a.study").ledger.entries] == [{"n_blocks": 8}, {"n_blocks": 6}]


def test_export_escapes_formula_names(cli):
    make_injection_matrix().to_csv("names.csv")
    cli("run names.csv --n-blocks 8 --export .")
    exported_names = pd.read_csv("fingerprints.csv")["candidate"].tolist()[:5]
    assert exported_names == [name.replace("=", "'=") for name in INJECTION_NAMES]
    assert "'=1+1" in set(pd.read_csv("candidates.csv")["candidate"])
    assert "=1+1" not in set(pd.read_csv("cscv_splits.csv")["winner"])
    assert pd.read_csv("cpcv_paths.csv", index_col=0).to_numpy() == pytest.approx(
        pbo.cpcv("names.csv").paths.to_numpy()
    )


def test_summary_escapes_terminal_control_codes_in_names(cli):
    make_noise_matrix().add_prefix("\x1b[2J").to_parquet("odd.parquet")
    assert "\\x1b[2J" in cli("run odd.parquet")[1]


def test_export_removes_stale_tables_and_preserves_other_files(cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes.csv").write_text("mine")
    cli("run edge.csv --n-blocks 4 --export out")
    assert (tmp_path / "out" / "cpcv_curves.csv").exists()
    cli("run edge.csv --n-blocks 4 --label-horizon-bars 60 --export out")
    file_stems = {path.stem for path in (tmp_path / "out").glob("[!.]*")}
    assert file_stems == {
        "cscv_splits",
        "walk_forward",
        "pick_weights",
        "pick_returns",
        "candidates",
        "fingerprints",
        "notes",
    }


def test_benchmark_flag_reads_file(cli):
    make_price_frame().to_csv("index.csv")
    results = json.loads(cli("run edge.csv --n-blocks 4 --benchmark index.csv --json")[1])
    assert (results["benchmark"]["name"], results["forecast"]["basis"]) == ("index", "alpha")


def test_unexpected_exception_exits_3(cli, monkeypatch):
    monkeypatch.setattr("pbo_core.api.run", lambda *_, **__: 1 / 0)
    exit_code, _, stderr = cli("run edge.csv")
    assert (exit_code, "ZeroDivisionError" in stderr) == (3, True)


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EPIPE])
def test_output_write_error_exits_3(cli, monkeypatch, error_number):
    def raise_os_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr("sys.stdout", SimpleNamespace(encoding="utf-8", write=raise_os_error, flush=raise_os_error))
    assert cli("run edge.csv --n-blocks 4")[::2] == (
        3,
        f"pbo: The output could not be written: {os.strerror(error_number)}.\n",
    )


def test_minus_sign_falls_back_to_hyphen_in_cp1252(cli, monkeypatch):
    make_noise_matrix(mean=-0.002).to_csv("losing.csv")
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    cli("run losing.csv --n-blocks 4")
    assert b"Expect -" in output.buffer.getvalue()
