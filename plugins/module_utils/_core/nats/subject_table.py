"""The subject table: everything that must cross a boundary, for each kind of link and application.

Rendering, probes, diagnosis, the audit and the manual all read this one table.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

LINK_KINDS = ("ephemeral", "managed", "durable")
# Readers: of one pull or push consumer, with the two extras that a consumer can ask for; of one stream; of an account.
# An app's reads are `browse`, and `account_info` is the request with which the JavaScript client begins them.
READER_KINDS = ("pull", "push", "push_flow_control", "inspect", "stream", "account", "browse", "account_info")
# The writers of a key-value bucket, and the callers of a service. An app that publishes to a stream or an object store,
# and one that removes an object's chunks.
REQUESTER_KINDS = ("writer", "caller", "publisher", "purger")

API = "$JS.API"


@dataclass(frozen=True)
class SubjectRule:
    """One row of the table.

    `template` is the subject in the origin's account. `{consumer}` is `*` where the server picks the name, `{domain}`
    is `*` unless a leaf is crossed, and `{reply}` is whatever the replies travel on at that boundary.
    `export` is empty for replies, which a service import carries by itself.
    `form` tells apart rows of one purpose: `bare` or `filtered` for a create, `v1` or `v2` for a subject format.
    `is_acted_on` says that any message there would be stored or answered by an application, so a probe sends none.
    """

    purpose: str
    template: str
    export: str
    kinds: tuple[str, ...]
    symptom: str
    form: str = ""
    many_replies: bool = False
    is_acted_on: bool = False

    def subject(self, **values: str) -> str:
        """In its own account, a bucket takes writes without an API prefix."""
        if "{bucket}" not in self.template:
            return self.template.format(**values)
        return self.template.format(bucket=values["stream"].removeprefix("KV_"), **values).removeprefix(f"{API}.")

    @property
    def toward_origin(self) -> bool:
        return self.export == "service"


_CREATORS = ("ephemeral", "managed")
_CLIENT_CREATORS = ("stream", "browse")
_PUSHED = ("push_flow_control", *_CLIENT_CREATORS)
_ACKING = ("pull", "push", "stream")

_NO_START = "The copy never starts, and shows no error."
_NO_DATA = "The consumer is there, but no message arrives."
_STALL = "Delivery stops after about 2 MB, or at max_ack_pending, while the link looks healthy."
_ORPHAN = "The consumer stays on the origin after the link is gone, and holds its messages back."
_NO_ACK = "Acknowledgements are lost, so every message is delivered again."
_NO_ANSWER = "The client's request gets no answer."
_NO_CONSUMER = "The client cannot create its consumer."
_LEFT_BEHIND = "The client cannot delete its consumer, which stays on the stream."
_PUSH_STOPS = "A push consumer with flow control stops after about 2 MB."
_UNANSWERED = "Requests time out, although they are carried out."

_CREATE, _DELETE = "{api}.CONSUMER.CREATE.{stream}", "{api}.CONSUMER.DELETE.{stream}.*"
_NEXT = "{api}.CONSUMER.MSG.NEXT.{stream}.{consumer}"
# Flow control and acknowledgements have exact token counts, because `<stream>.>` overlaps every other stream's v2
# form, and the server reads that overlap as an import cycle as soon as links run both ways.
_FLOW_V1, _FLOW_V2 = "$JS.FC.{stream}.{consumer}.*", "$JS.FC.{domain}.*.{stream}.{consumer}.*"

NEEDS = (
    SubjectRule("create", _CREATE, "service", _CREATORS, _NO_START, "bare"),
    SubjectRule("create", f"{_CREATE}.>", "service", _CREATORS, _NO_START, "filtered"),
    SubjectRule("create", _CREATE, "service", _CLIENT_CREATORS, _NO_CONSUMER, "bare"),
    SubjectRule("create", f"{_CREATE}.>", "service", _CLIENT_CREATORS, _NO_CONSUMER, "filtered"),
    SubjectRule("create", "{api}.CONSUMER.DURABLE.CREATE.{stream}.*", "service", ("stream",), _NO_CONSUMER),
    SubjectRule("delete", _DELETE, "service", ("managed",), _ORPHAN),
    SubjectRule("delete", _DELETE, "service", ("stream",), _LEFT_BEHIND),
    SubjectRule("reset", "{api}.CONSUMER.RESET.{stream}.{consumer}", "service", ("durable",), _NO_START),
    SubjectRule(
        "info", "{api}.CONSUMER.INFO.{stream}.{consumer}", "service", ("inspect", *_CLIENT_CREATORS), _NO_ANSWER
    ),
    SubjectRule("info", "{api}.STREAM.INFO.{stream}", "service", _CLIENT_CREATORS, _NO_ANSWER),
    SubjectRule("info", "{api}.STREAM.INFO.{stream}", "service", ("writer",), "nats-py cannot open the bucket."),
    SubjectRule("info", "{api}.INFO", "service", ("account_info",), "The JavaScript client cannot open it."),
    SubjectRule("pull", _NEXT, "service", ("pull", *_CLIENT_CREATORS), _NO_ANSWER, many_replies=True),
    SubjectRule("get", "{api}.STREAM.MSG.GET.{stream}", "service", ("browse",), _NO_ANSWER),
    SubjectRule("get", "{api}.DIRECT.GET.{stream}", "service", ("browse",), _NO_ANSWER, many_replies=True),
    SubjectRule("get", "{api}.DIRECT.GET.{stream}.>", "service", ("browse",), _NO_ANSWER),
    SubjectRule("api", "{api}.>", "service", ("account",), _NO_ANSWER, "", True),
    SubjectRule("write", "{api}.$KV.{bucket}.>", "service", ("writer",), "Puts and deletes fail.", is_acted_on=True),
    SubjectRule("request", "{deliver}", "service", ("caller",), "Calls find no responder.", is_acted_on=True),
    SubjectRule("write", "{deliver}", "service", ("publisher",), "Publishes find no responder.", is_acted_on=True),
    SubjectRule(
        "purge", "{api}.STREAM.PURGE.{stream}", "service", ("purger",), "Old objects' chunks stay.", is_acted_on=True
    ),
    SubjectRule("reply", "{reply}", "", LINK_KINDS, _NO_START),
    SubjectRule(
        "inbox", "{reply}", "", (*_ACKING, "account"), "Requests time out, while their messages count as delivered."
    ),
    SubjectRule("inbox", "{reply}", "", REQUESTER_KINDS, _UNANSWERED),
    SubjectRule("inbox", "{reply}", "", ("browse", "account_info"), _NO_ANSWER),
    SubjectRule("delivery", "{deliver}", "stream", (*LINK_KINDS, "push", *_CLIENT_CREATORS, "account"), _NO_DATA),
    SubjectRule("flow_control", _FLOW_V1, "service", LINK_KINDS, _STALL, "v1"),
    SubjectRule("flow_control", _FLOW_V2, "service", LINK_KINDS, _STALL, "v2"),
    SubjectRule("flow_control", _FLOW_V1, "service", _PUSHED, _PUSH_STOPS, "v1"),
    SubjectRule("flow_control", _FLOW_V2, "service", _PUSHED, _PUSH_STOPS, "v2"),
    SubjectRule("flow_control", "$JS.FC.*.*.*", "service", ("account",), _PUSH_STOPS, "v1"),
    SubjectRule("flow_control", "$JS.FC.{domain}.*.*.*.*", "service", ("account",), _PUSH_STOPS, "v2"),
    SubjectRule("ack", "$JS.ACK.{stream}.{consumer}.*.*.*.*.*", "service", _ACKING, _NO_ACK, "v1"),
    SubjectRule("ack", "$JS.ACK.{domain}.*.{stream}.{consumer}.*.*.*.*.*", "service", _ACKING, _NO_ACK, "v2"),
    SubjectRule("ack", "$JS.ACK.*.*.*.*.*.*.*", "service", ("account",), _NO_ACK, "v1"),
    SubjectRule("ack", "$JS.ACK.{domain}.*.*.*.*.*.*.*.*", "service", ("account",), _NO_ACK, "v2"),
)

KINDS = LINK_KINDS + READER_KINDS + REQUESTER_KINDS
NEEDS_OF = {kind: tuple(need for need in NEEDS if kind in need.kinds) for kind in KINDS}
# A caller's rows, where one request may get several answers.
MANY_ANSWERS = tuple(replace(need, many_replies=need.toward_origin) for need in NEEDS_OF["caller"])

# The further subjects of a discoverable service, and whether every instance answers there or only the one with that id.
# `$SRV.PING` and its like are left out: without a name in the subject, every service of the account would answer.
DISCOVERY = {
    "$SRV.PING.{name}": True,
    "$SRV.INFO.{name}": True,
    "$SRV.STATS.{name}": True,
    "$SRV.PING.{name}.*": False,
    "$SRV.INFO.{name}.*": False,
    "$SRV.STATS.{name}.*": False,
}

# An old leaf under a supercluster checks its permissions against a reply's subject as the gateway has prefixed it.
GATEWAY_REPLY = SubjectRule("gateway_reply", "_GR_.>", "", KINDS, "Requests from another cluster get no answer.")

# What `{reply}` stands for on a leaf connection.
SOURCE_REPLIES = "$JSC.R.>"
# A service import between the requester and the leaf has already replaced the reply subject with one of these.
IMPORTED_REPLIES = "_R_.>"


def narrow_reply(api_prefix: str, stream: str) -> str:
    """The replies to one source, on a server with js_api_reply_v2."""
    second_token = [*api_prefix.split("."), "_"][1]
    return f"$JSC.R.{second_token}.*.{stream}.>"
