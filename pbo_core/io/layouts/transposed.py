"""Reader for the transposed layout, which has one row per candidate and dates as headings."""

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.layouts.cell_errors import mask_invalid_cells, validate_row_widths
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import is_compact_date, is_date, parse_date_column
from pbo_core.io.parsing.names import HeaderLevel, build_names_and_parameters, fill_merged_levels, normalize_key_column
from pbo_core.io.parsing.numerals import parse_numeric_cells
from pbo_core.io.sources import limits
from pbo_core.utils.text import format_list


def find_date_headings(cells: Cells) -> list[int]:
    """Return the indices of the columns headed by a date, or an empty list if the table is not transposed."""
    if not any(is_date(heading) or is_compact_date(heading) for heading in cells.headings[-3:]):
        return []
    columns = [column for column, heading in enumerate(cells.headings) if is_date(heading) or is_compact_date(heading)]
    has_dated_rows = cells.body[0].dtype.kind == "M" or is_date(str(cells.body[0].iloc[0]))
    return columns if len(columns) >= max(3, len(cells.headings) / 2) and not has_dated_rows else []


def read_transposed_layout(cells: Cells, options: ReadOptions, notes: list[str]) -> ParsedTable:
    """Return the table with one column per row of `cells`, sorted by date."""
    if not (date_columns := find_date_headings(cells)):
        raise InputError(
            f"`layout` is transposed, but the headings are {format_list(cells.column_labels, 3)}; "
            "expected a date above each column of results. Unset `layout`."
        )
    if options.column or options.cost_columns or options.date_column:
        raise InputError(
            "The table is transposed, with dates as headings, so no column can be selected by name "
            f"({format_list(filter(None, (options.date_column, *options.column, *options.cost_columns)))}). "
            "Unset `date_column`, `column` and `cost_columns`."
        )
    # Every column between two dates is a period, so that an invalid date is reported instead of skipped.
    period_columns = range(date_columns[0], date_columns[-1] + 1)
    limits.validate_matrix_shape(len(period_columns), len(cells.body))
    try:
        date_text = pd.Series([cells.headings[column] for column in period_columns], index=np.add(period_columns, 1))
        index = parse_date_column(date_text, options.date_order, notes)
    except InputError as error:
        error.args = (str(error).replace("In row", "In column").replace("the row", "the column"),)
        raise
    label_columns = [
        column
        for column in range(len(cells.heading_keys))
        if column not in period_columns and cells.get_column_text(column).any()
    ]
    key_columns = [column for column in label_columns if column < date_columns[0]] or label_columns
    if ignored_names := [cells.get_column_name(column) for column in label_columns if column not in key_columns]:
        notes.append(f"Left out {format_list(ignored_names)}, after the last date.")
    levels = [
        HeaderLevel(cells.headings[column], normalize_key_column(cells.body[column]).tolist()) for column in key_columns
    ]
    names, parameters = build_names_and_parameters(fill_merged_levels(levels), len(cells.body), notes)
    numbers = parse_numeric_cells(cells, options.decimal, skip_columns=label_columns)
    validate_row_widths(cells, numbers.values)
    values = numbers.values.T[list(period_columns)]
    errors = mask_invalid_cells(cells, values, names, index, lambda row, candidate: (candidate, period_columns[row]))
    return ParsedTable(
        values,
        names,
        index,
        parameters,
        (*notes, "The dates ran across the table, so each row is a candidate."),
        percent_cell_columns=frozenset(names if numbers.percent_column_mask.any() else ()),
        column_errors=errors,
        layout="transposed",
    ).sort_by_date()
