"""Open, verify and save the study files and the library that release 0.2 wrote.

Never regenerate the fixtures: they represent files that users have stored. `format_2/NAME.json` holds the release's
`to_dict(decide=True)` for `NAME.study`. `library_expected/NAME.json` holds a library study's `directory` name, the same
`results`, and the JSON `documents` of the study file that the release exported from it.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pbo_core as pbo
from benchmarks.adaptive_worlds import SearchWorld, search_coarse_to_fine
from pbo_core.storage.repository import StudyRepository
from pbo_core.storage.schemas import AuditLogSchema
from tests.storage.helpers import FIXTURE_DIRECTORY, assert_results_equal, edit_json_member, read_json

STUDY_FILE_NAMES = ("frozen_stopped", "holdout", "second_round", "refit", "declared_design", "sweep")
LIBRARY_STUDY_NAMES = ("upload_frozen", "second_round", "sweep", "holdout", "uploaded_study_file")
DOCUMENT_NAMES = ("identity.json", "data.json", "spec.json", "declarations.json", "ledger.json")


def read_documents(study_path):
    with zipfile.ZipFile(study_path) as archive:
        return {name: json.loads(archive.read(name)) for name in DOCUMENT_NAMES}


def assert_preserved(actual, expected):
    """Assert that the JSON value `actual` has everything in `expected`, which may lack keys and trailing items."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_preserved(actual["provenance"][key] if key == "fitted_with" else actual[key], value)
    elif expected and isinstance(expected, list) and isinstance(expected[0], dict):
        for actual_item, expected_item in zip(actual[: len(expected)], expected, strict=True):
            assert_preserved(actual_item, expected_item)
    else:
        assert actual == expected


def read_library_expectation(name):
    return read_json(FIXTURE_DIRECTORY / "library_expected" / f"{name}.json")


@pytest.fixture(params=STUDY_FILE_NAMES)
def released_path(request, tmp_path):
    return Path(shutil.copy(FIXTURE_DIRECTORY / "format_2" / f"{request.param}.study", tmp_path))


@pytest.fixture
def library_directory(tmp_path):
    """A copy of the whole library, because opening one round merges the audit logs of the other rounds."""
    return shutil.copytree(FIXTURE_DIRECTORY / "library", tmp_path / "library")


def test_open_study_on_released_file_returns_stored_results(released_path):
    expected = read_json(FIXTURE_DIRECTORY / "format_2" / f"{released_path.stem}.json")

    assert_results_equal(pbo.open_study(released_path), expected)


def test_verify_on_released_file_lists_only_forecast_and_cpcv_gate_as_redefined(released_path):
    result = pbo.verify(released_path)

    assert result == []
    assert {message.partition(":")[0] for message in result.redefined} - {"forecast.years_needed"} == {
        "forecast.sharpe",
        "forecast.low",
        "forecast.high",
        *["gates.results.2.value"] * (released_path.stem == "declared_design"),
    }


def test_verify_on_released_file_reports_forecast_that_differs_from_adjusted(tmp_path):
    study_path = shutil.copy(FIXTURE_DIRECTORY / "format_2" / "declared_design.study", tmp_path)

    edit_json_member(study_path, "results.json", lambda results: results["forecast"].update(sharpe=9.0))

    assert any(message.startswith("forecast.sharpe:") for message in pbo.verify(study_path))


def test_verify_on_released_adaptive_search_lists_verdict_and_gates_as_redefined(tmp_path, monkeypatch):
    study_path = tmp_path / "optimizer.study"
    trials = SearchWorld(search_coarse_to_fine)(np.random.default_rng(0), 500).data
    with monkeypatch.context() as patch:
        patch.setattr("pbo_core.diagnostics.significance.search.MIN_CROWDING_Z", np.inf)
        patch.setattr("pbo_core.storage.archive.__version__", "0.2.0")
        pbo.save_study(pbo.run(trials, kind="return", n_blocks=8, require={"prob_loss": {"max": 0.9}}), study_path)

    messages = pbo.verify(study_path).redefined

    assert {"verdict.profit", "gates.passed", "forecast.sharpe"} <= {message.partition(":")[0] for message in messages}


def test_verify_on_released_walk_forward_gates_lists_them_as_redefined(tmp_path):
    study_path = shutil.copy(FIXTURE_DIRECTORY / "format_2" / "walk_forward_gates.study", tmp_path)

    result = pbo.verify(study_path)

    assert result == []
    assert "gates.passed: the file has True, and recomputing gives False" in result.redefined
    assert {f"gates.results.{number}.value" for number in (1, 2, 3)} <= {
        message.partition(":")[0] for message in result.redefined
    }
    edit_json_member(study_path, "results.json", lambda results: results["gates"]["results"][0].update(value=0.01))
    assert any(message.startswith("gates.results.1.value:") for message in pbo.verify(study_path))


def test_save_study_from_released_file_preserves_documents(released_path, tmp_path):
    output_path = tmp_path / "output.study"

    pbo.save_study(pbo.open_study(released_path), output_path)

    assert_preserved(read_documents(output_path), read_documents(released_path))
    assert pbo.verify(output_path) == []


@pytest.mark.parametrize("name", LIBRARY_STUDY_NAMES)
def test_open_study_on_released_library_returns_stored_results(name, library_directory):
    expected = read_library_expectation(name)

    assert_results_equal(pbo.open_study(library_directory / expected["directory"]), expected["results"])


@pytest.mark.parametrize("name", LIBRARY_STUDY_NAMES)
def test_save_study_from_released_library_preserves_documents(name, library_directory, tmp_path):
    expected = read_library_expectation(name)
    output_path = tmp_path / "output.study"

    pbo.save_study(pbo.open_study(library_directory / expected["directory"]), output_path)

    # Release 0.2's library stored no notes. Reading the original files writes them again, in the current wording.
    data = expected["documents"]["data.json"]
    data["notes"] = [note.replace("given apart", "in a separate file") for note in data["notes"]]
    assert_preserved(read_documents(output_path), expected["documents"])
    assert pbo.verify(output_path) == []


def test_check_on_released_library_holdout_reads_rows_after_end(library_directory):
    study = pbo.open_study(library_directory / read_library_expectation("holdout")["directory"])
    study.freeze()

    assert study.check().status == "on_track"


def open_library_workspace(repository, name):
    """Return the workspace of the library study `name`, and its directory."""
    study_directory = repository.directory / read_library_expectation(name)["directory"]
    return repository.open_workspace(read_json(study_directory / "study.json")["identity"]["id"]), study_directory


def test_open_workspace_on_released_library_restores_editor_text(library_directory):
    workspace, _ = open_library_workspace(StudyRepository(library_directory), "sweep")

    strategy_text = workspace.source.strategy.text
    assert "sweep: [2, 5]" in strategy_text
    assert workspace.attachment.values["text"] == strategy_text.replace("[2, 5]", "[2, 5, 8]")
    assert workspace.attachment.values["replaced"] == strategy_text.replace("[2, 5]", "[3, 6]")


@pytest.mark.parametrize(
    ("name", "expected_paths"),
    [
        ("upload_frozen", ["data/upload.csv", "benchmark/market.csv"]),
        ("second_round", ["data/upload.csv", "benchmark/market.csv"]),
        ("sweep", ["data/prices.csv"]),
        ("holdout", ["data/holdout.csv"]),
        ("uploaded_study_file", ["data/refit.study"]),
    ],
)
def test_open_workspace_on_released_library_restores_original_files(name, expected_paths, library_directory):
    workspace, study_directory = open_library_workspace(StudyRepository(library_directory), name)

    actual = {
        f"{role}/{upload.name}": upload.data
        for role, uploads in workspace.source.uploads_by_role.items()
        for upload in uploads
    }
    assert actual == {path: (study_directory / path).read_bytes() for path in expected_paths}


@pytest.mark.parametrize("name", LIBRARY_STUDY_NAMES)
def test_open_workspace_on_released_library_restores_whole_audit_log(name, library_directory):
    workspace, study_directory = open_library_workspace(StudyRepository(library_directory), name)

    document = AuditLogSchema.from_domain(workspace.study.ledger).model_dump(mode="json")
    assert_preserved(document, read_json(FIXTURE_DIRECTORY / "library" / study_directory.name / "record.json"))


def test_open_workspace_on_released_rounds_shares_one_audit_log(library_directory):
    repository = StudyRepository(library_directory)

    first_round = open_library_workspace(repository, "upload_frozen")[0].study
    second_round = open_library_workspace(repository, "second_round")[0].study

    assert first_round.ledger is second_round.ledger
    assert [entry.round_number for entry in first_round.ledger.entries] == [1, 2]
    assert (first_round.frozen.name, second_round.frozen) == ("ma_20", None)
    assert first_round.monitor.live_results.values
    assert [study_id for study_id, *_ in first_round.ledger.list_decisions()] == [first_round.id]


@pytest.mark.parametrize("name", LIBRARY_STUDY_NAMES)
def test_open_workspace_on_released_library_converts_it_without_loss(name, library_directory):
    old, study_directory = open_library_workspace(StudyRepository(library_directory), name)

    new, _ = open_library_workspace(StudyRepository(library_directory), name)

    assert read_json(study_directory / "study.json")["format"] == 2
    assert (new.study.ledger, new.study.frozen, new.attachment) == (old.study.ledger, old.study.frozen, old.attachment)
    assert_results_equal(new.study, read_library_expectation(name)["results"])
    assert new.source.read_returns().sha256 == new.study.returns.sha256
