"""The render playbook's work: each site's grants as files, for servers that others configure."""

from __future__ import annotations

import glob
import os
from typing import TypeVar

import yaml

from ...module_utils._ansible.results import Result
from ...module_utils._client.connection import public_key
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.targets.fragments import MARK, Fragments
from ...module_utils._core.targets.helm import HelmValues
from ...module_utils._core.targets.nsc import NscCommands
from ...module_utils._core.targets.target import Target
from ...module_utils._host import files
from .._inputs import Inputs

T = TypeVar("T")


def _fragments(inputs: Inputs) -> dict[str, str]:
    return _of_all_sites(Fragments(Rendering(inputs.topology)), inputs)


def _nsc_commands(inputs: Inputs) -> dict[str, str]:
    scripts = _of_all_sites(NscCommands(Rendering(inputs.topology)), inputs)
    if not scripts:
        raise Failure("nats_render_format: nsc is for sites in operator mode. Give one auth: operator.")
    return scripts


def _helm_values(inputs: Inputs) -> dict[str, str]:
    values = _of_all_sites(HelmValues(Rendering(inputs.topology), inputs.hosts, inputs.logins, public_key), inputs)
    if not values:
        raise Failure("nats_render_format: helm is for sites with servers, whose accounts are in their config.")
    heading = f"{MARK} Pass it to the NATS Helm chart with --values.\n"
    return {path: heading + yaml.safe_dump(one, sort_keys=False, width=120) for path, one in values.items()}


def _of_all_sites(target: Target[T], inputs: Inputs) -> dict[str, T]:
    sites = (site for site in inputs.topology.sites.values() if not site.retired)
    return {path: content for site in sites for path, content in target.render(site).items()}


# What writes each format, and the names of its files.
_FORMATS = {"conf": (_fragments, "*.conf"), "helm": (_helm_values, "values.yaml"), "nsc": (_nsc_commands, "grants.sh")}


def render(inputs: Inputs, check_mode: bool) -> Result:
    if "nats_render_dir" not in inputs.options:
        raise Failure("nats_render_dir is not set. Pass the directory to write to, as in -e nats_render_dir=rendered.")
    directory = os.path.abspath(os.path.expanduser(inputs.options["nats_render_dir"]))
    texts_for, pattern = _FORMATS[inputs.options.get("nats_render_format", "conf")]
    wanted = {os.path.join(directory, path): text for path, text in texts_for(inputs).items()}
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
    return {"changed": bool(diffs), "diff": diffs, "warnings": [*inputs.unknown_patterns.values(), *warnings]}
