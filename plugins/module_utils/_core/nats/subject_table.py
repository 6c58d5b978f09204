"""The subject table: everything that must cross a boundary, for each kind of link and reader.

Rendering, probes, diagnosis, the audit and the manual all read this one table.
"""

from __future__ import annotations

from dataclasses import dataclass

LINK_KINDS = ("ephemeral", "managed", "durable")
# Readers: of one pull or push consumer, with the two extras that a consumer can ask for; of one stream; of an account.
READER_KINDS = ("pull", "push", "push_flow_control", "inspect", "stream", "account")

API = "$JS.API"


@dataclass(frozen=True)
class SubjectRule:
    """One row of the table.

    `template` is the subject in the origin's account. `{consumer}` is `*` where the server picks the name, `{domain}`
    is `*` unless a leaf is crossed, and `{reply}` is whatever the replies travel on at that boundary.
    `export` is empty for replies, which a service import carries by itself.
    `form` tells apart rows of one purpose: `bare` or `filtered` for a create, `v1` or `v2` for a subject format.
    """

    purpose: str
    template: str
    export: str
    kinds: tuple[str, ...]
    symptom: str
    form: str = ""
    many_replies: bool = False

    @property
    def toward_origin(self) -> bool:
        return self.export == "service"


_CREATORS = ("ephemeral", "managed", "stream")
_PUSHED = (*LINK_KINDS, "push_flow_control", "stream")
_ACKING = ("pull", "push", "stream")

_NO_START = "The copy never starts, and shows no error."
_NO_DATA = "The consumer is there, but no message arrives."
_STALL = "Delivery stops after about 2 MB, or at max_ack_pending, while the link looks healthy."
_ORPHAN = "The consumer stays on the origin after the link is gone, and holds its messages back."
_NO_ACK = "Acknowledgements are lost, so every message is delivered again."
_NO_ANSWER = "The client's request gets no answer."

# Flow control and acknowledgements have exact token counts, because `<stream>.>` overlaps every other stream's v2
# form, and the server reads that overlap as an import cycle as soon as links run both ways.
NEEDS = (
    SubjectRule("create", "{api}.CONSUMER.CREATE.{stream}", "service", _CREATORS, _NO_START, "bare"),
    SubjectRule("create", "{api}.CONSUMER.CREATE.{stream}.>", "service", _CREATORS, _NO_START, "filtered"),
    SubjectRule("create", "{api}.CONSUMER.DURABLE.CREATE.{stream}.*", "service", ("stream",), _NO_ANSWER),
    SubjectRule("delete", "{api}.CONSUMER.DELETE.{stream}.*", "service", ("managed", "stream"), _ORPHAN),
    SubjectRule("reset", "{api}.CONSUMER.RESET.{stream}.{consumer}", "service", ("durable",), _NO_START),
    SubjectRule("info", "{api}.CONSUMER.INFO.{stream}.{consumer}", "service", ("inspect", "stream"), _NO_ANSWER),
    SubjectRule("info", "{api}.STREAM.INFO.{stream}", "service", ("stream",), _NO_ANSWER),
    SubjectRule(
        "pull", "{api}.CONSUMER.MSG.NEXT.{stream}.{consumer}", "service", ("pull", "stream"), _NO_ANSWER, "", True
    ),
    SubjectRule("api", "{api}.>", "service", ("account",), _NO_ANSWER, "", True),
    SubjectRule("reply", "{reply}", "", LINK_KINDS, _NO_START),
    SubjectRule(
        "inbox", "{reply}", "", (*_ACKING, "account"), "Requests time out, while their messages count as delivered."
    ),
    SubjectRule("delivery", "{deliver}", "stream", (*LINK_KINDS, "push", "stream", "account"), _NO_DATA),
    SubjectRule("flow_control", "$JS.FC.{stream}.{consumer}.*", "service", _PUSHED, _STALL, "v1"),
    SubjectRule("flow_control", "$JS.FC.{domain}.*.{stream}.{consumer}.*", "service", _PUSHED, _STALL, "v2"),
    SubjectRule("flow_control", "$JS.FC.*.*.*", "service", ("account",), _STALL, "v1"),
    SubjectRule("flow_control", "$JS.FC.{domain}.*.*.*.*", "service", ("account",), _STALL, "v2"),
    SubjectRule("ack", "$JS.ACK.{stream}.{consumer}.*.*.*.*.*", "service", _ACKING, _NO_ACK, "v1"),
    SubjectRule("ack", "$JS.ACK.{domain}.*.{stream}.{consumer}.*.*.*.*.*", "service", _ACKING, _NO_ACK, "v2"),
    SubjectRule("ack", "$JS.ACK.*.*.*.*.*.*.*", "service", ("account",), _NO_ACK, "v1"),
    SubjectRule("ack", "$JS.ACK.{domain}.*.*.*.*.*.*.*.*", "service", ("account",), _NO_ACK, "v2"),
)

NEEDS_OF = {kind: tuple(need for need in NEEDS if kind in need.kinds) for kind in LINK_KINDS + READER_KINDS}

# What `{reply}` stands for on a leaf connection.
SOURCE_REPLIES = "$JSC.R.>"
# A service import between the requester and the leaf has already replaced the reply subject with one of these.
IMPORTED_REPLIES = "_R_.>"


def narrow_reply(api_prefix: str, stream: str) -> str:
    """The replies to one source, on a server with js_api_reply_v2."""
    second_token = [*api_prefix.split("."), "_"][1]
    return f"$JSC.R.{second_token}.*.{stream}.>"
