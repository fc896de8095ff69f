"""Accounting for each file that a tab uploads, so that it is handled once or reported as lost.

Streamlit stores a file when its HTTP request ends, and its uploader then reports it in a rerun. An uploader that was
removed meanwhile, by a change of study or page, reports nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock

from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.uploaded_file_manager import DeletedFile, UploadedFile

from pages.shell.compat.upload_bundles import unpack_bundle
lazy from pbo_core.io import Upload

_ACTIVE_PUT_PATHS: list[str] = []
"""The path of each unfinished upload request, which ends with /SESSION_ID/FILE_ID."""


def track_upload_requests(app: ASGIApp) -> ASGIApp:
    """Return `app` wrapped in a middleware that maintains `_ACTIVE_PUT_PATHS`."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "PUT":
            return await app(scope, receive, send)
        _ACTIVE_PUT_PATHS.append(path := scope["path"])
        try:
            return await app(scope, receive, send)
        finally:
            _ACTIVE_PUT_PATHS.remove(path)

    return handle_request


@dataclass
class UploadTracker:
    """The uploads of one tab. It calls no Streamlit command, since each can stop a superseded script run."""

    file_manager: MemoryUploadedFileManager
    session_id: str
    generations: dict[str, int] = field(default_factory=dict)
    """How often each uploader was cleared, by key."""
    _claimed_ids: set[str] = field(default_factory=set)
    _unclaimed_ids: set[str] = field(default_factory=set)
    """The files that were stored at the last poll."""
    _lock: Lock = field(default_factory=Lock)

    def claim_files(self, key: str, files: Sequence[UploadedFile | DeletedFile]) -> list[Upload]:
        """Return the `files` that no earlier call returned, and clear the uploader `key`.

        An uploader reports its files again in every rerun that is requested before the browser has cleared it.
        """
        with self._lock:
            new_files = [
                file for file in files if isinstance(file, UploadedFile) and file.file_id not in self._claimed_ids
            ]
            uploads = [upload for file in new_files for upload in unpack_bundle(Upload(file.name, file.getvalue()))]
            for file in new_files:
                self._claimed_ids.add(file.file_id)
                # Streamlit holds these two copies until the tab closes, and has no public call that frees them.
                file.truncate(0)
                self.file_manager.remove_file(self.session_id, file.file_id)
            self.generations[key] = self.generations.get(key, 0) + bool(new_files)
            return uploads

    def release_lost_files(self) -> list[str]:
        """Free the files that were unclaimed at this poll and the previous one, and return their names.

        An uploader reports its files only after the last has arrived, so none is lost while a request is unfinished.
        """
        with self._lock:
            is_receiving = any(f"/{self.session_id}/" in path for path in list(_ACTIVE_PUT_PATHS))
            stored = {} if is_receiving else dict(self.file_manager.file_storage.get(self.session_id, {}))
            if stored.keys() != self._unclaimed_ids:
                self._unclaimed_ids = set(stored)
                return []
            for file_id in stored:
                self.file_manager.remove_file(self.session_id, file_id)
            return [file.name for file in stored.values()]
