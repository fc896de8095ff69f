"""Parsers for formatted numbers such as 1.234,5 and (12.50) and −3% and $1,000."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbo_core.errors import AmbiguousInputError, ReadOptionChoice
from pbo_core.io.parsing.cells import Cells
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray
from pbo_core.utils.text import format_list

MISSING_VALUE_TOKENS = (
    "",
    "-",
    "--",
    "–",
    "—",
    ".",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "<NA>",
    "NaN",
    "nan",
    "NaT",
    "null",
    "NULL",
    "None",
)
MAX_ABSOLUTE_VALUE = 1e100
"""The largest valid magnitude. A sum of squares of larger values can overflow, and no real result is that large."""
_LOWERCASE_MISSING_TOKENS = {token.lower() for token in MISSING_VALUE_TOKENS}
_UNIT_PATTERN = r"\s*(%|(US|R|C|A|HK)?[$€£¥₹₩₽₿]|USDT?|EUR|GBP|CHF|JPY)\s*"
_UNIT_SUFFIX_PATTERN = r" (USDC|AUD|CAD|NZD|HKD|SGD|INR|CNY|BRL|BTC|ETH)$"
_CURRENCY_CODES = "USD|EUR|GBP|CHF|JPY|AUD|CAD|NZD|HKD|SGD|INR|CNY|BRL|KRW|RUB|SEK|NOK|DKK|PLN|MXN|ZAR"
_CURRENCY_BY_SYMBOL = {
    "R$": "BRL",
    "C$": "CAD",
    "A$": "AUD",
    "HK$": "HKD",
    "$": "USD",
    "€": "EUR",
    "£": "GBP",
    "¥": "JPY",
    "₹": "INR",
    "₩": "KRW",
    "₽": "RUB",
    "₿": "BTC",
}
_THOUSANDS_SEPARATORS = {"point": "[, '’]", "comma": "[. '’]"}  # noqa: RUF001
_NUMBER_PATTERNS = {
    decimal: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}({_THOUSANDS_SEPARATORS[decimal]}[0-9]{{3}})+)({decimal_mark}[0-9]*)?"
    rf"|{decimal_mark}[0-9]+)([eE][+-]?[0-9]+)?"
    for decimal, decimal_mark in (("point", r"\."), ("comma", ","))
}
_ANY_NUMBER_REGEX = re.compile("|".join(_NUMBER_PATTERNS.values()))
_NORMALIZATION_RULES = (
    (_UNIT_SUFFIX_PATTERN, ""),
    (_UNIT_PATTERN, ""),
    ("[−–]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*[0-9])-$", r"-\1"),
)


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    values: FloatArray
    """Shape (rows, columns), with NaN for a missing cell and infinity for an invalid one."""
    percent_column_mask: BoolArray
    """True for each column whose cells have a percent sign."""


def is_missing_value(cell: str) -> bool:
    return cell.lower() in _LOWERCASE_MISSING_TOKENS


def is_number(cell: str) -> bool:
    if not _ANY_NUMBER_REGEX.fullmatch(cell):
        cell = unicodedata.normalize("NFKC", cell)
        for pattern, replacement in _NORMALIZATION_RULES:
            cell = re.sub(pattern, replacement, cell)
    return _ANY_NUMBER_REGEX.fullmatch(cell) is not None


def replace_out_of_range(values: FloatArray, replacement: float = np.nan) -> FloatArray:
    """Return `values` with `replacement` wherever the magnitude exceeds `MAX_ABSOLUTE_VALUE`, as in invalid cells."""
    return np.where(np.abs(values) > MAX_ABSOLUTE_VALUE, replacement, values)


def find_currencies(text: pd.Series) -> frozenset[str]:
    """Return the ISO codes of the currencies that `text` names. In a cell with both, a code overrides a symbol."""
    marks = text.str.replace(r"[-+()0-9.,\s]+", " ", regex=True).drop_duplicates().str.normalize("NFKC")
    codes = marks.str.extract(rf"\b({_CURRENCY_CODES})\b", expand=False)
    symbols = marks.str.extract(f"({'|'.join(map(re.escape, _CURRENCY_BY_SYMBOL))})", expand=False)
    return frozenset([*codes.dropna(), *symbols[codes.isna()].dropna().map(_CURRENCY_BY_SYMBOL)])


def find_heading_currency(heading: str) -> str | None:
    """Return the ISO code of the currency that ends `heading` as its unit, as in 'Trend (USD)', or None."""
    unit = re.search(r"[(\[]([^()\[\]]{1,3})[)\]]$", heading) if heading.endswith((")", "]")) else None
    return unit and (unit[1] if re.fullmatch(_CURRENCY_CODES, unit[1]) else _CURRENCY_BY_SYMBOL.get(unit[1]))


def format_currency_error(currencies: Collection[str]) -> str:
    """Return the error message for amounts in several `currencies`, or "" if there is at most one."""
    if len(currencies) < 2:
        return ""
    return (
        f"The amounts are in {format_list(sorted(currencies))}, which cannot be added or compared; expected one "
        "currency. Convert them to the account's currency."
    )


def parse_single_number(cell: str, decimal: str | None) -> float | None:
    """Parse one cell, with a decimal point by default. Return None if it is missing or invalid."""
    (number,), _ = _parse_number_strings(pd.Series([cell], dtype="str"), decimal or "point", is_point_ambiguous=False)
    return float(number) if abs(number) < MAX_ABSOLUTE_VALUE else None


def parse_numeric_cells(cells: Cells, decimal: str | None, skip_columns: Collection[int] = ()) -> ParsedNumbers:
    """Parse every cell as a number. The columns in `skip_columns` become NaN."""
    row_count, column_count = cells.body.shape
    percent_column_mask = np.zeros(column_count, dtype=bool)
    if cells.parsed_values is not None and len(cells.parsed_values) == row_count and set(skip_columns) == {0}:
        return ParsedNumbers(cells.parsed_values, percent_column_mask)
    values = np.full((column_count, row_count), np.nan)
    text_columns = [column for column in cells.text_columns if column not in skip_columns]
    for column in set(range(column_count)).difference(text_columns, skip_columns):
        values[column] = cells.body[column].to_numpy(np.float64, na_value=np.nan)
    if text_columns:
        # Concatenate the columns, to pay pandas' call overhead once and not once per column.
        text = pd.concat([cells.body[column].astype("str") for column in text_columns], ignore_index=True)
        numbers, percent_mask = _parse_number_strings(text, decimal, cells.is_point_ambiguous)
        numbers, percent_mask = numbers.reshape(-1, row_count), percent_mask.reshape(-1, row_count)
        percent_column_mask[text_columns] = percent_mask.any(axis=1)
        # In a column of percentages, a nonzero cell without the sign is invalid.
        numbers[percent_column_mask[text_columns, None] & ~percent_mask & (np.abs(numbers) > 0)] = np.inf
        values[text_columns] = numbers
    if cells.missing_sentinels:
        values[np.isin(values, cells.missing_sentinels)] = np.nan
    return ParsedNumbers(values.T, percent_column_mask)


def _parse_number_strings(
    text: pd.Series, decimal: str | None, is_point_ambiguous: bool
) -> tuple[FloatArray, BoolArray]:
    """Return each string's value (NaN if missing, infinity if invalid) and whether it is a percentage."""
    # Parse each unique string once: a long table repeats its labels for every date.
    codes, unique_strings = pd.factorize(text, use_na_sentinel=False)
    text = pd.Series(unique_strings).fillna("").str.strip()
    missing_mask = text.str.lower().isin(_LOWERCASE_MISSING_TOKENS).to_numpy()
    percent_mask = text.str.contains("%", regex=False).to_numpy(bool)
    text = _normalize_number_strings(text)
    valid_masks = {name: text.str.fullmatch(pattern).to_numpy(bool) for name, pattern in _NUMBER_PATTERNS.items()}
    decimal = decimal or _infer_decimal_mark(
        text, np.bincount(codes), valid_masks["point"], valid_masks["comma"], is_point_ambiguous
    )
    valid_mask = valid_masks[decimal]
    literals = text[valid_mask].str.replace(_THOUSANDS_SEPARATORS[decimal], "", regex=True).str.replace(",", ".")
    numbers = np.where(missing_mask, np.nan, np.inf)
    numbers[valid_mask] = literals.astype("float64[pyarrow]").to_numpy(np.float64)
    return numbers[codes], (percent_mask & valid_mask)[codes]


def _normalize_number_strings(text: pd.Series) -> pd.Series:
    """Return `text` without units, and with each negative number written with a leading ASCII minus."""
    text = text.str.removesuffix("%")
    formatted_mask = text.str.contains(r"[^0-9.,eE+-]|.-$").to_numpy(bool)
    if not formatted_mask.any():
        return text
    normalized = text[formatted_mask].str.normalize("NFKC")
    for pattern, replacement in _NORMALIZATION_RULES:
        normalized = normalized.str.replace(pattern, replacement, regex=True)
    return pd.concat([text[~formatted_mask], normalized]).sort_index()


def _infer_decimal_mark(
    text: pd.Series, counts: IntArray, point_mask: BoolArray, comma_mask: BoolArray, is_point_ambiguous: bool
) -> str:
    """Return "point" or "comma", whichever makes more cells valid, or raise `AmbiguousInputError`.

    `text` holds unique strings, `counts` their frequencies, and each mask their validity under that decimal mark.
    """
    if (point_mask != comma_mask).any():
        return "comma" if counts[comma_mask].sum() > counts[point_mask].sum() else "point"
    ambiguous_cells = text[point_mask & text.str.contains("[.,]" if is_point_ambiguous else ",")]
    if ambiguous_cells.empty:
        return "point"
    cell = ambiguous_cells.iloc[0]
    choices = (
        ReadOptionChoice("point", "decimal point", f"reads it as {cell.replace(',', '')}"),
        ReadOptionChoice("comma", "decimal comma", f"reads it as {cell.replace('.', '').replace(',', '.')}"),
    )
    raise AmbiguousInputError(f"The mark in '{cell}' could be a decimal mark or a thousands mark.", "decimal", choices)
