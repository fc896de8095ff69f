import json

import numpy as np
import pytest

import pbo_core as pbo
from benchmarks.worlds import UNIT_SHARPE_MEAN
from pbo_core.cli import main
from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.rules import sample_forecast_splits
from tests import naive
from tests.diagnostics.helpers import QUICK_SETTINGS, compute_reference_sharpe
from tests.matrices import make_matrix_with_edge, make_noise_matrix
from tests.storage.helpers import FIXTURE_DIRECTORY, read_json

BASES = ["absolute", "alpha", "active"]
DAILY_RATE = 1.04 ** (1 / 252) - 1
BENCHMARK = make_noise_matrix(240, 1, seed=9, mean=0.001)["s00"].rename("index")
FRAME = make_noise_matrix(240, 8, seed=4, mean=0.001).add(np.outer(BENCHMARK, np.linspace(0, 1.5, 8)))


def compute_reference_basis_results(basis):
    excess, market = FRAME - DAILY_RATE, BENCHMARK - DAILY_RATE
    if basis == "alpha":
        return excess - np.outer(market, np.polyfit(market, excess, 1)[0])
    return excess if basis == "absolute" else FRAME.sub(BENCHMARK, axis=0)


def run_study(basis, **settings):
    return pbo.run(
        FRAME, benchmark=BENCHMARK, risk_free=0.04, basis=basis, n_blocks=6, label_horizon_bars=3, **settings
    )


@pytest.mark.parametrize("objective", ["sharpe", "cagr"])
@pytest.mark.parametrize("basis", BASES)
def test_forecast_matches_reference_implementation(basis, objective):
    study = run_study(basis, objective=objective)
    basis_results, matrix = compute_reference_basis_results(basis), FRAME.to_numpy().tolist()

    def select_winner(rows):
        return naive.select_winner(matrix, list(FRAME), rows, rows, objective, hurdle=DAILY_RATE)[0]

    estimate = np.mean(
        [
            compute_reference_sharpe(basis_results.iloc[test_rows, select_winner(train_rows)])
            for train_rows, test_rows in naive.iterate_splits(240, 6, 3, 3)
        ]
    )
    pick_results = basis_results.iloc[:, select_winner(range(240))]
    backtest = compute_reference_sharpe(pick_results)
    estimate = min(estimate, backtest)
    resamples = (pick_results.iloc[study.analysis.basis_resampler.draw_indices(draw)] for draw in range(1000))
    standard_error = np.std(list(map(compute_reference_sharpe, resamples)), ddof=1)
    low = estimate - 1.644854 * standard_error
    high = estimate + 1.644854 * np.hypot(standard_error, max(backtest - estimate, 0) / 2)
    forecast = study.forecast
    assert (forecast.backtest, forecast.adjusted, forecast.adjusted_low, forecast.adjusted_high) == pytest.approx(
        (backtest, estimate, low, high), abs=1e-5
    )
    assert study.pick.weights.to_dict() == {pick_results.name: 1}
    assert study.pick.returns.tolist() == FRAME[pick_results.name].tolist()


@pytest.mark.parametrize("basis", BASES)
def test_all_profit_statistics_use_pick_results_on_basis(basis):
    study = run_study(basis, objective="mean", turnover=FRAME * 0 + 0.5)
    reference_study = pbo.run(compute_reference_basis_results(basis), label_horizon_bars=3, kind="return")
    assert study.sharpe.candidate == study.haircuts.candidate == study.pick.name
    assert study.sharpe.sharpe == study.haircuts.sharpe == pytest.approx(study.forecast.backtest)
    assert study.sharpe.lucky_sharpe == pytest.approx(reference_study.sharpe.lucky_sharpe)
    assert study.superiority.spa_p_value == pytest.approx(reference_study.superiority.spa_p_value, abs=0.02)
    assert study.costs.test_sharpe[0] == pytest.approx(study.forecast.adjusted)


def test_pbo_and_noise_range_do_not_depend_on_basis():
    assert len({(study.cscv.pbo, study.noise.p_value) for study in map(run_study, BASES)}) == 1


def test_forecast_standard_error_approximates_inverse_square_root_of_years():
    forecast = pbo.run(make_matrix_with_edge(row_count=1008)).forecast
    assert forecast.standard_error == pytest.approx(0.5, rel=0.15)
    assert forecast.years_needed == pytest.approx((1.645 / forecast.sharpe) ** 2, rel=0.3)


def test_sampled_forecast_splits_include_their_complements():
    cscv = pbo.run(make_noise_matrix(180, 3), n_blocks=18).cscv
    test_masks = {tuple(mask) for mask in cscv.blocks.combinations.get_test_mask(sample_forecast_splits(cscv))}
    assert len(test_masks) == 12_870
    assert test_masks == {tuple(not is_test_block for is_test_block in mask) for mask in test_masks}


def test_forecast_is_unavailable_for_short_history_or_cash_like_pick():
    assert "test needs 60" in pbo.run(make_noise_matrix(59)).why_not("forecast")
    frame_with_cash = make_noise_matrix().assign(bills=1e-4 + 1e-6 * np.sin(np.arange(500)))
    assert "cash-like" in pbo.run(frame_with_cash).why_not("forecast")


def test_splits_won_by_cash_contribute_zero_to_forecast():
    frame = make_noise_matrix(400, 4, seed=1).assign(bills=1e-4 + 1e-6 * np.sin(np.arange(400)))
    study = pbo.run(frame, objective="cagr", n_blocks=8)
    splits = study.cscv.splits.assign(sharpe=study.cscv.test_metrics["sharpe"])
    assert (splits["winner"] == "bills").any()
    assert study.forecast.adjusted == pytest.approx(splits["sharpe"].where(splits["winner"] != "bills", 0).mean())


@pytest.mark.parametrize(
    ("backtest", "adjusted", "decay", "expected"),
    [
        pytest.param(1.5, 1, 0.25, (1, 0.5, 0.375, -0.140, 1.4375), id="two standard errors are halved"),
        pytest.param(1.5, 1, 0, (1, 0.5, 0.5, 0, 1.401), id="no decay"),
        pytest.param(1.5, 1, 1, (1, 0.5, 0, -0.5, 1.581), id="full decay"),
        pytest.param(1, 0, 0.25, (0, 0, 0, -0.5, 0.5), id="no edge"),
        pytest.param(1, 2, 0, (1, 0.5, 0.5, 0, 1.401), id="adjusted is capped at the backtest"),
        pytest.param(0.5, -1, 0.25, (-1, -0.5, -0.5, -1.207, 0), id="a loss does not decay"),
        pytest.param(-0.8, -1, 0.25, (-1, -0.8, -0.8, -1.339, -0.3), id="a loss stays below the backtest"),
        pytest.param(-0.5, -1, 0.25, (-1, -0.5, -0.5, -1.207, -0.080), id="a losing pick has a range below zero"),
    ],
)
def test_forecast_from_adjusted_applies_shrinkage_decay_and_range(backtest, adjusted, decay, expected):
    forecast = Forecast.from_adjusted(
        adjusted,
        backtest=backtest,
        standard_error=0.5,
        decay=decay,
        basis="absolute",
        upper_limit=False,
        history_years=4,
    )
    actual = forecast.adjusted, forecast.shrunk, forecast.sharpe, forecast.low, forecast.high
    assert actual == pytest.approx(expected, abs=1e-3)


def test_decay_changes_forecast_rules_gates_and_stop_line_but_not_verdict():
    study = pbo.run(make_matrix_with_edge(), require={"forecast_sharpe": {"min": 2}}, **QUICK_SETTINGS)
    default_sharpe = study.forecast.sharpe
    undecayed, decayed = study.changed(decay=0), study.changed(decay=0.8)
    assert default_sharpe == pytest.approx(0.75 * undecayed.forecast.sharpe)
    assert decayed.rules.loc["best", "forecast"] == pytest.approx(0.2 * undecayed.forecast.sharpe)
    assert (undecayed.passed, decayed.passed) == (True, False)
    assert decayed.outlook().bands["stop"].iloc[-1] < undecayed.outlook().bands["stop"].iloc[-1]
    assert (decayed.forecast.adjusted, decayed.verdict) == (undecayed.forecast.adjusted, undecayed.verdict)


def test_decay_in_flag_or_yaml_matches_python(tmp_path, capsys):
    data_path, spec_path = tmp_path / "returns.csv", tmp_path / "spec.yaml"
    make_matrix_with_edge(candidate_count=5).to_csv(data_path)
    spec_path.write_text("validation: {decay: 0.5}")
    expected = pbo.run(data_path, decay=0).forecast.sharpe / 2
    main(["run", str(data_path), "--decay", "0.5", "--json"])
    assert json.loads(capsys.readouterr().out)["forecast"]["sharpe"] == pytest.approx(expected)
    assert pbo.run(data_path, spec_path).forecast.sharpe == pytest.approx(expected)


@pytest.mark.parametrize("decay", [-0.1, 25])
def test_decay_outside_unit_interval_is_rejected(decay):
    with pytest.raises(pbo.InputError, match="`decay`"):
        pbo.run(FRAME, decay=decay)


def test_forecast_of_weak_decaying_edges_beats_zero_and_is_unbiased_at_top():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(200):
        true_sharpes = rng.normal(0.1, 0.25) + rng.normal(0, 0.15, 10)
        noise = 0.008 * rng.normal(size=(1260, 1)) + 0.006 * rng.normal(size=(1260, 10))
        study = pbo.run(noise + UNIT_SHARPE_MEAN * true_sharpes, kind="return", **QUICK_SETTINGS)
        forecast, future_sharpe = study.forecast, 0.7 * true_sharpes[study.pick.column_index]
        outcomes.append(
            (forecast.sharpe, forecast.adjusted, future_sharpe, forecast.low <= future_sharpe <= forecast.high)
        )
    forecasts, adjusted, future_sharpes, is_covered = np.transpose(sorted(outcomes))
    forecast_error, zero_error, adjusted_error = (
        np.sqrt(np.mean((estimates - future_sharpes) ** 2)) for estimates in (forecasts, 0, adjusted)
    )
    assert forecast_error < zero_error < adjusted_error
    top = slice(-30, None)
    assert abs(np.mean((forecasts - future_sharpes)[top])) < 0.15 < 0.4 < np.mean((adjusted - future_sharpes)[top])
    assert is_covered[top].mean() >= 0.85


def test_study_frozen_by_release_0_2_keeps_forecast_and_stop_line():
    path = FIXTURE_DIRECTORY / "format_2" / "frozen_stopped.study"
    stored, study = read_json(path.with_suffix(".json")), pbo.open_study(path).changed(decay=0.5)
    frozen = study.freeze()
    assert [frozen.sharpe, frozen.low, frozen.high] == [stored["frozen"][key] for key in ("sharpe", "low", "high")]
    assert frozen.stop == pytest.approx(stored["outlook"]["bands"]["stop"])
    assert study.check().stopped == stored["check"]["stopped"]
    assert study.forecast.adjusted == pytest.approx(frozen.sharpe)
    assert study.forecast.sharpe < frozen.sharpe / 2
