"""A YAML parser whose nodes carry their line number and key path, for error messages."""

import itertools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pbo_core.config.settings import SettingError, format_unknown_name
from pbo_core.errors import InputError
from pbo_core.utils.files import decode_text
from pbo_core.utils.text import truncate_middle

SPEC_SECTIONS = ("strategy", "data", "validation", "declarations")
MAX_YAML_CHARACTERS = 1_000_000
_MAX_NODES = 200_000
_MAX_DEPTH = 24


@dataclass(frozen=True)
class YamlNode:
    """A node of a YAML document. Scalars stay strings, because YAML would convert version 1.10 to 1.1."""

    value: str | list[YamlNode] | dict[str, YamlNode] | None
    path: str
    line: int

    def make_error(self, message: str) -> InputError:
        """Return an `InputError` whose message starts with this node's line number and key path."""
        return InputError(f"Line {self.line}{f' ({self.path})' if self.path else ''}: {message}")

    def _make_type_error(self, expected: str) -> InputError:
        descriptions = {dict: "a mapping", list: "a list", type(None): "no value"}
        actual = descriptions.get(type(self.value)) or f"'{truncate_middle(str(self.value))}'"
        return self.make_error(f"Expected {expected}; got {actual}.")

    def to_python(self) -> Any:
        """Return the node as nested dicts, lists, strings and None."""
        if isinstance(self.value, dict):
            return {key: node.to_python() for key, node in self.value.items()}
        return [node.to_python() for node in self.value] if isinstance(self.value, list) else self.value

    def as_mapping(
        self, valid_keys: Collection[str], required_keys: Collection[str] = (), key_description: str = "key"
    ) -> dict[str, YamlNode]:
        """Return the entries of a mapping or null node. Raise `InputError` for an unknown or missing key."""
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            raise self._make_type_error("entries of the form key: value")
        for key, node in entries.items():
            if key not in valid_keys:
                raise node.make_error(format_unknown_name(key_description, key, valid_keys))
        for key in required_keys:
            if key not in entries:
                raise self.make_error(f"The required {key_description} '{key}' is missing. Add it.")
        return entries

    def as_list(self) -> list[YamlNode]:
        if not isinstance(self.value, list):
            raise self._make_type_error("a list, such as [a, b]")
        return self.value

    def as_text(self) -> str:
        if not isinstance(self.value, str):
            raise self._make_type_error("a single value")
        return self.value

    def as_choice(self, choices: Collection[str], description: str) -> str:
        """Return the member of `choices` that equals this scalar, ignoring case."""
        for choice in choices:
            if choice.lower() == self.as_text().lower():
                return choice
        raise self.make_error(format_unknown_name(description, self.as_text(), choices))

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Re-raise a `SettingError` with the line number of the entry that it refers to, or else of this node."""
        try:
            yield
        except SettingError as error:
            entries = self.value if isinstance(self.value, dict) else {}
            raise (entries.get(str(error.path[0]), self) if error.path else self).make_error(str(error)) from None


def _convert_node(node: yaml.Node, path: str, line: int, depth: int, node_counter: Iterator[int]) -> YamlNode:
    """Convert a PyYAML node recursively. The limits on depth and node count bound the expansion of aliases."""
    if depth > _MAX_DEPTH or next(node_counter) > _MAX_NODES:
        raise InputError(
            f"Line {line}: The YAML is nested too deeply (over {_MAX_DEPTH} levels), or expands to over "
            f"{_MAX_NODES:,} entries. Check its anchors and aliases."
        )
    if isinstance(node, yaml.SequenceNode):
        items = [
            _convert_node(item, f"{path}[{number}]", item.start_mark.line + 1, depth + 1, node_counter)
            for number, item in enumerate(node.value, 1)
        ]
        return YamlNode(items, path, line)
    if isinstance(node, yaml.MappingNode):
        entries: dict[str, YamlNode] = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            entry = _convert_node(value, f"{path}.{name}".lstrip("."), key.start_mark.line + 1, depth + 1, node_counter)
            if name in entries:
                raise entry.make_error(f"The key '{name}' appears twice. Remove one.")
            entries[name] = entry
        return YamlNode(entries, path, line)
    return YamlNode(None if node.tag.endswith(":null") else node.value, path, line)


def parse_yaml(text: str) -> YamlNode:
    """Parse `text` and return its root node. Raise `InputError` if it is too long or malformed."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"The YAML has over {MAX_YAML_CHARACTERS:,} characters, the limit for a spec. Check the file.")
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"Line {line}: The spec is not valid YAML ({error.problem}). Check indents and brackets."
        ) from None
    except yaml.YAMLError, RecursionError:
        raise InputError(
            "The spec is not valid YAML text: it has control characters or is nested too deeply. Check the file."
        ) from None
    return YamlNode(None, "", 1) if root is None else _convert_node(root, "", 1, 0, itertools.count(1))


def extract_yaml_section(text: str, section: str, keys: Collection[str]) -> str:
    """Return YAML with only the `keys` of one `section` of the valid document `text`, each value as written."""
    root = yaml.compose(text, yaml.SafeLoader)
    assert isinstance(root, yaml.MappingNode)
    root.value = [(key, node) for key, node in root.value if key.value == section]
    root.flow_style, section_node = False, root.value[0][1]
    section_node.value = [(key, node) for key, node in section_node.value if key.value in keys]
    return str(yaml.serialize(root, allow_unicode=True, width=120))


def read_yaml_text(source: str | os.PathLike[str]) -> str:
    """Return the text of the file at `source`, or `source` itself if it contains a newline."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The spec has type {type(source).__name__}; expected the path or the text of a YAML file.")
    if isinstance(source, str) and "\n" in source:
        return source
    try:
        with Path(source).open("rb") as file:
            # A character takes at most 4 bytes, so this is enough for `parse_yaml` to detect an oversized file.
            return decode_text(file.read(4 * MAX_YAML_CHARACTERS + 4))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
