"""The way on that a deploy names for hosts that it cannot reach."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.unreachable_hosts import way_on
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.model import Site


def site(*hosts, **options):
    return Site("main", "sites.main", {}, hosts, **options)


def test_a_cluster_goes_on_without_every_host_that_is_down():
    said = way_on(site("a", "b", "c", "d", "e"), ["d", "b"])
    assert said.startswith("To go on without b, d, add --limit '!b,!d'.")


def test_a_site_that_is_down_is_left_out():
    assert way_on(site("a"), ["a"]).endswith("add --limit '!a' to deploy the other sites meanwhile.")


def test_a_hub_can_be_left_out_only_if_the_controller_reaches_its_servers():
    assert "If NATS still runs there, add --limit '!a'" in way_on(site("a", is_hub=True), ["a"])
    assert "--limit" not in way_on(site("a", is_hub=True, run_on_host=True), ["a"])
