"""The validate playbook, on an inventory whose servers do not exist and whose vault is closed."""

from tests.support.topologies import fleet


def test_it_needs_no_server_and_no_secret_and_refuses_what_a_deploy_would(estate):
    fleet(estate, "s1", "s2")
    streams = estate.topology["streams"]
    streams["hub/A/ORDERS"]["managed"] = False
    streams["hub/A/ARCHIVE"] = {"sealed": True}
    closed = "{{ vault_variable_that_is_not_defined }}"
    estate.variables.update(nats_secret=closed, nats_credentials=closed, nats_server_settings={"key": closed})
    run = estate.play("validate")
    assert "The topology is valid (sites: 3, streams and buckets: 7, links: 4)." in run.output
    assert "sites.stores has no version" in run.output
    assert (run.changed, estate.config("hub").parent.exists()) == (False, False)

    streams.update({"hub/A/WIDE": {"subjects": "*.new.orders"}, "hub/A/SAFE": {"num_replicas": 3}})
    output = estate.play("validate", ok=False).output
    assert "streams.hub/A/WIDE: the server would refuse this" in output
    assert "streams.hub/A/SAFE.num_replicas: site hub has too few hosts" in output

    estate.topology["sites"]["stores"]["version"] = "2.12.8"
    assert "links.collect: " in estate.play("validate", ok=False).output
