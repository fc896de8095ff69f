"""Tables of return and risk for the backtest, the rule's out-of-sample track record and the reference series."""

import math
from collections.abc import Callable
from functools import partial

import pandas as pd

from pbo_core.diagnostics.decision.outlook import compute_cumulative_results
from pbo_core.diagnostics.decision.risk import TAIL_PROBABILITY, aggregate_by_period, find_worst_drawdowns
from pbo_core.reporting.tables.markets import describe_markets
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text import findings, monitoring, search, single_backtest
from pbo_core.reporting.text.formatting import capitalize_first, format_number, format_significant_digits
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Unit, format_row_label
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list, truncate_middle

MAX_DISPLAYED_PERIODS = 36


def format_comparison_header(study: Study) -> str:
    """Return the name of the reference series as a column header."""
    return capitalize_first(truncate_middle(str(study.analysis.reference_returns.name), 20))


def format_aligned_amount(value: float, unit: Unit, digits: int = 1) -> str:
    """Return a percentage with exactly `digits` decimals, so that a column aligns, or an amount of money."""
    return f"{format_number(100 * value, digits)}%" if unit == "return" else format_significant_digits(value)


def get_track_record_heading(study: Study) -> str:
    if study.analysis.is_single_backtest:
        return "What the backtest earned and risked"
    return (
        "Walk-forward on leaked test data"
        if study.analysis.curve_leak_reason
        else "What the selection method would have earned and risked"
    )


def describe_out_of_sample_record(study: Study) -> str:
    """Return how the out-of-sample track record was computed and its caveats, or why there is none."""
    if (walk := study.walk_forward) is None:
        return f"There is no walk-forward record. {study.analysis.get_unavailable_reason(Analysis.walk_forward)}"
    verb = "searching" if study.analysis.is_nested else "choosing"
    windows_clause = (
        "" if study.settings.rule == "all" else f", {verb} afresh in {format_count(len(walk.split_layout), 'window')}"
    )
    if leak_reason := study.analysis.curve_leak_reason:
        return (
            f"This is the selection method in walk-forward{windows_clause}. It could not have been traded. "
            f"{leak_reason}"
        )
    text = (
        f"Out-of-sample is the selection method in walk-forward{windows_clause}, "
        "from earlier data alone, with no cost of switching."
    )
    if study.analysis.data_defect:
        return f"{text} On this data even that could not have been traded: see the cautions."
    if study.analysis.has_missing_trials:
        return f"{text} Trials are missing from the data, so it is still too optimistic."
    return text


def build_risk_table(study: Study) -> DisplayTable:
    """Return `study.risk` as a table with one column per track record. Rows without any value are omitted."""
    returns, track_records, risk = study.returns, study.analysis.track_records, study.risk.copy()
    # The odd columns are the reference series, which has no alpha or information ratio against itself.
    risk.loc[["alpha", "information_ratio"], risk.columns[1::2]] = math.nan
    basis_name = findings.format_basis_name(study.analysis.basis, 20)
    benchmark_name = study.analysis.basis.benchmark_name
    # With a benchmark, the forecast starts from another Sharpe than the raw one, so the table names both.
    risk.loc["basis_sharpe"] = math.nan
    if benchmark_name and study.forecast:
        risk.loc["basis_sharpe", "backtest"] = study.forecast.backtest
    format_in_unit = partial(format_aligned_amount, unit=returns.unit)
    row_formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "annual_return": ("Return, annualised" if returns.unit == "return" else "Annual profit", format_in_unit),
        "volatility": ("Volatility, annualised", format_in_unit),
        "sharpe": ("Sharpe, no benchmark subtracted" if benchmark_name else "Sharpe", format_number),
        "basis_sharpe": (f"Sharpe against {basis_name}", format_number),
        "beta": ("Beta", format_number),
        "alpha": ("Alpha, annualised", format_in_unit),
        "information_ratio": ("Information ratio", format_number),
        "max_drawdown": ("Maximum drawdown", format_in_unit),
        "expected_shortfall": ("Expected shortfall", partial(format_in_unit, digits=2)),
    }
    start_labels = (
        format_row_label(series.index, 0).split()[0 if returns.is_dated else -1] for series in track_records.values()
    )
    metric_rows = [
        (label, *("" if math.isnan(value) else format_value(value) for value in risk.T[metric]))
        for metric, (label, format_value) in row_formats.items()
        if risk.loc[metric].notna().any()
    ]
    reference, test_header = format_comparison_header(study), SplitTerms.for_curves(study).heading
    header = ("", "Backtest", f"{reference}, whole history", test_header, f"{reference}, test period")
    return DisplayTable(
        header=header[: len(track_records) + 1],
        rows=[("From", *start_labels), *metric_rows],
        column_alignments="lrrrr",
        note=(
            "The backtest was selected with hindsight, and is not what to expect. "
            f"Expected shortfall is the mean loss on the worst {TAIL_PROBABILITY:.0%} of {returns.period_name}s."
            + (
                f" The forecast starts from the Sharpe against {basis_name}."
                if benchmark_name and study.forecast
                else ""
            )
            + (
                " The equal-weight mix holds every candidate."
                if returns.benchmark is None and len(track_records) > 1
                else ""
            )
            + (" Amounts are in money." if returns.unit == "pnl" else "")
            + (
                " Beta, alpha and the information ratio need a benchmark."
                if returns.benchmark is None and returns.factors is None
                else ""
            )
            + (
                " Beta and alpha here are to the benchmark alone."
                if returns.benchmark is not None and returns.factors is not None
                else ""
            )
        ),
    )


def build_drawdowns_table(study: Study, oos_returns: pd.Series) -> DisplayTable:
    """Return the worst drawdowns of `oos_returns`, each with the reference series' return from start to trough."""
    unit, index, reference_name = study.returns.unit, oos_returns.index, format_comparison_header(study)
    reference_returns = study.analysis.reference_returns.to_numpy()[-len(index) :]
    rows = [
        (
            format_aligned_amount(drawdown.depth, unit),
            format_row_label(index, drawdown.start_row),
            format_row_label(index, drawdown.trough_row),
            "Not yet" if drawdown.recovery_row is None else format_row_label(index, drawdown.recovery_row),
            f"{(drawdown.recovery_row or len(index)) - drawdown.start_row:,}",
            format_aligned_amount(
                compute_cumulative_results(reference_returns[drawdown.start_row : drawdown.trough_row + 1], unit)[-1],
                unit,
            ),
        )
        for drawdown in find_worst_drawdowns(oos_returns.to_numpy(), unit)
    ]
    table = DisplayTable(
        header=(
            "Depth",
            "Began",
            "Trough",
            "Recovered",
            f"{capitalize_first(study.returns.period_name)}s under water",
            reference_name,
        ),
        rows=rows,
        column_alignments="rlllrr",
        note=f"The last column is the result of {reference_name} from the start of that drawdown to its trough.",
    )
    has_reference = len(study.analysis.track_records) > 1
    return table if has_reference else DisplayTable(table.header[:-1], [row[:-1] for row in rows], "rlllr")


def compute_period_returns(study: Study) -> pd.DataFrame:
    """Return each track record's total (columns) in the last `MAX_DISPLAYED_PERIODS` calendar periods (rows)."""
    return aggregate_by_period(study.analysis.track_records, study.returns).tail(MAX_DISPLAYED_PERIODS)


def build_period_tables(study: Study) -> list[DisplayTable]:
    """Return the returns by calendar period, split into at most two tables for a two-column layout."""
    table, unit = compute_period_returns(study).iloc[:, :3], study.returns.unit
    header = (
        capitalize_first(str(table.index.name)),
        "Backtest",
        format_comparison_header(study),
        SplitTerms.for_curves(study).heading,
    )
    rows = [
        (str(period), *("" if math.isnan(value) else format_aligned_amount(value, unit) for value in values))
        for period, *values in table.itertuples()
    ]
    midpoint = math.ceil(len(rows) / 2)
    return [
        DisplayTable(header[: table.shape[1] + 1], half, "lrrr") for half in (rows[:midpoint], rows[midpoint:]) if half
    ]


def format_period_note(study: Study) -> str:
    """Return the footnote of the period tables, which covers truncation and a partial first out-of-sample period."""
    oos_returns, table = study.out_of_sample, compute_period_returns(study)
    period_name, is_truncated = table.index.name, len(table) == MAX_DISPLAYED_PERIODS
    note = f"At most the last {MAX_DISPLAYED_PERIODS} {period_name}s are shown. " if is_truncated else ""
    if oos_returns is None:
        return note
    note += (
        f"{SplitTerms.for_curves(study).heading} starts at {format_row_label(oos_returns.index, 0)}, "
        f"so its first {period_name} may be shorter."
    )
    reference_totals = table.iloc[:, 1::2].dropna().iloc[0]
    full_total, oos_total = (format_aligned_amount(total, study.returns.unit) for total in reference_totals)
    if full_total != oos_total:
        note += f" Over that part of {reference_totals.name}, {format_comparison_header(study)} made {oos_total}."
    return note


def describe_cost_assumptions(study: Study) -> str:
    """Return the costs that a sweep charged and those that the author declared, as text to follow "Costs: "."""
    sweep, assumptions = study.returns.sweep, " ".join(study.spec.declarations.cost_assumptions.split())
    declared_text = f"declared as “{truncate_middle(assumptions, 160)}”." if assumptions else ""
    if sweep is None:
        return declared_text or "not stated, so the results are as they were given."
    charged_text = (
        f"{sweep.cost_bps:g} basis point{'' if sweep.cost_bps == 1 else 's'} of the value traded."
        if sweep.cost_bps
        else "no costs were charged."
    )
    return f"{charged_text} {capitalize_first(declared_text)}".strip()


def build_assumptions_table(study: Study) -> DisplayTable:
    """Return a table of the period, basis, risk-free rate, costs, trials, search and designs behind the results."""
    returns, risk_free = study.returns, study.returns.risk_free
    short_factor_names = (
        [] if returns.factors is None else [truncate_middle(name, 14) for name in returns.factors.columns]
    )
    return DisplayTable.from_mapping(
        {
            "Period": (
                f"{findings.format_history_range(returns)}: {format_count(returns.row_count, returns.period_name)}, "
                f"{format_number(returns.row_count / returns.periods_per_year, 1)} years."
            ),
            **({"Holdout": holdout_text} if (holdout_text := monitoring.describe_holdout(study)) else {}),
            "Measured against": f"{capitalize_first(findings.describe_basis(study.analysis.basis))}."
            + ("" if returns.factors is None else f" Factors: {format_list(short_factor_names, 6)}."),
            "Risk-free rate": "Zero: none was given."
            if risk_free is None
            else f"{truncate_middle(str(risk_free.name))}.",
            **({} if study.markets is None else {"Markets": describe_markets(study, study.markets)}),
            "Costs": capitalize_first(describe_cost_assumptions(study)),
            "Trials": single_backtest.describe_trial_count(study)
            if study.analysis.is_single_backtest
            else f"{study.analysis.n_trials:,}, of which {returns.candidate_count:,} are in the data."
            + ("" if study.settings.n_trials else " The count is assumed, since none was stated."),
            "Search": search.describe_study_search(study),
            "Validation settings": findings.summarize_audit_log(study),
        }
    )
