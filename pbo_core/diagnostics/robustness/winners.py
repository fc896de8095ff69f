"""Breakdowns of the CSCV winners by split, candidate, block and parameter."""

import math
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pandas as pd

from pbo_core.config.settings import RankTie
from pbo_core.engine.designs import Cscv
from pbo_core.engine.kernels import TOLERANCE
from pbo_core.engine.objectives import build_mean_scorer
from pbo_core.engine.winner_selection import compute_rounding_scale, resolve_tied_rank
from pbo_core.errors import InputError
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_list
from pbo_core.utils.trial_labels import UNSET_PARAMETER_TEXT

_MAX_PARAMETER_BINS = 30


def compute_ranks(scores: FloatArray, rank_tie: RankTie) -> FloatArray:
    """Return the rank of each score, where 1 is the lowest. Scores that differ only by rounding error are tied."""
    tolerance, sorted_scores = TOLERANCE * compute_rounding_scale(scores), np.sort(scores)
    return resolve_tied_rank(
        sorted_scores.searchsorted(scores - tolerance) + 1,
        sorted_scores.searchsorted(scores + tolerance, "right"),
        rank_tie,
    )


def build_split_table(cscv: Cscv, split_number: int) -> pd.DataFrame:
    """Return each candidate's training and test score and rank in one split, numbered from 1 as in `Cscv.splits`."""
    if not 1 <= split_number <= cscv.n_splits:
        raise InputError(f"There is no split {split_number}; expected a split number from 1 to {cscv.n_splits:,}.")
    train_scores, test_scores = (
        cscv.compute_candidate_scores(side, np.array([split_number - 1]))[0] for side in ("train", "test")
    )
    return pd.DataFrame(
        {
            "train_score": train_scores,
            "train_rank": compute_ranks(train_scores, cscv.settings.rank_tie),
            "test_score": test_scores,
            "test_rank": compute_ranks(test_scores, cscv.settings.rank_tie),
        },
        pd.Index(cscv.returns.names, name="candidate"),
    )


def build_winner_table(cscv: Cscv) -> pd.DataFrame:
    """Return a row for each candidate that wins at least one split, by descending number of wins."""
    columns = np.argsort(-cscv.win_counts, kind="stable")[: np.count_nonzero(cscv.win_counts)]
    win_counts = cscv.win_counts[columns]
    return pd.DataFrame(
        {
            "column": columns,
            "wins": win_counts,
            "share": win_counts / cscv.n_splits,
            "relative_rank": np.bincount(cscv.winner, weights=cscv.relative_rank)[columns] / win_counts,
            "below_median": np.bincount(cscv.winner, weights=cscv.relative_rank < 0.5)[columns] / win_counts,
        },
        pd.Index(cscv.returns.names, name="candidate").take(columns),
    )


@dataclass(frozen=True, eq=False)
class BlockResults:
    """Each candidate's results per CSCV block."""

    totals: FloatArray
    """The sum of the results in each block; shape [block, candidate]."""


def compute_block_results(cscv: Cscv) -> BlockResults:
    blocks = cscv.blocks
    single_block_chains = np.arange(blocks.block_count, dtype=np.int32)[:, None]
    means = build_mean_scorer(cscv.returns.values).compute_scores(
        cscv.split_layout.row_ranges[: blocks.block_count], single_block_chains
    )
    return BlockResults(totals=means * blocks.sizes[:, None])


def bin_parameter_values(values: pd.Series) -> pd.Series:
    """Return `values` as sorted categories, merging adjacent values if there are too many for a chart axis.

    Missing values form the last category.
    """
    codes, levels = pd.factorize(values, sort=True)
    labels = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    bin_size = math.ceil(len(levels) / _MAX_PARAMETER_BINS) or 1
    bin_labels = [
        group[0] if len(group) == 1 else f"{group[0]} to {group[-1]}"
        for group in batched(labels, bin_size, strict=False)
    ]
    bin_indices = np.where(codes < 0, -1, codes // bin_size)
    categories = np.array(bin_labels + [UNSET_PARAMETER_TEXT] * bool((codes < 0).any()))
    return pd.Series(pd.Categorical(categories[bin_indices], pd.unique(categories)))


def compute_parameter_map(
    cscv: Cscv, scores: FloatArray, column_parameter: str, row_parameter: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the mean of `scores` and the fraction of wins on a grid of two parameters, pooling all the others."""
    parameters = cscv.returns.parameters
    available_names = [] if parameters is None else list(parameters.columns)
    if parameters is None or not {column_parameter, row_parameter} <= set(available_names):
        raise InputError(
            f"A parameter map was requested for {format_list([column_parameter, row_parameter])}; expected two of the "
            f"candidates' parameters, and they have {format_list(available_names, max_items=20) or 'none'}."
        )
    finite_scores = np.where(np.isfinite(scores), scores, np.nan)
    groups = pd.DataFrame({"score": finite_scores, "wins": cscv.win_counts / cscv.n_splits}).groupby(
        [bin_parameter_values(parameters[name]) for name in (row_parameter, column_parameter)], observed=False
    )
    return groups["score"].mean().unstack(), groups["wins"].sum(min_count=1).unstack()
