"""A study that cannot be saved, opened or computed must not block the navigation or other studies."""

import pytest
from streamlit.runtime.scriptrunner import StopException

from pages.shell.components.layout import PAGES, isolate_failure
from pages.shell.state.session import Session
from pbo_core.io import Upload
from pbo_core.returns import Returns
from pbo_core.storage import directory
from pbo_core.storage.cached_workspace import CachedWorkspace
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.study.workspace import Workspace
from tests.dashboard.app_driver import AppDriver
from tests.storage.test_round_trip import create_random_study


def raise_error(*arguments):
    raise KeyError("injected failure")


@pytest.fixture(autouse=True)
def error_log_guard():
    """An override of the guard in conftest.py, since these tests inject errors."""


@pytest.fixture
def session(tmp_path) -> Session:
    """A session with two unsaved studies. The active one, "broken", is the one that tests make fail."""
    session = Session(StudyRepository(tmp_path / "library"))
    for seed, name in enumerate(["healthy", "broken"]):
        session.repository.add_workspace(workspace := create_random_study("sparse", seed).create_copy(name))
    session.resolve_active_study(workspace.study.id)
    return session


def assert_navigation_rendered(driver: AppDriver):
    assert {link.proto.label for link in driver.app.get("page_link")} >= set(PAGES)
    assert driver.get_widget("active_study").options


def assert_healthy_study_usable(driver: AppDriver):
    study_ids = {listing.metadata.name: listing.metadata.id for listing in driver.session.library.list_user_studies()}
    driver.set_value("active_study", study_ids["healthy"])
    driver.expects_failure = False
    for page in ("Luck", "Verdict"):
        assert_navigation_rendered(driver.open_page(page))
        assert driver.session.study.name == "healthy"


def test_page_when_save_raises_names_study_and_saves_other_studies(session: Session, monkeypatch, caplog):
    write_study_directory = directory.write_study_directory

    def write_unless_broken(path, workspace, *arguments):
        return raise_error() if workspace.study.name == "broken" else write_study_directory(path, workspace, *arguments)

    monkeypatch.setattr(directory, "write_study_directory", write_unless_broken)
    driver = AppDriver(session)
    assert_navigation_rendered(driver)
    assert "broken: unexpected KeyError" in driver.text
    assert "injected failure" in caplog.text
    assert_healthy_study_usable(driver)
    listings = StudyRepository(session.repository.directory).list_studies()
    assert [listing.metadata.name for listing in listings] == ["healthy"]


def test_page_when_computation_raises_names_study_and_renders_other_studies(session: Session, monkeypatch, caplog):
    compute_cscv, broken_returns = Analysis.cscv.compute_value, session.study.returns

    def compute_unless_broken(analysis):
        return raise_error() if analysis.returns is broken_returns else compute_cscv(analysis)

    monkeypatch.setattr(Analysis.cscv, "compute_value", compute_unless_broken)
    with pytest.raises(AssertionError, match="This cannot be shown"):
        AppDriver(session)
    driver = AppDriver(session, expects_failure=True)
    assert_navigation_rendered(driver)
    assert "broken: unexpected KeyError" in driver.text
    assert "injected failure" in caplog.text
    assert_navigation_rendered(driver.open_page("Studies").set_value("is_comparing", True))
    assert "healthy and broken: unexpected KeyError" in driver.text
    assert_healthy_study_usable(driver)


def test_resolve_active_study_when_open_raises_names_study_and_opens_sample(session: Session, monkeypatch):
    assert session.library.save_studies() == []
    monkeypatch.setattr(directory, "read_study_directory", raise_error)
    restarted = Session(StudyRepository(session.repository.directory))
    restarted.resolve_active_study(session.study_id)
    assert restarted.sample
    assert "broken: unexpected KeyError" in restarted.message.text


def test_evict_workspace_when_state_raises_retains_study(session: Session, monkeypatch):
    monkeypatch.setattr(CachedWorkspace, "state", property(raise_error))
    assert not session.repository.evict_workspace(session.study_id)
    assert len(session.library.save_studies()) == 2


@pytest.mark.parametrize(("owner", "name"), [(Workspace, "memory_bytes"), (Returns, "summary"), (Returns, "sha256")])
def test_page_when_study_property_raises_lists_and_renders_other_studies(session: Session, monkeypatch, owner, name):
    original, broken_objects = vars(owner)[name], (session.workspace, session.study.returns)

    def get_unless_broken(instance):
        return raise_error() if any(instance is broken for broken in broken_objects) else original.__get__(instance)

    monkeypatch.setattr(owner, name, property(get_unless_broken))
    driver = AppDriver(session, expects_failure=True)
    assert_navigation_rendered(driver)
    assert_healthy_study_usable(driver)


def test_live_upload_when_check_raises_names_study_and_renders_page(tab, monkeypatch):
    driver = AppDriver(tab.set_settings(noise_draws=19).run_action(tab.freeze_study), "Decide")
    monkeypatch.setattr(Study, "check", lambda *_, **__: raise_error())
    assert_navigation_rendered(driver.upload_files(Upload("live.csv", b"return\n0.01"), key="live"))
    assert "mine.csv: unexpected KeyError" in driver.text


def test_isolate_failure_on_streamlit_stop_propagates_exception(session: Session):
    with pytest.raises(StopException), isolate_failure(session, session.study_id):
        raise StopException
