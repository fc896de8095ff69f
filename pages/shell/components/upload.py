"""The main uploader, the study selector, and the prompts for a pending import."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import streamlit as st

from pages.shell.compat.streamlit_internals import bind_widget, render_uploader
from pages.shell.components.buttons import render_button
from pages.shell.components.read_options import ReadOptionsForm
from pages.shell.components.widgets import escape_markdown, render_chart, render_error, render_html, render_view_choice
from pages.shell.state.import_request import ImportRequest
from pages.shell.state.import_workflow import LIVE_RESULTS_HINT
from pages.shell.state.samples import SAMPLES, read_sample_file
from pages.shell.state.session import Session
from pages.shell.state.session_manager import import_resumably
from pbo_core.errors import COLUMN_MAPPING_OPTIONS, AmbiguousInputError, ReadOptionChoice
from pbo_core.reporting.charts.data import plot_coverage
from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.study.study import format_name_with_round
from pbo_core.utils.text import truncate_middle


def build_study_labels(session: Session) -> dict[str, str]:
    """Return a unique label for each of the user's studies, by id, newest first."""
    labels, name_counts = {}, Counter[str]()
    for listing in reversed(session.library.list_user_studies()):
        name = truncate_middle(format_name_with_round(listing.metadata), 48)
        name_counts[name] += 1
        labels[listing.metadata.id] = f"{name} ({name_counts[name]})" if name_counts[name] > 1 else name
    return dict(reversed(labels.items()))


def _render_round_uploader(session: Session, labels: dict[str, str]) -> None:
    with st.popover("Upload a round", type="tertiary", key=f"round_popover_{session.study_id}"):
        render_html("caption", "A round continues a study: it keeps its settings and audit log, and the trials add up.")
        study_ids = sorted(labels, key=lambda study_id: study_id != session.study_id)
        key = f"round_parent_{session.study_id}"
        parent_id = render_view_choice(st.selectbox, "Round of", key, study_ids, format_func=labels.get)
        on_upload = partial(import_resumably, session, partial(session.imports.import_round, parent_id))
        render_uploader("The round's returns, prices or strategy", "round_file", on_upload)


def render_data_picker(session: Session) -> None:
    render_uploader(
        "Upload every candidate's returns",
        "upload",
        partial(import_resumably, session, session.imports.import_files),
        help="One row per period and one column per candidate, as CSV, Excel, Parquet or npy; or one file per "
        "candidate, a folder, a zip, equity curves, trade lists or a platform's reports. Also one backtest, prices, a "
        "saved .study, or a YAML spec. Nothing leaves this machine.",
    )
    template, labels = read_sample_file("template.csv"), build_study_labels(session)
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        st.download_button(
            "Template CSV", template.data, template.name, type="tertiary", icon=":material/download:", on_click="ignore"
        )
        if labels:
            _render_round_uploader(session, labels)
    if upload := session.imports.pending_imports.upload:
        name = truncate_middle(upload.source.name)
        render_html("caption", f"Waiting to be opened: {name}. The controls below change the current study.")
    labels = labels | {sample.id: f"Sample: {sample.title}" for sample in SAMPLES}
    bind_widget(
        st.selectbox,
        "Current study",
        "active_study",
        session.study_id,
        session.switch_study,
        is_guarded=False,
        options=list(labels),
        format_func=labels.get,
    )


def render_choices(choices: Sequence[ReadOptionChoice], on_choice: Callable[..., None], key: str) -> None:
    """Render a button per choice, which passes that choice's read options to `on_choice`."""
    with st.container(horizontal=True):
        for index, choice in enumerate(choices):
            label = capitalize_first(choice.label) + (f" ({choice.consequence})" if choice.consequence else "")
            render_button(escape_markdown(label), partial(on_choice, **choice.options), key=f"{key}_{index}")


def render_question(error: AmbiguousInputError, subject: str, on_answer: Callable[..., None], key: str) -> None:
    """Render the question in `error` with a button per answer. `on_answer` receives that answer's read options."""
    render_error(f"One question about {subject}.", error.question.removeprefix(f"{subject}: "))
    render_choices(error.answers, on_answer, key)


def _render_discard_button(session: Session) -> None:
    render_button("Discard it, and stay with the open study", type="tertiary", on_click=session.imports.discard_pending)


def _render_prices_prompt(session: Session, source_name: str) -> None:
    text = f"{source_name} holds one series of levels. A backtest is judged as it is, and prices need a strategy."
    render_html("notice", "A backtest, or a market's prices?", [text])
    with st.container(horizontal=True):
        render_button("A backtest's equity", session.imports.choose_mode, ("new",))
        render_button("Prices to sweep", session.imports.choose_prices)
        _render_discard_button(session)


def _render_round_prompt(session: Session, request: ImportRequest, source_name: str) -> None:
    labels = build_study_labels(session)
    text = (
        f"{source_name} resembles a study in the library. A round keeps that study's benchmark, dates, exclusions, "
        "validation settings, criteria and audit log, and the trials add up. Either way, that study stays as it is."
    )
    render_html("notice", "A new round, or a separate study?", [text])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        bind_widget(
            st.selectbox,
            "Round of",
            "parent_study",
            request.parent_id,
            session.imports.choose_parent,
            options=list(dict.fromkeys([request.parent_id, *labels])),
            format_func=lambda study_id: labels.get(study_id, "A deleted study"),
            width=280,
        )
        is_parent_deleted = request.parent_id not in labels
        render_button(
            "A new round", session.imports.choose_mode, ("round",), type="primary", disabled=is_parent_deleted
        )
        render_button("A separate study", session.imports.choose_mode, ("separate",))
        _render_discard_button(session)


def _render_manual_options(session: Session, request: ImportRequest, source_name: str) -> None:
    source, error = request.source, request.error
    form = ReadOptionsForm(
        source,
        request.returns,
        session.imports.preview_pending,
        session.imports.set_pending_series,
        "pending",
        error,
        request.preview,
    )
    needs_mapping = not isinstance(error, AmbiguousInputError) or error.option in COLUMN_MAPPING_OPTIONS
    with st.expander(
        escape_markdown(f"Choose the date, the result and the costs in {source_name}"),
        expanded=request.has_manual_options or (needs_mapping and request.preview is not None),
    ):
        form.render_all_options()
        with st.container(width=380):
            form.render_benchmark_control()
            form.render_factors_control()
        if (table := source.cached_table) and not source.options.end and np.isnan(table.values).any():
            render_chart(plot_coverage(table.values, table.names, table.index), key="pending_coverage")


def render_pending_import(session: Session) -> None:
    """Render the prompt for the import that awaits the user, if there is one."""
    if (request := session.imports.pending) is None:
        return
    source_name = truncate_middle(request.source.name)
    if (
        session.study.frozen
        and request.mode in ("prices_or_backtest", "new", "undecided")
        and not request.has_manual_options
    ):
        render_html("text", LIVE_RESULTS_HINT)
    if request.mode == "prices_or_backtest":
        _render_prices_prompt(session, source_name)
        return
    if request.mode == "undecided":
        _render_round_prompt(session, request, source_name)
        return
    # One container for all three cases, so that the form below is not remounted when the case changes.
    with st.container(gap="xsmall"):
        if isinstance(request.error, AmbiguousInputError):
            render_question(request.error, source_name, session.imports.submit_pending, "answer")
            _render_discard_button(session)
        elif request.returns:
            text = f"{source_name}: {request.returns.summary}. Check the totals below."
            render_html("notice", "Ready to open.", [text])
            with st.container(horizontal=True):
                render_button("Open it", type="primary", on_click=session.imports.submit_pending)
                _render_discard_button(session)
        else:
            render_error("Not opened.", f"{request.error} The study that was open stays.")
            _render_discard_button(session)
    _render_manual_options(session, request, source_name)
