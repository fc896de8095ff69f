"""The public `read_returns` function and the variants that the rest of the package calls."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from pbo_core.config.keywords import MatrixKeywords, TableKeywords, document_keywords
from pbo_core.config.settings import MissingPolicy, ReadOptions, ValueKind
from pbo_core.io.factors import split_factor_sources
from pbo_core.io.inference.interpreter import interpret_table
from pbo_core.io.loader import load_table
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.references import TableWithReferences
from pbo_core.io.sources.files import ArrowStream, Source, is_separate_source
from pbo_core.io.turnover import attach_turnover
from pbo_core.returns import Returns
from pbo_core.utils.arrays import as_readonly_any_order, compact_in_place, copy_readonly


class _ReadKeywords(TableKeywords, MatrixKeywords, total=False):
    """The keyword arguments of `read_returns`."""


@document_keywords(ReadOptions)
def read_returns(
    source: Source,
    kind: ValueKind | None = None,
    missing: MissingPolicy | None = None,
    benchmark: Source | None = None,
    exclude: str | Iterable[str] = (),
    *,
    turnover: Source | None = None,
    **options: Unpack[_ReadKeywords],
) -> Returns:
    """Read every candidate's results from a file, several files, a directory, a zip, a DataFrame or an array.

    The result's `notes` list each assumption made. Ambiguous data raises `AmbiguousInputError`, which names the option
    that resolves it, and invalid data raises `InputError`.

    Parameters
    ----------
    source
        The results, with one row per period and one column per candidate, or in another `layout`.
    benchmark
        A column name, or a file or Series of returns or prices.
    turnover
        The position traded in each period, with the same dates and columns as `source`.

    Examples
    --------
    >>> returns = pbo.read_returns("sample_data/noise.csv")
    >>> returns.row_count, returns.unit
    (1000, 'return')
    """
    return read_returns_with_options(
        source, {"kind": kind, "missing": missing, "exclude": exclude, **options}, benchmark, turnover
    )


def read_returns_with_options(
    source: Source, options: dict[str, Any], benchmark: Source | None, turnover: Source | None = None, copy: bool = True
) -> Returns:
    """Read `source` as `read_returns` does, with the options in a dict.

    With `copy=False` the result may be a view of the caller's array, so it must not outlive the public call that
    received that array.
    """
    risk_free = options["risk_free"] if is_separate_source(options.get("risk_free")) else None
    factor_names, factor_sources = split_factor_sources(options.get("factors"))
    options = {**options, "factors": factor_names or None}
    read_options = ReadOptions.from_dict(options if risk_free is None else {**options, "risk_free": None})
    if copy:
        table = load_owned_table(source, read_options)
    else:
        table = load_table(source, read_options)
        table = replace(table, values=as_readonly_any_order(table.values), is_borrowed=True)
    inputs = TableWithReferences(table, read_options.with_changes(benchmark=None), benchmark, risk_free, factor_sources)
    returns = inputs.separate_factor_columns().read_returns(interpret_table).with_recorded_end(read_options.end)
    if turnover is None:
        return returns
    return attach_turnover(
        returns, turnover, read_options.with_changes(benchmark=benchmark if isinstance(benchmark, str) else None)
    )


def load_owned_table(source: Source, options: ReadOptions) -> ParsedTable:
    """Load a table whose values are C-contiguous and share no memory with the caller's array or DataFrame."""
    table = load_table(source, options)
    is_in_memory = isinstance(source, np.ndarray | pd.DataFrame | pd.Series | Mapping | ArrowStream)
    is_shared = is_in_memory and (table.values is source or not table.values.flags.owndata)
    return replace(table, values=copy_readonly(table.values) if is_shared else compact_in_place(table.values))
