"""A study's results as JSON data: what `--json` prints, and what a study file stores and is verified against."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from pbo_core.engine.curves import MetricSummary
from pbo_core.engine.designs import BlockRanking, Cpcv, Cscv, WalkForward
from pbo_core.engine.objectives import has_percentage_metrics
from pbo_core.engine.refit import Refit
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult

_OPTIONAL_RESULTS: dict[str, CachedResult[Any]] = {
    "forecast": Analysis.forecast,
    "stability": Analysis.stability,
    "cscv": Analysis.cscv,
    "cpcv": Analysis.cpcv,
    "walk_forward": Analysis.walk_forward,
    "noise": Analysis.noise,
    "sharpe": Analysis.sharpe,
    "effective_trials": Analysis.effective_trials,
    "superiority": Analysis.superiority,
    "pick_p_value": Analysis.pick_p_value,
    "haircuts": Analysis.haircuts,
}
"""The results that `left_out` explains, by JSON key."""
_MAX_WINNERS = 20


def to_json_value(value: Any) -> Any:
    """Return `value` in JSON's types, with None for a non-finite number. Fields with `repr=False` are omitted."""
    if is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in fields(value) if field.repr}
    if isinstance(value, Mapping | pd.Series):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _serialize_ranking(ranking: BlockRanking) -> dict[str, Any]:
    return {
        "pbo": ranking.pbo,
        "prob_loss": ranking.prob_loss,
        "n_splits": ranking.n_splits,
        "below_median": ranking.median_counts[0],
        "on_median": ranking.median_counts[1],
        "tied_winners": ranking.outcomes.is_tied.sum(),
        "purged_rows": ranking.blocks.horizon,
        "embargoed_rows": ranking.blocks.embargo,
    }


def _summarize_curves(design: Cpcv | Refit) -> dict[str, dict[str, MetricSummary]]:
    return {
        key: {name: MetricSummary.from_values(values) for name, values in metrics.items()}
        for key, metrics in (("splits", design.test_metrics), ("paths", design.path_metrics))
    }


def _serialize_data(analysis: Analysis) -> dict[str, Any]:
    returns, sweep = analysis.returns, analysis.returns.sweep
    return {
        "rows": returns.row_count,
        "candidates": returns.candidate_count,
        "unit": returns.unit,
        "sha256": returns.sha256,
        "periods_per_year": returns.periods_per_year,
        "capital": returns.capital,
        "reading": returns.interpretation,
        "notes": returns.notes,
        "first": returns.get_row_label(0),
        "last": returns.get_row_label(-1),
        "drawdown_unit": "fraction" if has_percentage_metrics(returns) else "money",
        "sweep": sweep and {"prices_sha256": sweep.prices_sha256, "cost_bps": sweep.cost_bps},
        "audit": [
            {"code": finding.code, "serious": finding.serious, "text": finding.text} for finding in analysis.audit
        ],
    }


def _serialize_forecast(analysis: Analysis) -> dict[str, Any]:
    forecast = analysis.forecast
    return {
        "sharpe": forecast and forecast.sharpe,
        "low": forecast and forecast.low,
        "high": forecast and forecast.high,
        "adjusted": forecast and forecast.adjusted,
        "adjusted_low": forecast and forecast.adjusted_low,
        "adjusted_high": forecast and forecast.adjusted_high,
        "backtest": forecast and forecast.backtest,
        "upper_limit": forecast and forecast.upper_limit,
        "years_needed": forecast and forecast.years_needed,
        "basis": analysis.basis.name,
    }


def _serialize_cscv(cscv: Cscv | None) -> dict[str, Any]:
    if cscv is None:
        return dict.fromkeys(("pbo", "prob_loss", "n_splits", "n_blocks", "slope"))
    return _serialize_ranking(cscv) | {"n_blocks": cscv.blocks.block_count, "slope": cscv.slope}


def _serialize_cpcv(cpcv: Cpcv | None) -> dict[str, Any]:
    if cpcv is None:
        ranking_keys = ("pbo", "prob_loss", "n_splits", "n_paths", "distinct_paths")
        return dict.fromkeys((*ranking_keys, "mean_sharpe", "mean_cagr", "worst_split_drawdown"))
    path_counts = {"n_paths": cpcv.n_paths, "distinct_paths": cpcv.distinct_path_count}
    return _serialize_ranking(cpcv) | path_counts | cpcv.aggregate_metrics | _summarize_curves(cpcv)


def _serialize_walk_forward(walk_forward: WalkForward) -> dict[str, Any]:
    return {
        "n_windows": len(walk_forward.split_layout),
        "train_bars": walk_forward.windows.train_bars,
        "test_bars": walk_forward.windows.test_bars,
        "anchored": walk_forward.windows.anchored,
        **walk_forward.metrics,
        **walk_forward.aggregate_metrics,
    }


def _serialize_refit(refit: Refit) -> dict[str, Any]:
    return {
        "n_splits": refit.n_splits,
        "n_paths": refit.n_paths,
        "winners": refit.winners["winner"].tolist(),
        **_summarize_curves(refit),
    }


def _serialize_nested(analysis: Analysis) -> dict[str, Any] | None:
    if (nested := analysis.returns.nested) is None:
        return None
    return {
        "sampler": nested.sampler,
        "n_trials": nested.trial_count,
        "pruned_trials": nested.pruned_count,
        "random_trials": len(nested.reference_columns),
        "pbo": analysis.pbo_ranking.pbo,
        "pbo_p_value": analysis.pbo_p_value,
        "split_winners": [nested.parameters[column] for column in nested.split_winners],
        "window_winners": [nested.parameters[column] for column in nested.window_winners],
        "matrix_cpcv": _serialize_cpcv(analysis.matrix_cpcv),
    }


def _serialize_markets(analysis: Analysis) -> dict[str, Any] | None:
    if (panel := analysis.returns.market_panel) is None:
        return None
    return {
        "parameter": panel.parameter,
        "weights": panel.weighting,
        "by_market": analysis.require_result(Analysis.markets).reset_index().to_dict("records"),
        "pooling": None if analysis.pooling is None else analysis.pooling.to_dict("index"),
    }


def _serialize_benchmark(analysis: Analysis) -> dict[str, Any] | None:
    """Return the benchmark's metrics over the full history, and over the test rows of CPCV and walk-forward."""
    if (full_history := analysis.hindsight_selection.benchmark_selection) is None:
        return None
    cpcv, walk_forward = (design and design.benchmark_selection for design in (analysis.cpcv, analysis.walk_forward))
    return {
        "name": full_history.names[0],
        **{name: values[0] for name, values in full_history.test_metrics.items()},
        "cpcv": cpcv and cpcv.aggregate_metrics,
        "walk_forward": walk_forward.metrics if isinstance(walk_forward, WalkForward) else None,
    }


def _serialize_significance(analysis: Analysis) -> dict[str, Any]:
    noise, sharpe, superiority = analysis.noise, analysis.sharpe, analysis.superiority
    deflation = None if analysis.needs_trial_count else sharpe
    return {
        "basis": analysis.basis.name,
        "noise_p_value": noise and noise.p_value,
        "noise_low": noise and noise.low,
        "noise_high": noise and noise.high,
        "noise_observed_pbo": noise and noise.observed,
        "noise_splits": noise and noise.n_splits,
        "block_length": analysis.resampler and analysis.resampler.block_length,
        "best_sharpe": sharpe and sharpe.sharpe,
        "deflated_sharpe": deflation and deflation.deflated,
        "probabilistic_sharpe": sharpe and sharpe.probabilistic,
        "lucky_sharpe": deflation and deflation.lucky_sharpe,
        "lo_sharpe": sharpe and sharpe.lo_sharpe,
        "n_trials": deflation and deflation.n_trials,
        "min_track_record_years": sharpe and sharpe.min_track_record_years,
        "min_backtest_years": deflation and deflation.min_backtest_years,
        "benchmark": superiority and superiority.benchmark,
        "spa_p_value": superiority and superiority.spa_p_value,
        "reality_check_p_value": superiority and superiority.reality_check_p_value,
        "superior": superiority and superiority.superior,
        "pick_p_value": analysis.pick_p_value,
        "break_even_trials": analysis.break_even_trials,
        "posterior": analysis.posterior,
        "haircuts": analysis.haircuts,
    }


def _serialize_slippage(analysis: Analysis) -> dict[str, Any] | None:
    degradation, winners = analysis.fall, analysis.winners
    if degradation is None or winners is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        means = {
            name: {"train": degradation.train[name].mean(), "test": degradation.test[name].mean()}
            for name in degradation.train
        }
    return {
        "winners": winners.head(_MAX_WINNERS).drop(columns="column").reset_index().to_dict("records"),
        "compared_with": degradation.compared_with,
        "fall": means,
        "dominance": analysis.dominance,
    }


def _serialize_costs(analysis: Analysis) -> dict[str, Any] | None:
    if (costs := analysis.costs) is None:
        return None
    return {
        "basis": analysis.basis.name,
        "break_even_bps": costs.break_even_bps,
        "cost_bps": costs.cost_bps.tolist(),
        "pbo": costs.pbo.tolist(),
        "test_sharpe": costs.test_sharpe.tolist(),
    }


def serialize_results(analysis: Analysis) -> dict[str, Any]:
    cscv, hindsight, inactive_winners = analysis.cscv, analysis.hindsight_selection, analysis.inactive_winner_stats
    # The bootstraps come first and effective trials last: BLAS threads spin on every core for 0.1 s after a product.
    significance = _serialize_significance(analysis)
    document: dict[str, Any] = {
        "data": _serialize_data(analysis),
        "best": {"candidate": analysis.returns.names[hindsight.winner[0]], "score": hindsight.train_score[0]},
        "search": analysis.search,
        "pick": {"rule": analysis.pick.rule, "weights": analysis.pick.weights.to_dict()},
        "forecast": _serialize_forecast(analysis),
        "stability": analysis.stability,
        "attribution": analysis.attribution,
        "markets": _serialize_markets(analysis),
        "benchmark": _serialize_benchmark(analysis),
        "cscv": _serialize_cscv(cscv),
        "cpcv": _serialize_cpcv(analysis.cpcv),
        "walk_forward": analysis.walk_forward and _serialize_walk_forward(analysis.walk_forward),
        "refit": analysis.refit and _serialize_refit(analysis.refit),
        "nested": _serialize_nested(analysis),
        "significance": significance,
        "slippage": _serialize_slippage(analysis),
        "costs": _serialize_costs(analysis),
        "verdict": to_json_value(analysis.verdict)
        | {"idle_share": inactive_winners.win_fraction, "idle": inactive_winners.names},
    }
    significance["effective_trials"] = analysis.effective_trials
    optional_results = _OPTIONAL_RESULTS | ({"refit": Analysis.refit} if analysis.returns.provenance.is_refit else {})
    reasons = {key: analysis.get_unavailable_reason(result) for key, result in optional_results.items()}
    return document | {"left_out": {key: reason for key, reason in reasons.items() if reason}}


def serialize_decision_results(analysis: Analysis) -> dict[str, Any]:
    outlook, member_mask = analysis.one_year_outlook, analysis.confidence_set
    return {
        "rules": None if analysis.rules is None else analysis.rules.to_dict("index"),
        "risk": analysis.risk.to_dict(),
        "outlook": outlook and to_json_value(outlook) | {"bands": outlook.bands.reset_index().to_dict("list")},
        "confidence_set": None if member_mask is None else list(compress(analysis.returns.names, member_mask)),
    }
