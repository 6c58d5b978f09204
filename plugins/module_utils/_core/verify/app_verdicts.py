"""Compare what the server says an app's login may do with what the app declares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..accounts.permissions import DIRECTIONS
from ..base.errors import listing
from ..grants.app_permissions import Permission, most_answers, permissions_of
from ..nats import subjects
from ..nats.app_table import USER_INFO
from ..nats.schema import JSON
from ..topology.apps import App

_ANSWERS = "allow_responses"


@dataclass
class AppVerdict:
    """`faults` fail the app, as `missing` and `excess` do. `doubts` say why a login could not be checked."""

    missing: list[JSON] = field(default_factory=list)
    excess: list[JSON] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def reason(self) -> str:
        """Why the app fails. It is empty if it passes."""
        sentences = list(dict.fromkeys(self.faults))
        for words, entries in (("It lacks", self.missing), ("It has no need of", self.excess)):
            if entries:
                told = (f"{one['subject']} ({one['where']})" for one in entries)
                sentences.append(f"{words} {listing(dict.fromkeys(told), 3)}.")
        return " ".join(sentences)


def judge_login(app: App, account: str, login: str, answers: Sequence[JSON], verdict: AppVerdict) -> None:
    """Add what the nodes have said of one login to the verdict.

    `account` is what the server calls the app's account, or empty if that is not known.
    """
    wanted = permissions_of(app)
    heard = [answer for answer in answers if answer.get("cause") != "offline"]
    if not heard:
        verdict.faults.append(f"No node could be asked: {answers[0]['message']}")
    for answer in heard:
        where = f"user {login} at {answer['node']}"
        if answer.get("cause") == "login":
            verdict.faults.append(
                f"{answer['node']} refuses the login {login}. Run deploy. In a config that you keep yourself, add that "
                f"user, or list the login that it has in nats_credentials.apps.{app.place}/{app.name}."
            )
        elif answer.get("cause") == "permission":
            is_request_denied = USER_INFO.lower() in answer["denied"]
            lacking = ("publish", USER_INFO) if is_request_denied else ("subscribe", f"{app.inbox_prefix}.>")
            verdict.missing.append(_missing(Permission(*lacking, "connects", "be verified, or get any answer"), where))
        elif "info" not in answer:
            verdict.doubts.append(f"The login {login} was not checked: {answer['message']}")
        elif account not in ("", answer["info"].get("account")):
            verdict.faults.append(f"The {where} belongs to account {answer['info'].get('account')}.")
        else:
            granted = answer["info"].get("permissions") or {}
            verdict.missing += (_missing(one, where) for one in _lacking(app, wanted, granted))
            for direction, subject in _surplus(app, wanted, granted):
                verdict.excess.append({"direction": direction, "subject": subject, "where": f"{direction} of {where}"})


def _missing(permission: Permission, where: str) -> JSON:
    return {
        "purpose": permission.intent,
        "direction": permission.direction,
        "subject": permission.subject,
        "where": f"{permission.direction} of {where}",
        "needed": True,
        "symptom": f"The app cannot {permission.needed_to}.",
    }


def _allowed(granted: JSON, direction: str) -> list[str]:
    """A direction without an allow list allows everything. With allow_responses, it allows no publish."""
    allow = (granted.get(direction) or {}).get("allow")
    return list(allow or ([] if direction == "publish" and granted.get("responses") else [">"]))


def _denied(granted: JSON, direction: str) -> list[str]:
    return [entry.partition(" ")[0] for entry in (granted.get(direction) or {}).get("deny") or ()]


def _answers(granted: JSON) -> float:
    """How often the login may answer one request."""
    return _as_count((granted.get("responses") or {}).get("max", 0))


def _as_count(most: int) -> float:
    return float("inf") if most < 0 else most


def _lacking(app: App, wanted: Sequence[Permission], granted: JSON) -> Iterator[Permission]:
    for one in wanted:
        is_allowed = any(subjects.covers(wide, one.subject) for wide in _allowed(granted, one.direction))
        if not is_allowed or subjects.any_overlap([one.subject], _denied(granted, one.direction)):
            yield one
    if _answers(granted) < _as_count(most_answers(app)):
        yield Permission("publish", _ANSWERS, "serves", "send all its answers")


def _surplus(app: App, wanted: Sequence[Permission], granted: JSON) -> Iterator[tuple[str, str]]:
    for direction in DIRECTIONS:
        harmless = [*(one.subject for one in wanted if one.direction == direction), *_denied(granted, direction)]
        for entry in sorted(_allowed(granted, direction)):
            # A queue group may follow the subject.
            if not any(subjects.covers(wide, entry.partition(" ")[0]) for wide in harmless):
                yield direction, entry
    if _answers(granted) > _as_count(most_answers(app)):
        yield "publish", _ANSWERS
