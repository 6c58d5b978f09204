"""What a topology may hold. The compiler, the JSON Schema and the reference all come from this."""

from __future__ import annotations

from ..accounts.declared import ACCOUNT_SETTINGS
from ..accounts.permissions import FILLED
from ..jwt.nkeys import account_key
from ..nats import fields
from ..nats.app_table import CLIENTS
from ..nats.schema import (
    BOOLEAN,
    DURATION,
    LITERAL_SUBJECT,
    NAME,
    NAME_PATTERN,
    SUBJECT,
    TEXT,
    TIME,
    VERSION,
    Choice,
    Field,
    Integer,
    ListOf,
    MapOf,
    MapOrNames,
    NameOrRecord,
    Parsed,
    Record,
    Subject,
    Text,
)

_TOKEN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}"
SITE_NAME = Text(_TOKEN, "%s is not a valid name. Use letters, digits, '_' and '-'.")
LABEL = Text(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", "%s is not a valid name. Use letters, digits, '_', '-' and '.'.")
# The rule does not quote the text, which may hold a password.
URL = Text(r"([a-z-]+://)?[^\s@/,]+/?", "expected a URL like nats://host:4222. Logins belong in nats_credentials.")
LEAF_URL = Text(
    r"([a-z-]+://)?[^\s@/,]+/?|wss?://[^\s@/,]+/[^\s@,?#]*",
    "expected a URL like nats-leaf://host:7422 or wss://host/path. Logins belong in nats_credentials.",
)


def _address(form: str) -> Text:
    pattern = _TOKEN + f"/{NAME_PATTERN}" * form.count("/")
    return Text(pattern, f"%s is not of the form {form}, with names free of spaces, dots, quotes, '*' and '>'.")


def _setting(name: str, doc: str) -> Field:
    return Field(name, ACCOUNT_SETTINGS[name], doc)


PLACE = _address("site/ACCOUNT")
ADDRESS = _address("site/ACCOUNT/NAME")
CONSUMER_ADDRESS = _address("site/ACCOUNT/STREAM/NAME")

ACCOUNT = Record(
    Field("key", Parsed(account_key, "public key"), "In operator mode, its public key. Otherwise its name finds it."),
    _setting("jetstream", "The account's JetStream limits as the server takes them, or false for none."),
    _setting("limits", "Connection limits, as the server takes them."),
    _setting("exports", "Exports of your own, as the server takes them."),
    _setting("imports", "Imports of your own, as the server takes them."),
    _setting("mappings", "Subject mappings, as the server takes them."),
    _setting("default_permissions", "Permissions of application users that have none of their own."),
    Field("api_readers", ListOf(PLACE), "Accounts whose clients may use this account's whole JetStream API."),
    hints={"users": "Users have passwords, so they belong in nats_credentials.users."},
)
LEAF_OF = Record(
    Field("site", SITE_NAME, "The hub.", required=True),
    Field(
        "accounts",
        MapOrNames(NAME, NAME, same=True),
        "Which hub account each local account connects to. A list means the same names.",
        required=True,
    ),
    Field("cluster", SITE_NAME, "The cluster to connect to, if the hub has several. The default is any."),
    Field("transport", Choice(("tcp", "websocket")), "The default follows the hub's leaf_urls, and is otherwise tcp."),
    Field("login", Choice(("password", "nkey", "certificate")), "How the leaf logs in. The default is password."),
    Field("certificate_name", TEXT, "A DNS name in the leaf's certificate. The default is the site's name."),
    Field(
        "allow",
        Record(
            Field("publish", ListOf(SUBJECT), "Subjects that may go from the leaf to the hub."),
            Field("subscribe", ListOf(SUBJECT), "Subjects that may go from the hub to the leaf."),
        ),
        "The applications' own subjects. Nothing else crosses but what links and readers need.",
    ),
)
TLS = Record(
    Field("ca", TEXT, "The file with the CA that signed the servers' certificates."),
    Field("cert", TEXT, "The client certificate's file."),
    Field("key", TEXT, "The client key's file."),
    Field("first", BOOLEAN, "Shake hands before the server's greeting."),
)
CLUSTER = Record(
    Field("hosts", ListOf(TEXT), "Inventory patterns or hosts."),
    Field("servers", ListOf(URL), "Client URLs, if someone else configures the site."),
)
SITE = Record(
    Field("hosts", ListOf(TEXT), "Inventory patterns or hosts. Several hosts form a cluster."),
    Field("each", ListOf(TEXT), "Inventory patterns. Every host becomes a site of its own, named after the host."),
    Field("servers", ListOf(URL), "Client URLs of a site that someone else configures."),
    Field("clusters", MapOf(SITE_NAME, CLUSTER), "A supercluster: the hosts, or the servers, of each cluster."),
    Field("accounts", MapOrNames(NAME, ACCOUNT), "The site's accounts.", required=True),
    Field("auth", Choice(("config", "operator")), "Whether accounts are in the config, the default, or in JWTs."),
    Field("domain", SITE_NAME, "The JetStream domain. The default is the site's name if it has a leaf or a hub."),
    Field("system_account", NAME, "The system account. The default is SYS."),
    Field("leaf_of", LEAF_OF, "Makes this site a leaf."),
    Field("leaf_urls", ListOf(LEAF_URL), "Where leaves connect to this hub. The default is every host's leaf port."),
    Field("subject_format", Choice(("auto", "v1", "v2")), "The format of flow control, ack and reply subjects."),
    Field("version", VERSION, "The oldest version here, for render and for hosts that cannot be asked."),
    Field(
        "retired",
        ListOf(TEXT),
        "In a cluster, nodes to drain and remove, by host or server name. In a fleet, members whose logins and links "
        "are revoked, by host or site name.",
    ),
    Field("run_on", Choice(("controller", "host")), "Where the NATS client runs. The default is controller."),
    Field("tls", TLS, "How the collection's own client connects. Paths are on the machine where it runs."),
)

_MANAGED = Field("managed", BOOLEAN, "With false, it may be linked but is never written.")
_CREATORS = Field("readers", ListOf(PLACE), "Accounts whose clients may create their own consumers on it.")
_FROM_LINKS = dict.fromkeys(("sources", "mirror"), "Declare a link to this stream under links instead.")
STREAM = Record(*fields.STREAM_FIELDS, fields.STATE, fields.ALLOW, _MANAGED, _CREATORS, hints=_FROM_LINKS)
BUCKET = Record(
    Field("kind", Choice(("kv", "object")), "A key-value bucket, which is the default, or an object store."),
    *fields.KV_FIELDS,
    fields.STATE,
    fields.ALLOW,
    _MANAGED,
    Field("writers", ListOf(PLACE), "Accounts whose clients may put and delete keys, also through their mirror."),
    hints=_FROM_LINKS,
)
SERVICE = Record(
    Field("subjects", ListOf(SUBJECT), "The subjects that it answers on.", required=True),
    Field("at", PLACE, "The account in which it answers.", required=True),
    Field("callers", ListOf(PLACE), "The accounts whose clients may call it. An app that calls it needs no entry."),
    Field("answers", Choice(("one", "many")), "How many answers one request may get. The default is one."),
    Field("discoverable", BOOLEAN, "Let its callers find its instances through micro, under this service's name."),
)
CONSUMER = Record(
    *fields.CONSUMER_FIELDS,
    fields.STATE,
    fields.ALLOW,
    Field("readers", ListOf(PLACE), "Accounts whose clients may read and acknowledge this consumer."),
    Field("readers_may_inspect", BOOLEAN, "Also grant CONSUMER.INFO, which some clients request before they read."),
)

_DURABLE_KEYS = (
    "description",
    "max_ack_pending",
    "num_replicas",
    "mem_storage",
    "rate_limit_bps",
    "inactive_threshold",
    "metadata",
)
DURABLE = Record(
    Field("name", NAME, "Overrides the derived name."),
    Field("deliver_subject", LITERAL_SUBJECT, "Overrides the derived deliver subject."),
    *(entry for entry in fields.CONSUMER_FIELDS if entry.name in _DURABLE_KEYS),
)
ON_GAP = Choice(("warn", "fail"))
THRESHOLDS = Record(
    Field("timeout", DURATION, "How long to wait for the copy to catch up."),
    Field("max_behind", Integer(0), "How many messages a moving copy may be behind and count as caught up."),
    Field("allow_progressing", BOOLEAN, "Whether a copy that moves, but has not caught up in time, passes."),
    Field("on_gap", ON_GAP, "Whether a copy that lost or doubled messages fails."),
    Field("compare", Choice(("none", "sample", "full")), "How many messages to compare with the origin's."),
    Field("history_since", TIME, "Accept what the copy lost, skipped or doubled before this time."),
    Field("test_subject", LITERAL_SUBJECT, "Publish 3 MB of test messages to this subject of the origin first."),
)
LINK = Record(
    Field("from", ADDRESS, "The origin stream or bucket.", required=True),
    Field("to", ListOf(ADDRESS), "The copy, or several.", required=True),
    Field("mode", Choice(("source", "mirror", "standby")), "How the copy reads. The default is source."),
    Field("primary", Choice(("origin", "copy")), "Which end of a standby link takes publishes. The default is origin."),
    Field(
        "term", Integer(1), "A number to raise with each switch of a standby link. A run with a lower one is refused."
    ),
    Field(
        "consumer",
        Choice(("auto", "ephemeral", "managed", "durable")),
        "The kind of consumer on the origin. auto, the default, is ephemeral for limits and otherwise durable.",
    ),
    Field("filter_subjects", ListOf(SUBJECT), "Copy only these subjects, or for a bucket these keys."),
    Field("subject_transforms", ListOf(fields.TRANSFORM), "Copy only these subjects, and rename them."),
    Field("start_sequence", Integer(1), "The first sequence to copy."),
    Field("start_time", TIME, "The time of the first message to copy."),
    Field(
        "on_change",
        Choice(("refuse", "continue")),
        "With continue, a new filter or prefix applies from the copy's position on. The default is refuse.",
    ),
    Field("durable", DURABLE, "Settings of the durable."),
    Field("api_prefix", LITERAL_SUBJECT, "Overrides the derived API prefix."),
    Field(
        "deliver_prefix",
        Subject(wildcards=False, may_be_empty=True),
        "Overrides the derived deliver prefix. An empty one describes a link that has none.",
    ),
    Field("verify", THRESHOLDS, "Overrides the nats_verify variables for this link."),
    fields.STATE,
    fields.ALLOW,
)


def _entries(name: Text, what: str, only: str = "", instead: str = "") -> ListOf:
    """The entries under one of an app's verbs. `instead` says what narrows an entry that takes no `only`."""
    narrowing = [Field("only", ListOf(SUBJECT), only)] if only else []
    hints = {} if only else {"only": instead}
    return ListOf(NameOrRecord(Field("name", name, what, required=True), *narrowing, hints=hints))


_SERVICE_ENTRIES = _entries(LABEL, "The service.", instead="Declare a service with fewer subjects.")
_APP_LOGIN = Choice(("password", "nkey"))
APP = Record(
    Field("in", PLACE, "The account that it logs in to. In a fleet, each member gets its own login.", required=True),
    Field("publishes", _entries(ADDRESS, "The stream.", "Only these subjects."), "Streams that it publishes to."),
    Field(
        "consumes",
        _entries(CONSUMER_ADDRESS, "The consumer.", instead="Give the consumer a filter_subject."),
        "Declared consumers, pull or push, that it reads and acknowledges.",
    ),
    Field(
        "reads",
        _entries(ADDRESS, "The stream or bucket.", "Only these subjects or keys."),
        "Streams and buckets that it gets from, watches, lists and reads in order.",
    ),
    Field("writes", _entries(ADDRESS, "The bucket.", "Only these keys."), "Buckets that it writes to, and reads."),
    Field("calls", _SERVICE_ENTRIES, "Services that it calls."),
    Field("serves", _SERVICE_ENTRIES, "Services whose calls it answers."),
    Field(
        "allow",
        Record(
            Field("publish", ListOf(SUBJECT), "Subjects that it may publish to."),
            Field("subscribe", ListOf(SUBJECT), "Subjects that it may subscribe to."),
        ),
        "Plain subjects of its own, within its account.",
    ),
    Field("clients", ListOf(Choice(CLIENTS)), "Its client libraries. The default is all, and fewer can need less."),
    Field("login", _APP_LOGIN, "How it logs in. The default is password. In operator mode it is a JWT."),
    Field("rotation", Integer(0), "Raise this by one for a new login. The login before stays valid."),
    Field("previous", BOOLEAN, "With false, the login before the last rotation or change of nats_secret ends."),
    Field("previous_login", _APP_LOGIN, "How the login before logs in, if `login` has changed with the rotation."),
    Field("allow_disconnect", BOOLEAN, "Consent to ending a login with which clients are still connected."),
    Field("existing_user", FILLED, "The name or public nkey of the hand-written user that it logs in as."),
    Field("inbox_prefix", LITERAL_SUBJECT, "Overrides the derived inbox prefix, for an app that uses one account."),
    hints=dict.fromkeys(("user", "password", "nkey"), "A login of your own belongs in nats_credentials.apps."),
)

TOPOLOGY = Record(
    Field("name", LABEL, "Marks the objects that this topology owns. The default is default."),
    Field("former_names", ListOf(LABEL), "Earlier names of this topology. Objects with such a mark are marked anew."),
    Field(
        "sites",
        MapOf(SITE_NAME, SITE),
        "Each JetStream system: a server, a cluster or several, or a fleet.",
        required=True,
    ),
    Field("streams", MapOf(ADDRESS, STREAM), "Streams, by site/ACCOUNT/NAME."),
    Field("buckets", MapOf(ADDRESS, BUCKET), "Buckets, by site/ACCOUNT/NAME."),
    Field("links", MapOf(LABEL, LINK), "What is copied where, by a name of your choice."),
    Field("consumers", MapOf(CONSUMER_ADDRESS, CONSUMER), "Consumers, by site/ACCOUNT/STREAM/NAME."),
    Field("services", MapOf(LABEL, SERVICE), "Request and reply between applications, by a name of your choice."),
    Field("apps", MapOf(SITE_NAME, APP), "Applications and what they do, by a name of your choice."),
)
