"""Extraction of the pick's live results from each form of input."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from tests.matrices import TREND_DEMO_YAML, make_price_frame
from tests.monitoring.helpers import FULL_MATRIX, HISTORY, LIVE, make_frozen_study, to_upload

LIVE_INPUTS = {
    "a series with the history": FULL_MATRIX["s03"].iloc[900:1100].rename("account"),
    "a longer matrix": FULL_MATRIX.iloc[:1100],
    "equity": Upload(
        "live.csv", (1e4 * (1 + FULL_MATRIX["s03"].iloc[999:1100]).cumprod()).rename("Equity").to_csv().encode()
    ),
    "stamped at the close": FULL_MATRIX.iloc[999:1100].set_axis(FULL_MATRIX.index[999:1100] + pd.Timedelta("16h")),
    "zeros at weekends": LIVE[:100].asfreq("D", fill_value=0),
    "no dates": LIVE[:100].to_numpy(),
    "no dates, with the history": FULL_MATRIX["s03"].iloc[:1100].to_numpy(),
}


@pytest.mark.parametrize("name", list(LIVE_INPUTS))
def test_check_uses_only_pick_rows_after_history(name):
    assert make_frozen_study().check(LIVE_INPUTS[name]).curve.tolist() == pytest.approx(
        ((1 + LIVE[:100]).cumprod() - 1).tolist()
    )


def test_blend_check_uses_frozen_weights_and_study_read_options():
    study = make_frozen_study(HISTORY * 10, kind="percent", rule="top")
    expected = FULL_MATRIX.iloc[1000:1100][study.pick.weights.index].mean(axis=1) / 10
    assert study.check(FULL_MATRIX.iloc[:1100] * 10).curve.iloc[-1] == pytest.approx((1 + expected).prod() - 1)


def test_sweep_check_reruns_extended_prices_and_rejects_other_prices():
    study, prices = make_frozen_study(make_price_frame(900).iloc[:800], spec=TREND_DEMO_YAML), make_price_frame(900)
    expected = pbo.sweep(TREND_DEMO_YAML, prices).frame[study.pick.name].iloc[-100:]
    assert study.check(prices).curve.iloc[-1] == pytest.approx((1 + expected).prod() - 1)
    with pytest.raises(pbo.InputError, match="market's prices"):
        study.check(prices.iloc[799:])


def test_pick_column_inherits_study_kind_and_other_candidate_raises():
    study = make_frozen_study(np.log1p(HISTORY), kind="log_return")
    assert study.check(np.log1p(LIVE)).total == pytest.approx((1 + LIVE).prod() - 1)
    with pytest.raises(pbo.InputError, match="the frozen strategy is s03"):
        study.check(LIVE.rename("s01"))


def test_sweep_check_reads_account_statement_with_cash_flows():
    prices = make_price_frame(900)
    study = make_frozen_study(prices.iloc[:800], spec=TREND_DEMO_YAML)
    deposits = np.where(np.arange(101) == 50, 1e5, 0)
    growth = np.cumprod(np.append(1, 1 + LIVE[:100].to_numpy() / 2))
    statement = pd.DataFrame({"Equity": growth * (1e5 + np.cumsum(deposits / growth)), "Deposits": deposits})

    assert study.check(to_upload(statement.set_axis(prices.index[799:]))).total == pytest.approx(growth[-1] - 1)
