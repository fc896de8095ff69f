import pytest

import pbo_core as pbo
from tests.matrices import TREND_DEMO_YAML, make_price_frame


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_pattern"),
    [
        (
            "kind: EMA",
            "kind: EMMA",
            r"Line 4 \(strategy.indicators\[1\].kind\): Unknown indicator 'EMMA'. Did you mean 'EMA'",
        ),
        ("right: trend", "right: trnd", r"Line 7 \(strategy.rules.entry.right\).*'trend'"),
        ("right: trend", "right: __import__('os')", "Line 7.*Unknown indicator id"),
        ("[60, 120]", "[]", "Line 5.*empty"),
        ("[60, 120]", "{from: 1, to: 50000}", "Line 5.*150,000 combinations"),
        ("[60, 120]", "{from: 1, to: 1e15}", "Line 5.*limit"),
        ("[60, 120]", "[60, 2.5]", "Line 5.*is 2.5; expected a whole number"),
        ("[60, 120]", "[60, 120, 60]", "Line 5.*repeats the value 60"),
        ("[60, 120]", "[60, 900]", "longest period is 900"),
        ("right: trend", "right: close", "Line 5.*No rule uses 'trend'"),
        ("type: cross_above, left: quick, right: trend", "type: after_bars, bars: 3", "belongs under exit"),
    ],
)
def test_invalid_strategy_raises_error_with_location(valid_text, invalid_text, expected_pattern):
    with pytest.raises(pbo.InputError, match=expected_pattern):
        pbo.sweep(TREND_DEMO_YAML.replace(valid_text, invalid_text), make_price_frame(300))
