"""Each site's grants as nsc commands, for an operator whose keys the collection does not get."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Site
from ..topology.objects import Place
from .fragments import MARK
from .jwts import settings
from .jwts.widest import widest
from .target import Target

_START = f"""#!/bin/sh
{MARK} Run it once, with this site's operator selected in nsc.
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
"""
_TOKEN_FILE = '"$work/activation.jwt"'


class NscCommands(Target[str]):
    def render(self, site: Site) -> dict[str, str]:
        if not site.has_operator:
            return {}
        blocks = self._rendering.blocks
        places = [Place(site.name, account) for account in sorted(site.accounts)]
        exporters = [place.account for place in places if blocks.exports.get(place)]
        others = {place.account for place in places if blocks.imports.get(place)}
        others.update(account for _leaf, account in self._rendering.leaf_connections(site))
        # An importer that is loaded before its exporter stays without its imports, so one that is both goes twice.
        lines = [
            *(line for place in places for line in self._exports(place)),
            *(_nsc("push", {"account": account}) for account in exporters),
            *(line for place in places for line in self._imports(site, place)),
            *self._leaves(site),
            *(_nsc("push", {"account": account}) for account in sorted(others)),
        ]
        return {f"{site.name}/grants.sh": _START + "".join(f"{line}\n" for line in lines)}

    @property
    def _name(self) -> str:
        """Not the mark of a deploy's entries, which a deploy would take for its own."""
        return f"links of {self._rendering.topology.name}"

    def _exports(self, place: Place) -> Iterator[str]:
        for export in widest(self._rendering.blocks.exports.get(place, ())):
            options = {"account": place.account, "name": self._name, "subject": export.subject, "private": True}
            kind = {"service": export.kind == "service", "response-type": "Stream" if export.many_replies else ""}
            yield _nsc("add export", {**options, **kind})

    def _imports(self, site: Site, place: Place) -> Iterator[str]:
        importer = site.accounts[place.account].get("key", place.account)
        for item in self._rendering.blocks.imports.get(place, ()):
            granted = {"account": item.account, "subject": item.subject, "target-account": importer}
            yield f"{_nsc('generate activation', granted)} --output-file={_TOKEN_FILE}"
            local = item.local if item.local != item.subject else ""
            imported = {"account": place.account, "name": self._name, "local-subject": local}
            yield f"{_nsc('add import', imported)} --token={_TOKEN_FILE}"
            yield f"rm {_TOKEN_FILE}"

    def _leaves(self, site: Site) -> Iterator[str]:
        blocks = self._rendering.blocks
        for leaf, account in self._rendering.leaf_connections(site):
            name = derived_names.leaf_user(leaf)
            allowed = ([entry.value for entry in blocks.allowed(leaf, way)] for way in ("publish", "subscribe"))
            template = settings.leaf_template(*allowed)
            permissions = {f"allow-{way}": _list(template[way]["allow"]) for way in ("pub", "sub")}
            scope = {"role": name, **permissions, "conn-type": _list(template["allowed_connection_types"])}
            yield _nsc("edit signing-key", {"account": account, "sk": "generate", **scope})
            yield _nsc("add user", {"account": account, "name": name, "private-key": name})


def _nsc(command: str, options: JSON) -> str:
    """Each value is joined to its option, so that one that begins with a dash stays a value."""
    words = (
        f"--{name}" if value is True else f"--{name}={shlex.quote(value)}" for name, value in options.items() if value
    )
    return " ".join(["nsc", command, *words])


def _list(values: list[str]) -> str:
    """nsc reads a list as a line of CSV."""
    return ",".join('"' + value.replace('"', '""') + '"' if "," in value or '"' in value else value for value in values)
