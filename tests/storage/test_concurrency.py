"""`pbo check` in real processes: simultaneous writers, and output streams that cannot be written."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.monitoring.helpers import LIVE, make_frozen_study

PROJECT_ROOT = Path(__file__).resolve().parents[2]
# Waits until every process has imported the package. Slow saves then overlap, unless the lock orders them.
WRITER_SCRIPT = """
import os, sys, time
from pbo_core.cli import main
os.fsync = lambda descriptor: time.sleep(0.2)
print(flush=True)
for line in sys.stdin:
    print("exit", main(line.rstrip().split("|")), file=sys.stderr, flush=True)
"""


@pytest.fixture
def references(tmp_path, library_root):
    """The path of a frozen study's file, and the name of the same study in the library."""
    study = make_frozen_study(name="Book")
    pbo.save_study(study)
    pbo.save_study(study, tmp_path / "a.study")
    LIVE[:100].to_csv(tmp_path / "gains.csv")
    (LIVE[:100] - 0.008).to_csv(tmp_path / "losses.csv")
    return str(tmp_path / "a.study"), "Book"


def test_simultaneous_checks_keep_every_row_and_the_stop(references, tmp_path):
    paths = [tmp_path / "losses.csv", tmp_path / "longer.csv", tmp_path / "longest.csv"]
    for path, row_count in zip(paths[1:], (110, 120), strict=True):
        LIVE[:row_count].sub(0.008).to_csv(path)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT], cwd=PROJECT_ROOT, text=True, **pipes) for _ in paths
    ]
    for writer in writers:
        writer.stdout.readline()
    for reference in references:
        for writer, path in zip(writers, paths, strict=True):
            print(f"check|{reference}|{path}|--keep", file=writer.stdin, flush=True)
        assert [writer.stderr.readline() for writer in writers] == ["exit 1\n"] * 3
    assert [writer.communicate()[1] for writer in writers] == [""] * 3
    assert [(check.status, check.rows) for check in (pbo.open_study(key).check() for key in references)] == [
        ("stop", 120)
    ] * 2
    assert not list(tmp_path.rglob(".pbo-*"))


@pytest.mark.parametrize(
    ("file_name", "exit_code", "status"), [("losses.csv", 1, "Stop"), ("gains.csv", 3, "On track")]
)
def test_check_on_full_disk_prints_status_and_keeps_exit_code(
    references, tmp_path, monkeypatch, capsys, file_name, exit_code, status
):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    for reference in references:
        assert main(["check", reference, str(tmp_path / file_name), "--keep"]) == exit_code
        stdout, stderr = capsys.readouterr()
        assert (status in stdout, "No space left" in stderr) == (True, True)
        assert main(["check", reference, str(tmp_path / file_name)]) == (1 if status == "Stop" else 0)
        capsys.readouterr()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
@pytest.mark.parametrize(("file_name", "expected"), [("losses.csv", 1), ("gains.csv", 3), ("missing.csv", 2)])
def test_check_with_unwritable_streams_keeps_exit_code_and_results(references, tmp_path, file_name, expected):
    command = [sys.executable, "-m", "pbo_core", "check", "Book", tmp_path / file_name, "--keep"]
    with Path("/dev/full").open("w") as stream:
        assert subprocess.call(command, cwd=PROJECT_ROOT, stdout=stream, stderr=stream) == expected
    assert len(pbo.open_study("Book").monitor.live_results.values) == (0 if expected == 2 else 100)


@pytest.mark.parametrize("position", [0, 3])
def test_library_flag_applies_before_or_after_the_command(references, tmp_path, capsys, position):
    arguments = ["check", "Book", str(tmp_path / "gains.csv")]
    assert main([*arguments[:position], "--library", str(tmp_path / "other"), *arguments[position:]]) == 2
    assert "is empty" in capsys.readouterr().err
    assert main(arguments) == 0
