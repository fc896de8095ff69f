"""The fits of a refit study: forward fits for the verdict, and fits on the CPCV splits for the paths."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pbo_core.config.settings import DESIGN_SETTINGS, ReadOptions, Settings
from pbo_core.engine.design_builders import WindowDesign, build_windows_from_index, get_min_score_rows
from pbo_core.engine.purging import PeriodMap, PurgedGroups, get_train_test_indices
from pbo_core.engine.refit import compute_path_indices
from pbo_core.errors import InputError
from pbo_core.fitting.execution import validate_result_options
from pbo_core.fitting.fitter import CandidateFitter, FitTask
from pbo_core.io import MAX_CELLS
from pbo_core.io.inference.adjustments import resolve_date_slice
from pbo_core.io.inference.frequency import resolve_periods_per_year
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS, check_percent_ambiguity
from pbo_core.io.parsed_table import make_row_index
from pbo_core.io.parsing.dates import remove_timezone
from pbo_core.returns import Note, Provenance, Returns, SplitFits
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.text import format_count

FIT_SETTING_NAMES = (*DESIGN_SETTINGS["walk-forward"], "kind", "label_horizon_bars")
"""Settings that apply to the fits, not to the resulting matrix, whose horizon is its own longest label."""
LONGEST_LABEL_KEY = "longest_label"


@dataclass(frozen=True, eq=False)
class RefitRunner:
    """The fits of one refit study. The constructor validates the design, before any model is fitted."""

    fitter: CandidateFitter
    periods: PeriodMap
    settings: Settings
    options: ReadOptions
    notes: list[str]
    row_labels: pd.Index | None = None
    """The index of the user's table, if known."""

    def __post_init__(self) -> None:
        validate_result_options(self.options, "refit")
        if self.settings.k_test < 2:
            raise InputError(
                f"`k_test` is {self.settings.k_test}; expected at least 2, because each group's candidate is "
                "selected on the other test groups of its splits."
            )
        blocks = self._purged_groups.blocks
        if (cell_count := blocks.n_paths * blocks.row_count * len(self.fitter.candidates.names)) > MAX_CELLS:
            raise InputError(
                f"The fits would produce {cell_count:,} results, and the limit is {MAX_CELLS:,}. "
                "Lower `k_test` or `n_groups`, or use a smaller `grid`."
            )

    @cached_property
    def _period_index(self) -> pd.Index:
        """Each period's time-zone-naive timestamp, or its row number if the data has no dates."""
        index = self.periods.index
        if isinstance(index, pd.DatetimeIndex):
            return remove_timezone(index.rename(None), self.notes)
        return make_row_index(len(index))

    @cached_property
    def _purged_groups(self) -> PurgedGroups:
        """The CPCV groups, which exclude the periods after `end`."""
        period_count = resolve_date_slice(self._period_index, self.options, []).stop
        return PurgedGroups.from_periods(self.periods.take_first_periods(period_count), self.settings)

    def _aggregate_by_period(self, results: FloatArray, task: FitTask) -> tuple[IntArray, FloatArray]:
        """Return the test periods of `task` and their [period, candidate] results, from [test row, candidate].

        Profits in money are summed. Returns are averaged, as the rows of a period split its capital equally.
        """
        test_periods, first_rows, row_counts = np.unique(
            self.periods.row_periods[task.test_indices], return_index=True, return_counts=True
        )
        totals = np.add.reduceat(results, first_rows)
        if self.options.kind == "pnl":
            return test_periods, totals
        return test_periods, totals / row_counts[:, None] / (100 if self.options.kind == "percent" else 1)

    def _build_task(self, name: str, roles: IntArray) -> FitTask:
        train, test = get_train_test_indices(roles)
        labels = None if self.row_labels is None else self.row_labels.take(test)
        return FitTask(name, train, test, self.periods.index.take(self.periods.row_periods[test]), labels)

    def _build_forward_tasks(self, windows: WindowDesign) -> list[FitTask]:
        """Return a task for each window. Raise `InputError` if purging leaves one too few training periods."""
        tasks = []
        train_ranges, test_ranges = np.split(windows.split_layout.row_ranges, 2)
        for number, (train_range, test_range) in enumerate(zip(train_ranges, test_ranges, strict=True), 1):
            roles, name = self.periods.compute_row_roles(train_range, test_range[None]), f"forward window {number}"
            self.periods.validate_train_size(roles, get_min_score_rows(self.settings), name, "Raise `train_bars`.")
            tasks.append(self._build_task(name, roles))
        return tasks

    def _build_design_notes(self, windows: WindowDesign, max_label_span: int) -> list[str]:
        """Return the notes that describe the windows, the purging and any aggregation of rows."""
        training_span = (
            "all earlier periods" if windows.anchored else f"the {format_count(windows.train_bars, 'period')} before it"
        )
        notes = [
            Note(
                "Each candidate is a model that was refit for each of "
                f"{format_count(len(windows.split_layout), 'window')}, on {training_span}. "
                f"The first {format_count(int(windows.edges[0]), 'period')} only trained.",
                "refit",
            ),
            "Training samples were purged by their labels, the longest of which spans "
            f"{format_count(max_label_span, 'period')}."
            if max_label_span
            else "No label was said to reach past its own period, so the fits were not purged.",
        ]
        if len(self.periods) < len(self.periods.row_periods):
            aggregation = "sum" if self.options.kind == "pnl" else "mean"
            notes.append(f"Samples with one timestamp are one period, whose result is their {aggregation}.")
        return notes

    def run_forward_fits(self) -> Returns:
        """Return each candidate's results on the walk-forward test windows, each fitted only on earlier rows."""
        candidates, periods = self.fitter.candidates, self.periods
        windows = build_windows_from_index(periods.local_index, self.settings, horizon=0)
        index, tasks = self._period_index[windows.edges[0] :], self._build_forward_tasks(windows)
        resolve_date_slice(index, self.options, [])  # Raises before any fit if `start` and `end` select no rows.
        task_results = zip(self.fitter.run_tasks(tasks, "Fitting forward"), tasks, strict=True)
        values = np.concatenate([self._aggregate_by_period(results, task)[1] for results, task in task_results])
        max_label_span = periods.compute_max_label_span(0, len(periods))
        notes = [*self._build_design_notes(windows, max_label_span), *self.notes]
        periods_per_year = resolve_periods_per_year(index, self.options.periods_per_year, notes)
        if self.options.kind is None:
            check_percent_ambiguity(values, periods_per_year)
        unit = KIND_DESCRIPTORS[self.options.kind or "return"].unit
        explicit_values = self.settings.explicit_values | self.options.explicit_values
        return Returns(
            values,
            candidates.names,
            index,
            unit,
            periods_per_year,
            f"{'profit' if unit == 'pnl' else 'returns'} of forward fits",
            tuple(notes),
            candidates.parameters,
            holding_bars_by_name=dict.fromkeys(
                candidates.names, periods.compute_max_label_span(windows.edges[0], self._purged_groups.blocks.row_count)
            ),
            provenance=Provenance(
                is_refit=True,
                fit_settings={name: value for name, value in explicit_values.items() if name in FIT_SETTING_NAMES}
                | {LONGEST_LABEL_KEY: max_label_span},
            ),
        )

    def add_cpcv_fits(self, forward_returns: Returns) -> Returns:
        """Return a copy of `forward_returns` whose `fits` hold every candidate's results on every CPCV split."""
        groups = self._purged_groups
        periods, blocks = groups.periods, groups.blocks
        tasks = [
            self._build_task(f"split {split + 1}", groups.compute_row_roles(split)) for split in range(blocks.n_splits)
        ]
        # Remainder periods outside every group are never tested, and their zeros are never read.
        values = np.zeros((blocks.n_paths, blocks.row_count, forward_returns.candidate_count))
        for task, path_indices, row_results in zip(
            tasks, compute_path_indices(blocks), self.fitter.run_tasks(tasks, "Fitting CPCV"), strict=True
        ):
            test_periods, results = self._aggregate_by_period(row_results, task)
            values[path_indices[np.searchsorted(blocks.edges, test_periods, "right") - 1], test_periods] = results
        label_end_periods = np.maximum.reduceat(periods.label_end_periods, periods.row_offsets[:-1])
        index = self._period_index[: blocks.row_count]
        return replace(
            forward_returns,
            fits=SplitFits(
                values, forward_returns.names, index, label_end_periods, blocks.edges, blocks.k_test, blocks.embargo
            ),
        )
