"""The table of all candidates, which is filtered on the server and sorted in the browser."""

import re
import sys
import zlib

import numpy as np
import pandas as pd
import streamlit as st

from pages.shell.components.widgets import render_html, render_view_control
from pbo_core.engine.objectives import has_percentage_metrics
from pbo_core.reporting.text import decision
from pbo_core.reporting.text.metrics import is_percentage
from pbo_core.study.study import Study
from pbo_core.utils.trial_labels import CandidateLabeler


def _render_filters(table: pd.DataFrame, labeler: CandidateLabeler) -> pd.DataFrame:
    """Render the filter controls, and return the rows of `table` that match them."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        help_text = "Every word must be in the name. A word such as fast=5 does not match fast=50."
        query = render_view_control(st.text_input, "Name contains", "name_filter", "", help=help_text, width=280)
        min_sharpe = render_view_control(
            st.number_input, "Sharpe at least", "min_sharpe", None, clearable=True, step=0.1, width=170
        )
        is_confidence_set_only = "in_confidence_set" in table and render_view_control(
            st.toggle, "In the confidence set", "confidence_set_only", False
        )
    mask, names = np.ones(len(table), bool), table.index
    if query and labeler.has_trial_labels:
        # The query is matched against what is displayed: the label and the rounded parameters.
        names = names.map(lambda name: labeler(name, sys.maxsize))
    for word in query.replace(",", " ").split():
        mask &= names.str.contains(re.escape(word) + (r"(?![\d.])" if "=" in word[:-1] else ""), case=False)
    if min_sharpe is not None:
        mask &= table["sharpe"] >= min_sharpe
    return table[mask & table["in_confidence_set"] if is_confidence_set_only else mask]


def render_candidate_table(study: Study) -> int:
    """Render the table, and return the column index of the clicked candidate, or else of the best one listed."""
    returns, objective = study.returns, study.settings.objective
    labeler = returns.name_shortener
    hidden_columns = [] if decision.describe_confidence_set(study) else ["in_confidence_set"]
    table = study.candidates.drop(columns=hidden_columns, errors="ignore")
    table = _render_filters(table, labeler).sort_values("score", ascending=False, kind="stable")
    amount_format = "percent" if has_percentage_metrics(returns) else "localized"
    formats = {
        "score": "percent" if is_percentage(objective, returns) else "%.4g",
        **dict.fromkeys(("return", "volatility", "max_drawdown"), amount_format),
        "sharpe": "%.2f",
        "basis_sharpe": "%.2f",
        "turnover": "%.1f",
        "share_of_wins": "percent",
    }
    column_config = {
        name: st.column_config.NumberColumn(label, format=formats[name]) if name in formats else label
        for name, label in decision.build_candidate_column_labels(study).items()
    }
    if labeler.has_trial_labels and returns.parameters is not None:
        float_names = returns.parameters.select_dtypes("float").columns
        column_config = dict.fromkeys(float_names, st.column_config.NumberColumn(format="%.3g")) | column_config
    # The key depends on the rows, so that a selection is cleared when another candidate moves to its row.
    row_hashes = pd.util.hash_array(table.index.to_numpy(object), categorize=False)
    selected_cells = st.dataframe(
        table.drop(columns=["score"] if objective == "sharpe" else [])
        .rename(index=labeler.get_label)
        .rename_axis("Candidate"),
        column_config=column_config,
        height=300,
        on_select="rerun",
        selection_mode="single-cell",
        key=f"candidates_{zlib.crc32(row_hashes.tobytes())}",
    )["selection"]["cells"]
    render_html(
        "caption",
        f"{len(table):,} of {returns.candidate_count:,} are listed. Click a heading to sort, or a cell to plot it.",
    )
    if len(table) == 0:
        return int(study.analysis.hindsight_selection.winner[0])
    return returns.names.index(table.index[selected_cells[0][0] if selected_cells else 0])
