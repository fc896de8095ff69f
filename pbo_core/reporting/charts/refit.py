"""Charts and the winners table of models that were refit on each CPCV split."""

from dataclasses import replace

from pbo_core.engine.refit import Refit
from pbo_core.reporting.charts import paths
from pbo_core.reporting.charts.primitives import Chart
from pbo_core.reporting.tables.result_tables import DisplayTable
from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.reporting.text.metrics import format_metric_value, get_metric_label
from pbo_core.reporting.text.split_terms import SplitTerms


def _relabel_as_refit(chart: Chart, note: str) -> Chart:
    """Return the CPCV `chart` with a refit prefix on its name and title, and with `note` as its note."""
    return replace(
        chart, name=f"refit_{chart.name}", title=f"Refit: {chart.title[0].lower()}{chart.title[1:]}", note=note
    )


def plot_refit_split_curves(refit: Refit, terms: SplitTerms) -> Chart:
    return _relabel_as_refit(
        paths.plot_split_curves(refit, terms),
        terms.select_note("Each follows one split's fits through the groups that it held out."),
    )


def plot_refit_paths(refit: Refit, terms: SplitTerms) -> Chart:
    sample_note = f" {paths.MAX_PLOTTED_PATHS} are drawn." if refit.n_paths > paths.MAX_PLOTTED_PATHS else ""
    return _relabel_as_refit(
        paths.plot_full_paths(refit, terms),
        terms.append_caveat(
            f"All hold the same candidates, and differ only in the data that those were fitted on.{sample_note}"
        ),
    )


def build_refit_winners_table(refit: Refit, objective: object) -> DisplayTable:
    """Return a table of each group's date range, its selected candidate and that candidate's training score."""
    returns, edges, winners = refit.returns, refit.blocks.edges, refit.winners
    rows = [
        (
            str(group_index + 1),
            returns.get_row_label(edges[group_index]),
            returns.get_row_label(edges[group_index + 1] - 1),
            returns.name_shortener(name, 120),
            format_metric_value(score, objective, returns),
        )
        for group_index, (name, score) in enumerate(zip(winners["winner"], winners["score"], strict=True))
    ]
    return DisplayTable(
        ("Group", "From", "To", "Chosen", f"{capitalize_first(get_metric_label(objective))} on the other groups"),
        rows,
        "rlllr",
    )
