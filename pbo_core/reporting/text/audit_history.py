"""Sentences on what the audit log holds besides the current result: failed limits and different verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from pbo_core.reporting.text.formatting import format_number, format_p_value, format_percent
from pbo_core.reporting.text.setting_labels import format_design
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.audit_log import AuditLogEntry, GateRecord, VerdictRecord
from pbo_core.study.gates import GATES, GateLimit, GateUnit
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count

HISTORY_HEADING = "Other results in the audit log."
_DEFAULT_FORMATS: dict[GateUnit, tuple[Callable[[float | None], str], int]] = {
    "share": (format_percent, 3),
    "growth": (format_percent, 3),
    "p_value": (format_p_value, 3),
    "sharpe": (format_number, 2),
}
"""By gate unit: the formatter, and the number of decimals of the stored value that it shows."""


def format_gate_value(name: str, value: float | None, limit: GateLimit) -> str:
    """Return `value` of the gate `name`, with enough decimals to show on which side of `limit` it lies."""
    gate = GATES[name]
    format_value, default_decimals = _DEFAULT_FORMATS[gate.unit]
    if value is None or (decimals := limit.count_decimals(value, default_decimals)) == default_decimals:
        return format_value(value)
    text = f"{value:.{decimals - 2}%}" if gate.display_scale == 100 else f"{value:.{decimals}f}"
    return text.replace("-", "−")


def _get_limit(record: GateRecord) -> GateLimit:
    return GateLimit(min=record.min, max=record.max)


def _format_record_value(record: GateRecord) -> str:
    return format_gate_value(record.name, record.value, _get_limit(record))


def _describe_gate(record: GateRecord) -> str:
    return GATES[record.name].describe(_get_limit(record), record.method)


def _list_unrecorded_gates(entry: AuditLogEntry) -> list[str]:
    """Return the gates of `entry` that have no outcome, because release 0.2 stored none."""
    recorded = set(map(_describe_gate, entry.gate_records))
    return [description for description in entry.gates if description not in recorded]


def describe_entry_gates(entry: AuditLogEntry) -> list[str]:
    """Return each gate that was evaluated on `entry`, with its outcome and value."""
    return [
        *_list_unrecorded_gates(entry),
        *(
            f"{_describe_gate(record)}: {'passed' if record.passed else 'failed'} ({_format_record_value(record)})"
            for record in entry.gate_records
        ),
    ]


def format_verdict_record(record: VerdictRecord) -> str:
    selection_clause = f"selection {record.selection}, " if record.selection else ""
    profit_clause = "profit unproven" if record.profit == "unproven" else record.profit
    return f"{selection_clause}{profit_clause}"


def _describe_failed_limit(records: list[GateRecord]) -> str:
    """Return the limit that all of `records` share, and the range of their values."""
    limit = _get_limit(records[0])
    limit_text = f"“{GATES[records[0].name].format_limit(limit)}”"
    measured = sorted((record for record in records if record.value is not None), key=lambda record: record.value or 0)
    if not measured:
        return f"{limit_text} with no value"
    value_text = " to ".join(dict.fromkeys(map(_format_record_value, (measured[0], measured[-1]))))
    is_inconclusive = not any(limit.describe_violation(record.value or 0) for record in measured)
    return f"{limit_text} at {value_text}{' (inconclusive)' * is_inconclusive}"


def _describe_current_gate(study: Study, name: str, label: str) -> str:
    if (limit := study.spec.require.get(name)) is None:
        return "That criterion is no longer set."
    gate = GATES[name]
    current_label = gate.get_label(study.spec.evaluation.method)
    subject = "The limit is now" if current_label == label else f"The criterion is now {current_label},"
    value = next(result.value for result in study.gates if result.name == name)
    return f"{subject} “{gate.format_limit(limit)}”, and the value is {format_gate_value(name, value, limit)}."


def _iterate_failed_limits(study: Study) -> Iterator[str]:
    """Yield a sentence for each gate that failed under a limit which does not fail in `study`."""
    method, limits = study.spec.evaluation.method, study.spec.require
    failing = {GATES[result.name].describe(limits[result.name], method) for result in study.gates if not result.passed}
    failures: dict[tuple[str, str], dict[str, list[GateRecord]]] = defaultdict(lambda: defaultdict(list))
    for entry in study.ledger.entries:
        for record in entry.gate_records:
            if not record.passed and (description := _describe_gate(record)) not in failing:
                failures[record.name, GATES[record.name].get_label(record.method)][description].append(record)
    for (name, label), records_by_limit in failures.items():
        limits_text = ", and ".join(map(_describe_failed_limit, records_by_limit.values()))
        yield f"{label} failed the limit {limits_text}. {_describe_current_gate(study, name, label)}"
    current = {GATES[name].describe(limit, method) for name, limit in limits.items()}
    unrecorded = (description for entry in study.ledger.entries for description in _list_unrecorded_gates(entry))
    if descriptions := [description for description in dict.fromkeys(unrecorded) if description not in current]:
        yield f"An earlier release stored these criteria without their outcomes: {'; '.join(descriptions)}."


def _describe_difference(study: Study, entry: AuditLogEntry, record: VerdictRecord) -> str:
    """Return what distinguishes the run that gave `record` from `study`."""
    clauses = []
    if entry.round_number != study.metadata.round_number:
        clauses.append(f"round {entry.round_number}")
    elif entry.matrix_sha256 != study.returns.sha256:
        clauses.append("other data")
    design = dict.fromkeys(study.explicit_design, "default") | entry.design
    if changes := {name: value for name, value in design.items() if value != study.explicit_design.get(name)}:
        clauses.append(format_design(changes))
    if record.n_trials != study.analysis.n_trials:
        clauses.append(format_count(record.n_trials, "trial"))
    return ", ".join(clauses) or "other declarations or read options"


def _iterate_other_verdicts(study: Study) -> Iterator[str]:
    """Yield a sentence for each recorded verdict that differs from that of `study`."""
    current, differences = format_verdict_record(VerdictRecord.from_verdict(study.verdict, 0)), defaultdict(list)
    for entry in study.ledger.entries:
        for record in () if entry.is_superseded else entry.verdicts:
            if (verdict_text := format_verdict_record(record)) != current:
                differences[verdict_text].append(_describe_difference(study, entry, record))
    for verdict_text, descriptions in differences.items():
        yield (
            f"{format_count(len(descriptions), 'other run')} gave the verdict “{verdict_text}” "
            f"({'; '.join(dict.fromkeys(descriptions))})."
        )


def describe_other_results(study: Study) -> list[str]:
    """Return a sentence for each limit that failed but does not now, and for each different verdict."""
    return [
        *map(SplitTerms.for_gates(study).reword_label, _iterate_failed_limits(study)),
        *_iterate_other_verdicts(study),
    ]
