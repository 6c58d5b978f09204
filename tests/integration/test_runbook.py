"""The runbook's commands, as they are written, on an estate that meets each failure in turn."""

import re
import shlex
import shutil

import pytest
import yaml

from tests.support import ansible
from tests.support.client import LOAD
from tests.support.manual import opening_yaml

PAGE = (ansible.ROOT / "docs" / "runbook.md").read_text()


@pytest.mark.matrix
def test_the_runbook_works_as_written(estate):
    variables = opening_yaml("runbook")
    estate.topology = variables.pop("nats_topology")
    estate.variables.update(variables, nats_verify_timeout=180)
    sections = {part.partition("\n")[0]: part for part in PAGE.split("\n## ")[1:]}
    for name in ("hub", "dr", "edge"):
        estate.host(name)

    def follow(title):
        section = sections.pop(title)
        for block in re.findall(r"^```yaml\n(.*?)^```", section, re.MULTILINE | re.DOTALL):
            estate.variables.update(yaml.safe_load(block))
        estate.write()
        commands = re.findall(r"^ansible-playbook (.*)", section, re.MULTILINE)
        return [ansible.playbook(estate.directory, *shlex.split(command)) for command in commands]

    def client(place):
        return estate.client(place, place.partition("/")[0])

    def lose_disk(host):
        estate.kill(host)
        shutil.rmtree(estate.directory / host / "data")

    def send(batch, orders_at="hub/ORDERS", sales=True):
        client(orders_at).publish("orders.x", first=batch * LOAD)
        if sales:
            client("edge/SHOP").publish("sales.x", first=batch * LOAD)

    def holds(place, stream, batches):
        reader = client(place)
        reader.wait_for_count(stream, batches * LOAD, timeout=180)
        assert reader.numbers(stream) == list(range(batches * LOAD))

    estate.deploy()
    send(0)
    holds("hub/ORDERS", "SALES", 1)
    follow("On a schedule")
    # The checkpoint has changed the standby's config.
    assert [estate.play("backup").changed for _run in range(2)] == [True, False]
    assert not estate.play("checkpoint").changed

    send(1)
    holds("hub/ORDERS", "SALES", 2)
    (restored,) = follow("A bad publish")
    assert restored.changes[0].endswith(f"restore; {LOAD} messages, up to sequence {LOAD}; destroys {LOAD} messages")
    holds("edge/SHOP", "OUTBOX", 1)
    estate.play("backup")

    lose_disk("edge")
    follow("An edge has lost its disk")
    send(2)
    holds("hub/ORDERS", "SALES", 3)
    holds("dr/ORDERS", "ALL", 3)

    lose_disk("hub")
    follow("The hub has lost its disk")
    holds("hub/ORDERS", "SALES", 3)
    holds("hub/ORDERS", "ALL", 3)

    plan, switched = follow("A planned switch")
    assert plan.changes == switched.changes != []
    send(3)
    holds("dr/ORDERS", "ALL", 4)

    online = estate.take_offline("hub")
    follow("The primary's site is dead")
    send(4, "dr/ORDERS")
    estate.hosts["hub"] = online
    follow("The old primary is back")
    for place, stream in (("hub/ORDERS", "ALL"), ("dr/ORDERS", "ALL"), ("hub/ORDERS", "SALES")):
        holds(place, stream, 5)
    assert estate.links["orders-dr"]["compared"] == 5 * LOAD
    assert list(sections) == ["A run was killed"]
