"""The package's import cost, typed keywords and docstring examples."""

import datetime as dt
import doctest
import inspect
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin

import pandas as pd
import pytest

import pbo_core as pbo
from pbo_core.config.keywords import FactorSource
from pbo_core.io import Source
from pbo_core.study.keywords import RunKeywords
from pbo_core.study.spec import SPEC_FIELDS

PROJECT_ROOT = Path(__file__).resolve().parents[1]


def test_import_does_not_load_heavy_libraries():
    code = "import sys, pbo_core.public; print({'plotly', 'joblib', 'sklearn', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=PROJECT_ROOT).strip() == "set()"


def flatten_annotation(annotation):
    """Return the types other than None in `annotation`, unwrapping unions, `Annotated`, tuples and iterables."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, tuple, Iterable):
        return flatten_annotation(arguments[0])
    if origin in (Union, UnionType):
        return set().union(*map(flatten_annotation, arguments))
    return {annotation} - {NoneType}


def test_run_keyword_types_match_spec_fields():
    annotations = RunKeywords.__annotations__
    assert annotations.keys() == {*SPEC_FIELDS, "require"}
    overrides = {"start": dt.date | str, "end": dt.date | str, "benchmark": Source}
    overrides["risk_free"] = float | str | os.PathLike[str] | pd.Series | pd.DataFrame
    overrides["factors"] = FactorSource | Sequence[FactorSource]
    for name, field in SPEC_FIELDS.items():
        assert flatten_annotation(annotations[name]) == flatten_annotation(overrides.get(name, field.annotation)), name


@pytest.mark.parametrize("function_name", ["read_returns", "cscv", "cpcv", "walk_forward", "sweep", "run", "refit"])
def test_docstring_covers_every_parameter_and_its_example_passes(function_name, monkeypatch):
    monkeypatch.chdir(PROJECT_ROOT)
    function = getattr(pbo, function_name)
    documented_names = {name for line in function.__doc__.splitlines() for name in line.partition(" : ")[0].split(", ")}
    assert {"capital", *inspect.signature(function).parameters} <= documented_names
    (example,) = doctest.DocTestFinder().find(function, globs={"pbo": pbo})
    failed_count, attempted_count = doctest.DocTestRunner().run(example)
    assert attempted_count > failed_count == 0
