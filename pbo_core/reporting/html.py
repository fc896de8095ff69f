"""The Jinja environment and the HTML components. Autoescaping is on, so user text is never rendered as markup."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pbo_core.config.settings import substitute_setting_titles
from pbo_core.utils.text import force_left_to_right, truncate_middle


def _normalize_text_direction(value: object) -> object:
    """Return a template value with `force_left_to_right` applied, unless it is markup or not a string."""
    return force_left_to_right(value) if isinstance(value, str) and not isinstance(value, Markup) else value


TEMPLATE_ENVIRONMENT = Environment(
    loader=PackageLoader("pbo_core.reporting"),
    undefined=StrictUndefined,
    autoescape=True,
    trim_blocks=True,
    auto_reload=False,
    finalize=_normalize_text_direction,
)
TEMPLATE_ENVIRONMENT.filters |= {
    "truncate_middle": truncate_middle,
    "substitute_setting_titles": substitute_setting_titles,
}


def render_component(macro_name: str, *arguments: Any) -> str:
    """Return the HTML of the macro `macro_name` in components.html, called with `arguments`."""
    return str(getattr(TEMPLATE_ENVIRONMENT.get_template("components.html").module, macro_name)(*arguments))
