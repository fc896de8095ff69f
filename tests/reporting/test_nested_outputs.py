"""A nested study's own results are shown as out-of-sample, and those of its matrix as leaked."""

import numpy as np
import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.reporting.charts.nested import _ParameterRow, plot_nested_curves, plot_parameter_agreement
from pbo_core.reporting.report import render_report
from pbo_core.reporting.tables.result_tables import build_gates_table, build_windows_table
from pbo_core.reporting.text.formatting import format_number, format_percent, format_rank
from pbo_core.reporting.text.key_metrics import build_key_metrics
from pbo_core.reporting.text.split_terms import SplitTerms
from pbo_core.reporting.text.terminal import format_study_comparison, format_study_summary
from pbo_core.reporting.text.verdict_messages import build_headline_metrics, build_verdict_messages
from tests.reporting.helpers import run_nested_study
from tests.reporting.leak_scan import FAVORABLE_COLOR, find_validity_claims


@pytest.fixture
def study():
    return run_nested_study()


def test_curves_chart_ends_at_each_designs_final_equity(study):
    chart, matrix_cpcv = plot_nested_curves(study), pbo.cpcv(study.returns.frame, n_groups=4)
    for axis, cpcv in (("x", study.cpcv), ("x2", matrix_cpcv)):
        y = np.concatenate([trace["y"] for trace in chart.traces if trace["xaxis"] == axis])
        assert sorted(y[np.roll(np.isnan(y), -1)]) == pytest.approx(sorted(cpcv.curves.ffill().iloc[-1]))
    nested_sharpe, matrix_sharpe = (format_number(cpcv.splits["sharpe"].mean()) for cpcv in (study.cpcv, matrix_cpcv))
    assert nested_sharpe != matrix_sharpe
    assert f"is {nested_sharpe} in the nested searches, and {matrix_sharpe} from the leaked matrix" in chart.title
    assert {trace["xaxis"] for trace in chart.traces if FAVORABLE_COLOR.search(trace["line"]["color"])} == {"x"}


@pytest.mark.parametrize(
    ("selected", "tried", "expected_positions", "expected_fraction"),
    [
        ([10, 20, 35, 90, 50], [0, 100], [0.1, 0.2, 0.35, 0.9, 0.5], 0.75),
        ([1, 1, 10, 1000, 100], [1, 10_000], [0, 0, 0.25, 0.75, 0.5], 0.75),
        (["a", "b", "a", None, "e"], ["c", "d"], [0, 0.25, 0, np.nan, 1], 0.5),
        ([np.nan, np.nan, np.nan, 5, 5], [5, np.nan], [np.nan, np.nan, np.nan, 0, 0], 0.25),
    ],
    ids=["linear", "log", "categories", "conditional"],
)
def test_parameter_row_positions_and_agreement(selected, tried, expected_positions, expected_fraction):
    row = _ParameterRow.from_values("a", pd.Series(selected), pd.Series(tried))
    assert row.positions == pytest.approx(expected_positions, nan_ok=True)
    assert row.agreeing_fraction == expected_fraction


def test_agreement_chart_shows_each_winner_and_the_pick(study):
    chart, pick = plot_parameter_agreement(study), study.returns.parameters.loc[study.pick.name]
    labels = chart.layout["yaxis"]["ticktext"]
    assert (labels[0][:5], labels[0][-4:]) == ("bonus", "100%")
    agreed_count = sum(int(label.rpartition(" ")[2][:-1]) >= 75 for label in labels)
    assert chart.title == f"The splits agree on {agreed_count} of 3 parameters"
    row = [label.split()[0] for label in labels].index("column")
    assert chart.traces[0]["text"][6 * row : 6 * row + 6] == list(map(str, study.cpcv.winner_parameters["column"]))
    assert chart.traces[1]["text"][row] == str(pick["column"])


def test_verdict_figures_are_the_nested_ones(study):
    assert study.cscv.pbo != study.cpcv.pbo == study.ledger.entries[0].pbo
    headline, metrics = build_headline_metrics(study)[0], {metric.name: metric for metric in build_key_metrics(study)}
    assert (headline.name, headline.value) == ("Nested PBO", format_percent(study.cpcv.pbo))
    assert [name for name in metrics if "leaked" in name.lower()] == ["Leaked Sharpe"]
    mean_sharpe = format_number(study.cpcv.splits["sharpe"].mean())
    matrix_sharpe = format_number(pbo.cpcv(study.returns.frame, n_groups=4).splits["sharpe"].mean())
    assert (metrics["Leaked Sharpe"].value, metrics["Leaked Sharpe"].caption) == (
        matrix_sharpe,
        f"nested: {mean_sharpe}",
    )
    assert study.name == "Nested search with RandomSampler"
    assert f"winners have a mean Sharpe of {mean_sharpe} (90%" in build_verdict_messages(study)[1].text
    assert "Mean out-of-sample Sharpe (full CPCV paths)" in [row[0] for row in build_gates_table(study).rows]


def test_windows_table_shows_each_searchs_own_parameters_and_rank(study):
    walk = study.walk_forward
    row = build_windows_table(walk, SplitTerms.for_curves(study)).rows[0]
    assert f"column={walk.winner_parameters['column'][1]}," in row[2]
    assert row[5] == format_rank(walk.rank[0], len(study.returns.nested.reference_columns) + 1)


def test_charts_and_notebook_separate_nested_from_matrix_results(study):
    for name in ("split_curves", "full_paths", "distribution", "walk_forward", "out_of_sample", "by_period"):
        assert "leaked" not in getattr(pbo.plot, name)(study).to_json(), name
    for name in ("logits", "degradation", "noise_range", "winners", "deflation"):
        text = getattr(pbo.plot, name)(study).to_json()
        assert (name, find_validity_claims(text), FAVORABLE_COLOR.search(text)) == (name, [], None)
    assert pbo.plot.logits(study).layout.title.text.startswith("Matrix PBO")
    assert "too optimistic" in study.cscv._repr_html_()
    assert "too optimistic" not in study.cpcv._repr_html_() + study.walk_forward._repr_html_()


def test_report_summary_and_notebook_describe_the_searches_without_the_remedy(study):
    report = render_report(study).partition("<script>")[0]
    for text in (report, " ".join(format_study_summary(study, True, True).split()), study._repr_html_()):
        assert "RandomSampler ran 12 trials on the whole history, and again on the training data of each of 6" in text
        assert "A valid test needs" not in text
    assert plot_nested_curves(study).title in report
    assert "The splits agree on" in report
    assert "<img src=x" not in report
    assert "pbo run" not in report
    assert "proves nothing" not in format_study_comparison(pbo.compare(study, study))
