from unittest.mock import patch

from pbo_core.storage import directory
from pbo_core.storage.repository import StudyRepository
from pbo_core.storage.status import list_study_statuses
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace
from tests.dashboard.tab import make_upload
from tests.matrices import make_noise_matrix


def test_status_reads_of_manifests_are_linear_in_study_count(tmp_path):
    repository, read_counts = StudyRepository(tmp_path), []
    for study_count in (3, 6):
        for _ in range(3):
            workspace = Workspace.from_source(DataSource((make_upload(make_noise_matrix()),)), Spec())
            repository.add_workspace(workspace)
            repository.save_workspace(workspace.study.id)
        with patch.object(directory, "read_listing", wraps=directory.read_listing) as read_listing:
            assert len(list_study_statuses(StudyRepository(tmp_path))) == study_count
        read_counts.append(read_listing.call_count)
    assert read_counts[1] == 2 * read_counts[0] > 0
