"""The metrics that support a verdict: significance, probability of loss and out-of-sample results."""

from dataclasses import replace

from pbo_core.diagnostics.significance.superiority import SIGNIFICANCE_LEVEL
from pbo_core.engine.designs import BlockRanking, Cscv
from pbo_core.engine.objectives import get_break_even_score
from pbo_core.reporting.text import findings, nested
from pbo_core.reporting.text.formatting import (
    MISSING_VALUE_TEXT,
    format_number,
    format_p_value,
    format_percent,
)
from pbo_core.reporting.text.glossary import GLOSSARY
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label, is_lower_better
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.verdict_messages import PBO_DEFINITION, KeyMetric, build_pbo_metric
from pbo_core.study.gates import (
    compute_benchmark_metrics,
    compute_evaluation_metrics,
    compute_series_metrics,
)
from pbo_core.study.study import Study
from pbo_core.utils.text import truncate_middle

_TILE_PREFIXES = {"cpcv": "CPCV paths'", "cscv": "CSCV halves'", "walk_forward": "Walk-forward"}


def _mark_leaked(name: str, terms: SplitTerms) -> str:
    return f"{name} (leaked)" if terms.is_leaked else name


def _build_loss_probability_metric(study: Study, ranking: BlockRanking, terms: SplitTerms) -> KeyMetric:
    """Return the probability of loss, captioned with the hurdle that the objective subtracts from the returns."""
    objective, returns = study.settings.objective, study.returns
    hurdles = {"sharpe": returns.risk_free, "sortino": returns.risk_free, "information_ratio": returns.benchmark}
    hurdle = hurdles.get(objective) if isinstance(objective, str) else None
    return KeyMetric(
        _mark_leaked("Probability of loss in past splits", terms),
        format_percent(ranking.prob_loss),
        f"of {ranking.n_splits:,} {'CSCV' if isinstance(ranking, Cscv) else 'CPCV'} splits, "
        f"against {'cash (0%)' if hurdle is None else truncate_middle(str(hurdle.name), 20)}",
        f"The fraction of the splits whose in-sample winner has its {terms.adjective} {get_metric_label(objective)} "
        f"below {get_break_even_score(objective):g}. It describes this history, and is not the chance of losing in "
        "future.",
    )


def build_pbo_and_loss_metrics(study: Study) -> list[KeyMetric]:
    """Return CSCV's PBO and probability of loss, which are shown together because rank does not imply profit."""
    cscv, terms = study.analysis.require_cscv(), SplitTerms.from_study(study)
    return [
        build_pbo_metric(cscv, terms, "a random choice gives 50%", PBO_DEFINITION),
        _build_loss_probability_metric(study, cscv, terms),
    ]


def _name_for_best_method(study: Study, metric: KeyMetric) -> KeyMetric:
    """Return `metric`, which describes the in-sample winners, marked if the study has another selection method."""
    return metric if study.settings.rule == "best" else replace(metric, name=f"{metric.name} (method: best)")


def _build_evaluation_metrics(study: Study) -> list[KeyMetric]:
    """Return the metrics in `spec.evaluation` as the gates measure them, with the backtest's and the benchmark's."""
    if study.evaluated_selection is None:
        return []
    analysis, returns, method = study.analysis, study.returns, study.spec.evaluation.method
    terms, key_metrics = SplitTerms.for_gates(study), []
    is_path = method == "walk_forward"
    backtest_metrics = (
        compute_series_metrics(study.pick.returns, returns)
        if is_path
        else {metric: float(values[0]) for metric, values in analysis.hindsight_selection.test_metrics.items()}
    )
    benchmark_metrics = compute_benchmark_metrics(analysis, method)
    for metric, value in compute_evaluation_metrics(analysis, method).items():
        if metric not in study.spec.evaluation.metrics:
            continue
        caption = f"backtest: {format_metric_value(backtest_metrics[metric], metric, returns)}"
        if benchmark_metrics:
            caption += (
                f"; {truncate_middle(str(analysis.reference_returns.name), 20)}: "
                f"{format_metric_value(benchmark_metrics[metric], metric, returns)}"
            )
        aggregate = "worst" if is_lower_better(metric) else "mean"
        label = "worst drawdown" if is_lower_better(metric) and not is_path else get_metric_label(metric)
        subject = (
            f"The {label} of the joined walk-forward path"
            if is_path
            else f"The in-sample winners' {aggregate} over the {terms.adjective} {returns.period_name}s of the "
            f"{'full CPCV paths' if method == 'cpcv' else 'CSCV splits, each half the history'}"
        )
        key_metric = KeyMetric(
            _mark_leaked(f"{_TILE_PREFIXES[method]} {label}", terms),
            format_metric_value(value, metric, returns),
            caption,
            f"{subject}, with no benchmark subtracted. The backtest covers the whole history.",
        )
        key_metrics.append(key_metric if is_path else _name_for_best_method(study, key_metric))
    return key_metrics


def _build_single_trial_metrics(study: Study) -> list[KeyMetric]:
    """Return the statistics that describe one backtest with no allowance for a search."""
    if (sharpe := study.sharpe) is None:
        return []
    years = sharpe.min_track_record_years
    return [
        KeyMetric(
            "Probabilistic Sharpe",
            format_percent(sharpe.probabilistic),
            "if it was the only trial",
            GLOSSARY["Probabilistic Sharpe"],
        ),
        KeyMetric(
            "Minimum track record",
            MISSING_VALUE_TEXT if years is None else f"{format_number(years, 1)} years",
            f"to prove the backtest Sharpe, if it was the only trial; it has {format_number(sharpe.history_years, 1)}",
            "The history that the backtest Sharpe needs for a probabilistic Sharpe of 95%.",
        ),
    ]


def _build_nested_significance_metrics(study: Study) -> list[KeyMetric]:
    """Return the p-value of the nested searches against random trials, and the matrix's leaked Sharpe to compare."""
    nested_sharpe, matrix_sharpe = nested.format_mean_test_sharpes(study)
    return [
        KeyMetric(
            "p-value of the search",
            format_p_value(study.analysis.pbo_p_value),
            "against random trials",
            "How often in-sample winners with no skill would beat random trials by this much on their test data. "
            + SplitTerms.for_curves(study).select_note(f"A value up to {SIGNIFICANCE_LEVEL} is significant."),
        ),
        KeyMetric(
            "Leaked Sharpe",
            matrix_sharpe,
            f"nested: {nested_sharpe}",
            "The mean test Sharpe if each split chose among the trials of the search that saw the whole history. "
            "The verdict does not use it.",
        ),
    ]


def _build_significance_metrics(study: Study) -> list[KeyMetric]:
    noise, sharpe, basis_name = study.noise, study.sharpe, findings.format_basis_name(study.analysis.basis, 20)
    terms = SplitTerms.from_study(study)
    p_value_note = terms.select_note(f"A value up to {SIGNIFICANCE_LEVEL} is significant.")
    missing_caption = "none for a blend" if study.pick.column_index is None else ""
    if study.analysis.needs_trial_count:
        missing_caption = "needs the number of trials"
    p_value_caption, deflated_caption = (
        missing_caption or f"against {basis_name}; {'too optimistic' if terms.is_leaked else threshold_text}"
        for threshold_text in (f"significant only up to {SIGNIFICANCE_LEVEL}", "significant only above 95%")
    )
    noise_metric, *pick_metrics = [
        KeyMetric(
            _mark_leaked("p-value of PBO", terms),
            format_p_value(noise.p_value if noise else None),
            f"PBO with no skill: {format_percent(noise.low, 0)} to {format_percent(noise.high, 0)}"
            if noise
            else "not measured",
            f"{GLOSSARY['p-value of PBO']} {p_value_note}",
        ),
        KeyMetric(
            _mark_leaked("Adjusted p-value", terms),
            format_p_value(study.pick_p_value),
            p_value_caption,
            f"{GLOSSARY['Adjusted p-value']} {p_value_note}",
        ),
        KeyMetric(
            _mark_leaked("Deflated Sharpe", terms),
            format_percent(sharpe.deflated if sharpe and not study.analysis.needs_trial_count else None),
            deflated_caption,
            f"{GLOSSARY['Deflated Sharpe']} {terms.select_note('A value over 95% is significant.')}",
        ),
    ]
    if study.cscv is None:
        return [*pick_metrics, *_build_single_trial_metrics(study)]
    return [noise_metric, *pick_metrics]


def build_key_metrics(study: Study) -> list[KeyMetric]:
    """Return the metrics that support the verdict: significance, probability of loss and out-of-sample results."""
    if study.cscv is None:
        return _build_significance_metrics(study)
    loss_metric = _build_loss_probability_metric(study, study.analysis.pbo_ranking, SplitTerms.for_curves(study))
    return [
        *(_build_nested_significance_metrics if study.analysis.is_nested else _build_significance_metrics)(study),
        _name_for_best_method(study, loss_metric),
        *_build_evaluation_metrics(study),
    ]
