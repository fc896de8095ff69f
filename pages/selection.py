"""The Selection page: how in-sample winners rank out-of-sample, overall and split by split."""

import numpy as np
import streamlit as st

from pages.shell.components.layout import render_page
from pages.shell.components.search import render_leak_notice
from pages.shell.components.single_backtest import render_alternatives_notice
from pages.shell.components.widgets import (
    call_cached,
    get_view_state,
    render_chart,
    render_chart_row,
    render_html,
    render_pagination,
    render_section,
    render_split_input,
    render_subheader,
    render_view_choice,
)
from pbo_core.diagnostics.robustness.winners import build_split_table
from pbo_core.engine.designs import Cscv
from pbo_core.reporting.charts import selection, winners
from pbo_core.reporting.exports import format_test_blocks_column
from pbo_core.reporting.tables import result_tables
from pbo_core.reporting.text import findings, key_metrics, search
from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.reporting.text.metrics import get_metric_label
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study

SPLITS_PER_PAGE = 1_000


def select_clicked_split(chart_key: str) -> None:
    get_view_state()["split_click_count"] += 1
    for point in st.session_state[chart_key]["selection"]["points"][:1]:
        if custom_data := np.ravel(point.get("customdata", [])).tolist():
            get_view_state()["block_split"] = int(custom_data[0])


def render_pbo_summary(study: Study) -> None:
    left, right = st.columns(2, vertical_alignment="center")
    with left:
        render_html("figures", key_metrics.build_pbo_and_loss_metrics(study))
    with right:
        render_html("text", findings.describe_ties(study.analysis.require_cscv()))


def get_split_index(cscv: Cscv) -> int:
    split_number: int = min(get_view_state().get("block_split") or 1, cscv.n_splits)
    return split_number - 1


def render_split_picker(cscv: Cscv, terms: SplitTerms) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        y_axis = render_view_choice(st.segmented_control, terms.heading, "y_axis", ["Rank", "Score"], required=True)
        render_html("text", "Click a point to show its split above.")
    scatter = selection.plot_degradation(cscv, terms, y_axis == "Rank", selected_split=get_split_index(cscv))
    # Each click gets a new chart. One that was displayed before can retain its selection, and then ignores that point.
    chart_key = f"{scatter.name}--{get_view_state().setdefault('split_click_count', 0)}"
    render_chart(scatter, key=chart_key, on_select=lambda: select_clicked_split(chart_key), selection_mode="points")


def render_split_detail(cscv: Cscv, terms: SplitTerms) -> None:
    render_subheader("One split, step by step")
    with st.container(horizontal=True, gap="medium"):
        split_index = render_split_input("block_split", cscv.n_splits)
        render_html("items", findings.explain_split_calculation(cscv, split_index, terms), "ol")
    split_table = call_cached(build_split_table, cscv, split_index + 1)
    render_chart_row(
        call_cached(selection.plot_split_equity, cscv, split_index, terms),
        selection.plot_split_ranks(cscv, split_index, split_table, terms),
    )


def render_split_tables(cscv: Cscv, terms: SplitTerms) -> None:
    split_index = get_split_index(cscv)
    split_table = call_cached(build_split_table, cscv, split_index + 1)
    render_html("table", result_tables.build_split_candidates_table(cscv, split_index, split_table, terms))
    render_html("table", result_tables.build_winner_blocks_table(cscv, split_index, terms))


def render_degradation(study: Study, terms: SplitTerms) -> None:
    degradation = study.analysis.require_result(Analysis.fall)
    render_html("table", result_tables.build_degradation_table(degradation, study.returns, terms))
    metric = render_view_choice(
        st.segmented_control,
        "Change in",
        "degradation_metric",
        sorted(degradation.train, key=lambda name: name != "sharpe"),
        required=True,
        format_func=lambda name: capitalize_first(get_metric_label(name)),
    )
    render_chart(winners.plot_metric_change(degradation, metric, study.returns, terms), height=260)


def render_splits_table(cscv: Cscv, terms: SplitTerms) -> None:
    rows = render_pagination(cscv.n_splits, SPLITS_PER_PAGE)
    table = format_test_blocks_column(cscv.to_frame(rows), ", ").rename(
        columns=lambda name: capitalize_first(
            name.replace("train_", "in-sample ")
            .replace("test_", f"{terms.adjective} ")
            .replace("winner", "in-sample winner")
            .replace("_", " ")
        )
    )
    table["In-sample winner"] = table["In-sample winner"].map(cscv.returns.name_shortener.get_label)
    number_columns = {
        name: st.column_config.NumberColumn(format="%.4g")
        for name in ("In-sample score", f"{terms.heading} score", "Relative rank", "Logit")
    }
    st.dataframe(
        table.rename_axis("Split"),
        column_config={**number_columns, "In-sample winner": st.column_config.TextColumn(width="medium")},
        height=320,
    )


def render_selection(study: Study) -> None:
    cscv, terms = study.analysis.require_cscv(), SplitTerms.from_study(study)
    render_leak_notice(search.describe_matrix_leak(study))
    render_pbo_summary(study)
    render_chart_row(winners.plot_win_frequencies(study), winners.plot_block_heatmap(study))
    render_split_detail(cscv, terms)
    render_section("Choose a split from a chart", render_split_picker, cscv, terms)
    render_section("This split's numbers, to check by hand", render_split_tables, cscv, terms)
    render_section(f"How each metric degrades {terms.adverb}", render_degradation, study, terms)
    render_section("Every split, in a table", render_splits_table, cscv, terms)


with render_page("Selection") as session:
    if session.study.analysis.is_single_backtest:
        render_alternatives_notice(session.study)
    else:
        render_selection(session.study)
