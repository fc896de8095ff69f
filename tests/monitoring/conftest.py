import pytest

from tests.monitoring.helpers import LIVE


@pytest.fixture
def today_at_first_row(monkeypatch):
    """Set the clock to the first live date, so that no check of later rows is stale."""
    monkeypatch.setattr("pbo_core.utils.clock.get_utc_today", LIVE.index[0].date)
