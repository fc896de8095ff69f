import re

import numpy as np
import pytest

import pbo_core as pbo
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.terminal import format_study_summary
from tests.matrices import make_noise_matrix


@pytest.fixture(scope="module")
def study():
    values = np.random.default_rng(0).random((12, 2))
    names = [f"a={a}, b={b}, kind={'xy'[index % 2]}" for index, (a, b) in enumerate(values)]
    return pbo.run(make_noise_matrix(200, 12).set_axis(names, axis=1), n_blocks=4, noise_draws=19)


def test_parameter_scores_plots_every_candidate_and_marks_the_pick(study):
    points, pick = pbo.plot.parameter_scores(study, "b").data
    table = study.candidates.sort_values("score")
    assert (list(points.x), list(points.y)) == (table["b"].tolist(), table["score"].tolist())
    assert (pick.x[0], pick.y[0]) == tuple(table[["b", "score"]].iloc[-1])


def test_float_parameters_are_labeled_in_report_and_summary_but_not_in_json(study):
    column, report = study.pick.column_index, render_report(study)
    a, b, kind = study.returns.parameters.iloc[column]
    label = f"Trial {column + 1} (a={a:.3g}, b={b:.3g}, kind={kind})"
    assert f"Strategy under review:</strong> {label}." in report
    assert "Sharpe against each parameter" in report
    assert f"Strategy under review: {label}." in format_study_summary(study, decide=True)
    for text in (report.partition("<script>")[0], format_study_summary(study, decide=True), study.pick._repr_html_()):
        assert re.findall(r"a=0\.\d{8}", text) == []
    assert study.to_dict()["best"]["candidate"] == study.returns.names[column]
