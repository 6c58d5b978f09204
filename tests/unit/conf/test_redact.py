import json
from urllib.parse import quote

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import inline
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.redact import redact, redact_text, secrets_in

SEED = "SU" + "A" * 56
CONFIG = f"""
FEEDS: "hush1"
AGAIN: $FEEDS
PEER: "route:hush9@a:6222"
authorization {{ token: "hush2" }}
authorization {{ Users: [ {{ user: ann, PASS: $AGAIN }}, {{ user: bob, password: $FROM_ENV }} ] }}
jetstream {{ key: "hush\\x34" }}
cluster {{ routes: [ "nats://route:hush%405@a:6222", "nats://hush6@b:6222", $PEER ] }}
leafnodes {{ remotes: [ {{ url: "nats://leaf:hush@7@hub:7422", nkey: {SEED} }} ] }}
# password: hush8
"""
DOCUMENT = parse_text(CONFIG, environment={"FROM_ENV": "hush3"})


def test_a_tree_loses_its_secrets_and_keeps_the_rest():
    tree = redact(DOCUMENT.data)
    assert "hush" not in json.dumps(tree)
    assert tree["leafnodes"]["remotes"] == [{"url": "nats://leaf:[REDACTED]@hub:7422", "nkey": "[REDACTED]"}]
    assert tree["authorization"]["Users"][0] == {"user": "ann", "PASS": "[REDACTED]"}
    assert DOCUMENT.data["FEEDS"] == "hush1"


def test_secrets_include_replaced_blocks_and_the_environment():
    assert {"hush1", "hush2", "hush3", "hush4", "hush@5", "hush6", "hush@7", SEED} <= secrets_in(DOCUMENT)


def test_the_text_of_a_config_loses_its_secrets_and_keeps_its_references():
    text = redact_text(CONFIG, secrets_in(DOCUMENT))
    assert "hush" not in text
    assert SEED not in text
    assert "{ user: ann, PASS: $AGAIN }" in text


@pytest.mark.parametrize("spell", [str, quote, json.dumps, inline])
def test_every_spelling_of_a_secret_is_replaced(spell):
    secret = 'hu"sh\\ <é>\t/end'
    assert redact_text(f"old={spell(secret)}, new", {secret}).replace('"', "") == "old=[REDACTED], new"


def test_a_short_password_leaves_names_and_words_alone():
    kept = 'system_account: sys, user: "sys", /var/sys/x, systemd, $sys.REQ, sys.>, nats-sys'
    assert redact_text(kept, {"sys"}) == kept
    assert redact_text("P: sys\nold={7422 sys} nats://sys:sys@h", {"sys"}) == (
        "P: [REDACTED]\nold={7422 [REDACTED]} nats://sys:[REDACTED]@h"
    )
    assert redact({"user": "sys", "password": "sys"}) == {"user": "sys", "password": "[REDACTED]"}
