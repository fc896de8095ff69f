import json

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.config.settings import ReadOptions
from pbo_core.reporting.tables import study_comparison
from pbo_core.reporting.text import findings
from pbo_core.study.data_source import DataSource
from tests import naive
from tests.matrices import TEXTBOOK_MATRIX, make_matrix_with_edge, make_noise_matrix, make_price_frame

FIRST_ROUND = make_noise_matrix(400, 10)
NEW_CANDIDATES = make_noise_matrix(500, 6, seed=1).add_prefix("new ")


@pytest.mark.parametrize(
    ("second", "trials"),
    [
        (FIRST_ROUND, 10),
        (FIRST_ROUND.add_prefix("renamed "), 10),
        (make_noise_matrix(500, 10), 10),
        (FIRST_ROUND.iloc[:, :4].join(NEW_CANDIDATES), 16),
        (make_noise_matrix(400, 10, seed=2), 20),
    ],
    ids=["the same", "renamed", "a longer history", "some dropped and some added", "the same names"],
)
def test_next_round_counts_distinct_candidates(second, trials):
    study = pbo.run(second, round_of=pbo.run(FIRST_ROUND))
    assert (study.analysis.n_trials, study.sharpe.n_trials, study.to_dict()["significance"]["n_trials"]) == (
        trials,
    ) * 3
    assert study.forecast.upper_limit == (trials > second.shape[1])


def test_next_round_counts_all_rounds_and_declared_trials():
    first = pbo.run(FIRST_ROUND, n_trials=100)
    second = pbo.run(NEW_CANDIDATES.iloc[:400], round_of=first)
    assert (second.analysis.n_trials, pbo.run(FIRST_ROUND, round_of=second).analysis.n_trials) == (106, 106)
    undeclared = pbo.run(FIRST_ROUND)
    branches = [pbo.run(NEW_CANDIDATES.iloc[:, columns], round_of=undeclared) for columns in (slice(3), slice(3, 6))]
    assert [(branch.analysis.n_trials, branch.metadata.round_number) for branch in branches] == [(13, 2), (16, 3)]
    assert "stated as 5, but the study has seen 16" in findings.collect_warnings(branches[1].changed(n_trials=5))[0]


def test_candidate_absent_from_one_round_counts_once():
    second = pbo.run(NEW_CANDIDATES, round_of=pbo.run(FIRST_ROUND))
    assert pbo.run(make_noise_matrix(500, 10).iloc[30:], round_of=second).analysis.n_trials == 16


def test_many_excluded_candidates_count_as_trials():
    frame = make_noise_matrix(1000, 60, seed=2)
    study = pbo.run(frame, exclude=list(frame.mean().nsmallest(56).index), n_blocks=8)
    assert (study.analysis.n_trials, study.verdict.profit, study.forecast.upper_limit) == (60, "unproven", True)
    assert pbo.run(frame, exclude=["s00", "s01"]).analysis.n_trials == 58


@pytest.mark.parametrize("scale", [1, 100], ids=["fractions", "percent again"])
def test_next_round_inherits_kind_and_frequency_only_when_needed(scale):
    first = pbo.run(FIRST_ROUND * 100, kind="percent", periods_per_year=260)
    second = pbo.run(NEW_CANDIDATES * scale, round_of=first).returns
    assert (second.values == pytest.approx(NEW_CANDIDATES.to_numpy()), second.periods_per_year) == (True, 260)
    assert pbo.run(NEW_CANDIDATES.resample("W").sum(), round_of=first).returns.periods_per_year == 52


def test_changed_values_under_same_name_give_warning():
    edited = FIRST_ROUND.copy()
    edited.iloc[3, 4] += 0.001
    assert (
        "1 candidate under the same name: s04"
        in findings.collect_warnings(pbo.run(edited, round_of=pbo.run(FIRST_ROUND)))[-1]
    )


@pytest.mark.parametrize(
    "benchmark", ["s00", make_price_frame().iloc[:, 0].rename("s00")], ids=["a column", "a series"]
)
def test_next_round_without_benchmark_column_inherits_benchmark(benchmark):
    first = pbo.run(FIRST_ROUND, benchmark=benchmark, start="2018-02-01", end="2019-06-28")
    second = pbo.run(NEW_CANDIDATES, round_of=first)
    assert second.returns.benchmark.to_numpy() == pytest.approx(first.returns.benchmark.to_numpy())
    assert (second.analysis.basis.name, second.analysis.basis.benchmark_name) == ("alpha", "s00")


def test_failed_round_leaves_audit_log_unchanged():
    first = pbo.run(FIRST_ROUND)
    with pytest.raises(pbo.InputError, match="do not fit"):
        pbo.run(make_noise_matrix(10, 3, seed=4), round_of=first, n_blocks=20)
    assert (first.ledger.round_count, first.ledger.trial_fingerprints) == (1, ())


def test_compare_uses_common_dates_and_paired_interval():
    first, second = pbo.run(make_noise_matrix(800, seed=3)), pbo.run(make_matrix_with_edge(row_count=1000).iloc[100:])
    comparison = pbo.compare(first, second)
    first_path, second_path = (
        study.walk_forward.path.loc[comparison.curves.index].to_numpy() for study in (first, second)
    )
    difference = comparison.difference
    assert (difference.rows, comparison.curves.index[-1]) == (430, first.returns.index[-1])
    assert difference.sharpe == pytest.approx(
        naive.compute_score(second_path.tolist(), "sharpe") - naive.compute_score(first_path.tolist(), "sharpe")
    )
    assert difference.high - difference.sharpe == pytest.approx(1.645 * np.sqrt(2 * 252 / 430), rel=0.2)
    assert (
        f"The difference is {difference.sharpe:.2f} (90%: {difference.low:.2f} to {difference.high:.2f})"
        in study_comparison.describe_comparison(comparison)
    )
    assert "s00 and 19 more (second) did better" in study_comparison.describe_comparison(comparison)
    assert comparison.table.loc["pbo"].tolist() == [first.cscv.pbo, second.cscv.pbo]
    assert "not significantly different" in study_comparison.describe_comparison(
        pbo.compare(first, first.changed(n_blocks=8))
    )


@pytest.mark.parametrize(
    ("other", "expected_message"),
    [
        (1e4 * FIRST_ROUND, "profit in money"),
        (FIRST_ROUND.set_axis(FIRST_ROUND.index.shift(900)), "share 0 days"),
        (FIRST_ROUND.resample("W").sum(), "different lengths"),
        (FIRST_ROUND.to_numpy(), "different lengths"),
        (TEXTBOOK_MATRIX, "profit in money"),
    ],
    ids=range(5),
)
def test_compare_incompatible_curves_gives_reason(other, expected_message):
    comparison = pbo.compare(pbo.run(FIRST_ROUND), pbo.run(other))
    assert (comparison.difference, expected_message in study_comparison.describe_comparison(comparison)) == (None, True)
    assert len(json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["studies"]) == 2


def test_cli_creates_and_compares_rounds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FIRST_ROUND.to_csv("first.csv")
    NEW_CANDIDATES.to_csv("second.csv")
    for line in ("first.csv --n-blocks 8 --save a.study", "second.csv --round-of a.study --save b.study"):
        assert main(["run", *line.split()]) == 0
    assert "2 validation settings were tried over 2 rounds" in capsys.readouterr().out
    assert (main(["verify", "b.study"]), main(["compare", "a.study", "b.study"])) == (0, 0)
    output, second = " ".join(capsys.readouterr().out.split()), pbo.open_study("b.study")
    assert "Candidates 10 of 10 trials 6 of 16 trials" in output
    assert f"Expect at most {second.forecast.sharpe:.2f}".replace("-", "−") in output
    main(["compare", "a.study", "b.study", "--json"])
    assert json.loads(capsys.readouterr().out) == pbo.compare("a.study", second).to_dict()


@pytest.mark.parametrize("inherited_round_count", [0, 1])
def test_own_series_of_round_do_not_inherit_kinds_of_replaced_series(inherited_round_count):
    benchmark, rates = NEW_CANDIDATES.iloc[:400, 0], 1e-4 + NEW_CANDIDATES.iloc[:400, 1].rename("cash") / 1e4
    kinds = {"benchmark_kind": "percent", "risk_free_kind": "annual_percent"}
    previous = pbo.run(FIRST_ROUND, benchmark=100 * benchmark, risk_free=4 + rates, **kinds)
    for _ in range(inherited_round_count):
        previous = pbo.run(FIRST_ROUND, round_of=previous)
    prices, deposits = 100 * (1 + benchmark).cumprod(), 100 * (1 + rates).cumprod()
    returns = pbo.run(FIRST_ROUND[1:], round_of=previous, benchmark=prices, risk_free=deposits).returns
    np.testing.assert_allclose(returns.benchmark, benchmark[1:], atol=1e-12)
    np.testing.assert_allclose(returns.risk_free, rates[1:], atol=1e-12)


def test_replacing_series_resets_its_kind_unless_stated():
    source = DataSource(FIRST_ROUND, ReadOptions(risk_free="s00", risk_free_kind="annual_percent"))
    assert source.with_read_options(exclude=("s02",)).options.risk_free_kind == "annual_percent"
    assert source.with_read_options(risk_free="s01").options.risk_free_kind is None
    assert source.with_read_options(risk_free="s01", risk_free_kind="price").options.risk_free_kind == "price"
