"""Text decoding, portable file names, atomic file writes and locks across processes."""

import hashlib
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

lazy import filelock
lazy from charset_normalizer import from_bytes

from pbo_core.errors import InputError

STALE_TEMP_FILE_SECONDS = 600
_LOCK_TIMEOUT_SECONDS = 300
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class WriteError(InputError):
    """A valid output that could not be written, as on a full disk."""


def make_write_error(path: str | os.PathLike[str], error: OSError) -> InputError:
    """Return a `WriteError` for `error`, or a plain `InputError` if `path` itself is invalid."""
    is_invalid_path = isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
    return (InputError if is_invalid_path else WriteError)(f"Cannot write {path}: {error.strerror}.")


def decode_text(data: bytes) -> str:
    """Decode `data` as the first of UTF-8, UTF-16 and Windows-1252 that fits, and strip any byte order mark."""
    # Accept every encoding that decodes all bytes: language heuristics are unreliable on a table of numbers.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best_match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if best_match is None or "\0" in str(best_match):
        raise InputError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(best_match).removeprefix("\ufeff")


def sanitize_file_name(text: str) -> str:
    """Return `text` as a portable file name of at most 150 bytes, truncated at the start to preserve the extension."""
    sanitized = re.sub(r"[^\w.=,+() -]+", "-", text).strip(". ")
    return sanitized.encode()[-150:].decode(errors="ignore") or "file"


def make_file_stem(study_name: str) -> str:
    """Return a file stem for `study_name`: "sweep.csv, round 2" gives "sweep-round-2"."""
    return sanitize_file_name(re.sub(r"\W+", "-", re.sub(r"\.[a-z]{3,7}\b", "", study_name)).strip("-") or "study")


def resolve_path(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path that a write to `path` replaces, with `~`, `..` and symbolic links resolved."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its parent, where missing, so that only this account can read them."""
    try:
        for path in (directory.parent, directory):
            path.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise make_write_error(directory, error) from None


def _make_hidden_prefix(path: Path) -> str:
    return f".pbo-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}"


@contextmanager
def lock_path(path: str | os.PathLike[str], is_required: bool = True) -> Iterator[None]:
    """Exclude other processes and threads that lock the file or directory `path`. One thread may nest calls.

    The lock is a hidden file beside `path`, which the operating system releases if the process dies. If it cannot be
    created, as on a read-only disk, raise `InputError`, or run the block unlocked if `is_required` is False.
    """
    target_path = resolve_path(path)
    lock_file_path = target_path.parent / f"{_make_hidden_prefix(target_path)}.lock"
    lock = filelock.FileLock(lock_file_path, _LOCK_TIMEOUT_SECONDS, is_singleton=True)
    try:
        target_path.parent.stat()  # filelock would create a missing directory.
        lock.acquire()
    except filelock.Timeout:
        raise WriteError(f"Another process has locked {path} for {_LOCK_TIMEOUT_SECONDS} seconds. Try again.") from None
    except OSError as error:
        if is_required:
            raise make_write_error(path, error) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # A waiter that locks the unlinked file notices, and tries again.
                lock_file_path.unlink()
        lock.release()


def write_file_atomically(
    path: str | os.PathLike[str],
    write_content: Callable[[IO[bytes]], object],
    mode: int = 0o666,
    *,
    removes_stale_files: bool = True,
) -> None:
    """Replace the file at `path`, following symbolic links, with the output of `write_content`.

    An existing file retains its permissions; `mode` applies only to a new file.
    """
    target_path = resolve_path(path)
    temp_prefix = _make_hidden_prefix(target_path)
    temp_path = target_path.with_name(f"{temp_prefix}-{secrets.token_hex(6)}.part")
    try:
        if removes_stale_files:
            _remove_stale_temp_files(target_path.parent, temp_prefix)
        with open(temp_path, "x+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target_path.exists():
                shutil.copymode(target_path, temp_path)
            write_content(file)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(target_path)
    except OSError as error:
        raise make_write_error(path, error) from None
    finally:
        with suppress(OSError):
            temp_path.unlink()


def _remove_stale_temp_files(directory: Path, temp_prefix: str) -> None:
    """Delete the temporary files of interrupted writes: all with `temp_prefix`, and others not recently modified."""
    for temp_path in directory.glob(".pbo-*.part"):
        with suppress(OSError):
            if (
                temp_path.name.startswith(temp_prefix)
                or time.time() - temp_path.stat().st_mtime > STALE_TEMP_FILE_SECONDS
            ):
                temp_path.unlink()


def remove_file(path: Path) -> None:
    """Delete `path` if it exists, raising `InputError` on failure."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot remove {path}: {error.strerror}.") from None
