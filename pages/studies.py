"""The Studies page: the status of every study, worst first, and a comparison of two."""

from datetime import datetime
from functools import partial

import streamlit as st

from pages.shell.compat.streamlit_internals import bind_widget
from pages.shell.components.layout import isolate_failure, render_page
from pages.shell.components.upload import build_study_labels
from pages.shell.components.widgets import (
    render_chart,
    render_error,
    render_html,
    render_pagination,
    render_subheader,
    render_view_choice,
)
from pages.shell.state.messages import report_failure
from pages.shell.state.samples import SAMPLE_BY_ID
from pages.shell.state.session import Session
from pbo_core.reporting.charts.monitoring import render_sparkline
from pbo_core.reporting.charts.paths import plot_walk_forward_comparison
from pbo_core.reporting.tables import study_comparison
from pbo_core.reporting.text.formatting import format_byte_size
from pbo_core.reporting.text.library_status import StatusCard, build_status_card, summarize_statuses
from pbo_core.storage.directory import StudyListing
from pbo_core.storage.status import ListedStatus, list_study_statuses
from pbo_core.storage.status_summary import StudyStatus
from pbo_core.study.audit_log import MAX_STUDY_NAME_LENGTH
from pbo_core.study.comparison import StudyComparison
from pbo_core.utils.text import format_count

STUDIES_PER_PAGE = 10


def describe_listing(listing: StudyListing) -> str:
    saved_at = datetime.fromtimestamp(listing.saved_at).strftime("%Y-%m-%d %H:%M")
    save_status = f"{format_byte_size(listing.size_bytes)}, saved {saved_at}" if listing.directory else "Not saved"
    return f"{listing.summary}. {save_status}."


def describe_deletion(status: StudyStatus, listing: StudyListing) -> str:
    text = f"This deletes {listing.name} and its files"
    text += ", with its frozen decision and kept results." if status.frozen else "."
    if listing.has_holdout:
        text += " A downloaded study file lacks the holdout, so keep the original data file."
    return text


def render_study_actions(session: Session, status: StudyStatus, listing: StudyListing) -> None:
    study_id, library = listing.metadata.id, session.library
    is_active = study_id == session.study_id
    st.button(
        "Open", f"open_{study_id}", on_click=session.switch_study, args=(study_id,), disabled=is_active, type="tertiary"
    )
    with st.popover("Edit", key=f"edit_{study_id}", type="tertiary"), st.container(width=320):
        bind_widget(
            st.text_input,
            "Name",
            f"name_{study_id}",
            listing.metadata.name,
            partial(library.rename_study, study_id),
            max_chars=MAX_STUDY_NAME_LENGTH,
        )
        st.button("Duplicate", f"duplicate_{study_id}", on_click=library.duplicate_study, args=(study_id,))
    with st.popover("Delete", key=f"delete_{study_id}", type="tertiary"), st.container(width=320):
        render_html("text", describe_deletion(status, listing))
        st.button(
            "Delete it permanently", f"confirm_delete_{study_id}", on_click=library.delete_study, args=(study_id,)
        )


def render_unreadable_row(session: Session, card: StatusCard, directory_name: str) -> None:
    key = f"unreadable_{directory_name}"
    with st.container(horizontal=True, wrap=False, key=f"study_{key}"):
        render_html("status_card", card, None, "")
        with (
            st.container(width=72),
            st.popover("Delete", key=f"delete_{key}", type="tertiary"),
            st.container(width=320),
        ):
            render_html(
                "text",
                f"This deletes {directory_name}, with any original files, frozen decision and kept results in it. "
                "If a later release saved it, upgrade instead.",
            )
            delete_directory = partial(session.library.delete_unreadable_directory, directory_name)
            st.button("Delete it permanently", f"confirm_delete_{key}", on_click=delete_directory)


def render_study_row(session: Session, item: ListedStatus) -> None:
    (status, listing, check), card = item, build_status_card(item.status)
    if listing is None:
        render_unreadable_row(session, card, status.name)
        return
    study_id = listing.metadata.id
    with isolate_failure(session, study_id), st.container(horizontal=True, wrap=False, key=f"study_{study_id}"):
        render_html("status_card", card, check and render_sparkline(check), describe_listing(listing))
        with st.container(width=72, gap=None):
            render_study_actions(session, status, listing)


def render_library(session: Session) -> None:
    """Render each study's status. A sample is listed only once it is frozen, since `pbo status` then reports it."""
    all_items = list_study_statuses(session.repository)
    items = [item for item in all_items if item.status.status or item.status.id not in SAMPLE_BY_ID]
    statuses = [item.status for item in items]
    count_text = format_count(len(statuses), "study", "studies")
    with st.container(gap="xsmall"):
        render_html("text", summarize_statuses(statuses) if statuses else "Each upload becomes a study.")
        for item in items[render_pagination(len(statuses), STUDIES_PER_PAGE)]:
            render_study_row(session, item)
        if directory := session.repository.directory:
            size_text = format_byte_size(sum(item.listing.size_bytes for item in items if item.listing))
            render_html("caption", f"{count_text}, {size_text} in all. The library is {directory}")
        else:
            render_html("text", f"{count_text}, in memory only. Saving is off, so download a study file to keep one.")


def render_comparison(session: Session) -> None:
    labels = build_study_labels(session)
    render_subheader("Compare")
    if len(labels) < 2:
        render_html("text", "Upload a second study or round to compare the two side by side.")
        return
    if not st.toggle(
        "Compare two studies", key="is_comparing", help="This computes both, and enters their audit logs."
    ):
        return
    # The active study sorts first and its other rounds next, which makes them the default pair.
    active_id, audit_log_id = session.study_id, session.study.ledger.id
    listings = sorted(
        session.library.list_user_studies(),
        key=lambda listing: (listing.metadata.id != active_id, listing.audit_log_id != audit_log_id),
    )
    study_ids = [listing.metadata.id for listing in listings]
    with st.container(horizontal=True):
        left, right = st.container(width=320), st.container(width=320)
    with right:
        second_id = render_view_choice(
            st.selectbox, "With", f"compare_second_{active_id}", study_ids, format_func=labels.get
        )
    with left:
        other_ids = [study_id for study_id in study_ids if study_id != second_id]
        first_id = render_view_choice(
            st.selectbox, "Compare", f"compare_first_{active_id}", other_ids, format_func=labels.get
        )
    try:
        comparison = StudyComparison(session.open_workspace(first_id).study, session.open_workspace(second_id).study)
        render_html("table", study_comparison.build_comparison_table(comparison))
        render_html("text", study_comparison.describe_comparison(comparison))
        if len(comparison.curves):
            render_chart(plot_walk_forward_comparison(comparison))
    except Exception as error:
        # Either study may be the cause, and neither need be the active one.
        render_error("This cannot be shown.", report_failure(f"{labels[first_id]} and {labels[second_id]}", error))


with render_page("Studies") as session:
    render_library(session)
    render_comparison(session)
