import numpy as np

import pbo_core as pbo
from tests.diagnostics.helpers import QUICK_SETTINGS
from tests.matrices import make_matrix_with_edge, make_noise_matrix


def test_superiority_tests_match_reference_implementation():
    frame = make_noise_matrix(120, 7, seed=3) + np.array([-0.006, 0, 0.001, 0.002, 0.005, 0.006, 0])
    study = pbo.run(frame.assign(flat=0.0), benchmark="s06", basis="active")
    excess = frame.iloc[:, :6].sub(frame["s06"], axis=0).to_numpy()
    mean = excess.mean(axis=0)
    lags = np.arange(-600, 601)
    lag_weights = (1 - 1 / study.analysis.basis_resampler.block_length) ** np.abs(lags)
    circular_weights = np.bincount(lags % 120, lag_weights)[np.subtract.outer(np.arange(120), np.arange(120))]

    def compute_standard_errors(values):
        centered = values - values.mean(axis=0)
        return np.sqrt(np.diag(centered.T @ circular_weights @ centered)) / 120

    resamples = [excess[study.analysis.basis_resampler.draw_indices(draw)] for draw in range(1000)]
    mean_errors, t_statistics = np.mean(resamples, axis=1) - mean, mean / compute_standard_errors(excess)
    null_means = np.where(t_statistics < -np.sqrt(2 * np.log(np.log(120))), mean, 0)
    draws = (mean_errors + null_means) / list(map(compute_standard_errors, resamples))
    order, p_values = np.argsort(-t_statistics), []
    for rank, column in enumerate(order):
        extreme_count = np.sum(draws[:, order[rank:]].max(axis=1) >= t_statistics[column])
        p_values.append(max([(1 + extreme_count) / 1001, *p_values]))
    result = study.superiority
    assert result.reality_check_p_value == (1 + np.sum(mean_errors.max(axis=1) >= mean.max())) / 1001
    assert result.spa_p_value == p_values[0]
    assert result.superior == {
        frame.columns[column]: p_value for column, p_value in zip(order, p_values, strict=True) if p_value <= 0.05
    }
    assert study.pick_p_value == p_values[list(order).index(study.pick.column_index)]
    assert 1 < len(result.superior) < result.tested == 6


def test_low_activity_candidates_do_not_mask_significant_candidate():
    frame = make_matrix_with_edge()
    for index in range(30):
        frame[f"rare{index}"] = np.isin(np.arange(500), [index, 100 + 3 * index]) * -0.01
    assert list(pbo.run(frame).superiority.superior) == ["s03"]


def test_significant_bond_does_not_make_another_pick_significant():
    bond = make_noise_matrix(1000, 1, 7, mean=0.002)["s00"] / 10
    study = pbo.run(make_noise_matrix(1000, 24).assign(bond=bond), objective="cagr", **QUICK_SETTINGS)
    assert list(study.superiority.superior) == ["bond"]
    assert study.verdict.profit == "unproven"
    assert study.pick.name != "bond"
    assert study.pick_p_value > 0.2


def test_pick_p_value_increases_with_n_trials_and_strong_edge_stays_significant():
    p_values = [
        pbo.run(make_matrix_with_edge(row_count=1000), n_trials=n_trials, **QUICK_SETTINGS).pick_p_value
        for n_trials in (20, 21, 1000, 10**6, 10**12)
    ]
    assert p_values == sorted(p_values)
    assert p_values[3] < 0.05
