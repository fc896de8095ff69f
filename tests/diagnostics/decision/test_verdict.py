import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks import worlds
from pbo_core.reporting.text.verdict_messages import build_verdict_messages, format_forecast
from tests.diagnostics.helpers import QUICK_SETTINGS, simulate_studies
from tests.matrices import make_matrix_with_edge, make_noise_matrix

INACTIVE_COLUMNS = {
    "never trades": 0.0,
    "t-bill": 1e-4 + 1e-5 * np.sin(np.arange(600)),
    "monthly interest": np.where(np.arange(600) % 21 == 20, 0.002, 0),
    "bill fund": np.random.default_rng(0).normal(1e-4, 1e-4, 600),
}


def compute_verdicts(frame, **settings):
    verdict = pbo.run(frame, **settings).verdict
    return verdict.selection, verdict.profit


def test_candidate_with_strong_edge_is_reliable_and_profitable():
    assert compute_verdicts(make_matrix_with_edge()) == ("reliable", "profitable")
    assert list(pbo.run(make_matrix_with_edge()).superiority.superior) == ["s03"]


def test_stable_ranking_of_negative_means_is_reliable_and_losing():
    assert compute_verdicts(make_matrix_with_edge() - 0.005) == ("reliable", "losing")


@pytest.mark.parametrize("objective", ["sharpe", "mean", "sortino", "cagr", "calmar", "profit_factor"])
@pytest.mark.parametrize("name", list(INACTIVE_COLUMNS))
def test_inactive_winner_gets_no_positive_verdict_and_fails_gates(name, objective):
    frame = make_noise_matrix(600, 30, mean=-0.003).assign(**{name: INACTIVE_COLUMNS[name]})
    study = pbo.run(frame, objective=objective, n_blocks=10, require={"pbo": {"max": 1}})
    assert study.verdict.selection != "reliable"
    assert study.verdict.profit != "profitable"
    # A flat column has the minimum profit factor, 0, so it wins no split.
    is_winner = (name, objective) != ("never trades", "profit_factor")
    assert (study.analysis.inactive_winner_stats.names, study.passed) == (((name,), False) if is_winner else ((), True))


def test_winner_that_trades_only_in_test_rows_counts_as_inactive():
    frame = make_noise_matrix(80, 3, mean=-0.01)
    frame["late"] = np.where(np.arange(80) >= 60, 0.01, 0.0)
    cscv = pbo.run(frame, n_blocks=4, objective="mean", kind="return").cscv
    assert cscv.inactive_winner_mask.tolist() == [4 in blocks for blocks in cscv.splits["test_blocks"]]


def test_equally_profitable_candidates_are_not_overfit():
    verdicts = [compute_verdicts(make_noise_matrix(1000, 50, seed, mean=0.0012), n_blocks=10) for seed in range(6)]
    assert {profit for _, profit in verdicts} == {"profitable"}
    assert "overfit" not in {selection for selection, _ in verdicts}


def test_short_history_is_unproven_and_reports_reason():
    study = pbo.run(make_matrix_with_edge(row_count=59) + np.eye(20)[3] * 0.01)
    assert (study.cscv.pbo, study.noise, study.sharpe, study.superiority) == (0, None, None, None)
    assert (study.verdict.selection, study.verdict.profit) == ("unproven", "unproven")
    assert "test needs 60" in study.why_not("noise")


def test_missing_trials_reduce_significance_of_pick():
    (study,) = simulate_studies(worlds.simulate_preselected_noise, 1, row_count=1000)
    assert (study.changed(n_trials=None).verdict.profit, study.verdict.profit) == ("profitable", "unproven")
    assert study.haircuts.adjusted[0].p_value == pytest.approx(min(1200 * study.haircuts.p_value, 1))
    assert study.sharpe.lucky_sharpe == pytest.approx(3.3 / np.sqrt(1000 / 252), rel=0.05)
    gates = {"deflated_sharpe": {"min": 0.95}, "spa_p_value": {"max": 0.05}}
    assert [gate.passed for gate in study.changed(require=gates).gates] == [False, False]
    assert "Expect at most" in format_forecast(study.forecast)


def test_low_volatility_factor_is_active_unless_declared_cash_or_scaled_down():
    frame = 3 * make_noise_matrix(240, 10).set_axis(pd.date_range("2000", periods=240, freq="ME"))
    frame["factor"] = np.random.default_rng(2).normal(0.0035, 0.0046, 240)
    gains, losses = frame["factor"].clip(lower=0).sum(), -frame["factor"].clip(upper=0).sum()
    assert gains > 5 * losses
    assert 0.2 < (frame["factor"] < 0).mean() < 0.3
    study = pbo.run(frame)
    assert (study.verdict.selection, study.verdict.profit) == ("reliable", "profitable")
    assert study.analysis.inactive_winner_stats.names == ()
    assert pbo.run(frame, cash="factor").analysis.inactive_winner_stats.names == ("factor",)
    assert pbo.run(frame.assign(factor=frame["factor"] / 5)).analysis.inactive_winner_stats.names == ("factor",)


@pytest.mark.parametrize(
    ("columns_are", "is_positive"), [("fixed_rules", True), ("out_of_sample", True), ("fitted", False)]
)
def test_columns_fitted_in_sample_get_no_positive_verdict(columns_are, is_positive):
    original_study = pbo.run(make_matrix_with_edge(), require={"pbo": {"max": 1}})
    assert original_study.forecast
    study = original_study.changed(columns_are=columns_are)
    assert (study.verdict.selection == "reliable") == is_positive
    assert (study.verdict.profit == "profitable") == is_positive
    assert study.passed == is_positive
    assert bool(study.forecast) == is_positive


@pytest.mark.parametrize("mean", [-0.003, 0, 0.003])
def test_high_pbo_is_described_as_no_better_than_random(mean):
    frame = make_noise_matrix(600)
    study = pbo.run(frame - frame.mean() + mean, **QUICK_SETTINGS)
    text = build_verdict_messages(study)[0].text
    assert "no better than a random choice" in text
    assert "worse" not in text
    assert ("do not deploy" in text) == (study.verdict.profit != "profitable")
