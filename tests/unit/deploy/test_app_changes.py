"""Which logins of an app are valid, and when a deploy may end one."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure, Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.app_changes import AppChanges
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.config_changes import config_changes
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import nkeys
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets import app_records, app_users
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from tests.support.apps import shop
from tests.support.estate import derived_password

KEY = nkeys.KeyPair.derived(nkeys.USER, "secret", "an application")


class Deployed:
    """The app `till` as a config would hold it. With `gone`, the topology has no app."""

    def __init__(self, secret="one", previous_secret=None, listed=None, gone=False, **app):
        self.topology = shop({} if gone else {"till": {"in": "hub/A", "publishes": "hub/A/ALL", **app}})
        credentials = {"apps": {"hub/A/till": listed}} if listed else None
        self.logins = Logins(self.topology, secret, credentials, (), previous_secret).apps
        self.valid = [login for app in self.topology.apps for login in self.logins.of(app)]
        self.names = [login.name for login in self.valid]

    @property
    def record(self):
        return list(app_records.lines_for(self.topology.apps, self.logins))

    @property
    def config(self):
        users = [user.value for app in self.topology.apps for user in app_users.users_of(app, self.logins)]
        return {"accounts": {"A": {"users": users}}}


def judged(before, after, clients, differences=None):
    """`clients` is the number of clients of each login, or None if they cannot be counted."""
    differences = list(config_changes(before.config, after.config, ())) if differences is None else differences
    changes, problems = AppChanges(after.topology, after.logins, "hub", before.record, differences), Problems()
    counted = None if clients is None else {identity: [["news.eu"]] * clients for identity in changes.identities}
    changes.check(counted, problems)
    return list(changes.entries(counted)), problems


def test_what_is_derived_and_recorded_is_a_stored_format():
    deployed = Deployed(rotation=1)
    tags = [derived_password(f"app/hub/A/till/{rotation}/user", "one")[:8] for rotation in (1, 0)]
    assert deployed.record == [
        *(f"app A till login app-till-{tag} app-till-{tag}" for tag in tags),
        "app A till does publishes hub/A/ALL",
    ]
    assert deployed.valid[0].for_client.password == derived_password("app/hub/A/till/1", "one")
    seed = nkeys.KeyPair.derived(nkeys.USER, "one", "app/hub/A/till/0/nkey").seed
    assert Deployed(login="nkey").valid[0].for_client.nkey == seed


def test_a_new_secret_keeps_the_last_login_and_does_not_bring_an_ended_one_back():
    leaked, current = Deployed().names[0], Deployed(rotation=1, previous=False).names[0]
    valid = Deployed("two", "one", rotation=1).names
    assert current in valid
    assert leaked not in valid


ENDINGS = {
    "previous: false": (Deployed(rotation=1), {"rotation": 1, "previous": False}),
    "a rotation by two": (Deployed(), {"rotation": 2}),
    "a secret without its predecessor": (Deployed(), {"secret": "two"}),
    "a secret and a rotation at once": (Deployed(), {"secret": "two", "previous_secret": "one", "rotation": 1}),
    "another kind of login": (Deployed(), {"login": "nkey"}),
    "a listed login in place of the derived one": (Deployed(), {"listed": {"user": "till", "password": "hush"}}),
    "a new password under the same name": (
        Deployed(listed={"user": "the till", "password": "hush"}),
        {"listed": {"user": "the till", "password": "hush too"}},
    ),
    "a move to another account": (Deployed(), {"in": "hub/B"}),
}


@pytest.mark.parametrize(("before", "after"), ENDINGS.values(), ids=ENDINGS)
def test_a_login_ends_only_without_clients_or_with_consent(before, after):
    assert not judged(before, Deployed(**after), 0)[1].errors
    assert "2 clients are still connected" in judged(before, Deployed(**after), 2)[1].errors[0]
    assert "could not be counted" in judged(before, Deployed(**after), None)[1].errors[0]
    entries, problems = judged(before, Deployed(**after, allow_disconnect=True), 2)
    assert not problems.errors
    assert [entry.note for entry in entries if entry.needs_consent] == ["2 clients are disconnected"]


@pytest.mark.parametrize(
    "after",
    [
        {"rotation": 1},
        {"secret": "two", "previous_secret": "one"},
        {"rotation": 1, "login": "nkey", "previous_login": "password"},
    ],
)
def test_a_rotation_ends_no_login_and_counts_the_clients_of_the_old_one(after):
    (entry,), problems = judged(Deployed(), Deployed(**after), 3)
    assert (entry.action, entry.note) == ("create", f"3 clients are still on {Deployed().names[0]}")
    assert not problems.errors


def test_a_removed_app_is_warned_of_unless_its_hand_written_user_stays():
    _entries, problems = judged(Deployed(), Deployed(gone=True), 1)
    assert not problems.errors
    assert "1 client is still connected" in problems.warnings[0]
    entries, problems = judged(Deployed(existing_user="till"), Deployed(gone=True), 1, differences=[])
    assert ([entry.name for entry in entries], problems.warnings) == (["till publishes hub/A/ALL"], ())


def test_only_a_subscription_that_no_grant_covers_any_more_is_warned_of():
    before = Deployed(allow={"subscribe": ["news.>"]})
    assert not judged(before, Deployed(allow={"subscribe": ["news.eu"]}), 1)[1].warnings
    assert "subscribed to news.eu" in judged(before, Deployed(allow={"subscribe": ["news.us"]}), 1)[1].warnings[0]


@pytest.mark.parametrize(
    ("listed", "can_log_in"),
    [
        ({"user": "till", "password": "$2much"}, True),
        ({"user": "till", "password": "$2a$11$" + "x" * 53}, False),
        ({"user": "CN=till"}, False),
        ({"nkey": KEY.seed}, True),
        ({"nkey": KEY.public}, False),
    ],
)
def test_we_log_in_with_a_listed_login_only_if_we_hold_its_secret(listed, can_log_in):
    deployed = Deployed(listed=listed)
    assert bool(deployed.valid[0].for_client) == can_log_in
    assert KEY.seed not in str([deployed.config, deployed.record])


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        ({"hub/A/til": {"user": "u", "password": "hush"}}, "no such app. Did you mean 'hub/A/till'"),
        ({"hub/A/till": {"password": "hush"}}, "give a user with its password"),
        ({"hub/A/till": {"user": "u", "password": "hush", "previous": {"creds": "x"}}}, "till.previous: give a user"),
        ({"hub/A/till": {"nkey": "hush"}}, "this is no seed"),
    ],
)
def test_a_mistaken_login_is_refused_without_its_secret(credentials, message):
    with pytest.raises(Failure, match=message) as raised:
        Logins(Deployed().topology, "one", {"apps": credentials}, ())
    assert "hush" not in str(raised.value)
