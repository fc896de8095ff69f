"""Charts of the validation design: split timelines, the split map and the sensitivity of PBO to the settings."""

from itertools import pairwise

import numpy as np
import pandas as pd

from pbo_core.diagnostics.decision.verdict import HIGH_PBO, LOW_PBO
from pbo_core.engine.blocks import ROW_ROLES, BlockDesign
from pbo_core.reporting.charts.data import build_candidate_background
from pbo_core.reporting.charts.primitives import (
    DARK_COLOR,
    EMBARGOED_COLOR,
    NEUTRAL_COLOR,
    PRIMARY_COLOR,
    PURGED_COLOR,
    TEST_COLOR,
    TRAIN_COLOR,
    TRANSPARENT_COLOR,
    Chart,
    PlotlyProperties,
    build_axis,
    build_band_shape,
    build_discrete_color_scale,
    build_legend_entry,
    build_marker_trace,
    build_percent_axis,
    build_reference_line,
    build_time_axis,
    compute_time_coordinates,
    to_rgba,
)
from pbo_core.reporting.text.formatting import capitalize_first, format_percent
from pbo_core.reporting.text.setting_labels import format_setting_value
from pbo_core.returns import Returns
from pbo_core.study.spec import get_setting_title
from pbo_core.utils.text import format_count, format_list

_SPLITS_PER_PAGE = 70
_MIN_PBO_EFFECT = 0.005
_ROLE_COLORS = {
    "train": TRAIN_COLOR,
    "test": TEST_COLOR,
    "purged": PURGED_COLOR,
    "embargoed": EMBARGOED_COLOR,
    "unused": NEUTRAL_COLOR,
}


def build_role_bands(
    returns: Returns, blocks: BlockDesign, split_index: int
) -> tuple[list[PlotlyProperties], list[PlotlyProperties], dict[str, int]]:
    """Return the shapes that color one split's rows by role and number its blocks, their legend, and rows per role."""
    times, roles = compute_time_coordinates(returns.index), blocks.compute_row_roles(split_index)
    shapes = []
    for start, stop in pairwise([*np.flatnonzero(np.diff(roles, prepend=-1)), len(roles)]):
        role = ROW_ROLES[roles[start]]
        opacity = 0.2 if role in ("train", "test") else 0.6
        shapes += [
            build_band_shape(times[start], times[stop], to_rgba(_ROLE_COLORS[role], opacity)),
            build_band_shape(times[start], times[stop], _ROLE_COLORS[role], y0=1, y1=1.025),
        ]
    shapes += [
        build_band_shape(
            times[start],
            times[stop],
            TRANSPARENT_COLOR,
            line={"width": 0.6, "color": to_rgba(NEUTRAL_COLOR, 0.6)},
            label={"text": str(block_number), "textposition": "top center", "font": {"size": 10}},
        )
        for block_number, (start, stop) in enumerate(pairwise(blocks.edges), 1)
    ]
    row_counts = {role: count for role, count in zip(ROW_ROLES, np.bincount(roles).tolist(), strict=False) if count}
    return shapes, [build_legend_entry(capitalize_first(role), _ROLE_COLORS[role]) for role in row_counts], row_counts


def plot_split_timeline(returns: Returns, blocks: BlockDesign, split_index: int) -> Chart:
    """Plot the role of each row in one split, behind a sample of the candidates' equity curves."""
    background, y_axis, note = build_candidate_background(returns)
    shapes, legend, row_counts = build_role_bands(returns, blocks, split_index)
    return Chart(
        "timeline",
        title=(
            f"Split {split_index + 1:,} of {blocks.n_splits:,} has "
            f"{format_list(f'{count:,} {role}' for role, count in row_counts.items())} {returns.period_name}s"
        ),
        traces=[*legend, background],
        layout={"xaxis": build_time_axis(returns.index) | {"showgrid": False}, "yaxis": y_axis, "shapes": shapes},
        note=note,
        height=340,
    )


def plot_split_map(blocks: BlockDesign, split_index: int, block_noun: str, with_paths: bool) -> Chart:
    """Plot the test blocks of the page of splits that contains `split_index`, optionally with CPCV path numbers."""
    page_start = split_index // _SPLITS_PER_PAGE * _SPLITS_PER_PAGE
    split_indices = np.arange(page_start, min(page_start + _SPLITS_PER_PAGE, blocks.n_splits))
    test_mask = blocks.combinations.get_test_mask(split_indices).T
    heatmap = {
        "type": "heatmap",
        "z": test_mask.astype(np.int8),
        "x": split_indices + 1,
        "y": np.arange(1, blocks.block_count + 1),
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": f"Split %{{x}}, {block_noun} %{{y}}<extra></extra>",
        **build_discrete_color_scale([to_rgba(TRAIN_COLOR, 0.3), TEST_COLOR]),
    }
    title = f"Each {block_noun} is tested in {blocks.n_paths:,} of {format_count(blocks.n_splits, 'split')}"
    note = (
        f"Splits {page_start + 1:,} to {split_indices[-1] + 1:,} are drawn. "
        if len(split_indices) < blocks.n_splits
        else ""
    )
    if with_paths:
        earlier_test_counts = blocks.combinations.get_test_mask(slice(page_start)).sum(axis=0)
        path_numbers = earlier_test_counts[:, None] + test_mask.cumsum(axis=1)
        heatmap |= {
            "text": np.where(test_mask, path_numbers.astype(str), "").tolist(),
            "texttemplate": "%{text}",
            "textfont": {"color": DARK_COLOR},
        }
        title += f", which makes {format_count(blocks.n_paths, 'path')}"
        note += "Each number is the path that the test joins."
    outline = build_band_shape(
        split_index + 0.5,
        split_index + 1.5,
        TRANSPARENT_COLOR,
        line={"width": 2, "color": PRIMARY_COLOR},
        layer="above",
    )
    return Chart(
        "split_map",
        title=title,
        traces=[
            heatmap,
            build_legend_entry("Train", to_rgba(TRAIN_COLOR, 0.5)),
            build_legend_entry("Test", TEST_COLOR),
        ],
        layout={
            "xaxis": build_axis("Split", showgrid=False, tickformat=",d", dtick=1 if len(split_indices) < 12 else 5),
            "yaxis": build_axis(
                capitalize_first(block_noun), showgrid=False, range=[blocks.block_count + 0.5, 0.5], dtick=1
            ),
            "shapes": [outline],
        },
        note=note,
        height=130 + max(17 * blocks.block_count, 110),
    )


def _find_ineffective_settings(grid: pd.DataFrame) -> list[str]:
    """Return the settings of `grid` that have several values, whose PBOs span under `_MIN_PBO_EFFECT`."""
    pbos_by_setting = grid.groupby("setting", sort=False)["pbo"]
    return [str(setting) for setting, pbos in pbos_by_setting if len(pbos) > 1 and np.ptp(pbos) < _MIN_PBO_EFFECT]


def plot_sensitivity(grid: pd.DataFrame) -> Chart:
    """Plot the PBO of each row of `grid` (see `Study.sensitivity`). Settings with a negligible effect share one row."""
    ineffective_settings = _find_ineffective_settings(grid)
    is_ineffective = grid["setting"].isin(ineffective_settings)
    effective_rows = grid[~is_ineffective]
    tick_labels = [
        value if is_repeated else f"<b>{get_setting_title(setting)}</b>   {value}"
        for setting, value, is_repeated in zip(
            effective_rows["setting"],
            map(format_setting_value, effective_rows["value"]),
            effective_rows["setting"].duplicated(),
            strict=True,
        )
    ]
    note = "Report the whole range. Choosing the settings with the lowest PBO would overfit the test itself."
    if ineffective_settings:
        tick_labels.append(f"<b>Negligible</b>   {format_count(len(ineffective_settings), 'setting')}")
        titles = format_list((f"“{get_setting_title(setting)}”" for setting in ineffective_settings), len(grid))
        note = f"No value tried for {titles} moves PBO by {100 * _MIN_PBO_EFFECT:g} percentage points or more. {note}"
    rows = pd.concat([effective_rows, grid[is_ineffective & grid["current"]].head(1)])
    # Adding the index of the setting leaves a blank row between settings.
    positions = np.arange(len(rows)) + pd.factorize(rows["setting"])[0]
    min_pbo, max_pbo = grid["pbo"].min(), grid["pbo"].max()
    low_threshold = build_reference_line(LOW_PBO, "x", f"low: under {LOW_PBO:.0%} ", dash="dot")
    low_threshold["label"]["xanchor"] = "right"
    pbos, is_current = rows["pbo"].to_numpy(), rows["current"].to_numpy()
    traces = [
        build_marker_trace(
            pbos[mask],
            positions[mask],
            mode="markers+text",
            name=name,
            showlegend=True,
            text=[f" {format_percent(pbo)} " for pbo in pbos[mask]],
            textfont={"size": 10},
            hoverinfo="text",
            textposition=["middle left" if pbo > 0.85 else "middle right" for pbo in pbos[mask]],
            marker={"color": color, "size": 9, "symbol": symbol},
            cliponaxis=False,
        )
        for mask, name, color, symbol in (
            (is_current, "Current settings", PRIMARY_COLOR, "diamond"),
            (~is_current, "One setting changed", NEUTRAL_COLOR, "circle"),
        )
    ]
    return Chart(
        "sensitivity",
        title=(
            f"Over {np.count_nonzero(~grid['current']) + 1} sets of validation settings, "
            f"PBO runs from {format_percent(min_pbo)} to {format_percent(max_pbo)}"
        ),
        traces=traces,
        layout={
            "xaxis": build_percent_axis("PBO", range=[-0.01, 1.01], dtick=0.1),
            "yaxis": build_axis(
                tickvals=positions, ticktext=tick_labels, range=[positions[-1] + 1, -2.5], showgrid=False
            ),
            "shapes": [
                build_band_shape(min_pbo, max_pbo, to_rgba(PRIMARY_COLOR, 0.1)),
                low_threshold,
                build_reference_line(HIGH_PBO, "x", f"high: over {HIGH_PBO:.0%}"),
            ],
        },
        note=note,
        height=140 + 14 * int(positions[-1]),
    )
