"""The sensitivity of PBO and walk-forward results to the validation design. Variants are reported, never selected."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd

from pbo_core.config.settings import OBJECTIVES, RANKING_SETTINGS, MedianRule, RankTie, RemainderPolicy, SelectionTie
from pbo_core.engine.design_builders import build_walk_forward_windows
from pbo_core.engine.designs import Cscv, WalkForward
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.engine.winner_selection import prepare_scorer
from pbo_core.errors import InputError
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.progress import iterate_with_progress


def _list_setting_variants(cscv: Cscv) -> list[tuple[str, Any, bool]]:
    """Return (setting name, value, whether it is the current value) for each design to evaluate."""
    settings = cscv.settings
    current = dict(settings) | {"n_blocks": cscv.blocks.block_count, "label_horizon_bars": cscv.blocks.horizon}
    numeric_values = {
        "n_blocks": settings.sensitivity_blocks,
        "label_horizon_bars": (0, 1, 5, 20),
        "cscv_embargo_pct": (0.0, 1.0, 2.0),
    }
    values_by_name = {name: sorted({*values, current[name]}) for name, values in numeric_values.items()} | {
        "objective": list(dict.fromkeys([*OBJECTIVES, settings.objective])),
        "selection_tie": list(get_args(SelectionTie)),
        "rank_tie": list(get_args(RankTie)),
        "median_rule": list(get_args(MedianRule)),
        "remainder": list(get_args(RemainderPolicy)),
    }
    return [(name, value, value == current[name]) for name, values in values_by_name.items() for value in values]


def compute_sensitivity(cscv: Cscv) -> pd.DataFrame:
    """Return a row with the PBO for each change of one setting. Values that are invalid for the data are omitted."""
    scorer, rows = prepare_scorer(cscv.returns, cscv.settings), []
    for name, value, is_current in iterate_with_progress(_list_setting_variants(cscv), "Comparing validation settings"):
        settings = cscv.settings.with_changes(**{"n_blocks": cscv.blocks.block_count, name: value})
        has_same_winners = name in RANKING_SETTINGS or (name == "selection_tie" and not cscv.outcomes.is_tied.any())
        with suppress(InputError):
            variant = (
                replace(cscv, settings=settings)
                if is_current or has_same_winners
                else Cscv.from_returns(cscv.returns, settings, None if name == "objective" else scorer)
            )
            label = "function" if callable(value) else value if isinstance(value, str) else f"{value:g}"
            rows.append((name, label, variant.pbo, is_current))
    return pd.DataFrame(rows, columns=["setting", "value", "pbo", "current"])


@dataclass(frozen=True, eq=False)
class WalkForwardFan:
    """Walk-forward runs with different start dates and window lengths."""

    first_row: int
    """The first row that every run tests."""
    walks: tuple[WalkForward, ...] = field(repr=False)
    """The runs, starting with the study's own."""
    sharpes: FloatArray = field(repr=False)
    """Each run's annualized Sharpe ratio from `first_row` on."""


def compute_walk_forward_fan(baseline: WalkForward) -> WalkForwardFan:
    """Return `baseline` and its distinct valid variants, with scaled window lengths and delayed starts."""
    returns, scorer = baseline.returns, prepare_scorer(baseline.returns, baseline.settings)
    runs = {(baseline.windows.edges.tobytes(), baseline.windows.train_bars): baseline}
    variants = list(product((2 / 3, 1, 4 / 3), (1 / 2, 1, 3 / 2), (0, 1 / 3, 2 / 3)))
    for train_scale, test_scale, delay_fraction in iterate_with_progress(variants, "Walking forward"):
        train_bars = max(round(baseline.windows.train_bars * train_scale), 1)
        test_bars = max(round(baseline.windows.test_bars * test_scale), 1)
        settings = baseline.settings.with_changes(train_bars=train_bars, test_bars=test_bars)
        with suppress(InputError):
            windows = build_walk_forward_windows(returns, settings, int(test_bars * delay_fraction))
            if (key := (windows.edges.tobytes(), train_bars)) not in runs:
                runs[key] = WalkForward.from_returns(returns, settings, windows, scorer)
    first_row = max(int(run.windows.edges[0]) for run in runs.values())
    results = np.column_stack([run.path.to_numpy()[first_row - returns.row_count :] for run in runs.values()])
    hurdle = None if returns.risk_free is None else returns.risk_free.iloc[first_row:]
    return WalkForwardFan(
        first_row,
        tuple(runs.values()),
        build_sharpe_scorer(results, returns.periods_per_year, hurdle).compute_full_history_scores(),
    )
