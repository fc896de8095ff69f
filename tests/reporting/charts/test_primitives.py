import numpy as np

from pbo_core.reporting.charts.primitives import downsample_curve_indices


def test_downsampling_retains_endpoints_and_extrema():
    curve = np.random.default_rng(0).normal(size=100_001).cumsum()
    indices = downsample_curve_indices(curve, 100)
    assert len(indices) <= 102
    assert {0, 100_000, curve.argmin(), curve.argmax()} <= set(indices)
