"""The differences that verification allows between another release's stored results and recomputed ones."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pbo_core.diagnostics.decision.rules import sample_forecast_splits
from pbo_core.diagnostics.significance.superiority import RESAMPLE_COUNT, SIGNIFICANCE_LEVEL
from pbo_core.storage.archive import StudyArchive
from pbo_core.study.analysis import Analysis
from pbo_core.study.gates import GATES

ResultPath = tuple[str | int, ...]
"""The keys, and list positions from 1, that locate a value in `Study.to_dict()`."""
REMOVED_RESULTS: tuple[ResultPath, ...] = (("slippage", "steady"),)
"""Results that stored files may contain, but that are no longer computed. Verification skips them."""

_TOLERANCE_FACTOR = 4 * math.sqrt(2)
"""Four standard errors of the difference between two independent estimates, in standard errors of one estimate."""
_ADJUSTED_KEYS = {"sharpe": "adjusted", "low": "adjusted_low", "high": "adjusted_high"}
"""The current key of each figure that release 0.2 stored under `forecast`."""
_SINGLE_BACKTEST_PATHS: list[ResultPath] = [
    *((key,) for key in ("cscv", "cpcv", "walk_forward", "slippage", "costs")),
    *((key,) for key in ("significance", "forecast", "verdict", "gates")),
    *(("benchmark", key) for key in ("cpcv", "walk_forward")),
    *(("settings", key) for key in ("sha256", "n_trials")),
]
"""Releases before 0.3 ranked one backtest against zeros or its own copies."""
_UNDERSTATED_TRIALS_PATHS: list[ResultPath] = [
    *((key,) for key in ("significance", "forecast", "verdict", "gates")),
    *(("settings", key) for key in ("sha256", "n_trials")),
    ("data", "audit"),
]
"""Releases before 0.3 used a stated `n_trials` even if the study had seen more."""
_VERDICT_PATHS = tuple(("verdict", name) for name in ("selection", "selection_reason", "profit", "profit_reason"))
_SHARPE_RESULTS = ("best_sharpe", "deflated_sharpe", "probabilistic_sharpe", "lucky_sharpe", "lo_sharpe")
_SPA_RESULTS = ("spa_p_value", "reality_check_p_value", "superior")
_NOISE_RESULTS = ("noise_p_value", "noise_low", "noise_high")


def _compute_proportion_tolerance(stored: float, recomputed: float, draw_count: int) -> float:
    """Return the allowed difference between two estimates of a proportion, each from `draw_count` draws."""
    proportion = min(max((stored + recomputed) / 2, 0), 1)
    return _TOLERANCE_FACTOR * math.sqrt((proportion * (1 - proportion) + 1 / draw_count) / draw_count)


@dataclass(frozen=True)
class ReleaseDifferences:
    """The tolerances and redefined results that apply to one study file from another release."""

    archive: StudyArchive
    recomputed_results: dict[str, Any]

    def is_within_sampling_error(self, path: ResultPath, stored: Any, recomputed: Any) -> bool:
        """Return whether different random draws can explain the difference between the two values at `path`."""
        study = self.archive.study
        if path[:2] == ("slippage", "dominance") and isinstance(stored, bool):
            return study.analysis.require_result(Analysis.dominance).n_splits < study.analysis.require_cscv().n_splits
        if path[:2] == ("significance", "superior") and recomputed == "nothing":
            recomputed = SIGNIFICANCE_LEVEL
        if not (isinstance(stored, float) and isinstance(recomputed, float)):
            return False
        tolerance = 0.0
        match path:
            case ("significance", "spa_p_value" | "reality_check_p_value" | "pick_p_value" | "superior", *_):
                tolerance = _compute_proportion_tolerance(stored, recomputed, RESAMPLE_COUNT)
            case ("significance", "noise_p_value"):
                tolerance = _compute_proportion_tolerance(stored, recomputed, study.settings.noise_draws)
            case ("significance", "noise_low" | "noise_high") if study.noise:
                # A 5% quantile has about twice the standard error of a mean.
                tolerance = _TOLERANCE_FACTOR * 2.1 * float(study.noise.draws.std()) / math.sqrt(len(study.noise.draws))
            case ("significance", "noise_observed_pbo") if (
                study.noise and study.noise.n_splits < study.analysis.require_cscv().n_splits
            ):
                tolerance = _compute_proportion_tolerance(stored, recomputed, study.noise.n_splits)
            case ("slippage", "fall", str(metric), "train" | "test" as side):
                sample = (
                    study.analysis.require_result(Analysis.fall).train
                    if side == "train"
                    else study.analysis.require_result(Analysis.fall).test
                )[metric]
                standard_error = float(np.std(sample)) / math.sqrt(len(sample))
                tolerance = (
                    _TOLERANCE_FACTOR * standard_error if len(sample) < study.analysis.require_cscv().n_splits else 0.0
                )
            case ("gates", "results", int(gate_number), "value"):
                gate_name = self.archive.stored_results["gates"]["results"][gate_number - 1].get("name")
                return self.is_within_sampling_error(("significance", gate_name), stored, recomputed)
        return abs(stored - recomputed) <= tolerance

    def is_redefined(self, path: ResultPath) -> bool:
        """Return whether the definition of the result at `path` changed after the file's release, for this study."""
        if path[0] == "check" and path[-1] in ("status", "percentile", "year", "stopped"):
            # Release 0.2, which has no `as_of`, restarted these after each year.
            stored, frozen = self.archive.stored_results["check"], self.archive.study.frozen
            return bool(frozen and "as_of" not in stored and stored["rows"] > frozen.rows_per_year)
        return any(path[: len(prefix)] == prefix for prefix in self._redefined_paths)

    @cached_property
    def _redefined_paths(self) -> list[ResultPath]:
        """The results that a later release redefined in a way that affects this study."""
        if not self.archive.package_version.startswith(("0.1.", "0.2.")):
            return []
        if self.archive.study.analysis.is_single_backtest:
            return _SINGLE_BACKTEST_PATHS
        paths = self._find_paths_redefined_in_0_3()
        if self.archive.study.analysis.is_trial_count_understated:
            paths += _UNDERSTATED_TRIALS_PATHS
        # Only release 0.1 wrote format 1.
        return paths + self._find_paths_redefined_in_0_2() if self.archive.format_version == 1 else paths

    def _find_paths_redefined_in_0_3(self) -> list[ResultPath]:
        """Release 0.2's forecast is now `adjusted`. Unless that is capped, a stored figure that differs is an error."""
        study, stored = self.archive.study, self.archive.stored_results
        forecast, stability = study.forecast, study.stability
        is_selection_untested = study.search.kind == "adaptive"
        is_capped = (
            study.search.kind == "adaptive"
            or bool(stability and stability.declined)
            or bool(forecast and forecast.adjusted == forecast.backtest)
        )
        paths: list[ResultPath] = [("forecast", "years_needed")]
        for stored_key, key in _ADJUSTED_KEYS.items():
            stored_value = stored.get("forecast", {}).get(stored_key)
            if forecast and stored_value is not None:
                is_equal = math.isclose(stored_value, getattr(forecast, key), rel_tol=1e-8, abs_tol=1e-12)
                paths += [("forecast", stored_key)] if is_capped or is_equal else []
        if is_capped or is_selection_untested:
            paths += _VERDICT_PATHS
        # These gates took the mean or the worst of the splits, which the method's section holds under their names.
        method = study.spec.evaluation.method
        section = {} if method == "cscv" else stored.get(method) or {}
        split_metrics = [(name, section[name]) for name, gate in GATES.items() if gate.metric and name in section]
        for gate_number, gate in enumerate(stored["gates"].get("results", ()), 1):
            is_forecast_gate = gate.get("name") in ("forecast_sharpe", "forecast_low")
            is_split_gate = (gate.get("name"), gate.get("value")) in split_metrics
            if is_forecast_gate or is_split_gate:
                paths.append(("gates", "results", gate_number, "value"))
            if is_forecast_gate or is_split_gate or is_selection_untested:
                paths += [("gates", "results", gate_number, "passed"), ("gates", "passed")]
        return paths

    def _find_paths_redefined_in_0_2(self) -> list[ResultPath]:
        study, stored = self.archive.study, self.archive.stored_results
        returns = study.returns
        stored_length = stored["significance"].get("block_length")
        recomputed_length = self.recomputed_results["significance"]["block_length"]
        has_lengths = isinstance(stored_length, float) and isinstance(recomputed_length, float)
        has_longer_blocks = has_lengths and recomputed_length > stored_length
        has_much_longer_blocks = has_longer_blocks and recomputed_length > 1.2 * stored_length
        has_cash = any(finding.get("code") == "cash_like" for finding in stored["data"].get("audit", ()))
        # Release 0.1 has no alpha, subtracts no risk-free rate in SPA or haircuts, and tests only the best candidate.
        has_other_basis = returns.benchmark is not None or has_cash
        has_other_series = has_other_basis or returns.risk_free is not None
        has_other_subject = (
            has_other_basis or study.settings.objective != "sharpe" or study.analysis.n_trials > returns.candidate_count
        )
        tested_count = study.superiority.tested if study.superiority else 0
        redefinitions = [
            (("min_backtest_years",), True),
            ((*_SHARPE_RESULTS, "min_track_record_years", "n_trials"), has_other_subject),
            (("haircuts",), has_other_series or has_other_subject or study.analysis.n_trials != tested_count),
            (("block_length",), has_longer_blocks),
            (_NOISE_RESULTS, has_much_longer_blocks),
            ((*_SPA_RESULTS, "benchmark"), has_other_series or has_much_longer_blocks),
        ]
        paths: list[ResultPath] = [
            ("significance", name) for names, is_affected in redefinitions if is_affected for name in names
        ]
        paths += _VERDICT_PATHS
        paths += [("settings", "sha256"), ("settings", "n_trials"), ("gates", "passed")]
        for gate_number, gate in enumerate(stored["gates"].get("results", ()), 1):
            if gate.get("name") in stored["significance"] or has_cash:
                paths.append(("gates", "results", gate_number, "passed"))
            if ("significance", gate.get("name")) in paths:
                paths.append(("gates", "results", gate_number, "value"))
        if (
            has_other_series
            or len(sample_forecast_splits(study.analysis.require_cscv())) < study.analysis.require_cscv().n_splits
        ):
            paths.append(("costs",))
        return [*paths, ("verdict",)] if has_cash else paths
