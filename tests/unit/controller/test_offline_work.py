"""The playbooks that ask no server: validate and render."""

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps.render import render
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps.validate import validate


@pytest.fixture
def rendered(tmp_path):
    return tmp_path / "rendered"


def render_to(directory, estate, check_mode=False, **variables):
    return render(estate.reader(nats_render_dir=str(directory), **variables).inputs(), check_mode)


def test_a_valid_topology_is_counted_and_a_site_without_a_version_is_named(new_shop):
    new_shop.topology["sites"]["hub"]["version"] = "2.14.6"
    result = validate(new_shop.reader().inputs())
    assert result["lines"] == ["The topology is valid (sites: 2, streams and buckets: 2, links: 1)."]
    assert result["warnings"] == ["sites.edge has no version, so nothing is checked against one."]


def test_more_replicas_than_servers_are_refused_without_asking_a_server(new_shop):
    new_shop.topology["streams"]["hub/A/ORDERS"]["num_replicas"] = 3
    with pytest.raises(Failure, match="replicas"):
        validate(new_shop.reader().inputs())


def test_a_render_writes_its_files_once_and_not_in_check_mode(new_shop, rendered):
    assert render_to(rendered, new_shop, check_mode=True)["changed"]
    assert not rendered.exists()
    assert render_to(rendered, new_shop)["changed"]
    assert sorted(path.name for path in rendered.iterdir()) == ["edge", "hub"]
    assert not render_to(rendered, new_shop)["changed"]


def test_a_render_removes_its_own_files_of_a_site_that_is_gone_and_no_others(new_shop, rendered):
    render_to(rendered, new_shop)
    own = rendered / "edge" / "mine.conf"
    own.write_text("port: 4222\n")
    new_shop.topology = {"sites": {"hub": new_shop.topology["sites"]["hub"]}}
    render_to(rendered, new_shop)
    assert list((rendered / "edge").rglob("*.conf")) == [own]


def test_helm_values_quote_a_name_that_helm_would_read_as_a_boolean(estate_of, rendered):
    estate = estate_of(
        {"sites": {"hub": {"servers": "nats://hub.example:4222", "version": "2.14.6", "accounts": ["Y"]}}}
    )
    logins = {f"hub/{account}": {"user": account.lower(), "password": account * 24} for account in ("SYS", "Y")}
    render_to(rendered, estate, nats_render_format="helm", nats_credentials={"accounts": logins})
    text = (rendered / "hub" / "values.yaml").read_text()
    assert '"Y":' in text
    assert "Y" in yaml.safe_load(text)["config"]["merge"]["accounts"]


@pytest.mark.parametrize(("form", "message"), [("helm", "sites with servers"), ("nsc", "sites in operator mode")])
def test_a_format_that_fits_no_site_is_refused(new_shop, rendered, form, message):
    with pytest.raises(Failure, match=message):
        render_to(rendered, new_shop, nats_render_format=form)
