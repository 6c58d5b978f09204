"""Two runs at once that hand one link over to a durable."""

from ansible_collections.leafwright.nats.plugins.module_utils._workflows import converge
from tests.support.client import LOAD
from tests.support.topologies import add_link, hub_and_leaves


def test_a_run_does_not_finish_a_hand_over_that_another_has_just_finished(direct, monkeypatch):
    """The slow run has seen the source detached, and asks for the copy's position once the source runs again."""
    direct.topology = {"sites": hub_and_leaves([])}
    add_link(direct.topology, "up", "hub/A", "hub/A")
    direct.start()
    direct.converge()
    client = direct.client("hub/A")
    client.publish("up.x")
    client.wait_for_count("C-up", LOAD)
    direct.topology["links"]["up"]["consumer"] = "durable"
    find_standings = converge.find_standings

    def overtaken(*arguments):
        if not client.stream("C-up")["config"].get("sources"):
            monkeypatch.undo()
            direct.converge()
            client.publish("up.x", first=LOAD)
            client.wait_for_count("C-up", 2 * LOAD)
        return find_standings(*arguments)

    monkeypatch.setattr(converge, "find_standings", overtaken)
    direct.converge()
    client.publish("up.x", first=2 * LOAD)
    client.wait_for_count("C-up", 3 * LOAD, 30)
    assert client.numbers("C-up") == list(range(3 * LOAD))
