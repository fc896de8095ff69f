import base64
import re

import numpy as np
import plotly.graph_objects as go
import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.monitoring import plot_live_check, render_sparkline
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY_END, LIVE, make_frozen_study


def test_live_check_chart_covers_every_row_with_each_limit():
    study = pbo.run(FULL_MATRIX[:1300], end=HISTORY_END, **FAST_SETTINGS)
    frozen, equity = study.freeze(max_drawdown=0.4), (1 + LIVE).cumprod().to_numpy()
    study.check()
    chart = plot_live_check(study, study.check(LIVE[300:]))
    traces = {trace.name: trace for trace in go.Figure(chart.traces, chart.layout).data}
    assert traces["Holdout"].y == pytest.approx([0, *(equity[:300] - 1)])
    assert traces["Live"].y == pytest.approx(equity[299:] - 1)
    assert (traces["Live"].x[0], traces["Live"].x[-1]) == (300, 400)
    assert traces["Stop line"].x[-1] == 2 * frozen.rows_per_year
    assert traces["Yearly stop line"].x[0] == frozen.rows_per_year + 1
    assert traces["Your maximum drawdown"].y[400] == pytest.approx(0.6 * equity[:399].max() - 1)
    assert str(LIVE.index[-1].date()) in chart.title


@pytest.mark.parametrize(("shift", "is_above_limit"), [(0, True), (-0.01, False)])
def test_sparkline_ends_on_same_side_of_limit_as_result(shift, is_above_limit):
    url = render_sparkline(make_frozen_study().check(LIVE[:100] + shift))
    polylines = re.findall(r'points="([^"]+)"', base64.b64decode(url.partition(",")[2]).decode())
    _, limit, curve = (np.array([point.split(",") for point in points.split()], float) for points in polylines)
    assert (len(curve), curve[-1, 1] < limit[-1, 1]) == (101, is_above_limit)  # SVG's y axis points down.
