"""Applications' users."""

from dataclasses import FrozenInstanceError, fields

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.accounts.permissions import USER
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import nkeys
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.users import User

PLACE = Place("hub", "A")
KEY = nkeys.KeyPair.derived(nkeys.USER, "secret", "an application")


def logins_with(user):
    topology = compile_topology({"sites": {"hub": {"hosts": "hub", "accounts": "A"}}})
    return Logins(topology, "secret", {"users": {str(PLACE): [user]}}, ())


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
