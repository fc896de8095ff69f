"""Messages about the outcome of a user's action."""

import logging
from dataclasses import dataclass
from typing import Literal

from pbo_core.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    heading: str
    text: str
    tone: Literal["bad", "open"] = "bad"


def report_failure(study_name: str, error: Exception) -> str:
    """Log `error`, and return a message for the user that names the study."""
    if isinstance(error, InputError):
        logger.warning("Study %r: %s", study_name, error)
        return f"{study_name}: {error}"
    logger.error("Unexpected error in study %r.", study_name, exc_info=error)
    return f"{study_name}: unexpected {type(error).__name__}. The server log has the traceback."
