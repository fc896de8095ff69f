"""Reruns that the browser requested before it received the output of the previous one."""

import asyncio
from copy import deepcopy

import pytest
import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFileRec

from pages.shell.compat import atomic_callbacks
from pages.shell.compat.upload_tracking import UploadTracker, track_upload_requests
from pages.shell.state import session_manager
from pages.shell.state.view_guard import DROPPED_ACTION_MESSAGE
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import TEACHING_TABLE_ID, Tab, make_upload
from tests.matrices import make_noise_matrix


def capture_request(driver: AppDriver):
    """Return a function that sends the current URL and widget values later, as a delayed browser would."""
    widget_states, query_params = deepcopy(driver.app._tree.get_widget_states()), driver.get_query_params()

    def send_request() -> AppDriver:
        driver.app.query_params = query_params
        assert not driver.app._run(widget_states).exception
        return driver

    return send_request


def test_rerun_requested_before_switch_changes_neither_study_nor_its_settings(tab: Tab):
    study_id, driver = tab.study_id, AppDriver(tab.select_study(TEACHING_TABLE_ID), "Review")
    send_request = capture_request(driver)
    driver.set_value("active_study", study_id)
    assert send_request().get_query_params() == {"study": study_id}
    assert (tab.study_id, tab.study.spec.to_keywords(), tab.message) == (study_id, {}, None)


def test_history_navigation_opens_study_in_url(tab: Tab, monkeypatch):
    driver = AppDriver(tab, "Review")
    driver.app.query_params["study"] = TEACHING_TABLE_ID
    monkeypatch.setattr(session_manager, "is_history_navigation", lambda: True)
    assert driver.run_page().session.study_id == TEACHING_TABLE_ID


def test_poll_requested_before_change_elsewhere_was_displayed_does_not_revert_it(tab: Tab, monkeypatch):
    driver = AppDriver(Tab(tab.repository, tab.study_id), "Review")
    send_poll = capture_request(driver)
    tab.set_settings(author="Me")
    driver.run_page()
    monkeypatch.setattr(atomic_callbacks, "is_polling", lambda: True)
    send_poll()
    assert tab.study.spec.to_keywords() == {"author": "Me"}


def test_edits_apply_although_newer_run_supersedes_their_callbacks(tab: Tab, monkeypatch):
    def supersede_and_change(**settings):
        get_script_run_ctx().script_requests.request_stop()
        change_settings(**settings)

    driver, change_settings = AppDriver(tab, "Review"), tab.change_settings
    monkeypatch.setattr(tab, "change_settings", supersede_and_change)
    driver.get_widget("author").set_value("Me")
    driver.get_widget("n_blocks").set_value(8)
    driver.app.run()
    assert tab.study.spec.to_keywords() == {"author": "Me", "n_blocks": 8}


@pytest.mark.parametrize("second_action", ["none", "edit", "upload"])
def test_rerun_during_import_opens_upload_once_and_reports_dropped_action(sample_tab: Tab, second_action, monkeypatch):
    def import_and_stop(files):
        import_files(files)
        imported_names.extend(file.name for file in files)
        sample_tab.add_notice("Read.", "A note about the file.")
        st.stop()  # Streamlit stops a superseded run in the same way.

    import_files, imported_names = sample_tab.imports.import_files, []
    monkeypatch.setattr(sample_tab.imports, "import_files", import_and_stop)
    driver = AppDriver(sample_tab.select_study(TEACHING_TABLE_ID), "Review")
    displayed_tree, slider = driver.app._tree, driver.get_widget("n_blocks")
    uploader = driver.app.sidebar.file_uploader[0]
    files = [(name, make_upload(make_noise_matrix()).data, "text/csv") for name in ("mine.csv", "second.csv")]
    uploader.set_value(files[:1])
    driver.app.run()
    if second_action == "edit":
        slider.set_value(4)
    if second_action == "upload":
        uploader.upload(*files[1])
        driver.app._tree = displayed_tree  # `AppTest` stores this tree's files. Otherwise, it passes placeholders.
    driver.app.query_params = {"study": TEACHING_TABLE_ID}
    assert not driver.app._run(displayed_tree.get_widget_states()).exception

    assert (imported_names, sample_tab.study.name) == (["mine.csv"], "mine.csv")
    assert (DROPPED_ACTION_MESSAGE.heading in driver.text) == (second_action != "none")
    assert "A note about the file." in driver.text
    assert sample_tab.open_workspace(TEACHING_TABLE_ID).study.settings.n_blocks == 6


def test_stored_file_is_lost_only_after_two_polls_without_unfinished_request():
    async def poll_during_request(*_):
        assert [tracker.release_lost_files() for _ in range(3)] == [[], [], []]

    tracker = UploadTracker(MemoryUploadedFileManager("/upload"), "tab")
    tracker.file_manager.add_file("tab", UploadedFileRec("first", "spec.yaml", "", b"seed: 1"))
    request = track_upload_requests(poll_during_request)({"method": "PUT", "path": "/upload/tab/second"}, None, None)
    asyncio.run(request)
    assert [tracker.release_lost_files() for _ in range(3)] == [[], ["spec.yaml"], []]
