from functools import partial

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks.stability import NINE_YEARS, simulate_dead_edge
from benchmarks.worlds import UNIT_SHARPE_MEAN
from pbo_core.config.settings import RULES
from pbo_core.diagnostics.decision.stability import compute_stability
from pbo_core.returns import Returns
from tests.diagnostics.helpers import QUICK_SETTINGS, compute_reference_sharpe, simulate_studies
from tests.matrices import make_noise_matrix

BREAK_ROW = NINE_YEARS // 3


def make_family_with_break(sharpe_before, sharpe_after):
    """Return nine years of 12 correlated candidates on a grid, whose true Sharpe ratio changes at `BREAK_ROW`."""
    frame = 0.3 * make_noise_matrix(NINE_YEARS, 12, seed=1)
    common = make_noise_matrix(NINE_YEARS, 1, seed=2)["s00"]
    true_sharpes = np.where(np.arange(NINE_YEARS) < BREAK_ROW, sharpe_before, sharpe_after)
    frame = frame.add(common - common.mean() + UNIT_SHARPE_MEAN * true_sharpes, axis=0)
    return frame.set_axis(pd.MultiIndex.from_product([range(3), range(4)], names=["a", "b"]), axis=1)


def compute_column_stabilities(values, block_length=1.0):
    returns = Returns(values, tuple(map(str, range(values.shape[1]))), pd.RangeIndex(len(values)), "return", 252)
    return [compute_stability(column, returns, block_length) for column in values.T]


@pytest.mark.parametrize("rule", RULES)
def test_dead_edge_is_unproven_with_break_date_under_every_rule(rule):
    frame = make_family_with_break(4, 0)
    study = pbo.run(frame, rule=rule, **QUICK_SETTINGS)
    stability, results = study.stability, study.pick.returns
    break_row = frame.index.get_loc(stability.break_date)
    assert stability.declined
    assert abs(break_row - BREAK_ROW) < 126
    assert stability.sharpe_before == pytest.approx(compute_reference_sharpe(results.iloc[:break_row]))
    assert stability.sharpe_after == pytest.approx(compute_reference_sharpe(results.iloc[break_row:]))
    assert (study.verdict.profit, study.verdict.profit_reason) == ("unproven", "declined")
    assert study.forecast.backtest > 1.2
    assert study.forecast.adjusted == pytest.approx(max(stability.sharpe_after, 0))
    assert 0 <= study.forecast.sharpe < 0.1
    assert study.to_dict()["stability"]["break_date"] == stability.break_date


def test_decline_to_significant_profit_is_profitable_with_adjusted_capped():
    study = pbo.run(make_family_with_break(7, 2), **QUICK_SETTINGS)
    assert (study.stability.declined, study.verdict.profit) == (True, "profitable")
    assert study.forecast.adjusted == pytest.approx(study.stability.sharpe_after)


def test_decline_to_loss_floors_adjusted_at_zero():
    study = pbo.run(make_family_with_break(5, -1), **QUICK_SETTINGS)
    assert study.stability.sharpe_after < -0.5
    assert (study.forecast.adjusted, study.forecast.sharpe) == (0, 0)


def test_range_after_decline_to_loss_reaches_loss_with_error_of_later_rows():
    frame = make_family_with_break(-2, 3).iloc[::-1].reset_index(drop=True)
    study = pbo.run(frame, **QUICK_SETTINGS)
    forecast, stability = study.forecast, study.stability
    error_after = np.sqrt(252 / (NINE_YEARS - stability.break_row))
    assert (forecast.sharpe, stability.sharpe_after < -1.5) == (0, True)
    assert forecast.low == pytest.approx(-np.hypot(stability.sharpe_after, error_after), rel=0.02)
    assert forecast.high == pytest.approx(error_after, rel=0.1)


@pytest.mark.parametrize("sharpes", [(2, 2), (0, 3)])
def test_steady_or_rising_edge_has_no_decline(sharpes):
    study = pbo.run(make_family_with_break(*sharpes), **QUICK_SETTINGS)
    assert (study.stability.declined, study.stability.break_date, study.verdict.profit) == (False, None, "profitable")


@pytest.mark.parametrize("is_shared", [False, True])
def test_dead_edges_are_rarely_profitable(is_shared):
    studies = simulate_studies(partial(simulate_dead_edge, is_shared=is_shared), 20, NINE_YEARS)
    assert sum(study.pick_p_value <= 0.05 for study in studies) >= 7
    assert sum(study.verdict.profit == "profitable" for study in studies) <= 2


@pytest.mark.parametrize(("smoothing_rows", "block_length"), [(1, 1), (5, 15)])
def test_steady_series_decline_in_about_one_in_twenty_at_most(smoothing_rows, block_length):
    noise = make_noise_matrix(1000 + smoothing_rows, 500, mean=0.001)
    stabilities = compute_column_stabilities(noise.rolling(smoothing_rows).mean().dropna().to_numpy(), block_length)
    assert 0.01 < np.mean([stability.declined for stability in stabilities]) < 0.06


def test_smaller_position_size_is_rarely_a_decline():
    values = make_noise_matrix(1260, 200, mean=3 * UNIT_SHARPE_MEAN).to_numpy(copy=True)
    values[420:] /= 5
    assert np.mean([stability.declined for stability in compute_column_stabilities(values)]) < 0.15


def test_profit_from_few_periods_is_concentrated():
    frame = make_noise_matrix(1050, 5)[["s00", "s01"]]
    frame.iloc[50::100, 0] += 0.15
    study = pbo.run(frame, **QUICK_SETTINGS)
    assert (study.stability.is_concentrated, study.stability.best_period_count) == (True, 11)
    assert study.stability.sharpe_without_best_periods == pytest.approx(
        compute_reference_sharpe(frame["s00"].sort_values().iloc[:-11])
    )


@pytest.mark.parametrize("row_count", [60, 1000, 20_000])
def test_gaussian_edges_are_not_concentrated(row_count):
    values = np.random.default_rng(0).normal(0.02 / np.sqrt(row_count), 0.01, (row_count, 100))
    assert not any(stability.is_concentrated for stability in compute_column_stabilities(values))


def test_stability_is_unavailable_for_short_history_or_copy_of_benchmark():
    assert "test needs 60" in pbo.run(make_noise_matrix(59)).why_not("stability")
    benchmark = make_noise_matrix(300, 1, mean=0.003)["s00"]
    study = pbo.run(make_noise_matrix(300, 4, seed=1).assign(copy=benchmark), benchmark=benchmark.rename("index"))
    assert "copy of the benchmark" in study.why_not("stability")
    assert (study.forecast.sharpe, study.forecast.low, study.forecast.high) == (0, 0, 0)
