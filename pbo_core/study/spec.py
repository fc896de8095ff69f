"""`Spec`: the read options, settings, gates, declarations and strategy of a study, and their YAML form."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field

from pbo_core.config.settings import ConfigModel, ReadOptions, Settings, format_unknown_name, wrap_scalar
from pbo_core.config.yaml_loader import SPEC_SECTIONS, YamlNode, extract_yaml_section, parse_yaml
from pbo_core.errors import InputError
from pbo_core.strategy.definition import STRATEGY_KEYS, Strategy, read_strategy
from pbo_core.study.gates import GATES, GateLimit, ValidationMethod, parse_gate_limit

SummaryMetric = Literal["pbo", "prob_loss", "sharpe", "cagr", "max_drawdown"]


class EvaluationSettings(ConfigModel):
    """The choice of the splits that the gates and the summary measure."""

    method: ValidationMethod = Field(
        default="cpcv",
        title="Curves that the gates measure",
        description="The curves behind mean Sharpe, mean CAGR and worst drawdown: CPCV's full paths, CSCV's halves of "
        "the history, or the joined walk-forward path.",
    )
    metrics: Annotated[tuple[SummaryMetric, ...], BeforeValidator(wrap_scalar)] = Field(
        default=("pbo", "cagr", "max_drawdown"),
        title="Summary shows",
        description="The metrics in the summary. PBO, the forecast and the probability of loss are always there.",
    )


class Declarations(ConfigModel):
    """Statements by the author that cannot be derived from the data."""

    title: str = Field(default="", max_length=200, title="Title")
    author: str = Field(default="", max_length=200, title="Author")
    data_source: str = Field(default="", max_length=2000, title="Data source")
    code_version: str = Field(default="", max_length=200, title="Code version")
    columns_are: Literal["fixed_rules", "out_of_sample", "fitted"] | None = Field(
        default=None,
        title="The columns are",
        description="Fixed rules, a model's out-of-sample predictions, or fitted on this very history. "
        "Fitted columns cannot get a positive verdict.",
    )
    hypothesis: str = Field(default="", max_length=5000, title="Hypothesis")
    cost_assumptions: str = Field(default="", max_length=5000, title="Cost assumptions")
    notes: str = Field(default="", max_length=20_000, title="Notes")


SPEC_MODELS: dict[str, type[ConfigModel]] = {
    "read_options": ReadOptions,
    "settings": Settings,
    "evaluation": EvaluationSettings,
    "declarations": Declarations,
}
SPEC_FIELDS = {name: field for model in SPEC_MODELS.values() for name, field in model.model_fields.items()}
_SECTION_BY_KEYWORD = (
    dict.fromkeys(("require", *SPEC_FIELDS), "validation")
    | dict.fromkeys(ReadOptions.model_fields, "data")
    | dict.fromkeys(Declarations.model_fields, "declarations")
)
"""The YAML section of each keyword that `Spec.with_changes` accepts."""


def get_setting_title(setting: str) -> str:
    return SPEC_FIELDS[setting].title or setting if setting in SPEC_FIELDS else setting


@dataclass(frozen=True)
class Spec:
    read_options: ReadOptions = field(default_factory=ReadOptions)
    settings: Settings = field(default_factory=Settings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    declarations: Declarations = field(default_factory=Declarations)
    require: Mapping[str, GateLimit] = field(default_factory=dict)
    strategy: Strategy | None = None

    def with_changes(self, **keywords: Any) -> Self:
        """Return a copy with the named settings changed. None restores a default."""
        for name in keywords.keys() - _SECTION_BY_KEYWORD.keys():
            raise InputError(format_unknown_name("setting", name, _SECTION_BY_KEYWORD))
        replacements: dict[str, Any] = {}
        for attribute, model in SPEC_MODELS.items():
            if changes := {name: value for name, value in keywords.items() if name in model.model_fields}:
                replacements[attribute] = getattr(self, attribute).with_changes(**changes)
        if "require" in keywords:
            gates = keywords["require"] or {}
            if not isinstance(gates, Mapping):
                raise InputError(
                    f'require is {gates!r:.60}; expected each gate with its limit, as in {{"pbo": {{"max": 0.4}}}}.'
                )
            replacements["require"] = {name: parse_gate_limit(name, limit) for name, limit in gates.items()}
        return replace(self, **replacements)

    def with_overrides(self, keywords: Mapping[str, Any]) -> Self:
        """Return `with_changes(**keywords)`, but with the gates added to the existing ones."""
        spec = self.with_changes(**keywords)
        return replace(spec, require={**self.require, **spec.require})

    def to_keywords(self) -> dict[str, Any]:
        """Return the explicit values as JSON data, in the form that `with_changes` takes."""
        if callable(self.settings.objective):
            raise InputError("`objective` is a Python function, which cannot be stored. Use a named objective.")
        keywords = {
            name: value
            for attribute in SPEC_MODELS
            for name, value in getattr(self, attribute).model_dump(mode="json", exclude_unset=True).items()
        }
        return keywords | (
            {"require": {name: limit.explicit_values for name, limit in self.require.items()}} if self.require else {}
        )

    def to_yaml(self, strategy_text: str | None = None) -> str:
        sections: dict[str, Any] = {}
        for name, value in self.to_keywords().items():
            sections.setdefault(_SECTION_BY_KEYWORD[name], {})[name] = value
        strategy = extract_yaml_section(strategy_text, "strategy", STRATEGY_KEYS) if strategy_text else ""
        return strategy + yaml.safe_dump(sections or {"validation": {}}, sort_keys=False, allow_unicode=True)


def _apply_section(spec: Spec, section: str, node: YamlNode) -> Spec:
    for name, entry in node.value.items() if isinstance(node.value, dict) else ():
        if _SECTION_BY_KEYWORD.get(name, section) != section:
            raise entry.make_error(f"'{name}' belongs under '{_SECTION_BY_KEYWORD[name]}'.")
    entries = dict(node.as_mapping([name for name in _SECTION_BY_KEYWORD if _SECTION_BY_KEYWORD[name] == section]))
    limits = {}
    for name, gate in entries.pop("require", YamlNode(None, "", 0)).as_mapping(GATES, key_description="gate").items():
        with gate.locate_errors():
            limits[name] = parse_gate_limit(name, gate.to_python())
    with node.locate_errors():
        return spec.with_changes(
            **{name: entry.to_python() for name, entry in entries.items()}, require={**spec.require, **limits}
        )


def parse_spec(text: str) -> Spec:
    sections = dict(parse_yaml(text).as_mapping(SPEC_SECTIONS))
    spec = Spec()
    if section := sections.pop("strategy", None):
        strategy_nodes = section.as_mapping((*STRATEGY_KEYS, "validation"))
        if "validation" in strategy_nodes:
            if "validation" in sections:
                raise sections["validation"].make_error(
                    "'validation' appears both at the top level and under 'strategy'. Keep one."
                )
            sections["validation"] = strategy_nodes["validation"]
        if strategy_nodes.keys() - {"name", "validation"}:
            spec = replace(spec, strategy=read_strategy(section, text))
        if "name" in strategy_nodes:
            with strategy_nodes["name"].locate_errors():
                spec = spec.with_changes(title=strategy_nodes["name"].as_text())
    for name, node in sections.items():
        spec = _apply_section(spec, name, node)
    return spec


def parse_strategy(text: str) -> tuple[Strategy, Spec]:
    """Parse a spec that must define a strategy, and return both."""
    spec = parse_spec(text)
    if spec.strategy is None:
        raise InputError("The spec defines no strategy; expected 'strategy:' with 'rules:' under it.")
    return spec.strategy, spec
