"""Applications' users, and the logins with which clients connect as them."""

from dataclasses import FrozenInstanceError, fields

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.accounts.permissions import USER
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import nkeys
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.users import User

PLACE = Place("hub", "A")
KEY = nkeys.KeyPair.derived(nkeys.USER, "secret", "an application")
TILL = {"user": "till", "password": "hush"}


def logins_with(user, auth="config", hand_written=(), place=PLACE, **credentials):
    topology = compile_topology({"sites": {"hub": {"hosts": "hub", "accounts": "A", "auth": auth}}})
    return Logins(topology, "secret", {"users": {str(place): [user]}, **credentials}, hand_written)


def test_a_user_has_a_field_for_each_setting_that_can_be_declared():
    assert {entry.name for entry in fields(User)} == {*USER.shapes, "declared_order"}


def test_a_config_gets_the_declared_settings_in_the_declared_order():
    declared = {"proxy_required": False, "password": "hush", "permissions": {}, "user": "till"}
    (user,) = logins_with(declared).users(PLACE)
    assert list(user.as_config().items()) == list(declared.items())
    assert list(user.as_config(without=("password",))) == ["proxy_required", "permissions", "user"]


def test_a_user_cannot_be_changed():
    with pytest.raises(FrozenInstanceError):
        User("till").password = "hush"


def test_the_repr_shows_no_secret():
    assert "till" in repr(User("till", "hush"))
    assert "hush" not in repr(User("till", "hush"))
    assert KEY.seed not in repr(User(nkey=KEY.seed))


@pytest.mark.parametrize(
    ("declared", "name", "login"),
    [
        (TILL, "till", Login("till", "hush")),
        ({"user": "till", "password": "$2much"}, "till", Login("till", "$2much")),
        ({"user": "till", "password": "$2a$11$" + "x" * 53}, "till", None),
        ({"user": "till", "password": "$2y$04$" + "x" * 53}, "till", None),
        ({"user": "CN=till"}, "CN=till", None),
        ({"nkey": KEY.public}, KEY.public, None),
    ],
)
def test_a_user_has_a_login_only_if_we_hold_its_secret(declared, name, login):
    assert logins_with(declared).user_login(PLACE, name) == login


def test_an_unknown_user_is_a_failure():
    with pytest.raises(Failure, match=r"users.hub/A: there is no user 'til'. Did you mean 'till'"):
        logins_with(TILL).user_login(PLACE, "til")


def test_in_operator_mode_a_user_logs_in_with_its_creds_and_not_its_password():
    logins = logins_with(TILL, "operator")
    assert logins.user_login(PLACE, "till") == Login(creds=logins.operators["hub"].creds("A", "till"))


def test_a_user_of_an_existing_operator_has_a_login_only_in_an_account_that_we_sign():
    signing = {
        "operators": {"hub": {"signing_key": nkeys.KeyPair.derived(nkeys.OPERATOR, "secret", "theirs").seed}},
        "accounts": {"hub/SYS": {"creds": "sys.creds"}},
    }
    system = Place("hub", "SYS")
    assert logins_with(TILL, "operator", {"hub"}, **signing).user_login(PLACE, "till").creds
    assert logins_with(TILL, "operator", {"hub"}, system, **signing).user_login(system, "till") is None
    assert logins_with(TILL, "operator", {"hub"}).user_login(PLACE, "till") is None
