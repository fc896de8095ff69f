import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pbo_core as pbo
from pbo_core.strategy.indicators import INDICATORS
from tests.matrices import TREND_DEMO_YAML, make_price_frame

PRICES = make_price_frame(300)
CLOSE = PRICES["close"]
FAST_AVERAGE, SLOW_AVERAGE = CLOSE.rolling(3).mean(), CLOSE.ewm(alpha=2 / 11, adjust=False).mean()
ABOVE_RULE, BELOW_RULE = "{type: above, left: a, right: b}", "{type: below, left: a, right: b}"
AVERAGE_INDICATORS = "[{id: a, kind: SMA, period: 3}, {id: b, kind: EMA, period: 10}]"
WARM_UP_BARS = 10


def make_strategy_yaml(entry_rule=ABOVE_RULE, exit_rule=BELOW_RULE, extra_keys="", indicators=AVERAGE_INDICATORS):
    return (
        f"strategy:\n  indicators: {indicators}\n"
        f"  rules:\n    entry: {entry_rule}\n    exit: {exit_rule}\n  {extra_keys}\n"
    )


def run_reference_backtest(entry_signal, is_exit, entry_position=1, exit_position=0, unit_cost=0.0):
    """Return the net return of each row after the warm-up. `is_exit` takes the row and the holding period."""
    position, holding_bars, results = 0, 0, []
    for row in range(WARM_UP_BARS, len(CLOSE) - 1):
        previous_position = position
        if position != entry_position and entry_signal.iloc[row]:
            position = entry_position
        elif is_exit(row, holding_bars):
            position = exit_position
        holding_bars = holding_bars + 1 if position == entry_position else 0
        price_return = CLOSE.iloc[row + 1] / CLOSE.iloc[row] - 1
        results.append(position * price_return - unit_cost * abs(position - previous_position))
    return results


def is_fast_below_slow(row):
    return FAST_AVERAGE.iloc[row] < SLOW_AVERAGE.iloc[row]


def backtest_first_candidate(strategy_yaml):
    return pbo.sweep(strategy_yaml, PRICES).values[:, 0].tolist()


@pytest.mark.parametrize(
    ("rule_type", "signal"),
    [
        ("above", FAST_AVERAGE > SLOW_AVERAGE),
        ("below", FAST_AVERAGE < SLOW_AVERAGE),
        ("cross_above", (FAST_AVERAGE > SLOW_AVERAGE) & (FAST_AVERAGE.shift() <= SLOW_AVERAGE.shift())),
        ("cross_below", (FAST_AVERAGE < SLOW_AVERAGE) & (FAST_AVERAGE.shift() >= SLOW_AVERAGE.shift())),
    ],
)
def test_comparison_rule_matches_reference_backtest(rule_type, signal):
    strategy_yaml = make_strategy_yaml(f"{{type: {rule_type}, left: a, right: b}}", "{type: after_bars, bars: 4}")
    expected = run_reference_backtest(signal, lambda row, holding_bars: holding_bars >= 4)
    assert backtest_first_candidate(strategy_yaml) == pytest.approx(expected)


@pytest.mark.parametrize(("key", "combine_signals"), [("all", operator.and_), ("any", operator.or_)])
def test_composite_rule_matches_reference_backtest(key, combine_signals):
    entry_rule = f"{{{key}: [{ABOVE_RULE}, {{type: below, left: close, right: 100}}]}}"
    exit_rule = f"{{{key}: [{BELOW_RULE}, {{type: after_bars, bars: 6}}]}}"
    expected = run_reference_backtest(
        combine_signals(FAST_AVERAGE > SLOW_AVERAGE, CLOSE < 100),
        lambda row, holding_bars: combine_signals(is_fast_below_slow(row), holding_bars >= 6),
    )
    assert backtest_first_candidate(make_strategy_yaml(entry_rule, exit_rule)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "entry_position", "exit_position"), [("long", 1, 0), ("short", -1, 0), ("long_short", 1, -1)]
)
def test_side_and_cost_match_reference_backtest(side, entry_position, exit_position):
    gross_returns, net_returns = (
        pbo.sweep(make_strategy_yaml(extra_keys=f"side: {side}\n  cost_bps: {cost_bps}"), PRICES)
        for cost_bps in (0, 25)
    )
    expected = run_reference_backtest(
        FAST_AVERAGE > SLOW_AVERAGE, lambda row, _: is_fast_below_slow(row), entry_position, exit_position, 0.0025
    )
    assert net_returns.values[:, 0].tolist() == pytest.approx(expected)
    assert gross_returns.values - net_returns.values == pytest.approx(0.0025 * net_returns.turnover)


def test_sweep_returns_every_combination_on_common_dates():
    returns = pbo.sweep(TREND_DEMO_YAML, PRICES)
    assert returns.parameters.to_numpy().tolist() == [[quick, trend] for quick in (8, 12, 20) for trend in (60, 120)]
    assert returns.index.equals(PRICES.index[121:])
    fixed_period_returns = pbo.sweep(TREND_DEMO_YAML.replace("{ sweep: [8, 12, 20] }", "12"), PRICES)
    assert returns.frame["quick=12, trend=60"].tolist() == fixed_period_returns.frame["trend=60"].tolist()


def test_sweep_range_with_fractional_step_includes_its_end():
    level_rule = "{type: above, left: close, right: {sweep: {from: 0.1, to: 0.3, step: 0.1}}}"
    returns = pbo.sweep(make_strategy_yaml(f"{{all: [{ABOVE_RULE}, {level_rule}]}}"), PRICES)
    assert returns.parameters["entry_level"].tolist() == [0.1, 0.2, 0.3]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    kind=st.sampled_from(list(INDICATORS)),
    rule_type=st.sampled_from(["above", "cross_above"]),
    shock_row=st.integers(25, 295),
    shock_factor=st.sampled_from([0.5, 0.98, 1.02, 2]),
)
def test_changing_later_prices_does_not_change_earlier_returns(kind, rule_type, shock_row, shock_factor):
    level = {"RSI": 50, "ROC": 0}.get(kind, "close")
    strategy_yaml = make_strategy_yaml(
        entry_rule=f"{{type: {rule_type}, left: a, right: {level}}}",
        exit_rule=f"{{type: below, left: a, right: {level}}}",
        extra_keys="side: long_short\n  cost_bps: 5",
        indicators=f"[{{id: a, kind: {kind}, period: {{sweep: [2, 20]}}}}]",
    )
    shocked_prices = PRICES.copy()
    shocked_prices.iloc[shock_row:] *= shock_factor
    original, shocked = pbo.sweep(strategy_yaml, PRICES), pbo.sweep(strategy_yaml, shocked_prices)
    unaffected_rows = shock_row - 21
    assert np.array_equal(original.values[:unaffected_rows], shocked.values[:unaffected_rows])
    # The position that earns the first changed return was also taken before the shock.
    assert np.array_equal(original.turnover[: unaffected_rows + 1], shocked.turnover[: unaffected_rows + 1])


def test_label_horizon_defaults_to_longest_included_holding_period():
    strategy_yaml = make_strategy_yaml(exit_rule="{type: after_bars, bars: {sweep: [2, 3, 7]}}")
    study = pbo.run(PRICES, spec=strategy_yaml)
    assert study.analysis.blocks.horizon == study.analysis.cpcv_groups.horizon == 7
    excluded_names = list(study.returns.parameters.query("bars == 7").index)
    assert pbo.run(PRICES, spec=strategy_yaml, exclude=excluded_names).analysis.blocks.horizon == 3


def test_profit_without_cost_bps_is_unproven():
    rising_prices = make_price_frame(900) * 1.004 ** np.arange(900)[:, None]
    strategy_yaml = make_strategy_yaml(exit_rule="{type: after_bars, bars: {sweep: [2, 4, 7]}}")
    assert pbo.run(rising_prices, spec=strategy_yaml).verdict.profit_reason == "before_costs"
    assert pbo.run(rising_prices, spec=strategy_yaml + "  cost_bps: 0\n").verdict.profit == "profitable"


def test_prices_before_start_warm_up_indicators():
    start = PRICES.index[100]
    prices_with_gap = PRICES.mask((PRICES.index == PRICES.index[3])[:, None] & np.ones(PRICES.shape, bool))
    returns = pbo.sweep(make_strategy_yaml(), prices_with_gap, start=start.date())
    assert returns.index[0] == start
    assert returns.values[:, 0] == pytest.approx(backtest_first_candidate(make_strategy_yaml())[-returns.row_count :])
