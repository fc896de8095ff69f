import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.text.formatting import format_rank
from tests.matrices import make_noise_matrix


@pytest.mark.parametrize(
    ("rank", "count", "expected"),
    [
        (1, 4, "last of 4"),
        (4, 4, "first of 4"),
        (3, 4, "2nd of 4"),
        (2.5, 4, "between 2nd and 3rd of 4"),
        (39, 50, "12th of 50"),
        (980, 2000, "1,021st of 2,000"),
    ],
)
def test_format_rank_counts_from_the_best(rank, count, expected):
    assert format_rank(rank, count) == expected


@pytest.mark.parametrize(
    ("frequency", "expected"), [("B", "day"), ("D", "day"), ("W", "week"), ("ME", "month"), ("12h", "bar")]
)
def test_summary_and_frozen_decision_name_the_same_period(frequency, expected):
    frame = make_noise_matrix(120, 1).set_axis(pd.date_range("2010-01-01", periods=120, freq=frequency))
    study = pbo.run(frame, kind="return", n_trials=1)
    assert study.returns.summary.startswith(f"120 {expected}s")
    assert f" {expected}s a year" in study.returns.summary
    assert study.freeze().period_name == expected
