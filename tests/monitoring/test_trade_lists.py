"""Checks of live files with rows that must not be lost or added: other tables, transfers and other systems."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import Upload
from tests.io.helpers import write_to_upload
from tests.monitoring.helpers import HISTORY, LIVE, get_warning_codes, make_frozen_study

TRADES = pd.DataFrame(
    {"Close Time": LIVE.index[:40], "Symbol": "GOLD", "Type": "sell", "Lots": 2, "Profit": np.arange(40) * 3.5 - 99}
)
TOTAL = TRADES["Profit"].sum()


@pytest.fixture
def study():
    return make_frozen_study(HISTORY * 1e4)


def make_csv(*frames):
    return Upload("trades.csv", "\n".join(frame.to_csv(index=False) for frame in frames).encode())


def make_workbook(*frames):
    def write_sheets(stream):
        with pd.ExcelWriter(stream) as writer:
            for number, frame in enumerate(frames):
                frame.to_excel(writer, sheet_name=f"part {number}", index=False)

    return write_to_upload(write_sheets, "trades.xlsx")


def get_answers(study, source, **options):
    with pytest.raises(AmbiguousInputError) as error:
        study.check(source, **options)
    return [dict(answer.options) for answer in error.value.answers]


OVERLAPPING_PARTS = pytest.mark.parametrize(
    "parts",
    [
        (TRADES[:25], TRADES[20:]),
        (TRADES[15:], TRADES[:20]),
        (TRADES[:25], TRADES[25:].assign(Note="late").iloc[:, ::-1]),
    ],
    ids=["overlap", "newest first", "other columns"],
)


def make_files(*frames):
    return [Upload(f"{number}.csv", make_csv(frame).data) for number, frame in enumerate(frames)]


@OVERLAPPING_PARTS
def test_check_with_unread_table_outside_period_raises(study, parts):
    with pytest.raises(pbo.InputError, match="another table or sheet has 15 rows"):
        study.check(make_csv(*parts))


@pytest.mark.parametrize("make_source", [make_files, make_workbook])
@OVERLAPPING_PARTS
def test_check_joins_files_and_sheets_of_one_trade_list(study, make_source, parts):
    result = study.check(make_source(*parts))
    assert (result.total, result.rows, result.skipped_rows) == (pytest.approx(TOTAL), 40, {})


@pytest.mark.parametrize(("first_end", "second_start"), [(51, 41), (41, 41)], ids=["overlap", "split"])
def test_check_joins_trade_lists_cut_inside_a_day(study, first_end, second_start):
    trades = pd.concat([TRADES, TRADES.assign(Profit=-7.25)]).sort_index(kind="stable")
    assert study.check(make_files(trades[:first_end], trades[second_start:])).total == pytest.approx(TOTAL - 290)


def test_check_does_not_join_lists_that_differ_in_their_overlap(study):
    parts = TRADES[:25], TRADES[20:].assign(Profit=60)
    assert len(get_answers(study, make_files(*parts))) == 2
    with pytest.raises(pbo.InputError, match="another table or sheet has 15 rows"):
        study.check(make_workbook(*parts))


def test_check_asks_about_unknown_positive_column_that_would_stop(study):
    costs = 150.25 + np.arange(40) % 3
    source = make_csv(TRADES.assign(Profit=[80, -50] * 20, Prowizja=costs))

    results = [study.check(source, **answer) for answer in get_answers(study, source)]

    assert [result.total for result in results] == pytest.approx([600 - costs.sum(), 600])
    assert not any("unused_columns" in get_warning_codes(result) for result in results)


def test_check_of_named_result_column_asks_about_other_amounts(study):
    source = make_csv(pd.DataFrame({"Czas": LIVE.index[:40], "Zysk": [80.5, -50.25] * 20, "Prowizja": 150.5}))
    options = {"column": "Zysk", "kind": "pnl"}

    answers = get_answers(study, source, **options)

    assert [study.check(source, **options | answer).total for answer in answers] == pytest.approx([-5415, 605])


def test_check_warns_of_unused_amounts_unless_balance_confirms_profit(study):
    trades = TRADES.assign(Prowizja=0.75, Zlecenie=np.arange(40) * 7 + 80_000, Nr=np.arange(40), Pips=3.5)

    study.check(make_csv(trades), keep=True)

    (message,) = (warning.message for warning in study.check().warnings if warning.code == "unused_columns")
    assert "the amounts in Prowizja. " in message
    confirmed = study.check(make_csv(trades.assign(Balance=5e4 + trades["Profit"].cumsum())))
    assert "unused_columns" not in get_warning_codes(confirmed)


@pytest.mark.parametrize("comments", [["[tp]", "[sl]"], ["", "[sl 1.0852]"], ["Grid[tp]", "Grid"], ["Grid", "tp 1.1"]])
def test_check_with_exit_tags_asks_nothing(study, comments):
    assert study.check(make_csv(TRADES.assign(Comment=comments * 20))).total == pytest.approx(TOTAL)


def test_check_splits_systems_without_their_exit_tags(study):
    first, second = TRADES.assign(Comment=["A[tp]", "A[sl]"] * 20), TRADES.assign(Comment="B[tp]", Profit=50)
    source = make_csv(pd.concat([first, second]))

    answers = get_answers(study, source, candidate_column="Comment")

    totals = [study.check(source, candidate_column="Comment", **answer).total for answer in answers]
    assert totals == pytest.approx([TOTAL, 2000])


def test_check_offers_no_answer_that_fails(study):
    source = make_csv(pd.concat([TRADES.assign(Magic=1), TRADES.assign(Magic=2, Profit=1e6)]))

    with pytest.raises(AmbiguousInputError, match="With 2: The median absolute result") as error:
        study.check(source, candidate_column="Magic")

    assert [answer.value for answer in error.value.answers] == ["1"]


def test_check_with_unread_rows_inside_period_or_history_counts_them(study):
    notes = pd.DataFrame({"Date": [HISTORY.index[5], LIVE.index[3]], "Margin": [10, 20]})

    result = study.check(make_workbook(TRADES, notes))

    assert (result.total, result.skipped_rows) == (pytest.approx(TOTAL), {"other_table": 2})


def test_check_with_named_sheet_ignores_later_sheets(study):
    workbook = make_workbook(TRADES, pd.DataFrame({"Date": LIVE.index[50:52], "Margin": [10, 20]}))
    assert study.check(workbook, sheet="part 0").total == pytest.approx(TOTAL)


def test_check_of_trade_list_cut_inside_stored_day_raises(study):
    trades = pd.concat([TRADES, TRADES]).sort_index()
    study.check(make_csv(trades[:60]), keep=True)

    for partial_list in (trades[21:], trades[:41]):
        with pytest.raises(pbo.InputError, match="Give the whole list"):
            study.check(make_csv(partial_list))
    assert study.check(make_csv(trades[20:])).total == pytest.approx(2 * TOTAL)


@pytest.mark.parametrize("trade_type", ["sell", "Trade"])
@pytest.mark.parametrize(("label", "symbol", "lots"), [("Wire", "EUR", 0), ("Top-up", "USDC", 900)])
def test_check_with_rows_unlike_trades_asks_for_cash_flows(study, trade_type, label, symbol, lots):
    transfer = TRADES[9:10].assign(Type=label, Symbol=symbol, Lots=lots, Profit=900)
    source = make_csv(pd.concat([TRADES.assign(Type=trade_type), transfer]))

    totals = [study.check(source, **answer).total for answer in get_answers(study, source)]

    assert totals == pytest.approx([TOTAL, TOTAL + 900])


@pytest.mark.parametrize("labels", [("slow", "fast"), (7007, 7031)])
def test_check_with_unknown_group_column_asks_for_system(study, labels):
    source = make_csv(pd.concat([TRADES.assign(Depot=labels[0]), TRADES.assign(Depot=labels[1], Profit=50)]))

    split_answer, sum_answer = get_answers(study, source)
    pick_answer = get_answers(study, source, **split_answer)[0]

    assert study.check(source, **split_answer, **pick_answer).total == pytest.approx(TOTAL)
    assert study.check(source, **sum_answer).total == pytest.approx(TOTAL + 2000)


def test_check_with_trade_attributes_asks_nothing(study):
    trades = TRADES.assign(Symbol=["GOLD", "OIL"] * 20, Position=["Long", "Short"] * 20, Reason=["stop", "target"] * 20)
    assert study.check(make_csv(trades)).total == pytest.approx(TOTAL)
