"""Plain-text summaries of a study and a comparison, for the command line."""

from collections.abc import Iterator, Sequence

from pbo_core.engine.designs import WalkForward
from pbo_core.reporting.tables import result_tables, study_comparison
from pbo_core.reporting.tables.attribution import describe_attribution
from pbo_core.reporting.tables.markets import iterate_market_paragraphs
from pbo_core.reporting.text import (
    audit_history,
    decision,
    findings,
    key_metrics,
    monitoring,
    recommendation,
    search,
    verdict_messages,
)
from pbo_core.reporting.text.formatting import format_number, format_p_value_clause, format_percent
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.reporting.text.single_backtest import TRIAL_COUNT_GUIDANCE, TRIAL_COUNT_QUESTION
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.terminal_layout import align_columns, wrap_text
from pbo_core.reporting.text.terminal_monitoring import format_live_check
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.spec import get_setting_title
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list, truncate_middle


def _align_key_metrics(metrics: Sequence[verdict_messages.KeyMetric]) -> list[str]:
    return list(align_columns([(metric.name, metric.value, metric.caption) for metric in metrics]))


def _format_metrics(walk: WalkForward) -> str:
    return format_list(
        f"{get_metric_label(name)} {format_metric_value(value, name, walk.returns)}"
        for name, value in walk.metrics.items()
    )


def _iterate_attribution(study: Study) -> Iterator[str]:
    if attribution := study.attribution:
        betas = (f"{truncate_middle(str(name))} {format_number(beta)}" for name, beta in attribution.betas.items())
        yield f"{describe_attribution(study, attribution)} Betas: {', '.join(betas)}."


def _iterate_findings(study: Study) -> Iterator[str]:
    """Yield a paragraph on each available result, then the notes, then the reasons for unavailable results."""
    basis = study.analysis.basis
    if forecast := study.forecast:
        yield verdict_messages.describe_forecast_steps(forecast)
    yield from iterate_market_paragraphs(study)
    if study.cscv is None:
        yield from findings.describe_unavailable_results(study)
        return
    yield from (findings.describe_best_candidate(study), findings.describe_ties(study.analysis.pbo_ranking))
    if study.analysis.curve_leak_reason:
        yield "The figures below are too optimistic, because their test data leaked."
    if cpcv := study.cpcv:
        yield f"CPCV PBO is {format_percent(cpcv.pbo)}. {findings.describe_distinct_paths(cpcv)}"
    if walk := study.walk_forward:
        yield f"Walk-forward over {format_count(len(walk.split_layout), 'window')}: {_format_metrics(walk)}."
        if benchmark := walk.benchmark_selection:
            yield f"{truncate_middle(benchmark.names[0])} on the same dates: {_format_metrics(benchmark)}."
    if superiority := study.superiority:
        yield (
            f"{findings.describe_superior_candidates(study, superiority)} "
            f"SPA {format_p_value_clause(superiority.spa_p_value)}."
        )
        if superiority.superior:
            yield f"The step-down list: {format_list(superiority.superior, 3, study.returns.name_shortener)}."
    yield from _iterate_attribution(study)
    if (costs := study.costs) and costs.break_even_bps is not None:
        yield (
            f"The in-sample winners break even against {findings.format_basis_name(basis)} at "
            f"{'an extra' if costs.included_cost_bps is None else 'a'} cost of "
            f"{format_number(costs.break_even_bps, 1)} basis points."
        )
    yield from (*study.notes, *findings.describe_unavailable_results(study))


def _iterate_decision_sections(study: Study) -> Iterator[list[str]]:
    """Yield the lines of the sections on the selection rules, the confidence set and the one-year outlook."""
    if study.rules is not None:
        table = decision.build_rules_table(study)
        yield [
            f"{decision.describe_rule_comparison(study)}.",
            *align_columns([table.header, *table.rows]),
            wrap_text(table.note),
        ]
        if confidence_set_text := decision.describe_confidence_set(study):
            yield [wrap_text(confidence_set_text)]
    if outlook := study.analysis.one_year_outlook:
        yield [
            *_align_key_metrics(decision.build_outlook_metrics(study, outlook)),
            wrap_text(decision.describe_outlook_assumptions(study)),
            wrap_text(recommendation.describe_stop_rule(study)),
        ]


def _iterate_summary_sections(study: Study, sensitivity: bool, decide: bool) -> Iterator[list[str]]:
    """Yield the lines of each section of the summary. A section without content is an empty list."""
    yield [
        wrap_text(study.returns.summary),
        *(wrap_text(note, "  - ") for note in study.returns.notes),
        *([wrap_text(findings.describe_design(study))] if study.cscv else []),
        wrap_text(search.describe_study_search(study), "Search: "),
    ]
    yield [wrap_text(findings.describe_pick(study), "Strategy under review: ")]
    heading, lines, _ = recommendation.build_recommendation(study)
    yield [heading, *(wrap_text(line, "  ") for line in lines)]
    for metric in verdict_messages.build_headline_metrics(study):
        yield [f"{metric.name}  {metric.value}", wrap_text(metric.caption, "  ")]
    for message in verdict_messages.build_verdict_messages(study):
        yield [f"{message.question}  {message.label}", wrap_text(message.text, "  ")]
    yield wrap_text(verdict_messages.explain_verdict(study)).splitlines()
    if study.analysis.needs_trial_count:
        yield [wrap_text(f"{TRIAL_COUNT_QUESTION} State the number with --n-trials. {TRIAL_COUNT_GUIDANCE}")]
    if assumptions := search.describe_assumptions(study):
        yield [wrap_text(f"{assumptions} State the facts with --search and --n-trials.")]
    yield _align_key_metrics(key_metrics.build_key_metrics(study))
    yield [wrap_text(text) for text in _iterate_findings(study)]
    if sensitivity and study.sensitivity is not None:
        rows = [
            (
                get_setting_title(str(setting)),
                "  ".join(group["value"].map(format_setting_value) + ": " + group["pbo"].map(format_percent)),
            )
            for setting, group in study.sensitivity.groupby("setting", sort=False)
        ]
        yield [f"{SplitTerms.from_study(study).pbo_name} with one setting changed:", *align_columns(rows)]
    if decide:
        yield from _iterate_decision_sections(study)
    frozen_text = monitoring.describe_frozen_decision(study, study.frozen) if study.frozen else ""
    yield [wrap_text(text) for text in (frozen_text, monitoring.describe_holdout(study)) if text]
    yield [format_live_check(study.monitor.stored_live_check)] if study.monitor.stored_live_check else []
    yield [
        wrap_text(findings.summarize_audit_log(study)),
        *(wrap_text(line, "  - ") for line in audit_history.describe_other_results(study)),
    ]
    yield [wrap_text(warning, "Caution: ") for warning in findings.collect_warnings(study)]
    yield [
        f"Acceptance criteria (gates). {findings.summarize_gate_results(study)}",
        *align_columns(result_tables.build_gates_table(study).rows),
    ]


def format_study_summary(study: Study, sensitivity: bool = False, decide: bool = False) -> str:
    """Return the summary of `study`. `sensitivity` and `decide` add the sections of the flags with those names."""
    return "\n\n".join("\n".join(lines) for lines in _iterate_summary_sections(study, sensitivity, decide) if lines)


def format_study_comparison(comparison: StudyComparison) -> str:
    table = study_comparison.build_comparison_table(comparison)
    return "\n".join(
        [*align_columns([table.header, *table.rows]), "", wrap_text(study_comparison.describe_comparison(comparison))]
    )
