import pytest

import pbo_core as pbo
from pbo_core.reporting.tables.result_tables import build_gates_table
from pbo_core.reporting.text.audit_history import describe_other_results, format_gate_value
from pbo_core.study.gates import GateLimit
from tests.matrices import TEXTBOOK_MATRIX, make_matrix_with_edge
from tests.storage.helpers import FIXTURE_DIRECTORY


def run_textbook_study(**limit):
    """Return a study whose PBO is 95%, with its gate evaluated."""
    study = pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean", median_rule="half", require={"pbo": limit})
    assert study.gates
    return study


@pytest.mark.parametrize(
    ("name", "value", "limit", "expected"),
    [
        ("worst_split_drawdown", 0.19504, {"max": 0.195}, "19.504%"),
        ("worst_split_drawdown", 0.19496, {"max": 0.195}, "19.5%"),
        ("worst_split_drawdown", 0.19496, {"max": 0.19498}, "19.496%"),
        ("mean_sharpe", 0.4996, {"min": 0.5}, "0.4996"),
        ("forecast_low", -0.001, {"min": 0}, "−0.001"),
        ("spa_p_value", 0.0502, {"max": 0.05}, "0.0502"),
    ],
)
def test_gate_value_is_not_rounded_across_its_limit(name, value, limit, expected):
    assert format_gate_value(name, value, GateLimit(**limit)) == expected


def test_gate_that_fails_within_its_limit_is_marked_inconclusive():
    assert build_gates_table(run_textbook_study(max=0.98)).rows[0][1:4] == (
        "97.5%",
        "at most 98%",
        "Failed (inconclusive)",
    )


def test_loosened_or_removed_limit_is_reported_after_saving(tmp_path):
    study = run_textbook_study(max=0.3)
    assert describe_other_results(study) == []
    assert not study.changed(require={"pbo": {"max": 0.6}}).passed
    pbo.save_study(study.changed(require={"pbo": {"max": 1}}), tmp_path / "loosened.study")
    loosened = pbo.open_study(tmp_path / "loosened.study")
    failures = "PBO failed the limit “at most 30%” at 97.5%, and “at most 60%” at 97.5%."

    assert describe_other_results(loosened) == [f"{failures} The limit is now “at most 100%”, and the value is 97.5%."]
    without_gates = loosened.with_spec(loosened.spec.with_changes(require={}))
    assert describe_other_results(without_gates) == [f"{failures} That criterion is no longer set."]


def test_other_verdict_is_reported_with_its_trial_count():
    study = pbo.run(make_matrix_with_edge().iloc[:400, 0] + 0.0012)
    assert study.verdict.profit == "unproven"
    assert describe_other_results(study.changed(n_trials=10**6)) == []
    hopeful = study.changed(n_trials=1)

    assert hopeful.verdict.profit == "profitable"
    assert describe_other_results(hopeful) == ["1 other run gave the verdict “profit unproven” (1,000,000 trials)."]


def test_other_verdict_names_only_the_settings_that_differ():
    study = pbo.run(make_matrix_with_edge(), n_blocks=10, noise_draws=99)
    assert study.verdict.selection == "reliable"

    assert describe_other_results(study.changed(search="adaptive")) == [
        "1 other run gave the verdict “selection reliable, profitable” (Search: Default)."
    ]


def test_released_limit_without_outcome_is_listed():
    study = pbo.open_study(FIXTURE_DIRECTORY / "format_2" / "walk_forward_gates.study")
    assert "Worst out-of-sample drawdown at most 12% (walk-forward)" in describe_other_results(study)[-1]
