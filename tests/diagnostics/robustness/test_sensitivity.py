import numpy as np
import pytest

import pbo_core as pbo
from tests.diagnostics.helpers import compute_reference_sharpe
from tests.matrices import make_noise_matrix


def test_sensitivity_row_equals_pbo_of_that_design():
    frame = make_noise_matrix(200, 9)
    sensitivity = pbo.run(frame, n_blocks=8, sensitivity_blocks=[4, 6]).sensitivity
    assert sensitivity[sensitivity["setting"] == "n_blocks"]["value"].tolist() == ["4", "6", "8"]
    assert sensitivity.groupby("setting")["current"].sum().tolist() == [1] * 8
    for row in sensitivity.itertuples():
        assert row.pbo == pbo.cscv(frame, **{"n_blocks": 8, row.setting: row.value}).pbo


def test_walk_forward_fan_scores_distinct_runs_on_common_rows():
    study = pbo.run(make_noise_matrix())
    fan = study.fan
    assert len({run.windows.edges.tobytes() for run in fan.walks}) > 15
    assert fan.sharpes[0] == pytest.approx(
        compute_reference_sharpe(study.walk_forward.path.iloc[fan.first_row - 500 :])
    )


def test_selection_tie_variants_match_direct_runs_when_winners_tie():
    values = np.random.default_rng(0).choice([-0.01, 0.01], (48, 12))
    grid = pbo.run(values, n_blocks=8, kind="return").sensitivity.query("setting == 'selection_tie'")
    expected = [pbo.cscv(values, 8, kind="return", selection_tie=rule).pbo for rule in grid["value"]]
    assert grid["pbo"].tolist() == expected
    assert len(set(expected)) > 1
