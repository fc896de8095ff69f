"""Live data that is ambiguous or inconsistent with the study."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from tests.monitoring.helpers import FULL_MATRIX, HISTORY, LIVE, compound, make_frozen_study


@pytest.mark.parametrize(
    ("live", "message"),
    [
        (LIVE.resample("W").sum(), "same frequency"),
        (LIVE[:3].set_axis(pd.date_range("2023", periods=3, freq="ME")), "same frequency"),
        (LIVE.set_axis(pd.date_range("2023", periods=400, freq="h")), "same frequency"),
        (LIVE * 1e4, "the study holds returns"),
        (LIVE / 100, "another unit"),
        (HISTORY["s03"], "no row after the studied history"),
        (FULL_MATRIX.drop(columns="s03"), "no column for s03"),
    ],
    ids=range(7),
)
def test_incompatible_live_data_raises_input_error(live, message):
    with pytest.raises(pbo.InputError, match=message):
        make_frozen_study().check(live)


def test_levels_must_overlap_stored_results():
    study = make_frozen_study()
    levels = 1e4 * (1 + FULL_MATRIX["s03"].iloc[999:1060].rename("Equity")).cumprod()
    levels.iloc[31:] *= 0.7
    study.check(levels[:31], keep=True, kind="equity")
    with pytest.raises(pbo.InputError, match="result would be lost"):
        study.check(levels[31:])
    result = study.check(levels[30:])
    assert (result.status, result.total) == ("stop", pytest.approx(levels.iloc[-1] / levels.iloc[0] - 1))


def test_short_running_total_requires_explicit_kind():
    study, total = (
        make_frozen_study(),
        ((1 + FULL_MATRIX["s03"].iloc[999:1012]).cumprod() - 1).rename("cumulative_return"),
    )
    with pytest.raises(pbo.InputError, match="inferred only from 60"):
        study.check(total)
    assert study.check(total, kind="cumulative_return").total == pytest.approx((1 + LIVE[:12]).prod() - 1)


def test_check_accepts_single_rows_and_friday_monday_pair():
    study, friday_index = make_frozen_study(), int(np.argmax(LIVE.index.day_of_week[1:] == 4)) + 1
    for index in range(friday_index):
        study.check(Upload("day.csv", LIVE[index : index + 1].to_csv().encode()), keep=True, kind="return")
    assert study.check(LIVE[friday_index : friday_index + 2]).total == pytest.approx(
        (1 + LIVE[: friday_index + 2]).prod() - 1
    )


def test_partial_trade_list_for_stored_day_raises():
    def make_trade_list(days, profit):
        rows = (f"{day:%Y-%m-%d} 10:00,{day:%Y-%m-%d} 15:00,buy,{profit + offset}" for offset, day in enumerate(days))
        return Upload("trades.csv", "\n".join(["Entry time,Exit time,Side,Profit", *rows]).encode())

    study = make_frozen_study(HISTORY * 1e4)
    study.check(make_trade_list(LIVE.index[:6], -50), keep=True)
    with pytest.raises(pbo.InputError, match="Give the whole list"):
        study.check(make_trade_list(LIVE.index[5:12], 30))


@pytest.mark.parametrize(
    ("live", "message"),
    [
        (LIVE[:59], "inferred only from 60"),
        ((1 + LIVE[:10]).cumprod() - 1, "As cumulative returns: .* would be lost"),
        (np.log1p(LIVE).rename("daily ln_ret"), "log returns"),
        (100 * (1 + FULL_MATRIX.iloc[1000:1100]).cumprod(), "result would be lost"),
    ],
    ids=range(4),
)
def test_ambiguous_or_discontinuous_live_data_raises(live, message):
    with pytest.raises(pbo.InputError, match=message):
        make_frozen_study().check(live)


def test_two_column_file_is_ambiguous_and_check_describes_interpretation():
    frame = pd.DataFrame(
        {"account": 25_000 * (1 + LIVE[:60]).cumprod() / (1 + LIVE.iloc[0]), "SPY": np.linspace(400, 440, 60)}
    )
    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        make_frozen_study().check(frame)
    result = make_frozen_study().check(frame, **error_info.value.answers[0].options)
    assert result.total == pytest.approx((1 + LIVE[1:60]).prod() - 1)
    assert all(phrase in result.reading for phrase in ("'account'", "59 rows", "only the starting level"))


FIRST_DAY_CRASH = LIVE[:30].mask(np.arange(30) == 0, -0.12).rename("live")


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(
    ("kind", "scale", "levels", "origin"),
    [
        ("cumulative_return", 1, (1 + FIRST_DAY_CRASH).cumprod() - 1, 0),
        ("equity", 1, (1 + FIRST_DAY_CRASH).cumprod(), 1),
        ("equity", 1, 100 * (1 + FIRST_DAY_CRASH).cumprod(), 100),
        ("cumulative_pnl", 1e5, 1e5 * FIRST_DAY_CRASH.cumsum(), 0),
    ],
    ids=range(4),
)
def test_levels_require_starting_row_so_first_day_stop_is_detected(kind, scale, levels, origin, is_dated):
    study, with_origin = (
        make_frozen_study(HISTORY * scale),
        pd.concat([pd.Series(origin, HISTORY.index[-1:]), levels]).rename("live"),
    )
    with pytest.raises(pbo.InputError, match="Add a row before it"):
        study.check(levels if is_dated else levels.to_numpy(), kind=kind)
    assert study.check(with_origin if is_dated else with_origin.to_numpy(), kind=kind).status == "stop"


@pytest.mark.parametrize(
    ("scale", "kind", "start", "levels"),
    [
        (1, "equity", 1, (1 + FIRST_DAY_CRASH.mask(np.arange(30) == 1, 0)).cumprod()),
        (1, "equity", 0.8, 0.8 * (1 + FIRST_DAY_CRASH).cumprod()),
        (1e5, "cumulative_pnl", 0, (1e5 * FIRST_DAY_CRASH.mask(np.arange(30) == 0, 0.012)).cumsum()),
    ],
    ids=["a flat second day", "an odd start", "a round first profit"],
)
def test_starting_level_dated_at_history_end_is_accepted(scale, kind, start, levels):
    study, shifted_levels = make_frozen_study(HISTORY * scale), levels.shift(20, freq="B")
    with pytest.raises(pbo.InputError, match="dated as the history's last row"):
        study.check(shifted_levels, kind=kind)
    result = study.check(pd.concat([pd.Series(start, HISTORY.index[-1:]), shifted_levels]).rename("live"), kind=kind)
    assert result.total == pytest.approx(levels.iloc[-1] / start - 1 if start else levels.iloc[-1])


def test_kind_is_remembered_for_same_column_across_saves(tmp_path):
    study = make_frozen_study()
    study.check((100 * LIVE[:5]).rename("TWR"), kind="percent", keep=True)
    pbo.save_study(study, tmp_path / "a.study")
    reopened = pbo.open_study(tmp_path / "a.study")

    for row_count in (10, 100):
        result = reopened.check((100 * LIVE[:row_count]).rename("TWR"))
        assert result.total == pytest.approx(compound(LIVE[:row_count]))
    with pytest.raises(pbo.AmbiguousInputError):
        reopened.check(LIVE[:10].rename("other"))


def test_each_offered_kind_works_and_shows_its_total():
    study = make_frozen_study()
    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        study.check(LIVE[:30])

    consequences = {answer.value: answer.consequence for answer in error_info.value.answers}

    assert consequences == {
        kind: f"totals {study.check(LIVE[:30], kind=kind).total:.1%}" for kind in ("return", "log_return")
    }


def test_short_matrix_of_study_candidates_needs_no_kind():
    assert make_frozen_study().check(FULL_MATRIX.iloc[1000:1030]).total == pytest.approx(compound(LIVE[:30]))


def test_daily_pnl_is_ambiguous_in_study_of_cumulative_pnl():
    study = make_frozen_study((HISTORY * 1e5).cumsum(), kind="cumulative_pnl")
    daily_pnl, expected = 1e5 * FULL_MATRIX["s03"].iloc[999:1100], pytest.approx(1e5 * LIVE[:100].sum())

    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        study.check(daily_pnl)

    assert study.check((1e5 * FULL_MATRIX["s03"]).cumsum().iloc[999:1100]).total == expected
    assert study.check(daily_pnl, **error_info.value.answers[0].options).total == expected


def test_intraday_levels_require_starting_row_on_last_history_day():
    hours = pd.date_range("2020-01-01", periods=1030, freq="h")
    study, levels = (
        make_frozen_study(HISTORY.set_axis(hours[:1000]) / 5),
        12_345.6 * (1 + FIRST_DAY_CRASH.set_axis(hours[1000:]) / 5).cumprod(),
    )
    with pytest.raises(pbo.InputError, match="Add a row before it"):
        study.check(levels, kind="equity")
    with_origin = pd.concat([pd.Series(12_345.6, hours[999:1000]), levels]).rename("live")
    assert study.check(with_origin, kind="equity").total == pytest.approx((1 + FIRST_DAY_CRASH / 5).prod() - 1)


@pytest.mark.parametrize("heading", ["balance", "Equity", "NAV", "account_value"])
def test_single_row_with_level_heading_raises(heading):
    with pytest.raises(pbo.InputError):
        make_frozen_study(HISTORY * 1e5).check(pd.Series(48_759.0, FIRST_DAY_CRASH.index[:1], name=heading))


def test_single_row_accepts_crash_and_rejects_balance():
    study = make_frozen_study(HISTORY * 1e5)
    assert study.check(1e5 * FIRST_DAY_CRASH[:1] * 2, kind="pnl").status == "stop"
    with pytest.raises(pbo.InputError, match="another unit or size"):
        study.check(FIRST_DAY_CRASH[:1] * 0 + 998_692)


def test_short_percent_series_is_ambiguous():
    study = make_frozen_study()
    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        study.check(pd.Series([-1.5, -1.6, -1.4, -1.7], LIVE.index[:4], name="live"))
    assert "percent" in [choice.value for choice in error_info.value.answers]
