"""What the pages omit, and what they compute only once a section is open."""

import json

import numpy as np
import pytest

from pages.shell.components.strategy_editor import INDICATOR_DESCRIPTIONS, RULE_DESCRIPTIONS
from pbo_core.io import Upload
from pbo_core.strategy.definition import _RULE_TYPES
from pbo_core.strategy.indicators import INDICATORS
from pbo_core.study.analysis import Analysis
from tests.dashboard.app_driver import AppDriver
from tests.dashboard.tab import Tab
from tests.matrices import make_noise_matrix


def start_app(tab: Tab, frame, page: str) -> AppDriver:
    session = tab.upload_files(Upload("mine.csv", frame.to_csv().encode()))
    session.change_settings(n_blocks=4, noise_draws=19, sensitivity_blocks=[4])
    return AppDriver(session, page)


def list_chart_names(driver: AppDriver) -> list[str]:
    configs = (json.loads(chart.proto.config) for chart in driver.app.get("plotly_chart"))
    return [config["toImageButtonOptions"]["filename"] for config in configs]


def test_closed_section_computes_and_draws_nothing(sample_tab, monkeypatch):
    monkeypatch.setattr(AppDriver, "opens_sections", False)
    driver = start_app(sample_tab, make_noise_matrix(120, 5), "Design")
    analysis = driver.session.study.analysis
    assert list_chart_names(driver) == ["timeline", "split_map"]
    assert "walk_forward_fan" not in list_chart_names(driver.open_page("Paths"))
    assert not any(map(analysis.is_cached, (Analysis.sensitivity, Analysis.fan)))
    driver.opens_sections = True
    assert "walk_forward_fan" in list_chart_names(driver.run_page())
    assert "sensitivity" in list_chart_names(driver.open_page("Design"))


@pytest.mark.parametrize("has_missing", [False, True])
def test_coverage_chart_appears_only_if_a_cell_is_missing(sample_tab, has_missing):
    frame = make_noise_matrix(120, 5)
    frame.iloc[: 5 * has_missing, 0] = np.nan
    assert ("coverage" in list_chart_names(start_app(sample_tab, frame, "Data"))) == has_missing


@pytest.mark.parametrize("has_loser", [False, True])
def test_confidence_set_appears_only_if_it_excludes_a_candidate(sample_tab, has_loser):
    frame = make_noise_matrix(120, 5)
    driver = start_app(sample_tab, frame - frame.mean() - [0.01 * has_loser, 0, 0, 0, 0], "Decide")
    assert ("Model Confidence Set keeps 4 of 5" in driver.text) == ("Confidence Set" in driver.text) == has_loser
    assert ("in_confidence_set" in driver.app.dataframe[0].value) == has_loser


def test_spa_appears_only_if_it_differs_from_adjusted_p_value(sample_tab):
    driver = start_app(sample_tab, make_noise_matrix(120, 5) + np.array([0.005, 0, 0, 0, 0]), "Luck")
    assert "Hansen's SPA" not in driver.text
    assert "Hansen's SPA" in driver.set_value("n_trials", 10**9).text


def test_rejected_values_say_why(sample_tab):
    driver = start_app(sample_tab, make_noise_matrix(120, 5), "Luck").set_value("n_trials", 3)
    assert "expected at least the 5 candidates" in driver.app.toast[0].value
    assert "but the history has 120" in driver.open_page("Paths").set_value("train_bars", 500).text
    assert "Not offered\\: Information ratio" in driver.get_widget("objective").help
    assert "benchmark" in driver.get_widget("objective").help.lower()


def test_strategy_editor_lists_every_indicator_and_rule():
    assert (INDICATOR_DESCRIPTIONS.keys(), RULE_DESCRIPTIONS.keys()) == (INDICATORS.keys(), set(_RULE_TYPES))
    assert "HIGHEST The highest close" in AppDriver(page="Data").text
