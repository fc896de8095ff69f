from math import sqrt
from statistics import NormalDist

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.significance import sharpe
from tests.matrices import make_matrix_with_edge, make_noise_matrix


@pytest.mark.parametrize(("n_trials", "expected"), [(100, 0.9004), (46, 0.9505)])
def test_deflated_sharpe_matches_published_value(n_trials, expected):
    statistics = sharpe.SharpeStatistics(
        "", 2.5, None, -3, 10, sqrt(0.5), n_trials, row_count=1250, periods_per_year=250
    )
    assert statistics.deflated == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("skew", "kurtosis", "expected"), [(-2.448, 10.164, 0.913), (0, 3, 0.982)])
def test_probabilistic_sharpe_matches_published_value(skew, kurtosis, expected):
    assert sharpe.compute_probabilistic_sharpe(0.458, 0, 24, skew, kurtosis) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize(("periods_per_year", "expected_years"), [(252, 2.73), (52, 2.83), (12, 3.24)])
def test_min_track_record_matches_published_value(periods_per_year, expected_years):
    row_count = sharpe.compute_min_track_record_rows(2 / sqrt(periods_per_year), 1 / sqrt(periods_per_year), 0, 3)
    assert row_count / periods_per_year == pytest.approx(expected_years, abs=5e-3)


@pytest.mark.parametrize(("n_trials", "expected_years"), [(45, 5.00), (7, 1.92)])
def test_min_backtest_years_matches_published_value(n_trials, expected_years):
    assert sharpe.compute_min_backtest_years(n_trials, 1) == pytest.approx(expected_years, abs=5e-3)


@pytest.mark.parametrize(("ar_coefficient", "expected"), [(0.2, 2.88), (0, 3.46), (-0.2, 4.17)])
def test_lo_factor_matches_published_value(ar_coefficient, expected):
    assert sharpe.compute_lo_factor(12, ar_coefficient ** np.arange(1, 12)) == pytest.approx(expected, abs=5e-3)


def test_flat_column_with_risk_free_rate_does_not_change_trial_sharpe_std():
    frame = make_matrix_with_edge().assign(rf=1e-4 + 1e-5 * np.sin(np.arange(500)))
    without_flat, with_flat = (pbo.run(source, risk_free="rf").sharpe for source in (frame, frame.assign(flat=0.0)))
    assert with_flat.trial_sharpe_std == without_flat.trial_sharpe_std


def test_deflated_sharpe_matches_formula_and_decreases_with_n_trials():
    frame = make_noise_matrix()
    sharpes = frame.mean() / frame.std()
    max_sharpe, pick_results = sharpes.max(), frame[sharpes.idxmax()]
    z_scores = (pick_results - pick_results.mean()) / pick_results.std(ddof=0)
    normal, gamma = NormalDist(), 0.5772156649
    hurdle = sharpes.std() * ((1 - gamma) * normal.inv_cdf(1 - 1 / 20) + gamma * normal.inv_cdf(1 - 1 / (20 * np.e)))
    variance = 1 - (z_scores**3).mean() * max_sharpe + ((z_scores**4).mean() - 1) / 4 * max_sharpe**2
    assert pbo.run(frame).sharpe.deflated == pytest.approx(normal.cdf((max_sharpe - hurdle) * np.sqrt(499 / variance)))
    assert pbo.run(frame, n_trials=2000).sharpe.deflated < pbo.run(frame).sharpe.deflated
    with pytest.raises(pbo.InputError, match="`n_trials` is 5; expected at least the 20 candidates"):
        pbo.run(frame, n_trials=5)


@pytest.mark.parametrize("seed", range(12))
def test_min_backtest_years_is_consistent_with_lucky_sharpe(seed):
    frame = make_noise_matrix(500, 20, seed) + np.random.default_rng(seed).normal(0, 0.001, 20)
    statistics = pbo.run(frame).sharpe
    assert (statistics.min_backtest_years < statistics.history_years) == (statistics.sharpe > statistics.lucky_sharpe)


@pytest.mark.parametrize("copy_count", [2, 100])
def test_duplicate_columns_do_not_increase_effective_trials(copy_count):
    distinct_columns = make_noise_matrix(200, 3).to_numpy()
    assert pbo.run(np.tile(distinct_columns, copy_count)).effective_trials == pytest.approx(3, abs=0.05)
