"""TLS files that are not where the variables say."""

import os

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from tests.support.certificates import Authority
from tests.support.host import LocalHost


@pytest.mark.parametrize("state", ["installed", "to be installed", "in a container"])
@pytest.mark.parametrize(
    "block",
    [
        'tls {{ cert_file: "{cert}", key_file: "{missing}" }}',
        'TLS {{ certs: [{{cert_file: "{missing}", key_file: "{key}"}}] }}',
        'leafnodes {{ remotes: [{{url: "tls://127.0.0.1:1", tls {{ ca_file: "{missing}" }} }}] }}',
    ],
)
def test_a_host_refuses_a_config_whose_tls_file_it_lacks(tmp_path, state, block):
    hub = LocalHost(tmp_path)
    if state != "installed":
        hub.set(binary="", install_version=Version(2, 15, 1), install_dir=str(tmp_path / "releases"))
    if state == "in a container":
        hub.set(service="container")
    authority = Authority(tmp_path / "tls")
    cert, key = authority.issue("hub")
    missing = tmp_path / "missing.pem"
    order = hub.whole(block.format(cert=cert, key=key, missing=missing))
    with pytest.raises(Failure, match=f"^the TLS file {missing} is not on this host. Put it there"):
        hub.step("stage", order)
    os.symlink(key if block.startswith("tls") else cert, missing)
    assert hub.step("stage", order).action == "start"


@pytest.mark.matrix
@pytest.mark.parametrize(("run_on", "refusal"), [("controller", "sites.hub.tls"), ("host", "hub")])
def test_a_plan_for_new_hosts_names_each_missing_file_with_its_machine(estate, tmp_path, run_on, refusal):
    authority = Authority(tmp_path / "tls")
    cert, key = authority.issue("hub")
    missing = str(tmp_path / "missing.pem")
    site = {"hosts": ["hub"], "accounts": ["A"], "tls": {"ca": authority.file}, "run_on": run_on}
    estate.topology = {"sites": {"hub": site}}
    estate.host("hub", nats_server_tls_cert_file=missing, nats_server_tls_key_file=key, nats_server_binary="")
    estate.variables.update(nats_install_version="2.15.1", nats_install_dir=str(tmp_path / "releases"))
    assert f"REFUSED: hub: the TLS file {missing} is not on this host." in estate.play("plan", ok=False).output
    estate.host("hub", nats_server_tls_cert_file=cert)
    assert any(line.startswith("+ start hub") for line in estate.play("plan").changes)
    site["tls"]["ca"] = missing
    assert f"REFUSED: {refusal}: the TLS file {missing} is not on " in estate.play("plan", ok=False).output
