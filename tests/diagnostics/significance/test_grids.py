"""Grids that have no parameter names, recognized from the numbers in their names or from their correlations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from benchmarks.adaptive_worlds import OPTIMIZERS, STRATEGIES, SearchWorld, simulate_trend_grid
from pbo_core.diagnostics.significance.grids import is_grid_in_names, is_lattice
from pbo_core.reporting.text.search import describe_search

FAST_SETTINGS = {"kind": "return", "n_blocks": 8, "noise_draws": 19}
PERIODS = list(product((5, 10, 20), (30, 50, 100, 200)))


def simulate_grid(seed, is_crossover=True):
    return simulate_trend_grid(np.random.default_rng(seed), 756, is_crossover, has_names=False).data


@pytest.mark.parametrize(
    ("template", "rows", "expected"),
    [
        ("ma_{}_{}", PERIODS, True),
        ("sma{}x{}", PERIODS, True),
        ("v2 {}({}, {})", [(kind, *pair) for kind in ("EMA", "SMA") for pair in PERIODS], True),
        ("bb-{}-{}", product((10, 20, 40), (1.5, 2.0, 2.25)), True),
        ("trial_{}", product(range(100, 400, 10)), False),
        ("gen{}_ind{}", product(range(5, 10), range(20)), False),
        ("seed{}_trial{}", product((7, 42, 123), range(50)), False),
        ("ma_{}_{}", {*product(range(10, 60, 10), repeat=2), *product((27, 30, 33), repeat=2)}, False),
        ("{}", product(("ma_5_20", "ma_10_50", "rsi_14")), False),
        ("{}", product(("trend", "carry")), False),
    ],
)
def test_is_grid_in_names_accepts_parameter_values_but_not_counters(template, rows, expected):
    assert is_grid_in_names([template.format(*row) for row in rows]) is expected


def test_numbers_in_names_make_search_a_fixed_grid():
    frame = pd.DataFrame(simulate_grid(0)[:, :12], columns=[f"ma_{fast}_{slow}" for fast, slow in PERIODS])

    search = pbo.run(frame, **FAST_SETTINGS).search

    assert (search.kind, search.source) == ("fixed", "grid")


@pytest.mark.parametrize("is_crossover", [True, False])
def test_unnamed_grid_with_trend_edge_is_fixed_despite_crowding(is_crossover):
    searches = [pbo.run(simulate_grid(seed, is_crossover), **FAST_SETTINGS).search for seed in range(20)]
    lattices = [search for search in searches if search.pattern == "lattice"]

    assert len(lattices) >= 4
    assert sum(search.kind == "adaptive" for search in searches) <= 1
    assert describe_search(lattices[0]).startswith("Fixed, inferred because the trials are spaced like a grid")


@pytest.mark.parametrize(("optimizer", "strategy"), list(product(OPTIMIZERS, STRATEGIES)))
def test_optimizer_trials_are_rarely_a_lattice(optimizer, strategy):
    world = SearchWorld(OPTIMIZERS[optimizer], strategy, trial_count=100)
    matrices = [world(np.random.default_rng(seed), 300).data for seed in range(10)]

    assert sum(is_lattice(np.corrcoef(values.T)) for values in matrices) <= 1


def test_lattice_does_not_excuse_crowding_among_many_parameters():
    studies = (pbo.run(simulate_grid(seed), **FAST_SETTINGS) for seed in range(20))
    values = next(study for study in studies if study.search.pattern == "lattice").returns.values
    parameters = pd.DataFrame(np.random.default_rng(0).random((values.shape[1], 5)), columns=list("abcde"))

    study = pbo.run(pd.DataFrame(values, columns=pd.MultiIndex.from_frame(parameters)), **FAST_SETTINGS)

    assert study.search.kind == "adaptive"
