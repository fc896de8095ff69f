"""The comparison of two studies: their summary metrics, and the difference in walk-forward Sharpe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.forecast import Z_90, compute_paired_sharpe_difference
from pbo_core.diagnostics.significance.bootstrap import MIN_BOOTSTRAP_ROWS
from pbo_core.engine.objectives import build_sharpe_scorer
from pbo_core.study.analysis import Analysis
from pbo_core.study.serialization import to_json_value
from pbo_core.study.study import Study


@dataclass(frozen=True)
class SharpeDifference:
    """The annualised Sharpe of each walk-forward curve over the shared rows, and the second minus the first."""

    first: float
    second: float
    sharpe: float
    low: float
    high: float
    """`low` to `high` is a 90% interval, from a paired bootstrap."""
    rows: int

    @property
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True, eq=False, repr=False)
class StudyComparison:
    first: Study
    second: Study

    def __repr__(self) -> str:
        return f"{self.table}\n{self.difference or self.unavailable_reason}"

    @property
    def names(self) -> tuple[str, str]:
        first, second = self.first.name, self.second.name
        return (first, second) if first != second else (f"{first} (first)", f"{second} (second)")

    @cached_property
    def table(self) -> pd.DataFrame:
        """One column per study."""
        return pd.DataFrame(dict(zip(self.names, map(_summarize_study, (self.first, self.second)), strict=True)))

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Both walk-forward results over their common test periods. Empty if they cannot be compared."""
        first, second = self.first.walk_forward, self.second.walk_forward
        if self._mismatch_reason or first is None or second is None:
            return pd.DataFrame(columns=list(self.names), dtype=float)
        return pd.concat([first.path, second.path], axis=1, keys=self.names, join="inner", sort=True)

    @property
    def _mismatch_reason(self) -> str:
        first, second = self.first.returns, self.second.returns
        if first.unit != second.unit:
            return "One holds returns, and the other profit in money."
        if first.period_name != second.period_name or (
            first.period_name == "bar" and first.periods_per_year != second.periods_per_year
        ):
            return "Their bars are of different lengths."
        if not (first.is_dated and second.is_dated) and not first.index.equals(second.index):
            return "Without dates, their results cannot be matched."
        reasons = (study.analysis.get_unavailable_reason(Analysis.walk_forward) for study in (self.first, self.second))
        return next(filter(None, reasons), "")

    @property
    def unavailable_reason(self) -> str:
        """The reason that `difference` is None, or an empty string."""
        too_few_rows = (
            f"The curves share {self.first.returns.format_periods(len(self.curves))}, and an interval "
            f"needs {MIN_BOOTSTRAP_ROWS}."
        )
        return self._mismatch_reason or (too_few_rows if len(self.curves) < MIN_BOOTSTRAP_ROWS else "")

    @cached_property
    def difference(self) -> SharpeDifference | None:
        if self.unavailable_reason:
            return None
        studies, index = (self.first, self.second), self.curves.index
        rates = [
            np.zeros(len(index)) if study.returns.risk_free is None else study.returns.risk_free[index]
            for study in studies
        ]
        periods_per_year = min(study.returns.periods_per_year for study in studies)
        excess, horizon = (
            self.curves.to_numpy() - np.column_stack(rates),
            max(study.analysis.blocks.horizon for study in studies),
        )
        first, second = build_sharpe_scorer(excess, periods_per_year).compute_full_history_scores().tolist()
        difference, standard_error = compute_paired_sharpe_difference(
            excess[:, 0], excess[:, 1], periods_per_year, horizon, self.first.settings.seed
        )
        return SharpeDifference(
            first,
            second,
            difference,
            difference - Z_90 * standard_error,
            difference + Z_90 * standard_error,
            len(index),
        )

    def to_dict(self) -> dict[str, Any]:
        studies = [{"name": name, **metrics} for name, metrics in self.table.to_dict().items()]
        return dict(
            to_json_value(
                {"studies": studies, "difference": self.difference, "left_out": self.unavailable_reason or None}
            )
        )


def _summarize_study(study: Study) -> dict[str, object]:
    forecast, walk_forward = study.forecast, study.walk_forward
    return {
        "candidates": study.returns.candidate_count,
        "trials": None if study.analysis.needs_trial_count else study.analysis.n_trials,
        "pick": study.pick.name,
        "selection": study.verdict.selection,
        "profit": study.verdict.profit,
        "pbo": study.cscv and study.analysis.pbo_ranking.pbo,
        "basis": study.analysis.basis.name,
        "backtest": forecast and forecast.backtest,
        "forecast": forecast and forecast.sharpe,
        "forecast_low": forecast and forecast.low,
        "forecast_high": forecast and forecast.high,
        "walk_forward_sharpe": walk_forward and walk_forward.metrics["sharpe"],
    }
