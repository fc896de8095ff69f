"""The models that declare each setting once. Keywords, YAML keys, flags and controls derive from them."""

import datetime as dt
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)
from pydantic.fields import FieldInfo

from pbo_core.errors import COLUMN_MAPPING_OPTIONS, InputError

MAX_TRIALS = 10**12
MAX_BLOCKS = 24
MAX_GROUPS = 60
MAX_HEADER_ROWS = 10_000
BUY_AND_HOLD = "buy_and_hold"
NO_COLUMN = "none"
"""The `date_column`, `cash_flows` or `candidate_column` that declares that the table has no such column."""
LOAD_OPTIONS = ("sheet", "date_order", "decimal", "header_rows", *COLUMN_MAPPING_OPTIONS)
"""The only options that `load_table` reads, so a cached table stays valid when any other option changes."""

SELECTION_SETTINGS, RANKING_SETTINGS = ("objective", "selection_tie"), ("rank_tie", "median_rule")
SPLIT_SETTINGS = ("label_horizon_bars", "align")
DESIGN_SETTINGS = {
    "CSCV": ("n_blocks", "cscv_embargo_pct", "remainder"),
    "CPCV": ("n_groups", "k_test", "embargo_pct", "remainder"),
    "walk-forward": ("train_bars", "test_bars", "anchored"),
}
"""The settings specific to each design. All designs also use the selection, ranking and split settings."""

ValueKind = Literal[
    "return", "percent", "pnl", "equity", "cumulative_return", "cumulative_percent", "cumulative_pnl", "log_return"
]
RiskFreeKind = Literal["annual_percent", "annual_fraction", "period_return", "period_percent", "price"]
Layout = Literal["wide", "long", "transposed", "runs", "trades"]
MissingPolicy = Literal["drop_rows", "drop_candidates", "zero"]
ObjectiveName = Literal["sharpe", "mean", "sortino", "cagr", "calmar", "profit_factor", "information_ratio"]
RemainderPolicy = Literal["spread", "last", "drop_first", "drop_last"]
CalendarUnit = Literal["month", "quarter", "year"]
SelectionTie = Literal["name", "first", "last"]
RankTie = Literal["average", "min", "max"]
MedianRule = Literal["strict", "half", "inclusive"]
BasisName = Literal["absolute", "alpha", "active"]
RuleName = Literal["best", "plateau", "top", "all"]
MarketWeighting = Literal["equal", "inverse_volatility"]
SearchKind = Literal["fixed", "adaptive"]
RULES: tuple[RuleName, ...] = get_args(RuleName)
OBJECTIVES: tuple[ObjectiveName, ...] = get_args(ObjectiveName)


def wrap_scalar(value: Any) -> Any:
    """Return a string or integer as a 1-tuple, and any other value unchanged."""
    return (value,) if isinstance(value, str | int) else value


def _coerce_rate(value: Any) -> Any:
    """Return 0.02 for "2%" or "0.02". A value that is not a number, such as a column name, is returned unchanged."""
    try:
        return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else float(value)
    except TypeError, ValueError:
        return _coerce_path_to_str(value)


def _coerce_path_to_str(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class SettingError(InputError):
    """An invalid setting. `path` holds its keys, from which the YAML loader finds the line number."""

    def __init__(self, message: str, path: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.path = path


def format_unknown_name(description: str, name: object, valid_names: Iterable[str]) -> str:
    """Return the error message for an unknown `name`, with the closest of `valid_names` or else all of them."""
    names = list(valid_names)
    lowercase_names = [valid_name.lower() for valid_name in names]
    if matches := get_close_matches(str(name).lower(), lowercase_names, n=1):
        return f"Unknown {description} '{name}'. Did you mean '{names[lowercase_names.index(matches[0])]}'?"
    return f"Unknown {description} '{name}'. Use one of: {', '.join(names)}."


def _collect_string_literals(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [literal for argument in get_args(annotation) for literal in _collect_string_literals(argument)]


def get_field_choices(field: FieldInfo) -> list[str]:
    """Return the literal strings that a setting accepts; an empty list for a number or free text."""
    return _collect_string_literals(field.annotation)


class ConfigModel(BaseModel):
    """Immutable, validated settings that track which values were set explicitly."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, in which None means unset. Raise `SettingError` for the first invalid entry."""
        for name in values:
            if name not in cls.model_fields:
                raise SettingError(format_unknown_name("setting", name, cls.model_fields), (name,))
        explicit_values = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in values.items()
            if value is not None
        }
        try:
            return cls(**explicit_values)
        except ValidationError as error:
            details = error.errors()[0]
            path, reason = details["loc"][:1], details["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
            prefix = f"`{path[0]}` cannot be {str(details['input'])[:60]!r}: " if path else ""
            raise SettingError(f"{prefix}{reason}.", path) from None

    @property
    def explicit_values(self) -> dict[str, Any]:
        """The values that the user set, in declaration order."""
        return {name: getattr(self, name) for name in type(self).model_fields if name in self.model_fields_set}

    def select_fields(self, names: Container[str]) -> Self:
        """Return a copy in which every field that is not in `names` is unset."""
        return self.from_dict({name: value for name, value in self.explicit_values.items() if name in names})

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied. None restores a default."""
        return self.from_dict(self.explicit_values | changes)


class ReadOptions(ConfigModel):
    """The options for parsing and interpreting input data."""

    kind: ValueKind | None = Field(
        default=None, title="The numbers are", description="What the numbers are. Inferred if unset."
    )
    missing: MissingPolicy | None = Field(
        default=None,
        title="Missing values",
        description="What to do with missing values. Unless set, one after the warm-up is an error.",
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        default=None, title="Date order", description="How to read 01/02/2024. Decided from the whole column if unset."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, title="Decimal mark", description="How to read 1,234. Decided from the whole table if unset."
    )
    sheet: str | None = Field(
        default=None, title="Sheet", description="The workbook sheet to read. The first visible one if unset."
    )
    layout: Layout | None = Field(
        default=None,
        title="Layout",
        description="One column per candidate (wide), one row per date and candidate (long), one row per candidate "
        "(transposed), one file per candidate (runs), or one row per trade (trades). Recognised if unset.",
    )
    header_rows: int | None = Field(
        default=None,
        ge=0,
        le=MAX_HEADER_ROWS,
        title="Rows above the data",
        description="How many rows stand above the first row of data, titles and blank rows included. Found if unset.",
    )
    date_column: str | None = Field(
        default=None,
        title="Date column",
        description=f"The column of dates (for trades, the exit), or {NO_COLUMN}. Found if unset.",
    )
    column: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(),
        title="Result column",
        description="The column with each run's or trade's result, or a price file's close. Several are added.",
    )
    cost_columns: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(), title="Cost columns", description="Costs, written as positive numbers, to take off the result."
    )
    cash_flows: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(),
        title="Deposits and withdrawals",
        description=f"The column of deposits (positive) and withdrawals to take out of equity, or {NO_COLUMN}.",
    )
    candidate_column: str | None = Field(
        default=None,
        title="Candidate column",
        description=f"The column that splits a list into candidates, such as Magic or Account, or {NO_COLUMN}.",
    )
    level_restart: Literal["always", "never"] | None = Field(
        default=None,
        title="Levels restart in each file",
        description="Whether equity or a running total starts again in each later file or sheet. Detected if unset.",
    )
    periods_per_year: float | None = Field(
        default=None,
        gt=0,
        le=1e9,
        title="Periods a year",
        description="The number of bars in a year, such as 252 days or 12 months. Taken from the dates if unset.",
    )
    capital: float | None = Field(
        default=None,
        gt=0,
        title="Capital",
        description="The account size, for results in money. CAGR and percentage drawdown need it.",
    )
    start: dt.date | None = Field(default=None, title="First date", description="Exclude the data before this date.")
    end: dt.date | None = Field(
        default=None,
        title="Holdout starts after",
        description="The data after this date is the holdout, and plays no part in the study.",
    )
    benchmark: Annotated[str | None, BeforeValidator(_coerce_path_to_str)] = Field(
        default=None,
        title="Benchmark",
        description="What profit is measured against: a column, a file of returns or prices, or a sweep's "
        f"{BUY_AND_HOLD}. It is not a candidate.",
    )
    benchmark_kind: ValueKind | None = Field(
        default=None,
        title="The benchmark file holds",
        description="What the numbers of a benchmark in a separate file are. Inferred if unset.",
    )
    factors: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(),
        title="Factors",
        description="Known factors' excess returns, as columns or files such as Kenneth French's. Profit is then the "
        "alpha that is left after them.",
    )
    factors_kind: ValueKind | None = Field(
        default=None,
        title="The factor files hold",
        description="What the numbers of the factor files are or, if there is no such file, of the factor columns. "
        "Inferred if unset.",
    )
    risk_free: Annotated[float | str | None, BeforeValidator(_coerce_rate)] = Field(
        default=None,
        title="Risk-free rate",
        description="An annual rate (0.02 or 2%), a column or a file. Interest at this rate does not count as profit.",
    )
    risk_free_kind: RiskFreeKind | None = Field(
        default=None,
        title="The risk-free series holds",
        description="What the numbers of a risk-free column or file are. Asked if they may be yearly yields.",
    )
    exclude: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(), title="Excluded columns", description="Columns that are not candidates."
    )
    cash: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(),
        title="Candidates that are cash deposits",
        description="Candidates to treat as deposits or bill funds, however they behave.",
    )
    not_cash: Annotated[tuple[str, ...], BeforeValidator(wrap_scalar)] = Field(
        default=(),
        title="Candidates that only look like cash",
        description="Candidates to treat as real strategies, although they are as steady as a deposit.",
    )
    market_parameter: str | None = Field(
        default=None,
        title="Market parameter",
        description="The parameter that names each column's market. A candidate is then one set of the other "
        "parameters, traded across all markets. In a sweep, any name makes each column of prices a market. In a new "
        "round, none stops pooling.",
    )
    market_weights: MarketWeighting | None = Field(
        default=None,
        title="Market weights",
        description="How the markets with data on a date share the capital: equally, or by the inverse of their "
        "volatility over earlier dates. Equal if unset.",
    )
    set_aside: bool = Field(
        default=False,
        title="Set aside flat and duplicate candidates",
        description="Leave out candidates that never trade, and all but the first of each set of duplicates.",
    )

    @field_validator("risk_free")
    @classmethod
    def _validate_risk_free(cls, value: float | str | None) -> float | str | None:
        if isinstance(value, float) and not -1 < value < 1:
            raise ValueError("expected an annual rate as a fraction between -1 and 1, so write 2% as 0.02")
        return value


class Settings(ConfigModel):
    """The settings for splitting the history, ranking candidates and testing significance."""

    n_blocks: int = Field(
        default=16,
        ge=2,
        le=MAX_BLOCKS,
        multiple_of=2,
        title="Blocks",
        description="CSCV (combinatorially symmetric cross-validation) cuts the history into this many blocks. Every "
        "half of them is in-sample once, and the other half tests.",
    )
    objective: ObjectiveName | Callable[[Any], Any] = Field(
        default="sharpe",
        title="Objective",
        description="The score that chooses the in-sample winner, and then ranks it on the test data.",
    )
    basis: BasisName | None = Field(
        default=None,
        title="Measured against",
        description="What counts as profit: the return over the risk-free rate (absolute), that less its betas to the "
        "benchmark and factors (alpha), or the return less the benchmark's (active). Alpha if there are any.",
    )
    rule: RuleName = Field(
        default="best",
        title="Selection method",
        description="What is traded: the best candidate, the one with the best neighbourhood (plateau), or equal "
        "weights in the top few or in all. PBO always describes the best.",
    )
    top_n: int | None = Field(
        default=None,
        ge=1,
        title="Candidates in the blend",
        description="The number of candidates that the selection method top holds. A tenth of the candidates, and at "
        "least 2, if unset.",
    )
    selection_tie: SelectionTie = Field(
        default="name",
        title="Tied for best",
        description="Which of several best candidates wins: by name, or by column order.",
    )
    rank_tie: RankTie = Field(
        default="average", title="Tied ranks", description="The in-sample winner's rank when others share its score."
    )
    median_rule: MedianRule = Field(
        default="strict",
        title="On the median",
        description="How an in-sample winner exactly on the median counts towards PBO: not at all, as a half, or in "
        "full.",
    )
    n_groups: int = Field(
        default=10,
        ge=2,
        le=MAX_GROUPS,
        title="CPCV groups",
        description="CPCV (combinatorial purged cross-validation) cuts the history into this many groups.",
    )
    k_test: int = Field(
        default=2, ge=1, lt=MAX_GROUPS, title="Test groups", description="The groups that each CPCV split holds out."
    )
    label_horizon_bars: int = Field(
        default=0,
        ge=0,
        title="Label horizon",
        description="The number of bars that a trade's outcome spans. That many training bars are purged on each side "
        "of the test data. Unless set, the longest holding time that the data or strategy shows.",
    )
    embargo_pct: float = Field(
        default=1.0,
        ge=0,
        lt=50,
        title="CPCV embargo (%)",
        description="The percentage of the history that is also removed from training after each CPCV test group.",
    )
    cscv_embargo_pct: float = Field(
        default=0.0,
        ge=0,
        lt=50,
        title="CSCV embargo (%)",
        description="The same embargo for the CSCV splits, which give PBO.",
    )
    remainder: RemainderPolicy = Field(
        default="spread",
        title="Leftover bars",
        description="What to do with the bars that do not divide evenly among the blocks.",
    )
    align: CalendarUnit | None = Field(
        default=None,
        title="Align boundaries to",
        description="Move each block boundary to the nearest start of this calendar unit.",
    )
    train_bars: int | None = Field(
        default=None,
        ge=1,
        title="Training bars",
        description="The bars in each walk-forward training window. Three tenths of history if unset.",
    )
    test_bars: int | None = Field(
        default=None,
        ge=1,
        title="Test bars",
        description="The bars in each walk-forward test window. A tenth of history if unset.",
    )
    anchored: bool = Field(
        default=False, title="Anchored", description="Walk-forward trains on all earlier data, not on a rolling window."
    )
    n_trials: int | None = Field(
        default=None,
        ge=1,
        le=MAX_TRIALS,
        title="Number of trials",
        description="The number of trials that you ran, uploaded or not. The significance tests allow for them. The "
        "number of candidates if unset.",
    )
    search: SearchKind | None = Field(
        default=None,
        title="Search",
        description="How the trials were chosen: in advance, as in a grid or a random search (fixed), or by an "
        "optimizer or a person who saw earlier scores (adaptive). Inferred if unset.",
    )
    decay: float = Field(
        default=0.25,
        ge=0,
        le=1,
        title="Decay",
        description="The fraction of a positive Sharpe that the forecast expects to be lost in live trading, from 0 "
        "to 1. It moves the outlook and the stop line, and never the verdict.",
    )
    noise_draws: int = Field(
        default=199,
        ge=19,
        le=9999,
        title="No-skill resamples",
        description="The number of resampled histories behind the PBO with no skill.",
    )
    sensitivity_blocks: Annotated[
        tuple[Annotated[int, Field(ge=2, le=MAX_BLOCKS, multiple_of=2)], ...], BeforeValidator(wrap_scalar)
    ] = Field(
        default=(6, 8, 10, 12, 14, 16, 18),
        title="Block counts to compare",
        description="The block counts in the sensitivity grid. Those that do not fit the data are left out.",
    )
    seed: int = Field(default=0, ge=0, lt=2**53, title="Seed", description="The seed of every random draw.")

    @field_validator("objective", mode="before")
    @classmethod
    def _validate_objective(cls, value: Any) -> Any:
        if not callable(value) and value not in OBJECTIVES:
            raise ValueError(f"use {', '.join(OBJECTIVES)}, or in Python a function")
        return value


def substitute_setting_titles(message: str) -> str:
    """Return `message` with each setting name in backticks replaced by the title of its dashboard control."""
    fields = ReadOptions.model_fields | Settings.model_fields
    return re.sub(r"`(\w+)`", lambda match: f"“{fields[match[1]].title}”" if match[1] in fields else match[0], message)
