"""The schemas of the JSON documents in study files and library directories.

The field names and their order are the file format. Each conversion names every field explicitly, so that renaming a
field of a domain class is a type error here and cannot change a file. Defaults apply to fields that older files lack.
"""

import datetime as dt
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError, model_validator

from pbo_core.config.settings import MAX_GROUPS, BasisName, RuleName, ValueKind
from pbo_core.diagnostics.decision.verdict import ProfitVerdict, SelectionVerdict
from pbo_core.monitoring.frozen_decision import FrozenDecision, StopLineParameters
from pbo_core.monitoring.live_results import LiveResults, RowSource
from pbo_core.returns import Provenance, Returns, SweepProvenance, Unit
from pbo_core.study.audit_log import (
    MAX_STUDY_NAME_LENGTH,
    AuditLog,
    AuditLogEntry,
    GateRecord,
    StudyMetadata,
    VerdictRecord,
    make_round_key,
)
from pbo_core.study.gates import ValidationMethod, parse_gate_limit
from pbo_core.study.serialization import to_json_value

type _Array[T] = Annotated[tuple[T, ...], FailFast()]
"""A JSON array whose validation stops at the first invalid item, so that a damaged file cannot exhaust memory."""
type _PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
type _RowCount = Annotated[int, Field(ge=0, lt=2**40)]


def describe_read_error(error: Exception) -> str:
    """Return a one-line cause for an error message. For a schema violation, name the first invalid field."""
    cause = str(error).strip("\"'")
    if isinstance(error, ValidationError):
        detail = error.errors()[0]
        cause = f"{'.'.join(map(str, detail['loc'])) or 'document'} is {detail['input']!r:.40}: {detail['msg']}"
    return cause.splitlines()[0][:200] if cause else "unexpected end of file"


class Schema(BaseModel):
    """The base class of stored documents. Unknown fields are ignored."""

    # As strings, NaN and infinity are valid JSON, and two serializations of one NaN compare equal.
    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)


class VersionedSchema(Schema):
    """The field that every format version has."""

    format: int


class ArchiveFormatSchema(VersionedSchema):
    """A study file's `format.json`: the versions of the format, the package and its dependencies."""

    version: str
    libraries: dict[str, str] = Field(default_factory=dict)


class StudyMetadataSchema(Schema):
    """A study file's `identity.json`, and a manifest's `identity`."""

    name: Annotated[str, Field(max_length=MAX_STUDY_NAME_LENGTH)]
    id: str
    round: Annotated[int, Field(ge=1)]
    trials: Annotated[int, Field(ge=0, le=10**12)]
    default_name: str = ""
    parent: str | None = None

    @classmethod
    def from_domain(cls, metadata: StudyMetadata) -> Self:
        return cls(
            name=metadata.name,
            id=metadata.id,
            round=metadata.round_number,
            trials=metadata.trial_count,
            default_name=metadata.default_name,
            parent=metadata.parent_id,
        )

    def to_domain(self) -> StudyMetadata:
        return StudyMetadata(
            name=self.name,
            id=self.id,
            round_number=self.round,
            trial_count=self.trials,
            default_name=self.default_name,
            parent_id=self.parent,
        )


class SweepProvenanceSchema(Schema):
    text: str
    prices_sha256: str
    cost_bps: float | None

    @classmethod
    def from_domain(cls, sweep: SweepProvenance) -> Self:
        return cls(text=sweep.text, prices_sha256=sweep.prices_sha256, cost_bps=sweep.cost_bps)

    def to_domain(self) -> SweepProvenance:
        return SweepProvenance(text=self.text, prices_sha256=self.prices_sha256, cost_bps=self.cost_bps)


class ProvenanceSchema(Schema):
    is_refit: bool = False
    fitted_with: dict[str, int | bool | str] = Field(default_factory=dict)
    has_starting_level: bool = False
    end: dt.date | None = None
    is_holdout_empty: bool = False
    optimizer: str | None = None

    @classmethod
    def from_domain(cls, provenance: Provenance) -> Self:
        return cls(
            is_refit=provenance.is_refit,
            # Without this conversion, the union would coerce a NumPy boolean to an integer.
            fitted_with=to_json_value(provenance.fit_settings),
            has_starting_level=provenance.has_starting_level,
            end=provenance.end,
            is_holdout_empty=provenance.is_holdout_empty,
            optimizer=provenance.optimizer,
        )

    def to_domain(self) -> Provenance:
        return Provenance(
            is_refit=self.is_refit,
            fit_settings=self.fitted_with,
            has_starting_level=self.has_starting_level,
            end=self.end,
            is_holdout_empty=self.is_holdout_empty,
            optimizer=self.optimizer,
        )


class ReturnsMetadataSchema(Schema):
    """A study file's `data.json`: the fields of `Returns` that are not stored as Parquet tables."""

    unit: Unit
    periods_per_year: _PositiveFloat
    reading: str
    notes: _Array[str]
    note_codes: dict[str, str]
    capital: _PositiveFloat | None
    holding: dict[str, Annotated[int, Field(ge=0)]]
    is_cash: dict[str, bool]
    sweep: SweepProvenanceSchema | None
    provenance: ProvenanceSchema

    @classmethod
    def from_domain(cls, returns: Returns) -> Self:
        return cls(
            unit=returns.unit,
            periods_per_year=returns.periods_per_year,
            reading=returns.interpretation,
            notes=returns.notes,
            note_codes=dict(returns.note_codes),
            capital=returns.capital,
            holding=dict(returns.holding_bars_by_name),
            is_cash=dict(returns.is_cash),
            sweep=SweepProvenanceSchema.from_domain(returns.sweep) if returns.sweep else None,
            provenance=ProvenanceSchema.from_domain(returns.provenance),
        )


class RefitDesignSchema(Schema):
    """A study file's `refit.json`: the CPCV design on which the models were refit."""

    edges: Annotated[list[_RowCount], Field(min_length=4, max_length=MAX_GROUPS + 1)]
    k_test: Annotated[int, Field(ge=2)]
    embargo: _RowCount


class GateRecordSchema(Schema):
    name: str
    method: ValidationMethod
    min: float | None
    max: float | None
    value: float | None
    passed: bool

    @model_validator(mode="after")
    def _validate_gate(self) -> Self:
        parse_gate_limit(self.name, self.model_dump(include={"min", "max"}, exclude_none=True))
        return self


class VerdictRecordSchema(Schema):
    selection: SelectionVerdict | None
    profit: ProfitVerdict
    n_trials: int


class AuditLogEntrySchema(Schema):
    matrix_sha256: str
    design_sha256: str
    data: str
    design: dict[str, Any]
    pbo: float | None
    seen: str
    gates: _Array[str] = ()
    grid: tuple[float, float] | None = None
    until: str | None = None
    round: int = 1
    superseded: bool = False
    gate_records: _Array[GateRecordSchema] = ()
    verdicts: _Array[VerdictRecordSchema] = ()

    @classmethod
    def from_domain(cls, entry: AuditLogEntry) -> Self:
        return cls(
            matrix_sha256=entry.matrix_sha256,
            design_sha256=entry.design_sha256,
            data=entry.data_description,
            design=entry.design,
            pbo=entry.pbo,
            seen=entry.first_seen_at,
            gates=entry.gates,
            grid=entry.sensitivity_range,
            until=entry.last_date,
            round=entry.round_number,
            superseded=entry.is_superseded,
            gate_records=tuple(GateRecordSchema(**vars(record)) for record in entry.gate_records),
            verdicts=tuple(VerdictRecordSchema(**vars(record)) for record in entry.verdicts),
        )

    def to_domain(self) -> AuditLogEntry:
        return AuditLogEntry(
            matrix_sha256=self.matrix_sha256,
            design_sha256=self.design_sha256,
            data_description=self.data,
            design=self.design,
            pbo=self.pbo,
            first_seen_at=self.seen,
            gates=self.gates,
            sensitivity_range=self.grid,
            last_date=self.until,
            round_number=self.round,
            is_superseded=self.superseded,
            gate_records=tuple(GateRecord(**dict(record)) for record in self.gate_records),
            verdicts=tuple(VerdictRecord(**dict(record)) for record in self.verdicts),
        )


class _StudyOwnedSchema(Schema):
    """A part of the audit log that belongs to one study. Release 0.2 stored only its round."""

    study: str | None = None
    round: int

    @property
    def key(self) -> str:
        return self.study or make_round_key(self.round)

    def with_key(self, key: str) -> Self:
        return self.model_copy(update={"study": key})


class FrozenDecisionSchema(_StudyOwnedSchema):
    date: str
    rule: RuleName
    name: str
    weights: dict[str, float]
    sharpe: float
    low: float
    high: float
    backtest: float
    basis: BasisName
    upper_limit: bool
    drawdown: float
    unit: Unit
    periods_per_year: float
    typical_move: float
    history_ends: str | None
    rows: _Array[int]
    stop: _Array[float]
    quantiles: _Array[_Array[float]]
    longest_step: float = 12
    max_drawdown: _PositiveFloat | None = None
    max_drawdown_chance: float | None = None
    # These four defaults define the lines of decisions from release 0.2, and must not follow `StopLineParameters`.
    later_year_width: _PositiveFloat = 1.25
    limit_level: float = 0.05
    convergence_exponent: _PositiveFloat = 1.5
    range_z_score: _PositiveFloat = 1.6448536269514715

    @classmethod
    def from_domain(cls, frozen: FrozenDecision) -> Self:
        return cls(
            round=frozen.round,
            date=frozen.date,
            rule=frozen.rule,
            name=frozen.name,
            weights=frozen.weights,
            sharpe=frozen.sharpe,
            low=frozen.low,
            high=frozen.high,
            backtest=frozen.backtest,
            basis=frozen.basis,
            upper_limit=frozen.upper_limit,
            drawdown=frozen.drawdown,
            unit=frozen.unit,
            periods_per_year=frozen.periods_per_year,
            typical_move=frozen.typical_move,
            history_ends=frozen.history_ends,
            rows=frozen.rows,
            stop=frozen.stop,
            quantiles=frozen.quantiles,
            longest_step=frozen.longest_step,
            max_drawdown=frozen.max_drawdown,
            max_drawdown_chance=frozen.max_drawdown_chance,
            later_year_width=frozen.line_parameters.later_year_width,
            limit_level=frozen.line_parameters.limit_level,
            convergence_exponent=frozen.line_parameters.convergence_exponent,
            range_z_score=frozen.line_parameters.range_z_score,
        )

    def to_domain(self) -> FrozenDecision:
        return FrozenDecision(
            round=self.round,
            date=self.date,
            rule=self.rule,
            name=self.name,
            weights=self.weights,
            sharpe=self.sharpe,
            low=self.low,
            high=self.high,
            backtest=self.backtest,
            basis=self.basis,
            upper_limit=self.upper_limit,
            drawdown=self.drawdown,
            unit=self.unit,
            periods_per_year=self.periods_per_year,
            typical_move=self.typical_move,
            history_ends=self.history_ends,
            rows=self.rows,
            stop=self.stop,
            quantiles=self.quantiles,
            longest_step=self.longest_step,
            max_drawdown=self.max_drawdown,
            max_drawdown_chance=self.max_drawdown_chance,
            line_parameters=StopLineParameters(
                self.later_year_width, self.limit_level, self.convergence_exponent, self.range_z_score
            ),
        )


class LiveResultsSchema(_StudyOwnedSchema):
    dates: _Array[str] = ()
    values: _Array[float] = ()
    holdout_opened: str | None = None
    updated: str = ""
    cleared: str = ""
    sources: _Array[RowSource] | None = None
    """None in a file from release 0.2."""
    carried_rows: _Array[_RowCount] = ()
    last_timestamp: str | None = None
    skipped_rows: dict[str, _RowCount] = {}
    kind: ValueKind | None = None
    column: str | None = None
    unwidened_rows: _RowCount = 0
    cash_flow_columns: _Array[str] | None = None
    unused_columns: _Array[str] = ()
    absent_markets: _Array[str] = ()

    @classmethod
    def from_domain(cls, live: LiveResults) -> Self:
        return cls(
            round=live.round_number,
            dates=live.dates,
            values=live.values,
            holdout_opened=live.holdout_opened_at,
            updated=live.updated_at,
            cleared=live.cleared_at,
            sources=live.row_sources,
            carried_rows=live.carried_rows,
            last_timestamp=live.last_timestamp,
            skipped_rows=dict(live.skipped_rows),
            kind=live.kind,
            column=live.column,
            unwidened_rows=live.unwidened_row_count,
            cash_flow_columns=live.cash_flow_columns,
            unused_columns=live.unused_columns,
            absent_markets=live.absent_markets,
        )

    def _infer_sources(self) -> tuple[RowSource, ...]:
        """Return the sources that release 0.2 did not store. Rows dated up to a holdout's opening count as holdout."""
        return tuple("holdout" if date <= (self.holdout_opened or "") else "live" for date in self.dates)

    def to_domain(self) -> LiveResults:
        return LiveResults(
            round_number=self.round,
            dates=self.dates,
            values=self.values,
            holdout_opened_at=self.holdout_opened,
            updated_at=self.updated,
            cleared_at=self.cleared,
            row_sources=self._infer_sources() if self.sources is None else self.sources,
            carried_rows=self.carried_rows,
            last_timestamp=self.last_timestamp,
            skipped_rows=self.skipped_rows,
            kind=self.kind,
            column=self.column,
            unwidened_row_count=len(self.values) if self.sources is None else self.unwidened_rows,
            cash_flow_columns=self.cash_flow_columns,
            unused_columns=self.unused_columns,
            absent_markets=self.absent_markets,
        )


class AuditLogSchema(Schema):
    """A study file's `ledger.json`, and a study directory's `record.json`."""

    id: str
    entries: _Array[AuditLogEntrySchema] = ()
    declared: dict[str, Any] | None = None
    seen_before_declaring: int = 0
    declared_key: tuple[str, str] | None = None
    revisions: _Array[str] = ()
    rounds: int = 1
    trials: _Array[str] = ()
    window: tuple[str, str] | None = None
    frozen: _Array[FrozenDecisionSchema] = ()
    live: _Array[LiveResultsSchema] = ()
    loaded_until: str = ""

    @classmethod
    def from_domain(cls, audit_log: AuditLog) -> Self:
        return cls(
            id=audit_log.id,
            entries=tuple(AuditLogEntrySchema.from_domain(entry) for entry in audit_log.entries),
            declared=audit_log.declared_design,
            seen_before_declaring=audit_log.result_count_at_declaration,
            declared_key=audit_log.declared_key,
            revisions=audit_log.revisions,
            rounds=audit_log.round_count,
            trials=audit_log.trial_fingerprints,
            window=audit_log.fingerprint_window,
            frozen=tuple(
                FrozenDecisionSchema.from_domain(frozen).with_key(key)
                for key, frozen in audit_log.frozen_decisions.items()
            ),
            live=tuple(
                LiveResultsSchema.from_domain(live).with_key(key) for key, live in audit_log.live_results.items()
            ),
            loaded_until=audit_log.last_loaded_date,
        )

    def to_domain(self) -> AuditLog:
        return AuditLog(
            id=self.id,
            entries=tuple(entry.to_domain() for entry in self.entries),
            declared_design=self.declared,
            result_count_at_declaration=self.seen_before_declaring,
            declared_key=self.declared_key,
            revisions=self.revisions,
            round_count=self.rounds,
            trial_fingerprints=self.trials,
            fingerprint_window=self.window,
            frozen_decisions={frozen.key: frozen.to_domain() for frozen in self.frozen},
            live_results={live.key: live.to_domain() for live in self.live},
            last_loaded_date=self.loaded_until,
        )
