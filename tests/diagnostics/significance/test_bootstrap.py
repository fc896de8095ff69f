import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.significance import bootstrap
from tests.matrices import make_noise_matrix


def test_random_results_are_determined_by_seed():
    first, same_seed, other_seed = (pbo.run(make_noise_matrix(), seed=seed).to_dict() for seed in (1, 1, 2))
    assert first == same_seed
    assert first["significance"]["spa_p_value"] != other_seed["significance"]["spa_p_value"]


def test_block_length_increases_with_autocorrelation_and_label_horizon():
    smoothed_frame = make_noise_matrix(1000).rolling(10, min_periods=1).mean()
    assert pbo.run(make_noise_matrix(1000)).analysis.resampler.block_length < 5
    assert pbo.run(smoothed_frame, kind="return").analysis.resampler.block_length > 15
    resampler = pbo.run(make_noise_matrix(5000, 3), label_horizon_bars=20).analysis.resampler
    assert resampler.block_length == 20
    assert np.mean(np.diff(resampler.draw_indices(0)) != 1) == pytest.approx(1 / 20, rel=0.2)


def test_block_length_increases_only_if_smoothed_column_is_pick():
    frame = make_noise_matrix(1000, 24)
    frame["s07"] = frame["s07"].rolling(10, min_periods=1).mean() + 0.001
    assert pbo.run(frame).analysis.resampler.block_length > 15
    assert pbo.run(frame - np.eye(24)[7] * 0.002).analysis.resampler.block_length < 5


def test_binning_of_long_history_changes_results_only_by_sampling_error(monkeypatch):
    shocks = np.random.default_rng(1).normal(0, 0.01, (100_033, 4))
    values = pd.DataFrame(shocks + np.array([7e-5, 0, 0, 0])).rolling(30).mean().dropna().to_numpy()
    binned_study = pbo.run(values, kind="return")
    # Results are lazy, so compute these before binning is disabled.
    binned_tests, binned_forecast = binned_study.superiority, binned_study.forecast
    monkeypatch.setattr(bootstrap, "_MIN_ROWS_FOR_BINNING", 10**9)
    unbinned_study = pbo.run(values, kind="return")
    assert 0.02 < unbinned_study.superiority.spa_p_value < 0.5
    assert binned_tests.spa_p_value == pytest.approx(unbinned_study.superiority.spa_p_value, abs=0.04)
    assert binned_tests.pick.t_statistic == pytest.approx(unbinned_study.superiority.pick.t_statistic, rel=0.03)
    assert binned_tests.mean_errors.std(axis=0) == pytest.approx(
        unbinned_study.superiority.mean_errors.std(axis=0), rel=0.1
    )
    assert binned_forecast.standard_error == pytest.approx(unbinned_study.forecast.standard_error, rel=0.15)
