"""Save and open study files in the current format, including damaged ones."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from pbo_core.io.parsing import parquet
from pbo_core.utils.files import write_file_atomically
from tests.matrices import TEXTBOOK_MATRIX, TREND_DEMO_YAML, make_injection_matrix, make_noise_matrix, make_price_frame
from tests.storage.helpers import edit_json_member, replace_member

STUDY_FACTORIES = {
    "undated": lambda: pbo.run(TEXTBOOK_MATRIX, n_blocks=6, objective="mean", capital=100),
    "special_names": lambda: pbo.run(
        make_injection_matrix().assign(date=0.001, rf=1e-4),
        benchmark="s11",
        risk_free="rf",
        exclude=["s10"],
        notes="=1+1",
    ),
    "sweep": lambda: pbo.run(make_price_frame(), spec=TREND_DEMO_YAML, risk_free=0.02, start="2018-02-01"),
}


@pytest.mark.parametrize("max_chunk_cells", [10, parquet.MAX_CHUNK_CELLS])
@pytest.mark.parametrize("name", STUDY_FACTORIES)
def test_open_study_after_save_restores_study_and_verifies(name, max_chunk_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_CHUNK_CELLS", max_chunk_cells)
    study = STUDY_FACTORIES[name]()
    assert study.cscv.n_splits
    study = study.changed(rank_tie="max")
    path = tmp_path / "a.study"

    pbo.save_study(study, path)
    reopened = pbo.open_study(path)

    assert (reopened.spec, reopened.ledger, reopened.returns.sweep) == (study.spec, study.ledger, study.returns.sweep)
    assert len(reopened.ledger.entries) == 2
    assert reopened.to_dict() == study.to_dict()
    if study.returns.parameters is not None:
        assert reopened.returns.parameters.to_dict() == study.returns.parameters.to_dict()
    assert pbo.verify(path) == []


def test_save_study_over_existing_file_merges_audit_log_only_of_same_study(study_path):
    older_copy = pbo.open_study(study_path)
    pbo.save_study(pbo.open_study(study_path).changed(n_blocks=6), study_path)

    pbo.save_study(older_copy, study_path)
    assert len(pbo.open_study(study_path).ledger.entries) == 2

    pbo.save_study(pbo.run(make_noise_matrix(100, 5)), study_path)
    assert len(pbo.open_study(study_path).ledger.entries) == 1


@pytest.mark.skipif(os.name != "posix", reason="requires symbolic links and file modes")
def test_save_study_through_symlink_preserves_link_and_permissions(study_path, tmp_path):
    study_path.chmod(0o640)
    link_path = tmp_path / "link.study"
    link_path.symlink_to(study_path)

    pbo.save_study(pbo.open_study(study_path).changed(n_blocks=6), link_path)

    assert study_path.stat().st_mode & 0o777 == 0o640
    assert pbo.open_study(study_path).analysis.blocks.block_count == 6
    assert link_path.is_symlink()


def test_save_study_after_killed_save_removes_temp_file(study_path):
    script = (
        "import os, sys; from pbo_core.utils.files import write_file_atomically; "
        "write_file_atomically(sys.argv[1], lambda file: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, study_path], check=False).returncode == 9
    assert len(list(study_path.parent.iterdir())) == 2

    pbo.save_study(pbo.open_study(study_path), study_path)

    assert list(study_path.parent.iterdir()) == [study_path]


def test_write_file_atomically_when_interrupted_preserves_existing_file(study_path):
    def write_and_interrupt(file):
        file.write(b"partial")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_file_atomically(study_path, write_and_interrupt)

    assert list(study_path.parent.iterdir()) == [study_path]
    assert pbo.verify(study_path) == []


@pytest.mark.parametrize("member_name", ["ledger.json", "results.json", "matrix.parquet"])
def test_open_study_with_oversized_member_raises_before_reading_it(study_path, member_name):
    replace_member(study_path, member_name, lambda _: b"[" + b"{}," * 10**7 + b"{}]")

    with pytest.raises(pbo.InputError, match=f"{member_name} unpacks to over"):
        pbo.open_study(study_path)


@pytest.mark.parametrize(
    ("member_name", "field_name"),
    [
        ("data.json", "holding"),
        ("data.json", "capital"),
        ("data.json", "periods_per_year"),
        ("identity.json", "round"),
        ("identity.json", "trials"),
        ("ledger.json", "entries"),
    ],
)
def test_verify_with_invalid_field_raises_error_that_names_it(study_path, member_name, field_name):
    edit_json_member(study_path, member_name, lambda document: document.update({field_name: -5}))

    with pytest.raises(pbo.InputError, match=f"damaged.*{field_name} is -5"):
        pbo.verify(study_path)


def test_open_study_with_newer_format_raises_upgrade_error(study_path):
    replace_member(study_path, "format.json", lambda _: json.dumps({"format": 4, "version": "9.0"}))

    with pytest.raises(pbo.InputError, match=r"format 4.*Upgrade"):
        pbo.open_study(study_path)


def test_open_study_with_corrupted_bytes_raises_or_returns_same_matrix(study_path):
    data, expected_sha256 = study_path.read_bytes(), pbo.open_study(study_path).returns.sha256
    error_messages = []

    for offset in np.random.default_rng(0).integers(0, len(data), 60):
        truncated, inverted = data[:offset], data[:offset] + bytes([data[offset] ^ 255]) + data[offset + 1 :]
        for corrupted in (truncated, inverted):
            try:
                assert pbo.open_study(Upload("a.study", corrupted)).returns.sha256 == expected_sha256
            except pbo.InputError as error:
                error_messages.append(str(error))

    assert len(error_messages) > 60
    assert all("damaged" in message for message in error_messages)
