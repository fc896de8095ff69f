"""The Luck page: significance tests of PBO and of profit."""

from typing import Any

import streamlit as st

from pages.shell.components.controls import render_trials_control
from pages.shell.components.layout import render_page
from pages.shell.components.search import render_leak_notice
from pages.shell.components.single_backtest import render_forecast_by_trials, render_trial_count_question
from pages.shell.components.widgets import render_chart, render_html, render_section, render_subheader
from pbo_core.diagnostics.significance.sharpe import SharpeStatistics
from pbo_core.diagnostics.significance.superiority import SuperiorityResult
from pbo_core.reporting.charts.significance import plot_deflated_sharpe, plot_noise_range
from pbo_core.reporting.tables import attribution, result_tables
from pbo_core.reporting.text import findings, search
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.verdict_messages import build_headline_metrics
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult
from pbo_core.study.study import Study


def render_unavailable_notice(study: Study, result: CachedResult[Any]) -> None:
    heading = f"Not available: {findings.RESULT_LABELS[result.name]}."
    render_html("notice", heading, [study.analysis.get_unavailable_reason(result)])


def render_significance_charts(study: Study) -> None:
    terms = SplitTerms.from_study(study)
    left, right = st.columns(2, gap="medium")
    with left:
        if study.noise:
            render_chart(plot_noise_range(study.noise, study.analysis.require_cscv(), terms), charts_per_row=2)
        else:
            render_unavailable_notice(study, Analysis.noise)
    with right:
        if study.sharpe:
            render_chart(plot_deflated_sharpe(study.sharpe, study.analysis.basis, terms), charts_per_row=2)
        else:
            render_unavailable_notice(study, Analysis.sharpe)
        with st.container(width=220):
            render_trials_control(study)


def render_backtest_significance(study: Study) -> None:
    render_html("figures", build_headline_metrics(study)[:1], "pbo-headline")
    render_trial_count_question(study)
    if study.sharpe and not study.analysis.needs_trial_count:
        render_chart(plot_deflated_sharpe(study.sharpe, study.analysis.basis, SplitTerms.from_study(study)))
    else:
        render_forecast_by_trials(study)


def render_profit_tests(study: Study) -> None:
    if (tests := study.superiority) is None:
        render_unavailable_notice(study, Analysis.superiority)
        return
    render_subheader("Is the profit more than luck?")
    render_html("text", findings.describe_superior_candidates(study, tests))
    render_html("table", result_tables.build_profit_tests_table(study, tests))


def render_superior_candidates(study: Study, tests: SuperiorityResult) -> None:
    render_html("table", result_tables.build_superior_candidates_table(tests, study.returns, max_rows=200))


def render_older_tests(study: Study, tests: SuperiorityResult) -> None:
    render_html("text", result_tables.describe_reality_check(tests))
    if study.haircuts:
        render_html("table", result_tables.build_haircuts_table(study, study.haircuts))
    else:
        render_html("text", f"There are no haircuts. {study.analysis.get_unavailable_reason(Analysis.haircuts)}")


def render_sharpe_table(study: Study, statistics: SharpeStatistics) -> None:
    render_html("table", result_tables.build_sharpe_table(study, statistics))


def render_detail_sections(study: Study) -> None:
    if study.sharpe:
        render_section("The selected strategy's Sharpe ratio in detail", render_sharpe_table, study, study.sharpe)
    if not study.analysis.is_single_backtest and (tests := study.superiority):
        if tests.superior:
            render_section("The candidates that pass the step-down test", render_superior_candidates, study, tests)
        render_section("Older tests: the Reality Check and haircuts", render_older_tests, study, tests)


def render_attribution(study: Study) -> None:
    if result := study.attribution:
        render_subheader(attribution.get_attribution_heading(study))
        render_html("text", attribution.describe_attribution(study, result))
        render_html("table", attribution.build_attribution_table(study, result))


with render_page("Luck") as session:
    study = session.study
    render_leak_notice(search.describe_matrix_leak(study))
    if reason := study.analysis.get_unavailable_reason(Analysis.resampler):
        render_html(
            "notice",
            "Luck cannot be measured on this data.",
            [f"{reason} The verdict cannot be favourable without these tests."],
        )
    elif study.analysis.is_single_backtest:
        render_backtest_significance(study)
    else:
        render_significance_charts(study)
        render_profit_tests(study)
    render_attribution(study)
    if not reason:
        render_detail_sections(study)
