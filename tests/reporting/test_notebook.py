import pytest
from lxml import html

import pbo_core as pbo
from pbo_core.reporting import notebook
from tests.reporting.helpers import run_complete_study


def parse_html_repr(result):
    """Return the second cell of each table row by its first cell, and assert that no name became an element."""
    document = html.fromstring(result._repr_html_())
    assert not document.findall(".//img")
    return {row[0].text: row[1].text for row in document.findall(".//tbody/tr")}


def test_every_result_type_renders_as_small_table():
    study = run_complete_study()
    results = [
        study,
        study.returns,
        study.analysis.hindsight_selection,
        study.cscv,
        study.cpcv,
        study.refit,
        study.walk_forward,
        study.verdict,
        study.forecast,
        study.stability,
        pbo.run(study.returns.frame, factors=study.returns.names[0]).attribution,
        study.search,
        pbo.run(study.returns, search="adaptive").posterior,
        study.frozen,
        study.pick,
        study.noise,
        study.sharpe,
        study.superiority,
        study.haircuts,
        study.fall,
        study.dominance,
        study.costs,
        study.fan,
        study.analysis.one_year_outlook,
        study.monitor.stored_live_check,
        study.gates[0],
        pbo.compare(study, study),
    ]
    for result_type in notebook.TABLE_BUILDERS:
        assert any(isinstance(result, result_type) for result in results)
    for result in results:
        assert 0 < len(parse_html_repr(result)) <= 12
        assert " at 0x" not in repr(result)


def test_result_tables_match_independent_calculation():
    study = run_complete_study()
    sharpes = study.returns.frame.mean() / study.returns.frame.std() * 252**0.5
    assert parse_html_repr(study.analysis.hindsight_selection)["candidate"] == sharpes.idxmax()
    assert f"sharpe {sharpes.max():.2f}" in repr(study.analysis.hindsight_selection)
    assert parse_html_repr(study.pick) == {sharpes.idxmax(): "100%"}
    assert float(parse_html_repr(study.forecast)["backtest"]) == pytest.approx(sharpes.max(), abs=0.005)
    for pbo_text in (parse_html_repr(study.cscv)["pbo"], next(iter(parse_html_repr(study).values()))):
        assert float(pbo_text[:-1]) == pytest.approx(100 * (study.cscv.logit < 0).mean(), abs=0.05)
