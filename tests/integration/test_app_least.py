"""An app's permissions are the least that its client needs, and leave out what it has not declared."""

import asyncio
import copy
import json

import nats.errors
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import inline
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.app_permissions import permission_block
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from tests.support.app_operations import OPERATIONS, Job, data_at, declare, failures, fill, needs_node
from tests.support.client import run
from tools.loopback import wait_for

DATA = "hub/DATA"
# The reasons that the table gives for subjects which an operation does not need.
FOR_VERIFY = "$SYS.REQ.USER.INFO"
OTHER_FORMAT = {
    "v1": ("$JS.ACK.*.*.", "$JS.FC.*.*."),
    "v2": ("$JS.ACK.EVENTS", "$JS.FC.EVENTS", "$JS.FC.KV", "$JS.FC.OBJ"),
}


class Server:
    """One server with the data, whose users have exactly the permissions that they are given."""

    def __init__(self, direct, topology, subject_format="v1"):
        self.direct = direct
        direct.topology = {"sites": {"hub": {"hosts": ["hub"], "accounts": ["DATA"]}}, **topology}
        compiled = compile_topology(copy.deepcopy(direct.topology))
        self.permissions = {app.name: permission_block(app) for app in compiled.apps}
        self._flags = f"feature_flags {{ js_ack_fc_v2: {json.dumps(subject_format == 'v2')} }}\n"

    def start(self):
        direct = self.direct
        del direct.topology["apps"]
        direct.topology["services"] = {}
        direct.start()
        users = "".join(
            inline({"user": name, "password": "hush", "permissions": permissions}) + "\n"
            for name, permissions in self.permissions.items()
        )
        opening = 'DATA: {\n    jetstream: "enabled"\n    users: [\n'
        direct.restart("hub", lambda text: self._flags + replaced(text, opening, opening + users))
        direct.converge()
        self.owner = direct.client(DATA)
        fill(self.owner)

    def context(self, name):
        return {
            "url": self.direct.url("hub"),
            "user": name,
            "password": "hush",
            "inbox_prefix": f"_INBOX_hub.DATA.{name}",
        }

    def job(self, operation, name, seconds):
        caller = {"url": self.direct.url("hub"), **self.direct.login(DATA)}
        return Job(operation, name, self.context(name), caller=caller, seconds=seconds)


def replaced(text, old, new):
    assert old in text, text
    return text.replace(old, new)


def permissions_in_order(operation, client, name):
    topology = {"sites": {"hub": {"hosts": "hub", "accounts": ["DATA"]}}, **data_at(DATA)}
    topology["services"]["stock"]["callers"] = [DATA]
    declare(topology, name, operation, client, DATA, DATA)
    block = permission_block(compile_topology(topology).apps[0])
    return [(way, subject) for way in ("publish", "subscribe") for subject in block[way]["allow"]]


# `writes` includes reading, and a service's inbox is for verify alone.
def is_needed(operation, subject, subject_format):
    if subject == FOR_VERIFY or subject.startswith(OTHER_FORMAT[subject_format]):
        return False
    if operation == "write_keys":
        return subject.startswith("$KV.")
    if operation == "write_objects":
        return subject.startswith("$O.") or ".PURGE." in subject
    return not (operation == "serve" and subject.startswith("_INBOX"))


@pytest.mark.matrix
@pytest.mark.parametrize("subject_format", ["v1", "v2"])
@pytest.mark.parametrize("client", ["python", pytest.param("js", marks=needs_node)])
def test_without_any_one_of_its_subjects_an_operation_fails(direct, client, subject_format):
    topology, cases = data_at(DATA), {}
    for operation in OPERATIONS:
        declare(topology, f"{operation}-all", operation, client, DATA, DATA)
        for number in range(len(permissions_in_order(operation, client, "any"))):
            name = f"{operation}-{number}"
            way, subject = permissions_in_order(operation, client, name)[number]
            is_of_a_format = subject.startswith(("$JS.ACK.", "$JS.FC."))
            if is_needed(operation, subject, subject_format) and (subject_format == "v1" or is_of_a_format):
                declare(topology, name, operation, client, DATA, DATA)
                cases[name] = operation, way, subject
    server = Server(direct, topology, subject_format)
    for name, (_operation, way, subject) in cases.items():
        server.permissions[name][way]["allow"].remove(subject)
        server.permissions[name][way]["allow"].append("nothing")
    server.start()

    # The controls pass in the time that the others are given.
    assert failures(client, [server.job(operation, f"{operation}-all", 15) for operation in OPERATIONS]) == {}
    failed = failures(client, [server.job(operation, name, 15) for name, (operation, _way, _subject) in cases.items()])
    assert [case for name, case in cases.items() if name not in failed] == []


def test_an_app_cannot_remove_what_it_reads_or_hear_another_apps_answers(direct, connect):
    topology = data_at(DATA)
    topology["consumers"][f"{DATA}/EVENTS/theirs"] = {}
    topology["apps"]["reader"] = {"in": DATA, "reads": [f"{DATA}/{name}" for name in ("EVENTS", "prices", "files")]}
    topology["apps"]["other"] = {"in": DATA, "calls": ["stock"]}
    server = Server(direct, topology)
    server.start()
    streams = ("EVENTS", "KV_prices", "OBJ_files")
    before = [server.owner.stream(name)["state"] for name in streams]
    reader, other = (
        connect(direct.url("hub"), name, "hush", inbox_prefix=f"_INBOX_hub.DATA.{name}") for name in ("reader", "other")
    )

    forbidden = [
        f"$JS.API.STREAM.{verb}.{name}" for verb in ("PURGE", "DELETE", "UPDATE", "MSG.DELETE") for name in streams
    ]
    forbidden += ["$JS.API.CONSUMER.DELETE.EVENTS.theirs", "$KV.prices.eu.0", "$O.files.M.bGFyZ2U=", "events.eu.0"]
    for subject in forbidden:
        run(reader.nc.publish(subject, b'{"seq": 1}', reply=reader.nc.new_inbox()))
    inboxes = ["_INBOX_hub.DATA.other.>", "_INBOX_hub.DATA.>", "_INBOX_hub.DATA.*.>", "_INBOX.>", ">"]
    subscriptions = [run(reader.nc.subscribe(subject)) for subject in inboxes]
    wait_for(lambda: len(reader.errors) == len(forbidden) + len(inboxes), "a refusal of each")
    assert other.request("stock.count") == 7

    assert all("permissions violation" in str(error) for error in reader.errors)
    for subscription in subscriptions:
        with pytest.raises((nats.errors.TimeoutError, asyncio.TimeoutError)):
            run(subscription.next_msg(0.1))
    assert [server.owner.stream(name)["state"] for name in streams] == before
    assert "theirs" in server.owner.consumers("EVENTS")
