"""The three-way merge of a study's name, settings, declarations and gates with those of the library's copy."""

from dataclasses import replace
from typing import Any

from pbo_core.errors import InputError
from pbo_core.study.spec import SPEC_MODELS
from pbo_core.study.study import Study
from pbo_core.utils.text import format_list

type Definition = dict[tuple[str, str], Any]
"""Each explicit value by section and key. The sections are "metadata", "require" and those of `_MERGED_SECTIONS`."""

_MERGED_SECTIONS = {section: model for section, model in SPEC_MODELS.items() if section != "read_options"}
_NAME_KEY = "metadata", "name"


def get_definition(study: Study) -> Definition:
    """Return every value that can be changed without changing the data of `study`."""
    sections = {section: getattr(study.spec, section).explicit_values for section in _MERGED_SECTIONS}
    sections["require"] = study.spec.require
    values = {(section, key): value for section, entries in sections.items() for key, value in entries.items()}
    return values | {_NAME_KEY: study.metadata.name}


def merge_definition(stored: Study, base: Definition, incoming: Definition) -> Study:
    """Return `stored` with the changes from `base` to `incoming`.

    Raise `InputError` if `stored` has changed one of the same keys to another value.
    """
    current = get_definition(stored)
    changes = {key: incoming.get(key) for key in base | incoming if incoming.get(key) != base.get(key)}
    if conflicts := [key for key, value in changes.items() if current.get(key) not in (base.get(key), value)]:
        descriptions = (f"`{key[1]}` ({current.get(key)!r:.60} there, {changes[key]!r:.60} here)" for key in conflicts)
        raise InputError(
            f"The library's copy of {stored.name} was changed separately in {format_list(descriptions)}, so nothing "
            f"was saved. Change that copy, from open_study({stored.id!r}), or save this one to a file."
        )
    merged: Definition = current | changes

    def select_section(name: str) -> dict[str, Any]:
        return {key: value for (section, key), value in merged.items() if section == name and value is not None}

    models: dict[str, Any] = {name: model.from_dict(select_section(name)) for name, model in _MERGED_SECTIONS.items()}
    spec = replace(stored.spec, require=select_section("require"), **models)
    return stored.with_spec(spec, replace(stored.metadata, name=merged[_NAME_KEY]))
