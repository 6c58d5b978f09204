import pytest

from tools.dist import web_address


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.org:team/nats.git\n", "https://example.org/team/nats"),
        ("ssh://git@example.org:2222/team/nats.git", "https://example.org/team/nats"),
        ("https://ci:token@example.org:8443/team/nats.git", "https://example.org:8443/team/nats"),
        ("/home/team/nats", ""),
        ("", ""),
    ],
)
def test_a_remote_becomes_an_address_without_its_login(remote, address):
    assert web_address(remote) == address
