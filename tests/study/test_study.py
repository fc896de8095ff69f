import json
import subprocess
import sys
import weakref

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.reporting.text import findings
from pbo_core.reporting.text.formatting import format_percent
from pbo_core.study.analysis import Analysis
from pbo_core.study.cache import CachedResult
from pbo_core.study.serialization import to_json_value
from tests.matrices import TEXTBOOK_MATRIX, make_noise_matrix

CHANGES = {
    "n_blocks": 6,
    "objective": "mean",
    "basis": "active",
    "rule": "top",
    "top_n": 4,
    "selection_tie": "last",
    "rank_tie": "min",
    "median_rule": "inclusive",
    "n_groups": 7,
    "k_test": 3,
    "label_horizon_bars": 4,
    "embargo_pct": 3,
    "cscv_embargo_pct": 2,
    "remainder": "drop_first",
    "align": "month",
    "train_bars": 100,
    "test_bars": 40,
    "anchored": True,
    "n_trials": 99,
    "decay": 0.5,
    "search": "adaptive",
    "noise_draws": 29,
    "sensitivity_blocks": [4],
    "seed": 5,
}


def make_study_with_ties(**settings):
    frame = (make_noise_matrix(403, 9) * 60).round() / 100
    frame["copy"] = frame["s00"]
    return pbo.run(
        frame,
        turnover=frame.abs() * 50,
        benchmark="s08",
        **{"n_blocks": 8, "noise_draws": 19, "sensitivity_blocks": [6]} | settings,
    )


@pytest.mark.parametrize(("name", "rule"), [*((name, "best") for name in CHANGES), ("top_n", "top")])
def test_changed_study_equals_fresh_study(name, rule):
    study = make_study_with_ties(rule=rule)
    assert set(CHANGES) == set(dict(study.settings))
    original_results = study.to_dict(True, True)
    change = {"rule": rule, name: CHANGES[name]}
    changed_results = study.changed(**change).to_dict(True, True)
    assert changed_results == make_study_with_ties(**change).to_dict(True, True)
    assert rule == "best" or changed_results["pick"] != original_results["pick"]


def test_changed_setting_invalidates_only_dependent_results():
    study = make_study_with_ties()
    study.to_dict()
    results = [result for result in vars(Analysis).values() if isinstance(result, CachedResult)]
    cached_results = list(filter(study.analysis.is_cached, results))
    changed_analysis = study.changed(k_test=3).analysis
    assert [result for result in cached_results if not changed_analysis.is_cached(result)] == [
        Analysis.cpcv,
        Analysis.matrix_cpcv,
    ]
    assert study.changed(n_blocks=6).superiority is study.superiority
    assert study.changed(rank_tie="max").cscv.outcomes is study.cscv.outcomes


def test_study_is_unaffected_by_mutation_of_input_array():
    values = make_noise_matrix().to_numpy().copy()
    study, expected = pbo.run(values), pbo.cscv(values).pbo
    values[:, 0] += 1
    assert study.cscv.pbo == expected


def test_to_dict_is_strict_json_with_null_for_unavailable_results():
    results = json.loads(
        json.dumps(pbo.run(TEXTBOOK_MATRIX, objective="profit_factor", n_blocks=6).to_dict(), allow_nan=False)
    )
    assert results["significance"]["noise_p_value"] is None
    assert results["best"]["score"] is None
    assert "test needs 60" in results["left_out"]["noise"]
    assert to_json_value({"a": (np.float64("inf"), np.int32(2))}) == {"a": [None, 2]}


def test_default_cpcv_that_cannot_fit_is_unavailable():
    study = pbo.run(make_noise_matrix(1000), n_blocks=4, label_horizon_bars=120)
    assert (study.cscv.n_splits, study.cpcv) == (6, None)
    assert "at most 8 groups" in study.why_not("cpcv")


def test_callable_objective_matches_named_objective():
    by_name, by_function = (
        pbo.run(make_noise_matrix(80, 5), objective=objective, n_blocks=4, noise_draws=19)
        for objective in ("mean", lambda x: x.mean(0))
    )
    assert by_function.noise.draws.tolist() == by_name.noise.draws.tolist()
    assert by_function.to_dict()["verdict"] == by_name.to_dict()["verdict"]


def test_audit_log_records_each_design_once():
    study = pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean")
    study.declare()
    for change in ({}, {"rank_tie": "min"}, {"rank_tie": None, "selection_tie": "last"}, {"rank_tie": "average"}):
        study = study.changed(**change)
        assert study.cscv.pbo
    assert findings.summarize_audit_log(study).startswith(
        "3 validation settings were tried; this was the third. PBO ranged from 90% to 100%. "
        "The declared one gave a PBO of 95%."
    )


def test_variants_share_audit_log_of_accessed_designs():
    study = pbo.run(make_noise_matrix())
    variants = [study.changed(n_blocks=n_blocks) for n_blocks in (4, 6, 8, 10, 12)]
    pbos = [variant.cscv.pbo for variant in variants]
    assert study.changed(n_blocks=14).audit == ()
    assert [entry.pbo for entry in study.ledger.entries] == pbos
    assert findings.summarize_audit_log(variants[1]).startswith("5 validation settings were tried; this was the second")


def test_non_design_settings_add_no_audit_log_entry():
    study = pbo.run(make_noise_matrix(), n_blocks=8)
    changes = {"n_trials": 99, "title": "x", "require": {"pbo": {"max": 1}}, "sensitivity_blocks": [4], "test_bars": 50}
    for name, value in changes.items():
        study = study.changed(**{name: value})
        study.to_dict()
    grid = study.sensitivity["pbo"]
    low, high = format_percent(grid.min()), format_percent(grid.max())
    expected = (
        "1 validation setting was tried. The sensitivity grid, which varies the settings automatically, "
        f"showed PBOs of {low} to {high}."
    )
    assert findings.summarize_audit_log(study).startswith(expected)
    assert study.ledger.entries[0].gates == ("PBO at most 100%",)


def test_late_declaration_is_reported_and_immutable():
    study = pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean")
    assert study.cscv.pbo
    study.declare()
    variant = study.changed(selection_tie="last")
    variant.declare()
    assert "gave a PBO of 95% (declared after seeing 1 result)" in findings.summarize_audit_log(variant)


def test_fingerprints_change_with_values_and_settings():
    frame = make_noise_matrix()
    edited = frame.copy()
    edited.iloc[7, 3] += 1e-12
    first, second = pbo.read_returns(frame), pbo.read_returns(edited)
    assert first.sha256 != second.sha256
    assert [
        first_hash == second_hash
        for first_hash, second_hash in zip(first.candidate_sha256, second.candidate_sha256, strict=True)
    ].count(False) == 1
    hashes = [
        pbo.run(frame, **settings).settings_sha256
        for settings in ({}, {"n_blocks": 16}, {"n_blocks": 8}, {"risk_free": 0.02})
    ]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


def test_import_loads_neither_streamlit_nor_plotly():
    code = "import sys, pbo_core.cli; print({'streamlit', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_why_not_with_unknown_name_suggests_result():
    with pytest.raises(pbo.InputError, match="Did you mean 'noise'"):
        pbo.run(TEXTBOOK_MATRIX).why_not("noize")


def test_unreferenced_study_is_freed_without_garbage_collection():
    study = pbo.run(make_noise_matrix(), n_blocks=4)
    assert study.cscv.n_splits == 6
    analysis_reference = weakref.ref(study.analysis)
    del study
    assert analysis_reference() is None
