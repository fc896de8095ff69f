"""The Decide page: the selection rule, its outlook, freezing, live results and the candidate table."""

import streamlit as st

from pages.shell.components.candidate_table import render_candidate_table
from pages.shell.components.controls import render_setting
from pages.shell.components.layout import render_page
from pages.shell.components.markets import render_market_details, render_market_summary
from pages.shell.components.monitoring import render_csv_download, render_monitoring
from pages.shell.components.single_backtest import render_trial_count_question
from pages.shell.components.widgets import render_chart, render_html, render_section, render_view_choice
from pbo_core.reporting.charts import candidates
from pbo_core.reporting.charts.decision import plot_outlook, plot_rule_forecasts
from pbo_core.reporting.text import decision, findings, verdict_messages
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study


def render_rule_controls(study: Study) -> None:
    available_rules = [
        rule
        for rule, pick_name in study.analysis.require_result(Analysis.rules)["pick"].items()
        if isinstance(pick_name, str)
    ]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_setting(
            st.segmented_control,
            "rule",
            study.settings.rule,
            options=available_rules,
            format_func=format_setting_value,
            required=True,
        )
        if study.settings.rule == "top":
            render_setting(
                st.number_input,
                "top_n",
                study.analysis.top_n,
                min_value=1,
                max_value=study.returns.candidate_count,
                width=170,
            )
        render_csv_download(study, "Weights (CSV)", "pick_weights.csv")
        render_csv_download(study, "Returns (CSV)", "pick_returns.csv")


def render_rule_and_outlook(study: Study) -> None:
    if study.analysis.is_single_backtest:
        render_trial_count_question(study)
        forecast_slot = st.container()
    else:
        controls_slot, forecast_slot = st.columns(2, gap="medium", vertical_alignment="bottom")
        with controls_slot:
            render_rule_controls(study)
    with forecast_slot:
        render_html("figures", verdict_messages.build_headline_metrics(study)[1:], "pbo-headline")
    left, right = st.columns(2, gap="medium")
    if has_forecasts := has_rule_forecasts(study):
        with left:
            render_chart(plot_rule_forecasts(study), charts_per_row=2)
    if outlook := study.analysis.one_year_outlook:
        with right if has_forecasts else st.container():
            render_chart(plot_outlook(study, outlook), charts_per_row=2 if has_forecasts else 1)
        render_html("figures", decision.build_outlook_metrics(study, outlook))
    elif not study.analysis.needs_trial_count:
        reason = study.analysis.get_unavailable_reason(Analysis.one_year_outlook)
        render_html("notice", "There is no outlook.", [reason])
    if warnings := findings.collect_warnings(study):
        render_html("notice", "Caution.", warnings)


def has_rule_forecasts(study: Study) -> bool:
    return study.rules is not None and bool(study.rules["forecast"].notna().any())


def render_rules_table(study: Study) -> None:
    render_html("table", decision.build_rules_table(study))


def render_candidates(study: Study) -> None:
    if confidence_set_text := decision.describe_confidence_set(study):
        render_html("text", confidence_set_text)
    render_chart(candidates.plot_candidate_equity(study, render_candidate_table(study)))


def render_parameter_charts(study: Study, parameters: list[str]) -> None:
    if not findings.has_parameter_grid(study.returns):
        render_chart(candidates.plot_parameter_scores(study, parameters))
        return
    with st.container(horizontal=True):
        x_parameter = render_view_choice(st.selectbox, "Across", "x_parameter", parameters, width=240)
        y_choices = [name for name in parameters if name != x_parameter]
        y_parameter = (
            render_view_choice(st.selectbox, "And", "y_parameter", y_choices, width=240) if y_choices else None
        )
    left, right = st.columns(2, gap="medium")
    with left:
        render_chart(candidates.plot_parameter_profile(study, x_parameter), charts_per_row=2, key="x_profile")
    if y_parameter is not None:
        with right:
            render_chart(candidates.plot_parameter_profile(study, y_parameter), charts_per_row=2, key="y_profile")
        render_chart(candidates.plot_parameter_map(study, x_parameter, y_parameter))


def render_detail_sections(study: Study) -> None:
    if study.markets is not None:
        render_section("The result in each market", render_market_details, study, study.markets)
    if has_rule_forecasts(study):
        render_section("The selection methods, in a table", render_rules_table, study)
    if not study.analysis.is_single_backtest:
        render_section("Every candidate", render_candidates, study)
        if parameters := findings.find_varying_parameters(study.returns):
            render_section("Plateau or spike? The score by parameter", render_parameter_charts, study, parameters)


with render_page("Decide") as session:
    render_rule_and_outlook(session.study)
    render_monitoring(session)
    render_market_summary(session.study)
    render_detail_sections(session.study)
