import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.diagnostics.robustness.degradation import compare_distributions
from tests import naive
from tests.diagnostics.helpers import compute_reference_sharpe
from tests.matrices import make_matrix_with_edge, make_noise_matrix


def test_degradation_metrics_match_reference_implementation():
    frame = make_noise_matrix(80, 5)
    turnover = frame.abs() * 10
    study = pbo.run(frame, n_blocks=4, turnover=turnover)
    for split, (train_rows, test_rows) in enumerate(naive.iterate_splits(80, 4, 2)):
        winner = study.cscv.splits["winner"].iloc[split]
        for rows, metrics in ((train_rows, study.fall.train), (test_rows, study.fall.test)):
            results = frame[winner].iloc[rows]
            expected = {
                "mean": results.mean(),
                "sharpe": compute_reference_sharpe(results),
                "max_drawdown": naive.compute_max_drawdown(results, "return"),
                "excess": results.mean() - frame.iloc[rows].to_numpy().mean(),
                "turnover": turnover[winner].iloc[rows].mean(),
            }
            assert {name: values[split] for name, values in metrics.items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("winner_scores", "pooled_scores", "expected"),
    [
        ([2, 3], [0, 1, 2, 3], (True, True)),
        ([1, 2], [0, 1, 1, 3], (False, True)),
        ([0, 3], [1, 1, 1, 2], (False, False)),
        ([1, 2], [1, 1, 2, 2], (False, False)),
    ],
)
def test_compare_distributions_detects_first_and_second_order_dominance(winner_scores, pooled_scores, expected):
    dominance = compare_distributions(np.array(winner_scores, float), np.array(pooled_scores, float))
    assert (dominance.first_order, dominance.second_order) == expected


def test_winners_dominate_only_when_a_candidate_has_an_edge():
    assert pbo.run(make_matrix_with_edge()).dominance.second_order
    assert not pbo.run(make_noise_matrix() - make_noise_matrix().mean()).dominance.second_order
