"""Unpacking the bundles that bundling.js uploads."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

lazy from pbo_core.io import Upload


def _iterate_members(bundle: bytes) -> Iterator[Upload]:
    stream = io.BytesIO(bundle)
    for name, size in json.loads(stream.readline()):
        yield Upload(str(name), stream.read(size))


def _convert_to_zip(bundle: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in _iterate_members(bundle):
            archive.writestr(zipfile.ZipInfo(member.name), member.data)
    return buffer.getvalue()


def unpack_bundle(file: Upload) -> list[Upload]:
    """Return the files in a bundle, or `[file]` if it is not a valid bundle.

    A directory becomes one zip, in which the reader skips the same backups and notes as in a directory on disk.
    """
    path = PurePosixPath(file.name)
    with suppress(ValueError, TypeError):
        if path.suffix == ".pbo-directory":
            return [Upload(f"{path.stem}.zip", _convert_to_zip(file.data))]
        if path.suffix == ".pbo-files":
            return [upload for member in _iterate_members(file.data) for upload in unpack_bundle(member)] or [file]
    return [file]
