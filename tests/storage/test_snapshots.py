"""Compare each shipped sample and example strategy with its `to_dict(decide=True)` from release 0.2."""

from pathlib import Path

import pytest

import pbo_core as pbo
from tests.storage.helpers import FIXTURE_DIRECTORY, assert_results_equal, read_json

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_data"
# Snapshot name: (data file, strategy file, keywords of `pbo.run`).
RUN_ARGUMENTS = {
    "sample_eurusd": ("eurusd.csv", "trend.yaml", {"end": "2025-12-31"}),
    "sample_teaching": ("teaching.csv", None, {"n_blocks": 6, "objective": "mean"}),
    "sample_noise": ("noise.csv", None, {}),
    "sample_planted_edge": ("planted_edge.csv", None, {}),
    "strategy_trend": ("eurusd.csv", "trend.yaml", {}),
    "strategy_breakout": ("eurusd.csv", "breakout.yaml", {}),
    "strategy_pullback": ("eurusd.csv", "pullback.yaml", {}),
}


@pytest.mark.parametrize("name", RUN_ARGUMENTS)
def test_run_on_shipped_sample_matches_snapshot(name):
    data_file, strategy_file, keywords = RUN_ARGUMENTS[name]
    spec_path = SAMPLE_DIRECTORY / strategy_file if strategy_file else None

    study = pbo.run(SAMPLE_DIRECTORY / data_file, spec_path, **keywords)

    assert_results_equal(study, read_json(FIXTURE_DIRECTORY / "snapshots" / f"{name}.json"))
