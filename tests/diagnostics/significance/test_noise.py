import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.significance import bootstrap
from tests.matrices import make_matrix_with_edge, make_noise_matrix


def test_noise_draw_equals_pbo_of_demeaned_resample():
    frame = make_matrix_with_edge(row_count=90, candidate_count=6)
    study = pbo.run(frame, n_blocks=6, noise_draws=19, label_horizon_bars=2)
    demeaned = (frame - frame.mean()).to_numpy()
    expected = [
        pbo.cscv(demeaned[study.analysis.resampler.draw_indices(draw)], 6, label_horizon_bars=2).pbo
        for draw in range(19)
    ]
    assert study.noise.draws.tolist() == expected
    assert study.noise.p_value == (1 + sum(null_pbo <= study.cscv.pbo for null_pbo in expected)) / 20


def test_noise_range_of_large_design_observes_pbo_on_sampled_splits():
    study = pbo.run(make_noise_matrix(200, 900), noise_draws=19)
    sampled_splits = study.cscv.splits.iloc[study.cscv.split_layout.sample_indices(study.noise.n_splits, 0)]
    assert study.noise.n_splits < study.cscv.n_splits
    assert study.noise.observed == (sampled_splits["logit"] < 0).mean()


@pytest.mark.parametrize("objective", ["sharpe", "calmar"])
def test_noise_draw_of_binned_history_equals_pbo_of_resampled_bins(objective, monkeypatch):
    monkeypatch.setattr(bootstrap, "_MIN_ROWS_FOR_BINNING", 200)
    monkeypatch.setattr(bootstrap, "_MAX_BLOCKS_PER_RESAMPLE", 60)
    growth, settings = make_noise_matrix(240, 6).to_numpy(), {"n_blocks": 6, "objective": objective}
    to_returns = np.expm1 if objective == "calmar" else np.array
    study = pbo.run(to_returns(growth), noise_draws=19, **settings)
    demeaned_bins = to_returns(growth - growth.mean(axis=0)).reshape(60, 4, 6)
    resampler = study.analysis.resampler.binned_resampler
    resamples = (demeaned_bins[resampler.draw_indices(draw)].reshape(240, 6) for draw in range(19))
    assert study.noise.draws.tolist() == [pbo.cscv(resample, **settings).pbo for resample in resamples]
