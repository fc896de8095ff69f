"""Classification of a trade list's rows by their labels: transfers of money, and possible trading systems."""

from collections.abc import Iterable

import numpy as np

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, ReadOptionChoice
from pbo_core.io.layouts.closed_trades import find_columns, match_column_text, remove_exit_tags
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import is_date
from pbo_core.io.parsing.names import normalize_key_column
from pbo_core.io.parsing.numerals import is_number
from pbo_core.utils.arrays import BoolArray
from pbo_core.utils.text import format_count, format_list

# Patterns for normalized headings.
_TYPE_PATTERN = r"(trade|order)?(type|action|side|direction)"
_SYMBOL_PATTERN = r"s[yií]mbol[eo]?s?|символ|instrument|ticker|item|pair"
_SIZE_PATTERN = r"volumen?|lots?|size|qty|quantity|shares|(open|entry)?price"
_TRADE_ATTRIBUTE_PATTERN = (
    rf"{_TYPE_PATTERN}|{_SYMBOL_PATTERN}|{_SIZE_PATTERN}|{headings.COST_PATTERN}|status|state|is(open|short)|sl|tp"
    r"|.*(reason|price|profit|pnl|bars|duration|currency|ccy|leverage|contracts).*|exit.*"
)
# Patterns for cell text.
_SIDE_PATTERN = r"buy|sell|long|short"
_TRANSFER_PATTERN = r"^(?:deal.type.|initial )?(?:(?:balance|deposit|withdraw(?:al)?|credit|transfer)s?\W*)+$"
CHARGE_PATTERN = r"omm?iss?i|комисси|fee|gebühr|charge|swap|interest|dividend|tax"
"""The text of rows that have no symbol but count towards the result."""
_MAX_LABEL_COUNT = 12


def _match_any_column(cells: Cells, columns: Iterable[int], pattern: str) -> BoolArray:
    return np.asarray(np.any([match_column_text(cells, column, pattern) for column in (None, *columns)], axis=0))


def detect_transfers(cells: Cells, open_mask: BoolArray, options: ReadOptions) -> BoolArray:
    """Return a mask of deposits and withdrawals: by their type or, in any language, by having no symbol or size.

    Other rows that are unlike the list's trades raise `AmbiguousInputError`, unless `options.cash_flows` decides.
    """
    type_columns, symbol_columns = find_columns(cells, _TYPE_PATTERN), find_columns(cells, _SYMBOL_PATTERN)
    has_symbol = _match_any_column(cells, symbol_columns, r"\S")
    has_size = _match_any_column(cells, find_columns(cells, _SIZE_PATTERN), "[1-9]")
    is_charge = _match_any_column(cells, cells.text_columns, CHARGE_PATTERN)
    is_transfer = _match_any_column(cells, type_columns, _TRANSFER_PATTERN)
    if has_symbol.mean() > 0.5:
        is_transfer |= ~(has_symbol | has_size | is_charge)
    if options.cash_flows == (NO_COLUMN,) or not (label_columns := [*type_columns, *symbol_columns]):
        return is_transfer
    labels = cells.get_column_text(label_columns[0]).replace("", "(blank)")
    has_side = _match_any_column(cells, type_columns, _SIDE_PATTERN)
    is_unlike_trade = (~has_side & (has_side.mean() > 0.5)) | (~has_size & (has_size.mean() > 0.5))
    if type_columns and symbol_columns:
        symbols = cells.get_column_text(symbol_columns[0])
        is_common_type = labels.map(labels.value_counts(normalize=True)) >= 0.2
        is_unlike_trade |= ~symbols.isin(symbols[is_common_type]).to_numpy() & bool(is_common_type.any())
    is_unknown = is_unlike_trade & ~(has_side | is_charge | is_transfer | open_mask)
    is_named = is_unknown & labels.isin(options.cash_flows).to_numpy()
    if is_unknown.any() and not is_named.any():
        names = tuple(labels[is_unknown].unique())
        name_groups = dict.fromkeys([names, *((name,) for name in names[:_MAX_LABEL_COUNT])])
        choices = [
            ReadOptionChoice(", ".join(group), f"leave out {format_list(group)}", options={"cash_flows": group})
            for group in name_groups
        ]
        raise AmbiguousInputError(
            f"The list has {format_count(int(is_unknown.sum()), 'row')} marked {format_list(names)}, which may be "
            "deposits or withdrawals instead of trades.",
            "cash_flows",
            [*choices, ReadOptionChoice(NO_COLUMN, "count them as results")],
        )
    return is_transfer | is_named


def find_group_columns(cells: Cells, closed_mask: BoolArray, used_columns: Iterable[int]) -> dict[str, tuple[str, ...]]:
    """Return the values of each column of unknown role that splits the closed trades into a few groups, by label."""
    known_columns = {*used_columns, *find_columns(cells, _TRADE_ATTRIBUTE_PATTERN)}
    # Fees and interest have labels of their own, which name no system.
    is_trade = closed_mask & ~_match_any_column(cells, find_columns(cells, _TYPE_PATTERN), CHARGE_PATTERN)
    values_by_label = {}
    for column in sorted(set(range(len(cells.column_labels))) - known_columns):
        labels = normalize_key_column(cells.body[column])[is_trade].drop_duplicates()
        values = remove_exit_tags(labels)
        values = values[(values != "") | (labels == "")].drop_duplicates()  # A tag may replace the system's name.
        if not 1 < len(values) <= min(_MAX_LABEL_COUNT, is_trade.sum() / 2):
            continue
        is_measurement = any(is_date(value) or (is_number(value) and not value.isdigit()) for value in values)
        if not (is_measurement or values.str.fullmatch(_SIDE_PATTERN, case=False).all()):
            values_by_label[cells.column_labels[column]] = tuple(values)
    return values_by_label
