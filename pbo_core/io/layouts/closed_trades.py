"""The net profit of the closed trades in a list, proved by its running totals where it has any."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.inference.kinds import ColumnDynamics
from pbo_core.io.layouts.formulas import (
    AFTER_COSTS_PATTERN,
    ResultFormula,
    build_column_choices,
    compute_implied_costs,
)
from pbo_core.io.layouts.reconciliation import (
    ReconciliationResult,
    RunningTotalMatch,
    infer_decimal_resolution,
    reconcile_increments,
    reconcile_total,
)
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.cells import Cells
from pbo_core.io.parsing.names import normalize_key_column
from pbo_core.io.parsing.numerals import (
    ParsedNumbers,
    parse_numeric_cells,
    parse_single_number,
    replace_out_of_range,
)
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_list, truncate_middle

_POSSIBLE_NET_PATTERN = rf"(?!.*%).*(pnl|profit|result).*|{headings.PROFIT_PATTERN}|{AFTER_COSTS_PATTERN}"
_NON_COST_PATTERN = rf"{headings.POSITION_PATTERN}|.*(%|mae|adverse|drawdown|dd$|loss|risk|size|volume|lots|pips).*"
_EXIT_TAG = r"(?:tp|sl|so|t/p|s/l|take.?profit|stop.?loss|stop.?out)(?:[ :]+[0-9][0-9.,%/ ]*)?"
_EXIT_TAG_PATTERN = rf"(?i)\[{_EXIT_TAG}\]|^{_EXIT_TAG}$"
_NEGATIVE_NUMBER_PATTERN = "^[^0-9a-z]*[-\u2212(][^0-9a-z]*[0-9]"


@dataclass(frozen=True, eq=False)
class TradeListSchema:
    """The roles of a trade list's columns and rows."""

    exit_time_column: int
    profit_formula: ResultFormula
    is_net: bool
    """Whether the profit is known to be after costs. If not, it is reconciled with the running totals."""
    closed_mask: BoolArray
    transfer_mask: BoolArray | None = None
    """The deposit and withdrawal rows, which change the balance but are not results."""
    entry_times: pd.Series | None = None
    running_total_columns: Sequence[int] = ()
    """The columns that should increase by each trade's net profit."""
    includes_open_profit: bool = False
    """Whether a running total includes the remainder of a partly closed position, so that only its end must agree."""


def match_column_text(cells: Cells, column: int | None, pattern: str) -> BoolArray:
    """Return a mask of the rows whose text in `column` contains `pattern`, ignoring case; all False for None."""
    if column is None:
        return np.zeros(len(cells.body), dtype=bool)
    return cells.get_column_text(column).str.contains(pattern, case=False).to_numpy(bool)


def remove_exit_tags(labels: pd.Series) -> pd.Series:
    """Return `labels` without the tags, such as '[tp]' and '[sl 1.0852]', that say how a trade was closed."""
    return labels.str.replace(_EXIT_TAG_PATTERN, "", regex=True).str.strip()


def find_columns(cells: Cells, pattern: str) -> list[int]:
    return headings.find_all_columns(cells.heading_keys, pattern)


def _find_candidate_column(cells: Cells, closed_mask: BoolArray, options: ReadOptions) -> int | None:
    """Return the column that splits the list into candidates. Raise `AmbiguousInputError` if one only may do so."""
    if options.candidate_column is not None:
        return None if options.candidate_column == NO_COLUMN else cells.find_column_index(options.candidate_column)
    names_by_column = {
        column: normalize_key_column(cells.body[column])[closed_mask].unique()
        for column in find_columns(cells, f"{headings.STRATEGY_PATTERN}|{headings.SYSTEM_PATTERN}")
    }
    strategy_column = headings.find_column(cells.heading_keys, headings.STRATEGY_PATTERN)
    if strategy_column is not None and len(names_by_column[strategy_column]) > 1:
        return strategy_column
    choices = [
        ReadOptionChoice(cells.column_labels[column], f"a candidate for each of {format_list(names)}")
        for column, names in names_by_column.items()
        if len(names) > 1
    ]
    if choices:
        raise AmbiguousInputError(
            f"The trades differ in {format_list(choice.value for choice in choices)}, so they may belong to several "
            "systems.",
            "candidate_column",
            [*choices, ReadOptionChoice(NO_COLUMN, "add up all the trades")],
        )
    return strategy_column


def _find_cost_columns(cells: Cells, schema: TradeListSchema) -> list[int]:
    """Return the nonzero columns that are headed as costs or, under an unknown heading, are never positive."""
    headed_columns = find_columns(cells, headings.COST_PATTERN)
    known_columns = {
        *schema.profit_formula.columns,
        *schema.running_total_columns,
        *find_columns(cells, f"{_NON_COST_PATTERN}|{_POSSIBLE_NET_PATTERN}"),
    }
    unknown_columns = set() if schema.is_net else set(range(len(cells.heading_keys))) - known_columns
    columns = []
    for column in sorted({*headed_columns, *unknown_columns}):
        is_nonzero = match_column_text(cells, column, "[1-9]") & schema.closed_mask
        if is_nonzero.any() and (
            column in headed_columns or match_column_text(cells, column, _NEGATIVE_NUMBER_PATTERN)[is_nonzero].all()
        ):
            columns.append(column)
    return columns


@dataclass(frozen=True, eq=False)
class ClosedTrades:
    """The profits, costs and running totals of a list's closed trades."""

    cells: Cells
    schema: TradeListSchema
    numbers: ParsedNumbers
    """The amounts in every row, since a balance also changes on rows that are not trades."""
    cost_columns: list[int]
    strategy_names: pd.Series
    """The strategy of every row, or empty strings if the list names none."""
    exit_dates: pd.DatetimeIndex

    @classmethod
    def from_cells(
        cls, cells: Cells, schema: TradeListSchema, options: ReadOptions, exit_dates: pd.DatetimeIndex
    ) -> ClosedTrades:
        """Parse the columns of `cells` that may hold a profit, a cost or a running total."""
        cost_columns = _find_cost_columns(cells, schema)
        unused_columns = set(range(len(cells.heading_keys))).difference(
            schema.profit_formula.columns,
            schema.running_total_columns,
            cost_columns,
            find_columns(cells, _POSSIBLE_NET_PATTERN),
        )
        numbers = parse_numeric_cells(cells, options.decimal, skip_columns=unused_columns)
        name_column = _find_candidate_column(cells, schema.closed_mask, options)
        names = (
            pd.Series("", cells.body.index) if name_column is None else normalize_key_column(cells.body[name_column])
        )
        if options.candidate_column:
            names = remove_exit_tags(names)
        return cls(
            cells,
            schema,
            numbers=replace(numbers, values=replace_out_of_range(numbers.values, np.inf)),
            cost_columns=cost_columns,
            strategy_names=names,
            exit_dates=exit_dates,
        )

    def compute_profits(self, formula: ResultFormula) -> FloatArray:
        """Return each closed trade's profit in money. Raise `InputError` for percentages and invalid cells."""
        labels, values = self.cells.column_labels, self.numbers.values[self.schema.closed_mask]
        if self.numbers.percent_column_mask[list(formula.columns)].any():
            raise InputError(
                f"The trades' profits ({formula.format_expression(labels)}) are in percent, which cannot be summed; "
                "expected amounts of money. Export them in money."
            )
        profits = formula.compute_net_values(values, labels)
        if not (is_valid := np.isfinite(profits)).all():
            row = int(is_valid.argmin())
            column = formula.find_invalid_column(values[row])
            text = self.cells.get_column_text(column)[self.schema.closed_mask]
            raise InputError(
                f"In row {text.index[row]}, the profit '{truncate_middle(text.iloc[row])}' is not a number; "
                f"expected an amount of money in column '{truncate_middle(labels[column])}'. Correct it."
            )
        return profits

    def resolve_net_formula(self, options: ReadOptions) -> tuple[ResultFormula, tuple[ReconciliationResult, ...]]:
        """Return the net profit formula, and its reconciliations with the list's running total and totals row."""
        formula, cost_columns = self.schema.profit_formula, [] if self.schema.is_net else self.cost_columns
        profits = self.compute_profits(formula)
        self._validate_not_level(profits, is_explicit=bool(options.column))
        # A running total of the gross profit cannot show whether costs are included.
        net_total_pattern = f".*net.*|{headings.BALANCE_PATTERN}"
        matches = (
            match
            for column in self.schema.running_total_columns
            if not cost_columns or headings.is_heading_match(self.cells.heading_keys[column], net_total_pattern)
            for match in self._iterate_matches(column, profits, cost_columns)
        )
        best_match = max(matches, key=lambda match: match.match_fraction, default=None)
        if not self.schema.is_net and (best_match is None or best_match.match_fraction <= 0.5 or not cost_columns):
            self._check_cost_ambiguity(profits, options)
        if best_match is None:
            return formula, self._reconcile_totals_row(formula, options)
        formula = formula.apply_costs(cost_columns, best_match.cost_signs)
        return formula, (best_match.reconciliation, *self._reconcile_totals_row(formula, options))

    def is_confirmed_by_balance(self, formula: ResultFormula) -> bool:
        """Return whether the account's balance changes by `formula` on most trades, so that it omits no cost."""
        return any(
            match.match_fraction > 0.5
            for column in set(self.schema.running_total_columns)
            & set(find_columns(self.cells, headings.BALANCE_PATTERN))
            for match in self._iterate_matches(column, self.compute_profits(formula), [])
        )

    def _validate_not_level(self, profits: FloatArray, is_explicit: bool) -> None:
        """Raise `InputError` if `profits` is a balance or a price, whose sum would be a large, steady profit."""
        formula, dynamics = self.schema.profit_formula, ColumnDynamics.from_values(profits[:, None])
        is_level = len(profits) >= 20 and (dynamics.is_varying & dynamics.is_positive & (dynamics.roughness < 0.15))[0]
        if is_level or (is_explicit and set(formula.added_columns) & set(self.schema.running_total_columns)):
            raise InputError(
                f"{formula.format_expression(self.cells.column_labels)} is a running total or a price, which cannot "
                "be summed; expected the profit of each trade. Set `column` to that profit."
            )

    def _check_cost_ambiguity(self, profits: FloatArray, options: ReadOptions) -> None:
        """Raise `AmbiguousInputError` if the list has cost columns, or a second profit column that may be net."""
        cells, labels, formula = self.cells, self.cells.column_labels, self.schema.profit_formula
        values = replace_out_of_range(self.numbers.values[self.schema.closed_mask])
        implied_costs = compute_implied_costs(profits, values)
        alternative_columns = [
            *np.flatnonzero((implied_costs >= 0).all(axis=0)).tolist(),
            *(column for column in find_columns(cells, AFTER_COSTS_PATTERN) if not np.isnan(implied_costs[0, column])),
            *(
                column
                for column in find_columns(cells, headings.PROFIT_PATTERN)
                if np.nansum(np.abs(values[:, column] - profits))
            ),
        ]
        non_profit_columns = {*self.schema.running_total_columns, *self.cost_columns}
        net_columns = [column for column in dict.fromkeys(alternative_columns) if column not in non_profit_columns]
        if net_columns or self.cost_columns:
            names = format_list(labels[column] for column in net_columns or self.cost_columns)
            alternative = f"or {names} is net" if net_columns else f"is before or after {names}"
            raise AmbiguousInputError(
                f"The trade list does not show whether {formula.format_expression(labels)} {alternative}.",
                "cost_columns",
                build_column_choices(
                    labels,
                    self.numbers.values,
                    options,
                    per_trade=True,
                    result_columns=[*net_columns, *formula.added_columns],
                    possible_cost_columns=self.cost_columns,
                ),
            )

    def _iterate_matches(
        self, column: int, profits: FloatArray, cost_columns: list[int]
    ) -> Iterator[RunningTotalMatch]:
        """Yield a match of `profits` with the running total in `column` for each way that it may accumulate.

        It may run down the list, up it or in order of exit, and over all strategies or within each.
        """
        is_closed, is_transfer = self.schema.closed_mask, self.schema.transfer_mask
        is_booked = is_closed if is_transfer is None else is_closed | is_transfer
        levels, is_trade = self.numbers.values[is_booked, column], is_closed[is_booked]
        if not np.isfinite(levels).any():
            return
        rows = np.arange(len(levels))
        orders = [rows, rows[::-1], *([np.argsort(self.exit_dates, kind="stable")] if is_trade.all() else [])]
        groupings = [np.zeros_like(rows)]
        if self.strategy_names[is_closed].nunique() > 1:
            groupings.append(pd.factorize(self.strategy_names.where(is_closed)[is_booked])[0])
        # Some platforms store only seven significant digits.
        resolution = infer_decimal_resolution(levels) + 2e-7 * np.abs(replace_out_of_range(levels[is_trade], 0))
        costs = replace_out_of_range(self.numbers.values[is_closed][:, cost_columns])
        label = f"the running total in '{truncate_middle(self.cells.column_labels[column])}'"
        for groups in groupings:
            for order in orders:
                steps = np.empty(len(levels))
                steps[order] = pd.Series(replace_out_of_range(levels)[order]).groupby(groups[order]).diff()
                # A single trade has no increment, but its profit may equal the running total.
                has_steps = not np.isnan(steps[is_trade]).all()
                increments = (steps if has_steps else levels)[is_trade]
                match = reconcile_increments(profits, costs, increments, resolution, label)
                if has_steps or match.match_fraction == 1:
                    yield match
        for final_level in levels[[0, -1]] if self.schema.includes_open_profit else ():
            if not (total := reconcile_total(profits, float(final_level), label)).discrepancy:
                yield RunningTotalMatch((0,) * len(cost_columns), 1.0, total)

    def _reconcile_totals_row(self, formula: ResultFormula, options: ReadOptions) -> tuple[ReconciliationResult, ...]:
        """Return the reconciliation with the totals row, or an empty tuple if that row lacks a number of `formula`."""
        totals = [parse_single_number(cell, options.decimal) for cell in self.cells.totals_row or ()]
        if not totals or any(totals[column] is None for column in formula.columns):
            return ()
        net_total = formula.compute_net_values(np.array([totals], dtype=float), self.cells.column_labels)
        return (reconcile_total(self.compute_profits(formula), float(net_total[0]), "the row of totals"),)
