import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.reporting.text.key_metrics import build_key_metrics
from pbo_core.study.gates import GATES, GateLimit
from tests import naive
from tests.matrices import TEXTBOOK_MATRIX, make_matrix_with_edge, make_noise_matrix


def evaluate_gate(data, name, settings=None, **limit):
    return pbo.run(data, require={name: limit}, **settings or {}).gates[0]


def test_passed_is_none_without_gates():
    assert pbo.run(make_matrix_with_edge()).to_dict()["gates"]["passed"] is None


@pytest.mark.parametrize("name", [name for name, gate in GATES.items() if not gate.metric])
def test_gate_evaluates_reported_value(name):
    results = pbo.run(make_noise_matrix()).to_dict()
    prefixed_values = {
        f"{section}_{key}": value for section in ("cpcv", "forecast") for key, value in results[section].items()
    }
    reported = {**results["cscv"], **results["significance"], **prefixed_values}[name]
    assert evaluate_gate(make_noise_matrix(), name, max=reported).passed
    assert not evaluate_gate(make_noise_matrix(), name, max=reported - 1e-3).passed
    assert not evaluate_gate(make_noise_matrix(), name, min=reported + 1e-3).passed


def test_method_selects_gate_splits():
    expected = pbo.cscv(make_noise_matrix(), n_blocks=4).test_score.mean()
    result = evaluate_gate(make_noise_matrix(), "mean_sharpe", {"method": "cscv", "n_blocks": 4}, min=0)
    assert result.value == pytest.approx(expected)
    assert GATES["mean_sharpe"].get_label("cscv") == "Mean out-of-sample Sharpe (CSCV, half the history)"


def test_cpcv_gates_and_tiles_measure_full_paths():
    limits = {"mean_sharpe": {"min": 0}, "mean_cagr": {"min": 0}, "worst_split_drawdown": {"max": 0.25}}
    study = pbo.run(make_noise_matrix(300, 8), require=limits, n_blocks=4, noise_draws=19)
    paths = study.cpcv.paths.T.to_numpy().tolist()
    sharpe, cagr = (np.mean([naive.compute_score(path, metric) for path in paths]) for metric in ("sharpe", "cagr"))
    drawdown = max(naive.compute_max_drawdown(path, "return") for path in paths)

    assert drawdown > study.cpcv.splits["max_drawdown"].max()
    assert [gate.value for gate in study.gates] == pytest.approx([sharpe, cagr, drawdown])
    assert [(metric.name, metric.value) for metric in build_key_metrics(study)[-2:]] == [
        ("CPCV paths' CAGR", format_percent(cagr)),
        ("CPCV paths' worst drawdown", format_percent(drawdown)),
    ]


@pytest.mark.parametrize("rule", ["best", "top"])
def test_walk_forward_gates_and_tiles_measure_joined_path(rule):
    limits = {"mean_sharpe": {"min": 0}, "mean_cagr": {"min": 0}, "worst_split_drawdown": {"max": 0.25}}
    settings = {"method": "walk_forward", "test_bars": 20, "n_blocks": 4, "noise_draws": 19, "rule": rule}
    study = pbo.run(make_noise_matrix(300, 8), require=limits, **settings)
    path = study.out_of_sample.tolist()
    cagr, drawdown = naive.compute_score(path, "cagr"), naive.compute_max_drawdown(path, "return")

    assert [gate.value for gate in study.gates] == pytest.approx([naive.compute_score(path, "sharpe"), cagr, drawdown])
    assert [(metric.name, metric.value) for metric in build_key_metrics(study)[-2:]] == [
        ("Walk-forward CAGR", format_percent(cagr)),
        ("Walk-forward maximum drawdown", format_percent(drawdown)),
    ]


def test_floating_point_error_does_not_violate_limit():
    assert GateLimit(max=0.3).describe_violation(1 - 0.7) is None


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("spa_p_value", "test needs 60"), ("mean_cagr", "capital"), ("worst_split_drawdown", "capital")],
)
def test_gate_fails_when_value_is_not_computable(name, expected_message):
    result = evaluate_gate(TEXTBOOK_MATRIX, name, max=1)
    assert (result.passed, result.value) == (False, None)
    assert expected_message in result.reason


def test_pbo_gate_fails_when_median_rule_could_fail_it():
    result = evaluate_gate(TEXTBOOK_MATRIX, "pbo", {"n_blocks": 6, "objective": "mean"}, max=0.96)
    assert (result.value, result.passed) == (0.95, False)
    assert "other way gives 100" in result.reason


def test_upper_limit_forecast_fails_minimum_gate():
    assert evaluate_gate(make_matrix_with_edge(), "forecast_low", min=0).passed
    result = evaluate_gate(make_matrix_with_edge(), "forecast_low", {"n_trials": 500}, min=0)
    assert (result.value > 0, result.passed) == (True, False)
    assert "upper limit" in result.reason
