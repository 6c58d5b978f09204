"""Each site with `servers` as values for the official Helm chart. Every secret is a reference."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..base.errors import Failure, Problems, listing
from ..conf.emit import emit, without_notes
from ..conf.parse import parse_text
from ..conf.redact import is_secret_key
from ..grants import import_checks
from ..grants.rendering import Rendering
from ..nats.schema import JSON
from ..nats.versions import HUB_MUST_ADVERTISE
from ..topology import derived_names
from ..topology.host_settings import Host
from ..topology.logins import Logins
from ..topology.model import Site
from ..topology.objects import Place
from . import helm_notes, listeners
from .config_accounts import account_settings
from .target import RenderedTarget

# The chart passes numbers through a float.
_EXACT_UP_TO = 2**53
_CHARTS_OWN = re.compile(r"<<\s.*\s>>|\$include$|^\$tplYaml")
# The chart gives its `tlsCA` to its listeners, but not to a leaf's remotes. This template does that.
_TLS_WITH_THE_CHARTS_CA = {
    "$tplYaml": "{{ with .Values.tlsCA }}{{ if .enabled }}"
    'ca_file: {{ printf "%s/%s" (trimSuffix "/" .dir) .key | quote }}'
    "{{ else }}{}{{ end }}{{ end }}"
}


class HelmValues(RenderedTarget[JSON]):
    def __init__(
        self, rendering: Rendering, hosts: Mapping[str, Host], logins: Logins, public_key: Callable[[str], str]
    ) -> None:
        super().__init__(rendering)
        self._hosts, self._logins, self._public_key = hosts, logins, public_key

    def render(self, site: Site) -> dict[str, JSON]:
        if not site.servers:
            return {}
        if site.has_operator or site.clusters:
            self._note(
                site, f"It gets no values, since it is {'a supercluster' if site.clusters else 'in operator mode'}."
            )
            return {}
        self._check_imports(site)
        if site.takes_certificates or site.login == "certificate":
            raise Failure(f"{site.path}: Helm values cannot hold a leaf's login by certificate. Use login: nkey.")
        rendering, secrets = self._rendering, _SecretReferences(site)
        flags = rendering.declared_flags(site)
        # Through the config format and back, which turns sizes into numbers as the server wants them.
        settings = parse_text(
            emit(without_notes(account_settings(rendering, site, self._logins, self._public_key)))
        ).data
        streams = [stream.config for stream in rendering.topology.streams.values() if stream.address.site == site.name]
        replicas = max([len(site.servers), *(config.get("num_replicas", 1) for config in streams)])
        jetstream: JSON = {"enabled": True, **({"merge": {"domain": site.domain}} if site.domain else {})}
        if helm_notes.needs_memory_store(site, streams):
            jetstream["memoryStore"] = {"enabled": True}
        config: JSON = {
            # Every release calls its pods and its cluster the same, and a hub turns away a leaf of its own name.
            "serverNamePrefix": f"{site.name}-",
            "cluster": replicas > 1 and {"enabled": True, "replicas": max(replicas, 3), "merge": {"name": site.name}},
            "jetstream": jetstream,
            "leafnodes": self._leafnodes(site, secrets),
            "websocket": site.takes_websockets and {"enabled": True},
            "merge": {**({"feature_flags": flags} if flags else {}), **secrets.replaced(settings)},
        }
        if site.name[0].isdigit():
            # The server reads the chart's variable as config, and would take a name like 2024-plant for a date.
            secrets.environment["QUOTED_SERVER_NAME"] = "'$(SERVER_NAME)'"
            config["merge"]["server_name"] = "<< $QUOTED_SERVER_NAME >>"
        values = {
            "config": {key: value for key, value in config.items() if value},
            # The chart's own image may be too old for the flags, or for durables across accounts.
            "container": {"image": {"tag": f"{site.version}-alpine"}, "env": secrets.environment},
            # A reload applies neither flags nor the permissions of a connected leaf.
            "podTemplate": {"configChecksumAnnotation": True},
        }
        self._note(site, f"Give it the Secret {secrets.name}, with the keys {listing(sorted(secrets.users), most=50)}.")
        for note in helm_notes.storage_notes(site, streams, is_cluster=replicas > 1):
            self._note(site, note)
        self._note(site, "For nats-box to log in, set NATS_USER and NATS_PASSWORD in natsBox.container.env.")
        return {f"{site.name}/values.yaml": values}

    def _note(self, site: Site, text: str) -> None:
        self.notes.append(f"{site.name}: {text}")

    def _check_imports(self, site: Site) -> None:
        """No server checks the values before its pod starts, and they hold all of the site's accounts."""
        problems, blocks = Problems(), self._rendering.blocks
        import_checks.check_exporters_exist(site, problems)
        import_checks.check_site(site, blocks, problems)
        import_checks.check_exports_match_imports(site, blocks, problems)
        problems.raise_any()

    def _leafnodes(self, site: Site, secrets: _SecretReferences) -> JSON:
        merge: JSON = {}
        if site.is_hub and site.version and site.version >= HUB_MUST_ADVERTISE:
            merge["no_advertise"] = False
        if site.hub:
            urls = listeners.hub_urls(site, self._rendering.topology.sites[site.hub], self._hosts)
            merge["remotes"] = [self._remote(site, account, urls, secrets) for account in sorted(site.bindings)]
        return {"enabled": True, **({"merge": merge} if merge else {})} if site.is_hub or site.hub else {}

    def _remote(self, site: Site, account: str, urls: list[str], secrets: _SecretReferences) -> JSON:
        place = Place(site.name, account)
        hub = self._rendering.topology.sites[site.hub]
        if self._logins.leaf_derivation(place) or self._logins.leaf_role(place):
            raise Failure(
                f"nats_credentials.leaves.{place}: list this leaf's login, so that its hub {hub.name} and the "
                "Kubernetes Secret have the same one."
            )
        login = self._logins.leaf(place)
        if login.password and not re.fullmatch(r"[A-Za-z0-9._~-]+", login.password):
            raise Failure(
                f"nats_credentials.leaves.{place}: Kubernetes puts this password into a URL as it is. Use only "
                "letters, digits and . _ ~ -."
            )
        stand_in = "PASSWORD" if login.password else ""
        remote = listeners.remote(account, urls, replace(login, password=stand_in))
        key = login.user or derived_names.leaf_user(place)
        if login.nkey:
            remote["nkey"] = secrets.reference(key)
        elif login.password:
            remote["urls"] = [secrets.reference(key, url.replace(":PASSWORD@", ":{}@", 1)) for url in remote["urls"]]
        if login.creds:
            self._note(
                site,
                f"Mount the creds file of account {account} at {login.creds}: add a volume with podTemplate.patch, and "
                "its volumeMount with container.patch.",
            )
        if any(map(listeners.is_secured, urls)):
            remote.update(self._tls_of_remote(site, hub))
        return remote

    def _tls_of_remote(self, site: Site, hub: Site) -> JSON:
        nodes = [self._hosts[name] for name in hub.hosts]
        if any(node.tls_verify for node in nodes):
            self._note(
                site,
                f"Its hub {hub.name} asks for a certificate. Add cert_file and key_file to the tls of each remote with "
                "config.leafnodes.patch.",
            )
        if not ((hub.tls or {}).get("ca") or any(node.tls_ca_file for node in nodes)):
            return {}
        self._note(site, f"Its hub {hub.name} has a private CA. Give the chart that CA as tlsCA.")
        return {"tls": dict(_TLS_WITH_THE_CHARTS_CA)}


class _SecretReferences:
    """The environment by which a pod gets its secrets.

    The server reads a variable as config, and so fails on a password like `123456`. Kubernetes therefore puts each
    between quotes in a second variable. That has to come later in the pod, and the chart sorts them by name.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self.name = f"{site.name}-logins".lower().replace("_", "-")
        # The user that each key of the Secret is for.
        self.users: dict[str, str] = {}
        self.environment: JSON = {}

    def reference(self, user: str, text: str = "{}") -> str:
        """`text` holds `{}` where the secret of this user belongs."""
        key, word = re.sub(r"[^A-Za-z0-9_.-]", "_", user), derived_names.server_hash(user)
        if self.users.setdefault(key, user) != user:
            raise Failure(
                f"nats_credentials: the users {self.users[key]} and {user} would both have the key {key} in the Secret "
                f"{self.name}. Rename one."
            )
        self.environment[f"LOGIN_{word}"] = {"valueFrom": {"secretKeyRef": {"name": self.name, "key": key}}}
        name = f"QUOTED_{derived_names.server_hash(f'{user} {text}')}"
        self.environment[name] = "'" + text.replace("{}", f"$(LOGIN_{word})", 1) + "'"
        return f"<< ${name} >>"

    def replaced(self, value: Any) -> Any:
        """The same settings, with a reference for each password and nothing that the chart would rewrite."""
        if isinstance(value, Mapping):
            return {self.replaced(key): self._entry(value, key) for key in value}
        if isinstance(value, list):
            return [self.replaced(item) for item in value]
        if isinstance(value, str) and _CHARTS_OWN.search(value):
            raise Failure(f"{self._site.path}: the Helm chart would read '{value}' as a directive. Change that text.")
        return f"<< {value} >>" if type(value) is int and abs(value) > _EXACT_UP_TO else value

    def _entry(self, block: Mapping[str, Any], key: str) -> Any:
        if not (is_secret_key(key) and isinstance(block[key], str) and "user" in block):
            return self.replaced(block[key])
        if "'" in block[key]:
            raise Failure(f"nats_credentials: the password of {block['user']} holds a ', which a pod cannot be given.")
        return self.reference(block["user"])
