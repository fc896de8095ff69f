"""Compare the engine with independently computed values and with analytical properties."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from tests.matrices import TEXTBOOK_MATRIX, make_deterministic_matrix, make_noise_matrix

OBJECTIVES = ("sharpe", "mean", "sortino", "cagr", "calmar", "profit_factor")


def run_textbook_cscv(scale=1, **settings):
    return pbo.cscv(TEXTBOOK_MATRIX * scale, n_blocks=6, objective="mean", **settings)


def test_cscv_on_textbook_matrix_gives_known_statistics():
    result = run_textbook_cscv()
    assert pbo.read_returns(TEXTBOOK_MATRIX).unit == "pnl"
    assert (result.n_splits, result.median_counts, result.pbo, result.prob_loss) == (20, (19, 1), 0.95, 0.4)
    assert result.win_counts.tolist() == [8, 1, 9, 2]
    assert result.slope == pytest.approx(-2303 / 2417)


@pytest.mark.parametrize(
    ("tie_settings", "expected"),
    [
        ({"median_rule": "half"}, 0.975),
        ({"median_rule": "inclusive"}, 1),
        ({"selection_tie": "last"}, 0.9),
        ({"rank_tie": "min"}, 1),
    ],
)
def test_cscv_with_other_tie_rules_gives_known_pbo(tie_settings, expected):
    assert run_textbook_cscv(**tie_settings).pbo == expected


@pytest.mark.parametrize("scale", [1, 0.1, 0.01, 1e6])
def test_cscv_ranks_are_invariant_to_scale(scale):
    assert run_textbook_cscv(scale).splits["rank"].sum() == 23.5
    assert run_textbook_cscv(scale).prob_loss == 0.4


@pytest.mark.parametrize(
    ("train_blocks", "winner", "test_mean", "relative_rank"),
    [
        ((1, 2, 3), "A", -4 / 3, 0.2),
        ((1, 3, 5), "D", 1 / 3, 0.2),
        ((1, 3, 6), "C", 5 / 3, 0.5),
        ((2, 4, 6), "C", 4 / 3, 0.4),
        ((4, 5, 6), "C", 1, 0.2),
    ],
)
def test_textbook_split_has_known_winner_score_and_rank(train_blocks, winner, test_mean, relative_rank):
    splits = run_textbook_cscv().splits
    split = splits[splits["test_blocks"] == tuple(block for block in range(1, 7) if block not in train_blocks)].iloc[0]
    assert (split["winner"], split["relative_rank"]) == (winner, relative_rank)
    assert split["test_score"] == pytest.approx(test_mean)
    assert split["logit"] == pytest.approx(np.log(relative_rank / (1 - relative_rank)))


@pytest.mark.parametrize(
    ("gap_settings", "expected"),
    [({}, [43, 48, 43, 48, 35, 42]), ({"label_horizon_bars": 5, "embargo_pct": 2}, [44, 41, 44, 41, 39, 45])],
)
def test_cscv_on_deterministic_matrix_gives_known_counts_for_each_objective(gap_settings, expected):
    assert [
        pbo.cscv(make_deterministic_matrix(), 8, objective=name, **gap_settings).median_counts[0] for name in OBJECTIVES
    ] == expected


@pytest.mark.parametrize(("remainder", "expected"), [("last", 41), ("drop_first", 46), ("drop_last", 40)])
def test_cscv_with_each_remainder_policy_gives_known_pbo(remainder, expected):
    assert pbo.cscv(make_deterministic_matrix(), 8, remainder=remainder).pbo == expected / 70


def test_cpcv_on_deterministic_matrix_gives_known_split_and_path_metrics():
    result = pbo.cpcv(make_deterministic_matrix(), n_groups=10, k_test=2, label_horizon_bars=3, embargo_pct=1.0)
    splits, paths = result.splits, result.paths
    assert (result.pbo, result.curves.shape, paths.shape) == (27 / 45, (503, 45), (503, 9))
    actual = [splits["sharpe"].mean(), splits["sharpe"].std(), splits["cagr"].mean(), splits["max_drawdown"].max()]
    assert actual == pytest.approx([-0.209511, 1.451334, -0.015520, 0.165648], abs=1e-6)
    assert result.summary.loc[("splits", "sharpe"), "sd"] == pytest.approx(1.451334, abs=1e-6)
    for sharpes in (result.path_metrics["sharpe"], (paths.mean() / paths.std()).to_numpy() * np.sqrt(252)):
        assert sharpes[:3] == pytest.approx([-0.461836, -0.850800, 0.221057], abs=1e-6)


def get_train_rows(row_count, split, **settings):
    return list(pbo.CombinatorialPurgedCV(**settings).split(range(row_count)))[split][0].tolist()


def test_cpcv_design_has_known_train_rows_and_split_counts():
    four_groups = {"n_groups": 4, "label_horizon_bars": 1, "embargo_pct": 5}
    assert get_train_rows(20, 1, **four_groups) == [7, 8, 17, 18, 19]
    assert get_train_rows(20, 0, **four_groups) == list(range(12, 20))
    six_groups = {"n_groups": 6, "remainder": "last", "label_horizon_bars": 2, "embargo_pct": 5}
    assert get_train_rows(65, 6, **six_groups) == [*range(8), 25, 26, 27, *range(45, 65)]
    result = pbo.cpcv(make_noise_matrix(), 20, 2)
    assert (result.n_splits, result.n_paths) == (190, 19)


def test_embargo_row_count_has_no_floating_point_error():
    assert pbo.cpcv(make_noise_matrix(1000, 3), embargo_pct=0.7).blocks.embargo == 7


def test_pbo_averages_half_on_noise_and_is_near_one_on_demeaned_noise():
    assert np.mean([pbo.cscv(make_noise_matrix(200, 10, seed), 8).pbo for seed in range(200)]) == pytest.approx(
        0.5, abs=0.04
    )
    assert pbo.cscv(make_noise_matrix() - make_noise_matrix().mean()).pbo > 0.99


def test_dominant_candidate_gives_zero_pbo_and_one_distinct_path():
    frame = make_noise_matrix()
    frame["s07"] += 0.01
    assert pbo.cscv(frame).pbo == 0
    assert pbo.cpcv(frame).distinct_path_count == 1


def test_max_drawdown_includes_loss_on_first_row():
    frame = pd.DataFrame({"a": [-0.1, -1 / 6, 0.2, 0.3], "b": [0.0, 0.01, -0.02, 0.01]})
    result = pbo.cpcv(frame, 2, 1, objective="mean", kind="return")
    assert result.splits["max_drawdown"].iloc[0] == pytest.approx(0.25)
    assert result.curves["split_1"].dropna().tolist() == pytest.approx([0.9, 0.75])


@pytest.mark.parametrize("objective", ["cagr", "calmar"])
def test_total_losses_of_any_size_have_equal_scores(objective):
    frame = pd.DataFrame({"a": [-1.0, 0.5, 0.3, 0.3], "b": [-1.5, -1.0, 0.01, 0.0], "c": [0.0, 0.01, -0.02, 0.01]})
    split = pbo.cpcv(frame, 2, 1, objective=objective, kind="return").splits.iloc[0]
    assert split[["winner", "test_score", "rank", "cagr", "max_drawdown"]].tolist() == ["a", -1, 1.5, -1, 1]
