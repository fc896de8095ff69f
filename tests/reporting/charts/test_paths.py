import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.paths import plot_walk_forward
from tests.matrices import make_noise_matrix


def test_equal_weight_mix_is_not_labeled_as_benchmark():
    study = pbo.run(make_noise_matrix(), n_blocks=4)
    assert "Equal-weight mix" in [trace.get("name") for trace in plot_walk_forward(study, study.walk_forward).traces]
    results = study.to_dict()
    assert (results["benchmark"], results["slippage"]["compared_with"]) == (None, "equal-weight mix")


def test_walk_forward_chart_has_four_lines_and_one_band_for_the_cpcv_paths():
    study = pbo.run(make_noise_matrix(), n_blocks=4)
    band, *traces = plot_walk_forward(study, study.walk_forward).traces
    assert [trace["mode"] for trace in traces] == ["lines"] * 4 + ["markers"]
    first_row = study.walk_forward.windows.edges[0]
    final_values = [(1 + study.cpcv.get_path_returns(index)[first_row:]).prod() for index in range(9)]
    assert band["name"] == "Range of 9 CPCV paths"
    assert band["y"][band["x"] == band["x"].max()] == pytest.approx([min(final_values), max(final_values)])
