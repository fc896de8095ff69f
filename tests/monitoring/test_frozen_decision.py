"""The outlook, and the frozen decision that stores it."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting import exports
from pbo_core.reporting.text import decision, monitoring
from pbo_core.reporting.text.key_metrics import build_key_metrics
from tests import naive
from tests.matrices import make_matrix_with_edge
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY, LIVE, make_frozen_study


def test_outlook_of_normal_pnl_matches_normal_simulation():
    study = pbo.run(make_matrix_with_edge(row_count=5040, candidate_count=4) * 1e4 - 25, **FAST_SETTINGS)
    outlook, forecast, annual_std = study.outlook(), study.forecast, study.pick.returns.std() * np.sqrt(252)
    sharpe_draws, shocks = np.random.default_rng(0).normal(size=(2, 100_000))
    margins = np.where(sharpe_draws < 0, forecast.sharpe - forecast.low, forecast.high - forecast.sharpe)
    annual_results = annual_std * (forecast.sharpe + sharpe_draws * margins / 1.645 + shocks)
    expected = np.quantile(annual_results, [0.05, 0.5, 0.95]).tolist()
    assert outlook.bands.loc[252, ["low", "median", "high"]].tolist() == pytest.approx(expected, abs=0.1 * annual_std)
    assert outlook.chance_of_loss == pytest.approx(np.mean(annual_results < 0), abs=0.02)
    assert (len(outlook.bands), len(study.outlook(0.25).bands), outlook.years_needed) == (
        252,
        63,
        forecast.years_needed,
    )


def test_outlook_stop_line_and_drawdown_have_nominal_exceedance_rates():
    study, rng = make_frozen_study(), np.random.default_rng(0)
    outlook, daily_std = study.outlook(), study.pick.returns.std()
    paths = daily_std * (
        rng.normal(size=(252, 2000)) + study.forecast.sample_sharpes(rng.normal(size=2000)) / np.sqrt(252)
    )
    curves = np.cumprod(1 + paths, axis=0) - 1
    hit_rates = {name: (curves <= outlook.bands[[name]].to_numpy()).any(axis=0).mean() for name in ("stop", "low")}
    assert hit_rates["stop"] == pytest.approx(0.05, abs=0.02)
    assert hit_rates["low"] > 0.2
    drawdowns = np.array([naive.compute_max_drawdown(path, "return") for path in paths.T])
    assert np.mean(drawdowns > outlook.drawdown) == pytest.approx(0.025, abs=0.012)


def test_outlook_on_alpha_basis_includes_benchmark_return():
    benchmark = make_matrix_with_edge(row_count=1000, seed=3)["s03"].rename("index")
    absolute_study, alpha_study = (
        pbo.run(HISTORY, **FAST_SETTINGS),
        pbo.run(HISTORY.add(benchmark, axis=0), benchmark=benchmark, **FAST_SETTINGS),
    )
    growth = [np.log1p(study.outlook().bands.loc[252, "median"]) for study in (absolute_study, alpha_study)]
    assert growth[1] - growth[0] == pytest.approx(252 * benchmark.mean(), rel=0.1)


def test_intraday_outlook_has_about_one_checkpoint_per_day():
    hourly = HISTORY.set_axis(pd.date_range("2020", periods=1000, freq="h")) / 5
    bands = pbo.run(hourly, **FAST_SETTINGS).outlook().bands
    assert (len(bands), bands.index[-1]) == (366, 8760)
    assert make_frozen_study(hourly).frozen.min_live_rows == 20 * 24


def test_outlook_freeze_and_check_raise_without_forecast():
    study = pbo.run(HISTORY.iloc[:50])
    for method in (study.outlook, study.freeze):
        with pytest.raises(pbo.InputError, match="test needs 60"):
            method()
    with pytest.raises(pbo.InputError, match="not frozen"):
        study.check(LIVE)


def test_frozen_decision_is_unchanged_by_settings_and_saving(tmp_path):
    study = make_frozen_study()
    changed_study = study.changed(rule="all", seed=4)
    assert changed_study.freeze() == study.frozen
    assert (study.frozen.weights, study.frozen.sharpe) == ({"s03": 1}, study.forecast.sharpe)
    assert study.frozen.bands.equals(study.outlook().bands)
    assert [
        "changed since" in monitoring.describe_frozen_decision(variant, variant.frozen)
        for variant in (study, changed_study)
    ] == [
        False,
        True,
    ]
    pbo.save_study(changed_study, tmp_path / "a.study")
    assert (pbo.open_study(tmp_path / "a.study").frozen, pbo.verify(tmp_path / "a.study")) == (study.frozen, [])
    assert pbo.run(FULL_MATRIX, round_of=study).frozen is None


def test_save_does_not_overwrite_different_frozen_study(tmp_path):
    study = make_frozen_study()
    pbo.save_study(study, tmp_path / "a.study")
    with pytest.raises(pbo.InputError, match="that is frozen"):
        pbo.save_study(make_frozen_study(rule="all"), tmp_path / "a.study")
    assert pbo.open_study(tmp_path / "a.study").frozen == study.frozen


def test_key_metrics_of_best_rule_are_labeled_under_other_rule():
    names = [
        [metric.name for metric in build_key_metrics(pbo.run(HISTORY, rule=rule, **FAST_SETTINGS))]
        for rule in ("best", "all")
    ]
    assert names[1][3:] == [f"{name} (method: best)" for name in names[0][3:]] != []


def test_outlook_metrics_are_bounds_when_trials_are_missing():
    study = pbo.run(HISTORY, rule="top", n_trials=500, **FAST_SETTINGS)
    bounds = [metric.value.split()[1] for metric in decision.build_outlook_metrics(study, study.outlook())]
    assert bounds == ["most", "most", "least", "least", "least"]


def test_frozen_weights_are_exported_after_rule_changes():
    files = exports.build_csv_exports(make_frozen_study().changed(rule="all"))
    assert files["frozen_weights.csv"].generate_csv().decode("utf-8-sig").split() == ["candidate,weight", "s03,1.0"]
