"""Whose login a job uses."""

from types import SimpleNamespace

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._client import dispatch
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher, Job
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint, Login
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place

PLACE = Place("hub", "A")
OURS = Endpoint((), Login("ours", "new", tls_cert="site.crt", tls_key="site.key"), previous_login=Login("ours", "old"))


@pytest.fixture
def dispatcher(monkeypatch):
    """A dispatcher whose jobs are answered with the connection that they were given."""

    async def nothing(*_arguments):
        pass

    async def answer(connection, _work):
        return connection

    def connection(endpoint, _say):
        return SimpleNamespace(endpoint=endpoint, is_open=True, open=nothing, close=nothing)

    monkeypatch.setattr(dispatch, "Connection", connection)
    monkeypatch.setitem(dispatch.HANDLERS, str, answer)
    with Dispatcher({PLACE: OURS}) as opened:
        opened.user_logins = {(PLACE, "app"): Login("app", "theirs")}
        yield opened


def test_a_job_for_a_user_logs_in_as_that_user_with_the_sites_certificate_and_never_as_the_collection(dispatcher):
    ours, theirs = dispatcher.run([Job(PLACE, "look"), Job(PLACE, "look", user="app")])
    assert ours.endpoint == OURS
    assert theirs.endpoint.login == Login("app", "theirs", tls_cert="site.crt", tls_key="site.key")
    assert theirs.endpoint.previous_login is None


def test_a_users_connection_is_kept_between_rounds(dispatcher):
    job = Job(PLACE, "look", user="app")
    assert dispatcher.run([job])[0] is dispatcher.run([job])[0]


def test_a_user_without_a_login_fails_only_its_own_job(dispatcher):
    failure, ours = dispatcher.run([Job(PLACE, "look", user="stranger"), Job(PLACE, "look")])
    assert (failure.message, failure.offline) == ("this run has no login of user stranger.", False)
    assert ours.endpoint == OURS
