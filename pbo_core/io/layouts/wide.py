"""Reader for the wide layout, which has one column per candidate."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd

from pbo_core.errors import InputError
from pbo_core.io.layouts.cell_errors import find_column_currencies, find_currency_error, mask_invalid_cells
from pbo_core.io.layouts.reconciliation import ReconciliationResult, reconcile_total
from pbo_core.io.layouts.time_axis import TimeAxis
from pbo_core.io.parsed_table import ParsedTable, make_row_index
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.dates import is_date
from pbo_core.io.parsing.names import HeaderLevel, build_names_and_parameters, fill_merged_levels
from pbo_core.io.parsing.numerals import MAX_ABSOLUTE_VALUE, ParsedNumbers, parse_numeric_cells
from pbo_core.io.sources import limits
from pbo_core.utils.arrays import FloatArray, take_columns
from pbo_core.utils.text import format_count, format_list


def read_wide_layout(
    cells: Cells, numbers: ParsedNumbers, axis: TimeAxis, columns: list[int], notes: list[str]
) -> ParsedTable:
    """Return the numeric `columns` as a table of candidates, with the rows in file order."""
    columns = _drop_text_columns(cells, numbers.values, columns, notes)
    limits.validate_matrix_shape(len(cells.body), len(columns))
    ignored_columns = sorted(set(range(len(cells.heading_keys))) - set(columns))
    title_column = axis.source_columns[0] if axis.source_columns else 0 if 0 in ignored_columns else None
    if not cells.header_rows:
        notes.append("The table has no header, so its columns are numbered.")
    names, parameters = build_names_and_parameters(
        _select_header_levels(cells.header_rows, columns, title_column), len(columns), notes
    )
    index = make_row_index(len(cells.body)) if axis.dates is None else axis.dates
    values = take_columns(numbers.values, columns)
    errors = mask_invalid_cells(cells, values, names, index, lambda row, candidate: (row, columns[candidate]))
    return ParsedTable(
        values,
        names,
        index,
        parameters,
        tuple(notes),
        percent_cell_columns=frozenset(
            name for name, column in zip(names, columns, strict=True) if numbers.percent_column_mask[column]
        ),
        percent_heading_columns=frozenset(
            name
            for name, column in zip(names, columns, strict=True)
            # The substring test avoids a regular expression search for each of thousands of headings.
            if any("%" in row[column] or row[column].lower() in ("pct", "percent") for row in cells.header_rows)
            and any(headings.is_percent_heading(row[column]) for row in cells.header_rows)
        ),
        column_errors=errors,
        currencies=find_column_currencies(cells, columns, names),
        unit_error=find_currency_error(cells, columns),
        ignored_columns=tuple(cells.headings[column] for column in ignored_columns),
        preview_labels=tuple(cells.column_labels[column] for column in columns),
        reconciliations=() if cells.totals_row is None else tuple(_reconcile_totals_row(cells, columns, names, values)),
    )


def _select_header_levels(
    header_rows: list[list[str]], columns: Sequence[int], title_column: int | None
) -> list[HeaderLevel]:
    """Return the header rows that distinguish the candidates, each titled by its cell in `title_column`."""
    levels = [
        HeaderLevel("" if title_column is None else row[title_column], [row[column] for column in columns])
        for row in header_rows
        if any(row[column] for column in columns)
    ]
    if len(levels) == 1:
        title, values = levels[0]
        is_axis_title = len(header_rows) == 1 and headings.is_heading_match(
            title, f"{headings.DATE_PATTERN}|{headings.ROW_COUNTER_PATTERN}"
        )
        return [HeaderLevel("" if is_axis_title else title, values)]
    for title, values in levels:
        # If one row names every column uniquely, the other rows are units, groups or export metadata.
        is_axis_title = not title or headings.is_heading_match(title, headings.STRICT_DATE_PATTERN)
        if is_axis_title and len(set(values) - {""}) == len(values) and (title or values[0][0].isalpha()):
            return [HeaderLevel("", values)]
    return fill_merged_levels(levels)


def _drop_text_columns(cells: Cells, values: FloatArray, columns: list[int], notes: list[str]) -> list[int]:
    """Return `columns` without those that hold text. Raise `InputError` if none remains."""
    text_columns = [
        column for column in sorted(set(columns) & set(cells.text_columns)) if _is_text_column(cells, values, column)
    ]
    if text_columns:
        notes.append(
            f"Left out {format_count(len(text_columns), 'column')} of text: "
            f"{format_list(map(cells.get_column_name, text_columns))}."
        )
    if not (numeric_columns := sorted(set(columns) - set(text_columns))):
        raise InputError(
            f"The table has no column of numbers among {format_list(cells.column_labels)}; "
            "expected a column of results for each candidate."
        )
    return numeric_columns


def _is_text_column(cells: Cells, values: FloatArray, column: int) -> bool:
    """Return whether `column` holds words or dates. Numbers in an unknown format are errors instead of text."""
    is_invalid = np.isinf(values[:, column])
    if is_invalid.sum() <= 9 * np.isfinite(values[:, column]).sum():
        return False
    sample = cells.get_column_text(column)[is_invalid].head(50)
    is_number_like = (
        sample.str.match(r"\W*\d|(?i:-?inf(inity)?$)") & ~sample.map(is_date) & ~sample.str.contains(r"days|\d:\d")
    )
    return bool(is_number_like.mean() < 0.5)


def _reconcile_totals_row(
    cells: Cells, columns: list[int], names: tuple[str, ...], values: FloatArray
) -> Iterator[tuple[str, ReconciliationResult]]:
    """Yield each candidate's reconciliation with the totals row, under the decimal separator and aggregate that fit.

    If none fits, the discrepancy is reported against the sum.
    """
    footer = Cells([], pd.DataFrame([cells.totals_row], dtype="str"))
    parsed_footers = [parse_numeric_cells(footer, decimal).values[0, columns] for decimal in ("point", "comma")]
    for name, column_values, *parsed_totals in zip(names, values.T, *parsed_footers, strict=True):
        valid_values = column_values[np.abs(column_values) < MAX_ABSOLUTE_VALUE]
        if len(valid_values) and (totals := [total for total in parsed_totals if np.isfinite(total)]):
            reported_total, computed_total = min(
                product(totals, _compute_aggregates(valid_values)), key=lambda pair: abs(pair[0] - pair[1])
            )
            result = reconcile_total(valid_values, reported_total, "the row of totals", computed_total)
            if result.discrepancy:
                result = reconcile_total(valid_values, reported_total, result.reference_label)
            yield name, result


def _compute_aggregates(values: FloatArray) -> list[float]:
    """Return every possible total: a level's last value or change, and sums and growth as fractions and in percent."""
    with np.errstate(all="ignore"):
        fractions = values.sum(), np.prod(1 + values) - 1, np.prod(1 + values / 100) - 1, values[-1] / values[0] - 1
        aggregates = np.array([values[-1], values[-1] - values[0], *fractions, *np.multiply(fractions, 100)])
    return [float(aggregate) for aggregate in aggregates if np.isfinite(aggregate)]
