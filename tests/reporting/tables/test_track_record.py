import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.decision.risk import find_worst_drawdowns
from pbo_core.reporting.tables.track_record import format_period_note
from tests import naive
from tests.matrices import make_noise_matrix


def test_blend_track_record_is_mean_of_members_in_money():
    frame = make_noise_matrix(300, 6) * 1e4
    study = pbo.run(frame, rule="top", kind="pnl", capital=1e5, train_bars=100, test_bars=100, n_blocks=4)
    window_returns = []
    for start in (100, 200):
        train, test = frame[start - 100 : start], frame[start : start + 100]
        members = (train.mean() / train.std()).nlargest(2).index
        window_returns.append(test[members].mean(axis=1))
    expected = pd.concat(window_returns)
    assert study.out_of_sample.tolist() == pytest.approx(expected.tolist())
    assert study.risk["out_of_sample"][["annual_return", "max_drawdown"]].tolist() == pytest.approx(
        [252 * expected.mean(), naive.compute_max_drawdown(expected.tolist(), "pnl")]
    )


def test_drawdowns_span_from_peak_to_recovery():
    drawdowns = find_worst_drawdowns(np.array([-1.0, 2, -1, -2, 1, 2, -2, 1]), "pnl")
    assert [tuple(vars(drawdown).values()) for drawdown in drawdowns] == [(3, 2, 3, 5), (2, 6, 6, None), (1, 0, 0, 1)]


def test_period_note_states_benchmark_return_over_partial_first_period():
    frame = make_noise_matrix(800, 6)
    study = pbo.run(frame, benchmark="s00", noise_draws=19)
    benchmark_return = (1 + frame["s00"].iloc[240:].loc["2018"]).prod() - 1
    assert f"Over that part of 2018, S00 made {benchmark_return:.1%}.".replace("-", "−") in format_period_note(study)
