"""Release 0.2's directories keep their matrices, including those that the reader would now read differently.

That release wrote `library_readings`, and two JSON files have each fingerprint, PBO and total risk-free return.
"""

import shutil

import pytest

import pbo_core as pbo
from pbo_core.reporting.text import findings
from pbo_core.storage.repository import StudyRepository
from pbo_core.study import data_source
from tests.storage.helpers import FIXTURE_DIRECTORY, read_json

EXPECTED = read_json(FIXTURE_DIRECTORY / "library_readings.json") | read_json(
    FIXTURE_DIRECTORY / "library_time_axes.json"
)


def copy_study(name, tmp_path):
    (directory,) = (FIXTURE_DIRECTORY / "library_readings").glob(f"*-{EXPECTED[name]['id']}.study")
    return shutil.copytree(directory, tmp_path / "library" / directory.name)


@pytest.mark.parametrize("name", EXPECTED)
def test_migrated_study_has_released_matrix_and_reopens_without_parsing(name, tmp_path, monkeypatch):
    directory, expected = copy_study(name, tmp_path), EXPECTED[name]
    StudyRepository(directory.parent).open_workspace(expected["id"])
    monkeypatch.setattr(data_source, "load_owned_table", None)

    study = pbo.open_study(directory)

    risk_free = study.returns.risk_free
    assert (study.returns.sha256, study.cscv.pbo) == (expected["sha256"], expected["pbo"])
    assert (None if risk_free is None else risk_free.sum()) == pytest.approx(expected["risk_free"])
    # A trade in the holdout no longer sets the label horizon, so that study has a second design and says so.
    is_redesigned = name == "sealed_trade"
    assert len(study.ledger.entries) == 1 + is_redesigned
    assert any("now read differently" in note for note in study.returns.notes) == is_redesigned
    assert any("Release 0.2 stored no fingerprint" in note for note in study.returns.notes) == (
        name == "no_result_seen"
    )


@pytest.mark.parametrize(
    ("name", "is_outdated"),
    [("yield_as_risk_free", True), ("shared_headings", True), ("currencies", True), ("parameter_names", False)],
)
def test_migrated_study_warns_if_the_reader_now_disagrees(name, is_outdated, tmp_path):
    warnings = findings.collect_warnings(pbo.open_study(copy_study(name, tmp_path)))

    assert any("as release 0.2 read it" in warning for warning in warnings) == is_outdated


@pytest.mark.parametrize(
    ("name", "modify_text"),
    [
        ("parameter_names", lambda text: text[: text.rindex("2022-03-25")]),
        ("parameter_names", lambda text: text[:-2] + ("1\n" if text[-2] != "1" else "2\n")),
        ("no_result_seen", lambda text: text[: text.rindex("2022-03-25")]),
    ],
)
def test_migration_with_modified_original_raises_and_writes_nothing(name, modify_text, tmp_path):
    directory = copy_study(name, tmp_path)
    (path,) = directory.glob("data/*")
    path.write_text(modify_text(path.read_text()))

    with pytest.raises(pbo.InputError, match=r"no longer give the matrix that release 0\.2 recorded"):
        StudyRepository(directory.parent).open_workspace(EXPECTED[name]["id"])

    assert read_json(directory / "study.json")["format"] == 1
