"""Audit findings about how the data was read, and the readings that resolve them."""

import numpy as np
import pytest

from pbo_core.config.settings import ReadOptions
from pbo_core.diagnostics.data.audit import audit_data
from pbo_core.diagnostics.data.corrections import list_corrections
from pbo_core.io import read_returns
from tests.io.helpers import make_returns_frame

FRAME = make_returns_frame(100, 6)


def find_finding(returns, code):
    return next((finding for finding in audit_data(returns) if finding.code == code), None)


def read_each_correction(frame, code):
    returns = read_returns(frame)
    finding = find_finding(returns, code)
    assert finding.serious
    readings = [read_returns(frame, **choice.options) for choice in list_corrections(finding, returns, ReadOptions())]
    assert not any(find_finding(reading, code) for reading in readings)
    return [reading.values.shape for reading in readings]


def delay_first_candidate(row_count):
    frame = FRAME.copy()
    frame.iloc[:row_count, 0] = np.nan
    return frame


def test_late_start_past_a_tenth_is_serious_and_offers_each_reading():
    assert read_each_correction(delay_first_candidate(11), "late_start") == [(100, 5), (100, 6), (89, 6)]
    assert find_finding(read_returns(delay_first_candidate(10)), "late_start") is None


@pytest.mark.parametrize(
    "names", [[*(f"run_{number}" for number in range(5)), "OMXS30"], [*FRAME.columns[:5], "S&P 500"]]
)
def test_index_among_a_sweep_is_serious_and_can_become_the_benchmark(names):
    assert read_each_correction(FRAME.set_axis(names, axis=1), "index_like") == [(100, 5), (100, 5)]


@pytest.mark.parametrize("names", [FRAME.columns, ["SPY", "TLT", "GLD", "EFA", "EEM", "VNQ"]])
def test_uniformly_named_candidates_are_no_index(names):
    assert find_finding(read_returns(FRAME.set_axis(names, axis=1)), "index_like") is None
