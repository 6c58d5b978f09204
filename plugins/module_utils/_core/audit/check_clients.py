"""Checks of hand-written users of clients that may start an operation, and may not finish it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..accounts.model import Direction, Rule, User
from ..conf.emit import inline
from ..nats import subjects
from ..nats.app_table import RULES_OF
from ..topology.objects import BUCKET_PREFIX
from .findings import Finding, finding
from .subject_patterns import PICKED, api_prefix

_LOOKS_LIKE_AN_INBOX = re.compile(r"^[_*>]|inbox|repl|resp", re.IGNORECASE)
_ACKS = [rule.template for rule in RULES_OF["push"] if rule.template.startswith("$JS.ACK.")]
_FLOW_CONTROL = [rule.template for rule in RULES_OF["push"] if rule.template.startswith("$JS.FC.")]


class _Access(NamedTuple):
    """A stream and a consumer that a rule lets a user reach. `*` stands for any."""

    rule: Rule
    api: str
    stream: str
    consumer: str

    @property
    def is_by_a_wildcard(self) -> bool:
        """Whether the rule gives a whole part of the API, such as `$JS.API.>`, and not one operation."""
        return self.rule.subject.endswith(">") and not {"CREATE", "NEXT", "INFO"}.intersection(
            self.rule.subject.split(".")
        )


def check_client(user: User) -> Iterator[Finding]:
    """A leaf's user is left out, also where its leaf's config was not read. Its links are checked instead."""
    if user.connection_types and all(kind.startswith("LEAFNODE") for kind in user.connection_types):
        return
    yield from _without_an_inbox(user)
    if user.publish.deny and not user.publish.allow:
        # It may publish to all that is not denied.
        user = replace(user, publish=replace(user.publish, allow=(Rule(">", user.publish.deny[0].location),)))
    # Acknowledgements and flow control are replies, which allow_responses lets through.
    if not user.may_respond:
        yield from _without_acks(user)
        yield from _without_flow_control(user)


def _without_acks(user: User) -> Iterator[Finding]:
    for pull in _reached(user, "CONSUMER.MSG.NEXT"):
        # An ordered consumer has a name that the client picks, and is not acknowledged.
        may_create = _may(user, f"{pull.api}.CONSUMER.CREATE.{pull.stream}.>")
        is_ordered_read = pull.consumer == "*" and may_create and not pull.is_by_a_wildcard
        if not is_ordered_read and not _may_any(user, _ACKS, pull):
            symptom = "Unless the consumer has ack_policy none, every message is delivered again and again."
            yield _lack(user, pull, _ACKS, f"pull from {_named(pull)}, but not acknowledge. {symptom}")


def _without_flow_control(user: User) -> Iterator[Finding]:
    told = set()
    for create in _reached(user, "CONSUMER.CREATE"):
        create = create._replace(consumer="*")
        is_bucket = create.stream.startswith(tuple(BUCKET_PREFIX.values()))
        may_pull = _may(user, f"{create.api}.CONSUMER.MSG.NEXT.{create.stream}.*")
        is_for_push = is_bucket or not may_pull or create.is_by_a_wildcard
        if is_for_push and not _may_any(user, _FLOW_CONTROL, create) and create.stream not in told:
            told.add(create.stream)
            what = f"watch or list {create.stream}" if is_bucket else f"create push consumers on {_named(create)}"
            symptom = "That works with little data, and stops for good after about 2 MB."
            yield _lack(user, create, _FLOW_CONTROL, f"{what}, but not answer flow control. {symptom}")
    for info in _reached(user, "CONSUMER.INFO"):
        may_pull = _may(user, f"{info.api}.CONSUMER.MSG.NEXT.{info.stream}.{info.consumer}")
        is_pushed_to = _may_any(user, _ACKS, info) and not may_pull and info.stream not in told
        if is_pushed_to and not _may_any(user, _FLOW_CONTROL, info):
            symptom = "If that push consumer has flow_control, its deliveries stop after about 2 MB."
            what = f"acknowledge {_named(info)}, but not answer flow control. {symptom}"
            yield _lack(user, info, _FLOW_CONTROL, what, "note")


def _without_an_inbox(user: User) -> Iterator[Finding]:
    """An inbox may have any prefix, so this reports only a user on whose list nothing looks like one."""
    requests = (rule for rule in user.publish.allow if api_prefix(rule.subject) or rule.subject.startswith("$KV."))
    request, hears = next(requests, None), user.subscribe
    inboxes = (
        [rule.subject for rule in hears.allow if _LOOKS_LIKE_AN_INBOX.search(rule.subject)] if hears.allow else [">"]
    )
    if request and not any(_is_open_to(hears, inbox) for inbox in inboxes):
        message = (
            f"{user.name} may send requests to {request.subject}, but may subscribe to nothing that looks like an "
            "inbox. Its requests are carried out, and time out."
        )
        fix = (
            f"Give its clients an inbox prefix of their own, and add to the subscribe allow list of user {user.name}:"
            "\n  <inbox prefix>.>"
        )
        yield finding("unfinished_operation", request.location, request.subject, message, fix)


def _reached(user: User, operation: str) -> Iterator[_Access]:
    """Yield what each rule of the user's allow list gives it of one operation of the JetStream API."""
    for rule in user.publish.allow:
        api = api_prefix(rule.subject)
        shared = api and subjects.intersection(rule.subject, f"{api}.{operation}.>")
        if shared and _is_open_to(user.publish, shared):
            names = [token.replace(">", "*") for token in shared.removeprefix(f"{api}.{operation}.").split(".")]
            yield _Access(rule, api, *[*names, "*"][:2])


def _is_open_to(direction: Direction, pattern: str) -> bool:
    return not any(subjects.covers(rule.subject, pattern) for rule in direction.deny)


def _may(user: User, pattern: str) -> bool:
    """Whether the user may publish to some subject of this pattern."""
    shared = (subjects.intersection(rule.subject, pattern) for rule in user.publish.allow)
    return any(one and _is_open_to(user.publish, one) for one in shared)


def _may_any(user: User, templates: list[str], access: _Access) -> bool:
    """Whether it may use either subject format. `v1_only` is the finding for a user who has only the older one."""
    v1_form, v2_form = (
        template.replace(".>", f".{PICKED}" * 5).format(stream=access.stream, consumer=access.consumer)
        for template in templates
    )
    # A short rule such as `$JS.ACK.OTHER.>` names another stream, and not the domain of the v2 format.
    long_rules = (rule.subject.split(".") for rule in user.publish.allow if rule.subject.count(".") > 4)
    domains = {PICKED, *(tokens[2] for tokens in long_rules if tokens[1] in ("ACK", "FC"))}
    v2_forms = (v2_form.replace(".*.*.", f".{domain}.{PICKED}.", 1) for domain in domains - {"*"})
    return any(_may(user, form) for form in (v1_form, *v2_forms))


def _named(access: _Access) -> str:
    stream = "any stream" if access.stream == "*" else access.stream
    return stream if access.consumer == "*" else f"the consumer {access.consumer} of {stream}"


def _lack(user: User, access: _Access, templates: list[str], what: str, severity: str = "") -> Finding:
    wanted = (inline(template.format(stream=access.stream, consumer=access.consumer)) for template in templates)
    fix = f"Add to the publish allow list of user {user.name}:" + "".join(f"\n  {subject}" for subject in wanted)
    family = ".".join([*templates[0].split(".")[:2], ">"])
    if denial := next((rule for rule in user.publish.deny if subjects.overlaps(rule.subject, family)), None):
        fix = f"Remove {inline(denial.subject)} from the publish deny list of user {user.name}, or narrow it."
    rule = access.rule
    return finding("unfinished_operation", rule.location, rule.subject, f"{user.name} may {what}", fix, severity)
