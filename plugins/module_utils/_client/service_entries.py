"""The job that asks a site's nodes which service exports and imports they have loaded."""

from __future__ import annotations

from dataclasses import dataclass

from .._core.nats.schema import JSON
from .connection import Connection, together

_SECONDS = 3


@dataclass(frozen=True)
class ServiceEntries:
    """Ask this many nodes about these accounts. In operator mode, an account's name is its key."""

    accounts: tuple[str, ...]
    nodes: int


async def service_entries(connection: Connection, work: ServiceEntries) -> list[dict[str, JSON]]:
    """Return, for each node that answers, the `exports` and `imports` of each account that it has loaded."""
    answers = await together(
        connection.collect("$SYS.REQ.SERVER.PING.ACCOUNTZ", {"account": account}, work.nodes, _SECONDS)
        for account in work.accounts
    )
    nodes: dict[str, dict[str, JSON]] = {}
    for account, of_account in zip(work.accounts, answers):
        for answer in of_account:
            if detail := (answer.get("data") or {}).get("account_detail"):
                nodes.setdefault(answer["server"]["id"], {})[account] = _entries(detail)
    return list(nodes.values())


def _entries(detail: JSON) -> JSON:
    exports = [entry for entry in detail.get("exports") or () if entry["type"] == "service"]
    imports = [
        entry for entry in detail.get("imports") or () if entry["type"] == "service" and not entry.get("invalid")
    ]
    return {
        "exports": [
            {"subject": entry["subject"], "many_replies": entry.get("response_type", "Singleton") != "Singleton"}
            for entry in exports
        ],
        "imports": [{"subject": entry["subject"], "account": entry["account"]} for entry in imports],
    }
