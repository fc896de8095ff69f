"""The detection of adaptive searches, and the verdicts, gates and audit log entries that follow from it."""

from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks.adaptive_worlds import OPTIMIZERS, SearchWorld, search_randomly
from pbo_core.diagnostics.significance import search as search_module
from pbo_core.diagnostics.significance.grids import is_grid
from pbo_core.diagnostics.significance.search import ADAPTIVE_SEARCH_MESSAGE, compute_correlations
from pbo_core.study.gates import GATES
from tests.io.platform_exports import make_freqtrade_hyperopt, make_freqtrade_json
from tests.io.platforms.test_platforms import TRADE_LISTS
from tests.matrices import TREND_DEMO_YAML, make_matrix_with_edge, make_noise_matrix, make_price_frame

FAST_SETTINGS = {"kind": "return", "n_blocks": 8, "noise_draws": 19}


@cache
def simulate_trials(optimizer="genetic", seed=0, trial_count=300, **options):
    world = SearchWorld(OPTIMIZERS.get(optimizer, search_randomly), trial_count=trial_count, **options)
    return world(np.random.default_rng(seed), 500).data


def run_study(values, **settings):
    return pbo.run(values, **FAST_SETTINGS | settings)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimizer_on_random_walk_is_not_profitable_and_forecasts_near_zero(optimizer):
    studies = [run_study(simulate_trials(optimizer, seed)) for seed in range(6)]

    assert sum(study.changed(search="fixed").verdict.profit == "profitable" for study in studies) >= 2
    assert {study.verdict.profit for study in studies} == {"unproven"}
    assert "reliable" not in {study.verdict.selection for study in studies}
    assert np.mean([study.forecast.backtest for study in studies]) > 1.5
    assert abs(np.median([study.forecast.sharpe for study in studies])) < 0.1


def test_random_search_is_inferred_fixed():
    assert {run_study(simulate_trials("random", seed)).search.kind for seed in range(10)} == {"fixed"}


def test_inference_ignores_rule_and_column_order():
    values = simulate_trials()
    expected = run_study(values).search

    actual = run_study(values[:, ::-1], rule="top").search

    assert (expected.kind, expected.source) == (actual.kind, actual.source) == ("adaptive", "inferred")
    assert (actual.crowding_gap, actual.crowding_z) == pytest.approx((expected.crowding_gap, expected.crowding_z))


@pytest.mark.parametrize(
    ("optimizer", "strategy", "contrast_name"),
    [("hill climbing", "linear", "isolation"), ("genetic", "rules", "cluster")],
)
def test_crowding_statistics_match_dense_formulas(optimizer, strategy, contrast_name):
    values = simulate_trials(optimizer, 3, trial_count=100, strategy=strategy)
    correlations, sharpes = np.corrcoef(values.T), values.mean(axis=0) / values.std(axis=0, ddof=1)
    weights, cluster_weights = (correlations**2).sum(axis=0) ** -2, (correlations.clip(0) ** 3).sum(axis=0)
    contrast = {
        "isolation": 1 / 100 - weights / weights.sum(),
        "cluster": cluster_weights / cluster_weights.sum() - 1 / 100,
    }[contrast_name]

    search = run_study(values).search

    assert search.crowding_gap == pytest.approx(contrast @ sharpes / sharpes.std())
    expected_z = contrast @ sharpes * np.sqrt(500 / (contrast @ correlations @ contrast))
    assert 0.9 * expected_z < search.crowding_z <= expected_z + 1e-9


def test_cluster_contrast_detects_rule_search_that_isolation_contrast_misses(monkeypatch):
    values = simulate_trials("genetic", 3, trial_count=100, strategy="rules")
    assert run_study(values).search.kind == "adaptive"

    monkeypatch.setattr(search_module, "MIN_CLUSTER_GAP", np.inf)
    assert run_study(values).search.kind == "fixed"


@pytest.mark.parametrize("basis_name", ["absolute", "alpha", "active"])
def test_correlations_in_row_chunks_match_corrcoef_on_basis(basis_name, monkeypatch):
    monkeypatch.setattr(search_module, "_MAX_CHUNK_CELLS", 200)
    frame = make_noise_matrix(300, 8, mean=0.001)
    frame = frame.add(frame["s00"], axis=0).assign(rate=np.linspace(0, 4e-4, 300))
    basis = pbo.run(frame, benchmark="s00", risk_free="rate", basis=basis_name).analysis.basis
    columns, references = np.arange(7), np.array([5, 2])

    expected = np.corrcoef(basis.get_results(columns).T)[references]

    assert compute_correlations(basis, columns, references) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (pd.MultiIndex.from_product([range(10), range(5, 35)], names=["a", "b"]), ("fixed", "grid")),
        (pd.MultiIndex.from_product([range(10), range(1, 31)], names=["gen", "individual"]), ("adaptive", "inferred")),
        ([f"generation={index // 30}, individual={index % 30}" for index in range(300)], ("adaptive", "inferred")),
        (pd.MultiIndex.from_product([range(7), range(5, 48)], names=["a", "b"]).delete(60), ("adaptive", "inferred")),
        ([f"trial={number}" for number in range(300)], ("adaptive", "inferred")),
    ],
    ids=["full grid", "counter levels", "counter names", "skipped level", "trial numbers"],
)
def test_only_grid_of_parameters_overrides_inference(columns, expected):
    search = run_study(pd.DataFrame(simulate_trials(), columns=columns)).search

    assert (search.kind, search.source) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param(list(combinations((5, 10, 20, 30, 50, 100), 2)), True, id="fast < slow"),
        pytest.param(list(product((5, 10), ("ema", "sma", None), (False, True))), True, id="text and missing levels"),
        pytest.param(range(2, 122, 2), True, id="linear sweep"),
        pytest.param([1, 2, 3, 5, 8, 13, 21], True, id="rounded geometric sweep"),
        pytest.param([-0.2, -0.1, 0, 0.1], True, id="sweep through zero"),
        pytest.param([0, 1, 2, 4, 5, 6], False, id="trial numbers with one missing"),
        pytest.param([10, 20, 25, 30, 35, 40, 50], False, id="refined sweep"),
        pytest.param([10, 20, 20, 30], False, id="repeated level"),
        pytest.param(["ema", "sma", "wma"], False, id="one text parameter"),
        pytest.param([(5, 10)] * 3, False, id="constant parameters"),
        pytest.param([*product((5, 10), repeat=2), (5, 5)], False, id="repeated combination"),
        pytest.param(np.random.default_rng(0).random((30, 2)), False, id="continuous parameters"),
        pytest.param(
            list({*product(range(10, 60, 10), repeat=2), *product((27, 30, 33), repeat=2)}), False, id="refined grid"
        ),
    ],
)
def test_is_grid_accepts_constrained_grids_and_regular_sweeps_only(rows, expected):
    assert is_grid(pd.DataFrame(rows)) is expected


def test_sweep_is_fixed():
    search = pbo.run(make_price_frame(), TREND_DEMO_YAML.replace("{ sweep: [60, 120] }", "60")).search

    assert (search.kind, search.source) == ("fixed", "grid")


def test_hyperopt_file_is_adaptive_after_study_file_round_trip(tmp_path):
    pbo.save_study(pbo.run(make_freqtrade_hyperopt(TRADE_LISTS)), tmp_path / "a.study")

    search = pbo.open_study(tmp_path / "a.study").search

    assert (search.kind, search.source, search.optimizer) == ("adaptive", "platform", "freqtrade hyperopt")
    assert pbo.run(make_freqtrade_json(dict(zip("ab", TRADE_LISTS, strict=False)))).search.source == "inferred"


def test_adaptive_search_fails_gates_on_leaked_figures():
    limits = {name: {"min": 0} if gate.unit in ("share", "p_value") else {"min": -99} for name, gate in GATES.items()}
    study = run_study(simulate_trials(), require=limits, search="adaptive")

    assert {gate.name for gate in study.gates if gate.passed} == {"forecast_sharpe", "forecast_low"}
    assert {gate.reason for gate in study.gates if not gate.passed} == {ADAPTIVE_SEARCH_MESSAGE}
    assert study.changed(search="fixed").passed


def test_adaptive_search_adjusts_every_rule_and_gives_no_gap_interval():
    study = run_study(simulate_trials())
    fixed_rules, rules = (variant.rules.drop("plateau") for variant in (study.changed(search="fixed"), study))

    assert (rules["forecast"] < fixed_rules["forecast"]).all()
    assert (rules["gap_low"].count(), fixed_rules["gap_low"].count()) == (0, 2)
    assert {study.changed(rule=rule).verdict.profit for rule in ("top", "all")} == {"unproven"}


def test_adaptive_search_with_strong_edge_is_profitable_but_not_reliable():
    study = run_study(simulate_trials(edge_sharpe=5))

    assert (study.verdict.profit_reason, study.verdict.selection_reason) == ("posterior_above_zero", "adaptive")
    assert 2 < study.forecast.adjusted <= study.posterior.sharpe < study.forecast.backtest


def test_posterior_does_not_mistake_costs_for_edge():
    studies = [run_study(simulate_trials(seed=seed, cost_bps=8), search="adaptive") for seed in range(8)]

    assert max(study.posterior.probability for study in studies) < 0.9
    assert np.mean([study.posterior.sharpe for study in studies]) < 0.1


def test_overriding_detected_kind_is_new_design_and_confirming_it_is_not():
    study = run_study(simulate_trials())
    confirmed, overridden = study.changed(search="adaptive"), study.changed(search="fixed")

    kinds = [variant.to_dict()["search"]["kind"] for variant in (study, confirmed, overridden)]

    assert kinds == ["adaptive", "adaptive", "fixed"]
    assert [entry.design.get("search") for entry in study.ledger.entries] == [None, "fixed"]
    assert (overridden.search.source, overridden.search.detected_kind) == ("declared", "adaptive")


def test_next_round_inherits_adaptive_but_not_declared_fixed():
    after_adaptive = pbo.run(make_noise_matrix(), round_of=run_study(simulate_trials()))
    after_fixed = pbo.run(simulate_trials(), round_of=run_study(make_noise_matrix(), search="fixed"))

    assert after_adaptive.search.kind == after_fixed.search.kind == "adaptive"


@pytest.mark.parametrize("other_columns", [["zero"], ["zero", "fee"], ["zero", "duplicate"]])
def test_single_backtest_beside_inactive_columns_gets_no_answer(other_columns):
    backtest = make_matrix_with_edge()["s03"]
    frame = pd.DataFrame({"backtest": backtest, "zero": 0.0, "fee": 0.0, "duplicate": backtest})
    frame["fee"] -= 1e-4

    study = run_study(frame[["backtest", *other_columns]], require={"prob_loss": {"max": 0.3}})

    assert (study.verdict.selection, study.verdict.profit) == ("unproven", "unproven")
    assert study.verdict.selection_reason == study.verdict.profit_reason == "single_candidate"
    assert study.forecast is None
    assert not study.passed


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("fixed_search", "no_missing_trials")),
        ({"search": "fixed"}, ("no_missing_trials",)),
        ({"search": "fixed", "n_trials": 20}, ()),
    ],
)
def test_good_verdict_lists_unstated_assumptions(settings, expected):
    assert run_study(make_matrix_with_edge(), **settings).verdict.assumptions == expected
    assert run_study(make_noise_matrix(), **settings).verdict.assumptions == ()


@pytest.mark.parametrize(("p_value", "expected"), [(0.001, []), (0.045, [0.045]), (0.055, [0.055]), (0.2, [])])
def test_p_value_near_significance_level_is_borderline(p_value, expected):
    analysis = run_study(make_matrix_with_edge(), noise_draws=199).analysis
    analysis.store_value(type(analysis).pick_p_value, p_value)

    assert [result.value for result in analysis.verdict.borderline_results] == expected


def test_p_value_that_cannot_change_answer_is_not_borderline():
    analysis = run_study(simulate_trials()).analysis
    analysis.store_value(type(analysis).pick_p_value, 0.045)

    assert analysis.verdict.borderline_results == ()
