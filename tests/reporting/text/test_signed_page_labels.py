import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.single_backtest import plot_forecast_by_trials
from pbo_core.reporting.text import decision, findings, glossary, search
from tests.matrices import make_backtest, make_noise_matrix


def test_single_backtest_text_uses_stated_trial_count_and_assumed_search():
    study = pbo.run(make_backtest(), n_trials=50)
    chart = plot_forecast_by_trials(study, study.analysis.single_trial_forecast)
    assert chart.title.endswith(f"and {study.forecast.sharpe:.2f} as the best of 50")
    assert search.describe_study_search(study).startswith("Assumed to be fixed")
    assert not any("switching" in line for line in findings.list_report_limitations(study))
    assert "CSCV" not in glossary.build_signed_page_terms(study)


@pytest.mark.parametrize("mean", [-0.003, 1e-9])
def test_forecast_without_profit_has_no_required_track_record(mean):
    backtest = make_backtest()
    study = pbo.run(backtest - backtest.mean() + mean, n_trials=1)
    assert decision.build_outlook_metrics(study, study.analysis.one_year_outlook)[-1].value == "Not applicable"


def test_chart_caption_names_the_test_behind_each_loss_figure():
    caption = glossary.describe_selection_charts(pbo.run(make_noise_matrix(400, 6), n_blocks=6))
    assert "the probability of loss come from 20 splits of combinatorially symmetric cross-validation (CSCV)" in caption
    assert "The curves come from combinatorial purged cross-validation (CPCV)" in caption
