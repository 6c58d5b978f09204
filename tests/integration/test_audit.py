"""Each finding that predicts a stall: the stall on a real server, the audit's own fix, and then the flow."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import (
    LiveStream,
    audit_streams,
    audit_together,
    outline_of,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from tests.support.client import LOAD, run
from tests.support.handwritten import (
    CREATE,
    CREATE_FILTERED,
    DELIVER,
    FC_V1,
    FC_V2,
    LINK,
    REPLIES,
    V2_ON,
    accounts,
    hub,
    leaf,
    requests,
    with_fix,
    without,
)
from tests.support.server import check_config
from tools.loopback import free_port, wait_for

FLOW_CONTROL_STALL = 10228
RESET = "$JS.API.CONSUMER.RESET.EVENTS.COPIER"
DURABLE = {"name": "COPIER", "deliver_subject": "DELIVER.COPY.d"}


def outlines(*servers):
    return [outline_of(parse_file(s.config), Version.parse(s.version), s.directory.name) for s in servers]


def faults(*servers):
    return [found for found in audit_together(outlines(*servers)) if found.severity != "note"]


def restart(*servers):
    """A restart applies leaf permissions and flags too, and ends a source's back-off."""
    for server in reversed(servers):
        server.stop()
    for server in servers:
        server.start()


def wait_for_leaf(server):
    wait_for(lambda: server.monitor("leafz")["leafnodes"], "the leaf to connect")


def repair(servers, code, find=faults):
    """Apply the fixes one by one, as a user would, until the audit has no more."""
    assert find(*servers)[0].code == code
    for _ in range(8):
        for found in find(*servers)[:1]:
            (config,) = (server.config for server in servers if str(server.config) == found.file)
            config.write_text(with_fix(config.read_text(), found))
    assert find(*servers) == []
    restart(*servers)


def start_copy(origin, target, api, **source):
    origin.add_stream("EVENTS", subjects=["events.>"])
    origin.publish("events.a")
    if "consumer" in source:
        origin.add_consumer("EVENTS", "COPIER", ack_policy="flow_control", deliver_subject=DURABLE["deliver_subject"])
    external = {"api": api, "deliver": "DELIVER.COPY"}
    target.add_stream("COPY", sources=[{"name": "EVENTS", "external": external, **source}])


def assert_stalls(target, on_flow_control):
    if on_flow_control:
        wait_for(lambda: target.stream("COPY")["sources"][0].get("error", {}).get("err_code") == FLOW_CONTROL_STALL)
        assert 0 < target.count("COPY") < LOAD
    else:
        with pytest.raises(TimeoutError):
            wait_for(lambda: target.count("COPY"), timeout=1)


ACCOUNT_CASES = {
    "no flow control": (accounts(without(LINK, FC_V1, FC_V2)), {}, "missing_subject", True),
    "v1 only with the flag on": (V2_ON + accounts(without(LINK, FC_V2)), {}, "v1_only", True),
    "flow control for another consumer": (
        accounts([*without(LINK, FC_V1, FC_V2), "$JS.FC.EVENTS.dur.>"]),
        {},
        "missing_subject",
        True,
    ),
    "a durable with v2 only": (accounts([RESET, FC_V2, DELIVER]), {"consumer": DURABLE}, "missing_subject", True),
    "delivery not imported": (accounts(LINK, without(LINK, DELIVER)), {}, "export_not_imported", False),
    "no filtered create": (
        accounts(without(LINK, CREATE_FILTERED)),
        {"filter_subject": "events.>"},
        "one_create_form",
        False,
    ),
    "no bare create": (accounts(without(LINK, CREATE)), {}, "one_create_form", False),
}


@pytest.mark.parametrize("case", ACCOUNT_CASES)
def test_a_link_between_accounts_stalls_as_predicted_and_flows_with_the_fix(start_server, connect, case):
    body, source, code, on_flow_control = ACCOUNT_CASES[case]
    server = start_server(body)
    target = connect(server.url, "target", "hush-target")
    start_copy(connect(server.url, "origin", "hush-origin"), target, "ACC.ORIGIN.API", **source)
    assert_stalls(target, on_flow_control)
    live = [LiveStream(server.directory.name, "TARGET", target.stream("COPY")["config"])]
    assert [found.severity for found in audit_streams(outlines(server), live)] == ["error"]

    repair([server], code)
    connect(server.url, "target", "hush-target").wait_for_count("COPY", LOAD)
    assert audit_streams(outlines(server), live) == []


UNDOMAINED = without(LINK, DELIVER)
# The origin's end, what its reader may send and receive, more of the leaf's config, the code, and the kind of stall.
LEAF_CASES = {
    "no replies": ("HUB", requests("HUB"), [DELIVER], "", "missing_subject", False),
    "the API without its domain": ("HUB", UNDOMAINED, REPLIES, "", "api_without_domain", False),
    "narrowed replies": ("HUB", requests("HUB"), [DELIVER, "$JSC.R.HUB.*.EVENTS.>"], "", "narrow_reply", False),
    "deny_imports": ("HUB", requests("HUB"), REPLIES, 'deny_imports: [ "DELIVER.>" ]', "denied_subject", False),
    "deny_exports": ("HUB", requests("HUB"), REPLIES, 'deny_exports: [ "$JS.FC.>" ]', "denied_subject", True),
    "flow control to the leaf": ("LEAF", requests("LEAF")[:2], REPLIES, "", "missing_subject", True),
}


def start_pair(start_server, origin_end, sent, received, remote="", **leaf_options):
    port = free_port()
    permissions = (sent, received) if origin_end == "HUB" else (received, sent)
    servers = [
        start_server(hub(*permissions, port), "hub", domain="HUB"),
        start_server(leaf(port, remote), "leaf", domain="LEAF", **leaf_options),
    ]
    wait_for_leaf(servers[0])
    return servers


def log_in(connect, server):
    return connect(server.url, server.directory.name, f"hush-{server.directory.name}")


@pytest.mark.parametrize("case", LEAF_CASES)
def test_a_link_over_a_leaf_stalls_as_predicted_and_flows_with_the_fix(start_server, connect, case):
    origin_end, sent, received, remote, code, on_flow_control = LEAF_CASES[case]
    servers = start_pair(start_server, origin_end, sent, received, remote)
    origin, copy = servers if origin_end == "HUB" else reversed(servers)
    target = log_in(connect, copy)
    start_copy(log_in(connect, origin), target, f"$JS.{origin_end}.API")
    assert_stalls(target, on_flow_control)
    live = [LiveStream(copy.directory.name, "SHOP" if copy is servers[1] else "MAIN", target.stream("COPY")["config"])]
    assert [found.severity for found in audit_streams(outlines(*servers), live)] == ["error"]
    # Made again once the leaf is back: a request sent before that would wait half a minute for its answer.
    target.api("STREAM.DELETE.COPY")

    repair(servers, code)
    wait_for_leaf(servers[0])
    target = log_in(connect, copy)
    target.api("STREAM.CREATE.COPY", live[0].stream)
    target.wait_for_count("COPY", LOAD)
    assert audit_streams(outlines(*servers), live) == []


def test_an_account_that_imports_a_leafs_stream_needs_the_imports_reply_subject(start_server, connect):
    port, link = free_port(), [*requests("LEAF"), DELIVER]
    edge_user = hub(REPLIES, requests("LEAF"), port).partition("{ user: edge")[2].partition("\n    ]")[0]
    body = accounts(link).replace("hush-origin }", f"hush-origin }}, {{ user: edge{edge_user}")
    servers = [
        start_server(f'leafnodes {{ listen: "127.0.0.1:{port}" }}\n{body}', "hub", domain="HUB"),
        start_server(leaf(port), "leaf", domain="LEAF"),
    ]
    wait_for_leaf(servers[0])
    target = connect(servers[0].url, "target", "hush-target")
    start_copy(log_in(connect, servers[1]), target, "$JS.LEAF.API")
    assert_stalls(target, on_flow_control=False)
    live = [LiveStream("hub", "TARGET", target.stream("COPY")["config"])]
    for (found,) in (faults(*servers), audit_streams(outlines(*servers), live)):
        assert found.fix.endswith('"_R_.>"')
    target.api("STREAM.DELETE.COPY")

    repair(servers, "missing_subject")
    wait_for_leaf(servers[0])
    target = connect(servers[0].url, "target", "hush-target")
    target.api("STREAM.CREATE.COPY", live[0].stream)
    target.wait_for_count("COPY", LOAD)


def test_a_source_whose_prefix_leads_nowhere_flows_once_it_is_corrected(start_server, connect):
    server = start_server(accounts())
    target = connect(server.url, "target", "hush-target")
    start_copy(connect(server.url, "origin", "hush-origin"), target, "ACC.ORIGN.API")
    assert_stalls(target, on_flow_control=False)
    copy = target.stream("COPY")["config"]
    live = [LiveStream(server.directory.name, "TARGET", copy)]
    assert [found.code for found in audit_streams(outlines(server), live)] == ["no_route"]
    copy["sources"][0]["external"]["api"] = "ACC.ORIGIN.API"
    assert audit_streams(outlines(server), live) == []
    target.api("STREAM.UPDATE.COPY", copy)
    target.wait_for_count("COPY", LOAD)


def test_only_the_live_check_sees_that_a_source_uses_another_deliver_prefix(start_server, connect):
    server = start_server(accounts([*without(LINK, DELIVER), "DELIVER.OTHER.>"]))
    target = connect(server.url, "target", "hush-target")
    start_copy(connect(server.url, "origin", "hush-origin"), target, "ACC.ORIGIN.API")
    assert_stalls(target, on_flow_control=False)
    assert faults(server) == []
    live = [LiveStream(server.directory.name, "TARGET", target.stream("COPY")["config"])]
    repair([server], "missing_subject", lambda *servers: audit_streams(outlines(*servers), live))
    connect(server.url, "target", "hush-target").wait_for_count("COPY", LOAD)


def test_a_fetch_gets_one_message_until_the_export_streams_its_replies(start_server, connect):
    server = start_server(accounts(["$JS.API.CONSUMER.MSG.NEXT.EVENTS.*", "$JS.ACK.>"]))
    origin = connect(server.url, "origin", "hush-origin")
    origin.add_stream("EVENTS", subjects=["events.>"])
    origin.publish("events.a", 5)
    for name in ("before", "after"):
        origin.add_consumer("EVENTS", name, ack_policy="explicit")

    async def fetch(client, name):
        reader = await client.nc.jetstream(prefix="ACC.ORIGIN.API").pull_subscribe_bind(name, "EVENTS")
        return len(await reader.fetch(5, timeout=2))

    assert run(fetch(connect(server.url, "target", "hush-target"), "before")) == 1
    repair([server], "single_response")
    assert run(fetch(connect(server.url, "target", "hush-target"), "after")) == 5


def test_a_hub_without_a_domain_answers_once_it_has_the_suggested_one(start_server, connect):
    port = free_port()
    servers = [start_server(hub(requests("HUB"), REPLIES, port), "hub"), start_server(leaf(port), "leaf", domain="L")]
    wait_for_leaf(servers[0])
    target = log_in(connect, servers[1])
    start_copy(log_in(connect, servers[0]), target, "$JS.HUB.API")
    assert_stalls(target, on_flow_control=False)
    assert {(f.code, f.fix.split("\n  ")[1]) for f in faults(*servers)} == {("hub_without_domain", 'domain: "HUB"')}

    copy = target.stream("COPY")["config"]
    target.api("STREAM.DELETE.COPY")
    servers[0].domain = "HUB"
    servers[0].write(hub(requests("HUB"), REPLIES, port))
    restart(*servers)
    wait_for_leaf(servers[0])
    target = log_in(connect, servers[1])
    target.api("STREAM.CREATE.COPY", copy)
    target.wait_for_count("COPY", LOAD)


@pytest.mark.matrix
def test_an_old_leaf_copies_nothing_from_a_v2_hub_until_the_flag_is_off(start_server, connect):
    servers = start_pair(start_server, "HUB", requests("HUB"), REPLIES, version="2.12.8")
    unflagged = servers[0].config.read_text()
    servers[0].config.write_text(unflagged + V2_ON)
    restart(*servers)
    wait_for_leaf(servers[0])
    target = log_in(connect, servers[1])
    start_copy(log_in(connect, servers[0]), target, "$JS.HUB.API")
    assert_stalls(target, on_flow_control=False)
    assert [found.code for found in faults(*servers)] == ["old_server"]

    servers[0].config.write_text(unflagged + V2_ON.replace("true", "false"))
    assert faults(*servers) == []
    restart(*servers)
    log_in(connect, servers[1]).wait_for_count("COPY", LOAD)


@pytest.mark.matrix
def test_a_durable_across_accounts_starts_only_after_the_suggested_upgrade(start_server, connect):
    server = start_server(accounts([RESET, FC_V1, FC_V2, DELIVER]), version="2.14.0")
    target = connect(server.url, "target", "hush-target")
    start_copy(connect(server.url, "origin", "hush-origin"), target, "ACC.ORIGIN.API", consumer=DURABLE)
    assert_stalls(target, on_flow_control=False)
    assert [found.code for found in faults(server)] == ["old_server"]
    server.version = "2.14.6"
    assert faults(server) == []
    restart(server)
    connect(server.url, "target", "hush-target").wait_for_count("COPY", LOAD)


TWO_WAY = """accounts {
  A { exports: [ { service: "$JS.FC.ONE.>", accounts: [ B ] } ]
      imports: [ { service: { account: B, subject: "$JS.FC.*.*.TWO.>" } } ] }
  B { exports: [ { service: "$JS.FC.*.*.TWO.>", accounts: [ A ] } ]
      imports: [ { service: { account: A, subject: "$JS.FC.ONE.>" } } ] }
}"""


@pytest.mark.parametrize(
    ("text", "version", "code"),
    [
        (TWO_WAY, "2.15.1", "import_cycle"),
        (TWO_WAY.replace("ONE.>", "ONE.*.*").replace("TWO.>", "TWO.*.*"), "2.15.1", None),
        (TWO_WAY.replace("service", "stream").replace("*.*.TWO", "ONE"), "2.15.1", "import_cycle"),
        (accounts(without(LINK, FC_V2), LINK).replace(FC_V2, "$JS.FC.*.*.EVENTS.*.*"), "2.15.1", "import_not_exported"),
        (accounts(LINK, [*LINK, FC_V1]), "2.15.1", "duplicate_import"),
        (accounts(LINK, [*LINK, DELIVER]), "2.15.1", "duplicate_import"),
        (V2_ON, "2.12.8", "refused_flag"),
        (V2_ON.replace("true", '"true"'), "2.15.1", "refused_flag"),
        (V2_ON, "2.14.6", None),
    ],
)
def test_the_server_refuses_exactly_what_the_audit_says_will_not_load(tmp_path, text, version, code):
    path = tmp_path / "main.conf"
    path.write_text(f"jetstream: true\n{text}")
    findings = audit_together([outline_of(parse_file(path), Version.parse(version))])
    assert [found.code for found in findings if found.severity == "error"] == ([code] if code else [])
    assert bool(check_config(path, version).returncode) == bool(code)
