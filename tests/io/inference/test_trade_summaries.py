"""The notes and holding times of a trade list with `end`, and the currencies of a wide table."""

import numpy as np
import pandas as pd
import pytest

from pbo_core.diagnostics.data.audit import audit_data
from pbo_core.io import read_returns
from tests.io.helpers import make_returns_frame, make_text_upload

DAYS = pd.bdate_range("2023-01-02", periods=200)
END = DAYS[49].date()


def make_trade_list(sealed_exit_row):
    """Return 25 trades of one day each that close by `END`, and one that closes at `sealed_exit_row`."""
    trades = pd.DataFrame(
        {
            "Entry time": [*DAYS[:50:2], DAYS[48]],
            "Exit time": [*DAYS[1:50:2], DAYS[sealed_exit_row]],
            "Profit": np.resize([12.5, -8.25], 26),
        }
    )
    return make_text_upload(trades.to_csv(index=False))


@pytest.mark.parametrize("is_read_first", [False, True])
def test_notes_and_holding_time_do_not_depend_on_sealed_trade(is_read_first):
    sources = [make_trade_list(row) for row in (70, 190)]

    first, second = (read_returns(read_returns(source) if is_read_first else source, end=END) for source in sources)

    assert first.notes == second.notes
    assert (first.max_holding_bars, second.max_holding_bars) == (1, 1)
    assert [note[:25] for note in first.notes if note.startswith("Counted")] == ["Counted 25 closed trades,"]


@pytest.mark.parametrize("form", ["cells", "headings"])
def test_wide_columns_in_different_currencies_are_a_serious_finding(form):
    frame = (1e4 * make_returns_frame(60).iloc[:, :3]).round(2).set_axis(list("abc"), axis=1)
    if form == "cells":
        frame = frame.assign(
            a=frame["a"].map("${}".format), b=frame["b"].map("${}".format), c=frame["c"].map("{} JPY".format)
        )
    else:
        frame = frame.set_axis(["a (USD)", "b ($)", "c (JPY)"], axis=1)
    source = make_text_upload(frame.to_csv())

    (finding,) = (finding for finding in audit_data(read_returns(source)) if finding.code == "currencies")

    assert (finding.serious, "(JPY and USD)" in finding.text) == (True, True)
    assert not read_returns(source, exclude=frame.columns[2]).get_notes_by_code("currencies")
