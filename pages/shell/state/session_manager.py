"""Binding a tab to its `Session`: a cookie identifies the repository, and the URL the study and waiting upload."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event

import streamlit as st

from pages.shell.compat.downloads import drop_outdated_downloads, get_pending_download_bytes
from pages.shell.compat.streamlit_internals import (
    get_upload_tracker,
    is_history_navigation,
    queue_action,
    reload_when_cookie_changes,
    run_queued_actions,
    set_cookie,
)
from pages.shell.state.import_request import PendingImports
from pages.shell.state.login import LOGIN_HINT, Login, log_in, read_account_cookie
from pages.shell.state.messages import Message
from pages.shell.state.repository_pool import RepositoryPool
from pages.shell.state.samples import SAMPLES
from pages.shell.state.session import Session
from pbo_core.dashboard_server import LoginRequest
from pbo_core.io import Upload
from pbo_core.storage.locations import get_library_directory
from pbo_core.storage.repository import StudyRepository
from pbo_core.utils.text import format_list

REPOSITORY_POOL = RepositoryPool(get_library_directory())
_RESUME_TIMEOUT_SECONDS = 15
"""How long a finished import stays resumable. The server cannot observe when the new URL reaches the browser."""
_PENDING_TIMEOUT_SECONDS = 3600
"""How long a waiting upload is retained after its tab was closed."""


@dataclass
class _ResumableImport:
    session: Session
    url_study_id: str
    """The study in the tab's URL when the import began."""
    finished_event: Event = field(default_factory=Event)
    expires_at: float = math.inf


_RESUMABLE_IMPORTS: dict[StudyRepository, _ResumableImport] = {}
"""Each repository's last import, until a page has displayed its outcome."""
_PENDING_IMPORTS: dict[tuple[StudyRepository, str], tuple[PendingImports, float]] = {}
"""Each tab's pending imports and their expiry time, by repository and by the id in the tab's URL."""


def get_session() -> Session:
    session: Session = st.session_state["session"]
    return session


def start_session() -> None:
    """Create this tab's session on its first script run, exchanging a token in the URL for a cookie."""
    if "session" not in st.session_state:
        login = log_in(REPOSITORY_POOL, st.context.cookies, st.query_params.get("token"))
        st.session_state["login"], st.session_state["session"] = login, login.session
        if login.request and login.request.paths:
            queue_action("Reading", partial(_import_requested_files, login.session, login.request))
    if "token" in st.query_params:
        del st.query_params["token"]
    with st.container(key="login"):  # A hidden container.
        if "login" in st.session_state:
            login = st.session_state["login"]
            set_cookie(login.cookie_name, login.cookie, reload_if_different=not login.session.is_logged_in)
            if not login.session.is_logged_in:  # The server sees only the cookies from when this tab connected.
                reload_when_cookie_changes(*read_account_cookie(REPOSITORY_POOL, st.context.cookies))
    if _has_logged_in_elsewhere():
        st.text(f"Another tab is logging this browser in. {LOGIN_HINT}")
        st.stop()


def _has_logged_in_elsewhere() -> bool:
    """Return whether another tab has logged this browser in, and so moved the studies of this tab's repository."""
    login: Login | None = st.session_state.get("login")
    if login is None or login.session.is_logged_in:
        return False
    return REPOSITORY_POOL.get_repository(login.cookie) is not login.session.repository


def _import_requested_files(session: Session, request: LoginRequest) -> None:
    """Import the files of `pbo open` with a sample active, so that a lone spec or price file changes no study."""
    login_message = session.message
    session.resolve_active_study(SAMPLES[0].id)
    with session.capture_errors("Not opened."):
        session.imports.import_files(request.read_files())
    if login_message:
        session.add_notice(login_message.heading, login_message.text)


def import_resumably(session: Session, on_upload: Callable[[Sequence[Upload]], None], files: Sequence[Upload]) -> None:
    """Call `on_upload(files)` so that the tab still receives the outcome if it is reloaded meanwhile."""
    _RESUMABLE_IMPORTS[session.repository] = resumable = _ResumableImport(session, session.study_id)
    try:
        on_upload(files)
    finally:
        resumable.finished_event.set()


def _resume_import(session: Session) -> None:
    """Wait for and adopt an import that a reload interrupted. A reloaded tab has a new session and the old URL."""
    if (resumable := _RESUMABLE_IMPORTS.get(session.repository)) is None:
        return
    if time.monotonic() > resumable.expires_at:
        _RESUMABLE_IMPORTS.pop(session.repository, None)
    elif resumable.session is session:
        resumable.expires_at = min(resumable.expires_at, time.monotonic() + _RESUME_TIMEOUT_SECONDS)
    elif not session.study_id and resumable.url_study_id == st.query_params.get("study"):
        with st.spinner("Reading your upload", show_time=True):
            resumable.finished_event.wait()
        session.resume_from(resumable.session)
        _RESUMABLE_IMPORTS.pop(session.repository, None)


def _restore_pending_imports(session: Session) -> None:
    """Give the new session of a reloaded tab the pending imports that its URL names."""
    if session.study_id or not (pending_id := st.query_params.get("upload")):
        return
    if entry := _PENDING_IMPORTS.get((session.repository, pending_id)):
        session.imports.pending_imports = entry[0]
    else:
        session.add_notice("The waiting upload is gone.", "It was held only in memory, so upload it again.")


def _renew_pending_imports(session: Session) -> None:
    """Postpone the expiry of this tab's pending imports, and release those that have expired."""
    pending, now = session.imports.pending_imports, time.monotonic()
    _PENDING_IMPORTS[session.repository, pending.id] = pending, now + _PENDING_TIMEOUT_SECONDS
    for key, (_, expires_at) in list(_PENDING_IMPORTS.items()):
        if now > expires_at:
            _PENDING_IMPORTS.pop(key, None)


def build_query_params(session: Session) -> dict[str, str]:
    pending = session.imports.pending_imports
    return {"study": session.study_id} | ({"upload": pending.id} if pending.upload or pending.correction else {})


def sync_session_with_url() -> Session:
    """Return this tab's session, after running its queued actions and resolving its active study.

    The URL selects the study only in a new session, or after the back or forward button. Any other rerun may have been
    requested before the browser received the last switch, so its URL can name the previous study.
    """
    session = get_session()
    _restore_pending_imports(session)
    run_queued_actions()
    _resume_import(session)
    with session.view.lock:
        is_url_current = not session.study_id or is_history_navigation()
        session.resolve_active_study(st.query_params.get("study") if is_url_current else None)
    drop_outdated_downloads()
    _renew_pending_imports(session)
    st.query_params.from_dict(build_query_params(session))
    REPOSITORY_POOL.evict_idle_studies(get_pending_download_bytes())
    return session


def _report_lost_uploads(session: Session) -> bool:
    """Set the session's message if files arrived after their uploader was removed, and return whether any did."""
    if names := get_upload_tracker().release_lost_files():
        session.message = Message(
            "Your upload was not opened.",
            f"This tab moved to another study or page before {format_list(names)} arrived. "
            "Check the study below, and repeat the upload if it still applies.",
        )
    return bool(names)


def create_change_detector(session: Session, watches_library: bool) -> Callable[[], bool]:
    """Return a function for an idle tab to poll, which is True once a displayed study changed or an upload is lost."""

    def read_library_state() -> object:
        listings = session.library.list_user_studies() if watches_library else []
        return [(listing.metadata, listing.directory and listing.saved_at) for listing in listings]

    def has_changed() -> bool:
        _renew_pending_imports(session)
        if _report_lost_uploads(session):
            return True
        return _has_logged_in_elsewhere() or session.view.is_outdated() or read_library_state() != rendered_state

    rendered_state = read_library_state()
    return has_changed
