"""Detection of numeric columns that a result leaves out, and that may be costs under an unknown heading."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pbo_core.io.layouts.formulas import ResultFormula
from pbo_core.io.parsing import headings
from pbo_core.utils.arrays import FloatArray

type UnusedColumns = Mapping[str, Mapping[str, tuple[str, ...]]]
"""By column label, the values of `column` and `cost_columns` that would count it in the result."""

_NON_COST_PATTERN = (
    rf"{headings.POSITION_PATTERN}|{headings.ACCOUNT_PATTERN}|{headings.SYSTEM_PATTERN}|{headings.STRATEGY_PATTERN}"
    rf"|{headings.ROW_COUNTER_PATTERN}|{headings.DATE_PATTERN}|{headings.COST_PATTERN}|{headings.TRANSFER_PATTERN}"
    r"|sl|tp|stop|target|open|high|low|close|entry|exit|r|ticket|order|deal|trade|(trade|order|deal|position)(id|no)"
    r"|.*(%|pct|price|profit|pnl|return|loss|mae|mfe|excursion|runup|drawdown|risk|size|volume|lots?$|pips|points|ticks"
    r"|bars|days|duration|contracts|units|margin|multiple|number).*"
)
_MAX_COST_RATIO = 10
"""The mean absolute amount above which a column is no cost, as a multiple of the mean absolute result."""


def find_unused_columns(
    labels: Sequence[str], values: FloatArray, formula: ResultFormula, columns: Iterable[int]
) -> UnusedColumns:
    """Return those of `columns` whose heading has no known role, and whose `values` could be amounts of the result."""
    results = np.nan_to_num(formula.compute_net_values(values, labels), posinf=0)
    unused_columns = {}
    for column in columns:
        if column in formula.columns or headings.is_heading_match(labels[column], _NON_COST_PATTERN):
            continue
        if _is_possible_cost(amounts := np.nan_to_num(values[:, column], posinf=0, neginf=0), results):
            extended = formula.apply_costs([column], [-1 if amounts.sum() > 0 else 1])
            unused_columns[labels[column]] = {
                option: tuple(labels[index] for index in indices)
                for option, indices in (("column", extended.added_columns), ("cost_columns", extended.cost_columns))
                if indices
            }
    return unused_columns


def _is_possible_cost(amounts: FloatArray, results: FloatArray) -> bool:
    """Return whether `amounts` are neither far too large, nor a counter, nor the result in another unit."""
    if not 0 < np.abs(amounts).sum() <= _MAX_COST_RATIO * np.abs(results).sum():
        return False
    is_counter = len(amounts) > 2 and (np.abs(np.diff(amounts)) == 1).all() and np.ptp(amounts) == len(amounts) - 1
    has_both_signs = amounts.min() < 0 < amounts.max()
    return not is_counter and not (has_both_signs and (np.sign(amounts) == np.sign(results)).mean() > 0.9)
