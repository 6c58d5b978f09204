"""Read Ansible variables as plain Python values, and write such values so that Ansible reads them back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any

import yaml
from ansible.errors import AnsibleError

from ..module_utils._core.base import units
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.topology import size

_ENCRYPTED = ("EncryptedString", "AnsibleVaultEncryptedUnicode")
_DEEPEST = 40


class VariablesDumper(yaml.SafeDumper):
    """Writes YAML in which text that looks like a template, such as a subject transform, is tagged !unsafe."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str) and (_looks_like_a_template(data) or "#jinja2:" in data):
            return self.represent_scalar("!unsafe", data, style='"')
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        return super().represent_data(data)


def _looks_like_a_template(text: str) -> bool:
    return "{" in text and any(mark in text for mark in ("{{", "{%", "{#"))


def plain(value: Any, path: str, template: Callable[[Any], Any] | None = None) -> Any:
    """Return the value without Ansible's tags and wrappers, decrypted, and with its templates evaluated.

    Only strings that look like templates reach the templar, which would take a third of a second per thousand entries.
    """
    size.require_within(size.of(value), path)
    return _plain(value, path, template, 0)


def _plain(value: Any, path: str, template: Callable[[Any], Any] | None, depth: int) -> Any:
    if isinstance(value, str):
        if template and _looks_like_a_template(value):
            return plain(_evaluated(value, path, template), path)
        return str.__str__(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if depth > _DEEPEST:
        raise Failure(f"{path.split('.')[0]} is nested without end. Look for a YAML anchor that is used inside itself.")
    if isinstance(value, Mapping):
        return {
            _plain(key, path, None, 0): _plain(item, f"{path}.{key}", template, depth + 1)
            for key, item in value.items()
        }
    if type(value).__name__ in _ENCRYPTED:
        return str.__str__(_evaluated(value, path, str))
    if isinstance(value, (Sequence, set)) and not isinstance(value, bytes):
        return [_plain(item, f"{path}[{index}]", template, depth + 1) for index, item in enumerate(value)]
    return units.timestamp(value) if isinstance(value, date) and hasattr(value, "hour") else str(value)


def structured(value: Any, path: str) -> Any:
    """Parse a map that has arrived as YAML or JSON text, from a survey or from `-e key=value`."""
    if not isinstance(value, str):
        return value
    try:
        loader = yaml.SafeLoader(value)
        document = loader.get_single_node()
        # Merge keys multiply while the values are built, so the text's nodes are counted first.
        size.require_within(size.of(document, _parts_of_node), path)
        return plain(loader.construct_document(document) if document else None, path)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", at its line {mark.line + 1}" if mark else ""
        raise Failure(f"{path}: this text is not valid YAML{place}.") from None


def _parts_of_node(node: Any) -> list[Any] | None:
    if isinstance(node, yaml.MappingNode):
        return [item for _key, item in node.value]
    return node.value if isinstance(node, yaml.SequenceNode) else None


def _evaluated(value: Any, path: str, evaluate: Callable[[Any], Any]) -> Any:
    try:
        return evaluate(value)
    except AnsibleError as error:
        # Some versions append the template's text, which may hold a secret.
        said = str(getattr(error, "message", error)).split(". String:")[0].splitlines()[0].rstrip(".")
        hint = " For a subject transform, write $1, or mark the text !unsafe." if path.endswith(".dest") else ""
        raise Failure(f"{path}: {said}.{hint}") from None
