"""A workspace in memory, and its synchronization with a study directory that other processes may change."""

import logging
import time
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.storage import directory, result_cache
from pbo_core.storage.directory_files import StoredFiles
from pbo_core.study.workspace import Workspace

logger = logging.getLogger(__name__)

LARGE_FILE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class WorkspaceState:
    """A comparable snapshot of everything whose change requires a save."""

    definition: object
    """The data, settings, name and attachment. Changes by two processes conflict."""
    history: object
    """The audit log and the cached results. Changes by two processes merge."""


@dataclass
class CachedWorkspace:
    workspace: Workspace
    created_at: float = field(default_factory=time.time)
    last_used_at: float = field(default_factory=time.time)
    study_directory: Path | None = None
    stored_files: StoredFiles = field(default_factory=StoredFiles)
    manifest_bytes: bytes | None = None
    """The manifest when this process last read or wrote it."""
    modification_stamp: object = None
    is_transient: bool = False
    saved_state: WorkspaceState | None = None
    """The `state` that is on disk, or the initial `state` of a transient study."""

    @property
    def _definition(self) -> object:
        workspace = self.workspace
        return workspace.source, workspace.attachment, workspace.study.spec, workspace.study.metadata

    @property
    def state(self) -> WorkspaceState:
        study = self.workspace.study
        history = (
            (study.ledger.declared_design, study.ledger.frozen_decisions, study.ledger.live_results)
            if self.is_transient
            else (copy(study.ledger), result_cache.serialize_cached_results(study))
        )
        return WorkspaceState(self._definition, history)

    def has_unsaved_changes(self) -> bool:
        """Return whether `state` differs from `saved_state`, or True if the comparison fails."""
        try:
            return self.state != self.saved_state
        except Exception:
            logger.exception("Cannot compare study %r with its saved state.", self.workspace.study.name)
            return True

    def has_unsaved_definition(self) -> bool:
        return self.saved_state is None or self._definition != self.saved_state.definition

    def mark_saved(self, state: WorkspaceState) -> None:
        """Record `state` as saved, and free large original files, which are needed only if read options change."""
        assert self.study_directory
        self.saved_state, self.manifest_bytes = state, directory.read_manifest_bytes(self.study_directory)
        self.modification_stamp = directory.get_modification_stamp(self.study_directory)
        for role in directory.LAZY_ROLES:
            for upload in self.workspace.source.uploads_by_role[role]:
                file = self.stored_files.uploads.get(upload)
                if file and not 0 < upload.in_memory_bytes < LARGE_FILE_BYTES:
                    upload.offload_to_disk(self.study_directory / file.path)

    def merge_stored_audit_log(self) -> None:
        """Add what other processes recorded. If one of them froze the study first, its decision is the one kept."""
        assert self.study_directory
        study = self.workspace.study
        with suppress(InputError):
            stored_log = directory.read_merged_audit_log(self.study_directory)
            if study.frozen and stored_log.get_frozen_decision(study.id) not in (None, study.frozen):
                stored_log.merge_from(study.ledger)  # Records the conflict as a revision.
                study.ledger.remove_decision(study.id)
            study.ledger.merge_from(stored_log)

    def load_unstored_files(self) -> None:
        """Read into memory what this study's directory lacks, since it may be in another that is to be deleted."""
        with suppress(InputError):
            for uploads in directory.get_uploads_by_role(self.workspace).values():
                for upload in set(uploads) - self.stored_files.uploads.keys():
                    upload.load_into_memory()
            for matrix in directory.list_matrices(self.workspace):
                if not isinstance(matrix, Returns) and matrix not in self.stored_files.matrices:
                    matrix()  # The loader caches its result.
