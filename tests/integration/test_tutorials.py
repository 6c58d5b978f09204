"""The tutorials, as they are written. The first one runs with the collection installed outside the checkout."""

import re

import pytest

from tests.support import packaging
from tests.support.client import LOAD
from tests.support.estate import derived_password
from tests.support.manual import blocks
from tests.support.reader import EXAMPLE, Reader
from tools.loopback import free_port


@pytest.mark.matrix
@pytest.mark.parametrize("source", [packaging.tarball, packaging.git_url])
def test_the_first_link_is_built_broken_and_repaired(tmp_path, connect, source):
    directory = tmp_path / "empty"
    (directory / "group_vars").mkdir(parents=True)
    hosts, variables = blocks("tutorials/first-link", "yaml")
    ports = {port: free_port() for port in re.findall(r"port: (\d+)", hosts)}
    (directory / "hosts.yml").write_text(re.sub(r"(?<=port: )\d+", lambda match: str(ports[match[0]]), hosts))
    (directory / "group_vars" / "all.yml").write_text(variables)
    reader = Reader(directory, ANSIBLE_COLLECTIONS_PATH=str(tmp_path / "collections"))
    reader.replacements = {"python3 -m pip install": "true", "git+file:///path/to/the/clone": str(source(tmp_path))}
    reader.open("tutorials/first-link")
    try:
        reader.follow("Before you start", "3. Look at the plan", "4. Deploy")
        reader.follow("5. Break the link", failing=["verify"])
        assert "stalled" in (directory / "report.html").read_text()
        reader.follow("6. Repair it")
        password = derived_password("account/hub/ANALYTICS", (directory / "secret").read_text().strip())
        copy = connect(f"nats://127.0.0.1:{ports['14222']}", "leafwright-ANALYTICS", password)
        assert copy.stream("ORDERS")["state"]["bytes"] > 6_000_000
        reader.follow()
    finally:
        reader.close()


def test_the_example_estate_deploys_and_carries_messages(shop):
    shop.open("tutorials/example-estate")
    shop.follow("3. Make the secret", "4. Deploy", "5. Send messages", "6. Make a change")

    shop.app(shop.login("ber/SHOP/till")).publish("sales.ber.pears")
    analytics = shop.client("hub/ANALYTICS", "hub-1")
    analytics.wait_for_count("SALES", LOAD + 3)
    assert analytics.numbers("SALES") == [1, 2, 3, *range(LOAD)]

    shop.follow("7. Stop the servers")
    assert shop.unread_headings == ["1. Copy the example"]


@pytest.mark.matrix
def test_the_installed_collection_has_the_whole_example(tmp_path):
    packaging.install(tmp_path, packaging.tarball(tmp_path))
    reader = Reader(tmp_path)
    reader.replacements = {"~/.ansible": str(tmp_path)}
    reader.open("tutorials/example-estate")
    reader.follow("1. Copy the example")
    copied, original = ({path.relative_to(top) for path in top.rglob("*")} for top in (tmp_path / "shop", EXAMPLE))
    assert copied == original
