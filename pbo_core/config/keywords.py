"""`TypedDict` keywords for editor completion, and their documentation. The models hold defaults and help."""

import datetime as dt
import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, get_args

import pandas as pd
from pydantic.fields import FieldInfo

from pbo_core.config.settings import (
    BasisName,
    CalendarUnit,
    ConfigModel,
    Layout,
    MarketWeighting,
    MedianRule,
    ObjectiveName,
    RankTie,
    RemainderPolicy,
    RiskFreeKind,
    RuleName,
    SearchKind,
    SelectionTie,
    ValueKind,
    get_field_choices,
)

ColumnNames = str | Iterable[str] | None
type FactorSource = str | os.PathLike[str] | pd.Series | pd.DataFrame


class TableKeywords(TypedDict, total=False):
    date_order: Literal["day_first", "month_first"] | None
    decimal: Literal["point", "comma"] | None
    sheet: str | None
    layout: Layout | None
    header_rows: int | None
    date_column: str | None
    column: ColumnNames
    cost_columns: ColumnNames
    cash_flows: ColumnNames
    candidate_column: str | None


class MatrixKeywords(TypedDict, total=False):
    level_restart: Literal["always", "never"] | None
    periods_per_year: float | None
    capital: float | None
    start: dt.date | str | None
    end: dt.date | str | None
    benchmark_kind: ValueKind | None
    factors: FactorSource | Sequence[FactorSource] | None
    factors_kind: ValueKind | None
    risk_free: float | str | os.PathLike[str] | pd.Series | pd.DataFrame | None
    risk_free_kind: RiskFreeKind | None
    cash: ColumnNames
    not_cash: ColumnNames
    market_parameter: str | None
    market_weights: MarketWeighting | None
    set_aside: bool | None


class SelectionKeywords(TypedDict, total=False):
    objective: ObjectiveName | Callable[[Any], Any] | None
    selection_tie: SelectionTie | None
    rank_tie: RankTie | None
    median_rule: MedianRule | None
    label_horizon_bars: int | None
    align: CalendarUnit | None


class BlockKeywords(TypedDict, total=False):
    embargo_pct: float | None
    remainder: RemainderPolicy | None


class WindowKeywords(TypedDict, total=False):
    train_bars: int | None
    test_bars: int | None
    anchored: bool | None


class SettingKeywords(SelectionKeywords, BlockKeywords, WindowKeywords, total=False):
    n_blocks: int | None
    cscv_embargo_pct: float | None
    n_groups: int | None
    k_test: int | None
    basis: BasisName | None
    rule: RuleName | None
    top_n: int | None
    n_trials: int | None
    search: SearchKind | None
    decay: float | None
    noise_draws: int | None
    sensitivity_blocks: int | Iterable[int] | None
    seed: int | None


def _format_parameter_doc(name: str, field: FieldInfo) -> str:
    """Return the numpydoc entry of a setting: its name, choices and default, then its indented description."""
    choices = " | ".join(get_field_choices(field))
    default = "" if field.default in (None, "", ()) else f"default {field.default}"
    heading = " : ".join(filter(None, (name, ", ".join(filter(None, (choices, default))))))
    return f"{heading}\n{textwrap.indent(textwrap.fill(field.description or f'{field.title}.', 110), '    ')}"


def document_keywords[F: Callable[..., Any]](
    *models: type[ConfigModel], aliases: Mapping[str, str] | None = None
) -> Callable[[F], F]:
    """Return a decorator that expands a function's `**keywords` in its signature and docstring, for `help`.

    `aliases` maps a keyword to the setting that it stands for, where the two names differ.
    """
    fields = {name: field for model in models for name, field in model.model_fields.items()}
    fields |= {alias: fields[name] for alias, name in (aliases or {}).items()}

    def expand_keywords(function: F) -> F:
        signature = inspect.signature(function)
        *parameters, var_keyword = signature.parameters.values()
        keyword_names = get_args(var_keyword.annotation)[0].__annotations__
        parameters += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in keyword_names]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        doc_lines = inspect.cleandoc(function.__doc__ or "").splitlines()
        entries = [
            _format_parameter_doc(parameter.name, fields[parameter.name])
            for parameter in parameters
            if parameter.name in fields and parameter.name not in doc_lines
        ]
        function.__doc__ = "\n".join([*doc_lines, "", "Other Parameters", "----------------", *entries])
        return function

    return expand_keywords
