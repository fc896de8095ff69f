"""The Review page: declarations, gates, downloads, the audit log and fingerprints."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from pages.shell.compat.downloads import render_download_button
from pages.shell.compat.streamlit_internals import bind_widget
from pages.shell.components.buttons import render_confirmation
from pages.shell.components.controls import render_setting, render_setting_select, render_trials_control
from pages.shell.components.layout import render_page
from pages.shell.components.widgets import render_html, render_section, render_subheader
from pages.shell.state.session import Session
from pages.shell.state.session_manager import get_session
from pbo_core.reporting import exports
from pbo_core.reporting.report import render_report
from pbo_core.reporting.tables import audit_tables, result_tables
from pbo_core.reporting.tables.decision_log import build_decision_log_table
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.setting_labels import format_design
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.storage.archive import write_study_archive
from pbo_core.study.gates import BOUND_LABELS, GATES
from pbo_core.study.spec import Declarations
from pbo_core.study.study import Study
from pbo_core.utils.files import make_file_stem


def serialize_study(study: Study) -> bytes:
    buffer = io.BytesIO()
    write_study_archive(study, buffer)
    return buffer.getvalue()


def render_downloads(session: Session) -> None:
    render_subheader("Downloads")
    study, source = session.study, session.source
    source_names, stem = [] if source.stored_study else source.file_names, make_file_stem(study.name)
    strategy_text = study.returns.sweep.text if study.returns.sweep else None
    with st.container(horizontal=True):
        render_download_button(
            "Report (HTML)", f"{stem}-report.html", lambda: render_report(study, source_names), type="primary"
        )
        render_download_button("Study file", f"{stem}.study", lambda: serialize_study(study), type="primary")
        render_download_button("Spec (YAML)", f"{stem}-spec.yaml", lambda: study.spec.to_yaml(strategy_text))
        render_download_button("Results (JSON)", f"{stem}-results.json", lambda: exports.export_results_json(study))
        with st.popover("Tables (CSV)"):
            for filename, export in exports.build_csv_exports(study).items():
                label = filename + exports.format_size_warning(export.cell_count)
                render_download_button(label, f"{stem}-{filename}", export.generate_csv, type="tertiary")
    render_html(
        "caption",
        "The report opens offline and prints to PDF. The study file holds the data too, so a reviewer can recompute "
        "it. To save a chart as an image, hover over it and click the camera icon.",
    )
    if study.monitor.has_holdout:
        text = (
            f"It leaves out the data after {study.returns.get_row_label(-1)}, so that a reviewer cannot see it. "
            "Keep the original data file, which you need to open the holdout from the study file."
        )
        render_html("notice", "The study file lacks the holdout.", [text], "open")


def set_gates(gate_names: list[str]) -> None:
    """Require exactly the gates in `gate_names`. A new one gets its default limit."""
    session = get_session()
    limits = session.study.spec.require
    session.change_settings(require={name: limits.get(name, GATES[name].default_limit) for name in gate_names})


def set_gate_bound(gate_name: str, bound: str, display_value: float) -> None:
    """Set the "min" or "max" `bound` of a gate from `display_value`, which is in the gate's display unit."""
    session = get_session()
    limits = session.study.spec.require
    bounds = limits[gate_name].explicit_values if gate_name in limits else {}
    value = round(display_value / GATES[gate_name].display_scale, 12)
    session.change_settings(require={**limits, gate_name: bounds | {bound: value}})


def render_gate_bound(gate_name: str, bound: str, value: float, terms: SplitTerms) -> None:
    gate = GATES[gate_name]
    is_percent, is_probability = gate.display_scale == 100, gate.unit in ("share", "p_value")
    bind_widget(
        st.number_input,
        f"{terms.reword_label(gate.label)}, {BOUND_LABELS[bound]}{' (%)' if is_percent else ''}",
        f"gate_{gate_name}_{bound}",
        round(value * gate.display_scale, 10),
        partial(set_gate_bound, gate_name, bound),
        min_value=0.0 if is_probability else None,
        max_value=float(gate.display_scale) if is_probability else None,
        step=1.0 if is_percent else 0.01 if gate.unit == "p_value" else 0.05,
        format="%g",
        width=250,
    )


def render_gates(study: Study) -> None:
    render_subheader(
        "Acceptance criteria (gates)", help="Each fails unless its metric can be computed and is within the limit."
    )
    terms = SplitTerms.for_gates(study)
    left, right = st.columns([3, 1])
    with left:
        bind_widget(
            st.multiselect,
            "Metrics to judge",
            "gates",
            list(study.spec.require),
            set_gates,
            options=list(GATES),
            format_func=lambda name: terms.reword_label(GATES[name].label),
            placeholder="Add a criterion",
        )
    with right:
        render_setting_select("method", study.spec.evaluation.method)
    with st.container(horizontal=True):
        for gate_name, limit in study.spec.require.items():
            for bound, value in limit.explicit_values.items():
                render_gate_bound(gate_name, bound, value, terms)
    render_html("text", findings.summarize_gate_results(study))
    if study.gates:
        render_html("table", result_tables.build_gates_table(study))


def render_declaration(widget: Callable[..., Any], study: Study, name: str) -> None:
    render_setting(
        widget,
        name,
        getattr(study.spec.declarations, name),
        placeholder=audit_tables.UNDECLARED_TEXT,
        max_chars=Declarations.model_fields[name].metadata[0].max_length,
    )


def render_declarations(study: Study) -> None:
    render_subheader("Declarations", help="The report prints a blank one as 'not stated'.")
    for column, name in zip(st.columns(4), ("title", "author", "data_source", "code_version"), strict=True):
        with column:
            render_declaration(st.text_input, study, name)
    *text_columns, last_column = st.columns(4)
    for column, name in zip(text_columns, ("hypothesis", "cost_assumptions", "notes"), strict=True):
        with column:
            render_declaration(st.text_area, study, name)
    with last_column:
        render_trials_control(study)
        render_setting(
            st.selectbox,
            "columns_are",
            study.spec.declarations.columns_are or "",
            lambda value: get_session().change_settings(columns_are=value or None),
            options=["", *findings.COLUMN_TYPE_LABELS],
            format_func=lambda value: findings.COLUMN_TYPE_LABELS.get(value, "Not stated"),
        )


def render_settings_declaration(session: Session) -> None:
    study = session.study
    render_subheader("Validation settings")
    render_html("text", findings.summarize_audit_log(study))
    declared_sample = session.library.find_declared_sample() if session.sample else None
    if declared_sample and declared_sample is not session.workspace:
        render_html(
            "caption",
            f"Your next upload takes the validation settings declared on the sample {declared_sample.study.name}.",
        )
    elif study.ledger.declared_design is None:
        render_confirmation(
            "Declare these settings",
            f"Validation settings: {format_design(study.explicit_design)}. They become the ones that count for "
            f"{'your next upload' if session.sample else 'every round and copy of this study'}. "
            "A declaration cannot be changed or withdrawn.",
            "Declare them permanently",
            lambda: session.study.declare(),
            "declare",
            help="To declare before seeing any result, set the controls on a sample, declare, and then upload.",
        )
    else:
        render_html("caption", f"Declared: {format_design(study.ledger.declared_design)}.")


def render_audit_log(study: Study) -> None:
    render_html("table", audit_tables.build_audit_log_table(study))
    if study.ledger.revisions:
        render_html("items", study.ledger.revisions[-20:])


def render_decision_log(study: Study) -> None:
    if (table := build_decision_log_table(study)).rows:
        render_html("table", table)
    else:
        render_html("text", "Neither this study nor any of its rounds or copies is frozen.")


def render_fingerprints(study: Study) -> None:
    render_html("table", audit_tables.build_fingerprints_table(study))
    render_html("table", audit_tables.build_candidate_fingerprints_table(study.returns, max_rows=100))


with render_page("Review") as session:
    render_declarations(session.study)
    render_gates(session.study)
    render_settings_declaration(session)
    render_downloads(session)
    render_section("Audit log: the validation settings that were tried", render_audit_log, session.study)
    render_section("Freezes, holdout openings and stops", render_decision_log, session.study)
    render_section("Fingerprints (SHA-256)", render_fingerprints, session.study)
