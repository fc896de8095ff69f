import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from tests.matrices import TREND_DEMO_YAML, make_noise_matrix, make_price_frame

PRICES = make_price_frame(400)["close"].rename("SPY")
BENCHMARK_RETURNS = PRICES.pct_change().iloc[1:]
FRAME = make_noise_matrix(400, 4).iloc[30:330]
EXPECTED = BENCHMARK_RETURNS.loc[FRAME.index].to_numpy()


def make_frame_upload(frame, name="spy.csv", **csv_options):
    return Upload(name, frame.to_csv(**csv_options).encode())


def read_benchmark(frame, benchmark, **options):
    return pbo.read_returns(frame, benchmark=benchmark, **options).benchmark


SOURCES = {
    "returns": BENCHMARK_RETURNS,
    "prices": PRICES,
    "returns with a leading NaN": PRICES.pct_change(),
    "a frame": PRICES.to_frame(),
    "timestamps at the close": PRICES.set_axis(PRICES.index + pd.Timedelta(hours=16)).tz_localize("America/New_York"),
    "a file of bars, newest first": make_frame_upload(
        pd.DataFrame({"Open": PRICES + 1, "Close": PRICES, "Volume": 5})[::-1]
    ),
    "a file in percent": make_frame_upload(100 * BENCHMARK_RETURNS, float_format="%.12f%%"),
    "an array": EXPECTED,
}


@pytest.mark.parametrize("name", list(SOURCES))
def test_benchmark_from_separate_source_matches_expected_returns(name):
    returns = pbo.read_returns(FRAME, benchmark=SOURCES[name])
    assert returns.benchmark.to_numpy() == pytest.approx(EXPECTED, abs=1e-12)
    assert returns.sha256 == pbo.read_returns(FRAME).sha256


def test_benchmark_name_is_heading_or_file_stem(tmp_path):
    PRICES.rename("Close").to_csv(tmp_path / "ftse.csv")
    sources = (BENCHMARK_RETURNS, tmp_path / "ftse.csv", str(tmp_path / "ftse.csv"), EXPECTED)
    assert [read_benchmark(FRAME, source).name for source in sources] == ["SPY", "ftse", "ftse", "the benchmark"]


@pytest.mark.parametrize("frequency", ["MS", "ME", "BME"])
def test_daily_prices_compound_into_monthly_rows(frequency):
    monthly_frame = make_noise_matrix(14, 3).set_axis(pd.date_range("2018-02-01", periods=14, freq=frequency))
    expected = PRICES.resample("ME").last().pct_change().iloc[1:15]
    assert read_benchmark(monthly_frame, PRICES).to_numpy() == pytest.approx(expected.to_numpy())
    assert read_benchmark(monthly_frame, expected).tolist() == expected.tolist()


def test_benchmark_with_partial_month_raises():
    monthly_frame = make_noise_matrix(14, 3).set_axis(pd.date_range("2018-02-01", periods=14, freq="ME"))
    for partial_prices in (PRICES[:"2019-03-04"], PRICES["2018-02-20":]):
        with pytest.raises(pbo.InputError, match="no result for 1 month"):
            read_benchmark(monthly_frame, partial_prices)


def test_different_holidays_preserve_benchmark_growth():
    frame, prices = FRAME.drop(FRAME.index[50]), PRICES.drop(FRAME.index[100])
    returns = pbo.read_returns(frame, benchmark=prices)
    assert np.prod(1 + returns.benchmark) == pytest.approx(np.prod(1 + EXPECTED))
    assert returns.benchmark[FRAME.index[100]] == 0
    assert "closed, and flat, on 1 day" in returns.notes[-1]


def test_row_after_long_gap_gets_one_day_of_benchmark():
    frame = FRAME.drop(FRAME.index[50:80])
    assert read_benchmark(frame, BENCHMARK_RETURNS).tolist() == BENCHMARK_RETURNS[frame.index].tolist()


def test_prices_starting_on_first_row_match_benchmark_column():
    from_series = pbo.read_returns(FRAME, benchmark=PRICES[FRAME.index])
    from_column = pbo.read_returns(FRAME.assign(SPY=PRICES), benchmark="SPY")
    assert (from_series.sha256, from_series.benchmark.tolist()) == (from_column.sha256, from_column.benchmark.tolist())


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (PRICES.iloc[60:], "no result for 31 days"),
        (PRICES.iloc[:320], "no result for 10 days"),
        (PRICES.drop(PRICES.index[100:130]), "no result for 30 days"),
        (BENCHMARK_RETURNS.drop(BENCHMARK_RETURNS.index[40:300:5]), "no result for 52 days"),
        (PRICES.resample("ME").last(), "12 bars a year"),
        (EXPECTED[5:], "295 results for the candidates' 300 rows"),
        (make_noise_matrix(400, 2), "several columns"),
    ],
    ids=range(7),
)
def test_benchmark_that_cannot_be_aligned_raises(benchmark, message):
    with pytest.raises(pbo.InputError, match=f"The benchmark: .*{message}"):
        read_benchmark(FRAME, benchmark)


def test_unmarked_percentages_raise_ambiguity_error():
    with pytest.raises(pbo.AmbiguousInputError) as error_info:
        read_benchmark(FRAME, 100 * BENCHMARK_RETURNS)
    assert error_info.value.option == "benchmark_kind"
    assert read_benchmark(FRAME, 100 * BENCHMARK_RETURNS, benchmark_kind="percent").to_numpy() == pytest.approx(
        EXPECTED
    )


def test_small_smooth_values_raise_ambiguity_error():
    with pytest.raises(pbo.AmbiguousInputError, match="interest"):
        read_benchmark(FRAME, PRICES / 1e6)


def test_price_benchmark_for_pnl_candidates_requires_capital():
    with pytest.raises(pbo.InputError, match="Set `capital`"):
        read_benchmark(1e4 * FRAME, PRICES)
    assert read_benchmark(1e4 * FRAME, PRICES, capital=1e4).to_numpy() == pytest.approx(1e4 * EXPECTED)


def test_sweep_with_buy_and_hold_benchmark_uses_price_returns():
    study = pbo.run(make_price_frame(), spec=TREND_DEMO_YAML, benchmark="buy_and_hold", end="2019-12-31")
    expected = make_price_frame()["close"].pct_change()[study.returns.index]
    assert study.returns.benchmark.to_numpy() == pytest.approx(expected.to_numpy())
    assert (
        pbo.sweep(TREND_DEMO_YAML, make_price_frame(), benchmark=make_price_frame()).benchmark.iloc[:5].tolist()
        == expected.iloc[:5].tolist()
    )
