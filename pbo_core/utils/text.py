"""Formatting of counts, lists and long names for messages."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import SupportsIndex

_TOKEN_PATTERN = re.compile(r"(?:(?<![^\W_])-)?[^\W_]+(?:\.\d+)?|.", re.DOTALL)
"""A word, a signed number, or a single separator character."""
_BIDI_CONTROL_PATTERN = re.compile("[\u061c\u200f\u202a-\u202e\u2066-\u2069]")
_RTL_BEFORE_NUMBER_PATTERN = re.compile(r"(?<=[\u0590-\u08ff\ufb1d-\ufefc])(?=[^\w\u200e]{1,8}\d)")


def format_count(count: SupportsIndex, noun: str, plural: str | None = None) -> str:
    """Return `count` with its noun, such as '1 row' or '2,520 rows'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def truncate_middle(text: str, max_length: int = 60) -> str:
    """Return `text` shortened to `max_length` by an ellipsis. For a candidate name, use `Returns.name_shortener`."""
    if len(text) <= max_length:
        return text
    tail_length = (max_length - 1) // 2
    return f"{text[: max_length - 1 - tail_length]}…{text[-tail_length:]}"


class NameShortener:
    """A callable that shortens any of `names` while preserving the tokens that distinguish it from the others."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @cached_property
    def _common_tokens(self) -> set[tuple[int, str]]:
        """The (position, token) pairs that all names have. A negative position counts from the end of a name."""
        token_sets = (
            {*enumerate(tokens), *enumerate(tokens, -len(tokens))} for tokens in map(_TOKEN_PATTERN.findall, self.names)
        )
        return reduce(set.intersection, token_sets)

    @cached_property
    def _name_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names, 1)}

    def __call__(self, name: str, max_length: int = 60) -> str:
        if len(name) <= max_length or len(self.names) < 2 or name not in self._name_numbers:
            return truncate_middle(name, max_length)
        tokens = _TOKEN_PATTERN.findall(name)
        is_distinctive = [
            self._common_tokens.isdisjoint(((index, token), (index - len(tokens), token)))
            for index, token in enumerate(tokens)
        ]
        # The tokens before a value usually name its parameter, as in fast=10, so retain as many as fit.
        for context_length in (4, 2, 0):
            elided = "".join(
                token if any(is_distinctive[index : index + context_length + 1]) else "…"
                for index, token in enumerate(tokens)
            )
            shortened = re.sub(r"…[…\s,;:_]*", "…", elided)
            if any(is_distinctive) and len(shortened) <= max_length:
                return shortened
        suffix = f" #{self._name_numbers[name]}"
        return truncate_middle(shortened if any(is_distinctive) else name, max(max_length - len(suffix), 3)) + suffix


def force_left_to_right(text: str) -> str:
    """Return `text` with bidirectional controls removed, and a left-to-right mark between RTL letters and a number.

    Otherwise a name could reorder the digits that follow it, so that 4.33 is displayed as 33.4.
    """
    return text if text.isascii() else _RTL_BEFORE_NUMBER_PATTERN.sub("\u200e", _BIDI_CONTROL_PATTERN.sub("", text))


def format_list(names: Iterable[object], max_items: int = 5, shortener: NameShortener | None = None) -> str:
    """Return `names` as 'a, b and c', or as 'a, b, c, d, e and 7 more' beyond `max_items`.

    Pass `shortener` to shorten long names relative to the full set that they come from.
    """
    all_names = list(names)
    listed_names = [str(name) for name in all_names[:max_items]]
    labels = list(map(shortener or truncate_middle, listed_names))
    if len(set(labels)) < len(set(listed_names)):
        labels = list(map(NameShortener(listed_names), listed_names))
    if len(all_names) > max_items:
        labels.append(f"{len(all_names) - max_items:,} more")
    separator = "; " if any(", " in label for label in labels) else ", "
    return " and ".join(filter(None, (separator.join(labels[:-1]), *labels[-1:])))
