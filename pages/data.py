"""The Data page: how the file was read, its audit, and the strategy editor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import streamlit as st

from pages.shell.compat.streamlit_internals import render_uploader
from pages.shell.components.buttons import render_button
from pages.shell.components.layout import render_page
from pages.shell.components.read_options import ReadOptionsForm
from pages.shell.components.strategy_editor import render_strategy_editor
from pages.shell.components.upload import render_choices
from pages.shell.components.widgets import (
    call_cached,
    render_chart,
    render_error,
    render_html,
    render_section,
    render_subheader,
)
from pages.shell.state.session import Session
from pbo_core.diagnostics.data.corrections import list_corrections
from pbo_core.errors import InputError
from pbo_core.reporting.charts.data import plot_coverage, plot_equity_curves
from pbo_core.reporting.text import findings
from pbo_core.returns import Returns
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray


def render_matrix_preview(returns: Returns) -> None:
    rows, columns = slice(100), slice(40)
    labels = [str(label).removesuffix(" 00:00:00") for label in returns.index[rows]]
    st.dataframe(
        pd.DataFrame(
            returns.values[rows, columns], labels, list(map(returns.name_shortener.get_label, returns.names[columns]))
        ),
        height=250,
    )


def render_read_summary(returns: Returns) -> None:
    render_subheader("How it was read")
    render_html("text", f"{returns.summary}.")
    render_html("caption", f"From {returns.get_row_label(0)} to {returns.get_row_label(-1)}.")
    if returns.notes:
        render_html("items", returns.notes[:50])


def render_audit(session: Session) -> None:
    study = session.study
    render_subheader("Audit")
    if warnings := findings.collect_warnings(study):
        render_html("notice", "This can change the verdict.", warnings)
    for finding in (finding for finding in study.audit if finding.serious):
        if choices := list_corrections(finding, study.returns, session.source.options):
            render_choices(choices, session.imports.correct_read_options, f"correct_{finding.code}")
    minor_findings = [finding.text for finding in study.audit if not finding.serious]
    if minor_findings or not warnings:
        render_html("items", minor_findings or [findings.EMPTY_AUDIT_MESSAGE])


def render_corrections(session: Session) -> None:
    source, imports = session.source, session.imports
    if source.strategy is None:
        try:
            _ = source.table  # A reopened study has only its matrix, and the form lists the original columns.
        except InputError as error:
            render_error("The original files cannot be read.", f"{error} The study's saved data is not affected.")
    ReadOptionsForm(
        source, session.study.returns, imports.correct_read_options, imports.set_series
    ).render_all_options()
    if source.turnover is not None:
        render_button("Remove the turnover matrix", on_click=imports.set_turnover, args=((),))
    elif not source.strategy:
        render_uploader(
            "Turnover matrix (optional)",
            "turnover",
            imports.set_turnover,
            help="The position traded in each period, with the same dates and columns. It adds the cost chart.",
        )


def render_coverage(study: Study, values: FloatArray, names: Sequence[str], index: pd.Index) -> None:
    render_chart(plot_coverage(values, tuple(map(study.returns.name_shortener.get_label, names)), index))


def render_equity_curves(study: Study) -> None:
    render_chart(call_cached(plot_equity_curves, study))


def render_data_tab(session: Session) -> None:
    study = session.study
    left, right = st.columns(2, gap="medium")
    with left:
        render_read_summary(study.returns)
    with right:
        render_audit(session)
    render_section("Change how the file is read", render_corrections, session, is_open=session.sample is None)
    render_section("Equity curves", render_equity_curves, study, is_open=session.sample is not None)
    table = session.source.cached_table or study.returns
    holdout_start = table.index.searchsorted(study.returns.index[-1], "right") if study.spec.read_options.end else None
    if np.isnan(values := table.values[:holdout_start]).any():
        render_section("Missing cells", render_coverage, study, values, table.names, table.index[:holdout_start])
    render_section("The first rows, as they are used", render_matrix_preview, study.returns)


with render_page("Data") as session:
    data_tab, sweep_tab = st.tabs(["The data", "Sweep a strategy"])
    with data_tab:
        render_data_tab(session)
    with sweep_tab:
        render_strategy_editor(session)
