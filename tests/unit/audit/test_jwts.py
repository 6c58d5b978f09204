"""The audit of servers in operator mode."""

import time

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.from_jwts import with_accounts
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.outline import from_json, to_json
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import audit_together, outline_of
from ansible_collections.leafwright.nats.plugins.module_utils._host.config_files import parse_file
from ansible_collections.leafwright.nats.plugins.module_utils._host.jwt_files import read_store, with_jwt_files
from tests.support.operator import ExistingOperator

SUBJECTS = {
    "$JS.API.CONSUMER.CREATE.S": "service",
    "$JS.API.CONSUMER.CREATE.S.>": "service",
    "$JS.FC.S.*.*": "service",
    "$JS.FC.*.*.S.*.*": "service",
    "deliver.b.>": "stream",
}


def granted(operator, without=(), tokenless=()):
    kinds = {subject: kind for subject, kind in SUBJECTS.items() if subject not in without}
    imports = [
        {
            "type": kind,
            "subject": subject,
            "account": operator.public("A"),
            "local_subject": subject.replace("$JS.API", "ACC.A.API"),
            "token": "" if subject in tokenless else operator.activation("A", "B", kind, subject),
        }
        for subject, kind in kinds.items()
    ]
    exports = [{"type": kind, "subject": subject, "token_req": True} for subject, kind in kinds.items()]
    return {"A": {"exports": exports}, "B": {"imports": imports}}


def findings(directory, store=None, **configs):
    outlines = []
    for name, text in configs.items():
        (directory / f"{name}.conf").write_text(text)
        document = parse_file(directory / f"{name}.conf")
        sent = to_json(with_jwt_files(outline_of(document, None, name), document))
        assert "SU" not in [word[:2] for word in sent.split('"')]
        outlines.append(with_accounts(from_json(sent), read_store(store), int(time.time())))
    return {found.code for found in audit_together(outlines) if found.severity != "note"}


@pytest.mark.parametrize("where", ["preload", "resolver", "store"])
@pytest.mark.parametrize(
    ("fault", "codes"),
    [
        ({}, set()),
        ({"without": ["$JS.FC.S.*.*", "$JS.FC.*.*.S.*.*"]}, {"missing_subject"}),
        ({"without": ["$JS.FC.*.*.S.*.*"]}, {"v1_only"}),
        ({"tokenless": ["deliver.b.>"]}, {"import_not_exported", "missing_subject"}),
    ],
)
def test_a_link_is_judged_wherever_its_jwts_lie(tmp_path, where, fault, codes):
    operator = ExistingOperator("A", "B")
    claims, config = granted(operator, **fault), f'operator: "{operator.jwt}"\nresolver: {{type: full, dir: jwts}}'
    for name in operator.keys if where != "preload" else ():
        path = tmp_path / (
            f"jwts/{operator.public(name)}.jwt" if where == "resolver" else f"accounts/{name}/{name}.jwt"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(operator.account_jwt(name, **claims.get(name, {})))
    config = operator.config(None, **claims) if where == "preload" else config
    assert findings(tmp_path, str(tmp_path) if where == "store" else None, hub=config) == codes


def test_a_server_whose_jwts_were_not_found_does_not_pass(tmp_path):
    assert findings(tmp_path, hub=f'operator: "{ExistingOperator().jwt}"\nresolver: "URL(http://x/)"') == {
        "not_audited"
    }


def test_a_leaf_is_judged_by_the_jwt_in_its_creds_file(tmp_path):
    operator = ExistingOperator("A")
    hub = operator.config(None) + "leafnodes {port: 7422}\njetstream {domain: hub}"
    leaf = 'jetstream {domain: edge}\nleafnodes {remotes: [{url: "nats://hub:7422", credentials: leaf.creds}]}'
    sent = ["$JS.hub.API.CONSUMER.CREATE.S", "$JS.hub.API.CONSUMER.CREATE.S.>", "$JS.FC.S.*.*", "$JS.FC.*.*.S.*.*"]
    for publish, codes in ((sent, set()), (sent[:2], {"missing_subject"})):
        creds = operator.creds("A", pub={"allow": publish}, sub={"allow": ["$JSC.R.>", "deliver.edge.>"]})
        (tmp_path / "leaf.creds").write_text(creds)
        assert findings(tmp_path, hub=hub, leaf=leaf) == codes
