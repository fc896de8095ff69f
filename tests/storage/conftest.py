import pytest

import pbo_core as pbo
from tests.matrices import make_noise_matrix


@pytest.fixture
def study_path(tmp_path):
    """The path of a small study file in the current format."""
    path = tmp_path / "a.study"
    pbo.save_study(pbo.run(make_noise_matrix(100, 5), n_blocks=4), path)
    return path
