import pytest

from pbo_core.reporting.text.formatting import format_percent


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [(0.95, "95%"), (6 / 70, "8.6%"), (1e-5, "<0.1%"), (0.9999, ">99.9%"), (1, "100%"), (-1e-9, "0%")],
)
def test_percentage_inside_unit_interval_does_not_round_to_0_or_100(fraction, expected):
    assert format_percent(fraction) == expected
