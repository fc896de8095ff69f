"""Charts of nested searches: their curves beside the matrix's, and the parameters that they selected."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pbo_core.engine.designs import Cpcv
from pbo_core.engine.nested import NestedCpcv
from pbo_core.errors import NotComputableError
from pbo_core.reporting.charts.candidates import select_parameter_scale
from pbo_core.reporting.charts.paths import build_split_curve_traces, get_initial_equity
from pbo_core.reporting.charts.primitives import (
    PRIMARY_COLOR,
    TEST_COLOR,
    Chart,
    build_axis,
    build_category_axis,
    build_equity_axis,
    build_marker_trace,
    build_reference_line,
    escape_label,
    to_rgba,
)
from pbo_core.reporting.text.nested import format_mean_test_sharpes
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.study.analysis import Analysis
from pbo_core.study.study import Study
from pbo_core.utils.arrays import FloatArray
from pbo_core.utils.text import format_count, truncate_middle
from pbo_core.utils.trial_labels import UNSET_PARAMETER_TEXT

_MIN_AGREEING_FRACTION, _MAX_AGREEING_SPAN = 0.75, 0.25


def _require_nested_cpcv(study: Study) -> NestedCpcv:
    if not (study.analysis.is_nested and isinstance(study.cpcv, NestedCpcv)):
        raise NotComputableError("The study has no nested searches to plot. Create one with `pbo.optimize`.")
    return study.cpcv


def plot_nested_curves(study: Study) -> Chart:
    """Plot the split curves of the nested searches and those of the matrix, on the same splits and the same scale."""
    nested, returns = _require_nested_cpcv(study), study.returns
    matrix: Cpcv = study.analysis.require_result(Analysis.matrix_cpcv)
    panels = (
        (nested, SplitTerms.for_curves(study), "Nested searches", "", [0, 0.48]),
        (matrix, SplitTerms.from_study(study), "From the matrix", "2", [0.52, 1]),
    )
    traces, all_curves, layout, shapes = [], [], {}, []
    for cpcv, terms, label, suffix, domain in panels:
        panel_traces, curves = build_split_curve_traces(cpcv, terms, max_points=80)
        traces += [trace | {"xaxis": f"x{suffix}"} for trace in panel_traces]
        all_curves += curves
        layout[f"xaxis{suffix}"] = build_axis(
            f"{label}: {terms.adjective} {returns.period_name}s", domain=domain, anchor="y"
        )
        shapes.append(build_reference_line(get_initial_equity(returns), "y") | {"xref": f"x{suffix} domain"})
    nested_sharpe, matrix_sharpe = format_mean_test_sharpes(study)
    note = (
        f"Both use the same {format_count(nested.n_splits, 'split')}. On the left, each search saw only its training "
        "data. On the right, each in-sample winner is a trial of a search that saw the whole history. The difference "
        "estimates the leak, and is partly chance. Red curves end in a loss. No benchmark is subtracted."
    )
    if len(all_curves) < 2 * nested.n_splits:
        note += f" {len(all_curves) // 2} of each are drawn."
    return Chart(
        "nested_curves",
        f"The mean test Sharpe is {nested_sharpe} in the nested searches, and {matrix_sharpe} from the leaked matrix",
        traces,
        layout | {"yaxis": build_equity_axis(returns, all_curves), "shapes": shapes},
        note,
    )


@dataclass(frozen=True, eq=False)
class _ParameterRow:
    """One parameter's selected values: those of the splits, followed by the pick's."""

    label: str
    texts: list[str]
    positions: FloatArray
    """From 0 to 1 over the values tried, or NaN where the winner has no such parameter."""
    agreeing_fraction: float
    """The largest fraction of splits within `_MAX_AGREEING_SPAN` of the range, or on one category."""

    @classmethod
    def from_values(cls, name: str, selected_values: pd.Series, tried_values: pd.Series) -> Self:
        values = pd.Series([*selected_values, *tried_values]).replace(UNSET_PARAMETER_TEXT, np.nan).infer_objects()
        if is_numeric := values.dtype.kind in "iuf":
            is_log = select_parameter_scale(values) == "log"
            coordinates = np.log(values.to_numpy(float)) if is_log else values.to_numpy(float)
            texts = values.map("{:.3g}".format, na_action="ignore")
            description = f"{values.min():.3g} to {values.max():.3g}{', log' * is_log}"
        else:
            texts = values.map(str, na_action="ignore")
            codes, levels = pd.factorize(texts, sort=True)
            coordinates = np.where(codes < 0, np.nan, codes)
            description = ", ".join(levels) if len(levels) <= 3 else f"{len(levels):,} choices"
        offsets = coordinates[: len(selected_values)] - np.nanmin(coordinates)
        positions = offsets / ((np.nanmax(coordinates) - np.nanmin(coordinates)) or 1)
        distances = positions[:-1, None] - positions[:-1]
        is_near = (distances >= 0) & (distances <= _MAX_AGREEING_SPAN * is_numeric)
        return cls(
            f"{truncate_middle(name, 20)} ({truncate_middle(description, 24)})",
            [escape_label(text, 30) for text in texts.fillna(UNSET_PARAMETER_TEXT).iloc[: len(positions)]],
            positions,
            float(is_near.mean(axis=0).max()),
        )


def _build_parameter_rows(study: Study) -> list[_ParameterRow]:
    """Return a row for each parameter that varies, by descending agreement."""
    winners, trials = _require_nested_cpcv(study).winner_parameters, study.returns.parameters
    if trials is None or study.pick.column_index is None:
        return []
    frame = pd.concat([winners, trials.iloc[[study.pick.column_index]], trials], ignore_index=True)
    rows = [
        _ParameterRow.from_values(str(name), values.iloc[: len(winners) + 1], values.iloc[len(winners) + 1 :])
        for name, values in frame.items()
        if values.nunique(dropna=False) > 1
    ]
    return sorted(rows, key=lambda row: -row.agreeing_fraction)


def plot_parameter_agreement(study: Study, max_rows: int = 30) -> Chart:
    """Plot where each split's winner and the pick lie in the range of each parameter."""
    all_rows = _build_parameter_rows(study)
    if not all_rows:
        raise NotComputableError("Cannot plot the agreement on parameters: the study has no parameter that varies.")
    rows = all_rows[:max_rows]
    positions, texts = np.array([row.positions for row in rows]), np.array([row.texts for row in rows])
    row_indices, split_indices = np.indices((len(rows), positions.shape[1] - 1))
    traces = [
        build_marker_trace(
            positions[:, :-1].ravel(),
            (row_indices + np.linspace(-0.25, 0.25, positions.shape[1] - 1)).ravel(),  # Equal values stay visible.
            name="In-sample winner",
            marker={"color": to_rgba(TEST_COLOR, 0.75), "size": 6},
            customdata=(split_indices.ravel() + 1).astype(np.int32),
            text=texts[:, :-1].ravel().tolist(),
            hovertemplate="Split %{customdata}: %{text}<extra></extra>",
            showlegend=True,
        ),
        build_marker_trace(
            positions[:, -1],
            np.arange(len(rows)),
            name="Selected strategy",
            marker={"color": PRIMARY_COLOR, "size": 11, "symbol": "diamond-open", "line": {"width": 2}},
            text=texts[:, -1].tolist(),
            hovertemplate="Selected strategy: %{text}<extra></extra>",
            showlegend=True,
        ),
    ]
    agreed_count = sum(row.agreeing_fraction >= _MIN_AGREEING_FRACTION for row in all_rows)
    note = (
        "A percentage is the most splits within a quarter of the range tried, or on one choice; 75% is agreement. "
        "The splits share training data, so they can agree on noise too: it does not show a profit."
    )
    if len(rows) < len(all_rows):
        note += f" The {len(rows)} with the most agreement are drawn."
    return Chart(
        "parameter_agreement",
        f"The splits agree on {agreed_count:,} of {format_count(len(all_rows), 'parameter')}",
        traces,
        {
            "xaxis": build_axis(range=[-0.03, 1.03], tickvals=[0, 0.25, 0.5, 0.75, 1])
            | {"ticktext": ["Lowest tried", "", "", "", "Highest tried"]},
            "yaxis": build_category_axis([f"{row.label}: {row.agreeing_fraction:.0%}" for row in rows], max_length=56)
            | {"showgrid": True},
        },
        note,
        height=130 + 26 * len(rows),
    )


def build_nested_charts(study: Study, max_rows: int = 30) -> list[Chart]:
    """Return the chart of the curves, followed by that of the agreement if any parameter varies."""
    agreement_charts = [plot_parameter_agreement(study, max_rows)] if _build_parameter_rows(study) else []
    return [plot_nested_curves(study), *agreement_charts]
