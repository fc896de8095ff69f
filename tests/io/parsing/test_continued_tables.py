"""Stacked tables and sheets that continue one history."""

import pandas as pd
import pytest

from pbo_core.errors import AmbiguousInputError
from pbo_core.io import read_returns
from tests.io.helpers import assert_returns_match_frame, make_returns_frame, read_returns_from_text, write_to_upload

FRAME = make_returns_frame(60)
PARTS = FRAME[:20], FRAME[20:45], FRAME[45:]


def make_workbook(frames):
    def write_sheets(stream):
        with pd.ExcelWriter(stream) as writer:
            for number, frame in enumerate(frames):
                frame.to_excel(writer, sheet_name=f"part {number}")

    return write_to_upload(write_sheets, "history.xlsx")


@pytest.mark.parametrize("separator", ["\n", "\nMarch 2021\n", "Total,1,2,3\n\nNext period\n"])
@pytest.mark.parametrize("parts", [PARTS, PARTS[::-1], (FRAME[:21], FRAME[20:])])
def test_stacked_tables_in_time_order_are_one_history(separator, parts):
    returns = read_returns_from_text(separator.join(part.to_csv() for part in parts))
    assert_returns_match_frame(returns, FRAME)
    assert not returns.provenance.skipped_rows


def test_sheets_in_time_order_are_one_history_unless_one_is_named():
    workbook = make_workbook([PARTS[0], PARTS[1].iloc[:, ::-1], pd.DataFrame({"count": [1, 2]}), PARTS[2]])
    assert_returns_match_frame(read_returns(workbook), FRAME)
    assert_returns_match_frame(read_returns(workbook, sheet="part 0"), PARTS[0])


def test_overlapping_tables_are_not_joined_and_their_rows_are_counted():
    frames = FRAME, 2 * FRAME[10:]
    for returns in (
        read_returns(make_workbook(frames)),
        read_returns_from_text("\n".join(map(pd.DataFrame.to_csv, frames))),
    ):
        assert_returns_match_frame(returns, FRAME)
        assert returns.provenance.skipped_rows == {"other_table": 50}


def test_equity_that_restarts_in_a_later_sheet_gives_no_false_return():
    returns = read_returns(make_workbook([1000 * (1 + part).cumprod() for part in PARTS]))
    assert_returns_match_frame(returns, FRAME.drop(FRAME.index[[0, 20, 45]]))
    assert returns.provenance.skipped_rows == {"restart": 2}


@pytest.mark.parametrize("columns", [slice(None), slice(1)], ids=["matrix", "series"])
def test_continuous_equity_over_sheets_keeps_result_at_each_joint(columns):
    expected = FRAME.iloc[:, columns]
    equity = 1000 * (1 + expected).cumprod() / (1 + expected.iloc[0])
    workbook = make_workbook([equity[:20].round(12), equity[20:45], equity[45:]])
    assert_returns_match_frame(read_returns(workbook), expected[1:])
    assert_returns_match_frame(read_returns(workbook, level_restart="always"), expected.drop(FRAME.index[[0, 20, 45]]))


def test_equity_that_is_back_near_its_start_at_a_joint_asks():
    equity = pd.DataFrame({"Equity": 5003.0 + 40 * (pd.RangeIndex(60) % 2)}, FRAME.index)
    equity.iloc[19:21, 0] = equity.iloc[0, 0] + pd.array([10, 25])
    with pytest.raises(AmbiguousInputError) as error:
        read_returns(workbook := make_workbook([equity[:20], equity[20:]]), kind="equity")
    assert [read_returns(workbook, kind="equity", **answer.options).row_count for answer in error.value.answers] == [
        59,
        58,
    ]


def test_equity_with_other_capital_in_a_later_sheet_gives_no_false_return():
    equity = 1000 * (1 + FRAME).cumprod()
    returns = read_returns(make_workbook([equity[:20], 3 * equity[20:]]), kind="equity")
    assert_returns_match_frame(returns, FRAME.drop(FRAME.index[[0, 20]]))


def test_trade_lists_in_consecutive_sheets_are_one_candidate():
    trades = (1000 * FRAME.iloc[:, 0]).rename("Profit").rename_axis("Close time").to_frame()
    returns = read_returns(make_workbook([trades[:30], trades[30:]]))
    assert_returns_match_frame(returns, trades)
