"""Selection of a run's net result among its columns."""

import numpy as np
import pandas as pd
import pytest

from pbo_core import InputError
from pbo_core.io import read_returns
from tests.io.helpers import (
    assert_returns_match_frame,
    make_equity_frame,
    make_returns_frame,
    make_text_upload,
    read_returns_from_text,
)
from tests.io.run_exports import COST, FRAME, MARKET, PRICE, compound_equity, get_ambiguity_error, make_run_uploads


@pytest.mark.parametrize(
    "make_columns",
    [
        lambda run: {"Return": run, "Position": np.sign(run), "Benchmark": MARKET},
        lambda run: {"Close": PRICE, "Return": run + COST, "Costs": COST, "Equity": compound_equity(run)},
        lambda run: {"returns": MARKET, "strategy_return": run, "NAV": compound_equity(run)},
        lambda run: {"PnL": 1000 * run, "Return": run},
        lambda run: {"Return": 100 * run, "Equity": compound_equity(run)},
        lambda run: {"gross_return": run + COST, "net_return": run, "equity": compound_equity(run + COST)},
        lambda run: {"gross_return": run + COST, "return": run},
    ],
    ids=[
        "single result",
        "reconciled net",
        "reconciled strategy return",
        "return and pnl",
        "reconciled percent",
        "equity before costs",
        "gross and net",
    ],
)
def test_run_with_unambiguous_result_is_read_without_options(make_columns):
    assert_returns_match_frame(read_returns(make_run_uploads(make_columns)), FRAME)


@pytest.mark.parametrize(
    ("make_columns", "expected_options"),
    [
        (lambda run: {"returns": MARKET, "strategy": run}, {"column": ("strategy",)}),
        (lambda run: {"return": run + COST, "fees": COST}, {"column": ("return",), "cost_columns": ("fees",)}),
        (lambda run: {"close": PRICE, "value": compound_equity(run)}, {"column": ("value",)}),
        (lambda run: {"Kurs": PRICE, "Konto": compound_equity(run)}, {"column": ("Konto",)}),
        (lambda run: {"returns": MARKET, "growth": compound_equity(run)}, {"column": ("growth",)}),
        (
            lambda run: {"close": compound_equity(-run), "return": -run, "total": compound_equity(run)},
            {"column": ("total",)},
        ),
        (lambda run: {"return": run + COST, "equity": compound_equity(run)}, {"column": ("equity",)}),
    ],
    ids=[
        "the market's returns",
        "gross returns",
        "a price",
        "another language",
        "identical in all files",
        "price return",
        "mismatched equity",
    ],
)
def test_run_with_ambiguous_result_offers_the_correct_choice(make_columns, expected_options):
    assert expected_options in [
        choice.options for choice in get_ambiguity_error(make_run_uploads(make_columns)).answers
    ]
    returns = read_returns(make_run_uploads(make_columns), **expected_options)
    assert_returns_match_frame(returns, FRAME[-returns.row_count :])
    assert returns.row_count >= 119


def test_long_table_with_cost_column_offers_the_net_result():
    long_frame = pd.concat({name: pd.DataFrame({"return": run + COST, "cost": COST}) for name, run in FRAME.items()})
    text = long_frame.rename_axis(["rule", "Date"]).to_csv()
    assert_returns_match_frame(
        read_returns_from_text(text, **get_ambiguity_error(make_text_upload(text)).answers[0].options), FRAME
    )


def test_result_columns_are_summed_and_costs_are_validated():
    uploads = make_run_uploads(lambda run: {"long": run / 2, "short": run / 2 + COST, "paid": -COST})
    assert_returns_match_frame(read_returns(uploads, column=["long", "short", "paid"]), FRAME)
    with pytest.raises(InputError, match="negative numbers"):
        read_returns(uploads, column=["long", "short"], cost_columns="paid")
    with pytest.raises(InputError, match="'Equity' is a running total"):
        read_returns(
            make_run_uploads(lambda run: {"Equity": compound_equity(run), "fee": COST}),
            column="Equity",
            cost_columns="fee",
        )


@pytest.mark.parametrize(
    "make_columns",
    [
        lambda run: {"strategy_return": run + COST, "strategy_return_after_costs": run},
        lambda run: {"gross": run + COST, "net": run},
        lambda run: {"gross_return": run + COST, "cost": COST, "equity": compound_equity(run + COST)},
    ],
    ids=["a second return", "no known heading", "equity before costs"],
)
def test_gross_result_is_ambiguous_if_file_has_a_net_result(make_columns):
    results = (
        read_returns(make_run_uploads(make_columns), **choice.options).values
        for choice in get_ambiguity_error(make_run_uploads(make_columns)).answers
    )
    assert any(values.shape == FRAME.shape and np.allclose(values, FRAME) for values in results)


def test_candidates_named_like_run_measures_remain_candidates():
    assert_returns_match_frame(
        read_returns_from_text(FRAME.set_axis(["Return", "Price", "Volume"], axis=1).to_csv()), FRAME
    )
    frames = [make_returns_frame(seed=seed).set_axis(["Value", "Momentum", "Size"], axis=1) for seed in (1, 2)]
    uploads = [
        make_text_upload(make_equity_frame(frame).to_csv(), f"{file_index}.csv")
        for file_index, frame in enumerate(frames)
    ]
    assert_returns_match_frame(
        read_returns(uploads, **get_ambiguity_error(uploads).answers[-1].options), pd.concat(frames, axis=1)
    )
