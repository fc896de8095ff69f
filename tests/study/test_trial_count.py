"""The limits on a stated `n_trials`, and on the evidence that one backtest gives."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import pbo_core as pbo
from tests.matrices import make_noise_matrix

NOISE = make_noise_matrix(300, 100)
BEST = NOISE[(NOISE.mean() / NOISE.std()).idxmax()]


def test_stated_count_below_seen_count_is_not_used():
    assert pbo.run(BEST, n_trials=1).verdict.profit == "profitable"
    study, expected = pbo.run(BEST, round_of=pbo.run(NOISE), n_trials=1), pbo.run(BEST, n_trials=100)
    assert (study.verdict.profit, study.pick_p_value) == ("unproven", expected.pick_p_value)
    assert study.forecast.sharpe == expected.forecast.sharpe


@pytest.mark.parametrize(("result", "counts"), [("pick_p_value", [1]), ("verdict", [None, 1])])
def test_count_lowered_after_result_enters_audit_log(result, counts):
    study = pbo.run(BEST, n_trials=500).changed(n_trials=100)
    getattr(study, result)
    assert study.changed(n_trials=200).ledger.revisions == ()
    for count in counts:
        study = study.changed(n_trials=count)
    assert study.ledger.revisions == ("The number of trials was lowered from 100 to 1 after a result was seen.",)


def test_p_value_allows_for_full_first_order_autocorrelation():
    results = 0.003 + lfilter([1], [1, -0.3], np.random.default_rng(1).normal(0, 0.01, 1260))
    centered = results - results.mean()
    correlation = centered[1:] @ centered[:-1] / (centered @ centered)
    t_statistic = stats.ttest_1samp(results, 0).statistic * np.sqrt((1 - correlation) / (1 + correlation))
    study = pbo.run(results, kind="return", n_trials=1)
    assert study.pick_p_value == pytest.approx(stats.t.sf(t_statistic, study.superiority.pick.degrees_of_freedom))


@pytest.mark.parametrize("row_count", [1, 2, 3])
def test_too_short_backtest_is_refused_for_its_length(row_count):
    with pytest.raises(pbo.InputError, match=rf"The backtest has {row_count} \w+; expected at least 4"):
        pbo.run(BEST[:row_count], kind="return")


def test_short_backtest_ignores_block_count():
    assert pbo.run(BEST[:10], kind="return", n_blocks=16).verdict.profit == "unproven"
