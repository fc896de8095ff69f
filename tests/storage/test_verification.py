"""Verify study files that were edited after they were saved."""

import io

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.storage.helpers import edit_json_member, replace_member


def test_verify_with_one_changed_value_fails_and_names_candidate(study_path, capsys):
    def increment_one_value(data):
        frame = pd.read_parquet(io.BytesIO(data))
        frame.iloc[5, 2] = np.nextafter(frame.iloc[5, 2], 1)
        return frame.to_parquet()

    assert main(["verify", str(study_path)]) == 0

    replace_member(study_path, "matrix.parquet", increment_one_value)

    assert main(["verify", str(study_path)]) == 1
    assert "fingerprints.candidates.s02" in capsys.readouterr().out
    with pytest.raises(pbo.InputError, match="changed after it was saved"):
        pbo.open_study(study_path)


@pytest.mark.parametrize(
    ("member_name", "edit", "expected_prefix"),
    [
        ("results.json", lambda results: results["cscv"].update(pbo=0.01), "cscv.pbo"),
        ("results.json", lambda results: results.pop("verdict"), "verdict"),
        ("results.json", lambda results: results["slippage"].update(unknown=[]), "slippage.unknown"),
        ("spec.json", lambda spec: spec.update(n_blocks=6), "cscv.n_splits"),
        ("ledger.json", lambda audit_log: audit_log["entries"].clear(), "fingerprints.members.ledger"),
        ("format.json", lambda header: header.update(version="0.1.0"), "fingerprints.members.format"),
    ],
)
def test_verify_with_edited_document_names_difference(study_path, member_name, edit, expected_prefix):
    edit_json_member(study_path, member_name, edit)

    assert any(message.startswith(expected_prefix) for message in pbo.verify(study_path))
