"""Degradation, sensitivity, costs and the audit."""

import pandas as pd

from pbo_core.diagnostics.data.audit import (
    PBO_FINDING_CODES,
    AuditFinding,
    audit_data,
    audit_design,
    sort_findings_by_severity,
)
from pbo_core.diagnostics.data.unpooled_markets import detect_unpooled_markets
from pbo_core.diagnostics.robustness.costs import CostCurve, compute_cost_curve
from pbo_core.diagnostics.robustness.degradation import Degradation, Dominance, compute_degradation, compute_dominance
from pbo_core.diagnostics.robustness.sensitivity import WalkForwardFan, compute_sensitivity, compute_walk_forward_fan
from pbo_core.diagnostics.robustness.winners import BlockResults, build_winner_table, compute_block_results
lazy from pbo_core.study.analysis import Analysis


def evaluate_winners(analysis: Analysis) -> pd.DataFrame | None:
    return build_winner_table(analysis.require_cscv())


def evaluate_block_results(analysis: Analysis) -> BlockResults | None:
    return compute_block_results(analysis.require_cscv())


def evaluate_fall(analysis: Analysis) -> Degradation | None:
    return compute_degradation(analysis.require_cscv(), analysis.reference_returns)


def evaluate_dominance(analysis: Analysis) -> Dominance | None:
    return compute_dominance(analysis.require_cscv())


def evaluate_sensitivity(analysis: Analysis) -> pd.DataFrame | None:
    return compute_sensitivity(analysis.require_cscv())


def evaluate_fan(analysis: Analysis) -> WalkForwardFan | None:
    analysis.validate_not_nested("other walk-forward windows")
    return compute_walk_forward_fan(analysis.require_result(Analysis.walk_forward))


def evaluate_costs(analysis: Analysis) -> CostCurve | None:
    return compute_cost_curve(analysis.require_cscv(), analysis.basis)


def evaluate_data_audit(analysis: Analysis) -> tuple[AuditFinding, ...]:
    return sort_findings_by_severity((detect_unpooled_markets(analysis.returns), *audit_data(analysis.returns)))


def evaluate_audit(analysis: Analysis) -> tuple[AuditFinding, ...]:
    """Return the findings about the data and the design, serious ones first."""
    design_findings = audit_design(
        analysis.returns,
        shortest_block_rows=int(analysis.blocks.sizes.min()),
        label_horizon_bars=analysis.blocks.horizon,
        n_trials=analysis.n_trials if analysis.has_missing_trials else analysis.returns.candidate_count,
    )
    findings = sort_findings_by_severity(
        (analysis.stale_prices, analysis.missing_risk_free, *analysis.data_audit, *design_findings)
    )
    skipped_codes = PBO_FINDING_CODES if analysis.is_single_backtest else ()
    return tuple(finding for finding in findings if finding.code not in skipped_codes)
