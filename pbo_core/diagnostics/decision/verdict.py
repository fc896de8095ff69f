"""The two verdicts: whether in-sample selection is reliable, and whether the pick is profitable."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.stability import Stability
from pbo_core.diagnostics.significance.posterior import MIN_POSTERIOR_PROBABILITY
from pbo_core.diagnostics.significance.search import Search
from pbo_core.diagnostics.significance.superiority import RESAMPLE_COUNT, SIGNIFICANCE_LEVEL
from pbo_core.engine.selection import Selection
from pbo_core.returns import MIN_ACTIVE_ROWS

LOW_PBO, HIGH_PBO, SEVERE_PBO = 0.3, 0.5, 0.8
MAX_INACTIVE_WIN_FRACTION = 0.1
_PBO_MARGIN, _POSTERIOR_MARGIN = 0.05, 0.025

SelectionVerdict = Literal["reliable", "overfit", "unproven"]
ProfitVerdict = Literal["profitable", "losing", "unproven"]
DataDefect = Literal["fitted", "stale_prices"]
"""A reason why the results could not have been earned in trading, which rules out a positive verdict."""
DATA_DEFECT_MESSAGES: dict[str, str] = {
    "fitted": "The columns were fitted on this very history, so no split is out-of-sample.",
    "stale_prices": "The prices are averaged or stale, so nobody could have traded at them.",
}
SINGLE_CANDIDATE_MESSAGE = (
    "The probability of backtest overfitting (PBO), cross-validation and walk-forward need the alternatives that were "
    "tried, and the data holds one distinct backtest. A column that behaves like cash, or is active in under "
    f"{MIN_ACTIVE_ROWS} periods, does not count as one. These tests need the returns of every trial, as one column or "
    "file each (in Python, pbo.TrialLog saves them)."
)
MISSING_TRIAL_COUNT_MESSAGE = (
    "A forecast for one backtest, and so its outlook and freezing, needs the number of trials that it was chosen from. "
    "Set `n_trials`, to 1 if nothing else was tried."
)
SelectionReason = (
    DataDefect
    | Literal[
        "beats_noise",
        "high",
        "severe",
        "idle",
        "equally_good",
        "middling",
        "untested",
        "within_noise",
        "adaptive",
        "single_candidate",
    ]
)
ProfitReason = (
    DataDefect
    | Literal[
        "significant",
        "below_zero",
        "idle",
        "copy",
        "untested",
        "not_significant",
        "no_gain_forecast",
        "cancels",
        "range_above_zero",
        "range_includes_zero",
        "trials_missing",
        "before_costs",
        "no_risk_free",
        "declined",
        "posterior_too_low",
        "posterior_above_zero",
        "nested_above_zero",
        "nested_includes_zero",
        "single_candidate",
    ]
)
Assumption = Literal["fixed_search", "no_missing_trials"]
"""A fact that the user did not state: `search` was inferred to be fixed, or `n_trials` is unset."""
VerdictStatistic = Literal["pbo", "noise_p_value", "pick_p_value", "posterior_probability"]


@dataclass(frozen=True)
class InactiveWinnerStats:
    """Statistics of the splits whose winner is flat or cash-like."""

    win_fraction: float
    names: tuple[str, ...]
    """The inactive winners, by descending number of wins."""
    cash_like_names: tuple[str, ...] = ()
    """Those of `names` that are cash-like. The others won splits in whose training rows they made no trade."""

    @property
    def is_above_threshold(self) -> bool:
        return self.win_fraction > MAX_INACTIVE_WIN_FRACTION


def compute_inactive_winner_stats(selection: Selection) -> InactiveWinnerStats:
    win_counts = np.bincount(selection.winner[selection.inactive_winner_mask])
    columns = np.argsort(-win_counts, kind="stable")[: np.count_nonzero(win_counts)]
    returns = selection.returns
    return InactiveWinnerStats(
        float(selection.inactive_winner_mask.mean()),
        tuple(returns.names[column] for column in columns),
        tuple(returns.names[column] for column in columns if returns.cash_like_mask[column]),
    )


@dataclass(frozen=True)
class BorderlineResult:
    """A statistic that is near its threshold, and would change the answer to `question` by crossing it."""

    question: Literal["selection", "profit"]
    statistic: VerdictStatistic
    value: float
    threshold: float


@dataclass(frozen=True)
class Verdict:
    selection: SelectionVerdict
    profit: ProfitVerdict
    selection_reason: SelectionReason
    profit_reason: ProfitReason
    borderline_results: tuple[BorderlineResult, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    """What a `reliable` or `profitable` answer assumes. Empty if there is no such answer."""


@dataclass(frozen=True)
class VerdictEvidence:
    """The inputs to `compute_verdict`. A statistic that could not be computed is None."""

    pbo: float | None
    """None for one backtest."""
    noise_p_value: float | None
    forecast: Forecast | None
    stability: Stability | None
    pick_p_value: float | None
    noise_draws: int
    search: Search
    posterior_probability: float | None
    """Of a true Sharpe above zero. None for a fixed search."""
    is_trial_count_stated: bool
    data_defect: DataDefect | None
    has_inactive_winners: bool
    is_pick_inactive: bool
    is_pick_copy: bool
    is_pick_blend: bool
    is_pick_offsetting: bool
    is_before_costs: bool
    is_risk_free_missing: bool = False
    """Whether alpha against factors may be interest."""
    is_nested: bool = False
    """Whether `pbo`, `noise_p_value` and `forecast` come from searches that never saw their test rows."""

    @property
    def has_leaked_splits(self) -> bool:
        return self.search.kind == "adaptive" and not self.is_nested


def _classify_pick_significance(evidence: VerdictEvidence, forecast: Forecast) -> ProfitReason:
    """Return the reason given by the pick's p-value or, for a blend or a nested search, by its forecast range.

    The superiority tests cover single candidates only, so they do not apply to a blend.
    """
    if evidence.is_nested:
        if forecast.adjusted_low <= 0:
            return "nested_includes_zero"
        return "trials_missing" if forecast.upper_limit else "nested_above_zero"
    if evidence.is_pick_blend:
        if forecast.adjusted_low <= 0:
            return "range_includes_zero"
        return "trials_missing" if forecast.upper_limit else "range_above_zero"
    if evidence.pick_p_value is None:
        return "untested"
    if evidence.pick_p_value > SIGNIFICANCE_LEVEL:
        return "not_significant"
    return "significant" if forecast.adjusted > 0 else "no_gain_forecast"


def _classify_posterior(evidence: VerdictEvidence) -> ProfitReason:
    """Return the reason given by the posterior, which is valid only if the data holds every trial."""
    if evidence.forecast and evidence.forecast.upper_limit:
        return "trials_missing"
    is_probable = (evidence.posterior_probability or 0) > MIN_POSTERIOR_PROBABILITY
    return "posterior_above_zero" if is_probable else "posterior_too_low"


def _classify_profit(evidence: VerdictEvidence) -> tuple[ProfitVerdict, ProfitReason]:
    if evidence.data_defect:
        return "unproven", evidence.data_defect
    if evidence.forecast and evidence.forecast.adjusted_high < 0:
        return "losing", "below_zero"
    if evidence.has_inactive_winners or evidence.is_pick_inactive:
        return "unproven", "idle"
    if evidence.is_pick_copy or evidence.is_pick_offsetting:
        return "unproven", "copy" if evidence.is_pick_copy else "cancels"
    if evidence.pbo is None and not evidence.is_trial_count_stated:
        return "unproven", "single_candidate"
    reason = "untested" if evidence.forecast is None else _classify_pick_significance(evidence, evidence.forecast)
    if evidence.stability and evidence.stability.has_unproven_decline and reason not in ("untested", "not_significant"):
        return "unproven", "declined"
    if reason not in ("significant", "range_above_zero", "nested_above_zero"):
        return "unproven", reason
    if evidence.has_leaked_splits and (reason := _classify_posterior(evidence)) != "posterior_above_zero":
        return "unproven", reason
    if evidence.is_risk_free_missing:
        return "unproven", "no_risk_free"
    return ("unproven", "before_costs") if evidence.is_before_costs else ("profitable", reason)


def _classify_selection(evidence: VerdictEvidence, profit: ProfitVerdict) -> tuple[SelectionVerdict, SelectionReason]:
    if evidence.pbo is None:
        return "unproven", "single_candidate"
    if evidence.pbo > HIGH_PBO:
        if profit == "profitable":
            return "unproven", "equally_good"
        return "overfit", "severe" if evidence.pbo > SEVERE_PBO else "high"
    if evidence.data_defect:
        return "unproven", evidence.data_defect
    if evidence.has_inactive_winners:
        return "unproven", "idle"
    if evidence.has_leaked_splits:
        return "unproven", "adaptive"
    if evidence.pbo >= LOW_PBO:
        return "unproven", "middling"
    if evidence.noise_p_value is None:
        return "unproven", "untested"
    return ("reliable", "beats_noise") if evidence.noise_p_value <= SIGNIFICANCE_LEVEL else ("unproven", "within_noise")


def _classify_evidence(evidence: VerdictEvidence) -> Verdict:
    profit, profit_reason = _classify_profit(evidence)
    selection, selection_reason = _classify_selection(evidence, profit)
    return Verdict(selection, profit, selection_reason, profit_reason)


def _compute_p_value_margin(draw_count: int) -> float:
    """Return two Monte Carlo standard errors of a p-value at the significance level."""
    return 2 * math.sqrt(SIGNIFICANCE_LEVEL * (1 - SIGNIFICANCE_LEVEL) / draw_count)


def _iterate_borderline_results(evidence: VerdictEvidence) -> Iterator[BorderlineResult]:
    thresholds: list[tuple[Literal["selection", "profit"], VerdictStatistic, float, float]] = [
        ("selection", "pbo", LOW_PBO, _PBO_MARGIN),
        ("selection", "pbo", HIGH_PBO, _PBO_MARGIN),
        ("selection", "noise_p_value", SIGNIFICANCE_LEVEL, _compute_p_value_margin(evidence.noise_draws)),
        ("profit", "pick_p_value", SIGNIFICANCE_LEVEL, _compute_p_value_margin(RESAMPLE_COUNT)),
        ("profit", "posterior_probability", MIN_POSTERIOR_PROBABILITY, _POSTERIOR_MARGIN),
    ]
    for question, statistic, threshold, margin in thresholds:
        value = getattr(evidence, statistic)
        if value is not None and abs(value - threshold) <= margin:
            changes: list[dict[str, Any]] = [{statistic: threshold - margin}, {statistic: threshold + margin}]
            below, above = (getattr(_classify_evidence(replace(evidence, **change)), question) for change in changes)
            if below != above:
                yield BorderlineResult(question, statistic, value, threshold)


def compute_verdict(evidence: VerdictEvidence) -> Verdict:
    """Return both verdicts. 'reliable' and 'profitable' each require all of their evidence to be available."""
    verdict, assumptions = _classify_evidence(evidence), list[Assumption]()
    if verdict.selection == "reliable" or verdict.profit == "profitable":
        if (evidence.search.kind, evidence.search.source) == ("fixed", "inferred"):
            assumptions.append("fixed_search")
        if not evidence.is_trial_count_stated:
            assumptions.append("no_missing_trials")
    return replace(
        verdict, borderline_results=tuple(_iterate_borderline_results(evidence)), assumptions=tuple(assumptions)
    )
