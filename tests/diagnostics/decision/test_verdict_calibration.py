"""The false-positive rate and the power of the verdicts on simulated data."""

import pytest

from benchmarks import calibration, worlds
from tests.diagnostics.helpers import QUICK_SETTINGS, simulate_studies


@pytest.mark.parametrize("world", list(worlds.NO_SKILL_GENERATORS))
def test_skill_free_data_rarely_gets_conclusive_verdict(world):
    assert (
        max(
            calibration.compute_verdict_rates(
                worlds.NO_SKILL_GENERATORS[world], 40, row_count=500, n_blocks=8, noise_draws=39
            ).values()
        )
        <= 0.15
    )


def test_true_sharpe_of_two_is_detected_in_at_least_half_of_studies():
    rates = calibration.compute_verdict_rates(
        worlds.simulate_planted_edge, 30, row_count=1000, has_skill=True, n_blocks=10, noise_draws=39
    )
    assert min(rates["reliable"], rates["profitable"]) >= 0.5


def test_zero_mean_noise_is_unproven_and_never_losing():
    profit_verdicts = [study.verdict.profit for study in simulate_studies(worlds.simulate_independent_noise, 30)]
    assert profit_verdicts.count("unproven") >= 27
    assert "losing" not in profit_verdicts


@pytest.mark.parametrize("world", ["quiet bond", "stock and cash", "tracking index", "best of many", "one smoothed"])
def test_skill_free_pick_in_misleading_data_is_rarely_profitable(world):
    assert (
        calibration.compute_verdict_rates(worlds.SPURIOUS_SKILL_GENERATORS[world], 60, row_count=750, **QUICK_SETTINGS)[
            "profitable"
        ]
        <= 0.1
    )
