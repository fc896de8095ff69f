"""No output outside the dashboard presents leaked test results as valid."""

import inspect

import pytest

import pbo_core as pbo
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.terminal import format_study_comparison, format_study_summary
from pbo_core.study.gates import GATES
from tests.reporting.helpers import run_complete_study
from tests.reporting.leak_scan import FAVORABLE_COLOR, find_validity_claims

TEST_RESULT_PLOTS = (
    *("logits", "degradation", "split_ranks", "winners", "split_curves", "full_paths", "distribution"),
    *("walk_forward", "costs", "out_of_sample", "by_period", "noise_range", "deflation", "refit_curves", "refit_paths"),
)


def render_outputs(study):
    """Return the text of the report, the summary, a comparison, each notebook table and each chart, by name."""
    results = {name: getattr(study, name, None) for name in dir(study) if not name.startswith("_")}
    plots = {
        name: function
        for name, function in inspect.getmembers(pbo.plot, inspect.isfunction)
        if function.__module__ == "pbo_core.plot" and not name.startswith("_")
    }
    skipped_names = (
        "nested_curves",
        "forecast_by_trials",
        "parameter_agreement",
        "candidate",
        "profile",
        "parameter_map",
        "compared_walks",
        "forward_check",
        "market_heatmap",
    )
    return {
        "report": render_report_body(study),
        "summary": format_study_summary(study, sensitivity=True, decide=True),
        "comparison": format_study_comparison(pbo.compare(study, study)),
        "notebook": " ".join(
            result._repr_html_()
            for result in (study, *results.values())
            if type(result).__module__.startswith("pbo_core") and hasattr(result, "_repr_html_")
        ),
        **{name: function(study).to_json() for name, function in plots.items() if name not in skipped_names},
    }


def render_report_body(study):
    """Return the report up to Plotly's source. It includes each chart's JSON."""
    return render_report(study).partition("<script>")[0]


def run_variant(**settings):
    gates = {name: gate.default_limit for name, gate in GATES.items()}
    returns = run_complete_study().returns
    return pbo.run(returns, n_blocks=4, noise_draws=19, sensitivity_blocks=4, require=gates, **settings)


@pytest.fixture(scope="module")
def adaptive_outputs():
    return render_outputs(run_variant(search="adaptive"))


def test_adaptive_search_outputs_make_no_validity_claim(adaptive_outputs):
    claims = {name: find_validity_claims(text) for name, text in adaptive_outputs.items()}
    assert {name: phrases for name, phrases in claims.items() if phrases} == {}


def test_adaptive_search_charts_use_no_favorable_color(adaptive_outputs):
    assert [name for name in TEST_RESULT_PLOTS if FAVORABLE_COLOR.search(adaptive_outputs[name])] == []


@pytest.mark.parametrize("name", ["report", "summary", "notebook"])
def test_adaptive_search_outputs_state_the_remedy(adaptive_outputs, name):
    assert "a holdout that the optimizer never saw" in " ".join(adaptive_outputs[name].split())


def test_fixed_search_outputs_keep_out_of_sample_terms_and_colors():
    outputs = render_outputs(run_variant(search="fixed"))
    assert all(find_validity_claims(outputs[name]) for name in ("report", "summary", "logits", "out_of_sample"))
    assert [name for name in TEST_RESULT_PLOTS if not FAVORABLE_COLOR.search(outputs[name])] == []
    assert [name for name, text in outputs.items() if "leaked" in text] == []


def test_fitted_columns_report_makes_no_validity_claim():
    assert find_validity_claims(render_report_body(run_variant(columns_are="fitted"))) == []
