from itertools import product

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.config.settings import RULES
from pbo_core.diagnostics.decision import blends
from pbo_core.diagnostics.decision.rules import SelectionRule
from pbo_core.reporting.text.decision import describe_rule_comparison
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from tests import naive
from tests.diagnostics.helpers import compute_reference_sharpe
from tests.matrices import make_matrix_with_edge, make_noise_matrix

FAST_PERIODS, SLOW_PERIODS = (5, 10, 40), (50, 60, 200)
# The last combination is omitted, so that the grid is incomplete.
GRID = list(product(FAST_PERIODS, SLOW_PERIODS, ("long", "both")))[:-1]
BENCHMARK = make_noise_matrix(240, 1, seed=9, mean=0.001)["s00"].rename("index")
FRAME = make_noise_matrix(240, len(GRID), seed=2, mean=0.0005).add(0.5 * BENCHMARK, axis=0)
FRAME.columns = pd.MultiIndex.from_tuples(GRID, names=["fast", "slow", "side"])
SETTINGS = {"n_blocks": 6, "label_horizon_bars": 3, "cscv_embargo_pct": 1, "top_n": 3, "noise_draws": 19}


def find_neighborhood(column):
    """Return `column` and the columns with the same side that are one grid step from it."""
    fast, slow, side = GRID[column]

    def count_grid_steps(other_fast, other_slow):
        fast_steps = abs(FAST_PERIODS.index(fast) - FAST_PERIODS.index(other_fast))
        return fast_steps + abs(SLOW_PERIODS.index(slow) - SLOW_PERIODS.index(other_slow))

    return [
        other_column
        for other_column, (*other_periods, other_side) in enumerate(GRID)
        if other_side == side and count_grid_steps(*other_periods) <= 1
    ]


def select_reference_columns(rule, rows, objective):
    columns = range(len(GRID))
    scores = np.array([naive.compute_score(FRAME.iloc[list(rows), column].tolist(), objective) for column in columns])
    if rule == "plateau":
        scores = np.array([scores[find_neighborhood(column)].mean() for column in columns])
    return np.argsort(-scores)[: {"top": 3, "all": len(GRID)}.get(rule, 1)]


@pytest.mark.parametrize(
    ("objective", "benchmark"), [("sharpe", None), ("calmar", BENCHMARK)], ids=["absolute", "alpha"]
)
@pytest.mark.parametrize("rule", RULES)
def test_selection_rule_matches_reference_implementation(rule, objective, benchmark):
    study = pbo.run(FRAME, rule=rule, objective=objective, benchmark=benchmark, **SETTINGS)
    market_component = 0 if benchmark is None else np.outer(BENCHMARK, np.polyfit(BENCHMARK, FRAME, 1)[0])
    basis_results = FRAME.to_numpy() - market_component

    def compute_test_results(train_rows, test_rows):
        return basis_results[list(test_rows)][:, select_reference_columns(rule, train_rows, objective)].mean(axis=1)

    expected_adjusted = np.mean(
        [compute_reference_sharpe(compute_test_results(*split)) for split in naive.iterate_splits(240, 6, 3, 3, 1)]
    )
    expected_backtest = compute_reference_sharpe(compute_test_results(range(240), range(240)))
    walk_forward_results = np.concatenate(
        [compute_test_results(range(start - 72, start - 3), range(start, start + 24)) for start in range(72, 240, 24)]
    )
    row, columns = study.rules.loc[rule], select_reference_columns(rule, range(240), objective)
    assert (study.forecast.adjusted, row["backtest"], row["walk_forward"]) == pytest.approx(
        (min(expected_adjusted, expected_backtest), expected_backtest, compute_reference_sharpe(walk_forward_results))
    )
    assert row["gap"] == pytest.approx(row["walk_forward"] - study.rules.loc["best", "walk_forward"])
    assert (study.forecast.sharpe, study.forecast.low, study.forecast.high) == tuple(row[["forecast", "low", "high"]])
    assert study.pick.weights.to_dict() == {study.returns.names[column]: 1 / len(columns) for column in columns}
    assert study.pick.returns.to_numpy() == pytest.approx(FRAME.iloc[:, columns].mean(axis=1).to_numpy())
    assert study.rules.equals(pbo.run(FRAME, objective=objective, benchmark=benchmark, **SETTINGS).rules)


def test_top_rule_sharpes_match_each_blend_when_blocks_span_several_chunks(monkeypatch):
    monkeypatch.setattr(blends, "_MAX_CHUNK_CELLS", 1)
    frame = make_noise_matrix(331, 700).assign(cash=0.001)
    study = pbo.run(frame, n_blocks=6, top_n=700)
    rule, layout = SelectionRule("top", study.returns, study.settings), study.cscv.split_layout
    # A cash-like member holds its weight and earns nothing on the basis.
    results = frame.assign(cash=0.0).to_numpy()
    expected = [
        compute_reference_sharpe(results[layout.get_row_indices("test", split)][:, mask].mean(axis=1))
        for split, mask in enumerate(rule.select_candidates(study.cscv, np.arange(20)))
    ]
    assert rule.compute_out_of_sample_sharpes(study.cscv, study.analysis.basis) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("rule", RULES)
def test_selection_does_not_depend_on_test_or_purged_rows(rule):
    def select_candidates(frame, split):
        study = pbo.run(frame, **SETTINGS)
        selection_rule = SelectionRule(rule, study.returns, study.settings)
        return selection_rule.select_candidates(study.cscv, np.array([split])).tolist()

    for split, (train_rows, _) in list(enumerate(naive.iterate_splits(240, 6, 3, 3, 1)))[::3]:
        perturbed_frame = FRAME.copy()
        perturbed_frame.iloc[np.setdiff1d(range(240), train_rows), split % len(GRID)] += 0.05
        assert select_candidates(perturbed_frame, split) == select_candidates(FRAME, split)


def test_changing_rule_preserves_pbo_and_noise_range_and_is_logged():
    study = pbo.run(FRAME, **SETTINGS)
    variants = (study.changed(rule=rule) for rule in RULES)
    assert len({(variant.cscv.pbo, variant.noise.p_value) for variant in variants}) == 1
    assert [entry.design.get("rule") for entry in study.ledger.entries] == [None, "plateau", "top", "all"]


@pytest.mark.parametrize(
    ("selection_tie", "expected"), [("name", ["a", "s03"]), ("first", ["s03", "z"]), ("last", ["s03", "m"])]
)
def test_top_rule_breaks_tie_at_cutoff_by_selection_tie(selection_tie, expected):
    frame = make_matrix_with_edge(candidate_count=4)
    frame = frame.assign(**dict.fromkeys("zam", frame["s00"] + 0.002))
    assert set(pbo.run(frame, rule="top", selection_tie=selection_tie).pick.weights.index) == set(expected)


def test_inapplicable_rule_raises_if_selected_and_otherwise_lists_reason():
    with pytest.raises(pbo.InputError, match="needs the candidates' parameters"):
        pbo.run(make_noise_matrix(), rule="plateau")
    with pytest.raises(pbo.InputError, match="only 20 candidates"):
        pbo.run(make_noise_matrix(), rule="top", top_n=21)
    frame_without_grid = make_noise_matrix(200, 3).set_axis(["a=1, b=7", "a=2, b=9", "a=3, b=8"], axis=1)
    assert "needs a grid" in pbo.run(frame_without_grid).rules.loc["plateau", "why_not"]


def test_blend_is_offsetting_for_opposite_positions_but_not_for_uncorrelated_ones():
    long_frame = make_noise_matrix(500, 10).add(make_noise_matrix(500, 1, seed=7)["s00"], axis=0)
    costs = 1e-4 * (make_noise_matrix(500, 20, seed=1) > 0.01).to_numpy()
    study = pbo.run(long_frame.join(-long_frame.add_prefix("short ")) - costs, rule="all", n_blocks=8)
    assert (study.forecast, study.verdict.profit) == (None, "unproven")
    assert "cancel and leave only their costs" in build_verdict_messages(study)[1].text
    assert study.rules["forecast"].isna().tolist() == [False, True, False, True]
    assert not pbo.run(make_noise_matrix(100, 20_000), rule="all").pick.is_offsetting


def test_blend_is_profitable_only_with_positive_range_and_no_missing_trials():
    study = pbo.run(make_noise_matrix(mean=0.0004), rule="all", n_blocks=8)
    assert (study.verdict.profit, study.changed(rule="best").verdict.profit) == ("profitable", "unproven")
    assert study.changed(n_trials=40).verdict.profit_reason == "trials_missing"
    assert pbo.run(make_noise_matrix(), rule="all").verdict.profit_reason == "range_includes_zero"
    assert (study.pick_p_value, study.sharpe, study.haircuts) == (None, None, None)


def test_rule_comparison_reports_only_significant_paired_differences():
    def describe_comparison(frame, **settings):
        return describe_rule_comparison(pbo.run(frame, n_blocks=4, **settings))

    descriptions = [describe_comparison(make_noise_matrix(seed=seed)) for seed in range(20)]
    assert descriptions.count("No selection method is significantly different from “best”") >= 17
    single_edge_frame = make_matrix_with_edge(row_count=1000) + np.eye(20)[3] * 0.004
    assert (
        describe_comparison(single_edge_frame, top_n=10)
        == "In walk-forward, the methods “top” and “all” trailed “best”"
    )
    equal_edge_frame = make_noise_matrix(1000, mean=0.002)
    assert describe_comparison(equal_edge_frame).endswith("“all” beat “best”")
    assert "upper limits" in describe_comparison(equal_edge_frame, n_trials=900)
