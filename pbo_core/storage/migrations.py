"""Migration of study files from formats 1 and 2 to the current format."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pbo_core.config.settings import Settings
from pbo_core.errors import InputError
from pbo_core.study.analysis import NON_DESIGN_SETTINGS
from pbo_core.study.audit_log import AuditLog, StudyMetadata, make_round_key
from pbo_core.study.study import Study

_FORMAT_1_NOTE_CODES = {
    "The list has columns of costs, which were not subtracted.": "gross_profit",
    "The rows have no dates, so 252 a year are assumed.": "no_dates",
}


def migrate_returns_metadata(
    document: dict[str, Any], candidate_names: tuple[str, ...], format_version: int
) -> dict[str, Any]:
    """Return `data.json` in the current format.

    Format 1 has one holding period for all candidates, and no note codes. Format 2 implies the provenance by them.
    """
    if format_version == 1:
        holding_bars = document["holding_bars"]
        document = document | {
            "holding": dict.fromkeys(candidate_names, holding_bars) if holding_bars else {},
            "is_cash": {},
            "note_codes": _FORMAT_1_NOTE_CODES,
        }
    if format_version > 2:
        return document
    codes = document["note_codes"].values()
    provenance = {
        "is_refit": "refit" in codes,
        "fitted_with": document.get("fitted_with", {}),
        "has_starting_level": "starting_level" in codes,
        "is_holdout_empty": "nothing_held_back" in codes,
    }
    return document | {"provenance": provenance}


def assign_round_decision(audit_log: AuditLog, metadata: StudyMetadata) -> None:
    """Give a study from release 0.2 its round's decision, which that release showed in every copy of the round."""
    audit_log.copy_decision(make_round_key(metadata.round_number), metadata.id)


def migrate_audit_log(document: dict[str, Any]) -> dict[str, Any]:
    """Return `ledger.json` in the current format.

    Format 1 has no id. The id is derived from the first entry, so that all copies of one audit log get the same id.
    """
    entries = [entry | {"design_sha256": entry["settings_sha256"]} for entry in document["entries"]]
    id_source = [entries[0][key] for key in ("matrix_sha256", "design_sha256", "seen")] if entries else document
    migrated = document | {"id": hashlib.sha256(repr(id_source).encode()).hexdigest()[:12], "entries": entries}
    if document["declared"] is None:
        return migrated
    design, prior_count = _extract_design(document["declared"]), document["seen_before_declaring"]
    # Format 1 does not identify the declared entry. Use the last match before the declaration, else the first after.
    matching_keys = (
        (entry["matrix_sha256"], entry["design_sha256"])
        for entry in (*reversed(entries[:prior_count]), *entries[prior_count:])
        if _extract_design(entry["design"]) == design
    )
    return migrated | {"declared": design, "declared_key": next(matching_keys, None)}


def _extract_design(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in NON_DESIGN_SETTINGS}


def migrate_results_and_design_keys(study: Study, results: dict[str, Any]) -> None:
    """Update the keys of `results` and the design keys in the audit log of `study`, in place.

    Entries for this study's data get current design keys, so that running a design again does not count it twice.
    """
    if "benchmark" in results.get("slippage", ()):
        results["slippage"]["compared_with"] = results["slippage"].pop("benchmark")
    audit_log = study.ledger
    study_index = audit_log.find_entry_index((study.returns.sha256, results.get("settings", {}).get("sha256")))
    if study_index is None:
        return
    study_entry, entries, used_keys = audit_log.entries[study_index], list(audit_log.entries), {study.design_key}
    for index, entry in enumerate(entries):
        key = study.design_key if index == study_index else None
        if not key and (entry.matrix_sha256, entry.data_description) == (
            study_entry.matrix_sha256,
            study_entry.data_description,
        ):
            with suppress(InputError):
                key = study.with_spec(replace(study.spec, settings=Settings.from_dict(entry.design))).design_key
        if key and (index == study_index or key not in used_keys):
            used_keys.add(key)
            entries[index] = replace(entry, design_sha256=key[1])
            audit_log.declared_key = key if audit_log.declared_key == entry.design_key else audit_log.declared_key
    audit_log.entries = tuple(entries)
