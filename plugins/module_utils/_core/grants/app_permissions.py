"""Apply the table of applications' permissions to an app."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..accounts.permissions import DIRECTIONS
from ..nats.app_table import RULES_OF, AppRule
from ..nats.schema import JSON
from ..nats.subject_table import API
from ..nats.subjects import SubjectIndex
from ..topology.apps import App, Use
from ..topology.objects import BUCKET_PREFIX, Address

# What `max` of `allow_responses` takes for any number of answers.
UNLIMITED_ANSWERS = -1


class Permission(NamedTuple):
    """One subject of an app's allow list, with the entry that it comes from and what the app needs it for."""

    direction: str
    subject: str
    intent: str
    needed_to: str


def permissions_of(app: App) -> list[Permission]:
    """List an app's permissions, sorted, and without those that a wider one covers.

    The order must not depend on that of the declaration: a changed list in a JWT disconnects the app's clients.
    """
    connect = Use("connect", "connects", app.path, "", Address(*app.place, ""))
    found: dict[tuple[str, str], Permission] = {}
    for permission in (*(one for use in (connect, *app.uses) for one in of_use(use, app)), *_own(app)):
        found.setdefault((permission.direction, permission.subject), permission)
    indexes = {way: SubjectIndex((one[1], one) for one in found if one[0] == way) for way in DIRECTIONS}
    return [found[way, subject] for way, subject in sorted(found) if len(indexes[way].covering(subject)) == 1]


def of_use(use: Use, app: App) -> Iterator[Permission]:
    for rule in RULES_OF[use.operation]:
        if not (rule.whole and use.is_narrowed) and any(client in app.clients for client in rule.clients):
            for subject in use.subjects if "{subject}" in rule.template else ("",):
                yield Permission(rule.direction, _filled(rule, use, app, subject), use.intent, rule.needed_to)


def most_answers(app: App) -> int:
    """How often the app may answer one request. It is 0 for an app that serves nothing."""
    served = [use for use in app.uses if use.operation == "serve"]
    return UNLIMITED_ANSWERS if any(use.many_answers for use in served) else min(len(served), 1)


def permission_block(app: App) -> JSON:
    """Return the `permissions` of the app's user, as a config takes them. Neither list is ever empty."""
    permissions = permissions_of(app)
    block: JSON = {way: {"allow": [one.subject for one in permissions if one.direction == way]} for way in DIRECTIONS}
    if answers := most_answers(app):
        block["allow_responses"] = True if answers == 1 else {"max": answers}
    return block


def _own(app: App) -> Iterator[Permission]:
    for direction, subjects in app.allow.items():
        for subject in subjects:
            yield Permission(direction, subject, f"may {direction} {subject}", "use a subject of its own")


def _filled(rule: AppRule, use: Use, app: App, subject: str) -> str:
    filled = rule.template.format(
        api=use.api_prefix,
        stream=use.stream.name,
        bucket=use.stream.name.removeprefix(BUCKET_PREFIX["object"]),
        consumer=use.consumer,
        subject=subject,
        inbox=app.inbox_prefix,
    )
    # In its own account, a bucket takes writes without an API prefix.
    return filled.removeprefix(f"{API}.") if use.operation == "write_keys" else filled
