import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from tests.diagnostics.helpers import QUICK_SETTINGS
from tests.matrices import make_matrix_with_edge, make_noise_matrix


def test_default_basis_depends_on_benchmark_and_unsupported_basis_raises():
    index = make_noise_matrix(240, 1, seed=9, mean=0.001)["s00"].rename("index")
    frame = make_noise_matrix(240, 8, seed=4, mean=0.001).add(np.outer(index, np.linspace(0, 1.5, 8)))
    bills = 1e-4 + make_noise_matrix(240, 1)["s00"] / 100
    default_bases = [pbo.run(frame, benchmark=benchmark).forecast.basis for benchmark in (None, index, bills)]
    assert default_bases == ["absolute", "alpha", "active"]
    with pytest.raises(pbo.InputError, match="needs a benchmark"):
        pbo.run(frame, basis="alpha")
    with pytest.raises(pbo.InputError, match="no beta"):
        pbo.run(frame, benchmark=bills, basis="alpha")


def test_return_equal_to_risk_free_rate_is_not_profitable():
    stock = make_noise_matrix(2500, 1)["s00"]
    frame = pd.DataFrame(1.05 ** (1 / 252) - 1 + np.outer(stock - stock.mean(), np.linspace(0.1, 1, 10)), stock.index)
    assert pbo.run(frame, n_trials=10, **QUICK_SETTINGS).pick_p_value <= 0.05
    study = pbo.run(frame + 1e-9, risk_free=0.05, n_trials=10, **QUICK_SETTINGS)
    assert study.verdict.profit == "unproven"
    assert study.superiority.spa_p_value > 0.4
    assert (study.forecast.backtest, study.haircuts.sharpe) == pytest.approx((0, 0), abs=1e-3)


@pytest.mark.parametrize("risk_free", [None, 0.05])
@pytest.mark.parametrize("decimals", [4, 17])
def test_levered_benchmark_has_no_alpha(decimals, risk_free):
    index = make_noise_matrix(1000, 1, mean=0.002)["s00"]
    frame = pd.DataFrame(np.outer(index, np.linspace(1.1, 2.5, 15)), index.index).assign(index=index).round(decimals)
    study = pbo.run(frame, benchmark="index", risk_free=risk_free, n_trials=15, **QUICK_SETTINGS)
    assert (study.verdict.profit, study.forecast.backtest, study.forecast.high) == ("unproven", 0, 0)
    assert "no alpha" in build_verdict_messages(study)[1].text
    assert study.changed(basis="absolute").pick_p_value <= 0.05


def test_positive_alpha_with_declining_benchmark_is_profitable():
    index = make_noise_matrix(1000, 1, seed=5, mean=-0.003)["s00"].rename("index")
    study = pbo.run(make_matrix_with_edge(row_count=1000).add(index, axis=0), benchmark=index, **QUICK_SETTINGS)
    assert study.verdict.profit == "profitable"


def test_negative_alpha_with_rising_benchmark_is_reported_as_losing():
    index = make_noise_matrix(1000, 1, seed=5, mean=0.004)["s00"].rename("index")
    study = pbo.run(make_noise_matrix(1000, mean=-0.002).add(index, axis=0), benchmark=index, **QUICK_SETTINGS)
    _, profit_message = build_verdict_messages(study)
    assert profit_message.label == "Losing"
    assert profit_message.text.startswith("The selected strategy lags index")
