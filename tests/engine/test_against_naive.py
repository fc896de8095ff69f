"""Compare the engine with the reference implementation in tests/naive.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pbo_core as pbo
from pbo_core.config.settings import OBJECTIVES
from pbo_core.engine.blocks import BlockDesign, compute_block_edges
from tests import naive
from tests.matrices import make_noise_matrix

BENCHMARK_FREE_OBJECTIVES = [name for name in OBJECTIVES if name != "information_ratio"]
TIE_SETTINGS = st.fixed_dictionaries(
    {
        "selection_tie": st.sampled_from(["name", "first", "last"]),
        "rank_tie": st.sampled_from(["average", "min", "max"]),
    }
)


@st.composite
def draw_matrix_case(draw):
    """Return a (frame, unit, capital) tuple whose frame often has tied, constant or duplicate columns."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(48, 70)), draw(st.integers(2, 7))
    values = rng.integers(-2, 3, shape).astype(float) if draw(st.booleans()) else rng.normal(0, 1, shape)
    values *= rng.random(shape) < draw(st.sampled_from([1, 0.15]))
    values[0, :2] = 1, -1
    degenerate_columns = {
        "flat": np.zeros(shape[0]),
        "constant": np.full(shape[0], 0.3),
        "copy": values[:, 0],
        "scaled": 3 * values[:, 1],
    }
    values = np.column_stack(
        [
            values,
            *(
                degenerate_columns[name]
                for name in draw(st.lists(st.sampled_from(list(degenerate_columns)), max_size=3))
            ),
        ]
    )
    unit = draw(st.sampled_from(["return", "pnl"]))
    scale = 0.01 if unit == "return" else draw(st.sampled_from([1, 0.1, 1e-7, 1e6]))
    names = [str(name) for name in rng.permutation(list("aBcDeFgHiJ"))[: values.shape[1]]]
    return pd.DataFrame(values * scale, columns=names), unit, 50 * scale if unit == "pnl" else None


def assert_matches_reference(result, frame, splits, objective, tie_settings, **score_options):
    """Assert that `result` has the reference implementation's winners, ranks, scores, PBO and probability of loss."""
    matrix, names = frame.to_numpy().tolist(), list(frame.columns)
    expected = [
        naive.select_winner(matrix, names, train_rows, test_rows, objective, **tie_settings, **score_options)
        for train_rows, test_rows in splits
    ]
    winners, is_tied, train_scores, test_scores, ranks = zip(*expected, strict=True)
    table = result.splits
    assert table["winner"].tolist() == [names[column] for column in winners]
    assert table["rank"].tolist() == list(ranks)
    assert table["tied_winner"].tolist() == list(is_tied)
    assert table["train_score"].tolist() == pytest.approx(train_scores, rel=1e-8, abs=1e-13)
    assert table["test_score"].tolist() == pytest.approx(test_scores, rel=1e-8, abs=1e-13)
    assert result.pbo == naive.compute_pbo(ranks, len(names), result.settings.median_rule)
    assert result.prob_loss == np.mean(np.array(test_scores) < (objective == "profit_factor") * (1 - 1e-12))


@pytest.mark.parametrize("objective", BENCHMARK_FREE_OBJECTIVES)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    case=draw_matrix_case(),
    tie_settings=TIE_SETTINGS,
    median_rule=st.sampled_from(["strict", "half", "inclusive"]),
    design=st.sampled_from([(2, 1), (4, 2), (6, 3), (5, 2), (4, 1), (3, 2)]),
    horizon=st.integers(0, 2),
    embargo=st.sampled_from([0, 2, 3]),
    remainder=st.sampled_from(["spread", "last", "drop_first", "drop_last"]),
    rate=st.sampled_from([None, 0.05]),
)
def test_cscv_and_cpcv_match_reference_on_random_matrices(
    objective, case, tie_settings, median_rule, design, horizon, embargo, remainder, rate
):
    (frame, unit, capital), (block_count, k_test) = case, design
    returns = pbo.read_returns(frame, kind=unit, capital=capital, periods_per_year=12, risk_free=rate)
    design_settings = {
        "objective": objective,
        "label_horizon_bars": horizon,
        "embargo_pct": embargo,
        "remainder": remainder,
    }
    run_design, block_arguments = (
        (pbo.cscv, [block_count]) if block_count == 2 * k_test else (pbo.cpcv, [block_count, k_test])
    )
    result = run_design(returns, *block_arguments, median_rule=median_rule, **design_settings, **tie_settings)
    hurdle = ((1 + (rate or 0)) ** (1 / 12) - 1) * (capital or 1)
    splits = naive.iterate_splits(len(frame), block_count, k_test, horizon, embargo, remainder)
    assert_matches_reference(
        result, frame, splits, objective, tie_settings, unit=unit, periods_per_year=12, capital=capital, hurdle=hurdle
    )


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    case=draw_matrix_case(),
    tie_settings=TIE_SETTINGS,
    objective=st.sampled_from(BENCHMARK_FREE_OBJECTIVES),
    anchored=st.booleans(),
    horizon=st.integers(0, 3),
)
def test_walk_forward_matches_reference_on_random_matrices(case, tie_settings, objective, anchored, horizon):
    frame, unit, capital = case
    frame = frame.iloc[:48]
    read_options = {"kind": unit, "capital": capital, "periods_per_year": 12}
    design_settings = {"train_bars": 16, "test_bars": 8, "anchored": anchored, "label_horizon_bars": horizon}
    result = pbo.walk_forward(frame, objective=objective, **design_settings, **tie_settings, **read_options)
    splits = [
        (range(0 if anchored else start - 16, start - horizon), range(start, start + 8)) for start in range(16, 48, 8)
    ]
    assert_matches_reference(
        result, frame, splits, objective, tie_settings, unit=unit, periods_per_year=12, capital=capital
    )
    expected_path = [
        frame[name].iloc[row]
        for name, (_, test_rows) in zip(result.splits["winner"], splits, strict=True)
        for row in test_rows
    ]
    assert result.path.tolist() == expected_path
    assert result.metrics["sharpe"] == pytest.approx(naive.compute_score(expected_path, "sharpe", periods_per_year=12))


def test_information_ratio_equals_sharpe_of_active_returns():
    frame = make_noise_matrix(90, 7)
    result = pbo.cscv(frame, 6, objective="information_ratio", benchmark="s06", risk_free=0.05, label_horizon_bars=2)
    assert_matches_reference(
        result, frame.iloc[:, :6].sub(frame["s06"], axis=0), naive.iterate_splits(90, 6, 3, 2), "sharpe", {}
    )
    with pytest.raises(pbo.InputError, match="needs a benchmark"):
        pbo.cscv(frame, objective="information_ratio")


@pytest.mark.parametrize("selection_tie", ["name", "first", "last"])
@pytest.mark.parametrize("objective", ["mean", "sortino", "calmar"])
def test_ties_across_kernel_tiles_match_reference(objective, selection_tie):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        rng.integers(-1, 2, (8, 300)) * 0.1, columns=[f"n{number:03}" for number in rng.permutation(300)]
    )
    tie_settings = {"selection_tie": selection_tie}
    result = pbo.cscv(frame, 4, objective=objective, kind="pnl", **tie_settings)
    assert_matches_reference(result, frame, naive.iterate_splits(8, 4, 2), objective, tie_settings, unit="pnl")


def test_long_blocks_score_constant_columns_zero_and_tie_scaled_copies():
    noise = np.random.default_rng(0).normal(-0.001, 0.01, 200_000)
    frame = pd.DataFrame({"a": noise, "b": 0.0001, "c": 0.0003, "d": 3 * noise})
    splits = pbo.cscv(frame, 2, kind="return").splits
    assert splits[["winner", "train_score", "rank", "tied_winner"]].to_numpy().tolist() == [["b", 0, 3.5, True]] * 2


def test_callable_objective_ranks_like_equivalent_named_objective():
    frame = (make_noise_matrix(60, 9) * 100).round()
    expected = pbo.cscv(frame, 6, objective="mean", label_horizon_bars=2, kind="pnl")
    actual = pbo.cscv(
        frame * 0.1, 6, objective=lambda values: 10 * values.mean(axis=0), label_horizon_bars=2, kind="pnl"
    )
    pd.testing.assert_frame_equal(actual.splits, expected.splits)


@pytest.mark.parametrize(
    ("block_count", "k_test", "horizon", "embargo"), [(4, 2, 3, 1), (5, 4, 3, 0), (6, 3, 2, 1), (5, 3, 1, 2)]
)
def test_has_min_train_rows_agrees_with_enumerated_splits(block_count, k_test, horizon, embargo):
    row_count = 5 * block_count + 2
    blocks = BlockDesign(
        row_count, compute_block_edges(pd.RangeIndex(row_count), block_count, "spread", None), k_test, horizon, embargo
    )
    min_train_rows = int(blocks.split_layout.count_rows("train").min())
    assert blocks.has_min_train_rows(min_train_rows)
    assert not blocks.has_min_train_rows(min_train_rows + 1)
