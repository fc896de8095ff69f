import pytest

from pbo_core.io import Upload
from pbo_core.storage.repository import StudyRepository
from tests.dashboard.tab import Tab, make_upload
from tests.factor_data import FACTOR_NAMES, format_french_file, make_exposed_candidates, make_factors

FACTORS = make_factors()
FACTOR_FILES = [
    Upload("three.csv", format_french_file(FACTORS.drop(columns="Mom"))),
    Upload("momentum.csv", format_french_file(FACTORS[["Mom"]])),
]


def test_factor_files_survive_restart_and_round_and_can_be_removed(tmp_path):
    tab = Tab(StudyRepository(tmp_path)).upload_files(make_upload(make_exposed_candidates(FACTORS).iloc[:300]))
    for file in FACTOR_FILES:
        tab.run_action(tab.imports.set_series, "factors", [file])
    restarted = tab.open_on_new_server()
    assert restarted.study.attribution.alpha == pytest.approx(tab.study.attribution.alpha)
    next_upload = make_upload(make_exposed_candidates(FACTORS, seed=2), "next.csv")
    restarted.run_action(restarted.imports.import_round, restarted.study_id, [next_upload])
    assert (restarted.study.returns.row_count, list(restarted.study.returns.factors)) == (400, FACTOR_NAMES)
    assert list(restarted.set_read_options(factors=["momentum.csv"]).study.returns.factors) == ["Mom"]
    assert restarted.set_read_options(factors=None).study.analysis.basis_name == "absolute"
