"""The buffer in which Starlette receives an upload. Streamlit's upload route is reserved and has no option for it."""

import io
from tempfile import SpooledTemporaryFile
from typing import cast

from starlette import formparsers


class UploadBuffer(SpooledTemporaryFile[bytes]):
    """A file that stays in memory, since `--no-save` promises that no data reaches the disk."""

    def __init__(self, max_size: int) -> None:
        """Ignore `max_size`, above which the base class would move the data to a temporary file."""
        super().__init__(max_size=0)

    def read(self, size: int = -1, /) -> bytes:
        """Return up to `size` bytes. Reading the whole file makes no copy of it."""
        # `BytesIO` shares its memory with the result only if it has no spare capacity, which `getvalue` frees.
        cast(io.BytesIO, self._file).getvalue()
        return super().read(size)


def install_upload_buffer() -> None:
    formparsers.SpooledTemporaryFile = UploadBuffer  # type: ignore[attr-defined,assignment]
