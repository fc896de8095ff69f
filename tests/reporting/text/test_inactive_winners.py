"""The verdict's words for a profitable strategy with few trades or no losing day."""

import numpy as np

import pbo_core as pbo
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from tests.matrices import make_noise_matrix

MATRIX = make_noise_matrix(400, 4)
GAINS = MATRIX.iloc[:, 0].abs() + 0.001


def get_verdict_text(strategy, **options):
    study = pbo.run(MATRIX.assign(strategy=strategy), n_blocks=8, noise_draws=19, **options)
    return study.verdict.profit, " ".join(message.text for message in build_verdict_messages(study))


def test_strategy_without_losses_is_not_said_to_lack_trades_and_is_judged_once_declared():
    profit, text = get_verdict_text(GAINS)
    assert (profit, "almost never loses (strategy)" in text, "no trade" in text) == ("unproven", True, False)
    assert get_verdict_text(GAINS, not_cash="strategy")[0] == "profitable"


def test_strategy_with_few_trades_is_told_how_many_a_test_needs():
    profit, text = get_verdict_text((GAINS + 0.02) * (np.arange(400) % 16 == 0))
    assert (profit, "a gain or loss in 25 days, and a test needs 30" in text) == ("unproven", True)
