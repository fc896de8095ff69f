"""The rule tree of a strategy, and its parser. No text from the YAML file is ever executed."""

import math
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

from pbo_core.config.settings import format_unknown_name
from pbo_core.config.yaml_loader import YamlNode
from pbo_core.strategy.indicators import INDICATORS
from pbo_core.utils.text import truncate_middle

MAX_COMBINATIONS = 100_000
STRATEGY_KEYS = ("name", "indicators", "rules", "side", "cost_bps")
POSITIONS_BY_SIDE = {"long": (1, 0), "short": (-1, 0), "long_short": (1, -1)}
"""The position after an entry and the position after an exit."""
_RULE_TYPES = ("cross_above", "cross_below", "above", "below", "after_bars")
_MAX_RULES = 100


@dataclass(frozen=True, eq=False)
class StrategyParameter:
    """A numeric parameter, with one value if it is fixed and several if it is swept."""

    name: str
    values: tuple[float, ...]


@dataclass(frozen=True)
class Indicator:
    kind: str
    period: StrategyParameter


Operand = Indicator | StrategyParameter | None
"""One side of a comparison. None denotes the closing price."""


@dataclass(frozen=True)
class ComparisonRule:
    """The condition `upper` > `lower`. With `requires_crossing`, it must also have been false on the previous row."""

    upper: Operand
    lower: Operand
    requires_crossing: bool


@dataclass(frozen=True)
class AfterBarsRule:
    """The condition that the position has been open for at least `bars` rows."""

    bars: StrategyParameter


@dataclass(frozen=True)
class CompositeRule:
    """The conjunction of `rules` if `requires_all`, else their disjunction."""

    requires_all: bool
    rules: tuple[SignalRule, ...]


SignalRule = ComparisonRule | AfterBarsRule | CompositeRule


@dataclass(frozen=True)
class Strategy:
    name: str
    entry_rule: SignalRule
    exit_rule: SignalRule
    side: str
    cost_bps: float | None
    parameters: tuple[StrategyParameter, ...]
    operands: frozenset[Operand]
    """The operands of all comparisons."""
    warm_up_bars: int
    holding_periods: tuple[StrategyParameter, ...]
    """The `bars` parameter of each `after_bars` rule."""
    text: str = field(repr=False)
    """The YAML source."""

    @property
    def combination_count(self) -> int:
        return math.prod(len(parameter.values) for parameter in self.parameters)


def _parse_decimal(node: YamlNode) -> Decimal:
    """Parse a scalar as a `Decimal`, so that a range with a step such as 0.1 reaches its end exactly."""
    try:
        value = Decimal(node.as_text())
    except InvalidOperation:
        value = Decimal("nan")
    if not value.is_finite() or (value and not -18 < value.adjusted() < 18):
        raise node.make_error(
            f"'{truncate_middle(node.as_text())}' is not a usable number; "
            "expected 0, or a magnitude from 1e-17 to under 1e18."
        )
    return value


def _parse_sweep_values(sweep: YamlNode) -> list[Decimal]:
    """Parse a list of numbers, or a `from`/`to`/`step` range that includes its end."""
    if not isinstance(sweep.value, dict):
        return [] if sweep.value is None else [_parse_decimal(item) for item in sweep.as_list()]
    entries = sweep.as_mapping(("from", "to", "step"), required_keys=("from", "to"))
    first, last = _parse_decimal(entries["from"]), _parse_decimal(entries["to"])
    step = _parse_decimal(entries["step"]) if "step" in entries else 1
    if step <= 0:
        raise entries["step"].make_error(f"The step is {float(step):g}; expected a number above zero.")
    value_count = math.floor((last - first) / step) + 1
    if value_count > MAX_COMBINATIONS:
        raise sweep.make_error(
            f"The range has {value_count:,} values, and the limit is {MAX_COMBINATIONS:,}. Raise the step."
        )
    return [first + index * step for index in range(value_count)]


def _parse_parameter_values(node: YamlNode, is_row_count: bool) -> tuple[float, ...]:
    """Parse a number or a `sweep` mapping into distinct values, which must be positive integers if `is_row_count`."""
    if isinstance(node.value, list):
        raise node.make_error(
            "Expected a number or a sweep, but got a list. "
            "To try several values, write { sweep: [1, 2] } or { sweep: { from: 1, to: 9, step: 2 } }."
        )
    values = (
        _parse_sweep_values(node.as_mapping(("sweep",), required_keys=("sweep",))["sweep"])
        if isinstance(node.value, dict)
        else [_parse_decimal(node)]
    )
    if not values:
        raise node.make_error("The sweep is empty. List at least one value.")
    if is_row_count and (invalid_values := [value for value in values if value < 1 or value != int(value)]):
        raise node.make_error(
            f"The number of bars is {float(invalid_values[0]):.15g}; expected a whole number of at least 1."
        )
    if repeated_values := [value for value, count in Counter(values).items() if count > 1]:
        raise node.make_error(f"The sweep repeats the value {float(repeated_values[0]):.15g}. List each value once.")
    return tuple(map(float, values))


class _RuleParser:
    """A parser of rules that collects the parameters and operands they use and tracks the indicators they do not."""

    def __init__(self, indicator_list: YamlNode | None) -> None:
        self.parameters: list[StrategyParameter] = []
        self.holding_periods: list[StrategyParameter] = []
        self.operands: set[Operand] = set()
        self.rule_count = 0
        self.indicators: dict[str, Indicator] = {}
        self.unused_indicator_nodes: dict[str, YamlNode] = {}
        for node in indicator_list.as_list() if indicator_list and indicator_list.value is not None else ():
            entries = node.as_mapping(("id", "kind", "period"), required_keys=("id", "kind", "period"))
            name = entries["id"].as_text()
            if name == "close" or name in self.indicators:
                raise entries["id"].make_error(
                    f"The id '{truncate_middle(name)}' is already in use; expected a unique id other than 'close'. "
                    "Choose another."
                )
            self.indicators[name] = Indicator(
                entries["kind"].as_choice(INDICATORS, "indicator"),
                self.add_parameter(entries["period"], name, is_row_count=True),
            )
            self.unused_indicator_nodes[name] = node

    def add_parameter(self, node: YamlNode, name: str, is_row_count: bool = False) -> StrategyParameter:
        """Parse, register and return a parameter. A repeated `name` gets the suffix #2, #3 and so on."""
        same_name_count = sum(parameter.name.partition("#")[0] == name for parameter in self.parameters)
        unique_name = f"{name}#{same_name_count + 1}" if same_name_count else name
        self.parameters.append(StrategyParameter(unique_name, _parse_parameter_values(node, is_row_count)))
        combination_count = math.prod(len(parameter.values) for parameter in self.parameters)
        if combination_count > MAX_COMBINATIONS:
            raise node.make_error(
                f"With this sweep there are {combination_count:,} combinations, and the limit is "
                f"{MAX_COMBINATIONS:,}. Sweep fewer values."
            )
        return self.parameters[-1]

    def parse_operand(self, node: YamlNode, role: str) -> Operand:
        """Parse 'close', an indicator id or a numeric level. `role` is 'entry' or 'exit'."""
        if node.value == "close":
            return None
        if isinstance(node.value, str) and node.value in self.indicators:
            self.unused_indicator_nodes.pop(node.value, None)
            return self.indicators[node.value]
        if isinstance(node.value, str) and node.value[:1] not in "+-.0123456789":
            raise node.make_error(format_unknown_name("indicator id", node.value, ["close", *self.indicators]))
        return self.add_parameter(node, f"{role}_level")

    def parse_rule(self, node: YamlNode, role: str) -> SignalRule:
        """Parse a rule and its nested rules. `role` is 'entry' or 'exit'."""
        self.rule_count += 1
        if self.rule_count > _MAX_RULES:
            raise node.make_error(
                f"This is rule {self.rule_count}, and a strategy may have at most {_MAX_RULES} rules. Remove some."
            )
        entries = node.as_mapping(("type", "left", "right", "bars", "all", "any"))
        if operator := next((key for key in ("all", "any") if key in entries), None):
            rule_list = node.as_mapping((operator,))[operator]
            if not rule_list.as_list():
                raise rule_list.make_error(f"The '{operator}' list is empty. Give it at least one rule.")
            return CompositeRule(operator == "all", tuple(self.parse_rule(item, role) for item in rule_list.as_list()))
        rule_type = node.as_mapping(entries, required_keys=("type",))["type"].as_choice(_RULE_TYPES, "rule")
        if rule_type == "after_bars":
            if role == "entry":
                raise node.make_error(
                    "The entry rule uses after_bars, which counts the bars since an entry, so it belongs under exit."
                )
            bars_node = node.as_mapping(("type", "bars"), required_keys=("bars",))["bars"]
            self.holding_periods.append(self.add_parameter(bars_node, "bars", is_row_count=True))
            return AfterBarsRule(self.holding_periods[-1])
        node.as_mapping(("type", "left", "right"), required_keys=("left", "right"))
        left, right = self.parse_operand(entries["left"], role), self.parse_operand(entries["right"], role)
        self.operands |= {left, right}
        upper, lower = (left, right) if rule_type.endswith("above") else (right, left)
        return ComparisonRule(upper, lower, requires_crossing=rule_type.startswith("cross"))


def _parse_cost_bps(node: YamlNode | None) -> float | None:
    if node is None or node.value is None:
        return None
    if not isinstance(node.value, str):
        raise node.make_error(
            "The cost is a list or a sweep; expected one number, because a cost is not a choice to optimise. "
            "State one; the cost chart shows the others."
        )
    if not 0 <= (cost_bps := _parse_decimal(node)) <= 10_000:
        raise node.make_error(f"The cost is {float(cost_bps):,.15g}; expected 0 to 10,000 basis points.")
    return float(cost_bps)


def read_strategy(section: YamlNode, text: str) -> Strategy:
    """Parse and validate the `strategy` section of the YAML source `text`."""
    entries = section.as_mapping((*STRATEGY_KEYS, "validation"), required_keys=("rules",))
    parser = _RuleParser(entries.get("indicators"))
    rules = entries["rules"].as_mapping(("entry", "exit"), required_keys=("entry", "exit"))
    entry_rule, exit_rule = parser.parse_rule(rules["entry"], "entry"), parser.parse_rule(rules["exit"], "exit")
    for name, node in parser.unused_indicator_nodes.items():
        raise node.make_error(f"No rule uses '{truncate_middle(name)}'. Use that indicator in a rule, or remove it.")
    return Strategy(
        name=entries["name"].as_text() if "name" in entries else "strategy",
        entry_rule=entry_rule,
        exit_rule=exit_rule,
        side=entries["side"].as_choice(POSITIONS_BY_SIDE, "side") if "side" in entries else "long",
        cost_bps=_parse_cost_bps(entries.get("cost_bps")),
        parameters=tuple(parser.parameters),
        operands=frozenset(parser.operands),
        warm_up_bars=int(max((max(indicator.period.values) for indicator in parser.indicators.values()), default=1)),
        holding_periods=tuple(parser.holding_periods),
        text=text,
    )
