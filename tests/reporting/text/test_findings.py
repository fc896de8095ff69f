import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.text.findings import collect_warnings, explain_split_calculation
from pbo_core.reporting.text.split_terms import SplitTerms
from tests.matrices import TREND_DEMO_YAML, make_price_frame


def test_horizon_shorter_than_holding_time_gives_leakage_warning():
    spec = TREND_DEMO_YAML.replace("{ type: cross_below, left: quick, right: trend }", "{ type: after_bars, bars: 9 }")
    assert "leaks" in collect_warnings(pbo.run(make_price_frame(), spec=spec))[0]


@pytest.mark.parametrize(
    ("selection_tie", "winner", "expected"),
    [
        ("name", "a", "the name that sorts first"),
        ("first", "b", "the leftmost column"),
        ("last", "c", "the rightmost column"),
    ],
)
def test_tied_split_explains_its_winner_and_rank(selection_tie, winner, expected):
    first_block = {"b": [1, 1, 1], "a": [0, 1, 2], "c": [3, 0, 3], "d": [1, -2, 0]}
    second_block = {"b": [1, 2, 6], "a": [6, 2, 1], "c": [2, 6, 1], "d": [0, 1, -1]}
    frame = pd.concat(map(pd.DataFrame, (first_block, second_block)), ignore_index=True) / 128
    cscv = pbo.run(frame, n_blocks=2, objective="mean", selection_tie=selection_tie).cscv
    texts = [" ".join(explain_split_calculation(cscv, index, SplitTerms(is_leaked=False))) for index in (0, 1)]
    tied_text, untied_text = sorted(texts, key=lambda text: "on blocks 2, it" in text)
    assert f"on blocks 2, {winner} has the best" in tied_text
    assert f"the tie goes to {expected}." in tied_text
    assert "the tie goes" not in untied_text
    assert "It ties with 2 others, and takes the average of their ranks." in untied_text
