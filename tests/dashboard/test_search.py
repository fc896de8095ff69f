"""What the pages show about the search: the leak of an adaptive one, and the assumptions of a good answer."""

import json
import re

import pytest

from pages.shell.components.layout import PAGES
from pbo_core.study.gates import GATES
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab, make_upload
from tests.matrices import make_noise_matrix
from tests.reporting.leak_scan import FAVORABLE_COLOR, TEST_RESULT_CHARTS, find_validity_claims

OPTIMIZER_SAMPLE_ID, PLANTED_SAMPLE_ID = "sample-optimizer_noise", "sample-planted_edge"


def open_sample(tab: Tab, sample_id: str) -> AppDriver:
    tab.select_study(sample_id).set_settings(n_blocks=6, noise_draws=19, sensitivity_blocks=[4])
    return AppDriver(tab)


def test_adaptive_search_pages_never_claim_out_of_sample_results(sample_tab: Tab):
    driver = open_sample(sample_tab, OPTIMIZER_SAMPLE_ID)
    driver.session.change_settings(require={name: gate.default_limit for name, gate in GATES.items()})
    colored_charts, seen_charts = [], set()
    for page in PAGES:
        elements = [node.proto for node in driver.open_page(page).app if getattr(node, "proto", None) is not None]
        text = " ".join(map(str, elements))
        assert (page, find_validity_claims(text)) == (page, [])
        assert (page, "pbo-answer pbo-good" in driver.markup) == (page, False)
        specs = " ".join(chart.proto.spec for chart in driver.app.get("plotly_chart"))
        assert (page, re.findall(r"w1=-?0\.\d{8}", driver.text + specs)) == (page, [])
        for chart in driver.app.get("plotly_chart"):
            name = json.loads(chart.proto.config)["toImageButtonOptions"]["filename"]
            seen_charts.add(name)
            colored_charts += [name] * bool(name in TEST_RESULT_CHARTS and FAVORABLE_COLOR.search(chart.proto.spec))
    assert colored_charts == []
    assert {"split_curves", "walk_forward", "forecast_steps", "parameter_scores"} <= seen_charts


def test_optimizer_sample_is_unproven_until_search_is_declared_fixed(sample_tab: Tab):
    driver = AppDriver(sample_tab.select_study(OPTIMIZER_SAMPLE_ID))
    forecast = driver.session.study.forecast
    assert (forecast.backtest > 2, abs(forecast.sharpe) < 0.1) == (True, True)
    assert "Adaptive, inferred because the trials crowd around the best scores" in driver.text
    assert "make money? Unproven" in driver.text
    assert "a holdout that the optimizer never saw, or a nested search" in driver.text
    driver.set_value("search", "fixed")
    assert "make money? Profitable" in driver.text
    assert "Caution. The search: Fixed, as declared, although the trials crowd" in driver.text


def test_verdict_asks_for_each_assumption_until_it_is_stated(sample_tab: Tab):
    driver = open_sample(sample_tab, PLANTED_SAMPLE_ID)
    assert "not chosen by an optimizer, and that only 50 trials were run." in driver.text
    assert "assumes that only 50 trials were run." in driver.set_value("assumed_search", "fixed").text
    assert "Please confirm" not in driver.set_value("n_trials", 50).text
    assert "make money? Profitable" in driver.text


def test_decay_slider_scales_forecast(sample_tab: Tab):
    driver = open_sample(sample_tab, PLANTED_SAMPLE_ID)
    shrunk = driver.session.study.forecast.shrunk
    assert f"Expect {shrunk / 2:.2f} " in driver.set_value("decay", 0.5).text


def test_reset_design_keeps_declared_search(sample_tab: Tab):
    tab = sample_tab.select_study(PLANTED_SAMPLE_ID).set_settings(search="adaptive")
    tab.reset_design()
    assert tab.study.search.kind == "adaptive"


@pytest.mark.parametrize(("declared", "expected"), [("fixed", None), ("adaptive", "adaptive")])
def test_upload_inherits_only_adaptive_search_from_sample(sample_tab: Tab, declared, expected):
    tab = sample_tab.set_settings(search=declared).upload_files(make_upload(make_noise_matrix()))
    assert tab.study.settings.search == expected
