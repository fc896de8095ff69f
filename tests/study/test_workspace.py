"""What a round or a correction carries over, and what a sealed holdout must not affect."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.io import Upload
from pbo_core.reporting.text import findings
from pbo_core.study.data_source import DataSource
from pbo_core.study.spec import Spec
from pbo_core.study.workspace import Workspace
from tests.matrices import make_price_frame
from tests.monitoring.helpers import FAST_SETTINGS, FULL_MATRIX, HISTORY, HISTORY_END, make_frozen_study

SAMPLE_DIRECTORY = Path(__file__).resolve().parents[2] / "sample_data"
INDEX = FULL_MATRIX["s00"].rename("index") / 2


def test_round_with_later_dates_omits_inherited_benchmark_with_a_warning():
    first = make_frozen_study(benchmark=INDEX[:1000])
    second = pbo.run(FULL_MATRIX, round_of=first)
    assert (second.returns.row_count, second.returns.benchmark, second.spec.read_options.benchmark) == (
        1400,
        None,
        None,
    )
    assert any("Round 2 began without a benchmark" in warning for warning in findings.collect_warnings(second))
    assert "Round 2 began without a benchmark" in second.to_dict()["data"]["notes"][-1]
    assert len(pbo.run(FULL_MATRIX, round_of=first, benchmark=INDEX).returns.benchmark) == 1400
    assert (len(first.returns.benchmark), second.frozen) == (1000, None)
    with pytest.raises(pbo.InputError, match="has no result"):
        pbo.run(FULL_MATRIX, round_of=first, benchmark=INDEX[:1000])


def test_round_of_another_strategy_takes_its_name_and_drops_the_old_gates():
    prices = Upload("acme.csv", make_price_frame().to_csv().encode())
    trend, breakout = ((SAMPLE_DIRECTORY / f"{name}.yaml").read_text() for name in ("trend", "breakout"))
    old_spec = trend.partition("\nvalidation")[0] + "\nvalidation:\n  require:\n    worst_split_drawdown: {max: 0.1}\n"
    first, alone = pbo.run(prices, old_spec, require={"prob_loss": {"max": 0.3}}), pbo.run(prices, breakout)
    second = pbo.run(prices, breakout, round_of=first)
    assert (second.name, second.spec.declarations.title) == (f"{alone.name}, round 2", alone.spec.declarations.title)
    assert second.spec.require.keys() == {"prob_loss", *alone.spec.require}
    assert pbo.run(prices, breakout, round_of=first.changed(name="Mine")).name == "Mine, round 3"


@pytest.mark.parametrize(("options", "design_count"), [({"benchmark": "s00"}, 1), ({"exclude": "s00"}, 2)])
def test_naming_benchmark_after_declared_upload_is_the_same_design(options, design_count):
    workspace = Workspace.from_source(DataSource(HISTORY), Spec().with_changes(n_blocks=8), None, {"n_blocks": 8})
    assert workspace.study.cscv
    workspace.reload_source(workspace.source.with_read_options(**options))
    study = workspace.study
    assert findings.summarize_audit_log(study).startswith(f"{design_count} validation setting")
    assert (study.ledger.declared_key == study.design_key) == (design_count == 1)
    workspace.reload_source(workspace.source.with_read_options(benchmark="s01"))
    assert f"{design_count + 1} validation settings were tried" in findings.summarize_audit_log(workspace.study)


def test_round_inherits_end_given_to_read_returns(tmp_path):
    first = pbo.run(pbo.read_returns(FULL_MATRIX, end=HISTORY_END), **FAST_SETTINGS)
    pbo.save_study(first, tmp_path / "a.study")
    assert [pbo.run(FULL_MATRIX, round_of=parent).returns.row_count for parent in (first, tmp_path / "a.study")] == [
        1000
    ] * 2


def test_no_public_attribute_loads_the_holdout():
    study = make_frozen_study(FULL_MATRIX, end=HISTORY_END)
    for owner in (study, study.monitor):
        assert [
            name for name in dir(owner) if not name.startswith("_") and ("loader" in name or "sealed" in name)
        ] == []


def test_sealed_trades_affect_no_note_or_result():
    days, generator = pd.bdate_range("2022-01-03", periods=200), np.random.default_rng(0)
    runs = [
        pd.DataFrame({"Entry time": days[:-2], "Exit time": days[2:], "Profit": generator.normal(5, 100, 198).round(2)})
        for _ in range(3)
    ]

    def run_study(is_altered):
        uploads = []
        for number, trades in enumerate(run.copy() for run in runs):
            if is_altered:
                trades = trades.drop(range(170, 180))
                trades.loc[197, ["Entry time", "Profit"]] = days[160], 9000.0
            trades["Cumulative profit"] = (
                (trades["Profit"] + (900 if is_altered else 500) * (trades.index == 190)).cumsum().round(2)
            )
            uploads.append(Upload(f"run{number}.csv", trades.to_csv(index=False).encode()))
        return pbo.run(uploads, end=days[150].date(), **FAST_SETTINGS)

    assert run_study(True).to_dict() == run_study(False).to_dict()
