import ast
import html
import inspect
import json
import re
from pathlib import Path

import pytest

import pbo_core as pbo
from pbo_core.cli import main
from pbo_core.reporting.report import render_report
from pbo_core.reporting.text.terminal import format_study_summary
from tests.reporting.helpers import run_complete_study, run_nested_study
from tests.retired_terms import find_retired_terms

ROOT = Path(__file__).resolve().parents[1]
SOURCE_PATHS = [ROOT / "app.py", *sorted(ROOT.glob("pages/**/*.py")), *sorted(ROOT.glob("pbo_core/**/*.py"))]
ARRAY_ROW_PREFIXES = ("pbo_core/io/", "pbo_core/fitting/fitter.py", "pbo_core/engine/row_times.py")
"""These messages are about the rows of a user's file or array, which need not be periods."""


def iterate_messages(path):
    """Yield each string literal in `path` that is a sentence or a label, and not a docstring, a key or a name."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        if is_text and re.search(r"\w \w|^[A-Z][a-z]+$", node.value):
            yield node.value


@pytest.mark.parametrize(
    ("text", "term_count"),
    [
        ("The pick's p-value over 90% of futures", 2),
        ("750 days × 5 candidates, returns, 252 a year, median volatility 9%", 1),
        ("The winner ranks 1 of 4", 2),
        ("The in-sample winner ranks last of 4 at 2% a year, 5 basis points and 252 days a year. Set `basis`.", 0),
    ],
)
def test_scan_finds_only_retired_terms(text, term_count):
    assert len(find_retired_terms(text)) == term_count


def test_source_messages_have_no_retired_terms():
    findings = [
        f"{name}: {finding}"
        for path in SOURCE_PATHS
        for message in iterate_messages(path)
        for finding in find_retired_terms(message)
        if not ((name := path.relative_to(ROOT).as_posix()).startswith(ARRAY_ROW_PREFIXES) and "or bars" in finding)
    ]
    assert findings == []


@pytest.mark.parametrize("run_study", [run_complete_study, run_nested_study])
def test_report_summary_and_notebook_have_no_retired_terms_and_no_rows(run_study):
    study = run_study()
    report = render_report(study)
    charts = [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', report)]
    labels = re.findall(r'"(?:text|name)": "([^"]*)"', json.dumps(charts, ensure_ascii=False))
    markup = re.sub(r"<(script|style|pre).*?</\1>", "", report + study._repr_html_(), flags=re.DOTALL)
    summary = format_study_summary(study, sensitivity=True, decide=True)
    text = " | ".join([html.unescape(re.sub(r"<[^>]+>", " | ", markup)), *labels, summary])
    assert find_retired_terms(text) == []
    assert re.findall(r".{0,40}\brows?\b.{0,40}", text, re.IGNORECASE) == []


@pytest.mark.parametrize("command", ["run", "check", "compare", "open", "status", "verify"])
def test_command_help_has_no_retired_terms(command, capsys):
    assert main([command, "--help"]) == 0
    help_text = capsys.readouterr().out
    assert "Usage" in help_text
    assert find_retired_terms(help_text) == []


def test_public_docstrings_have_no_retired_terms():
    members = [getattr(pbo, name) for name in pbo.__all__]
    members += [member for name, member in vars(pbo.Study).items() if not name.startswith("_")]
    members += [member for name, member in inspect.getmembers(pbo.plot, inspect.isfunction) if not name.startswith("_")]
    assert [finding for member in members for finding in find_retired_terms(member.__doc__ or "")] == []
