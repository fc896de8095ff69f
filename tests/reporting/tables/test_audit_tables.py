import pbo_core as pbo
from pbo_core.reporting.tables.audit_tables import build_rounds_table
from pbo_core.reporting.text.formatting import format_number, format_percent
from tests.matrices import make_noise_matrix


def test_rounds_table_lists_pbo_and_frozen_forecast_of_each_round():
    first_round = pbo.run(make_noise_matrix(200, 6), n_blocks=4)
    first_round.freeze()
    second_round = pbo.run(make_noise_matrix(200, 9, seed=1), round_of=first_round)
    pbos = [format_percent(study.cscv.pbo) for study in (first_round, second_round)]
    rows = build_rounds_table(second_round).rows
    assert [(row[0], row[2], row[3]) for row in rows] == [("1", "1", pbos[0]), ("2 (this one)", "1", pbos[1])]
    assert rows[0][4].endswith(format_number(first_round.forecast.sharpe))
    assert rows[1][4] == "Not frozen"
