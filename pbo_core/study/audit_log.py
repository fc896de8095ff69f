"""The audit log: every design whose result was seen, since interactive controls invite tuning the test itself."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from threading import RLock
from typing import Any, Self

from pbo_core.diagnostics.decision.verdict import ProfitVerdict, SelectionVerdict, Verdict
from pbo_core.errors import InputError
from pbo_core.monitoring.check import find_stop_label
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.monitoring.live_results import LiveResults

DesignKey = tuple[str, str]
"""The fingerprints of a matrix and of a design."""
MAX_STUDY_NAME_LENGTH = 200
_LOCK = RLock()


def get_utc_timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M")


def generate_id() -> str:
    return secrets.token_hex(6)


def make_round_key(round_number: int) -> str:
    """Return the key, in place of a study id, of a decision that release 0.2 stored by round."""
    return f"round {round_number}"


@dataclass(frozen=True)
class StudyMetadata:
    name: str = "study"
    id: str = field(default_factory=generate_id)
    round_number: int = 1
    trial_count: int = 0
    """The number of trials in all rounds up to this one, or 0 in a first round."""
    default_name: str = ""
    """The name that was derived from the data. If `name` differs, the user chose it, and a new round inherits it."""
    parent_id: str | None = None
    """The study that this one is a round of."""

    def with_name(self, name: str | None) -> StudyMetadata:
        """Return a copy called `name`, or this metadata if `name` is None."""
        if name is None:
            return self
        if not (isinstance(name, str) and 0 < len(name.strip()) <= MAX_STUDY_NAME_LENGTH):
            raise InputError(f"`name` is {name!r:.60}; expected text of 1 to {MAX_STUDY_NAME_LENGTH} characters.")
        return replace(self, name=name.strip())


@dataclass(frozen=True)
class GateRecord:
    """The outcome of one gate under one limit."""

    name: str
    method: str
    min: float | None
    max: float | None
    value: float | None
    passed: bool


@dataclass(frozen=True)
class VerdictRecord:
    """A verdict that was seen. One design can have several, since its key ignores `n_trials` and the declarations."""

    selection: SelectionVerdict | None
    """None for one backtest."""
    profit: ProfitVerdict
    n_trials: int

    @classmethod
    def from_verdict(cls, verdict: Verdict, n_trials: int) -> Self:
        has_selection = verdict.selection_reason != "single_candidate"
        return cls(verdict.selection if has_selection else None, verdict.profit, n_trials)


@dataclass(frozen=True)
class AuditLogEntry:
    """One design on one matrix, whose result was seen."""

    matrix_sha256: str
    design_sha256: str
    data_description: str
    """The matrix's summary, and the read options that produced it."""
    design: dict[str, Any]
    """The effective settings that differ from the defaults."""
    pbo: float | None
    """None for one backtest."""
    first_seen_at: str
    """The UTC time of the first access."""
    gates: tuple[str, ...] = ()
    """Every gate that was evaluated on this design."""
    sensitivity_range: tuple[float, float] | None = None
    """The minimum and maximum PBO of the sensitivity grid."""
    last_date: str | None = None
    """The last date of the matrix."""
    round_number: int = 1
    is_superseded: bool = False
    """Whether this was the declared design before its benchmark was named. It does not count as another design."""
    gate_records: tuple[GateRecord, ...] = ()
    """The outcomes of `gates`. Release 0.2 stored none."""
    verdicts: tuple[VerdictRecord, ...] = ()

    @property
    def design_key(self) -> DesignKey:
        return self.matrix_sha256, self.design_sha256

    def merge_with(self, other: AuditLogEntry) -> AuditLogEntry:
        """Return this entry with the gates, the verdicts and the PBO range of both."""
        pbos = [*(self.sensitivity_range or ()), *(other.sensitivity_range or ())]
        return replace(
            self,
            gates=tuple(dict.fromkeys((*self.gates, *other.gates))),
            gate_records=tuple(dict.fromkeys((*self.gate_records, *other.gate_records))),
            verdicts=tuple(dict.fromkeys((*self.verdicts, *other.verdicts))),
            sensitivity_range=(min(pbos), max(pbos)) if pbos else None,
            is_superseded=self.is_superseded or other.is_superseded,
        )


@dataclass
class AuditLog:
    """The append-only log that every variant, round and copy of a study shares."""

    id: str = field(default_factory=generate_id)
    entries: tuple[AuditLogEntry, ...] = ()
    declared_design: dict[str, Any] | None = None
    result_count_at_declaration: int = 0
    declared_key: DesignKey | None = None
    """The declared design on the matrix it was declared for or, if there was none yet, on the first one."""
    revisions: tuple[str, ...] = ()
    """Descriptions of results that changed after they were seen, as when a round reuses a name for other values."""
    round_count: int = 1
    trial_fingerprints: tuple[str, ...] = ()
    """A short fingerprint of each distinct candidate of every round. Empty until there is a second round."""
    fingerprint_window: tuple[str, str] | None = None
    """The first and last row that those fingerprints cover: the later half of the first round."""
    frozen_decisions: dict[str, FrozenDecision] = field(default_factory=dict)
    """By study id. This mapping and the next are replaced and never mutated, so a shallow copy is a snapshot."""
    live_results: dict[str, LiveResults] = field(default_factory=dict)
    last_loaded_date: str = ""
    """The latest date in any matrix that has been loaded, whether or not a result was seen."""

    def find_entry_index(self, key: DesignKey | None) -> int | None:
        return next((index for index, entry in enumerate(self.entries) if entry.design_key == key), None)

    def list_design_keys(self, current_key: DesignKey) -> list[DesignKey]:
        """Return the designs that count as tried, oldest first. They always include `current_key`."""
        keys = (entry.design_key for entry in self.entries if not entry.is_superseded)
        return list(dict.fromkeys((*keys, current_key)))

    @property
    def declared_entry(self) -> AuditLogEntry | None:
        index = self.find_entry_index(self.declared_key)
        return None if index is None else self.entries[index]

    def record_entry(self, entry: AuditLogEntry, is_declared: bool = False) -> None:
        """Append `entry`, or merge it into the existing entry of the same design."""
        with _LOCK:
            index = self.find_entry_index(entry.design_key)
            if index is None:
                self.entries = (*self.entries, entry)
            elif (merged_entry := self.entries[index].merge_with(entry)) != self.entries[index]:
                self.entries = (*self.entries[:index], merged_entry, *self.entries[index + 1 :])
            if is_declared:
                self.declared_key = self.declared_key or entry.design_key

    def declare_design(self, design: dict[str, Any], key: DesignKey | None = None) -> None:
        """Record the first declaration and ignore later ones, since a movable declaration would prove nothing."""
        with _LOCK:
            if self.declared_design is None:
                self.declared_design, self.result_count_at_declaration = design, len(self.entries)
                self.declared_key = None if self.find_entry_index(key) is None else key

    def move_declaration(self, key: DesignKey) -> None:
        """Supersede the declared entry by `key`, the same design on the corrected matrix. It can happen only once."""
        with _LOCK:
            entry = self.declared_entry
            if entry and self.find_entry_index(key) is None and not any(other.is_superseded for other in self.entries):
                self.record_entry(replace(entry, is_superseded=True))
                self.declared_key = key

    def get_frozen_decision(self, study_id: str) -> FrozenDecision | None:
        return self.frozen_decisions.get(study_id)

    def get_live_results(self, study_id: str, round_number: int) -> LiveResults:
        return self.live_results.get(study_id) or LiveResults(round_number)

    def list_decisions(self) -> list[tuple[str, FrozenDecision, LiveResults]]:
        """Return the id, decision and live results of each frozen study that shares this log, oldest first."""
        decisions = self.frozen_decisions
        assigned = [decision for key, decision in decisions.items() if key != make_round_key(decision.round)]
        return [
            (key, decision, self.get_live_results(key, decision.round))
            for key, decision in sorted(decisions.items(), key=lambda item: item[1].date)
            if key != make_round_key(decision.round) or decision not in assigned
        ]

    def record_frozen_decision(self, study_id: str, decision: FrozenDecision) -> None:
        """Record `decision`, unless the study already has one."""
        with _LOCK:
            if study_id not in self.frozen_decisions:
                self.frozen_decisions = self.frozen_decisions | {study_id: decision}

    def record_live_results(self, study_id: str, live_results: LiveResults) -> None:
        with _LOCK:
            stored_results = self.live_results.get(study_id, live_results)
            merged = self._merge_live_results(self.get_frozen_decision(study_id), stored_results, live_results)
            self.live_results = self.live_results | {study_id: merged}

    def copy_decision(self, source_id: str, target_id: str) -> None:
        """Record the decision and live results of `source_id`, if it has any, for `target_id` too."""
        with _LOCK:
            if decision := self.frozen_decisions.get(source_id):
                self.record_frozen_decision(target_id, decision)
            if live_results := self.live_results.get(source_id):
                self.record_live_results(target_id, live_results)

    def remove_decision(self, study_id: str) -> None:
        """Remove a study's decision and live results from this copy of the log, before another copy's replace them."""
        with _LOCK:
            self.frozen_decisions = {key: value for key, value in self.frozen_decisions.items() if key != study_id}
            self.live_results = {key: value for key, value in self.live_results.items() if key != study_id}

    def _merge_live_results(
        self, decision: FrozenDecision | None, first: LiveResults, second: LiveResults
    ) -> LiveResults:
        """Merge two copies so that only explicit clearing removes a stop, and record a revision if they conflict."""
        merged = first.merge_with(second)
        for copy in (first, second):
            if decision and (stop_label := find_stop_label(decision, copy)) and not find_stop_label(decision, merged):
                outcome = "were cleared"
                if copy.updated_at > merged.cleared_at:
                    merged = merged.with_frame(copy.combine_frames(merged))
                    outcome = "stand, though another copy kept others"
                self.add_revision(f"Live results that touched the stop line at {stop_label} {outcome}.")
        return merged

    def add_revision(self, *descriptions: str) -> None:
        with _LOCK:
            self.revisions = tuple(dict.fromkeys((*self.revisions, *descriptions)))

    def merge_from(self, other: AuditLog) -> None:
        """Add everything that `other`, a copy of this log, has recorded."""
        with _LOCK:
            entries_by_key = {entry.design_key: entry for entry in self.entries}
            for entry in other.entries:
                entries_by_key[entry.design_key] = entries_by_key.get(entry.design_key, entry).merge_with(entry)
            self.entries = tuple(sorted(entries_by_key.values(), key=lambda entry: entry.first_seen_at))
            if self.declared_design is None:
                self.declared_design, self.result_count_at_declaration = (
                    other.declared_design,
                    other.result_count_at_declaration,
                )
            if self.declared_design == other.declared_design:
                is_outdated = self.declared_key is None or (self.declared_entry and self.declared_entry.is_superseded)
                self.declared_key = (is_outdated and other.declared_key) or self.declared_key
            elif other.declared_design is not None:
                self.add_revision("Another copy of this study declared different validation settings.")
            conflicting_ids = set()
            for study_id, decision in other.frozen_decisions.items():
                self.record_frozen_decision(study_id, decision)
                if decision != self.frozen_decisions[study_id]:
                    conflicting_ids.add(study_id)
                    self.add_revision(f"Another copy of this study was frozen otherwise, on {decision.date}.")
            for study_id, live_results in other.live_results.items():
                if study_id not in conflicting_ids:  # Those results are another pick's.
                    self.record_live_results(study_id, live_results)
            self.last_loaded_date = max(self.last_loaded_date, other.last_loaded_date)
            self.fingerprint_window = self.fingerprint_window or other.fingerprint_window
            self.round_count = max(self.round_count, other.round_count)
            self.trial_fingerprints = tuple(dict.fromkeys((*self.trial_fingerprints, *other.trial_fingerprints)))
            self.add_revision(*other.revisions)
