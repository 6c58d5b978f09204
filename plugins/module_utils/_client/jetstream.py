"""The JetStream API as raw JSON. The library's dataclasses would drop fields that they do not know."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass

from .._core import units
from .._core.errors import Failure, listing
from .._core.shapes import JSON
from .connection import Connection, NoAnswer, NoResponders, together

STREAM_NOT_FOUND, CONSUMER_NOT_FOUND, MESSAGE_NOT_FOUND = 10059, 10014, 10037
NOT_ENABLED = 10039
# What a cluster says while it elects a leader, or before its nodes have found each other.
_PASSING = (10005, 10008, 10009, 10118, 10119)
_ELECTION_SECONDS = 30
_BY_NAME_UP_TO = 8


class ApiError(Failure):
    def __init__(self, error: JSON) -> None:
        self.code = int(error.get("err_code", 0))
        advice = " Enable it for the account, or log in to another." if self.code == NOT_ENABLED else ""
        super().__init__(
            f"the server said: {error.get('description')} (error {self.code}).{advice}", err_code=self.code
        )


@dataclass(frozen=True)
class Stored:
    """What is needed of a stored message, without its payload."""

    sequence: int
    time: int
    headers: dict[str, str]
    digest: str


class JetStream:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    async def call(self, api: str, body: JSON | None = None, absent: Iterable[int] = ()) -> JSON:
        """The answer, or an empty map for an error in `absent`. Elections are waited out, within a bound."""
        prefix = self.connection.endpoint.api_prefix
        payload = b"" if body is None else json.dumps(body).encode()
        deadline = time.monotonic() + _ELECTION_SECONDS
        while True:
            failure: Failure
            try:
                timeout = min(self.connection.endpoint.timeout, 5) if self.connection.clustered else None
                answer: JSON = json.loads(await self.connection.request(f"{prefix}.{api}", payload, timeout))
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
                    if failure.code not in _PASSING:
                        raise failure
                elif leaderless := _leaderless(api, answer):
                    failure = Failure(f"the cluster has no leader for {listing(leaderless)}. Bring its nodes back.")
                else:
                    return answer
            if not self.connection.clustered or time.monotonic() > deadline:
                raise failure
            await asyncio.sleep(0.5)

    async def streams(self, names: Iterable[str] | None = None) -> dict[str, JSON]:
        """The infos of all streams, or of those among `names` that exist."""
        wanted = None if names is None else set(names)
        if wanted is not None and len(wanted) <= _BY_NAME_UP_TO:
            infos = await together(self.call(f"STREAM.INFO.{name}", absent=[STREAM_NOT_FOUND]) for name in wanted)
        else:
            infos = await self.paged("STREAM.LIST", "streams")
        found = {info["config"]["name"]: info for info in infos if info}
        return found if wanted is None else {name: info for name, info in found.items() if name in wanted}

    async def consumers(self, stream: str) -> dict[str, JSON]:
        return {info["name"]: info for info in await self.paged(f"CONSUMER.LIST.{stream}", "consumers")}

    async def paged(self, api: str, key: str, query: JSON | None = None) -> list[JSON]:
        first = await self.call(api, query)
        items = list(first.get(key) or ())
        offsets = range(len(items), first["total"], len(items)) if items else ()
        for page in await together(self.call(api, {**(query or {}), "offset": offset}) for offset in offsets):
            items += page.get(key) or ()
        return items

    async def message(self, stream: str, query: JSON) -> Stored | None:
        answer = await self.call(f"STREAM.MSG.GET.{stream}", query, absent=[MESSAGE_NOT_FOUND, STREAM_NOT_FOUND])
        if not answer:
            return None
        message = answer["message"]
        lines = base64.b64decode(message.get("hdrs", "")).decode(errors="replace").split("\r\n")[1:]
        headers = {name: value.strip(" ") for name, _colon, value in (line.partition(":") for line in lines) if name}
        digest = hashlib.sha256(message.get("data", "").encode()).hexdigest()[:16]
        return Stored(message["seq"], units.epoch_nanoseconds(message["time"]), headers, digest)


def _leaderless(api: str, answer: JSON) -> list[str]:
    """A list leaves out what has no leader, and an info may come from a stale follower. Neither can be planned on."""
    if (
        ".INFO." in api
        and len((cluster := answer.get("cluster") or {}).get("replicas", ()))
        and not cluster.get("leader")
    ):
        return [api.rpartition(".")[2]]
    return list(answer.get("missing") or ())
