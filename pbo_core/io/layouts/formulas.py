"""`ResultFormula`, a net result as a sum of columns, and the formulas that an ambiguity offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import InputError, ReadOptionChoice
from pbo_core.io.parsing import headings
from pbo_core.io.parsing.numerals import replace_out_of_range
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_list, truncate_middle

PERIOD_RESULT_PATTERN = f"{headings.RETURN_PATTERN}|{headings.PERIOD_PROFIT_PATTERN}"
PRICE_PATTERN = "|".join(headings.CLOSE_PATTERNS)
BAR_FIELD_PATTERN = r"open|high|low|volume|openinterest|cash"
NON_RESULT_PATTERN = (
    rf"{headings.POSITION_PATTERN}|{headings.COST_PATTERN}|(bench|market|mkt|index|cum|drawdown|dd|rf|riskfree).*"
)
AFTER_COSTS_PATTERN = r"(?!.*(%|gross|before)).*(net|after|cost|fee|comm).*"
_MAX_CHOICES = 12


@dataclass(frozen=True)
class ResultFormula:
    """A net result as the sum of `added_columns` minus the sum of `cost_columns`, both by column index."""

    added_columns: tuple[int, ...]
    cost_columns: tuple[int, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return self.added_columns + self.cost_columns

    def compute_net_values(self, values: FloatArray, labels: Sequence[str]) -> FloatArray:
        """Return each row's net result: infinity if a cell is invalid, and NaN if every added cell is empty."""
        addends, costs = values[:, list(self.added_columns)], values[:, list(self.cost_columns)]
        for column, column_costs in zip(self.cost_columns, costs.T, strict=True):
            if (column_costs < 0).any() and not (column_costs > 0).any():
                raise InputError(
                    f"`cost_columns` includes '{truncate_middle(labels[column])}', which holds negative numbers; "
                    "expected positive costs to subtract. "
                    "Remove it from `cost_columns`, and list it in `column` together with the result."
                )
        with np.errstate(invalid="ignore", over="ignore"):
            net_values: FloatArray = np.nansum(addends, axis=1)
            if self.cost_columns:
                net_values -= np.nansum(costs, axis=1)
        is_invalid = ~np.isfinite(net_values)
        net_values[np.isnan(addends).all(axis=1)] = np.nan
        net_values[is_invalid] = np.inf
        return net_values

    def find_cost_sign_error(self, values: FloatArray, labels: Sequence[str], options: ReadOptions) -> str:
        """Return the error message if one of `options.cost_columns` has a negative sum, and otherwise ""."""
        for column in self.cost_columns if options.cost_columns else ():
            if np.nansum(replace_out_of_range(values[:, column])) < 0:
                return (
                    f"`cost_columns` includes '{truncate_middle(labels[column])}', whose mixed signs sum to "
                    "less than zero, so subtracting it would raise the profit; expected positive costs. "
                    "If its negative numbers are the costs, list it in `column` together with the result."
                )
        return ""

    def find_invalid_column(self, row_values: FloatArray) -> int:
        """Return the first of the formula's columns with an invalid cell, or else its first added column."""
        return next((column for column in self.columns if np.isinf(row_values[column])), self.added_columns[0])

    def apply_costs(self, cost_columns: Sequence[int], signs: Sequence[int]) -> ResultFormula:
        """Return a formula that also adds the `cost_columns` with sign 1 and subtracts those with sign -1."""
        signed_columns = list(zip(cost_columns, signs, strict=True))
        return ResultFormula(
            added_columns=self.added_columns + tuple(column for column, sign in signed_columns if sign == 1),
            cost_columns=self.cost_columns + tuple(column for column, sign in signed_columns if sign == -1),
        )

    def format_expression(self, labels: Sequence[str]) -> str:
        """Return the formula as text, such as "'long' + 'short' less 'fees'"."""
        added_labels, cost_labels = (
            [f"'{truncate_middle(labels[column])}'" for column in columns]
            for columns in (self.added_columns, self.cost_columns)
        )
        return " less ".join([" + ".join(added_labels), *cost_labels])


def build_formula_from_options(
    options: ReadOptions, find_column_index: Callable[[str], int], default: ResultFormula | None = None
) -> ResultFormula:
    """Return the formula that `column` and `cost_columns` specify. If `column` is unset, the costs extend `default`."""
    added_columns, cost_columns = (
        tuple(dict.fromkeys(map(find_column_index, names))) for names in (options.column, options.cost_columns)
    )
    if not added_columns and default is not None:
        added_columns, cost_columns = default.added_columns, tuple(dict.fromkeys(default.cost_columns + cost_columns))
    if set(added_columns) & set(cost_columns):
        raise InputError(
            f"`cost_columns` ({format_list(options.cost_columns) or 'as detected'}) includes a result column; "
            "a column cannot be both the result and a cost. Remove it from `column` or `cost_columns`."
        )
    return ResultFormula(added_columns, cost_columns)


def compute_implied_costs(results: FloatArray, values: FloatArray) -> FloatArray:
    """Return `results` minus each column of `values`, with the shape of `values`.

    A column is NaN unless it differs from `results` yet tracks it one for one, as a result after costs would.
    """
    gross = np.nan_to_num(results)[:, None]
    costs = gross - np.nan_to_num(values)
    is_small = np.abs(costs).sum(axis=0) < np.abs(gross).sum() / 2
    is_steady = costs.std(axis=0) < gross.std() / 2  # High costs are not small, but they vary little.
    return np.where((is_small | is_steady) & costs.any(axis=0) & ~np.isnan(values).all(axis=0), costs, np.nan)


def build_column_choices(
    labels: Sequence[str],
    values: FloatArray,
    options: ReadOptions,
    per_trade: bool,
    result_columns: Sequence[int] = (),
    possible_cost_columns: Sequence[int] = (),
) -> list[ReadOptionChoice]:
    """Return choices for `column` and `cost_columns`: the likeliest results first, each with and without costs.

    Any of `possible_cost_columns` that no heading identifies must hold negative amounts, and is added in one choice.
    """
    keys = [headings.normalize_heading(label) for label in labels]
    values = np.nan_to_num(replace_out_of_range(values))
    cost_columns = [
        column
        for column in headings.find_all_columns(keys, headings.COST_PATTERN)
        if values[:, column].any() and not options.cost_columns
    ]
    level_columns = headings.find_all_columns(keys, f"{headings.ACCOUNT_PATTERN}|value|account")
    mixed_sign_columns = np.flatnonzero((values < 0).any(axis=0) & (values > 0).any(axis=0)).tolist()
    if per_trade:
        derived_columns = headings.find_all_columns(keys, r"cum.*|kum.*|.*(%|pct|percent|ratio|return).*")
        ranked_columns = headings.find_all_columns(keys, headings.PROFIT_PATTERN) or [
            column for column in mixed_sign_columns if column not in derived_columns
        ]
    else:
        varying_columns = np.flatnonzero(np.ptp(values, axis=0) > 0).tolist()
        unlikely_columns = headings.find_all_columns(
            keys, f"{NON_RESULT_PATTERN}|{BAR_FIELD_PATTERN}|{PRICE_PATTERN}|len.*|id|datetime.*"
        )
        ranked_columns = [
            *headings.find_all_columns(keys, PERIOD_RESULT_PATTERN),
            *level_columns,
            *(column for column in mixed_sign_columns + varying_columns if column not in unlikely_columns),
        ] or headings.find_all_columns(keys, PRICE_PATTERN)
    explicit_columns = [labels.index(name) for name in options.column if name in labels]
    # Costs that are written as negative numbers are added. With mixed signs, as in swaps, either may be the cost.
    cost_signs = [-1 if values[:, column].sum() > 0 else 1 for column in cost_columns]
    credit_signs = [
        1 if column in mixed_sign_columns else sign for column, sign in zip(cost_columns, cost_signs, strict=True)
    ]
    choices = []
    for column in dict.fromkeys(result_columns or explicit_columns or ranked_columns):
        base_formula = ResultFormula((column,))
        net_formulas = [
            base_formula if column in level_columns else base_formula.apply_costs(cost_columns, signs)
            for signs in (credit_signs, cost_signs)
        ]
        unknown_columns = [index for index in possible_cost_columns if index not in cost_columns]
        full_formula = net_formulas[0].apply_costs(unknown_columns, [1] * len(unknown_columns))
        net_formulas = [full_formula, *(net_formulas if cost_columns else ())]
        for formula in dict.fromkeys([*net_formulas, base_formula]):
            added_labels = tuple(labels[index] for index in formula.added_columns)
            cost_labels = tuple(labels[index] for index in formula.cost_columns)
            choices.append(
                ReadOptionChoice(
                    format_list(added_labels + cost_labels),
                    formula.format_expression(labels) + ("" if formula in net_formulas else ", which is net already"),
                    options={"column": added_labels} | ({"cost_columns": cost_labels} if cost_labels else {}),
                )
            )
    return choices[:_MAX_CHOICES]
