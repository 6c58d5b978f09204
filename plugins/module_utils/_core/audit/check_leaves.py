"""Checks of which servers a leaf connection joins: their domains, and whether the hub lets the leaf in."""

from __future__ import annotations

from collections.abc import Iterator

from ..conf.aliases import DEFAULT_SYSTEM_ACCOUNT
from ..nats import versions
from .findings import Finding, finding
from .network import AccountNode, Network
from .outline import LOOPBACK, Outline, Remote

_OWN_DOMAIN = "Give each JetStream system a domain of its own."


def check_domains(hub: AccountNode) -> Iterator[Finding]:
    """A leaf that also joins the system account extends its hub's JetStream, and is meant to share the domain."""
    first_with: dict[str, Outline] = {}
    for hop in hub.leaf_exits:
        remote = hop.connection.remote if hop.connection else None
        if hop.upward or not (remote and hop.origin_side):
            continue
        leaf = hop.origin_side.config
        if not (leaf.jetstream and leaf.domain) or _extends(leaf):
            continue
        first = first_with.setdefault(leaf.domain, leaf)
        if hub.config.jetstream and hub.config.domain == leaf.domain:
            message = (
                f"This leaf and its hub {hub.config.name} both have the domain {leaf.domain}. A client that names it "
                "gets its own server, and never finds the other's streams."
            )
            yield finding("shared_domain", remote.location, "", message, _OWN_DOMAIN)
        elif first is not leaf and not (leaf.cluster and leaf.cluster == first.cluster):
            message = (
                f"This leaf and {first.name} both have the domain {leaf.domain}. "
                f"Both carry out a request that {hub.config.name} sends there, and the faster one's answer counts."
            )
            yield finding("shared_domain", remote.location, "", message, _OWN_DOMAIN, "warning")


def _extends(leaf: Outline) -> bool:
    return any(remote.account == (leaf.system_account or DEFAULT_SYSTEM_ACCOUNT) for remote in leaf.remotes)


def check_leaf_logins(network: Network, hub: Outline) -> Iterator[Finding]:
    if not (hub.leaf_port and hub.asks_leaves_for_a_user):
        return
    binding = next((login for login in hub.leaf_logins if not login.user), None)
    leaves = [remote for config in network.configs.values() if config is not hub for remote in config.remotes]
    on_port = [remote for remote in leaves if hub.leaf_port in remote.ports]
    anonymous = [remote for remote in on_port if not remote.has_login and (binding or _names(remote, hub))]
    is_refused = hub.version >= versions.LEAF_NEEDS_LOGIN
    since = f"From {versions.LEAF_NEEDS_LOGIN.floor}, a server that has users refuses a leaf without a login"
    account = f"account {binding.account}" if binding else "an account"
    fix = f"Add a user to {account} on {hub.name}, and put its login into each leaf's remote."
    if binding:
        message = f"This binds leaves that give no login to {binding.account}. {since}."
        # If every leaf that was read has a login, the block may only be left over.
        severity = "error" if is_refused and (anonymous or not on_port) else "warning"
        yield finding("leaf_without_login", binding.location, "", message, f"{fix} Then delete this block.", severity)
        return
    for remote in anonymous:
        at = remote.location
        message = f"The remote at {at.config}:{at.file}:{at.line} gives no login. {since}."
        yield finding("leaf_without_login", hub.location, "", message, fix, "error" if is_refused else "warning")


def _names(remote: Remote, hub: Outline) -> bool:
    """Without a user's name to go by, only the address tells this hub from one that was not read."""
    return any(host in LOOPBACK or hub.name in (host, host.partition(".")[0]) for host in remote.hosts)
