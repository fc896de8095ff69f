"""Open, verify and save the format 1 study files that release 0.1 wrote. Never regenerate them."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.storage.helpers import FIXTURE_DIRECTORY, edit_json_member

SWEEP_PATH = FIXTURE_DIRECTORY / "format_1" / "format_1.study"
BENCHMARK_PATH = FIXTURE_DIRECTORY / "format_1" / "format_1_benchmark.study"


def verify_edited_copy(study_path, directory, section, changes):
    copy_path = shutil.copy(study_path, directory)
    edit_json_member(copy_path, "results.json", lambda results: results[section].update(changes))
    return pbo.verify(copy_path)


def test_open_study_on_format_1_restores_study_and_verifies():
    study = pbo.open_study(SWEEP_PATH)

    assert study.returns.candidate_count == 6
    assert study.spec.declarations.title == "trend_demo"
    assert next(iter(study.spec.require)) == "pbo"
    assert (len(study.ledger.entries), study.ledger.declared_entry) == (2, study.ledger.entries[0])
    assert study.returns.turnover.shape == study.returns.values.shape
    assert study.cscv.pbo == study.ledger.entries[study.ledger.find_entry_index(study.design_key)].pbo
    assert len(study.ledger.entries) == 2, "reading a result must not record the design again"
    result = pbo.verify(SWEEP_PATH)
    assert result == []
    assert any(message.startswith("settings.sha256: the file has") for message in result.redefined)


def test_verify_on_format_1_with_benchmark_and_sampled_splits_lists_redefined_results(capsys):
    assert main(["verify", str(BENCHMARK_PATH)]) == 0

    study, output = pbo.open_study(BENCHMARK_PATH), capsys.readouterr().out
    assert f"verdict.profit: the file has 'losing', and recomputing gives {study.verdict.profit!r}" in output
    assert "significance.deflated_sharpe" in output
    assert "slippage" not in output
    assert "noise" not in output
    assert study.ledger.declared_entry.design_key == study.design_key
    assert study.ledger.declared_design == {"seed": 1, "label_horizon_bars": 3}


@pytest.mark.parametrize(
    ("path", "section", "changes"),
    [
        (SWEEP_PATH, "cscv", {"pbo": 0.01}),
        (SWEEP_PATH, "significance", {"deflated_sharpe": 0.99}),
        (SWEEP_PATH, "gates", {"results": [1]}),
        (BENCHMARK_PATH, "significance", {"noise_p_value": 0.01}),
        (BENCHMARK_PATH, "significance", {"noise_p_value": "low"}),
    ],
)
def test_verify_on_format_1_with_edited_result_fails(tmp_path, path, section, changes):
    assert verify_edited_copy(path, tmp_path, section, changes) != []


@pytest.mark.parametrize(
    ("path", "section", "key", "value"),
    [
        (SWEEP_PATH, "gates", "passed", True),
        (BENCHMARK_PATH, "verdict", "profit", "profitable"),
        (BENCHMARK_PATH, "verdict", "selection", "reliable"),
    ],
)
def test_verify_on_format_1_with_edited_verdict_lists_both_values(tmp_path, path, section, key, value):
    result = verify_edited_copy(path, tmp_path, section, {key: value})

    expected_prefix = f"{section}.{key}: the file has {value!r}, and recomputing gives"
    assert any(message.startswith(expected_prefix) for message in result.redefined)


def test_save_study_from_format_1_writes_complete_current_format(tmp_path):
    study, output_path = pbo.open_study(SWEEP_PATH), tmp_path / "output.study"

    pbo.save_study(study, output_path)

    result, reopened = pbo.verify(output_path), pbo.open_study(output_path)
    assert (result, result.redefined) == ([], [])
    assert (reopened.ledger, reopened.spec) == (study.ledger, study.spec)
    with zipfile.ZipFile(output_path) as archive:
        assert json.loads(archive.read("format.json"))["libraries"]["numpy"] == np.__version__
