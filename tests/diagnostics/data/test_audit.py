import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.data.audit import audit_data, audit_design
from pbo_core.io import read_returns
from pbo_core.reporting.text.findings import collect_warnings
from tests.io.helpers import make_returns_frame
from tests.matrices import make_noise_matrix

FRAME = make_returns_frame(600, 12)


def run_audits(source, shortest_block=40, label_horizon_bars=0, n_trials=None):
    """Return the data and design findings by code."""
    returns = read_returns(source, "return")
    design_findings = audit_design(
        returns, shortest_block_rows=shortest_block, label_horizon_bars=label_horizon_bars, n_trials=n_trials
    )
    return {finding.code: finding for finding in (*audit_data(returns), *design_findings)}


@pytest.mark.parametrize("row_count", [40, 250, 2520])
def test_audit_of_typical_sweep_has_no_false_positives(row_count):
    rng = np.random.default_rng(row_count)
    market = 0.007 * rng.standard_t(4, (row_count, 1))
    positions = np.repeat(rng.random((row_count // 10, 300)) < 0.4, 10, axis=0)
    assert not run_audits(rng.normal(0, 0.01, (row_count, 1000)))
    assert run_audits(market * positions).keys() <= {"never_trades", "duplicates"}


@pytest.mark.parametrize(
    ("column", "code", "is_serious"),
    [
        (0.0, "never_trades", False),
        (FRAME["rule c"], "duplicates", False),
        (0.0001, "cash_like", True),
        (FRAME["rule c"] / 30, "scale", False),
        (FRAME["rule c"].mask(np.arange(600) == 9, 0.9), "outliers", True),
    ],
    ids=range(5),
)
def test_audit_of_defective_column_reports_its_name(column, code, is_serious):
    (finding,) = run_audits(FRAME.assign(defective=column)).values()
    assert (finding.code, finding.serious, finding.names) == (code, is_serious, ("defective",))


def test_audit_of_many_inactive_candidates_reports_serious_finding_first():
    findings = run_audits(FRAME.assign(**{f"flat {index}": 0.0 for index in range(7)}), shortest_block=10)
    assert list(findings) == ["never_trades", "short_blocks"]
    assert findings["never_trades"].serious
    assert "7 of 19 candidates" in findings["never_trades"].text
    assert "2 more" in findings["never_trades"].text


def test_audit_of_overlapping_results_suggests_label_horizon():
    overlapping_results = make_returns_frame(2000, 12).rolling(5).sum().dropna()
    finding = run_audits(overlapping_results)["autocorrelation"]
    assert finding.serious
    assert "horizon to 4 days" in finding.text
    assert not run_audits(overlapping_results, label_horizon_bars=4)


def test_audit_of_calendar_gap_reports_its_date():
    assert "after 2021-05-31" in run_audits(FRAME.drop(FRAME.loc["2021-06"].index))["calendar_holes"].text
    assert not run_audits(FRAME.set_axis(pd.date_range("1970", periods=600, freq="BME")))


def test_audit_reports_low_candidate_count_and_missing_trials():
    assert list(run_audits(FRAME.iloc[:, :9])) == ["few_candidates"]
    assert not run_audits(FRAME, n_trials=12)
    assert "12 of the 500 trials" in run_audits(FRAME, n_trials=500)["missing_trials"].text


def test_audit_of_total_and_benchmark_names_is_serious():
    finding = run_audits(FRAME.assign(Total=FRAME.mean(axis=1), SPX_buy_hold=FRAME.iloc[:, 0] * 1.1))["not_a_trial"]
    assert (finding.names, finding.serious) == (("Total", "SPX_buy_hold"), True)


def test_audit_of_misscaled_benchmark_and_rate_on_zero_rows_is_serious():
    sparse_frame = FRAME.where(FRAME > 0.005, 0.0) - FRAME.shift(fill_value=0).where(FRAME < -0.005, 0.0).abs()
    returns = read_returns(
        sparse_frame.assign(index_=100 * FRAME.iloc[:, 0]), "return", benchmark="index_", risk_free=0.02
    )
    assert {"benchmark_scale", "unpaid_cash"} <= {finding.code for finding in audit_data(returns) if finding.serious}


@pytest.mark.parametrize("row_count", [12, 300])
def test_audit_detects_outlier_large_enough_to_cause_cancellation(row_count):
    frame = make_returns_frame(row_count)
    frame.iloc[5, 1] = 1e30
    (outlier,) = (finding for finding in audit_data(read_returns(frame, "return")) if finding.code == "outliers")
    assert (outlier.serious, outlier.names) == (True, ("rule b",))


def test_benchmark_lagged_by_one_row_produces_warning():
    benchmark = make_noise_matrix(500, 1, seed=5)["s00"]
    frame = make_noise_matrix().add(benchmark, axis=0)
    aligned_warnings, lagged_warnings = (
        collect_warnings(pbo.run(frame, benchmark=benchmark.shift(lag, fill_value=0))) for lag in (0, 1)
    )
    assert aligned_warnings == []
    assert "a lag of one day" in lagged_warnings[0]
