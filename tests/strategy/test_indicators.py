import pytest

from pbo_core.strategy.indicators import INDICATORS
from tests import naive
from tests.matrices import make_price_frame


@pytest.mark.parametrize("period", [2, 14])
@pytest.mark.parametrize("kind", list(INDICATORS))
def test_indicator_matches_reference_implementation(kind, period):
    close = make_price_frame(300)["close"]
    assert INDICATORS[kind](close, period).tolist() == pytest.approx(
        naive.compute_indicator(kind, close.tolist(), period), nan_ok=True
    )
