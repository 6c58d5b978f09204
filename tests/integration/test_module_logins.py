"""Every way to log in, and the cause of every way to fail."""

import json

import nkeys
import pytest

from tests.support import ansible
from tests.support.certificates import Authority
from tests.support.operator import new_key, operator_mode
from tools.loopback import free_port


def create(**connection):
    return {"leafwright.nats.stream": {"name": "S", **connection}}


@pytest.mark.matrix
def test_every_kind_of_login_works(start_server, tmp_path):
    key, seed = new_key(nkeys.PREFIX_BYTE_USER)
    operator, creds = operator_mode()
    (tmp_path / "user.nk").write_text(seed + "\n")
    (tmp_path / "user.creds").write_text(creds)
    authority = Authority(tmp_path / "tls")
    cert, cert_key = authority.issue("server")
    client_cert, client_key = authority.issue("client")
    tls = f'cert_file: "{cert}", key_file: "{cert_key}", ca_file: "{authority.file}"'
    servers = {
        "token": start_server("authorization { token: the-token }"),
        "nkey": start_server(f"authorization {{ users: [{{nkey: {key.public_key.decode()}}}] }}"),
        "creds": start_server(operator),
        "mapped": start_server(
            f'tls {{ {tls}, verify_and_map: true }}\nauthorization {{ users: [{{user: "CN=client"}}] }}'
        ),
        "first": start_server(f"tls {{ {tls}, handshake_first: true }}"),
        "user": start_server("authorization { user: u, password: the-password }", domain="D"),
    }
    url = {name: server.url for name, server in servers.items()}
    contexts = tmp_path / "xdg" / "nats" / "context"
    contexts.mkdir(parents=True)
    (contexts / "work.json").write_text(json.dumps({"url": url["user"], "user": "u", "password": "the-password"}))
    (contexts.parent / "context.txt").write_text("work\n")
    steps = [
        create(servers=url["token"], token="the-token"),
        create(servers=url["nkey"], nkey=seed),
        create(servers=url["nkey"], nkey=str(tmp_path / "user.nk")),
        create(servers=url["creds"], creds=str(tmp_path / "user.creds")),
        create(servers=url["creds"], creds=creds),
        create(servers=url["mapped"], tls_ca=authority.file, tls_cert=client_cert, tls_key=client_key),
        create(servers=url["first"], tls_ca=authority.file, tls_first=True),
        create(),
        create(context="work", domain="D"),
        create(servers=[f"127.0.0.1:{free_port()}", url["user"].replace("//", "//u:the-password@")]),
        {**create(user="u"), "environment": {"NATS_URL": url["user"], "NATS_PASSWORD": "the-password"}},
    ]
    results = ansible.tasks(tmp_path, steps)
    assert [result.get("msg") for result in results] == [None] * len(steps)
    assert "the-password" not in json.dumps(results)
    assert [server.monitor("jsz")["streams"] for server in servers.values()] == [1] * len(servers)


@pytest.mark.matrix
def test_each_failure_names_its_cause(start_server, tmp_path):
    authority = Authority(tmp_path / "tls")
    cert, key = authority.issue("server")
    secured = start_server(f'tls {{ cert_file: "{cert}", key_file: "{key}" }}')
    server = start_server(
        """accounts { A { jetstream: enabled, users: [
             {user: a, password: secret-a}
             {user: mute, password: secret-a, permissions: {publish: {deny: "$JS.API.STREAM.CREATE.>"}}}
             {user: deaf, password: secret-a, permissions: {subscribe: {deny: ">"}}} ] }
           PLAIN { users: [{user: plain, password: secret-a}] } }"""
    )
    # A wait for this timeout would outlast the test run, so each cause has to be seen for what it is.
    login = {"servers": server.url, "password": "secret-a", "timeout": "1h"}
    cases = {
        "refused user a: authorization violation": {**login, "user": "a", "password": "wrong-one"},
        "refused the connection": {"servers": f"127.0.0.1:{free_port()}"},
        "user mute may not publish to $JS.API.STREAM.CREATE.S": {**login, "user": "mute"},
        "user deaf may not subscribe to _INBOX.>": {**login, "user": "deaf"},
        "(error 10039)": {**login, "user": "plain"},
        "answers $JS.OTHER.API.STREAM.INFO.S": {**login, "user": "a", "domain": "OTHER"},
        "is not trusted": {"servers": secured.url},
        "TLS with": {**login, "user": "a", "tls_ca": authority.file},
        "cannot load /no/such/ca.pem": {"servers": secured.url, "tls_ca": "/no/such/ca.pem"},
        "neither a user's seed": {"servers": server.url, "nkey": "not-a-seed"},
        "not a readable nats CLI context": {"context": "missing"},
    }
    results = ansible.tasks(tmp_path, [create(**options) for options in cases.values()])
    for expected, result in zip(cases, results):
        assert expected in result["msg"]
    assert results[4]["err_code"] == 10039
