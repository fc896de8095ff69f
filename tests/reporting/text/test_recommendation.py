from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.text.findings import describe_pick, summarize_audit_log
from pbo_core.reporting.text.formatting import format_number, format_percent
from pbo_core.reporting.text.recommendation import build_recommendation, describe_stop_rule
from tests import naive
from tests.market_data import make_market_frame
from tests.matrices import TEXTBOOK_MATRIX, make_noise_matrix

FAST_SETTINGS = {"n_blocks": 6, "noise_draws": 19}
STATED_FACTS = {"search": "fixed", "n_trials": 8}
SWEEP_SPEC = """\
strategy:
  indicators:
    - { id: fast, kind: EMA, period: { sweep: [2, 4, 6, 8] } }
    - { id: slow, kind: EMA, period: { sweep: [20, 40] } }
  rules:
    entry: { type: above, left: fast, right: slow }
    exit: { type: below, left: fast, right: slow }
  side: long_short
  cost_bps: 1
"""


def run_profitable_study(**keywords):
    frame = make_noise_matrix(750, 8)
    frame["s00"] += 0.003
    return pbo.run(frame, **FAST_SETTINGS, **keywords)


def format_recommendation(study):
    """Return the heading and the reasons, without the sentence on the forecast."""
    heading, lines, _ = build_recommendation(study)
    return " ".join([heading, *lines]).removeprefix("Recommendation: ").partition(" The forecast Sharpe")[0]


def test_declared_costs_do_not_remove_costs_condition():
    study = run_profitable_study(cost_assumptions="None: gross of all costs", **STATED_FACTS)
    assert format_recommendation(study).endswith(
        "Before approving: check the declared costs, and confirm that the returns are net of costs."
    )


def test_sweep_that_charged_costs_is_supported_without_conditions():
    drift = np.repeat(np.tile([0.0025, -0.0025], 5), 250)
    price_returns = drift + np.random.default_rng(0).normal(0, 0.01, len(drift))
    prices = pd.DataFrame({"close": 100 * np.cumprod(1 + price_returns)}, pd.bdate_range("2015", periods=len(drift)))
    study = pbo.run(prices, SWEEP_SPEC, **FAST_SETTINGS, **STATED_FACTS)
    assert format_recommendation(study).startswith("the evidence supports approval.")


@pytest.mark.parametrize(("n_trials", "sharpe_prefix", "loss_prefix"), [(8, "", ""), (20, "at most ", "at least ")])
def test_recommendation_states_forecast_and_loss_probability(n_trials, sharpe_prefix, loss_prefix):
    study = run_profitable_study(search="fixed", n_trials=n_trials)
    assert build_recommendation(study)[1][0].endswith(
        f"The forecast Sharpe is {sharpe_prefix}{format_number(study.forecast.sharpe)}, and the probability of a "
        f"losing year is {loss_prefix}{format_percent(study.outlook().chance_of_loss, 0)}."
    )


@pytest.mark.parametrize(
    ("n_trials", "expected_heading"), [(50, "approve only with conditions."), (500, "do not approve on this evidence.")]
)
def test_forecast_near_zero_is_not_approved(n_trials, expected_heading):
    frame = pd.read_csv(Path(__file__).parents[3] / "sample_data" / "planted_edge.csv", index_col=0, parse_dates=True)
    study = pbo.run(frame[["variant_17"]], n_trials=n_trials)
    assert study.verdict.profit == "profitable"
    assert format_recommendation(study).startswith(expected_heading)


def test_passed_limit_that_walk_forward_violates_adds_condition():
    study = run_profitable_study(require={"mean_cagr": {"min": 0}}, **STATED_FACTS)
    cagr = naive.compute_score(study.out_of_sample.tolist(), "cagr")
    assert "walk-forward" not in format_recommendation(study)

    midpoint = round((cagr + study.gates[0].value) / 2, 3)
    bound, bound_label = ("min", "at least") if cagr < midpoint else ("max", "at most")
    study = study.changed(require={"mean_cagr": {bound: midpoint}})

    assert study.passed
    assert (
        f"accept that the walk-forward result fails “CAGR {bound_label} {format_percent(midpoint)}” at "
        f"{format_percent(cagr)};"
    ) in format_recommendation(study)


def test_audit_log_summary_states_its_scope():
    assert summarize_audit_log(run_profitable_study()).endswith("only, and not separate runs on the same data.")


def test_unstated_facts_add_conditions():
    assert format_recommendation(run_profitable_study()) == (
        "approve only with conditions. The tests support a profit. Before approving: confirm that no optimizer chose "
        "the trials; confirm that the search had only 8 trials; confirm that the returns are net of costs."
    )


def test_loosened_limit_makes_approval_conditional():
    study = run_profitable_study(require={"mean_sharpe": {"min": 99}}, **STATED_FACTS)
    assert format_recommendation(study) == "do not approve. 1 acceptance criterion failed."
    assert format_recommendation(study.changed(require={"mean_sharpe": {"min": 0}})).endswith(
        "net of costs; review the other results in the audit log."
    )


def test_live_stop_overrides_profitable_verdict():
    study = run_profitable_study(**STATED_FACTS)
    study.freeze()
    dates = pd.bdate_range(study.returns.index[-1], periods=61)[1:]
    study.check(pd.Series(np.random.default_rng(0).normal(-0.01, 0.01, 60), dates), keep=True, kind="return")
    assert format_recommendation(study) == "do not approve. The live results of the frozen strategy reached a stop."


def test_passed_gates_do_not_approve_unproven_profit():
    study = pbo.run(make_noise_matrix()["s00"], n_trials=50, require={"deflated_sharpe": {"min": 0}})
    assert study.passed
    assert format_recommendation(study).startswith("do not approve on this evidence.")


def test_overfit_selection_is_rejected():
    study = pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean")
    assert format_recommendation(study) == "do not approve. The selection is overfit and a profit is unproven."


@pytest.mark.parametrize("is_frozen", [False, True])
def test_stop_rule_states_frozen_line_or_else_provisional_line(is_frozen):
    study = run_profitable_study()
    levels = [format_percent(study.outlook().bands["stop"][row]) for row in (63, 126, 252)]
    if is_frozen:
        study.freeze(max_drawdown=0.2)
        study = study.changed(decay=0.9)

    text = describe_stop_rule(study)

    assert "{} after 3 months, {} after 6 months and {} after 12 months".format(*levels) in text
    assert ("Also stop at a drawdown of 20%." in text, "provisional" in text) == (is_frozen, not is_frozen)


def test_pooled_strategy_names_its_markets():
    study = pbo.run(make_market_frame(), market_parameter="asset")
    assert ", traded on 4 markets (AAA, BBB, CCC and DDD)." in describe_pick(study)
