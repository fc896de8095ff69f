import inspect
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import plotly.graph_objects as go
import pytest

import pbo_core as pbo
from pbo_core.reporting import charts
from tests.market_data import make_market_frame
from tests.matrices import make_noise_matrix
from tests.reporting.helpers import run_complete_study, run_nested_study

REFERENCE_PATH = Path(__file__).resolve().parents[1] / "docs/reference.md"


def find_public_functions(module):
    """Return the public functions that `module` defines, by name."""
    return {
        name: function
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


def test_every_chart_has_documented_plot_function(monkeypatch):
    study, called_builders, all_builders = run_complete_study(), set(), set()

    def record_calls(builder):
        return lambda *arguments: called_builders.add(builder) or builder(*arguments)

    for module_info in iter_modules(charts.__path__):
        module = import_module(f"{charts.__name__}.{module_info.name}")
        for name, function in find_public_functions(module).items():
            if function.__annotations__.get("return") is pbo.plot.Chart:
                all_builders.add(function)
                monkeypatch.setattr(module, name, record_calls(function))
    arguments_by_name = {
        "candidate": (study, study.pick.name),
        "forecast_by_trials": (pbo.run(study.pick.returns),),
        "market_heatmap": (pbo.run(make_market_frame(), market_parameter="asset"),),
        "profile": (study, "a"),
        "parameter_map": (study, "a", "b"),
        "nested_curves": (run_nested_study(),),
        "parameter_agreement": (run_nested_study(),),
        "compared_walks": (pbo.compare(study, study),),
    }
    for name, function in find_public_functions(pbo.plot).items():
        figure = function(*arguments_by_name.get(name, (study,)))
        assert isinstance(figure, go.Figure)
        assert "<img" not in str(figure.to_dict())
        assert f"`{name}`" in REFERENCE_PATH.read_text("utf-8")
    assert called_builders == all_builders != set()


def test_logit_bars_below_zero_sum_to_pbo():
    study = run_complete_study()
    bars = pbo.plot.logits(study).data[0]
    assert bars.y[bars.x < 0].sum() == pytest.approx(study.cscv.pbo)


@pytest.mark.parametrize(
    ("function_name", "keywords", "message"),
    [
        ("costs", {}, "turnover"),
        ("nested_curves", {}, "no nested searches"),
        ("refit_paths", {}, "not refit models"),
        ("split_equity", {"split": 0}, "`split` is 0; .* from 1 to 6"),
        ("profile", {"parameter": "a"}, "'a': .* no parameter"),
        ("forward_check", {}, "no live results"),
    ],
)
def test_unavailable_chart_raises_input_error_with_reason(function_name, keywords, message):
    with pytest.raises(pbo.InputError, match=message):
        getattr(pbo.plot, function_name)(pbo.run(make_noise_matrix(100, 3), n_blocks=4), **keywords)
