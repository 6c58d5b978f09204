"""Each finding that predicts something other than a stalled link: that very thing on a real server."""

import re
import time
from pathlib import Path

import nats
import nkeys
import pytest
from nats.aio.client import RawCredentials

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.findings import CODES
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.from_jwts import Store, with_accounts
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import (
    LiveStream,
    audit_streams,
    audit_together,
    outline_of,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from ansible_collections.leafwright.nats.plugins.module_utils._host.jwt_files import with_jwt_files
from tests.support.by_hand import user
from tests.support.client import LOAD, run
from tests.support.handwritten import DELIVER, LINK, REPLIES, V2_ON, accounts, hub, leaf, requests, without
from tests.support.host import LocalHost
from tests.support.operator import ExistingOperator, new_key, push
from tests.support.server import check_config
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST


def outlines(*servers):
    return [outline_of(parse_file(s.config), Version.parse(s.version), s.directory.name) for s in servers]


def severities(code, *servers):
    return {found.severity for found in audit_together(outlines(*servers)) if found.code == code}


def subscribe(client, subject):
    subscription = run(client.nc.subscribe(subject, pending_bytes_limit=2**28))
    run(client.nc.flush())
    return subscription


def arrives(sender, receiver, subject):
    heard = subscribe(receiver, subject)
    return wait_for(lambda: sender.send(subject) or heard.pending_msgs, f"a message on {subject}")


@pytest.fixture
def log_in(connect):
    return lambda server, name: connect(server.url, name, f"hush-{name}")


@pytest.fixture
def start_pair(start_server):
    """Start a hub and its leaf. PORT in their configs is the hub's port for leaves."""

    def start(hub_body, leaf_body=None, leaf_domain="LEAF", **hub_options):
        port = str(free_port())
        upper = start_server(hub_body.replace("PORT", port), "hub", domain="HUB", **hub_options)
        lower = start_server((leaf_body or leaf("PORT")).replace("PORT", port), "leaf", domain=leaf_domain)
        wait_for(lambda: upper.monitor("leafz")["leafnodes"] or "Authorization Violation" in lower.log.read_text())
        return upper, lower

    return start


def add_copy(client, api, deliver="DELIVER.COPY", name="COPY", **config):
    source = {"name": "EVENTS", "external": {"api": api, "deliver": deliver}}
    return client.add_stream(name, sources=[source], **config)["config"]


def add_events(client, count=LOAD, **config):
    config = client.add_stream("EVENTS", subjects=["events.>"], **config)["config"]
    client.publish("events.a", count)
    return config


def with_other(body):
    """The same accounts, and a third that imports all that TARGET does."""
    other = body[body.index("  TARGET {") :].replace("TARGET", "OTHER").replace("target", "other")
    return body.removesuffix("}\n") + other


def test_every_code_that_predicts_something_is_shown_on_a_real_server():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_audit*.py"))
    assert set(CODES) - set(re.findall(r'"(\w+)"', tests)) <= {"not_audited", "unreadable"}


@pytest.mark.parametrize("origin_end", ["hub", "leaf"])
def test_a_copy_that_listens_on_what_crosses_an_open_leaf_stores_it_twice(start_pair, log_in, origin_end):
    servers = start_pair(hub([">"], [">"], "PORT"))
    ends = [(server.directory.name, account, server) for server, account in zip(servers, ("MAIN", "SHOP"))]
    (origin_host, origin_account, origin), (host, account, copy) = ends if origin_end == "hub" else reversed(ends)
    writer, reader = log_in(origin, origin_host), log_in(copy, host)
    config = add_copy(reader, f"$JS.{origin_end.upper()}.API", subjects=["events.>"])
    arrives(writer, reader, "ready")
    live = [LiveStream(host, account, config), LiveStream(origin_host, origin_account, add_events(writer))]
    reader.wait_for_count("COPY", 2 * LOAD)
    assert [(f.code, f.subject) for f in audit_streams(outlines(*servers), live)] == [("stored_twice", "events.>")]


def test_the_same_copy_stores_once_behind_permissions(start_pair, log_in):
    servers = start_pair(hub(REPLIES, requests("LEAF"), "PORT"))
    reader = log_in(servers[0], "hub")
    live = [LiveStream("leaf", "SHOP", add_events(log_in(servers[1], "leaf")))]
    live.append(LiveStream("hub", "MAIN", add_copy(reader, "$JS.LEAF.API", subjects=["events.>"])))
    reader.wait_for_count("COPY", LOAD)
    assert reader.numbers("COPY") == list(range(LOAD))
    assert audit_streams(outlines(*servers), live) == []


def test_a_client_of_a_leaf_with_its_hubs_domain_never_finds_the_hubs_streams(start_pair, log_in):
    servers = start_pair(hub([">"], [">"], "PORT"), leaf_domain="HUB")
    add_events(log_in(servers[0], "hub"), 1)
    arrives(log_in(servers[1], "leaf"), log_in(servers[0], "hub"), "ready")
    assert log_in(servers[1], "leaf").request("$JS.HUB.API.STREAM.INFO.EVENTS")["error"]["err_code"] == 10059
    assert severities("shared_domain", *servers) == {"error"}


def test_two_leaves_with_one_domain_both_carry_out_a_request(start_pair, start_server, log_in):
    upper, first = start_pair(hub([">"], [">"], "PORT"))
    second = start_server(leaf(upper.monitor("varz")["leaf"]["port"]), "second", domain="LEAF")
    asker = log_in(upper, "hub")
    for server in (first, second):
        arrives(asker, log_in(server, "leaf"), f"ready.{server.directory.name}")
    asker.request("$JS.LEAF.API.STREAM.CREATE.ONE", {"name": "ONE"})
    wait_for(lambda: all(server.monitor("jsz")["streams"] for server in (first, second)), "a stream on both")
    assert severities("shared_domain", upper, first) == set()
    assert severities("shared_domain", upper, first, second) == {"warning"}


def test_a_source_that_names_its_own_domain_starts_only_through_an_import(start_server, log_in):
    server = start_server(accounts().replace("ACC.ORIGIN.API", "$JS.HUB.API"), "hub", domain="HUB")
    origin, target = log_in(server, "origin"), log_in(server, "target")
    add_events(origin)
    own, imported = add_copy(origin, "$JS.HUB.API", "OWN"), add_copy(target, "$JS.HUB.API")
    target.wait_for_count("COPY", LOAD)
    assert (origin.count("COPY"), origin.stream("COPY")["sources"][0]["active"]) == (0, -1)
    assert audit_streams(outlines(server), [LiveStream("hub", "TARGET", imported)]) == []
    (found,) = audit_streams(outlines(server), [LiveStream("hub", "ORIGIN", own)])
    assert (found.code, found.severity, found.subject) == ("no_route", "error", "$JS.HUB.API")
    assert "delete the source's external block" in found.fix
    origin.api("STREAM.UPDATE.COPY", {**own, "sources": [{"name": "EVENTS"}]})
    origin.wait_for_count("COPY", LOAD)


USERS, BINDING = f"accounts {{ X {{ users: [ {user('x')} ] }} }}\n", "authorization { account: X }"


@pytest.mark.parametrize(
    ("body", "block", "version", "connects", "expected"),
    [
        (USERS, BINDING, "2.11.11", True, {"warning"}),
        (USERS, BINDING, "2.12.8", False, {"error"}),
        (USERS, BINDING, NEWEST, False, {"error"}),
        (USERS, "", "2.11.11", True, {"warning"}),
        (USERS, "", NEWEST, False, {"error"}),
        (USERS + "no_auth_user: x", BINDING, NEWEST, True, set()),
        (USERS + "system_account: X", "", NEWEST, True, set()),
        ("accounts { X {} }", BINDING, NEWEST, True, set()),
    ],
)
def test_a_leaf_without_a_login_is_refused_where_predicted(start_pair, body, block, version, connects, expected):
    anonymous = 'leafnodes { remotes: [ { url: "nats://127.0.0.1:PORT" } ] }'
    servers = start_pair(f'{body}\nleafnodes {{ listen: "127.0.0.1:PORT"\n{block} }}', anonymous, version=version)
    assert bool(servers[0].monitor("leafz")["leafnodes"]) == connects
    assert severities("leaf_without_login", *servers) == expected


@pytest.mark.parametrize(("options", "code"), [("", "public_export"), (", accounts: []", "empty_list")])
def test_an_account_that_no_export_names_copies_the_stream(start_server, log_in, options, code):
    server = start_server(accounts(options=options))
    assert severities(code, server) == {"warning"}
    add_events(log_in(server, "origin"))
    add_copy(target := log_in(server, "target"), "ACC.ORIGIN.API")
    target.wait_for_count("COPY", LOAD)


@pytest.mark.parametrize(
    ("deliveries", "prefix", "code"), [(DELIVER, "DELIVER.COPY", "shared_delivery"), ("$JS.S.>", "", "wide_grant")]
)
def test_an_importer_reads_the_messages_of_another_accounts_source(start_server, log_in, deliveries, prefix, code):
    body = accounts([*without(LINK, DELIVER), deliveries], options=", accounts: [ TARGET, OTHER ]")
    server = start_server(with_other(body))
    assert severities(code, server) == {"warning"}
    overheard = subscribe(log_in(server, "other"), deliveries)
    add_events(log_in(server, "origin"))
    add_copy(log_in(server, "target"), "ACC.ORIGIN.API", prefix)
    wait_for(lambda: overheard.pending_msgs >= LOAD, "the other account's messages")


def test_the_grant_of_a_create_lets_its_holder_read_past_the_filter(start_server, log_in):
    server = start_server(accounts())
    assert severities("unavoidable_grant", server) == {"note"}
    add_events(log_in(server, "origin"), 3)
    target = log_in(server, "target")
    read = subscribe(target, "DELIVER.COPY.own")
    consumer = {"deliver_subject": "DELIVER.COPY.own", "ack_policy": "none"}
    target.request("ACC.ORIGIN.API.CONSUMER.CREATE.EVENTS", {"stream_name": "EVENTS", "config": consumer})
    wait_for(lambda: read.pending_msgs == 3, "all messages")


EDGE = "{ user: edge, password: hush-edge, clients: [ leafnode ], permissions: { %s } }"
ALSO_LISTED = "authorization { users: [ { user: edge, password: hush-edge, account: MAIN } ] }"


@pytest.mark.parametrize(
    ("permissions", "block", "code"),
    [
        ("subscribe: news", "", "open_direction"),
        ("subscribe: news, publish: { allow: [] }", "", "empty_list"),
        ("subscribe: news, publish: sales", ALSO_LISTED, "ignored_permissions"),
    ],
)
def test_a_leaf_sends_what_its_permissions_seem_to_forbid(start_pair, log_in, permissions, block, code):
    users = f"accounts {{ MAIN {{ users: [ {user('hub')}, {EDGE % permissions} ] }} }}"
    servers = start_pair(f'{users}\nleafnodes {{ listen: "127.0.0.1:PORT"\n{block} }}')
    assert severities(code, *servers) == {"warning"}
    assert arrives(log_in(servers[1], "leaf"), log_in(servers[0], "hub"), "forbidden")


def test_a_replaced_block_loses_its_users(start_server, connect):
    server = start_server("".join(f"accounts {{ {name} {{ users: [ {user(name)} ] }} }}\n" for name in "ab"))
    assert severities("replaced_block", server) == {"error"}
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        connect(server.url, "a", "hush-a", allow_reconnect=False)


@pytest.mark.matrix
def test_an_option_under_two_spellings_changes_between_loads(start_server):
    server = start_server("max_connections: 10\nmax_conn: 20")
    assert severities("ambiguous_key", server) == {"warning"}
    seen = set()
    wait_for(
        lambda: server.reload() or seen.add(server.monitor("varz")["max_connections"]) or seen == {10, 20}, timeout=90
    )


def test_an_export_with_a_malformed_subject_loads_and_admits_no_import(start_server):
    server = start_server(accounts(["news..eu"], []))
    assert severities("invalid_subject", server) == {"warning"}
    server.write(accounts(["news..eu"], ["news.eu"]))
    assert "import not authorized" in check_config(server.config).stderr


@pytest.mark.parametrize(("flag", "version"), [("js_ack_v2", NEWEST), ("js_api_reply_v2", "2.14.6")])
def test_an_unknown_flag_turns_nothing_on(start_server, flag, version):
    server = start_server(f"feature_flags {{ {flag}: true }}", version=version)
    assert severities("unknown_flag", server) == {"warning"}
    in_force = server.monitor("varz")["feature_flags"]
    server.stop()
    assert flag not in in_force
    assert in_force == start_server(version=version).monitor("varz")["feature_flags"]


def test_a_reload_drops_the_jetstream_that_only_flags_gave(tmp_path, log_in):
    host = LocalHost(tmp_path, "2.10.26")
    try:
        host.start_by_hand(accounts(), "-js", "-sd", str(tmp_path))
        assert "jetstream_not_in_file" in {
            found.code for found in audit_together([outline_of(parse_file(host.config))])
        }
        origin = log_in(host, "origin")
        add_events(origin, 1)
        host.reload_by_hand()
        with pytest.raises((nats.errors.TimeoutError, nats.errors.NoRespondersError)):
            run(origin.nc.request("$JS.API.STREAM.INFO.EVENTS", b"", 1))
    finally:
        host.close()


@pytest.mark.parametrize(
    ("flags", "acks", "code"), [("", [], "missing_subject"), (V2_ON, ["$JS.ACK.EVENTS.>"], "v1_only")]
)
def test_a_readers_acknowledgements_do_not_arrive(start_server, log_in, flags, acks, code):
    pulls = "$JS.API.CONSUMER.MSG.NEXT.EVENTS.*"
    server = start_server(flags + accounts([pulls, *acks]))
    assert severities(code, server)
    origin, target = log_in(server, "origin"), log_in(server, "target")
    add_events(origin, 1)
    origin.add_consumer("EVENTS", "reader", ack_policy="explicit")
    message = run(target.nc.request("ACC.ORIGIN.API.CONSUMER.MSG.NEXT.EVENTS.reader", b"1", 10, old_style=True))
    with pytest.raises(nats.errors.NoRespondersError):
        run(target.nc.request(message.reply, b"+ACK", 10))
    assert origin.consumers("EVENTS")["reader"]["num_ack_pending"] == 1


@pytest.mark.matrix
def test_an_old_servers_source_loses_an_interest_streams_messages_in_an_outage(start_pair, log_in):
    upper, lower = start_pair(hub(requests("HUB"), REPLIES, "PORT"), version="2.12.8")
    origin, copy = log_in(upper, "hub"), log_in(lower, "leaf")
    live = [LiveStream("hub", "MAIN", add_events(origin, 0, retention="interest"))]
    live.append(LiveStream("leaf", "SHOP", add_copy(copy, "$JS.HUB.API")))
    assert "old_server" in {found.code for found in audit_streams(outlines(upper, lower), live)}
    wait_for(lambda: upper.monitor("jsz?streams=true") and copy.stream("COPY")["sources"][0]["active"] >= 0)
    lower.stop()
    upper.stop()
    upper.start()
    origin = log_in(upper, "hub")
    origin.publish("events.a")
    assert origin.count("EVENTS") == 0
    lower.start()
    wait_for(lambda: upper.monitor("leafz")["leafnodes"], "the leaf to connect")
    assert log_in(lower, "leaf").count("COPY") == 0


def test_one_subject_from_two_accounts_loads_only_from_2_11(tmp_path):
    path = tmp_path / "nats.conf"
    imports = ", ".join(f"{{ service: {{ account: {name}, subject: s }} }}" for name in "AB")
    exports = "{ exports: [ { service: s } ] }"
    path.write_text(f"accounts {{ A {exports}, B {exports}, C {{ imports: [ {imports} ] }} }}")
    for version, codes in (("2.10.26", ["duplicate_import"]), ("2.11.11", [])):
        assert [found.code for found in audit_together([outline_of(parse_file(path), Version.parse(version))])] == codes
        assert bool(check_config(path, version).returncode) == bool(codes)


def test_an_account_whose_jwt_a_stranger_has_signed_is_locked_out(start_server, connect, tmp_path):
    operator = ExistingOperator("A")
    server = start_server(operator.config(tmp_path / "jwts"))

    def log_in(account):
        return connect(server.url, user_credentials=RawCredentials(operator.creds(account)), allow_reconnect=False)

    def codes():
        config = with_jwt_files(*outlines(server), parse_file(server.config))
        return {found.code for found in audit_together([with_accounts(config, Store(), int(time.time()))])}

    assert log_in("A").api("INFO")["streams"] == 0
    assert "refused_jwt" not in codes()
    stranger = new_key(nkeys.PREFIX_BYTE_OPERATOR)[0]
    push(log_in("SYS"), operator.account_jwt("A", stranger, outer={"iat": int(time.time()) + 1}))
    assert "refused_jwt" in codes()
    server.stop()
    server.start()
    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        log_in("A")
