"""Changes that would lock a server in operator mode, or a leaf of it, out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..base.errors import Problems
from ..targets.jwts.marks import Marks
from ..targets.jwts.stored import Resolver
from ..topology.logins import Logins
from ..topology.model import Site, Topology
from ..topology.objects import Place
from ..topology.operator_keys import OperatorKeys
from .messages import Inspection


def check_deployed_operator(inspections: Mapping[str, Inspection], keys: OperatorKeys, problems: Problems) -> bool:
    """Whether any of these hosts has our operator already, that of this secret or that of the previous one."""
    known = (keys.signer.public, *keys.previous_signers)
    for name, found in inspections.items():
        if found.operator and found.operator not in known:
            problems.add(
                name,
                "its operator does not come from this nats_secret, and would be replaced with all its logins. If the "
                "secret has changed, set nats_secret_previous to the old one. If the operator is someone else's, set "
                "nats_server_config_mode: splice and give its signing key in nats_credentials.operators.",
            )
    return any(found.operator in known for found in inspections.values())


def routes_that_wait(topology: Topology, logins: Logins, inspections: Mapping[str, Inspection]) -> Iterator[str]:
    """A new operator takes a roll, which a new route login would split. That follows by a reload, in the next pass."""
    for name, keys in logins.operators.items():
        site = topology.sites[name]
        deployed = {inspections[host].operator for host in site.hosts if host in inspections}
        if not deployed.isdisjoint(keys.previous_signers) and (route := logins.route_derivation(site)):
            yield route.purpose


def would_be_locked_out(leaf: Site, logins: Logins, unchanging_hub: Resolver | None, marks: Marks) -> bool:
    """Whether this leaf's creds cannot be issued, or its hub knows it only by another key and stays as it is."""
    keys = logins.operators[leaf.hub]
    for local, account in leaf.bindings.items():
        role = logins.leaf_role(Place(leaf.name, local))
        if role and not keys.is_known(account):
            return True
        stored = unchanging_hub.accounts.get(keys.account_key(account)) if unchanging_hub and role else None
        scopes = stored.scopes if stored else ()
        held = [one["key"] for one in scopes if marks.role_of(one).partition("#")[0] == role.partition("#")[0]]
        if held and keys.scope_keys(account, role)[0] not in held:
            return True
    return False
