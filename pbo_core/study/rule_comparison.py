"""The comparison of the selection rules, each evaluated on the same splits and the same walk-forward."""

from collections.abc import Callable
from contextlib import suppress
from statistics import NormalDist

import numpy as np
import pandas as pd

from pbo_core.config.settings import RULES, Settings
from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.forecast import Forecast, compute_paired_sharpe_difference
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.rules import SelectionRule
from pbo_core.diagnostics.significance.superiority import SIGNIFICANCE_LEVEL
from pbo_core.engine.design_builders import resolve_label_horizon
from pbo_core.engine.designs import WalkForward
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.errors import NotComputableError
from pbo_core.utils.arrays import FloatArray

_NUMERIC_COLUMNS = ["backtest", "forecast", "low", "high", "walk_forward", "gap", "gap_low", "gap_high"]
_FAMILYWISE_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2 / (len(RULES) - 1))
"""The two-sided Bonferroni quantile for comparing each other rule with `best`."""


def build_rules_frame(rows: list[dict[str, object]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, pd.Index(RULES, name="rule"), ["pick", *_NUMERIC_COLUMNS, "why_not"])
    return frame.astype(dict.fromkeys(_NUMERIC_COLUMNS, np.float64))


def _compare_paths(basis: Basis, settings: Settings, path: FloatArray, best_path: FloatArray) -> dict[str, object]:
    """Return the Sharpe of a walk-forward `path` and, given enough rows, its difference from `best_path`."""
    periods_per_year, horizon = basis.returns.periods_per_year, resolve_label_horizon(basis.returns, settings)
    sharpe = build_sharpe_scorer(path[:, None], periods_per_year).compute_full_history_scores()[0]
    if path is best_path:
        return {"walk_forward": sharpe, "gap": 0.0}
    with suppress(NotComputableError):
        gap, standard_error = compute_paired_sharpe_difference(
            best_path, path, periods_per_year, horizon, settings.seed
        )
        margin = _FAMILYWISE_Z * standard_error
        return {"walk_forward": sharpe, "gap": gap, "gap_low": gap - margin, "gap_high": gap + margin}
    return {"walk_forward": sharpe}


def _compute_best_path(walk_forward: WalkForward, basis: Basis) -> FloatArray:
    """Return the winners' results on the basis. Those of a nested search are not among the study's candidates."""
    returns = walk_forward.returns
    winner_basis = basis if returns is basis.returns else Basis.from_returns(returns, basis.name)
    rule = SelectionRule("best", returns, walk_forward.settings)
    return rule.compute_walk_forward_basis_results(walk_forward, winner_basis)


def compare_rules(
    basis: Basis,
    settings: Settings,
    walk_forward: WalkForward | None,
    select_pick: Callable[[SelectionRule], Pick],
    get_forecast: Callable[[SelectionRule, Pick], Forecast],
) -> pd.DataFrame:
    """Return one row per rule. If a callback raises `NotComputableError`, the row has its message in `why_not`."""
    rules = [SelectionRule(name, basis.returns, settings) for name in RULES]
    best_path = _compute_best_path(walk_forward, basis) if walk_forward else None
    rows: list[dict[str, object]] = [{"why_not": ""} for _ in rules]
    for rule, row in zip(rules, rows, strict=True):
        try:
            pick = select_pick(rule)
            row["pick"] = pick.name
            forecast = get_forecast(rule, pick)
        except NotComputableError as error:
            row["why_not"] = str(error)
            continue
        row |= {"backtest": forecast.backtest, "forecast": forecast.sharpe, "low": forecast.low, "high": forecast.high}
        if walk_forward and best_path is not None:
            path = best_path if rule is rules[0] else rule.compute_walk_forward_basis_results(walk_forward, basis)
            row |= _compare_paths(basis, settings, path, best_path)
    return build_rules_frame(rows)
