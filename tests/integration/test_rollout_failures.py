"""A service that fails once at each of its steps leaves the old config in force."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import Process
from tests.support.host import LocalHost


@pytest.fixture
def hub(tmp_path):
    host = LocalHost(tmp_path)
    yield host
    host.close()


def fail_once(monkeypatch, step):
    def fail(*_arguments):
        monkeypatch.undo()
        raise Failure(f"the {step} failed.")

    monkeypatch.setattr(Process, step, fail)


@pytest.mark.parametrize(
    ("change", "step", "outcome"),
    [
        ("apply", "reload", "the server was left alone"),
        ("restart", "stop", "the server runs again"),
        ("restart", "start", "the server runs again"),
    ],
)
def test_a_running_server_keeps_its_config_and_the_next_run_succeeds(hub, monkeypatch, change, step, outcome):
    old, new = hub.whole("max_connections: 10"), hub.whole("max_connections: 20")
    hub.deploy(old)
    started = hub.monitor()["start"]
    fail_once(monkeypatch, step)
    with pytest.raises(Failure, match=f"the {step} failed.*{outcome}"):
        hub.deploy(new, change)
    assert (hub.config.read_text(), hub.monitor()["max_connections"]) == (old.text, 10)
    assert (hub.monitor()["start"] == started) is (step == "reload")
    assert not (hub.directory / "nats.conf.pending").exists()
    hub.deploy(new, change)
    assert hub.monitor()["max_connections"] == 20


def test_a_first_start_that_fails_leaves_no_config(hub, monkeypatch):
    fail_once(monkeypatch, "start")
    with pytest.raises(Failure, match="The files are as they were"):
        hub.deploy(hub.whole())
    assert list(hub.directory.glob("nats.conf*")) == []
