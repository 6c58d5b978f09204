"""The creds files that people hand on themselves: applications', and those of leaves with hand-written configs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Mapping

from ...module_utils._core.base.errors import Problems, listing
from ...module_utils._core.deploy.plan import PlanEntry
from ...module_utils._core.targets.stamps import HEADER
from ...module_utils._core.topology import derived_names
from ...module_utils._core.topology.model import Site
from ...module_utils._core.topology.objects import Place
from ...module_utils._host import files
from .._inputs import Inputs


def directory_of(inputs: Inputs, site: str) -> str:
    return str(os.path.join(os.path.abspath(os.path.expanduser(inputs.options["nats_creds_dir"])), site))


def changed(inputs: Inputs, site: Site) -> dict[str, str]:
    """Return the new text of each creds file that changes. An empty text means that the file is to be deleted."""
    if "nats_creds_dir" not in inputs.options:
        return {}
    directory = directory_of(inputs, site.name)
    keys = inputs.logins.operators[site.name]
    wanted = {
        os.path.join(directory, account, f"{name}.creds"): HEADER + keys.creds(account, role)
        for account, name, role in _logins(inputs, site)
    }
    for path in glob.glob(os.path.join(glob.escape(directory), "*", "*.creds")):
        if (files.read(path) or b"").startswith(HEADER.encode()):
            wanted.setdefault(path, "")
    return {path: text for path, text in wanted.items() if text.encode() != files.read(path)}


def described(site: Site, creds: Mapping[str, str]) -> Iterator[PlanEntry]:
    for path, text in sorted(creds.items()):
        *_directory, account, file = path.split(os.sep)
        yield PlanEntry("write" if text else "delete", "creds", f"{site.name}/{account}", file)


def write(creds: Mapping[str, str]) -> None:
    for path, text in creds.items():
        if text:
            files.write(path, text.encode())
        else:
            files.remove(path)


def warn_if_unwritten(inputs: Inputs, site: Site, changes: Iterable[PlanEntry], problems: Problems) -> None:
    new = {(change.address, change.name) for change in changes if (change.kind, change.action) == ("user", "create")}
    names = [name for account, name, _role in _logins(inputs, site) if (f"{site.name}/{account}", name) in new]
    if names and "nats_creds_dir" not in inputs.options:
        problems.warn("", f"{listing(names)} can log in only with a creds file. Set nats_creds_dir to get it.")


def _logins(inputs: Inputs, site: Site) -> Iterator[tuple[str, str, str]]:
    """Yield the account, the user name and the signing key's role of each login that gets a creds file."""
    accounts = list(site.accounts)
    if inputs.logins.operators[site.name].is_ours:
        accounts.append(site.system_account)
    for account in accounts:
        for user in inputs.logins.users(Place(site.name, account)):
            yield account, user.name, user.name
    for app in inputs.topology.apps_at(site.name):
        if not inputs.logins.apps.is_listed(app):
            yield app.place.account, app.name, inputs.logins.apps.of(app)[0].name
    for leaf in inputs.topology.sites.values():
        if leaf.hub == site.name and leaf.name in inputs.hand_written_sites and not leaf.retired:
            for local, account in leaf.bindings.items():
                if role := inputs.logins.leaf_role(Place(leaf.name, local)):
                    yield account, derived_names.leaf_user(Place(leaf.name, local)), role
