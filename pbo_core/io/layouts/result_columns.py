"""Selection of a run's net result among its columns: from the options, by reconciliation, or by elimination."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pbo_core.config.settings import NO_COLUMN, ReadOptions, ValueKind
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io.inference.kinds import ColumnDynamics
from pbo_core.io.layouts.cash_flows import AccountColumns, CashFlows, parse_flow_column
from pbo_core.io.layouts.formulas import (
    AFTER_COSTS_PATTERN,
    BAR_FIELD_PATTERN,
    NON_RESULT_PATTERN,
    PERIOD_RESULT_PATTERN,
    PRICE_PATTERN,
    ResultFormula,
    build_column_choices,
    build_formula_from_options,
    compute_implied_costs,
)
from pbo_core.io.layouts.reconciliation import (
    ReconciliationResult,
    RunningTotalMatch,
    infer_decimal_resolution,
    reconcile_increments,
)
from pbo_core.io.parsing import headings
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_list, truncate_middle

_GROSS_PATTERN = r".*gross.*"


@dataclass(frozen=True)
class ResolvedResult:
    """A run's result formula, with the kind and reconciliation that a running total established, if any."""

    formula: ResultFormula
    kind: ValueKind | None = None
    reconciliation: ReconciliationResult | None = None
    cash_flows: CashFlows | None = None


@dataclass(frozen=True, eq=False)
class RunColumns:
    """The measures of one run, such as return, equity and costs."""

    labels: Sequence[str]
    values: FloatArray
    """Shape (rows, columns), oldest row first, with NaN for empty and invalid cells."""
    run_start_mask: BoolArray | None = None
    """In a long table, the first row of each run."""

    def find_columns(self, pattern: str) -> list[int]:
        """Return the indices of the non-empty columns whose normalized heading matches `pattern`."""
        columns = headings.find_all_columns([headings.normalize_heading(label) for label in self.labels], pattern)
        return [column for column in columns if not np.isnan(self.values[:, column]).all()]

    def find_account_columns(self, pattern: str = f"{headings.ACCOUNT_PATTERN}|account|capital|value") -> list[int]:
        """Return the columns that match `pattern` and rarely change sign.

        Frequent sign changes indicate returns, in which case 'Equity' or 'Value' is only a candidate's name.
        """
        sign_changes = np.diff(self.values < 0, axis=0).sum(axis=0)
        return [column for column in self.find_columns(pattern) if sign_changes[column] <= len(self.values) / 5]

    @property
    def has_result_column(self) -> bool:
        return bool(
            self.find_columns(PERIOD_RESULT_PATTERN) or self.find_account_columns(f"{headings.ACCOUNT_PATTERN}|value")
        )

    @property
    def return_like_columns(self) -> set[int]:
        """The columns with losses, non-integer values and low autocorrelation, as per-period results have."""
        has_loss, has_fraction = (self.values < 0).any(axis=0), (np.nan_to_num(self.values) % 1 != 0).any(axis=0)
        is_rough = ColumnDynamics.from_values(self.values).roughness > 0.5
        return set(np.flatnonzero(has_loss & has_fraction & is_rough).tolist())

    def resolve_result(self, options: ReadOptions, find_column_index: Callable[[str], int]) -> ResolvedResult:
        """Return the run's net result, with its deposits and withdrawals if the result is equity."""
        if options.cash_flows not in ((), (NO_COLUMN,)):
            return self._resolve_stated_flows(options, find_column_index)
        try:
            result = self._resolve_formula(options, find_column_index)
        except AmbiguousInputError:
            # Flows keep a profit or return column from matching the equity.
            account = None if options.cash_flows or options.cost_columns else self.find_account_with_flows()
            if account is None:
                raise
            result = ResolvedResult(ResultFormula((account.equity_column,)))
        if result.reconciliation and not (options.column or options.cash_flows or options.cost_columns):
            # A return or profit that equals every change in the equity also includes the equity's flows.
            account = self.find_account_with_flows()
            matches = self._iterate_matches(result.formula, [], [account.equity_column] if account else [])
            if account and any(match.match_fraction == 1 for _, match in matches):
                result = ResolvedResult(ResultFormula((account.equity_column,)))
        column = result.formula.added_columns[0]
        if options.cash_flows or len(result.formula.columns) > 1 or not self._is_account_level(column):
            return result
        flows = self._build_account(column).detect_cash_flows()
        return result if flows is None else replace(result, kind="equity", cash_flows=flows)

    def find_account_with_flows(self) -> AccountColumns | None:
        """Return the only equity column if another column holds or implies flows in it, and otherwise None."""
        columns = self._find_equity_columns()
        if not columns and (transfer_columns := self.find_columns(headings.TRANSFER_PATTERN)):
            is_level = ColumnDynamics.from_values(self.values).has_small_relative_steps
            columns = [column for column in np.flatnonzero(is_level).tolist() if column not in transfer_columns]
        account = self._build_account(columns[0]) if len(columns) == 1 else None
        return account if account and (account.find_flow_columns() or account.find_implied_flows()) else None

    def _build_account(self, equity_column: int) -> AccountColumns:
        return AccountColumns(self.labels, self.values, equity_column, self.run_start_mask)

    def _find_equity_columns(self) -> list[int]:
        return self.find_account_columns(headings.EQUITY_PATTERN) or self.find_account_columns(headings.BALANCE_PATTERN)

    def _is_account_level(self, column: int) -> bool:
        """Return whether `column` is headed as equity, or is a level that is never negative."""
        levels = self.values[:, [column]]
        return column in self.find_account_columns() or bool(
            ColumnDynamics.from_values(levels).is_smooth[0] and not (levels < 0).any()
        )

    def _resolve_stated_flows(self, options: ReadOptions, find_column_index: Callable[[str], int]) -> ResolvedResult:
        """Return the equity that `column` names, or the only possible one, with the flows that `cash_flows` names."""
        flow_columns = dict(parse_flow_column(name, find_column_index) for name in options.cash_flows)
        filled_columns = sorted(set(self.find_columns(".*")) - set(flow_columns))
        columns = list(map(find_column_index, options.column)) or self._find_equity_columns() or filled_columns
        if len(columns) != 1 and not options.column:
            raise self.build_ambiguity_error(options, "`cash_flows` is set, but no heading identifies the equity.")
        equity = self.values[:, columns[0]]
        is_level = not (equity < 0).any() or self._is_account_level(columns[0])
        if len(columns) > 1 or options.cost_columns or columns[0] in flow_columns or not is_level:
            raise InputError(
                f"`cash_flows` is {format_list(options.cash_flows)}, but the result is "
                f"{format_list(self.labels[column] for column in columns)}; expected one other column, of equity above "
                "zero, and no `cost_columns`. Set `column` to the equity, or unset `cash_flows`."
            )
        flows = self._build_account(columns[0]).read_cash_flows(list(flow_columns.items()))
        return ResolvedResult(ResultFormula((columns[0],)), "equity", cash_flows=flows)

    def _resolve_formula(self, options: ReadOptions, find_column_index: Callable[[str], int]) -> ResolvedResult:
        """Return the result that `options` specify, reconciled with any running total, or else the detected one.

        Raise `AmbiguousInputError` if `column` is unset and no result is certain.
        """
        default = None if options.column else self._detect_result(detect_costs=not options.cost_columns)
        if default is not None and not options.cost_columns:
            default = self._resolve_net_result(default)
        if not options.column and default is None:
            raise self.build_ambiguity_error(
                options,
                f"The headings ({format_list(self.labels)}) and values do not determine which column is each run's "
                "net result.",
            )
        formula = build_formula_from_options(options, find_column_index, default.formula if default else None)
        if default is not None and not options.cost_columns:
            return default
        is_level = (
            formula.added_columns[0] in self.find_account_columns()
            or ColumnDynamics.from_values(self.values[:, [formula.added_columns[0]]]).is_smooth[0]
        )
        if is_level and formula.cost_columns:
            raise InputError(
                f"{ResultFormula(formula.added_columns).format_expression(self.labels)} is a running total; "
                "`cost_columns` can only be subtracted from per-period results. "
                "Set `column` to returns or profit, or unset `cost_columns`."
            )
        level_columns = [
            *self.find_account_columns(f"{headings.ACCOUNT_PATTERN}|account"),
            *self.find_columns(headings.CUMULATIVE_PROFIT_PATTERN),
        ]
        if is_level or not (matches := list(self._iterate_matches(formula, [], level_columns))):
            return ResolvedResult(formula)
        kind, match = max(matches, key=lambda pair: pair[1].match_fraction)
        return ResolvedResult(formula, kind if match.match_fraction == 1 else None, match.reconciliation)

    def build_ambiguity_error(
        self, options: ReadOptions, reason: str, *extra_choices: ReadOptionChoice
    ) -> AmbiguousInputError:
        """Return an error that offers the likely result columns, followed by `extra_choices`."""
        return AmbiguousInputError(
            f"{reason} Name the result in `column`, and any costs in `cost_columns`.",
            "column",
            [*build_column_choices(self.labels, self.values, options, per_trade=False), *extra_choices],
        )

    def find_net_columns(self, results: FloatArray) -> list[int]:
        """Return the columns whose heading and values are those of `results` after costs."""
        is_lower = compute_implied_costs(results, self.values).sum(axis=0) > 1e-6 * np.nansum(np.abs(results))
        return [column for column in self.find_columns(AFTER_COSTS_PATTERN) if is_lower[column]]

    def _detect_result(self, detect_costs: bool) -> ResolvedResult | None:
        """Return the result that a running total confirms or that has no alternative, or None if there is none."""
        result_columns = sorted(self.find_columns(PERIOD_RESULT_PATTERN), key=self._rank_result_column)
        cost_columns = [
            column
            for column in self.find_columns(headings.COST_PATTERN)
            if detect_costs and np.nan_to_num(self.values[:, column]).any()
        ]
        equity_columns = self._find_equity_columns()
        if not result_columns:
            columns = equity_columns or ([] if self.find_columns(PRICE_PATTERN) else self.find_account_columns("value"))
            is_unique = len(columns) == 1 and not self._has_similar_curves(columns[0])
            return ResolvedResult(ResultFormula((columns[0],))) if is_unique else None
        level_columns = self.find_account_columns() + (
            [] if cost_columns else self.find_columns(headings.CUMULATIVE_PROFIT_PATTERN)
        )
        formulas = [ResultFormula((column,)) for column in result_columns]
        for formula in formulas:
            for kind, match in self._iterate_matches(formula, cost_columns, level_columns):
                if match.match_fraction == 1:
                    return ResolvedResult(
                        formula.apply_costs(cost_columns, match.cost_signs), kind, match.reconciliation
                    )
        is_net = "net" in headings.normalize_heading(self.labels[result_columns[0]])
        is_uncertain = (
            (equity_columns and detect_costs)
            or (cost_columns and not is_net)
            or self._is_possible_market_return(result_columns[0])
        )
        return None if is_uncertain else ResolvedResult(formulas[0])

    def _resolve_net_result(self, result: ResolvedResult) -> ResolvedResult | None:
        """Return `result` or the one column that holds it after costs, or None if it may still be gross.

        Equity compounded before costs also reconciles with a gross result, so the other headings must agree.
        """
        formula = result.formula
        if net_columns := self.find_net_columns(formula.compute_net_values(self.values, self.labels)):
            is_unique = len(net_columns) == 1 and net_columns[0] in self.find_columns(PERIOD_RESULT_PATTERN)
            return ResolvedResult(ResultFormula((net_columns[0],)), result.kind) if is_unique else None
        unused_cost_columns = set(self.find_columns(headings.COST_PATTERN)) - set(formula.columns)
        is_gross = (
            formula.added_columns[0] in self.find_columns(_GROSS_PATTERN)
            and np.nan_to_num(self.values[:, list(unused_cost_columns)]).any()
        )
        return None if is_gross and len(formula.columns) == 1 else result

    def _rank_result_column(self, column: int) -> tuple[bool, ...]:
        """Return a sort key that prefers, in order, net, non-gross, return and strategy headings."""
        key = headings.normalize_heading(self.labels[column])
        return (
            "net" not in key,
            "gross" in key,
            not headings.is_heading_match(key, headings.RETURN_PATTERN),
            not self._has_strategy_heading(column),
        )

    def _has_similar_curves(self, column: int) -> bool:
        """Return whether most columns are curves that start near `column`, whose heading may then name a candidate."""
        is_similar = ColumnDynamics.from_values(self.values).has_small_relative_steps & np.isclose(
            self.values[0], self.values[0, column], rtol=0.1
        )
        measure_columns = self.find_columns(
            f"{NON_RESULT_PATTERN}|{BAR_FIELD_PATTERN}|{PRICE_PATTERN}|{headings.ACCOUNT_PATTERN}|{headings.NON_TRIAL_PATTERN}"
        )
        return 2 * len(set(np.flatnonzero(is_similar).tolist()) - {column, *measure_columns}) > len(self.labels)

    def _has_strategy_heading(self, column: int) -> bool:
        return headings.is_heading_match(self.labels[column], r".*(net|strat|portfolio).*")

    def _is_possible_market_return(self, column: int) -> bool:
        """Return whether `column` is the return of a price column, or another column could be the result.

        In a file with 'returns' and 'strategy' columns, 'returns' is often the market's.
        """
        if self._has_strategy_heading(column):
            return False
        price_matches = self._iterate_matches(ResultFormula((column,)), [], self.find_columns(PRICE_PATTERN))
        if any(match.match_fraction == 1 for _, match in price_matches):
            return True
        signs = np.sign(np.nan_to_num(self.values))
        # A result column with the same signs is the same result in another unit.
        equivalent_columns = [
            index for index in self.find_columns(PERIOD_RESULT_PATTERN) if (signs[:, index] == signs[:, column]).all()
        ]
        non_result_columns = self.find_columns(f"{NON_RESULT_PATTERN}|{_GROSS_PATTERN}")
        return bool(self.return_like_columns - {column, *equivalent_columns, *non_result_columns})

    def _iterate_matches(
        self, formula: ResultFormula, cost_columns: list[int], level_columns: list[int]
    ) -> Iterator[tuple[ValueKind | None, RunningTotalMatch]]:
        """Yield the kind and match for each way in which `formula` could give the increments of a level column.

        A result may be the level's growth as a fraction, percent or logarithm, or its change, absolute or relative to
        the initial capital.
        """
        results = formula.compute_net_values(self.values, self.labels)
        for column in level_columns:
            levels = self.values[:, column]
            if np.nanmin(levels) == np.nanmax(levels) and np.nan_to_num(results).any():
                continue  # A constant, such as an account number or the initial capital.
            previous_levels, resolution = np.append(np.nan, levels[:-1]), infer_decimal_resolution(levels)
            if self.run_start_mask is not None:
                previous_levels[self.run_start_mask] = np.nan
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                growth, growth_resolution = levels / previous_levels - 1, resolution / np.abs(previous_levels)
                initial_capital = levels[0] / (1 + results[0])
                hypotheses: list[tuple[ValueKind | None, FloatArray, FloatArray | float]] = [
                    ("return", growth, growth_resolution),
                    ("percent", 100 * growth, 100 * growth_resolution),
                    ("log_return", np.log1p(growth), growth_resolution),
                    ("return", (levels - previous_levels) / initial_capital, resolution / abs(initial_capital)),
                    (None, levels - previous_levels, resolution),
                ]
            label = f"the running total in '{truncate_middle(self.labels[column])}'"
            for kind, increments, rounding in hypotheses:
                if np.isfinite(increments + results).any():
                    yield kind, reconcile_increments(results, self.values[:, cost_columns], increments, rounding, label)
