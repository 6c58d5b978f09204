"""What the server's account of a login's permissions makes of an app's verdict."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.app_verdicts import AppVerdict, judge_login
from tests.support.apps import shop

APP = shop({"a": {"in": "hub/A", "publishes": "hub/A/ALL", "serves": "loyalty"}}).app("a")
INFO = "$SYS.REQ.USER.INFO"
RIGHT = {
    "publish": {"allow": ["orders.>", INFO]},
    "subscribe": {"allow": ["loyalty.lookup", "_INBOX_hub.A.a.>"]},
    "responses": {"max": 1, "ttl": 120},
}
OFFLINE = {"node": "down", "cause": "offline", "message": "it refused the connection."}


def answer(account="A", **changes):
    return {"node": "n1", "info": {"account": account, "permissions": {**RIGHT, **changes}}}


def verdict_of(*answers):
    verdict = AppVerdict()
    judge_login(APP, "A", "user", answers, verdict)
    return verdict


@pytest.mark.parametrize(
    ("changes", "missing", "excess"),
    [
        ({}, [], []),
        ({"publish": {"allow": ["orders.>", "orders.eu", INFO], "deny": ["other"]}}, [], []),
        ({"publish": {"allow": ["orders.*", INFO]}}, ["orders.>"], []),
        ({"publish": {"allow": ["orders.>", INFO], "deny": ["orders.eu"]}}, ["orders.>"], []),
        ({"publish": {"allow": [">"]}}, [], [">"]),
        ({"subscribe": None}, [], [">"]),
        ({"publish": None}, [INFO, "orders.>"], []),
        ({"responses": None}, ["allow_responses"], []),
        ({"responses": {"max": -1}}, [], ["allow_responses"]),
    ],
)
def test_what_is_missing_and_what_is_excess(changes, missing, excess):
    verdict = verdict_of(answer(**changes))
    assert [[one["subject"] for one in found] for found in (verdict.missing, verdict.excess)] == [missing, excess]
    assert bool(verdict.reason) == bool(missing or excess)


def test_one_node_that_differs_fails_the_app_and_one_that_is_down_does_not():
    assert verdict_of(answer(), answer(subscribe=None)).reason
    assert not verdict_of(answer(), OFFLINE).reason
    assert "No node could be asked" in verdict_of(OFFLINE).reason


def test_a_login_in_another_account_fails_and_a_full_account_proves_nothing():
    assert "belongs to account B" in verdict_of(answer("B")).reason
    full = verdict_of({"node": "n1", "cause": "full", "message": "maximum account active connections exceeded"})
    assert (full.reason, len(full.doubts)) == ("", 1)
