"""The Design page: how the history is split, and how sensitive PBO is to that."""

import streamlit as st

from pages.shell.components.controls import BLOCK_COUNTS, render_setting
from pages.shell.components.engine_warmup import wait_for_engine
from pages.shell.components.layout import render_page
from pages.shell.components.single_backtest import render_alternatives_notice
from pages.shell.components.widgets import (
    render_chart,
    render_html,
    render_section,
    render_split_input,
    render_view_control,
)
from pbo_core.engine.blocks import BlockDesign
from pbo_core.reporting.charts.design import plot_sensitivity, plot_split_map, plot_split_timeline
from pbo_core.reporting.tables import result_tables
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.glossary import get_definition
from pbo_core.reporting.text.nested import NESTED_SENSITIVITY_NOTE
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study


def render_blocks_table(study: Study, blocks: BlockDesign, block_noun: str) -> None:
    render_html("table", result_tables.build_blocks_table(study.returns, blocks, block_noun.capitalize()))


def render_design(study: Study) -> None:
    groups = study.analysis.cpcv_groups
    with st.container(horizontal=True, vertical_alignment="bottom"):
        design_name = render_view_control(
            st.segmented_control,
            "Validation method",
            "design",
            "CSCV",
            options=["CSCV", "CPCV"],
            required=True,
            disabled=groups is None,
            help="CSCV gives PBO. CPCV gives the equity curves and paths.",
        )
        blocks, unit = (groups, "group") if groups and design_name == "CPCV" else (study.analysis.blocks, "block")
        split_index = render_split_input(f"{unit}_split", blocks.n_splits)
        render_html("text", findings.describe_block_geometry(blocks, unit, study.returns.period_name))
    render_html("caption", get_definition(design_name if groups else "CSCV"))
    render_chart(plot_split_timeline(study.returns, blocks, split_index))
    render_chart(plot_split_map(blocks, split_index, unit, with_paths=unit == "group"))
    render_section("Does it matter? PBO under other validation settings", render_sensitivity, study)
    render_section(f"The dates of each {unit}", render_blocks_table, study, blocks, unit)


def render_sensitivity(study: Study) -> None:
    if study.analysis.is_nested:
        render_html("text", NESTED_SENSITIVITY_NOTE)
    render_setting(
        st.pills,
        "sensitivity_blocks",
        list(study.settings.sensitivity_blocks),
        options=list(BLOCK_COUNTS),
        selection_mode="multi",
    )
    with st.container(key="compiling"):
        wait_for_engine("objectives")
    render_chart(plot_sensitivity(study.analysis.require_result(Analysis.sensitivity)))


with render_page("Design") as session:
    if session.study.analysis.is_single_backtest:
        render_alternatives_notice(session.study)
    else:
        render_design(session.study)
