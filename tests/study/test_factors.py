import json

import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from tests.factor_data import FACTOR_NAMES, make_exposed_candidates, make_factors, write_french_files

FACTORS = make_factors()
CANDIDATES = make_exposed_candidates(FACTORS)
FAST_SETTINGS = {"n_blocks": 6, "noise_draws": 19}


def test_command_line_study_file_keeps_factors_and_verifies(tmp_path, capsys):
    CANDIDATES.to_csv(tmp_path / "trials.csv")
    flags = [argument for path in write_french_files(FACTORS, tmp_path) for argument in ("--factors", str(path))]
    flags += ["--n-blocks", "6", "--noise-draws", "19", "--json", "--save", str(tmp_path / "saved.study")]
    assert main(["run", str(tmp_path / "trials.csv"), *flags]) == 0
    document, expected = json.loads(capsys.readouterr().out)["attribution"], pbo.run(CANDIDATES, factors=FACTORS)
    assert document["betas"] == pytest.approx(expected.attribution.betas.to_dict())
    assert pbo.open_study(tmp_path / "saved.study").attribution.alpha == pytest.approx(expected.attribution.alpha)
    assert pbo.verify(tmp_path / "saved.study") == []


def test_other_factors_are_another_design():
    keys = {pbo.run(CANDIDATES, factors=FACTORS[names]).design_key for names in (["SMB"], ["HML"], ["SMB", "HML"])}
    assert len(keys) == 3


def test_round_inherits_factors_and_their_rate_unless_it_has_its_own():
    first = pbo.run(CANDIDATES, factors=["s7", FACTORS], **FAST_SETTINGS)
    candidates = make_exposed_candidates(FACTORS, seed=2)
    second = pbo.run(candidates, round_of=first)
    assert list(second.returns.factors) == ["s7", *FACTOR_NAMES]
    assert second.attribution.alpha == pytest.approx(pbo.run(candidates, factors=["s7", FACTORS]).attribution.alpha)
    longer_factors = make_factors(500)
    third = pbo.run(make_exposed_candidates(longer_factors), factors=longer_factors, round_of=second)
    pd.testing.assert_index_equal(third.returns.risk_free.index, third.returns.index)
    assert third.returns.factors.shape == (500, 4)
