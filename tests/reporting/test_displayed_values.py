"""Every value in the report, the terminal summary and the chart titles, checked against the reference study."""

import html
import re
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from pbo_core.reporting.charts import candidates, data, paths, winners
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.terminal import format_study_summary
from tests import naive
from tests.reporting.reference_study import (
    BENCHMARK,
    DAILY_RISK_FREE,
    PICK_COLUMN,
    PICK_NAME,
    WALK_FORWARD_START,
    build_curve_summary_lines,
    build_decision_lines,
    build_degradation_lines,
    build_gate_lines,
    build_history_lines,
    build_risk_lines,
    build_significance_lines,
    build_verdict_lines,
    compute_annual_returns,
    extract_text,
    find_missing_lines,
    format_decimal,
    format_percent,
    load_results,
    make_candidate_matrix,
    run_reference_study,
)


@pytest.fixture(scope="module")
def report():
    return render_report(run_reference_study())


def test_reference_statistics_are_distinct_when_formatted():
    results = load_results()
    significance, forecast = results.significance, results.forecast
    p_values = (
        significance.noise_p_value,
        significance.spa_p_value,
        significance.reality_check_p_value,
        significance.pick_p_value,
        *(haircut.p_value for haircut in significance.haircuts.adjusted[::2]),
    )
    sharpes = (
        forecast.backtest,
        forecast.sharpe,
        forecast.low,
        forecast.high,
        significance.lo_sharpe,
        significance.lucky_sharpe,
        results.best.score,
        results.cpcv.mean_sharpe,
        results.walk_forward.sharpe,
    )
    fractions = (
        results.cscv.pbo,
        results.cscv.prob_loss,
        results.cpcv.pbo,
        results.cpcv.mean_cagr,
        significance.deflated_sharpe,
        significance.probabilistic_sharpe,
    )
    texts = [
        *(format_decimal(p_value, 3) for p_value in p_values),
        *map(format_decimal, sharpes),
        *map(format_percent, fractions),
    ]
    assert len(set(texts)) == len(texts)


def test_benchmark_metrics_use_same_rows_as_winners():
    benchmark = load_results().benchmark
    test_returns = [BENCHMARK.iloc[test_rows].tolist() for _, test_rows in naive.iterate_splits(750, 10, 2)]
    assert benchmark.cpcv.mean_cagr == pytest.approx(
        np.mean([naive.compute_score(returns, "cagr") for returns in test_returns])
    )
    assert benchmark.walk_forward.sharpe == pytest.approx(
        naive.compute_score(BENCHMARK.iloc[WALK_FORWARD_START:].tolist(), "sharpe", hurdle=DAILY_RISK_FREE)
    )


def test_report_contains_every_expected_line(report):
    expected = [
        *build_verdict_lines(),
        *build_gate_lines(),
        *build_significance_lines(),
        *build_curve_summary_lines(),
        *build_degradation_lines(),
        *build_decision_lines(),
        *build_risk_lines(),
        *build_history_lines(),
        "The selected strategy's parameters: fast = 10 and slow = 60.",
        "Survivorship",
    ]
    assert find_missing_lines(expected, extract_text(report)) == []


def test_first_two_report_pages_contain_verdict_gates_risk_and_date(report):
    text = " ".join(map(extract_text, re.findall(r'<section class="sheet">.*?</section>', report, re.DOTALL)))
    expected = [
        *build_verdict_lines()[:5],
        *build_gate_lines(),
        *build_risk_lines(),
        "Strategy under review:",
        "Cautions.",
        "1 validation setting was tried",
        "Hypothesis",
        "Survivorship",
        "One-year drawdown",
        "Stop if the cumulative return",
        "Signature",
    ]
    assert find_missing_lines(expected, text) == []
    assert date.fromisoformat(re.search(r"Made on (\S+)\.", text)[1]) >= datetime.now(UTC).date() - timedelta(1)


def test_report_text_before_spec_has_no_snake_case_names(report):
    assert re.findall(r"\w+_\w+", extract_text(report.partition("From the study file, or")[0])) == []


def test_terminal_summary_contains_every_expected_line():
    results = load_results()
    expected = [
        *build_verdict_lines(),
        f"CPCV PBO is {format_percent(results.cpcv.pbo)}. {results.cpcv.distinct_paths} of 9 paths are distinct.",
        *(
            f"{label}: Sharpe {format_decimal(metrics.sharpe)}, CAGR {format_percent(metrics.cagr)} "
            f"and maximum drawdown {format_percent(metrics.max_drawdown)}"
            for label, metrics in (
                ("Walk-forward over 7 windows", results.walk_forward),
                ("Index on the same dates", results.benchmark.walk_forward),
            )
        ),
        f"SPA p = {format_decimal(results.significance.spa_p_value, 3)}.",
        f"break even against Index at an extra cost of {format_decimal(results.costs.break_even_bps, 1)} basis points.",
        *(line.replace(" |", "") for line in (*build_gate_lines(), *build_decision_lines())),
    ]
    assert (
        find_missing_lines(expected, " ".join(format_study_summary(run_reference_study(), decide=True).split())) == []
    )


def test_report_chart_titles_state_expected_values(report):
    study, results, matrix = run_reference_study(), load_results(), make_candidate_matrix()
    significance, splits, final_equities = results.significance, study.cscv.splits, study.cpcv.curves.ffill().iloc[-1]
    train_median, test_median = (splits[column].quantile(0.5, "nearest") for column in ("train_score", "test_score"))
    rule_years, benchmark_years = map(
        compute_annual_returns, (study.walk_forward.path, BENCHMARK.iloc[WALK_FORWARD_START:])
    )
    sharpes = ((matrix - study.returns.risk_free.iloc[0]).mean() / matrix.std() * 252**0.5).unstack()
    path_sharpes = results.cpcv.paths.sharpe
    expected = [
        f"Sharpe against cash was {format_decimal(results.walk_forward.sharpe)} for the selection method and "
        f"{format_decimal(results.benchmark.walk_forward.sharpe)} for Index. "
        f"The method's maximum drawdown was {format_percent(results.walk_forward.max_drawdown)}",
        f"lost in {(rule_years < 0).sum()} of 3 years, "
        f"and earned more than Index in {(rule_years > benchmark_years).sum()}",
        f"PBO {format_percent(results.cscv.pbo)}: how often the in-sample winner ranks below the median",
        f"the in-sample winner's median relative rank is {format_percent(splits['relative_rank'].median(), 0)}",
        f"The in-sample winner's median Sharpe goes from {format_decimal(train_median)} to "
        f"{format_decimal(test_median)}",
        f"PBO is {format_percent(results.cscv.pbo)}; PBO with no skill is {format_percent(significance.noise_low, 0)} "
        f"to {format_percent(significance.noise_high, 0)} (p = {format_decimal(significance.noise_p_value, 3)})",
        f"After 30 trials, the selected strategy's deflated Sharpe is {format_percent(significance.deflated_sharpe)}",
        f"{splits['winner'].nunique()} of 12 candidates were ever the in-sample winner; "
        f"the most frequent took {format_percent(results.slippage.winners[0].share, 0)}",
        "With trials missing, every selection method's figures are upper limits",
        "In a year, at best: {} to {} in 90%".format(
            *map(format_percent, study.outlook().bands.loc[252, ["low", "high"]])
        ),
        f"The best cell scores {format_decimal(sharpes.loc[10, 60])}, and its neighbours "
        f"{format_decimal((sharpes.iloc[:, :3].sum().sum() - sharpes.loc[10, 60]) / 8)} on average",
        f"{(final_equities < 1).sum()} of 45 past CPCV test curves ended below their start",
        f"Sharpe is {format_decimal(path_sharpes.lowest)} to {format_decimal(path_sharpes.highest)}",
        f"Sharpe since {study.returns.index[study.fan.first_row].date()} runs from "
        f"{format_decimal(study.fan.sharpes.min())} to {format_decimal(study.fan.sharpes.max())}",
        f"break even against Index at {format_decimal(results.costs.break_even_bps, 1)} basis points of extra cost",
        f"PBO runs from {format_percent(study.sensitivity['pbo'].min())} "
        f"to {format_percent(study.sensitivity['pbo'].max())}",
        f"From a backtest Sharpe of {format_decimal(results.forecast.backtest)}, expect at most "
        f"{format_decimal(results.forecast.sharpe)} (90%: {format_decimal(results.forecast.low)} to ",
        "375 test",
    ]
    titles = list(map(html.unescape, re.findall(r'class="pbo-chart-title[^>]*>(.*?)<', report)))
    assert find_missing_lines(expected, "\n".join(titles)) == []
    assert len(titles) == len(expected)


def test_equity_heatmap_and_walk_forward_titles_state_expected_values():
    study, results, matrix = run_reference_study(), load_results(), make_candidate_matrix()
    gains = matrix.iloc[:, PICK_COLUMN].to_numpy().reshape(10, -1).sum(axis=1).clip(0)
    excess_returns = matrix.iloc[WALK_FORWARD_START:] - study.returns.risk_free.iloc[0]
    hindsight_sharpe = (excess_returns.mean() / excess_returns.std()).max() * 252**0.5
    expected = [
        f"In hindsight, {PICK_NAME} has the best Sharpe: {format_decimal(results.best.score)}",
        f"made {format_percent(gains.max() / gains.sum(), 0)} of its gains in block {gains.argmax() + 1}",
        f"Walk-forward earns a Sharpe of {format_decimal(results.walk_forward.sharpe)}",
        f"shows {format_decimal(hindsight_sharpe)}, and Index {format_decimal(results.benchmark.walk_forward.sharpe)}",
    ]
    charts = (
        data.plot_equity_curves(study),
        winners.plot_block_heatmap(study),
        paths.plot_walk_forward(study, study.walk_forward),
    )
    assert find_missing_lines(expected, " ".join(chart.title for chart in charts)) == []


@pytest.mark.parametrize(
    ("metric", "prefix", "format_value"),
    [("sharpe", "Sharpe typically falls", format_decimal), ("max_drawdown", "typically rises", format_percent)],
)
def test_metric_change_title_states_median_change(metric, prefix, format_value):
    study = run_reference_study()
    magnitude = abs(np.median(study.fall.test[metric] - study.fall.train[metric]))
    assert (
        f"{prefix} by {format_value(magnitude)}"
        in winners.plot_metric_change(study.fall, metric, study.returns, SplitTerms(is_leaked=False)).title
    )


def test_parameter_profile_title_states_best_level():
    mean_sharpes = run_reference_study().candidates.groupby("fast")["sharpe"].mean()
    expected = f"highest at fast {mean_sharpes.idxmax()}: {format_decimal(mean_sharpes.max())}"
    assert candidates.plot_parameter_profile(run_reference_study(), "fast").title.endswith(expected)


def test_candidate_title_states_sharpe_and_correlation_with_pick():
    study, matrix = run_reference_study(), make_candidate_matrix()
    correlation = matrix.iloc[:, 0].corr(matrix.iloc[:, PICK_COLUMN])
    expected = (
        f"Sharpe of {format_decimal(study.candidates['sharpe'].iloc[0])}, "
        f"and correlates with the selected strategy at {format_decimal(correlation)}"
    )
    assert candidates.plot_candidate_equity(study, 0).title.endswith(expected)


def test_distribution_title_states_fractions_below_threshold():
    cpcv = run_reference_study().cpcv
    split_fraction, path_fraction = (
        np.mean(metrics["sharpe"] < 1) for metrics in (cpcv.test_metrics, cpcv.path_metrics)
    )
    expected = (
        f"below 1.00 in {format_percent(split_fraction, 0)} of splits and {format_percent(path_fraction, 0)} of paths"
    )
    assert expected in paths.plot_metric_distribution(cpcv, "sharpe", 1, SplitTerms(is_leaked=False)).title
