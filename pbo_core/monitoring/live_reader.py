"""Extraction of the frozen pick's results from a series, an extended matrix or a sweep's newer prices."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pbo_core.config.settings import ReadOptions, ValueKind
from pbo_core.diagnostics.decision.outlook import compute_cumulative_results
from pbo_core.errors import AmbiguousInputError, InputError, ReadOptionChoice
from pbo_core.io import LOAD_OPTIONS, ParsedTable, Source, interpret_table
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS, build_kind_ambiguity_error
from pbo_core.io.layouts.account_history import find_cash_flow_columns, is_missing_cash_flows
from pbo_core.io.layouts.unused_columns import UnusedColumns
from pbo_core.monitoring import live_table, live_validation, trading_days
from pbo_core.monitoring.frozen_decision import FrozenDecision
from pbo_core.monitoring.live_markets import find_absent_markets, pool_live_markets
from pbo_core.monitoring.live_results import LiveResults, RowSource, fold_carried_rows
from pbo_core.monitoring.live_warnings import describe_skipped_rows
from pbo_core.monitoring.total_loss import floor_negative_equity
from pbo_core.returns import Returns, format_row_label
from pbo_core.utils.text import format_count, truncate_middle

MIN_ROWS_TO_INFER_KIND = 60
"""Fewer rows cannot show whether they are per-period results or a running total."""
_LOG_HEADING_PATTERN = re.compile(r"^log|log.?ret|(?<![a-z])(log|ln)(?![a-z])", re.IGNORECASE)
_PERIOD_FREQUENCIES = {"day": "D", "week": "D", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False)
class LiveUpload:
    """The rows that one source adds to the stored results."""

    frame: pd.DataFrame
    """In the form of `LiveResults.frame`."""
    returns: Returns
    last_timestamp: str | None
    skipped_rows: dict[str, int]
    is_study_data: bool
    """Whether the source extends the backtest, and is not an account's record."""
    extended_day: pd.Timestamp | None
    """The stored day to which the source adds later readings. That is no restatement."""
    cash_flow_count: int
    cash_flow_columns: tuple[str, ...] | None
    is_missing_cash_flows: bool
    """Whether the source is equity alone, and an earlier one showed the account's deposits and withdrawals."""
    unused_columns: UnusedColumns
    absent_markets: tuple[str, ...]

    @property
    def description(self) -> str:
        names, carried_count = self.returns.names, int(self.frame["is_carried"].sum())
        columns = f"'{truncate_middle(names[0])}'" if len(names) == 1 else "the frozen strategy's candidates"
        span = f", from {format_row_label(self.frame.index, 0)}" if len(self.frame) else ""
        sentences = (
            f"Read {columns} as {self.returns.interpretation}: "
            f"{format_count(len(self.frame) - carried_count, 'row')} after the history{span}.",
            f"Carried {format_count(carried_count, 'non-trading row')} into the next trading day."
            if carried_count
            else "",
            f"Took deposits or withdrawals out of {format_count(self.cash_flow_count, 'row')}."
            if self.cash_flow_count
            else "",
            describe_skipped_rows(self.skipped_rows),
        )
        return " ".join(filter(None, sentences))


@dataclass(frozen=True, eq=False)
class LiveReader:
    """Reads sources for one frozen decision. `history` is the study's matrix, which was read with `study_options`."""

    frozen: FrozenDecision
    stored: LiveResults
    history: Returns
    study_options: ReadOptions

    def read_source(self, source: Source, options: ReadOptions) -> LiveUpload:
        """Return the pick's results after the backtest, reading `source` with the user's `options`."""
        inherited_options = ReadOptions.from_dict(
            {name: getattr(self.study_options, name) for name in (*LOAD_OPTIONS, "missing")} | options.explicit_values
        )
        try:
            pooled = pool_live_markets(source, self.frozen, self.history, self.study_options, options)
            matrix = pooled or live_table.rerun_sweep(source, self.frozen, self.history, options)
            table = live_table.load_live_table(matrix or source, self.frozen, options, inherited_options)
            live_validation.validate_unread_rows(table, self.frozen, options)
            live_validation.validate_single_system(table)
            has_pick_columns = self.frozen.weights.keys() <= set(table.names)
            is_matrix = has_pick_columns and len(set(table.names).intersection(self.history.names)) > 1
            if returns := table.source_returns:
                live_table.validate_pick_columns(returns.names, self.frozen, self.history)
                return self._build_upload(table, returns, is_matrix, is_pooled=pooled is not None)
            table = live_table.select_pick_columns(table, self.frozen, self.history, options)
            unused_columns = {name: item for name, item in table.unused_columns.items() if name not in options.exclude}
            table = replace(table, unused_columns=unused_columns)
            options = (inherited_options if has_pick_columns else options).with_changes(
                exclude=(), level_restart=options.level_restart or "always"
            )
            if self.frozen.unit == "return":
                table = floor_negative_equity(table, options)
            if not (options.kind or table.kind):
                options = options.with_changes(kind=self._resolve_kind(table, options, is_matrix))
            return self._build_upload(table, _interpret_live_table(table, options), is_matrix)
        except InputError as error:
            raise error.prefix_message("The live data") from None

    def _resolve_kind(self, table: ParsedTable, options: ReadOptions, is_matrix: bool) -> ValueKind | None:
        """Return the remembered or inherited kind of `table`, or None to infer it. Ask if neither is reliable."""
        name, is_short = table.names[0], len(table.index) < MIN_ROWS_TO_INFER_KIND
        kind = self.stored.kind if self.stored.column == name and not is_matrix else None
        if name in self.frozen.weights and (is_matrix or not is_short):
            kind = kind or self.study_options.kind
        if is_short and kind:
            return kind
        inferred = None
        with suppress(InputError):
            inferred = interpret_table(table, options)
        subject = f"Column '{truncate_middle(name)}'"
        if is_short and not (is_matrix and inferred and inferred.interpretation == self.history.interpretation):
            rows = format_count(len(table.index), "row")
            question = f"{subject} has {rows}, and `kind` is inferred only from {MIN_ROWS_TO_INFER_KIND} or more."
            raise self._build_kind_question(table, options, question)
        if inferred and kind and inferred.provenance.has_starting_level != KIND_DESCRIPTORS[kind].is_level:
            question = f"{subject} held {KIND_DESCRIPTORS[kind].label} before, and no longer looks like it."
            raise self._build_kind_question(table, options, question)
        # The values alone cannot distinguish log returns from simple returns.
        may_be_log = self.study_options.kind == "log_return" or _LOG_HEADING_PATTERN.search(name)
        is_simple = inferred and inferred.interpretation == KIND_DESCRIPTORS["return"].interpretation
        if not kind and is_simple and may_be_log and name not in self.frozen.weights:
            question = f"{subject} could hold simple or log returns."
            raise build_kind_ambiguity_error(question, ("return", "log_return"), len(table.index))
        return kind

    def _build_kind_question(self, table: ParsedTable, options: ReadOptions, question: str) -> InputError:
        """Return an error that offers each kind that works, and names those that fit but need another row."""
        choices, labels_by_error = [], dict[str, list[str]]()
        for kind, descriptor in KIND_DESCRIPTORS.items():
            try:
                returns = _interpret_live_table(table, options.with_changes(kind=kind))
            except InputError:
                continue
            try:
                results = self._build_upload(table, returns, is_matrix=False).frame["value"].to_numpy()
            except live_validation.ScaleMismatchError, AmbiguousInputError:
                continue
            except InputError as error:
                labels_by_error.setdefault(str(error), []).append(descriptor.label)
                continue
            total = compute_cumulative_results(np.append(0.0, results), returns.unit)[-1]
            choices.append(ReadOptionChoice(kind, descriptor.label, f"totals {self.frozen.format_amount(total)}"))
        refusals = [f"As {' or '.join(labels)}: {error}" for error, labels in labels_by_error.items()]
        if choices:
            return AmbiguousInputError(" ".join([question, *refusals]), "kind", choices)
        no_fit = "No `kind` gives results of the backtest's size, so the data is in another unit or size. Rescale it."
        return InputError(" ".join([question, *(refusals or [no_fit])]))

    def _build_upload(
        self, table: ParsedTable, returns: Returns, is_matrix: bool, is_pooled: bool = False
    ) -> LiveUpload:
        """Return the validated rows of `returns` after the backtest, one per day unless the study is intraday."""
        frozen, history, has_levels = self.frozen, self.history, returns.provenance.has_starting_level
        values = frozen.compute_pick_results(returns) if returns.candidate_count > 1 else returns.values[:, 0]
        raw_results = pd.Series(values, returns.index)
        is_history, matches_backtest = self._find_history_rows(raw_results)
        is_study_data = is_matrix or matches_backtest
        frame = self._build_frame(raw_results, is_study_data)
        is_polled = has_levels and history.period_name == "day"
        if len(frame) < len(raw_results) and not is_polled:
            live_validation.validate_frequency(returns.index, frozen, history)
        trading_rows = frame if frame["is_carried"].all() else frame[~frame["is_carried"]]
        live_validation.validate_frequency(trading_rows.index, frozen, history)
        live_validation.validate_unit_and_scale(returns, fold_carried_rows(frame, returns.unit), frozen)
        # An account's levels need not continue from the holdout's last row.
        stored_frame = self.stored.frame
        previous = stored_frame if is_study_data else stored_frame[stored_frame["source"] != "holdout"]
        live_validation.validate_trade_overlap(table, frame["value"], previous["value"])
        live_validation.validate_continuity(table, returns, previous, history)
        if not is_history.any():
            live_validation.validate_starting_level(table, returns, previous.index, frozen, history)
        if is_history.all():
            raise InputError(
                "There is no row after the studied history, which ends at "
                f"{frozen.history_ends or f'row {history.row_count}'}. Give later results."
            )
        results, extended_day = raw_results[~is_history], None
        if not returns.is_dated:
            results = results.set_axis(pd.RangeIndex(1, len(results) + 1))
        elif is_polled:
            level_times = pd.DatetimeIndex(table.index)
            results = trading_days.resolve_partial_days(results, level_times, self.stored)
            extended_day = trading_days.find_extended_day(level_times, self.stored)
        skipped_rows = {
            "backtest" if matches_backtest else "inside_history": int(is_history.sum()),
            "starting_level": int(has_levels),
            **{str(reason): count for reason, count in returns.provenance.skipped_rows.items()},
        }
        source: RowSource = "unadjusted_equity" if not is_study_data and _is_unadjusted(table, returns) else "live"
        return LiveUpload(
            self._build_frame(results, is_study_data).assign(source=source),
            returns,
            last_timestamp=str(returns.index[-1]) if returns.is_dated else None,
            skipped_rows={reason: count for reason, count in skipped_rows.items() if count},
            is_study_data=is_study_data,
            extended_day=extended_day,
            cash_flow_count=sum(int(np.count_nonzero(table.cash_flows.get(name, ()))) for name in returns.names),
            cash_flow_columns=None if is_study_data else find_cash_flow_columns(table),
            is_missing_cash_flows=source != "live" and is_missing_cash_flows(table, self.stored.cash_flow_columns),
            unused_columns=table.unused_columns,
            absent_markets=find_absent_markets(returns, frozen, history, int((~is_history).sum())) if is_pooled else (),
        )

    def _build_frame(self, results: pd.Series, is_study_data: bool) -> pd.DataFrame:
        results = trading_days.aggregate_by_day(results, self.history, self.frozen.unit)
        is_carried = trading_days.find_non_trading_rows(results, self.frozen, self.history)
        return pd.DataFrame({"value": results, "is_carried": is_carried & ((results == 0) | (not is_study_data))})

    def _find_history_rows(self, results: pd.Series) -> tuple[np.ndarray, bool]:
        """Return which `results` are inside the studied history, and whether they equal the backtest's.

        Without dates, the history is a prefix that equals the backtest.
        """
        history, index = self.history, results.index
        backtest = pd.Series(self.frozen.compute_pick_results(history), history.index)
        if not (isinstance(index, pd.DatetimeIndex) and self.frozen.history_ends):
            is_match = len(results) >= len(backtest) and _is_close(results.iloc[: len(backtest)], backtest)
            return np.arange(len(results)) < len(backtest) * is_match, is_match
        end = pd.Timestamp(self.frozen.history_ends)
        # Compare periods, because sources use different timestamps for the same day or month.
        frequency = _PERIOD_FREQUENCIES.get(history.period_name)
        is_history = index.to_period(frequency) <= end.to_period(frequency) if frequency else index <= end
        overlap, backtest = trading_days.aggregate_by_day(results[is_history], history, history.unit).align(
            trading_days.aggregate_by_day(backtest, history, history.unit), join="inner"
        )
        return np.asarray(is_history), bool(overlap.any()) and _is_close(overlap, backtest)


def _interpret_live_table(table: ParsedTable, options: ReadOptions) -> Returns:
    return interpret_table(floor_negative_equity(table, options) if options.kind else table, options)


def _is_close(results: pd.Series, backtest: pd.Series) -> bool:
    return bool(np.allclose(results, backtest, rtol=1e-3, atol=1e-5))


def _is_unadjusted(table: ParsedTable, returns: Returns) -> bool:
    """Return whether `returns` come from account levels that a deposit or withdrawal could have moved."""
    if returns.provenance.has_cash_flows:
        return False
    if not returns.provenance.has_starting_level:
        return live_table.is_derived_from_equity(table)
    return live_validation.get_first_level(table, returns) > 0
