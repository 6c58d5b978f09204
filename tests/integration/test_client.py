"""The collection's own client: what it waits for, what it asks across a leaf, and what it says about TLS."""

import asyncio
import json
import ssl
import subprocess
import threading

import pytest
from nats.aio.client import Client as NatsClient

from ansible_collections.leafwright.nats.plugins.module_utils._ansible import options
from ansible_collections.leafwright.nats.plugins.module_utils._client import (
    connection,
    jetstream_api,
    read_account,
    system,
)
from ansible_collections.leafwright.nats.plugins.module_utils._client.connection import Connection
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import (
    AccountQuery,
    AccountSnapshot,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.plan import Step
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE, Place
from tests.support.certificates import Authority
from tests.support.client import run
from tests.support.in_process import Modules
from tests.support.operator import ExistingOperator, operator_mode
from tests.support.relay import Relay
from tools.loopback import free_port, wait_for

NO_STREAMS = json.dumps({"total": 0, "streams": []}).encode()


def importing_accounts(count):
    """A config in operator mode whose accounts each import from the next eight, and a creds text for each."""
    names = [f"N{number}" for number in range(count)]
    operator, claims = ExistingOperator(*names), {}
    for number, name in enumerate(names):
        others = [(number + step) % count for step in range(1, 9)]
        claims[name] = {
            "exports": [{"subject": f"ask.{number}", "type": "service"}],
            "imports": [
                {"account": operator.public(names[other]), "subject": f"ask.{other}", "type": "service"}
                for other in others
            ],
        }
    return operator.config(None, **claims), [operator.creds(name) for name in names]


def test_accounts_that_the_server_is_still_loading_are_waited_for(start_server):
    config, creds = importing_accounts(48)
    url = start_server(config, version="2.10.26").url
    endpoints = {Place("hub", str(number)): Endpoint((url,), Login(creds=one)) for number, one in enumerate(creds)}
    with Dispatcher(endpoints) as dispatcher:
        answers = dispatcher.each(dict.fromkeys(endpoints, AccountQuery()))
    assert [answer for answer in answers.values() if not isinstance(answer, AccountSnapshot)] == []


def test_a_slow_cluster_gets_the_whole_timeout(start_server, connect, monkeypatch):
    server = start_server()
    monkeypatch.setattr(Connection, "clustered", True)
    monkeypatch.setattr(connection, "FIRST_WAIT", 0.1)
    monkeypatch.setattr(jetstream_api, "_ELECTION_SECONDS", 0)

    async def answer_late(message):
        await asyncio.sleep(0.4)
        await message.respond(NO_STREAMS)

    responder = connect(server.url)
    run(responder.nc.subscribe("SLOW.STREAM.NAMES", cb=answer_late))
    run(responder.nc.flush())
    with Modules(server.url, api_prefix="SLOW", timeout=30) as modules:
        assert modules.one(HERE, AccountQuery()).streams == {}


@pytest.fixture
def losing_one_request(start_server):
    """Does one piece of work on a single server, whose first request is lost on the way."""
    server = start_server("accounts { A { jetstream: enabled, users: [{user: u, password: p}] } }")
    relay = Relay(server.port)
    endpoint = Endpoint((f"nats://127.0.0.1:{relay.port}",), Login(user="u", password="p"), timeout=4)

    def do(work):
        with Dispatcher({HERE: endpoint}) as dispatcher:
            dispatcher.one(HERE, AccountQuery())
            relay.swallows = True
            threading.Timer(0.75, setattr, (relay, "swallows", False)).start()
            return dispatcher.one(HERE, work)

    yield do
    relay.close()


def test_a_single_server_is_asked_again_when_a_read_is_lost(losing_one_request):
    assert losing_one_request(AccountQuery()).streams == {}
    assert losing_one_request(AccountQuery(streams=("S",))).streams == {}
    assert losing_one_request(system.WhoAmI()) == "A"
    assert losing_one_request(system.LeafState(0)) is False


def test_a_write_to_a_single_server_is_never_sent_twice(losing_one_request):
    (failure,) = losing_one_request(read_account.Steps((Step("S", "STREAM.CREATE.S", {"name": "S"}),)))
    assert "did not answer $JS.API.STREAM.CREATE.S within 4 s" in failure["msg"]


def test_long_lists_cross_a_leaf_without_closing_it(start_server, connect):
    port = free_port()
    hub = start_server(f'leafnodes {{ listen: "127.0.0.1:{port}" }}', domain="hub")
    leaf = start_server(f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{port}"}}] }}', domain="edge")
    client, long = connect(hub.url), "x" * 4096
    for number in range(260):
        client.add_stream(f"S{number}", subjects=[f"s.{number}"], storage="memory", description=long)
        client.add_consumer("S0", f"c{number}", description=long)
    wait_for(lambda: leaf.monitor("leafz")["leafs"])
    with Modules(leaf.url, api_prefix="$JS.hub.API") as modules:
        live = modules.one(HERE, AccountQuery(consumers=("S0",)))
        assert "overlaps a subject of stream S0" in modules.refusal({"name": "WIDE", "subjects": "s.*"})
    assert (len(live.streams), len(live.consumers["S0"]), live.domain) == (260, 260, "hub")
    assert "Leafnode connection closed" not in hub.log.read_text() + leaf.log.read_text()


def test_closing_a_tls_connection_prints_nothing(start_server, tmp_path, caplog):
    authority = Authority(tmp_path / "tls")
    cert, key = authority.issue("server")
    server = start_server(f'tls {{ cert_file: "{cert}", key_file: "{key}" }}')
    with Modules(server.url, tls_ca=authority.file) as modules:
        assert modules.apply({"name": "S"}) == ["create"]
    assert caplog.messages == []


def test_a_ca_that_only_a_strict_python_refuses_is_explained(start_server, tmp_path, monkeypatch):
    def openssl(arguments):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)

    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    openssl(f"{new} -subj /CN=ca -keyout ca.key -out ca.pem")
    leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    openssl(f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key {leaf}")
    server = start_server(f'tls {{ cert_file: "{tmp_path}/server.pem", key_file: "{tmp_path}/server.key" }}')
    usual = ssl.create_default_context

    def as_in_python_3_13(**arguments):
        context = usual(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    advice = "-addext keyUsage=critical,keyCertSign,cRLSign"
    with Modules(server.url, tls_ca=f"{tmp_path}/ca.pem") as modules:
        assert advice in modules.refusal({"name": "S"})
    openssl(f"req -x509 -subj /CN=ca -key ca.key -out ca.pem {advice}")
    with Modules(server.url, tls_ca=f"{tmp_path}/ca.pem") as modules:
        assert modules.refusal({"name": "S"}) == ""


@pytest.fixture
def with_context(tmp_path, monkeypatch):
    """The endpoint of a task that uses a context with these keys."""
    for _option, variable, _key in options._FALLBACKS:
        monkeypatch.delenv(variable, raising=False)
    for variable in ("NATS_JWT", "NATS_SEED"):
        monkeypatch.delenv(variable, raising=False)

    def endpoint(context, **given):
        (tmp_path / "context.json").write_text(json.dumps(context))
        return options.endpoint({"context": str(tmp_path / "context.json"), **given})

    return endpoint


def streams_at(endpoint):
    with Dispatcher({HERE: endpoint}) as dispatcher:
        return dispatcher.one(HERE, AccountQuery()).streams


@pytest.mark.parametrize("drops", [1, 2])
def test_a_connection_that_is_dropped_during_its_login_is_tried_once_more(start_server, monkeypatch, drops):
    connect, dropped = NatsClient.connect, []

    async def drop_at_first(client, *arguments, **given):
        if len(dropped) < drops:
            dropped.append(client)
            raise ConnectionResetError("Connection lost")
        await connect(client, *arguments, **given)

    monkeypatch.setattr(NatsClient, "connect", drop_at_first)
    with Dispatcher({HERE: Endpoint((start_server().url,), Login())}) as dispatcher:
        answer = dispatcher.each({HERE: AccountQuery()})[HERE]
    assert isinstance(answer, AccountSnapshot) == (drops == 1)


def test_a_contexts_references_are_followed(start_server, with_context, tmp_path, monkeypatch):
    operator, creds = operator_mode()
    jwt, seed = (line for line in creds.splitlines() if line.startswith(("ey", "SU")))
    (tmp_path / "user.creds").write_text(creds)
    (tmp_path / "seed").write_text(seed + "\n")
    for name, value in {"KEYS": str(tmp_path), "THE_CREDS": creds, "THE_JWT": jwt}.items():
        monkeypatch.setenv(name, value)
    url = start_server(operator).url
    for login in (
        {"user_jwt": jwt, "user_seed": seed},
        {"user_jwt": "env://THE_JWT", "user_seed": "file://$KEYS/seed"},
        {"creds": "${KEYS}/user.creds"},
        {"creds": f"file://{tmp_path}/user.creds"},
        {"creds": "env://THE_CREDS"},
    ):
        assert streams_at(with_context({"url": url, **login})) == {}


@pytest.mark.parametrize(
    ("context", "named"),
    [
        ({"nsc": "nsc://operator/account/user"}, "nsc key is not supported"),
        ({"url": "nats://127.0.0.1:1", "socks_proxy": "127.0.0.1:2"}, "socks_proxy is not supported"),
        ({"creds": "op://vault/hunter2"}, "creds is a op:// reference"),
        ({"user_jwt": "hunter2"}, "user_jwt needs a user's seed"),
        ({"token": "env://NOT_SET_ANYWHERE"}, "the variable NOT_SET_ANYWHERE, which is not set"),
        ({"creds": "$NOT_SET_ANYWHERE/user.creds"}, "the variable NOT_SET_ANYWHERE, which is not set"),
    ],
)
def test_what_a_context_needs_in_vain_is_refused_by_name(with_context, context, named):
    with pytest.raises(Failure, match=named) as caught:
        with_context(context)
    assert "hunter2" not in str(caught.value)
    assert with_context(context, servers=["nats://127.0.0.1:1"], token="own").login.token == "own"


def test_the_clis_variables_for_a_jwt_and_its_seed_log_in(start_server, with_context, tmp_path, monkeypatch):
    operator, creds = operator_mode()
    jwt, seed = (line for line in creds.splitlines() if line.startswith(("ey", "SU")))
    (tmp_path / "seed").write_text(seed + "\n")
    url = start_server(operator).url
    for variables, context in (
        ({"NATS_JWT": jwt, "NATS_SEED": seed}, {"user": "other", "password": "of the context"}),
        ({"NATS_JWT": f"{jwt}\n", "NATS_SEED": f"file://{tmp_path}/seed"}, {}),
        ({"NATS_JWT": jwt}, {"user_seed": seed}),
        ({"NATS_SEED": seed}, {"user_jwt": jwt}),
        ({"NATS_JWT": "stale", "NATS_CREDS": creds}, {}),
        ({"NATS_SEED": "of another tool"}, {"creds": "env://THE_CREDS"}),
    ):
        with monkeypatch.context() as patch:
            for name, value in {**variables, "THE_CREDS": creds}.items():
                patch.setenv(name, value)
            assert streams_at(with_context({"url": url, **context})) == {}


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"NATS_JWT": "hunter2"}, "NATS_JWT needs a user's seed"),
        ({"NATS_JWT": "hunter2", "NATS_SEED": "SU" + "A" * 56}, "NATS_JWT holds no JWT"),
        ({"NATS_JWT": "op://vault/hunter2"}, "NATS_JWT is a op:// reference"),
    ],
)
def test_a_jwt_variable_that_gives_no_login_is_refused_by_name(with_context, monkeypatch, variables, named):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(Failure, match=named) as caught:
        with_context({})
    assert "hunter2" not in str(caught.value)
    assert with_context({}, token="own").login.token == "own"


def test_a_user_alone_is_a_token_as_it_is_to_the_cli(start_server, with_context, monkeypatch):
    by_token = start_server("authorization { token: the-word }")
    by_name = start_server("authorization { users: [{user: the-word}] }")
    monkeypatch.setenv("NATS_USER", "the-word")
    for server in (by_token, by_name):
        assert streams_at(with_context({"url": server.url})) == {}
    monkeypatch.setenv("NATS_USER", "a-wrong-word")
    with pytest.raises(Failure, match="refused the login"):
        streams_at(with_context({"url": by_token.url}))


def test_a_login_that_may_only_list_still_does_from_afar(start_server, connect):
    server = start_server(
        """accounts {
             A { jetstream: enabled, users: [{user: a, password: a}], exports: [{service: "$JS.API.STREAM.LIST"}] }
             B { users: [{user: b}]
                 imports: [{service: {account: A, subject: "$JS.API.STREAM.LIST"}, to: A.STREAM.LIST}] }
           }
           no_auth_user: b"""
    )
    connect(server.url, "a", "a").add_stream("S")
    with Modules(server.url, api_prefix="A") as modules:
        assert list(modules.one(HERE, AccountQuery()).streams) == ["S"]
