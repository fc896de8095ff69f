import errno
import os

import pandas as pd
import pytest

import pbo_core as pbo
from pages.shell.state.samples import read_sample_file
from pbo_core.io import Upload
from pbo_core.storage import cached_workspace
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.analysis import Analysis
from pbo_core.study.results import decision, forecasting, robustness, significance
from tests.dashboard.tab import EURUSD_ID, Tab, make_upload
from tests.matrices import make_noise_matrix, make_price_frame


def test_all_study_state_survives_restart(tab: Tab):
    tab.run_action(tab.imports.set_series, "benchmark", [make_upload(make_price_frame(), "spy.csv")])
    tab.run_action(tab.imports.set_turnover, [make_upload(make_noise_matrix().abs(), "traded.csv")])
    tab.set_read_options(risk_free=0.02).set_settings(n_blocks=8, notes="é", require={"pbo": {"max": 0.3}})
    tab.run_action(tab.editor.update_state, text="typed", prices=(read_sample_file("eurusd.csv"),))
    tab.run_action(tab.library.rename_study, tab.study_id, " Trend ").study.declare()
    expected_results = tab.study.to_dict()
    reopened = tab.rerun_page().open_on_new_server()
    assert (reopened.study.name, reopened.editor.state) == ("Trend", tab.editor.state)
    assert (reopened.study.spec, reopened.study.ledger) == (tab.study.spec, tab.study.ledger)
    assert reopened.study.to_dict() == expected_results
    assert Tab(StudyRepository(tab.repository.directory)).study_id == tab.study_id


def test_data_file_is_written_once_with_owner_only_permissions(tab: Tab):
    (path,) = tab.repository.directory.rglob("mine.csv")
    modified_at = path.stat().st_mtime_ns
    tab.set_settings(n_blocks=8).open_on_new_server().set_read_options(exclude="s00")
    assert (path.stat().st_mtime_ns, path.read_bytes()) == (modified_at, make_upload(make_noise_matrix()).data)
    if os.name == "posix":
        root = tab.repository.directory.parent
        assert {entry.stat().st_mode & 0o077 for entry in (root, *root.rglob("*"))} == {0}


def test_save_computes_no_results(sample_tab: Tab):
    sample_tab.imports.import_files([make_upload(make_noise_matrix())])
    sample_tab.resolve_active_study()
    assert (sample_tab.library.save_studies(), sample_tab.study.analysis._entries) == ([], {})
    assert sample_tab.library.list_user_studies()[0].size_bytes > 100_000


def test_unsafe_filenames_are_saved_inside_study_directory(sample_tab: Tab):
    names = ["../../a.csv", "..\\b.csv", "c?.csv", "c*.csv", "é" * 300 + ".csv"]
    tab = sample_tab.upload_files(
        *(make_upload(make_noise_matrix(seed=i)["s00"], name) for i, name in enumerate(names))
    )
    assert tab.open_on_new_server().study.returns.sha256 == tab.study.returns.sha256
    assert len(list(tab.library.list_user_studies()[0].directory.glob("data/*"))) == 5


def test_study_directory_opens_from_python_without_cookie(tab: Tab):
    directory = tab.set_settings(n_blocks=8).library.list_user_studies()[0].directory
    study = pbo.open_study(directory)
    assert (study.cscv.pbo, len(study.ledger.entries)) == (tab.study.cscv.pbo, 2)
    assert pbo.run(directory, n_blocks=6).analysis.blocks.block_count == 6


def test_duplicate_shares_audit_log_that_survives_its_deletion(tab: Tab):
    original_id = tab.study_id
    duplicate = tab.run_action(tab.library.duplicate_study, original_id).library.list_user_studies()[0].metadata
    tab.select_study(duplicate.id).set_settings(n_blocks=8)
    assert duplicate.name == "mine.csv (copy)"
    assert tab.open_workspace(original_id).study.analysis.blocks.block_count == 16
    tab = tab.open_on_new_server().set_settings(n_blocks=6)
    tab = tab.run_action(tab.library.delete_study, duplicate.id).open_on_new_server()
    assert (tab.study_id, len(tab.study.ledger.entries)) == (original_id, 3)
    assert len(list(tab.repository.directory.iterdir())) == 1


def test_importing_older_study_file_does_not_truncate_audit_log(tab: Tab, tmp_path):
    pbo.save_study(tab.study, path := tmp_path / "old.study")
    tab.set_settings(n_blocks=8).set_settings(n_blocks=6).study.declare()
    tab = tab.rerun_page().open_on_new_server().upload_files(Upload(path.name, path.read_bytes())).open_on_new_server()
    assert (tab.study.analysis.blocks.block_count, len(tab.study.ledger.entries), tab.count_studies()) == (16, 3, 2)
    assert tab.study.ledger.declared_design == {"n_blocks": 6}


def test_save_on_full_disk_reports_error_and_retries_later(tab: Tab, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    first_id = tab.study_id
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        tab.change_settings(title="Mine")
        tab.imports.import_files([make_upload(make_noise_matrix(seed=1).add_prefix("other"), "other.csv")])
        tab.resolve_active_study()
        assert "No space left" in tab.library.save_studies()[0]
        assert [tab.repository.evict_workspace(study_id) for study_id in (first_id, tab.study_id)] == [False, False]
        assert (len(list(tab.repository.directory.iterdir())), tab.open_on_new_server().study.name) == (1, "mine.csv")
    reopened = tab.rerun_page().open_on_new_server()
    assert reopened.study.name == "other.csv"
    assert reopened.open_workspace(first_id).study.spec.declarations.title == "Mine"


def test_damaged_study_is_reported_and_deletable(tab: Tab):
    next(tab.repository.directory.rglob("matrix.npy")).unlink()
    reopened = tab.open_on_new_server()
    assert reopened.study_id == EURUSD_ID
    assert "damaged" in reopened.message.text
    assert reopened.run_action(reopened.library.delete_study, tab.study_id).count_studies() == 0


def test_large_upload_is_offloaded_and_remains_readable(sample_tab: Tab, monkeypatch):
    monkeypatch.setattr(cached_workspace, "LARGE_FILE_BYTES", 1_000)
    tab = sample_tab.upload_files(file := make_upload(make_noise_matrix()))
    assert file.in_memory_bytes == 0
    original_id = tab.study_id
    tab.run_action(tab.library.duplicate_study, original_id).run_action(tab.library.delete_study, original_id)
    assert tab.study_id != original_id
    assert tab.set_read_options(header_rows=1, exclude=["s00"]).study.returns.candidate_count == 19
    assert tab.open_on_new_server().source.data[0].data == make_upload(make_noise_matrix()).data


def test_reopened_study_loads_slow_results_without_computing(tab: Tab, monkeypatch):
    expected_results = tab.study.to_dict(sensitivity=True, decide=True), tab.study.noise.draws.tolist()
    expected_tables = tab.study.rules, tab.study.candidates
    tab.library.save_studies()
    for module, function_name in (
        (significance, "compute_noise_range"),
        (significance, "run_superiority_tests"),
        (decision, "run_superiority_tests"),
        (forecasting, "compute_forecast"),
        (robustness, "compute_sensitivity"),
        (significance, "estimate_effective_trials"),
    ):
        monkeypatch.setattr(module, function_name, None)
    study = tab.open_on_new_server().study
    assert (study.to_dict(sensitivity=True, decide=True), study.noise.draws.tolist()) == expected_results
    for actual, expected in zip((study.rules, study.candidates), expected_tables, strict=True):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert tab.repository.evict_workspace(tab.study_id)


def test_study_reopened_after_verdict_computes_same_confidence_set(tab: Tab):
    assert tab.study.verdict
    tab.library.save_studies()
    reopened = tab.open_on_new_server().study
    assert reopened.analysis.is_cached(Analysis.superiority)
    assert reopened.analysis.confidence_set.tolist() == tab.study.analysis.confidence_set.tolist()


@pytest.mark.parametrize(
    ("filename", "modify_text"),
    [
        ("results.json", lambda text: text.replace('"observed": ', '"observed": -')),
        ("results.json", lambda text: text[:100]),
        ("study.json", lambda text: text.replace('"seed": 1', '"seed": 2')),
    ],
)
def test_stored_results_are_ignored_after_file_is_modified(tab: Tab, filename, modify_text):
    assert tab.set_settings(seed=1).study.noise
    tab.library.save_studies()
    assert tab.open_on_new_server().study.analysis.is_cached(Analysis.noise)
    (path,) = tab.repository.directory.glob(f"*.study/{filename}")
    path.write_text(modify_text(path.read_text()))
    assert not tab.open_on_new_server().study.analysis.is_cached(Analysis.noise)
