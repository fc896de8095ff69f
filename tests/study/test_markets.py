import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.diagnostics.data.corrections import list_corrections
from pbo_core.diagnostics.decision.markets import compute_market_weights
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.reporting.exports import build_csv_exports
from tests.market_data import LOOKBACKS, MARKETS, make_market_frame

SETTINGS = {"market_parameter": "asset", "n_blocks": 4, "noise_draws": 19}
WEIGHTINGS = ("equal", "inverse_volatility")


def select_columns(frame, lookbacks, markets=MARKETS):
    return frame[[f"asset={market}, look={look}" for market, look in zip(markets, lookbacks, strict=False)]]


def pool_naively(columns, weighting="equal"):
    """Return the weighted mean of each row of `columns`, with weights computed row by row from earlier rows."""
    values, results = columns.to_numpy(), []
    for row, cells in enumerate(values):
        sizes = {}
        for market in np.flatnonzero(~np.isnan(cells)):
            earlier = values[:row, market][~np.isnan(values[:row, market])]
            sizes[market] = 1 / earlier.std(ddof=1) if weighting != "equal" and len(earlier) >= 20 else None
        default = np.mean([size for size in sizes.values() if size] or [1])
        results.append(np.average(cells[list(sizes)], weights=[size or default for size in sizes.values()]))
    return np.array(results)


def compute_sharpe(results):
    return np.nanmean(results) / np.nanstd(results, ddof=1) * np.sqrt(252)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_pooled_matrix_matches_naive_reference(weighting):
    frame = make_market_frame()
    returns = pbo.read_returns(frame, market_parameter="asset", market_weights=weighting)
    assert returns.names == ("look=5", "look=10", "look=20")
    for column, look in enumerate(LOOKBACKS):
        expected = pool_naively(select_columns(frame, [look] * 4), weighting)
        np.testing.assert_allclose(returns.values[:, column], expected, atol=1e-14)


def test_equity_curves_and_long_table_with_holidays_match_returns():
    frame = make_market_frame()
    expected = pbo.read_returns(frame, market_parameter="asset").frame
    long_table = frame.stack().dropna().rename("return").reset_index()
    long_table[["asset", "look"]] = long_table.pop("level_1").str.extract(r"asset=(\w+), look=(\d+)")
    np.testing.assert_allclose(pbo.read_returns(long_table, market_parameter="asset").frame[list(expected)], expected)
    without_first_results = frame.where(frame.notna().cumsum() > 1)
    expected = pbo.read_returns(without_first_results, market_parameter="asset").frame
    pooled_equity = pbo.read_returns(100 * (1 + frame).cumprod(), market_parameter="asset").frame
    pd.testing.assert_frame_equal(pooled_equity, expected, check_freq=False)


def test_market_weights_do_not_depend_on_current_or_later_results():
    frame = make_market_frame()
    changed = frame.copy()
    changed.iloc[200:, :3] *= 5
    changed.iloc[201:, 3:6] = np.nan
    before, after = (
        pbo.read_returns(data, market_parameter="asset", market_weights="inverse_volatility").market_panel
        for data in (frame, changed)
    )
    np.testing.assert_array_equal(before.compute_weights()[:201], after.compute_weights()[:201])
    assert not np.allclose(before.compute_weights()[201], after.compute_weights()[201])


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_pooling_table_matches_naive_reference(weighting):
    frame = make_market_frame()
    study = pbo.run(frame, market_weights=weighting, train_bars=160, test_bars=100, **SETTINGS)
    pooled = [pool_naively(select_columns(frame, [look] * 4), weighting) for look in LOOKBACKS]

    def select_results(rows):
        scores = frame.fillna(0).iloc[rows].apply(lambda column: compute_sharpe(column) if column.any() else 0)
        best_lookbacks = [LOOKBACKS[index] for index in scores.to_numpy().reshape(4, 3).argmax(axis=1)]
        shared = max(pooled, key=lambda results: compute_sharpe(results[rows]))
        per_market = pool_naively(select_columns(frame, best_lookbacks), weighting)
        return np.array([shared, per_market, frame[scores.idxmax()].fillna(0)])

    rows = np.arange(360)
    train_masks = [np.isin(rows // 90, blocks) for blocks in combinations(range(4), 2)]
    test_sharpes = [list(map(compute_sharpe, select_results(rows[mask])[:, ~mask])) for mask in train_masks]
    paths = np.hstack([select_results(rows[edge - 160 : edge])[:, edge : edge + 100] for edge in (160, 260)])
    assert list(study.pooling.index) == ["shared", "per_market", "single_best"]
    np.testing.assert_allclose(study.pooling["backtest"], list(map(compute_sharpe, select_results(rows))))
    np.testing.assert_allclose(study.pooling["out_of_sample"], np.mean(test_sharpes, axis=0))
    np.testing.assert_allclose(study.pooling["walk_forward"], list(map(compute_sharpe, paths)))
    assert len(study.ledger.entries) == 1


def test_market_table_and_weights_export_match_naive_reference():
    frame = make_market_frame()
    study = pbo.run(frame, **SETTINGS)
    for market, row in study.markets.iterrows():
        others = [name for name in MARKETS if name != market]
        sharpes = {f"look={look}": compute_sharpe(frame[f"asset={market}, look={look}"]) for look in LOOKBACKS}
        other_results = {look: select_columns(frame, [look] * 3, others).mean(axis=1).fillna(0) for look in LOOKBACKS}
        held_out = f"look={max(LOOKBACKS, key=lambda look: compute_sharpe(other_results[look]))}"
        assert (row["best"], row["held_out"]) == (max(sharpes, key=sharpes.get), held_out)
        expected = sharpes[study.pick.name], max(sharpes.values()), sharpes[held_out]
        assert tuple(row[["sharpe", "best_sharpe", "held_out_sharpe"]]) == pytest.approx(expected)
    weights = pd.read_csv(io.BytesIO(build_csv_exports(study)["market_weights.csv"].generate_csv()), index_col=0)
    assert weights.iloc[[0, 30, 90]].to_numpy().tolist() == [[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0.25] * 4]


def test_unpooled_markets_offer_pooling_in_question_and_finding():
    frame = make_market_frame()
    with pytest.raises(AmbiguousInputError, match=r"market_parameter \(--market-parameter\) to asset"):
        pbo.run(frame)
    study = pbo.run(frame, missing="zero")
    (finding,) = (finding for finding in study.audit if finding.code == "unpooled_markets")
    (choice,) = list_corrections(finding, study.returns, study.spec.read_options)
    assert finding.serious
    assert choice.options == {"market_parameter": "asset", "missing": None}
    assert study.markets is None
    sizes = frame.fillna(0).set_axis([f"n_assets={n}, look={look}" for n in range(4) for look in LOOKBACKS], axis=1)
    assert "unpooled_markets" not in [finding.code for finding in pbo.run(sizes).audit]


def test_unknown_market_parameter_is_rejected_with_suggestion():
    with pytest.raises(InputError, match="Did you mean 'asset'"):
        pbo.run(make_market_frame(), market_parameter="aset")


def test_factor_column_is_not_pooled():
    frame = make_market_frame()
    factor = np.random.default_rng(1).normal(0, 0.01, len(frame))
    returns = pbo.read_returns(frame.assign(MOM=factor), factors="MOM", market_parameter="asset")
    np.testing.assert_array_equal(returns.factors["MOM"], factor)
    np.testing.assert_array_equal(returns.values, pbo.read_returns(frame, market_parameter="asset").values)


def test_turnover_is_pooled_with_market_weights():
    frame = make_market_frame()
    returns = pbo.read_returns(frame, market_parameter="asset", turnover=frame.abs())
    np.testing.assert_allclose(returns.turnover[:, 0], select_columns(frame.abs(), [5] * 4).mean(axis=1))


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_pooled_study_survives_save_holdout_live_check_and_round(weighting, tmp_path):
    frame = make_market_frame(420)
    study = pbo.run(frame, market_weights=weighting, end=frame.index[349].date(), **SETTINGS)
    study.freeze()
    pbo.save_study(study, tmp_path / "pooled.study")
    reopened = pbo.open_study(tmp_path / "pooled.study")
    assert main(["verify", str(tmp_path / "pooled.study")]) == 0
    pd.testing.assert_frame_equal(reopened.pooling, study.pooling)
    np.testing.assert_array_equal(*(compute_market_weights(item.returns, item.pick) for item in (reopened, study)))
    live_results = pool_naively(select_columns(frame, [study.pick.name[5:]] * 4), weighting)[350:]
    for check in (study.check(), reopened.check(frame)):
        assert check.total == pytest.approx(np.prod(1 + live_results) - 1)
    with pytest.raises(InputError, match="no column for asset=AAA"):
        reopened.check(frame.iloc[:, 3:])
    assert pbo.run(frame, round_of=study).returns.market_panel.weighting == weighting


def test_sweep_of_several_markets_pools_separate_sweeps():
    prices = pd.read_csv("sample_data/currencies.csv", index_col=0, parse_dates=True).iloc[400:1400]
    prices.iloc[5::23, 1] = np.nan
    strategy = "sample_data/currencies.yaml"
    runs = [pbo.sweep(strategy, prices[[name]].dropna(), market_parameter=None).frame for name in prices]
    expected = pd.concat(runs).groupby(level=0).mean()
    np.testing.assert_allclose(pbo.sweep(strategy, prices).frame[list(expected)], expected, atol=1e-15)
    study = pbo.run(prices.iloc[:-50], strategy, n_blocks=4, noise_draws=19)
    study.freeze()
    assert study.check(prices).total == pytest.approx((1 + expected[study.pick.name].iloc[-50:]).prod() - 1)
    with pytest.raises(AmbiguousInputError, match="each of the 6 columns is a market"):
        pbo.sweep("sample_data/trend.yaml", prices)
