"""Download buttons, and the HTTP route that serves their files.

`st.download_button` does not fit, even with a callable. It generates the file outside the script run, so the file is
stale if the click also commits a text field. Its media storage also gzips the file, sends it in one piece, which
copies it twice, and retains it while the tab is idle.
"""

import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from pages.shell.compat.streamlit_internals import get_view_guard, run_javascript
lazy from pages.shell.state.view_guard import DROPPED_ACTION_MESSAGE

_CHUNK_BYTES = 4 * 2**20
_FETCH_TIMEOUT_SECONDS = 300
_MAX_RECENT_URLS = 10


@dataclass(frozen=True)
class _PendingDownload:
    filename: str
    data: bytes
    expires_at: float


@dataclass
class _DownloadRequest:
    view_version: int
    study_state: object = None


_PENDING_DOWNLOADS: dict[str, _PendingDownload] = {}
"""Generated files that no browser has fetched yet, by their secret token."""


def register_download(filename: str, data: bytes | str) -> str:
    """Return a URL path that serves `data` once, as an attachment named `filename`."""
    token = secrets.token_hex(16)
    content = data.encode() if isinstance(data, str) else data
    _PENDING_DOWNLOADS[token] = _PendingDownload(filename, content, time.monotonic() + _FETCH_TIMEOUT_SECONDS)
    return DOWNLOAD_ROUTE.path.format(token=token)


def get_pending_download_bytes() -> int:
    return sum(len(download.data) for download in list(_PENDING_DOWNLOADS.values()))


def _remove_expired_downloads() -> None:
    for token, download in list(_PENDING_DOWNLOADS.items()):
        if time.monotonic() > download.expires_at:
            _PENDING_DOWNLOADS.pop(token, None)


async def _serve_download(request: Request) -> Response:
    if (download := _PENDING_DOWNLOADS.pop(request.path_params["token"], None)) is None:
        return PlainTextResponse("This download was already fetched or has expired. Click its button again.", 404)
    headers = {
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(download.filename, safe='')}",
        "Content-Length": str(len(download.data)),
        # The gzip middleware skips a response with this header. On loopback, gzip takes ten times as long as sending.
        "Content-Encoding": "identity",
    }
    chunks = (download.data[start : start + _CHUNK_BYTES] for start in range(0, len(download.data), _CHUNK_BYTES))
    return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")


DOWNLOAD_ROUTE = Route("/downloads/{token}", _serve_download)


def initialize_downloads(page_name: str) -> None:
    """Reserve one hidden slot for the download script. Next to its button, it would shift a popover and close it."""
    _remove_expired_downloads()
    st.session_state["download_slot"] = st.empty()
    _start_downloads()
    if st.session_state.get("download_page") != page_name:
        st.session_state["download_page"], st.session_state["requested_downloads"] = page_name, {}


def drop_outdated_downloads() -> None:
    """Drop each requested download whose study has changed since the first script run after its click.

    That run has the edits that the click itself committed. A later one runs if the user edits during a slow download.
    """
    guard, requests = get_view_guard(), st.session_state.get("requested_downloads", {})
    for filename, request in list(requests.items()):
        request.study_state = request.study_state or guard.rendered_state
        if (request.view_version, request.study_state) != (guard.version, guard.rendered_state):
            requests.pop(filename, None)
            guard.session.message = DROPPED_ACTION_MESSAGE


def _start_downloads() -> None:
    """Send the recent URLs to the tab, which skips repeats. A superseded run's output may never be rendered."""
    click_link = "Object.assign(document.createElement('a'), {href, download: ''}).click()"
    urls = json.dumps(st.session_state.get("download_urls", []))
    with st.session_state["download_slot"]:
        run_javascript(
            f"window.startedDownloads ??= {{}}; for (const href of {urls}) "
            f"startedDownloads[href] ??= ({click_link}, true)"
        )


def render_download_button(label: str, filename: str, generate: Callable[[], bytes | str], **options: Any) -> None:
    """Render a button that calls `generate` in the run that its click starts or, if that is superseded, the next."""
    requests, request = st.session_state["requested_downloads"], _DownloadRequest(get_view_guard().version)
    st.button(label, icon=":material/download:", on_click=requests.update, args=({filename: request},), **options)
    if filename not in requests:
        return
    try:
        url = register_download(filename, generate())
    except Exception:  # A superseded run raises a `BaseException`, so its request stays for the next run.
        requests.pop(filename, None)
        raise
    st.session_state["download_urls"] = [*st.session_state.get("download_urls", []), url][-_MAX_RECENT_URLS:]
    requests.pop(filename, None)
    _start_downloads()
