"""A primary with a standby, and the steps that tests of a failover share."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan
from tests.support.client import run
from tests.support.topologies import hub_and_leaves
from tools.servers import NEWEST


def standby(direct, version=NEWEST, primary=None, copy=None):
    """The hub has the primary, and the leaf dr its standby. Returns the link, and a client at each."""
    direct.topology = {
        "sites": hub_and_leaves(["dr"]),
        "streams": {"hub/A/ALL": {"subjects": ["orders.>"], **(primary or {})}, "dr/L/ALL": dict(copy or {})},
        "links": {"dr": {"from": "hub/A/ALL", "to": "dr/L/ALL", "mode": "standby"}},
        "consumers": {"hub/A/ALL/billing": {"deliver_policy": "all", "ack_wait": "2s"}},
    }
    for site in ("hub", "dr"):
        direct.host(site, version)
    direct.start()
    direct.converge()
    return direct.topology["links"]["dr"], direct.client("hub/A"), direct.client("dr/L")


def switch(direct, link, primary):
    """Deploy, after a check that has to foresee the same changes."""
    link["primary"] = primary
    planned = direct.converge(check_mode=True)
    done = direct.converge(drain_timeout=60)
    assert DeployPlan.of([done.described]).digest == DeployPlan.of([planned.described]).digest, (done, planned)
    return done


def take(client, stream, consumer, count):
    async def fetch():
        subscription = await client.nc.jetstream().pull_subscribe_bind(consumer, stream)
        messages = await subscription.fetch(count, timeout=10)
        for message in messages:
            await message.ack_sync()
        return [int(message.data.split(b" ")[1]) for message in messages]

    return run(fetch())


def comes_back(direct, site):
    direct.restart(site)
    direct.wait_for_leaf("dr")


def fails_over_with_a_tail(direct, link, write_tail):
    """Cut the standby off, let the primary take more, kill it, and make the standby the primary."""
    direct.relays["dr"].cut()
    write_tail()
    direct.kill("hub")
    direct.relays["dr"].mend()
    link["primary"] = "copy"
    direct.converge()
