"""Each study directory's cached status, which is read without importing anything that opens a study.

The checksum covers every file that the status depends on, so a writer that does not update the cache makes the next
reader slower, but never wrong.
"""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pbo_core.errors import InputError
from pbo_core.storage.locations import AUDIT_LOG_FILENAME, MANIFEST_FILENAME, list_study_directories
from pbo_core.storage.status_summary import StudyStatus
from pbo_core.version import __version__
lazy from pbo_core.storage.status import read_directory_statuses
lazy from pbo_core.utils.files import write_file_atomically

STATUS_FILENAME = ".status"
_READ_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def _group_by_audit_log(library_directory: Path) -> dict[str | None, list[Path]]:
    """Return the study directories by the id of their audit log, or under None if the manifest cannot be read."""
    groups = defaultdict[str | None, list[Path]](list)
    for path in list_study_directories(library_directory):
        try:
            groups[json.loads((path / MANIFEST_FILENAME).read_bytes())["record"]].append(path)
        except _READ_ERRORS:
            groups[None].append(path)
    return groups


def _read_monitoring_records(path: Path) -> object:
    """Return the decisions and live results in the audit log of `path`, or None if it cannot be read."""
    with suppress(*_READ_ERRORS):
        document = json.loads((path / AUDIT_LOG_FILENAME).read_bytes())
        return document.get("frozen"), document.get("live")
    return None


def _hash_inputs(group: list[Path]) -> dict[Path, bytes]:
    """Return a hash of what each status depends on, for those of the `group` of directories that can be read.

    They share an audit log, so any of them can hold another's decision or stop.
    """
    shared_records = list(map(_read_monitoring_records, group)) if len(group) > 1 else []
    shared_digest, hashes = hashlib.sha256(json.dumps([__version__, shared_records]).encode()).digest(), {}
    for directory in group:
        with suppress(OSError):
            paths = sorted(path for path in directory.iterdir() if path.suffix == ".json")
            digests = [(path.name, hashlib.sha256(path.read_bytes()).digest()) for path in paths]
            hashes[directory] = hashlib.sha256(shared_digest + ascii(digests).encode()).digest()
    return hashes


def _compute_checksum(input_hash: bytes, payload: bytes) -> bytes:
    return hashlib.sha256(input_hash + payload).hexdigest().encode()


def _read_cached_status(directory: Path, input_hash: bytes) -> StudyStatus | None:
    with suppress(OSError):
        checksum, _, payload = (directory / STATUS_FILENAME).read_bytes().partition(b"\n")
        if checksum == _compute_checksum(input_hash, payload):
            return StudyStatus.from_fields(json.loads(payload))
    return None


def _write_cached_status(directory: Path, input_hash: bytes, status: StudyStatus) -> None:
    payload = json.dumps(asdict(status)).encode()
    content = _compute_checksum(input_hash, payload) + b"\n" + payload
    with suppress(InputError):  # The library may be read-only.
        write_file_atomically(directory / STATUS_FILENAME, lambda file: file.write(content), mode=0o600)


def _hash_groups(library_directory: Path, audit_log_id: str | None) -> dict[Path, bytes | None]:
    """Return the input hash of each selected study directory, or None for one that cannot be read."""
    hashes: dict[Path, bytes | None] = {}
    for log_id, group in _group_by_audit_log(library_directory).items():
        if audit_log_id in (None, log_id):
            hashes |= dict.fromkeys(group) | _hash_inputs(group)
    return hashes


def load_statuses(library_directory: Path, audit_log_id: str | None = None) -> list[StudyStatus]:
    """Return the status of each stored study, or of those with `audit_log_id`, and update the outdated caches.

    Copies of one directory give one status, the worst. A status whose files changed while it was read is not cached,
    and none is after an error: the error may be temporary, and the unreadable study may hold another's stop.
    """
    hashes = _hash_groups(library_directory, audit_log_id)
    statuses = {path: _read_cached_status(path, digest) if digest else None for path, digest in hashes.items()}
    if outdated_paths := [path for path, status in statuses.items() if status is None]:
        new_statuses = read_directory_statuses(library_directory, outdated_paths)
        has_error = any(status.error for status in new_statuses)
        current_hashes = {} if has_error else _hash_groups(library_directory, audit_log_id)
        for path, status in zip(outdated_paths, new_statuses, strict=True):
            statuses[path] = status
            if (digest := hashes[path]) and digest == current_hashes.get(path):
                _write_cached_status(path, digest, status)
    best_first = sorted(filter(None, statuses.values()), key=lambda status: status.sort_key, reverse=True)
    return list({status.id or status.name: status for status in best_first}.values())
