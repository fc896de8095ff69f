"""`DisplayTable`, and the builders of the result tables in the dashboard and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.diagnostics.robustness.degradation import Degradation
from pbo_core.diagnostics.significance.haircuts import Haircuts
from pbo_core.diagnostics.significance.sharpe import SharpeStatistics
from pbo_core.diagnostics.significance.superiority import SIGNIFICANCE_LEVEL, SuperiorityResult
from pbo_core.engine.blocks import ROW_ROLES, BlockDesign
from pbo_core.engine.curves import MetricSummary, compute_equity
from pbo_core.engine.designs import Cpcv, Cscv, WalkForward
from pbo_core.engine.refit import Refit
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.audit_history import format_gate_value
from pbo_core.reporting.text.formatting import (
    MISSING_VALUE_TEXT,
    capitalize_first,
    format_money,
    format_number,
    format_p_value,
    format_p_value_clause,
    format_percent,
    format_rank,
    format_significant_digits,
)
from pbo_core.reporting.text.metrics import format_metric_value, format_unit_suffix, get_metric_label, is_lower_better
from pbo_core.reporting.text.nested import format_window_winners
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import MIN_ACTIVE_ROWS, Returns
from pbo_core.study.analysis import Analysis
from pbo_core.study.gates import GATES, GateResult
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, truncate_middle

_MAX_REPEATED_REASON_LENGTH = 60
_TRIAL_DEPENDENT_LABELS = ["Expected maximum Sharpe", "Deflated Sharpe", "Minimum backtest length"]


@dataclass(frozen=True)
class DisplayTable:
    """A table of formatted text, with an optional header row and footnote."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    column_alignments: str
    """One letter per column: "l" for text, "r" for numbers, "c" for code."""
    note: str = ""

    @classmethod
    def from_mapping(cls, cells: Mapping[str, str], note: str = "") -> Self:
        """Return a two-column table of the keys and values of `cells`, without a header."""
        return cls((), list(cells.items()), "ll", note)


def format_truncation_note(total_count: int, max_rows: int, noun: str) -> str:
    return f"{max_rows:,} of {format_count(total_count, noun)} are shown." if total_count > max_rows else ""


def _format_metric_heading(metric: str, returns: Returns) -> str:
    return capitalize_first(get_metric_label(metric)) + format_unit_suffix(metric, returns)


def _build_gate_row(study: Study, result: GateResult) -> tuple[str, ...]:
    gate, limit = GATES[result.name], study.spec.require[result.name]
    basis_suffix = f", against {findings.format_basis_name(study.analysis.basis, 20)}" if gate.uses_basis else ""
    is_within_limit = result.value is not None and not limit.describe_violation(result.value)
    return (
        SplitTerms.for_gates(study).reword_label(gate.get_label(study.spec.evaluation.method)) + basis_suffix,
        format_gate_value(result.name, result.value, limit),
        gate.format_limit(limit),
        "Passed" if result.passed else "Failed (inconclusive)" if is_within_limit else "Failed",
        result.reason,
    )


def build_gates_table(study: Study, failed_first: bool = False) -> DisplayTable:
    """Return a table of the gates. A long reason that several of them share is given once."""
    results = sorted(study.gates, key=lambda result: result.passed) if failed_first else study.gates
    rows: list[tuple[str, ...]] = []
    first_labels: dict[str, str] = {}
    for result in results:
        label, *cells, reason = _build_gate_row(study, result)
        if len(reason) > _MAX_REPEATED_REASON_LENGTH and first_labels.setdefault(reason, label) != label:
            reason = f"As for “{first_labels[reason]}”."
        rows.append((label, *cells, reason))
    return DisplayTable(("Criterion", "Value", "Limit", "Outcome", "Reason"), rows, "lrlll")


def build_totals_table(returns: Returns, columns: slice) -> DisplayTable:
    """Return a table of the total of each candidate in `columns`, to reconcile with what its platform reports."""
    values, is_money = returns.values[:, columns], returns.unit == "pnl"
    rows = [
        (
            returns.name_shortener(name),
            format_money(final_equity) if is_money else format_percent(final_equity - 1, 2),
            f"{active_count:,}",
        )
        for name, final_equity, active_count in zip(
            returns.names[columns],
            compute_equity(values, returns.unit)[-1],
            np.count_nonzero(values, axis=0),
            strict=True,
        )
    ]
    return DisplayTable(
        header=("Candidate", "Total profit" if is_money else "Total return", f"Active {returns.period_name}s"),
        rows=rows,
        column_alignments="lrr",
    )


def build_blocks_table(returns: Returns, design: BlockDesign, block_noun: str) -> DisplayTable:
    """Return a table of each block's date range and row count."""
    return DisplayTable(
        header=(block_noun, "From", "To", f"{returns.period_name.capitalize()}s"),
        rows=[
            (str(block_number), returns.get_row_label(start), returns.get_row_label(stop - 1), f"{stop - start:,}")
            for block_number, (start, stop) in enumerate(pairwise(design.edges), 1)
        ],
        column_alignments="rllr",
    )


def build_curve_summary_table(cpcv: Cpcv | Refit) -> DisplayTable:
    """Return summary statistics of each metric over the splits and over the paths, with the benchmark's mean."""
    rows, benchmark = [], cpcv.benchmark_selection
    for sample_label, metrics, benchmark_metrics in (
        (format_count(cpcv.n_splits, "split"), cpcv.test_metrics, benchmark and benchmark.test_metrics),
        (format_count(cpcv.n_paths, "path"), cpcv.path_metrics, benchmark and benchmark.path_metrics),
    ):
        for metric, values in metrics.items():
            statistics = [
                *vars(MetricSummary.from_values(values)).values(),
                *([MetricSummary.from_values(benchmark_metrics[metric]).mean] if benchmark_metrics else []),
            ]
            cells = (format_metric_value(statistic, metric, cpcv.returns) for statistic in statistics)
            rows.append((_format_metric_heading(metric, cpcv.returns), sample_label, *cells))
    benchmark_header = [truncate_middle(benchmark.names[0], 20)] if benchmark else []
    return DisplayTable(
        header=("In-sample winners", "Over", "Mean", "Std dev", "Lowest", "Highest", *benchmark_header),
        rows=rows,
        column_alignments="llrrrrr",
        note="No benchmark is subtracted. The curves reuse the same data, so their spread is not a confidence "
        "interval.",
    )


def build_windows_table(walk: WalkForward, terms: SplitTerms, max_rows: int = 30) -> DisplayTable:
    """Return a table of each walk-forward window's date range, winner, scores and rank."""
    returns, edges, objective = walk.returns, walk.windows.edges, walk.settings.objective
    rows = [
        (
            returns.get_row_label(edges[index]),
            returns.get_row_label(edges[index + 1] - 1),
            winner_label,
            format_metric_value(walk.train_score[index], objective, returns),
            format_metric_value(walk.test_score[index], objective, returns),
            format_rank(float(walk.rank[index]), walk.ranked_count),
        )
        for index, winner_label in enumerate(format_window_winners(walk)[:max_rows])
    ]
    return DisplayTable(
        header=(
            "From",
            "To",
            "In-sample winner",
            f"In-sample {get_metric_label(objective)}",
            terms.heading,
            f"{terms.heading} rank",
        ),
        rows=rows,
        column_alignments="lllrrr",
        note=format_truncation_note(len(walk.split_layout), max_rows, "window"),
    )


def build_split_candidates_table(
    cscv: Cscv, split_index: int, split_table: pd.DataFrame, terms: SplitTerms, max_rows: int = 12
) -> DisplayTable:
    """Return the top rows of `split_table` (see `Study.split`): the winner, then by descending in-sample rank."""
    returns, objective, label = cscv.returns, cscv.settings.objective, get_metric_label(cscv.settings.objective)
    order = np.lexsort((-split_table["train_rank"].to_numpy(), np.arange(len(split_table)) != cscv.winner[split_index]))
    rows = [
        (
            returns.name_shortener(str(name), 40),
            format_metric_value(train_score, objective, returns),
            f"{train_rank:,g}",
            format_metric_value(test_score, objective, returns),
            f"{test_rank:,g}",
        )
        for name, train_score, train_rank, test_score, test_rank in split_table.iloc[order[:max_rows]].itertuples()
    ]
    return DisplayTable(
        header=("Candidate", f"In-sample {label}", "Rank", f"{terms.heading} {label}", "Rank"),
        rows=rows,
        column_alignments="lrrrr",
        note=f"Rank 1 is the worst. {format_truncation_note(len(split_table), max_rows, 'candidate')}".rstrip(),
    )


def build_winner_blocks_table(cscv: Cscv, split_index: int, terms: SplitTerms) -> DisplayTable:
    """Return the winner's sum and sum of squares in each block, which determine its mean and Sharpe on each side."""
    returns, winner = cscv.returns, cscv.winner[split_index]
    roles, rows = cscv.blocks.compute_row_roles(split_index), []
    for block_number, (start, stop) in enumerate(pairwise(cscv.blocks.edges), 1):
        row_indices = start + np.flatnonzero(roles[start:stop] <= ROW_ROLES.index("test"))
        winner_returns = returns.values[row_indices, winner]
        rows.append(
            (
                str(block_number),
                ("In-sample", terms.heading)[roles[row_indices[0]]] if len(row_indices) else "Purged",
                *(map(returns.get_row_label, row_indices[[0, -1]]) if len(row_indices) else ("", "")),
                f"{len(row_indices):,}",
                format_significant_digits(winner_returns.sum(), 5),
                format_significant_digits(winner_returns @ winner_returns, 5),
            )
        )
    return DisplayTable(
        header=("Block", "Side", "From", "To", f"{returns.period_name.capitalize()}s", "Sum", "Sum of squares"),
        rows=rows,
        column_alignments="rlllrrr",
        note=(
            f"The results of {returns.name_shortener(returns.names[winner])}. On either side, with n "
            f"{returns.period_name}s in all: mean = sum / n; Sharpe = mean / √((squares − n × mean²) / (n − 1)) × "
            f"√{returns.periods_per_year:g}" + ("." if returns.risk_free is None else ", before the risk-free rate.")
        ),
    )


def build_degradation_table(degradation: Degradation, returns: Returns, terms: SplitTerms) -> DisplayTable:
    """Return each metric's in-sample and out-of-sample mean, and the fraction of splits in which it degrades."""
    rows = []
    for metric in degradation.train:
        changes = degradation.compute_change(metric)
        means = (
            format_metric_value(MetricSummary.from_values(values).mean, metric, returns)
            for values in (degradation.train[metric], degradation.test[metric], changes)
        )
        degraded_fraction = float(np.mean(changes > 0 if is_lower_better(metric) else changes < 0))
        rows.append((_format_metric_heading(metric, returns), *means, format_percent(degraded_fraction, 0)))
    name = truncate_middle(degradation.compared_with)
    reference = f"the {name} of the candidates" if returns.benchmark is None else f"the benchmark, {name}"
    return DisplayTable(
        header=("In-sample winner", "In-sample", terms.heading, "Change", "Degrades in"),
        rows=rows,
        column_alignments="lrrrr",
        note=f"Means over {format_count(len(changes), 'split')}. The excess is over {reference}.",
    )


def _format_years(years: float | None) -> str:
    return MISSING_VALUE_TEXT if years is None else f"{format_number(years, 1)} years"


def _describe_pick_and_basis(study: Study) -> str:
    return (
        f"For the selected strategy, {study.returns.name_shortener(study.pick.name)}, "
        f"against {findings.describe_basis(study.analysis.basis)}."
    )


def build_sharpe_table(study: Study, statistics: SharpeStatistics) -> DisplayTable:
    """Return a table of the pick's Sharpe ratio statistics, each with its interpretation."""
    history_note = f"This history has {format_number(statistics.history_years, 1)}."
    terms = SplitTerms.from_study(study)
    rows = [
        ("Backtest Sharpe", format_number(statistics.sharpe), "Over the full history. It is not what to expect."),
        (
            "Adjusted for autocorrelation",
            format_number(statistics.lo_sharpe),
            "The same, with Lo's correction of annualising.",
        ),
        (
            "Expected maximum Sharpe",
            format_number(statistics.lucky_sharpe),
            f"Expected from {format_count(statistics.n_trials, 'trial')} with no skill.",
        ),
        (
            "Deflated Sharpe",
            format_percent(statistics.deflated),
            terms.select_note("The confidence that it is above that maximum. A value over 95% is significant."),
        ),
        (
            "Minimum backtest length",
            _format_years(statistics.min_backtest_years),
            f"The years needed for that maximum to be below the backtest Sharpe. {history_note}",
        ),
        (
            "Probabilistic Sharpe",
            format_percent(statistics.probabilistic),
            "The confidence that it is above zero, had there been no search.",
        ),
        (
            "Minimum track record",
            _format_years(statistics.min_track_record_years),
            f"The years needed for 95% confidence of that, had there been no search. {history_note}",
        ),
        (
            "Effective trials",
            format_number(study.effective_trials, 1),
            "How many independent candidates the columns are worth. For information only.",
        ),
    ]
    skipped_labels = _TRIAL_DEPENDENT_LABELS * study.analysis.needs_trial_count
    skipped_labels += ["Effective trials"] * study.analysis.is_single_backtest
    rows = [row for row in rows if row[0] not in skipped_labels]
    return DisplayTable(
        ("Figure", "Value", "Meaning"), rows, "lrl", terms.append_caveat(_describe_pick_and_basis(study))
    )


def _is_same_evidence(p_value: float | None, other_p_value: float) -> bool:
    """Return whether two p-values are within 0.01, and on the same side of `SIGNIFICANCE_LEVEL`."""
    return (
        p_value is not None
        and abs(p_value - other_p_value) < 0.01
        and (p_value <= SIGNIFICANCE_LEVEL) == (other_p_value <= SIGNIFICANCE_LEVEL)
    )


def build_profit_tests_table(study: Study, superiority: SuperiorityResult) -> DisplayTable:
    """Return a table of the pick's adjusted p-value and, if it differs, the p-value of Hansen's SPA test."""
    terms = SplitTerms.from_study(study)
    interpretation = terms.select_note(f"A p-value up to {SIGNIFICANCE_LEVEL} is evidence of more than luck.")
    pick_description = study.analysis.get_unavailable_reason(Analysis.pick_p_value) or (
        f"Does {study.returns.name_shortener(study.pick.name, 40)} earn, "
        f"after {format_count(study.analysis.n_trials, 'trial')}?"
        + ("" if terms.is_leaked else " The verdict uses it.")
    )
    test_name = "Adjusted (Romano-Wolf)" if study.cscv else "Adjusted (Sidak)"
    rows = [(test_name, format_p_value(study.pick_p_value), pick_description)]
    if not _is_same_evidence(study.pick_p_value, superiority.spa_p_value):
        spa_description = "Does any candidate earn? It weighs each by its own risk."
        rows.append(("Hansen's SPA", format_p_value(superiority.spa_p_value), spa_description))
    return DisplayTable(
        header=("Test", "p-value", "Meaning"),
        rows=rows,
        column_alignments="lrl",
        note=(
            f"Against {findings.describe_basis(study.analysis.basis)}. "
            f"{interpretation} "
            "Cash-like candidates, copies of the benchmark "
            f"and those active in under {study.returns.format_periods(MIN_ACTIVE_ROWS)} take no part."
        ),
    )


def build_superior_candidates_table(
    superiority: SuperiorityResult, returns: Returns, max_rows: int = 15
) -> DisplayTable:
    """Return a table of the candidates that pass the step-down test, with their adjusted p-values."""
    return DisplayTable(
        header=("Candidate", "Adjusted p-value"),
        rows=[
            (returns.name_shortener(name), format_p_value(p_value))
            for name, p_value in islice(superiority.superior.items(), max_rows)
        ],
        column_alignments="lr",
        note=format_truncation_note(len(superiority.superior), max_rows, "candidate"),
    )


def describe_reality_check(superiority: SuperiorityResult) -> str:
    return (
        f"White's Reality Check gives {format_p_value_clause(superiority.reality_check_p_value)}. "
        "It tests whether any candidate earns, and loses power when some are poor or very volatile."
    )


def build_haircuts_table(study: Study, haircuts: Haircuts) -> DisplayTable:
    """Return a table of the pick's p-value and Sharpe ratio after each multiple-testing correction."""
    rows = [
        ("None", format_p_value(haircuts.p_value), format_number(haircuts.sharpe), "0%"),
        *(
            (
                haircut.method,
                format_p_value(haircut.p_value),
                format_number(haircut.sharpe),
                format_percent(haircut.cut, 0),
            )
            for haircut in haircuts.adjusted
        ),
    ]
    return DisplayTable(
        header=("Correction", "p-value", "Sharpe left", "Haircut"),
        rows=rows,
        column_alignments="lrrr",
        note=(
            f"{_describe_pick_and_basis(study)} The corrections are for "
            f"{format_count(study.analysis.n_trials, 'trial')}. Their p-values are two-sided and assume independent "
            f"{study.returns.period_name}s, so the verdict does not use them."
        ),
    )
