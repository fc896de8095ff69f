import math

import pytest

import pbo_core as pbo
from pages.shell.components.layout import PAGES
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.io import platform_exports
from tests.matrices import make_backtest

BACKTEST = make_backtest()
EQUITY_UPLOAD = make_upload(100 * (1 + BACKTEST).cumprod(), "curve.csv")


def test_every_page_shows_one_backtest_and_trial_count_enables_freezing(sample_tab: Tab):
    driver = AppDriver(sample_tab.upload_files(make_upload(BACKTEST)))
    trial_count = math.floor(pbo.run(BACKTEST).break_even_trials) + 1
    assert f"Total trials that would erase it {trial_count:,} " in driver.text

    texts = {name: driver.open_page(name).text for name in PAGES}
    assert all("need the alternatives" in texts[name] for name in ("Verdict", "Design", "Selection", "Paths"))
    assert "This study cannot be frozen. A forecast for one backtest" in texts["Decide"]

    driver.open_page("Decide").set_value("n_trials", 20)
    assert f"Expect {pbo.run(BACKTEST, n_trials=20).forecast.sharpe:.2f}" in driver.text
    sample_tab.run_action(sample_tab.freeze_study)
    assert sample_tab.open_on_new_server().study.frozen.sharpe == sample_tab.study.forecast.sharpe


def test_series_of_levels_opens_as_backtest_when_chosen(sample_tab: Tab):
    driver = AppDriver(sample_tab.upload_files(EQUITY_UPLOAD), "Data")
    assert sample_tab.count_studies() == 0

    driver.click_button("A backtest's equity")

    assert sample_tab.study.pick.returns.to_numpy() == pytest.approx(BACKTEST.to_numpy()[1:])


def test_series_of_levels_becomes_prices_when_chosen(sample_tab: Tab):
    AppDriver(sample_tab.upload_files(EQUITY_UPLOAD), "Data").click_button("Prices to sweep")

    assert (sample_tab.editor.prices, sample_tab.imports.pending) == ((EQUITY_UPLOAD,), None)
    assert sample_tab.count_studies() == 0


def test_platform_equity_curve_opens_without_a_question(sample_tab: Tab):
    sample_tab.upload_files(platform_exports.make_lean_json(BACKTEST[:100]))

    assert sample_tab.count_studies() == 1


def test_series_uploaded_beside_frozen_study_points_to_live_upload(tab: Tab):
    tab.run_action(tab.freeze_study).upload_files(make_upload(BACKTEST, "live.csv"))

    assert "upload them on Decide" in tab.message.text


def test_round_with_alternatives_follows_one_backtest(sample_tab: Tab):
    tab = sample_tab.upload_files(make_upload(BACKTEST))
    variants = BACKTEST.to_frame().assign(reversed=BACKTEST.to_numpy()[::-1])

    tab.run_action(tab.imports.import_round, tab.study_id, [make_upload(variants, "both.csv")])

    assert [entry.pbo for entry in tab.study.ledger.entries] == [None, tab.study.cscv.pbo]
    assert "2 validation settings were tried over 2 rounds" in AppDriver(tab, "Review").text
