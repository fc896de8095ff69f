"""The Paths page: out-of-sample equity curves from CPCV, refits and walk-forward, and the effect of costs."""

import streamlit as st

from pages.shell.components.controls import render_setting
from pages.shell.components.layout import render_page
from pages.shell.components.search import render_leak_notice
from pages.shell.components.single_backtest import render_alternatives_notice
from pages.shell.components.widgets import (
    call_cached,
    render_chart,
    render_chart_row,
    render_html,
    render_section,
    render_subheader,
    render_view_choice,
    render_view_control,
)
from pbo_core.engine.designs import Cpcv, WalkForward
from pbo_core.engine.refit import Refit
from pbo_core.reporting.charts import paths
from pbo_core.reporting.charts.data import plot_equity_curves
from pbo_core.reporting.charts.nested import build_nested_charts, plot_nested_curves
from pbo_core.reporting.charts.refit import build_refit_winners_table, plot_refit_paths, plot_refit_split_curves
from pbo_core.reporting.tables import result_tables
from pbo_core.reporting.text import findings, search
from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.reporting.text.glossary import get_definition
from pbo_core.reporting.text.metrics import get_metric_label, is_percentage
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.storage.verification import NESTED_VERIFICATION_CAVEAT, REFIT_VERIFICATION_CAVEAT
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study


def render_metric_distribution(cpcv: Cpcv, terms: SplitTerms) -> None:
    with st.container(horizontal=True):
        metric = render_view_choice(
            st.selectbox,
            "Metric",
            "metric",
            list(cpcv.test_metrics),
            format_func=lambda name: capitalize_first(get_metric_label(name)),
        )
        is_percent = is_percentage(metric, cpcv.returns)
        input_value = render_view_control(
            st.number_input,
            "Threshold (%)" if is_percent else "Threshold",
            f"threshold_{metric}",
            10.0 if metric == "max_drawdown" else 0.0,
            min_value=-1e12,
            max_value=1e12,
            step=1.0 if is_percent else 0.25,
        )
    threshold = (input_value or 0.0) / (100 if is_percent else 1)
    render_chart(paths.plot_metric_distribution(cpcv, metric, threshold, terms), charts_per_row=2, height=280)


def render_cpcv_curves(study: Study, terms: SplitTerms) -> None:
    if (cpcv := study.cpcv) is None:
        render_html("notice", "CPCV is not available.", [study.analysis.get_unavailable_reason(Analysis.cpcv)])
        return
    render_html("text", findings.CPCV_CURVES_EXPLANATION)
    render_chart_row(call_cached(paths.plot_split_curves, cpcv, terms), call_cached(paths.plot_full_paths, cpcv, terms))


def render_cpcv_statistics(cpcv: Cpcv, terms: SplitTerms) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        render_html("table", result_tables.build_curve_summary_table(cpcv))
    with right:
        render_metric_distribution(cpcv, terms)


def render_refit_curves(study: Study, terms: SplitTerms) -> None:
    render_subheader("Refit on each split")
    if refit := study.refit:
        render_html("text", findings.REFIT_EXPLANATION)
        render_chart_row(
            call_cached(plot_refit_split_curves, refit, terms), call_cached(plot_refit_paths, refit, terms)
        )
    else:
        render_html("notice", "Not available.", [study.analysis.get_unavailable_reason(Analysis.refit)])
    render_html("caption", REFIT_VERIFICATION_CAVEAT)


def render_refit_tables(study: Study, refit: Refit) -> None:
    render_html("table", result_tables.build_curve_summary_table(refit))
    render_html("table", build_refit_winners_table(refit, study.settings.objective))


def render_refit_section(study: Study) -> None:
    if study.returns.provenance.is_refit and (refit := study.refit):
        render_section("Statistics of the refits, and each group's candidate", render_refit_tables, study, refit)


def render_parameter_agreement(study: Study) -> None:
    if agreement_charts := build_nested_charts(study)[1:]:
        render_chart(agreement_charts[0])
    else:
        render_html("text", "No parameter varies between the trials.")


def render_walk_forward(study: Study, terms: SplitTerms) -> None:
    render_subheader("Walk-forward", help=get_definition("Walk-forward"))
    if (walk_forward := study.walk_forward) is None:
        render_html("notice", "Not available.", [study.analysis.get_unavailable_reason(Analysis.walk_forward)])
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        render_setting(st.number_input, "train_bars", walk_forward.windows.train_bars, min_value=1, width=170)
        render_setting(st.number_input, "test_bars", walk_forward.windows.test_bars, min_value=1, width=170)
        render_setting(st.toggle, "anchored", walk_forward.windows.anchored)
    render_chart(call_cached(paths.plot_walk_forward, study, walk_forward))


def render_windows_table(walk_forward: WalkForward, terms: SplitTerms) -> None:
    render_html("table", result_tables.build_windows_table(walk_forward, terms, max_rows=200))


def render_walk_forward_fan(study: Study, terms: SplitTerms) -> None:
    if study.fan:
        render_chart(call_cached(paths.plot_walk_forward_fan, study.fan, terms))
    else:
        render_html("notice", "Not available.", [study.analysis.get_unavailable_reason(Analysis.fan)])


def render_costs(study: Study) -> None:
    if study.costs:
        render_chart(paths.plot_cost_curve(study.costs, study.analysis.basis, SplitTerms.from_study(study)))
    else:
        render_html("notice", "Not available.", [study.analysis.get_unavailable_reason(Analysis.costs)])


def render_backtest_path(study: Study) -> None:
    render_alternatives_notice(study)
    if study.returns.provenance.is_refit:
        render_refit_curves(study, SplitTerms.from_study(study))
    render_chart(call_cached(plot_equity_curves, study))
    render_refit_section(study)


def render_paths(study: Study) -> None:
    """Render one set of cross-validated curves and the walk-forward, and everything else in closed sections."""
    terms, is_nested, is_refit = (
        SplitTerms.for_curves(study),
        study.analysis.is_nested,
        study.returns.provenance.is_refit,
    )
    render_leak_notice(search.describe_leak(study))
    if is_nested:
        render_chart(plot_nested_curves(study))
        render_html("caption", NESTED_VERIFICATION_CAVEAT)
    elif is_refit:
        render_refit_curves(study, terms)
    else:
        render_subheader("Combinatorial purged cross-validation (CPCV)", help=get_definition("CPCV"))
        render_cpcv_curves(study, terms)
    render_walk_forward(study, terms)
    if is_nested:
        render_section("Do the nested searches agree on the parameters?", render_parameter_agreement, study)
        render_section("The nested CPCV curves and paths", render_cpcv_curves, study, terms)
    elif is_refit:
        render_refit_section(study)
        render_section("CPCV on the forward results", render_cpcv_curves, study, terms)
    if study.cpcv:
        render_section("Statistics of the CPCV splits and paths", render_cpcv_statistics, study.cpcv, terms)
    if study.walk_forward:
        render_section(
            "The in-sample winner of each walk-forward window", render_windows_table, study.walk_forward, terms
        )
        render_section("Walk-forward with other start dates and window lengths", render_walk_forward_fan, study, terms)
    render_section("The effect of trading costs", render_costs, study)


with render_page("Paths") as session:
    if session.study.analysis.is_single_backtest:
        render_backtest_path(session.study)
    else:
        render_paths(session.study)
