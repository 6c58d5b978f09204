"""What is merged into accounts' JWTs, and what is refused."""

import json
import os
import pickle

import nkeys as library
import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.accounts.from_jwts import JwtAccounts
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure, Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt import nkeys, tokens
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts import settings
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.marks import Marks
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.pushes import Issuer
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.stored import Resolver
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.jwts.target import AccountJwts
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.users import User
from tests.support.operator import ExistingOperator, claims_of, public, signed
from tests.support.topologies import add_link

NOW = 2_000_000_000


class Site:
    """An existing operator's resolver, without a server."""

    def __init__(self, foreign=lambda _operator: {}, version="2.15.1", **operator_claims):
        self.operator = ExistingOperator("A", "B", "C", **operator_claims)
        claims = foreign(self.operator)
        self.jwts = {self.operator.public(n): self.operator.account_jwt(n, **claims.get(n, {})) for n in "ABC"}
        self.node = {"name": "n", "version": version, "operators": [claims_of(self.operator.jwt)], "max_payload": 2**23}
        hub = {"servers": ["nats://hub"], "auth": "operator", "accounts": {"A": {}, "B": {}, "C": {}}}
        self.topology = {"sites": {"hub": hub}}

    @property
    def resolver(self):
        return Resolver.of([self.node], {key: [token] for key, token in self.jwts.items()}, NOW)

    def deploy(self, users=None):
        """The names of the accounts in each wave."""
        topology, resolver, problems = (
            compile_topology(json.loads(json.dumps(self.topology))),
            self.resolver,
            Problems(),
        )
        found = {Place("hub", name): resolver.find(name, "", NOW, name, problems) for name in "ABC"}
        given = {
            "operators": {"hub": {"signing_key": self.operator.signing_seed}},
            "accounts": {"hub/SYS": {"creds": "x"}},
            "users": users,
        }
        logins = Logins(topology, "secret", given, {"hub"}, found=found)
        wanted = AccountJwts(Rendering(topology), logins, ()).render(topology.sites["hub"])
        issuer = Issuer(logins.operators["hub"].signer, Marks(topology.name, topology.former_names), "accounts")
        pushes = issuer.pushes(resolver, wanted, (), NOW, problems)
        problems.raise_any()
        self.jwts.update(pushes.newest)
        assert JwtAccounts(self.resolver.accounts.values(), NOW).dead == []
        return [sorted(pushes.accounts[key].name for key in wave) for wave in pushes.waves]

    def claims(self, name):
        return claims_of(self.jwts[self.operator.public(name)])

    def subjects(self, name, part):
        return [entry["subject"] for entry in self.claims(name)["nats"].get(part, ())]


def test_keys_and_signatures_agree_with_the_nkeys_library():
    pair = nkeys.KeyPair(nkeys.USER, os.urandom(32))
    theirs = library.from_seed(bytearray(pair.seed.encode()))
    assert (public(theirs), theirs.sign(b"text")) == (pair.public, pair.sign(b"text"))
    assert nkeys.KeyPair.from_seed(nkeys.USER, f"# a note\n{pair.seed}\n").public == pair.public
    token = tokens.encode({"sub": pair.public, "nats": {"type": "user"}}, pair, 5)
    assert tokens.is_genuine(token, pair.public)
    assert not tokens.is_genuine(token.replace(".", ".e", 1), pair.public)


@pytest.mark.parametrize("text", ["", "a.b.c", "e30.e30.e30", "e30.W10.x", "e30.eyJuYXRzIjoxfQ.x"])
def test_what_is_no_jwt_is_refused_in_words(text):
    with pytest.raises(ValueError, match="it is not a JWT of NATS"):
        tokens.decode(text, "account")


def test_exports_go_before_imports_and_a_second_run_pushes_nothing():
    site = Site()
    add_link(site.topology, "there", "hub/A", "hub/B")
    add_link(site.topology, "back", "hub/B", "hub/A")
    assert site.deploy() == [["A", "B", "C"], ["A", "B"]]
    assert site.deploy() == []
    for entry in site.claims("B")["nats"]["imports"]:
        assert claims_of(entry["token"])["nats"]["subject"] == entry["subject"]
    assert all(entry["token_req"] for entry in site.claims("A")["nats"]["exports"])


def test_what_nsc_does_to_a_jwt_is_no_reason_to_push_and_a_push_is_always_newer():
    site = Site()
    add_link(site.topology, "one", "hub/A", "hub/B")
    site.deploy()
    claims = site.claims("A")
    exports = [{"response_type": "Singleton", **entry} for entry in reversed(claims["nats"]["exports"])]
    edited = {**claims["nats"], "exports": exports, "default_permissions": {"pub": {}, "sub": {}}}
    site.jwts[claims["sub"]] = signed(site.operator.signer, claims["sub"], edited, name="A", iat=NOW + 500)
    assert site.deploy() == []
    tokens_before = {entry["token"] for entry in site.claims("B")["nats"]["imports"]}
    add_link(site.topology, "two", "hub/A", "hub/B")
    site.deploy()
    assert site.claims("A")["iat"] > NOW + 500
    assert tokens_before < {entry["token"] for entry in site.claims("B")["nats"]["imports"]}


def test_a_contained_export_is_merged_and_a_narrowed_importer_is_revoked():
    site = Site()
    add_link(site.topology, "one", "hub/A", "hub/B")
    site.topology["sites"]["hub"]["accounts"]["A"] = {"api_readers": ["hub/B", "hub/C"]}
    site.deploy()
    assert [subject for subject in site.subjects("A", "exports") if ".API." in subject] == ["$JS.API.>"]
    wide = next(entry for entry in site.claims("B")["nats"]["imports"] if entry["subject"] == "$JS.API.>")
    site.topology["sites"]["hub"]["accounts"]["A"] = {"api_readers": ["hub/C"]}
    site.deploy()
    exporter = site.resolver.accounts[site.operator.public("A")]
    assert exporter.import_fault(site.operator.public("B"), wide, NOW) == "its activation has been revoked"
    assert "$JS.API.CONSUMER.CREATE.O-one" in site.subjects("B", "imports")


def test_a_renamed_topology_takes_its_entries_over_and_another_leaves_them():
    site = Site()
    add_link(site.topology, "one", "hub/A", "hub/B")
    site.deploy()
    subjects = site.subjects("B", "imports")
    site.topology.update(name="new", former_names=["default"])
    site.deploy()
    assert "leafwright:default" not in json.dumps([site.claims(name) for name in "ABC"])
    site.topology = {"name": "other", "sites": site.topology["sites"]}
    assert site.deploy() == []
    assert site.subjects("B", "imports") == subjects


def service(subject, **more):
    return {"type": "service", "subject": subject, **more}


@pytest.mark.parametrize(
    ("foreign", "cause"),
    [
        (lambda _o: {"A": {"exports": [service("$JS.API.CONSUMER.CREATE.O-one.mine")]}}, "lie inside each other"),
        (lambda _o: {"A": {"exports": [service("$JS.API.CONSUMER.CREATE.*.*")]}}, "lie inside each other"),
        (lambda _o: {"A": {"exports": [service("$JS.FC.*.*.*", account_token_position=3)]}}, "ties a token"),
        (
            lambda o: {
                "B": {"exports": [service("$JS.FC.>")]},
                "A": {"imports": [service("$JS.FC.>", account=o.public("B"))]},
            },
            "takes that for a cycle",
        ),
        (lambda o: {"B": {"imports": [service("$JS.FC.>", account=o.public("A"))]}}, "not ours and is not in force"),
    ],
)
def test_what_the_server_would_reject_or_load_in_part_is_refused(foreign, cause):
    site = Site(foreign)
    add_link(site.topology, "one", "hub/A", "hub/B")
    with pytest.raises(Failure, match=cause):
        site.deploy()


def test_a_jwt_past_the_limit_is_refused_with_the_way_out():
    site = Site()
    for number in range(300):
        add_link(site.topology, f"n{number}", "hub/A", "hub/B")
    with pytest.raises(Failure, match=r"accounts.B: its JWT would have \d+ bytes.*Spread the copies"):
        site.deploy()


@pytest.mark.parametrize(
    ("claims", "is_trusted"), [({}, True), ({"strict_signing_key_usage": True}, False)], ids=["lax", "strict"]
)
def test_an_operators_identity_key_signs_unless_it_is_strict(claims, is_trusted):
    site = Site(**claims)
    assert (site.resolver.signer_fault(public(site.operator.key), NOW) == "") is is_trusted
    assert site.resolver.signer_fault(public(site.operator.signer), NOW) == ""


def test_settings_of_a_config_become_claims_and_what_has_no_claim_is_named():
    claims = settings.account_claims({"jetstream": {"Max_File": "2GiB"}, "limits": {"max_conn": 5}}, "A")
    assert {key: claims["limits"][key] for key in ("disk_storage", "mem_storage", "conn")} == {
        "disk_storage": 2**31,
        "mem_storage": -1,
        "conn": 5,
    }
    assert "disk_storage" not in settings.account_claims({"jetstream": False}, "A")["limits"]
    with pytest.raises(Failure, match=r"A.jetstream.max_fiel: unknown key. Did you mean 'max_file'"):
        compile_topology({"sites": {"hub": {"hosts": "hub", "accounts": {"A": {"jetstream": {"max_fiel": 1}}}}}})
    with pytest.raises(Failure, match="a name that can be a file's"):
        settings.application_user(User("../x"), None, "u")
    assert settings.leaf_template([], ["b", "a"])["pub"] == {"allow": ["_LEAFWRIGHT.nothing"]}


def test_the_limits_that_nsc_spells_out_in_a_template_are_no_change():
    site = Site()
    add_link(site.topology, "one", "hub/A", "hub/B")
    site.deploy()
    claims = site.claims("A")
    for scope in claims["nats"]["signing_keys"]:
        scope["template"] = {"subs": -1, "data": -1, "payload": -1, **scope["template"]}
    site.jwts[claims["sub"]] = signed(site.operator.signer, claims["sub"], claims["nats"], name="A")
    assert site.deploy() == []
    claims["nats"]["signing_keys"][0]["template"]["subs"] = 5
    site.jwts[claims["sub"]] = signed(site.operator.signer, claims["sub"], claims["nats"], name="A")
    assert site.deploy() == [["A"]]


def test_a_key_that_has_signed_can_be_handed_to_the_next_task():
    pair = nkeys.KeyPair(nkeys.OPERATOR, os.urandom(32))
    signature = pair.sign(b"text")
    assert pickle.loads(pickle.dumps(pair)).sign(b"text") == signature


def test_an_importer_is_pushed_again_when_its_export_gets_another_response_type():
    site = Site()
    site.topology["services"] = {"quote": {"subjects": "quote.get", "at": "hub/A", "callers": "hub/B"}}
    site.deploy()
    for answers in ("many", "one"):
        site.topology["services"]["quote"]["answers"] = answers
        assert site.deploy() == [["A"], ["B"]]
        assert site.deploy() == []


def test_a_user_of_an_existing_operators_system_account_is_refused():
    with pytest.raises(Failure, match=r"users\.hub/SYS: a deploy leaves the system account"):
        Site().deploy(users={"hub/SYS": [{"user": "monitor"}]})
