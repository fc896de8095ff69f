from itertools import product

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from tests import naive
from tests.diagnostics.helpers import compute_reference_sharpe
from tests.matrices import make_noise_matrix


def test_candidate_table_matches_reference_implementation():
    grid = list(product((5, 10, 40), (50, 60, 200), ("long", "both")))[:-1]
    benchmark = make_noise_matrix(240, 1, seed=9, mean=0.001)["s00"].rename("index")
    frame = make_noise_matrix(240, len(grid), seed=2, mean=0.0005).add(0.5 * benchmark, axis=0)
    frame.columns = pd.MultiIndex.from_tuples(grid, names=["fast", "slow", "side"])
    study = pbo.run(frame, turnover=frame.abs(), benchmark=benchmark, n_blocks=6)
    row, results = study.candidates.iloc[4], frame.iloc[:, 4]
    assert row.drop("in_confidence_set").to_dict() == pytest.approx(
        {
            **dict(zip(("fast", "slow", "side"), grid[4], strict=True)),
            "score": compute_reference_sharpe(results),
            "sharpe": compute_reference_sharpe(results),
            "basis_sharpe": compute_reference_sharpe(results - np.polyfit(benchmark, results, 1)[0] * benchmark),
            "return": naive.compute_score(results.tolist(), "cagr"),
            "volatility": results.std() * np.sqrt(252),
            "max_drawdown": naive.compute_max_drawdown(results, "return"),
            "turnover": results.abs().mean() * 252,
            "share_of_wins": (study.cscv.splits["winner"] == row.name).mean(),
        }
    )
