"""The results by market, and the comparison of three ways to choose parameters for many markets."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import BasisName, Settings
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.engine.designs import Cscv, WalkForward, select_in_sample
from pbo_core.engine.selection import Selection
from pbo_core.engine.winner_selection import compute_tie_order
from pbo_core.errors import NotComputableError
from pbo_core.market_panel import MarketPanel, divide_or_zero
from pbo_core.returns import MIN_ACTIVE_ROWS, Returns
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.progress import iterate_with_progress

POOLING_METHODS = ("shared", "per_market", "single_best")
MAX_POOLING_SPLITS = 200


def require_market_panel(returns: Returns) -> MarketPanel:
    """Return the panel of the candidates in `returns`. Raise `NotComputableError` if they are not pooled."""
    if returns.market_panel is None:
        raise NotComputableError("The candidates are not pooled across markets. Set `market_parameter`.")
    return returns.market_panel.select_sets(returns.names)


def _replace_candidates(returns: Returns, values: FloatArray, names: tuple[str, ...] | None = None) -> Returns:
    """Return a matrix of `values` with the rows, benchmark, factors and rates of `returns`."""
    names = names or tuple(map(str, range(values.shape[1])))
    cleared_fields = dict.fromkeys(("parameters", "turnover", "market_panel"))
    return returns.with_values(np.ascontiguousarray(values), names=names, **cleared_fields)


def compute_market_weights(returns: Returns, pick: Pick) -> pd.DataFrame:
    """Return the fraction of the pick that is in each market on each row."""
    panel = require_market_panel(returns).select_sets(list(pick.weights.index))
    return pd.DataFrame(panel.compute_weights() @ pick.weights.to_numpy(), returns.index, list(panel.markets))


def _select_market(returns: Returns, panel: MarketPanel, market: int) -> Returns | None:
    """Return one market's matrix on the rows where it has data, or None if those are too few for a Sharpe ratio."""
    values = panel.values[:, market]
    rows = ~np.isnan(values).all(axis=1)
    matrix = _replace_candidates(returns, np.nan_to_num(values), returns.names)
    return matrix.slice_rows(rows) if rows.sum() >= min(MIN_ACTIVE_ROWS, returns.row_count) else None


def compute_market_sharpes(returns: Returns, basis_name: BasisName) -> pd.DataFrame:
    """Return the annualized Sharpe ratio on the basis of each market (rows) and parameter set (columns)."""
    panel = require_market_panel(returns)
    sharpes = np.full(panel.values.shape[1:], np.nan)
    for market in range(len(panel.markets)):
        if matrix := _select_market(returns, panel, market):
            sharpes[market] = Basis.from_returns(matrix, basis_name).sharpes
    sharpes[np.isnan(panel.values).all(axis=0)] = np.nan
    return pd.DataFrame(sharpes, pd.Index(panel.markets, name="market"), list(returns.names))


def build_market_frame(returns: Returns, settings: Settings, basis_name: BasisName, pick: Pick) -> pd.DataFrame:
    """Return one row per market: the Sharpe there of the pick, of its own best set, and of the others' best set."""
    panel, rows = require_market_panel(returns), []
    weights = panel.compute_weights()
    mean_weights = weights.mean(axis=0)[:, pick.candidate_mask].mean(axis=1)
    for market in iterate_with_progress(range(len(panel.markets)), "Comparing markets"):
        has_data = ~np.isnan(panel.values[:, market])
        row_indices = np.flatnonzero(has_data.any(axis=1))
        row: dict[str, object] = {"rows": len(row_indices), "weight": mean_weights[market]}
        rows.append(row)
        if (matrix := _select_market(returns, panel, market)) is None:
            continue
        # Removing a market's term and rescaling by the remaining weight pools the other markets.
        other_totals = returns.values - weights[:, market] * np.nan_to_num(panel.values[:, market])
        others = _replace_candidates(returns, divide_or_zero(other_totals, 1 - weights[:, market]), returns.names)
        best, held_out = (int(select_in_sample(source, settings).winner[0]) for source in (matrix, others))
        basis = Basis.from_returns(matrix, basis_name)
        sharpes = np.where(has_data.any(axis=0), basis.sharpes, np.nan)
        pick_matrix = _replace_candidates(matrix, matrix.values[:, pick.candidate_mask].mean(axis=1, keepdims=True))
        is_traded = has_data[:, pick.candidate_mask].any()
        row |= {
            "first": returns.get_row_label(row_indices[0]),
            "last": returns.get_row_label(row_indices[-1]),
            "sharpe": Basis.from_returns(pick_matrix, basis_name).sharpes[0] if is_traded else np.nan,
            "best": returns.names[best],
            "best_sharpe": sharpes[best],
            "held_out": returns.names[held_out],
            "held_out_sharpe": sharpes[held_out],
        }
    columns = ["first", "last", "rows", "weight", "sharpe", "best", "best_sharpe", "held_out", "held_out_sharpe"]
    return pd.DataFrame(rows, pd.Index(panel.markets, name="market"), columns)


@dataclass(frozen=True, eq=False)
class _PoolingEvaluator:
    panel: MarketPanel
    unpooled: Returns
    """One column per market and set, which is flat where the market has no data."""

    def compute_results(self, selection: Selection, split_indices: IntArray) -> tuple[FloatArray, int]:
        """Return what each method selects in each split, as results [method, row, split], and the last best column."""
        market_count, set_count = self.panel.values.shape[1:]
        scores = replace(selection, returns=self.unpooled).compute_candidate_scores("train", split_indices)
        scores = np.nan_to_num(scores, nan=-np.finfo(float).max)
        scores[:, [not name for name in self.panel.source_names]] = -np.inf
        tie_order = np.argsort(compute_tie_order(self.panel.set_names, selection.settings.selection_tie))
        scores = scores.reshape(-1, market_count, set_count)[:, :, tie_order]
        best_sets, best_markets = tie_order[scores.argmax(axis=2)], scores.max(axis=2).argmax(axis=1)
        best_columns = best_markets * set_count + best_sets[np.arange(len(best_sets)), best_markets]
        results = [
            selection.returns.values[:, selection.winner[split_indices]],
            np.column_stack([self.panel.pool_choices(set_indices) for set_indices in best_sets]),
            self.unpooled.values[:, best_columns],
        ]
        return np.array(results), int(best_columns[-1])


def compare_pooling_methods(
    cscv: Cscv, hindsight: Selection, walk_forward: WalkForward | None, basis_name: BasisName
) -> pd.DataFrame:
    """Return one row per method, with annualized Sharpe ratios on the basis.

    `out_of_sample` is the mean over the test rows of at most `MAX_POOLING_SPLITS` CSCV splits, in mirrored pairs.
    """
    returns, layout = cscv.returns, cscv.split_layout
    panel = require_market_panel(returns)
    cells = np.where(np.isnan(panel.values), 0, panel.values).reshape(returns.row_count, -1)
    evaluator = _PoolingEvaluator(panel, _replace_candidates(returns, cells))

    def build_basis(results: FloatArray, first_row: int = 0) -> Basis:
        return Basis.from_returns(_replace_candidates(returns.slice_rows(slice(first_row, None)), results), basis_name)

    backtests, best_column = evaluator.compute_results(hindsight, np.array([0]))
    splits = layout.sample_indices(MAX_POOLING_SPLITS, cscv.settings.seed, mirrored=True)
    table = {
        "pick": [returns.names[hindsight.winner[0]], "each market's best", panel.source_names[best_column]],
        "backtest": build_basis(backtests[:, :, 0].T).sharpes,
        "out_of_sample": [
            build_basis(results).compute_out_of_sample_sharpes(layout, splits, np.arange(len(splits))).mean()
            for results in evaluator.compute_results(cscv, splits)[0]
        ],
        "walk_forward": np.nan,
    }
    if walk_forward:
        edges = walk_forward.windows.edges
        windows = np.arange(len(edges) - 1)
        paths = []
        for batch in np.split(windows, windows[MAX_POOLING_SPLITS::MAX_POOLING_SPLITS]):
            results = evaluator.compute_results(walk_forward, batch)[0]
            paths += [results[:, edges[window] : edges[window + 1], index] for index, window in enumerate(batch)]
        table["walk_forward"] = build_basis(np.hstack(paths).T, int(edges[0])).sharpes
    return pd.DataFrame(table, pd.Index(POOLING_METHODS, name="method"))
