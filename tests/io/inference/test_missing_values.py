"""Handling of missing cells, with and without the `missing` option."""

import numpy as np
import pytest

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import load_table, read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    join_notes,
    make_equity_frame,
    make_returns_frame,
)

FRAME = make_returns_frame()


def insert_missing(frame, rows, column=1):
    frame = frame.copy()
    frame.iloc[rows, column] = np.nan
    return frame


@pytest.mark.parametrize("rows", [slice(10, 14), slice(76, 80)], ids=["interior", "trailing"])
def test_missing_cells_raise_ambiguity_with_consequence_of_each_choice(rows):
    frame = insert_missing(FRAME, rows)
    with pytest.raises(AmbiguousInputError, match=f"'rule b' at {frame.index[rows][0].date()}") as raised:
        read_returns(frame)
    expected_consequences = ["keeps 76 of 80 rows", "keeps 2 of 3 candidates", "fills 4 cells"]
    assert [choice.consequence for choice in raised.value.answers] == expected_consequences
    assert_returns_match_frame(read_returns(frame, missing="drop_rows"), frame.dropna())
    assert_returns_match_frame(read_returns(frame, missing="drop_candidates"), frame.dropna(axis=1))
    assert_returns_match_frame(read_returns(frame, missing="zero"), frame.fillna(0))
    assert np.isnan(load_table(frame, ReadOptions()).values).sum() == 4


def test_warm_up_is_trimmed_if_half_the_rows_remain():
    assert_returns_match_frame(read_returns(insert_missing(FRAME, slice(40))), FRAME[40:])
    with pytest.raises(AmbiguousInputError):
        read_returns(insert_missing(FRAME, slice(41)))


@pytest.mark.parametrize("missing", ["zero", "drop_rows"])
def test_missing_equity_preserves_total_growth(missing):
    returns = read_returns(insert_missing(make_equity_frame(FRAME), slice(10, 14)), missing=missing)
    np.testing.assert_allclose(np.prod(1 + returns.values, axis=0), (1 + FRAME).prod())


def test_empty_rows_and_columns_are_dropped_with_a_note():
    returns = read_returns(insert_missing(FRAME, 5, slice(None)).assign(void=np.nan))
    assert_returns_match_frame(returns, FRAME.drop(FRAME.index[5]))
    assert "1 empty column: void" in join_notes(returns)
    assert "1 empty row" in join_notes(returns)
