"""What one host does with its files and its server, without Ansible around it."""

import errno
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.units import SECOND
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import Commented
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.splice.additions import Additions
from ansible_collections.leafwright.nats.plugins.module_utils._host.lock import locked
from ansible_collections.leafwright.nats.plugins.module_utils._host.server import Server
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import Process
from tests.support.ansible import ROOT
from tests.support.host import LocalHost
from tools.loopback import free_port, wait_for
from tools.servers import NEWEST, binary

ACL = "system.posix_acl_access"
ACCOUNTS = "accounts { A { users: [ { user: a, password: hush-a } ] } }"


@pytest.fixture
def hub(tmp_path):
    host = LocalHost(tmp_path)
    yield host
    host.close()


def store_nine(client, **config):
    client.add_stream("KEPT", subjects=["kept"], **config)
    client.publish("kept", 9)
    client.close()


def exporting(subject):
    return Additions(exports={"A": (Commented({"stream": subject}, "a link"),)})


# The lines of a hand-written config, and its flags, that put the store in the directory `nats`.
STORES = {
    "at the top": ('store_dir: "{0}/nats"\njetstream: enabled',),
    "at the top, in one word": ('StoreDir: "{0}/nats"\njetstream {{}}',),
    "as store": ('JetStream {{ store: "{0}/nats" }}',),
    "relative": ("jetstream {{ storedir: nats }}",),
    "by default": ("jetstream: enabled",),
    "by a flag": ("", "-js", "-sd", "{0}/nats"),
}


@pytest.mark.parametrize("case", STORES)
def test_a_take_over_finds_the_store_however_it_is_named(hub, connect, monkeypatch, case):
    monkeypatch.setenv("TMPDIR", str(hub.directory))
    monkeypatch.setattr(tempfile, "tempdir", str(hub.directory))
    body, *flags = (text.format(hub.directory) for text in STORES[case])
    hub.start_by_hand(body, *flags)
    store_nine(connect(hub.url))
    (hub.directory / "data" / "jetstream").mkdir(parents=True)
    refusal = re.escape(f"its streams are in {hub.directory}/nats, and it would start without them")
    with pytest.raises(Failure, match=refusal):
        hub.deploy(hub.whole(), "restart")
    if not flags:
        hub.stop_by_hand()
        with pytest.raises(Failure, match=refusal):
            hub.deploy(hub.whole())

    hub.set(data_dir=f"{hub.directory}/nats")
    hub.deploy(hub.whole(), "restart")
    assert connect(hub.url).numbers("KEPT") == list(range(9))


def test_a_stopped_servers_store_is_found_in_a_config_whose_variables_are_unknown(hub, connect, monkeypatch):
    with monkeypatch.context() as unit:
        unit.setenv("LIMIT_OF_THE_UNIT", "10")
        hub.start_by_hand(f'jetstream {{ store_dir: "{hub.directory}/old" }}\nmax_connections: $LIMIT_OF_THE_UNIT')
    store_nine(connect(hub.url))
    assert hub.step("inspect", hub.whole()).accounts_with_streams == ("$G",)
    hub.stop_by_hand()
    with pytest.raises(Failure, match=r"its streams are in \S+/old"):
        hub.deploy(hub.whole())


def test_a_store_moves_only_to_a_copy_that_has_every_message(hub, connect):
    hub.start_by_hand(f'jetstream {{ store_dir: "{hub.directory}/old" }}')
    store_nine(connect(hub.url))
    shutil.copytree(hub.directory / "old", hub.host.data_dir)
    late = connect(hub.url)
    late.publish("kept", 1, first=9)
    late.close()
    hub.stop_by_hand()
    with pytest.raises(Failure, match="stop the server and copy them"):
        hub.deploy(hub.whole())
    shutil.copytree(hub.directory / "old", hub.host.data_dir, dirs_exist_ok=True)
    hub.deploy(hub.whole())
    assert connect(hub.url).numbers("KEPT") == list(range(10))


def test_a_take_over_keeps_the_key_of_an_encrypted_store(hub, connect):
    hub.start_by_hand(f'jetstream {{ store_dir: "{hub.host.data_dir}", ek: hush-key }}')
    store_nine(connect(hub.url))
    for jetstream in ("", "key: another"):
        with pytest.raises(Failure, match="its streams are encrypted") as refusal:
            hub.deploy(hub.whole(jetstream=jetstream), "restart")
        assert "hush" not in str(refusal.value)
    hub.deploy(hub.whole(jetstream="key: another, prev_key: hush-key"), "restart")
    assert connect(hub.url).numbers("KEPT") == list(range(9))


def test_a_cluster_name_alone_makes_no_cluster_and_memory_streams_are_reported(hub, connect):
    hub.start_by_hand(f'jetstream {{ store_dir: "{hub.host.data_dir}" }}\ncluster {{ name: edge }}')
    client = connect(hub.url)
    client.add_stream("BRIEF", subjects=["brief"], storage="memory")
    client.publish("brief", 1)
    store_nine(client)
    with pytest.raises(Failure, match="between a single server and a cluster"):
        hub.deploy(hub.whole(f'cluster {{ name: edge, listen: "127.0.0.1:{free_port()}" }}'), "restart")
    assert hub.deploy(hub.whole(), "restart").memory_bytes > 16_000
    client = connect(hub.url)
    assert (client.count("KEPT"), client.stream("BRIEF")) == (9, None)


def test_a_failed_take_over_gives_the_file_back_as_it_was_and_replaces_no_backup(hub):
    hub.start_by_hand(ACCOUNTS)
    hub.config.chmod(0o644)
    original, theirs = hub.config.read_bytes(), hub.directory / "nats.conf.orig"
    theirs.write_text("from the package")
    with pytest.raises(Failure, match="the server runs again"):
        hub.deploy(hub.whole(f'leafnodes {{ listen: "127.0.0.1:{hub.host.monitor_port}" }}'), "restart")
    assert (hub.config.read_bytes(), hub.config.stat().st_mode & 0o777) == (original, 0o644)
    hub.deploy(hub.whole(), "restart")
    backups = {path.name: path.read_bytes() for path in hub.directory.glob("nats.conf.*")}
    assert backups == {"nats.conf.orig": b"from the package", "nats.conf.orig.1": original}


def acl_for(user):
    """The owner may write and `user` may read, but the group may not."""
    entries = [(0x01, 6, -1), (0x02, 4, user), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access_of(path):
    status = path.stat()
    return status.st_mode, status.st_uid, status.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("holder", ["file", "directory"])
def test_a_splice_neither_drops_an_acl_nor_inherits_one(hub, holder):
    hub.start_by_hand(ACCOUNTS)
    hub.config.chmod(0o640)
    try:
        if holder == "file":
            os.setxattr(hub.config, ACL, acl_for(4321))
        else:
            os.setxattr(hub.directory, "system.posix_acl_default", acl_for(4321))
        os.setxattr(hub.config, "user.origin", b"platform")
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("this file system has no ACLs")
    if os.geteuid() == 0:
        os.chown(hub.config, 1234, 5678)
        if not Path("/sys/fs/selinux/enforce").exists():
            os.setxattr(hub.config, "security.selinux", b"system_u:object_r:etc_t:s0\0")
    before = access_of(hub.config)
    assert (ACL in before[3]) == (holder == "file")
    assert hub.deploy(hub.splice(exporting("one"))).action == "reload"
    assert access_of(hub.config) == before
    assert (hub.directory / "nats.conf.bak").stat().st_mode & 0o777 == 0o600


def test_a_splice_replaces_its_own_backup_and_never_the_owners(hub):
    hub.start_by_hand(ACCOUNTS)
    backup = hub.directory / "nats.conf.bak"
    for subject in ("one", "two"):
        before = hub.config.read_bytes()
        hub.deploy(hub.splice(exporting(subject)))
        assert backup.read_bytes() == before
    backup.write_text("# as it ran last year\n")
    before = hub.config.read_bytes()
    hub.deploy(hub.splice(exporting("three")))
    assert backup.read_text() == "# as it ran last year\n"
    assert (hub.directory / "nats.conf.leafwright.bak").read_bytes() == before


def test_a_write_that_fails_half_way_leaves_the_files_and_the_server_as_they_were(hub):
    hub.start_by_hand(ACCOUNTS)
    (hub.directory / "nats.conf.leafwright.bak").mkdir()
    original, loaded = hub.config.read_bytes(), hub.monitor()["config_load_time"]
    with pytest.raises(Failure, match=r"Is a directory\. The files are as they were"):
        hub.deploy(hub.splice(exporting("one")))
    assert (hub.config.read_bytes(), hub.monitor()["config_load_time"]) == (original, loaded)
    assert not (hub.directory / "nats.conf.pending").exists()


def test_a_server_that_ends_during_its_reload_is_started_again(hub):
    """2.12.8 panics at a reload that lacks a remote, which an owner's edit that is not loaded yet can bring."""
    hub.set(binary=str(binary("2.12.8")))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        remote = f'{{ url: "nats://127.0.0.1:{silent.getsockname()[1]}" }}'
        hub.start_by_hand(f"{ACCOUNTS}\nleafnodes {{ remotes: [ {remote} ] }}")
        hub.config.write_text(edited := hub.text(ACCOUNTS))
        with pytest.raises(Failure, match=r"the server ended during its reload.*the server runs again"):
            hub.deploy(hub.splice(exporting("one")))
    assert hub.config.read_text() == edited
    assert hub.monitor("healthz")["status"] == "ok"


def test_a_host_writes_only_over_the_files_that_were_inspected(hub):
    first, second = (hub.inspected(hub.whole(f"max_connections: {count}")) for count in (10, 20))
    assert hub.step("apply", first).proposal.action == "start"
    assert hub.step("apply", second).proposal is None
    assert "Another run has changed" in hub.step("roll_back", second)
    assert hub.monitor()["max_connections"] == 10
    assert hub.deploy(second).action == "reload"
    assert hub.monitor()["max_connections"] == 20


def test_a_splice_notices_an_edit_of_an_included_file(hub):
    included = hub.directory / "accounts.conf"
    included.write_text(ACCOUNTS)
    hub.start_by_hand("include accounts.conf")
    order = hub.inspected(hub.splice(exporting("one")))
    included.write_text(f"{ACCOUNTS}\n# edited\n")
    assert hub.step("apply", order).proposal is None
    assert included.read_text() == f"{ACCOUNTS}\n# edited\n"


def test_a_step_waits_for_the_run_that_holds_the_host(hub):
    order, outcomes = hub.inspected(hub.whole()), []
    waiting = threading.Thread(target=lambda: outcomes.append(hub.step("apply", order)))
    with locked(hub.host, writing=True):
        waiting.start()
        waiting.join(0.5)
        assert waiting.is_alive()
        assert not hub.config.exists()
        hub.config.write_text(hub.whole("debug: false").text)
    waiting.join()
    assert [outcome.proposal for outcome in outcomes] == [None]


def test_paths_with_dots_work_before_their_directories_exist(hub):
    root = hub.directory
    hub.set(
        config_file=f"{root}/a/../etc/nats.conf", data_dir=f"{root}/b/../var/data", pid_file=f"{root}/c/../run/nats.pid"
    )
    assert hub.step("stage", hub.whole()).action == "start"
    assert list(root.iterdir()) == []
    assert hub.deploy(hub.whole()).action == "start"
    assert (root / "etc" / "nats.conf").read_text() == hub.whole().text
    assert hub.step("inspect", hub.whole()).settled
    assert hub.deploy(hub.whole()).action == "none"


@pytest.mark.parametrize("version", [NEWEST, "2.10.26"])
def test_a_change_of_comments_reloads_nothing_and_a_renewed_certificate_does(hub, version):
    hub.set(binary=str(binary(version)))
    hub.deploy(hub.whole("# link old\n# leafwright: certificates 1"))
    loaded, renamed = hub.monitor()["config_load_time"], hub.whole("# link new\n# leafwright: certificates 1")
    done = hub.deploy(renamed)
    assert (done.action, done.reasons, hub.config.read_text()) == ("write", ("only comments changed",), renamed.text)
    assert hub.step("inspect", renamed).settled
    assert hub.monitor()["config_load_time"] == loaded

    done = hub.deploy(hub.whole("# link new\n# leafwright: certificates 2"))
    assert (done.action, done.reasons) == ("reload", ("its certificates changed",))
    assert hub.monitor()["config_load_time"] != loaded


def with_leaf_user(port, allowed):
    user = f"{{ user: edge, password: hush-edge, permissions: {{ publish: {allowed} }} }}"
    return f'leafnodes {{ listen: "127.0.0.1:{port}" }}\naccounts {{ A {{ users: [ {user} ] }} }}'


def test_a_leaf_is_reconnected_once_someone_else_has_reloaded(hub):
    port = free_port()
    hub.start_by_hand(f'jetstream {{ store_dir: "{hub.host.data_dir}" }}\n{with_leaf_user(port, "old")}')
    hub.set(service="none")
    order = hub.whole(with_leaf_user(port, "new"))
    written = hub.deploy(order)
    assert (written.waiting, written.reconnect) == (True, ())
    hub.reload_by_hand()
    assert hub.deploy(order).reconnect == (("A", "edge"),)


def test_a_server_that_cannot_kick_a_leaf_needs_a_restart_for_new_permissions(hub, start_server):
    """No build before 2.10.25 is to be had, so the decision is made from a real server's VARZ with another version."""
    port = free_port()
    hub.deploy(hub.whole(with_leaf_user(port, "old")))
    start_server(f'leafnodes {{ remotes: [ {{ url: "nats://edge:hush-edge@127.0.0.1:{port}" }} ] }}')
    wait_for(lambda: hub.monitor()["leafnodes"], "the leaf to connect")
    proposals = {}
    for version in ("2.10.16", "2.10.17"):
        server = Server(replace(hub.whole(with_leaf_user(port, "new")), host=replace(hub.host, binary="/nowhere")))
        server.varz = {**hub.monitor(), "version": version}
        proposals[version] = server.stage()
    assert (proposals["2.10.17"].action, proposals["2.10.17"].reconnect) == ("reload", (("A", "edge"),))
    assert proposals["2.10.16"].action == "restart"
    assert "edge would keep the old permissions" in proposals["2.10.16"].reasons[0]


def test_a_config_that_could_not_start_is_refused_before_it_is_written(hub):
    with pytest.raises(Failure, match=r"nothing was written. \S+nats.conf:\d+: no_auth_user names no user"):
        hub.deploy(hub.whole("no_auth_user: nobody"))
    assert not hub.config.exists()


def test_a_pending_file_without_access_still_rolls_back(hub):
    old, new = hub.whole("max_connections: 10"), hub.whole("max_connections: 20")
    hub.deploy(new)
    pending = {"previous": {str(hub.config): old.text}, "program": hub.host.binary, "reconnect": []}
    (hub.directory / "nats.conf.pending").write_text(json.dumps(pending))
    assert "the server runs again" in hub.step("roll_back", hub.inspected(new))
    assert hub.monitor()["max_connections"] == 10


def test_a_server_that_lingers_in_lame_duck_mode_is_shut_down_cleanly(hub, connect):
    hub.start_by_hand('lame_duck_grace_period: "5m"\nlame_duck_duration: "10m"')
    connect(hub.url, allow_reconnect=False)
    Process(replace(hub.host, timeout=SECOND // 2)).stop()
    assert hub.process.wait() == 0


def test_the_examples_command_ends_each_of_its_servers(tmp_path, start_server):
    servers = [start_server(name=f"run/{name}") for name in ("hub", "edge")]
    for server in servers:
        (server.directory / "server.pid").rename(server.directory / "nats.pid")
    pids = re.search(r"# +kill (.*)", (ROOT / "examples" / "loopback" / "hosts.yml").read_text())[1]
    # A wrong number is someone else's process, so the numbers are checked before anything is signalled.
    listed = subprocess.check_output(["sh", "-c", f"echo {pids}"], cwd=tmp_path, text=True)
    assert sorted(map(int, listed.split())) == sorted(server.process.pid for server in servers)
    subprocess.run(["sh", "-c", f"kill {pids}"], cwd=tmp_path, check=True)
    for server in servers:
        server.process.wait(30)
