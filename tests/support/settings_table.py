"""A row for every key of an account, a user, an export, an import and a mapping, and what each target makes of it."""

from dataclasses import dataclass, field

import yaml

NKEY = "UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4"
# The exports of account B, which the rows import from.
OFFERED = [{"service": "ask.*"}, {"stream": "news.*"}]


@dataclass(frozen=True)
class Row:
    """`key` is the setting's path in account A, or under `user`. `declared` and `claims` are YAML.

    `config` is a piece of the config's text. `claims` is a piece of the account's JWT, or of the user's template; with
    None, a JWT refuses the key. `nsc` is a piece of the script; with None, the script refuses the key.
    """

    key: str
    declared: str
    config: str
    claims: str | None
    nsc: str | None = None
    # The same account without this setting, for the targets that compare it with what is there.
    without: str = "{}"
    since: str = field(default="2.10.26", kw_only=True)

    @property
    def is_of_user(self):
        return self.key.startswith("user.")

    @property
    def account(self):
        return {} if self.is_of_user else yaml.safe_load(self.declared)

    @property
    def users(self):
        if not self.is_of_user:
            return [{"user": "app", "password": "hush"}] if "default_permissions" in self.account else []
        user = yaml.safe_load(self.declared)
        return [user if "nkey" in user else {"user": "app", "password": "hush", **user}]

    @property
    def bare(self):
        """The account and its users as a hand-written config has them, if it lacks this setting."""
        if self.key in ("user.user", "user.password", "user.nkey"):
            return {}, []
        return yaml.safe_load(self.without), [{"user": "app", "password": "hush"}]


def _limit(section, key, value, config, claim):
    return Row(f"{section}.{key}", f"{{{section}: {{{key}: {value}}}}}", f"{key}: {config}", f"{{limits: {{{claim}}}}}")


def _export(key, value, config, claim, nsc, **more):
    declared, without = (f"{{exports: [{{service: 'own.*'{option}}}]}}" for option in (f", {key}: {value}", ""))
    return Row(f"exports[0].{key}", declared, config, f"{{exports: [{{{claim}}}]}}", nsc, without, **more)


def _import(kind, key, value, config, claim, nsc, **more):
    source = f"{kind}: {{account: B, subject: '{'ask' if kind == 'service' else 'news'}.*'}}"
    declared, without = (f"{{imports: [{{{source}{option}}}]}}" for option in (f", {key}: {value}", ""))
    return Row(f"imports[0].{key}", declared, config, f"{{imports: [{{{claim}}}]}}", nsc, without, **more)


def _mapping(key, destination, config, claims):
    declared = f"{{mappings: {{old: {destination}}}}}"
    return Row(f"mappings.old.{key}", declared, config, f"{{mappings: {{old: {claims}}}}}")


def _permission(key, permissions, config, claims):
    return Row(f"user.permissions.{key}", f"{{permissions: {permissions}}}", config, claims)


_NOTHING = "{allow: [_LEAFWRIGHT.nothing]}"
ROWS = [
    _limit("jetstream", "max_memory", "64MiB", "67108864", "mem_storage: 67108864"),
    _limit("jetstream", "max_store", "1G", "1000000000", "disk_storage: 1000000000"),
    _limit("jetstream", "max_streams", "'7'", "7", "streams: 7"),
    _limit("jetstream", "max_consumers", "8", "8", "consumer: 8"),
    _limit("jetstream", "max_ack_pending", "900", "900", "max_ack_pending: 900"),
    _limit("jetstream", "mem_max_stream_bytes", "1MiB", "1048576", "mem_max_stream_bytes: 1048576"),
    _limit("jetstream", "disk_max_stream_bytes", "2MiB", "2097152", "disk_max_stream_bytes: 2097152"),
    _limit("jetstream", "max_bytes_required", "'yes'", "true", "max_bytes_required: true"),
    Row(
        "jetstream.cluster_traffic",
        "{jetstream: {cluster_traffic: owner}}",
        'cluster_traffic: "owner"',
        "{cluster_traffic: owner}",
        since="2.11.11",
    ),
    _limit("limits", "max_connections", "50", "50", "conn: 50"),
    _limit("limits", "max_subscriptions", "600", "600", "subs: 600"),
    _limit("limits", "max_payload", "64KiB", "65536", "payload: 65536"),
    _limit("limits", "max_leafnodes", "3", "3", "leaf: 3"),
    Row(
        "default_permissions",
        "{default_permissions: {publish: [a.b]}}",
        'publish: [ "a.b" ]',
        "{signing_keys: [{template: {pub: {allow: [a.b]}}}]}",
    ),
    Row(
        "exports[0].service",
        "{exports: [{service: own.a}]}",
        'service: "own.a"',
        "{exports: [{type: service, subject: own.a}]}",
        "own.a --service",
    ),
    Row(
        "exports[0].stream",
        "{exports: [{stream: own.a}]}",
        'stream: "own.a"',
        "{exports: [{type: stream, subject: own.a}]}",
        "own.a \n",
    ),
    _export("accounts", "B", 'accounts: [ "B" ]', "token_req: true", "'own.*' --private"),
    _export("account_token_position", "2", "position: 2", "account_token_position: 2", "--account-token-position=2"),
    _export("response", "Chunked", 'response: "Chunked"', "response_type: Chunked", "--response-type=Chunked"),
    _export(
        "response_threshold", "1d", '"86400000000000ns"', "response_threshold: 86400000000000", "=86400000000000ns"
    ),
    _export("latency", "lag", 'latency: "lag"', "service_latency: {results: lag, sampling: 100}", "--latency=lag"),
    Row(
        "exports[0].latency.subject",
        "{exports: [{service: a, latency: {subject: lag, sampling: headers}}]}",
        'subject: "lag"',
        "{exports: [{service_latency: {results: lag, sampling: headers}}]}",
        "--latency=lag --sampling=header",
        "{exports: [{service: a, latency: {subject: other, sampling: headers}}]}",
    ),
    Row(
        "exports[0].latency.sampling",
        "{exports: [{service: a, latency: {subject: lag, sampling: 40%}}]}",
        'sampling: "40%"',
        "{exports: [{service_latency: {sampling: 40}}]}",
        "--sampling=40",
        "{exports: [{service: a, latency: lag}]}",
    ),
    _export("allow_trace", "true", "allow_trace: true", "allow_trace: true", "--allow-trace", since="2.11.11"),
    Row(
        "imports[0].service",
        "{imports: [{service: {account: B, subject: ask.a}}]}",
        'subject: "ask.a"',
        "{imports: [{type: service, subject: ask.a}]}",
        "--remote-subject=ask.a --service",
    ),
    Row(
        "imports[0].stream",
        "{imports: [{Stream: {Account: B, Subject: news.a}}]}",
        'Subject: "news.a"',
        "{imports: [{type: stream, subject: news.a}]}",
        "--remote-subject=news.a\n",
    ),
    _import("service", "to", "'b.{{wildcard(1)}}'", '"b.{{wildcard(1)}}"', "local_subject: b.$1", "subject='b.$1'"),
    _import("stream", "prefix", "b", 'prefix: "b"', "local_subject: 'b.news.*'", "--local-subject='b.news.*'"),
    _import("service", "share", "true", "share: true", "share: true", "--share"),
    _import("stream", "allow_trace", "true", "allow_trace: true", "allow_trace: true", "-trace", since="2.11.11"),
    _mapping("destination", "new", 'old: "new"', "[{subject: new, weight: 100}]"),
    _mapping("weight", "[{dest: new, weight: 30%}]", 'weight: "30%"', "[{subject: new, weight: 30}]"),
    _mapping("cluster", "{dest: new, cluster: eu}", 'cluster: "eu"', "[{subject: new, weight: 100, cluster: eu}]"),
    Row("user.user", "{}", 'user: "app"', "{allowed_connection_types: [STANDARD]}"),
    Row("user.password", "{password: other}", 'password: "other"', "{allowed_connection_types: [STANDARD]}"),
    Row("user.nkey", f"{{nkey: {NKEY}}}", f'nkey: "{NKEY}"', None),
    Row("user.allowed_connection_types", "{clients: mqtt}", 'types: "mqtt"', "{allowed_connection_types: [MQTT]}"),
    Row("user.proxy_required", "{proxy_required: true}", "proxy_required: true", None, since="2.12.8"),
    _permission("publish", "{pub: a.b}", 'pub: "a.b"', "{pub: {allow: [a.b]}}"),
    _permission("publish.allow", "{publish: {allow: []}}", 'deny: [ ">" ]', f"{{pub: {_NOTHING}}}"),
    _permission("publish.deny", "{publish: {deny: [a.b]}}", 'deny: [ "a.b" ]', "{pub: {deny: [a.b]}}"),
    _permission("subscribe", "{subscribe: []}", 'deny: [ ">" ]', f"{{sub: {_NOTHING}}}"),
    _permission("subscribe.allow", "{sub: {allow: [a workers]}}", '[ "a workers" ]', "{sub: {allow: [a workers]}}"),
    _permission("subscribe.deny", "{sub: {deny: a}}", 'deny: "a"', "{sub: {deny: [a]}}"),
    _permission("allow_responses", "{allow_responses: true}", "responses: true", "{resp: {max: 1, ttl: 120000000000}}"),
    _permission("allow_responses.max", "{allow_responses: {max_responses: 5}}", "responses: 5", "{resp: {max: 5}}"),
    _permission("allow_responses.expires", "{allow_responses: {expiration: 3s}}", '"3s"', "{resp: {ttl: 3000000000}}"),
]
