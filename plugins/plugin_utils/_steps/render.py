"""The render playbook's work: each site's blocks as files, for configs that users keep themselves."""

from __future__ import annotations

import glob
import os

from ...module_utils._ansible.results import Result
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.targets.fragments import MARK, Fragments
from ...module_utils._core.targets.nsc import NscCommands
from ...module_utils._core.targets.target import Target
from ...module_utils._host import files
from .._inputs import Inputs

# Each format's target, and the names of its files.
_FORMATS: dict[str, tuple[type[Target[str]], str]] = {"conf": (Fragments, "*.conf"), "nsc": (NscCommands, "grants.sh")}


def render(inputs: Inputs, check_mode: bool) -> Result:
    if "nats_render_dir" not in inputs.options:
        raise Failure("nats_render_dir is not set. Pass the directory to write to, as in -e nats_render_dir=rendered.")
    directory = os.path.abspath(os.path.expanduser(inputs.options["nats_render_dir"]))
    form, pattern = _FORMATS[inputs.options.get("nats_render_format", "conf")]
    target = form(Rendering(inputs.topology))
    sites = [site for site in inputs.topology.sites.values() if not site.retired]
    wanted = {os.path.join(directory, path): text for site in sites for path, text in target.render(site).items()}
    if form is NscCommands and not wanted:
        raise Failure("nats_render_format: nsc is for sites in operator mode. Give one auth: operator.")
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
