"""`Study`, the object that the pages, the report, the command line and notebooks all read."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, Unpack, overload

import pandas as pd

from pbo_core.config.keywords import document_keywords
from pbo_core.config.settings import ReadOptions, format_unknown_name
from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.diagnostics.decision.verdict import Verdict
from pbo_core.diagnostics.robustness.winners import build_split_table, compute_parameter_map
from pbo_core.engine.nested import get_search_defaults
from pbo_core.engine.selection import Selection
from pbo_core.errors import InputError
from pbo_core.io import Source
from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.returns import Returns
from pbo_core.study import dashboard_hook
from pbo_core.study.analysis import Analysis
from pbo_core.study.audit_log import AuditLog, DesignKey, StudyMetadata
from pbo_core.study.cache import CachedResult
from pbo_core.study.design_recorder import (
    DesignRecorder,
    compute_design_key,
    find_explicit_design,
    hash_settings,
    record_lowered_trial_count,
)
from pbo_core.study.gates import METHOD_RESULTS, GateResult, evaluate_gates
from pbo_core.study.keywords import ReadKeywords, StudyKeywords
from pbo_core.study.monitor import StudyMonitor
from pbo_core.study.serialization import serialize_decision_results, serialize_results, to_json_value
from pbo_core.study.spec import SPEC_MODELS, Spec
from pbo_core.version import __version__


class _PublicResult[T]:
    """A result of `Study.analysis` that is also an attribute of the study."""

    def __init__(self, result: CachedResult[T]) -> None:
        self._result, self.__doc__ = result, result.__doc__

    @overload
    def __get__(self, study: None, owner: type) -> CachedResult[T]: ...
    @overload
    def __get__(self, study: Study, owner: type) -> T: ...
    def __get__(self, study: Study | None, owner: type) -> Any:
        return self._result if study is None else study.analysis.get_entry(self._result).value


class Study:
    """A matrix under a spec: its statistics, its gates, its frozen decision, and the audit log of the settings tried.

    Results are computed on first access. Accessing an out-of-sample result enters the design in the audit log.
    """

    attribution = _PublicResult(Analysis.attribution)
    audit = _PublicResult(Analysis.audit)
    break_even_trials = _PublicResult(Analysis.break_even_trials)
    candidates = _PublicResult(Analysis.candidates)
    costs = _PublicResult(Analysis.costs)
    cpcv = _PublicResult(Analysis.cpcv)
    cscv = _PublicResult(Analysis.cscv)
    dominance = _PublicResult(Analysis.dominance)
    effective_trials = _PublicResult(Analysis.effective_trials)
    fall = _PublicResult(Analysis.fall)
    fan = _PublicResult(Analysis.fan)
    forecast = _PublicResult(Analysis.forecast)
    haircuts = _PublicResult(Analysis.haircuts)
    markets = _PublicResult(Analysis.markets)
    noise = _PublicResult(Analysis.noise)
    out_of_sample = _PublicResult(Analysis.out_of_sample)
    pick = _PublicResult(Analysis.pick)
    pick_p_value = _PublicResult(Analysis.pick_p_value)
    pooling = _PublicResult(Analysis.pooling)
    posterior = _PublicResult(Analysis.posterior)
    refit = _PublicResult(Analysis.refit)
    risk = _PublicResult(Analysis.risk)
    rules = _PublicResult(Analysis.rules)
    search = _PublicResult(Analysis.search)
    sensitivity = _PublicResult(Analysis.sensitivity)
    sharpe = _PublicResult(Analysis.sharpe)
    stability = _PublicResult(Analysis.stability)
    superiority = _PublicResult(Analysis.superiority)
    walk_forward = _PublicResult(Analysis.walk_forward)
    winners = _PublicResult(Analysis.winners)

    def __init__(
        self,
        returns: Returns,
        spec: Spec,
        audit_log: AuditLog | None = None,
        metadata: StudyMetadata | None = None,
        *,
        holdout_loader: Callable[[], Returns] | None = None,
        base_analysis: Analysis | None = None,
    ) -> None:
        """Raise `InputError` if `spec` does not fit `returns`. Valid results of `base_analysis` are reused."""
        if search_defaults := get_search_defaults(returns, spec.settings):
            spec = spec.with_changes(**search_defaults)
        self.returns, self.spec, self.settings = returns, spec, spec.settings
        self.metadata, audit_log = metadata or StudyMetadata(), audit_log or AuditLog()
        self._recorder = DesignRecorder(audit_log, spec.read_options, self.metadata.round_number)
        self.analysis = Analysis(
            returns,
            spec.settings,
            is_fitted=spec.declarations.columns_are == "fitted",
            known_trial_count=max(self.metadata.trial_count, _count_trial_columns(returns, spec)),
            base=base_analysis,
            on_audited_access=self._recorder.record_access,
        )
        self._holdout_loader = holdout_loader
        self.monitor = StudyMonitor(self.analysis, audit_log, self.metadata, spec.read_options, holdout_loader)
        self.accessed_verdict: Verdict | None = None
        """The verdict, once it has been read. The library lists it without computing or recording anything."""

    def __repr__(self) -> str:
        design = "one backtest" if self.analysis.is_single_backtest else f"{self.analysis.blocks.block_count} blocks"
        return f"<Study: {self.returns.summary}; {design}>"

    @property
    def id(self) -> str:
        return self.metadata.id

    @property
    def name(self) -> str:
        """The name, followed by the round number after the first round."""
        return format_name_with_round(self.metadata)

    @property
    def ledger(self) -> AuditLog:
        """The audit log. `with_spec` gives the same study with another one."""
        return self.monitor.audit_log

    def with_spec(self, spec: Spec, metadata: StudyMetadata | None = None, audit_log: AuditLog | None = None) -> Self:
        """Return a study of the same matrix under `spec`, reusing the results that the change does not affect."""
        study = type(self)(
            self.returns,
            spec,
            audit_log or self.ledger,
            metadata or self.metadata,
            holdout_loader=self._holdout_loader,
            base_analysis=self.analysis,
        )
        if self.analysis.is_fitted and not study.analysis.is_fitted:
            study.ledger.add_revision("The columns were once declared to be fitted on this history.")
        record_lowered_trial_count(study.ledger, self.analysis, study.analysis)
        if (study.settings, study.analysis.is_fitted) == (self.settings, self.analysis.is_fitted):
            study.accessed_verdict = self.accessed_verdict
        return study

    @document_keywords(*SPEC_MODELS.values())
    def changed(self, *, name: str | None = None, **settings: Unpack[StudyKeywords]) -> Self:
        """Return the study with other settings or another `name`. Both share the id, audit log and frozen decision."""
        spec = self.spec.with_overrides(settings)
        for option, value in spec.read_options:
            if value != getattr(self.spec.read_options, option):
                raise InputError(
                    f"`{option}` changes the data, so it cannot be set to {value!r} on an existing study. "
                    "Run a new study of the original file."
                )
        return self.with_spec(spec, self.metadata.with_name(name))

    def show(self, open_browser: bool = True) -> str:
        """Save the study to the library and open it in the dashboard, which is started unless it is running.

        Return a link to the study that works once, for a browser that could not be opened.
        """
        return dashboard_hook.show_in_dashboard(self, open_browser)

    def why_not(self, name: str) -> str:
        """Return why the result called `name` is None, or "" if it has a value."""
        results = {name: result for name, result in vars(Analysis).items() if isinstance(result, CachedResult)}
        if name not in results:
            raise InputError(format_unknown_name("result", name, results.keys() & vars(Study).keys()))
        return self.analysis.get_unavailable_reason(results[name])

    @property
    def verdict(self) -> Verdict:
        self.accessed_verdict = self.analysis.verdict
        self._recorder.record_verdict(self.analysis, self.accessed_verdict)
        return self.accessed_verdict

    @property
    def evaluated_selection(self) -> Selection | None:
        """The design that `method` names, whose splits the gates and the summary measure."""
        selection: Selection | None = self.analysis.get_entry(METHOD_RESULTS[self.spec.evaluation.method]).value
        return selection

    @cached_property
    def gates(self) -> tuple[GateResult, ...]:
        method = self.spec.evaluation.method
        results = evaluate_gates(self.analysis, self.spec.require, method)
        if results:
            self._recorder.record_gates(self.analysis, results, method)
        return results

    @property
    def passed(self) -> bool | None:
        """Whether every gate passed, or None if there are no gates."""
        return all(gate.passed for gate in self.gates) if self.gates else None

    def split(self, number: int) -> pd.DataFrame:
        """Return every candidate's score and rank on both sides of one CSCV split, numbered from 1."""
        return build_split_table(self.analysis.require_cscv(), number)

    def parameter_map(self, across: str, down: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the mean full-history score, and the fraction of CSCV wins, over two parameters."""
        return compute_parameter_map(self.analysis.require_cscv(), self.analysis.full_history_scores, across, down)

    def outlook(self, years: float = 1) -> Outlook:
        """Return the selected strategy's simulated paths over `years`. Raise `InputError` if there is no forecast."""
        if years == 1:
            return self.analysis.require_result(Analysis.one_year_outlook)
        return self.analysis.simulate_outlook(years)

    @cached_property
    def explicit_design(self) -> dict[str, Any]:
        return find_explicit_design(self.analysis)

    @cached_property
    def settings_sha256(self) -> str:
        """The fingerprint of every input of a result, other than the matrix."""
        return hash_settings(self.returns, self.analysis.effective_settings)

    @cached_property
    def design_key(self) -> DesignKey:
        """The key in the audit log. It ignores `n_trials`, declarations and `sensitivity_blocks`."""
        return compute_design_key(self.analysis)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the settings that were reduced to fit the data, or have no effect."""
        if self.analysis.is_single_backtest:
            return ()
        groups = self.analysis.cpcv_groups
        return (*self.analysis.blocks.notes, *(groups.notes if groups else ()))

    def declare(self) -> None:
        """Declare these validation settings as binding. The audit log notes how many results had been seen by then."""
        self.ledger.declare_design(self.explicit_design, self.design_key)

    @property
    def frozen(self) -> FrozenDecision | None:
        return self.monitor.frozen_decision

    def freeze(self, max_drawdown: float | None = None) -> FrozenDecision:
        """Fix the selected strategy, its forecast and its stop line in the audit log. A study is frozen only once.

        `max_drawdown` adds a limit of your own, as a fraction, or in money for a study of profit. The result's
        `max_drawdown_chance` is the probability of reaching it by chance within a year.
        """
        decision = self.monitor.freeze_decision(max_drawdown)
        _ = self.verdict  # The library lists only a verdict that has been accessed.
        return decision

    @document_keywords(ReadOptions)
    def check(
        self, live: Source | None = None, *, keep: bool = False, **options: Unpack[ReadKeywords]
    ) -> LiveCheckResult:
        """Check live results against the frozen stop line, appended to any that the study has kept.

        `live` is one series, a matrix with the frozen candidates, or a sweep's newer prices, read under `options`. With
        `keep`, it is added to the kept results. Without `live`, the holdout after `end` is opened and kept. A series
        under 60 bars needs `kind`, unless the last check read a column of the same name.
        """
        return self.monitor.check_live_results(live, ReadOptions.from_dict(options), keep)

    def clear_live(self) -> None:
        """Delete the kept live results, for example after a wrong file. The audit log records the deletion."""
        self.monitor.clear_live_results()

    def to_dict(self, sensitivity: bool = False, decide: bool = False) -> dict[str, Any]:
        """Return every result as JSON data. The sensitivity grid and the decision results are slow, so optional."""
        document = {
            "version": __version__,
            **serialize_results(self.analysis),
            "gates": {"passed": self.passed, "method": self.spec.evaluation.method, "results": self.gates},
            "settings": self.analysis.effective_settings | {"sha256": self.settings_sha256},
            "notes": self.notes,
            "frozen": self.frozen,
            "check": self.monitor.stored_live_check,
            **(serialize_decision_results(self.analysis) if decide else {}),
        }
        if sensitivity:
            document["sensitivity"] = None if self.sensitivity is None else self.sensitivity.to_dict("records")
            document["walk_forward_fan"] = self.fan and {"sharpes": self.fan.sharpes.tolist()}
        _ = self.verdict  # The document contains it, so it enters the audit log.
        return dict(to_json_value(document))


def get_sealed_loader(study: Study) -> Callable[[], Returns] | None:
    """Return the loader of the matrix with its holdout, only to store it. Showing its rows must enter the audit log."""
    return study._holdout_loader


def _count_trial_columns(returns: Returns, spec: Spec) -> int:
    """Return the number of candidates, plus the `exclude` columns if they exceed max(3, candidate_count / 4).

    A few exclusions are usually totals or rates. Many are trials, which must still count towards `n_trials`.
    """
    excluded_count = len(set(spec.read_options.exclude))
    return returns.candidate_count + (excluded_count if excluded_count > max(3, returns.candidate_count / 4) else 0)


def format_name_with_round(metadata: StudyMetadata) -> str:
    return metadata.name if metadata.round_number == 1 else f"{metadata.name}, round {metadata.round_number}"
