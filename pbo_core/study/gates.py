"""Acceptance criteria. Gates fail closed: a gate that cannot be shown to pass fails."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from pbo_core.config.settings import ConfigModel, SettingError, format_unknown_name
from pbo_core.diagnostics.decision.verdict import (
    DATA_DEFECT_MESSAGES,
    MISSING_TRIAL_COUNT_MESSAGE,
    compute_inactive_winner_stats,
)
from pbo_core.engine.curves import aggregate_curve_metrics, compute_path_metrics
from pbo_core.engine.designs import Cpcv, WalkForward
from pbo_core.engine.objectives import has_percentage_metrics
from pbo_core.engine.selection import Selection
from pbo_core.errors import NotComputableError
from pbo_core.returns import Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult

ValidationMethod = Literal["cpcv", "cscv", "walk_forward"]
GateUnit = Literal["share", "p_value", "growth", "sharpe"]
METHOD_LABELS = {"cpcv": "CPCV", "cscv": "CSCV", "walk_forward": "walk-forward"}
_SCOPE_LABELS = METHOD_LABELS | {"cpcv": "full CPCV paths", "cscv": "CSCV, half the history"}
"""By method: the curves that a gate's metric is measured on."""
METHOD_RESULTS: dict[str, CachedResult[Any]] = {
    "cpcv": Analysis.cpcv,
    "cscv": Analysis.cscv,
    "walk_forward": Analysis.walk_forward,
}
BOUND_LABELS = {"min": "at least", "max": "at most"}
_MAX_DECIMALS = 12
"""The precision at which a value is compared with a limit, so that floating-point error decides no gate."""


class GateLimit(ConfigModel):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("A gate needs a min or a max, and has neither")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"A gate's min ({self.min:g}) cannot be above its max ({self.max:g})")
        return self

    def describe_violation(self, value: float) -> str | None:
        value = round(float(value), _MAX_DECIMALS)
        if self.max is not None and value > round(self.max, _MAX_DECIMALS):
            return "above the maximum"
        return "below the minimum" if self.min is not None and value < round(self.min, _MAX_DECIMALS) else None

    def count_decimals(self, value: float, min_decimals: int) -> int:
        """Return the fewest decimals, from `min_decimals`, that do not round `value` across a bound."""
        violation = self.describe_violation(value)
        return next(
            decimals
            for decimals in range(min_decimals, _MAX_DECIMALS + 1)
            if self.describe_violation(round(float(value), decimals)) == violation
        )


@dataclass(frozen=True)
class GateMeasurement:
    value: float
    find_inconclusive_reason: Callable[[GateLimit], str | None] = lambda _: None
    """A function that returns why `value`, though within the limit, does not show that the limit is met."""


@dataclass(frozen=True)
class Gate:
    label: str
    unit: GateUnit
    default_limit: dict[str, float]
    compute_measurement: Callable[[Analysis, ValidationMethod], GateMeasurement]
    metric: str | None = None
    """The key in `compute_evaluation_metrics`, if the gate measures the results that `method` names."""
    walk_forward_label: str = ""
    """The label of such a gate under walk-forward, which has one path and so no mean or worst curve."""
    uses_basis: bool = False
    is_leak_adjusted: bool = False
    """Whether the measurement stays valid when `Analysis.leak_reason` is set."""

    @property
    def display_scale(self) -> int:
        """The factor from a stored fraction to the percentage that users read and type, or 1."""
        return 100 if self.unit in ("share", "growth") else 1

    def format_limit(self, limit: GateLimit) -> str:
        """Return text such as "at most 25%"."""
        return " and ".join(
            f"{BOUND_LABELS[bound]} {self.display_scale * bound_value:.14g}{'%' * (self.display_scale == 100)}"
            for bound, bound_value in limit.model_dump(exclude_none=True).items()
        )

    def _get_metric_label(self, method: str) -> str:
        return self.walk_forward_label if self.metric and method == "walk_forward" else self.label

    def get_label(self, method: str) -> str:
        """Return the label and, if the gate depends on `method`, the curves that it measures."""
        return self._get_metric_label(method) + (f" ({_SCOPE_LABELS[method]})" if self.metric else "")

    def describe(self, limit: GateLimit, method: str) -> str:
        """Return the label and `limit`, as the audit log stores them."""
        method_suffix = f" ({METHOD_LABELS[method]})" if self.metric else ""
        return f"{self._get_metric_label(method)} {self.format_limit(limit)}{method_suffix}"


def _measure_pbo(selection: Selection) -> GateMeasurement:
    def find_inconclusive_reason(limit: GateLimit) -> str | None:
        for pbo in (selection.compute_pbo("strict"), selection.compute_pbo("inclusive")):
            if violation := limit.describe_violation(pbo):
                pbo_text = f"{pbo:.{limit.count_decimals(pbo, 3) - 2}%}"
                return f"Counting the splits on the median the other way gives {pbo_text}, {violation}."
        return None

    return GateMeasurement(selection.pbo, find_inconclusive_reason)


def _measure_forecast(metric: Literal["sharpe", "low"], analysis: Analysis, _: ValidationMethod) -> GateMeasurement:
    forecast = analysis.require_result(Analysis.forecast)
    reason = "Not every trial is in the data, so the forecast is only an upper limit."
    return GateMeasurement(
        getattr(forecast, metric), lambda limit: reason if forecast.upper_limit and limit.min is not None else None
    )


def _measure_spa(analysis: Analysis, _: ValidationMethod) -> GateMeasurement:
    def find_inconclusive_reason(limit: GateLimit) -> str | None:
        if not analysis.has_missing_trials:
            return None
        violation = limit.describe_violation(analysis.pick_p_value or 1)
        return (
            violation and f"SPA sees only the columns. Allowing for every trial, the adjusted p-value is {violation}."
        )

    return GateMeasurement(analysis.require_result(Analysis.superiority).spa_p_value, find_inconclusive_reason)


def compute_series_metrics(series: pd.Series, returns: Returns) -> dict[str, float]:
    """Return the Sharpe ratio, CAGR (where defined) and maximum drawdown of `series`, the last rows of `returns`."""
    first_row = returns.row_count - len(series)
    values = np.pad(series.to_numpy(float), (first_row, 0))[:, None]
    path_returns = returns.with_values(values, names=("path",), parameters=None, turnover=None)
    metrics = compute_path_metrics(path_returns, np.array([first_row, returns.row_count]), np.zeros((1, 1), np.int32))
    return {metric: float(path_values[0]) for metric, path_values in metrics.items()}


def _compute_gated_metrics(selection: Selection) -> dict[str, float]:
    """Return the metrics of the walk-forward path, or their aggregates over CPCV's full paths or CSCV's splits."""
    if isinstance(selection, WalkForward):
        return selection.metrics
    return aggregate_curve_metrics(selection.path_metrics if isinstance(selection, Cpcv) else selection.test_metrics)


def compute_evaluation_metrics(analysis: Analysis, method: ValidationMethod) -> dict[str, float]:
    """Return the test Sharpe ratio, CAGR (where defined) and maximum drawdown under `method`.

    For walk-forward they are those of the selection method's joined path, which is what would have been traded.
    For CPCV they are the means over the full paths, and the worst path's drawdown, because a short split understates a
    drawdown and overstates a mean CAGR. CSCV has no paths, so its splits, each half the history, are used.
    """
    if method == "walk_forward":
        return compute_series_metrics(analysis.require_result(Analysis.out_of_sample), analysis.returns)
    return _compute_gated_metrics(analysis.require_result(METHOD_RESULTS[method]))


def compute_benchmark_metrics(analysis: Analysis, method: ValidationMethod) -> dict[str, float]:
    """Return `compute_evaluation_metrics` for the benchmark over the same rows; empty without a benchmark."""
    benchmark = analysis.require_result(METHOD_RESULTS[method]).benchmark_selection
    return {} if benchmark is None else _compute_gated_metrics(benchmark)


def _measure_metric(metric: str, analysis: Analysis, method: ValidationMethod) -> GateMeasurement:
    metrics = compute_evaluation_metrics(analysis, method)
    if metric != "sharpe" and not has_percentage_metrics(analysis.returns):
        raise NotComputableError(f"{metric} is a percentage, but the data is profit in money. Set `capital`.")
    if not np.isfinite(metrics[metric]):
        raise NotComputableError(f"{metric} is {metrics[metric]}; expected a finite number.")
    return GateMeasurement(metrics[metric])


def _build_metric_gate(
    metric: str, unit: GateUnit, default_limit: dict[str, float], label: str, walk_forward_label: str
) -> Gate:
    return Gate(label, unit, default_limit, partial(_measure_metric, metric), metric, walk_forward_label)


GATES = {
    "pbo": Gate("PBO", "share", {"max": 0.3}, lambda analysis, _: _measure_pbo(analysis.pbo_ranking)),
    "forecast_sharpe": Gate(
        "Forecast Sharpe",
        "sharpe",
        {"min": 0.5},
        partial(_measure_forecast, "sharpe"),
        uses_basis=True,
        is_leak_adjusted=True,
    ),
    "forecast_low": Gate(
        "Forecast's low end",
        "sharpe",
        {"min": 0},
        partial(_measure_forecast, "low"),
        uses_basis=True,
        is_leak_adjusted=True,
    ),
    "cpcv_pbo": Gate(
        "CPCV PBO", "share", {"max": 0.3}, lambda analysis, _: _measure_pbo(analysis.require_result(Analysis.cpcv))
    ),
    "prob_loss": Gate(
        "Probability of loss in past splits",
        "share",
        {"max": 0.25},
        lambda analysis, _: GateMeasurement(analysis.pbo_ranking.prob_loss),
    ),
    "noise_p_value": Gate(
        "p-value of PBO",
        "p_value",
        {"max": 0.05},
        lambda analysis, _: GateMeasurement(analysis.require_result(Analysis.pbo_p_value)),
    ),
    "deflated_sharpe": Gate(
        "Deflated Sharpe",
        "share",
        {"min": 0.95},
        lambda analysis, _: GateMeasurement(analysis.require_result(Analysis.sharpe).deflated),
        uses_basis=True,
    ),
    "spa_p_value": Gate("SPA p-value", "p_value", {"max": 0.05}, _measure_spa, uses_basis=True),
    "mean_sharpe": _build_metric_gate("sharpe", "sharpe", {"min": 0.5}, "Mean out-of-sample Sharpe", "Sharpe"),
    "mean_cagr": _build_metric_gate("cagr", "growth", {"min": 0}, "Mean out-of-sample CAGR", "CAGR"),
    "worst_split_drawdown": _build_metric_gate(
        "max_drawdown", "share", {"max": 0.25}, "Worst out-of-sample drawdown", "Maximum drawdown"
    ),
}


def parse_gate_limit(name: str, bounds: Any) -> GateLimit:
    if name not in GATES:
        raise SettingError(format_unknown_name("gate", name, GATES), (name,))
    if not isinstance(bounds, Mapping | GateLimit):
        raise SettingError(
            f"The gate {name} needs a limit such as {{max: 0.4}} or {{min: 0.5}}, not {bounds!r:.60}.", ()
        )
    limit = bounds if isinstance(bounds, GateLimit) else GateLimit.from_dict(bounds)
    # A maximum of 40, meant as 40%, would pass everything.
    if GATES[name].unit in ("share", "p_value") and not all(
        0 <= bound_value <= 1 for bound_value in limit.explicit_values.values()
    ):
        raise SettingError(
            f"The gate {name} has the limit {limit.explicit_values}; expected a fraction from 0 to 1. "
            "Write 40% as 0.4.",
            (),
        )
    return limit


@dataclass(frozen=True)
class GateResult:
    name: str
    value: float | None
    min: float | None
    max: float | None
    passed: bool
    reason: str


def _find_fatal_reason(analysis: Analysis, method: ValidationMethod) -> str | None:
    if analysis.data_defect:
        return DATA_DEFECT_MESSAGES[analysis.data_defect]
    selection = analysis.get_entry(METHOD_RESULTS[method]).value
    has_inactive_winners = analysis.inactive_winner_stats.is_above_threshold or (
        selection is not None and compute_inactive_winner_stats(selection).is_above_threshold
    )
    if has_inactive_winners:
        return "The in-sample winners made no trade in training or almost never lose, so their risk cannot be measured."
    return MISSING_TRIAL_COUNT_MESSAGE if analysis.needs_trial_count else None


def _find_leak_reason(gate: Gate, analysis: Analysis, method: ValidationMethod) -> str | None:
    """Return why the gate's measurement is not out-of-sample, or None if it is."""
    if gate.is_leak_adjusted:
        return None
    # The tests on the basis and the CSCV splits use the matrix, even where the searches were nested.
    uses_matrix = gate.uses_basis or (gate.metric is not None and method == "cscv")
    return analysis.leak_reason if uses_matrix else analysis.curve_leak_reason


def evaluate_gates(
    analysis: Analysis, require: Mapping[str, GateLimit], method: ValidationMethod
) -> tuple[GateResult, ...]:
    fatal_reason, results = _find_fatal_reason(analysis, method) if require else None, []
    for name, limit in require.items():
        try:
            measurement = GATES[name].compute_measurement(analysis, method)
            value, violation = measurement.value, limit.describe_violation(measurement.value)
            leak_reason = _find_leak_reason(GATES[name], analysis, method)
            inconclusive_reason = measurement.find_inconclusive_reason(limit) or fatal_reason or leak_reason
            if GATES[name].uses_basis and analysis.missing_risk_free:
                inconclusive_reason = inconclusive_reason or analysis.missing_risk_free.text
            failure_reason = f"The value is {violation}." if violation else inconclusive_reason
        except NotComputableError as error:
            value, failure_reason = None, f"The value cannot be computed. {error}"
        results.append(
            GateResult(
                name,
                value,
                limit.min,
                limit.max,
                not failure_reason,
                failure_reason or "The value is within the limit.",
            )
        )
    return tuple(results)
