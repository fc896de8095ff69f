import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.selection import compute_logit_bins, plot_degradation
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.reporting.text.split_terms import SplitTerms
from tests.matrices import make_noise_matrix
from tests.reporting.helpers import run_infinite_score_study


@pytest.mark.parametrize("candidate_count", [4, 5, 25, 301])
def test_logit_bins_below_zero_sum_to_pbo(candidate_count):
    cscv = pbo.cscv(make_noise_matrix(200, candidate_count), 10)
    centers, widths, fractions = compute_logit_bins(cscv)
    assert (fractions.sum(), fractions[centers < 0].sum()) == pytest.approx((1, cscv.pbo))
    assert (np.abs(centers) >= widths / 2)[centers != 0].all()
    assert candidate_count > 24 or len(centers) == candidate_count


def test_degradation_chart_plots_and_counts_infinite_scores():
    cscv = run_infinite_score_study().cscv
    chart, is_infinite = plot_degradation(cscv, SplitTerms(is_leaked=False)), np.isinf(cscv.train_score)
    assert np.isfinite(chart.traces[0]["x"]).sum() == cscv.n_splits
    assert chart.traces[0]["marker"]["symbol"].count("x") == is_infinite.sum() > 0
    assert f"In {format_percent(is_infinite.mean(), 0)} the score is infinite" in chart.note
