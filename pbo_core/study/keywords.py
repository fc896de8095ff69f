"""The typed keywords of each public call."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from pbo_core.config.keywords import (
    BlockKeywords,
    ColumnNames,
    MatrixKeywords,
    SelectionKeywords,
    SettingKeywords,
    TableKeywords,
    WindowKeywords,
)
from pbo_core.config.settings import MissingPolicy, ValueKind
from pbo_core.io import Source
from pbo_core.study.gates import ValidationMethod
from pbo_core.study.spec import SummaryMetric


class _ResultKeywords(MatrixKeywords, total=False):
    kind: ValueKind | None
    benchmark: Source | None
    exclude: ColumnNames


class ReadKeywords(_ResultKeywords, TableKeywords, total=False):
    missing: MissingPolicy | None


class CpcvKeywords(BlockKeywords, SelectionKeywords, ReadKeywords, total=False):
    pass


class CscvKeywords(CpcvKeywords, total=False):
    cscv_embargo_pct: float | None


class WalkForwardKeywords(WindowKeywords, SelectionKeywords, ReadKeywords, total=False):
    pass


class _DeclarationKeywords(TypedDict, total=False):
    require: Mapping[str, Mapping[str, float]] | None
    method: ValidationMethod | None
    metrics: SummaryMetric | Iterable[SummaryMetric] | None
    title: str | None
    author: str | None
    data_source: str | None
    code_version: str | None
    columns_are: Literal["fixed_rules", "out_of_sample", "fitted"] | None
    hypothesis: str | None
    cost_assumptions: str | None
    notes: str | None


class StudyKeywords(SettingKeywords, _DeclarationKeywords, total=False):
    pass


class RefitKeywords(StudyKeywords, _ResultKeywords, total=False):
    pass


class RunKeywords(StudyKeywords, ReadKeywords, total=False):
    pass
