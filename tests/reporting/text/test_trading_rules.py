import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.trading_rules import describe_trading_rules

PRICES = pd.Series(
    100 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.01, 400)),
    pd.bdate_range("2020-01-01", periods=400),
    name="Close",
)
STRATEGY_TEMPLATE = """
strategy:
  indicators:
    - {id: fast, kind: EMA, period: {sweep: [3, 5, 8]}}
    - {id: strength, kind: RSI, period: 14}
  rules:
    entry: {type: cross_above, left: close, right: fast}
    exit:
      any:
        - {type: after_bars, bars: 5}
        - all: [{type: below, left: strength, right: 40}, {type: below, left: close, right: fast}]
  side: SIDE
"""


@pytest.mark.parametrize(
    ("side", "entry_action", "exit_action"),
    [("long", "go long", "exit"), ("short", "go short", "exit"), ("long_short", "go long", "go short")],
)
def test_description_names_swept_parameters_and_gives_fixed_values(side, entry_action, exit_action):
    assert describe_trading_rules(pbo.sweep(STRATEGY_TEMPLATE.replace("SIDE", side), PRICES)) == (
        f"Trading rules: {entry_action} when the close crosses above EMA(fast); {exit_action} when the number of days "
        "held reaches 5 or (RSI(14) is below 40 and EMA(fast) is above the close)."
    )


def test_first_page_states_trading_rules_and_benchmark_assumption():
    returns = pbo.sweep(STRATEGY_TEMPLATE.replace("SIDE", "long"), PRICES)
    study = pbo.run(returns, benchmark=PRICES.pct_change().dropna(), n_blocks=4, noise_draws=19)
    first_page = render_report(study).split('<section class="sheet">')[1]
    assert "Trading rules: go long when the close crosses above EMA(fast)" in first_page
    annual_mean = f"{252 * study.returns.benchmark.mean():.1%}".replace("-", "−")
    assert f"is taken to earn its historical mean of {annual_mean} a year" in first_page
