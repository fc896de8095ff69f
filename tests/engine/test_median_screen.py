import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.engine import kernels, median_screen
from pbo_core.engine.blocks import BlockDesign
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.engine.winner_selection import compute_tie_order, select_by_summaries

ROW_COUNT = 240


def make_matrix(kind, column_count):
    rng = np.random.default_rng(column_count)
    noise = rng.normal(0, 0.01, (ROW_COUNT, column_count))
    columns = np.arange(column_count)
    sparse = noise * (rng.random(noise.shape) < 0.02)
    return {
        "noise": noise,
        "correlated": noise[:, :1] + 0.05 * noise,
        "equal_in_single_precision": noise[:, :1] + 1e-7 * noise,
        "near_ties_in_groups": noise[:, columns % 3] + 3e-6 * noise,
        "scaled_duplicates": noise[:, columns // 2] * (1 + columns),
        "flat_columns": noise * (columns % 3 == 0),
        "losing_and_flat": (noise - 0.01) * (columns > 0),
        "sparse": sparse,
        "sparse_demeaned": sparse - sparse.mean(axis=0),
        "nearly_constant": np.where(columns % 4 == 0, 0.01 * (-1) ** (columns // 4) + 1e-5 * noise, noise),
        "extreme_column_scales": noise * 10.0 ** rng.integers(-100, 100, column_count),
        "underflowing_squares": noise * np.where(columns % 2, 1, 1e-167),
        "extreme_row_scales": noise * np.where(np.arange(ROW_COUNT) < 30, 1, 1e-25)[:, None],
    }[kind]


def rank_both_ways(values, horizon):
    """Return the outcomes of the screen and of the exact kernel."""
    layout = BlockDesign(ROW_COUNT, np.arange(0, ROW_COUNT + 1, 24), k_test=5, horizon=horizon).split_layout
    summaries = build_sharpe_scorer(values, 252).summarize_ranges(layout.row_ranges)
    tie_order = compute_tie_order(tuple(map(str, range(values.shape[1]))), "last")
    return (
        median_screen.MedianScreen(layout, tie_order).bound_ranks(summaries),
        select_by_summaries(kernels.SHARPE, summaries, layout, 252.0, tie_order),
    )


@pytest.mark.parametrize("horizon", [0, 3, 20])
@pytest.mark.parametrize(
    "kind",
    [
        "noise",
        "correlated",
        "equal_in_single_precision",
        "near_ties_in_groups",
        "scaled_duplicates",
        "flat_columns",
        "losing_and_flat",
        "sparse",
        "sparse_demeaned",
        "nearly_constant",
        "extreme_column_scales",
        "underflowing_squares",
        "extreme_row_scales",
    ],
)
def test_screen_ranks_every_winner_on_the_exact_side_of_the_median(kind, horizon):
    for column_count in (2, 3, 64, 65, 128, 301):
        outcomes = rank_both_ways(make_matrix(kind, column_count), horizon)
        for rank_tie in ("average", "min", "max"):
            actual, expected = (
                np.sign(outcome.compute_ranks(column_count, rank_tie) - (column_count + 1) / 2) for outcome in outcomes
            )
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("kind", ["noise", "correlated", "scaled_duplicates", "extreme_column_scales"])
def test_screen_leaves_few_splits_to_the_exact_kernel(kind, monkeypatch):
    split_counts = []

    def count_splits(family, summaries, layout, **keywords):
        split_counts.append(len(layout))
        return select_by_summaries(family, summaries, layout, **keywords)

    monkeypatch.setattr(median_screen, "select_by_summaries", count_splits)
    rank_both_ways(make_matrix(kind, 300), horizon=0)
    assert sum(split_counts) <= 5


@pytest.mark.parametrize("kind", ["noise", "sparse"])
def test_noise_range_equals_that_of_the_exact_kernel(kind, monkeypatch):
    values = make_matrix(kind, 131)
    actual = pbo.run(values, noise_draws=19).noise.draws
    monkeypatch.setattr(
        median_screen.MedianScreen,
        "bound_ranks",
        lambda screen, summaries: select_by_summaries(kernels.SHARPE, summaries, screen.layout, 0.0, screen.tie_order),
    )
    np.testing.assert_array_equal(actual, pbo.run(values, noise_draws=19).noise.draws)
