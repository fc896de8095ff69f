"""Listing, saving, renaming, duplicating and deleting the studies of one library."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pages.shell.state.messages import Message
from pages.shell.state.samples import SAMPLE_BY_ID
from pbo_core.errors import InputError
from pbo_core.storage.directory import StudyListing
from pbo_core.storage.frozen_names import validate_frozen_name
from pbo_core.storage.repository import SaveConflictError
from pbo_core.study.audit_log import MAX_STUDY_NAME_LENGTH
from pbo_core.study.data_source import DataSource
from pbo_core.study.workspace import Workspace
from pbo_core.utils.text import truncate_middle

if TYPE_CHECKING:
    from pages.shell.state.session import Session

_MAX_COMPARED_STUDIES, _MAX_COMPARED_BYTES = 20, 256 * 2**20
"""The limits on the unopened studies that an upload is compared with, since each must be loaded."""


@dataclass
class LibraryActions:
    """Actions on any study in the session's repository. One on a study that another tab deleted has no effect."""

    session: Session

    def list_user_studies(self) -> list[StudyListing]:
        """Return the listings of all studies except samples, newest first."""
        listings = self.session.repository.list_studies()
        return [listing for listing in listings if listing.metadata.id not in SAMPLE_BY_ID]

    def find_declared_sample(self) -> Workspace | None:
        """Return the sample that has a declared design for the next upload, preferring the active one."""
        session = self.session
        study_ids = [session.study_id, *(listing.metadata.id for listing in session.repository.list_studies())]
        for study_id in filter(SAMPLE_BY_ID.__contains__, study_ids):
            if (workspace := self._try_open(study_id)) and workspace.study.ledger.declared_design is not None:
                return workspace
        return None

    def find_similar_study(self, source: DataSource) -> str | None:
        """Return the id of a study of which `source` may be a round: the active one, or else a recent one."""
        session = self.session
        if session.sample is None and session.workspace.is_similar_source(source):
            return session.study_id
        if source.strategy is None and source.cached_table is None:
            try:
                _ = source.table
            except InputError:  # The import reports this. Each comparison would parse the files again.
                return None
        remaining_bytes = _MAX_COMPARED_BYTES
        for listing in self.list_user_studies()[:_MAX_COMPARED_STUDIES]:
            study_id = listing.metadata.id
            if study_id == session.study_id or (size_bytes := listing.size_bytes) > remaining_bytes:
                continue
            remaining_bytes -= size_bytes
            workspace = self._try_open(study_id)
            # Comparing a strategy with a study that is not a sweep would run the whole sweep.
            if (
                workspace
                and (workspace.study.returns.sweep or not source.strategy)
                and workspace.is_similar_source(source)
            ):
                return study_id
        return None

    def _try_open(self, study_id: str) -> Workspace | None:
        """Return a stored workspace, or None if it is missing or broken, which must not block an upload."""
        try:
            return self.session.repository.open_workspace(study_id)
        except Exception as error:
            self.session.report_study_failure(study_id, error)
            return None

    def save_studies(self) -> list[str]:
        """Save every study in memory, and return one message for each that failed and will be retried."""
        failures = []
        for _, _, study_id in self.session.repository.list_cache_usage():
            try:
                self.session.repository.save_workspace(study_id)
            except SaveConflictError as error:
                self.session.report_error("Not saved.", error)
            except Exception as error:
                failures.append(self.session.report_study_failure(study_id, error))
        return failures

    def rename_study(self, study_id: str, name: str) -> None:
        with self.session.capture_errors("Not renamed.", study_id), suppress(LookupError):
            if not name.strip():
                raise InputError(f"The study name is blank; expected 1 to {MAX_STUDY_NAME_LENGTH} characters.")
            workspace = self.session.open_workspace(study_id)
            metadata = replace(workspace.study.metadata, name=name.strip())
            if workspace.study.frozen:
                validate_frozen_name(self.session.repository, metadata, "Choose another name.")
            workspace.study = workspace.study.with_spec(workspace.study.spec, metadata)

    def duplicate_study(self, study_id: str) -> None:
        with self.session.capture_errors("Not duplicated.", study_id), suppress(LookupError):
            workspace = self.session.open_workspace(study_id)
            name = truncate_middle(f"{workspace.study.metadata.name} (copy)", MAX_STUDY_NAME_LENGTH)
            self.session.repository.add_workspace(workspace.create_copy(name))

    def delete_study(self, study_id: str) -> None:
        with self.session.capture_errors("Not deleted.", study_id):
            self.session.repository.delete_study(study_id)
            self.session.message = Message("Deleted.", "The study and its files are gone.", "open")

    def delete_unreadable_directory(self, name: str) -> None:
        with self.session.capture_errors("Not deleted."):
            self.session.repository.delete_unreadable_directory(name)
            self.session.message = Message("Deleted.", "The study and its files are gone.", "open")
