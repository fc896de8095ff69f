"""What the pages show for a study of one backtest."""

import streamlit as st

from pages.shell.components.controls import render_trials_control
from pages.shell.components.widgets import render_chart, render_html
from pbo_core.reporting.charts.single_backtest import plot_forecast_by_trials
from pbo_core.reporting.text.single_backtest import TRIAL_COUNT_GUIDANCE, TRIAL_COUNT_QUESTION
from pbo_core.study.study import Study


def render_trial_count_question(study: Study) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        with st.container():
            render_html("notice", TRIAL_COUNT_QUESTION, [TRIAL_COUNT_GUIDANCE])
        with st.container(width=170):
            render_trials_control(study)


def render_forecast_by_trials(study: Study, charts_per_row: int = 1) -> None:
    if forecast := study.analysis.single_trial_forecast:
        render_chart(plot_forecast_by_trials(study, forecast), charts_per_row=charts_per_row)


def render_alternatives_notice(study: Study) -> None:
    render_html("notice", "This needs more than one backtest.", [study.analysis.get_missing_alternatives_reason()])
