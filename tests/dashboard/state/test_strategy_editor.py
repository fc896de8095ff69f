import pandas as pd
import pytest

from pages.shell.state.samples import read_sample_text
from pbo_core.io import Upload, loader
from tests.dashboard.tab import EURUSD_ID, Tab, make_upload
from tests.matrices import TREND_DEMO_YAML, make_price_frame


@pytest.fixture
def sweep_tab(sample_tab: Tab) -> Tab:
    prices = make_upload(make_price_frame(), "prices.csv")
    return sample_tab.upload_files(prices, Upload("trend.yaml", TREND_DEMO_YAML.encode()))


def test_edited_strategy_starts_round_with_same_end_and_benchmark(sweep_tab: Tab):
    first_id = sweep_tab.set_read_options(end="2019-12-31", benchmark="buy_and_hold").study_id
    sweep_tab.run_action(sweep_tab.editor.update_state, text=TREND_DEMO_YAML.replace("[60, 120]", "[60, 140]"))
    study = sweep_tab.sweep_strategy().study
    assert (study.returns.get_row_label(-1), study.returns.benchmark.name) == ("2019-12-31", "buy-and-hold")
    assert study.analysis.n_trials == 9
    assert sweep_tab.sweep_strategy().study.metadata.round_number == 2
    assert sweep_tab.select_study(first_id).editor.text == TREND_DEMO_YAML


def test_correcting_sweep_does_not_parse_prices_again(sweep_tab: Tab, monkeypatch):
    monkeypatch.setattr(loader, "_parse_source", None)
    assert sweep_tab.set_read_options(end="2019-12-31").study.returns.get_row_label(-1) == "2019-12-31"


def test_sweep_on_sample_inherits_end_date(sample_tab: Tab):
    study = sample_tab.set_read_options(end="2020-12-31").sweep_strategy(read_sample_text("breakout.yaml")).study
    assert (study.returns.get_row_label(-1), study.analysis.n_trials) == ("2020-12-31", 24)


def test_editor_text_is_per_study_and_recoverable_after_restart(tab: Tab):
    study_id = tab.run_action(tab.editor.update_state, text="mine").study_id
    assert tab.select_study(EURUSD_ID).editor.text == read_sample_text("trend.yaml")
    tab.select_study(study_id)
    for filename in ("breakout.yaml", "pullback.yaml"):
        tab.run_action(tab.editor.replace_text, read_sample_text(filename))
    tab = tab.open_on_new_server()
    assert tab.run_action(tab.editor.replace_text, tab.editor.state.replaced_text).editor.text == "mine"


@pytest.mark.parametrize("columns", [["Close"], ["Open", "High", "Low", "Close"]])
def test_price_file_uploaded_alone_becomes_editor_prices(sample_tab: Tab, columns):
    prices = pd.DataFrame(dict.fromkeys(columns, make_price_frame()["close"]))
    sample_tab.upload_files(make_upload(prices, "abc.csv"))
    assert bool(sample_tab.imports.pending) == (len(columns) == 1)
    study = sample_tab.run_action(sample_tab.imports.choose_prices).sweep_strategy().study
    assert (study.name, study.returns.row_count) == ("EUR/USD trend sweep on abc.csv", 329)


def test_sweep_on_returns_study_does_not_use_sample_prices(tab: Tab):
    assert "needs prices" in tab.sweep_strategy().message.text
