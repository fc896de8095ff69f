"""The account's library from Python, and repositories of several processes on one directory."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.io import Upload
from pbo_core.storage.library import open_account_repository
from pbo_core.storage.repository import StudyRepository
from pbo_core.study import data_source
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY, HISTORY_END, LIVE, make_frozen_study

pytestmark = pytest.mark.usefixtures("library_root")
LOSSES = LIVE[:100] - 0.008


def add_upload(repository, frame=HISTORY, **options):
    """Save `frame` in `repository` as an uploaded CSV file, and return the study's id."""
    source = DataSource((Upload("mine.csv", frame.to_csv().encode()),)).with_read_options(**options)
    workspace = Workspace.from_source(source, Spec().with_changes(**FAST_SETTINGS))
    repository.add_workspace(workspace)
    repository.save_workspace(workspace.study.id)
    return workspace.study.id


def set_benchmark(repository, study_id):
    workspace, upload = repository.open_workspace(study_id), Upload("index.csv", (HISTORY["s00"] / 2).to_csv().encode())
    workspace.reload_source(workspace.source.with_read_options(benchmark=upload.name).with_changes(benchmark=upload))
    repository.save_workspace(study_id)


def import_file(repository, path):
    upload = Upload(path.name, path.read_bytes())
    study_id = repository.import_workspace(Workspace.from_study_file(upload, pbo.open_study(upload)))
    repository.save_workspace(study_id)
    return study_id


def test_save_study_without_path_opens_by_name_or_id_with_same_results():
    study = pbo.run(HISTORY, name=" Overnight book ", benchmark="s00", risk_free=0.02, **FAST_SETTINGS)
    pbo.save_study(study)
    assert open_account_repository().list_studies()[0].verdict is None
    study.freeze()
    expected = study.to_dict()
    pbo.save_study(study)
    assert [pbo.open_study(key).to_dict() for key in ("Overnight book", "overnight BOOK", study.id)] == [expected] * 3
    (listing,) = open_account_repository().list_studies()
    assert (listing.name, listing.verdict) == ("Overnight book", study.verdict)


def test_open_study_with_ambiguous_or_unknown_name_lists_alternatives():
    studies = [pbo.run(HISTORY, name="Book") for _ in range(2)]
    for study in studies:
        pbo.save_study(study)
    with pytest.raises(pbo.InputError, match="2 studies are called 'Book'") as error:
        pbo.open_study("Book")
    assert all(study.id in str(error.value) for study in studies)
    with pytest.raises(pbo.InputError, match="which has 'Book'"):
        pbo.open_study("Boot")


def test_default_name_describes_files_or_candidates(tmp_path):
    paths = [tmp_path / f"run_{number}.csv" for number in range(3)]
    for path, name in zip(paths, HISTORY, strict=False):
        HISTORY[name].to_csv(path)
    assert [pbo.run(data).name for data in (paths, HISTORY)] == ["run_0.csv and 2 more", "s00 and 5 more"]
    with pytest.raises(pbo.InputError, match="`name` is ' '"):
        pbo.run(HISTORY, name=" ")


def test_holdout_from_python_survives_duplicating_and_deleting_the_original():
    study = pbo.run(FULL_MATRIX, end=HISTORY_END, **FAST_SETTINGS)
    pbo.save_study(study)
    repository = open_account_repository()
    repository.add_workspace(duplicate := repository.open_workspace(study.id).create_copy("Copy"))
    repository.delete_study(study.id)
    repository.save_workspace(duplicate.study.id)
    reopened = pbo.open_study("Copy")
    reopened.freeze()
    assert (reopened.returns.row_count, reopened.check().rows) == (1000, 400)


def test_correction_of_python_study_can_be_undone_after_restart():
    pbo.save_study(study := pbo.run(HISTORY))
    for exclude, expected_count in (("s00", 5), (None, 6)):
        workspace = (repository := open_account_repository()).open_workspace(study.id)
        workspace.reload_source(workspace.source.with_read_options(exclude=exclude))
        repository.save_workspace(study.id)
        assert pbo.open_study(study.id).returns.candidate_count == expected_count


def test_stale_python_study_saves_its_stop_and_keeps_later_changes():
    study_id = add_upload(repository := open_account_repository())
    study = pbo.open_study(study_id)
    set_benchmark(repository, study_id)
    study.freeze()
    study.check(LOSSES, keep=True)
    pbo.save_study(study)
    current = repository.open_workspace(study_id).study
    assert (current.returns.benchmark.name, current.check().status) == ("s00", "stop")
    with pytest.raises(pbo.InputError, match="now has other data"):
        pbo.save_study(study.changed(n_blocks=6))


def test_reopening_parses_nothing_and_refuses_a_truncated_original(monkeypatch):
    study_id = add_upload(repository := open_account_repository(), FULL_MATRIX, end=HISTORY_END)
    expected = repository.open_workspace(study_id).study.returns.sha256
    (path,) = repository.directory.rglob("mine.csv")
    path.write_bytes(path.read_bytes()[:50_000])
    with monkeypatch.context() as patch:
        patch.setattr(data_source, "load_owned_table", None)
        workspace = open_account_repository().open_workspace(study_id)
    assert workspace.study.returns.sha256 == expected
    workspace.study.freeze()
    for read_original in (workspace.study.check, workspace.source.read_returns):
        with pytest.raises(pbo.InputError, match=r"mine\.csv is damaged"):
            read_original()


@pytest.mark.parametrize("file_name", ["matrix.npy", "index.parquet", "names.json", "benchmark.parquet", "data.json"])
def test_open_study_with_modified_matrix_file_raises(file_name):
    study_id = add_upload(repository := open_account_repository(), benchmark="s00")
    (path,) = repository.directory.rglob(file_name)
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)
    with pytest.raises(pbo.InputError, match="is damaged"):
        pbo.open_study(study_id)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-8],
        lambda data: data.replace(b"), }", b" , }", 1),
        lambda data: data.replace(b"), }" + b" " * 12, b"0" * 12 + b"), }", 1),
        lambda data: data.replace(b"'<f8'", b"'|O' ", 1),
    ],
    ids=["empty", "truncated", "header", "huge_shape", "pickle"],
)
def test_open_study_with_invalid_array_file_raises(damage):
    study_id = add_upload(repository := open_account_repository())
    (path,) = repository.directory.rglob("matrix.npy")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(pbo.InputError, match=r"is damaged \(matrix.npy "):
        pbo.open_study(study_id)


def test_files_written_in_several_chunks_reopen_unchanged(monkeypatch):
    monkeypatch.setattr("pbo_core.storage.directory_files._WRITE_CHUNK_BYTES", 10_001)
    study_id = add_upload(repository := open_account_repository())
    saved, reopened = repository.open_workspace(study_id), open_account_repository().open_workspace(study_id)
    assert saved.study.returns.values.nbytes > 20_002
    assert reopened.study.returns.frame.equals(saved.study.returns.frame)
    assert reopened.source.read_returns().sha256 == saved.study.returns.sha256


@pytest.mark.parametrize("index", [None, "2024-01-01"])
def test_library_preserves_index_of_matrix(index):
    frame = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (200, 3)), columns=list("abc"))
    study = pbo.run(frame.set_axis(pd.bdate_range(index, periods=200)) if index else frame, periods_per_year=252)
    pbo.save_study(study)
    pd.testing.assert_frame_equal(pbo.open_study(study.id).returns.frame, study.returns.frame, check_freq=False)


@pytest.mark.parametrize("is_edited", [False, True])
def test_stale_repository_keeps_other_benchmark_and_saves_its_own_stop(is_edited):
    study_id = add_upload(stale := open_account_repository())
    workspace = stale.open_workspace(study_id)
    set_benchmark(open_account_repository(), study_id)
    workspace.study.freeze()
    workspace.study.check(LOSSES, keep=True)
    if is_edited:
        workspace.study = workspace.study.changed(n_blocks=6)
        with pytest.raises(pbo.InputError, match="changed or deleted by another program"):
            stale.save_workspace(study_id)
    else:
        stale.save_workspace(study_id)
    reopened = open_account_repository().open_workspace(study_id)
    assert reopened.source.read_returns().benchmark.name == "s00"
    assert (reopened.study.check().status, reopened.study.settings.n_blocks) == ("stop", 8)


def test_stale_repository_does_not_restore_deleted_study():
    study_id = add_upload(stale := open_account_repository())
    assert stale.open_workspace(study_id).study.cscv
    open_account_repository().delete_study(study_id)
    stale.save_workspace(study_id)
    assert (stale.open_workspace(study_id), list(stale.directory.iterdir())) == (None, [])


def test_first_saved_freeze_wins_over_stale_repository():
    study_id = add_upload(stale := open_account_repository())
    stale_study, other = stale.open_workspace(study_id).study, pbo.open_study(study_id).changed(rule="top", top_n=3)
    other.freeze()
    pbo.save_study(other)
    stale_study.freeze()
    stale.save_workspace(study_id)
    assert stale.open_workspace(study_id).study.frozen == pbo.open_study(study_id).frozen == other.frozen
    assert "frozen otherwise" in pbo.open_study(study_id).ledger.revisions[0]


def test_freezing_a_duplicate_leaves_the_original_unfrozen():
    study_id = add_upload(repository := open_account_repository())
    repository.add_workspace(duplicate := repository.open_workspace(study_id).create_copy("Copy"))
    decision = duplicate.study.freeze()
    repository.save_workspace(duplicate.study.id)
    original = pbo.open_study(study_id)
    assert (original.frozen, duplicate.study.changed(n_blocks=6).frozen) == (None, decision)
    assert [entry[:2] for entry in original.ledger.list_decisions()] == [(duplicate.study.id, decision)]


def test_imported_study_file_keeps_its_decision_and_changes_no_different_copy(tmp_path):
    study, repository = make_frozen_study(), open_account_repository()
    pbo.save_study(study, path := tmp_path / "a.study")
    assert [import_file(repository, path) for _ in range(2)] == [study.id] * 2
    study.check(LOSSES, keep=True)
    pbo.save_study(study.changed(n_blocks=6), path)
    copy = pbo.open_study(import_file(repository, path))
    assert (copy.frozen, copy.check().status) == (study.frozen, "stop")
    assert (pbo.open_study(study.id).frozen, pbo.open_study(study.id).monitor.stored_live_check) == (study.frozen, None)


def test_move_studies_keeps_both_studies_with_one_id(library_root):
    browser, account = StudyRepository(library_root / "browser"), open_account_repository()
    shared_id = add_upload(browser)
    shutil.copytree(browser.directory, account.directory)
    workspace = browser.open_workspace(shared_id)
    workspace.study = workspace.study.with_spec(workspace.study.spec, replace(workspace.study.metadata, name="Frozen"))
    workspace.study.freeze()
    other_id = add_upload(browser, HISTORY * 2)
    assert (account.move_studies_from(browser), browser.list_studies(), len(account.list_studies())) == (2, [], 3)
    assert [bool(pbo.open_study(key).frozen) for key in ("Frozen", shared_id, other_id)] == [True, False, False]


def change_in_dashboard(study_id, **changes):
    workspace = (repository := open_account_repository()).open_workspace(study_id)
    workspace.study = workspace.study.changed(**changes)
    repository.save_workspace(study_id)


def test_saving_changed_study_keeps_other_values_changed_in_dashboard():
    pbo.save_study(study := pbo.run(HISTORY, seed=3))
    change_in_dashboard(study.id, name="Renamed", n_trials=500, hypothesis="Trends", require={"pbo": {"max": 0.4}})
    expected = pbo.open_study(study.id).spec.to_keywords()
    pbo.save_study(study.changed(n_blocks=8, seed=None))
    assert pbo.open_study("Renamed").spec.to_keywords() == {
        key: value for key, value in (expected | {"n_blocks": 8}).items() if key != "seed"
    }
    pbo.save_study(study)
    assert pbo.open_study("Renamed").spec.to_keywords() == expected


@pytest.mark.parametrize("is_from_file", [False, True])
def test_saving_value_also_changed_in_dashboard_raises_and_saves_nothing(is_from_file, tmp_path):
    pbo.save_study(study := pbo.run(HISTORY, **FAST_SETTINGS))
    if is_from_file:
        pbo.save_study(study, tmp_path / "a.study")
        study = pbo.open_study(tmp_path / "a.study")
    change_in_dashboard(study.id, n_trials=500)
    with pytest.raises(pbo.InputError, match=r"`n_trials` \(500 there, 20 here\)"):
        pbo.save_study(study.changed(n_trials=20, author="Me"))
    pbo.save_study(study)
    stored = pbo.open_study(study.id)
    assert (stored.settings.n_trials, stored.spec.declarations.author) == (500, "")


def test_check_by_name_finds_frozen_study_and_second_frozen_one_is_refused(tmp_path):
    first, second = (pbo.run(HISTORY, name="Book", **FAST_SETTINGS) for _ in range(2))
    first.freeze()
    pbo.save_study(first)
    pbo.save_study(second)
    second.freeze()
    for study in (second, make_frozen_study().changed(name="Book")):
        with pytest.raises(pbo.InputError, match="already has a frozen study called 'Book'"):
            pbo.save_study(study)
    LOSSES.to_csv(path := tmp_path / "live.csv")
    assert main(["check", "Book", str(path), "--keep"]) == 1
    assert (pbo.open_study(first.id).check().status, pbo.open_study(second.id).frozen) == ("stop", None)
    pbo.save_study(second.changed(name="Other"))
    with pytest.raises(pbo.InputError, match="already has a frozen study"):
        pbo.save_study(second)


def test_run_takes_library_name_unless_it_names_a_data_file(capsys):
    for name in ("Book", "absent.csv"):
        pbo.save_study(pbo.run(HISTORY, name=name, **FAST_SETTINGS))
    assert [main(line.split()) for line in ("run Book", "run absent.csv", "verify Book")] == [0, 2, 2]
    assert "pbo run Book --save" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["status", "status --json", "check mine.csv"])
def test_command_names_studies_in_browser_libraries(command, library_root, capsys):
    add_upload(StudyRepository(library_root / "0123456789abcdef"))
    main(command.split())
    output = capsys.readouterr()
    assert "Not in your library: 1 study saved by a browser" in (output.out if command == "status" else output.err)
