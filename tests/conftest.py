import pytest

from tests.support.client import Client
from tests.support.direct import DirectEstate
from tests.support.estate import PLANS_FIRST, Estate
from tests.support.reader import ExampleEstate
from tests.support.server import Server


@pytest.fixture
def start_server(tmp_path):
    """Start real servers that are stopped after the test."""
    servers = []

    def start(body="", name=None, **options):
        servers.append(Server(tmp_path / (name or f"server{len(servers)}"), body, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def connect():
    """Open independent clients that are closed after the test."""
    clients = []

    def open_client(*arguments, **options):
        clients.append(Client(*arguments, **options))
        return clients[-1]

    yield open_client
    for client in clients:
        client.close()


@pytest.fixture
def estate(tmp_path):
    """An empty loopback inventory, whose servers are ended after the test."""
    inventory = Estate(tmp_path)
    yield inventory
    inventory.close()


@pytest.fixture
def direct(tmp_path):
    """The same, deployed and verified without Ansible."""
    inventory = DirectEstate(tmp_path)
    yield inventory
    inventory.close()


@pytest.fixture
def shop(tmp_path):
    """A copy of the example estate, whose servers are ended after the test."""
    copy = ExampleEstate(tmp_path / "shop")
    yield copy
    copy.close()


def pytest_collection_modifyitems(items):
    """Only the tests with an estate have deploys to plan."""
    if PLANS_FIRST:
        items[:] = [item for item in items if "estate" in item.fixturenames]
