"""A directory of finished searches, from which an interrupted `optimize` resumes."""

import inspect
import json
import pickle
import zipfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
lazy import joblib
lazy import optuna

from pbo_core.errors import InputError
from pbo_core.fitting.isolated_trial import IsolatedTrial
from pbo_core.fitting.search import CompletedTrial, SearchResult, SearchTask, TrialRecord, format_search_space
from pbo_core.utils.files import make_write_error, write_file_atomically
from pbo_core.version import __version__

_MAX_CHECKED_NUMBERS = 12
"""The most values of one numeric parameter for which a resumed run repeats a backtest."""


def _describe_code(function: object) -> str:
    """Return the source of `function`, or its name if that is unavailable."""
    if isinstance(function, partial):
        return _describe_code(function.func)
    try:
        return inspect.getsource(function)  # type: ignore[arg-type]
    except OSError, TypeError:
        return str(getattr(function, "__qualname__", type(function).__name__))


def _hash_sampler(task: SearchTask) -> str:
    """Return a digest of the sampler's initial state or, if it cannot be pickled, of its factory's source."""
    try:
        return str(joblib.hash(task.create_sampler(seed=task.seed)))
    except pickle.PicklingError, TypeError, AttributeError:
        return _describe_code(task.create_sampler)


@dataclass(frozen=True)
class CheckpointStore:
    """One file per search, named by a digest of its inputs, so that a changed search never reads an earlier result."""

    directory: Path
    probe_digest: str
    """A digest of the first trial's search space and results."""

    def __post_init__(self) -> None:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise make_write_error(self.directory, error) from None

    def compute_path(self, task: SearchTask) -> Path:
        template, objective = task.train_template, task.settings.objective
        inputs = (
            (__version__, optuna.__version__, self.probe_digest, _describe_code(task.backtester.function)),
            (task.name, task.seed, task.n_trials, _hash_sampler(task), task.train_rows, task.divisor),
            (_describe_code(objective) if callable(objective) else objective, task.settings.selection_tie),
            f"{task.compute_score(template.values):.9g}",  # The first trial's score reflects the objective's arguments.
            (template.unit, template.periods_per_year, template.capital),
            [None if series is None else series.tolist() for series in (template.benchmark, template.risk_free)],
        )
        return self.directory / f"search-{joblib.hash(inputs)}.npz"


def save_search(path: Path, result: SearchResult) -> None:
    header = {
        "trials": [(trial.number, trial.parameters) for trial in result.trials],
        "winner_position": result.winner_position,
        "records": result.records,
    }
    results = np.array([trial.results for trial in result.trials])
    write_file_atomically(path, lambda file: np.savez(file, header=json.dumps(header, default=repr), results=results))


def _read_search(path: Path, name: str) -> SearchResult | None:
    """Return the stored result, or None if it is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            header, results = json.loads(str(arrays["header"])), arrays["results"]
        trials = [
            CompletedTrial(number, parameters, row)
            for (number, parameters), row in zip(header["trials"], results, strict=True)
        ]
        return SearchResult(name, trials, header["winner_position"], [TrialRecord(*row) for row in header["records"]])
    except OSError, EOFError, ValueError, LookupError, zipfile.BadZipFile:
        return None


def _select_records(searches: Mapping[SearchTask, SearchResult]) -> list[tuple[SearchTask, TrialRecord]]:
    """Return the trials to repeat: each winner, and a completed and a pruned trial for each value of each parameter.

    Of a parameter's numbers, only `_MAX_CHECKED_NUMBERS` are covered, evenly spaced in rank from lowest to highest.
    """
    entries = [(task, result.records[result.winner.number]) for task, result in searches.items()]
    winner_count = len(entries)
    entries += [(task, record) for task, result in searches.items() for record in result.records]
    first_positions: dict[tuple[str, bool, str | None], dict[float, int]] = defaultdict(dict)
    for position, (_, record) in enumerate(entries):
        for name, value in record.parameters.items():
            choice, number = (None, value) if isinstance(value, int | float) else (repr(value), 0)
            first_positions[name, record.outcome is None, choice].setdefault(number, position)
    selected_positions = set(range(winner_count))
    for positions in first_positions.values():
        numbers = sorted(positions)
        ranks = np.linspace(0, len(numbers) - 1, _MAX_CHECKED_NUMBERS).round().astype(int)
        selected_positions.update(positions[numbers[rank]] for rank in ranks)
    return [entries[position] for position in sorted(selected_positions)]


def _is_reproduced(task: SearchTask, record: TrialRecord) -> bool:
    """Return whether a new backtest of the stored trial has the same search space and outcome."""
    trial = optuna.trial.FixedTrial(record.parameters, record.number)
    try:
        outcome = task.compute_outcome(task.backtester.call_function(IsolatedTrial(trial)).to_numpy(np.float64))
    except optuna.TrialPruned:
        outcome = None
    except InputError:
        return False
    if format_search_space(trial.distributions) != record.search_space:
        return False
    if outcome is None or record.outcome is None:
        return outcome is record.outcome
    return bool(np.allclose(outcome, record.outcome, rtol=1e-9, atol=0))


def load_searches(tasks: Sequence[SearchTask], paths: Mapping[str, Path]) -> dict[str, SearchResult]:
    """Return the stored results by name or, if any repeated trial differs, delete them all and return none.

    A changed trial could have won any search, and an interrupted run must not leave old files among new ones.
    """
    searches = {task: result for task in tasks if (result := _read_search(paths[task.name], task.name))}
    if all(_is_reproduced(task, record) for task, record in _select_records(searches)):
        return {task.name: result for task, result in searches.items()}
    for path in paths.values():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise make_write_error(path, error) from None
    return {}
