"""Save and reopen studies after every result has been computed."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pages.shell.state.samples import SAMPLES, STRATEGY_EXAMPLES
from pbo_core.io import Upload
from pbo_core.storage import result_cache
from pbo_core.storage.repository import StudyRepository
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace

CACHED_RESULTS = [attribute for attribute in vars(Analysis).values() if isinstance(attribute, CachedResult)]
FAST_SETTINGS = {"n_blocks": 6, "noise_draws": 19, "sensitivity_blocks": [4]}
SHIPPED_EXAMPLES = {sample.title: sample for sample in SAMPLES} | {
    name: replace(SAMPLES[0], strategy_filename=filename)
    for name, filename in STRATEGY_EXAMPLES.items()
    if filename != SAMPLES[0].strategy_filename
}


def create_random_study(kind, seed=0):
    generator = np.random.default_rng(seed)
    values = generator.normal(0.001, 0.01, (24 if kind == "short" else 500, 8))
    if kind == "sparse":
        values *= generator.random(values.shape) < 0.15
    elif kind == "constant":
        values[:, :2] = [0, 0.0001]
    elif kind == "money":
        values = (values * 1e5).round(2)
    frame = pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=len(values), name="date")).add_prefix("variant_")
    source = DataSource((Upload(f"{kind}.csv", frame.to_csv().encode()),))
    return Workspace.from_source(source, Spec().with_changes(**FAST_SETTINGS))


def compute_all_results(study):
    for result in CACHED_RESULTS:
        study.analysis.get_entry(result)
    return study.to_dict(decide=True)


def save_and_reopen(workspace, directory):
    repository = StudyRepository(directory)
    repository.add_workspace(workspace)
    repository.save_workspace(workspace.study.id)
    assert repository.evict_workspace(workspace.study.id)
    return StudyRepository(directory).open_workspace(workspace.study.id).study


def assert_round_trip(workspace, directory):
    expected = compute_all_results(workspace.study)
    reopened = save_and_reopen(workspace, directory / "library")
    for key, codec in result_cache._CODECS.items():
        assert (
            reopened.analysis.is_cached(codec.result) or workspace.study.analysis.get_cached_value(codec.result) is None
        ), key
    assert reopened.to_dict(decide=True) == expected
    pd.testing.assert_frame_equal(reopened.sensitivity, workspace.study.sensitivity, check_exact=True)

    path = directory / "saved.study"
    pbo.save_study(workspace.study, path)
    assert pbo.open_study(path).to_dict(decide=True) == expected
    assert pbo.verify(path) == []


@pytest.mark.parametrize("name", SHIPPED_EXAMPLES)
def test_round_trip_of_shipped_example_preserves_results(name, tmp_path):
    workspace = SHIPPED_EXAMPLES[name].create_workspace()
    workspace.study = workspace.study.changed(**FAST_SETTINGS)
    assert_round_trip(workspace, tmp_path)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("kind", ["sparse", "constant", "short", "money"])
def test_round_trip_of_random_matrix_preserves_results(kind, seed, tmp_path):
    assert_round_trip(create_random_study(kind, seed), tmp_path)


def test_superiority_on_sparse_matrix_returns_builtin_float_degrees_of_freedom():
    assert type(create_random_study("sparse").study.superiority.pick.degrees_of_freedom) is float


def test_cache_with_numpy_scalars_and_non_finite_values_restores_them_exactly(tmp_path):
    workspace = create_random_study("sparse")
    study = workspace.study
    fields = {"sharpe": math.nan, "low": -math.inf, "high": np.float32("inf"), "history_years": np.int64(2)}
    study.analysis.store_value(Analysis.forecast, replace(study.forecast, **fields, upper_limit=np.True_))
    study.analysis.store_value(Analysis.noise, replace(study.noise, n_splits=np.int64(20)))
    study.analysis.store_value(
        Analysis.rules, study.rules.assign(gap=[math.inf, -math.inf, math.nan, 0.1], pick=["a", None, "b", "c"])
    )
    json.dumps(result_cache.build_cache_document(study), allow_nan=False)
    reopened = save_and_reopen(workspace, tmp_path)
    np.testing.assert_equal(vars(reopened.forecast), vars(study.forecast))
    np.testing.assert_equal(vars(reopened.noise), vars(study.noise))
    pd.testing.assert_frame_equal(reopened.rules, study.rules, check_exact=True)


@pytest.mark.parametrize("operation", ["encode", "decode"])
def test_cache_with_failing_entry_recomputes_only_that_entry(operation, tmp_path, monkeypatch, caplog):
    workspace = create_random_study("sparse")
    expected = compute_all_results(workspace.study)
    failing_codec = replace(result_cache._CODECS["noise"], **{operation: lambda value: 1 / 0})
    monkeypatch.setitem(result_cache._CODECS, "noise", failing_codec)
    reopened = save_and_reopen(workspace, tmp_path)
    assert not reopened.analysis.is_cached(Analysis.noise)
    assert reopened.analysis.is_cached(Analysis.superiority)
    assert reopened.to_dict(decide=True) == expected
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("function_name", ["build_cache_document", "restore_cached_results"])
def test_repository_with_failing_cache_file_saves_and_opens_study(function_name, tmp_path, monkeypatch, caplog):
    workspace = create_random_study("sparse")
    expected = workspace.study.superiority
    monkeypatch.setattr(result_cache, function_name, lambda *arguments: 1 / 0)
    assert save_and_reopen(workspace, tmp_path).superiority == expected
    assert "ZeroDivisionError" in caplog.text
