"""Pooling of a matrix with one column per market and parameter set into one with a column per parameter set."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, format_unknown_name
from pbo_core.errors import InputError, ReadOptionChoice
from pbo_core.io.inference.missing_values import fill_missing_as_flat, resolve_missing_values
from pbo_core.io.parsed_table import ParsedTable
from pbo_core.io.parsing.names import deduplicate_names, parse_name_parameters
from pbo_core.io.sources.limits import MAX_CELLS
from pbo_core.market_panel import MarketPanel, compute_inverse_volatilities
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray, IntArray
from pbo_core.utils.text import format_count, format_list, truncate_middle

_MARKET_NAME_REGEX = re.compile(r"(?i)(market|asset|symbol|ticker|pair|instrument)s?")
_UNTITLED_NAME_REGEX = re.compile(r"parameter( \(\d+\))?")
_TICKER_REGEX = re.compile(r"(?!([A-Z]{0,3}MA|RSI|MACD|ATR|ADX|ROC|MOM|LONG|SHORT)$)[A-Z0-9^][A-Z0-9.!:/_-]{0,14}")
"""An upper-case symbol, other than a common indicator or side."""
WEIGHTING_LABELS = {"equal": "equal weights", "inverse_volatility": "inverse-volatility weights"}


def _is_market_like(name: str, values: pd.Series) -> bool:
    """Return whether a parameter is named like a market or, as in 'AAPL, look=20', has tickers and no name.

    A numeric parameter must have exactly such a name, because `n_assets` or `market_cap` names no market.
    """
    if values.dtype.kind in "biuf":
        return bool(_MARKET_NAME_REGEX.fullmatch(name))
    if not _UNTITLED_NAME_REGEX.fullmatch(name):
        return bool(_MARKET_NAME_REGEX.search(name))
    is_function_name = str(values.index[0]).endswith((")", "]", "}"))
    return not is_function_name and values.drop_duplicates().map(str).str.fullmatch(_TICKER_REGEX).mean() > 0.5


def find_market_parameter(parameters: pd.DataFrame | None) -> str | None:
    """Return the first parameter that seems to name markets, and shares a parameter set between its values."""
    if parameters is None:
        return None
    for name, values in parameters.items():
        if _is_market_like(str(name), values) and values.nunique() > 1 and not parameters.duplicated().any():
            other_parameters = parameters.drop(columns=name)
            if other_parameters.empty or other_parameters.duplicated().any():
                return str(name)
    return None


def has_market_parameter(table: ParsedTable, name: str) -> bool:
    """Return whether `table` is pooled already, or its columns have several values of the parameter `name`."""
    if table.source_returns and table.source_returns.market_panel:
        return True
    parameters = table.parameters
    # A benchmark or factor column has no parameters.
    if parameters is None and (names := [column_name for column_name in table.names if "=" in column_name]):
        parameters = parse_name_parameters(names)
    return parameters is not None and any(
        str(title).casefold() == name.casefold() and values.nunique() > 1 for title, values in parameters.items()
    )


def build_pooling_choice(parameter: str) -> ReadOptionChoice:
    label = f"Pool the markets in '{truncate_middle(parameter)}'"
    return ReadOptionChoice(parameter, label, options={"market_parameter": parameter})


def fill_closed_markets(values: FloatArray, is_level: bool) -> tuple[FloatArray, BoolArray]:
    """Return `values` with gaps filled as flat, and the mask of cells that give a result. Empty rows and columns stay.

    A series' first level gives no result. The first level after a holiday gives the whole change since the last one.
    """
    has_data = ~np.isnan(values)
    is_retained = has_data.any(axis=1, keepdims=True) & has_data.any(axis=0)
    filled_values = np.where(is_retained, fill_missing_as_flat(values, is_level), np.nan)
    return filled_values, has_data & (has_data.cumsum(axis=0) > 1) if is_level else has_data


def _split_parameters(returns: Returns, name: str) -> tuple[pd.Series, pd.DataFrame]:
    """Return each column's market and its other parameters. Raise `InputError` if they cannot be pooled."""
    if (parameters := returns.parameters) is None:
        raise InputError(
            f"`market_parameter` is '{truncate_middle(name)}', but the candidates have no parameters; expected column "
            "names such as 'asset=AAPL, lookback=20', a header row for each parameter, or a long table."
        )
    names_by_key = {str(column).casefold(): column for column in parameters}
    if (column := name if name in parameters else names_by_key.get(name.casefold())) is None:
        raise InputError(f"`market_parameter`: {format_unknown_name('parameter', name, map(str, parameters))}")
    if returns.provenance.is_refit or returns.nested:
        raise InputError(
            f"`market_parameter` is '{truncate_middle(name)}', but `refit` and `optimize` select among their own "
            "trials. Return the result across all markets from your function, and unset `market_parameter`."
        )
    if (is_repeat := parameters.duplicated()).any():
        raise InputError(
            f"`market_parameter` needs one column for each market and parameter set, but "
            f"{format_list(parameters.index[is_repeat])} repeat another column's parameters. List them in `exclude`."
        )
    return parameters[column], parameters.drop(columns=column)


def _extract_factor_columns(
    returns: Returns, options: ReadOptions, has_data: BoolArray | None
) -> tuple[Returns, BoolArray | None]:
    """Return `returns` with the columns in `options.factors` as its factors, and `has_data` of the other columns."""
    is_factor = pd.Index(returns.names).isin(options.factors)
    if not is_factor.any() or is_factor.all():
        return returns, has_data
    factors = returns.select_candidates(np.flatnonzero(is_factor)).frame
    if has_data is not None and not has_data[:, is_factor].all():
        raise InputError(
            f"`factors` ({format_list(factors.columns)}) has empty cells; expected a result on every row on which a "
            "market has one. Fill them, or set `missing`."
        )
    candidates = returns.select_candidates(np.flatnonzero(~is_factor))
    parameters = parse_name_parameters(candidates.names) if candidates.parameters is None else candidates.parameters
    candidates = replace(candidates, parameters=parameters, factors=factors)
    return candidates, None if has_data is None else has_data[:, ~is_factor]


def _identify_sets(parameters: pd.DataFrame) -> tuple[IntArray, tuple[str, ...], pd.DataFrame | None]:
    """Return the index of each column's parameter set, and the sets' names and parameters."""
    if parameters.empty:
        return np.zeros(len(parameters), np.int64), ("all markets",), None
    indices = parameters.groupby(list(parameters), sort=False, dropna=False).ngroup().to_numpy()
    sets = parameters.drop_duplicates()
    labeled = sets.loc[:, sets.nunique(dropna=False) > 1] if len(sets) > 1 else sets
    labels = [", ".join(f"{name}={value}" for name, value in row.items()) for row in labeled.to_dict("records")]
    names = deduplicate_names(labels, [])
    return indices.astype(np.int64), names, sets.set_axis(pd.Index(names))


def _validate_existing_panel(panel: MarketPanel, options: ReadOptions) -> None:
    is_same_parameter = (options.market_parameter or panel.parameter).casefold() == panel.parameter.casefold()
    if not is_same_parameter or options.market_weights not in (None, panel.weighting):
        raise InputError(
            f"The data is already pooled, with `market_parameter` '{truncate_middle(panel.parameter)}' and "
            f"`market_weights` {panel.weighting}, so neither can change. Read the original data again."
        )


def pool_markets(returns: Returns, options: ReadOptions, has_data: BoolArray | None = None) -> Returns:
    """Return `returns` with one candidate per parameter set if `market_parameter` is set, and otherwise unchanged.

    `has_data` marks the cells of `returns` in which the market traded. If it is None, all did.
    """
    if returns.market_panel:
        _validate_existing_panel(returns.market_panel, options)
    if returns.market_panel or options.market_parameter is None:
        return returns
    returns, has_data = _extract_factor_columns(returns, options, has_data)
    market_values, other_parameters = _split_parameters(returns, options.market_parameter)
    market_indices, markets = pd.factorize(market_values.map(str))
    set_indices, set_names, set_parameters = _identify_sets(other_parameters)
    shape = returns.row_count, len(markets), len(set_names)
    if len(set_names) == returns.candidate_count or np.prod(shape) > MAX_CELLS:
        raise InputError(
            f"`market_parameter` '{truncate_middle(options.market_parameter)}' gives {format_count(shape[1], 'market')}"
            f" and {format_count(shape[2], 'parameter set')} in {format_count(returns.candidate_count, 'column')}; "
            "expected the same sets in two or more markets. Choose another parameter, or unset it."
        )
    source_columns = np.full(shape[1] * shape[2], -1)
    source_columns[market_indices * shape[2] + set_indices] = np.arange(returns.candidate_count)

    def arrange_cells(cells: FloatArray, fill_value: float) -> FloatArray:
        arranged = cells.take(source_columns, axis=1)
        arranged[:, source_columns < 0] = fill_value
        return arranged.reshape(shape)

    values = arrange_cells(returns.values if has_data is None else np.where(has_data, returns.values, np.nan), np.nan)
    panel = MarketPanel(
        str(market_values.name),
        tuple(markets),
        set_names,
        tuple(returns.names[column] if column >= 0 else "" for column in source_columns),
        values,
        compute_inverse_volatilities(values) if options.market_weights == "inverse_volatility" else None,
    )
    results, notes = panel.pool_results(), [*returns.notes, *_build_notes(panel, returns)]
    rows, _ = resolve_missing_values(np.isnan(results), set_names, returns.index, shape[2], options.missing, "", notes)
    holding_bars = pd.Series([returns.holding_bars_by_name.get(name, 0) for name in returns.names])
    pooled = returns.with_values(
        np.ascontiguousarray(np.nan_to_num(results)),
        names=set_names,
        parameters=set_parameters,
        notes=tuple(notes),
        holding_bars_by_name=dict(zip(set_names, holding_bars.groupby(set_indices).max().tolist(), strict=True))
        if returns.holding_bars_by_name
        else {},
        turnover=None if returns.turnover is None else panel.pool_cells(arrange_cells(returns.turnover, 0)),
        market_panel=panel,
        is_cash={},
    )
    return pooled if rows.all() else pooled.slice_rows(rows)


def _build_notes(panel: MarketPanel, returns: Returns) -> list[str]:
    notes = [
        f"Pooled {format_count(returns.candidate_count, 'column')} over {len(panel.markets):,} markets "
        f"({format_list(panel.markets)}), with {WEIGHTING_LABELS[panel.weighting]} among those that have data on "
        "each date. Rebalancing between markets is taken as free."
    ]
    if absent_count := panel.source_names.count(""):
        notes.append(
            f"{format_count(absent_count, 'pair')} of a market and a parameter set had no column, so the candidates "
            "do not all trade the same markets."
        )
    return notes
