"""The JSON cache of slow results, so that a library's study reopens without recomputing them.

Every entry is serialized through its schema, whose field names are the file format. An entry that cannot be written
or read is logged and skipped, because it can be recomputed.
"""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from pbo_core.config.settings import BasisName, SearchKind
from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.verdict import Verdict
from pbo_core.diagnostics.significance.noise import NoiseRange
from pbo_core.diagnostics.significance.posterior import Posterior
from pbo_core.diagnostics.significance.search import Search, SearchSource, TrialPattern
from pbo_core.diagnostics.significance.superiority import CandidateTestResult, SuperiorityResult
from pbo_core.storage.schemas import Schema
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult
from pbo_core.study.rule_comparison import build_rules_frame
from pbo_core.study.study import Study
from pbo_core.version import __version__

logger = logging.getLogger(__name__)


class _NoiseSchema(Schema):
    observed: float
    low: float
    high: float
    p_value: float
    n_splits: int
    draws: list[float]

    @classmethod
    def from_domain(cls, noise: NoiseRange) -> Self:
        return cls(
            observed=noise.observed,
            low=noise.low,
            high=noise.high,
            p_value=noise.p_value,
            n_splits=noise.n_splits,
            draws=noise.draws.tolist(),
        )

    def to_domain(self) -> NoiseRange:
        return NoiseRange(
            observed=self.observed,
            low=self.low,
            high=self.high,
            p_value=self.p_value,
            n_splits=self.n_splits,
            draws=np.array(self.draws),
        )


class _ForecastSchema(Schema):
    sharpe: float
    low: float
    high: float
    adjusted: float
    adjusted_low: float
    adjusted_high: float
    shrunk: float
    decay: float
    backtest: float
    basis: BasisName
    upper_limit: bool
    error: float
    years: float

    @classmethod
    def from_domain(cls, forecast: Forecast) -> Self:
        return cls(
            sharpe=forecast.sharpe,
            low=forecast.low,
            high=forecast.high,
            adjusted=forecast.adjusted,
            adjusted_low=forecast.adjusted_low,
            adjusted_high=forecast.adjusted_high,
            shrunk=forecast.shrunk,
            decay=forecast.decay,
            backtest=forecast.backtest,
            basis=forecast.basis,
            upper_limit=forecast.upper_limit,
            error=forecast.standard_error,
            years=forecast.history_years,
        )

    def to_domain(self) -> Forecast:
        return Forecast(
            sharpe=self.sharpe,
            low=self.low,
            high=self.high,
            adjusted=self.adjusted,
            adjusted_low=self.adjusted_low,
            adjusted_high=self.adjusted_high,
            shrunk=self.shrunk,
            decay=self.decay,
            backtest=self.backtest,
            basis=self.basis,
            upper_limit=self.upper_limit,
            standard_error=self.error,
            history_years=self.years,
        )


class _CandidateTestSchema(Schema):
    stepped: float
    t: float
    freedom: float
    columns: int

    @classmethod
    def from_domain(cls, result: CandidateTestResult) -> Self:
        return cls(
            stepped=result.step_down_p_value,
            t=result.t_statistic,
            freedom=result.degrees_of_freedom,
            columns=result.candidate_count,
        )

    def to_domain(self) -> CandidateTestResult:
        return CandidateTestResult(
            step_down_p_value=self.stepped,
            t_statistic=self.t,
            degrees_of_freedom=self.freedom,
            candidate_count=self.columns,
        )


class _SuperioritySchema(Schema):
    """A `SuperiorityResult` without its resampled errors, which are too large to cache."""

    benchmark: str | None
    reality_check_p_value: float
    spa_p_value: float
    tested: int
    superior: dict[str, float]
    pick: _CandidateTestSchema | None

    @classmethod
    def from_domain(cls, result: SuperiorityResult) -> Self:
        return cls(
            benchmark=result.benchmark,
            reality_check_p_value=result.reality_check_p_value,
            spa_p_value=result.spa_p_value,
            tested=result.tested,
            superior=result.superior,
            pick=_CandidateTestSchema.from_domain(result.pick) if result.pick else None,
        )

    def to_domain(self) -> SuperiorityResult:
        return SuperiorityResult(
            benchmark=self.benchmark,
            reality_check_p_value=self.reality_check_p_value,
            spa_p_value=self.spa_p_value,
            tested=self.tested,
            superior=self.superior,
            pick=self.pick.to_domain() if self.pick else None,
        )


class _SearchSchema(Schema):
    """The fields of `study.search`, by their documented names."""

    kind: SearchKind
    source: SearchSource
    detected_kind: SearchKind
    optimizer: str | None
    crowding_gap: float | None
    crowding_z: float | None
    pattern: TrialPattern | None


class _PosteriorSchema(Schema):
    """The fields of `study.posterior`, by their documented names."""

    sharpe: float
    probability: float


class _RuleRowSchema(Schema):
    """A row of `study.rules`, by its documented column names. A null number is read as NaN."""

    pick: str | None
    backtest: float | None
    forecast: float | None
    low: float | None
    high: float | None
    walk_forward: float | None
    gap: float | None
    gap_low: float | None
    gap_high: float | None
    why_not: str


class _SensitivitySchema(Schema):
    """The columns of `study.sensitivity`, by their documented names."""

    setting: list[str]
    value: list[str]
    pbo: list[float]
    current: list[bool]


class _ResultsSchema(Schema):
    """One field per cached result."""

    noise: _NoiseSchema | None = None
    forecast: _ForecastSchema | None = None
    superiority: _SuperioritySchema | None = None
    search: _SearchSchema | None = None
    posterior: _PosteriorSchema | None = None
    confidence_set: str | None = None
    """The boolean mask in hexadecimal, one byte per candidate."""
    rules: list[_RuleRowSchema] | None = None
    effective_trials: float | None = None
    sensitivity: _SensitivitySchema | None = None


@dataclass(frozen=True)
class _Codec:
    """A cached result, with its conversions to the input and from the value of its field in `_ResultsSchema`."""

    result: CachedResult[Any]
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]


def _encode_rules(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return the rows. pandas represents a missing `pick` as NaN, which is not a valid string."""
    return [row | {"pick": None} if pd.isna(row["pick"]) else row for row in table.to_dict("records")]


_CODECS = {
    "noise": _Codec(Analysis.noise, _NoiseSchema.from_domain, _NoiseSchema.to_domain),
    "forecast": _Codec(Analysis.forecast, _ForecastSchema.from_domain, _ForecastSchema.to_domain),
    "superiority": _Codec(Analysis.superiority, _SuperioritySchema.from_domain, _SuperioritySchema.to_domain),
    "search": _Codec(Analysis.search, asdict, lambda schema: Search(**schema.model_dump())),
    "posterior": _Codec(Analysis.posterior, asdict, lambda schema: Posterior(**schema.model_dump())),
    "confidence_set": _Codec(
        Analysis.confidence_set,
        encode=lambda mask: mask.tobytes().hex(),
        decode=lambda text: np.frombuffer(bytes.fromhex(text), bool),
    ),
    "rules": _Codec(Analysis.rules, _encode_rules, lambda rows: build_rules_frame([row.model_dump() for row in rows])),
    "effective_trials": _Codec(Analysis.effective_trials, float, float),
    "sensitivity": _Codec(
        Analysis.sensitivity,
        encode=lambda table: table.to_dict("list"),
        decode=lambda columns: pd.DataFrame(columns.model_dump()),
    ),
}
"""The codec of each field of `_ResultsSchema`."""


def serialize_cached_results(study: Study) -> dict[str, Any]:
    """Return the results computed so far as JSON data, without adding an entry to the audit log."""
    entries: dict[str, Any] = {}
    for key, codec in _CODECS.items():
        if (value := study.analysis.get_cached_value(codec.result)) is not None:
            try:
                validated = _ResultsSchema.model_validate({key: codec.encode(value)})
                entries |= json.loads(validated.model_dump_json(include={key}))
            except Exception:
                logger.exception("Cannot serialize result %r of study %r; it is not cached.", key, study.name)
    return entries | ({"verdict": asdict(study.accessed_verdict)} if study.accessed_verdict else {})


def _compute_checksum(study: Study, entries: dict[str, Any]) -> str:
    """Return a SHA-256 digest of `entries` and of the package version, data and settings that produced them."""
    inputs = [__version__, study.returns.sha256, study.settings_sha256, str(study.analysis.data_defect)]
    inputs.append(str(study.analysis.missing_risk_free))
    return hashlib.sha256(json.dumps([inputs, entries]).encode()).hexdigest()


def build_cache_document(study: Study) -> dict[str, Any]:
    """Return the contents of `results.json`: the results computed so far, and their checksum."""
    entries = serialize_cached_results(study)
    return {"version": __version__, "results": entries, "sha256": _compute_checksum(study, entries)} if entries else {}


def get_cached_verdict(document: Any) -> Verdict | None:
    """Return the verdict in `document`, or None if it has none or another version wrote it."""
    if document.get("version") != __version__ or "verdict" not in document["results"]:
        return None
    return TypeAdapter(Verdict).validate_python(document["results"]["verdict"])


def restore_cached_results(study: Study, document: Any) -> None:
    """Load the entries of `document` into `study`, if its checksum matches this version, data and settings."""
    if document and document["sha256"] == _compute_checksum(study, document["results"]):
        study.accessed_verdict = get_cached_verdict(document)
        for key in document["results"].keys() - {"verdict"}:
            try:
                codec, validated = _CODECS[key], _ResultsSchema.model_validate({key: document["results"][key]})
                study.analysis.store_value(codec.result, codec.decode(getattr(validated, key)))
            except Exception:
                logger.exception("Cannot deserialize result %r of study %r; it will be recomputed.", key, study.name)
