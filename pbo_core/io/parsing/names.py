"""Functions that derive candidate names and parameters from headings or key columns, and look up columns by name."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from pbo_core.config.settings import format_unknown_name
from pbo_core.errors import InputError
from pbo_core.returns import parse_parameter_numbers
from pbo_core.utils.arrays import BoolArray
from pbo_core.utils.text import format_count, format_list, truncate_middle

_CALL_REGEX = re.compile(r"(?m)^([^=(\n]*?) *[(\[{]((?![^=\n]*?[\]}] *[(\[{]).*=.*)[)\]}]$")


class HeaderLevel(NamedTuple):
    """One header row or key column: its title (possibly empty) and its value for each candidate."""

    title: str
    values: Sequence[str]


@lru_cache(maxsize=4)
def make_default_names(candidate_count: int) -> tuple[str, ...]:
    """Return c001, c002 and so on, zero-padded so that the names sort in column order."""
    digit_count = max(3, len(str(candidate_count)))
    return tuple(f"c{number:0{digit_count}}" for number in range(1, candidate_count + 1))


def build_names_and_parameters(
    levels: Sequence[HeaderLevel], candidate_count: int, notes: list[str]
) -> tuple[tuple[str, ...], pd.DataFrame | None]:
    """Return unique candidate names, and a frame with one parameter column per level.

    The frame is None if there is no level, or a single level of plain names or of column positions.
    """
    if not levels:
        return make_default_names(candidate_count), None
    names = deduplicate_names(levels[0].values if len(levels) == 1 else _join_level_values(levels), notes)
    numbers_by_level = [parse_parameter_numbers(level.values) for level in levels]
    if len(levels) == 1 and (
        numbers_by_level[0] is None or (not levels[0].title and numbers_by_level[0] == list(range(candidate_count)))
    ):
        return names, None
    columns = [numbers or list(level.values) for numbers, level in zip(numbers_by_level, levels, strict=True)]
    titles = [level.title or "parameter" for level in levels]
    return names, pd.DataFrame(dict(zip(deduplicate_names(titles, []), columns, strict=True)), index=pd.Index(names))


def fill_merged_levels(levels: list[HeaderLevel]) -> list[HeaderLevel]:
    """Forward-fill blanks in all but the last level, within the groups of the levels above.

    A spreadsheet writes the value of a merged cell only in its first column.
    """
    filled_levels: list[HeaderLevel] = []
    for level in levels[:-1]:
        values = list(level.values)
        for index in range(1, len(values)):
            if not values[index] and all(outer.values[index] == outer.values[index - 1] for outer in filled_levels):
                values[index] = values[index - 1]
        filled_levels.append(HeaderLevel(level.title, values))
    return filled_levels + levels[-1:]


def normalize_key_column(column: pd.Series) -> pd.Series:
    """Return `column` as strings with whitespace collapsed, and without the ".0" of whole floats."""
    text = column.astype("str").fillna("").str.replace(r"[\s\xa0]+", " ", regex=True).str.strip()
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def parse_name_parameters(names: Sequence[str]) -> pd.DataFrame | None:
    """Return the parameters in names such as 'fast=5, slow=20', or None unless all names have the same parameters."""
    if "=" not in names[0][1:]:
        return None
    text = _separate_assignments("\n".join(names), names[0])
    titles = [assignment.rpartition("=")[0].strip() for assignment in text.partition("\n")[0].split(",")]
    if any("=" in title or title.count("(") != title.count(")") for title in titles):
        return None
    pattern = ", *".join(f"{re.escape(title)} *= *([^,=\n]+)" if title else "([^,=\n]+)" for title in titles)
    value_rows = [match.groups() for match in re.finditer(f"(?m)^{pattern}$", text)]
    if len(value_rows) != len(names):
        return None
    column_names = deduplicate_names([title or "parameter" for title in titles], [])
    columns = map(_parse_parameter_values, zip(*value_rows, strict=True))
    return pd.DataFrame(dict(zip(column_names, columns, strict=True)), pd.Index(names))


def _separate_assignments(text: str, first_name: str) -> str:
    """Return lines such as 'SMA(fast=5, slow=50)' or 'fast=5_slow=50' in the form 'fast=5, slow=50'.

    The name before the parentheses is retained, as a value without a title, only if it varies.
    """
    if _CALL_REGEX.fullmatch(first_name):
        has_one_function = len({match[1] for match in _CALL_REGEX.finditer(text)}) == 1
        text = _CALL_REGEX.sub(r"\2" if has_one_function else r"\1, \2", text)
    if re.search("=[^,]*=", first_name):
        # A number ends at the first separator, so that a title may contain one. Any other value ends at the last.
        text = re.sub(r"(= *-?[\d.]+(?:e-?\d+)?%?)[-_;|/& ]+(?=[^\W\d][^,=\n]*=)", r"\1, ", text)
        text = re.sub(r"(=[^,=\n]+?)[-_;|/& ]+(?=[^\W_]+ *=)", r"\1, ", text)
    return text


def _parse_parameter_values(values: Sequence[str]) -> np.ndarray:
    """Return `values` as numbers if all are numeric. Each unique value is parsed once, since a grid has few."""
    codes, unique_values = pd.factorize(np.array(values, dtype=object))
    return np.asarray(parse_parameter_numbers(unique_values.tolist()) or unique_values)[codes]


def find_index_by_name(name: str, names: Sequence[str]) -> int:
    """Return the index of `name` in `names`, or of its only case-insensitive match. Raise `InputError` otherwise."""
    if name in names:
        return names.index(name)
    matches = [index for index, column_name in enumerate(names) if column_name.casefold() == name.strip().casefold()]
    if len(matches) != 1:
        raise InputError(truncate_middle(format_unknown_name("column", name, names), 400))
    return matches[0]


def resolve_column_reference(reference: str, names: Sequence[str]) -> int:
    """Return the index of the column that `reference` identifies by name or by 1-based number."""
    is_number = reference not in names and re.fullmatch(r"[1-9]\d{0,5}", reference) and int(reference) <= len(names)
    return int(reference) - 1 if is_number else find_index_by_name(reference, names)


def format_selected_names(names: Sequence[str], mask: BoolArray, max_items: int = 5) -> str:
    return format_list(compress(names, mask), max_items)


def deduplicate_names(names: Sequence[str], notes: list[str]) -> tuple[str, ...]:
    """Return unique names: a blank becomes "column 3" and a duplicate "name (2)". Duplicates are added to `notes`."""
    used_names = set(names)
    if len(used_names) == len(names) and "" not in used_names:
        return tuple(names)
    counts: Counter[str] = Counter()
    unique_names = []
    for position, original_name in enumerate(names, 1):
        name = base_name = original_name or f"column {position}"
        counts[base_name] += 1
        if counts[base_name] > 1 or not original_name:
            while name in used_names:
                name = f"{base_name} ({max(counts[base_name], 2)})"
                counts[base_name] += name in used_names
            used_names.add(name)
        unique_names.append(name)
    if duplicates := [name for name, count in counts.items() if count > 1]:
        notes.append(
            f"Numbered the columns that share {format_count(len(duplicates), 'name')}: {format_list(duplicates)}."
        )
    return tuple(unique_names)


def _join_level_values(levels: Sequence[HeaderLevel]) -> list[str]:
    """Return a name such as 'fast=5, slow=20, SPX' for each candidate, from the levels whose values vary."""
    varying_levels = [level for level in levels if len(set(level.values)) > 1] or levels
    labels_by_level = [
        [f"{title}={value}" if title and _is_title_required(value) else value for value in values]
        for title, values in varying_levels
    ]
    return [", ".join(filter(None, labels)) for labels in zip(*labels_by_level, strict=True)]


def _is_title_required(value: str) -> bool:
    """Return whether `value` is a number or literal, which is meaningless without its parameter's name."""
    return bool(value) and (not value[0].isalpha() or value in ("True", "False", "None", "nan", "inf"))
