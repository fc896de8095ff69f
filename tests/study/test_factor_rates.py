"""The risk-free rate beside factors, and factors or benchmarks that are columns of the study's own file."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.config.settings import ReadOptions
from pbo_core.diagnostics.data.corrections import list_corrections
from pbo_core.io import Upload
from pbo_core.study.data_source import DataSource
from pbo_core.study.rounds import inherit_read_options
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors

FACTORS = make_factors().assign(RF=0.0003)
FUND = make_exposed_candidates(FACTORS, candidate_count=1)
STRATEGY = "sample_data/currencies.yaml"


@pytest.fixture(scope="module")
def prices():
    return pd.read_csv("sample_data/currencies.csv", index_col=0, parse_dates=True).iloc[-700:, :3]


def test_round_inherits_rate_if_its_factors_have_none():
    first = pbo.run(FUND, factors=FACTORS, n_trials=2)
    second = pbo.run(FUND, round_of=first, factors=FACTORS[FACTOR_NAMES], n_trials=2)
    assert second.attribution.alpha == pytest.approx(first.attribution.alpha)
    third = pbo.run(FUND, round_of=second, factors=FACTORS.assign(RF=0.0005), n_trials=2)
    assert third.returns.risk_free.to_numpy() == pytest.approx(0.0005)


def test_alpha_without_rate_is_unproven_until_returns_are_stated_to_be_excess(tmp_path):
    keywords = {"factors": FACTORS[FACTOR_NAMES], "n_trials": 2, "require": {"deflated_sharpe": {"min": 0.5}}}
    fund = FUND + 0.0012
    study = pbo.run(fund, **keywords)
    assert (study.verdict.profit, study.verdict.profit_reason, study.passed) == ("unproven", "no_risk_free", False)
    (finding,) = (finding for finding in study.audit if finding.serious)
    assert finding.code == "no_risk_free"
    (correction,) = list_corrections(finding, study.returns, study.spec.read_options)
    pbo.save_study(pbo.run(fund, **keywords, **correction.options), tmp_path / "excess.study")
    excess_study = pbo.open_study(tmp_path / "excess.study")
    assert (excess_study.verdict.profit, excess_study.passed, excess_study.audit) == ("profitable", True, ())
    assert study.changed(basis="absolute").verdict.profit == "profitable"


@pytest.mark.parametrize(
    ("names", "options"),
    [(FACTOR_NAMES, {}), (FACTOR_NAMES, {"kind": "return"}), (list("abcd"), {"factors_kind": "percent"})],
)
def test_percent_factor_columns_and_rate_match_separate_source(names, options):
    table = FUND.join(100 * FACTORS.set_axis([*names, "RF"], axis=1))
    returns = pbo.read_returns(table, factors=names, **options)
    assert (returns.names, returns.unit) == (("s0",), "return")
    np.testing.assert_allclose(returns.factors, FACTORS[FACTOR_NAMES], atol=1e-12)
    np.testing.assert_allclose(returns.risk_free, FACTORS["RF"])


@pytest.mark.parametrize("is_merged", [True, False])
def test_fractional_rate_beside_percent_factors_asks_for_its_unit(is_merged):
    factors = (100 * FACTORS).assign(RF=0.0001)
    data, factors = (FUND.join(factors), FACTOR_NAMES) if is_merged else (FUND, factors)
    with pytest.raises(pbo.AmbiguousInputError, match="may hold fractions") as error:
        pbo.read_returns(data, factors=factors)
    assert error.value.option == "risk_free_kind"
    first = pbo.run(FUND, factors=FACTORS)
    for kind, expected in (("period_return", 1e-4), ("period_percent", 1e-6)):
        study = pbo.run(data, factors=factors, risk_free_kind=kind, round_of=first)
        np.testing.assert_allclose(study.returns.risk_free, expected)


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize(("rate", "kind"), [(5.0, "annual_percent"), (0.5, "annual_percent"), (0.16, "period_percent")])
def test_implausible_rate_column_asks_for_its_kind_and_follows_the_answer(scale, rate, kind):
    factors = (scale * FACTORS).assign(RF=rate)
    with pytest.raises(pbo.AmbiguousInputError, match="may hold a yearly yield") as error:
        pbo.read_returns(FUND, factors=factors)
    assert {"risk_free_kind": kind} in [choice.options for choice in error.value.answers]
    first = pbo.run(FUND, factors=factors, risk_free_kind=kind)
    expected = rate / 100 if kind == "period_percent" else (1 + rate / 100) ** (1 / 252) - 1
    for study in (first, pbo.run(FUND, round_of=first)):
        np.testing.assert_allclose(study.returns.risk_free, expected)


def test_rate_column_of_prices_gives_their_returns():
    returns = pbo.read_returns(FUND, factors=FACTORS.assign(RF=100 * 1.0002 ** np.arange(len(FACTORS))))
    np.testing.assert_allclose(returns.risk_free, 0.0002)


def test_round_with_inherited_factor_file_keeps_the_kind_of_its_rate():
    upload = Upload("rates.csv", FACTORS.assign(RF=5.0).to_csv().encode())
    source = DataSource(FUND, ReadOptions(risk_free_kind="annual_percent")).with_factor_files([upload])
    first = Workspace.from_source(source, Spec()).study
    returns = inherit_read_options(DataSource(FUND), first, source).read_returns()
    np.testing.assert_allclose(returns.risk_free, 1.05 ** (1 / 252) - 1)


@pytest.mark.parametrize("names", [FACTOR_NAMES, FACTOR_NAMES[:2]])
def test_round_reads_columns_named_as_inherited_factors_as_factors(names):
    first = pbo.run(FUND, factors=FACTORS)
    returns = pbo.run(FUND.join(100 * FACTORS[names]), round_of=first).returns
    assert returns.names == ("s0",)
    np.testing.assert_allclose(returns.factors[FACTOR_NAMES], FACTORS[FACTOR_NAMES], atol=1e-12)
    np.testing.assert_allclose(returns.risk_free, FACTORS["RF"])


def test_round_names_a_missing_factor_column_if_factors_kind_describes_the_others():
    table = FUND.assign(a=100 * FACTORS["SMB"], b=100 * FACTORS["HML"])
    first = pbo.run(table, factors=["a", "b"], factors_kind="percent")
    with pytest.raises(pbo.InputError, match="`factors` names 'b'"):
        pbo.run(table.drop(columns="b"), round_of=first)


def test_round_inherits_factors_that_were_columns():
    first = pbo.run(FUND.join(FACTORS), factors=FACTOR_NAMES, n_trials=2)
    assert pbo.run(FUND, round_of=first).attribution.alpha == pytest.approx(first.attribution.alpha)


@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "RF"]])
def test_rate_column_beside_factor_columns_is_no_candidate(names):
    table = FUND.assign(a=FACTORS["SMB"], b=FACTORS["HML"], RF=0.0001)
    returns = pbo.read_returns(table, factors=names)
    assert (returns.names, list(returns.factors)) == (("s0",), ["a", "b"])
    np.testing.assert_allclose(returns.risk_free, 0.0001)
    excess_returns = pbo.read_returns(table, factors=names, risk_free=0)
    assert (excess_returns.names, excess_returns.risk_free) == (("s0",), None)


def test_holdout_does_not_need_factor_columns():
    study = pbo.run(FUND.join(FACTORS[:300]), factors=FACTOR_NAMES, end=FUND.index[299].date(), n_trials=1)
    study.freeze()
    assert study.check().total == pytest.approx((1 + FUND["s0"][300:]).prod() - 1)


@pytest.mark.parametrize("option", ["benchmark", "factors"])
def test_sweep_takes_reference_from_price_column(prices, option):
    *markets, name = prices
    first = pbo.run(prices[:600], STRATEGY, **{option: name})
    for returns in (first.returns, pbo.run(prices, STRATEGY, round_of=first).returns):
        assert list(returns.market_panel.markets) == markets
        series = returns.benchmark if option == "benchmark" else returns.factors[name]
        np.testing.assert_allclose(series, prices[name].pct_change()[returns.index], atol=1e-12)
