"""Display labels of settings and their values, as shown on the dashboard's controls."""

from collections.abc import Mapping

from pbo_core.reporting.text.formatting import capitalize_first
from pbo_core.reporting.text.metrics import METRIC_DEFINITIONS
from pbo_core.study.gates import METHOD_LABELS
from pbo_core.study.spec import get_setting_title

BASIS_LABELS = {
    "absolute": "cash (absolute return)",
    "alpha": "benchmark or factors (alpha)",
    "active": "benchmark (active return)",
}
_RULE_LABELS = {
    "best": "best candidate",
    "plateau": "plateau's centre",
    "top": "top few, blended",
    "all": "all, blended",
}
_VALUE_LABELS = (
    {name: metric.label for name, metric in METRIC_DEFINITIONS.items()}
    | METHOD_LABELS
    | BASIS_LABELS
    | _RULE_LABELS
    | {"True": "yes", "False": "no"}
)


def format_setting_value(value: object) -> str:
    """Return the label of a setting's `value`, as shown on its control."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return capitalize_first(_VALUE_LABELS.get(text, text.replace("_", " ")))


def format_design(design: Mapping[str, object]) -> str:
    """Return the settings in `design` as "title: value" pairs, or "The defaults" if it is empty."""
    return (
        "; ".join(f"{get_setting_title(name)}: {format_setting_value(value)}" for name, value in design.items())
        or "The defaults"
    )
