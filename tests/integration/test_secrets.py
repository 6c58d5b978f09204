"""Marked secrets appear in no output, event, fact or report, and in no file of a host that does not need them."""

import re
import socket

import ansible_runner

from tests.support import ansible
from tests.support.estate import derived_password
from tests.support.topologies import add_link, hub_and_leaves
from tools.loopback import free_port

MARKED = re.compile(r"MARKED[\w-]*")


def test_no_playbook_shows_a_secret_even_when_it_fails(estate, tmp_path):
    topology = estate.topology = {"sites": hub_and_leaves(version="2.15.1")}
    add_link(topology, "up", "one/L", "hub/B", "workqueue")
    outputs = tmp_path / "outputs"
    credentials = {
        "accounts": {"hub/A": {"user": "deploy", "password": 'MARKED-account "x"@/'}},
        "leaves": {"one/L": {"user": "leaf", "password": "MARKED-leaf p@ss"}},
        "users": {"two/L": [{"user": "app", "password": "MARKED-app"}]},
    }
    estate.variables.update(
        nats_secret="MARKED-secret",
        nats_credentials=credentials,
        nats_server_allow_restart=True,
        **{
            f"nats_{name}": str(outputs / name)
            for name in ("verify_report", "verify_html", "render_dir", "audit_report", "adopt_file")
        },
    )
    purposes = [
        f"account/{site}/{account}"
        for site in topology["sites"]
        for account in (*topology["sites"][site]["accounts"], "SYS")
    ]
    derived = {purpose: derived_password(purpose, "MARKED-secret") for purpose in (*purposes, "leaf/two/L/0")}

    def run(playbook, ok=True, **extra):
        estate.write()
        done = ansible_runner.run(
            private_data_dir=str(tmp_path),
            artifact_dir=str(outputs / "artifacts"),
            playbook=f"leafwright.nats.{playbook}",
            inventory=str(tmp_path / "hosts.yml"),
            envvars=ansible.environment(tmp_path),
            extravars=extra,
            suppress_env_files=True,
            cmdline="--diff",
            verbosity=3,
            quiet=True,
        )
        with done.stdout as file:
            output = file.read()
        assert (done.rc == 0) is ok, output[-5000:]
        return output

    def plan(name):
        return run("plan", nats_plan_file=str(outputs / f"{name}.json"), nats_plan_markdown=str(outputs / f"{name}.md"))

    assert "two/L app" in plan("first")
    assert 'password: "[REDACTED' in run("deploy")
    for playbook in ("jetstream", "render", "audit", "adopt", "cleanup"):
        run(playbook)
    credentials["leaves"]["one/L"]["password"] = "MARKED-rotated"
    assert "password changed" in plan("rotation")
    assert "[REDACTED, new]" in run("upgrade")

    with socket.create_server(("127.0.0.1", free_port())) as taken:
        websocket = {
            "listen": f"127.0.0.1:{taken.getsockname()[1]}",
            "no_tls": True,
            "authorization": {"token": "MARKED-ws"},
        }
        estate.host("two", nats_server_settings={"websocket": websocket})
        assert "two: " in run("deploy", ok=False)
    credentials["accounts"]["hub/A"]["password"] = "MARKED-wrong"
    assert "authorization violation" in run("verify", ok=False)
    credentials["accounts"]["hub/A"] = {"user": "deploy", "pasword": "MARKED-typo", "token": ["MARKED-list"]}
    assert "Did you mean 'password'?" in run("deploy", ok=False)

    def secrets_under(directory):
        texts = [path.read_text(errors="replace") for path in directory.rglob("*") if path.is_file()]
        assert texts
        found = {word for text in texts for word in MARKED.findall(text)}
        return found | {purpose for purpose, password in derived.items() if any(password in text for text in texts)}

    assert len(list(outputs.glob("artifacts/*/job_events/*.json"))) > 100
    assert secrets_under(outputs) == set()
    assert secrets_under(tmp_path / "one") == {
        "MARKED-rotated",
        "account/one/L",
        "account/one/INNER",
        "account/one/SYS",
    }
    assert secrets_under(tmp_path / "two") == {
        "MARKED-app",
        "leaf/two/L/0",
        "account/two/L",
        "account/two/INNER",
        "account/two/SYS",
    }
    hubs = {"MARKED-account", "MARKED-rotated", "leaf/two/L/0", "account/hub/B", "account/hub/SYS"}
    assert secrets_under(tmp_path / "hub") == hubs
