"""Conversion between a `MarketPanel` and its JSON document and Parquet table."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import FailFast

from pbo_core.config.settings import MarketWeighting
from pbo_core.market_panel import MarketPanel
from pbo_core.storage.schemas import Schema

type _Names = Annotated[tuple[str, ...], FailFast()]


class MarketPanelSchema(Schema):
    """A study file's `markets.json`."""

    parameter: str
    weights: MarketWeighting
    markets: _Names
    sets: _Names
    columns: _Names


def serialize_panel(panel: MarketPanel) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the document, and a table with a row per period and a column per market and set.

    With inverse-volatility weights, as many columns of inverse volatilities follow.
    """
    schema = MarketPanelSchema(
        parameter=panel.parameter,
        weights=panel.weighting,
        markets=panel.markets,
        sets=panel.set_names,
        columns=panel.source_names,
    )
    arrays = [array for array in (panel.values, panel.inverse_volatilities) if array is not None]
    table = pd.DataFrame(np.hstack([array.reshape(len(array), -1) for array in arrays]), copy=False)
    return schema.model_dump(mode="json"), table.rename(columns=str)


def deserialize_panel(document: Any, table: pd.DataFrame, matrix: pd.DataFrame) -> MarketPanel:
    """Return the panel that `serialize_panel` stored. Raise `ValueError` unless it pools to `matrix`."""
    schema = MarketPanelSchema.model_validate(document)
    array_count, market_count, set_count = 1 + (schema.weights != "equal"), len(schema.markets), len(schema.sets)
    cells = table.to_numpy(float).reshape(len(matrix), array_count, market_count, set_count)
    inverse_volatilities = cells[:, 1] if array_count == 2 else None
    panel = MarketPanel(
        schema.parameter, schema.markets, schema.sets, schema.columns, cells[:, 0], inverse_volatilities
    )
    is_consistent = (
        len(schema.columns) == market_count * set_count
        and len(set(schema.sets)) == set_count
        and set(matrix) <= set(schema.sets)
        and np.allclose(np.nan_to_num(panel.select_sets(list(matrix.columns)).pool_results()), matrix)
    )
    if not is_consistent:
        raise ValueError("markets.parquet does not pool to matrix.parquet; expected the results behind each candidate")
    return panel
