"""An action applies to the study and settings that its tab displayed, or is dropped with a message."""

import pytest

from pages.shell.state.view_guard import DROPPED_ACTION_MESSAGE
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.matrices import make_matrix_with_edge, make_noise_matrix, make_price_frame

LOSING_RESULTS = make_upload(make_noise_matrix(600, 1, mean=-0.01).iloc[500:].set_axis(["return"], axis=1), "live.csv")


def create_frozen_study(tab: Tab, seed: int) -> str:
    frame = make_matrix_with_edge(candidate_count=4, seed=seed).add_prefix(f"{seed}_")
    tab.upload_files(make_upload(frame, f"{seed}.csv")).set_settings(noise_draws=19)
    return tab.run_action(tab.freeze_study).study_id


def open_second_tab(tab: Tab, page: str) -> AppDriver:
    return AppDriver(Tab(tab.repository, tab.study_id), page)


def test_live_upload_after_study_is_deleted_does_not_reach_its_replacement(sample_tab: Tab):
    other_id, deleted_id = create_frozen_study(sample_tab, 1), create_frozen_study(sample_tab, 2)
    driver = open_second_tab(sample_tab, "Decide")
    sample_tab.run_action(sample_tab.library.delete_study, deleted_id)
    assert DROPPED_ACTION_MESSAGE.heading in driver.upload_files(LOSING_RESULTS, key="live").text
    assert driver.run_page().session.study_id == other_id
    assert sample_tab.open_workspace(other_id).study.monitor.live_results.values == ()


def test_live_upload_submitted_with_switch_applies_to_displayed_study(sample_tab: Tab):
    study_ids = create_frozen_study(sample_tab, 1), create_frozen_study(sample_tab, 2)
    driver = open_second_tab(sample_tab, "Decide")
    driver.get_widget("active_study").set_value(study_ids[0])
    assert driver.upload_files(LOSING_RESULTS, key="live").session.study_id == study_ids[0]
    monitors = [sample_tab.open_workspace(study_id).study.monitor for study_id in study_ids]
    assert [len(monitor.live_results.values) for monitor in monitors] == [0, 100]


STALE_ACTIONS = {
    "edit": lambda driver: driver.set_value("author", "Me"),
    "click": lambda driver: driver.click_button(key="confirm_declare"),
    "upload": lambda driver: driver.upload_files(make_upload(make_price_frame(), "spy.csv"), key="read_file_benchmark"),
    "download": lambda driver: driver.click_button("Spec (YAML)"),
}


@pytest.mark.parametrize("action", list(STALE_ACTIONS))
@pytest.mark.parametrize("is_same_server", [True, False])
def test_action_after_settings_change_elsewhere_is_dropped_once(tab: Tab, action, is_same_server):
    def get_outcome():
        study = driver.session.study
        has_downloaded = "download_urls" in driver.app.session_state
        return study.spec.to_keywords(), study.ledger.declared_design, has_downloaded

    driver = open_second_tab(tab, "Review")
    (tab if is_same_server else tab.open_on_new_server()).set_settings(n_blocks=8)
    assert DROPPED_ACTION_MESSAGE.heading in STALE_ACTIONS[action](driver).text
    assert get_outcome() == ({"n_blocks": 8}, None, False)
    STALE_ACTIONS[action](driver)
    assert get_outcome() != ({"n_blocks": 8}, None, False)


def test_two_edits_submitted_together_both_apply(tab: Tab):
    driver = open_second_tab(tab, "Review")
    driver.get_widget("author").set_value("Me")
    assert driver.set_value("title", "Mine").session.study.spec.to_keywords() == {"author": "Me", "title": "Mine"}


def test_download_submitted_with_switch_is_dropped(tab: Tab):
    copy_id = tab.run_action(tab.library.duplicate_study, tab.study_id).library.list_user_studies()[0].metadata.id
    driver = open_second_tab(tab.run_action(tab.library.rename_study, copy_id, "mine.csv"), "Review")
    driver.get_widget("active_study").set_value(copy_id)
    assert DROPPED_ACTION_MESSAGE.heading in driver.click_button("Spec (YAML)").text
    assert "download_urls" not in driver.app.session_state


def test_edit_after_unrelated_result_was_recorded_elsewhere_applies(tab: Tab):
    driver = open_second_tab(tab, "Review")
    copy_id = tab.run_action(tab.library.duplicate_study, tab.study_id).library.list_user_studies()[0].metadata.id
    tab.select_study(copy_id).set_settings(n_blocks=8)
    assert driver.set_value("author", "Me").session.study.spec.declarations.author == "Me"


def test_view_is_outdated_only_after_change_elsewhere(tab: Tab):
    assert not tab.set_settings(title="Mine").view.is_outdated()
    tab.open_on_new_server().set_settings(n_blocks=8)
    assert tab.view.is_outdated()
    assert not tab.rerun_page().view.is_outdated()
