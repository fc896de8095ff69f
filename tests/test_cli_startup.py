"""The modules that short commands import, and the cache that lets `pbo status` avoid the others."""

import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.storage import status_cache
from pbo_core.storage.library import locate_study, open_account_repository
from pbo_core.storage.status_cache import STATUS_FILENAME
from tests.monitoring.helpers import make_frozen_study
from tests.monitoring.library import AS_OF, RESULTS_BY_NAME, create_library, set_today

PROJECT_ROOT = Path(__file__).resolve().parents[1]
SLOW_MODULES = {"numpy", "pandas", "numba", "pydantic", "streamlit"}


def run_in_new_process(*arguments, today=AS_OF):
    """Return the command's exit code, its output, and which of `SLOW_MODULES` it imported."""
    code = (
        "import atexit, os, sys; from pbo_core.cli import run_cli; os.execve = lambda *_: sys.exit(0); "
        f"import datetime, pbo_core.utils.clock as clock; clock.get_utc_today = lambda: {today!r}; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); run_cli()"
    )
    process = subprocess.run([sys.executable, "-c", code, *arguments], cwd=PROJECT_ROOT, capture_output=True, text=True)
    return process.returncode, process.stdout, SLOW_MODULES.intersection(process.stderr.split())


@pytest.fixture
def get_status(library_root, monkeypatch, capsys):
    """A function that returns the exit code and JSON of `pbo status`, on a library with one study, called book."""
    set_today(monkeypatch)
    study = make_frozen_study(name="book")
    study.check(RESULTS_BY_NAME["Weaker"], keep=True)
    pbo.save_study(study)
    return lambda: (main(["status", "--json"]), json.loads(capsys.readouterr().out))


def keep_stopped_results():
    study = pbo.open_study("book")
    study.clear_live()
    study.check(RESULTS_BY_NAME["Stopped"], keep=True)
    pbo.save_study(study)


@pytest.mark.parametrize(("arguments", "expected_text"), [(["--help"], "Compare two"), (["status"], "no studies")])
def test_short_command_imports_no_slow_module(library_root, arguments, expected_text):
    exit_code, output, modules = run_in_new_process(*arguments)
    assert (exit_code, expected_text in output, modules) == (0, True, set())


@pytest.mark.skipif(sys.platform == "win32", reason="only POSIX replaces the process with the server")
def test_starting_the_server_imports_no_slow_module(library_root):
    assert run_in_new_process() == (0, "", set())


def test_status_after_saves_needs_no_slow_module_on_any_day_and_equals_recomputed_status(
    library_root, monkeypatch, capsys
):
    create_library()
    for day_count, arguments in ((1, ["status"]), (9_000, ["status"]), (30, ["status", "--json"])):
        set_today(monkeypatch, today := AS_OF + timedelta(day_count))
        cached_result = run_in_new_process(*arguments, today=today)
        with monkeypatch.context() as patch:
            patch.setattr(status_cache, "_read_cached_status", lambda *_: None)
            patch.setattr(status_cache, "_write_cached_status", lambda *_: None)
            assert cached_result == (main(arguments), capsys.readouterr().out, set())
    assert "30 days ago" in cached_result[1]


def test_status_follows_date_and_writers_that_update_no_cache(get_status, library_root, monkeypatch):
    assert get_status()[1][0]["warnings"] == []
    set_today(monkeypatch, AS_OF + timedelta(30))
    assert get_status()[1][0]["warnings"][0]["message"].endswith("30 days ago.")
    old_cache = (path := locate_study("book") / STATUS_FILENAME).read_bytes()
    keep_stopped_results()
    path.write_bytes(old_cache)
    assert get_status()[0] == 1
    shutil.copytree(locate_study("book"), library_root / "browser" / "copy.study")
    assert [item["in_browser_library"] for item in get_status()[1]] == [False, True]


def test_status_reports_stop_that_only_another_copy_of_audit_log_holds(get_status):
    book_directory, repository = locate_study("book"), open_account_repository()
    repository.add_workspace(copy := repository.open_directory(book_directory).create_copy("copy"))
    repository.save_workspace(copy.study.id)
    assert get_status()[0] == 0
    old_files = {path: path.read_bytes() for path in book_directory.iterdir() if path.is_file()}
    keep_stopped_results()
    shutil.copy(book_directory / "record.json", locate_study("copy"))
    for path, content in old_files.items():
        path.write_bytes(content)
    manifest = (manifest_path := locate_study("copy") / "study.json").read_bytes()
    manifest_path.write_text(json.dumps(json.loads(manifest) | {"created": "invalid"}))
    assert get_status()[0] == 2
    manifest_path.write_bytes(manifest)
    assert {item["name"]: item["status"] for item in get_status()[1]}["book"] == "stop"
    repository.delete_study(copy.study.id)
    assert run_in_new_process("status")[::2] == (1, set())


def test_status_lists_copied_directory_once_with_its_worst_status(get_status):
    expected, book_directory = get_status(), locate_study("book")
    for name in ("a.study", "z.study"):
        copy_directory = shutil.copytree(book_directory, book_directory.with_name(name))
        assert get_status() == expected
        (copy_directory / "record.json").write_text("")
        assert [item["status"] for item in get_status()[1]] == ["unreadable"]
        shutil.rmtree(copy_directory)


def test_status_ignores_damaged_cache(get_status):
    expected, path = get_status(), locate_study("book") / STATUS_FILENAME
    for content in (path.read_bytes().replace(b"on_track", b"too_early"), b""):
        path.write_bytes(content)
        assert get_status() == expected


def test_status_is_not_cached_if_study_changes_while_it_is_read(get_status, monkeypatch):
    (path := locate_study("book") / STATUS_FILENAME).unlink()
    read_statuses = status_cache.read_directory_statuses

    def change_study_and_read_statuses(*arguments):
        with path.with_name("record.json").open("a") as file:
            file.write("\n")
        return read_statuses(*arguments)

    monkeypatch.setattr(status_cache, "read_directory_statuses", change_study_and_read_statuses)
    assert (get_status()[0], path.exists()) == (0, False)
