"""The immutable files of a study directory: original files and parsed matrices, each verified by its SHA-256."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import IO, Any
lazy from tokenize import TokenError

import numpy as np
import pandas as pd
lazy from pyarrow.parquet import ParquetFile

from pbo_core.errors import InputError
from pbo_core.io import Upload
from pbo_core.io.parsing.parquet import read_parquet_frame, write_parquet_frame
from pbo_core.returns import Returns
from pbo_core.storage.archive import ARCHIVE_FORMAT_VERSION
from pbo_core.storage.directory_schemas import OriginalFileSchema, StoredMatrixSchema
from pbo_core.storage.matrix import deserialize_returns, serialize_returns
from pbo_core.storage.schemas import describe_read_error
from pbo_core.study.audit_log import generate_id
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.files import sanitize_file_name
from pbo_core.utils.progress import iterate_with_progress

type MatrixSource = Returns | Callable[[], Returns]
"""A matrix, or a function that loads one."""
_MATRIX_FILENAME = "matrix.npy"
"""The cells, without labels. For 10,000 candidates, Parquet takes ten times as long to write."""
_WRITE_CHUNK_BYTES = 2**24


@dataclass
class StoredFiles:
    """The location of each object that a study directory already holds, so that it is not written again."""

    uploads: dict[Upload, OriginalFileSchema] = field(default_factory=dict)
    matrices: dict[MatrixSource, StoredMatrixSchema] = field(default_factory=dict)

    @property
    def subdirectory_names(self) -> set[str]:
        paths = [*(file.path for file in self.uploads.values()), *(matrix.path for matrix in self.matrices.values())]
        return {path.partition("/")[0] for path in paths}


@contextmanager
def convert_read_errors(directory: Path) -> Iterator[None]:
    """Convert any read error in the block to an `InputError` that names `directory`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The study in {directory} is damaged ({describe_read_error(error)}). "
            "The directory still contains the original files."
        ) from None


def resolve_member_path(directory: Path, relative_path: str) -> Path:
    """Return `directory / relative_path`. Raise `ValueError` if that is outside `directory`."""
    if not (directory / relative_path).resolve().is_relative_to(directory.resolve()):
        raise ValueError(f"the manifest lists {relative_path!r}; expected a path inside the study directory")
    return directory / relative_path


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _create_subdirectory(directory: Path, role: str) -> Path:
    """Create an unused subdirectory, so that no file in the current manifest changes."""
    subdirectory = directory / (f"{role}-{generate_id()}" if (directory / role).exists() else role)
    subdirectory.mkdir(0o700)
    return subdirectory


@contextmanager
def _create_file(path: Path) -> Iterator[IO[bytes]]:
    # A file object whose name is not a path, because pandas would open a named one again with default permissions.
    with os.fdopen(
        os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600), "wb"
    ) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _write_uncached(file: IO[bytes], data: memoryview) -> None:
    """Write the bytes `data` in chunks, and evict each from the page cache if the platform can.

    The process has the data in memory. Allocating pages for a second copy takes longer than the disk does.
    """
    for start in iterate_with_progress(range(0, len(data), _WRITE_CHUNK_BYTES), "Saving"):
        if start and hasattr(os, "posix_fadvise"):
            file.flush()
            os.fsync(file.fileno())  # Only clean pages can be evicted.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.write(data[start : start + _WRITE_CHUNK_BYTES])


def write_uploads(directory: Path, role: str, uploads: Sequence[Upload]) -> dict[Upload, OriginalFileSchema]:
    """Write `uploads` to a new subdirectory, while another thread hashes them, and return their locations."""
    subdirectory, relative_paths = _create_subdirectory(directory, role), []
    with ThreadPoolExecutor(1, "pbo") as executor:
        digests = executor.map(attrgetter("sha256"), uploads)
        for number, upload in enumerate(iterate_with_progress(uploads, "Saving"), 1):
            path = subdirectory / sanitize_file_name(upload.name)
            path = path.with_name(f"{number}-{path.name}") if path.exists() else path
            with _create_file(path) as file:
                _write_uncached(file, memoryview(upload.data))
            relative_paths.append(f"{subdirectory.name}/{path.name}")
    return {
        upload: OriginalFileSchema(name=upload.name, path=relative_path, sha256=digest)
        for upload, relative_path, digest in zip(uploads, relative_paths, digests, strict=True)
    }


def write_matrix(directory: Path, source: MatrixSource) -> StoredMatrixSchema:
    returns = source if isinstance(source, Returns) else source()
    subdirectory, (documents, tables) = _create_subdirectory(directory, "matrix"), serialize_returns(returns)
    documents["names"] = returns.names
    # Parquet stores no row count for a table without columns.
    tables["index"] = pd.DataFrame({"row": range(returns.row_count)}, tables.pop("matrix").index)
    with _create_file(subdirectory / _MATRIX_FILENAME) as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(returns.values))
        _write_uncached(file, returns.values.data.cast("B"))
    for name, document in documents.items():
        with _create_file(subdirectory / f"{name}.json") as file:
            file.write(json.dumps(document).encode())
    for name, table in tables.items():
        with _create_file(subdirectory / f"{name}.parquet") as file:
            write_parquet_frame(table, file)
    return StoredMatrixSchema(
        path=subdirectory.name,
        format=ARCHIVE_FORMAT_VERSION,
        sha256=returns.sha256,
        members={
            path.name: _hash_file(path) for path in sorted(subdirectory.iterdir()) if path.name != _MATRIX_FILENAME
        },
    )


def _read_array(path: Path, shape: tuple[int, int]) -> FloatArray:
    """Return the array in an npy file. Raise `ValueError` unless it is complete, C-ordered float64 of `shape`."""
    with path.open("rb") as file, suppress(ValueError, SyntaxError, TokenError):
        np.lib.format.read_magic(file)
        actual_shape, is_fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        if actual_shape == shape and not is_fortran_order and dtype.type is np.float64:
            return np.fromfile(file, dtype, shape[0] * shape[1]).reshape(shape)
    raise ValueError(f"{path.name} is truncated or invalid; expected {shape[0]:,} × {shape[1]:,} float64 values")


def read_matrix(directory: Path, stored: StoredMatrixSchema) -> Returns:
    """Return the matrix that `write_matrix` stored. Raise `InputError` if any of its files has changed."""

    def verify_member(file_name: str) -> Path:
        path = resolve_member_path(directory, f"{stored.path}/{file_name}")
        if file_name != _MATRIX_FILENAME and _hash_file(path) != stored.members[file_name]:
            raise ValueError(f"{file_name} does not match its fingerprint")
        return path

    def read_parquet(name: str) -> pd.DataFrame:
        with ParquetFile(verify_member(f"{name}.parquet")) as file:
            return read_parquet_frame(file)

    def read_json(name: str, _max_bytes: int = 0) -> Any:
        return json.loads(verify_member(f"{name}.json").read_bytes())

    def read_table(name: str) -> pd.DataFrame | None:
        if name == "matrix":
            index, names = read_parquet("index").index, read_json("names")
            values = _read_array(verify_member(_MATRIX_FILENAME), (len(index), len(names)))
            return pd.DataFrame(values, index, names, copy=False)
        return read_parquet(name) if f"{name}.parquet" in stored.members else None

    with convert_read_errors(directory):
        returns = deserialize_returns(read_table, read_json, stored.format)
        if returns.sha256 != stored.sha256:
            raise ValueError(f"{_MATRIX_FILENAME} does not match its fingerprint")
        return returns
