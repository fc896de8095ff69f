"""The source of a study's matrix, with the options to read it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

from pbo_core.config.settings import ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError
from pbo_core.io import (
    LOAD_OPTIONS,
    ParsedTable,
    Source,
    TableWithReferences,
    Upload,
    attach_turnover,
    interpret_table,
    load_owned_table,
    load_price_table,
    read_prices,
)
from pbo_core.io.factors import get_source_name
from pbo_core.io.inference.markets import has_market_parameter
from pbo_core.io.prices import find_close_columns
from pbo_core.returns import Returns
from pbo_core.strategy.backtest import sweep_strategy
from pbo_core.strategy.definition import Strategy
from pbo_core.study.audit_log import MAX_STUDY_NAME_LENGTH, AuditLog, StudyMetadata
from pbo_core.study.spec import Spec, parse_strategy
from pbo_core.study.study import Study, get_sealed_loader
from pbo_core.utils.arrays import copy_readonly
from pbo_core.utils.text import truncate_middle
from pbo_core.utils.trial_labels import shorten_standalone_name

_MAX_PRICE_COLUMNS = 12
COLUMN_LIST_OPTIONS = ("exclude", "cash", "not_cash")
SERIES_ROLES = ("benchmark", "risk_free")
"""The fields of `DataSource`, and the read options, that each hold one series. Each has a `<role>_kind` option."""


def has_matching_name(name: str | None, names: set[str]) -> bool:
    return name is not None and (name in names or name.casefold() in map(str.casefold, names))


def _summarize_names(names: Sequence[str]) -> str:
    return f"{shorten_standalone_name(names[0])} and {len(names) - 1:,} more" if len(names) > 1 else "".join(names)


def _describe_candidates(returns: Returns) -> str:
    if returns.nested:
        return f"Nested search with {returns.nested.sampler}"
    return parse_strategy(returns.sweep.text)[0].name if returns.sweep else _summarize_names(returns.names)


def _list_source_items(source: Source | None) -> Sequence[object]:
    return source if isinstance(source, list | tuple) else [source]


@dataclass(frozen=True, eq=False)
class DataSource:
    """Results, prices under a strategy, or another study's matrix."""

    data: Source
    options: ReadOptions = field(default_factory=ReadOptions)
    strategy: Strategy | None = None
    turnover: Source | None = None
    benchmark: Source | None = None
    """A benchmark separate from `data`. If None, `options.benchmark` is a column name and never a local path."""
    stored_study: Study | None = None
    """The content of a study file, or a study from Python. Its read options are applied and cannot be undone."""
    inherited_benchmark: Upload | None = None
    """The previous round's benchmark. While it is also `benchmark`, it is omitted if it does not fit the data."""
    risk_free: Source | None = None
    """Rates separate from `data`. If None, `options.risk_free` is a rate or a column name and never a local path."""
    factors: tuple[Source, ...] = ()
    """Factors separate from `data`. Any other name in `options.factors` is a column name and never a local path."""

    @classmethod
    def from_uploads(
        cls, uploads_by_role: Mapping[str, tuple[Upload, ...]], options: ReadOptions, strategy: Strategy | None
    ) -> Self:
        """Return the source that has `uploads_by_role`. The benchmark and the rates have a single file each."""
        fields: dict[str, Any] = {
            role: uploads if role in ("data", "turnover", "factors") else uploads[0]
            for role, uploads in uploads_by_role.items()
            if uploads
        }
        return cls(fields.pop("data", ()), **fields, options=options, strategy=strategy)

    @property
    def file_names(self) -> list[str]:
        files = (item for item in _list_source_items(self.data) if isinstance(item, str | os.PathLike | Upload))
        return [PurePath(file.name if isinstance(file, Upload) else file).name for file in files]

    @property
    def name(self) -> str:
        """A name made of the strategy and the files, or "" if the data is in memory and has no strategy."""
        parts = (self.strategy.name if self.strategy else "", _summarize_names(self.file_names))
        return " on ".join(filter(None, parts))

    def create_metadata(self, returns: Returns) -> StudyMetadata:
        """Return a new study's metadata. It has this source's name, or else one that describes `returns`."""
        name = truncate_middle(self.name or _describe_candidates(returns), MAX_STUDY_NAME_LENGTH)
        return StudyMetadata(name, default_name=name)

    @cached_property
    def table(self) -> ParsedTable:
        return load_owned_table(self.stored_study.returns if self.stored_study else self.data, self.options)

    @cached_property
    def _price_table(self) -> ParsedTable:
        table = load_price_table(self.data, self.options)
        return replace(table, values=copy_readonly(table.values))

    @property
    def cached_table(self) -> ParsedTable | None:
        """`table`, or None if it has not been loaded."""
        return vars(self).get("table")

    @property
    def column_names(self) -> tuple[str, ...]:
        """Every column name that a read option could refer to."""
        if self.strategy is None:
            return self.table.names
        options = self.options.with_changes(
            benchmark=None, risk_free=None, set_aside=None, **dict.fromkeys(COLUMN_LIST_OPTIONS)
        )
        return sweep_strategy(self.strategy, self._price_table, options).names

    @property
    def reference_names(self) -> set[str]:
        """Every column name that `benchmark`, `risk_free` or `factors` could refer to."""
        return {*self.column_names, *(self._price_table.names if self.strategy else ())}

    @property
    def has_markets(self) -> bool:
        """Whether the data has several markets for `market_parameter` to pool."""
        if self.strategy is None:
            return has_market_parameter(self.table, str(self.options.market_parameter))
        return len(self.options.column or find_close_columns(self._price_table)) > 1

    @property
    def is_price_data(self) -> bool:
        """Whether this is one market's prices, which need a strategy to become a study."""
        try:
            if len(self.table.names) > _MAX_PRICE_COLUMNS:
                return False
            read_prices(self.data, self.options.with_changes(missing="drop_rows"))
        except InputError:
            return False
        try:
            return len(self.table.names) == 1 or self.read_returns().candidate_count == 1
        except InputError as error:
            return not isinstance(error, AmbiguousInputError)

    def with_changes(self, **changes: Any) -> Self:
        """Return a copy that reuses the parsed tables, unless `data` or one of `LOAD_OPTIONS` changes."""
        source = replace(self, **changes)
        is_load_unchanged = all(getattr(self.options, name) == getattr(source.options, name) for name in LOAD_OPTIONS)
        if is_load_unchanged and source.data is self.data:
            vars(source).update(
                {name: table for name, table in vars(self).items() if name in ("table", "_price_table")}
            )
        return source

    def with_read_options(self, **options: Any) -> Self:
        """Return a copy with `options` applied. A new `benchmark` or `risk_free` discards that series and its kind."""
        changed_options = self.options.with_changes(**options)
        replaced_roles = [
            role for role in SERIES_ROLES if getattr(changed_options, role) != getattr(self.options, role)
        ]
        changed_options = changed_options.with_changes(
            **{f"{role}_kind": options.get(f"{role}_kind") for role in replaced_roles}
        )
        removed_names = {*self.options.factors} - {*changed_options.factors}
        factors = tuple(source for source in self.factors if get_source_name(source) not in removed_names)
        return self.with_changes(options=changed_options, factors=factors, **dict.fromkeys(replaced_roles))

    def with_factor_files(self, files: Sequence[Upload]) -> Self:
        """Return a copy with `files` added to the factors. Each replaces an earlier file of the same name."""
        names = [file.name for file in files]
        earlier_sources = [source for source in self.factors if get_source_name(source) not in names]
        options = self.options.with_changes(factors=tuple(dict.fromkeys((*self.options.factors, *names))) or None)
        return self.with_changes(options=options, factors=(*earlier_sources, *files))

    def without_benchmark(self) -> Self:
        return self.with_changes(options=self.options.with_changes(benchmark=None, benchmark_kind=None), benchmark=None)

    def read_returns(self) -> Returns:
        try:
            return self._read_returns()
        except InputError as error:
            is_inherited = self.benchmark is not None and self.benchmark is self.inherited_benchmark
            if isinstance(error, AmbiguousInputError) or not is_inherited:
                raise
        return self.without_benchmark().read_returns()

    def _separate_references(self) -> TableWithReferences:
        table = self._price_table if self.strategy else self.table
        inputs = TableWithReferences(table, self.options, self.benchmark, self.risk_free, self.factors)
        return inputs.separate_price_columns() if self.strategy else inputs.separate_factor_columns()

    def _read_table(self, table: ParsedTable, options: ReadOptions) -> Returns:
        return sweep_strategy(self.strategy, table, options) if self.strategy else interpret_table(table, options)

    def _read_returns(self) -> Returns:
        returns = self._separate_references().read_returns(self._read_table)
        return returns if self.turnover is None else attach_turnover(returns, self.turnover, self.options)

    def create_study(
        self, returns: Returns, spec: Spec, audit_log: AuditLog | None = None, metadata: StudyMetadata | None = None
    ) -> Study:
        """Return a study of `returns`, which must have been read from this source."""
        holdout_loader = get_sealed_loader(self.stored_study) if self.stored_study else None
        if holdout_loader is None and self.options.end is not None:
            holdout_loader = self._read_with_holdout
        return Study(returns, spec, audit_log, metadata or self.create_metadata(returns), holdout_loader=holdout_loader)

    def _read_with_holdout(self) -> Returns:
        """Read the matrix without `end`. Series from separate sources are omitted, as they may stop at `end`."""
        inputs = self._separate_references()
        options = inputs.options
        column = options.benchmark if has_matching_name(options.benchmark, set(self.column_names)) else None
        rate = options.risk_free if inputs.risk_free is None else None
        factors = [name for name in options.factors if name not in map(get_source_name, inputs.factors)]
        options = options.with_changes(end=None, set_aside=None, benchmark=column, risk_free=rate, factors=factors)
        return TableWithReferences(inputs.table, options).read_returns(self._read_table)

    @property
    def stored_options(self) -> ReadOptions:
        return self.stored_study.spec.read_options if self.stored_study else ReadOptions()

    @property
    def merged_options(self) -> ReadOptions:
        stored, explicit = self.stored_options, self.options
        column_lists = {
            name: tuple(dict.fromkeys((*getattr(stored, name), *getattr(explicit, name))))
            for name in COLUMN_LIST_OPTIONS
        }
        return stored.with_changes(
            **explicit.explicit_values | {name: names or None for name, names in column_lists.items()}
        )

    @property
    def uploads_by_role(self) -> dict[str, tuple[Upload, ...]]:
        return {
            role: tuple(item for item in _list_source_items(getattr(self, role)) if isinstance(item, Upload))
            for role in ("data", "turnover", "benchmark", "risk_free", "factors")
        }
