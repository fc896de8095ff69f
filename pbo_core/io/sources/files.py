"""The `Upload` type, and the unpacking of paths, directories and archives into uploads."""

import gzip
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from pathlib import Path, PurePath
from typing import Any, Protocol, TypeGuard, runtime_checkable

import pandas as pd
from numpy.typing import NDArray

from pbo_core.errors import InputError
from pbo_core.io.sources import limits
from pbo_core.returns import Returns
from pbo_core.utils.progress import iterate_with_progress
from pbo_core.utils.text import truncate_middle

TRIAL_SUFFIX = ".trial"
TABLE_SUFFIXES = {
    TRIAL_SUFFIX,
    ".csv",
    ".tsv",
    ".txt",
    ".parquet",
    ".pq",
    ".feather",
    ".arrow",
    ".npy",
    ".xlsx",
    ".xlsm",
    ".xlsb",
    ".xls",
    ".ods",
}
REPORT_SUFFIXES = {".json", ".fthypt", ".htm", ".html"}
"""Suffixes of files that are read from a directory or zip only if a supported platform wrote them."""
SUPPORTED_FORMATS_MESSAGE = (
    "Give CSV or other delimited text (UTF-8, UTF-16 or Windows-1252), xlsx, Parquet, Feather or npy, or the result "
    "file of freqtrade, QuantConnect LEAN, MetaTrader or TradingView."
)
_GZIP_SIGNATURE = b"\x1f\x8b"


class Upload:
    """A file's name and bytes. The bytes are in memory or offloaded to copies on disk."""

    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self._data: bytes | None = data
        self._copy_paths: tuple[Path, ...] = ()

    @classmethod
    def from_copy(cls, name: str, copy_path: Path, sha256: str) -> Upload:
        """Return an upload whose bytes are read from `copy_path` on demand, and must have the digest `sha256`."""
        upload = cls(name, b"")
        upload.sha256 = sha256
        upload.offload_to_disk(copy_path)
        return upload

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def __repr__(self) -> str:
        return f"Upload({self.name!r})"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Upload) and self.name == other.name and self.sha256 == other.sha256)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def data(self) -> bytes:
        """The file's bytes, from memory or else from the first intact copy."""
        if (data := self._data) is not None:
            return data
        for path in self._copy_paths:
            with suppress(OSError):
                if hashlib.sha256(data := path.read_bytes()).hexdigest() == self.sha256:
                    return data
        raise InputError(f"The saved copy of {truncate_middle(self.name)} is damaged or missing. Upload it again.")

    @property
    def in_memory_bytes(self) -> int:
        return len(self._data or b"")

    def offload_to_disk(self, copy_path: Path) -> None:
        """Release the bytes from memory. The caller must already have written them to `copy_path`."""
        _ = self.sha256  # Cache the digest while the bytes are available.
        self._copy_paths, self._data = tuple(dict.fromkeys((*self._copy_paths, copy_path))), None

    def load_into_memory(self) -> None:
        self._data = self.data


@runtime_checkable
class ArrowStream(Protocol):
    """A table or column that exports Arrow data, as those of polars, pyarrow and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type FileSource = str | os.PathLike[str] | Upload
type MemorySource = pd.DataFrame | pd.Series | NDArray[Any] | Mapping[Any, Any] | ArrowStream
type Source = FileSource | Sequence[FileSource] | MemorySource | Returns


def is_separate_source(value: object) -> TypeGuard[Source]:
    """Return whether the value of `benchmark` or `risk_free` is data or a file, and not a column name or a rate."""
    if isinstance(value, str):
        return get_file_suffix(value) in TABLE_SUFFIXES | REPORT_SUFFIXES and Path(value).expanduser().exists()
    return value is not None and not isinstance(value, Number)


@contextmanager
def wrap_parser_errors(format_name: str, remedy: str = "Export it again.") -> Iterator[None]:
    """Convert exceptions to `InputError`, since a third-party parser may raise any type for a corrupt file."""
    try:
        yield
    except InputError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in a Rust parser is not an Exception.
        if isinstance(error, MemoryError) or "out of memory" in str(error):  # pandas raises ParserError for it.
            raise InputError(
                f"There is not enough memory to read the file as {format_name}. "
                "Close other programs, or give fewer candidates or rows."
            ) from None
        reason = truncate_middle(" ".join(str(error).split()), 160)
        raise InputError(f"The file cannot be read as {format_name} ({reason}). {remedy}") from None


def get_file_suffix(name: str) -> str:
    """Return the lower-case suffix of `name`, ignoring a final `.gz`."""
    return PurePath(name.lower().removesuffix(".gz")).suffix


def open_zip_archive(data: bytes) -> zipfile.ZipFile:
    """Open `data` as a zip archive, or raise `InputError` if its declared unpacked size exceeds the limit."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    limits.validate_unpacked_size(_get_unpacked_size(archive))
    return archive


@dataclass
class SourceUnpacker:
    """A lazy traversal of the data files in paths, directories and archives, with one file in memory at a time."""

    is_auxiliary_file: Callable[[str], bool]
    """The predicate for names of logs and metadata that a platform writes next to its results."""
    skipped_names: list[str] = field(default_factory=list)
    _unpacked_bytes: int = 0

    def iterate_files(self, sources: Sequence[FileSource]) -> Iterator[tuple[Upload, bool]]:
        """Yield each file, and whether it was discovered in a directory or zip instead of being listed in `sources`."""
        for source in iterate_with_progress(sources, "Reading"):
            name = source.name if isinstance(source, Upload) else os.fspath(source)
            if len(sources) > 1 and self.is_auxiliary_file(name):
                self.skipped_names.append(name)
            elif isinstance(source, Upload):
                yield from self._unpack_top_level_file(source, depth=0)
            elif (path := Path(name).expanduser()).is_dir():
                member_names = [entry.relative_to(path).as_posix() for entry in path.rglob("*") if entry.is_file()]
                for member in iterate_with_progress(self._select_members(member_names, depth=1), "Reading"):
                    yield from self._unpack_top_level_file(_read_path(path / member, member), depth=1)
            else:
                yield from self._unpack_top_level_file(_read_path(path, name), depth=0)

    def _unpack_top_level_file(self, file: Upload, depth: int) -> Iterator[tuple[Upload, bool]]:
        """Unpack a file that is in no archive. All of its nested contents count towards one size limit."""
        self._unpacked_bytes = 0
        return self._unpack_file(file, depth)

    def _unpack_file(self, file: Upload, depth: int) -> Iterator[tuple[Upload, bool]]:
        limits.validate_file_size(file.name, len(file.data))
        if file.data.startswith(_GZIP_SIGNATURE):
            file = self._decompress_gzip(file)
        if get_file_suffix(file.name) != ".zip":
            yield file, depth > 0
            return
        limits.validate_archive_depth(file.name, depth)
        with wrap_parser_errors("a zip archive"):
            archive = zipfile.ZipFile(io.BytesIO(file.data))
        self._add_unpacked_bytes(_get_unpacked_size(archive))
        member_names = [name for name in archive.namelist() if not name.endswith("/")]
        for name in iterate_with_progress(self._select_members(member_names, depth + 1), "Reading"):
            # Read at most the declared size, so that a false declaration cannot exceed the limit.
            with wrap_parser_errors("a zip archive"), archive.open(name) as member:
                data = member.read(archive.getinfo(name).file_size)
            # Prefix the archive's name, since each run's zip may have a member of the same name.
            yield from self._unpack_file(Upload(f"{PurePath(file.name).stem}/{name}", data), depth + 1)

    def _decompress_gzip(self, file: Upload) -> Upload:
        with wrap_parser_errors("gzip"), gzip.open(io.BytesIO(file.data)) as stream:
            # Seeking measures the decompressed size without storing the bytes.
            self._add_unpacked_bytes(stream.seek(limits.MAX_UNPACKED_BYTES + 1))
            stream.seek(0)
            return Upload(re.sub(r"(?i)\.gz$", "", file.name), stream.read())

    def _add_unpacked_bytes(self, byte_count: int) -> None:
        self._unpacked_bytes += byte_count
        limits.validate_unpacked_size(self._unpacked_bytes)

    def _select_members(self, names: list[str], depth: int) -> list[str]:
        """Return the data files among `names` in natural sort order, and add the rest to `skipped_names`.

        Tables are selected only at `depth` 1, because a nested zip is either freqtrade's result or a backup.
        """
        suffixes = {".zip", *REPORT_SUFFIXES, *(TABLE_SUFFIXES if depth == 1 else ())}
        visible_names = {name for name in names if not re.search(r"(^|/)(\.[^./]|__MACOSX|~\$)", name)}
        compressed_duplicates = {f"{name}.gz" for name in visible_names}
        data_names = {
            name
            for name in visible_names - compressed_duplicates
            if get_file_suffix(name) in suffixes and not self.is_auxiliary_file(name)
        }
        self.skipped_names += sorted(visible_names - data_names)
        limits.validate_matrix_shape(0, len(data_names))
        return sorted(data_names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def _get_unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def _read_path(path: Path, name: str) -> Upload:
    try:
        limits.validate_file_size(name, path.stat().st_size)
        return Upload(name, path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
