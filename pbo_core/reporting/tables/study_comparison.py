"""The table and the summary text that compare two studies."""

from pbo_core.diagnostics.decision.verdict import DATA_DEFECT_MESSAGES
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text import findings, verdict_messages
from pbo_core.reporting.text.formatting import format_interval, format_number, format_percent
from pbo_core.study.comparison import StudyComparison
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, truncate_middle


def _build_study_column(study: Study) -> dict[str, str]:
    """Return the cells of one study's column, by row label."""
    returns = study.returns
    return {
        "History": findings.format_history_range(returns),
        "Candidates": "One backtest, with no trial count"
        if study.analysis.needs_trial_count
        else f"{returns.candidate_count:,} of {format_count(study.analysis.n_trials, 'trial')}",
        "Selected strategy": returns.name_shortener(study.pick.name),
        "PBO": format_percent(study.analysis.pbo_ranking.pbo if study.cscv else None)
        + " (nested)" * study.analysis.is_nested,
        **{message.question: message.label for message in verdict_messages.build_verdict_messages(study)},
        "Forecast Sharpe": verdict_messages.format_forecast(study.forecast) if study.forecast else "No forecast",
        "Measured against": findings.describe_basis(study.analysis.basis),
    }


def build_comparison_table(comparison: StudyComparison) -> DisplayTable:
    first_column, second_column = _build_study_column(comparison.first), _build_study_column(comparison.second)
    return DisplayTable(
        header=("", *map(truncate_middle, comparison.names)),
        rows=[(label, first_column[label], second_column[label]) for label in first_column],
        column_alignments="lll",
    )


def describe_comparison(comparison: StudyComparison) -> str:
    """Return the difference between the studies' walk-forward Sharpe ratios, and its significance, as text."""
    if (difference := comparison.difference) is None:
        return f"The walk-forward curves cannot be compared. {comparison.unavailable_reason}"
    first_name, second_name = (truncate_middle(name, 40) for name in comparison.names)
    conclusion = "They are not significantly different."
    if defect := comparison.first.analysis.data_defect or comparison.second.analysis.data_defect:
        conclusion = f"For one of them, that proves nothing. {DATA_DEFECT_MESSAGES[defect]}"
    elif leak_reason := comparison.first.analysis.curve_leak_reason or comparison.second.analysis.curve_leak_reason:
        conclusion = f"For one of them, that proves nothing. {leak_reason}"
    elif difference.is_significant:
        conclusion = f"On these dates, {second_name if difference.sharpe > 0 else first_name} did better."
        if comparison.first.ledger.id == comparison.second.ledger.id:
            conclusion += " A later round is made knowing them, so that is weaker evidence than new data."
    return (
        f"Over {difference.rows:,} shared {comparison.first.returns.period_name}s, with no benchmark subtracted, "
        f"walk-forward earns a Sharpe of {format_number(difference.first)} for {first_name}, "
        f"and {format_number(difference.second)} for {second_name}. The difference is "
        f"{format_number(difference.sharpe)} (90%: {format_interval(difference.low, difference.high)}). {conclusion}"
    )
