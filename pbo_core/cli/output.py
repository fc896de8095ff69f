"""Printing, progress and exit codes."""

import sys
import time
from contextlib import suppress

import click

from pbo_core.reporting.text.terminal_layout import escape_nonprintable
from pbo_core.utils.progress import ProgressCallback

EXIT_FAILED, EXIT_BAD_INPUT, EXIT_CRASHED, EXIT_INTERRUPTED = 1, 2, 3, 130
_ASCII_FALLBACKS = {"−": "-", "–": "-", "×": "x", "…": "...", "“": '"', "”": '"'}
_CLEAR_LINE = "\x1b[K"


class OutputError(Exception):
    """A failed write to stdout or stderr."""


def print_status_line(text: str) -> None:
    """Print `text` on stderr, for the next output to overwrite."""
    click.echo(f"{_CLEAR_LINE}{text}\r", err=True, nl=False)


def make_progress_callback() -> ProgressCallback | None:
    """Return a callback that prints progress after the first second, or None if stderr is not a terminal."""
    start_time = time.monotonic()

    def print_progress(description: str, fraction: float) -> None:
        if time.monotonic() > start_time + 1:
            print_status_line(f"{description}: {fraction:.0%}")

    return print_progress if sys.stderr.isatty() else None


def print_text(text: str, to_stderr: bool = False) -> None:
    """Clear the progress line and print `text`, replacing characters that the stream's encoding lacks."""
    if sys.stderr.isatty():
        click.echo(_CLEAR_LINE, err=True, nl=False)
    encoding = (sys.stderr if to_stderr else sys.stdout).encoding or "utf-8"
    replacements = {
        ord(character): fallback
        for character, fallback in _ASCII_FALLBACKS.items()
        if not character.encode(encoding, "ignore")
    }
    try:
        click.echo(text.translate(replacements).encode(encoding, "backslashreplace").decode(encoding), err=to_stderr)
    except OSError as error:  # click would exit with EXIT_FAILED on a closed pipe.
        raise OutputError(f"The output could not be written: {error.strerror}.") from None


def print_error(message: str) -> None:
    """Print `message` on stderr. A failure is ignored, so that it cannot change the exit code."""
    with suppress(OutputError):
        print_text("pbo: " + "\n".join(map(escape_nonprintable, message.split("\n"))), to_stderr=True)
