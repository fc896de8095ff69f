"""Reader for the long layout, which has one row per date and candidate."""

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import InputError
from pbo_core.io.layouts.cell_errors import find_currency_error, format_invalid_number_error, mask_invalid_cells
from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.layouts.result_columns import ResolvedResult, RunColumns
from pbo_core.io.parsed_table import ParsedTable, RepeatedDateError
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.names import HeaderLevel, build_names_and_parameters, normalize_key_column
from pbo_core.io.parsing.numerals import ParsedNumbers, replace_out_of_range
from pbo_core.io.sources import limits
from pbo_core.returns import format_row_label
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.text import format_list, truncate_middle


def read_long_layout(
    cells: Cells,
    numbers: ParsedNumbers,
    dates: pd.DatetimeIndex,
    columns: list[int],
    options: ReadOptions,
    notes: list[str],
) -> ParsedTable | None:
    """Return the table pivoted to one column per candidate, or None if no columns distinguish the rows of one date."""
    date_codes, index = pd.factorize(dates, sort=True)
    cell_values = numbers.values
    numeric_columns = [
        column
        for column in columns
        if np.isfinite(cell_values[:, column]).sum() > np.isinf(cell_values[:, column]).sum()
    ]
    result_position = headings.find_column(
        [cells.heading_keys[column] for column in numeric_columns], *headings.RESULT_PATTERNS
    )
    reserved_columns = {cells.find_column_index(name) for name in (*options.column, *options.cost_columns)}
    reserved_columns |= set() if result_position is None or options.column else {numeric_columns[result_position]}
    eligible_keys = sorted(set(columns) - reserved_columns, key=lambda column: (column in numeric_columns, column))
    if options.candidate_column not in (None, NO_COLUMN):
        eligible_keys = [cells.find_column_index(options.candidate_column)]
    key_columns, candidate_codes = _find_key_columns(cells, date_codes, eligible_keys)
    value_columns = [column for column in numeric_columns if column not in key_columns]
    if not key_columns or not value_columns:
        return None
    # Candidate codes are assigned in order of first appearance.
    first_rows = np.searchsorted(np.maximum.accumulate(candidate_codes), np.arange(candidate_codes.max() + 1))
    constant_columns = [
        column
        for column in value_columns
        if column not in reserved_columns
        and (cell_values[first_rows, column][candidate_codes] == cell_values[:, column]).all()
    ]
    value_columns = [column for column in value_columns if column not in constant_columns] or value_columns
    levels = [
        HeaderLevel(cells.headings[column], normalize_key_column(cells.body[column].iloc[first_rows]).tolist())
        for column in key_columns
    ]
    names, parameters = build_names_and_parameters(levels, len(first_rows), notes)
    if extra_parameters := {
        cells.get_column_name(column): cell_values[first_rows, column]
        for column in constant_columns
        if column not in value_columns
    }:
        parameters = pd.concat([parameters, pd.DataFrame(extra_parameters, index=pd.Index(names))], axis=1)
    source_rows = _pivot_row_positions(cells, date_codes, candidate_codes, pd.DatetimeIndex(index), names)
    result = _resolve_result(cells, cell_values, value_columns, source_rows, candidate_codes, options)
    formula, result_column = result.formula, result.formula.added_columns[0]
    net_values = formula.compute_net_values(cell_values, cells.column_labels)
    values = np.where(source_rows < 0, np.nan, net_values[source_rows])
    column_errors = mask_invalid_cells(
        cells,
        values,
        names,
        index,
        lambda *position: (source_rows[position], formula.find_invalid_column(cell_values[source_rows[position]])),
    )
    expression = formula.format_expression(cells.column_labels)
    if ignored_names := [cells.get_column_name(column) for column in value_columns if column not in formula.columns]:
        notes.append(f"Took {expression} and left out {format_list(ignored_names)}.")
    notes.append(f"Made a column of {expression} for each {format_list(map(cells.get_column_name, key_columns))}.")
    cash_flows = {}
    if result.cash_flows:
        for row, position in np.argwhere(np.isinf(cell_values[:, list(result.cash_flows.columns)]))[:1]:
            column = result.cash_flows.columns[position]
            cell, row_label = str(cells.body[column].iloc[row]), f"row {cells.body.index[row]}"
            raise InputError(format_invalid_number_error(cell, row_label, cells.get_column_name(column)))
        notes.append(result.cash_flows.note)
        amounts = np.zeros(source_rows.T.shape)
        amounts[source_rows.T >= 0] = result.cash_flows.amounts
        cash_flows = {name: pd.Series(flows, index) for name, flows in zip(names, amounts, strict=True)}
    return ParsedTable(
        values,
        names,
        index,
        parameters,
        tuple(notes),
        percent_cell_columns=frozenset(names if numbers.percent_column_mask[result_column] else ()),
        percent_heading_columns=frozenset(names if headings.is_percent_heading(cells.headings[result_column]) else ()),
        column_errors=column_errors,
        kind=result.kind,
        layout="long",
        cash_flows=cash_flows,
        unit_error=find_currency_error(cells, formula.columns)
        or formula.find_cost_sign_error(cell_values, cells.column_labels, options),
        reconciliations=(
            ((cells.get_column_name(result_column), result.reconciliation),) if result.reconciliation else ()
        ),
    )


def _resolve_result(
    cells: Cells,
    values: FloatArray,
    value_columns: list[int],
    source_rows: IntArray,
    candidate_codes: IntArray,
    options: ReadOptions,
) -> ResolvedResult:
    """Return the net result among `value_columns`, resolved on the rows sorted by candidate and then by date."""
    if len(value_columns) == 1 and not (options.column or options.cost_columns):
        return ResolvedResult(ResultFormula((value_columns[0],)))
    order = source_rows.T[source_rows.T >= 0]
    masked_values = np.full(values.shape, np.nan)
    masked_values[:, value_columns] = replace_out_of_range(values[:, value_columns])
    return RunColumns(
        cells.column_labels, masked_values[order], run_start_mask=np.diff(candidate_codes[order], prepend=-1) != 0
    ).resolve_result(options, cells.find_column_index)


def _find_key_columns(cells: Cells, date_codes: IntArray, columns: list[int]) -> tuple[list[int], IntArray]:
    """Return the sorted columns that distinguish the rows of one date, and each row's candidate code.

    `columns` are tried in order. One is skipped if it gives many more candidates than any date has rows.
    """
    max_rows_per_date, distinct_row_count = np.bincount(date_codes).max(), int(date_codes.max()) + 1
    key_columns: list[int] = []
    candidate_codes = np.zeros(len(date_codes), dtype=np.int64)
    for column in columns[:50]:
        codes, unique_values = pd.factorize(cells.body[column], use_na_sentinel=False)
        if column in cells.text_columns:
            codes = pd.factorize(normalize_key_column(pd.Series(unique_values)))[0][codes]
        refined_codes = pd.factorize(candidate_codes * len(unique_values) + codes)[0] if key_columns else codes
        group_count = refined_codes.max() + 1
        if (
            group_count <= 1.5 * max_rows_per_date
            and (refined_row_count := _count_distinct(date_codes * group_count + refined_codes)) > distinct_row_count
        ):
            key_columns.append(column)
            candidate_codes, distinct_row_count = refined_codes, refined_row_count
        if distinct_row_count == len(date_codes):
            break
    return sorted(key_columns), candidate_codes


def _count_distinct(codes: IntArray) -> int:
    """Return the number of distinct codes. For dense codes, `bincount` is many times faster than a hash table."""
    return int(np.count_nonzero(np.bincount(codes))) if codes.max() < 4 * len(codes) else len(pd.unique(codes))


def _pivot_row_positions(
    cells: Cells, date_codes: IntArray, candidate_codes: IntArray, index: pd.DatetimeIndex, names: tuple[str, ...]
) -> IntArray:
    """Return a (dates, candidates) array of row positions in `cells.body`, with -1 where there is no row."""
    limits.validate_matrix_shape(len(index), len(names))
    source_rows = np.full((len(index), len(names)), -1)
    source_rows[date_codes, candidate_codes] = np.arange(len(date_codes))
    if (is_overwritten := source_rows[date_codes, candidate_codes] != np.arange(len(date_codes))).any():
        row = int(is_overwritten.argmax())
        raise RepeatedDateError(
            f"The date {format_row_label(index, date_codes[row])} is repeated for "
            f"'{truncate_middle(names[candidate_codes[row]])}', in rows {cells.body.index[row]} and "
            f"{cells.body.index[source_rows[date_codes[row], candidate_codes[row]]]}; "
            "expected one row for each date and candidate. Remove the duplicate rows."
        )
    return source_rows
