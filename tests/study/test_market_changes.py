"""Markets that start or stop after a freeze, and rounds that change how the markets are chosen."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.market_data import make_market_frame

FRAME = make_market_frame(has_gaps=False)
END = FRAME.index[249].date()
SETTINGS = {"market_parameter": "asset", "n_blocks": 4, "noise_draws": 19}


@pytest.mark.parametrize("weighting", ["equal", "inverse_volatility"])
def test_holdout_omits_market_that_starts_after_end(weighting):
    frame = FRAME.copy()
    frame.iloc[:280, -3:] = np.nan
    study, expected = (
        pbo.run(source, end=END, market_weights=weighting, **SETTINGS) for source in (frame, frame.iloc[:, :-3])
    )
    study.freeze()
    expected.freeze()
    assert study.check().total == pytest.approx(expected.check().total)
    assert study.check(frame).total == pytest.approx(expected.check().total)


def test_live_check_names_markets_that_stop_reporting(tmp_path):
    frame = make_market_frame()
    frame.iloc[200:, 3:6] = np.nan  # BBB ended inside the backtest.
    study = pbo.run(frame[:250], **SETTINGS)
    study.freeze()
    assert "absent_markets" not in [warning.code for warning in study.check(frame[250:]).warnings]
    frame.iloc[300:, -3:] = np.nan
    study.check(frame[250:], keep=True)
    pbo.save_study(study, tmp_path / "pooled.study")
    messages = {warning.code: warning.message for warning in pbo.open_study(tmp_path / "pooled.study").check().warnings}
    assert "for DDD." in messages["absent_markets"]


def test_round_is_pooled_only_if_its_data_has_markets():
    first = pbo.run(FRAME, market_weights="inverse_volatility", **SETTINGS)
    assert pbo.run(FRAME[:300], round_of=first).returns.market_panel.weighting == "inverse_volatility"
    for source in (FRAME.iloc[:, :3], FRAME.iloc[:, 0].rename("final")):
        assert pbo.run(source, round_of=first).returns.market_panel is None
    prices = pd.read_csv("sample_data/currencies.csv", index_col=0, parse_dates=True).iloc[-600:, :2]
    sweep = pbo.run(prices, "sample_data/currencies.yaml")
    assert pbo.run(prices.iloc[:, 0], "sample_data/pullback.yaml", round_of=sweep).returns.market_panel is None


def test_unpooled_round_adopts_single_best_and_enters_audit_log(tmp_path, capsys):
    first = pbo.run(FRAME, **SETTINGS)
    expected_name = first.pooling.loc["single_best", "pick"]
    pbo.save_study(first, tmp_path / "first.study")
    second = pbo.run(FRAME, round_of=first, market_parameter=None)
    assert (second.pick.name, second.analysis.n_trials) == (expected_name, 15)
    assert second.verdict
    assert [entry.round_number for entry in second.ledger.entries] == [1, 2]
    FRAME.to_csv(tmp_path / "markets.csv")
    main(["run", str(tmp_path / "markets.csv"), "--round-of", str(tmp_path / "first.study"), "--market-parameter=none"])
    assert "12 candidates" in capsys.readouterr().out


def test_refit_round_adopts_per_market_and_enters_audit_log():
    first = pbo.run(FRAME, **SETTINGS)
    expected_sharpe = first.pooling.loc["per_market", "walk_forward"]

    def trade(train, test):
        sharpes = FRAME.iloc[train].mean() / FRAME.iloc[train].std()
        return FRAME.iloc[test][sharpes.groupby(lambda name: name.split(",")[0]).idxmax()].mean(axis=1)

    second = pbo.refit(trade, [{}], index=FRAME.index, round_of=first, n_trials=4)
    assert second.forecast.backtest == pytest.approx(expected_sharpe)
    assert [entry.round_number for entry in second.ledger.entries] == [1, 2]


@pytest.mark.parametrize(
    ("template", "values", "expected"),
    [
        ("{}, look={}", ("AAPL", "MSFT", "BRK.B"), True),
        ("{}, look={}", ("SMA", "EMA", "KAMA"), False),
        ("{}, look={}", ("trend", "carry", "value"), False),
        ("{}(look={})", ("ABC", "DEF", "GHI"), False),
    ],
)
def test_untitled_tickers_draw_market_finding(template, values, expected):
    frame = FRAME.set_axis([template.format(value, look) for value in values for look in (5, 10, 20, 40)], axis=1)
    assert ("unpooled_markets" in [finding.code for finding in pbo.run(frame).audit]) == expected
