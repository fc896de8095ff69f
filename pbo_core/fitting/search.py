"""One Optuna search, scored on its training rows alone."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
lazy import optuna

from pbo_core.config.settings import Settings
from pbo_core.engine.nested import compute_objective_scores
from pbo_core.errors import InputError
from pbo_core.fitting.backtester import Backtester
from pbo_core.fitting.isolated_trial import CONSTRAINT_REMEDY
from pbo_core.returns import Returns
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.progress import progress

type SamplerFactory = Callable[..., optuna.samplers.BaseSampler]
_verbosity_lock = threading.Lock()
_saved_verbosities: list[int] = []
"""A stack with an entry for each active `silence_optuna`. The last exit restores the level from before the first."""


class CompletedTrial(NamedTuple):
    number: int
    """Optuna's zero-based trial number."""
    parameters: dict[str, Any]
    results: FloatArray
    """The backtest's output for the whole history."""


class TrialRecord(NamedTuple):
    """What a trial gave its search, without its results, so that a later run can check that it is unchanged."""

    number: int
    parameters: dict[str, Any]
    search_space: str
    outcome: tuple[float, float] | None
    """The training score and a checksum of all the results, or None if the trial was pruned."""


def format_search_space(distributions: Mapping[str, Any]) -> str:
    return repr(dict(distributions))


class SearchResult(NamedTuple):
    name: str
    trials: list[CompletedTrial]
    """Every completed trial, or only the winner."""
    winner_position: int
    """The winner's position in `trials`."""
    records: list[TrialRecord]
    """Every trial in order, including pruned ones. A sampler may stop before `n_trials`."""
    duration_seconds: float = 0

    @property
    def trial_count(self) -> int:
        return len(self.records)

    @property
    def winner(self) -> CompletedTrial:
        return self.trials[self.winner_position]


@contextmanager
def silence_optuna() -> Iterator[None]:
    """Suppress Optuna's log line for each trial, in this process."""
    with _verbosity_lock:
        _saved_verbosities.append(optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(max(_saved_verbosities[-1], optuna.logging.ERROR))
    try:
        yield
    finally:
        with _verbosity_lock:
            optuna.logging.set_verbosity(_saved_verbosities.pop())


def create_optuna_study(sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    """Return a new in-memory study with no pruner, since intermediate values would be computed on every row."""
    return optuna.create_study(direction="maximize", sampler=sampler, pruner=optuna.pruners.NopPruner())


@dataclass(frozen=True, eq=False)
class SearchTask:
    """A search, with everything that a worker process needs to run it."""

    name: str
    backtester: Backtester
    create_sampler: SamplerFactory
    seed: int
    n_trials: int
    train_rows: IntArray
    """The positions, in the backtest's output, of the rows that are scored."""
    train_template: Returns
    """A one-column matrix of those rows, with the benchmark, rate and capital that the objective needs."""
    divisor: float
    """100 if the backtest returns percentages, and otherwise 1."""
    settings: Settings
    is_every_trial_kept: bool

    def compute_score(self, train_values: FloatArray) -> float:
        """Return the objective's score of a [training row, 1] array."""
        return float(compute_objective_scores(self.train_template.with_values(train_values), self.settings)[0])

    def compute_outcome(self, results: FloatArray) -> tuple[float, float]:
        """Return the `TrialRecord.outcome` of a backtest's `results`. Unlike a hash, it tolerates rounding error."""
        score = self.compute_score(results[self.train_rows, None] / self.divisor)
        return score, float(results @ np.cos(np.arange(len(results))))

    def run_search(self) -> SearchResult:
        """Return the result of a new sampler's search. Raise `InputError` if a trial fails or all are pruned."""
        trials: list[CompletedTrial] = []
        outcomes: dict[int, tuple[float, float]] = {}
        winner_position, best_score = 0, -np.inf

        def score_trial(trial: optuna.Trial) -> float:
            nonlocal winner_position, best_score
            # A sampler's `constraints_func` sets constraints after every trial, so the first one reveals it.
            if trial.number == 1 and trial.study.trials[0].constraints:
                raise InputError(
                    "`sampler` sets constraints, which the selection would ignore; expected no "
                    f"`constraints_func`. {CONSTRAINT_REMEDY}"
                )
            results = self.backtester.compute_results(trial)
            score, _ = outcomes[trial.number] = self.compute_outcome(results)
            # A name starts with the trial's number, so a tie by name goes to the first trial.
            is_best = (
                not trials or score > best_score or (score == best_score and self.settings.selection_tie == "last")
            )
            if is_best and not self.is_every_trial_kept:
                trials.clear()
            if is_best:
                winner_position, best_score = len(trials), score
            if is_best or self.is_every_trial_kept:
                trials.append(CompletedTrial(trial.number, trial.params, results))
            return score

        with silence_optuna(), progress(None):
            study = create_optuna_study(self.create_sampler(seed=self.seed))
            self.compute_score(self.train_template.values)  # Load the kernel, so that the duration excludes that.
            start_time = monotonic()
            try:
                study.optimize(score_trial, self.n_trials)
            except KeyError as error:
                raise InputError(
                    f"The search on {self.name} raised KeyError: {error}. `sampler` receives only parameters and "
                    f"training scores, and no user attributes, which could hold test results. {CONSTRAINT_REMEDY}"
                ) from error
        records = [
            TrialRecord(
                trial.number, trial.params, format_search_space(trial.distributions), outcomes.get(trial.number)
            )
            for trial in study.get_trials(deepcopy=False)
        ]
        if not trials:
            raise InputError(
                f"All {len(records):,} trials of the search on {self.name} were pruned; expected at least one result. "
                "Raise `n_trials`, or suggest only valid parameters."
            )
        return SearchResult(self.name, trials, winner_position, records, monotonic() - start_time)
