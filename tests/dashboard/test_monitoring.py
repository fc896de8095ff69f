"""The Studies page's statuses, the Decide page's "When to stop", and the record of decisions on Review."""

import re

import pytest

import pbo_core as pbo
from pages.shell.state.session import Session
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.storage.library import locate_study, open_account_repository
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import make_upload
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY, HISTORY_END, LIVE, make_frozen_study
from tests.monitoring.library import AS_OF, create_library, read_library_files, set_today


@pytest.fixture(autouse=True)
def fixed_date_and_empty_library(library_root, monkeypatch):
    set_today(monkeypatch)


def open_study_page(study, page):
    pbo.save_study(study)
    session = Session(open_account_repository())
    session.switch_study(study.id)
    return AppDriver(session, page)


def test_studies_page_lists_worst_first_and_opens_only_active_study(tmp_path):
    studies = create_library()
    (locate_study("Waiting") / "record.json").write_text("{")
    files = read_library_files(tmp_path, "record.json")
    driver = open_study_page(studies["Draft"], "Studies")
    assert re.findall(r'pbo-status pbo-(\w+)">\s*<div[^>]*><strong>(\w+)', driver.markup) == [
        ("bad", "Stopped"),
        ("bad", "Waiting"),
        ("warning", "Stale"),
        ("good", "Weaker"),
        ("good", "Stronger"),
        ("open", "Draft"),
    ]
    check = studies["Weaker"].check()
    assert (
        f"Weaker On track As of {AS_OF} Live results {format_percent(check.total)} "
        f"Distance to stop {format_percent(check.distance_to_stop)} "
        "Verdict: selection reliable (borderline), profitable."
    ) in driver.text
    assert ("Waiting Cannot be read" in driver.text, driver.markup.count("<img")) == (True, 4)
    assert [study_id for _, _, study_id in driver.session.repository.list_cache_usage()] == [studies["Draft"].id]
    assert read_library_files(tmp_path, "record.json") == files


def test_freeze_with_max_drawdown_shows_its_chance_and_enters_record_with_opening_and_stop():
    study = pbo.run(FULL_MATRIX, end=HISTORY_END, **FAST_SETTINGS)
    chance = format_percent((study.outlook().max_drawdowns >= 0.05).mean(), 0)
    driver = open_study_page(study, "Decide").set_value(f"max_drawdown_return_{study.id}", 5.0)
    assert f"{chance} of the simulated paths reach it by chance within one year" in driver.text
    assert driver.session.study.frozen is None
    frozen = driver.click_button(key="confirm_freeze").session.study.frozen
    assert frozen.max_drawdown == 0.05
    equity = (1 + LIVE).cumprod()
    stop_date = (equity / equity.cummax().clip(lower=1) <= 0.95).idxmax().date()
    assert f"It reached your maximum drawdown of 5% at {stop_date}" in driver.click_button("Open the holdout").text
    text = driver.open_page("Review").text
    assert re.search(
        f"Frozen {frozen.date} This study s03.* drawdown of 5%. Holdout opened .* after {HISTORY_END}", text
    )
    assert f"Stopped {stop_date} This study Holdout results." in text


def test_short_live_upload_asks_for_kind_and_counts_rows_left_out():
    driver = open_study_page(make_frozen_study(), "Decide")
    driver.upload_files(make_upload(FULL_MATRIX["s03"][995:1030].rename("account"), "live.csv"), key="live")
    assert "One question about the live results" in driver.text
    answers = driver.session.live_upload.rejected.error.answers
    driver.click_button(key=f"answer_live_{[answer.value for answer in answers].index('return')}")
    assert "after 30 live days" in driver.text
    assert "Left out 5 rows" in driver.text
    assert "pbo-notice pbo-warning" in driver.open_page("Verdict").markup


def test_live_read_options_apply_to_next_upload():
    study = make_frozen_study(HISTORY)
    driver = open_study_page(study, "Decide").set_value(f"live_option_kind_{study.id}", "percent")
    driver.upload_files(make_upload(100 * LIVE[:30].rename("account"), "live.csv"), key="live")
    assert driver.session.study.check().total == pytest.approx((1 + LIVE[:30]).prod() - 1)
