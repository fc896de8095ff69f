"""Uploading live results to a frozen study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pbo_core.errors import InputError
from pbo_core.io import Upload

if TYPE_CHECKING:
    from pages.shell.state.session import Session


@dataclass(frozen=True)
class RejectedUpload:
    """Live results that could not be read, retained so that they can be resubmitted with more read options."""

    files: Sequence[Upload] | None
    options: dict[str, Any]
    error: InputError


@dataclass
class LiveUpload:
    """The outcome of the last upload of live results to the active study."""

    session: Session
    rejected: RejectedUpload | None = None
    read_summary: str = ""
    """A description of how the accepted files were read."""

    def submit_results(self, files: Sequence[Upload] | None = None, **options: Any) -> None:
        """Check and store the live results in `files`, or open the holdout if `files` is None."""
        self.rejected, self.read_summary = None, ""
        try:
            self.read_summary = self.session.study.check(files and tuple(files), keep=True, **options).reading
        except InputError as error:
            self.rejected = RejectedUpload(files, options, error.with_traceback(None))
