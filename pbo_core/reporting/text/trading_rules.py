"""The trading rules of a swept strategy, as a sentence."""

from pbo_core.returns import Returns
from pbo_core.strategy.definition import AfterBarsRule, CompositeRule, Indicator, Operand, SignalRule
from pbo_core.study.spec import parse_strategy
from pbo_core.utils.text import truncate_middle

_ACTIONS_BY_SIDE = {
    "long": ("go long", "exit"),
    "short": ("go short", "exit"),
    "long_short": ("go long", "go short"),
}
_MAX_DESCRIPTION_LENGTH = 500


def _format_operand(operand: Operand) -> str:
    """Return `operand` as text, with the name of a swept parameter and the value of a fixed one."""
    if operand is None:
        return "the close"
    if isinstance(operand, Indicator):
        return f"{operand.kind}({_format_operand(operand.period)})"
    return operand.name if len(operand.values) > 1 else f"{operand.values[0]:.15g}"


def _describe_condition(rule: SignalRule, period_name: str, is_nested: bool = False) -> str:
    if isinstance(rule, CompositeRule):
        text = (" and " if rule.requires_all else " or ").join(
            _describe_condition(child, period_name, is_nested=True) for child in rule.rules
        )
        return f"({text})" if is_nested else text
    if isinstance(rule, AfterBarsRule):
        return f"the number of {period_name}s held reaches {_format_operand(rule.bars)}"
    verb = "crosses" if rule.requires_crossing else "is"
    if isinstance(rule.upper, Indicator | None):
        return f"{_format_operand(rule.upper)} {verb} above {_format_operand(rule.lower)}"
    return f"{_format_operand(rule.lower)} {verb} below {_format_operand(rule.upper)}"


def describe_trading_rules(returns: Returns) -> str:
    """Return the entry and exit rules that `sweep` backtested, or "" if `returns` did not come from a sweep."""
    if returns.sweep is None:
        return ""
    strategy, _ = parse_strategy(returns.sweep.text)
    clauses = (
        f"{action} when {_describe_condition(rule, returns.period_name)}"
        for action, rule in zip(_ACTIONS_BY_SIDE[strategy.side], (strategy.entry_rule, strategy.exit_rule), strict=True)
    )
    text = f"Trading rules: {'; '.join(clauses)}."
    if len(text) <= _MAX_DESCRIPTION_LENGTH:
        return text
    return f"{truncate_middle(text, _MAX_DESCRIPTION_LENGTH)} The spec in the appendix has them in full."
