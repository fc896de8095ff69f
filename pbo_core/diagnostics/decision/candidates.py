"""Full-history metrics of every candidate."""

import numpy as np
import pandas as pd

from pbo_core.diagnostics.basis import Basis
from pbo_core.diagnostics.robustness.winners import bin_parameter_values
from pbo_core.engine.designs import Cscv
from pbo_core.engine.objectives import build_scorer, has_percentage_metrics
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray


def build_candidate_frame(
    cscv: Cscv | None, basis: Basis, scores: FloatArray, confidence_set: BoolArray | None
) -> pd.DataFrame:
    """Return a row for each candidate, with its parameters followed by its annualized metrics.

    The `return` column is CAGR or, for profit in money without `capital`, the mean annual profit.
    """
    returns, periods_per_year = basis.returns, basis.returns.periods_per_year
    mean, std = returns.moments
    capital = (returns.capital if returns.unit == "pnl" else None) or 1
    metrics = {
        "score": scores,
        "sharpe": build_scorer(returns, "sharpe").compute_full_history_scores(),
        "basis_sharpe": basis.sharpes if basis.benchmark_name else None,
        "return": build_scorer(returns, "cagr").compute_full_history_scores()
        if has_percentage_metrics(returns)
        else mean * periods_per_year,
        "volatility": std * np.sqrt(periods_per_year) / capital,
        "max_drawdown": build_scorer(returns, "max_drawdown").compute_full_history_scores(),
        "turnover": None if returns.turnover is None else returns.turnover.mean(axis=0) * periods_per_year,
        "share_of_wins": cscv.win_counts / cscv.n_splits if cscv else None,
        "in_confidence_set": confidence_set,
    }
    index = pd.Index(returns.names, name="candidate")
    frame = pd.DataFrame({name: values for name, values in metrics.items() if values is not None}, index)
    if returns.parameters is None:
        return frame
    parameters = returns.parameters.rename(columns=lambda name: f"{name} (parameter)" if name in metrics else name)
    return pd.concat([parameters.set_axis(index), frame], axis=1)


def compute_parameter_profile(returns: Returns, scores: FloatArray, parameter: str) -> pd.Series:
    """Return the mean of the finite `scores` for each value, or bin of values, of `parameter`."""
    assert returns.parameters is not None
    finite_scores = pd.Series(np.where(np.isfinite(scores), scores, np.nan))
    return finite_scores.groupby(bin_parameter_values(returns.parameters[parameter]), observed=False).mean()
