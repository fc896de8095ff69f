"""The "When to stop" section of the Decide page: freezing, the holdout, live uploads and their check."""

from functools import partial
from typing import Any

import streamlit as st

from pages.shell.compat.downloads import render_download_button
from pages.shell.compat.streamlit_internals import render_uploader
from pages.shell.components.buttons import render_button, render_confirmation
from pages.shell.components.upload import render_question
from pages.shell.components.widgets import (
    get_view_state,
    render_chart,
    render_error,
    render_html,
    render_subheader,
    render_view_control,
)
from pages.shell.state.session import Session
from pbo_core.config.settings import ReadOptions, get_field_choices
from pbo_core.errors import AmbiguousInputError
from pbo_core.monitoring.live_warnings import describe_skipped_rows
from pbo_core.reporting import exports
from pbo_core.reporting.charts.monitoring import plot_live_check
from pbo_core.reporting.text import monitoring
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.files import make_file_stem

_LIVE_READ_OPTIONS = ("kind", "column", "cash_flows", "candidate_column")


def render_csv_download(study: Study, label: str, filename: str) -> None:
    export = exports.build_csv_exports(study)[filename]
    render_download_button(label, f"{make_file_stem(study.name)}-{filename}", export.generate_csv, type="tertiary")


def _render_max_drawdown_input(study: Study) -> float | None:
    """Render the input for the user's drawdown limit, and return it as a fraction or in money."""
    is_percent = study.returns.unit == "return"
    value: float | None = render_view_control(
        st.number_input,
        f"Your maximum drawdown ({'%' if is_percent else 'money'})",
        f"max_drawdown_{study.returns.unit}_{study.id}",
        None,
        clearable=True,
        min_value=0.0,
        max_value=99.9 if is_percent else None,
        step=1.0,
        format="%g",
        placeholder="Optional",
        help="A loss from the highest point since the freeze at which you would stop, whatever the stop line says.",
        width=250,
    )
    return round(value / (100 if is_percent else 1), 12) if value else None


def _render_freeze_prompt(session: Session) -> None:
    study = session.study
    render_html(
        "text",
        "Before you trade, freeze the study: the audit log then fixes the selected strategy, its forecast and the "
        "stop line, which is the cumulative return at which to stop trading. "
        f"{monitoring.STOP_LINE_DEFINITION} {monitoring.describe_holdout(study)}",
    )
    if (outlook := study.analysis.one_year_outlook) is None:
        reason = study.analysis.get_unavailable_reason(Analysis.one_year_outlook)
        render_html("notice", "This study cannot be frozen.", [reason])
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        max_drawdown = _render_max_drawdown_input(study)
        limits_text = monitoring.describe_proposed_limits(study, outlook, max_drawdown)
        render_confirmation(
            "Freeze this study",
            f"This freezes {study.name} on {study.returns.name_shortener(study.pick.name, 80)}. {limits_text} "
            "Freezing cannot be undone, and the limits cannot be moved.",
            "Freeze it permanently",
            partial(session.freeze_study, max_drawdown=max_drawdown),
            "freeze",
            type="primary",
        )
    render_html("text", limits_text)


def _render_live_read_options(study: Study) -> dict[str, Any]:
    """Render the read options for the next upload, and return those that are set. They stay visible while set."""
    keys = {name: f"live_option_{name}_{study.id}" for name in _LIVE_READ_OPTIONS}
    options = {}
    with st.expander("How to read the next upload", expanded=any(map(get_view_state().get, keys.values()))):
        for name, key in keys.items():
            field = ReadOptions.model_fields[name]
            render_control = partial(
                render_view_control, label=field.title or name, key=key, default="", help=field.description
            )
            if choices := get_field_choices(field):
                options[name] = render_control(
                    st.selectbox,
                    options=["", *choices],
                    format_func=lambda value: format_setting_value(value) if value else "Automatic",
                )
            else:
                options[name] = render_control(st.text_input, placeholder="Automatic").strip()
    return {name: value for name, value in options.items() if value}


def _render_holdout(session: Session) -> None:
    study, live_results = session.study, session.study.monitor.live_results
    if holdout_text := monitoring.describe_holdout(study):
        render_html("text", holdout_text)
    if study.monitor.can_open_holdout and not (live_results.holdout_opened_at and live_results.values):
        render_button("Open the holdout", session.live_upload.submit_results, type="primary")
    elif holdout_text and not live_results.holdout_opened_at:
        render_html("text", "A study file leaves them out. To open them, upload the data file here.")


def _render_live_upload(session: Session) -> None:
    live_upload, uploader_slot = session.live_upload, st.container()
    options = _render_live_read_options(session.study)
    with uploader_slot:
        render_uploader(
            "Add live results",
            "live",
            partial(live_upload.submit_results, **options),
            help="A broker's statement, one series, a matrix with the frozen strategy's candidates, or a sweep's "
            "newer prices. Later uploads extend it.",
        )
        if rejected := live_upload.rejected:
            if isinstance(rejected.error, AmbiguousInputError) and rejected.error.answers:
                resubmit = partial(live_upload.submit_results, rejected.files, **rejected.options)
                render_question(rejected.error, "the live results", resubmit, "answer_live")
            else:
                render_error("Not checked.", str(rejected.error))
        elif (live_results := session.study.monitor.live_results).values:
            render_html("caption", live_upload.read_summary or describe_skipped_rows(live_results.skipped_rows))


def _render_frozen_actions(session: Session) -> None:
    study = session.study
    with st.container(horizontal=True):
        render_csv_download(study, "Frozen weights (CSV)", "frozen_weights.csv")
        if study.monitor.live_results.values:
            render_confirmation(
                "Clear the kept results",
                "This removes every result kept since the freeze. The audit log notes it, with any stop that they "
                "reached.",
                "Clear them",
                lambda: session.study.clear_live(),
                "clear_live",
                type="tertiary",
            )
        if session.sample:
            render_button("Reset the sample", session.repository.delete_study, (study.id,), type="tertiary")


def render_monitoring(session: Session) -> None:
    study = session.study
    render_subheader("When to stop")
    if study.frozen is None:
        _render_freeze_prompt(session)
        return
    render_html("text", monitoring.describe_frozen_decision(study, study.frozen))
    left, right = st.columns(2, gap="medium")
    with left:
        status_slot = st.container(gap="xsmall")
        _render_holdout(session)
        _render_live_upload(session)
        _render_frozen_actions(session)
    if check := study.monitor.stored_live_check:
        with status_slot:
            render_html("answers", [monitoring.build_live_status_message(check)])
        with right:
            render_chart(plot_live_check(study, check), charts_per_row=2)
