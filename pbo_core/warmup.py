"""Small studies that compile the kernels into numba's cache. `python -m pbo_core.warmup` runs them all."""

import gc

import numpy as np

from pbo_core.config.settings import OBJECTIVES
from pbo_core.engine import kernels
from pbo_core.engine.curves import get_curve_metric_names
from pbo_core.engine.median_screen import MIN_SCREENED_CANDIDATES
from pbo_core.engine.objectives import build_scorer
from pbo_core.engine.splits import build_contiguous_splits
from pbo_core.engine.winner_selection import select_by_summaries
lazy from pbo_core import api

_MATRIX = np.random.default_rng(0).normal(0, 0.01, (128, MIN_SCREENED_CANDIDATES))
_STRATEGY = """
strategy:
  name: Warm-up
  indicators: [{id: average, kind: SMA, period: {sweep: [2, 3, 4]}}]
  rules: {entry: {type: above, left: close, right: average}, exit: {type: below, left: close, right: average}}
"""


def compile_selection_kernels() -> None:
    """Compile or load the two kernels that select and rank winners by Sharpe ratio, and no others."""
    layout = build_contiguous_splits(np.array([[0, 1]]), np.array([[1, 2]]))
    select_by_summaries(kernels.SHARPE, np.ones((2, 2, 2)), layout, 0.0, np.arange(2))


def compile_verdict_kernels() -> None:
    """Compile or load the kernels of a verdict with default settings."""
    # A starting dashboard compiles the selection kernels first, and the drawdown's scorer last. With this order,
    # the two processes share the work of the first charts.
    returns = api.sweep(_STRATEGY, 100 + _MATRIX[:, 0])
    for metric in sorted(get_curve_metric_names(returns), reverse=True):
        build_scorer(returns, metric).compute_full_history_scores()
    study = api.run(_MATRIX, noise_draws=19)
    _ = study.noise, study.superiority, study.verdict


def compile_study_kernels() -> None:
    """Compile or load the kernels of a whole study with default settings."""
    api.run(_MATRIX, noise_draws=19).to_dict(decide=True)


def compile_objective_kernels() -> None:
    """Compile or load the kernels that select winners under each objective."""
    for objective in OBJECTIVES:
        api.cscv(_MATRIX, 2, objective=objective, benchmark="c001")


STAGE_COMPILERS = {
    "verdict": compile_verdict_kernels,
    "study": compile_study_kernels,
    "objectives": compile_objective_kernels,
}
"""The stages after the first charts, in order. As a script, this module prints one line after each."""

if __name__ == "__main__":
    gc.disable()  # The compiler creates many long-lived objects, and this process is short.
    for stage, compile_kernels in STAGE_COMPILERS.items():
        compile_kernels()
        print(f"Compiled: {stage}", flush=True)
