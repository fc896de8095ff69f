import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter

import pbo_core as pbo
from pbo_core.diagnostics.decision.forecast import compute_bootstrap_sharpes
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors

FACTORS = make_factors()
CANDIDATES = make_exposed_candidates(FACTORS)
FAST_SETTINGS = {"n_blocks": 6, "noise_draws": 19}


@pytest.mark.parametrize(
    ("candidates", "factor_names", "has_benchmark"),
    [
        (CANDIDATES, FACTOR_NAMES, False),
        (CANDIDATES, [], True),
        (CANDIDATES[["s0"]], FACTOR_NAMES[1:], True),
        (CANDIDATES.apply(lambda column: lfilter([0.3], [1, -0.7], column)), FACTOR_NAMES, False),
    ],
    ids=["factors", "benchmark", "one_backtest", "autocorrelated"],
)
def test_attribution_matches_statsmodels(candidates, factor_names, has_benchmark):
    benchmark = (FACTORS["Mkt-RF"] + FACTORS["RF"]).rename("Mkt-RF") if has_benchmark else None
    factors = FACTORS[factor_names] if factor_names else None
    study = pbo.run(candidates, factors=factors, benchmark=benchmark, risk_free=FACTORS["RF"])
    attribution, regressors = study.attribution, FACTORS[["Mkt-RF"] * has_benchmark + factor_names]
    expected = sm.OLS(candidates[study.pick.name] - FACTORS["RF"], sm.add_constant(regressors)).fit(
        cov_type="HAC", cov_kwds={"maxlags": attribution.lag_count, "use_correction": True}
    )
    assert (attribution.lag_count > 5) == (candidates["s0"].autocorr() > 0.5)
    assert attribution.alpha == pytest.approx(252 * expected.params["const"])
    assert attribution.betas.to_dict() == pytest.approx(expected.params.drop("const").to_dict())
    assert [attribution.t_statistic, *attribution.beta_t_statistics] == pytest.approx(list(expected.tvalues))
    assert attribution.r_squared == pytest.approx(expected.rsquared)
    np.testing.assert_allclose(
        study.pick.compute_basis_results(study.analysis.basis), expected.resid + expected.params["const"], atol=1e-12
    )


def test_attribution_without_reference_series_gives_the_reason():
    study = pbo.run(CANDIDATES)
    assert study.attribution is None
    assert "`benchmark` or `factors`" in study.why_not("attribution")


def test_factor_exposure_is_profitable_only_against_cash():
    study = pbo.run(CANDIDATES, factors=FACTORS, **FAST_SETTINGS)
    assert study.forecast.basis == "alpha"
    assert study.verdict.profit != "profitable"
    assert study.changed(basis="absolute").verdict.profit == "profitable"
    skilled = make_exposed_candidates(FACTORS, alpha=0.002)
    assert pbo.run(skilled, factors=FACTORS, **FAST_SETTINGS).verdict.profit == "profitable"


def test_forecast_error_widens_as_the_intercept_error_of_least_squares():
    factors = make_factors(72, "ME")
    study = pbo.run(make_exposed_candidates(factors), factors=factors, **FAST_SETTINGS)
    results = study.pick.compute_basis_results(study.analysis.basis)
    fit = sm.OLS(study.pick.returns - factors["RF"], sm.add_constant(factors[FACTOR_NAMES])).fit()
    expected_scale = fit.bse["const"] / (results.std(ddof=1) / np.sqrt(72))
    known_beta_error = compute_bootstrap_sharpes(results, 12, study.analysis.basis_resampler).std(ddof=1)
    assert expected_scale > 1.1
    assert study.forecast.standard_error == pytest.approx(expected_scale * known_beta_error)


def test_unfinanced_levered_factor_is_a_copy():
    factors = FACTORS.assign(RF=np.linspace(0, 0.002, len(FACTORS)))
    candidates = CANDIDATES.assign(levered=2 * (factors["Mkt-RF"] + factors["RF"]))
    study = pbo.run(candidates, factors=factors, risk_free_kind="period_return")
    assert study.analysis.basis.is_copy.tolist() == [False] * 8 + [True]


def test_benchmark_close_to_a_factor_is_named_as_collinear():
    tracking_error = np.random.default_rng(5).normal(0, 0.001, len(FACTORS))
    benchmark = pd.Series(FACTORS["Mkt-RF"] + tracking_error, name="SPY")
    assert pbo.run(CANDIDATES, factors=FACTORS, benchmark=benchmark).attribution.collinear_names == ("SPY", "Mkt-RF")
