"""The repository of one owner's studies: a library directory on disk, with open workspaces cached in memory.

Any number of processes may share the directory. Each read of a study, and each read-modify-write, holds its lock.
"""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from threading import RLock

from pbo_core.errors import InputError
from pbo_core.storage import directory, frozen_names
from pbo_core.storage.cached_workspace import CachedWorkspace
from pbo_core.storage.directory import StudyListing
from pbo_core.storage.directory_files import StoredFiles
from pbo_core.storage.locations import STUDY_SUFFIX
from pbo_core.storage.status_cache import load_statuses
from pbo_core.study.audit_log import AuditLog, generate_id
from pbo_core.study.design_recorder import has_same_data
from pbo_core.study.study import Study, get_sealed_loader
from pbo_core.study.workspace import Workspace
from pbo_core.utils.files import (
    STALE_TEMP_FILE_SECONDS,
    create_private_directory,
    lock_path,
    make_file_stem,
    make_write_error,
    sanitize_file_name,
)
from pbo_core.utils.text import format_count, format_list

logger = logging.getLogger(__name__)


class SaveConflictError(InputError):
    """Another process changed the study first, so the unsaved change was discarded and is not retried."""


def _evaluate_or_default[S, T](function: Callable[[S], T], argument: S, default: T) -> T:
    """Return `function(argument)`, or log its error and return `default`, so that one study cannot block the rest."""
    try:
        return function(argument)
    except Exception:
        logger.exception("An operation on one study failed, and was skipped.")
        return default


class StudyRepository:
    """The studies in `library_directory`. If that is None, nothing is written and no changed study is evicted."""

    def __init__(self, library_directory: Path | None) -> None:
        self.directory = library_directory
        self._cache: dict[str, CachedWorkspace] = {}
        self._lock = RLock()

    @contextmanager
    def lock_library(self, is_writing: bool = True) -> Iterator[None]:
        """Exclude other threads and processes. A reader creates nothing, and proceeds if the disk is read-only."""
        if self.directory and is_writing:
            create_private_directory(self.directory)
        with self._lock, lock_path(self.directory, is_writing) if self.directory else nullcontext():
            yield

    def list_stored_studies(self) -> list[StudyListing]:
        return list(directory.iterate_listings(self.directory)) if self.directory else []

    def _find_stored_study(self, study_id: str) -> StudyListing | None:
        return next((listing for listing in self.list_stored_studies() if listing.metadata.id == study_id), None)

    def list_studies(self) -> list[StudyListing]:
        """Return the studies on disk and in memory, newest first."""
        listings = {listing.metadata.id: listing for listing in self.list_stored_studies()}
        for cached in list(self._cache.values()):
            study = cached.workspace.study
            if cached.study_directory and study.id not in listings:
                continue  # Another process deleted it.
            if cached.study_directory and cached.manifest_bytes != directory.read_manifest_bytes(
                cached.study_directory
            ):
                continue  # Another process changed it.
            listings[study.id] = StudyListing(
                metadata=study.metadata,
                summary=_evaluate_or_default(attrgetter("returns.summary"), study, ""),
                audit_log_id=study.ledger.id,
                created_at=cached.created_at,
                saved_at=listings[study.id].saved_at if study.id in listings else cached.last_used_at,
                directory=cached.study_directory,
                has_holdout=study.monitor.has_holdout and get_sealed_loader(study) is not None,
                open_study=study,
            )
        return sorted(listings.values(), key=lambda listing: -listing.created_at)

    def list_unreadable_directories(self) -> list[Path]:
        """Return the study directories that `list_studies` omits because their manifest cannot be read."""
        readable = {listing.directory for listing in self.list_stored_studies()}
        return sorted(set(self.directory.glob(f"*{STUDY_SUFFIX}")) - readable) if self.directory else []

    def get_study_name(self, study_id: str) -> str | None:
        """Return the name without opening the study, or None if `study_id` is not in this library."""
        if cached := self._cache.get(study_id):
            return cached.workspace.study.name
        listing = self._find_stored_study(study_id)
        return listing.name if listing else None

    def match_studies(self, reference: str) -> list[StudyListing]:
        """Return the study with the id `reference`, or else those with that name, preferring the exact case."""
        listings = self.list_studies()
        return (
            [listing for listing in listings if listing.metadata.id == reference]
            or [listing for listing in listings if listing.name == reference]
            or [listing for listing in listings if listing.name.casefold() == reference.casefold()]
        )

    def find_study(self, reference: str) -> StudyListing:
        """Return the study with the id or name `reference`. Raise `InputError` unless there is exactly one."""
        if len(matches := self.match_studies(reference)) == 1:
            return matches[0]
        if matches:
            lines = [
                f"  {match.metadata.id}: created {time.strftime('%Y-%m-%d %H:%M', time.localtime(match.created_at))}, "
                f"{match.summary}"
                for match in matches
            ]
            raise InputError("\n".join([f"{len(matches)} studies are called '{reference}'. Give one's id:", *lines]))
        names = format_list(f"'{listing.name}'" for listing in self.list_studies())
        raise InputError(
            f"'{reference}' is neither a study file nor the name or id of a study in the library "
            f"({self.directory or 'saving is off'}), which " + (f"has {names}." if names else "is empty.")
        )

    def get_audit_log(self, listing: StudyListing, stored_listings: list[StudyListing] | None = None) -> AuditLog:
        """Return a listed study's current audit log. Calls for many studies share one `list_stored_studies` result."""
        if listing.open_study and (workspace := self.open_workspace(listing.metadata.id)):
            return workspace.study.ledger
        if listing.directory is None:
            raise InputError(f"The study '{listing.name}' has been deleted.")
        return directory.read_merged_audit_log(listing.directory, stored_listings)

    def open_workspace(self, study_id: str) -> Workspace | None:
        """Return the workspace, with any changes by other processes, or None if `study_id` is not in this library."""
        with self._lock:
            cached = self._cache.get(study_id)
            if cached and cached.study_directory:
                if cached.modification_stamp != directory.get_modification_stamp(cached.study_directory):
                    with self.lock_library(is_writing=False):
                        self._refresh_workspace(cached, discard_changes=False)
            elif cached is None and (listing := self._find_stored_study(study_id)) and listing.directory:
                self.open_directory(listing.directory)
            if cached := self._cache.get(study_id):
                cached.last_used_at = time.time()
            return cached.workspace if cached else None

    def open_directory(self, study_directory: Path) -> Workspace:
        """Read a study directory into the cache. One of an earlier format is converted, if it can be written."""
        with self.lock_library(is_writing=False):
            listing = directory.read_listing(study_directory)
            workspace, stored_files = directory.read_study_directory(study_directory)
            cached = CachedWorkspace(
                workspace, listing.created_at, study_directory=study_directory, stored_files=stored_files
            )
            self._add_to_cache(cached)
            cached.mark_saved(cached.state)
            if listing.format_version < directory.DIRECTORY_FORMAT_VERSION:
                with suppress(InputError), self.lock_library():
                    self._write_workspace(cached)
            return workspace

    def _refresh_workspace(self, cached: CachedWorkspace, discard_changes: bool) -> bool:
        """Apply what other processes did to the study's directory. Return whether its manifest was unchanged.

        A changed manifest replaces the cached workspace, unless that was edited and `discard_changes` is False.
        """
        assert cached.study_directory
        if (manifest_bytes := directory.read_manifest_bytes(cached.study_directory)) is None:
            self._cache.pop(cached.workspace.study.id, None)
            return False
        was_saved = not cached.has_unsaved_changes()
        cached.merge_stored_audit_log()
        if manifest_bytes == cached.manifest_bytes:
            cached.modification_stamp = directory.get_modification_stamp(cached.study_directory)
            cached.saved_state = cached.state if was_saved else cached.saved_state
            return True
        if discard_changes or not cached.has_unsaved_definition():
            self.open_directory(cached.study_directory)
            reopened = self._cache[cached.workspace.study.id]
            if not was_saved and reopened.saved_state:
                reopened.saved_state = replace(reopened.saved_state, history=None)
        return False

    def add_workspace(self, workspace: Workspace, is_transient: bool = False) -> None:
        """Add `workspace`, for the next `save_workspace` to write.

        A transient study, such as a sample, can be created again, so it is written only after the user changes it.
        A frozen study that has another one's name is numbered.
        """
        with self._lock:
            if (study := workspace.study).frozen and frozen_names.find_name_conflict(self, study.metadata):
                metadata = frozen_names.append_unique_number(
                    study.metadata, {item.name for item in self.list_studies()}
                )
                workspace.study = study.with_spec(study.spec, metadata)
            self._add_to_cache(cached := CachedWorkspace(workspace, is_transient=is_transient))
            cached.saved_state = cached.state if is_transient else None

    def import_workspace(self, workspace: Workspace) -> str:
        """Add a workspace whose id the library may already have, as a study file's. Return the id to open.

        If the library has the same study, only the audit log is merged. If its copy differs, both are kept.
        """
        with self._lock:
            study = workspace.study
            try:
                existing = self.open_workspace(study.id)
            except InputError:
                return self._add_with_new_id(workspace)
            if existing is None:
                self.add_workspace(workspace)
                return study.id
            stored = existing.study
            if (
                stored.ledger.id == study.ledger.id
                and has_same_data(stored.returns, study.returns)
                and stored.spec.to_keywords() == study.spec.to_keywords()
                and (stored.frozen is None or study.frozen in (None, stored.frozen))
            ):
                stored.ledger.merge_from(study.ledger)
                return study.id
            return self._add_with_new_id(workspace)

    def _add_with_new_id(self, workspace: Workspace) -> str:
        """Add `workspace` under a new id, to which its decision moves, and return that id."""
        study, study_id = workspace.study, generate_id()
        audit_log = replace(study.ledger)
        audit_log.copy_decision(study.id, study_id)
        audit_log.remove_decision(study.id)
        workspace.study = study.with_spec(study.spec, replace(study.metadata, id=study_id), audit_log)
        self.add_workspace(workspace)
        return study_id

    def _add_to_cache(self, cached: CachedWorkspace) -> None:
        """Cache a workspace. Studies with the same audit log id share one `AuditLog`, merged from all its copies."""
        study = cached.workspace.study
        open_logs = (other.workspace.study.ledger for other in self._cache.values())
        if shared_log := next((audit_log for audit_log in open_logs if audit_log.id == study.ledger.id), None):
            shared_log.merge_from(study.ledger)
            cached.workspace.study = study.with_spec(study.spec, audit_log=shared_log)
        else:
            directory.merge_stored_audit_logs(study.ledger, self.list_stored_studies())
        self._cache[study.id] = cached

    def record_prior_results(self, study: Study) -> None:
        """Record in the audit log of the new `study` how many results other studies have shown for the same matrix.

        Otherwise, creating a new study would hide that the data had been analyzed before.
        """
        open_studies = [cached.workspace.study for cached in list(self._cache.values()) if not cached.is_transient]
        audit_logs = {other.ledger.id: other.ledger for other in open_studies}
        listings = self.list_stored_studies()
        for log_id in {listing.audit_log_id for listing in listings} - audit_logs.keys():
            audit_logs[log_id] = directory.merge_stored_audit_logs(AuditLog(id=log_id), listings)
        other_logs = (audit_log for audit_log in audit_logs.values() if audit_log.id != study.ledger.id)
        counts = Counter(entry.matrix_sha256 for audit_log in other_logs for entry in audit_log.entries)
        if counts and not study.ledger.entries and (result_count := counts[study.returns.sha256]):
            study.ledger.result_count_at_declaration = result_count if study.ledger.declared_design is not None else 0
            results = format_count(result_count, "result")
            study.ledger.add_revision(f"Before this study, {results} had been seen on the same data in another.")

    def save_workspace(self, study_id: str) -> None:
        """Write the study if it has changed. After a failure it stays in memory, and the next call tries again.

        If another process has changed its data, settings or name too, its version wins with `SaveConflictError`.
        Audit logs never conflict, so a freeze or a stop is always saved, unless the study was deleted.
        """
        with self._lock:
            cached = self._cache.get(study_id)
            if self.directory is None or cached is None or cached.state == cached.saved_state:
                return
            with self.lock_library():
                is_edited, name = cached.has_unsaved_definition(), cached.workspace.study.name
                if cached.study_directory is None and self._find_stored_study(study_id):
                    # Another process saved its own version of a transient study.
                    del self._cache[study_id]
                    self.save_workspace(self._add_with_new_id(cached.workspace))
                elif cached.study_directory is None or self._refresh_workspace(cached, discard_changes=True):
                    self._write_workspace(cached)
                else:
                    self.save_workspace(study_id)
                    if is_edited:
                        raise SaveConflictError(
                            f"'{name}' was changed or deleted by another program, so the last change here was undone."
                        )

    def _write_workspace(self, cached: CachedWorkspace) -> None:
        assert self.directory
        state = cached.state
        workspace = replace(cached.workspace)  # Another thread may replace the study during the write.
        try:
            if cached.study_directory:
                cached.stored_files = directory.write_study_directory(
                    cached.study_directory, workspace, cached.created_at, cached.stored_files
                )
            else:
                self.remove_stale_temp_directories()
                cached.study_directory, cached.stored_files = _create_study_directory(
                    self.directory, workspace, cached.created_at
                )
        except OSError as error:
            raise make_write_error(self.directory, error) from None
        cached.mark_saved(state)
        self._update_status_caches(workspace.study.ledger.id)

    def _update_status_caches(self, audit_log_id: str) -> None:
        """Cache the statuses that depend on an audit log, so that `pbo status` need not import the engine."""
        if self.directory:
            _evaluate_or_default(partial(load_statuses, self.directory), audit_log_id, None)

    def remove_stale_temp_directories(self) -> None:
        """Remove the temporary directories of saves and deletions whose process was killed."""
        for temp_directory in self.directory.glob(".*.part") if self.directory else ():
            with suppress(OSError):
                if time.time() - temp_directory.stat().st_mtime > STALE_TEMP_FILE_SECONDS:
                    shutil.rmtree(temp_directory)

    def delete_study(self, study_id: str) -> None:
        """Delete a study from disk and memory. Its audit log entries remain in its other rounds and copies."""
        with self.lock_library(is_writing=False):
            listings = self.list_stored_studies()
            target = next((listing for listing in listings if listing.metadata.id == study_id), None)
            if target and target.directory:
                for cached in self._cache.values():
                    cached.load_unstored_files()
                try:
                    audit_log = directory.merge_stored_audit_logs(AuditLog(id=target.audit_log_id), listings)
                    for listing in listings:
                        if listing.audit_log_id == target.audit_log_id and listing.directory and listing is not target:
                            directory.write_audit_log(listing.directory, audit_log)
                    _remove_directory(target.directory)
                except OSError as error:
                    raise InputError(f"Cannot delete {target.directory}: {error.strerror}.") from None
                self._update_status_caches(target.audit_log_id)
            self._cache.pop(study_id, None)

    def delete_unreadable_directory(self, name: str) -> None:
        """Delete the directory called `name`, if it is still one of `list_unreadable_directories`."""
        with self.lock_library(is_writing=False):
            for path in self.list_unreadable_directories():
                try:
                    if path.name == name:
                        _remove_directory(path)
                except OSError as error:
                    raise InputError(f"Cannot delete {path}: {error.strerror}.") from None

    def move_studies_from(self, other: StudyRepository) -> int:
        """Move the studies of `other` into this library, and return their number.

        One whose id is in use here gets a new id. One that cannot be moved is logged, and stays in `other`.
        """
        if other is self or not other.list_studies():
            return 0
        with other.lock_library(), self.lock_library():
            move_study = partial(self._move_study, other, {listing.metadata.id for listing in self.list_studies()})
            return sum(_evaluate_or_default(move_study, listing.metadata.id, False) for listing in other.list_studies())

    def _move_study(self, other: StudyRepository, used_ids: set[str], study_id: str) -> bool:
        cached = other._cache.get(study_id)
        if cached and cached.is_transient and not (cached.study_directory or cached.has_unsaved_changes()):
            return False
        other.save_workspace(study_id)
        listing = other._find_stored_study(study_id)
        has_name_conflict = listing and frozen_names.find_name_conflict(self, listing.metadata)
        if study_id not in used_ids and not has_name_conflict and self.directory and listing and listing.directory:
            listing.directory.rename(self.directory / listing.directory.name)
            other._cache.pop(study_id, None)
        elif workspace := other.open_workspace(study_id):
            add_workspace = self._add_with_new_id if study_id in used_ids else self.import_workspace
            self.save_workspace(add_workspace(replace(workspace)))
            other.delete_study(study_id)
        return True

    def list_cache_usage(self) -> list[tuple[float, int, str]]:
        """Return the time of last use, the size in bytes and the id of each study in memory."""
        return [
            (cached.last_used_at, _evaluate_or_default(attrgetter("memory_bytes"), cached.workspace, 0), study_id)
            for study_id, cached in list(self._cache.items())
        ]

    def evict_workspace(self, study_id: str) -> bool:
        """Remove a study from memory unless it has unsaved changes. Return whether it was removed."""
        with self._lock:
            cached = self._cache.get(study_id)
            if cached is None or cached.has_unsaved_changes():
                return False
            del self._cache[study_id]
            return True


def _remove_directory(path: Path) -> None:
    """Rename and then delete `path`, so that an interruption leaves no partial study. A link's target is left alone."""
    if path.is_symlink() or not path.is_dir():
        path.unlink()
    else:
        shutil.rmtree(path.rename(path.with_name(f".{generate_id()}.part")))


def _create_study_directory(
    library_directory: Path, workspace: Workspace, created_at: float
) -> tuple[Path, StoredFiles]:
    """Write a new study to a temporary directory and rename it, which creates the study atomically."""
    temp_directory, study = library_directory / f".{generate_id()}.part", workspace.study
    try:
        temp_directory.mkdir(0o700)
        stored_files = directory.write_study_directory(temp_directory, workspace, created_at, StoredFiles())
        name = sanitize_file_name(f"{make_file_stem(study.name)}-{study.id}{STUDY_SUFFIX}")
        return temp_directory.rename(library_directory / name), stored_files
    finally:
        shutil.rmtree(temp_directory, ignore_errors=True)
