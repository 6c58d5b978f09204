"""The nats_install role, against a loopback mirror."""

import hashlib

import pytest

from tests.support.client import LOAD
from tests.support.installation import Mirror, add_host, install
from tools.loopback import free_port
from tools.servers import NEWEST, binary

OLDER = "2.14.6"


@pytest.fixture
def mirror(estate):
    with Mirror(estate) as served:
        yield served


def files_under(home):
    return sorted(str(path.relative_to(home)) for path in home.rglob("*") if not path.is_dir())


@pytest.mark.matrix
def test_deploy_installs_on_fresh_hosts_and_goes_on_without_an_offline_edge(estate, mirror):
    mirror.add(NEWEST)
    homes = [add_host(estate, name) for name in ("hub", "one")]
    add_host(estate, "away", ansible_connection="ssh", ansible_host="127.0.0.1", ansible_port=free_port())
    leaf = {"accounts": ["A"], "leaf_of": {"site": "hub", "accounts": ["A"]}, "version": NEWEST}
    estate.topology = {
        "sites": {
            "hub": {"hosts": ["hub"], "accounts": ["A"]},
            **{name: {"hosts": [name], **leaf} for name in ("one", "away")},
        },
        "streams": {"hub/A/O": {"subjects": ["o"]}, "one/A/C": {}},
        "links": {"down": {"from": "hub/A/O", "to": "one/A/C"}},
    }
    estate.variables.update(nats_install_version=f"v{NEWEST}", nats_verify_allow_unreachable=True)
    assert estate.deploy("--check", "--diff").changed
    assert not mirror.downloads
    assert not any(home.exists() for home in homes)

    estate.deploy()
    assert [site["site"] for site in estate.report["unreachable"]] == ["away"]
    for home in homes:
        assert files_under(home / "lib") == [f"{NEWEST}/nats-server"]
        assert (home / "bin" / "nats-server").readlink() == home / "lib" / NEWEST / "nats-server"
    estate.client("hub/A").publish("o")
    estate.client("one/A").wait_for_count("C", LOAD)
    assert not estate.deploy(nats_install_version="").changed
    assert len(mirror.downloads) == 2


@pytest.mark.matrix
def test_the_controller_downloads_once_and_a_new_release_leaves_the_link_alone(estate, mirror):
    archives = [mirror.add(version) for version in (OLDER, NEWEST)]
    mirror.login = "reader:planted-password"
    estate.variables.update(nats_install_url_username="reader", nats_install_url_password="planted-password")
    homes = [add_host(estate, name, nats_install_from="controller") for name in ("one", "two")]
    install(estate, nats_install_version=OLDER)
    pins = {archives[1].name: hashlib.sha256(archives[1].read_bytes()).hexdigest()}
    archives[1].with_name("SHA256SUMS").unlink()
    run = install(estate, "-vvv", "--diff", nats_install_version=NEWEST, nats_install_checksums=pins)
    assert "planted-password" not in run.output
    assert mirror.downloads == [archive.name for archive in archives]
    assert files_under(estate.directory / "cache") == mirror.downloads
    for home in homes:
        assert files_under(home / "lib") == [f"{OLDER}/nats-server", f"{NEWEST}/nats-server"]
        assert (home / "lib" / NEWEST / "nats-server").read_bytes() == binary(NEWEST).read_bytes()
        assert (home / "bin" / "nats-server").readlink() == home / "lib" / OLDER / "nats-server"


@pytest.mark.parametrize("downloader", ["host", pytest.param("controller", marks=pytest.mark.matrix)])
def test_a_wrong_checksum_installs_nothing_and_stops_the_deploy(estate, mirror, downloader):
    archive = mirror.add(NEWEST)
    archive.write_bytes(archive.read_bytes() + b"\0")
    home = add_host(estate, "hub", nats_install_version=NEWEST, nats_install_from=downloader)
    estate.topology = {"sites": {name: {"hosts": [name], "accounts": ["A"]} for name in ("hub", "other")}}
    output = estate.deploy(ok=False).output
    assert f"{archive.name} was not installed: The checksum" in output
    assert files_under(home) == files_under(estate.directory / "cache") == []
    assert not estate.config("other").exists()


@pytest.mark.matrix
def test_an_archive_that_holds_another_version_is_not_kept(estate, mirror):
    mirror.add(NEWEST, binary(OLDER))
    home = add_host(estate, "hub", nats_install_version=NEWEST)
    assert f"says 'nats-server: v{OLDER}'" in install(estate, ok=False).output
    assert files_under(home) == []


@pytest.mark.matrix
def test_bad_input_is_refused_with_its_fix(estate, mirror):
    cases = {
        "Set nats_install_version to the release": {"nats_install_version": ""},
        "2.1 is not a final release": {"nats_install_version": 2.10},
        "latest is not a final release": {"nats_install_version": "latest"},
        "Correct lib": {"nats_install_dir": "lib"},
        "choose system or user": {"nats_server_systemd_scope": "global"},
        "A login belongs in": {"nats_install_base_url": mirror.url.replace("//", "//reader:planted-password@")},
        "has no entry for nats-server-v2.14.0-": {"nats_install_version": "2.14", "nats_install_checksums": {"a": "b"}},
        "is not a link": {"nats_install_link": str(estate.directory / "hosts.yml")},
    }
    for number, variables in enumerate(cases.values()):
        add_host(estate, f"host{number}", **{"nats_install_version": NEWEST, **variables})
    output = install(estate, ok=False).output
    failures = [line for line in output.splitlines() if line.startswith("fatal:")]
    for number, message in enumerate(cases):
        assert any(f"[host{number}]" in line and message in line for line in failures), output
    assert "planted-password" not in output
    assert not mirror.downloads
