"""The render playbook's work: each site's grants as files, for servers that others configure."""

from __future__ import annotations

import glob
import math
import os
from typing import NamedTuple, TypeVar

import yaml

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.targets.fragments import MARK, Fragments
from ...module_utils._core.targets.helm import HelmValues
from ...module_utils._core.targets.nsc import NscCommands
from ...module_utils._core.targets.target import Target
from ...module_utils._host import files
from .._inputs import Inputs

T = TypeVar("T")


class _ValuesDumper(yaml.SafeDumper):
    """Quotes all text, since Helm reads more words as booleans and numbers than PyYAML does, such as `Y` and `1e3`."""


_ValuesDumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


class _Rendered(NamedTuple):
    """Each file's text by its path, and what those files leave to be done."""

    texts: dict[str, str]
    notes: list[str]


def _fragments(inputs: Inputs) -> _Rendered:
    target = Fragments(Rendering(inputs.topology), inputs.listed_logins)
    return _Rendered(_of_all_sites(target, inputs), target.notes)


def _nsc_commands(inputs: Inputs) -> _Rendered:
    target = NscCommands(Rendering(inputs.topology), inputs.listed_logins, inputs.own_operator_sites)
    scripts = _of_all_sites(target, inputs)
    if not scripts:
        raise Failure("nats_render_format: nsc is for sites in operator mode. Give one auth: operator.")
    return _Rendered(scripts, target.notes)


def _helm_values(inputs: Inputs) -> _Rendered:
    target = HelmValues(Rendering(inputs.topology), inputs.hosts, inputs.logins, public_key)
    values = _of_all_sites(target, inputs)
    if not values:
        raise Failure("nats_render_format: helm is for sites with servers, whose accounts are in their config.")
    heading = f"{MARK} Pass it to the NATS Helm chart with --values.\n"
    texts = {path: heading + values_text(one) for path, one in values.items()}
    return _Rendered(texts, target.notes)


def values_text(values: JSON) -> str:
    return yaml.dump(values, Dumper=_ValuesDumper, sort_keys=False, width=math.inf, allow_unicode=True)


def _of_all_sites(target: Target[T], inputs: Inputs) -> dict[str, T]:
    sites = (site for site in inputs.topology.sites.values() if not site.retired)
    return {path: content for site in sites for path, content in target.render(site).items()}


# What writes each format, and the names of its files.
_FORMATS = {"conf": (_fragments, "*.conf"), "helm": (_helm_values, "values.yaml"), "nsc": (_nsc_commands, "grants.sh")}


def render(inputs: Inputs, check_mode: bool) -> Result:
    """Write the files that differ, and delete those of an earlier render that are no longer wanted."""
    if "nats_render_dir" not in inputs.options:
        raise Failure("nats_render_dir is not set. Pass the directory to write to, as in -e nats_render_dir=rendered.")
    directory = os.path.abspath(os.path.expanduser(inputs.options["nats_render_dir"]))
    texts_for, pattern = _FORMATS[inputs.options.get("nats_render_format", "conf")]
    rendered = texts_for(inputs)
    wanted = {os.path.join(directory, path): text for path, text in rendered.texts.items()}
    for path in glob.glob(os.path.join(glob.escape(directory), "*", "**", pattern), recursive=True):
        if path not in wanted and MARK.encode() in (files.read(path) or b"")[:100]:
            wanted[path] = ""
    diffs = []
    for path, text in sorted(wanted.items()):
        before = (files.read(path) or b"").decode(errors="replace")
        if before != text:
            diffs.append({"before_header": path, "after_header": path, "before": before, "after": text})
            if text and not check_mode:
                files.write(path, text.encode(), 0o644)
            elif not check_mode:
                files.remove(path)
    unversioned = sorted({site.path for site in inputs.topology.sites.values() if not site.version})
    warnings = [
        f"{path} has no version, so its flags are not rendered and its links not checked." for path in unversioned
    ]
    return {
        "changed": bool(diffs),
        "diff": diffs,
        "lines": list(dict.fromkeys(rendered.notes)),
        "warnings": [
            *inputs.unknown_patterns.values(),
            *inputs.topology.warnings,
            *inputs.listed_logins.warnings,
            *warnings,
        ],
    }
