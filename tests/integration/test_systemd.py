"""The installed unit, in private namespaces: its files in the system scope, and its life under a user's systemd."""

import socket
from contextlib import closing

import pytest

from tests.support.client import LOAD
from tests.support.installation import Mirror, add_host, install
from tests.support.namespace import Namespace
from tools.loopback import wait_for
from tools.servers import NEWEST

OLDER = "2.14.6"
UNIT = "/etc/systemd/system/nats-server.service"


@pytest.fixture
def mirror(estate):
    with Mirror(estate) as served:
        yield served


@pytest.mark.matrix
def test_the_defaults_give_a_user_private_data_and_a_unit_that_systemd_accepts(estate, mirror):
    mirror.add(NEWEST)
    del estate.variables["nats_server_service"]
    with closing(Namespace(estate.directory / "namespace")) as host:
        variables = {"ansible_python_interpreter": str(host.python), "nats_install_version": NEWEST}
        estate.hosts["hub"] = variables
        before = host.run("ls", "-A", "/etc", "/etc/systemd/system", "/usr/local/lib", "/var/lib")
        assert "KillSignal=SIGUSR2" in install(estate, "--check", "--diff").output
        assert host.run("ls", "-A", "/etc", "/etc/systemd/system", "/usr/local/lib", "/var/lib") == before

        install(estate)
        assert host.run("readlink", "/usr/local/bin/nats-server") == f"/usr/local/lib/nats-server/{NEWEST}/nats-server"
        assert host.run("stat", "--format=%U %a", "/var/lib/nats", "/etc/nats") == "nats 700\nroot 755"
        as_nats = ["setpriv", "--reuid=nats", "--regid=nats", "--clear-groups"]
        assert host.run(*as_nats, "/usr/local/bin/nats-server", "--version") == f"nats-server: v{NEWEST}"
        assert host.run("systemd-analyze", "verify", "--recursive-errors=no", UNIT) == ""
        assert host.run("systemctl", "is-enabled", "nats-server") == "enabled"
        assert not install(estate).changed

        variables["nats_server_data_dir"] = "/var/lib"
        assert "/var/lib does not belong to nats" in install(estate, ok=False).output
        assert host.run("stat", "--format=%U", "/var/lib") == "root"


@pytest.mark.matrix
def test_a_unit_is_started_reloaded_rolled_back_and_upgraded(estate, mirror):
    for version in (OLDER, NEWEST):
        mirror.add(version)
    with closing(Namespace(estate.directory / "namespace", user_systemd=True)) as host, socket.socket() as taken:
        home = add_host(estate, "hub", ansible_python_interpreter=str(host.python), nats_install_version=OLDER)
        estate.variables.update(nats_server_service="systemd", nats_server_systemd_scope="user")
        estate.host("hub", nats_server_config_file=f"{home}/not-yet/../nats.conf")
        estate.topology = {
            "sites": {"hub": {"hosts": ["hub"], "accounts": ["A", "B"]}},
            "streams": {"hub/A/O": {"subjects": ["o"]}, "hub/B/C": {}},
        }

        def running():
            shown = host.run("systemctl", "--user", "show", "--value", "--property=MainPID", "nats-server")
            return estate.monitor("hub")["version"], (home / "bin" / "nats-server").readlink().parent.name, shown

        estate.deploy()
        first = running()
        assert first[:2] == (OLDER, OLDER)

        estate.topology["links"] = {"across": {"from": "hub/A/O", "to": "hub/B/C"}}
        config = estate.config("hub").read_text()
        for line, said in (("ExecReload=", "cannot be reloaded"), ("ExecReload=/bin/false", "systemctl reload failed")):
            output = estate.deploy(ok=False, nats_install_unit_lines=["ExecReload=", line]).output
            assert said in output
            assert "the server was left alone" in output
            assert (running(), estate.config("hub").read_text()) == (first, config)
        estate.deploy()
        origin, copy = estate.client("hub/A"), estate.client("hub/B")
        origin.publish("o")
        copy.wait_for_count("C", LOAD)
        assert running() == first

        estate.hosts["hub"]["nats_install_version"] = NEWEST
        assert "nats_server_allow_restart" in estate.deploy(ok=False).output
        assert running() == first

        # A port that is taken passes `nats-server -t`, and fails the start.
        taken.bind(("127.0.0.1", 0))
        taken.listen()
        config = estate.config("hub").read_text()
        websocket = {"listen": f"127.0.0.1:{taken.getsockname()[1]}", "no_tls": True}
        settings = {**estate.variables["nats_server_settings"], "websocket": websocket}
        output = estate.deploy(ok=False, nats_server_allow_restart=True, nats_server_settings=settings).output
        assert "address already in use" in output
        assert "The old config and binary are back" in output
        assert running()[:2] == (OLDER, OLDER)
        assert estate.config("hub").read_text() == config

        estate.deploy(nats_server_allow_restart=True)
        assert running()[:2] == (NEWEST, NEWEST)
        assert "Entering lame duck mode" in host.run("journalctl", "--identifier=nats-server")
        wait_for(lambda: origin.nc.is_connected and copy.nc.is_connected, "the clients to reconnect")
        origin.publish("o", first=LOAD)
        copy.wait_for_count("C", 2 * LOAD)
        assert copy.numbers("C") == list(range(2 * LOAD))
        assert not estate.deploy().changed
        origin.close()
        copy.close()


@pytest.mark.matrix
def test_a_retired_nodes_unit_is_stopped_and_disabled(estate, mirror):
    mirror.add(NEWEST)
    with closing(Namespace(estate.directory / "namespace", user_systemd=True)) as host:
        unit = {"nats_server_service": "systemd", "nats_server_systemd_scope": "user", "nats_install_version": NEWEST}
        add_host(estate, "hub4", ansible_python_interpreter=str(host.python), **unit)
        site = {"hosts": ["hub1", "hub2", "hub3", "hub4"], "accounts": ["A"]}
        estate.topology = {"sites": {"hub": site}}
        estate.deploy()

        def state():
            return host.run(
                "systemctl", "--user", "show", "--property=ActiveState,UnitFileState", "nats-server"
            ).split()

        assert state() == ["ActiveState=active", "UnitFileState=enabled"]
        site["retired"] = ["hub4"]
        estate.deploy()
        assert state() == ["ActiveState=inactive", "UnitFileState=disabled"]
        assert estate.monitor("hub1", "jsz")["meta_cluster"]["cluster_size"] == 3
        assert not estate.deploy().changed
