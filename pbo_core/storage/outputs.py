"""The rules for which existing files an output may replace. Every output is validated here before it is written.

An input is never replaced. Nor is any file that is not an earlier output of the same kind, since data may have
reached a study by a route that the package cannot see, such as `pandas.read_csv`.
"""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from operator import methodcaller
from pathlib import Path

from pbo_core.errors import InputError
from pbo_core.io.sources.files import TABLE_SUFFIXES, get_file_suffix
from pbo_core.storage.archive import read_study_identity
from pbo_core.study.audit_log import AuditLog
from pbo_core.study.study import Study
from pbo_core.utils.files import lock_path, make_write_error, remove_file, resolve_path, write_file_atomically

type PathLike = str | os.PathLike[str]

_REPORT_MARKER = b'<meta name="viewport" content="width=760">'
_EXPORT_MANIFEST_FILENAME = ".pbo-export.sha256"
_EXPORT_MANIFEST_HEADER = b"# The files that pbo exported, and may replace.\n"


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0  # noqa: PTH113


def _has_marker(path: Path, marker: bytes) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return marker in file.read(1024)
    return False


def _iterate_input_files(input_paths: Iterable[PathLike]) -> Iterator[Path]:
    for path in map(resolve_path, input_paths):
        if os.path.isdir(path):  # noqa: PTH112
            yield from (entry for entry in path.rglob("*") if get_file_suffix(entry.name) in TABLE_SUFFIXES)
        elif _has_content(path):
            yield path


def _make_refusal(path: PathLike, description: str) -> InputError:
    return InputError(f"The output would overwrite {path}, which {description}. Choose another location.")


def _resolve_output(path: PathLike) -> Path:
    """Return the path that a write to `path` replaces. Raise `InputError` if it exists and is not a regular file."""
    target_path = resolve_path(path)
    if os.path.exists(target_path) and not os.path.isfile(target_path):  # noqa: PTH110, PTH113
        raise _make_refusal(path, "is not a regular file")
    return target_path


def validate_not_inputs(paths: Iterable[Path], input_paths: Iterable[PathLike]) -> None:
    """Raise `InputError` if one of `paths` is an input, under any name or link, or a table in an input directory."""
    existing_paths = [path for path in map(_resolve_output, paths) if _has_content(path)]
    for input_path in _iterate_input_files(input_paths) if existing_paths else ():
        for path in existing_paths:
            if input_path.exists() and path.samefile(input_path):
                raise _make_refusal(path, "is an input")


def validate_report_path(path: PathLike) -> Path:
    """Return the resolved path to write to. Raise `InputError` if a file other than a report is there."""
    if _has_content(target_path := _resolve_output(path)) and not _has_marker(target_path, _REPORT_MARKER):
        raise _make_refusal(path, "is not an earlier report")
    return target_path


def _format_checksum(file_name: str, data: io.BytesIO | io.BufferedReader) -> bytes:
    return f"{hashlib.file_digest(data, 'sha256').hexdigest()}  {file_name}\n".encode()


def _validate_export_files(target_paths: Mapping[str, Path], manifest_path: Path) -> dict[str, bytes]:
    """Return the checksum line of each existing file. Raise `InputError` if the manifest does not have that line."""
    if _has_content(manifest_path) and not _has_marker(manifest_path, _EXPORT_MANIFEST_HEADER):
        raise _make_refusal(manifest_path, "is not part of an earlier export")
    checksums = {}
    try:
        manifest = manifest_path.read_bytes() if _has_content(manifest_path) else b""
        for file_name, path in target_paths.items():
            if _has_content(path):
                with path.open("rb") as file:
                    checksums[file_name] = _format_checksum(file_name, file)
                if checksums[file_name] not in manifest:
                    raise _make_refusal(path, "is not an unchanged file of an earlier export")
    except OSError as error:
        raise make_write_error(error.filename, error) from None
    return checksums


def write_export_files(
    directory: Path, generators: Mapping[str, Callable[[], bytes] | None], input_paths: Iterable[PathLike]
) -> None:
    """Write each file that has a generator to `directory`, and remove each that has None.

    Raise `InputError`, before any change, unless every existing one has the checksum that an earlier export recorded.
    """
    target_paths = {file_name: _resolve_output(directory / file_name) for file_name in generators}
    validate_not_inputs(target_paths.values(), input_paths)
    with lock_path(manifest_path := _resolve_output(directory / _EXPORT_MANIFEST_FILENAME)):
        old_checksums, new_checksums = _validate_export_files(target_paths, manifest_path), list[bytes]()

        def write_manifest() -> None:
            lines = [_EXPORT_MANIFEST_HEADER, *old_checksums.values(), *new_checksums]
            write_file_atomically(manifest_path, methodcaller("writelines", lines))

        for file_name, generate_data in generators.items():
            if generate_data:
                new_checksums.append(_format_checksum(file_name, io.BytesIO(data := generate_data())))
                write_manifest()  # Both versions are recorded first, so an interrupted export can be repeated.
                write_file_atomically(target_paths[file_name], methodcaller("write", data))
            else:
                remove_file(directory / file_name)
            old_checksums.pop(file_name, None)
        write_manifest()


def validate_study_path(path: Path, study: Study) -> AuditLog | None:
    """Raise `InputError` unless `study` may replace the file at `path`. Return that file's audit log, if any."""
    if not _has_content(path := _resolve_output(path)):
        return None
    try:
        metadata, audit_log = read_study_identity(path)
    except InputError:
        raise _make_refusal(path, "is not a study file that this version can read") from None
    if (decision := audit_log.get_frozen_decision(metadata.id)) and metadata.id != study.id:
        raise _make_refusal(path, "holds another study that is frozen and cannot be replaced")
    if decision and study.frozen not in (None, decision):
        raise _make_refusal(path, f"holds a copy of this study that was frozen otherwise, on {decision.date}")
    if metadata.id == study.metadata.parent_id:
        raise _make_refusal(path, "holds the study that this one is a round of")
    return audit_log
