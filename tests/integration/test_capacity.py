"""The playbooks refuse what a store or an account cannot hold, before any server changes."""

import pytest

from tests.support.client import LOAD

CLOSED = "{{ vault_variable_that_is_not_defined }}"


def declare(estate, hosts=("hub",), **sizes):
    estate.topology = {
        "sites": {"hub": {"hosts": list(hosts), "accounts": {"A": {}, "B": {}}}},
        "streams": {f"hub/A/{name}": {"subjects": [name.lower()], "max_bytes": size} for name, size in sizes.items()},
    }


def set_store(estate, size):
    estate.variables["nats_server_settings"]["jetstream"] = {"max_file_store": size}


def test_validate_reads_a_stores_limit_from_settings_whose_other_keys_are_in_the_vault(estate):
    declare(estate, P="40MiB", Q="40MiB", R="40MiB")
    estate.variables.update(nats_secret=CLOSED, store_size="100MB")
    encrypted = "  unreadable: !vault |\n    $ANSIBLE_VAULT;1.1;AES256\n    6162\n"
    (estate.directory / "host_vars").mkdir()
    settings = estate.directory / "host_vars" / "hub.yml"
    jetstream = f'  jetstream: {{key: "{CLOSED}", max_file: "{{{{ store_size }}}}"}}\n'
    settings.write_text(f"nats_server_settings:\n{jetstream}{encrypted}")
    assert "hub has 100MiB of file storage, and its streams reserve 120MiB" in estate.play("validate", ok=False).output

    settings.write_text(f"nats_server_settings:\n  jetstream:\n{encrypted.replace('  unreadable', '   max_file')}")
    assert "The topology is valid" in estate.play("validate").output


@pytest.mark.parametrize("version", ["2.10.26", pytest.param("2.15.1", marks=pytest.mark.matrix)])
def test_no_limit_is_lowered_below_the_streams_that_a_server_holds(estate, version):
    declare(estate, P="40MiB")
    set_store(estate, "100MiB")
    estate.host("hub", version, nats_server_allow_restart=True)
    estate.deploy()
    estate.client("hub/A").publish("p")
    estate.client("hub/B").add_stream("UNDECLARED", max_bytes=40 * 2**20)
    before = (estate.config("hub").read_text(), estate.pid("hub"))

    set_store(estate, "60MiB")
    estate.topology["streams"]["hub/A/P"]["max_bytes"] = "20MiB"
    output = estate.deploy(ok=False).output
    assert "hub has 60MiB of file storage, and its streams reserve 80MiB (A/P 40MiB, B/UNDECLARED 40MiB)" in output

    set_store(estate, "100MiB")
    estate.topology["streams"]["hub/A/P"]["max_bytes"] = "40MiB"
    estate.topology["sites"]["hub"]["accounts"]["A"] = {"jetstream": {"max_file": "30MiB"}}
    assert "hub/A has 30MiB of file storage, and its streams reserve 40MiB" in estate.deploy(ok=False).output
    assert (estate.config("hub").read_text(), estate.pid("hub")) == before

    # In two deploys, as the refusal advises.
    estate.topology["sites"]["hub"]["accounts"]["A"] = {}
    estate.topology["streams"]["hub/A/P"]["max_bytes"] = "20MiB"
    estate.deploy()
    set_store(estate, "60MiB")
    estate.deploy()
    assert estate.pid("hub") != before[1]
    assert estate.client("hub/A").count("P") == LOAD
    assert estate.client("hub/B").stream("UNDECLARED")


@pytest.mark.matrix
@pytest.mark.parametrize("auth", ["config", "operator"])
def test_an_estate_that_already_starts_at_random_is_warned_of_until_a_deploy_makes_it_worse(estate, auth):
    declare(estate, P="10MiB")
    set_store(estate, "100MiB")
    site = estate.topology["sites"]["hub"]
    site["accounts"]["A"] = {"jetstream": {"max_file": "70MiB"}}
    if auth == "operator":
        site["auth"] = auth
    estate.deploy()
    estate.client("hub/B").add_stream("UNDECLARED", max_bytes=40 * 2**20)
    site["accounts"]["C"] = {}
    assert "This deploy does not make that worse." in " ".join(estate.deploy().output.split())
    site["accounts"]["A"] = {"jetstream": {"max_file": "71MiB"}}
    assert "11MiB too much, so the server starts only at random" in estate.play("plan", ok=False).output
    site["accounts"]["A"] = {"jetstream": {"max_file": "60MiB"}}
    assert "at random" not in estate.deploy().output


@pytest.mark.matrix
def test_a_cluster_is_filled_to_the_last_byte_and_no_further(estate):
    declare(estate, ("n1", "n2", "n3"), SAFE="40MiB")
    set_store(estate, "100MiB")
    streams = estate.topology["streams"]
    streams["hub/A/SAFE"]["num_replicas"] = 3
    estate.deploy()
    streams["hub/A/SAFE"]["max_bytes"] = "101MiB"
    assert "n2 has 100MiB of file storage, and its streams reserve 101MiB" in estate.deploy(ok=False).output
    streams["hub/A/SAFE"]["max_bytes"] = "40MiB"
    streams["hub/B/MORE"] = {"max_bytes": "61MiB", "num_replicas": 3}
    assert "B/MORE needs 61MiB on 3 nodes" in estate.deploy(ok=False).output
    streams["hub/B/MORE"]["max_bytes"] = "60MiB"
    estate.deploy()
    assert estate.monitor("n1", "jsz")["reserved_storage"] == 100 * 2**20
    assert "too much" not in estate.deploy().output
