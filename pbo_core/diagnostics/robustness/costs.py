"""PBO and the winners' out-of-sample Sharpe ratio on the basis, as functions of the trading cost."""

from dataclasses import dataclass, field

import numpy as np

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.decision.rules import sample_forecast_splits
from pbo_core.engine.designs import Cscv
from pbo_core.engine.selection import Selection
from pbo_core.errors import NotComputableError
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.progress import iterate_with_progress

_COST_GRID_BPS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_BISECTION_STEPS = 3


@dataclass(frozen=True, eq=False)
class CostCurve:
    """Results by cost, in basis points per unit traded: total cost for a sweep, additional cost for other matrices."""

    included_cost_bps: float | None
    """The cost already deducted from the matrix, or None if unknown."""
    break_even_bps: float | None
    """The cost at which `test_sharpe` first reaches 0, or None if it is positive at every cost evaluated."""
    cost_bps: FloatArray = field(repr=False)
    pbo: FloatArray = field(repr=False)
    test_sharpe: FloatArray = field(repr=False)
    """The forecast of the selection rule 'best' at each cost."""


def compute_cost_curve(cscv: Cscv, basis: Basis) -> CostCurve:
    """Return the cost curve, selecting each split's winner again at every cost."""
    returns, turnover = cscv.returns, cscv.returns.turnover
    if turnover is None:
        raise NotComputableError(
            "The cost curve needs each candidate's turnover, and the data has none. "
            "Add a turnover matrix, or sweep a strategy."
        )
    included_cost = (returns.sweep.cost_bps or 0.0) if returns.sweep else 0.0
    layout = cscv.split_layout.take_splits(sample_forecast_splits(cscv))
    pbo_by_cost: dict[float, float] = {}
    sharpe_by_cost: dict[float, float] = {}

    def evaluate_cost(cost: float) -> float:
        """Record the PBO and the mean test Sharpe ratio at `cost`, and return the latter."""
        net_values = turnover * ((included_cost - cost) / 1e4)
        net_values += returns.values
        net_returns = returns.with_values(net_values, turnover=None)
        selection = Selection.from_splits(net_returns, cscv.settings, layout)
        sharpes = basis.compute_out_of_sample_sharpes(layout, slice(None), selection.winner, net_returns)
        pbo_by_cost[cost], sharpe_by_cost[cost] = selection.pbo, float(sharpes.mean())
        return sharpe_by_cost[cost]

    for cost in iterate_with_progress(sorted({*map(float, _COST_GRID_BPS), included_cost}), "Raising costs"):
        if evaluate_cost(cost) <= 0 and cost >= max(20, included_cost):
            break
    break_even = min((cost for cost, sharpe in sharpe_by_cost.items() if sharpe <= 0), default=None)
    if break_even:
        low, high = max(cost for cost in sharpe_by_cost if cost < break_even), break_even
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            low, high = (middle, high) if evaluate_cost(middle) > 0 else (low, middle)
        break_even = low + (high - low) * sharpe_by_cost[low] / (sharpe_by_cost[low] - sharpe_by_cost[high])
    costs = sorted(sharpe_by_cost)
    return CostCurve(
        included_cost_bps=included_cost if returns.sweep else None,
        break_even_bps=break_even,
        cost_bps=np.array(costs),
        pbo=np.array([pbo_by_cost[cost] for cost in costs]),
        test_sharpe=np.array([sharpe_by_cost[cost] for cost in costs]),
    )
