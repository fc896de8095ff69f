"""Joining of several files by rows or by columns."""

import numpy as np
import pandas as pd
import pytest

from pbo_core.io import read_returns
from tests.io.helpers import assert_returns_match_frame, join_notes, make_equity_frame, make_text_upload
from tests.io.run_exports import FRAME, MARKET, PRICE, compound_equity, make_run_uploads


def test_consecutive_files_are_stacked_even_if_equity_restarts():
    assert_returns_match_frame(
        read_returns(
            [make_text_upload(FRAME[60:].iloc[:, ::-1].to_csv()), make_text_upload(FRAME[:61].to_csv(), "in.csv")]
        ),
        FRAME,
    )
    returns = read_returns(
        [
            make_text_upload(make_equity_frame(FRAME[:60]).to_csv(), "in.csv"),
            make_text_upload(make_equity_frame(FRAME[61:]).to_csv()),
        ]
    )
    assert_returns_match_frame(returns, FRAME.drop(FRAME.index[60]))
    assert "one history" in join_notes(returns)
    halves = [make_text_upload(half.to_csv()) for _, half in FRAME.assign(market=PRICE).groupby(np.arange(120) // 60)]
    assert read_returns(halves, benchmark="market").names == tuple(FRAME)


def test_daily_files_with_different_times_are_joined_by_date():
    uploads = [
        make_text_upload(run.shift(8 * file_index, "h").to_csv(), f"{file_index}.csv")
        for file_index, (_, run) in enumerate(FRAME.items())
    ]
    assert_returns_match_frame(read_returns(uploads), FRAME)


@pytest.mark.parametrize("scale", [0, 1], ids=["flat", "in fractions"])
def test_reconciled_percent_runs_are_converted_when_joined_with_other_kinds(scale):
    other_run = pd.DataFrame({"Return": scale * MARKET, "Equity": compound_equity(scale * MARKET)})
    uploads = [
        *make_run_uploads(lambda run: {"Return": 100 * run, "Equity": compound_equity(run)}),
        make_text_upload(other_run.to_csv(), "other.csv"),
    ]
    assert_returns_match_frame(read_returns(uploads), FRAME.assign(other_run=scale * MARKET))
