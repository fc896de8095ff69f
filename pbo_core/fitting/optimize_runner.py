"""The searches of `optimize`: one on all rows, one for each split and window, and one of random trials."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
lazy import joblib
lazy import optuna

from pbo_core.config.settings import ReadOptions, Settings
from pbo_core.engine.design_builders import build_cpcv_blocks, build_walk_forward_windows
from pbo_core.engine.nested import compute_check_scores, resolve_fixed_settings, take_rows
from pbo_core.errors import InputError
from pbo_core.fitting.backtester import Backtester, BacktestFunction, clear_memo, format_parameters
from pbo_core.fitting.checkpoints import CheckpointStore, load_searches, save_search
from pbo_core.fitting.execution import derive_seed, run_calls, validate_job_count, validate_result_options
from pbo_core.fitting.search import (
    CompletedTrial,
    SamplerFactory,
    SearchResult,
    SearchTask,
    create_optuna_study,
    silence_optuna,
)
from pbo_core.fitting.search_progress import SearchProgress
from pbo_core.io import MAX_CELLS
from pbo_core.io.inference.frequency import resolve_periods_per_year
from pbo_core.io.inference.kinds import KIND_DESCRIPTORS, check_percent_ambiguity
from pbo_core.io.parsed_table import make_row_index
from pbo_core.io.parsing.dates import remove_timezone
from pbo_core.io.parsing.names import deduplicate_names
from pbo_core.returns import NestedSearches, Provenance, Returns
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.files import resolve_path
from pbo_core.utils.text import format_count, truncate_middle
from pbo_core.utils.trial_labels import format_parameter_value

MAX_REFERENCE_TRIALS = 99
_CANDIDATE_OPTIONS = ("exclude", "cash", "not_cash", "set_aside", "market_parameter", "market_weights")
"""The options that name or combine columns, which differ in each search."""
_FULL_SEARCH, _REFERENCE_SEARCH = "all rows", "random trials"


def _parse_period_index(index: pd.Index, notes: list[str]) -> pd.Index:
    """Return a backtest's `index` as naive dates, or as row numbers if it holds integers."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif not isinstance(index, pd.DatetimeIndex) and not pd.api.types.is_integer_dtype(index):
        try:
            index = pd.to_datetime(index.astype(str), format="ISO8601")
        except TypeError, ValueError:
            raise InputError(
                f"The backtest returned a Series whose index starts with {truncate_middle(repr(index[0]))}; expected "
                "dates or row numbers. Convert it with pandas.to_datetime."
            ) from None
    if not (index.is_monotonic_increasing and index.is_unique):
        raise InputError(
            "The backtest returned a Series whose index repeats or goes back; expected one result per period, oldest "
            "first. Sort it, and combine the results of each date."
        )
    return (
        remove_timezone(index.rename(None), notes)
        if isinstance(index, pd.DatetimeIndex)
        else make_row_index(len(index))
    )


def _to_stored_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return `parameters` with text for each categorical choice that is not a finite number."""
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in parameters.items()}
    return {
        name: value if type(value) in (int, float) and np.isfinite(float(value)) else format_parameter_value(value)
        for name, value in values.items()
    }


@dataclass(frozen=True, eq=False)
class OptimizeRunner:
    """The searches of one study. The constructor validates the arguments, before any backtest."""

    backtest: BacktestFunction
    n_trials: int
    sampler: SamplerFactory | None
    n_jobs: int | None
    checkpoint_directory: str | os.PathLike[str] | None
    settings: Settings
    options: ReadOptions

    def __post_init__(self) -> None:
        if find_spec("optuna") is None:
            raise ImportError('`optimize` needs Optuna. Install it with: pip install "pbo-workbench[optimize]"')
        if not callable(self.backtest):
            raise InputError(
                f"`backtest` has type {type(self.backtest).__name__}; expected a function backtest(trial)."
            )
        if not isinstance(self.n_trials, int | np.integer) or self.n_trials < 2:
            raise InputError(f"`n_trials` is {self.n_trials!r}; expected the trials of each search, at least 2.")
        if (self.settings.n_trials or self.n_trials) < self.n_trials:
            raise InputError(
                f"`spec` states {self.settings.n_trials:,} trials in all, but each search runs {self.n_trials:,}. "
                "Remove `n_trials` from `spec`."
            )
        validate_job_count(self.n_jobs)
        validate_result_options(self.options, "optimize", _CANDIDATE_OPTIONS)
        for name, expected in (("rule", "best"), ("search", "adaptive")):
            if (value := getattr(self.settings, name)) not in (None, expected):
                raise InputError(
                    f"`{name}` is {value!r}, but `optimize` measures an optimizer's best trial. Set it to {expected!r}."
                )
        _ = self._sampler_name

    @property
    def _sampler_factory(self) -> SamplerFactory:
        return optuna.samplers.TPESampler if self.sampler is None else self.sampler

    @cached_property
    def _sampler_name(self) -> str:
        """The sampler's class name. Raise `InputError` unless the factory returns a new sampler on each call."""
        message = (
            f"`sampler` is {truncate_middle(repr(self.sampler))}; expected a function that takes `seed` and returns a "
            "new sampler, so that no search learns from another: lambda seed: optuna.samplers.TPESampler(seed=seed)."
        )
        try:
            first, second = (self._sampler_factory(seed=0) for _ in range(2))
        except TypeError as error:
            raise InputError(message) from error
        if first is second or not isinstance(first, optuna.samplers.BaseSampler):
            raise InputError(message)
        return type(first).__name__

    @cached_property
    def _probe(self) -> tuple[Backtester, FloatArray, str]:
        """The backtester with its index, and the results and digest of one random trial, which gives that index."""
        backtester = Backtester(self.backtest, derive_seed(self.settings.seed), secrets.token_hex(16))
        with silence_optuna():
            study = create_optuna_study(optuna.samplers.RandomSampler(self._derive_search_seed(_REFERENCE_SEARCH)))
        for _ in range(self.n_trials):
            trial = study.ask()
            try:
                index, results = backtester.run_trial(trial)
            except optuna.TrialPruned:
                continue
            if not trial.params:
                raise InputError("`backtest` suggested no parameter; expected a call such as trial.suggest_int.")
            return replace(backtester, index=index), results, joblib.hash((repr(trial.distributions), results))
        raise InputError(
            f"All of {self.n_trials:,} random trials were pruned; expected at least one result. "
            "Raise `n_trials`, or suggest only valid parameters."
        )

    @property
    def _divisor(self) -> float:
        return 100 if self.options.kind == "percent" else 1

    def _derive_search_seed(self, name: str) -> int:
        return derive_seed(self.settings.seed, name)

    @cached_property
    def probe_returns(self) -> Returns:
        """A one-column matrix with the dates, unit and frequency that every trial will have."""
        backtester, results, _ = self._probe
        assert backtester.index is not None
        notes = list[str]()
        index = _parse_period_index(backtester.index, notes)
        periods_per_year = resolve_periods_per_year(index, self.options.periods_per_year, notes)
        values, unit = results[:, None] / self._divisor, KIND_DESCRIPTORS[self.options.kind or "return"].unit
        if self.options.kind is None:
            check_percent_ambiguity(values, periods_per_year)
        interpretation = f"backtested {'profit' if unit == 'pnl' else 'returns'}"
        provenance = Provenance(optimizer="pbo.optimize")
        return Returns(
            values, ("probe",), index, unit, periods_per_year, interpretation, tuple(notes), provenance=provenance
        )

    def _build_task(self, name: str, template: Returns, output_rows: IntArray, train_rows: IntArray) -> SearchTask:
        is_reference = name == _REFERENCE_SEARCH
        return SearchTask(
            name=name,
            backtester=self._probe[0],
            create_sampler=optuna.samplers.RandomSampler if is_reference else self._sampler_factory,
            seed=self._derive_search_seed(name),
            n_trials=min(self.n_trials, MAX_REFERENCE_TRIALS) if is_reference else int(self.n_trials),
            train_rows=output_rows[train_rows],
            train_template=take_rows(template, train_rows),
            divisor=self._divisor,
            settings=self.settings,
            is_every_trial_kept=is_reference or name == _FULL_SEARCH,
        )

    def _run_tasks(self, tasks: Sequence[SearchTask]) -> dict[str, SearchResult]:
        """Return each task's result by name, reading and writing checkpoints in this process."""
        paths, results = {}, {}
        if self.checkpoint_directory is not None:
            store = CheckpointStore(resolve_path(self.checkpoint_directory), self._probe[2])
            paths = {task.name: store.compute_path(task) for task in tasks}
            results = load_searches(tasks, paths)
        calls = [joblib.delayed(SearchTask.run_search)(task) for task in tasks if task.name not in results]
        reporter = SearchProgress(len(tasks), len(results), joblib.effective_n_jobs(self.n_jobs))
        reporter.report_progress()
        try:
            with run_calls(calls, self.n_jobs, is_ordered=False) as finished_searches:
                for result in finished_searches:
                    results[result.name] = result
                    if paths:
                        save_search(paths[result.name], result)
                    reporter.durations.append(result.duration_seconds)
                    reporter.report_progress()
        finally:
            clear_memo()
        return results

    def run_searches(self, template: Returns) -> Returns:
        """Return the trials of the search on all rows of `template`, with the other searches' winners in `nested`.

        `template` is `probe_returns` under the read options. The result still has the rows outside `start` and `end`.
        """
        probe, settings = self.probe_returns, self.settings
        fixed_settings = resolve_fixed_settings(template, settings)
        layouts = {
            "split": build_cpcv_blocks(template, settings).split_layout,
            "window": build_walk_forward_windows(template, settings).split_layout,
        }
        column_count = max(self.n_trials, sum(map(len, layouts.values())) + MAX_REFERENCE_TRIALS)
        if (cell_count := column_count * probe.row_count) > MAX_CELLS:
            raise InputError(
                f"The searches would produce {cell_count:,} results, and the limit is {MAX_CELLS:,}. "
                "Lower `n_trials`, `k_test` or `n_groups`."
            )
        output_rows = probe.index.get_indexer(template.index)
        train_rows = dict.fromkeys((_FULL_SEARCH, _REFERENCE_SEARCH), np.arange(template.row_count)) | {
            f"{noun} {split + 1}": layout.get_row_indices("train", split)
            for noun, layout in layouts.items()
            for split in range(len(layout))
        }
        results = self._run_tasks(
            [self._build_task(name, template, output_rows, rows) for name, rows in train_rows.items()]
        )
        full_search = results[_FULL_SEARCH]
        split_winners, window_winners = (
            [results[f"{noun} {split + 1}"].winner for split in range(len(layout))] for noun, layout in layouts.items()
        )
        trial_groups = split_winners, window_winners, results[_REFERENCE_SEARCH].trials
        distinct_trials = {_make_trial_key(trial): trial for group in trial_groups for trial in group}
        columns = {key: column for column, key in enumerate(distinct_trials)}
        split_columns, window_columns, reference_columns = (
            np.array([columns[_make_trial_key(trial)] for trial in group]) for group in trial_groups
        )
        values = self._stack_results(list(distinct_trials.values()))[output_rows]
        nested = NestedSearches(
            values=values,
            check_scores=compute_check_scores(values, template, settings),
            names=deduplicate_names([name for name, _ in distinct_trials], []),
            index=template.index,
            parameters=tuple(_to_stored_parameters(trial.parameters) for trial in distinct_trials.values()),
            split_winners=split_columns,
            window_winners=window_columns,
            reference_columns=reference_columns,
            best_trial_name=_format_trial_name(full_search.winner),
            trial_count=full_search.trial_count,
            pruned_count=full_search.trial_count - len(full_search.trials),
            sampler=self._sampler_name,
            fixed_settings=fixed_settings,
            explicit_setting_names=tuple(name for name in fixed_settings if name in settings.model_fields_set),
        )
        return self._build_matrix(full_search.trials, nested)

    def _stack_results(self, trials: Sequence[CompletedTrial]) -> FloatArray:
        return np.column_stack([trial.results for trial in trials]) / self._divisor

    def _build_matrix(self, trials: Sequence[CompletedTrial], nested: NestedSearches) -> Returns:
        names = tuple(map(_format_trial_name, trials))
        note = (
            f"The candidates are the {format_count(nested.trial_count, 'trial')} of one search on the whole history"
            + (f", less {nested.pruned_count:,} that were pruned" if nested.pruned_count else "")
            + f". {nested.sampler}, with seed {self.settings.seed}, was run again for each of "
            f"{format_count(len(nested.split_winners), 'split')} and "
            f"{format_count(len(nested.window_winners), 'window')}."
        )
        return replace(
            self.probe_returns,
            values=self._stack_results(trials),
            names=names,
            notes=(note, *self.probe_returns.notes),
            parameters=pd.DataFrame([_to_stored_parameters(trial.parameters) for trial in trials], pd.Index(names)),
            nested=nested,
        )


def _make_trial_key(trial: CompletedTrial) -> tuple[str, bytes]:
    """Return a key that repeated trials share. The text alone may be equal for different categorical choices."""
    return format_parameters(trial.parameters), trial.results.tobytes()


def _format_trial_name(trial: CompletedTrial) -> str:
    return f"trial={trial.number}, {format_parameters(trial.parameters)}"
