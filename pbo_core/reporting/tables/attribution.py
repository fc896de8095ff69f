"""The table and the sentences on how much of the pick's result the benchmark and the factors explain."""

import math

from pbo_core.diagnostics.decision.attribution import Attribution
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.tables.track_record import format_aligned_amount
from pbo_core.reporting.text.formatting import format_number
from pbo_core.study.study import Study
from pbo_core.utils.text import format_count, format_list, truncate_middle


def get_attribution_heading(study: Study) -> str:
    return "Is it just the benchmark?" if study.returns.factors is None else "Is it just known factors?"


def _format_t_statistic(value: float) -> str:
    return "" if math.isnan(value) else format_number(value)


def describe_attribution(study: Study, attribution: Attribution) -> str:
    """Return the R squared, the alpha and its t-statistic as sentences, with a warning of any collinear factors."""
    subject = "The benchmark explains" if study.returns.factors is None else "The factors explain"
    t_statistic = _format_t_statistic(attribution.t_statistic)
    text = (
        f"{subject} {attribution.r_squared:.0%} of the variance of the selected strategy's backtest (R squared). "
        f"The rest has an alpha of {format_aligned_amount(attribution.alpha, study.returns.unit)} a year"
    )
    text += f", with a t-statistic of {t_statistic} before any allowance for the search." if t_statistic else "."
    if attribution.collinear_names:
        text += (
            f" {format_list(attribution.collinear_names, 8)}: each of these moves closely with the other factors, "
            "so its own beta is uncertain. Alpha is not affected."
        )
    return text


def build_attribution_table(study: Study, attribution: Attribution) -> DisplayTable:
    """Return a row for each regressor and for alpha, and their sum."""
    unit = study.returns.unit
    rows = [
        (
            truncate_middle(str(name), 40),
            format_number(beta),
            _format_t_statistic(t_statistic),
            format_aligned_amount(contribution, unit),
        )
        for (name, beta), t_statistic, contribution in zip(
            attribution.betas.items(), attribution.beta_t_statistics, attribution.contributions, strict=True
        )
    ]
    total = attribution.alpha + attribution.contributions.sum()
    return DisplayTable(
        header=("Source", "Beta", "t-statistic", "Annual return" if unit == "return" else "Annual profit"),
        rows=[
            *rows,
            ("Alpha", "", _format_t_statistic(attribution.t_statistic), format_aligned_amount(attribution.alpha, unit)),
            (
                f"Total{'' if study.returns.risk_free is None else ', over the risk-free rate'}",
                "",
                "",
                format_aligned_amount(total, unit),
            ),
        ],
        column_alignments="lrrr",
        note="Each beta is taken as constant over the history, and the means are not compounded. "
        + (
            f"The t-statistics allow for autocorrelation (Newey-West, {format_count(attribution.lag_count, 'lag')})."
            if attribution.lag_count
            else "There are no t-statistics, because the history is too short or nothing is left to test."
        ),
    )
