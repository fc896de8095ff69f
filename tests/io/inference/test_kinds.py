"""Inference of the kind of values, and conversion to per-period results."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.errors import AmbiguousInputError
from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    join_notes,
    make_equity_frame,
    make_returns_frame,
    read_returns_from_text,
)

FRAME = make_returns_frame(300)
EQUITY = make_equity_frame(FRAME)
BILL_RETURNS = np.linspace(0.0001, 0.0002, 300)
BLOCKS = pd.DataFrame({"A": [7, 8, -2, -6, 1, 0], "B": [2, 1, 2, 1, 2, 2], "C": [-3, -1, 8, 9, -2, 2]})


@pytest.mark.parametrize("levels", [EQUITY, EQUITY / 1200, EQUITY * 1e6, EQUITY / 1000 - 1], ids=range(4))
def test_levels_of_any_scale_convert_to_returns(levels):
    returns = read_returns(levels)
    assert returns.unit == "return"
    assert_returns_match_frame(returns, FRAME)


def test_cumulative_profit_converts_to_differences():
    returns = read_returns(EQUITY - 1000)
    assert returns.unit == "pnl"
    assert_returns_match_frame(returns, EQUITY.diff()[1:])


def test_three_prices_are_inferred_as_equity():
    assert read_returns(np.array([0.5, 0.51, 0.4998])).values[:, 0] == pytest.approx([0.02, -0.02])


@pytest.mark.parametrize(("kind", "frame"), [("percent", FRAME * 100), ("log_return", np.log1p(FRAME))])
def test_explicit_kind_converts_to_simple_returns(kind, frame):
    assert_returns_match_frame(read_returns(frame, kind), FRAME)


@pytest.mark.parametrize("kind", [None, "percent", "return"])
def test_percent_cells_are_divided_by_100_once(kind):
    assert_returns_match_frame(read_returns_from_text((FRAME * 100).to_csv(float_format="%.4f%%"), kind=kind), FRAME)


def test_cumulative_percent_cells_convert_to_returns():
    assert_returns_match_frame(read_returns_from_text((EQUITY / 10 - 100).to_csv(float_format="%.12f%%")), FRAME)


def test_percent_headings_apply_unless_values_are_small():
    assert_returns_match_frame(read_returns_from_text((FRAME * 100).add_suffix(" (%)").to_csv()), FRAME)
    with pytest.raises(AmbiguousInputError, match="small enough to be fractions"):
        read_returns_from_text(FRAME.add_suffix(" (%)").to_csv())


def test_percent_headings_on_some_columns_are_ambiguous():
    with pytest.raises(AmbiguousInputError, match="Some columns are marked"):
        read_returns_from_text((FRAME * 100).rename(columns={"rule a": "rule a (%)"}).to_csv())


@pytest.mark.parametrize("scale", [1, 0.1, 0.01, 1e6])
def test_six_row_block_table_is_inferred_as_per_period(scale):
    table = (BLOCKS * scale).set_axis(pd.RangeIndex(1, 7, name="Block"))
    for returns in (
        read_returns_from_text(table.to_csv()),
        *map(read_returns, (table, table.reset_index(), table.to_numpy())),
    ):
        assert np.array_equal(returns.values, table)
        assert returns.unit == ("return" if scale == 0.01 else "pnl")


@pytest.mark.parametrize("row_count", [16, 59, 60, 1000])
@pytest.mark.parametrize(("standard_deviation", "unit"), [(1e-5, "return"), (0.01, "return"), (1, "pnl"), (1e6, "pnl")])
def test_noise_is_inferred_as_per_period(row_count, standard_deviation, unit):
    noise = np.random.default_rng(row_count).normal(0, standard_deviation, (row_count, 30))
    returns = read_returns(noise)
    assert (returns.row_count, returns.unit) == (row_count, unit)


def test_increasing_single_digits_are_inferred_as_per_period():
    assert read_returns(np.array([[0, 0], [1, 0], [2, 1], [3, 1], [3, 2], [4, 2]])).row_count == 6


def test_flat_constant_and_cash_columns_do_not_change_the_kind():
    frame = FRAME.assign(flat=0.0, constant=0.001, bills=BILL_RETURNS, copy=FRAME["rule a"])
    frame.iloc[7, 0] = -1
    for source in (frame, frame[["rule b", "bills"]].assign(bonds=2 * BILL_RETURNS)):
        returns = read_returns(source)
        assert returns.unit == "return"
        assert_returns_match_frame(returns, source)


@pytest.mark.parametrize(
    "frame",
    [
        make_returns_frame(300, 25).assign(outlier=EQUITY["rule a"]),
        (FRAME * 1e6).assign(outlier=EQUITY["rule a"]),
        FRAME.assign(outlier=EQUITY["rule a"] / 1000 - 1),
        EQUITY[1:].assign(outlier=FRAME["rule a"]),
        (EQUITY / 1000 - 1).assign(outlier=EQUITY["rule a"]),
    ],
    ids=range(5),
)
def test_mixed_kinds_raise_ambiguity_naming_the_outlier(frame):
    with pytest.raises(AmbiguousInputError, match=r"\(outlier\)"):
        read_returns(frame)


def test_one_plus_return_is_not_inferred_as_equity():
    with pytest.raises(AmbiguousInputError, match="subtract the 1"):
        read_returns(1 + FRAME)


def test_missing_value_sentinel_is_ambiguous_unless_declared():
    frame = FRAME.copy()
    frame.iloc[5, 1] = -99.99
    with pytest.raises(AmbiguousInputError, match=r"'rule b' holds -99\.99"):
        read_returns(frame)
    assert read_returns_from_text("Missing values are -99.99\n" + frame.to_csv(), missing="drop_rows").row_count == 299


def test_benchmark_kind_is_inferred_separately():
    market = FRAME["rule a"]
    with_return_candidates = read_returns(FRAME.assign(market=EQUITY["rule a"]), benchmark="market")
    with_equity_candidates = read_returns(EQUITY.assign(market=market).fillna(0), benchmark="market")
    assert_returns_match_frame(with_return_candidates, FRAME[1:])
    assert_returns_match_frame(with_equity_candidates, FRAME)
    np.testing.assert_allclose(with_return_candidates.benchmark, market[1:], atol=1e-12)
    np.testing.assert_array_equal(with_equity_candidates.benchmark, market)
    assert "unlike the candidates" in join_notes(with_return_candidates)


def test_price_benchmark_with_pnl_candidates_is_rejected():
    with pytest.raises(InputError, match="cannot be compared"):
        read_returns((FRAME * 1e6).assign(market=EQUITY["rule a"]), benchmark="market")


def test_rounding_error_in_levels_gives_zero_returns():
    assert not read_returns(np.array([100, 100.00000000000003, 99.99999999999999]), "equity").values.any()


def test_equity_may_reach_zero_but_not_become_negative():
    assert read_returns(np.array([100.0, 50, 0, 0]), "equity").values[:, 0].tolist() == [-0.5, -1, 0]
    with pytest.raises(InputError, match="row 3, 'c001' holds -5"):
        read_returns(np.array([100.0, 50, -5, 10]), "equity")


def test_flat_candidates_do_not_prevent_inferring_cumulative_returns():
    cumulative_returns = (EQUITY / 1000 - 1).assign(**{f"flat {number}": 0.0 for number in range(30)})
    np.testing.assert_allclose(read_returns(cumulative_returns).values[:, :3], FRAME, atol=1e-12)
