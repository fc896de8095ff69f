import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import read_returns
from tests.io.helpers import assert_returns_match_frame, join_notes, make_returns_frame, read_returns_from_text


def make_frame_with_dates(dates):
    return make_returns_frame(len(dates)).set_axis(pd.DatetimeIndex(dates, name="Date"))


MONTHLY_FRAME = make_frame_with_dates(pd.date_range("2019-01-01", periods=30, freq="MS"))


@pytest.mark.parametrize("date_format", ["%Y%m", "%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%YM%m", "%d/%m/%Y", "%m/%d/%Y"])
def test_month_dates_parse_in_every_format(date_format):
    assert_returns_match_frame(read_returns_from_text(MONTHLY_FRAME.to_csv(date_format=date_format)), MONTHLY_FRAME)


def test_dates_valid_in_both_orders_raise_ambiguity_error():
    text = MONTHLY_FRAME[:12].to_csv(date_format="%d/%m/%Y")
    with pytest.raises(AmbiguousInputError) as error_info:
        read_returns_from_text(text)
    assert error_info.value.option == "date_order"
    assert [choice.consequence[-10:] for choice in error_info.value.answers] == ["2019-12-01", "2019-01-12"]
    assert_returns_match_frame(read_returns_from_text(text, date_order="day_first"), MONTHLY_FRAME[:12])


def test_two_digit_years_across_century_pivot_raise():
    with pytest.raises(InputError, match="four digits"):
        read_returns_from_text(
            make_frame_with_dates(pd.date_range("1968-01-31", periods=30, freq="ME")).to_csv(date_format="%d/%m/%y")
        )


def test_date_components_in_separate_columns_are_combined():
    split_date_frame = MONTHLY_FRAME.assign(Year=MONTHLY_FRAME.index.year, Month=MONTHLY_FRAME.index.month)
    assert_returns_match_frame(read_returns_from_text(split_date_frame.to_csv(index=False)), MONTHLY_FRAME)
    hourly_frame = make_frame_with_dates(pd.date_range("2021-01-04", periods=60, freq="h"))
    assert_returns_match_frame(
        read_returns_from_text(hourly_frame.assign(Time=hourly_frame.index.time).to_csv(date_format="%Y.%m.%d")),
        hourly_frame,
    )


def test_repeated_daylight_saving_hour_keeps_both_bars():
    utc_frame = make_frame_with_dates(pd.date_range("2021-10-30", periods=72, freq="h"))
    local_frame = utc_frame.tz_localize("UTC").tz_convert("Europe/Berlin")
    for returns in (read_returns(local_frame), read_returns_from_text(local_frame.to_csv())):
        assert_returns_match_frame(returns, utc_frame)
        assert "UTC" in join_notes(returns)


def test_daily_rows_with_timezone_keep_local_date():
    assert_returns_match_frame(
        read_returns_from_text(make_returns_frame().tz_localize("Asia/Tokyo").to_csv()), make_returns_frame()
    )


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (pd.bdate_range("2020", periods=300), 252),
        (pd.bdate_range("2020", periods=300).delete(range(100, 200)), 252),
        (pd.bdate_range("2021-01-04", periods=5), 252),
        (pd.date_range("2020", periods=300), 365),
        (pd.date_range("2020", periods=60, freq="W"), 52),
        (pd.date_range("2020", periods=60, freq="BME"), 12),
        (pd.date_range("2000", periods=60, freq="QE"), 4),
        (pd.date_range("2000", periods=20, freq="YE"), 1),
        (pd.date_range("2020", periods=600, freq="h"), 8760),
        (pd.date_range("2021-01-04 09:00", periods=400, freq="bh"), 8 * 252),
    ],
)
def test_periods_per_year_is_inferred_from_row_spacing(dates, expected):
    assert read_returns(make_frame_with_dates(dates)).periods_per_year == expected


@pytest.mark.parametrize(("frequency", "expected"), [("M", 12), ("Q", 4), ("W", 52), ("Y", 1)])
def test_period_index_determines_periods_per_year(frequency, expected):
    frame = make_returns_frame(30).set_axis(pd.period_range("1990", periods=30, freq=frequency))
    assert read_returns(frame).periods_per_year == read_returns_from_text(frame.to_csv()).periods_per_year == expected
