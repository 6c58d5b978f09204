"""The render playbook's work: each site's blocks as files, for configs that users keep themselves."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator

from ...module_utils._ansible.results import Result
from ...module_utils._core.base.errors import Failure
from ...module_utils._core.conf.emit import emit
from ...module_utils._core.grants.rendering import Rendering
from ...module_utils._core.nats.schema import JSON
from ...module_utils._core.topology import derived_names
from ...module_utils._host import files
from .._inputs import Inputs

_MARK = "# Written by leafwright.nats.render."


def render(inputs: Inputs, check_mode: bool) -> Result:
    if "nats_render_dir" not in inputs.options:
        raise Failure("nats_render_dir is not set. Pass the directory to write to, as in -e nats_render_dir=rendered.")
    directory = os.path.abspath(os.path.expanduser(inputs.options["nats_render_dir"]))
    rendering = Rendering(inputs.topology)
    wanted = {
        os.path.join(directory, path): f"{_MARK} Include it {where}.\n{emit(tree)}"
        for path, where, tree in _fragments(rendering)
    }
    for path in glob.glob(os.path.join(glob.escape(directory), "*", "**", "*.conf"), recursive=True):
        if path not in wanted and (files.read(path) or b"").startswith(_MARK.encode()):
            wanted[path] = ""
    diffs = []
    for path, text in sorted(wanted.items()):
        before = (files.read(path) or b"").decode(errors="replace")
        if before != text:
            diffs.append({"before_header": path, "after_header": path, "before": before, "after": text})
            if not check_mode:
                files.write(path, text.encode(), 0o644) if text else files.remove(path)
    unversioned = sorted({site.path for site in inputs.topology.sites.values() if not site.version})
    warnings = [
        f"{path} has no version, so its flags are not rendered and its links not checked." for path in unversioned
    ]
    return {"changed": bool(diffs), "diff": diffs, "warnings": [*inputs.unknown_patterns.values(), *warnings]}


def _fragments(rendering: Rendering) -> Iterator[tuple[str, str, JSON]]:
    for site in (site for site in rendering.topology.sites.values() if not site.retired):
        for account, blocks in rendering.account_blocks(site).items():
            yield f"{site.name}/accounts/{account}.conf", f"inside account {account}", blocks
        for leaf, account in rendering.leaf_connections(site):
            where = f"inside the user of account {account} that leaf {leaf} logs in as"
            permissions = {"permissions": rendering.blocks.permissions(leaf)}
            yield f"{site.name}/leaves/{derived_names.leaf_user(leaf).removeprefix('leaf-')}.conf", where, permissions
        if site.version:
            flags = rendering.declared_flags(site)
            yield f"{site.name}/feature_flags.conf", "at the top level", {"feature_flags": flags} if flags else {}
