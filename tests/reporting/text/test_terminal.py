import pbo_core as pbo
from pbo_core.reporting.text.terminal import format_study_summary
from tests.matrices import make_matrix_with_edge


def test_summary_shows_p_value_below_display_precision_as_bound():
    study = pbo.run(make_matrix_with_edge(row_count=1000, candidate_count=200), n_blocks=10, noise_draws=1999)
    assert study.noise.p_value == 1 / 2000
    assert "(p < 0.001)" in format_study_summary(study).replace("\n", " ")
