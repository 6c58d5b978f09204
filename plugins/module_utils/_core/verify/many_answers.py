"""Tell from the entries that servers have loaded whether several answers to one request pass an import.

A probe could only show that by making a call.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..accounts.admission import MergedExports
from ..accounts.model import Account, Export, Import
from ..nats import subjects
from ..nats.schema import JSON


def pass_the_import(subject: str, exporter: str, importer: str, nodes: Iterable[Mapping[str, JSON]]) -> bool | None:
    """Return False if any node lets only one answer through, and None if no node shows the import.

    Each of `nodes` has the service `exports` and `imports` of the accounts that it has loaded.
    """
    found = [_on_node(subject, exporter, importer, node) for node in nodes if exporter in node and importer in node]
    known = [passes for passes in found if passes is not None]
    return all(known) if known else None


def _on_node(subject: str, exporter: str, importer: str, node: Mapping[str, JSON]) -> bool | None:
    carriers = [
        Import("service", exporter, one["subject"], one["subject"])
        for one in node[importer]["imports"]
        if one["account"] == exporter and subjects.covers(one["subject"], subject)
    ]
    if not carriers:
        return None
    exports = [Export("service", one["subject"], many_replies=one["many_replies"]) for one in node[exporter]["exports"]]
    offers = MergedExports(Account(exporter, exports=tuple(exports)))
    return any(not offers.with_one_reply(carrier) for carrier in carriers)
