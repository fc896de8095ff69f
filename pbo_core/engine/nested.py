"""CPCV and walk-forward results of an optimizer that was rerun on the training rows of each split and window."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import DESIGN_SETTINGS, SELECTION_SETTINGS, SPLIT_SETTINGS, Settings
from pbo_core.engine.design_builders import build_cpcv_blocks, build_walk_forward_windows
from pbo_core.engine.designs import Cpcv, WalkForward
from pbo_core.engine.kernels import TOLERANCE
from pbo_core.engine.objectives import build_scorer
from pbo_core.engine.selection import Selection
from pbo_core.engine.splits import SplitLayout
from pbo_core.engine.winner_selection import SplitOutcomes, call_objective, compute_rounding_scale
from pbo_core.errors import InputError, NotComputableError
from pbo_core.returns import NestedSearches, Returns
from pbo_core.utils.arrays import FloatArray, IntArray, as_c_contiguous
from pbo_core.utils.text import truncate_middle

FIXED_SETTING_NAMES = (
    *SELECTION_SETTINGS,
    *SPLIT_SETTINGS,
    *DESIGN_SETTINGS["CPCV"],
    *DESIGN_SETTINGS["walk-forward"],
    "rule",
    "search",
)
"""The settings that determine what each search saw and selected, so that changing one needs new searches."""
_RERUN_REMEDY = "run `pbo.optimize` again"
_OBJECTIVE_INPUTS = {
    "sharpe": "the per-period `risk_free`",
    "sortino": "the per-period `risk_free`",
    "information_ratio": "`benchmark`",
    "cagr": "`capital`",
    "calmar": "`periods_per_year`",
}


def resolve_fixed_settings(returns: Returns, settings: Settings) -> dict[str, Any]:
    """Return the value of each of `FIXED_SETTING_NAMES`, with the defaults as they are resolved for `returns`."""
    blocks, windows = build_cpcv_blocks(returns, settings), build_walk_forward_windows(returns, settings)
    return {name: getattr(settings, name) for name in FIXED_SETTING_NAMES} | {
        "objective": "function" if callable(settings.objective) else settings.objective,
        "label_horizon_bars": blocks.horizon,
        "n_groups": blocks.block_count,
        "k_test": blocks.k_test,
        "train_bars": windows.train_bars,
        "test_bars": windows.test_bars,
        "search": settings.search or "adaptive",
    }


def get_search_defaults(returns: Returns, settings: Settings) -> dict[str, Any]:
    """Return the values that the searches of `returns` were given, for the settings that `settings` leaves unset."""
    if (nested := returns.nested) is None:
        return {}
    names = set(nested.explicit_setting_names) - settings.model_fields_set
    return {name: value for name, value in nested.fixed_settings.items() if name in names and value != "function"}


def validate_nested_searches(nested: NestedSearches, returns: Returns, settings: Settings) -> None:
    """Raise `InputError` unless `returns` and `settings` are those for which the searches ran."""
    if not returns.index.equals(nested.index):
        raise InputError(
            f"The searches ran on {len(nested.index):,} {returns.period_name}s, but `start`, `end` or the benchmark's "
            f"dates leave {returns.row_count:,}. Keep those dates, or {_RERUN_REMEDY} with the new dates."
        )
    if nested.best_trial_name not in returns.names:
        raise InputError(
            f"The nested results describe the best trial, '{truncate_middle(nested.best_trial_name)}', which is no "
            "longer a candidate. Keep that trial."
        )
    for name, value in resolve_fixed_settings(returns, settings).items():
        if value != (expected := nested.fixed_settings.get(name)):
            raise InputError(
                f"`{name}` is {value!r}, but the searches ran with {expected!r}, and their results hold for no other "
                f"value. Keep {expected!r}" + ("." if name in ("rule", "search") else f", or {_RERUN_REMEDY}.")
            )
    layouts = build_cpcv_blocks(returns, settings), build_walk_forward_windows(returns, settings)
    if [len(design.split_layout) for design in layouts] != [len(nested.split_winners), len(nested.window_winners)]:
        raise InputError(f"The stored searches do not match the splits and windows; {_RERUN_REMEDY}.")
    if not np.allclose(compute_check_scores(nested.values, returns, settings), nested.check_scores, 1e-7, 1e-12):
        input_name = _OBJECTIVE_INPUTS.get(nested.fixed_settings["objective"], "`objective`")
        raise InputError(
            f"The trials' scores are not those with which the searches ran, because {input_name} has changed, and the "
            f"searches' results hold for no other value. Restore it, or {_RERUN_REMEDY}."
        )


def compute_check_scores(values: FloatArray, returns: Returns, settings: Settings) -> FloatArray:
    """Return a finite objective score for each column of `values`, with the rows, benchmark and rate of `returns`."""
    trials = replace(
        take_rows(returns, np.arange(returns.row_count)),
        values=as_c_contiguous(values),
        names=tuple(map(str, range(values.shape[1]))),
        # The frequency changes the order of the trials only under Calmar.
        periods_per_year=returns.periods_per_year if settings.objective == "calmar" else 1,
    )
    return np.nan_to_num(compute_objective_scores(trials, settings))


def compute_objective_scores(returns: Returns, settings: Settings, rows: IntArray | None = None) -> FloatArray:
    """Return each candidate's objective score on `rows`, or on all rows."""
    returns = returns if rows is None else take_rows(returns, rows)
    if callable(settings.objective):
        return call_objective(settings.objective, returns.values)
    return build_scorer(returns, settings.objective).compute_full_history_scores()


def take_rows(returns: Returns, rows: IntArray) -> Returns:
    """Return only `rows` of `returns`, with the fields that an objective reads."""
    benchmark, risk_free = (
        None if series is None else series.iloc[rows] for series in (returns.benchmark, returns.risk_free)
    )
    return Returns(
        returns.values[rows],
        returns.names,
        returns.index[rows],
        returns.unit,
        returns.periods_per_year,
        benchmark=benchmark,
        risk_free=risk_free,
        capital=returns.capital,
    )


def _get_nested_searches(returns: Returns) -> NestedSearches:
    if returns.nested is None:
        raise NotComputableError("No optimizer was rerun inside the splits. `pbo.optimize` does that, in Python.")
    return returns.nested


def _keep_scores(scores: FloatArray, _: FloatArray) -> FloatArray:
    return scores


@dataclass(frozen=True, eq=False, repr=False)
class NestedSelection(Selection):
    """A selection whose `returns` hold the searches' winners and the random trials among which they are ranked.

    An optimizer's own trials crowd around its winner, so a rank among them would be close to random.
    """

    @property
    def reference_columns(self) -> IntArray:
        """The columns of the random trials."""
        return _get_nested_searches(self.returns).reference_columns

    @property
    def ranked_count(self) -> int:
        return len(self.reference_columns) + 1

    @property
    def winner_parameters(self) -> pd.DataFrame:
        """The parameters that each search selected: one row per split, and NaN where a trial had no such parameter."""
        parameters = _get_nested_searches(self.returns).parameters
        records = [parameters[column] for column in self.winner]
        return pd.DataFrame(records, pd.RangeIndex(1, len(records) + 1, name="split"))

    @classmethod
    def from_winners(
        cls, returns: Returns, settings: Settings, layout: SplitLayout, winners: IntArray, **subclass_fields: Any
    ) -> Self:
        """Score each split's winner, a column of `returns.nested`, and rank it among the random trials."""
        nested = _get_nested_searches(returns)
        trials = replace(
            returns, values=nested.values, names=nested.names, parameters=None, turnover=None, is_cash={}, notes=()
        )
        outcomes = SplitOutcomes.allocate_zeros(len(layout))
        outcomes.winner[:] = winners
        for split, winner in enumerate(winners):
            ranked = trials.select_candidates([winner, *nested.reference_columns])
            train_scores, test_scores = (
                compute_objective_scores(ranked, settings, layout.get_row_indices(side, split))
                for side in ("train", "test")
            )
            tolerance = TOLERANCE * compute_rounding_scale(test_scores)[0]
            outcomes.train_key[split], outcomes.test_key[split] = train_scores[0], test_scores[0]
            outcomes.below_count[split] = np.count_nonzero(test_scores < test_scores[0] - tolerance)
            outcomes.above_count[split] = np.count_nonzero(test_scores > test_scores[0] + tolerance)
        return cls(trials.names, settings, layout, outcomes, _keep_scores, returns=trials, **subclass_fields)


@dataclass(frozen=True, eq=False, repr=False)
class NestedCpcv(Cpcv, NestedSelection):
    """CPCV in which each split's winner comes from a search that saw only that split's training rows."""

    @classmethod
    def from_returns(cls, returns: Returns, settings: Settings) -> Self:
        blocks, winners = build_cpcv_blocks(returns, settings), _get_nested_searches(returns).split_winners
        return cls.from_winners(returns, settings, blocks.split_layout, winners, blocks=blocks)


@dataclass(frozen=True, eq=False, repr=False)
class NestedWalkForward(WalkForward, NestedSelection):
    """Walk-forward in which each window's winner comes from a search that saw only that window's training rows."""

    @classmethod
    def from_searches(cls, returns: Returns, settings: Settings) -> Self:
        windows, winners = build_walk_forward_windows(returns, settings), _get_nested_searches(returns).window_winners
        return cls.from_winners(returns, settings, windows.split_layout, winners, windows=windows)
