import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.errors import AmbiguousInputError, InputError
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors, write_french_files

FACTORS = make_factors()
CANDIDATES = make_exposed_candidates(FACTORS)


def assert_factors_equal(returns, expected):
    assert list(returns.factors) == list(expected)
    np.testing.assert_allclose(returns.factors, expected, atol=1e-12)


@pytest.mark.parametrize(("frequency", "date_format"), [("B", "%Y%m%d"), ("ME", "%Y%m")])
def test_french_files_give_fractions_and_risk_free_rate(tmp_path, frequency, date_format):
    factors = make_factors(200, frequency)
    candidates = make_exposed_candidates(factors).iloc[20:]
    factors.iloc[:10, 3] = np.nan
    paths = write_french_files(factors, tmp_path, date_format)
    returns = pbo.read_returns(candidates, factors=list(map(str, paths)))
    assert_factors_equal(returns, factors[FACTOR_NAMES].iloc[20:])
    np.testing.assert_allclose(returns.risk_free, factors["RF"].iloc[20:])
    assert pbo.read_returns(candidates, factors=paths, risk_free=0).risk_free is None


def test_missing_month_raises_with_its_date(tmp_path):
    factors = make_factors(100, "ME")
    candidates = make_exposed_candidates(factors)
    factors.loc["2003-05-31", "Mom"] = np.nan
    with pytest.raises(InputError, match=r"`factors` .* no result for 1 month .* 2003-05-31"):
        pbo.read_returns(candidates, factors=write_french_files(factors, tmp_path, "%Y%m"))


def test_factors_that_end_early_offer_a_holdout(tmp_path):
    paths = write_french_files(FACTORS.iloc[30:-40], tmp_path)
    with pytest.raises(AmbiguousInputError, match="keeps 330 of 400 days") as error:
        pbo.run(CANDIDATES, factors=paths)
    (choice,) = error.value.answers
    study = pbo.run(CANDIDATES, factors=paths, **choice.options)
    assert_factors_equal(study.returns, FACTORS[FACTOR_NAMES].iloc[30:-40])
    study.freeze()
    assert study.monitor.has_holdout
    assert study.check().as_of == "2002-07-12"


def test_daily_factors_compound_to_monthly_rows():
    daily = make_factors(261)[FACTOR_NAMES]
    monthly = (1 + daily).resample("ME").prod() - 1
    assert_factors_equal(pbo.read_returns(make_exposed_candidates(monthly.assign(RF=0.0)), factors=daily), monthly)


def test_columns_prices_and_percentages_mix(tmp_path):
    book = CANDIDATES["s0"].rename("book")
    prices = 100 * (1 + book).cumprod()
    pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close"], prices)).to_csv(tmp_path / "book.csv")
    returns = pbo.read_returns(CANDIDATES, factors=["s7", 100 * FACTORS[["SMB", "HML"]], tmp_path / "book.csv"])
    assert_factors_equal(returns, pd.concat([CANDIDATES["s7"], FACTORS[["SMB", "HML"]], book], axis=1).iloc[1:])
    assert returns.names == tuple(CANDIDATES)[:-1]


def test_unknown_percentages_ask_for_factors_kind():
    carry = FACTORS[["SMB", "HML"]].set_axis(["equity", "carry"], axis=1)
    with pytest.raises(AmbiguousInputError) as error:
        pbo.read_returns(CANDIDATES, factors=100 * carry)
    assert error.value.option == "factors_kind"
    assert_factors_equal(pbo.read_returns(CANDIDATES, factors=100 * carry, factors_kind="percent"), carry)


def test_factors_scale_to_capital_for_money():
    returns = pbo.read_returns(1e5 * CANDIDATES, kind="pnl", capital=1e5, factors=FACTORS)
    np.testing.assert_allclose(returns.factors, 1e5 * FACTORS[FACTOR_NAMES])
    np.testing.assert_allclose(returns.risk_free, 1e5 * FACTORS["RF"])


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        (FACTORS.assign(both=FACTORS["SMB"] + FACTORS["HML"]), "collinear: each of SMB, HML and both is"),
        ([FACTORS, FACTORS["SMB"]], "more than one series named SMB"),
        (FACTORS.rename(columns={"RF": "bills"}), "No beta can be measured to bills"),
        ("absent.csv", "'absent.csv', which is neither a file"),
        (make_factors(30, "ME"), "`factors` has 12 bars a year"),
    ],
)
def test_invalid_factors_raise_with_the_cause(factors, message):
    with pytest.raises(InputError, match=message):
        pbo.run(CANDIDATES, factors=factors)
