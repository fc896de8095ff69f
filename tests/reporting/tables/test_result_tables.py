import pbo_core as pbo
from pbo_core.reporting.tables.result_tables import build_windows_table
from pbo_core.reporting.text.split_terms import SplitTerms
from tests.matrices import make_noise_matrix


def test_windows_table_counts_ranks_from_the_best():
    frame = make_noise_matrix(200, 4)
    frame["s00"] += 0.015
    table = build_windows_table(pbo.run(frame, n_blocks=4).walk_forward, SplitTerms(is_leaked=False))
    assert {row[-1] for row in table.rows} == {"first of 4"}
