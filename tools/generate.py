"""Write the files that follow from the collection's own tables: the JSON Schema, manual tables and role defaults."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.nats import app_table, fields, subject_table
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.schema import (
    Choice,
    Field,
    ListOf,
    NameOrRecord,
    Record,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology import host_variables, keys, logins

ROOT = Path(__file__).resolve().parents[1]
_BRACKETS = str.maketrans("{}", "<>")
_REGION = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def schema() -> str:
    """It describes a variables file, so that an editor can check group_vars as they are."""
    topology = _with_templates(keys.TOPOLOGY.schema())
    document = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Ansible variables with a leafwright.nats topology",
        "type": "object",
        "properties": {"nats_topology": topology},
        "definitions": {"template": {"type": "string", "pattern": r"\{[{%]"}},
    }
    return json.dumps(document, indent=1) + "\n"


def _with_templates(node: dict[str, object]) -> dict[str, object]:
    """Any value may be a Jinja2 expression, which only a run can check."""
    inner = {key: value for key, value in node.items() if key != "description"}
    if isinstance(properties := inner.get("properties"), dict):
        inner["properties"] = {name: _with_templates(child) for name, child in properties.items()}
    if isinstance(choices := inner.get("anyOf"), list):
        inner["anyOf"] = list(map(_with_templates, choices))
    for key in ("additionalProperties", "items"):
        if isinstance(child := inner.get(key), dict):
            inner[key] = _with_templates(child)
    if inner == {"type": "string"} or not inner or "anyOf" in inner:
        return {**node, **inner}
    described = {"description": node["description"]} if "description" in node else {}
    return {**described, "anyOf": [inner, {"$ref": "#/definitions/template"}]}


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _rows(entries: Iterable[Field], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for entry in entries:
        shape = entry.shape.item if isinstance(entry.shape, ListOf) else entry.shape
        kind = ", ".join(f"`{choice}`" for choice in shape.choices) if isinstance(shape, Choice) else shape.label
        notes = ["Required."] * entry.required + ([f"Needs {entry.since.floor}."] if entry.since else [])
        meaning = " ".join([entry.doc, *notes]).replace("$", r"\$")
        yield f"`{prefix}{entry.name}`", ("list: " if shape is not entry.shape else "") + kind, meaning
        if isinstance(shape, Record):
            # The text that may stand for such a map is its name.
            inner = [one for one in shape.fields.values() if not (isinstance(shape, NameOrRecord) and one.required)]
            yield from _rows(inner, f"{prefix}{entry.name}.")


def tables() -> dict[str, str]:
    def own(record: Record, shared: Sequence[Field]) -> list[Field]:
        return [entry for entry in record.fields.values() if entry not in shared]

    keyed = {
        "topology": keys.TOPOLOGY.fields.values(),
        "site": keys.SITE.fields.values(),
        "account": keys.ACCOUNT.fields.values(),
        "stream": own(keys.STREAM, fields.STREAM_FIELDS),
        "bucket": own(keys.BUCKET, list(keys.STREAM.fields.values())),
        "link": own(keys.LINK, (fields.STATE, fields.ALLOW)),
        "consumer": own(keys.CONSUMER, (*fields.CONSUMER_FIELDS, fields.STATE, fields.ALLOW)),
        "service": keys.SERVICE.fields.values(),
        "app": keys.APP.fields.values(),
        "credentials": logins.CREDENTIALS.fields.values(),
    }
    found = {name: _table(("Key", "Value", "Meaning"), _rows(entries)) for name, entries in keyed.items()}
    for name, kinds in (
        ("link subjects", subject_table.LINK_KINDS),
        ("reader subjects", subject_table.READER_KINDS),
        ("requester subjects", subject_table.REQUESTER_KINDS),
    ):
        rows = (
            (
                f"`{need.purpose}`",
                f"`{need.template.translate(_BRACKETS)}`",
                "to the origin" if need.toward_origin else "from the origin",
                ", ".join(kind for kind in need.kinds if kind in kinds),
                need.symptom,
            )
            for need in subject_table.NEEDS
            if set(need.kinds) & set(kinds)
        )
        found[name] = _table(("Purpose", "Subject", "Travels", "Needed by", "Without it"), rows)
    found["app subjects"] = _table(("Operation", "Subject", "Clients", "To"), map(_app_row, app_table.RULES))
    found["host variables"] = _table(("Variable", "Default", "Meaning"), _host_variable_rows())
    return found


def _role_options(role: str) -> dict[str, dict[str, Any]]:
    specs = yaml.safe_load((ROOT / "roles" / role / "meta" / "argument_specs.yml").read_text())
    return dict(specs["argument_specs"]["main"]["options"])


def _description(option: dict[str, Any], code: str) -> str:
    """An option's description as one text. `code` is the replacement for Ansible's markup of literal text."""
    description = option["description"]
    return re.sub(r"C\(([^)]*)\)", code, description if isinstance(description, str) else " ".join(description))


def _host_variable_rows() -> Iterator[tuple[str, str, str]]:
    options = _role_options("nats_server")
    for name, variable in host_variables.VARIABLES.fields.items():
        if name.startswith("nats_install_"):
            continue
        # The role's specification leaves out the variables that can hold secrets.
        option = options.get(name, {"description": variable.doc})
        default = f"`{str(option['default']).lower()}`" if "default" in option else ""
        yield f"`{name}`", default, _description(option, r"`\1`")


def _app_row(rule: app_table.AppRule) -> tuple[str, str, str, str]:
    subject = f"`{rule.template.translate(_BRACKETS)}`" + (", to subscribe" if rule.direction == "subscribe" else "")
    operations = ", ".join(operation.replace("_", " ") for operation in rule.operations)
    clients = "all" if rule.clients == app_table.CLIENTS else ", ".join(rule.clients)
    return operations + (" (whole)" if rule.whole else ""), subject, clients, rule.needed_to


def role_defaults(role: str) -> str:
    """They stay comments, because a value here would override the defaults of a role that wraps this one."""
    lines = [
        "---",
        "# This role's variables and their defaults, as `make generate` writes them. The collection applies them",
        "# itself, so that those of a role which wraps this one count. Set a variable in your inventory or play.",
    ]
    for name, option in _role_options(role).items():
        text = _description(option, r"\1")
        setting = yaml.safe_dump({name: option.get("default", "")}).strip()
        lines += ["", *textwrap.wrap(text, 120, initial_indent="# ", subsequent_indent="# "), f"# {setting}"]
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    found = tables()
    pages = {page: page.read_text() for page in sorted((ROOT / "docs" / "reference").glob("*.md"))}
    filled = {page: _REGION.sub(lambda m: m[1] + found[m[2]] + m[3], text) for page, text in pages.items()}
    roles = ("nats_server", "nats_jetstream", "nats_verify")
    defaults = {ROOT / "roles" / role / "defaults" / "main.yml": role_defaults(role) for role in roles}
    return {ROOT / "docs" / "topology.schema.json": schema(), **filled, **defaults}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
