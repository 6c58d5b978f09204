"""What an app's client needs in order to connect, in the words of a context of the nats CLI."""

from __future__ import annotations

from ..module_utils._client.dispatch import Dispatcher
from ..module_utils._core.base.errors import Failure
from ..module_utils._core.nats.endpoint import Login
from ..module_utils._core.nats.schema import JSON
from ..module_utils._core.topology.apps import App
from ._inputs import Inputs
from ._roster import with_found_accounts


def current_login(inputs: Inputs, app: App) -> Login | None:
    """Return the login that the app's clients should use, or None if the collection does not hold its secret."""
    return next((login.for_client for login in inputs.logins.apps.of(app)), None)


def connection_of(inputs: Inputs, app: App) -> JSON:
    """Return the keys of a context, apart from those of an nkey or of creds, which a context gives as files."""
    site, login = inputs.topology.sites[app.place.site], current_login(inputs, app)
    hosts = [inputs.hosts[name] for name in site.hosts]
    urls = site.servers or [f"{'tls' if host.tls_cert_file else 'nats'}://{host.at(host.port)}" for host in hosts]
    context: JSON = {"url": ",".join(urls)}
    if login and login.user:
        context.update(user=login.user, password=login.password)
    context["inbox_prefix"] = app.inbox_prefix
    tls = site.tls or {}
    # With run_on: host, the path is one on that host.
    if tls.get("ca") and not site.run_on_host:
        context["ca"] = tls["ca"]
    if tls.get("first"):
        context["tls_first"] = True
    return context


def looked_up(inputs: Inputs, name: str, where: str | None) -> JSON:
    """Return the lookup's result: a context with the secrets themselves in place of their files, and API prefixes."""
    app = inputs.topology.app(name, where)
    keys = inputs.logins.operators.get(app.place.site)
    if keys and not keys.is_ours:
        with Dispatcher(inputs.endpoints([app.place.site])) as dispatcher:
            inputs = with_found_accounts(inputs, dispatcher)
    login = current_login(inputs, app)
    if not login:
        raise Failure(
            f"{app.path}: the collection holds no secret of its login at {app.place}. That takes nats_secret, or an "
            "entry in nats_credentials.apps. Under an existing operator, it takes the signing key and a running site."
        )
    key_files = {key: text for key, text in (("nkey", login.nkey), ("creds", login.creds)) if text}
    return {**connection_of(inputs, app), **key_files, "api_prefixes": _api_prefixes(app)}


def _api_prefixes(app: App) -> dict[str, str]:
    """Return the JetStream API prefix of each stream, bucket and consumer that the app reads or writes."""
    return {use.name: use.api_prefix for use in app.uses if use.operation not in ("publish", "call", "serve")}
