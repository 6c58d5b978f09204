from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.leaf_refusals import Refusal, refusal

EXPIRED = Refusal("Its creds expired at 1970-01-02T00:00:00Z.", has_expired=True)


def closed(peer="one", expired_at=0, reason="Authentication Failure"):
    return {"server": "hub", "peer": peer, "reason": reason, "expired_at": expired_at}


def test_expired_creds_are_named_with_their_date():
    assert refusal("password", "one", [], [closed(expired_at=86400)]) == EXPIRED
    assert refusal("password", "one", [], [closed(expired_at=86400, reason="Authentication Expired")]) == EXPIRED


def test_the_creds_of_another_leaf_or_of_an_earlier_try_are_not_blamed():
    assert refusal("password", "one", [], [closed("two", 86400)]) == Refusal()
    at_hub = [closed(), closed(expired_at=86400)]
    assert refusal("password", "one", [], at_hub) == Refusal("The hub refuses its password or creds.")
