import logging

import pytest

from pages.shell.components.engine_warmup import wait_for_engine
from pbo_core.storage.repository import StudyRepository
from tests.dashboard.tab import Tab, make_upload
from tests.matrices import make_noise_matrix


@pytest.fixture(scope="session", autouse=True)
def warm_engine():
    """Finish the background study first, so that it calls no function that a test has replaced."""
    wait_for_engine("study")


@pytest.fixture(autouse=True)
def error_log_guard(caplog):
    """Fail a test in which the dashboard logs an error, since it turns unexpected exceptions into messages."""
    yield
    records = [record for record in caplog.get_records("call") if record.name.startswith("pages.")]
    errors = [record for record in records if record.levelno >= logging.ERROR]
    assert [logging.Formatter().format(record) for record in errors] == []


@pytest.fixture
def sample_tab(tmp_path) -> Tab:
    """A tab with an empty library, which displays the first sample."""
    return Tab(StudyRepository(tmp_path / "library" / "owner"))


@pytest.fixture
def tab(sample_tab: Tab) -> Tab:
    """A tab that displays an uploaded matrix, mine.csv."""
    return sample_tab.upload_files(make_upload(make_noise_matrix()))
