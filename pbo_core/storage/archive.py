"""Reading and writing of study files: zip archives of the Parquet tables and JSON documents that define a study."""

import hashlib
import io
import json
import os
import platform
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, cast

import pandas as pd
lazy from pyarrow.parquet import ParquetFile

from pbo_core.errors import InputError
from pbo_core.io import MAX_CELLS, Upload
from pbo_core.io.parsing.parquet import read_parquet_frame, write_parquet_frame
from pbo_core.returns import Returns
from pbo_core.storage import migrations
from pbo_core.storage.locations import STUDY_SUFFIX
from pbo_core.storage.matrix import MAX_JSON_BYTES, compute_max_json_bytes, deserialize_returns, serialize_returns
from pbo_core.storage.schemas import (
    ArchiveFormatSchema,
    AuditLogSchema,
    StudyMetadataSchema,
    describe_read_error,
)
from pbo_core.study.audit_log import MAX_STUDY_NAME_LENGTH, AuditLog, StudyMetadata
from pbo_core.study.spec import Declarations, Spec
from pbo_core.study.study import Study
from pbo_core.utils.files import resolve_path
from pbo_core.utils.text import truncate_middle
from pbo_core.version import __version__

ARCHIVE_FORMAT_VERSION = 3
_MAX_TABLE_BYTES = 4 * 2**30
_RECORDED_DEPENDENCIES = ("numpy", "numba", "pandas", "pyarrow", "scipy")
StudySource = str | os.PathLike[str] | Upload


@dataclass(frozen=True)
class StudyArchive:
    """The contents of a study file."""

    study: Study
    format_version: int
    package_version: str
    stored_results: dict[str, Any]
    stored_fingerprints: dict[str, Any]
    computed_fingerprints: dict[str, Any]
    """The fingerprints of the file's current contents. They equal `stored_fingerprints` if it is unmodified."""


def is_study_file(source: object) -> bool:
    name = source.name if isinstance(source, Upload) else source
    return isinstance(name, str | os.PathLike) and Path(name).suffix.lower() == STUDY_SUFFIX


def _get_source_name(source: StudySource) -> str:
    return source.name if isinstance(source, Upload) else os.fspath(source)


def write_study_archive(study: Study, file: IO[bytes]) -> None:
    """Write `study` to the binary stream `file` in the current format."""
    keywords, returns = study.spec.to_keywords(), study.returns
    results = study.to_dict()  # Reading the results updates the audit log, so it must precede serializing the log.
    libraries = {"python": platform.python_version()} | {name: version(name) for name in _RECORDED_DEPENDENCIES}
    header = ArchiveFormatSchema(format=ARCHIVE_FORMAT_VERSION, version=__version__, libraries=libraries)
    matrix_documents, tables = serialize_returns(returns)
    documents = {
        "format": header.model_dump(),
        "identity": StudyMetadataSchema.from_domain(study.metadata).model_dump(),
        **matrix_documents,
        "spec": {name: value for name, value in keywords.items() if name not in Declarations.model_fields},
        "declarations": study.spec.declarations.model_dump(),
        "ledger": AuditLogSchema.from_domain(study.ledger).model_dump(),
        "results": results,
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, document in documents.items():
            archive.writestr(f"{name}.json", json.dumps(document, indent=1, allow_nan=False), zipfile.ZIP_DEFLATED)
        for name, table in tables.items():
            with archive.open(f"{name}.parquet", "w", force_zip64=True) as member:
                write_parquet_frame(table, member)
        fingerprints = _compute_fingerprints(returns, archive, ARCHIVE_FORMAT_VERSION)
        archive.writestr("fingerprints.json", json.dumps(fingerprints, indent=1), zipfile.ZIP_DEFLATED)


def _compute_fingerprints(returns: Returns, archive: zipfile.ZipFile, format_version: int) -> dict[str, Any]:
    """Return the SHA-256 digests of the matrix's and each candidate's values, and of the other members' bytes."""
    unhashed_names = {"matrix.parquet", "fingerprints.json", *(["results.json"] if format_version == 1 else [])}
    max_json_bytes = compute_max_json_bytes(returns.names)
    return {
        "matrix": returns.sha256,
        "candidates": dict(zip(returns.names, returns.candidate_sha256, strict=True)),
        "members": {
            name: _hash_member(archive, name, max_json_bytes)
            for name in sorted(set(archive.namelist()) - unhashed_names)
        },
    }


def _validate_member_size(archive: zipfile.ZipFile, name: str, max_json_bytes: int) -> zipfile.ZipInfo:
    """Return the member's zip entry. Raise `ValueError` if its uncompressed size exceeds the limit for its type."""
    info = archive.getinfo(name)
    # Parquet is already compressed, so this package never writes a table with a high zip compression ratio.
    max_table_bytes = min(_MAX_TABLE_BYTES, MAX_JSON_BYTES + 30 * info.compress_size)
    max_bytes = max_table_bytes if name.endswith(".parquet") else max_json_bytes
    if info.file_size > max_bytes:
        raise ValueError(f"{name} unpacks to over the limit of {max_bytes >> 20:,} MB: {info.file_size:,} bytes")
    return info


def _hash_member(archive: zipfile.ZipFile, name: str, max_json_bytes: int) -> str:
    with archive.open(_validate_member_size(archive, name, max_json_bytes)) as member:
        return hashlib.file_digest(cast(zipfile.ZipExtFile, member), "sha256").hexdigest()


def _read_member(archive: zipfile.ZipFile, name: str, max_json_bytes: int = MAX_JSON_BYTES) -> bytes:
    with archive.open(info := _validate_member_size(archive, name, max_json_bytes)) as member:
        return member.read(info.file_size)


def _read_json(archive: zipfile.ZipFile, name: str, max_bytes: int = MAX_JSON_BYTES) -> Any:
    return json.loads(_read_member(archive, f"{name}.json", max_bytes))


def _read_table(archive: zipfile.ZipFile, name: str) -> pd.DataFrame | None:
    """Return the member `name`.parquet, or None if the archive does not have it."""
    if f"{name}.parquet" not in archive.namelist():
        return None
    file = ParquetFile(io.BytesIO(_read_member(archive, f"{name}.parquet")))
    if (cell_count := file.metadata.num_rows * (file.metadata.num_columns - 1)) > MAX_CELLS:
        raise ValueError(f"{name}.parquet has {cell_count:,} cells; expected at most {MAX_CELLS:,}")
    return read_parquet_frame(file)


def _read_identity(archive: zipfile.ZipFile, format_version: int, file_name: str) -> tuple[StudyMetadata, AuditLog]:
    document = _read_json(archive, "ledger")
    audit_log = AuditLogSchema.model_validate(
        migrations.migrate_audit_log(document) if format_version == 1 else document
    ).to_domain()
    if format_version == 1:
        return StudyMetadata(truncate_middle(Path(file_name).stem, MAX_STUDY_NAME_LENGTH), audit_log.id), audit_log
    metadata = StudyMetadataSchema.model_validate(_read_json(archive, "identity")).to_domain()
    if format_version == 2:
        migrations.assign_round_decision(audit_log, metadata)
    return metadata, audit_log


@contextmanager
def _open_archive(source: StudySource) -> Iterator[tuple[zipfile.ZipFile, ArchiveFormatSchema]]:
    """Yield the zip archive and its `format.json`. Convert any read error in the block to `InputError`."""
    name = _get_source_name(source)
    try:
        with zipfile.ZipFile(
            io.BytesIO(source.data) if isinstance(source, Upload) else resolve_path(source)
        ) as archive:
            header = ArchiveFormatSchema.model_validate(_read_json(archive, "format"))
            if header.format > ARCHIVE_FORMAT_VERSION:
                raise InputError(
                    f"{name} has study format {header.format}, from version {header.version}; version {__version__} "
                    f"reads up to format {ARCHIVE_FORMAT_VERSION}. Upgrade pbo-workbench to open it."
                )
            yield archive, header
    except InputError:
        raise
    except IsADirectoryError:
        raise InputError(
            f"{name} is a library directory; expected a study file. `pbo run` can save a study file from it."
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        AttributeError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{name} is damaged, or is not a study file ({describe_read_error(error)}). Ask for a new copy."
        ) from None


def read_study_identity(source: StudySource) -> tuple[StudyMetadata, AuditLog]:
    """Return a study file's metadata and audit log, without reading its matrix."""
    with _open_archive(source) as (archive, header):
        return _read_identity(archive, header.format, _get_source_name(source))


def read_study_archive(source: StudySource) -> StudyArchive:
    """Return the contents of a study file, migrated to the current format, without comparing its fingerprints."""
    with _open_archive(source) as (archive, header):
        metadata, audit_log = _read_identity(archive, header.format, _get_source_name(source))
        returns = deserialize_returns(partial(_read_table, archive), partial(_read_json, archive), header.format)
        spec = Spec().with_changes(**_read_json(archive, "spec"), **_read_json(archive, "declarations"))
        max_json_bytes = compute_max_json_bytes(returns.names)
        results = dict(_read_json(archive, "results", max_json_bytes))
        study = Study(returns, spec, audit_log, metadata)
        if header.format == 1:
            migrations.migrate_results_and_design_keys(study, results)
        return StudyArchive(
            study=study,
            format_version=header.format,
            package_version=header.version,
            stored_results=results,
            stored_fingerprints=_read_json(archive, "fingerprints", max_json_bytes),
            computed_fingerprints=_compute_fingerprints(returns, archive, header.format),
        )


def load_unmodified_study(source: StudySource) -> Study:
    """Return the study in a study file. Raise `InputError` if the file was changed after it was saved."""
    archive = read_study_archive(source)
    if archive.stored_fingerprints != archive.computed_fingerprints:
        raise InputError(
            f"{_get_source_name(source)} was changed after it was saved: its contents do not match its fingerprints. "
            "`pbo verify` names what differs."
        )
    return archive.study
