"""The pick: the candidate or equal-weight blend that a selection rule chooses from the full history."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.config.settings import RuleName
from pbo_core.diagnostics.basis import Basis
from pbo_core.returns import Returns
from pbo_core.utils.arrays import BoolArray, FloatArray

_MAX_OFFSETTING_VOLATILITY_RATIO = 0.1
"""Relative to the volatility of the same blend with its negatively correlated members inverted."""


@dataclass(frozen=True, eq=False)
class Pick:
    rule: RuleName
    name: str
    weights: pd.Series = field(repr=False)
    """The weights of the selected candidates, by name. They sum to 1."""
    returns: pd.Series = field(repr=False)
    candidate_mask: BoolArray = field(repr=False)
    is_offsetting: bool = field(repr=False)
    """Whether the pick is a blend of opposite positions, which cancel except for their costs."""

    @classmethod
    def from_mask(cls, rule: RuleName, returns: Returns, candidate_mask: BoolArray) -> Self:
        columns = np.flatnonzero(candidate_mask)
        names = pd.Index([returns.names[column] for column in columns], name="candidate")
        if len(columns) == 1:
            name, results = names[0], returns.values[:, columns[0]].copy()
        else:
            name = f"equal weights in {'all' if candidate_mask.all() else 'the top'} {len(columns):,}"
            results = returns.values @ (candidate_mask / len(columns))
        return cls(
            rule=rule,
            name=name,
            weights=pd.Series(1 / len(columns), names, name="weight"),
            returns=pd.Series(results, returns.index, name=name),
            candidate_mask=candidate_mask,
            is_offsetting=len(columns) > 1 and _is_offsetting_blend(returns, candidate_mask, results),
        )

    @property
    def column_index(self) -> int | None:
        """The selected candidate's column, or None for a blend."""
        return int(self.candidate_mask.argmax()) if len(self.weights) == 1 else None

    def compute_basis_results(self, basis: Basis) -> FloatArray:
        """Return the pick's result on `basis` in each row."""
        return basis.compute_blend_results(self.candidate_mask)

    def is_inactive(self, returns: Returns) -> bool:
        """Return whether every selected candidate is constant or cash-like."""
        return bool((returns.cash_like_mask | ~returns.nonconstant_mask)[self.candidate_mask].all())


def _is_offsetting_blend(returns: Returns, candidate_mask: BoolArray, blend_results: FloatArray) -> bool:
    """Return whether inverting the members that oppose the most volatile one makes the blend far more volatile.

    A blend of many uncorrelated candidates also has low volatility, but inverting some of them does not raise it.
    """
    # Signs are estimated on even rows and applied to odd rows, so that they cannot fit noise.
    even_rows, odd_rows = returns.values[::2], returns.values[1::2]
    reference = even_rows[:, np.where(candidate_mask, returns.moments[1], -1).argmax()]
    signs = np.sign((reference - reference.mean()) @ even_rows)
    aligned_results = odd_rows @ (signs * candidate_mask / candidate_mask.sum())
    return bool(blend_results[1::2].std() < _MAX_OFFSETTING_VOLATILITY_RATIO * aligned_results.std())
