import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pbo_core as pbo
from pbo_core import plot
from pbo_core.cli import main
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.single_backtest import describe_break_even, format_break_even_trials
from pbo_core.reporting.text.terminal import format_study_summary
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from pbo_core.study.analysis import Analysis
from pbo_core.study.gates import GATES
from tests.io import platform_exports
from tests.matrices import make_backtest, make_noise_matrix

BACKTEST = make_backtest()
SHARPE = BACKTEST.mean() / BACKTEST.std() * math.sqrt(252)


def test_break_even_trials_match_sidak_correction_of_t_test():
    p_value = stats.ttest_1samp(BACKTEST, 0, alternative="greater").pvalue

    break_even_trials = pbo.run(BACKTEST).break_even_trials

    # Allowing for autocorrelation, skew and kurtosis can only lower it.
    assert 0.6 < break_even_trials / (math.log(0.95) / math.log(1 - p_value)) <= 1


def test_profit_verdict_changes_at_break_even_trials():
    study = pbo.run(BACKTEST)
    last_count = math.floor(study.break_even_trials)

    assert study.changed(n_trials=last_count).verdict.profit == "profitable"
    assert study.changed(n_trials=last_count + 1).verdict.profit_reason == "not_significant"


@pytest.mark.parametrize(
    ("shift", "keywords", "reason"),
    [
        (np.where(np.arange(len(BACKTEST)) < 500, 0.004, -0.001), {}, "declined"),
        (0, {"search": "adaptive"}, "optimizer"),
        (0, {"factors": make_noise_matrix(len(BACKTEST), 2, seed=9).set_axis(BACKTEST.index)}, "risk-free"),
    ],
)
def test_significant_backtest_that_is_unproven_alone_has_no_break_even(shift, keywords, reason):
    study = pbo.run(BACKTEST + shift, **keywords)

    assert study.analysis.single_trial_p_value < 0.01
    assert study.changed(n_trials=1).verdict.profit == "unproven"
    assert study.break_even_trials is None
    profit_text = build_verdict_messages(study)[1].text
    assert profit_text.startswith("A profit is unproven, however few trials there were.")
    assert reason in profit_text


def test_break_even_is_lowered_to_the_last_count_with_a_positive_adjusted_sharpe():
    study = pbo.run(BACKTEST)
    forecast = study.analysis.single_trial_forecast
    # The expected maximum of 25 standard normals is under 2, and that of 26 is over it.
    study.analysis.store_value(Analysis.single_trial_forecast, replace(forecast, standard_error=forecast.backtest / 2))

    assert study.break_even_trials == 25
    assert [study.changed(n_trials=count).verdict.profit for count in (25, 26)] == ["profitable", "unproven"]
    assert "may be all selection bias" in describe_break_even(study)


@pytest.mark.parametrize(
    ("break_even_trials", "expected"), [(0.4, "None needed"), (1.0, "2"), (1234.5, "1,235"), (1e300, "Over 1,000,000")]
)
def test_break_even_text_is_first_count_that_is_not_significant(break_even_trials, expected):
    assert format_break_even_trials(break_even_trials) == expected


def test_rounded_copy_does_not_change_search_or_verdict():
    alone, with_copy = (
        pbo.run(data, n_trials=5) for data in (BACKTEST, pd.DataFrame({"exact": BACKTEST, "copy": BACKTEST.round(3)}))
    )

    assert (with_copy.search.kind, with_copy.verdict.profit) == ("fixed", alone.verdict.profit)


def test_range_after_decline_reaches_later_loss():
    results = make_noise_matrix(1500, 1)["s00"] + 0.003
    results.iloc[1000:] -= 0.0045

    study = pbo.run(results, n_trials=5)

    assert study.forecast.low < study.stability.sharpe_after < -1


def test_unstated_trial_count_gives_no_forecast_no_freeze_and_no_passed_gate():
    study = pbo.run(BACKTEST, require={name: gate.default_limit for name, gate in GATES.items()})

    assert (study.forecast, study.pick_p_value, study.verdict.profit) == (None, None, "unproven")
    assert study.to_dict()["significance"]["deflated_sharpe"] is None
    assert not any(gate.passed for gate in study.gates)
    with pytest.raises(pbo.InputError, match=r"freezing.*Set `n_trials`"):
        study.freeze()
    assert study.changed(n_trials=1).forecast.adjusted == pytest.approx(SHARPE)


@pytest.mark.parametrize(("n_trials", "expected_maximum"), [(20, 1.90), (1000, 3.26), (10**9, 6.09)])
def test_adjusted_sharpe_is_backtest_less_expected_maximum_floored_at_zero(n_trials, expected_maximum):
    forecast = pbo.run(BACKTEST, n_trials=n_trials).forecast

    assert forecast.standard_error == pytest.approx(math.sqrt(252 / len(BACKTEST)), rel=0.1)
    assert forecast.adjusted == pytest.approx(max(SHARPE - expected_maximum * forecast.standard_error, 0), abs=0.01)
    assert not forecast.upper_limit


def test_declined_backtest_is_unproven_and_range_reaches_later_sharpe():
    study = pbo.run(BACKTEST + np.where(np.arange(len(BACKTEST)) < 500, 0.003, -0.002), n_trials=2)

    assert study.verdict.profit_reason == "declined"
    assert study.forecast.low < study.stability.sharpe_after
    assert study.forecast.high > 1.3 * study.forecast.standard_error + study.forecast.sharpe


def test_only_gates_that_need_no_alternatives_pass():
    require = {name: gate.default_limit for name, gate in GATES.items()}

    gates = pbo.run(BACKTEST, n_trials=1, require=require).gates

    passed_names = {gate.name for gate in gates if gate.passed}
    assert passed_names == {"forecast_sharpe", "forecast_low", "deflated_sharpe", "spa_p_value"}
    assert all("need the alternatives" in gate.reason for gate in gates if not gate.passed)


def test_backtest_from_optimizer_is_never_profitable():
    study = pbo.run(BACKTEST, n_trials=20, search="adaptive")

    assert study.verdict.profit_reason == "trials_missing"
    assert study.forecast.upper_limit


@pytest.mark.parametrize("companion", [0.0, BACKTEST], ids=["zeros", "copy"])
def test_trivial_companion_changes_no_result(companion):
    alone, padded = (pbo.run(data, n_trials=20) for data in (BACKTEST, BACKTEST.to_frame().assign(z=companion)))

    assert (padded.cscv, padded.cpcv, padded.walk_forward) == (None, None, None)
    assert padded.pick_p_value == pytest.approx(alone.pick_p_value, rel=0.05)
    assert padded.sharpe.deflated == pytest.approx(alone.sharpe.deflated)
    assert padded.forecast.sharpe == pytest.approx(alone.forecast.sharpe, abs=0.03)


def test_basis_that_leaves_one_candidate_discards_cached_pbo():
    market = make_noise_matrix(len(BACKTEST), 1).iloc[:, 0].set_axis(BACKTEST.index)
    frame = pd.DataFrame({"backtest": BACKTEST, "levered": BACKTEST + market})
    study = pbo.run(frame, benchmark=market, basis="absolute", n_blocks=4)

    assert study.cscv.n_splits == 6
    assert study.changed(basis="alpha").cscv is None
    assert study.changed(basis="alpha").changed(basis="absolute").cscv.n_splits == 6


@pytest.mark.parametrize("run_design", [pbo.cscv, pbo.cpcv, pbo.walk_forward])
def test_designs_refuse_one_column(run_design):
    with pytest.raises(pbo.InputError, match="two distinct candidates"):
        run_design(BACKTEST)


def test_factors_are_removed_before_break_even_and_forecast():
    factors = make_noise_matrix(len(BACKTEST), 2).set_axis(BACKTEST.index) + 0.002
    exposure = BACKTEST - BACKTEST.mean() + factors.iloc[:, 0]

    study = pbo.run(exposure, factors=factors, n_trials=1)

    assert study.attribution.betas.tolist() == pytest.approx([1, 0], abs=0.1)
    assert study.break_even_trials < 1 < study.changed(basis="absolute").break_even_trials
    assert study.verdict.profit == "unproven"


def test_refit_accepts_one_candidate():
    def trade(train, test, scale):
        return scale * BACKTEST.to_numpy()[test]

    study = pbo.refit(trade, {"scale": [2]}, label_end=BACKTEST.index.to_series(), n_groups=4)

    assert (study.cscv, study.refit.n_splits) == (None, 6)
    assert study.pick.returns.tolist() == (2 * BACKTEST[study.returns.index]).tolist()


def test_short_backtest_is_not_promised_an_answer():
    text = " ".join(format_study_summary(pbo.run(BACKTEST[:30])).split())

    assert "Unproven It could not be compared with luck. The history has 30 days" in text


def test_fitted_backtest_has_no_break_even():
    assert pbo.run(BACKTEST, columns_are="fitted").break_even_trials is None


def test_platform_report_is_a_study():
    trades = platform_exports.make_trades()

    study = pbo.run(platform_exports.make_mt5_html(trades))

    assert study.pick.returns.sum() == pytest.approx(platform_exports.sum_daily_pnl(trades).sum())
    assert "the only backtest in the data" in render_report(study)


def test_frozen_study_survives_study_file_and_stops_on_losses(tmp_path):
    study = pbo.run(BACKTEST, n_trials=5)
    study.freeze()
    pbo.save_study(study, tmp_path / "one.study")
    live = pd.Series(-0.01, pd.bdate_range(BACKTEST.index[-1], periods=81)[1:]) + BACKTEST.to_numpy()[:80]

    assert pbo.verify(tmp_path / "one.study") == []
    assert pbo.open_study(tmp_path / "one.study").check(live).status == "stop"


def test_comparison_with_search_has_no_pbo_and_says_why():
    search = pbo.run(make_noise_matrix(len(BACKTEST), 4).set_axis(BACKTEST.index), n_blocks=4, noise_draws=19)

    comparison = pbo.compare(pbo.run(BACKTEST), search).to_dict()

    assert [study["pbo"] for study in comparison["studies"]] == [None, search.cscv.pbo]
    assert "need the alternatives" in comparison["left_out"]


def test_chart_of_forecast_by_trials_matches_stated_counts():
    study = pbo.run(BACKTEST)

    curve = plot.forecast_by_trials(study).data[1]

    for trial_count, sharpe in list(zip(curve.x, curve.y, strict=True))[::12]:
        assert sharpe == pytest.approx(study.changed(n_trials=int(trial_count)).forecast.sharpe, abs=1e-3)


def test_command_line_asks_for_trial_count_and_reports_break_even(tmp_path, capsys):
    path = str(tmp_path / "vendor.csv")
    BACKTEST.to_csv(path)

    assert main(["run", path, "--decide", "--sensitivity"]) == 0
    assert "How many trials were there? State the number with --n-trials." in capsys.readouterr().out
    assert main(["run", path, "--n-trials", "20", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["significance"]["break_even_trials"] == pytest.approx(pbo.run(BACKTEST).break_even_trials)
    assert (results["cscv"]["pbo"], results["verdict"]["profit"]) == (None, "profitable")


def test_distinct_cash_like_columns_are_a_selection_and_copies_of_one_are_not():
    frame = make_noise_matrix(200, 3) / 100 + 5e-4
    study = pbo.run(frame, kind="return", n_blocks=4)
    assert study.returns.cash_like_mask.all()
    assert (study.cscv.n_splits, study.verdict.profit_reason) == (6, "idle")
    assert pbo.run(frame[["s00"]].assign(double=2 * frame["s00"]), kind="return").cscv is None
