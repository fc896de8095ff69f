"""Reading and writing of a library's study directories. Callers hold the library's lock.

A study directory contains the original files and the parsed matrix, each written once, and three JSON files that are
replaced atomically: the manifest, the audit log and the result cache. Opening a study parses no original file.
"""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from pbo_core.config.settings import ReadOptions
from pbo_core.diagnostics.decision.verdict import Verdict
from pbo_core.errors import InputError
from pbo_core.io import Upload
from pbo_core.storage import directory_migration, migrations, result_cache
from pbo_core.storage.directory_files import (
    MatrixSource,
    StoredFiles,
    convert_read_errors,
    read_matrix,
    resolve_member_path,
    write_matrix,
    write_uploads,
)
from pbo_core.storage.directory_schemas import (
    Format1ManifestSchema,
    ListingSchema,
    ManifestSchema,
    OriginalFileSchema,
    StoredStudySchema,
)
from pbo_core.storage.locations import AUDIT_LOG_FILENAME, MANIFEST_FILENAME, STUDY_SUFFIX
from pbo_core.storage.schemas import AuditLogSchema, StudyMetadataSchema, VersionedSchema
from pbo_core.study.audit_log import AuditLog, StudyMetadata
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec, parse_strategy
from pbo_core.study.study import Study, format_name_with_round, get_sealed_loader
from pbo_core.study.workspace import Attachment, Workspace
from pbo_core.utils.files import write_file_atomically

logger = logging.getLogger(__name__)

DIRECTORY_FORMAT_VERSION = 2
_RESULT_CACHE_FILENAME = "results.json"
LAZY_ROLES = ("data", "turnover")
"""The roles whose files can be large, and so are read only on demand."""


@dataclass(frozen=True)
class StudyListing:
    """The description of a study that is available without opening it. Times are in seconds since the epoch."""

    metadata: StudyMetadata
    summary: str
    audit_log_id: str
    created_at: float
    saved_at: float
    directory: Path | None = None
    has_holdout: bool = False
    format_version: int = DIRECTORY_FORMAT_VERSION
    open_study: Study | None = None
    """The study, if it is in memory."""

    @property
    def name(self) -> str:
        return format_name_with_round(self.metadata)

    @property
    def verdict(self) -> Verdict | None:
        """The verdict under the current settings, or None if it has not been read. This computes nothing."""
        if self.open_study or self.directory is None:
            return self.open_study.accessed_verdict if self.open_study else None
        with suppress(InputError), convert_read_errors(self.directory):
            return result_cache.get_cached_verdict(_read_json(self.directory / _RESULT_CACHE_FILENAME))
        return None

    @property
    def size_bytes(self) -> int:
        """The total size of the study's files on disk."""
        total_bytes = 0
        with suppress(OSError):  # Another browser tab may be saving or deleting the study.
            for path in self.directory.rglob("*") if self.directory else ():
                total_bytes += path.stat().st_size if path.is_file() else 0
        return total_bytes


def _read_json(path: Path) -> object:
    return json.loads(path.read_bytes())


def _write_json(path: Path, document: object) -> None:
    """Write `document` unless the file already has it, so that the modification time is that of the last change."""
    data = json.dumps(document, indent=1).encode()
    if not (path.exists() and path.read_bytes() == data):
        write_file_atomically(path, lambda file: file.write(data), mode=0o600)


def get_modification_stamp(directory: Path) -> object:
    """Return a value that changes when the manifest or audit log is written, or the library gains or loses a study."""
    try:
        stats = [
            path.stat() for path in (directory / MANIFEST_FILENAME, directory / AUDIT_LOG_FILENAME, directory.parent)
        ]
    except OSError:
        return None
    return [(stat.st_mtime_ns, stat.st_ino, stat.st_size) for stat in stats]


def read_manifest_bytes(directory: Path) -> bytes | None:
    """Return the manifest unparsed, or None if the study has been deleted or moved."""
    with convert_read_errors(directory), suppress(FileNotFoundError):
        return (directory / MANIFEST_FILENAME).read_bytes()
    return None


def read_listing(directory: Path) -> StudyListing:
    with convert_read_errors(directory):
        manifest = ListingSchema.model_validate(_read_json(directory / MANIFEST_FILENAME))
        return StudyListing(
            metadata=manifest.identity.to_domain(),
            summary=manifest.summary,
            audit_log_id=manifest.record,
            created_at=manifest.created,
            saved_at=(directory / MANIFEST_FILENAME).stat().st_mtime,
            directory=directory,
            has_holdout=bool(manifest.reading.get("end")) if manifest.format == 1 else manifest.has_holdout,
            format_version=manifest.format,
        )


def iterate_listings(library_directory: Path) -> Iterator[StudyListing]:
    """Yield a listing for each study in `library_directory` that has a readable manifest."""
    for directory in library_directory.glob(f"*{STUDY_SUFFIX}"):
        with suppress(InputError):
            yield read_listing(directory)


def read_audit_log(directory: Path) -> AuditLog:
    with convert_read_errors(directory):
        return AuditLogSchema.model_validate(_read_json(directory / AUDIT_LOG_FILENAME)).to_domain()


def write_audit_log(directory: Path, audit_log: AuditLog) -> None:
    _write_json(directory / AUDIT_LOG_FILENAME, AuditLogSchema.from_domain(audit_log).model_dump())


def merge_stored_audit_logs(audit_log: AuditLog, listings: Iterable[StudyListing]) -> AuditLog:
    """Merge every readable stored copy of `audit_log` into it, and return it.

    Each study directory has the log as of the last time that study was open, so no single copy need be complete.
    """
    for listing in listings:
        if listing.audit_log_id == audit_log.id and listing.directory:
            with suppress(InputError):
                audit_log.merge_from(read_audit_log(listing.directory))
    return audit_log


def read_merged_audit_log(directory: Path, stored_listings: Iterable[StudyListing] | None = None) -> AuditLog:
    """Return the audit log in `directory`, with the copies of the study's other rounds and duplicates merged in.

    `stored_listings` are those of the whole library, whose manifests are otherwise read again.
    """
    listing = read_listing(directory)
    if stored_listings is None:
        stored_listings = iterate_listings(directory.parent)
    other_listings = (other for other in stored_listings if other.directory != directory)
    audit_log = merge_stored_audit_logs(read_audit_log(directory), other_listings)
    if listing.format_version == 1:
        migrations.assign_round_decision(audit_log, listing.metadata)
    return audit_log


def _read_result_cache(path: Path, study: Study) -> None:
    """Load the cached results. A failure is only logged, because they can be recomputed."""
    try:
        if path.exists():
            result_cache.restore_cached_results(study, _read_json(path))
    except Exception:
        logger.exception("Cannot read the result cache %s of study %r.", path, study.name)


def _write_result_cache(path: Path, study: Study) -> None:
    """Write the cached results. A failure is only logged: the checksum invalidates a stale file."""
    try:
        _write_json(path, result_cache.build_cache_document(study))
    except Exception:
        logger.exception("Cannot write the result cache %s of study %r.", path, study.name)


def read_study_directory(directory: Path) -> tuple[Workspace, StoredFiles]:
    """Return the workspace stored in `directory`, and the locations of its files. Nothing is written."""
    with convert_read_errors(directory):
        document = _read_json(directory / MANIFEST_FILENAME)
        if (format_version := VersionedSchema.model_validate(document).format) > DIRECTORY_FORMAT_VERSION:
            raise InputError(
                f"The study in {directory} has format {format_version}, from a later version; this version reads up "
                f"to format {DIRECTORY_FORMAT_VERSION}. Upgrade pbo-workbench to open it."
            )
        audit_log = read_merged_audit_log(directory)
        if format_version == 1:
            return directory_migration.read_workspace(
                directory, Format1ManifestSchema.model_validate(document), audit_log
            )
        workspace, stored_files = _read_workspace(directory, ManifestSchema.model_validate(document), audit_log)
        _read_result_cache(directory / _RESULT_CACHE_FILENAME, workspace.study)
        return workspace, stored_files


def _read_workspace(directory: Path, manifest: ManifestSchema, audit_log: AuditLog) -> tuple[Workspace, StoredFiles]:
    returns = read_matrix(directory, manifest.matrix)
    stored_files, stored_study = StoredFiles(matrices={returns: manifest.matrix}), None

    def open_upload(role: str, file: OriginalFileSchema) -> Upload:
        upload = Upload.from_copy(file.name, resolve_member_path(directory, file.path), file.sha256)
        stored_files.uploads[upload] = file
        if role not in LAZY_ROLES:
            with suppress(InputError):  # A damaged file is refused when it is used.
                upload.load_into_memory()
        return upload

    if stored := manifest.stored_study:
        base_returns = returns if stored.matrix == manifest.matrix else read_matrix(directory, stored.matrix)
        stored_files.matrices[base_returns], holdout_loader = stored.matrix, None
        if stored.with_holdout:
            holdout_loader = cache(partial(read_matrix, directory, stored.with_holdout))
            stored_files.matrices[holdout_loader] = stored.with_holdout
        base_spec = Spec(ReadOptions.from_dict(stored.reading))
        stored_study = Study(base_returns, base_spec, holdout_loader=holdout_loader)
    uploads = {role: tuple(open_upload(role, file) for file in files) for role, files in manifest.files.items()}
    attachment = Attachment(manifest.attachment, uploads.pop("attachment", ()))
    strategy = parse_strategy(manifest.strategy)[0] if manifest.strategy else None
    source = DataSource.from_uploads(uploads, ReadOptions.from_dict(manifest.reading), strategy)
    source = replace(source, stored_study=stored_study)
    spec = Spec(read_options=source.merged_options).with_changes(**manifest.spec)
    study = source.create_study(returns, spec, audit_log, manifest.identity.to_domain())
    return Workspace(source, study, attachment), stored_files


def get_uploads_by_role(workspace: Workspace) -> dict[str, tuple[Upload, ...]]:
    return workspace.source.uploads_by_role | {"attachment": workspace.attachment.files}


def list_matrices(workspace: Workspace) -> list[MatrixSource]:
    """Return the study's matrix and, if its source is another study, that one's matrix and holdout loader."""
    base = workspace.source.stored_study
    base_matrices = (base.returns, get_sealed_loader(base)) if base else ()
    return [matrix for matrix in (workspace.study.returns, *base_matrices) if matrix is not None]


def _build_manifest(workspace: Workspace, created_at: float, stored_files: StoredFiles) -> ManifestSchema:
    source, study, stored_study = workspace.source, workspace.study, None
    if base := source.stored_study:
        holdout_loader = get_sealed_loader(base)
        stored_study = StoredStudySchema(
            matrix=stored_files.matrices[base.returns],
            reading=source.stored_options.model_dump(mode="json", exclude_unset=True),
            with_holdout=stored_files.matrices[holdout_loader] if holdout_loader else None,
        )
    return ManifestSchema(
        format=DIRECTORY_FORMAT_VERSION,
        identity=StudyMetadataSchema.from_domain(study.metadata),
        summary=study.returns.summary,
        record=study.ledger.id,
        created=created_at,
        has_holdout=study.monitor.has_holdout and get_sealed_loader(study) is not None,
        reading=source.options.model_dump(mode="json", exclude_unset=True),
        strategy=source.strategy.text if source.strategy else None,
        spec=workspace.explicit_keywords,
        matrix=stored_files.matrices[study.returns],
        stored_study=stored_study,
        files={
            role: tuple(stored_files.uploads[upload] for upload in uploads)
            for role, uploads in get_uploads_by_role(workspace).items()
        },
        attachment=dict(workspace.attachment.values),
    )


def write_study_directory(
    directory: Path, workspace: Workspace, created_at: float, stored_files: StoredFiles
) -> StoredFiles:
    """Write `workspace` to `directory`, and return the locations of its files.

    `stored_files` must describe the manifest on disk; those files are not written again. The audit log is written
    first and the manifest last, so an interrupted save leaves the previous study readable and loses no stop.
    Subdirectories that the manifest on disk does not list are then removed.
    """
    uploads_by_role, new_files = get_uploads_by_role(workspace), StoredFiles()
    try:
        write_audit_log(directory, workspace.study.ledger)
        for role, uploads in uploads_by_role.items():
            known_files = stored_files.uploads | new_files.uploads
            if new_uploads := [upload for upload in dict.fromkeys(uploads) if upload not in known_files]:
                known_files |= write_uploads(directory, role, new_uploads)
            new_files.uploads |= {upload: known_files[upload] for upload in uploads}
        for matrix in dict.fromkeys(list_matrices(workspace)):
            new_files.matrices[matrix] = stored_files.matrices.get(matrix) or write_matrix(directory, matrix)
        _write_result_cache(directory / _RESULT_CACHE_FILENAME, workspace.study)
        _write_json(directory / MANIFEST_FILENAME, _build_manifest(workspace, created_at, new_files).model_dump())
    except Exception:
        _remove_unlisted_subdirectories(directory, stored_files, uploads_by_role)
        raise
    _remove_unlisted_subdirectories(directory, new_files, uploads_by_role)
    return new_files


def _remove_unlisted_subdirectories(directory: Path, stored_files: StoredFiles, roles: Iterable[str]) -> None:
    listed_names, prefixes = stored_files.subdirectory_names, {*roles, "matrix", "prices"}
    for child in directory.iterdir():
        if child.is_dir() and child.name not in listed_names and child.name.split("-")[0] in prefixes:
            shutil.rmtree(child, ignore_errors=True)
