"""Every target carries an app with the same permissions."""

import subprocess

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from tests.support.estate import derived_password
from tests.support.targets import OneSite
from tests.unit.targets.test_nsc import RECORDER

PUBLISH, SUBSCRIBE = ["$SYS.REQ.USER.INFO", "orders.>"], ["_INBOX_hub.A.till.>", "tax"]
PERMISSIONS = {"publish": {"allow": PUBLISH}, "subscribe": {"allow": SUBSCRIBE}, "allow_responses": True}
PASSWORD = derived_password("app/hub/A/till/0")
BY_HAND = "accounts {\n  A { jetstream: true, users: [\n    %s\n  ] }\n  B { users: [ {user: b, password: b} ] }\n}\n"


def site(listed=None, **app):
    one = OneSite(
        {},
        other={},
        streams={"hub/A/ALL": {"subjects": ["orders.>"]}},
        services={"tax": {"subjects": ["tax"], "at": "hub/A"}},
        apps={"till": {"in": "hub/A", "publishes": "hub/A/ALL", "serves": "tax", **app}},
    )
    one.credentials = {"apps": {"hub/A/till": listed}} if listed else {}
    return one


def users_of(text):
    return parse_text(text).data["accounts"]["A"]["users"]


def test_a_whole_config_a_splice_a_fragment_and_helm_values_have_the_same_user():
    whole = users_of(site().whole_config())[-1]
    assert (whole["password"], whole["permissions"]) == (PASSWORD, PERMISSIONS)
    assert "LEAFNODE" not in whole["allowed_connection_types"]
    assert users_of(site().splice_into(BY_HAND % "")["nats.conf"].decode()) == [whole]
    fragment = parse_text(site().fragments()["hub/apps/A.till.conf"]).data
    assert {"user": whole["user"], "password": PASSWORD, **fragment} == whole
    values, notes = site().helm()
    assert {**values["config"]["merge"]["accounts"]["A"]["users"][-1], "password": PASSWORD} == whole
    assert PASSWORD not in str([values, notes])
    assert whole["user"] in notes[0]


def test_a_jwt_has_a_scoped_key_for_each_valid_login():
    (account,) = (one for one in site(rotation=1).own_operator().values() if one.name == "A")
    first, second = (scope for scope in account.scopes if " app-till-" in scope["role"])
    assert first["key"] != second["key"]
    assert first["template"] == second["template"]
    assert [first["template"][way]["allow"] for way in ("pub", "sub")] == [PUBLISH, SUBSCRIBE]
    assert first["template"]["resp"]["max"] == 1


@pytest.mark.parametrize(("previous", "added", "ended"), [(True, "12", "0"), (False, "2", "01")])
def test_the_nsc_script_adds_the_valid_users_and_looks_for_the_others(tmp_path, previous, added, ended):
    script = site(rotation=2, previous=previous).nsc()
    subprocess.run(["sh", "-c", RECORDER + script], cwd=tmp_path, capture_output=True, check=True)
    calls = [line.split("\t")[:-1] for line in (tmp_path / "calls").read_text().splitlines()]
    assert [call[3] for call in calls if call[:2] == ["add", "user"]] == [f"--name=app-till-{n}" for n in added]
    assert [line for line in script.splitlines() if line.startswith("end_login A")] == [
        f"end_login A app-till-{n}" for n in ended
    ]
    key = next(call for call in calls if call[1] == "signing-key")
    assert {f"--allow-pub={','.join(PUBLISH)}", "--allow-pub-response=1"} <= set(key)
    assert calls[-1] == ["push", "--account=A"]


def test_a_splice_completes_a_hand_written_user_and_leaves_no_byte_behind():
    user = '{user: till, password: p, permissions: {publish: ["orders.>"], subscribe: [tax], allow_responses: true}}'
    spliced = site(existing_user="till").splice_into(BY_HAND % user)["nats.conf"].decode()
    (completed,) = users_of(spliced)
    assert completed["permissions"] == {"publish": PUBLISH, "subscribe": SUBSCRIBE, "allow_responses": True}
    for text, original in ((spliced, user), (site().splice_into(BY_HAND % "")["nats.conf"].decode(), "")):
        assert OneSite({}, other={}).splice_into(text)["nats.conf"].decode() == BY_HAND % original


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ("{user: til, password: p}", "has no user till for app till. List its password too. Did you mean 'til'"),
        ("{user: till, password: p, permissions: {publish: [x], subscribe: [y]}}", "Give till allow_responses"),
        ("{user: till, password: p, permissions: {publish: [x], allow_responses: true}}", "no subscribe allow list"),
    ],
)
def test_a_splice_refuses_a_hand_written_user_that_cannot_be_the_app(user, message):
    with pytest.raises(Failure, match=message):
        site(existing_user="till").splice_into(BY_HAND % user)


def test_a_whole_config_never_has_an_app_without_a_secret():
    with pytest.raises(Failure, match="would let anyone in"):
        site({"user": "till"}).whole_config()
