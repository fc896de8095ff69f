"""The CSCV, CPCV and walk-forward designs, the pick and its basis."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pbo_core.diagnostics.basis import Basis, build_comparison_series
from pbo_core.diagnostics.decision.attribution import Attribution, compute_attribution
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.engine.design_builders import (
    resolve_label_horizon,
)
from pbo_core.engine.designs import Cpcv, Cscv, WalkForward, select_in_sample
from pbo_core.engine.nested import NestedCpcv, NestedWalkForward
from pbo_core.engine.refit import Refit
from pbo_core.engine.selection import Selection
from pbo_core.utils.arrays import FloatArray
lazy from pbo_core.study.analysis import Analysis


def evaluate_cscv_selection(analysis: Analysis) -> Cscv:
    """Return the CSCV winners, without an audit log entry. Its ranking settings may be stale: show `cscv` instead."""
    return Cscv.from_returns(analysis.returns, analysis.settings)


def evaluate_cscv(analysis: Analysis) -> Cscv | None:
    return replace(analysis.cscv_selection, settings=analysis.settings)


def evaluate_cpcv(analysis: Analysis) -> Cpcv | None:
    return (
        NestedCpcv.from_returns(analysis.returns, analysis.settings)
        if analysis.is_nested
        else analysis.require_result(Analysis.matrix_cpcv)
    )


def evaluate_matrix_cpcv(analysis: Analysis) -> Cpcv | None:
    """CPCV among the matrix's candidates. It differs from `cpcv` only after a nested search, where it leaks."""
    return Cpcv.from_returns(analysis.returns, analysis.settings)


def evaluate_walk_forward(analysis: Analysis) -> WalkForward | None:
    if analysis.is_nested:
        return NestedWalkForward.from_searches(analysis.returns, analysis.settings)
    return WalkForward.from_returns(analysis.returns, analysis.settings)


def evaluate_alternate_walk_forward(analysis: Analysis) -> WalkForward | None:
    """Return the walk-forward with `anchored` inverted."""
    analysis.validate_not_nested("other walk-forward windows")
    return WalkForward.from_returns(
        analysis.returns, analysis.settings.with_changes(anchored=not analysis.settings.anchored)
    )


def evaluate_refit(analysis: Analysis) -> Refit | None:
    """Return the CPCV curves and paths of models that `pbo.refit` fitted on each split."""
    return Refit.from_returns(analysis.returns, analysis.settings)


def evaluate_hindsight_selection(analysis: Analysis) -> Selection:
    """Return the full-history winner, which a plain backtest would report."""
    return select_in_sample(analysis.returns, analysis.settings)


def evaluate_walk_forward_hindsight_selection(analysis: Analysis) -> Selection | None:
    """Return the hindsight winner over the rows that walk-forward tests."""
    first_test_row = int(analysis.require_result(Analysis.walk_forward).windows.edges[0])
    return select_in_sample(analysis.returns, analysis.settings, first_test_row)


def evaluate_full_history_scores(analysis: Analysis) -> FloatArray:
    """Return every candidate's full-history score."""
    return np.asarray(analysis.hindsight_selection.compute_candidate_scores("test", np.array([0]))[0])


def evaluate_pick(analysis: Analysis) -> Pick:
    return analysis.select_pick(analysis.selection_rule)


def evaluate_basis(analysis: Analysis) -> Basis:
    return Basis.from_returns(analysis.returns, analysis.basis_name)


def evaluate_reference_returns(analysis: Analysis) -> pd.Series:
    """Return the benchmark or, without one, the equal-weight mix."""
    return build_comparison_series(analysis.returns)


def evaluate_attribution(analysis: Analysis) -> Attribution | None:
    """Return the selected strategy's alpha, betas and R squared against the benchmark and the factors."""
    return compute_attribution(
        analysis.pick.returns, analysis.returns, resolve_label_horizon(analysis.returns, analysis.settings)
    )
