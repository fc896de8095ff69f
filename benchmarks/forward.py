"""Forecasts and verdicts against realized results, on real prices: python -m benchmarks.forward

Each rule family is swept over each of 20 US stocks and the S&P 500 index, from 1990 to 2022, as shipped with skfolio.
Each window has five years of history and a three-year holdout, and advances by three years.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from skfolio.datasets import load_sp500_dataset, load_sp500_index

import pbo_core as pbo
from benchmarks.timing import print_table_header, print_table_row
from pbo_core.diagnostics.decision.forecast import Z_90

ROWS_PER_YEAR = 252
HISTORY_ROWS, HOLDOUT_ROWS = 5 * ROWS_PER_YEAR, 3 * ROWS_PER_YEAR
TOP_FRACTION = 0.15


def _format_strategy(indicators: dict[str, tuple[str, list[int]]], entry: str, exit_: str, side: str) -> str:
    """Return a strategy spec in YAML. `indicators` maps each id to its kind and the periods to sweep."""
    entries = (
        f"{{id: {name}, kind: {kind}, period: {{sweep: {periods}}}}}" for name, (kind, periods) in indicators.items()
    )
    rules = f"{{entry: {{{entry}}}, exit: {{{exit_}}}}}"
    return f"strategy:\n  {{indicators: [{', '.join(entries)}], rules: {rules}, side: {side}, cost_bps: 2}}"


FAMILIES = {
    "Crossover, long and short": _format_strategy(
        {"fast": ("SMA", [2, 5, 10, 20, 30]), "slow": ("SMA", list(range(40, 221, 20)))},
        "type: above, left: fast, right: slow",
        "type: below, left: fast, right: slow",
        "long_short",
    ),
    "Breakout, long": _format_strategy(
        {"high": ("HIGHEST", [10, 20, 40, 60, 90, 120, 200]), "low": ("LOWEST", [5, 10, 20, 40, 60, 90])},
        "type: above, left: close, right: high",
        "type: below, left: close, right: low",
        "long",
    ),
    "RSI pullback, long": _format_strategy(
        {"rsi": ("RSI", [2, 3, 5, 8, 14])},
        "type: below, left: rsi, right: {sweep: [25, 35, 45]}",
        "type: above, left: rsi, right: {sweep: [50, 60, 70]}",
        "long",
    ),
    "Momentum, long and short": _format_strategy(
        {"change": ("ROC", [5, 10, 20, 40, 60, 120, 220])},
        "type: above, left: change, right: {sweep: [0, 2, 5]}",
        "type: below, left: change, right: {sweep: [0, -2, -5]}",
        "long_short",
    ),
}


def iterate_windows(prices: pd.DataFrame, benchmark: str | None) -> Iterator[tuple[str, pbo.Study, pbo.Returns]]:
    """Yield the family name, the study and the holdout returns of each family, asset and window."""
    for family, strategy in FAMILIES.items():
        for _, close in prices.items():
            returns = pbo.sweep(strategy, close.dropna())
            for end in range(HISTORY_ROWS, returns.row_count - HOLDOUT_ROWS + 1, HOLDOUT_ROWS):
                study = pbo.run(returns.slice_rows(slice(end - HISTORY_ROWS, end)), benchmark=benchmark)
                yield family, study, returns.slice_rows(slice(end, end + HOLDOUT_ROWS))


def evaluate_outlook(study: pbo.Study, holdout: pbo.Returns) -> dict[str, float]:
    """Compare the outlook with the pick's first holdout year, and return the outcomes by column title."""
    outlook = study.outlook()
    equity = np.cumprod(1 + holdout.values[:ROWS_PER_YEAR, study.pick.column_index])
    low, high, stop = outlook.bands[["low", "high", "stop"]].to_numpy().T
    is_in_band = (low <= equity - 1) & (equity - 1 <= high)
    max_drawdown = (1 - equity / np.maximum.accumulate(np.maximum(equity, 1))).max()
    return {
        "3-month band held": float(is_in_band[ROWS_PER_YEAR // 4 - 1]),
        "12-month band held": float(is_in_band[-1]),
        "Stop line touched": float((equity - 1 <= stop).any()),
        "Drawdown mark passed": float(max_drawdown > outlook.drawdown),
        "Losing years expected": outlook.chance_of_loss,
        "Losing years": float(equity[-1] < 1),
    }


def evaluate_window(family: str, study: pbo.Study, holdout: pbo.Returns) -> dict[str, object]:
    """Return the verdict, the forecast and the pick's realized Sharpe ratio on the basis, using the study's beta."""
    column = study.pick.column_index
    beta = study.analysis.basis.betas[:, column].sum()
    pick_returns = holdout.values[:, column] - beta * holdout.buy_and_hold.to_numpy()
    realized_sharpe = np.sqrt(ROWS_PER_YEAR) * pick_returns.mean() / max(pick_returns.std(ddof=1), 1e-12)
    sharpes = holdout.values.mean(axis=0) / np.maximum(holdout.values.std(axis=0), 1e-12)
    outcome = {
        "family": family,
        "selection": study.verdict.selection,
        "profit": study.verdict.profit,
        "realized": realized_sharpe,
        "bottom_half": sharpes[column] < np.median(sharpes),
    }
    if forecast := study.forecast:
        sampling_margin = Z_90 * np.sqrt(ROWS_PER_YEAR / HOLDOUT_ROWS)
        low, high = (np.hypot(bound - forecast.sharpe, sampling_margin) for bound in (forecast.low, forecast.high))
        outcome |= {
            "backtest": forecast.backtest,
            "adjusted": forecast.adjusted,
            "forecast": forecast.sharpe,
            "covered": float(-low <= realized_sharpe - forecast.sharpe <= high),
            **evaluate_outlook(study, holdout),
        }
    return outcome


def print_forecast_errors(groups: list[tuple[str, pd.DataFrame]]) -> None:
    """Print each estimate's mean error and root mean square error in the realized Sharpe ratio, beside that of zero."""
    estimates = ("backtest", "adjusted", "forecast", "zero")
    titles = (f"{estimate.capitalize()}: bias / RMSE" for estimate in estimates)
    print_table_header("Sweeps", "Count", "Forecast", "What followed", *titles, "Widened range held")
    for name, group in groups:
        means = (f"{group[column].mean():.2f}" for column in ("forecast", "realized"))
        errors = (group.assign(zero=0)[estimate] - group["realized"] for estimate in estimates)
        cells = (f"{error.mean():+.2f} / {np.sqrt((error**2).mean()):.3f}" for error in errors)
        print_table_row(name, len(group), *means, *cells, f"{group['covered'].mean():.1%}")


def print_summary(outcomes: pd.DataFrame) -> None:
    with_forecast = outcomes.dropna()
    highest = with_forecast.nlargest(round(TOP_FRACTION * len(with_forecast)), "forecast")
    groups = [*with_forecast.groupby("family", sort=False), ("All", with_forecast)]
    groups.append((f"Top {TOP_FRACTION:.0%} of forecasts", highest))
    print_forecast_errors(groups)
    outlook_columns = list(outcomes.columns[outcomes.columns.get_loc("covered") + 1 :])
    print_table_header("Sweeps", *outlook_columns)
    for name, group in groups:
        print_table_row(name, *(f"{group[column].mean():.1%}" for column in outlook_columns))
    print_table_header("Answer", "Sweeps", "Backtest", "Forecast", "What followed", "Lost", "In the bottom half")
    for question in ("selection", "profit"):
        for verdict, group in outcomes.groupby(question):
            means = (f"{group[column].mean():.2f}" for column in ("backtest", "forecast", "realized"))
            fractions = (f"{mask.mean():.0%}" for mask in (group["realized"] < 0, group["bottom_half"]))
            print_table_row(f"{question} {verdict}", len(group), *means, *fractions)


def main() -> None:
    prices = load_sp500_dataset().join(load_sp500_index(), how="inner")
    for benchmark in (None, "buy_and_hold"):
        print(f"\nAgainst {benchmark or 'zero'}")
        print_summary(pd.DataFrame(evaluate_window(*window) for window in iterate_windows(prices, benchmark)))


if __name__ == "__main__":
    main()
