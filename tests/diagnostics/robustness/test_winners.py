import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from tests.matrices import TEXTBOOK_MATRIX, make_noise_matrix


@pytest.fixture
def textbook_study():
    return pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean")


def test_split_table_matches_textbook_scores_and_ranks(textbook_study):
    table = textbook_study.split(20)
    assert table["train_score"].tolist() == pytest.approx([14 / 3, 4 / 3, 1, 4 / 3])
    assert table["train_rank"].tolist() == [4, 2.5, 1, 2.5]
    assert table["test_rank"].tolist() == [1, 2.5, 4, 2.5]


def test_winner_table_and_block_totals_match_textbook_values(textbook_study):
    assert textbook_study.winners["wins"].to_dict() == {"C": 9, "A": 8, "D": 2, "B": 1}
    expected_ranks = textbook_study.cscv.splits.groupby("winner")["relative_rank"].mean()
    assert textbook_study.winners["relative_rank"].to_dict() == pytest.approx(expected_ranks.to_dict())
    assert textbook_study.analysis.block_results.totals.tolist() == TEXTBOOK_MATRIX.to_numpy().tolist()


def test_parameter_map_averages_over_other_parameters():
    columns = pd.MultiIndex.from_product([[5, 10], [20, 100, 50], [1, 2]], names=["fast", "slow", "stop"])
    frame = make_noise_matrix(200, 12).set_axis(columns, axis=1)
    scores, win_fractions = pbo.run(frame).parameter_map("slow", "fast")
    sharpes = frame.mean() / frame.std() * np.sqrt(252)
    assert list(scores.columns) == ["20", "50", "100"]
    assert scores.loc["10", "50"] == pytest.approx(sharpes.sort_index()[10, 50].mean())
    assert win_fractions.to_numpy().sum() == pytest.approx(1)
