"""The `Chart` class, the color palette, builders of Plotly axes, traces and shapes, and curve downsampling."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from pbo_core.engine.curves import compute_equity
from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.reporting.text.metrics import format_unit_suffix, get_metric_label, is_lower_better, is_percentage
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.returns import Returns, Unit
from pbo_core.utils.arrays import FloatArray, IntArray
from pbo_core.utils.text import NameShortener, force_left_to_right, truncate_middle

PlotlyProperties = dict[str, Any]

# Mid-tones that are legible on white and on near-black, and distinguishable by color-blind readers.
TRAIN_COLOR, TEST_COLOR, PURGED_COLOR, EMBARGOED_COLOR = "#3d9bd9", "#e69f00", "#cc79a7", "#12a37f"
PRIMARY_COLOR, NEGATIVE_COLOR, NEUTRAL_COLOR = "#6673dd", "#dd5145", "#8a93a3"
DARK_COLOR, TRANSPARENT_COLOR = "#1c2230", "rgba(0,0,0,0)"
MAX_PLOTTED_MAGNITUDE = 1e30
_FONT_FAMILY = "'Source Sans', system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"


def to_rgba(hex_color: str, opacity: float) -> str:
    return f"rgba({int(hex_color[1:3], 16)},{int(hex_color[3:5], 16)},{int(hex_color[5:], 16)},{opacity})"


def get_favorable_color(terms: SplitTerms) -> str:
    """Return the color of a favorable test result, which is neutral if a leak may have caused it."""
    return NEUTRAL_COLOR if terms.is_leaked else PRIMARY_COLOR


def escape_label(text: str, max_length: int = 60) -> str:
    """Return user text truncated and HTML-escaped, because Plotly interprets some HTML in every label."""
    return html.escape(force_left_to_right(truncate_middle(text, max_length)), quote=False)


@dataclass(frozen=True, eq=False)
class Chart:
    """Plotly traces and layout, with a title and a note in plain text. `name` is the file name of a saved image."""

    name: str
    title: str
    traces: list[PlotlyProperties]
    layout: PlotlyProperties = field(default_factory=dict)
    note: str = ""
    height: int = 320

    def to_figure(self, title_width: int = 90, height: int | None = None) -> go.Figure:
        """Return the Plotly figure. The title is wrapped at `title_width` characters, as Plotly does not wrap it."""
        title_lines = textwrap.wrap(force_left_to_right(self.title), title_width)
        default_layout = {
            "template": {"layout": {}},
            "title": {
                "text": "<br>".join(html.escape(line, quote=False) for line in title_lines),
                "x": 0,
                "xref": "container",
                "y": 1,
                "yref": "container",
                "yanchor": "top",
                "pad": {"t": 18 if len(title_lines) > 1 else 8, "l": 2},
                "font": {"size": 14.5, "weight": 600},
            },
            "height": height or self.height,
            "margin": {"l": 8, "r": 12, "b": 8, "pad": 0, "t": 16 + 18 * len(title_lines)},
            "font": {"size": 12, "family": _FONT_FAMILY},
            "showlegend": any(trace.get("showlegend") for trace in self.traces),
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 0,
                "yref": "container",
                "yanchor": "bottom",
                "font": {"size": 11},
                "bgcolor": TRANSPARENT_COLOR,
                "traceorder": "normal",
            },
            "hovermode": "closest",
            "modebar": {"orientation": "v"},
        }
        traces = [{"showlegend": False, **trace} for trace in self.traces]
        # Validation would take longer than the statistics; the tests validate every chart instead.
        return go.Figure({"data": traces, "layout": default_layout | self.layout}, _validate=False)

    @property
    def config(self) -> PlotlyProperties:
        """The Plotly.js configuration: toolbar buttons and image export options."""
        return {
            "displaylogo": False,
            "showSendToCloud": False,
            "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
            "toImageButtonOptions": {"filename": self.name, "width": 1100, "height": max(self.height, 480), "scale": 2},
        }


def build_axis(title: str = "", **properties: Any) -> PlotlyProperties:
    return {
        "gridcolor": to_rgba(NEUTRAL_COLOR, 0.16),
        "zeroline": False,
        "automargin": True,
        "ticklabelstandoff": 3,
        "ticks": "",
        "tickfont": {"size": 11},
        **({"title": {"text": title, "font": {"size": 12}, "standoff": 8}} if title else {}),
        **properties,
    }


def build_percent_axis(title: str, **properties: Any) -> PlotlyProperties:
    return build_axis(title, tickformat="~%", **properties)


def build_amount_axis(title: str, unit: Unit, **properties: Any) -> PlotlyProperties:
    """Return a percentage axis for returns, or a numeric axis for money."""
    return build_percent_axis(title, **properties) if unit == "return" else build_axis(title, **properties)


def build_metric_axis(title_prefix: str, metric: object, returns: Returns) -> PlotlyProperties:
    """Return an axis with the label, unit and tick format of `metric`."""
    title = capitalize_first(f"{title_prefix} {get_metric_label(metric)}") + format_unit_suffix(metric, returns)
    return build_axis(title, tickformat=".3~p" if is_percentage(metric, returns) else "")


def build_category_axis(
    names: Sequence[str], shortener: NameShortener | None = None, max_length: int = 26, title: str = ""
) -> PlotlyProperties:
    """Return a y axis labeled with `names`, the first at the top.

    If `names` is a subset, pass the `shortener` of the full set, so that labels match those of other charts.
    """
    shortener = shortener or NameShortener(names)
    return build_axis(
        title,
        range=[len(names) - 0.5, -0.5],
        showgrid=False,
        tickvals=list(range(len(names))),
        ticktext=[escape_label(shortener(name, max_length)) for name in names],
    )


def build_time_axis(index: pd.Index) -> PlotlyProperties:
    """Return a date axis, or an axis of row numbers if `index` has no dates."""
    if isinstance(index, pd.DatetimeIndex):
        return build_axis(type="date")
    return build_axis("Bar", dtick=1 if len(index) < 20 else None)


def build_equity_axis(returns: Returns, curves: Iterable[FloatArray]) -> PlotlyProperties:
    """Return a y axis for equity `curves`, logarithmic if compounded values span more than a factor of 10."""
    if returns.unit == "pnl":
        return build_axis("Cumulative profit (money)")
    extremes = np.array([(curve.min(), curve.max()) for curve in curves])
    if 0 < 10 * extremes.min() < extremes.max():
        return build_axis(
            "Equity, from 1 (log)",
            type="log",
            tickformat=".3~r" if extremes.max() < 1e4 else ".3~s",
            minorloglabels="complete",
            dtick="D2" if extremes.max() < 100 * extremes.min() else None,  # Ticks at 1, 2, 5: nine would not fit.
        )
    return build_axis("Equity, from 1")


def build_equity_layout(returns: Returns, curves: Iterable[FloatArray], **properties: Any) -> PlotlyProperties:
    """Return the layout of a chart of equity `curves` over the index of `returns`."""
    return {"xaxis": build_time_axis(returns.index), "yaxis": build_equity_axis(returns, curves), **properties}


def compute_time_coordinates(index: pd.Index) -> FloatArray:
    """Return `len(index) + 1` x coordinates: the start of the first row, then the end of each row.

    Dates are in milliseconds since the epoch; undated rows are numbered from 1.
    """
    if isinstance(index, pd.DatetimeIndex):
        row_ends = index.to_numpy("datetime64[us]").astype(np.int64) / 1000
    else:
        row_ends = np.arange(1.0, len(index) + 1)
    return np.append(row_ends[0] - (row_ends[1] - row_ends[0] if len(row_ends) > 1 else 1), row_ends)


def compute_equity_curve(period_returns: FloatArray, returns: Returns) -> FloatArray:
    """Return the equity in the unit of `returns`, with its initial value, to match `compute_time_coordinates`."""
    equity = compute_equity(np.append(0, period_returns), returns.unit)
    return np.clip(equity, -MAX_PLOTTED_MAGNITUDE, MAX_PLOTTED_MAGNITUDE)


def downsample_curve_indices(curve: FloatArray, max_points: int) -> IntArray:
    """Return the indices of both endpoints, and of the minimum and maximum in each of `max_points / 2` buckets."""
    if len(curve) <= max_points:
        return np.arange(len(curve))
    bucket_size = -(-2 * len(curve) // max_points)
    buckets = np.pad(curve, (0, -len(curve) % bucket_size), "edge").reshape(-1, bucket_size)
    extrema = np.stack([buckets.argmin(axis=1), buckets.argmax(axis=1)]) + np.arange(0, len(curve), bucket_size)
    return np.union1d(np.minimum(extrema, len(curve) - 1), [0, len(curve) - 1])


def select_quantile_indices(values: FloatArray | IntArray, max_count: int) -> IntArray:
    """Return the indices of at most `max_count` evenly spaced quantiles of `values`, from minimum to maximum."""
    ranks = np.linspace(0, len(values) - 1, min(max_count, len(values))).round().astype(int)
    return np.argsort(values, kind="stable").take(ranks)


def build_marker_trace(x: object, y: object, **properties: Any) -> PlotlyProperties:
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, **properties}


def build_line_trace(
    x: FloatArray, y: FloatArray, name: str, color: str, width: float = 2, dash: str = "solid", max_points: int = 500
) -> PlotlyProperties:
    """Return a line trace, downsampled to about `max_points` to limit the data sent to the browser."""
    indices = downsample_curve_indices(y, max_points)
    return {
        "type": "scatter",
        "mode": "lines",
        "x": x[indices],
        "y": y[indices],
        "name": escape_label(name, 48),
        "line": {"color": color, "width": width, "dash": dash},
        "showlegend": True,
        "hovertemplate": "%{x}: %{y:,.4~r}",
    }


def build_multiline_trace(
    x: FloatArray,
    curves: Sequence[FloatArray],
    name: str,
    color: str,
    max_points: int,
    curve_numbers: IntArray | None = None,
) -> PlotlyProperties:
    """Return `curves` as one trace of NaN-separated lines, which renders fast and has one legend entry.

    Each curve starts at `x[0]` and is downsampled to about `max_points`. `curve_numbers` are the hover labels.
    """
    samples = [downsample_curve_indices(curve, max_points) for curve in curves]
    joined_x = np.concatenate([np.append(x[indices], np.nan) for indices in samples])
    joined_y = np.concatenate(
        [np.append(curve[indices], np.nan) for curve, indices in zip(curves, samples, strict=True)]
    )
    trace = build_line_trace(joined_x, joined_y, name, color, width=1, max_points=len(joined_y))
    if curve_numbers is None:
        return trace | {"hoverinfo": "skip", "hovertemplate": None}
    return trace | {
        "customdata": np.repeat(curve_numbers, [len(indices) + 1 for indices in samples]).astype(np.int32),
        "hovertemplate": "No. %{customdata}: %{y:,.4~r}<extra></extra>",
    }


def build_reference_line(position: float, axis: str, label: str = "", dash: str = "dash") -> PlotlyProperties:
    """Return a line shape that spans the plot at `position` on `axis` ("x" or "y")."""
    other_axis = "y" if axis == "x" else "x"
    shape = {
        "type": "line",
        f"{axis}0": position,
        f"{axis}1": position,
        f"{other_axis}0": 0,
        f"{other_axis}1": 1,
        f"{other_axis}ref": f"{other_axis} domain",
        "line": {"color": NEUTRAL_COLOR, "width": 1.5, "dash": dash},
    }
    label_properties = {
        "text": f" {label}",
        "font": {"size": 11},
        "padding": 2,
        "textposition": "end",
        "textangle": 0,
        "xanchor": "left" if axis == "x" else "right",
        "yanchor": "top" if axis == "x" else "bottom",
    }
    return shape | {"label": label_properties} if label else shape


def build_band_shape(start: float, stop: float, color: str, **properties: Any) -> PlotlyProperties:
    """Return a full-height rectangle from `start` to `stop` on the x axis, behind the traces."""
    return {
        "type": "rect",
        "x0": start,
        "x1": stop,
        "y0": 0,
        "y1": 1,
        "yref": "y domain",
        "layer": "below",
        "fillcolor": color,
        "line": {"width": 0},
        **properties,
    }


def build_legend_entry(name: str, color: str) -> PlotlyProperties:
    """Return an empty trace that adds a legend entry for shapes or heatmap cells."""
    return build_marker_trace(
        [None], [None], name=name, marker={"color": color, "symbol": "square", "size": 11}, showlegend=True
    )


def build_discrete_color_scale(colors: Sequence[str]) -> PlotlyProperties:
    """Return heatmap properties that map the integer value i to `colors[i]`."""
    scale = [[(index + edge) / len(colors), color] for index, color in enumerate(colors) for edge in (0, 1)]
    return {"colorscale": scale, "zmin": -0.5, "zmax": len(colors) - 0.5, "showscale": False}


def build_histogram_trace(
    values: FloatArray, metric: str, threshold: float, terms: SplitTerms, bin_count: int
) -> PlotlyProperties:
    """Return a relative-frequency histogram with a bin edge at `threshold`, colored by the side of that edge."""
    colors = NEGATIVE_COLOR, get_favorable_color(terms)
    below_color, above_color = reversed(colors) if is_lower_better(metric) else colors
    finite_values = values[np.abs(values) < MAX_PLOTTED_MAGNITUDE]
    bin_width = float(np.ptp(finite_values) / bin_count) if len(finite_values) else 0.0
    if bin_width <= 1e-9 * np.abs(finite_values).max(initial=0):
        bin_width = float(np.abs(finite_values - threshold).max(initial=0)) / bin_count or 0.1
    bin_indices, counts = np.unique(np.floor((finite_values - threshold) / bin_width), return_counts=True)
    return {
        "type": "bar",
        "x": threshold + (bin_indices + 0.5) * bin_width,
        "y": counts / len(values),
        "width": 0.94 * bin_width,
        "marker": {"color": [below_color if index < 0 else above_color for index in bin_indices], "line": {"width": 0}},
        "hovertemplate": "about %{x:.3~r}: %{y:.1%}<extra></extra>",
    }


def build_color_bar(title: str, as_percent: bool) -> PlotlyProperties:
    return {
        "title": {"text": title, "side": "right", "font": {"size": 11}},
        "thickness": 10,
        "outlinewidth": 0,
        "tickfont": {"size": 10},
        "tickformat": ".3~p" if as_percent else ",.3~r",
    }
