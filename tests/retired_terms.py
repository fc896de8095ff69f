"""A scan of user-visible text for words that the glossary's terms replaced."""

import re

_REPLACEMENTS_BY_PATTERN = {
    r"futures": "simulated paths",
    r"(?:the|a|random|frozen) pick|picking|picks": "selected strategy",
    r"(?<!in-sample )winners?": "in-sample winner",
    r"(?:the|chosen|every|no other) rule(?! uses)": "selection method",
    r"(?:test|training|live|holdout|leftover|earlier|same|those) rows|row by row|rows a year": "days, months or bars",
    r"(?<![%\d.,])\d[\d,.]* a year(?:,|$)": "252 days a year",
    r"basis(?! points?)|profit is$|against zero": "measured against",
    r"noise (?:p-value|range)|luck's|skill-free": "p-value of PBO, or PBO with no skill",
    r"to be ready for|fell by up to": "maximum drawdown, or its percentile",
    r"(?:told|tell \w+ two) apart|gap to best": "significantly different, or difference from the best",
    r"^last date$": "holdout starts after",
    r"point at|given apart|those proved": "choose, in a separate file, or detected",
    r"design \d+ of|designs tried|(?:this|the declared) design": "validation settings",
    r"(?:failed|passed): \d+ of": "3 passed, 1 failed",
    r"ranks \d+ of": "ranks last of 4",
    r"too hopeful": "too optimistic",
}
_CODE_PATTERN = re.compile(r"`[^`]*`|--[\w-]+|\w+ : ")
"""Documented names, flags and parameter headings, which keep their spelling."""


def find_retired_terms(text: str) -> list[str]:
    """Return each retired term in `text`, with its context and its replacement."""
    prose = _CODE_PATTERN.sub("", " ".join(re.sub(r"(?<=\w-)\n\s*", "", text).split()))
    return [
        f"{prose[max(match.start() - 30, 0) : match.end() + 30]!r}: use {replacement}"
        for pattern, replacement in _REPLACEMENTS_BY_PATTERN.items()
        for match in re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", prose, re.IGNORECASE)
    ]
