"""The benchmark, risk-free rate and factors of a matrix, from separate sources or from columns of its own table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Self

import pandas as pd

from pbo_core.config.settings import ReadOptions
from pbo_core.io.benchmark import read_with_benchmark
from pbo_core.io.factors import attach_factors, is_rate_heading, resolve_factor_kind
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.prices import find_close_columns
from pbo_core.io.risk_free import read_with_risk_free
from pbo_core.io.sources.files import Source
from pbo_core.returns import Returns


@dataclass(frozen=True, eq=False)
class TableWithReferences:
    """A table of results or prices, its read options, and the reference series that are separate from it."""

    table: ParsedTable
    options: ReadOptions
    benchmark: Source | None = None
    """Data, a file or a column name. If None, `options.benchmark` is a column name."""
    risk_free: Source | None = None
    factors: tuple[Source, ...] = ()

    def read_returns(self, read_table: Callable[[ParsedTable, ReadOptions], Returns]) -> Returns:
        """Return the result of `read_table`, with the references attached."""
        read_candidates = partial(read_with_risk_free, partial(read_table, self.table), self.risk_free)
        returns = (
            read_candidates(self.options)
            if self.benchmark is None
            else read_with_benchmark(read_candidates, self.options, self.benchmark)
        )
        return attach_factors(returns, self.factors, self.options)

    @property
    def _benchmark_name(self) -> str | None:
        name = self.options.benchmark if self.benchmark is None else self.benchmark
        return name if isinstance(name, str) else None

    def _get_columns(self, names: list[str]) -> pd.DataFrame:
        self.table.validate_columns(tuple(names))
        columns = [self.table.names.index(name) for name in names]
        return pd.DataFrame(self.table.values[:, columns], self.table.index, names).dropna(how="all")

    def _with_factor_columns(self, names: list[str]) -> Self:
        """Return a copy in which the columns `names` are a separate source of factors."""
        if not names:
            return self
        options = self.options.with_changes(factors=[name for name in self.options.factors if name not in names])
        return replace(self, options=options, factors=(self._get_columns(names), *self.factors))

    def separate_factor_columns(self) -> Self:
        """Return a copy whose table of results lacks RF and the factors whose kind is not the candidates'.

        Those are French's factors and, unless `factors_kind` describes a separate source, all if it is set.
        """
        table, options = self.table, self.options
        if table.source_returns is not None or not (options.factors or self.factors):
            return self
        other_roles = (self._benchmark_name, options.risk_free, *options.exclude)
        reserved_names = {name.casefold() for name in other_roles if isinstance(name, str)}
        columns = {name: column for column, name in enumerate(table.names) if name.casefold() not in reserved_names}
        kind_options = options.with_changes(factors_kind=None) if self.factors else options
        rate_names = list(filter(is_rate_heading, columns))
        factor_names = [
            name
            for name in options.factors
            if name in columns and name not in rate_names and resolve_factor_kind(table, columns[name], kind_options)
        ]
        if len(factor_names) + len(rate_names) in (0, len(table.names)):
            return self
        separated = self._with_factor_columns(factor_names and factor_names + rate_names)
        if rate_names and not factor_names and self.risk_free is None and options.risk_free is None:
            separated = replace(separated, risk_free=self._get_columns(rate_names[:1]))
        remaining_factors = [name for name in separated.options.factors if not is_rate_heading(name)]
        return replace(
            separated,
            table=_drop_columns(table, {*factor_names, *rate_names}),
            options=separated.options.with_changes(factors=remaining_factors),
        )

    def separate_price_columns(self) -> Self:
        """Return a copy in which each reference that names a column of prices is a separate source.

        Such a column is no market to trade, unless `column` lists it.
        """
        table, options = self.table, self.options
        names_by_role = {"benchmark": self._benchmark_name, "risk_free": options.risk_free}
        column_by_role = {role: str(name) for role, name in names_by_role.items() if name in table.names}
        factor_names = [name for name in options.factors if name in table.names]
        if not (reference_names := {*factor_names, *column_by_role.values()}):
            return self
        separated = self._with_factor_columns(factor_names)
        options = separated.options.with_changes(**dict.fromkeys(column_by_role))
        if not options.column:
            closes = (table.names[column] for column in find_close_columns(table))
            markets = [name for name in closes if name not in reference_names]
            options = options.with_changes(column=markets if options.market_parameter or len(markets) == 1 else None)
        series = {role: self._get_columns([name]) for role, name in column_by_role.items()}
        return replace(
            separated,
            options=options,
            benchmark=series.get("benchmark", self.benchmark),
            risk_free=series.get("risk_free", self.risk_free),
        )


def _drop_columns(table: ParsedTable, names: Collection[str]) -> ParsedTable:
    is_retained = [name not in names for name in table.names]
    return replace(
        table,
        values=table.values.compress(is_retained, axis=1),
        names=tuple(compress(table.names, is_retained)),
        preview_labels=tuple(compress(table.preview_labels, is_retained)),
        is_borrowed=False,
    )
