"""A waiting upload, the parent of a round, and a declaration made before an upload."""

import pytest

from pages.shell.state.samples import SAMPLES, read_sample_text
from pages.shell.state.session import Session
from pbo_core.io import Upload
from pbo_core.reporting.text.findings import summarize_audit_log
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import TEACHING_TABLE_ID, Tab, make_upload, make_upload_with_missing_value
from tests.io import platform_exports
from tests.matrices import TREND_DEMO_YAML, make_matrix_with_edge, make_noise_matrix, make_price_frame

UNRELATED_UPLOAD = make_upload(make_noise_matrix(300, 5, seed=7).add_prefix("other"), "other.csv")
SIDEBAR_CHANGES = {
    "design": lambda driver: driver.set_value("n_blocks", 8),
    "benchmark column": lambda driver: driver.set_value("read_benchmark", "s00"),
    "benchmark file": lambda driver: driver.upload_files(make_upload(make_price_frame()), key="read_file_benchmark"),
    "study": lambda driver: driver.set_value("active_study", TEACHING_TABLE_ID),
    "spec": lambda driver: driver.upload_files(Upload("spec.yaml", b"validation: {n_blocks: 6}")),
    "reload": lambda driver: AppDriver(Session(driver.session.repository), "Data", **driver.get_query_params()),
}


def test_waiting_upload_and_column_choices_survive_sidebar_changes_and_reload(tab: Tab):
    files = [
        platform_exports.make_unknown_platform_csv(platform_exports.make_trades(seed), f"run{seed}.csv")
        for seed in range(2)
    ]
    driver = AppDriver(tab, "Data").upload_files(*files)
    driver.set_value("pending_layout", "trades").set_value("pending_date_column", "Came out")
    for name, apply_change in SIDEBAR_CHANGES.items():
        driver = apply_change(driver)
        assert driver.get_widget("pending_date_column").value == "Came out", name
    assert (
        driver.set_value("pending_column", ["Won"]).click_button("Open it").session.study.returns.candidate_count == 2
    )
    assert "upload" not in driver.get_query_params()


def test_waiting_upload_is_hidden_from_other_library_and_reported_after_restart(tab: Tab):
    query_params = AppDriver(tab, "Data").upload_files(make_upload_with_missing_value()).get_query_params()
    restarted = AppDriver(Session(tab.open_on_new_server().repository), "Data", **query_params)
    assert "The waiting upload is gone." in restarted.text
    assert "missing.csv" not in restarted.text


def test_second_upload_reports_waiting_upload_that_it_replaces(tab: Tab):
    tab.upload_files(make_upload_with_missing_value()).upload_files(UNRELATED_UPLOAD)
    assert tab.message.text.startswith("missing.csv was waiting")


def test_pending_correction_applies_only_to_its_study_and_retains_waiting_upload(sample_tab: Tab):
    tab = sample_tab.upload_files(make_upload_with_missing_value())
    study_id = tab.run_action(tab.imports.submit_pending, missing="zero").study_id
    tab.upload_files(Upload("empty.csv", b"")).set_read_options(missing=None)
    assert tab.imports.pending.mode == "correction"
    assert tab.select_study(TEACHING_TABLE_ID).imports.pending.source.name == "empty.csv"
    tab.select_study(study_id).run_action(tab.imports.submit_pending, missing="drop_rows")
    assert (tab.study.returns.row_count, tab.imports.pending.source.name) == (299, "empty.csv")


def test_upload_resembling_unopened_study_offers_round_of_it(tab: Tab):
    parent_id = tab.study_id
    driver = AppDriver(tab.upload_files(UNRELATED_UPLOAD).open_on_new_server(), "Data")
    driver.upload_files(make_upload(make_noise_matrix(seed=1), "next.csv"))
    assert driver.get_widget("parent_study").value == parent_id
    assert driver.click_button("A new round").session.study.analysis.n_trials == 40


def test_prompt_accepts_any_study_as_parent(tab: Tab):
    first_id, other_id = tab.study_id, tab.upload_files(UNRELATED_UPLOAD).study_id
    driver = AppDriver(tab.select_study(first_id), "Data").upload_files(make_upload(make_noise_matrix(seed=1)))
    assert driver.set_value("parent_study", other_id).click_button("A new round").session.study.analysis.n_trials == 25


def test_round_uploader_attaches_dissimilar_file_to_chosen_study(tab: Tab):
    parent_id = tab.set_settings(n_blocks=8).study_id
    driver = AppDriver(tab.select_study(TEACHING_TABLE_ID), "Data")
    study = driver.upload_files(UNRELATED_UPLOAD, key="round_file").session.study
    assert (study.name, study.analysis.n_trials, study.settings.n_blocks) == ("other.csv, round 2", 25, 8)
    assert study.ledger is tab.open_workspace(parent_id).study.ledger


def test_waiting_round_whose_parent_was_deleted_can_open_separately(tab: Tab):
    parent_id = tab.study_id
    tab.run_action(tab.imports.import_round, parent_id, [make_upload_with_missing_value()])
    tab.run_action(tab.library.delete_study, parent_id).run_action(tab.imports.submit_pending, missing="zero")
    assert tab.run_action(tab.imports.choose_mode, "separate").study.name == "missing.csv"


@pytest.mark.parametrize("is_given_while_waiting", [True, False])
def test_newer_benchmark_goes_to_round_and_not_to_frozen_parent(sample_tab: Tab, is_given_while_waiting):
    frame, prices = make_matrix_with_edge(row_count=400, candidate_count=4), make_price_frame(401).shift(-1, "B")
    tab = sample_tab.upload_files(make_upload(frame.iloc[:200]))
    tab.run_action(tab.imports.set_series, "benchmark", [make_upload(prices.iloc[:201], "old.csv")]).run_action(
        tab.freeze_study
    )
    parent, new_benchmark = tab.study, [make_upload(prices, "new.csv")]
    frame.iloc[300, 0] = None
    tab.upload_files(make_upload(frame)).run_action(tab.imports.choose_mode, "round")
    if is_given_while_waiting:
        tab.run_action(tab.imports.set_pending_series, "benchmark", new_benchmark)
    tab.run_action(tab.imports.submit_pending, missing="zero")
    if not is_given_while_waiting:
        assert "began without a benchmark" in tab.message.text
        tab.run_action(tab.imports.set_series, "benchmark", new_benchmark)
    assert (tab.study.metadata.round_number, tab.study.returns.benchmark.name, tab.study.frozen) == (2, "new", None)
    stored_parent = tab.open_on_new_server().open_workspace(parent.id).study
    assert (stored_parent.settings_sha256, stored_parent.frozen) == (parent.settings_sha256, parent.frozen)


def test_round_of_sweep_on_other_prices_is_named_after_them(sample_tab: Tab):
    tab = sample_tab.upload_files(make_upload(make_price_frame(), "a.csv"), Upload("s.yaml", TREND_DEMO_YAML.encode()))
    tab.run_action(tab.imports.import_round, tab.study_id, [make_upload(make_price_frame(seed=1), "b.csv")])
    assert (tab.study.name, tab.study.analysis.n_trials) == ("trend_demo on b.csv, round 2", 12)


def test_next_example_has_own_name_and_no_gates_of_previous_example(sample_tab: Tab):
    assert len(sample_tab.sweep_strategy(read_sample_text("breakout.yaml")).study.gates) == 2
    study = sample_tab.sweep_strategy(read_sample_text("pullback.yaml")).study
    assert (study.name, study.gates) == ("RSI pullback on eurusd.csv, round 2", ())


def test_declaration_on_one_sample_goes_once_to_upload_made_on_another(sample_tab: Tab):
    driver = AppDriver(sample_tab.select_study(SAMPLES[2].id), "Review").set_value("n_blocks", 8)
    driver.click_button(key="confirm_declare").set_value("active_study", TEACHING_TABLE_ID)
    assert "Your next upload takes the validation settings declared on the sample Pure noise." in driver.text
    tab = sample_tab.open_on_new_server().upload_files(make_upload(make_noise_matrix()))
    assert tab.study.ledger.declared_entry.design == tab.study.explicit_design == {"n_blocks": 8}
    assert tab.upload_files(UNRELATED_UPLOAD).study.ledger.declared_design is None


def test_naming_benchmark_after_declared_upload_is_same_design(sample_tab: Tab):
    sample_tab.set_settings(n_blocks=8).study.declare()
    study = sample_tab.upload_files(make_upload(make_noise_matrix())).set_read_options(benchmark="s00").study
    assert study.ledger.declared_entry.design_key == study.design_key
    assert "1 validation setting was tried" in summarize_audit_log(study)


def test_review_page_says_study_file_lacks_holdout_only_if_there_is_one(tab: Tab):
    assert "lacks the holdout" not in AppDriver(tab, "Review").text
    text = AppDriver(tab.set_read_options(end="2019-06-28"), "Review").text
    assert "The study file lacks the holdout. It leaves out the data after 2019-06-28" in text
