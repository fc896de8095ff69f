"""Public functions that return each chart of the dashboard as a Plotly figure. Splits are numbered from 1.

Each raises `InputError`, with the reason, if the data cannot support its chart.
"""

import textwrap
from typing import Literal

from plotly.graph_objects import Figure

from pbo_core.config.settings import format_unknown_name
from pbo_core.engine.blocks import BlockDesign
from pbo_core.errors import InputError
from pbo_core.io.parsing.names import find_index_by_name
from pbo_core.monitoring.check import LiveCheckResult
from pbo_core.reporting.charts import (
    candidates,
    data,
    decision,
    design,
    monitoring,
    nested,
    paths,
    refit,
    selection,
    significance,
    single_backtest,
    track_record,
)
from pbo_core.reporting.charts import forecast as forecast_charts
from pbo_core.reporting.charts import markets as market_charts
from pbo_core.reporting.charts import winners as winner_charts
from pbo_core.reporting.charts.primitives import Chart, escape_label
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.analysis import Analysis
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.study import Study

DesignName = Literal["cscv", "cpcv"]
_TITLE_WRAP_WIDTH, _NOTE_WRAP_WIDTH = 78, 115


def _build_figure(chart: Chart) -> Figure:
    """Return the figure of `chart`, with its note (a caption on the dashboard) as the subtitle."""
    figure = chart.to_figure(_TITLE_WRAP_WIDTH)
    note_lines = [escape_label(line, _NOTE_WRAP_WIDTH) for line in textwrap.wrap(chart.note, _NOTE_WRAP_WIDTH)]
    subtitle_height = 16 * len(note_lines) + 10
    return figure.update_layout(
        title={"subtitle": {"text": "<br>".join(note_lines), "font": {"size": 11}}},
        margin={"t": figure.layout.margin.t + subtitle_height},
        height=chart.height + subtitle_height,
    )


def _validate_choice(description: str, value: str, choices: list[str]) -> str:
    """Return `value`, or raise `InputError` if it is not in `choices`."""
    if not choices:
        raise InputError(f"Cannot plot the {description} {value!r}: the study has no {description} that varies.")
    if value not in choices:
        raise InputError(format_unknown_name(description, value, map(str, choices)))
    return value


def _to_split_index(split: int, blocks: BlockDesign) -> int:
    """Return the zero-based index of the one-based `split`, or raise `InputError` if it is out of range."""
    if split not in range(1, blocks.n_splits + 1):
        raise InputError(f"`split` is {split!r}; expected an integer from 1 to {blocks.n_splits:,}.")
    return int(split) - 1


def _get_block_design(study: Study, design_name: DesignName) -> BlockDesign:
    if _validate_choice("design", design_name, ["cscv", "cpcv"]) == "cscv":
        return study.analysis.blocks
    return study.analysis.cpcv_groups or study.analysis.require_result(Analysis.cpcv).blocks


def forecast(study: Study) -> Figure:
    """Plot the steps from the selected strategy's backtest Sharpe ratio to its forecast, with the 90% range."""
    return _build_figure(forecast_charts.plot_forecast_steps(study, study.analysis.require_result(Analysis.forecast)))


def out_of_sample(study: Study) -> Figure:
    """Plot the selection method's walk-forward equity and drawdowns."""
    return _build_figure(
        track_record.plot_out_of_sample_equity(study, study.analysis.require_result(Analysis.out_of_sample))
    )


def by_period(study: Study) -> Figure:
    """Plot the selection method's walk-forward return in each calendar period."""
    study.analysis.require_result(Analysis.out_of_sample)
    return _build_figure(track_record.plot_period_returns(study))


def market_heatmap(study: Study) -> Figure:
    """Plot the backtest Sharpe ratio of each parameter set in each market."""
    return _build_figure(market_charts.plot_market_heatmap(study))


def equity_curves(study: Study) -> Figure:
    """Plot the candidates' equity curves, with the best highlighted."""
    return _build_figure(data.plot_equity_curves(study))


def coverage(study: Study) -> Figure:
    """Plot the periods in which each candidate was active."""
    labels = tuple(map(study.returns.name_shortener.get_label, study.returns.names))
    return _build_figure(data.plot_coverage(study.returns.values, labels, study.returns.index))


def timeline(study: Study, split: int = 1, of: DesignName = "cscv") -> Figure:
    """Plot the training, test, purged and embargoed bars of one split of the design `of`."""
    blocks = _get_block_design(study, of)
    return _build_figure(design.plot_split_timeline(study.returns, blocks, _to_split_index(split, blocks)))


def split_map(study: Study, split: int = 1, of: DesignName = "cscv") -> Figure:
    """Plot the test blocks of the splits around `split`, in the design `of`."""
    blocks, is_cpcv = _get_block_design(study, of), of == "cpcv"
    return _build_figure(
        design.plot_split_map(blocks, _to_split_index(split, blocks), "group" if is_cpcv else "block", is_cpcv)
    )


def sensitivity(study: Study) -> Figure:
    """Plot PBO with one setting changed at a time."""
    return _build_figure(design.plot_sensitivity(study.analysis.require_result(Analysis.sensitivity)))


def logits(study: Study) -> Figure:
    """Plot the logits of the in-sample winners' out-of-sample ranks. The fraction below zero is PBO."""
    return _build_figure(selection.plot_logit_histogram(study.analysis.require_cscv(), SplitTerms.from_study(study)))


def degradation(study: Study, against: Literal["rank", "score"] = "rank") -> Figure:
    """Plot each in-sample winner's training score against its out-of-sample rank or score."""
    return _build_figure(
        selection.plot_degradation(
            study.analysis.require_cscv(),
            SplitTerms.from_study(study),
            _validate_choice("axis", against, ["rank", "score"]) == "rank",
        )
    )


def split_equity(study: Study, split: int = 1) -> Figure:
    """Plot the in-sample and out-of-sample equity of one CSCV split's in-sample winner."""
    return _build_figure(
        selection.plot_split_equity(
            study.analysis.require_cscv(), _to_split_index(split, study.analysis.blocks), SplitTerms.from_study(study)
        )
    )


def split_ranks(study: Study, split: int = 1) -> Figure:
    """Plot every candidate's in-sample and out-of-sample rank in one CSCV split."""
    split_index = _to_split_index(split, study.analysis.blocks)
    return _build_figure(
        selection.plot_split_ranks(
            study.analysis.require_cscv(), split_index, study.split(split_index + 1), SplitTerms.from_study(study)
        )
    )


def winners(study: Study) -> Figure:
    """Plot the win frequencies of the most frequent in-sample winners."""
    return _build_figure(winner_charts.plot_win_frequencies(study))


def block_results(study: Study) -> Figure:
    """Plot the total return of the most frequent in-sample winners in each block."""
    return _build_figure(winner_charts.plot_block_heatmap(study))


def change(study: Study, metric: str = "sharpe") -> Figure:
    """Plot the change in the in-sample winners' `metric` from training to test."""
    _validate_choice("metric", metric, list(study.analysis.require_result(Analysis.fall).train))
    return _build_figure(
        winner_charts.plot_metric_change(
            study.analysis.require_result(Analysis.fall), metric, study.returns, SplitTerms.from_study(study)
        )
    )


def noise_range(study: Study) -> Figure:
    """Plot PBO against its distribution over resampled histories without skill."""
    return _build_figure(
        significance.plot_noise_range(
            study.analysis.require_result(Analysis.noise), study.analysis.require_cscv(), SplitTerms.from_study(study)
        )
    )


def deflation(study: Study) -> Figure:
    """Plot the deflated Sharpe ratio as a function of the number of trials."""
    return _build_figure(
        significance.plot_deflated_sharpe(
            study.analysis.require_result(Analysis.sharpe), study.analysis.basis, SplitTerms.from_study(study)
        )
    )


def split_curves(study: Study) -> Figure:
    """Plot the equity of each CPCV split's in-sample winner over its test groups."""
    return _build_figure(
        paths.plot_split_curves(study.analysis.require_result(Analysis.cpcv), SplitTerms.for_curves(study))
    )


def full_paths(study: Study) -> Figure:
    """Plot the CPCV paths over the full history."""
    return _build_figure(
        paths.plot_full_paths(study.analysis.require_result(Analysis.cpcv), SplitTerms.for_curves(study))
    )


def distribution(study: Study, metric: str = "sharpe", threshold: float = 0.0) -> Figure:
    """Plot the distribution of `metric` over the CPCV splits and paths, with a line at `threshold`."""
    return _build_figure(
        paths.plot_metric_distribution(
            study.analysis.require_result(Analysis.cpcv), metric, threshold, SplitTerms.for_curves(study)
        )
    )


def nested_curves(study: Study) -> Figure:
    """Plot the split curves of the searches that `pbo.optimize` nested, beside the leaked ones from its matrix."""
    return _build_figure(nested.plot_nested_curves(study))


def parameter_agreement(study: Study) -> Figure:
    """Plot the value of each parameter that each nested search selected, and the selected strategy's."""
    return _build_figure(nested.plot_parameter_agreement(study))


def refit_curves(study: Study) -> Figure:
    """Plot the split curves of models that were refit on each split."""
    return _build_figure(
        refit.plot_refit_split_curves(study.analysis.require_result(Analysis.refit), SplitTerms.from_study(study))
    )


def refit_paths(study: Study) -> Figure:
    """Plot the paths of models that were refit on each split."""
    return _build_figure(
        refit.plot_refit_paths(study.analysis.require_result(Analysis.refit), SplitTerms.from_study(study))
    )


def walk_forward(study: Study) -> Figure:
    """Plot the walk-forward equity and that of the best candidate in hindsight."""
    return _build_figure(paths.plot_walk_forward(study, study.analysis.require_result(Analysis.walk_forward)))


def walk_forward_fan(study: Study) -> Figure:
    """Plot the walk-forward equity for other start dates and window lengths."""
    return _build_figure(
        paths.plot_walk_forward_fan(study.analysis.require_result(Analysis.fan), SplitTerms.from_study(study))
    )


def costs(study: Study) -> Figure:
    """Plot the out-of-sample Sharpe ratio and PBO as functions of the trading cost."""
    return _build_figure(
        paths.plot_cost_curve(
            study.analysis.require_result(Analysis.costs), study.analysis.basis, SplitTerms.from_study(study)
        )
    )


def forecast_by_trials(study: Study) -> Figure:
    """Plot one backtest's forecast against the number of trials that it was chosen from."""
    forecast = study.analysis.require_result(Analysis.single_trial_forecast)
    return _build_figure(single_backtest.plot_forecast_by_trials(study, forecast))


def rules(study: Study) -> Figure:
    """Plot each selection method's forecast and backtest Sharpe ratio."""
    if study.analysis.require_result(Analysis.rules)["forecast"].isna().all():
        raise InputError(study.analysis.get_unavailable_reason(Analysis.forecast))
    return _build_figure(decision.plot_rule_forecasts(study))


def outlook(study: Study) -> Figure:
    """Plot the selected strategy's simulated cumulative return over the next year, with the stop line."""
    return _build_figure(decision.plot_outlook(study, study.outlook()))


def forward_check(study: Study, check: LiveCheckResult | None = None) -> Figure:
    """Plot the live results of `check` against the stop line. The default is the check stored in the study."""
    if (live_check := check or study.monitor.stored_live_check) is None:
        raise InputError(
            "`check` is None, and the study has no live results stored. Pass the result of `study.check(live)`."
        )
    return _build_figure(monitoring.plot_live_check(study, live_check))


def candidate(study: Study, name: str) -> Figure:
    """Plot the equity of the candidate `name` and of the selected strategy."""
    return _build_figure(candidates.plot_candidate_equity(study, find_index_by_name(name, study.returns.names)))


def profile(study: Study, parameter: str) -> Figure:
    """Plot the mean score at each value of `parameter`."""
    _validate_choice("parameter", parameter, findings.find_varying_parameters(study.returns))
    return _build_figure(candidates.plot_parameter_profile(study, parameter))


def parameter_scores(study: Study, *parameters: str) -> Figure:
    """Plot the candidates' scores against each of `parameters`, by default all that vary. It needs no grid."""
    varying_names = findings.find_varying_parameters(study.returns)
    if not varying_names:
        raise InputError("Cannot plot scores against parameters: the study has no parameter that varies.")
    names = [_validate_choice("parameter", name, varying_names) for name in parameters]
    return _build_figure(candidates.plot_parameter_scores(study, names or varying_names))


def parameter_map(study: Study, across: str, down: str) -> Figure:
    """Plot the score and the win frequency over the parameters `across` (x axis) and `down` (y axis)."""
    return _build_figure(candidates.plot_parameter_map(study, across, down))


def compared_walks(compared: StudyComparison) -> Figure:
    """Plot the walk-forward equity of both studies in `compared`, a result of `pbo.compare`."""
    if compared.curves.empty:
        raise InputError(compared.unavailable_reason)
    return _build_figure(paths.plot_walk_forward_comparison(compared))
