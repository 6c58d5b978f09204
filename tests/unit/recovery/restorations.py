"""A stream with a backup of its first ten messages, and the links into and out of it."""

from dataclasses import replace

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.standing import Standing
from ansible_collections.leafwright.nats.plugins.module_utils._core.history.tracking import Ends
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.restoring import Restoration
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from tests.support.topologies import hub_and_leaves
from tests.unit.infos import account, backup, span, stream

ALL = Address("hub", "A", "ALL")
TOPOLOGY = compile_topology(
    {
        "sites": hub_and_leaves([]),
        "streams": {"hub/A/IN": {"subjects": ["in.>"]}, str(ALL): {}, "hub/A/OUT": {}},
        "links": {"in": {"from": "hub/A/IN", "to": str(ALL)}, "out": {"from": str(ALL), "to": "hub/A/OUT"}},
    }
)
INTO, OUT_OF = TOPOLOGY.links
SUBJECTS = {"subjects": ["orders.>"]}
LATER = stream(holds=span(1, 15), **SUBJECTS)
SAVED = backup(stream(**SUBJECTS))
SAVED_COPY = backup(stream(sources=[INTO.source]))


def restoration(info=LATER, saved=SAVED, noted=None, allow=("recreate",), config=None, linked=True, **others):
    declared = replace(TOPOLOGY.streams[ALL], config=config or {}, allow=frozenset(allow), linked=linked)
    return Restoration(declared, saved, account(info, noted=noted, now=77), **others)


def incoming(position=15, link=INTO, copy=LATER, consumer=None, **origin):
    info = stream("IN", **{"holds": span(1, 20), "subjects": ["in.>"], **origin})
    return Standing(Ends(link, info, copy, link.source, consumer, is_attached=True), position)


def outgoing(position, is_mirror=False, filter_subject="", handover=None):
    source = {**OUT_OF.source, "filter_subject": filter_subject}
    copy = stream("OUT", **({"mirror": source} if is_mirror else {"sources": [source]}))
    return Standing(Ends(OUT_OF, LATER, copy, source, is_attached=True, handover=handover), position)
