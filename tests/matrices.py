"""Returns matrices, prices and a strategy file shared by the tests."""

import numpy as np
import pandas as pd

TEXTBOOK_MATRIX = pd.DataFrame(
    [[8, 1, -4, 2], [9, 2, -2, 0], [-3, 1, 9, 2], [-5, 2, 8, 0], [2, 1, -1, 4], [-1, 2, 1, 1]], columns=list("ABCD")
)
INJECTION_NAMES = ["<script>alert(1)</script>", "![x](injected.png)", "=1+1", "10*20*30", "<b>bold</b> & $x$"]


def make_deterministic_matrix():
    """Return a 503 × 12 array from a closed formula, so that expected values depend on no random generator."""
    t, j = np.arange(1, 504)[:, None], np.arange(1, 13)
    return ((7 * t * t * j + 13 * t * j * j + 31 * t + 17 * j) % 2003 - 1001) / 100000 + j * 2e-5


def make_noise_matrix(row_count=500, candidate_count=20, seed=0, mean=0.0):
    """Return independent normal returns with 1% volatility on business days, in columns s00, s01 and so on."""
    values = np.random.default_rng(seed).normal(mean, 0.01, (row_count, candidate_count))
    index = pd.bdate_range("2018-01-01", periods=row_count, name="date")
    return pd.DataFrame(values, index, [f"s{number:02}" for number in range(candidate_count)])


def make_matrix_with_edge(**noise_options):
    """Return a noise matrix in which column s03 earns an extra 0.3% per row."""
    frame = make_noise_matrix(**noise_options)
    frame["s03"] += 0.003
    return frame


def make_injection_matrix():
    """Return a matrix whose best candidates have `INJECTION_NAMES`, so that those appear in every chart and text."""
    frame = make_noise_matrix(300, 12)
    frame.iloc[:, : len(INJECTION_NAMES)] += 0.003
    return frame.set_axis([*INJECTION_NAMES, *frame.columns[len(INJECTION_NAMES) :]], axis=1)


def make_price_frame(row_count=600, seed=0):
    """Return a `close` column that follows a geometric random walk on business days."""
    close = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, row_count).cumsum())
    return pd.DataFrame({"close": close}, pd.bdate_range("2018-01-01", periods=row_count, name="date"))


TREND_DEMO_YAML = """\
strategy:
  name: trend_demo
  indicators:
    - { id: quick, kind: EMA, period: { sweep: [8, 12, 20] } }
    - { id: trend, kind: EMA, period: { sweep: [60, 120] } }
  rules:
    entry: { type: cross_above, left: quick, right: trend }
    exit:  { type: cross_below, left: quick, right: trend }
  validation:
    method: cpcv
    k_test: 2
    n_groups: 10
    label_horizon_bars: 0
    embargo_pct: 0.5
    metrics: [pbo, sharpe, cagr, max_drawdown]
    require:
      pbo: { max: 0.4 }
      mean_sharpe: { min: 0.5 }
      worst_split_drawdown: { max: 0.25 }
"""


def make_backtest() -> pd.Series:
    """Return four years of one strategy's daily returns, with a Sharpe ratio of 1.86."""
    values = np.random.default_rng(1).normal(0.0017, 0.01, 1000)
    return pd.Series(values, pd.bdate_range("2020-01-01", periods=1000, name="date"), name="vendor")
