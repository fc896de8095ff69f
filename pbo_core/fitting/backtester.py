"""Validated and memoized calls of the user's `backtest(trial)` function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd
lazy import optuna

from pbo_core.errors import InputError
from pbo_core.fitting.execution import seed_global_generators
from pbo_core.fitting.isolated_trial import CONSTRAINT_REMEDY, IsolatedTrial
from pbo_core.returns import format_row_label
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_count
from pbo_core.utils.trial_labels import format_parameter_value

type BacktestFunction = Callable[[optuna.Trial], pd.Series]
MAX_MEMO_BYTES = 512 * 2**20
_MEMO_BYTES_PER_PARAMETER = 500


def format_parameters(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={format_parameter_value(value)}" for name, value in parameters.items()) or "no parameters"


def _suggest_value(trial: optuna.Trial, name: str, distribution: Any) -> Any:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    is_integer = isinstance(distribution, optuna.distributions.IntDistribution)
    suggest = trial.suggest_int if is_integer else trial.suggest_float
    return suggest(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)


@dataclass
class _MemoNode:
    """The state of a backtest after some suggestions: its next suggestion or, if it has none, its results."""

    suggestion: tuple[str, Any] | None = None
    children: dict[str, _MemoNode] = field(default_factory=dict)
    """The node that follows each value of `suggestion`, by its `repr`."""
    results: FloatArray | None = None
    is_pruned: bool = False


@dataclass
class _Memo:
    """A prefix tree of finished backtests.

    A function reveals its parameters only by running. So a lookup repeats the recorded suggestions on the new trial,
    in their order. The sampler receives the same calls with or without a match, and learns nothing from the memo.
    """

    root: _MemoNode = field(default_factory=_MemoNode)
    byte_count: int = 0

    def find_node(self, trial: optuna.Trial) -> _MemoNode | None:
        node: _MemoNode | None = self.root
        while node and node.suggestion:
            node = node.children.get(repr(_suggest_value(trial, *node.suggestion)))
        return node if node and (node.is_pruned or node.results is not None) else None

    def add_results(self, trial: optuna.Trial, results: FloatArray | None) -> None:
        """Record the results of `trial`, or None if it was pruned, unless the memo is full."""
        if self.byte_count > MAX_MEMO_BYTES:
            return
        # `trial.distributions` would make a deep copy, which takes as long as a fast backtest.
        stored_trial = trial.study.get_trials(deepcopy=False)[trial.number]
        node, parameters = self.root, stored_trial.params
        for name, distribution in stored_trial.distributions.items():
            node.suggestion = name, distribution
            node = node.children.setdefault(repr(parameters[name]), _MemoNode())
        node.results, node.is_pruned = results, results is None
        self.byte_count += _MEMO_BYTES_PER_PARAMETER * len(parameters) + (0 if results is None else results.nbytes)


@lru_cache(maxsize=1)
def _get_memo(run_id: str) -> _Memo:
    """Return this process's memo for one call of `optimize`."""
    return _Memo()


def clear_memo() -> None:
    _get_memo.cache_clear()


@dataclass(frozen=True, eq=False)
class Backtester:
    """A `backtest` function, for one call of `optimize`."""

    function: BacktestFunction
    seed: int
    run_id: str
    index: pd.Index | None = None
    """The index that every result must have, once the first trial has set it."""

    def call_function(self, trial: IsolatedTrial) -> pd.Series:
        """Return the validated output for `trial`. Raise `TrialPruned`, or `InputError` with the parameters."""
        try:
            # One seed for all trials makes the result a function of the parameters, which the memo requires.
            with seed_global_generators(self.seed):
                output = self.function(cast("optuna.Trial", trial))
        except optuna.TrialPruned:
            raise
        except Exception as error:
            raise InputError(
                f"The backtest with {format_parameters(trial.params)} raised {type(error).__name__}: {error}"
            ) from error
        finally:
            if trial.rejected_name:
                raise InputError(
                    f"The backtest used `trial.{trial.rejected_name}`; expected only suggestions, because it sees the "
                    f"whole history and could pass test bars to the sampler. {CONSTRAINT_REMEDY}"
                ) from None
        if problem := self._find_output_problem(output):
            raise InputError(f"The backtest with {format_parameters(trial.params)} returned {problem}")
        return output

    def _find_output_problem(self, output: object) -> str | None:
        if not isinstance(output, pd.Series) or output.empty:
            actual = "an empty Series" if isinstance(output, pd.Series) else f"a value of type {type(output).__name__}"
            return f"{actual}; expected a pandas Series with the result of each period. Return results, not a score."
        if self.index is not None and not output.index.equals(self.index):
            return (
                f"other dates than the first trial: {format_count(len(output), 'row')} from {output.index[0]} to "
                f"{output.index[-1]}; expected the same {len(self.index):,} rows from {self.index[0]} to "
                f"{self.index[-1]}. Start every trial after the longest warm-up."
            )
        try:
            values = output.to_numpy(np.float64, na_value=np.nan)
        except TypeError, ValueError:
            return f"a Series of dtype {output.dtype}; expected numbers."
        if len(rows := np.flatnonzero(~np.isfinite(values))):
            return (
                f"{values[rows[0]]} at {format_row_label(output.index, rows[0])}; expected a finite number "
                f"({format_count(len(rows), 'row')} affected). Start every trial after the longest warm-up, and "
                "return 0 only where the strategy holds no position."
            )
        return None

    def run_trial(self, trial: optuna.Trial) -> tuple[pd.Index, FloatArray]:
        """Return the index and results of a call for `trial`, and memoize them unless the call read `trial.number`."""
        isolated_trial, memo = IsolatedTrial(trial), _get_memo(self.run_id)
        try:
            output = self.call_function(isolated_trial)
        except optuna.TrialPruned:
            if not isolated_trial.is_number_read:
                memo.add_results(trial, None)
            raise
        results = output.to_numpy(np.float64, copy=True)
        if not isolated_trial.is_number_read:
            memo.add_results(trial, results)
        return output.index, results

    def compute_results(self, trial: optuna.Trial) -> FloatArray:
        """Return the result of each row for `trial`, from the memo if this process has run the same parameters."""
        if node := _get_memo(self.run_id).find_node(trial):
            if node.results is None:
                raise optuna.TrialPruned
            return node.results
        return self.run_trial(trial)[1]
