import pytest

from pages.shell.state.repository_pool import RepositoryPool
from tests.dashboard.tab import EURUSD_ID, TEACHING_TABLE_ID, Tab, make_upload
from tests.matrices import make_noise_matrix


def test_study_is_visible_only_with_owner_token(tmp_path):
    pool = RepositoryPool(tmp_path)
    study_id = Tab(pool.get_repository("owner")).upload_files(make_upload(make_noise_matrix())).study_id
    other_tab = Tab(pool.get_repository("other"), study_id)
    assert (other_tab.study_id, other_tab.count_studies()) == (EURUSD_ID, 0)
    assert other_tab.message.heading == "No such study."
    assert Tab(RepositoryPool(tmp_path).get_repository("owner"), study_id).study.name == "mine.csv"


@pytest.mark.parametrize("is_saving", [True, False])
def test_eviction_frees_memory_without_losing_studies(tmp_path, is_saving):
    pool = RepositoryPool(tmp_path if is_saving else None, max_bytes=1, min_idle_seconds=-1)
    tab = Tab(pool.get_repository("owner")).upload_files(make_upload(make_noise_matrix())).set_settings(n_blocks=8)
    study_id = tab.study_id
    tab.select_study(TEACHING_TABLE_ID)
    pool.evict_idle_studies()
    assert [cached_id for *_, cached_id in tab.repository.list_cache_usage()] == ([] if is_saving else [study_id])
    study = tab.select_study(study_id).study
    assert (study.analysis.blocks.block_count, len(study.ledger.entries)) == (8, 2)
    assert any(tmp_path.iterdir()) == is_saving
