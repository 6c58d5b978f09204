"""The JetStream API as raw JSON. The library's dataclasses would drop fields that they do not know."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import Collection, Iterable

from .._core.base.errors import Failure
from .._core.jetstream import replicas
from .._core.nats.schema import JSON
from .._core.nats.subject_table import API
from .._core.topology import derived_names
from .connection import FIRST_WAIT, Connection, NoAnswer, NoResponders, together

STREAM_NOT_FOUND = 10059
CONSUMER_NOT_FOUND = 10014
MESSAGE_NOT_FOUND = 10037
NOT_ENABLED = 10039
# What a cluster says while it elects a leader, or before its nodes have found each other.
NO_PEERS = 10005
NO_LEADER = 10008
_PASSING = (NO_PEERS, NO_LEADER, 10009, 10118, 10119)
# Reasons that the nodes gave for not taking a stream. Waiting helps only until all of them have been heard.
_MISPLACED = "tags not matched|tags excluded|exclude tag set|tag not unique|insufficient storage"
_ELECTION_SECONDS = 30
_SETTLING_SECONDS = 3
_LOADING_SECONDS = 1
_BY_NAME_UP_TO = 8
_READS = re.compile(r"INFO|(STREAM|CONSUMER)\.(INFO|LIST|NAMES|MSG\.GET)")
_ADVICE = {
    NOT_ENABLED: " Enable it for the account, or log in to another.",
    NO_PEERS: " Check placement, num_replicas and max_bytes against the nodes that are up.",
    NO_LEADER: (
        " The cluster or the stream has no leader. Check that most of its nodes are up and can reach each other."
        " A single server with a cluster block never elects one: remove that block."
    ),
}


class ApiError(Failure):
    def __init__(self, error: JSON) -> None:
        self.code = int(error.get("err_code", 0))
        advice = _ADVICE.get(self.code, "")
        super().__init__(
            f"the server said: {error.get('description')} (error {self.code}).{advice}", err_code=self.code
        )

    @property
    def is_passing(self) -> bool:
        """Whether a cluster gives this error while it has no leader or too few nodes."""
        return self.code in _PASSING


class NoLeader(Failure):
    """Some streams or consumers did not answer, as when their node is down. A consumer is named `stream.consumer`."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names
        super().__init__(replicas.describe_leaderless(names))


class JetStream:
    """Sends requests to the JetStream API of one account."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @property
    def is_remote(self) -> bool:
        """Whether requests may leave this server's own JetStream, through a leaf or an import."""
        own_domain = derived_names.domain_prefix(self.connection.greeting.get("domain", ""))
        return self.connection.endpoint.api_prefix not in (API, own_domain)

    async def call(
        self, api: str, body: JSON | None = None, absent: Iterable[int] = (), needed: Collection[str] | None = None
    ) -> JSON:
        """Send a request to the JetStream API, and return its answer.

        An error whose code is in `absent` gives an empty map. An error that may pass, as during an election, is retried
        for a limited time. So is a list that lacks a stream or consumer, unless `needed` is given and does not name it.
        """
        if self._is_about_lost(api):
            return {}
        prefix = self.connection.endpoint.api_prefix
        payload = b"" if body is None else json.dumps(body).encode()
        send = self.connection.ask if self.connection.clustered or _READS.match(api) else self.connection.request
        # The subject stays `Cleared` if the gate has cleared the request.
        subject = type(api)(f"{prefix}.{api}")
        started = time.monotonic()
        while True:
            failure: Failure
            try:
                answer: JSON = json.loads(await send(subject, payload))
            except NoResponders as error:
                failure = NoResponders(f"{error} Check that JetStream is on, and the domain or API prefix.")
            except NoAnswer as error:
                failure = error
            except ValueError:
                raise Failure(f"the answer to {prefix}.{api} is not JSON. Check the API prefix.") from None
            else:
                if "error" in answer:
                    failure = ApiError(answer["error"])
                    if failure.code in absent:
                        return {}
                elif awaited := self._awaited(_without_leader(api, answer), needed):
                    failure = NoLeader(awaited)
                else:
                    return answer
            if time.monotonic() - started >= self._patience(failure):
                raise failure
            await asyncio.sleep(0.25)

    async def hint(self, api: str, body: JSON | None = None, seconds: float = FIRST_WAIT) -> JSON:
        """Send a request once, for an answer that is helpful but not needed, such as one that sharpens a forecast.

        The answer may hold an error, and is empty if none came.
        """
        endpoint = self.connection.endpoint
        payload = json.dumps(body).encode() if body else b""
        try:
            wait = min(endpoint.timeout, seconds)
            return dict(json.loads(await self.connection.request(f"{endpoint.api_prefix}.{api}", payload, wait)))
        except (Failure, ValueError):
            return {}

    def _is_about_lost(self, api: str) -> bool:
        """Tell whether this asks for the info of something that only a dead node held. No answer would come."""
        found = re.fullmatch(r"(?:STREAM|CONSUMER)\.INFO\.(([^.]+).*)", api)
        return bool(found and {found[1], found[2]}.intersection(self.connection.endpoint.lost))

    def _awaited(self, names: list[str], needed: Collection[str] | None) -> list[str]:
        lost = self.connection.endpoint.lost
        return [name for name in names if name not in lost and (needed is None or name in needed)]

    def _patience(self, failure: Failure) -> float:
        """Return for how many seconds a request is retried after this failure."""
        if isinstance(failure, ApiError):
            if failure.code == NO_PEERS and re.search(_MISPLACED, str(failure)) and "peer offline" not in str(failure):
                return _SETTLING_SECONDS
            return _ELECTION_SECONDS if failure.is_passing else 0
        if isinstance(failure, NoResponders) and self.is_remote:
            return _LOADING_SECONDS
        if self.connection.clustered or not isinstance(failure, (NoResponders, NoAnswer)):
            return _ELECTION_SECONDS
        # An account's API is missing for a moment while the server loads the account, or reloads its config.
        if isinstance(failure, NoResponders) and self.connection.greeting.get("jetstream"):
            return min(self.connection.endpoint.timeout, _ELECTION_SECONDS)
        return 0

    async def streams(
        self, names: Iterable[str] | None = None, needed: Collection[str] | None = None
    ) -> dict[str, JSON]:
        """Return the infos of all streams, or of those among `names` that exist.

        With `needed`, a stream that has no leader and is not named there is left out of all streams.
        """
        wanted = None if names is None else set(names)
        if wanted is not None and len(wanted) <= _BY_NAME_UP_TO:
            infos = await together(self.call(f"STREAM.INFO.{name}", absent=[STREAM_NOT_FOUND]) for name in wanted)
        else:
            infos = await self._listed("STREAM.{}", "streams", needed=needed if wanted is None else wanted)
        found = {info["config"]["name"]: info for info in infos if info}
        return found if wanted is None else {name: info for name, info in found.items() if name in wanted}

    async def streams_on(self, subject: str) -> dict[str, JSON]:
        """The infos of the streams whose subjects overlap this one."""
        return {
            info["config"]["name"]: info for info in await self._listed("STREAM.{}", "streams", {"subject": subject})
        }

    async def consumers(self, stream: str, needed: Collection[str] | None = None) -> dict[str, JSON]:
        infos = await self._listed(f"CONSUMER.{{}}.{stream}", "consumers", needed=needed)
        return {info["name"]: info for info in infos}

    async def _listed(
        self, pattern: str, key: str, query: JSON | None = None, needed: Collection[str] | None = None
    ) -> list[JSON]:
        """Return the infos of all streams or consumers. `pattern` is the API subject, with `{}` in place of the verb.

        A page of infos can exceed max_payload, and a leaf connection is closed for that. So a remote JetStream is asked
        for the names first, and then for each info.
        """

        def api(verb: str) -> str:
            return pattern.replace("{}", verb, 1)

        if self.is_remote:
            try:
                listed = await self.paged(api("NAMES"), key, query)
                gone = (STREAM_NOT_FOUND, CONSUMER_NOT_FOUND)
                infos = await together(self.call(f"{api('INFO')}.{name}", absent=gone) for name in listed)
                return [info for info in infos if info]
            except Failure as failure:
                # A login or an import may allow only the list.
                if not isinstance(failure, (NoResponders, NoAnswer)) and failure.fields.get("cause") != "permission":
                    raise
        pages = await self._pages(api("LIST"), key, query, needed)
        # In a list, the meta leader stands in for what lies on an offline node.
        missing = {name for page in pages for name in page.get("missing") or ()}
        infos = [info for page in pages for info in page.get(key) or () if _name_in(info) not in missing]
        return [info for info in infos if not self._is_about_lost(f"{api('INFO')}.{_name_in(info)}")]

    async def paged(self, api: str, key: str, query: JSON | None = None) -> list[JSON]:
        return [item for page in await self._pages(api, key, query) for item in page.get(key) or ()]

    async def _pages(self, api: str, key: str, query: JSON | None, needed: Collection[str] | None = None) -> list[JSON]:
        first = await self.call(api, query, needed=needed)
        # A page that lacks some of its entries still takes up a whole page of the list.
        offsets = range(first["limit"], first["total"], first["limit"]) if first["total"] else ()
        later = await together(self.call(api, {**(query or {}), "offset": offset}, needed=needed) for offset in offsets)
        return [first, *later]


def _name_in(info: JSON) -> str:
    """The name of a consumer or a stream."""
    return str(info.get("name") or info["config"]["name"])


def _without_leader(api: str, answer: JSON) -> list[str]:
    """Name the streams or consumers that an answer shows to have no leader. A consumer is named `stream.consumer`.

    A list leaves those out, and an info may come from a stale follower. No plan can be made from either.
    """
    if ".INFO." in api:
        cluster = answer.get("cluster") or {}
        if len(cluster.get("replicas", ())) and not cluster.get("leader"):
            return [api.partition(".INFO.")[2]]
    parent = api.removeprefix("CONSUMER.LIST.") + "." if api.startswith("CONSUMER.LIST.") else ""
    return [parent + name for name in answer.get("missing") or ()]
