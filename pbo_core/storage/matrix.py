"""Conversion between `Returns` and the Parquet tables and JSON documents of a study file or directory."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.engine.refit import get_split_fits
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import Returns
from pbo_core.storage import market_results, migrations, nested_results, refit_results
from pbo_core.storage.schemas import ReturnsMetadataSchema

MAX_JSON_BYTES = 16 * 2**20


def compute_max_json_bytes(candidate_names: Sequence[str]) -> int:
    """Return the size limit of a JSON document that lists every candidate."""
    return MAX_JSON_BYTES + sum(2 * len(json.dumps(name)) + 100 for name in candidate_names)


def _iterate_tables(returns: Returns) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the member name and contents of each table that `returns` has, except the refit results."""
    index = returns.index.rename(None)
    for name, values in (("matrix", returns.values), ("turnover", returns.turnover)):
        if values is not None:
            yield name, pd.DataFrame(values, index, list(returns.names), copy=False)
    for name, series in (
        ("benchmark", returns.benchmark),
        ("risk_free", returns.risk_free),
        ("buy_and_hold", returns.buy_and_hold),
    ):
        if series is not None:
            yield name, series.set_axis(index).to_frame(str(series.name))
    if returns.factors is not None:
        yield "factors", returns.factors.set_axis(index)
    if returns.parameters is not None:
        text_dtypes = {name: "str" for name, dtype in returns.parameters.dtypes.items() if dtype == np.dtype(object)}
        yield "parameters", returns.parameters.astype(text_dtypes).rename(columns=str).reset_index(drop=True)


def serialize_returns(returns: Returns) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return the JSON documents and the tables that store `returns`, each by name."""
    documents = {"data": ReturnsMetadataSchema.from_domain(returns).model_dump(mode="json")}
    tables = dict(_iterate_tables(returns))
    with suppress(NotComputableError):
        documents["refit"], tables["refit"] = refit_results.serialize_fits(get_split_fits(returns))
    if returns.nested:
        documents["nested"], tables["nested"] = nested_results.serialize_searches(returns.nested)
    if returns.market_panel:
        documents["markets"], tables["markets"] = market_results.serialize_panel(returns.market_panel)
    return documents, tables


def deserialize_returns(
    read_table: Callable[[str], pd.DataFrame | None], read_json: Callable[[str, int], Any], format_version: int
) -> Returns:
    """Return the matrix that `serialize_returns` stored. Raise `ValueError` if it is invalid.

    `read_table` returns a table by name, or None if it is absent. `read_json` takes a name and a size limit in bytes.
    """

    def read_series(name: str) -> pd.Series | None:
        table = read_table(name)
        return None if table is None else table.iloc[:, 0].astype(float)

    matrix, turnover, parameters, fits_table = (
        read_table(name) for name in ("matrix", "turnover", "parameters", "refit")
    )
    if matrix is None or matrix.empty:
        raise ValueError("matrix.parquet is missing or empty; expected at least one row and one candidate")
    if turnover is not None and (turnover.shape != matrix.shape or not np.isfinite(turnover.to_numpy(float)).all()):
        raise ValueError(f"turnover.parquet has shape {turnover.shape}; expected {matrix.shape}, with finite values")
    names = tuple(map(str, matrix.columns))
    document = read_json("data", compute_max_json_bytes(names))
    metadata = ReturnsMetadataSchema.model_validate(
        migrations.migrate_returns_metadata(document, names, format_version)
    )
    fits = (
        None
        if fits_table is None
        else refit_results.deserialize_fits(read_json("refit", MAX_JSON_BYTES), fits_table, matrix)
    )
    nested_table, nested = read_table("nested"), None
    if nested_table is not None:
        max_bytes = compute_max_json_bytes(nested_table.columns.tolist())
        nested = nested_results.deserialize_searches(read_json("nested", max_bytes), nested_table)
    market_panel = None
    if (market_table := read_table("markets")) is not None:
        max_bytes = MAX_JSON_BYTES + 1_000 * market_table.shape[1]
        market_panel = market_results.deserialize_panel(read_json("markets", max_bytes), market_table, matrix)
    try:
        return Returns(
            values=matrix.to_numpy(float),
            names=names,
            index=matrix.index,
            unit=metadata.unit,
            periods_per_year=metadata.periods_per_year,
            interpretation=metadata.reading,
            notes=metadata.notes,
            parameters=None if parameters is None else parameters.set_axis(matrix.columns),
            benchmark=read_series("benchmark"),
            risk_free=read_series("risk_free"),
            factors=None if (factors := read_table("factors")) is None else factors.astype(float),
            capital=metadata.capital,
            holding_bars_by_name=metadata.holding,
            is_cash=metadata.is_cash,
            turnover=None if turnover is None else np.ascontiguousarray(turnover.to_numpy(float)),
            sweep=metadata.sweep.to_domain() if metadata.sweep else None,
            buy_and_hold=read_series("buy_and_hold"),
            fits=fits,
            nested=nested,
            market_panel=market_panel,
            provenance=metadata.provenance.to_domain(),
            note_codes=metadata.note_codes,
        )
    except InputError:
        raise ValueError(
            f"a table has missing values or the wrong length; expected {len(matrix):,} rows of finite values"
        ) from None
