"""A standby link whose copy has just been declared the primary, and its two ends at each stage of the switch."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.recovery.switching import Pair
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Address
from tests.support.topologies import hub_and_leaves
from tests.unit.infos import account, stream

OLD, NEW = Address("hub", "A", "ALL"), Address("dr", "L", "ALL")
IDLE = ["_LEAFWRIGHT.unlinked.ALL"]
OFFLINE = object()


def switched(old=None, new=None, streams=None, links=None, consumers=None, **link):
    """The topology, and its standby link."""
    topology = compile_topology(
        {
            "sites": hub_and_leaves(["dr"]),
            "streams": {str(OLD): {"subjects": ["orders.>"], **(old or {})}, str(NEW): new or {}, **(streams or {})},
            "links": {
                "dr": {"from": str(OLD), "to": str(NEW), "mode": "standby", "primary": "copy", **link},
                **(links or {}),
            },
            "consumers": consumers or {},
        }
    )
    return topology, next(one for one in topology.links if one.standby)


TOPOLOGY, LINK = switched()


def taking(**options):
    return stream(subjects=["orders.>"], **options)


def fenced(**options):
    return stream(subjects=IDLE, marks={ownership.FENCED: '["orders.>"]'}, **options)


def mirror(**options):
    return stream(mirror={"name": "ALL"}, **options)


def promoted(mark, **options):
    return taking(marks={ownership.PROMOTED: mark}, **options)


def pair(new, old, consumers=(), carried=(), noted=None, link=LINK):
    """`consumers` and `noted` are at the old primary, and `carried` are the new primary's consumers."""
    old_account = None if old is OFFLINE else account(old, consumers=consumers, noted=noted)
    return Pair(link, account(new, consumers=carried), old_account)
