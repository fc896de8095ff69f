"""Reader for the runs layout: one file per candidate, whose columns are measures of that run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.layouts.formulas import BAR_FIELD_PATTERN, NON_RESULT_PATTERN, PERIOD_RESULT_PATTERN, PRICE_PATTERN
from pbo_core.io.layouts.joining import find_chronological_order
from pbo_core.io.layouts.result_columns import RunColumns
from pbo_core.io.layouts.unused_columns import find_unused_columns
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.names import parse_name_parameters
from pbo_core.io.parsing.numerals import replace_out_of_range
from pbo_core.utils.text import format_list, truncate_middle

_WIDE_LAYOUT_CHOICE = ReadOptionChoice("wide", "every column is a candidate", options={"layout": "wide"})
_MAX_ACCOUNT_COLUMNS = 12


def extract_run_results(
    file_names: Sequence[str], tables: Sequence[ParsedTable], options: ReadOptions
) -> list[ParsedTable]:
    """Return each table reduced to its result column if the tables are runs, and unchanged if they are matrices."""
    wide_tables = [table for table in tables if table.layout == "wide"]
    is_explicit = options.layout == "runs" or options.column or options.cost_columns or _has_flow_column(options)
    if not wide_tables or not (is_explicit or (options.layout is None and _is_runs_layout(wide_tables, options))):
        return list(tables)
    runs = []
    for file_name, table in zip(file_names, tables, strict=True):
        try:
            runs.append(extract_result_column(table, options) if table.layout == "wide" else table)
        except InputError as error:
            error.preview = table.preview
            if isinstance(error, AmbiguousInputError) and not is_explicit:
                error.answers += (_WIDE_LAYOUT_CHOICE,)
            raise error.prefix_message(file_name) if file_name else error from None
    if (
        not options.column
        and max(len(table.names) for table in wide_tables) > 1
        and _is_identical_in_all(runs, runs[0].names[0])
    ):
        raise _build_column_ambiguity_error(
            wide_tables[0],
            options,
            f"Column '{truncate_middle(runs[0].names[0])}' is the same in every file, so it is market data; "
            "expected a result that differs between runs.",
        )
    return runs


def extract_result_column(table: ParsedTable, options: ReadOptions) -> ParsedTable:
    """Return a one-column table with the net result of the run in `table`."""
    if len(table.names) == 1 and not (options.column or options.cost_columns or _has_flow_column(options)):
        return replace(table, layout="runs", source_preview=table.preview)
    run_columns = _build_run_columns(table)
    result = run_columns.resolve_result(options, table.find_column_index)
    formula, expression = result.formula, result.formula.format_expression(table.names)
    formula_names = tuple(table.names[column] for column in formula.columns)
    flows = result.cash_flows
    table.validate_columns((*formula_names, *(table.names[column] for column in (flows.columns if flows else ()))))
    if len({name in table.percent_cell_columns for name in formula_names}) > 1:
        raise InputError(
            f"Only some columns of {expression} are in percent; expected one unit. Write all of them in the same unit."
        )
    result_name = formula_names[0]
    reconciliations = [entry for entry in table.reconciliations if entry[0] == result_name]
    reconciliations += [(result_name, result.reconciliation)] if result.reconciliation else []
    is_per_period = formula.columns[0] in run_columns.return_like_columns or headings.is_heading_match(
        result_name, PERIOD_RESULT_PATTERN
    )
    may_omit_costs = is_per_period and not result.reconciliation and "net" not in result_name.lower()
    # A column with both signs beside per-period results is another series, such as the market's return.
    is_single_signed = ~((table.values > 0).any(axis=0) & (table.values < 0).any(axis=0))
    other_columns = np.flatnonzero(is_single_signed & may_omit_costs).tolist()
    return replace(
        table,
        unused_columns=find_unused_columns(table.names, table.values, formula, other_columns),
        values=formula.compute_net_values(table.values, table.names)[:, None],
        names=(result_name,),
        preview_labels=(),
        parameters=None,
        kind=result.kind,
        ignored_columns=(*table.ignored_columns, *(name for name in table.names if name not in formula_names)),
        layout="runs",
        source_preview=table.preview,
        reconciliations=tuple(reconciliations),
        cash_flows={} if flows is None else {result_name: pd.Series(flows.amounts, table.index)},
        unit_error=table.unit_error or formula.find_cost_sign_error(table.values, table.names, options),
    ).with_notes(
        f"Took {expression} as each run's result, and left out any other columns.", *([flows.note] if flows else [])
    )


def _has_flow_column(options: ReadOptions) -> bool:
    return options.cash_flows not in ((), (NO_COLUMN,))


def _build_run_columns(table: ParsedTable) -> RunColumns:
    return RunColumns(table.names, replace_out_of_range(table.values))


def _is_runs_layout(tables: Sequence[ParsedTable], options: ReadOptions) -> bool:
    """Return whether each table describes one run.

    Raise `AmbiguousInputError` if the columns are evidently not candidates, but no heading identifies the result.
    """
    if not 1 < max(len(table.names) for table in tables) <= headings.MAX_RUN_COLUMNS:
        return False
    if (
        len(tables) == 1
        or find_chronological_order([table.index for table in tables])
        or len({frozenset(table.names) for table in tables}) > 1
    ):
        return all(len(table.names) == 1 or _has_run_headings(table) for table in tables)
    run_columns = _build_run_columns(tables[0])
    if run_columns.has_result_column:
        return True
    if reason := _explain_column_ambiguity(tables, run_columns):
        raise _build_column_ambiguity_error(tables[0], options, reason)
    return False


def _explain_column_ambiguity(tables: Sequence[ParsedTable], run_columns: RunColumns) -> str | None:
    """Return why the tables' common columns cannot all be candidates, or None. `run_columns` is the first table's."""
    names, return_like_columns = tables[0].names, run_columns.return_like_columns
    if (
        run_columns.find_columns(PRICE_PATTERN)
        or set(run_columns.find_columns(headings.COST_PATTERN)) - return_like_columns
    ):
        return f"Each file holds prices or costs, and no heading ({format_list(names)}) identifies a result."
    if any(run_columns.find_net_columns(run_columns.values[:, column]) for column in return_like_columns):
        return f"Each file holds a result both before and after costs, among {format_list(names)}; expected one."
    if identical_names := [name for name in names if _is_identical_in_all(tables, name)]:
        return (
            f"Every file has the same {format_list(identical_names)}, so only some of its columns can be a result."
            if len(identical_names) < len(names)
            else None
        )
    if tables[0].parameters is not None or parse_name_parameters(names) is not None:
        return None  # One grid of parameters, tested on a market per file.
    return f"The files share their headings ({format_list(names)}), as runs do, but none identifies the result."


def _has_run_headings(table: ParsedTable) -> bool:
    """Return whether at least half of the headings name a measure of a run, and one names a result.

    One such heading is not enough, since 'Value' and 'Equity' may also name candidates.
    """
    if not headings.has_matching_heading(
        table.names, f"{PERIOD_RESULT_PATTERN}|{headings.ACCOUNT_PATTERN}|{PRICE_PATTERN}|{headings.TRANSFER_PATTERN}"
    ):
        return False
    run_columns = _build_run_columns(table)
    result_columns = run_columns.find_columns(PERIOD_RESULT_PATTERN)
    price_columns = set(run_columns.find_columns(PRICE_PATTERN)) - run_columns.return_like_columns
    account_columns = run_columns.find_account_columns(f"{headings.ACCOUNT_PATTERN}|value")
    other_measures = run_columns.find_columns(f"{NON_RESULT_PATTERN}|{BAR_FIELD_PATTERN}")
    if len(table.names) <= _MAX_ACCOUNT_COLUMNS and run_columns.find_account_with_flows():
        return True
    if 2 * len({*result_columns, *price_columns, *account_columns, *other_measures}) < len(table.names):
        return False
    auxiliary_pattern = f"{headings.COST_PATTERN}|{headings.POSITION_PATTERN}|{headings.CUMULATIVE_PROFIT_PATTERN}"
    auxiliary_columns = (
        price_columns | set(run_columns.find_columns(auxiliary_pattern)) - run_columns.return_like_columns
    )
    return sum(map(bool, (result_columns, account_columns, auxiliary_columns))) >= 2


def _is_identical_in_all(tables: Sequence[ParsedTable], name: str) -> bool:
    """Return whether column `name` has more than two distinct values and is equal in all of several tables."""
    if len(tables) < 2 or not all(name in table.names for table in tables):
        return False
    first_column, *other_columns = (table.values[:, table.names.index(name)] for table in tables)
    return len(np.unique(first_column)) > 2 and all(
        np.array_equal(first_column, column, equal_nan=True) for column in other_columns
    )


def _build_column_ambiguity_error(table: ParsedTable, options: ReadOptions, reason: str) -> InputError:
    error = _build_run_columns(table).build_ambiguity_error(options, reason, _WIDE_LAYOUT_CHOICE)
    error.preview = table.preview
    return error
