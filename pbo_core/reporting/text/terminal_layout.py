"""Escaping, wrapping and column alignment of text for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

_LINE_WIDTH = 100


def escape_nonprintable(text: str) -> str:
    """Return `text` with non-printable characters escaped, so that user text cannot inject terminal control codes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def wrap_text(text: str, prefix: str = "") -> str:
    return textwrap.fill(
        escape_nonprintable(text),
        _LINE_WIDTH,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
    )


def align_columns(rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    """Yield one indented line per row, with each cell padded to the width of its column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (escape_nonprintable(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  " + "  ".join(cells).rstrip()
