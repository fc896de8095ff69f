"""`StudyStatus`, the figures of one study that a status report shows. It imports only the standard library."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

from pbo_core.monitoring.live_warnings import LiveWarning, StaleRule, WarningCode
from pbo_core.utils import clock

if TYPE_CHECKING:  # `dataclass` would resolve a lazy import.
    from pbo_core.diagnostics.decision.verdict import ProfitVerdict, SelectionVerdict, Verdict
    from pbo_core.monitoring.check import LiveCheckResult, LiveCheckStatus, ResultSource, StopReason
    from pbo_core.monitoring.frozen_decision import FrozenDecision
    from pbo_core.returns import Unit


@dataclass(frozen=True)
class VerdictSummary:
    selection: SelectionVerdict
    profit: ProfitVerdict
    is_single_candidate: bool
    borderline_questions: list[str]

    @classmethod
    def from_verdict(cls, verdict: Verdict) -> Self:
        questions: list[str] = [result.question for result in verdict.borderline_results]
        return cls(verdict.selection, verdict.profit, verdict.selection_reason == "single_candidate", questions)


@dataclass(frozen=True)
class DecisionSummary:
    """The `FrozenDecision` fields of the same names."""

    date: str
    unit: Unit
    drawdown: float
    max_drawdown: float | None

    @classmethod
    def from_decision(cls, frozen: FrozenDecision) -> Self:
        return cls(frozen.date, frozen.unit, frozen.drawdown, frozen.max_drawdown)


@dataclass(frozen=True)
class CheckSummary:
    """The `LiveCheckResult` fields of the same names."""

    frozen: DecisionSummary
    status: LiveCheckStatus
    percentile: float
    rows: int
    year: int
    stopped: str | None
    stop_reason: StopReason | None
    total: float
    as_of: str | None
    distance_to_stop: float
    source: ResultSource

    @classmethod
    def from_check(cls, check: LiveCheckResult) -> Self:
        values: dict[str, Any] = {field.name: getattr(check, field.name) for field in fields(cls)}
        values["frozen"] = DecisionSummary.from_decision(check.frozen)
        return cls(**values)


@dataclass(frozen=True)
class StudyStatus:
    """No field depends on the current date, so a stored status is valid until its study changes."""

    name: str
    id: str | None = None
    """None if the study's manifest cannot be read. `name` is then that of its directory."""
    created_at: float = 0
    verdict: VerdictSummary | None = None
    frozen: DecisionSummary | None = None
    check: CheckSummary | None = None
    """The check of the stored live results, if there are any."""
    result_warnings: tuple[LiveWarning, ...] = ()
    """Every warning except `stale`."""
    stale_rule: StaleRule | None = None
    error: str | None = None
    """Why the study cannot be read. It may then have stopped."""
    is_in_browser_library: bool = False
    """Whether the study is outside the account's library, in that of a browser that has not logged in."""

    @classmethod
    def from_fields(cls, values: dict[str, Any]) -> Self:
        """Return the status of which `values` is the result of `dataclasses.asdict`."""
        frozen = values["frozen"] and DecisionSummary(**values["frozen"])
        nested_values: dict[str, Any] = {
            "verdict": values["verdict"] and VerdictSummary(**values["verdict"]),
            "frozen": frozen,
            "check": values["check"] and CheckSummary(**values["check"] | {"frozen": frozen}),
            "result_warnings": tuple(LiveWarning(**warning) for warning in values["result_warnings"]),
            "stale_rule": values["stale_rule"] and StaleRule(**values["stale_rule"]),
        }
        return cls(**values | nested_values)

    @cached_property
    def warnings(self) -> list[LiveWarning]:
        """Today's warnings, in the order of a live check's."""
        stale_warning = self.stale_rule.build_warning(clock.get_utc_today()) if self.stale_rule else None
        warnings = filter(None, (*self.result_warnings, stale_warning))
        return sorted(warnings, key=lambda warning: get_args(WarningCode).index(warning.code))

    @property
    def status(self) -> LiveCheckStatus | Literal["unreadable"] | None:
        """None if the study is not frozen."""
        if self.error:
            return "unreadable"
        return self.check.status if self.check else "too_early" if self.frozen else None

    @property
    def sort_key(self) -> tuple[float, ...]:
        """Worst first, then newest. Distances are divided by the one-year drawdown, so that units and sizes compare."""
        conditions = (self.status == "stop", self.error, self.warnings, self.check, self.frozen)
        distance = self.check.distance_to_stop / (self.check.frozen.drawdown or 1) if self.check else 0
        return *(not condition for condition in conditions), distance, -self.created_at

    def to_dict(self) -> dict[str, Any]:
        """Return an item of `pbo status --json`. Every item has every key."""
        check_keys = ("as_of", "distance_to_stop", "total", "percentile", "source", "stopped")
        return {
            "name": self.name,
            "id": self.id,
            "status": self.status,
            "warnings": [{"code": warning.code, "message": warning.message} for warning in self.warnings],
            "rows": self.check.rows if self.check else 0,
            **{key: self.check and getattr(self.check, key) for key in check_keys},
            "unit": self.frozen and self.frozen.unit,
            "verdict": self.verdict and {"selection": self.verdict.selection, "profit": self.verdict.profit},
            "error": self.error,
            "in_browser_library": self.is_in_browser_library,
        }
