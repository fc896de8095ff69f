import os
import tempfile

import pytest

pytest.register_assert_rewrite("tests.storage.helpers")

# Isolate tests from the user's library. The dashboard reads PBO_LIBRARY at import time, before any fixture runs.
LIBRARY_DIRECTORY = tempfile.TemporaryDirectory()
os.environ["PBO_LIBRARY"] = LIBRARY_DIRECTORY.name


def pytest_unconfigure():
    LIBRARY_DIRECTORY.cleanup()


@pytest.fixture
def library_root(tmp_path, monkeypatch):
    """An empty library for Python, the command line and child processes."""
    monkeypatch.setenv("PBO_LIBRARY", str(tmp_path / "library"))
    return tmp_path / "library"
