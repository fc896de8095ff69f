"""A library with a study in each monitoring state."""

from datetime import timedelta

import pbo_core as pbo
from tests.monitoring.helpers import FAST_SETTINGS, HISTORY, LIVE, make_frozen_study

ROW_COUNT = 100
AS_OF = LIVE.index[ROW_COUNT - 1].date()
RESULTS_BY_NAME = {
    "Stopped": LIVE[:ROW_COUNT] - 0.01,
    "Stale": LIVE[:65],
    "Weaker": LIVE[:ROW_COUNT],
    "Stronger": LIVE[:ROW_COUNT] + 0.001,
}
"""Worst first."""


def set_today(monkeypatch, today=AS_OF + timedelta(1)):
    monkeypatch.setattr("pbo_core.utils.clock.get_utc_today", lambda: today)


def create_library():
    """Save the studies in the account's library, in an order that is not worst first, and return them by name."""
    studies = {name: make_frozen_study(name=name) for name in ("Weaker", "Stopped", "Waiting", "Stronger", "Stale")}
    studies["Draft"] = pbo.run(HISTORY, name="Draft", **FAST_SETTINGS)
    for name, study in studies.items():
        if name in RESULTS_BY_NAME:
            study.check(RESULTS_BY_NAME[name], keep=True)
        pbo.save_study(study)
    return studies


def read_library_files(directory, pattern="*.json"):
    return {path: path.read_bytes() for path in directory.rglob(pattern)}
