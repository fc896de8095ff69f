"""Calls of the user's `trade` function, through joblib, for every candidate and split."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from joblib import delayed

from pbo_core.engine.row_times import is_misaligned
from pbo_core.errors import InputError
from pbo_core.fitting.execution import derive_seed, run_calls, seed_global_generators, validate_job_count
from pbo_core.fitting.parameter_grid import CandidateSet
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.progress import iterate_with_progress
from pbo_core.utils.text import format_count, truncate_middle

TradeFunction = Callable[..., ArrayLike]


class FitTask(NamedTuple):
    """The training and test rows of one split or window, on which every candidate is fitted once."""

    name: str
    train_indices: IntArray
    test_indices: IntArray
    test_times: pd.Index
    test_labels: pd.Index | None
    """The index labels of the test rows in the user's table, if known."""


def _validate_fit_output(output: Any, task: FitTask, error_prefix: str) -> FloatArray:
    """Return `output` as one finite number for each test row, in order, or raise `InputError`."""
    test_indices = task.test_indices
    try:
        results = np.ma.array(output, np.float64, copy=True).filled(np.nan)
    except TypeError, ValueError:
        raise InputError(
            f"{error_prefix} returned a {type(output).__name__} with non-numeric values. "
            "Return one number for each test row."
        ) from None
    if results.shape not in ((len(test_indices),), (len(test_indices), 1)):
        actual = "None" if output is None else f"shape {results.shape}"
        raise InputError(
            f"{error_prefix} returned {actual} for {format_count(len(test_indices), 'test row')}. "
            "Return one result for each."
        )
    if is_misaligned(output, test_indices, task.test_times, task.test_labels):
        raise InputError(
            f"{error_prefix} returned results whose index is not that of the test rows, in their order, or cannot be "
            "matched with them. Keep the order of `test`. Then give `index` as a column of your table, which carries "
            "its row labels, or return an array."
        )
    results = results.ravel()
    if len(non_finite := np.flatnonzero(~np.isfinite(results))):
        raise InputError(
            f"{error_prefix} returned {results[non_finite[0]]} for the row at position {test_indices[non_finite[0]]}; "
            f"expected a finite number ({format_count(len(non_finite), 'row')} affected). "
            "Return 0 only where the model holds no position."
        )
    return np.asarray(results)


def _fit_candidate(trade: TradeFunction, name: str, parameters: dict[str, Any], task: FitTask, seed: int) -> FloatArray:
    """Call `trade` for one candidate and task, and return its validated results.

    The arguments are copied, so a model that mutates them behaves the same with one process as with several.
    """
    error_prefix = f"The fit of '{truncate_middle(name)}', on {task.name},"
    with seed_global_generators(derive_seed(seed, task.name, name)):
        try:
            output = trade(task.train_indices.copy(), task.test_indices.copy(), **deepcopy(parameters))
        except Exception as error:
            raise InputError(f"{error_prefix} raised {type(error).__name__}: {error}") from error
    return _validate_fit_output(output, task, error_prefix)


@dataclass(frozen=True, eq=False)
class CandidateFitter:
    """A `trade` function with the candidates to fit, the process count and the base seed."""

    trade_function: TradeFunction
    candidates: CandidateSet
    n_jobs: int | None
    seed: int

    def __post_init__(self) -> None:
        if not callable(self.trade_function):
            raise InputError(
                f"`trade` has type {type(self.trade_function).__name__}; "
                "expected a function trade(train, test, **parameters)."
            )
        validate_job_count(self.n_jobs)

    def run_tasks(self, tasks: Sequence[FitTask], description: str) -> list[FloatArray]:
        """Return a [test row, candidate] array for each task, reporting progress under `description`."""
        calls = (
            delayed(_fit_candidate)(self.trade_function, name, parameters, task, self.seed)
            for task in tasks
            for name, parameters in zip(self.candidates.names, self.candidates.keyword_arguments, strict=True)
        )
        candidate_count = len(self.candidates.names)
        matrices = [np.empty((len(task.test_indices), candidate_count)) for task in tasks]
        with run_calls(calls, self.n_jobs) as fit_results:
            for fit_index in iterate_with_progress(range(len(tasks) * candidate_count), description):
                matrices[fit_index // candidate_count][:, fit_index % candidate_count] = next(fit_results)
        return matrices
