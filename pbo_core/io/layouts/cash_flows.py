"""Detection of the deposits and withdrawals in an account's equity, which would otherwise count as profit or loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN
from pbo_core.errors import AmbiguousInputError, ReadOptionChoice
from pbo_core.io.layouts.reconciliation import infer_decimal_resolution
from pbo_core.io.parsing import headings
from pbo_core.utils.arrays import BoolArray, FloatArray
from pbo_core.utils.text import format_list, truncate_middle

_PROFIT_PATTERN = f"{headings.PERIOD_PROFIT_PATTERN}|{headings.CUMULATIVE_PROFIT_PATTERN}|(net|daily)?gain(loss)?"
_NON_FLOW_PATTERN = (
    rf"{_PROFIT_PATTERN}|{headings.RETURN_PATTERN}|{headings.POSITION_PATTERN}|{headings.EQUITY_AUXILIARY_PATTERN}"
    r"|.*(pnl|profit|dividend|interest|commission|fee).*|cash"
)
_DEPOSIT_PATTERN = r".*(deposit|contribution).*"
_MAX_FLOW_FRACTION = 0.25
"""The largest fraction of rows with a flow in a column whose heading does not identify it."""
_MIN_PROOF_SCORE, _MIN_SUSPICION_SCORE = 25, 9
"""Reductions in the sum of squared returns, in variances: those of one flow of 5 and of 3 standard deviations."""
_MIN_MEDIAN_RETURN = -0.25
"""The median return below which a column cannot hold each row's deposit, and must be a running total."""
_MAX_COST_RATIO = 5
"""The largest unexplained fall in equity that may be a cost, in median absolute steps."""
_MAX_COMBINED_COLUMNS = 4
_FORM_DESCRIPTIONS = {
    "in": "each row's deposit",
    "out": "each row's withdrawal",
    "total_in": "a running total of deposits",
    "total_out": "a running total of withdrawals",
    "profit": "the profit, so that the equity's other changes are deposits and withdrawals",
}
"""The suffixes that an entry of `cash_flows` may have, as in 'Debit:out'."""

type ColumnForm = tuple[int, str]
"""A column index and a key of `_FORM_DESCRIPTIONS`, or "" if the form is to be inferred."""


def parse_flow_column(name: str, find_column_index: Callable[[str], int]) -> ColumnForm:
    """Return the column and the form that an entry of `cash_flows` specifies."""
    label, _, form = name.rpartition(":")
    return (find_column_index(label), form) if label and form in _FORM_DESCRIPTIONS else (find_column_index(name), "")


@dataclass(frozen=True, eq=False)
class CashFlows:
    amounts: FloatArray
    """The net deposit in each row, which that row's equity includes."""
    forms: tuple[ColumnForm, ...]
    description: str
    """How the columns were read, such as "'Deposits' as each row's deposit"."""

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(column for column, _ in self.forms)

    @property
    def note(self) -> str:
        return f"Took deposits and withdrawals out of the equity, reading {self.description}."


@dataclass(frozen=True, eq=False)
class AccountColumns:
    """An account's equity, and the other columns of its table."""

    labels: Sequence[str]
    values: FloatArray
    """Shape (rows, columns), oldest row first, with NaN for empty cells."""
    equity_column: int
    run_start_mask: BoolArray | None = None
    """In a long table, the first row of each account."""

    def read_cash_flows(self, forms: Sequence[ColumnForm]) -> CashFlows:
        """Return the sum of the flows in the stated columns. Raise `AmbiguousInputError` if several readings fit."""
        readings = self._find_readings(forms, is_stated=True)
        if len(readings) == 1:
            return readings[0]
        raise AmbiguousInputError(
            f"The equity does not confirm one reading of {format_list(self.labels[column] for column, _ in forms)}: "
            "as deposits or withdrawals, and as each row's amount or a running total.",
            "cash_flows",
            [self._build_choice(reading) for reading in readings],
        )

    def detect_cash_flows(self) -> CashFlows | None:
        """Return the flows that the table proves, or None. Raise `AmbiguousInputError` if it may hold some."""
        columns = self.find_flow_columns()
        readings = self._find_readings([(column, "") for column in columns]) if columns else []
        is_headed = len(readings) == 1 and all(map(self._has_transfer_heading, columns))
        if is_headed and self._score_flows(readings[0].amounts) > _MIN_PROOF_SCORE:
            return readings[0]
        if implied_flows := self.find_implied_flows():
            if self._is_proof(implied_flows):
                return implied_flows
            readings.append(implied_flows)
        if not readings:
            return None
        if len(columns) > 1:
            readings += [self._find_readings([(column, "")])[0] for column in columns]
        names = format_list(dict.fromkeys(self.labels[column] for reading in readings for column in reading.columns))
        raise AmbiguousInputError(
            f"Column '{truncate_middle(self.labels[self.equity_column])}' may include deposits and withdrawals "
            f"(see {names}), which would count as profit or loss.",
            "cash_flows",
            [
                *map(self._build_choice, readings),
                ReadOptionChoice(NO_COLUMN, "every change in equity is profit or loss"),
            ],
        )

    def find_flow_columns(self) -> list[int]:
        """Return the columns that are headed as transfers, or whose few amounts explain jumps in the equity."""
        return [
            column
            for column in range(len(self.labels))
            if column != self.equity_column and self._is_possible_flow_column(column)
        ]

    def find_implied_flows(self) -> CashFlows | None:
        """Return the steps in equity that a profit column lacks, or None.

        A quarter or more of the steps must equal the profit, or exceed it by one fixed amount, as in a savings plan.
        """
        is_active = np.abs(self._compute_steps(self._equity)) > 0
        for column, label in enumerate(self.labels):
            if headings.is_heading_match(label, _PROFIT_PATTERN):
                residuals = pd.Series(self._compute_residuals(column)[is_active]).dropna()
                matched_count = ((residuals == 0) | ((residuals - residuals.median()).abs() < 1e-6)).sum()
                flows = self._build_flows([(column, "profit")])
                if flows.amounts.any() and matched_count >= max(3, is_active.sum() / 4):
                    return flows
        return None

    def _is_proof(self, implied_flows: CashFlows) -> bool:
        """Return whether `implied_flows` are in at most a third of the steps, and no withdrawal could be a cost."""
        amounts, residuals = implied_flows.amounts, self._compute_residuals(implied_flows.columns[0])
        matched_count = ((np.abs(self._compute_steps(self._equity)) > 0) & (residuals == 0)).sum()
        withdrawals = -amounts[amounts < 0]
        may_be_costs = withdrawals.any() and np.median(withdrawals) < _MAX_COST_RATIO * self._median_step
        return bool(np.count_nonzero(amounts) <= matched_count / 2 and not may_be_costs)

    def _compute_residuals(self, column: int) -> FloatArray:
        """Return the equity's steps less the profit in `column`: 0 within rounding, and NaN if either is missing.

        The profit may be a running total, and may precede the cost columns. The reading with most matches is used.
        """
        written, steps = self.values[:, column], self._compute_steps(self._equity)
        is_cost = [headings.is_heading_match(label, headings.COST_PATTERN) for label in self.labels]
        costs = np.nan_to_num(self.values[:, is_cost])
        net_costs = costs @ np.sign(costs.sum(axis=0))
        tolerance = 1.5 * sum(map(infer_decimal_resolution, (self._equity, written, *costs.T)))
        residuals = min(
            (steps - profits + cost for profits in (written, self._compute_steps(written)) for cost in (net_costs, 0)),
            key=lambda residuals: np.count_nonzero(np.abs(residuals) > tolerance),
        )
        return np.where(np.abs(residuals) <= tolerance, 0.0, residuals)

    def _is_possible_flow_column(self, column: int) -> bool:
        has_transfer_heading = self._has_transfer_heading(column)
        if not has_transfer_heading and headings.is_heading_match(self.labels[column], _NON_FLOW_PATTERN):
            return False
        readings = [self._read_amounts(column, form) for form in self._list_forms(column)]
        if has_transfer_heading:
            return any(amounts.any() for amounts in readings)
        return any(
            0 < np.count_nonzero(amounts) <= max(1, _MAX_FLOW_FRACTION * len(amounts))
            and self._score_flows(amounts) > _MIN_SUSPICION_SCORE
            for amounts in readings
        )

    def _list_forms(self, column: int) -> list[str]:
        """Return the forms that the heading and the values of `column` allow, the conventional one first."""
        label, written = self.labels[column], np.nan_to_num(self.values[:, column])
        if headings.is_heading_match(label, headings.WITHDRAWAL_PATTERN):
            forms = ["out" if written.sum() > 0 else "in"]
        elif headings.is_heading_match(label, _DEPOSIT_PATTERN) and written.sum() >= 0:
            forms = ["in"]
        else:
            forms = ["in", "out"]
        # A running total is filled in on most rows, and does not keep returning to zero.
        follows_amount = np.abs(self._shift_down(written)) > 0
        may_be_total = (
            np.count_nonzero(written) > _MAX_FLOW_FRACTION * len(written)
            and written[follows_amount].any()
            and np.count_nonzero(written[follows_amount] == 0) <= max(1, np.isnan(self._previous_equity).sum())
        )
        if not may_be_total:
            return forms
        total_forms = [f"total_{form}" for form in forms]
        median_return = np.median(self._compute_returns(np.abs(written)))
        return total_forms if median_return < _MIN_MEDIAN_RETURN else forms + total_forms

    def _find_readings(self, forms: Sequence[ColumnForm], is_stated: bool = False) -> list[CashFlows]:
        """Return the readings of `forms` that the equity does not refute, best first, and the conventional one.

        Readings are compared by the dispersion of the returns. Their mean is no evidence, since a steady deposit can
        offset a steady loss. In a single stated column deposits are positive, unless the equity contradicts that.
        """
        limit = None if len(forms) <= _MAX_COMBINED_COLUMNS else 1
        alternatives = [
            [(column, name) for name in ([form] if form else self._list_forms(column)[:limit])]
            for column, form in forms
        ]
        readings = [self._build_flows(combination) for combination in product(*alternatives)]
        if len(readings) == 1:
            return readings
        has_return = np.isfinite(self._equity / self._previous_equity)
        returns = {reading: self._compute_returns(reading.amounts)[has_return] for reading in readings}
        variance = min(map(_estimate_variance, returns.values()))
        scores = {key: len(values) * values.var() / variance if len(values) else 0 for key, values in returns.items()}
        ranked = sorted(readings, key=scores.__getitem__)
        default_signs = [form.endswith("out") for _, form in readings[0].forms]
        conventional = [key for key in ranked if [form.endswith("out") for _, form in key.forms] == default_signs]
        best_score = scores[ranked[0]]
        if is_stated and len(forms) == 1 and scores[conventional[0]] - best_score <= _MIN_SUSPICION_SCORE:
            ranked = conventional
        return [key for key in ranked if key is conventional[0] or scores[key] - best_score <= _MIN_PROOF_SCORE]

    def _build_flows(self, forms: Sequence[ColumnForm]) -> CashFlows:
        return CashFlows(
            np.sum([self._read_amounts(*form) for form in forms], axis=0),
            tuple(forms),
            format_list(
                f"'{truncate_middle(self.labels[column])}' as {self._describe_form(column, form)}"
                for column, form in forms
            ),
        )

    def _describe_form(self, column: int, form: str) -> str:
        has_negative = form != "profit" and (self.values[:, column] < 0).any()
        return _FORM_DESCRIPTIONS[form] + (", reversed where negative" if has_negative else "")

    def _build_choice(self, flows: CashFlows) -> ReadOptionChoice:
        """Return the choice of `flows`, whose column names have suffixes unless they select it without them."""
        defaults = self._find_readings([(column, "") for column in flows.columns], is_stated=True)
        is_default = [reading.forms for reading in defaults] == [flows.forms]
        names = tuple(self.labels[column] + ("" if is_default else f":{form}") for column, form in flows.forms)
        return ReadOptionChoice(format_list(names), f"read {flows.description}", options={"cash_flows": names})

    def _has_transfer_heading(self, column: int) -> bool:
        return headings.is_heading_match(self.labels[column], headings.TRANSFER_PATTERN)

    @property
    def _equity(self) -> FloatArray:
        return self.values[:, self.equity_column]

    def _shift_down(self, levels: FloatArray) -> FloatArray:
        """Return each row's last earlier level, or NaN in an account's first row."""
        previous_levels = pd.Series(levels).ffill().shift().to_numpy()
        return (
            previous_levels if self.run_start_mask is None else np.where(self.run_start_mask, np.nan, previous_levels)
        )

    def _compute_steps(self, levels: FloatArray) -> FloatArray:
        return levels - self._shift_down(levels)

    @cached_property
    def _previous_equity(self) -> FloatArray:
        previous_equity = self._shift_down(self._equity)
        return np.where(previous_equity > 0, previous_equity, np.nan)

    @cached_property
    def _median_step(self) -> float:
        steps = np.abs(self._compute_steps(self._equity))
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0

    def _compute_returns(self, amounts: FloatArray | float) -> FloatArray:
        return np.nan_to_num((self._equity - amounts) / self._previous_equity - 1)

    def _read_amounts(self, column: int, form: str) -> FloatArray:
        """Return each row's net deposit. The opening deposit is the starting level, so it is zero here."""
        amounts = self.values[:, column]
        if form == "profit":
            amounts = self._compute_residuals(column)
            amounts[(amounts < 0) & (amounts > -self._median_step)] = 0  # An unlisted cost stays in the result.
        elif form.startswith("total"):
            amounts = self._compute_steps(amounts)
        sign = -1 if form.endswith("out") else 1
        return np.where(np.isnan(self._previous_equity), 0.0, sign * np.nan_to_num(amounts))

    def _score_flows(self, amounts: FloatArray) -> float:
        """Return the reduction in the sum of squared returns from removing `amounts`, in variances of what remains."""
        gross_returns, net_returns = self._compute_returns(0.0), self._compute_returns(amounts)
        return float((np.square(gross_returns).sum() - np.square(net_returns).sum()) / _estimate_variance(net_returns))


def _estimate_variance(returns: FloatArray) -> float:
    """Return the variance implied by the median absolute nonzero return, which a few flows do not inflate."""
    active_returns = np.abs(returns[returns != 0])
    return float((1.48 * np.median(active_returns)) ** 2) if len(active_returns) else 1e-12
