"""Every target carries a setting or refuses it by name, and all refuse the same mistakes."""

import re

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.accounts import declared, permissions
from ansible_collections.leafwright.nats.plugins.module_utils._core.accounts.setting_shapes import Options
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from tests.support.settings_table import ROWS
from tests.support.targets import OneSite

LOGIN_KEYS = ("user", "password", "nkey")


def holds(whole, piece):
    if isinstance(piece, dict):
        return isinstance(whole, dict) and all(key in whole and holds(whole[key], piece[key]) for key in piece)
    if isinstance(piece, list):
        return isinstance(whole, list) and all(any(holds(item, part) for item in whole) for part in piece)
    return whole == piece


def claims_of_a(site):
    return next(one.claims["nats"] for one in site.own_operator().values() if one.name == "A")


def refused_by_name(row):
    """An entry or a mapping that is not there at all is named without any of its keys."""
    path = re.sub(r"(\[0\])\.(service|stream|to|prefix)$|(mappings\.old)\..*", r"\1\3", row.key)
    return pytest.raises(Failure, match=re.escape(path))


def through_a_whole_config(row):
    assert row.config in OneSite(row.account, row.users).whole_config()


def through_files_to_include(row):
    if row.key.removeprefix("user.") in LOGIN_KEYS:
        # A login stays in the config that includes the files.
        assert not re.search("other|hush", "".join(OneSite({}, row.users).fragments().values()))
        return
    path = "hub/users/A.app.conf" if row.is_of_user else "hub/accounts/A.conf"
    assert row.config in OneSite(row.account, row.users).fragments()[path]


def through_helm_values(row):
    site = OneSite(row.account, row.users)
    values, _notes = site.helm()
    found, wanted = values["config"]["merge"]["accounts"]["A"], parse_text(site.whole_config()).data["accounts"]["A"]
    for account in (found, wanted):
        # The first user is the collection's own, and a password is a reference to the Secret.
        account["users"] = [{**user, "password": "password" in user} for user in account["users"][1:]]
    assert found == wanted


def through_a_splice(row):
    site = OneSite(row.account, row.users)
    assert site.splice_into(site.whole_config()) == {}
    if row.is_of_user:
        key = row.key.split(".")[1]
        refusal = pytest.raises(Failure, match="have the user " if key in LOGIN_KEYS else f"the {key} of the user app")
    else:
        refusal = refused_by_name(row)
    with refusal:
        site.splice_into(OneSite(*row.bare).whole_config())


def through_our_operator(row):
    site = OneSite(row.account, row.users)
    if row.claims is None:
        with pytest.raises(Failure, match=rf"\.{row.key.removeprefix('user.')}: "):
            site.own_operator()
        return
    claims = claims_of_a(site)
    if row.is_of_user:
        claims = next(key["template"] for key in claims["signing_keys"] if key["role"].endswith(" app"))
        assert "the password of app is not used" in site.warnings[0]
    assert holds(claims, yaml.safe_load(row.claims)), claims


def through_an_existing_operator(row):
    if row.is_of_user or row.key == "default_permissions":
        # These go into signing keys of ours, whoever the operator is.
        through_our_operator(row)
        return
    site = OneSite(row.account)
    site.existing_operator(site.own_operator())
    with refused_by_name(row):
        site.existing_operator(OneSite(row.bare[0]).own_operator())


def through_nsc(row):
    site = OneSite(row.account, row.users)
    if row.nsc:
        assert row.nsc in site.nsc()
        return
    with pytest.raises(Failure, match="users.hub/A: " if row.is_of_user else f"accounts.A.{row.key.split('.')[0]}: "):
        site.nsc()


TARGETS = [
    through_a_whole_config,
    through_files_to_include,
    through_helm_values,
    through_a_splice,
    through_our_operator,
    through_an_existing_operator,
    through_nsc,
]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.key)
def test_every_target_carries_a_setting_or_refuses_it_by_name(row):
    for through in TARGETS:
        through(row)


def keys_under(path, shape):
    """The path of each option that has no options under it, and of each that also has a short form."""
    inner = getattr(shape, "options", shape)
    if inner is not shape or not isinstance(shape, Options):
        yield path
    for name, child in inner.shapes.items() if isinstance(inner, Options) else ():
        yield from keys_under(f"{path}.{name}", child)


def test_the_table_has_a_row_for_every_key():
    keys = {
        *keys_under("jetstream", declared.JETSTREAM_LIMITS),
        *keys_under("limits", declared.CONNECTION_LIMITS),
        *keys_under("exports[0]", declared.EXPORT),
        *(f"imports[0].{name}" for name in declared.IMPORT.shapes),
        *keys_under("mappings.old", declared.DESTINATION),
        *keys_under("user", permissions.USER),
        "default_permissions",
    }
    assert keys == {row.key for row in ROWS}
    assert {re.split(r"[.\[]", key)[0] for key in keys} == {*declared.ACCOUNT_SETTINGS, "user"}


EVERY_WAY = {
    "whole": OneSite.whole_config,
    "splice": lambda site: site.splice_into(""),
    "conf": OneSite.fragments,
    "helm": OneSite.helm,
    "operator": OneSite.own_operator,
    "nsc": OneSite.nsc,
}


@pytest.mark.parametrize(
    ("account", "user", "refusal"),
    [
        ("{limits: {max_con: 1}}", None, "limits.max_con: unknown key. Did you mean 'max_conn'"),
        ("{jetstream: {max_mem: 1, Memory: 2}}", None, "jetstream.Memory: max_mem is the same setting"),
        ("{jetstream: maybe}", None, "jetstream: expected true or false"),
        ("{exports: [{service: a, accounts: []}]}", None, "exports[0].accounts: an empty list makes the export public"),
        ("{exports: [{stream: a, latency: b}]}", None, "exports[0]: only a service takes latency"),
        ("{exports: [{service: a, response_threshold: 5}]}", None, "response_threshold: 5 has no unit"),
        ("{exports: [{service: a, account_token_position: 1}]}", None, "token 1 of the subject has to be a '*'"),
        ("{imports: [{service: {account: B, subject: ask.a}, prefix: b}]}", None, "passes over a prefix"),
        (
            "{imports: [&a {stream: {account: B, subject: news.a}}, *a]}",
            None,
            "imports[1]: this import is listed twice",
        ),
        ("{mappings: {a: [{dest: b, weight: 60}, {dest: c, weight: 60}]}}", None, "its weights add up to 120%"),
        ("{mappings: {a: [{dest: b, weight: 50}, {dest: b, weight: 50}]}}", None, "to 'b': it is listed twice"),
        ("{mappings: {z.*: y.$2}}", None, "mappings.z.*: cannot map to 'y.$2': it refers to a '*' that the source"),
        ("{mappings: {z.*: 'y.{{wildcrad(1)}}'}}", None, "the server has no function 'wildcrad'"),
        ("{imports: [{service: {account: B, subject: ask.*}, to: b.$2}]}", None, "b.$2 refers to a '*'"),
        ("{exports: [{service: a, latency: b, response: chunked}]}", None, "latency only for a service with one reply"),
        ("{exports: [{service: a, latency: b}, {service: a, response: stream}]}", None, "[0].latency: a is also"),
        ("{limits: {max_conn: many}}", None, "limits.max_conn: expected a whole number"),
        ("{}", "{user: till, permissions: {publish: [a..b]}}", "(till).permissions.publish[0]: 'a..b' is not valid"),
        ("{}", "{user: till, permissions: {publish: }}", "(till).permissions.publish: this has no value"),
        ("{}", "{user: till, allowed_connection_types: []}", "(till): an empty allowed_connection_types allows every"),
    ],
)
def test_every_target_refuses_the_same_mistakes(account, user, refusal):
    site = OneSite(yaml.safe_load(account), [yaml.safe_load(user)] if user else [])
    for render in EVERY_WAY.values():
        with pytest.raises(Failure, match=re.escape(refusal)):
            render(site)


@pytest.mark.parametrize("way", EVERY_WAY)
def test_every_target_refuses_imports_that_form_a_cycle(way):
    link = {"streams": {"hub/B/S": {}, "hub/A/COPY": {}}, "links": {"up": {"from": "hub/B/S", "to": "hub/A/COPY"}}}
    with pytest.raises(Failure, match="takes that for an import cycle"):
        EVERY_WAY[way](OneSite({"api_readers": "hub/B"}, **link))


def mapped(destinations):
    return claims_of_a(OneSite({"mappings": {"old": yaml.safe_load(destinations)}})).get("mappings")


def test_a_destination_with_a_weight_of_zero_gets_nothing_under_our_operator():
    assert mapped("[{dest: a, weight: 0%}, {dest: b, weight: 100%}]") == {"old": [{"subject": "b", "weight": 100}]}
    assert mapped("[{dest: old, weight: 0}, {dest: b, weight: 100}]") == {"old": [{"subject": "b", "weight": 100}]}
    assert mapped("[{dest: a, weight: 0}]") is None


@pytest.mark.parametrize(
    "destinations",
    ["[{dest: old, weight: 0}, {dest: b, weight: 50}]", "[{dest: a, weight: 0, cluster: eu}, {dest: b, weight: 50}]"],
    ids=["it drops the rest", "it exempts a cluster"],
)
def test_a_weight_of_zero_that_has_an_effect_of_its_own_is_refused_under_our_operator(destinations):
    with pytest.raises(Failure, match=r"mappings.old: a JWT cannot hold a weight of 0"):
        mapped(destinations)


def test_a_setting_of_an_export_inside_another_is_refused_under_our_operator():
    exports = [{"service": "own.>"}, {"service": "own.a", "latency": "lag"}]
    with pytest.raises(Failure, match=r"the export of own.a sets latency, but a JWT can hold only the export of own.>"):
        OneSite({"exports": exports}).own_operator()


def test_an_account_token_is_the_importers_key_under_our_operator():
    exporter = {"exports": [{"stream": "events.*", "account_token_position": 2}]}
    site = OneSite({"imports": [{"stream": {"account": "B", "subject": "events.A"}}]}, other=exporter)
    with pytest.raises(Failure, match=r"Write A[A-Z2-7]{55} as token 2 of events.A"):
        site.own_operator()


def test_an_empty_list_in_a_hand_written_config_does_not_pass_for_a_declared_one():
    site = OneSite({}, [{"user": "app", "permissions": {"publish": []}}], other={})
    with pytest.raises(Failure, match=r"the permissions of the user app.* To allow nothing, write deny"):
        site.splice_into("accounts { A { users: [{user: app, permissions: {publish: []}}] }, B {} }")


@pytest.mark.parametrize("subject", ["price.get", "price.*"])
def test_latency_is_refused_on_an_export_that_a_service_needs_for_many_answers(subject):
    service = {"subjects": "price.get", "at": "hub/A", "callers": "hub/B", "answers": "many"}
    with pytest.raises(Failure, match="measures latency only with one reply"):
        OneSite({"exports": [{"service": subject, "latency": "lag"}]}, services={"price": service}).own_operator()


@pytest.mark.parametrize("row", [row for row in ROWS if row.since != "2.10.26"], ids=lambda row: row.key)
@pytest.mark.parametrize("way", ["whole", "conf", "helm", "operator"])
def test_a_setting_that_the_sites_version_does_not_know_is_refused(row, way):
    site = OneSite(row.account, row.users)
    site.version = "2.10.26"
    with pytest.raises(Failure, match=rf"\.{row.key.rpartition('.')[2]}: "):
        EVERY_WAY[way](site)


def test_an_account_that_takes_no_connection_is_refused():
    with pytest.raises(Failure, match="max_connections: with 0, not even a deploy can log in"):
        OneSite({"limits": {"max_conn": 0}}).whole_config()


def test_a_splice_gives_both_values_of_a_limit_that_differs():
    present = OneSite({"jetstream": {"max_file": "1GiB"}}).whole_config()
    with pytest.raises(Failure, match=re.escape("jetstream.max_store (1G, where it has 1GiB)")):
        OneSite({"jetstream": {"max_file": "1G"}}).splice_into(present)


@pytest.mark.parametrize("way", ["splice", "nsc"])
def test_a_user_of_the_system_account_is_not_passed_over(way):
    site = OneSite({}, other={})
    without = site.whole_config()
    site.credentials = {"users": {"hub/SYS": [{"user": "monitor"}]}}
    with pytest.raises(Failure, match=r"have the user monitor|users\.hub/SYS: "):
        site.splice_into(without) if way == "splice" else site.nsc()
