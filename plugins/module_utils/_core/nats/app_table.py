"""The table of applications' permissions: every subject that a client needs, for each thing that an app can do.

Rendering, verification, adoption and the manual all read this one table. `subject_table.py` has what must cross a
boundary for the same work.
"""

from __future__ import annotations

from dataclasses import dataclass

CLIENTS = ("python", "js", "go")
USER_INFO = "$SYS.REQ.USER.INFO"


@dataclass(frozen=True)
class AppRule:
    """One row of the table.

    `{api}` is the API prefix in the app's own account. `{subject}` stands for each subject that the app uses: a
    stream's, a key's, a service's, or a push consumer's deliver subject. A row that is `whole` belongs to a
    call that opens all of a stream, so an entry with `only` does not get it.
    """

    operations: tuple[str, ...]
    template: str
    needed_to: str
    clients: tuple[str, ...] = CLIENTS
    direction: str = "publish"
    whole: bool = False


# Every app has the operation `connect`.
_CONNECT = ("connect",)
_DURABLE = ("pull", "push")
_STREAM, _KEYS, _OBJECTS = ("read_stream",), ("read_keys",), ("read_objects",)
_PYTHON, _JS, _GO = ("python",), ("js",), ("go",)

_CREATE = "{api}.CONSUMER.CREATE.{stream}"
_STREAM_INFO = "{api}.STREAM.INFO.{stream}"
_GET, _DIRECT_GET = "{api}.STREAM.MSG.GET.{stream}", "{api}.DIRECT.GET.{stream}"
_CONSUMER_INFO = "{api}.CONSUMER.INFO.{stream}.{consumer}"


def _flow_control(operations: tuple[str, ...], clients: tuple[str, ...], whole: bool = False) -> list[AppRule]:
    templates = {"v1": "$JS.FC.{stream}.{consumer}.*", "v2": "$JS.FC.*.*.{stream}.{consumer}.*"}
    return [
        AppRule(operations, template, f"go on past the first 2 MB, in the {form} format", clients, whole=whole)
        for form, template in templates.items()
    ]


RULES = (
    AppRule(_CONNECT, "{inbox}.>", "get answers and deliveries", direction="subscribe"),
    AppRule(_CONNECT, USER_INFO, "let verify read the login's permissions"),
    AppRule(("publish",), "{subject}", "publish"),
    AppRule(_DURABLE, _CONSUMER_INFO, "look the consumer up"),
    AppRule(_DURABLE, "$JS.ACK.{stream}.{consumer}.>", "acknowledge, in the v1 format"),
    AppRule(_DURABLE, "$JS.ACK.*.*.{stream}.{consumer}.>", "acknowledge, in the v2 format"),
    AppRule(("pull",), "{api}.CONSUMER.MSG.NEXT.{stream}.{consumer}", "pull messages"),
    AppRule(("push",), "{subject}", "get deliveries", direction="subscribe"),
    *_flow_control(("push", *_OBJECTS), CLIENTS),
    *_flow_control(_STREAM, _PYTHON),
    *_flow_control(_KEYS, _JS + _GO),
    *_flow_control(_KEYS, _PYTHON, whole=True),
    AppRule(_STREAM, _STREAM_INFO, "open the stream", _JS + _GO),
    AppRule(_STREAM, _CREATE + ".*.{subject}", "read in order, with one filter"),
    AppRule(_STREAM, _CREATE + ".*", "read in order, with no filter", _JS + _GO, whole=True),
    AppRule(_STREAM + _KEYS, _CREATE, "read or watch with an unnamed consumer", _PYTHON + _JS, whole=True),
    AppRule(_STREAM, "{api}.CONSUMER.MSG.NEXT.{stream}.*", "pull from its ordered consumer", _JS + _GO),
    AppRule(_STREAM, _GET, "get a message without a direct get", whole=True),
    AppRule(_STREAM + _KEYS, _DIRECT_GET + ".{subject}", "get the last message of a subject, or a key"),
    AppRule(_STREAM + _KEYS, _DIRECT_GET, "get a message by its sequence, or a revision", whole=True),
    AppRule(_STREAM + _KEYS + _OBJECTS, "{api}.INFO", "check that JetStream is there", _JS),
    AppRule(_KEYS + _OBJECTS, _STREAM_INFO, "open the bucket"),
    AppRule(_KEYS, _GET, "get a key from a bucket that it has only opened", _JS, whole=True),
    AppRule(_KEYS, _CREATE + ".*.{subject}", "watch keys", _JS + _GO),
    AppRule(_KEYS, _CREATE + ".*", "watch several patterns of keys", _GO, whole=True),
    AppRule(_KEYS, _CONSUMER_INFO, "learn where a list of keys ends", _JS),
    AppRule(_KEYS, _CONSUMER_INFO, "learn where a watch or a list ends", _PYTHON, whole=True),
    AppRule(("write_keys",), "{api}.{subject}", "put, delete and purge keys"),
    AppRule(_OBJECTS, _GET, "read an object's description", _PYTHON + _JS),
    AppRule(_OBJECTS, _DIRECT_GET + ".$O.{bucket}.M.>", "read an object's description", _GO),
    AppRule(_OBJECTS, _CREATE, "get and list objects", _PYTHON),
    AppRule(_OBJECTS, _CREATE + ".*.$O.{bucket}.C.*", "get an object", _JS + _GO),
    AppRule(_OBJECTS, _CREATE + ".*.$O.{bucket}.M.>", "list and watch objects", _JS + _GO),
    AppRule(("write_objects",), "$O.{bucket}.C.*", "put an object's chunks"),
    AppRule(("write_objects",), "$O.{bucket}.M.*", "put an object's description"),
    AppRule(("write_objects",), "{api}.STREAM.PURGE.{stream}", "remove the chunks of a deleted or replaced object"),
    AppRule(("call",), "{subject}", "call the service"),
    AppRule(("serve",), "{subject}", "get calls", direction="subscribe"),
)

OPERATIONS = tuple(dict.fromkeys(operation for rule in RULES for operation in rule.operations))
RULES_OF = {operation: tuple(rule for rule in RULES if operation in rule.operations) for operation in OPERATIONS}

# An instance of a micro service subscribes to these too, besides the subjects that have its name.
NAMELESS_DISCOVERY = ("$SRV.PING", "$SRV.INFO", "$SRV.STATS")
