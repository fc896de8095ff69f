"""A request to import data, and the requests of one tab that await the user."""

from dataclasses import dataclass, field, replace
from typing import Literal

from pbo_core.errors import AmbiguousInputError, InputError, TablePreview
from pbo_core.returns import Returns
from pbo_core.study.audit_log import generate_id
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec

type ImportMode = Literal["prices_or_backtest", "new", "undecided", "separate", "round", "correction"]
"""How data relates to a study. "new" becomes "undecided" if it is similar to one, and the user then chooses.

"prices_or_backtest" is one series of levels, which may be a market's prices or a backtest's equity.
"""


def is_recoverable(error: InputError) -> bool:
    """Return whether an answer or a column mapping could resolve `error`."""
    return isinstance(error, AmbiguousInputError) or error.preview is not None


@dataclass(frozen=True)
class ImportRequest:
    """Data to import, with the outcome of the last attempt to read it."""

    source: DataSource
    mode: ImportMode
    file_spec: Spec | None = None
    """The spec that was uploaded with the data."""
    parent_id: str = ""
    """The study of which this is a round or, if `mode` is "undecided", may be one."""
    error: InputError | None = None
    preview: TablePreview | None = None
    returns: Returns | None = None
    """The parsed matrix, once manual read options have made the data readable."""
    has_manual_options: bool = False

    def with_error(self, error: InputError) -> ImportRequest:
        return replace(self, error=error.with_traceback(None), preview=error.preview or self.preview, returns=None)


@dataclass
class PendingImports:
    """The requests that need an answer or a column mapping. The tab's URL holds `id`, so they survive a reload."""

    id: str = field(default_factory=generate_id)
    upload: ImportRequest | None = None
    """New data, which is independent of the active study."""
    correction: ImportRequest | None = None
    correction_data_key: object = None
    """The `compute_data_key` of the study that `correction` was derived from, and applies only to."""
