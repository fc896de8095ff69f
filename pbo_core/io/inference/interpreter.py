"""The pipeline that converts a `ParsedTable` to `Returns`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, ValueKind
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.io.inference.account_equity import remove_cash_flows
from pbo_core.io.inference.adjustments import (
    apply_read_options,
    assign_column_roles,
    finalize_returns,
    is_holdout_empty,
    resolve_date_slice,
)
from pbo_core.io.inference.ambiguity import filter_valid_choices
from pbo_core.io.inference.frequency import infer_periods_per_year, resolve_periods_per_year
from pbo_core.io.inference.kinds import (
    KIND_DESCRIPTORS,
    build_kind_ambiguity_error,
    check_percent_ambiguity,
    convert_to_period_results,
    has_near_zero_start,
    infer_kind,
)
from pbo_core.io.inference.level_restarts import find_restart_dates
from pbo_core.io.inference.markets import build_pooling_choice, fill_closed_markets, find_market_parameter, pool_markets
from pbo_core.io.inference.missing_values import fill_missing_as_flat, find_late_columns, resolve_missing_values
from pbo_core.io.inference.reference_columns import LabeledMatrix, resolve_reference_kinds
from pbo_core.io.inference.trade_summaries import compute_max_holding_bars, format_trade_notes, select_closed_trades
from pbo_core.io.layouts.cell_errors import format_invalid_number_error
from pbo_core.io.layouts.reconciliation import format_reconciliation_notes
from pbo_core.io.parsed_table import ParsedTable, make_row_index
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.names import parse_name_parameters
from pbo_core.io.parsing.numerals import MAX_ABSOLUTE_VALUE
from pbo_core.returns import Note, Provenance, Returns, SkipReason, format_row_label
from pbo_core.utils.arrays import BoolArray, FloatArray, as_c_contiguous, compute_max_abs
from pbo_core.utils.progress import run_with_progress
from pbo_core.utils.text import format_count, format_list, truncate_middle

_TOTAL_LOSS_LEVELS: dict[ValueKind, int] = {"equity": 0, "cumulative_return": -1, "cumulative_percent": -100}


def interpret_table(table: ParsedTable, options: ReadOptions) -> Returns:
    """Return `table` as `Returns`, which may share its memory. This is much faster than loading the table.

    An `AmbiguousInputError` offers only choices that were tried and are valid.
    """
    return run_with_progress(partial(_convert_with_valid_choices, table, options), "Checking the data")


def _convert_with_valid_choices(table: ParsedTable, options: ReadOptions) -> Returns:
    try:
        return convert_table_to_returns(table, options)
    except AmbiguousInputError as error:
        reference_count = sum(isinstance(name, str) for name in (options.benchmark, options.risk_free))
        shape = len(table.index), len(table.names) - len(options.exclude) - reference_count
        # A choice adds to the current `exclude`, and never replaces the current `benchmark`.
        error.answers = tuple(
            replace(choice, options={"exclude": (*options.exclude, *choice.options["exclude"])})
            if "exclude" in choice.options
            else choice
            for choice in error.answers
            if "benchmark" not in choice.options or options.benchmark is None
        )
        may_pool = error.option == "missing" and options.market_parameter is None
        if may_pool and (parameter := find_market_parameter(_find_parameters(table, options))):
            error.answers = (build_pooling_choice(parameter), *error.answers)
        filtered_error = filter_valid_choices(error, options, partial(convert_table_to_returns, table), shape)
        filtered_error.preview, filtered_error.sheet_names = table.preview, table.sheet_names
        raise filtered_error from None


def _find_parameters(table: ParsedTable, options: ReadOptions) -> pd.DataFrame | None:
    """Return the parameters of the columns of `table` that are candidates under `options`."""
    columns, _ = assign_column_roles(table.names, options, [], table.ignored_columns)
    names = [table.names[column] for column in columns]
    return parse_name_parameters(names) if table.parameters is None else table.parameters.loc[names]


def convert_table_to_returns(table: ParsedTable, options: ReadOptions) -> Returns:
    """Return `table` as `Returns`. Unlike `interpret_table`, this does not validate the choices of an ambiguity."""
    if table.source_returns is not None:
        return apply_read_options(table.source_returns, options)
    if len(table.index) == 0:
        raise InputError(
            "The table has no rows of data; expected a row for each period and a column for each candidate."
        )
    if table.unit_error:
        raise InputError(table.unit_error)
    table, notes = remove_cash_flows(table, options.kind or table.kind), list(table.notes)
    candidate_columns, reference_columns = assign_column_roles(table.names, options, notes, table.ignored_columns)
    if options.kind == "cumulative_percent" and not reference_columns:
        table = _prepend_zero_level(table, candidate_columns)
    matrix = LabeledMatrix(table.values, table.names, table.index, len(candidate_columns))
    if matrix.candidate_count < len(table.names):
        columns = [*candidate_columns, *reference_columns.values()]
        matrix = replace(
            matrix,
            values=as_c_contiguous(table.values).take(columns, axis=1),
            names=tuple(table.names[column] for column in columns),
        )
    table.validate_columns(matrix.names)
    _validate_not_price_bars(matrix)
    max_abs_value = _compute_validated_max_abs(matrix)
    periods_per_year = options.periods_per_year or infer_periods_per_year(table.index)
    matrix, kind, interpretation = _resolve_kind(matrix, table, options, max_abs_value, periods_per_year, notes)
    matrix, kinds = resolve_reference_kinds(matrix, table, reference_columns, kind, options, periods_per_year, notes)
    restart_dates = find_restart_dates(matrix, kinds, table.file_boundary_dates, options)
    if _has_levels(kinds) and table.file_boundary_dates and not (restart_dates or options.level_restart):
        notes.append("The levels continue from one file or sheet to the next. If not, set `level_restart` to always.")
    matrix = _select_date_range(matrix, kinds, options, notes, bool(table.trade_summaries))
    selected_row_count = len(matrix.index)
    late_start_names: tuple[str, ...] = ()
    market_data_mask = None
    if np.isnan(max_abs_value):
        matrix, market_data_mask = _fill_closed_markets(matrix, kinds[0], options)
        late_start_names = tuple(compress(matrix.names, find_late_columns(np.isnan(matrix.candidate_values))))
        matrix = _apply_missing_policy(matrix, kinds, options, table.missing_data_warning, notes)
    values, index, reference_series = _compute_period_results(matrix, kinds, restart_dates, notes)
    references = dict(zip(reference_columns, reference_series, strict=True))
    names = matrix.names[: matrix.candidate_count]
    if index is not table.index or not isinstance(index, pd.DatetimeIndex):
        periods_per_year = resolve_periods_per_year(index, options.periods_per_year, notes)
    skipped_rows: Counter[SkipReason] = Counter(table.skipped_rows) + Counter[SkipReason](
        {
            "date_range": len(table.index) - selected_row_count,
            "missing": selected_row_count - len(matrix.index),
            "restart": len(matrix.index) - len(index) - _has_levels(kinds),
        }
    )
    currencies = sorted({table.currencies[name] for name in table.currencies.keys() & names})
    if len(currencies) > 1 and KIND_DESCRIPTORS[kind].unit == "pnl":
        notes.append(Note(f"The candidates are in different currencies ({format_list(currencies)}).", "currencies"))
    trade_summaries = select_closed_trades(table.trade_summaries, options)
    notes[len(table.notes) : len(table.notes)] = [
        *format_trade_notes(trade_summaries),
        *format_reconciliation_notes(
            table.reconciliations,
            has_dropped_rows=len(index) + _has_levels(kinds) < len(table.index),
            has_holdout=options.end is not None and not is_holdout_empty(table.index, options),
        ),
    ]
    returns = Returns(
        values,
        names,
        index,
        KIND_DESCRIPTORS[kind].unit,
        periods_per_year,
        interpretation,
        tuple(notes),
        parameters=parse_name_parameters(names) if table.parameters is None else table.parameters.loc[list(names)],
        benchmark=references.get("benchmark"),
        risk_free=references.get("risk_free"),
        holding_bars_by_name=compute_max_holding_bars(trade_summaries),
        provenance=Provenance(
            has_starting_level=_has_levels(kinds),
            kind=options.kind or _get_equivalent_kind(kind, interpretation),
            has_cash_flows=bool(options.cash_flows or table.cash_flows),
            trade_summaries=tuple(trade_summaries),
            late_start_names=late_start_names,
            skipped_rows=dict(skipped_rows),
            is_holdout_empty=is_holdout_empty(table.index, options),
            optimizer=table.optimizer,
        ),
        validated_values=values,
        is_borrowed=table.is_borrowed,
    )
    returns = pool_markets(returns, options, _align_mask(market_data_mask, matrix, returns))
    uses_file_capital = table.capital is not None and options.capital is None
    return finalize_returns(returns, options.with_changes(capital=table.capital) if uses_file_capital else options)


def _prepend_zero_level(table: ParsedTable, columns: Sequence[int]) -> ParsedTable:
    """Return `table` with a starting row of zeros, if its first cumulative values are already one period's result."""
    values, index = table.values[:, list(columns)], table.index
    if len(index) < 2 or np.isnan(values[0]).any() or not values[0].any() or not has_near_zero_start(values).all():
        return table
    return replace(
        table,
        values=np.vstack([np.zeros(len(table.names)), table.values]),
        index=index.insert(0, index[0] - (index[1] - index[0])),
    )


def _get_equivalent_kind(kind: ValueKind, interpretation: str) -> ValueKind:
    """Return the value of the `kind` option that repeats an inferred reading, in which percent was already divided."""
    return "percent" if interpretation == KIND_DESCRIPTORS["percent"].interpretation else kind


def _validate_not_price_bars(matrix: LabeledMatrix) -> None:
    keys = map(headings.normalize_heading, matrix.names)
    if 3 <= matrix.candidate_count <= 12 and {"high", "low", "close"} <= set(keys):
        raise InputError(
            "The table holds one market's prices (high, low, close); expected each candidate's results. "
            "Give it with a strategy to sweep, or export each candidate's returns."
        )


def _compute_validated_max_abs(matrix: LabeledMatrix) -> float:
    """Return the largest absolute value, or NaN if a cell is missing. Raise `InputError` if one is out of range.

    This is the only full pass over a matrix without missing or invalid cells.
    """
    max_abs_value = compute_max_abs(matrix.values)
    if not max_abs_value < MAX_ABSOLUTE_VALUE and (is_invalid := np.abs(matrix.values) > MAX_ABSOLUTE_VALUE).any():
        row, column = divmod(int(is_invalid.argmax()), len(matrix.names))
        raise InputError(
            format_invalid_number_error(
                f"{matrix.values[row, column]:g}", _describe_row(matrix.index, row), matrix.names[column]
            )
        )
    return max_abs_value


def _describe_row(index: pd.Index, row: int) -> str:
    return ("the row for " if isinstance(index, pd.DatetimeIndex) else "") + format_row_label(index, row)


def _resolve_kind(
    matrix: LabeledMatrix,
    table: ParsedTable,
    options: ReadOptions,
    max_abs_value: float,
    periods_per_year: float,
    notes: list[str],
) -> tuple[LabeledMatrix, ValueKind, str]:
    """Return `matrix` with its percent columns divided by 100, the candidates' kind, and its interpretation text."""
    kind = options.kind or table.kind
    if table.interpretation and kind != table.kind:
        raise InputError(f"`kind` cannot be {kind} for a list of trades; expected pnl, profit in money. Unset `kind`.")
    # A percent sign in a cell is definitive. One in a heading is a hint, which an explicit `kind` overrides.
    hinted_names = table.percent_heading_columns if kind in (None, "cumulative_return") else frozenset()
    percent_names = (
        ()
        if kind in ("percent", "cumulative_percent", "pnl", "cumulative_pnl")
        else table.percent_cell_columns | hinted_names
    )
    raw_values = matrix.candidate_values
    if scaled_names := [name for name in matrix.names if name in percent_names] if percent_names else []:
        matrix = replace(matrix, values=matrix.values / [100 if name in percent_names else 1 for name in matrix.names])
        notes.append(
            f"Divided {format_count(len(scaled_names), 'column')} marked % by 100: {format_list(scaled_names)}."
        )
    if kind is not None:
        return matrix, kind, table.interpretation or KIND_DESCRIPTORS[kind].interpretation
    kind = infer_kind(matrix.candidate_values, matrix.names, periods_per_year, may_exceed_one=not max_abs_value <= 1)
    candidate_names = matrix.names[: matrix.candidate_count]
    if scaled_names and any(name in percent_names for name in candidate_names):
        return matrix, *_resolve_percent_kind(raw_values, candidate_names, table, kind, periods_per_year)
    if kind == "pnl":
        notes.append("The numbers are too large for fractions, so they are added up as money. If percent, set `kind`.")
    if kind == "return":
        check_percent_ambiguity(raw_values, periods_per_year)
    return matrix, kind, KIND_DESCRIPTORS[kind].interpretation


def _resolve_percent_kind(
    raw_values: FloatArray, names: tuple[str, ...], table: ParsedTable, kind: ValueKind, periods_per_year: float
) -> tuple[ValueKind, str]:
    """Return the kind and interpretation text for candidates with percent signs, or raise `AmbiguousInputError`.

    `raw_values` are the candidates before division by 100, and `kind` was inferred after it.
    """
    percent_names = table.percent_cell_columns | table.percent_heading_columns
    is_active = np.nan_to_num(raw_values).any(axis=0)
    unsigned_columns = [column for column, name in enumerate(names) if name not in percent_names and is_active[column]]
    unsigned_names, descriptor = [names[column] for column in unsigned_columns], KIND_DESCRIPTORS[kind]
    if unsigned_columns and (
        descriptor.unit == "pnl"
        or infer_kind(raw_values[:, unsigned_columns], unsigned_names, periods_per_year) != kind
    ):
        raise build_kind_ambiguity_error(
            f"Some columns are marked % and others ({format_list(unsigned_names)}) are not; expected one unit.",
            ("percent", "return", "pnl"),
            len(raw_values),
        )
    # A spreadsheet displays 0.012 as 1.2%, under a heading with a percent sign.
    if not table.percent_cell_columns and (max_abs_value := np.nanmax(np.abs(raw_values))) < 0.25:
        raise build_kind_ambiguity_error(
            f"The headings say %, but the numbers (at most {max_abs_value:.3g}) are small enough to be fractions.",
            ("percent", "return"),
            len(raw_values),
        )
    if kind == "cumulative_pnl":
        return "cumulative_return", KIND_DESCRIPTORS["cumulative_return"].interpretation
    if descriptor.is_level:
        return kind, descriptor.interpretation
    return "return", KIND_DESCRIPTORS["percent"].interpretation


def _has_levels(kinds: list[ValueKind]) -> bool:
    return any(KIND_DESCRIPTORS[kind].is_level for kind in kinds)


def _select_date_range(
    matrix: LabeledMatrix, kinds: list[ValueKind], options: ReadOptions, notes: list[str], is_trade_list: bool
) -> LabeledMatrix:
    """Return the rows from `start` to `end`. Levels include the preceding row, which the first result needs."""
    if options.start is None and options.end is None:
        return matrix
    rows = resolve_date_slice(matrix.index, options, notes, is_trade_list)
    rows = slice(max(0, rows.start - _has_levels(kinds)), rows.stop)
    return replace(matrix, values=matrix.values[rows], index=matrix.index[rows])


def _align_mask(mask: pd.DataFrame | None, matrix: LabeledMatrix, returns: Returns) -> BoolArray | None:
    """Return the cells of `mask` that remain in `returns`, whose rows are renumbered if `matrix` has no dates."""
    if mask is None:
        return None
    index = returns.index if returns.is_dated else matrix.index[-returns.row_count :]
    return np.asarray(mask.loc[index, list(returns.names)])


def _fill_closed_markets(
    matrix: LabeledMatrix, kind: ValueKind, options: ReadOptions
) -> tuple[LabeledMatrix, pd.DataFrame | None]:
    """Return `matrix` with the markets' gaps filled, and the labeled mask of the cells that give a result.

    Without `market_parameter`, or with a `missing` policy, return `matrix` unchanged and no mask.
    """
    if options.market_parameter is None or options.missing:
        return matrix, None
    values, has_data = fill_closed_markets(matrix.candidate_values, KIND_DESCRIPTORS[kind].is_level)
    mask = pd.DataFrame(has_data, matrix.index, matrix.names[: matrix.candidate_count])
    return replace(matrix, values=np.hstack([values, matrix.values[:, matrix.candidate_count :]])), mask


def _apply_missing_policy(
    matrix: LabeledMatrix, kinds: list[ValueKind], options: ReadOptions, warning: str, notes: list[str]
) -> LabeledMatrix:
    """Return `matrix` with its missing cells dropped or filled, as `options.missing` specifies."""
    row_mask, column_mask = resolve_missing_values(
        np.isnan(matrix.values), matrix.names, matrix.index, matrix.candidate_count, options.missing, warning, notes
    )
    matrix = LabeledMatrix(
        matrix.values[row_mask][:, column_mask],
        names=tuple(compress(matrix.names, column_mask)),
        index=matrix.index[row_mask],
        candidate_count=int(column_mask[: matrix.candidate_count].sum()),
    )
    if options.missing != "zero":
        return matrix
    filled_groups = [
        fill_missing_as_flat(matrix.values[:, columns], KIND_DESCRIPTORS[kind].is_level)
        for columns, kind in zip(matrix.column_groups, kinds, strict=True)
    ]
    return replace(matrix, values=np.hstack(filled_groups))


def _compute_period_results(
    matrix: LabeledMatrix, kinds: list[ValueKind], restart_dates: tuple[pd.Timestamp, ...], notes: list[str]
) -> tuple[FloatArray, pd.Index, list[pd.Series]]:
    """Return the candidates' per-period results, their index, and the results of each reference column.

    `kinds` has one entry per column group. If any is a level, every group loses the first row and each restart.
    """
    groups = [
        _convert_columns(matrix, columns, kind) for columns, kind in zip(matrix.column_groups, kinds, strict=True)
    ]
    index, has_levels = matrix.index, _has_levels(kinds)
    if has_levels:
        text = f"The first row ({format_row_label(index, 0)}) gives only the starting level, so results begin after it."
        notes.append(Note(text, "starting_level"))
        index = index[1:]
    if not isinstance(index, pd.DatetimeIndex) and not (isinstance(index, pd.RangeIndex) and index.start == 1):
        index = make_row_index(len(index))
    groups = [group[len(group) - len(index) :] for group in groups]
    if has_levels and restart_dates:
        is_within_file = np.diff(pd.DatetimeIndex(restart_dates).searchsorted(matrix.index)) == 0
        groups, index = [group[is_within_file] for group in groups], index[is_within_file]
        notes.append("The levels start again in a later file or sheet, so its first row gives no result either.")
    reference_series = [
        pd.Series(group[:, 0], index, name=name, copy=True)
        for group, name in zip(groups[1:], matrix.names[matrix.candidate_count :], strict=True)
    ]
    return groups[0], index, reference_series


def _convert_columns(matrix: LabeledMatrix, columns: slice, kind: ValueKind) -> FloatArray:
    """Return `columns` as per-period results. Raise `InputError` for a value that gives no finite return."""
    values = matrix.values[:, columns]
    if kind in ("return", "pnl"):
        return values
    with np.errstate(over="ignore"):
        results = convert_to_period_results(values, kind)
    is_invalid = np.zeros(values.shape, dtype=bool)
    is_invalid[len(values) - len(results) :] = np.abs(results) > MAX_ABSOLUTE_VALUE
    if (total_loss_level := _TOTAL_LOSS_LEVELS.get(kind)) is not None:
        # An account can neither fall below a total loss nor recover from one.
        is_invalid |= values < total_loss_level
        is_invalid[:-1] |= (values[:-1] == total_loss_level) & (values[1:] != total_loss_level)
    if is_invalid.any():
        row, column = divmod(int(is_invalid.argmax()), values.shape[1])
        raise InputError(
            f"In {_describe_row(matrix.index, row)}, '{truncate_middle(matrix.names[columns][column])}' holds "
            f"{values[row, column]:g}, which gives no return when read as {KIND_DESCRIPTORS[kind].label}. "
            "Correct it or set another `kind`, such as cumulative_pnl for an account that falls to zero."
        )
    return results
