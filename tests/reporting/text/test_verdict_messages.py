import pytest

import pbo_core as pbo
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.findings import collect_warnings
from pbo_core.reporting.text.verdict_messages import build_headline_metrics, build_verdict_messages
from tests.matrices import make_matrix_with_edge, make_noise_matrix


@pytest.mark.parametrize(
    ("options", "expected_basis"),
    [
        ({}, "cash (0%), as no benchmark was given"),
        ({"risk_free": 0.03}, "the risk-free rate (3% a year), as no benchmark was given"),
        ({"benchmark": "s00"}, "s00, after its beta (alpha)"),
        ({"benchmark": "s00", "basis": "active"}, "s00, day by day (active return)"),
        ({"benchmark": "s00", "basis": "absolute"}, "cash (0%), not the benchmark"),
    ],
)
def test_profit_message_and_forecast_caption_name_the_basis(options, expected_basis):
    study = pbo.run(make_matrix_with_edge(), n_blocks=4, noise_draws=19, **options)
    assert build_verdict_messages(study)[1].text.endswith(f"Measured against {expected_basis}.")
    assert build_headline_metrics(study)[1].caption.endswith(f"against {expected_basis}.")


def test_unproven_profit_message_states_required_history():
    study = pbo.run(make_noise_matrix(500, 20, seed=2, mean=0.001), n_blocks=8, noise_draws=19, n_trials=10**9)
    years = 500 / 252 * (1.644854 * study.forecast.standard_error / study.forecast.sharpe) ** 2
    expected = f"Proving a Sharpe of {study.forecast.sharpe:.2f} would take at least {round(years)} more years"
    assert study.verdict.profit == "unproven"
    assert expected in build_verdict_messages(study)[1].text


def test_decline_is_dated_in_profit_message_and_caution():
    frame = make_noise_matrix(1500, 5)
    frame.iloc[:500, 2] += 0.004
    study = pbo.run(frame, n_blocks=6, noise_draws=19)
    stability = study.stability
    assert f"declined around {stability.break_date}" in build_verdict_messages(study)[1].text
    assert f"Sharpe was {stability.sharpe_before:.2f} before {stability.break_date}" in collect_warnings(study)[0]


def test_concentrated_profit_is_a_caution():
    frame = make_noise_matrix(500, 5)
    frame.iloc[50::100, 2] += 0.3
    study = pbo.run(frame, n_blocks=4, noise_draws=19, kind="return")
    sharpe_text = f"{study.stability.sharpe_without_best_periods:.2f}".replace("-", "−")
    assert f"without its best 5 days, its Sharpe is {sharpe_text}." in collect_warnings(study)[0]


def test_p_value_near_threshold_is_marked_borderline():
    study = pbo.run(make_noise_matrix(500, 5).assign(edge=lambda frame: make_noise_matrix(500, 1, 9, 0.002)["s00"]))
    variants = (study.changed(n_blocks=4, noise_draws=19, n_trials=round(6 * 1.15**power)) for power in range(120))
    near = next(variant for variant in variants if variant.pick_p_value > 0.042)
    firm_message, near_message = (build_verdict_messages(variant)[1] for variant in (study, near))
    assert (firm_message.label, near_message.label) == ("Profitable", "Profitable (borderline)")
    assert "The p-value is close to the threshold of 0.05." in near_message.text


def test_backtest_beside_zeros_has_no_selection_answer():
    study = pbo.run(make_matrix_with_edge()[["s03"]].assign(flat=0.0), n_blocks=4, noise_draws=19)
    assert [message.label for message in build_verdict_messages(study)] == ["No answer", "Unproven"]
    assert [metric.value for metric in build_headline_metrics(study)] == ["Over 1,000,000", "No forecast"]


def test_report_states_only_the_assumptions_that_were_not_declared():
    study = pbo.run(make_matrix_with_edge(), n_blocks=4, noise_draws=19, sensitivity_blocks=4)
    assert "not chosen by an optimizer, and that only 20 trials were run." in render_report(study)
    assert "Assumed, not stated" not in render_report(study.changed(search="fixed", n_trials=20))
