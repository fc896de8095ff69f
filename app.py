"""The server's entry point, and the Verdict page: should the selected strategy be approved?

`streamlit run app.py` imports this module once to obtain `app`, and then runs it as `__main__` for each page view.
What only the page needs is imported lazily, so that the browser can load while the server imports it.
"""

import time
from functools import partial
from itertools import compress
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from pages.shell.compat.downloads import DOWNLOAD_ROUTE
from pages.shell.compat.server_lifespan import manage_server_lifespan
from pages.shell.compat.upload_tracking import track_upload_requests
from pages.shell.components.engine_warmup import delay_sessions_until_imported, wait_for_engine
lazy from pages.shell.components.buttons import render_button
lazy from pages.shell.components.layout import render_page
lazy from pages.shell.components.search import render_assumption_controls
lazy from pages.shell.components.single_backtest import render_forecast_by_trials, render_trial_count_question
lazy from pages.shell.components.widgets import (
    call_cached,
    render_chart,
    render_chart_row,
    render_html,
    render_section,
    render_subheader,
)
lazy from pages.shell.state.session_manager import get_session
lazy from pbo_core.reporting.charts.data import plot_equity_curves
lazy from pbo_core.reporting.charts.forecast import plot_forecast_steps
lazy from pbo_core.reporting.charts.paths import plot_split_curves
lazy from pbo_core.reporting.charts.selection import plot_degradation, plot_logit_histogram
lazy from pbo_core.reporting.charts.track_record import plot_out_of_sample_equity
lazy from pbo_core.reporting.tables import result_tables, track_record
lazy from pbo_core.reporting.text import (
    audit_history,
    findings,
    key_metrics,
    monitoring,
    recommendation,
    verdict_messages,
)
lazy from pbo_core.reporting.text.split_terms import SplitTerms
lazy from pbo_core.study.analysis import Analysis
lazy from pbo_core.study.study import Study


def extend_read_option(option: str, column_names: tuple[str, ...], **other_options: Any) -> None:
    """Append `column_names` to the list-valued read option `option`, and read the data again."""
    session = get_session()
    extended_names = (*getattr(session.source.options, option), *column_names)
    session.imports.correct_read_options(**{option: extended_names}, **other_options)


def render_inactive_winner_actions(study: Study) -> None:
    """Render the buttons that exclude idle winners, or declare cash-like columns to be strategies."""
    returns = study.returns
    inactive_names = tuple(compress(returns.names, returns.inactive_mask))
    cash_like_names = tuple(compress(returns.names, returns.cash_like_mask))
    flagged_names = dict.fromkeys((*study.analysis.inactive_winner_stats.names, *cash_like_names))
    idle_names = tuple(name for name in flagged_names if name not in inactive_names)
    with st.container(horizontal=True):
        if returns.candidate_count > len(idle_names) + len(inactive_names):
            set_aside = bool(inactive_names) or study.spec.read_options.set_aside or None
            render_button(
                "Set the idle candidates aside",
                on_click=partial(extend_read_option, "exclude", idle_names, set_aside=set_aside),
            )
        if undeclared_names := tuple(name for name in cash_like_names if name not in returns.is_cash):
            render_button(
                "The steady ones are strategies, not cash",
                on_click=partial(extend_read_option, "not_cash", undeclared_names),
                help="The report will say that you declared this.",
            )


def render_alerts(study: Study) -> None:
    render_html("notice", *recommendation.build_recommendation(study))
    if study.verdict.assumptions:
        render_assumption_controls(study)
    if study.frozen:
        render_html("notice", *monitoring.build_frozen_decision_notice(study, study.frozen))
    if study.gates:
        tone = "good" if study.passed else "bad"
        render_html("notice", "Acceptance criteria (gates).", [findings.summarize_gate_results(study)], tone)
    if other_results := audit_history.describe_other_results(study):
        render_html("notice", audit_history.HISTORY_HEADING, other_results, "warning")
    if warnings := findings.collect_warnings(study):
        render_html("notice", "Caution.", warnings)
    if study.analysis.inactive_winner_stats.is_above_threshold:
        render_inactive_winner_actions(study)


def render_backtest_verdict(study: Study) -> None:
    """Render the verdict on one backtest, which leads with the hidden trials and asks for their number."""
    render_html("proposal", findings.describe_pick(study))
    render_html("figures", verdict_messages.build_headline_metrics(study), "pbo-headline")
    render_trial_count_question(study)
    render_html("answers", verdict_messages.build_verdict_messages(study), verdict_messages.explain_verdict(study))
    with st.container(key="alerts", gap="xsmall"):
        render_alerts(study)
    render_forecast_by_trials(study)


def render_selection_verdict(study: Study) -> None:
    """Render the verdict and its charts. The charts come first, since the verdict waits for the bootstraps."""
    render_html("proposal", findings.describe_pick(study))
    headline_slot, verdict_slot = st.empty(), st.empty()
    with headline_slot:
        render_html("figures", verdict_messages.build_headline_metrics(study, wait=False), "pbo-headline")
    with verdict_slot:
        render_html("answers", verdict_messages.build_verdict_messages(study, wait=False))
    alerts_slot = st.container(key="alerts", gap="xsmall")
    ranking, terms = study.analysis.pbo_ranking, SplitTerms.for_curves(study)
    charts = [plot_logit_histogram(ranking, terms), plot_degradation(ranking, terms, max_points=400)]
    charts += [call_cached(plot_split_curves, study.cpcv, terms, max_points=80)] if study.cpcv else []
    render_chart_row(*charts, height=225, charts_per_row=3)
    with st.container(key="compiling"):
        wait_for_engine("verdict")
    if not study.analysis.is_cached(Analysis.noise):
        time.sleep(0.1)  # The browser usually shares these CPU cores: let it paint before the bootstraps start.
    with headline_slot:
        render_html("figures", verdict_messages.build_headline_metrics(study), "pbo-headline")
    with verdict_slot:
        render_html("answers", verdict_messages.build_verdict_messages(study), verdict_messages.explain_verdict(study))
    with alerts_slot:
        render_alerts(study)


def render_verdict(study: Study) -> None:
    if study.cscv:
        render_selection_verdict(study)
    else:
        render_backtest_verdict(study)
    render_html("figures", key_metrics.build_key_metrics(study))
    if study.forecast:
        with st.container(width=760):
            render_chart(plot_forecast_steps(study, study.forecast))


def render_gates_table(study: Study) -> None:
    render_html("table", result_tables.build_gates_table(study))


def render_track_record(study: Study) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        if study.analysis.is_single_backtest:
            render_chart(call_cached(plot_equity_curves, study), charts_per_row=2)
        elif study.out_of_sample is None:
            render_html("text", track_record.describe_out_of_sample_record(study))
        else:
            render_chart(plot_out_of_sample_equity(study, study.out_of_sample), charts_per_row=2)
    with right:
        render_html("table", track_record.build_risk_table(study))


def render_assumptions(study: Study) -> None:
    render_html("table", track_record.build_assumptions_table(study))
    if not study.gates:
        render_html(
            "text", f"{findings.summarize_gate_results(study)} Set acceptance criteria (gates) on the Review page."
        )
    if study.cscv:
        render_html(
            "caption",
            f"{findings.describe_best_candidate(study)} {findings.describe_design(study)} "
            f"{findings.describe_ties(study.analysis.pbo_ranking)}",
        )
    render_subheader("What these figures cannot show")
    render_html("items", [*findings.list_report_limitations(study), *findings.describe_unavailable_results(study)])


if __name__ == "__main__":
    with render_page("Verdict") as session:
        study = session.study
        render_verdict(study)
        if study.gates:
            render_section("Each acceptance criterion", render_gates_table, study)
        render_section(track_record.get_track_record_heading(study), render_track_record, study)
        render_section("What these figures rest on, and what they cannot show", render_assumptions, study)
else:
    middleware = [Middleware(delay_sessions_until_imported), Middleware(track_upload_requests)]
    app = st.App(__file__, routes=[DOWNLOAD_ROUTE], middleware=middleware, lifespan=manage_server_lifespan)
