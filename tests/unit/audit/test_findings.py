import random
import re
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.findings import CODES
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.outline import from_json, to_json
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import (
    LiveStream,
    audit,
    audit_streams,
    audit_together,
    outline_of,
    target,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from tests.support.handwritten import (
    CREATE,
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
    without,
)

JS, HUB, LEAF = "jetstream: true\n", "jetstream { domain: HUB }\n", "jetstream { domain: LEAF }\n"
REPLY_V2_ON = "feature_flags { js_api_reply_v2: true }\n"
NARROW = [DELIVER, "$JSC.R.HUB.*.EVENTS.>"]
READER = accounts(["$JS.API.>", "$JS.ACK.>", "PUSH.>"]).replace(
    'API.>", accounts', 'API.>", response: stream, accounts'
)


def faults(text, version=None):
    found = audit(parse_text(text), target(version))
    return {(f.code, f.severity, f.subject) for f in found if f.severity != "note"}


def estate(**texts):
    return [outline_of(parse_text(text, f"{name}.conf"), name=name) for name, text in texts.items()]


def together(**texts):
    return {(f.config, f.code, f.severity) for f in audit_together(estate(**texts)) if f.severity != "note"}


@pytest.mark.parametrize(
    "text",
    [
        JS + accounts(),
        JS + V2_ON + accounts(),
        JS + accounts(["$JS.API.CONSUMER.>", "$JS.FC.>", DELIVER]),
        JS + accounts(["$JS.API.CONSUMER.RESET.EVENTS.C", "$JS.FC.EVENTS.C.*", "$JS.FC.*.*.EVENTS.C.*", "DELIVER.C"]),
        JS + READER,
        JS + accounts(["$JS.EVENT.>", "prices.>"], options=""),
        HUB + hub(requests("HUB"), REPLIES),
        HUB + hub(REPLIES, requests("LEAF")),
        HUB + hub(requests("HUB"), NARROW),
        HUB + hub([*requests("HUB")[:3], "$JS.FC.HUB.>"], REPLIES),
        LEAF + leaf(remote='deny_exports: [ "$JS.API.>", "private.>" ]'),
    ],
)
@pytest.mark.parametrize("version", ["2.14.6", "2.16"])
def test_a_config_with_nothing_wrong_gets_no_error_or_warning(text, version):
    assert faults(text, version) == set()


def test_a_finding_points_at_the_export_of_a_pair():
    text = JS + accounts(without(LINK, FC_V2))
    (found,) = (found for found in audit(parse_text(text, "main.conf")) if found.severity != "note")
    assert (found.code, found.file, found.subject) == ("v1_only", "main.conf", FC_V1)
    assert text.split("\n")[found.line - 1].strip() == f'{{ service: "{FC_V1}", accounts: [ TARGET ] }}'


@pytest.mark.parametrize(
    ("flags", "version", "severity"),
    [
        ("", None, "warning"),
        ("", "2.12", "warning"),
        ("", "2.16", "error"),
        (V2_ON, "2.14", "error"),
        (V2_ON.replace("true", "false"), "2.16", "warning"),
    ],
)
def test_v1_only_is_an_error_where_the_server_sends_v2(flags, version, severity):
    expected = {("v1_only", severity, FC_V1)}
    assert faults(JS + flags + accounts(without(LINK, FC_V2)), version) == expected
    assert faults(HUB + flags + hub(without(requests("HUB"), FC_V2), REPLIES), version) == expected
    client = f'authorization {{ users: [ {{ user: a, permissions: {{ pub: "{FC_V1}" }} }} ] }}'
    assert faults(flags + client, version) == expected


def test_an_example_with_public_exports_and_flow_control_for_one_consumer_gets_each_finding():
    flow, ack = "$JS.FC.EVENTS.dur.>", "$JS.ACK.EVENTS.dur.>"
    assert faults(JS + accounts([CREATE, flow, ack, DELIVER], options="")) == {
        ("missing_subject", "error", CREATE),
        ("one_create_form", "warning", CREATE),
        *(("v1_only", "warning", subject) for subject in (flow, ack)),
        *(("public_export", "warning", subject) for subject in (CREATE, flow, ack, DELIVER)),
    }


def test_an_example_with_a_wide_api_and_no_flow_control_gets_each_finding():
    found = audit(parse_text(JS + accounts(["$JS.API.>", "$JS.S.>", "_INBOX.>"], options="")))
    assert {(f.code, f.subject) for f in found if f.severity == "warning"} == {
        *((code, "$JS.API.>") for code in ("missing_subject", "public_export", "single_response")),
        *((code, "$JS.S.>") for code in ("wide_grant", "public_export")),
        ("wide_grant", "_INBOX.>"),
    }
    assert {re.search(r"\$JS\.(\w+)", f.fix)[1] for f in found if f.code == "missing_subject"} == {"FC", "ACK"}
    assert ("wide_grant", "warning", "$JS.>") in faults(JS + accounts(["$JS.>"]))


def test_an_example_with_public_flow_control_and_no_delete_gets_a_warning_and_a_note():
    text = JS + accounts([*without(LINK, FC_V1, FC_V2), "$JS.FC.>"]).replace('FC.>", accounts: [ TARGET ]', 'FC.>"')
    assert faults(text) == {("public_export", "warning", "$JS.FC.>")}
    assert any("CONSUMER.DELETE.EVENTS.*" in found.fix for found in audit(parse_text(text)))


def test_two_accounts_that_source_through_one_deliver_prefix_are_reported():
    text = accounts(options=", accounts: [ TARGET, OTHER ]")
    other = text[text.index("  TARGET {") :].replace("TARGET", "OTHER").replace("target", "other")
    assert faults(JS + text.removesuffix("}\n") + other) == {("shared_delivery", "warning", DELIVER)}


def test_renamed_flow_control_does_not_count():
    text = JS + accounts().replace('to: "$JS.FC', 'to: "ACC.FC')
    assert ("export_not_imported", "error", FC_V1) in faults(text)


DIAMOND = "accounts {\n" + "".join(
    f"{name} {{ exports: [ {{ service: s }} ], imports: [ "
    + "".join(f"{{ service: {{ account: {origin}, subject: s }} }}, " for origin in origins)
    + "] }\n"
    for name, origins in {"A": "", "B": "A", "C": "B", "D": "B", "E": "CD", "F": "E"}.items()
)
FAN_IN = """accounts { A { exports: [ { service: s } ] }, B { exports: [ { service: s } ] }
C { imports: [ { service: { account: A, subject: s } }, { service: { account: B, subject: s } } ] } }"""
HUB_USER = "leaf { port: 1 }\naccounts { A { users: [ { user: %s, permissions: { publish: %s } } ] } }"
LEAF_USER = "accounts { A { users: [ { user: e, clients: [ leafnode ], permissions: { %s } } ] } }\n"


@pytest.mark.parametrize(
    ("text", "version", "expected"),
    [
        ('accounts { A { exports: [ { stream: "a", accounts: [] } ] } }', None, "empty_list"),
        ("authorization { users: [ { user: a, permissions: { publish: { allow: [] } } } ] }", None, "empty_list"),
        ("authorization { users: [ { user: a, permissions: { subscribe: [] } } ] }", None, "empty_list"),
        (LEAF_USER % "publish: a", None, "open_direction"),
        (HUB + HUB_USER % ("leaf-1", "a"), None, "open_direction"),
        (HUB + HUB_USER % ("app", "[ '$JS.API.>', '$JS.HUB.API.>', '$JS.FC.>', '$JS.ACK.>' ]"), None, None),
        (
            LEAF_USER % "pub: a, sub: b" + "leaf { authorization { users: [ { user: e } ] } }",
            None,
            "ignored_permissions",
        ),
        (LEAF_USER % "pub: a, publish: b, sub: c", None, "ambiguous_key"),
        ("port: 1\nPORT: 2", None, "ambiguous_key"),
        ("accounts { A {} }\naccounts { B {} }", None, "replaced_block"),
        ('accounts { A { exports: [ { stream: "a..b" } ] } }', None, "invalid_subject"),
        ("feature_flags { js_ack_v2: true }", None, "unknown_flag"),
        (REPLY_V2_ON, "2.14.6", "unknown_flag"),
        ("feature_flags {}", "2.12", "refused_flag"),
        (accounts(), None, "jetstream_not_in_file"),
        (DIAMOND + "}", None, "import_cycle"),
        (FAN_IN, "2.10", "duplicate_import"),
        (FAN_IN, "2.11", None),
        (JS + accounts(LINK, []), None, "export_not_imported"),
        (HUB + hub(requests("HUB"), ["$JSC.R.>"]), None, "missing_subject"),
        (HUB + hub([DELIVER, "$JSC.R.LEAF.*.EVENTS.>"], requests("LEAF")), None, "narrow_reply"),
        (HUB + REPLY_V2_ON + hub([DELIVER, "$JSC.R.LEAF.*.EVENTS.>"], requests("LEAF")), None, None),
        (LEAF + leaf(remote='deny_imports: [ "$JSC.>" ]'), None, "denied_subject"),
    ],
)
def test_each_mistake_gets_its_code_and_no_other(text, version, expected):
    assert {code for code, _severity, _subject in faults(text, version)} == {expected} - {None}


@pytest.mark.parametrize(
    ("exported", "imported", "code"),
    [
        ("$JS.API.>", [], "single_response"),
        ("$JS.API.>", ["$JS.API.STREAM.INFO.*"], "single_response"),
        ("$JS.API.CONSUMER.MSG.NEXT.EVENTS.*", [], "single_response"),
        (FC_V1, [], "v1_only"),
    ],
)
def test_what_nobody_imports_cannot_stall_and_gets_a_note(exported, imported, code):
    findings = audit(parse_text(JS + accounts([exported], imported)), target("2.16"))
    assert [found.severity for found in findings if found.code == code] == ["note"]


def test_a_shared_domain_is_right_for_a_cluster_and_for_a_leaf_that_extends_its_hub():
    open_hub = HUB + hub([">"], [">"])
    assert together(hub=open_hub, edge=HUB + leaf()) == {("edge", "shared_domain", "error")}
    assert together(hub=open_hub, edge=HUB + leaf() + "system_account: SHOP").isdisjoint(
        {("edge", "shared_domain", "error")}
    )
    node = LEAF + leaf() + 'server_name: n\ncluster { name: edge, port: 6222, routes: [ "nats://other:6222" ] }'
    assert together(hub=open_hub, one=node, two=node) == set()


def test_a_binding_of_leaves_without_a_login_is_an_error_unless_each_leaf_that_was_read_has_one():
    bound = HUB + hub(requests("HUB"), REPLIES).replace('7422"', '7422", authorization { account: MAIN }')
    assert faults(bound, "2.12") == {("leaf_without_login", "error", "")}
    assert faults(bound, "2.11") == {("leaf_without_login", "warning", "")}
    assert together(hub=bound, edge=LEAF + leaf()) == {("hub", "leaf_without_login", "warning")}


@pytest.mark.parametrize(
    ("listens", "more", "remote", "doubled"),
    [
        ("events.>", {}, "", ["events.*"]),
        ("events.>", {"filter_subject": "events.eu"}, "", ["events.eu"]),
        ("events.us", {"filter_subject": "events.eu"}, "", []),
        ("local.>", {}, "", []),
        ("events.>", {}, 'deny_exports: "events.>"', ["events.*"]),
        ("events.>", {}, 'deny_exports: "events.>", deny_imports: "events.>"', []),
    ],
)
def test_only_what_is_both_copied_and_heard_is_stored_twice(listens, more, remote, doubled):
    configs = estate(hub=HUB + hub([">"], [">"]), edge=LEAF + leaf(remote=remote))
    copy = LiveStream("hub", "MAIN", {**source("$JS.LEAF.API", **more), "subjects": [listens]})
    origin = LiveStream("edge", "SHOP", {"name": "EVENTS", "subjects": ["events.*"]})
    assert [found.subject for found in audit_streams(configs, [copy, origin])] == doubled


def test_a_leaf_is_judged_against_its_hub():
    narrowed = HUB + hub(requests("HUB"), NARROW)
    assert together(hub=narrowed, edge=LEAF + leaf()) == {("hub", "narrow_reply", "error")}
    assert together(hub=narrowed, edge=LEAF + REPLY_V2_ON + leaf()) == set()
    v1_down = HUB + hub(REPLIES, without(requests("LEAF"), FC_V2))
    assert together(hub=v1_down, edge=LEAF + V2_ON + leaf()) == {("hub", "v1_only", "error")}
    assert together(hub=V2_ON + v1_down, edge=LEAF + leaf()) == {("hub", "v1_only", "warning")}
    denying = LEAF + leaf(remote='deny_exports: [ "$JS.HUB.API.>" ]')
    assert together(hub=HUB + hub(requests("HUB"), REPLIES), edge=denying) == {("edge", "denied_subject", "error")}
    assert together(hub=HUB + hub(REPLIES, requests("LEAF")), edge=denying) == set()


def source(api, **more):
    return {
        "name": "COPY",
        "sources": [{"name": "EVENTS", "external": {"api": api, "deliver": "DELIVER.COPY"}, **more}],
    }


def test_a_live_source_needs_delete_only_for_a_workqueue_or_interest_origin():
    configs, copy = estate(one=JS + accounts()), LiveStream("one", "TARGET", source("ACC.ORIGIN.API"))
    assert audit_streams(configs, [copy]) == []
    origin = LiveStream("one", "ORIGIN", {"name": "EVENTS", "retention": "workqueue"})
    (found,) = audit_streams(configs, [copy, origin])
    assert found.severity == "warning"
    assert 'to: "ACC.ORIGIN.API.CONSUMER.DELETE.EVENTS.*"' in found.fix


def test_a_live_source_whose_prefix_leads_nowhere_or_out_of_sight_is_reported():
    def codes(text, account, api):
        return [found.code for found in audit_streams(estate(one=text), [LiveStream("one", account, source(api))])]

    assert codes(JS + accounts(), "TARGET", "ELSEWHERE") == ["no_route"]
    assert codes(JS + accounts([]), "TARGET", "ACC.ORIGIN.API") == ["missing_subject"] * 3
    assert codes(LEAF + leaf(), "SHOP", "$JS.HUB.API") == ["not_audited"]


def test_an_outline_travels_without_secrets_and_gives_the_same_findings():
    configs = estate(hub=HUB + V2_ON + hub([], NARROW), edge=LEAF + leaf(), other=JS + accounts(LINK[1:]))
    texts = [to_json(config) for config in configs]
    assert "hush" not in "".join(texts)
    assert audit_together(map(from_json, texts)) == audit_together(configs) != []


def test_a_version_that_yaml_has_shortened_is_refused():
    with pytest.raises(Failure, match="in quotes"):
        target("2.1")


def test_values_of_the_wrong_shape_do_not_break_the_audit():
    odd = [1, True, "", ">", "*", "$JS.>", "$JS.*.API.>", "$JS.FC.*", "*.API.CONSUMER.>", "$JSC.R.*", [], [[]], {}]
    generator = random.Random(5)

    def damaged(value):
        if generator.random() < 0.04:
            return generator.choice(odd)
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    trees = [parse_text(text).data for text in (HUB + hub(requests("HUB"), NARROW), LEAF + leaf(), JS + accounts())]
    streams = [LiveStream("c1", "SHOP", source("$JS.HUB.API")), LiveStream("c2", "TARGET", source("ACC.ORIGIN.API"))]
    for _ in range(300):
        texts = {f"c{n}": emit({key: damaged(value) for key, value in tree.items()}) for n, tree in enumerate(trees)}
        configs = estate(**texts)
        assert {found.code for found in audit_together(configs) + audit_streams(configs, streams)} <= set(CODES)


def test_the_manual_has_every_code_with_its_worst_severity():
    manual = (Path(__file__).resolve().parents[3] / "docs" / "reference" / "audit.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (error|warning|note) \| (.*) \|$", manual, re.MULTILINE)
    assert {code: (severity, meaning) for code, severity, meaning in rows} == CODES


@pytest.mark.parametrize(
    ("publish", "subscribe", "expected"),
    [
        ("$JS.HUB.API.$KV.prices.>", "_INBOX_edge.>", set()),
        ("$JS.HUB.API.$KV.prices.>", "news", {"missing_subject"}),
        ("$KV.prices.>", "_INBOX_edge.>", {"api_without_domain"}),
        ("tax.rate", "_INBOX_edge.>", set()),
        ("tax.rate", "news", {"missing_subject"}),
        ("sales", "news", set()),
    ],
)
def test_a_writer_or_a_caller_on_a_leaf_needs_its_subject_and_an_inbox(publish, subscribe, expected):
    user = {"user": "edge", "password": "x", "allowed_connection_types": ["LEAFNODE"]}
    user["permissions"] = {"publish": [publish], "subscribe": [subscribe]}
    imports = [{"service": {"account": "TAX", "subject": "tax.>"}}]
    tree = {"A": {"users": [user], "imports": imports}, "TAX": {"exports": [{"service": "tax.>", "accounts": ["A"]}]}}
    text = HUB + emit({"leafnodes": {"port": 7422}, "accounts": tree})
    assert {code for code, _severity, _subject in faults(text)} == expected


def test_an_empty_publish_list_beside_allow_responses_is_no_finding():
    text = "authorization { users: [ { user: a, permissions: { publish: [], allow_responses: true } } ] }"
    assert audit(parse_text(text, "nats.conf")) == []
