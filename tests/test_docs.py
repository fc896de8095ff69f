import re
import shlex
import shutil
from pathlib import Path

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.reporting.text.formatting import format_number, format_p_value, format_percent
from pbo_core.study.gates import GATES
from pbo_core.study.spec import SPEC_MODELS

ROOT = Path(__file__).resolve().parents[1]
DOC_PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    code_blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert code_blocks
    return code_blocks


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/reference.md", "docs/decide.md", "docs/refit.md", "docs/one-backtest.md", "docs/optimize.md"],
)
def test_python_examples_run_and_write_report(page):
    exec("\n".join(extract_code_blocks(page, "python")), {})
    assert "PBO" in Path("report.html").read_text("utf-8")


def iterate_tutorial_values(study):
    """Yield each value that the tutorial prints in bold, in order of appearance."""
    forecast, noise, outlook, curves = study.forecast, study.noise, study.outlook(), study.cpcv.curves
    yield from (format_percent(study.returns.frame.std().median() * 252**0.5, 0), format_number(forecast.backtest))
    yield from (f"{study.cscv.n_splits:,}", format_percent(study.cscv.pbo))
    yield from (str((curves.ffill().iloc[-1] < 1).sum()), str(curves.shape[1]))
    yield from (format_percent(noise.low, 0), format_percent(noise.high, 0), format_p_value(noise.p_value))
    yield from (study.verdict.selection, format_p_value(study.pick_p_value), study.verdict.profit)
    yield format_percent(study.sharpe.deflated, 0)
    larger_search = study.changed(n_trials=5000)
    yield from (format_p_value(larger_search.pick_p_value), larger_search.verdict.profit)
    yield from map(format_number, (forecast.adjusted, forecast.shrunk, forecast.sharpe, forecast.low, forecast.high))
    window_winners = study.walk_forward.splits["winner"].tolist()
    yield format_number(study.walk_forward.metrics["sharpe"])
    yield from (str(window_winners.count("variant_17")), str(len(window_winners)))
    last_band = outlook.bands.iloc[-1]
    yield from map(format_percent, last_band[["median", "low", "high"]])
    yield from (format_percent(outlook.chance_of_loss, 0), format_percent(outlook.drawdown))
    yield format_percent(study.candidates.loc["variant_17", "max_drawdown"])
    yield from (format_percent(last_band["stop"]), format_number(outlook.years_needed, 0))
    for sample in map(pbo.run, ("sample_data/noise.csv", "sample_data/optimizer_noise.csv")):
        yield from (format_number(sample.forecast.backtest), format_percent(sample.cscv.pbo))
        yield from (format_p_value(sample.pick_p_value), sample.verdict.selection, sample.verdict.profit)
        yield format_number(sample.forecast.sharpe)


def test_tutorial_bold_values_equal_results_of_its_example():
    namespace = {}
    exec(*extract_code_blocks("docs/tutorial.md", "python"), namespace)
    study = namespace["study"]
    assert (study.pick.weights.index.tolist(), study.passed) == (["variant_17"], True)
    bold_values = re.findall(r"\*\*(.+?)\*\*", (ROOT / "docs/tutorial.md").read_text("utf-8"))
    assert bold_values == list(iterate_tutorial_values(study))


@pytest.mark.parametrize("page", ["docs/reference.md", "docs/decide.md"])
def test_shell_examples_exit_0(page):
    for line in extract_code_blocks(page, "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0


def test_yaml_examples_define_gates_and_sweep():
    (validation_spec,) = extract_code_blocks("docs/spec.md", "yaml")
    (strategy_spec,) = extract_code_blocks("docs/strategies.md", "yaml")
    assert len(pbo.run("sample_data/noise.csv", spec=validation_spec).gates) == 2
    assert pbo.sweep(strategy_spec, "sample_data/eurusd.csv").candidate_count == 6


def test_input_example_and_pandas_recipe_run():
    Path("sweep.csv").write_text(extract_code_blocks("docs/inputs.md", "csv")[0])
    (read_example,) = extract_code_blocks("docs/inputs.md", "python")
    recipe = extract_code_blocks("docs/recipes.md", "python")[0]
    exec(read_example, {})
    exec(recipe, {"close": (1 + pbo.read_returns("sample_data/noise.csv").frame.iloc[:, 0]).cumprod()})
    assert pbo.read_returns("sweep.csv").candidate_count == 5


def test_optuna_recipe_logs_every_trial_with_its_parameters():
    noise, calls = pbo.read_returns("sample_data/noise.csv").frame, []

    def backtest(fast, slow):
        calls.append([fast, slow])
        return noise.iloc[:, fast] + noise.iloc[:, 0] / slow

    (recipe,) = (code for code in extract_code_blocks("docs/recipes.md", "python") if "optuna" in code)
    exec(recipe, {"backtest": backtest})
    returns = pbo.read_returns("trials")
    assert (returns.candidate_count, returns.provenance.optimizer) == (30, "Optuna")
    assert returns.parameters[["fast", "slow"]].to_numpy().tolist() == calls
    assert returns.values[:, -1].tolist() == backtest(*calls[-1]).tolist()


def test_every_setting_and_gate_is_documented():
    text = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("spec.md", "inputs.md"))
    names = [*GATES, *(name for model in SPEC_MODELS.values() for name in model.model_fields)]
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", DOC_PATHS, ids=lambda page: page.name)
def test_relative_link_targets_and_anchors_exist(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target_path = page.parent / target if target else page
        assert target_path.exists()
        assert not anchor or anchor in extract_anchors(target_path), f"{target}#{anchor}"


def test_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
