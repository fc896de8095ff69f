"""A reference study whose statistics are all distinct, and the text that the report and the pages must show for it.

Values are formatted here independently of `pbo_core.reporting`. In an expected line, "|" ends a table cell.
"""

import html
import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd

import pbo_core as pbo
from tests import naive
from tests.matrices import make_noise_matrix

BENCHMARK = make_noise_matrix(750, 1, seed=8, mean=0.0005)["s00"].rename("Index")
GATES = {"forecast_low": {"min": 2}, "deflated_sharpe": {"min": 0.1}, "mean_cagr": {"min": 0.05}}
PICK_COLUMN, PICK_NAME = 5, "fast=10, slow=60"
BASIS_DESCRIPTION = "Index, after its beta (alpha)"
DAILY_RISK_FREE = 1.02 ** (1 / 252) - 1
WALK_FORWARD_START = 225


def make_candidate_matrix():
    """Return a 3 x 4 parameter grid of varying volatility and beta, with an edge in `PICK_COLUMN`."""
    frame = make_noise_matrix(750, 12, seed=11) * np.linspace(0.6, 1.8, 12)
    frame += np.outer(BENCHMARK, np.linspace(0.9, 0.1, 12))
    frame.iloc[:, PICK_COLUMN] += 0.0012
    return frame.set_axis(pd.MultiIndex.from_product([[5, 10, 20], [40, 60, 80, 100]], names=["fast", "slow"]), axis=1)


@cache
def run_reference_study():
    frame = make_candidate_matrix()
    options = {"benchmark": BENCHMARK, "risk_free": 0.02, "turnover": 20 * frame.abs(), "require": GATES}
    return pbo.run(frame, n_blocks=10, n_trials=30, sensitivity_blocks=[6], label_horizon_bars=1, **options)


@cache
def load_results():
    """Return the reference study's `to_dict()` with attribute access to its keys."""
    return json.loads(json.dumps(run_reference_study().to_dict()), object_hook=lambda fields: SimpleNamespace(**fields))


def format_decimal(value, digits=2):
    return f"{value:.{digits}f}".replace("-", "−")


def format_percent(fraction, digits=1):
    return f"{round(100 * fraction, digits):g}%".replace("-", "−")


def format_fixed_percent(fraction, digits=1):
    """Return a percentage that keeps trailing zeros, as the track record tables do."""
    return f"{format_decimal(100 * fraction, digits)}%"


def extract_text(markup):
    """Return the visible text of `markup`, with " |" after each table cell."""
    content = re.sub(r"<script.*?</script>|<style.*?</style>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</t[dh]>", " |", content))).split())


def find_missing_lines(lines, text):
    return [line for line in lines if line not in text]


def compute_annual_returns(returns):
    return (1 + returns).groupby(returns.index.year).prod() - 1


def build_verdict_lines():
    results, pick_returns = load_results(), make_candidate_matrix().iloc[:, PICK_COLUMN].tolist()
    significance, forecast = results.significance, results.forecast
    paths, benchmark_returns = results.cpcv.paths, BENCHMARK.tolist()
    return [
        f"PBO {format_percent(results.cscv.pbo)} PBO, the probability",
        f"Forecast Sharpe Backtest {format_decimal(forecast.backtest)}. Expect at most "
        f"{format_decimal(forecast.sharpe)} (90%: {format_decimal(forecast.low)} to "
        f"{format_decimal(forecast.high)}) "
        f"Annualised, for {PICK_NAME}, against {BASIS_DESCRIPTION}. An upper limit: the data holds 12 of 30 trials.",
        f"work? Unproven The in-sample winner ranked in the bottom half in {format_percent(results.cscv.pbo)} of the "
        "splits.",
        "money? Profitable The selected strategy's record is better than a search of 30 trials explains "
        f"(p = {format_decimal(significance.pick_p_value, 3)}), and a profit remains net of selection bias. "
        f"Measured against {BASIS_DESCRIPTION}.",
        "The two answers differ because the selected strategy earns",
        f"p-value of PBO {format_decimal(significance.noise_p_value, 3)} PBO with no skill: "
        f"{format_percent(significance.noise_low, 0)} to {format_percent(significance.noise_high, 0)}",
        f"Adjusted p-value {format_decimal(significance.pick_p_value, 3)} against Index; significant only up to 0.05",
        f"Deflated Sharpe {format_percent(significance.deflated_sharpe)} against Index; significant only above 95%",
        f"Probability of loss in past splits {format_percent(results.cscv.prob_loss)} of 252 CSCV splits, "
        "against 2% a year",
        f"CPCV paths' CAGR {format_percent(paths.cagr.mean)} "
        f"backtest: {format_percent(naive.compute_score(pick_returns, 'cagr'))}; "
        f"Index: {format_percent(naive.compute_score(benchmark_returns, 'cagr'))}",
        f"CPCV paths' worst drawdown {format_percent(paths.max_drawdown.highest)} "
        f"backtest: {format_percent(naive.compute_max_drawdown(pick_returns, 'return'))}; "
        f"Index: {format_percent(naive.compute_max_drawdown(benchmark_returns, 'return'))}",
        f"Strategy under review: {PICK_NAME}. The selection method is “best”: the highest Sharpe of 12 candidates.",
        "Recommendation: do not approve. 1 acceptance criterion failed.",
        "Of 12 candidates, the selected strategy has the best Sharpe on its own returns over the full history: "
        f"{format_decimal(results.best.score)}. "
        f"It wins {format_percent(results.slippage.winners[0].share)} of the splits.",
        f"{results.cscv.below_median} of 252 splits are below the median, and 0 on it "
        "(which PBO does not count). 0 had",
        "uses 10 blocks and 252 splits, and ranks by Sharpe. Its purge is 1 day, and its embargo is 0 days.",
        "tests 2 of 10 groups, which gives 45 splits and 9 paths. Its embargo is 7 days.",
        "2 passed, 1 failed.",
        "The data holds 12 of the 30 trials that were run.",
    ]


def build_gate_lines():
    results = load_results()
    return [
        f"Forecast's low end, against Index | {format_decimal(results.forecast.low)} | at least 2 | Failed | "
        "The value is below the minimum.",
        f"Deflated Sharpe, against Index | {format_percent(results.significance.deflated_sharpe)} | at least 10% | "
        "Passed |",
        f"Mean out-of-sample CAGR (full CPCV paths) | {format_percent(results.cpcv.paths.cagr.mean)} | "
        "at least 5% | Passed |",
    ]


def build_risk_column(returns):
    """Return the expected cells of the risk table for the series `returns`, by row label."""
    benchmark = BENCHMARK[returns.index]
    beta, alpha = np.polyfit(benchmark - DAILY_RISK_FREE, returns - DAILY_RISK_FREE, 1)
    active, sharpe = returns - benchmark, naive.compute_score(returns.tolist(), "sharpe", hurdle=DAILY_RISK_FREE)
    return {
        "From": str(returns.index[0].date()),
        "Return, annualised": format_fixed_percent(naive.compute_score(returns.tolist(), "cagr")),
        "Volatility, annualised": format_fixed_percent(returns.std() * 252**0.5),
        "Sharpe, no benchmark subtracted": format_decimal(sharpe),
        "Beta": format_decimal(beta),
        "Alpha, annualised": format_fixed_percent(252 * alpha) if active.any() else "",
        "Information ratio": format_decimal(active.mean() / active.std() * 252**0.5) if active.any() else "",
        "Maximum drawdown": format_fixed_percent(naive.compute_max_drawdown(returns.tolist(), "return")),
        "Expected shortfall": format_fixed_percent(-returns[returns <= returns.quantile(0.05)].mean(), 2),
    }


def build_risk_lines():
    pick_returns, oos_returns = make_candidate_matrix().iloc[:, PICK_COLUMN], run_reference_study().walk_forward.path
    columns = list(map(build_risk_column, (pick_returns, BENCHMARK, oos_returns, BENCHMARK.iloc[WALK_FORWARD_START:])))
    rows = [" | ".join([label, *(column[label] for column in columns)]) for label in columns[0]]
    return [
        "Backtest | Index, whole history | Out-of-sample | Index, test period |",
        f"Sharpe against Index | {format_decimal(load_results().forecast.backtest)} | | | |",
        *(" ".join(row.split()) for row in rows),
        f"Period | 2018-01-01 to {BENCHMARK.index[-1].date()}: 750 days, 3.0 years. |",
        f"Measured against | {BASIS_DESCRIPTION}. | Risk-free rate | 2% a year. | Costs | Not stated",
        "Trials | 30, of which 12 are in the data.",
    ]


def build_history_lines():
    """Return the expected table rows of the year 2019 and of the worst drawdown."""
    pick_returns, oos_returns = make_candidate_matrix().iloc[:, PICK_COLUMN], run_reference_study().walk_forward.path
    equity = (1 + oos_returns).cumprod()
    drawdowns = 1 - equity / equity.cummax().clip(lower=1)
    trough_date = drawdowns.idxmax()
    start_date = oos_returns.index[oos_returns.index.get_loc(equity[:trough_date].idxmax()) + 1]
    assert drawdowns[trough_date:].all()
    annual_returns = [compute_annual_returns(returns)[2019] for returns in (pick_returns, BENCHMARK, oos_returns)]
    benchmark_return = (1 + BENCHMARK[start_date:trough_date]).prod() - 1
    return [
        "2019 | {} | {} | {} |".format(*map(format_fixed_percent, annual_returns)),
        f"{format_fixed_percent(drawdowns.max())} | {start_date.date()} | {trough_date.date()} | Not yet | "
        f"{len(drawdowns[start_date:])} | {format_fixed_percent(benchmark_return)} |",
    ]


def build_significance_lines():
    significance = load_results().significance
    superior_p_values = vars(significance.superior)
    return [
        f"Backtest Sharpe | {format_decimal(load_results().forecast.backtest)} |",
        f"Adjusted for autocorrelation | {format_decimal(significance.lo_sharpe)} |",
        f"Expected maximum Sharpe | {format_decimal(significance.lucky_sharpe)} | Expected from 30 trials",
        f"Deflated Sharpe | {format_percent(significance.deflated_sharpe)} |",
        f"Probabilistic Sharpe | {format_percent(significance.probabilistic_sharpe)} |",
        f"Minimum backtest length | {format_decimal(significance.min_backtest_years, 1)} years |",
        f"Minimum track record | {format_decimal(significance.min_track_record_years, 1)} years |",
        "This history has 3.0.",
        f"Effective trials | {format_decimal(significance.effective_trials, 1)} |",
        f"For the selected strategy, {PICK_NAME}, against {BASIS_DESCRIPTION}.",
        f"Allowing for these columns, but not for the other trials, {len(superior_p_values)} of 12 candidates beat",
        f"Adjusted (Romano-Wolf) | {format_decimal(significance.pick_p_value, 3)} |",
        f"Hansen's SPA | {format_decimal(significance.spa_p_value, 3)} |",
        *(f"{name} | {format_decimal(p_value, 3)} |" for name, p_value in superior_p_values.items()),
    ]


def build_reality_check_and_haircut_lines():
    significance = load_results().significance
    haircuts = significance.haircuts
    return [
        f"White's Reality Check gives p = {format_decimal(significance.reality_check_p_value, 3)}.",
        "The corrections are for 30 trials.",
        f"None | {format_decimal(haircuts.p_value, 3)} | {format_decimal(haircuts.sharpe)} | 0% |",
        *(
            f"{haircut.method} | {format_decimal(haircut.p_value, 3)} | {format_decimal(haircut.sharpe)} | "
            f"{format_percent(haircut.cut, 0)} |"
            for haircut in haircuts.adjusted
        ),
    ]


def build_curve_summary_lines():
    lines, cpcv, benchmark = [], load_results().cpcv, run_reference_study().cpcv.benchmark_selection
    for sample_label, summaries, benchmark_metrics in (
        ("45 splits", cpcv.splits, benchmark.test_metrics),
        ("9 paths", cpcv.paths, benchmark.path_metrics),
    ):
        for metric, label, format_value in (
            ("sharpe", "Sharpe (annualised)", format_decimal),
            ("cagr", "CAGR (%)", format_percent),
            ("max_drawdown", "Maximum drawdown (%)", format_percent),
        ):
            statistics = (*vars(getattr(summaries, metric)).values(), benchmark_metrics[metric].mean())
            lines.append(f"{label} | {sample_label} | {' | '.join(map(format_value, statistics))} |")
    return lines


def build_degradation_lines():
    means, degradation = load_results().slippage.fall, run_reference_study().fall
    sharpe, drawdown = means.sharpe, means.max_drawdown
    return [
        f"Sharpe (annualised) | {format_decimal(sharpe.train)} | {format_decimal(sharpe.test)} | "
        f"{format_decimal(sharpe.test - sharpe.train)} | "
        f"{format_percent(np.mean(degradation.test['sharpe'] < degradation.train['sharpe']), 0)} |",
        f"Maximum drawdown (%) | {format_percent(drawdown.train)} | {format_percent(drawdown.test)} | "
        f"{format_percent(drawdown.test - drawdown.train)} | "
        f"{format_percent(np.mean(degradation.test['max_drawdown'] > degradation.train['max_drawdown']), 0)} |",
        f"Mean (% a day) | {100 * means.mean.train:#.3g}% | {100 * means.mean.test:#.3g}% |",
        f"Mean excess (% a day) | {100 * means.excess.train:#.3g}% | {100 * means.excess.test:#.3g}% |",
        f"Turnover (% a day) | {100 * means.turnover.train:#.3g}% | {100 * means.turnover.test:#.3g}% |",
        "Means over 252 splits. The excess is over the benchmark, Index.",
    ]


def build_decision_lines():
    results, forecast = run_reference_study().to_dict(decide=True), load_results().forecast
    outlook, lines = results["outlook"], []
    labels = {
        "best": "Best candidate (chosen)",
        "plateau": "Plateau's centre",
        "top": "Top few, blended",
        "all": "All, blended",
    }
    for rule, row in results["rules"].items():
        cells = {name: format_decimal(value) for name, value in row.items() if isinstance(value, float)}
        label = labels[rule]
        gap_template = "" if rule == "best" else " {gap} ({gap_low} to {gap_high}) |"
        template = "{backtest} | {forecast} ({low} to {high}) | {walk_forward} |" + gap_template
        lines.append(f"{label} | {row['pick']} | {template.format(**cells)}")
    for month_count, row_index in ((3, 62), (12, 251)):
        median, low, high = (format_percent(outlook["bands"][name][row_index]) for name in ("median", "low", "high"))
        lines.append(f"Median return, next {month_count} months At most {median} 90% range, at best: {low} to {high}")
    return [
        *lines,
        f"One-year drawdown, 97.5th percentile At least {format_percent(outlook['drawdown'])}",
        f"Probability of a losing year At least {format_percent(outlook['chance_of_loss'], 0)}",
        f"Track record needed Over 100 years to prove the forecast Sharpe of {format_decimal(forecast.sharpe)}",
        f"keeps {len(results['confidence_set'])} of 12 candidates, at 90%, by mean result against Index",
    ]
