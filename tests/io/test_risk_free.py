"""A risk-free series as a column, a file or a Series."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from tests.io.helpers import make_equity_frame, make_returns_frame

FRAME = make_returns_frame(120)
YIELDS = pd.Series(5.3 + np.random.default_rng(1).normal(0, 0.02, 120).cumsum().round(2), FRAME.index, name="bills")
DAILY_RATES = (1 + YIELDS / 100) ** (1 / 252) - 1


def read_rates(rates, is_column, frame=FRAME, **options):
    if is_column:
        return pbo.read_returns(frame.assign(bills=rates), risk_free="bills", **options).risk_free
    return pbo.read_returns(frame, risk_free=rates, **options).risk_free


@pytest.mark.parametrize("is_column", [True, False])
@pytest.mark.parametrize(
    ("rates", "kind"),
    [(YIELDS, "annual_percent"), (YIELDS / 100, "annual_fraction"), (100 * DAILY_RATES, "period_percent")],
)
def test_rate_in_another_unit_is_asked_and_converted(rates, kind, is_column):
    with pytest.raises(pbo.AmbiguousInputError) as error:
        read_rates(rates, is_column)
    assert {"risk_free_kind": kind} in [answer.options for answer in error.value.answers]
    np.testing.assert_allclose(read_rates(rates, is_column, risk_free_kind=kind), DAILY_RATES)


def test_yield_beside_equity_curves_is_not_read_as_a_price():
    with pytest.raises(pbo.AmbiguousInputError, match="yearly yield"):
        read_rates(YIELDS, True, make_equity_frame(FRAME)[1:])


@pytest.mark.parametrize("is_column", [True, False])
def test_period_returns_and_bill_fund_prices_need_no_option(is_column):
    np.testing.assert_allclose(read_rates(DAILY_RATES, is_column), DAILY_RATES)
    np.testing.assert_allclose(read_rates(90 * (1 + DAILY_RATES).cumprod(), is_column)[-119:], DAILY_RATES[1:])


@pytest.mark.parametrize("is_column", [True, False])
def test_yield_is_carried_over_a_holiday_and_scaled_by_capital(is_column):
    rates = read_rates(
        YIELDS.mask(np.arange(120) == 9), is_column, 1e5 * FRAME, risk_free_kind="annual_percent", capital=1e5
    )
    np.testing.assert_allclose(rates, 1e5 * DAILY_RATES.mask(np.arange(120) == 9).ffill())


@pytest.mark.parametrize("is_column", [True, False])
def test_steadily_rising_yield_is_not_taken_for_a_price(is_column):
    with pytest.raises(pbo.AmbiguousInputError) as error:
        read_rates(pd.Series(np.linspace(4, 4.1, 120), FRAME.index), is_column)
    assert [answer.value for answer in error.value.answers] == ["annual_percent", "price"]


def test_new_round_inherits_rates_from_a_series():
    previous = pbo.run(FRAME, risk_free=YIELDS, risk_free_kind="annual_percent")
    study = pbo.run(make_returns_frame(120, seed=2), round_of=previous)
    np.testing.assert_allclose(study.returns.risk_free, DAILY_RATES)


def test_rates_that_end_early_are_refused():
    with pytest.raises(pbo.InputError, match="has no rate for"):
        read_rates(DAILY_RATES[:60], is_column=False)


def test_run_takes_a_file_or_a_series(tmp_path):
    YIELDS.to_csv(path := tmp_path / "bills.csv")
    for source in (path, str(path), YIELDS):
        study = pbo.run(FRAME, risk_free=source, risk_free_kind="annual_percent")
        np.testing.assert_allclose(study.returns.risk_free, DAILY_RATES)


@pytest.mark.parametrize("is_column", [True, False])
def test_steadily_rising_yield_is_not_read_as_a_price(is_column):
    yields = pd.Series(np.linspace(1, 3, 120), FRAME.index)
    with pytest.raises(pbo.AmbiguousInputError) as error:
        read_rates(yields, is_column)
    rates = read_rates(yields, is_column, **error.value.answers[0].options)
    np.testing.assert_allclose(rates, (1 + yields / 100) ** (1 / 252) - 1)


def test_small_rates_headed_yield_are_asked():
    with pytest.raises(pbo.AmbiguousInputError, match="yearly yield"):
        pbo.read_returns(FRAME.assign(Yield=DAILY_RATES), risk_free="Yield")
