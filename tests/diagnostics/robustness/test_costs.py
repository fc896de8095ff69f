import pytest

import pbo_core as pbo
from tests.matrices import make_noise_matrix


def test_mean_test_sharpe_is_zero_at_break_even_cost():
    frame = make_noise_matrix(400, 6, mean=0.002)
    turnover = frame * 0 + 0.5
    cost_curve = pbo.run(frame, n_blocks=8, turnover=turnover).costs
    break_even_cscv = pbo.cscv(frame - turnover * cost_curve.break_even_bps / 1e4, 8)
    assert break_even_cscv.splits["test_score"].mean() == pytest.approx(0, abs=0.01)
    assert cost_curve.pbo[0] == pbo.cscv(frame, 8).pbo
