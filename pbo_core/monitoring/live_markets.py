"""Pooling of a live source that holds each market's results or prices, as the study's own data did."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from pbo_core.config.settings import LOAD_OPTIONS, ReadOptions
from pbo_core.config.yaml_loader import SPEC_SECTIONS, parse_yaml
from pbo_core.errors import InputError
from pbo_core.io import Source, interpret_table, load_price_table, load_table
from pbo_core.io.inference.frequency import to_epoch_days
from pbo_core.monitoring.frozen_decision import MAX_HOLIDAY_DAYS, FrozenDecision
from pbo_core.returns import Returns
from pbo_core.strategy.backtest import sweep_strategy
from pbo_core.strategy.definition import read_strategy
from pbo_core.utils.text import format_list


def pool_live_markets(
    source: Source, frozen: FrozenDecision, history: Returns, study_options: ReadOptions, options: ReadOptions
) -> Returns | None:
    """Return `source` pooled over the frozen markets if it has any of them, and otherwise None.

    Raise `InputError` if it lacks one of the pick's markets, or the history that signals or weights depend on.
    """
    if history.market_panel is None or not frozen.weights.keys() <= set(history.market_panel.set_names):
        return None
    frozen_history = _select_frozen_rows(history, frozen)
    assert frozen_history.market_panel is not None
    panel = frozen_history.market_panel.select_sets(list(frozen.weights))
    is_traded = frozen_history.market_panel.find_traded_cells()
    if isinstance(source, Returns):
        return _pool_traded_cells(source, is_traded, frozen)
    inherited_options = study_options.select_fields((*LOAD_OPTIONS, "kind", "missing", "start"))
    options = inherited_options.with_changes(**options.explicit_values).with_changes(
        market_parameter=panel.parameter, market_weights=panel.weighting
    )
    is_pick_traded = is_traded[list(frozen.weights)].to_numpy()
    expected_names = tuple(
        compress(panel.markets, is_pick_traded.any(axis=1))
        if history.sweep
        else compress(panel.source_names, is_pick_traded.flat)
    )
    try:
        table = load_price_table(source, options) if history.sweep else load_table(source, options)
    except InputError:
        return None
    if set(table.names).isdisjoint(expected_names):
        return None
    if missing_names := [name for name in expected_names if name not in table.names]:
        raise InputError(
            f"There is no column for {format_list(missing_names)}. Give every market of the frozen strategy, or one "
            "live series."
        )
    if history.sweep:
        sections = parse_yaml(history.sweep.text).as_mapping(SPEC_SECTIONS, required_keys=("strategy",))
        strategy = read_strategy(sections["strategy"], history.sweep.text)
        matrix = sweep_strategy(strategy, table, options.with_changes(column=expected_names))
    else:
        other_names = tuple(set(table.names).difference(expected_names))
        kind = options.kind or history.provenance.kind
        matrix = interpret_table(table, options.with_changes(exclude=other_names, kind=kind))
        # A set's name lists only the parameters that vary, and fewer vary among the pick's sets.
        assert matrix.market_panel is not None
        name_by_column = dict(zip(panel.source_names, panel.set_names * len(panel.markets), strict=True))
        columns = np.array(matrix.market_panel.source_names).reshape(-1, matrix.candidate_count)
        names = tuple(name_by_column[max(set_columns)] for set_columns in columns.T)
        live_panel = replace(matrix.market_panel, set_names=names)
        matrix = matrix.with_values(matrix.values, names=names, parameters=None, market_panel=live_panel)
    if history.sweep or panel.weighting != "equal":
        _validate_history(matrix, frozen, frozen_history)
    return matrix


def _select_frozen_rows(history: Returns, frozen: FrozenDecision) -> Returns:
    """Return the rows of `history` that existed at the freeze. It has later ones if `end` was moved since."""
    if not (history.is_dated and frozen.history_ends) or history.get_row_label(-1) <= frozen.history_ends:
        return history
    is_frozen = np.asarray(history.index <= pd.Timestamp(frozen.history_ends))
    return history.slice_rows(is_frozen) if is_frozen.any() else history


def _pool_traded_cells(matrix: Returns, is_traded: pd.DataFrame, frozen: FrozenDecision) -> Returns | None:
    """Return `matrix` pooled again over the cells of `is_traded`, or None if it is not a pool of the frozen sets."""
    if matrix.market_panel is None or not frozen.weights.keys() <= set(matrix.names):
        return None
    panel = matrix.market_panel.select_sets(matrix.names)
    mask = is_traded.reindex(index=list(panel.markets), columns=list(panel.set_names), fill_value=False)
    panel = replace(panel, values=np.where(mask.to_numpy(bool), panel.values, np.nan))
    results = panel.pool_results()
    if not (has_result := ~np.isnan(results).all(axis=1)).any():
        raise InputError(
            f"The data pools {format_list(panel.markets)}; expected the frozen markets, {format_list(is_traded.index)}."
        )
    return matrix.with_values(np.nan_to_num(results), market_panel=panel, turnover=None).slice_rows(has_result)


def _compute_absences(matrix: Returns, frozen: FrozenDecision) -> pd.DataFrame:
    """Return, for each row and market, the days (rows, if undated) since the market had data for the pick."""
    assert matrix.market_panel is not None
    panel, index = matrix.market_panel.select_sets(list(frozen.weights)), matrix.index
    times = to_epoch_days(index) if isinstance(index, pd.DatetimeIndex) else np.arange(float(len(index)))
    data_times = np.where(np.isnan(panel.values).all(axis=2), times[0], times[:, None])
    return pd.DataFrame(times[:, None] - np.maximum.accumulate(data_times), index, list(panel.markets))


def find_absent_markets(
    matrix: Returns, frozen: FrozenDecision, history: Returns, live_row_count: int
) -> tuple[str, ...]:
    """Return the markets that were trading at the freeze, and lack data for longer than a holiday since.

    `matrix` comes from `pool_live_markets`, and its last `live_row_count` rows follow the history.
    """
    absences_at_freeze = _compute_absences(_select_frozen_rows(history, frozen), frozen).iloc[-1]
    max_absences = _compute_absences(matrix, frozen).iloc[-live_row_count:].max()
    trading_markets = absences_at_freeze.index[absences_at_freeze <= MAX_HOLIDAY_DAYS]
    return tuple(market for market in trading_markets if max_absences.get(market, np.inf) > MAX_HOLIDAY_DAYS)


def _validate_history(matrix: Returns, frozen: FrozenDecision, history: Returns) -> None:
    rows = matrix.index.get_indexer(history.index)
    results, backtest = frozen.compute_pick_results(matrix), frozen.compute_pick_results(history)
    if (rows < 0).any() or not np.allclose(results[rows], backtest, atol=1e-5):
        raise InputError(
            f"The markets' data does not reproduce the backtest from {history.get_row_label(0)}, on which later "
            "signals and weights depend. Include the rows that were studied, or give the frozen strategy's own results."
        )
