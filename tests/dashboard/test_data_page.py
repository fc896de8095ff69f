import pandas as pd
import pytest

from pbo_core.io import Upload
from pbo_core.reporting.text.formatting import format_percent
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors
from tests.matrices import make_noise_matrix


def test_totals_table_lists_every_candidate(tab: Tab):
    text = AppDriver(tab, "Data").text
    for name, total in ((1 + make_noise_matrix()).prod() - 1).items():
        assert f"{name} {format_percent(total, 2)}" in text


def test_late_start_finding_offers_button_that_restores_history(sample_tab: Tab):
    frame = make_noise_matrix(400, 5)
    frame.iloc[:120, 4] = None
    driver = AppDriver(sample_tab.upload_files(make_upload(frame)), "Data")
    assert "280 days × 5 candidates" in driver.text
    assert "400 days × 4 candidates" in driver.click_button("Leave out").text


@pytest.mark.parametrize("is_named_in_spec", [False, True])
def test_risk_free_file_gives_its_yield_and_survives_restart(tab: Tab, is_named_in_spec):
    rates = make_upload(pd.Series(4.9, make_noise_matrix().index, name="DGS3MO"), "rates.csv")
    driver = AppDriver(tab, "Data")
    if is_named_in_spec:
        driver.upload_files(rates, Upload("spec.yaml", b"data: {risk_free: rates.csv}"))
    else:
        driver.upload_files(rates, key="read_file_risk_free")
    if tab.imports.pending:
        driver.click_button(key="answer_0")
    assert tab.open_on_new_server().study.returns.risk_free.mean() * 252 == pytest.approx(0.049, abs=0.002)


def test_excess_returns_button_sets_zero_rate_that_is_displayed_and_can_be_unset(sample_tab: Tab):
    factors = make_factors()
    sample_tab.upload_files(make_upload(make_exposed_candidates(factors).iloc[:300]))
    sample_tab.run_action(sample_tab.imports.set_series, "factors", [make_upload(factors[FACTOR_NAMES], "factors.csv")])
    driver = AppDriver(sample_tab, "Data").click_button("excess returns already")
    assert "there is no risk-free rate" not in driver.text
    assert driver.get_widget("read_risk_free").value == 0
    assert "The risk-free rate is 0" in AppDriver(sample_tab.open_on_new_server(), "Data").text
    assert "there is no risk-free rate" in driver.set_value("read_risk_free", "").text


def test_editor_rejects_pdf_as_prices(tab: Tab):
    driver = AppDriver(tab, "Data").upload_files(Upload("statement.pdf", b"%PDF-1.7\n\x00\x01"), key="prices")
    assert "Not used as prices. statement.pdf" in driver.text
    assert tab.editor.prices == ()


def test_reopened_study_with_damaged_original_displays_stored_matrix(tab: Tab):
    next(tab.repository.directory.rglob("mine.csv")).write_text("date,s00\n")
    text = AppDriver(tab.open_on_new_server(), "Data").text
    assert "The original files cannot be read." in text
    assert "500 days × 20 candidates" in text
