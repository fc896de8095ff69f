import pytest

import pbo_core as pbo
from pbo_core.study.spec import Spec, parse_spec
from tests.matrices import TREND_DEMO_YAML, make_noise_matrix, make_price_frame


def test_spec_round_trips_through_yaml():
    spec = Spec().with_changes(
        n_blocks=8,
        anchored=True,
        sensitivity_blocks=[4, 6],
        exclude=["no", "1.10"],
        start="2020-01-31",
        risk_free=0.02,
        method="cscv",
        code_version="1.10",
        notes="two\nlines: é",
        require={"pbo": {"max": 0.4}},
    )
    assert parse_spec(spec.to_yaml()) == spec


def test_to_yaml_includes_strategy():
    first = parse_spec(TREND_DEMO_YAML)
    reparsed = parse_spec(first.to_yaml(TREND_DEMO_YAML))
    assert (reparsed.strategy.combination_count, reparsed.to_keywords()) == (6, first.to_keywords())


def test_to_yaml_preserves_strategy_literals():
    text = (
        TREND_DEMO_YAML.replace("[8, 12, 20]", "[010, 020]").replace("quick", "on").replace("trend_demo", "2024-13-01")
    )
    assert (
        pbo.sweep(parse_spec(text).to_yaml(text), make_price_frame()).names == pbo.sweep(text, make_price_frame()).names
    )


def test_keyword_gate_is_added_to_spec_gates():
    study = pbo.run(
        make_noise_matrix(), spec="validation:\n  require: {deflated_sharpe: {min: 0.95}}", require={"pbo": {"max": 1}}
    )
    assert [gate.passed for gate in study.gates] == [False, True]


def test_keywords_override_spec():
    study = pbo.run(make_noise_matrix(), spec="validation:\n  n_blocks: 8\n  objective: mean\n", n_blocks=4)
    assert (study.analysis.blocks.block_count, study.settings.objective) == (4, "mean")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("validation:\n  seed: 1\n  n_bloks: 8\n", "Line 3.*Did you mean 'n_blocks'"),
        ("validaton:\n  seed: 1\n", "Line 1.*'validation'"),
        ("validation:\n  seed: 1\n  n_blocks: 7\n", "Line 3.*multiple of 2"),
        ("validation:\n  require:\n    pb0: {max: 0.4}\n", "Line 3.*Unknown gate.*'pbo'"),
        ("validation:\n  require:\n    pbo: {maxx: 0.4}\n", "Line 3.*'max'"),
        ("validation:\n  require:\n    pbo: {max: 40}\n", "Line 3.*Write 40% as 0.4"),
        ("validation:\n  require:\n    pbo: 0.4\n", "Line 3.*needs a limit"),
        ("validation:\n  require:\n    pbo: {max: }\n", "Line 3.*min or a max"),
        ("validation:\n  require:\n    mean_sharpe: {min: .nan}\n", "Line 3"),
        ("validation:\n  seed: 1\n  seed: 2\n", "Line 3.*twice"),
        ("validation:\n  kind: pnl\n", "Line 2.*belongs under 'data'"),
        ("validation: [\n", "not valid YAML"),
        ("validation: &a\n  again: *a\n", "nested too deeply"),
    ],
)
def test_invalid_spec_error_names_line(text, expected_message):
    with pytest.raises(pbo.InputError, match=expected_message):
        parse_spec(text)
