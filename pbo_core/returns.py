"""`Returns`, the validated matrix that every statistic is computed from."""

import datetime as dt
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pbo_core.config.settings import ValueKind
from pbo_core.errors import InputError
from pbo_core.market_panel import MarketPanel
from pbo_core.utils.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    as_readonly,
    as_readonly_any_order,
    compute_column_moments,
    compute_max_abs,
    copy_readonly,
    count_column_signs,
)
from pbo_core.utils.parallel import parallel_map
from pbo_core.utils.text import format_count, truncate_middle
from pbo_core.utils.trial_labels import CandidateLabeler

Unit = Literal["return", "pnl"]
SkipReason = Literal["other_table", "missing", "restart", "date_range", "open_trade", "transfer", "unfunded"]
"""Why a source row gave no result. Only the first three can hide a profit or loss that was realized."""

MIN_ACTIVE_ROWS = 30
_PERIOD_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}
_NUMBER_PATTERN = re.compile(r"-?[0-9]+([.,][0-9]+)?(e[+-]?[0-9]+)?|nan")


def get_period_name(period_days: float) -> str:
    """Return the name of a period of `period_days` calendar days, such as "day" or "month", or else "bar"."""
    return next((name for name, days in _PERIOD_DAYS.items() if 0.8 * days < period_days < 1.2 * days), "bar")


def format_row_label(index: pd.Index, row: int) -> str:
    """Return the row's date, or "row N" if `index` has no dates."""
    return str(index[row]).removesuffix(" 00:00:00") if isinstance(index, pd.DatetimeIndex) else f"row {index[row]}"


def parse_parameter_numbers(values: Sequence[str]) -> list[int] | list[float] | None:
    """Return `values` as integers if all are whole, as floats if all are numbers, and otherwise None."""
    if not all(map(_NUMBER_PATTERN.fullmatch, values)):
        return None
    numbers = [float(value.replace(",", ".")) for value in values]
    return (
        [int(number) for number in numbers]
        if all(number.is_integer() and abs(number) < 2**53 for number in numbers)
        else numbers
    )


def _convert_numeric_parameters(parameters: pd.DataFrame) -> pd.DataFrame:
    """Convert text parameters that are all numbers, as they can become once a benchmark column is removed."""
    converted = parameters.copy(deep=False)
    for name in parameters.select_dtypes(exclude=["number", "bool"]):
        if numbers := parse_parameter_numbers(list(map(str, parameters[name].tolist()))):
            converted[name] = numbers
    return converted


class Note(str):
    """A note with a code, by which other modules find it to show it again or remove it."""

    code: str

    def __new__(cls, text: str, code: str = "") -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note


@dataclass(frozen=True, eq=False)
class TradeSummary:
    """One candidate's trades by exit date, from which figures up to any `end` are computed."""

    name: str
    event_label: str
    exit_dates: pd.DatetimeIndex
    holding_bars: IntArray | None
    """The rows that each trade was open for, or None if the list has no entry times."""


@dataclass(frozen=True)
class Provenance:
    """The facts about a matrix's origin that program logic depends on."""

    is_refit: bool = False
    """Whether `refit` made the matrix. A study file with a holdout has this flag, but no `Returns.fits`."""
    fit_settings: Mapping[str, int | bool | str] = field(default_factory=dict)
    """The settings that those fits used, and their longest label, which a new round inherits."""
    has_starting_level: bool = False
    """Whether the source held levels, so that its first row gave no result."""
    end: dt.date | None = None
    """The `end` that `read_returns` or `sweep` applied, which a new round inherits."""
    kind: ValueKind | None = field(default=None, compare=False)
    """The `kind` that repeats the reading. Like the next four fields, it describes one read and is not stored."""
    has_cash_flows: bool = field(default=False, compare=False)
    """Whether the deposits and withdrawals were stated, even as none, or proved by the table."""
    skipped_rows: Mapping[SkipReason, int] = field(default_factory=dict, compare=False)
    trade_summaries: tuple[TradeSummary, ...] = field(default=(), compare=False, repr=False)
    late_start_names: tuple[str, ...] = field(default=(), compare=False)
    """The candidates that began after more than a tenth of the source's rows."""
    is_holdout_empty: bool = False
    """Whether `end` was set, and the source had no row after it."""
    optimizer: str | None = None
    """The optimizer that chose the candidates, if the source was its results file."""


@dataclass(frozen=True)
class SweepProvenance:
    """The strategy text, prices and cost of a matrix that `sweep` backtested."""

    text: str
    prices_sha256: str
    cost_bps: float | None
    """None where the strategy states no cost."""


@dataclass(frozen=True, eq=False, repr=False)
class SplitFits:
    """The results of refit models on each CPCV split. They cover the whole history, so start before the matrix."""

    values: FloatArray
    """[path, period, candidate]: in each group, path p holds the fits of the p-th split that tests it."""
    names: tuple[str, ...]
    index: pd.Index
    label_end_periods: IntArray
    """The last period that each period's labels touch."""
    edges: IntArray
    k_test: int
    embargo: int


@dataclass(frozen=True, eq=False, repr=False)
class NestedSearches:
    """The winners of the searches that `optimize` ran on each split and window, and a set of random trials."""

    values: FloatArray
    """[period, trial], with one column for each distinct winner or random trial."""
    check_scores: FloatArray
    """Each column's objective score on all rows, which changes with the objective and the series that it reads."""
    names: tuple[str, ...]
    index: pd.Index
    parameters: tuple[dict[str, Any], ...]
    split_winners: IntArray
    """The column of each CPCV split's winner."""
    window_winners: IntArray
    reference_columns: IntArray
    """The columns of the random trials, among which each winner is ranked."""
    best_trial_name: str
    """The winner of the search on all rows, which is a candidate of the matrix."""
    trial_count: int
    """The trials of the search on all rows, including the `pruned_count` that have no column."""
    pruned_count: int
    sampler: str
    fixed_settings: Mapping[str, Any]
    """The settings under which the searches ran, with the defaults resolved."""
    explicit_setting_names: tuple[str, ...]
    """The keys of `fixed_settings` that were set explicitly."""


@dataclass(frozen=True, eq=False, repr=False)
class Returns:
    """Every candidate's result in every period. Get one from `read_returns` or `sweep`.

    `values` is finite and C-ordered: one row per period, oldest first, and one column per candidate. A cell is a simple
    return (unit "return") or a profit in money (unit "pnl"). `names` are distinct. `index` holds rising dates
    without a time zone, or row numbers from 1 where the data has no dates.
    """

    values: FloatArray
    names: tuple[str, ...]
    index: pd.Index
    unit: Unit
    periods_per_year: float
    interpretation: str = "returns"
    """How the source's numbers were interpreted, as a phrase: "equity curves turned into returns"."""
    notes: tuple[str, ...] = ()
    """Each assumption and change made by the reader, with counts."""
    parameters: pd.DataFrame | None = None
    """One row per candidate, indexed by name, and one column per parameter."""
    benchmark: pd.Series | None = None
    """The benchmark's result in each period, named after its column."""
    risk_free: pd.Series | None = None
    """The risk-free result in each period, in the matrix's unit, named after its column or rate."""
    factors: pd.DataFrame | None = None
    """Each known factor's excess result in each period, in the matrix's unit."""
    capital: float | None = None
    holding_bars_by_name: Mapping[str, int] = field(default_factory=dict)
    """The rows of each candidate's longest trade, where the source shows them."""
    is_cash: Mapping[str, bool] = field(default_factory=dict)
    """The `cash` and `not_cash` options by candidate, which override the inference in `cash_like_mask`."""
    turnover: FloatArray | None = None
    """The position traded in each cell, as a fraction of capital (unit "return") or in money (unit "pnl")."""
    sweep: SweepProvenance | None = None
    buy_and_hold: pd.Series | None = None
    """The return of the prices that a sweep traded."""
    fits: SplitFits | None = None
    """If `refit` made the matrix, the same candidates' results on the CPCV splits."""
    nested: NestedSearches | None = None
    """If `optimize` made the matrix, the results of its searches on each split and window."""
    market_panel: MarketPanel | None = None
    """If the candidates are pooled across markets, their results in each market."""
    provenance: Provenance = field(default_factory=Provenance)
    note_codes: Mapping[str, str] = field(default_factory=dict)
    """The code of each note that has one."""
    validated_values: FloatArray | None = None
    """`values` itself, if the package created that array and knows it to be finite. Any other array is copied."""
    is_borrowed: bool = False
    """Whether `values` may be the caller's array, in either order. Such a matrix serves a single selection."""

    def __post_init__(self) -> None:
        if np.shape(self.values) != (len(self.index), len(self.names)):
            raise InputError(
                f"values has shape {np.shape(self.values)}; expected ({len(self.index)}, {len(self.names)}): "
                "one row per index entry and one column per name."
            )
        make_readonly = as_readonly_any_order if self.is_borrowed else as_readonly
        values = make_readonly(self.values) if self.values is self.validated_values else self._copy_finite_values()
        for name in ("values", "validated_values"):
            object.__setattr__(self, name, values)
        factor_series = [] if self.factors is None else [series for _, series in self.factors.items()]
        for series in (self.benchmark, self.risk_free, self.buy_and_hold, *factor_series):
            if series is not None and not (len(series) == self.row_count and np.isfinite(series).all()):
                raise InputError(
                    f"'{truncate_middle(str(series.name))}' needs a number for each row ({self.row_count:,}); it has "
                    f"{len(series):,} rows, of which {np.isfinite(series).sum():,} are finite."
                )
        if self.parameters is not None:
            object.__setattr__(self, "parameters", _convert_numeric_parameters(self.parameters))
        codes = {**self.note_codes, **{str(note): note.code for note in self.notes if isinstance(note, Note)}}
        object.__setattr__(self, "notes", tuple(map(str, self.notes)))
        object.__setattr__(self, "note_codes", {note: codes[note] for note in self.notes if note in codes})

    def _copy_finite_values(self) -> FloatArray:
        values = copy_readonly(np.asarray(self.values, np.float64))
        if not np.isfinite(compute_max_abs(values)):
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"'{truncate_middle(self.names[column])}' holds {values[row, column]} at {self.get_row_label(row)}. "
                "Every cell must be a number: read_returns can drop or fill gaps."
            )
        return values

    def with_values(self, values: FloatArray, **changes: Any) -> Self:
        """Return a copy that owns `values`. They must be derived from this matrix, since they are not validated."""
        return replace(self, values=values, validated_values=values, **changes)

    def with_recorded_end(self, end: dt.date | None) -> Self:
        """Return the matrix with `end`, if that is set, in its provenance."""
        return self if end is None else replace(self, provenance=replace(self.provenance, end=end))

    def __repr__(self) -> str:
        return f"<Returns: {self.summary}>"

    @property
    def row_count(self) -> int:
        return int(self.values.shape[0])

    @property
    def trial_count(self) -> int:
        """The number of candidates or, after a nested search, of its trials. Pruned or excluded ones have no column."""
        return self.nested.trial_count if self.nested else self.candidate_count

    @property
    def candidate_count(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_dated(self) -> bool:
        return isinstance(self.index, pd.DatetimeIndex)

    @cached_property
    def max_holding_bars(self) -> int:
        """The rows in the longest trade of any candidate, which is the default label horizon."""
        return max(self.holding_bars_by_name.get(name, 0) for name in self.names) if self.holding_bars_by_name else 0

    @property
    def frame(self) -> pd.DataFrame:
        """A copy of the matrix, labelled."""
        return pd.DataFrame(self.values, index=self.index, columns=list(self.names), copy=True)

    @property
    def period_name(self) -> str:
        """The name of one period, such as "day" or "month", or else "bar"."""
        if not self.is_dated:
            return "bar"
        return get_period_name(float(np.median(np.diff(self.index[:50].to_numpy()) / np.timedelta64(1, "D"))))

    def format_periods(self, count: int) -> str:
        """Return `count` rows as text, such as "30 days"."""
        return format_count(count, self.period_name)

    @property
    def summary(self) -> str:
        """A one-line description of the size, interpretation, frequency and volatility."""
        size = f"{self.format_periods(self.row_count)} × {format_count(self.candidate_count, 'candidate')}"
        frequency = round(self.periods_per_year, 2)
        line = f"{size}, {self.interpretation}, {frequency:,.10g} {self.period_name}{'s' * (frequency != 1)} a year"
        if self.unit == "pnl":
            return line
        volatility = float(np.median(self.moments[1]) * np.sqrt(self.periods_per_year))
        return f"{line}, median volatility {volatility:,.{int(volatility < 0.1)}%}"

    def get_notes_by_code(self, code: str) -> list[str]:
        return [note for note, note_code in self.note_codes.items() if note_code == code]

    @cached_property
    def name_shortener(self) -> CandidateLabeler:
        return CandidateLabeler(self.names)

    def get_row_label(self, row: int) -> str:
        return format_row_label(self.index, row)

    def get_results(self, columns: IntArray) -> FloatArray:
        """Return a copy of `columns`, with shape (row_count, len(columns))."""
        return self.values.take(columns, axis=1)

    def select_candidates(self, columns: Sequence[int] | NDArray[np.integer]) -> Self:
        column_indices = np.asarray(columns, dtype=np.int64)
        return self.with_values(
            self.get_results(column_indices),
            names=tuple(self.names[column] for column in column_indices),
            parameters=None if self.parameters is None else self.parameters.iloc[column_indices],
            turnover=None if self.turnover is None else self.turnover.take(column_indices, axis=1),
        )

    def slice_rows(self, rows: slice | BoolArray) -> Self:
        benchmark, risk_free, buy_and_hold = (
            None if series is None else series.iloc[rows]
            for series in (self.benchmark, self.risk_free, self.buy_and_hold)
        )
        return self.with_values(
            self.values[rows],
            index=self.index[rows],
            turnover=None if self.turnover is None else self.turnover[rows],
            benchmark=benchmark,
            risk_free=risk_free,
            factors=None if self.factors is None else self.factors.iloc[rows],
            buy_and_hold=buy_and_hold,
            market_panel=self.market_panel and self.market_panel.slice_rows(rows),
        )

    @cached_property
    def sha256(self) -> str:
        """The fingerprint of the unit, names, dates and cells."""
        digest = hashlib.sha256(json.dumps([self.unit, self.names]).encode())
        if isinstance(self.index, pd.DatetimeIndex):
            digest.update(self.index.to_numpy("datetime64[us]").tobytes())
        digest.update(self.values.data)
        return digest.hexdigest()

    @cached_property
    def candidate_sha256(self) -> tuple[str, ...]:
        """The fingerprint of each candidate's cells. Duplicates share one."""

        def hash_columns(first_column: int) -> list[str]:
            # Adding zero turns -0.0 into 0.0; a few columns at a time keeps the copy small.
            panel = np.add(self.values[:, first_column : first_column + 16].T, 0.0, order="C")
            return [hashlib.sha256(column.data).hexdigest() for column in panel]

        return tuple(
            chain.from_iterable(parallel_map(hash_columns, range(0, self.candidate_count, 16), "Fingerprinting"))
        )

    @cached_property
    def duplicate_mask(self) -> BoolArray:
        """The candidates that equal an earlier one in every row."""
        duplicates = np.zeros(self.candidate_count, dtype=bool)
        # Equal columns have equal sums, so only those that share a sum are compared.
        suspect_columns = np.flatnonzero(pd.Index(self.values.sum(axis=0)).duplicated(keep=False))
        if len(suspect_columns):
            duplicates[suspect_columns] = pd.Index(
                self.select_candidates(suspect_columns).candidate_sha256
            ).duplicated()
        return duplicates

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        """Each candidate's mean and standard deviation."""
        return compute_column_moments(self.values)

    @property
    def nonconstant_mask(self) -> BoolArray:
        mean, std = self.moments
        return np.asarray(std > 1e-6 * np.abs(mean))

    @cached_property
    def sign_counts(self) -> tuple[IntArray, IntArray]:
        """Each candidate's count of gaining rows and of losing rows."""
        return count_column_signs(self.values)

    @property
    def active_row_counts(self) -> IntArray:
        """Each candidate's count of rows that are not zero."""
        gains, losses = self.sign_counts
        return gains + losses

    @property
    def inactive_mask(self) -> BoolArray:
        return np.asarray(self.active_row_counts == 0)

    @property
    def low_activity_mask(self) -> BoolArray:
        """The candidates with too few active rows to estimate their risk."""
        return np.asarray(self.active_row_counts < MIN_ACTIVE_ROWS)

    @cached_property
    def cash_like_mask(self) -> BoolArray:
        """Candidates that the user calls cash, or that behave like a deposit over 30 rows or more."""
        (gains, losses), (mean, std) = self.sign_counts, self.moments
        mask = (losses < 0.02 * self.row_count) & (gains > 0.5 * self.row_count)
        median_std = np.quantile(std[self.nonconstant_mask], 0.5, method="higher") if self.nonconstant_mask.any() else 0
        for column in np.flatnonzero((std < median_std / 5) & (mean > 0) & (gains >= 10)):
            mask[column] |= self._is_bill_fund_like(self.values[:, column])
        mask &= self.row_count >= 30
        return np.fromiter(map(self.is_cash.get, self.names, mask.tolist(), strict=True), bool)

    def _is_bill_fund_like(self, results: FloatArray) -> bool:
        """Return whether gains exceed five times the losses and are as steady as interest.

        The first condition alone is not enough, since a strong low-volatility factor also meets it.
        """
        gains, losses, annualization = results[results > 0], results[results < 0], np.sqrt(self.periods_per_year)
        if gains.sum() <= -5 * losses.sum():
            return False
        has_negligible_volatility = self.unit == "return" and results.std() * annualization < 0.005
        return bool(
            has_negligible_volatility
            or len(losses) < len(gains) / 10
            or results.mean() * annualization > 4 * results.std()
        )
