import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from pbo_core.reporting import exports
from tests.matrices import INJECTION_NAMES, make_injection_matrix, make_noise_matrix


def test_exported_matrix_round_trips_with_its_names():
    returns = pbo.read_returns(make_injection_matrix())
    reloaded = pbo.read_returns(Upload("matrix.csv", exports.export_matrix_csv(returns)))
    assert reloaded.names[:5] == tuple(INJECTION_NAMES)
    pd.testing.assert_frame_equal(reloaded.frame, returns.frame, check_freq=False)


def test_chunked_export_matches_unchunked_and_reports_progress_and_size(monkeypatch):
    study, progress_fractions = pbo.run(make_noise_matrix(400, 5), n_blocks=12), []
    expected = {file_name: export.generate_csv() for file_name, export in exports.build_csv_exports(study).items()}
    monkeypatch.setattr(exports, "_CELLS_PER_CHUNK", 800)
    with pbo.progress(lambda description, fraction: progress_fractions.append(fraction)):
        assert exports.build_csv_exports(study)["cscv_splits.csv"].generate_csv() == expected["cscv_splits.csv"]
    assert progress_fractions == pytest.approx(np.arange(10) / 10)
    for file_name in ("cscv_splits.csv", "cpcv_curves.csv", "cpcv_paths.csv"):
        export = exports.build_csv_exports(study)[file_name]
        assert export.generate_csv() == expected[file_name]
        assert 16 * export.cell_count == pytest.approx(len(expected[file_name]), rel=0.5)


def test_size_warning_is_empty_unless_table_is_large():
    assert exports.format_size_warning(8 * 12_870) == ""
    assert exports.format_size_warning(8 * 2_704_156) == " (about 350 MB)"
