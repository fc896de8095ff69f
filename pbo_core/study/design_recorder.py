"""The identity of a design, and its entry in the audit log."""

import hashlib
import json
from typing import Any

from pbo_core.config.settings import ReadOptions, Settings
from pbo_core.diagnostics.decision.verdict import Verdict
from pbo_core.engine.nested import NestedCpcv
from pbo_core.errors import InputError
from pbo_core.returns import Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.audit_log import AuditLog, AuditLogEntry, DesignKey, GateRecord, VerdictRecord, get_utc_timestamp
from pbo_core.study.cache import CachedResult
from pbo_core.study.gates import GATES, GateLimit, GateResult, ValidationMethod
from pbo_core.study.spec import get_setting_title
from pbo_core.utils.text import format_list

_ALWAYS_HASHED_SETTINGS = frozenset(
    {
        *("objective", "basis", "rule", "top_n", "selection_tie", "rank_tie", "median_rule", "n_trials", "seed"),
        *("n_blocks", "n_groups", "k_test", "label_horizon_bars", "embargo_pct", "cscv_embargo_pct", "remainder"),
        *("align", "train_bars", "test_bars", "anchored", "noise_draws", "sensitivity_blocks"),
    }
)
"""Never extend this. Any other setting is hashed only if it differs from its default, so stored keys stay valid."""


def hash_settings(returns: Returns, settings: dict[str, Any]) -> str:
    """Return the SHA-256 of `settings` and of every input in `returns` other than the matrix."""
    settings = {
        name: value
        for name, value in settings.items()
        if name in _ALWAYS_HASHED_SETTINGS or value != Settings.model_fields[name].default
    }
    scale = [float(returns.periods_per_year), returns.capital and float(returns.capital)]
    digest = hashlib.sha256(json.dumps([settings, scale, dict(returns.is_cash)], sort_keys=True).encode())
    for series in (returns.benchmark, returns.risk_free):
        digest.update(b"|" if series is None else b"|" + series.to_numpy(float).tobytes())
    if returns.factors is not None:
        digest.update(json.dumps(list(returns.factors)).encode() + returns.factors.to_numpy(float).tobytes())
    return digest.hexdigest()


def has_same_data(first: Returns, second: Returns) -> bool:
    """Return whether both have the same matrix, benchmark, factors, risk-free rate, frequency and capital."""
    return (first.sha256, hash_settings(first, {})) == (second.sha256, hash_settings(second, {}))


def compute_design_key(analysis: Analysis) -> DesignKey:
    return analysis.returns.sha256, hash_settings(analysis.returns, analysis.effective_design)


def _resolve_design(returns: Returns, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the effective design under `settings`, or an empty one if they do not fit `returns`."""
    try:
        return Analysis(returns, Settings.from_dict(settings)).effective_design
    except InputError:
        return {}


def find_explicit_design(analysis: Analysis) -> dict[str, Any]:
    """Return the design settings that the user set, except those equal to both the declared and resolved default."""
    default_design = _resolve_design(analysis.returns, {})
    return {
        name: value
        for name, value in analysis.effective_design.items()
        if name in analysis.settings.explicit_values
        and not value == default_design.get(name) == Settings.model_fields[name].default
    }


def describe_data(returns: Returns, read_options: ReadOptions) -> str:
    options = read_options.model_dump(mode="json", exclude_defaults=True, exclude={"kind"})
    descriptions = (
        f"{get_setting_title(name)}: {format_list(value) if isinstance(value, list) else value}"
        for name, value in options.items()
    )
    return "; ".join([returns.summary, *descriptions])


def _compute_verdict_pbo(analysis: Analysis) -> float | None:
    """Return the PBO of `analysis.pbo_ranking` without accessing it, since an access records the design."""
    returns, settings = analysis.returns, analysis.settings
    if analysis.is_single_backtest:
        return None
    if analysis.is_nested:
        return NestedCpcv.from_returns(returns, settings).pbo
    return analysis.cscv_selection.outcomes.compute_pbo(
        returns.candidate_count, settings.rank_tie, settings.median_rule
    )


def record_lowered_trial_count(audit_log: AuditLog, old: Analysis, new: Analysis) -> None:
    """Add a revision if `n_trials` changed to less than a count under which a result on this matrix was seen."""
    if new.settings.n_trials == old.settings.n_trials or new.needs_trial_count:
        return
    entries = [entry for entry in audit_log.entries if entry.matrix_sha256 == new.returns.sha256]
    seen_count = max([old.n_trials, *(record.n_trials for entry in entries for record in entry.verdicts)])
    if entries and new.n_trials < seen_count:
        audit_log.add_revision(
            f"The number of trials was lowered from {seen_count:,} to {new.n_trials:,} after a result was seen."
        )


class DesignRecorder:
    """The writer of one study's design to the audit log.

    The analysis is an argument and not an attribute. A reference cycle would delay freeing the matrix.
    """

    def __init__(self, audit_log: AuditLog, read_options: ReadOptions, round_number: int) -> None:
        self._audit_log, self._read_options, self._round_number = audit_log, read_options, round_number
        self._is_design_recorded = self._is_sensitivity_recorded = self._is_verdict_recorded = False

    def record_access(self, analysis: Analysis, result: CachedResult[Any]) -> None:
        """Record the design on the first access to an out-of-sample result, and the range of the sensitivity grid."""
        if result is Analysis.sensitivity and not (self._is_sensitivity_recorded or analysis.is_single_backtest):
            self._is_sensitivity_recorded = True
            pbos = analysis.require_result(Analysis.sensitivity)["pbo"]
            self._record_design(analysis, sensitivity_range=(float(pbos.min()), float(pbos.max())))
        elif not (self._is_design_recorded or self._is_sensitivity_recorded):
            self._record_design(analysis)

    def record_gates(self, analysis: Analysis, results: tuple[GateResult, ...], method: ValidationMethod) -> None:
        self._record_design(
            analysis,
            gates=tuple(
                GATES[result.name].describe(GateLimit(min=result.min, max=result.max), method) for result in results
            ),
            gate_records=tuple(
                GateRecord(result.name, method, result.min, result.max, result.value, result.passed)
                for result in results
            ),
        )

    def record_verdict(self, analysis: Analysis, verdict: Verdict) -> None:
        """Record `verdict` once. One backtest has no answer to record until `n_trials` is stated."""
        if not (self._is_verdict_recorded or analysis.needs_trial_count):
            self._record_design(analysis, verdicts=(VerdictRecord.from_verdict(verdict, analysis.n_trials),))
            self._is_verdict_recorded = True

    def _record_design(self, analysis: Analysis, **entry_fields: Any) -> None:
        returns, design = analysis.returns, find_explicit_design(analysis)
        entry = AuditLogEntry(
            *compute_design_key(analysis),
            data_description=describe_data(returns, self._read_options),
            design=design,
            pbo=_compute_verdict_pbo(analysis),
            first_seen_at=get_utc_timestamp(),
            last_date=returns.get_row_label(-1) if returns.is_dated else None,
            round_number=self._round_number,
            **entry_fields,
        )
        unmatched_declaration = self._audit_log.declared_design if self._audit_log.declared_key is None else None
        is_declared = unmatched_declaration is not None and (
            unmatched_declaration == design
            or _resolve_design(returns, unmatched_declaration) == analysis.effective_design
        )
        self._audit_log.record_entry(entry, is_declared)
        self._is_design_recorded = True
