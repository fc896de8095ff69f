import numpy as np

import pbo_core as pbo
from benchmarks import worlds
from pbo_core.reporting.text.findings import collect_warnings
from pbo_core.reporting.text.verdict_messages import build_verdict_messages
from tests.diagnostics.helpers import simulate_studies
from tests.matrices import make_noise_matrix


def test_momentum_on_averaged_prices_gets_no_positive_verdict_and_reports_reason():
    for study in simulate_studies(worlds.simulate_averaged_prices, 5):
        assert study.verdict.selection != "reliable"
        assert (study.verdict.profit, study.forecast) == ("unproven", None)
        assert "averaged or stale" in build_verdict_messages(study)[1].text
        assert "VWAP" in collect_warnings(study)[0]
    assert study.changed(require={"pbo": {"max": 1}}).passed is False


def test_closing_prices_are_not_detected_as_stale():
    prices = 100 * np.exp(make_noise_matrix(800, 20).cumsum())
    assert {pbo.run(close, spec=worlds.MOMENTUM_SPEC).analysis.data_defect for _, close in prices.items()} == {None}
