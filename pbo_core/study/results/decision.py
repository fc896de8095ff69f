"""The selection rules, candidates, markets, risk and outlook."""

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision import markets
from pbo_core.diagnostics.decision.candidates import build_candidate_frame
from pbo_core.diagnostics.decision.forecast import Forecast
from pbo_core.diagnostics.decision.outlook import Outlook
from pbo_core.diagnostics.decision.pick import Pick
from pbo_core.diagnostics.decision.risk import build_risk_frame
from pbo_core.diagnostics.decision.rules import SelectionRule
from pbo_core.diagnostics.significance.confidence_set import compute_confidence_set
from pbo_core.diagnostics.significance.superiority import (
    run_superiority_tests,
)
from pbo_core.study.results.forecasting import compute_rule_forecast
from pbo_core.study.rule_comparison import compare_rules
from pbo_core.utils.arrays import BoolArray
lazy from pbo_core.study.analysis import Analysis


def evaluate_rules(analysis: Analysis) -> pd.DataFrame | None:
    """Return one row of Sharpes per selection method. `gap` is its walk-forward Sharpe less that of `best`.

    A rule without a forecast has NaN, and the reason in `why_not`.
    """

    def get_forecast(rule: SelectionRule, pick: Pick) -> Forecast:
        if rule.rule == analysis.settings.rule:
            return analysis.require_result(Analysis.forecast)
        return compute_rule_forecast(analysis, rule, pick)

    table = compare_rules(analysis.basis, analysis.settings, analysis.walk_forward, analysis.select_pick, get_forecast)
    # A leak favors the rules that select most, so no interval for `gap` is valid.
    return table.assign(gap_low=np.nan, gap_high=np.nan) if analysis.leak_reason else table


def evaluate_confidence_set(analysis: Analysis) -> BoolArray | None:
    errors = analysis.require_result(Analysis.superiority).mean_errors
    if errors is None:  # A result that was restored from disk has no resamples.
        resampler = analysis.require_result(Analysis.basis_resampler)
        errors = run_superiority_tests(analysis.basis, analysis.pick.column_index, resampler).mean_errors
    assert errors is not None
    return compute_confidence_set(analysis.basis, errors)


def evaluate_candidates(analysis: Analysis) -> pd.DataFrame:
    """Return one row per candidate: its parameters, its annualised metrics, and whether it is in the confidence set."""
    return build_candidate_frame(analysis.cscv, analysis.basis, analysis.full_history_scores, analysis.confidence_set)


def evaluate_out_of_sample(analysis: Analysis) -> pd.Series | None:
    """Return the selection method's walk-forward returns, where each window is selected from earlier data only."""
    walk_forward = analysis.require_result(Analysis.walk_forward)
    test_index = analysis.returns.index[walk_forward.windows.edges[0] :]
    return pd.Series(
        analysis.selection_rule.compute_walk_forward_returns(walk_forward), test_index, name="out_of_sample"
    )


def evaluate_risk(analysis: Analysis) -> pd.DataFrame:
    """Return one row per risk metric, and one column for each of `track_records`."""
    return build_risk_frame(analysis.track_records, analysis.returns)


def evaluate_one_year_outlook(analysis: Analysis) -> Outlook | None:
    return analysis.simulate_outlook(1)


def evaluate_market_sharpes(analysis: Analysis) -> pd.DataFrame | None:
    return markets.compute_market_sharpes(analysis.returns, analysis.basis_name)


def evaluate_markets(analysis: Analysis) -> pd.DataFrame | None:
    """Return each market's Sharpe with the selected parameters, its own best, and those chosen without it."""
    return markets.build_market_frame(analysis.returns, analysis.settings, analysis.basis_name, analysis.pick)


def evaluate_pooling(analysis: Analysis) -> pd.DataFrame | None:
    """Return the Sharpes of `shared`, `per_market` and `single_best` selection, on the same splits and windows."""
    markets.require_market_panel(analysis.returns)
    cscv, hindsight = analysis.require_cscv(), analysis.hindsight_selection
    return markets.compare_pooling_methods(cscv, hindsight, analysis.walk_forward, analysis.basis_name)
