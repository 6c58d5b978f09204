"""Links from an origin that limits its consumers."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import wait_for

pytestmark = pytest.mark.matrix
SECOND = 10**9


def limited(direct, version, limits, **link):
    for host in ("hub", "one"):
        direct.host(host, version)
    direct.topology = {"sites": hub_and_leaves(["one"])}
    add_link(direct.topology, "up", "one/L", "hub/A", **link)
    direct.topology["streams"]["one/L/O-up"]["consumer_limits"] = limits
    direct.start()
    return direct.client("one/L"), direct.client("hub/A")


@pytest.mark.parametrize("version", ["2.10.26", "2.14.6", "2.15.1"])
@pytest.mark.parametrize(
    ("limits", "code"), [({"max_ack_pending": 500}, 10082), ({"inactive_threshold": 9 * SECOND}, 10153)]
)
def test_a_link_that_the_server_would_shut_out_is_refused_before_anything_is_built(direct, version, limits, code):
    declared = {key: f"{value // SECOND}s" if value > SECOND else value for key, value in limits.items()}
    origin, copy = limited(direct, version, declared)
    with pytest.raises(Failure, match=rf"O-up.consumer_limits: links.up cannot read this stream: .*{code}"):
        direct.converge()
    assert (origin.stream("O-up"), copy.stream("C-up")) == (None, None)
    origin.add_stream("O", consumer_limits=limits)
    origin.add_stream("C", sources=[{"name": "O"}])
    wait_for(lambda: origin.stream("C")["sources"][0].get("error", {}).get("err_code") == code, "the server's refusal")


@pytest.mark.parametrize(
    ("version", "limits", "link"),
    [
        ("2.14.6", {"max_ack_pending": 50}, {"consumer": "durable"}),
        ("2.15.1", {"max_ack_pending": 50}, {"consumer": "durable", "mode": "standby"}),
        ("2.14.6", {"max_ack_pending": 50}, {"retention": "workqueue", "consumer": "managed"}),
        ("2.10.26", {"inactive_threshold": "10s"}, {}),
    ],
)
def test_a_link_whose_consumer_fits_the_limits_copies_everything(direct, version, limits, link):
    origin, copy = limited(direct, version, limits, **link)
    assert direct.converge().warnings == []
    origin.publish("up.x")
    copy.wait_for_count("C-up", LOAD)
    assert copy.numbers("C-up") == list(range(LOAD))


def test_a_link_that_is_shut_out_runs_again_through_a_durable(direct):
    origin, copy = limited(direct, "2.14.6", {})
    direct.converge()
    origin.publish("up.x")
    copy.wait_for_count("C-up", LOAD)
    origin.api("STREAM.UPDATE.O-up", {**origin.stream("O-up")["config"], "consumer_limits": {"max_ack_pending": 500}})
    (warning,) = direct.converge().warnings
    assert "give the link consumer: durable" in warning
    direct.topology["links"]["up"]["consumer"] = "durable"
    direct.start()
    assert direct.converge().warnings == []
    origin.publish("up.x", first=LOAD)
    copy.wait_for_count("C-up", 2 * LOAD)
    assert copy.numbers("C-up") == list(range(2 * LOAD))
