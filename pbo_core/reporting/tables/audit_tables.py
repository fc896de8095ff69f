"""Tables of a study's declarations, audit log, rounds and fingerprints."""

from pbo_core.monitoring.check import find_stop_label
from pbo_core.reporting.tables.result_tables import DisplayTable, format_truncation_note
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.audit_history import describe_entry_gates, format_verdict_record
from pbo_core.reporting.text.formatting import (
    capitalize_first,
    format_number,
    format_percent,
)
from pbo_core.reporting.text.setting_labels import format_design
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Returns
from pbo_core.study.audit_log import AuditLogEntry
from pbo_core.study.spec import get_setting_title
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, truncate_middle
from pbo_core.utils.trial_labels import shorten_standalone_name
from pbo_core.version import __version__

UNDECLARED_TEXT = "not stated"
_DECLARATION_NAMES = ("hypothesis", "data_source", "code_version", "columns_are", "cost_assumptions", "notes")


def build_declarations_table(study: Study) -> DisplayTable:
    """Return a table of the author's declarations in full, except the title and the author, which head the report."""
    declarations = study.spec.declarations
    texts = {name: getattr(declarations, name) for name in _DECLARATION_NAMES}
    texts["columns_are"] = findings.COLUMN_TYPE_LABELS.get(texts["columns_are"], "")
    if (sweep := study.returns.sweep) and sweep.cost_bps is not None and not texts["cost_assumptions"].strip():
        texts["cost_assumptions"] = "only the cost in the strategy, under Costs below"
    titles = {name: get_setting_title(name) for name in texts} | {"columns_are": "Kind of candidates"}
    return DisplayTable.from_mapping({titles[name]: text.strip() or UNDECLARED_TEXT for name, text in texts.items()})


def _describe_entry_data(entry: AuditLogEntry) -> str:
    return f"{entry.data_description} [{entry.matrix_sha256[:8]}]"


def build_audit_log_table(study: Study) -> DisplayTable:
    """Return a table of every audit log entry, in full. The data is described only where it changes."""
    entries, declared_entry = study.ledger.entries, study.ledger.declared_entry
    current_index, terms = study.ledger.find_entry_index(study.design_key), SplitTerms.for_gates(study)
    rows: list[tuple[str, ...]] = []
    for index, entry in enumerate(entries):
        data_description = _describe_entry_data(entry)
        suffix = (" (declared)" if entry is declared_entry else "") + (" (this one)" if index == current_index else "")
        suffix += " (before the benchmark was named)" * entry.is_superseded
        verdicts = [
            f"{capitalize_first(format_verdict_record(record))}, with {format_count(record.n_trials, 'trial')}"
            for record in entry.verdicts
        ]
        rows.append(
            (
                str(index + 1),
                format_percent(entry.pbo),
                format_design(entry.design) + suffix,
                "The same"
                if rows and data_description == _describe_entry_data(entries[index - 1])
                else data_description,
                "\n".join([*verdicts, *map(terms.reword_label, describe_entry_gates(entry))]),
                entry.first_seen_at,
            )
        )
    header = ("#", "PBO", "Validation settings", "Data", "Verdicts and criteria", "Seen (UTC)")
    return DisplayTable(header, rows, "rrllll")


def build_rounds_table(study: Study, max_rows: int = 10) -> DisplayTable:
    """Return a table of the latest rounds, with each round's data, design count, PBO range and frozen decision."""
    audit_log, rows = study.ledger, []
    for round_number in range(1, audit_log.round_count + 1)[-max_rows:]:
        entries = [entry for entry in audit_log.entries if entry.round_number == round_number]
        pbos = sorted(entry.pbo for entry in entries if entry.pbo is not None)
        outcomes = []
        for study_id, frozen, live_results in audit_log.list_decisions():
            if frozen.round == round_number:
                stop_label = find_stop_label(frozen, live_results)
                outcomes.append(
                    ("In a copy: " if round_number == study.metadata.round_number and study_id != study.id else "")
                    + f"{shorten_standalone_name(frozen.name, 40)}, on {frozen.date[:10]}, with a forecast of "
                    + f"{format_number(frozen.sharpe)}{f'. Stopped at {stop_label}' if stop_label else ''}"
                )
        rows.append(
            (
                f"{round_number} (this one)" if round_number == study.metadata.round_number else str(round_number),
                truncate_middle(entries[-1].data_description, 120) if entries else "No new result was seen",
                f"{len(entries):,}",
                " to ".join(dict.fromkeys(map(format_percent, pbos[:1] + pbos[-1:]))),
                ". ".join(outcomes) or "Not frozen",
            )
        )
    return DisplayTable(
        header=("Round", "Data", "Settings tried", "PBO", "Frozen strategy"),
        rows=rows,
        column_alignments="llrrl",
        note=format_truncation_note(audit_log.round_count, max_rows, "round"),
    )


def build_fingerprints_table(study: Study) -> DisplayTable:
    """Return a table of the package version and the SHA-256 of the matrix, the settings and a sweep's prices."""
    rows = [
        ("Version", f"pbo-workbench {__version__}"),
        ("Matrix", study.returns.sha256),
        ("Settings", study.settings_sha256),
    ]
    if study.returns.sweep:
        rows.append(("Prices", study.returns.sweep.prices_sha256))
    return DisplayTable((), rows, "lc")


def build_candidate_fingerprints_table(returns: Returns, max_rows: int = 12) -> DisplayTable:
    note = format_truncation_note(returns.candidate_count, max_rows, "candidate")
    return DisplayTable(
        header=("Candidate", "SHA-256"),
        rows=[
            (returns.name_shortener(name, 32), digest)
            for name, digest in zip(returns.names[:max_rows], returns.candidate_sha256, strict=False)
        ],
        column_alignments="lc",
        note=note and f"{note} The study file has all of them.",
    )
