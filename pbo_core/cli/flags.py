"""The flags that several commands share."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_origin

import click

from pbo_core.storage.locations import LIBRARY_DIRECTORY_ENV_VAR
lazy from pbo_core.config.settings import ReadOptions, Settings, get_field_choices
lazy from pbo_core.study.spec import Declarations, EvaluationSettings


class SettingsCommand(click.Command):
    """A command with a flag for each setting in `get_setting_names()`, or for every setting if that is empty.

    The flags are added when the command is first parsed, so that listing the commands imports no setting model.
    """

    def __init__(self, *args: Any, get_setting_names: Callable[[], Collection[str]] = tuple, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._get_setting_names = get_setting_names

    @cached_property
    def _setting_flags(self) -> list[click.Option]:
        return list(_build_setting_flags(self._get_setting_names()))

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        parameters = super().get_params(ctx)
        return [*self.params, *self._setting_flags, *parameters[len(self.params) :]]


def _build_setting_flags(names: Collection[str]) -> Iterator[click.Option]:
    """Yield the flags of `SettingsCommand`. Values stay strings, because the setting models validate them."""
    fields = (
        Settings.model_fields | EvaluationSettings.model_fields | ReadOptions.model_fields | Declarations.model_fields
    )
    for name in [name for name in fields if not names or name in names]:
        field = fields[name]
        flag, help_text = f"--{name.replace('_', '-')}", field.description or f"{field.title}, for the report."
        if field.annotation is bool:
            yield click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=help_text)
            continue
        is_repeatable = get_origin(field.annotation) is tuple
        help_text += " Repeat it for each value." * is_repeatable
        if field.default not in (None, "", ()):
            help_text += f" [default: {' '.join(map(str, field.default)) if is_repeatable else field.default}]"
        yield click.Option(
            [flag], metavar="|".join(get_field_choices(field)) or "VALUE", multiple=is_repeatable, help=help_text
        )


def drop_unset_flags(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


def set_environment_variable(context: click.Context, name: str, value: str) -> None:
    """Set an environment variable, which a server inherits, until the command ends."""
    previous_value, os.environ[name] = os.environ.get(name), value
    context.call_on_close(
        partial(os.environ.pop, name) if previous_value is None else partial(os.environ.update, {name: previous_value})
    )


def _apply_library_flag(context: click.Context, _parameter: click.Parameter, library: Path | None) -> None:
    if library:
        set_environment_variable(context, LIBRARY_DIRECTORY_ENV_VAR, str(library.expanduser().resolve()))


def add_library_flag[F: click.Command](command: F) -> F:
    return click.option(
        "--library",
        type=click.Path(file_okay=False, path_type=Path),
        expose_value=False,
        callback=_apply_library_flag,
        help=f"The library's directory. [default: {LIBRARY_DIRECTORY_ENV_VAR}, or your data directory]",
    )(command)
