"""One study's frozen decision and live results, which are stored in its audit log."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from numbers import Real

import numpy as np
import pandas as pd

from pbo_core.config.settings import NO_COLUMN, ReadOptions
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io import Source
from pbo_core.io.inference.frequency import to_epoch_days
from pbo_core.monitoring.check import LiveCheckResult, is_stopped_without_jumps, run_live_check
from pbo_core.monitoring.frozen_decision import FrozenDecision, compute_median_absolute_return
from pbo_core.monitoring.live_reader import LiveReader, LiveUpload
from pbo_core.monitoring.live_results import LiveResults, count_unadjusted_overwrites, merge_live_frames
from pbo_core.monitoring.live_warnings import describe_jumps, find_jumps
from pbo_core.returns import Returns, Unit
from pbo_core.study.analysis import Analysis
from pbo_core.study.audit_log import AuditLog, StudyMetadata, get_utc_timestamp
from pbo_core.utils.text import format_count, format_list, truncate_middle

_MAX_REPORTED_FAILURES = 3


def _validate_max_drawdown(max_drawdown: object, unit: Unit) -> float:
    max_value = 1 if unit == "return" else math.inf
    if isinstance(max_drawdown, Real) and not isinstance(max_drawdown, bool) and 0 < float(max_drawdown) < max_value:
        return float(max_drawdown)
    expected = "a fraction between 0 and 1, such as 0.25 for 25%" if unit == "return" else "a positive amount of money"
    raise InputError(f"`max_drawdown` is {max_drawdown!r}; expected {expected}.")


def _build_frozen_decision(analysis: Analysis, round_number: int, max_drawdown: float | None) -> FrozenDecision:
    returns, pick = analysis.returns, analysis.pick
    forecast, outlook = analysis.require_result(Analysis.forecast), analysis.require_result(Analysis.one_year_outlook)
    max_step_days = np.diff(to_epoch_days(returns.index)).max() if isinstance(returns.index, pd.DatetimeIndex) else 0
    return FrozenDecision(
        round=round_number,
        date=get_utc_timestamp(),
        rule=pick.rule,
        name=pick.name,
        weights={str(name): float(weight) for name, weight in pick.weights.items()},
        sharpe=forecast.sharpe,
        low=forecast.low,
        high=forecast.high,
        backtest=forecast.backtest,
        basis=forecast.basis,
        upper_limit=forecast.upper_limit,
        drawdown=outlook.drawdown,
        unit=returns.unit,
        periods_per_year=float(returns.periods_per_year),
        typical_move=compute_median_absolute_return(pick.returns.to_numpy()),
        history_ends=returns.get_row_label(-1) if returns.is_dated else None,
        longest_step=float(max_step_days),
        rows=tuple(outlook.bands.index.tolist()),
        stop=tuple(outlook.bands["stop"].tolist()),
        quantiles=tuple(map(tuple, outlook.quantiles.tolist())),
        max_drawdown=max_drawdown,
        max_drawdown_chance=max_drawdown and outlook.compute_drawdown_chance(max_drawdown),
    )


def _build_cash_flow_question(reason: str) -> AmbiguousInputError:
    return AmbiguousInputError(
        f"The live data: {reason} "
        "Give those results with a column of deposits and withdrawals, and name it in `cash_flows`.",
        "cash_flows",
        [ReadOptionChoice(NO_COLUMN, "there were no deposits or withdrawals")],
    )


def _check_deposit_ambiguity(decision: FrozenDecision, live_results: LiveResults) -> None:
    """Raise `AmbiguousInputError` if results that have not stopped would stop without their upward jumps."""
    if is_stopped_without_jumps(decision, live_results, 1):
        jumps = find_jumps(decision, live_results.frame)
        raise _build_cash_flow_question(
            f"{describe_jumps(jumps[jumps > 0])}. If that money was deposited, the status is stop."
        )


def _get_precise_timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass(frozen=True, eq=False)
class StudyMonitor:
    analysis: Analysis
    audit_log: AuditLog
    metadata: StudyMetadata
    read_options: ReadOptions
    _holdout_loader: Callable[[], Returns] | None = None
    """A function that reads the matrix including its rows after `end`. None if the source is unavailable."""

    @property
    def frozen_decision(self) -> FrozenDecision | None:
        return self.audit_log.get_frozen_decision(self.metadata.id)

    @property
    def live_results(self) -> LiveResults:
        return self.audit_log.get_live_results(self.metadata.id, self.metadata.round_number)

    @property
    def stored_live_check(self) -> LiveCheckResult | None:
        decision, live_results = self.frozen_decision, self.live_results
        return run_live_check(decision, live_results) if decision and live_results.values else None

    @property
    def has_holdout(self) -> bool:
        return self.read_options.end is not None and not self.analysis.returns.provenance.is_holdout_empty

    @property
    def has_rows_after_freeze(self) -> bool:
        """Whether the matrix extends past the frozen history, as it does after `end` is moved later."""
        returns, frozen_end = self.analysis.returns, self.frozen_decision and self.frozen_decision.history_ends
        return bool(frozen_end and returns.is_dated and returns.get_row_label(-1) > frozen_end)

    @property
    def can_open_holdout(self) -> bool:
        """Whether a check without live results has rows to open."""
        return self._post_freeze_loader is not None

    @property
    def _post_freeze_loader(self) -> Callable[[], Returns] | None:
        """A function that reads the study's data including rows after the frozen history. None if it has none."""
        if self._holdout_loader and self.has_holdout:
            return self._holdout_loader
        return (lambda: self.analysis.returns) if self.has_rows_after_freeze else None

    def freeze_decision(self, max_drawdown: float | None = None) -> FrozenDecision:
        """Return the study's frozen decision, recording one first if it has none."""
        if max_drawdown is not None:
            max_drawdown = _validate_max_drawdown(max_drawdown, self.analysis.returns.unit)
        decision = self.frozen_decision or _build_frozen_decision(
            self.analysis, self.metadata.round_number, max_drawdown
        )
        if max_drawdown not in (None, decision.max_drawdown):
            raise InputError(
                f"`max_drawdown` is {max_drawdown:g}, but the study was frozen on {decision.date[:10]} with "
                f"{decision.max_drawdown or 'none'}, and a limit cannot move. Start a new round to set another."
            )
        self.audit_log.record_frozen_decision(self.metadata.id, decision)
        return self.frozen_decision or decision

    def check_live_results(self, source: Source | None, options: ReadOptions, keep: bool) -> LiveCheckResult:
        """Check `source` or, if it is None, the holdout or else the stored live results."""
        if (decision := self.frozen_decision) is None:
            raise InputError("The study is not frozen. Freeze it before a check, so that the stop line cannot move.")
        if source is not None:
            try:
                return self._check_source(decision, source, options, keep)
            except AmbiguousInputError as error:
                raise self._filter_choices(error, decision, source, options) from None
        if load_returns := self._post_freeze_loader:
            return self._check_source(decision, load_returns(), options, keep=True, is_holdout=True)
        if self.stored_live_check is None:
            raise InputError(
                f"No live results were given, and the study has no data after "
                f"{self.analysis.returns.get_row_label(-1)}. "
                "Give live results, or the file that has them."
            )
        return self.stored_live_check

    def _filter_choices(
        self, error: AmbiguousInputError, decision: FrozenDecision, source: Source, options: ReadOptions
    ) -> InputError:
        """Return `error` with the choices that lead to a check or to another question, or else why they fail."""
        valid_choices, failures = [], []
        for choice in error.answers:
            try:
                self._evaluate_source(decision, source, options.with_changes(**choice.options))
            except InputError as next_error:
                if (
                    not isinstance(next_error, AmbiguousInputError)
                    or next_error.question == error.question
                    or next_error.option == error.option == "kind"
                ):
                    failures.append(f"With {choice.value}: {next_error.args[0].removeprefix('The live data: ')}")
                    continue
            valid_choices.append(choice)
        error.answers = tuple(valid_choices)
        # The user's column or system may be one that failed, and the others would then be wrong.
        if failures and not (valid_choices and error.option == "kind"):
            error.args = (" ".join([error.question, *failures[:_MAX_REPORTED_FAILURES]]),)
        return error

    def _read_upload(self, decision: FrozenDecision, source: Source, options: ReadOptions) -> LiveUpload:
        reader = LiveReader(decision, self.live_results, self.analysis.returns, self.read_options)
        return reader.read_source(source, options)

    def _evaluate_source(
        self, decision: FrozenDecision, source: Source, options: ReadOptions, is_holdout: bool = False
    ) -> tuple[LiveCheckResult, LiveResults, int]:
        """Return the check of `source`, the merged results and the number of stored rows changed. Nothing is stored."""
        upload, previous_check = self._read_upload(decision, source, options), self.stored_live_check
        merged, changed_row_count = self._merge_upload(decision, upload, options, is_holdout)
        result = run_live_check(decision, merged)
        if not result.stopped:
            if previous_check and previous_check.stopped:
                merged = self._retract_stop(previous_check, merged)
            _check_deposit_ambiguity(decision, merged)
            self._check_cost_ambiguity(decision, source, options, upload)
        return replace(result, reading=upload.description), merged, changed_row_count

    def _check_cost_ambiguity(
        self, decision: FrozenDecision, source: Source, options: ReadOptions, upload: LiveUpload
    ) -> None:
        """Raise `AmbiguousInputError` if the results would stop with one of the unused columns as a cost."""
        for name, cost_options in upload.unused_columns.items():
            with_costs = None
            with suppress(InputError):
                net_upload = self._read_upload(decision, source, options.with_changes(**cost_options))
                with_costs = run_live_check(decision, self._merge_upload(decision, net_upload, options, False)[0])
            if with_costs and with_costs.stopped:
                total = decision.format_amount(with_costs.total)
                raise AmbiguousInputError(
                    f"The live data: The result does not count {format_list(upload.unused_columns)}. "
                    f"If '{truncate_middle(name)}' is a cost, the status is stop.",
                    "cost_columns",
                    [
                        ReadOptionChoice(name, "it is a cost", f"totals {total}", cost_options),
                        ReadOptionChoice(NO_COLUMN, "it is no cost", options={"exclude": (*options.exclude, name)}),
                    ],
                )

    def _check_source(
        self, decision: FrozenDecision, source: Source, options: ReadOptions, keep: bool, is_holdout: bool = False
    ) -> LiveCheckResult:
        result, merged, changed_row_count = self._evaluate_source(decision, source, options, is_holdout)
        self.record_holdout_opened()
        if keep:
            self._store_live_results(merged, changed_row_count)
        else:
            self.audit_log.record_live_results(
                self.metadata.id, replace(self.live_results, kind=merged.kind, column=merged.column)
            )
        return result

    def _merge_upload(
        self, decision: FrozenDecision, upload: LiveUpload, options: ReadOptions, is_holdout: bool
    ) -> tuple[LiveResults, int]:
        """Return the stored results with `upload` merged in, and the number of stored rows that it changes."""
        stored, new_frame = self.live_results, upload.frame
        stored_frame = stored.frame.drop([upload.extended_day], errors="ignore")
        if is_holdout:
            new_frame = new_frame.assign(source="holdout")
        elif upload.is_study_data and upload.returns.is_dated and (self.has_holdout or self.has_rows_after_freeze):
            # A study file omits its holdout, which then arrives as a source. Later rows did not exist at the freeze.
            is_before_freeze = new_frame.index <= pd.Timestamp(decision.date)
            new_frame = new_frame.assign(source=new_frame["source"].mask(is_before_freeze, "holdout"))
        if is_holdout and stored.values:  # Live results take precedence over backtest rows with the same dates.
            frame, changed_row_count = merge_live_frames(new_frame, stored_frame)[0], 0
        else:
            frame, changed_row_count = merge_live_frames(stored_frame, new_frame)
            if overwrite_count := count_unadjusted_overwrites(stored_frame, new_frame):
                raise _build_cash_flow_question(
                    f"The equity differs from the kept results in {format_count(overwrite_count, 'row')}, "
                    "so it may include deposits or withdrawals that they do not."
                )
            if upload.is_missing_cash_flows and not new_frame.index.isin(stored_frame.index).all():
                raise _build_cash_flow_question(
                    "Earlier results of this account showed its deposits and withdrawals, and this equity does not."
                )
            stored = replace(
                stored,
                skipped_rows=upload.skipped_rows,
                unused_columns=tuple(upload.unused_columns),
                absent_markets=upload.absent_markets,
            )
            if upload.cash_flow_columns is not None:
                stored = replace(stored, cash_flow_columns=upload.cash_flow_columns)
        if not upload.is_study_data:
            stored = replace(
                stored,
                kind=upload.returns.provenance.kind,
                column=upload.returns.names[0],
                last_timestamp=max(filter(None, (stored.last_timestamp, upload.last_timestamp)), default=None),
            )
        if options.cash_flows == (NO_COLUMN,):  # The answer also covers stored rows that this source omits.
            frame = frame.replace({"source": {"unadjusted_equity": "live"}})
        return replace(stored.with_frame(frame), updated_at=_get_precise_timestamp()), changed_row_count

    def _retract_stop(self, previous_check: LiveCheckResult, merged: LiveResults) -> LiveResults:
        """Return `merged` as a clearing if it shows that the stored stop was a withdrawal, and otherwise raise."""
        decision, stored = previous_check.frozen, self.live_results
        jump_dates = find_jumps(decision, stored.frame).index
        is_explained = stored.dates and (merged.frame.loc[jump_dates, "source"] == "live").all()
        if not is_explained or is_stopped_without_jumps(decision, stored, -1):
            raise InputError(
                f"The kept results touched the stop line at {previous_check.stopped}, and the new data would undo "
                "that. If the kept results were wrong, clear them first."
            )
        return replace(merged, cleared_at=merged.updated_at)

    def record_holdout_opened(self) -> None:
        if self.has_holdout:
            self.audit_log.record_live_results(
                self.metadata.id, replace(self.live_results, holdout_opened_at=get_utc_timestamp())
            )

    def clear_live_results(self) -> None:
        cleared_results = LiveResults(self.metadata.round_number, cleared_at=_get_precise_timestamp())
        self._store_live_results(cleared_results, len(self.live_results.values))

    def _store_live_results(self, live_results: LiveResults, changed_row_count: int) -> None:
        self.audit_log.record_live_results(self.metadata.id, replace(live_results, updated_at=_get_precise_timestamp()))
        if changed_row_count:
            rows = format_count(changed_row_count, "row")
            self.audit_log.add_revision(f"On {get_utc_timestamp()}, {rows} of live results were changed or removed.")
