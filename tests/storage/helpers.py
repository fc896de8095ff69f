"""Paths and assertions shared by the storage tests."""

import json
import re
import zipfile
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
PROSE_KEYS = ("notes", "text", "reason", "left_out", "why_not")
CHANGED_RESULTS = (
    r"version|slippage\.steady|forecast\.years_needed|rules\.\w+\.(forecast|low|high)"
    r"|outlook\.(?!bands\.row)"
)
"""A pattern for the dotted paths of the results that were removed or redefined after release 0.2."""
RENAMED_RESULTS = {
    ("forecast", "sharpe"): ("forecast", "adjusted"),
    ("forecast", "low"): ("forecast", "adjusted_low"),
    ("forecast", "high"): ("forecast", "adjusted_high"),
}


def read_json(path):
    return json.loads(path.read_bytes())


def replace_member(study_path, member_name, transform):
    """Replace the bytes of one member of a study file with `transform(bytes)`, leaving the fingerprints unchanged."""
    with zipfile.ZipFile(study_path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member_name] = transform(members[member_name])
    with zipfile.ZipFile(study_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def edit_json_member(study_path, member_name, edit):
    """Call `edit` to modify one JSON document of a study file in place."""

    def apply_edit(data):
        document = json.loads(data)
        edit(document)
        return json.dumps(document)

    replace_member(study_path, member_name, apply_edit)


def iterate_leaves(value, path=()):
    """Yield the path and value of each scalar and list length in a JSON value, except under `PROSE_KEYS`."""
    if isinstance(value, list):
        yield (*path, "length"), len(value)
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield path, value
        return
    for key, item in value.items():
        if key not in PROSE_KEYS:
            yield from iterate_leaves(item, (*path, key))


def assert_results_equal(study, expected):
    """Assert that `study.to_dict(decide=True)` has each of release 0.2's `expected` values, to 1e-8 relative.

    Prose, keys added since that release, and the results in `CHANGED_RESULTS` are ignored. `adjusted` is capped at the
    backtest, which shifts its range by the same amount. The gate `mean_sharpe` now measures the full CPCV paths.
    """
    forecast = expected["forecast"]
    if forecast["sharpe"] is not None and (excess := forecast["sharpe"] - forecast["backtest"]) > 0:
        forecast |= {key: forecast[key] - excess for key in ("sharpe", "low", "high")}
    for gate in expected["gates"].get("results", ()):
        if gate["name"] == "mean_sharpe":
            gate["value"] = expected["cpcv"]["paths"]["sharpe"]["mean"]
    expected_leaves = {
        RENAMED_RESULTS.get(path, path): pytest.approx(value, rel=1e-8, abs=1e-12)
        if isinstance(value, float)
        else value
        for path, value in iterate_leaves(expected)
        if not re.match(CHANGED_RESULTS, ".".join(map(str, path)))
    }
    actual_leaves = dict(iterate_leaves(study.to_dict(decide=True)))
    assert {path: actual_leaves.get(path, "missing") for path in expected_leaves} == expected_leaves
