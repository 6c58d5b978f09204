"""Ask for what stream infos do not say: which JetStream answers, and how many messages a change would cost."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from .._core.base import units
from .._core.jetstream import losses, sources
from .._core.jetstream.snapshot import AccountQuery, AccountSnapshot
from .._core.nats import quotas
from .._core.nats.schema import JSON
from .._core.nats.versions import API_LEVELS, OLDEST_SUPPORTED, Version
from .._core.topology.objects import filters_of
from .connection import together
from .jetstream_api import JetStream

_CLUSTER_REQUIRED = 10010
# The most subjects that are counted. That many fit into an answer that crosses a leaf, and do not slow a run down.
_FEW_SUBJECTS = 2000


async def addressed(api: JetStream, live: AccountSnapshot, query: AccountQuery) -> AccountSnapshot:
    """Return the snapshot with the version, clustering and domain of the JetStream that answers the requests.

    The connection's greeting describes only the nearest server, which may not run that JetStream.
    """
    if api.is_remote:
        account = await api.hint("INFO")
        live = replace(live, version=_version(account, live) or live.version, domain=account.get("domain", live.domain))
    greeting = api.connection.greeting
    if api.is_remote or (greeting.get("cluster") and not live.clustered):
        clustered = any(info["config"]["num_replicas"] > 1 for info in live.streams.values())
        if not clustered and any(wanted.get("num_replicas", 1) > 1 for wanted in query.wanted.values()):
            # Only a cluster looks for this stream; a single server says that the request needs a cluster. If nothing
            # answers, a cluster is assumed, and the server gets the last word when the change is sent.
            answer = await api.hint("STREAM.LEADER.STEPDOWN._LEAFWRIGHT_NO_SUCH_STREAM")
            clustered = answer.get("error", {}).get("err_code") != _CLUSTER_REQUIRED
        live = replace(live, clustered=clustered)
    return live


def _version(account: JSON, live: AccountSnapshot) -> Version | None:
    """Work out the version of a remote JetStream, or return None if nothing shows it.

    From 2.11, a server puts its version into each config that it shows. Otherwise its API level gives a lower bound.
    """
    stamps = {(info["config"].get("metadata") or {}).get("_nats.ver") for info in live.streams.values()}
    level = account["api"].get("level", 0) if "api" in account else None
    if level != 0 and stamps - {None}:
        return min(Version.parse(stamp) for stamp in stamps if stamp)
    if level is None:
        return OLDEST_SUPPORTED if stamps else None
    return API_LEVELS[min(int(level), len(API_LEVELS) - 1)]


async def with_origins(api: JetStream, live: AccountSnapshot, query: AccountQuery) -> AccountSnapshot:
    """Add the origins that the wanted streams have in the same account, as far as the login may see them.

    The server judges a copy's config by those origins.
    """
    configs = [*query.wanted.values(), *(live.streams[name]["config"] for name in query.wanted if name in live.streams)]
    local = {source["name"] for config in configs for source in sources.of(config) if not sources.api_prefix(source)}
    answers = await together(api.hint(f"STREAM.INFO.{name}") for name in local.difference(live.streams, query.wanted))
    origins = {info["config"]["name"]: info for info in answers if "config" in info}
    return replace(live, streams={**origins, **live.streams})


async def with_quotas(api: JetStream, live: AccountSnapshot, query: AccountQuery) -> AccountSnapshot:
    """Add the account's limits, if a stream is going to claim a different share of them.

    The limits apply to all of the account's streams together, so the other streams are then read too.
    """
    if not any(_changes(live, name, wanted, quotas.CLAIMS) for name, wanted in query.wanted.items()):
        return live
    account = await api.hint("INFO")
    if account.get("streams", 0) > len(live.streams) and quotas.is_limited(account):
        if not await api.hint("STREAM.LIST", {"offset": account["streams"]}):
            return live
        live = replace(live, streams={**await api.streams(), **live.streams})
    return replace(live, account=account)


def with_new_consumer_limits(live: AccountSnapshot, query: AccountQuery) -> list[str]:
    """List the streams whose consumers have to fit new limits."""
    limited = (name for name, wanted in query.wanted.items() if wanted.get("consumer_limits") and name in live.streams)
    return [name for name in limited if _changes(live, name, query.wanted[name], ("consumer_limits",))]


def _changes(live: AccountSnapshot, name: str, wanted: JSON, keys: tuple[str, ...]) -> bool:
    """Whether a stream is new, or is going to get another value for one of these keys."""
    info = live.streams.get(name)
    return not info or any(key in wanted and wanted[key] != info["config"].get(key) for key in keys)


async def with_counts(api: JetStream, live: AccountSnapshot, query: AccountQuery) -> AccountSnapshot:
    """Add the counts that show how many messages a change would cost.

    Those are the messages beyond a lower `max_msgs_per_subject`, the messages older than a new `max_age`, and the
    messages on each subject of a stream whose consumers' filters decide what it keeps.
    """
    lowered = []
    aged = []
    for name, wanted in query.wanted.items():
        if info := live.streams.get(name):
            is_countable = not api.is_remote or info["state"].get("num_subjects", 0) <= _FEW_SUBJECTS
            if is_countable and losses.lowers_history(info, query.per_subject.get(name, 0)):
                lowered.append(name)
            # The age is found by fetching messages, and one that is fetched through a leaf or an import can exceed
            # max_payload.
            is_new_age = not api.is_remote and _changes(live, name, wanted, ("max_age",))
            if is_new_age and losses.is_aged(info, wanted["max_age"], live.now):
                aged.append(name)
    held = [name for name, consumers in live.consumers.items() if _filters_matter(live.streams[name], consumers)]
    surplus = await together(_surplus(api, name, query.per_subject[name]) for name in lowered)
    expiring = await together(
        _count_older(api, live.streams[name], live.now - query.wanted[name]["max_age"]) for name in aged
    )
    counts = await together(api.hint(f"STREAM.INFO.{name}", {"subjects_filter": ">"}) for name in held)
    return replace(
        live,
        surplus=dict(zip(lowered, surplus)),
        expiring=dict(zip(aged, expiring)),
        subject_counts={
            name: answer["state"].get("subjects") or {} for name, answer in zip(held, counts) if "state" in answer
        },
    )


def _filters_matter(info: JSON, consumers: Mapping[str, JSON]) -> bool:
    """Whether a new filter could cost messages, and their subjects are few enough to be counted on each run."""
    retention = info["config"]["retention"]
    state = info["state"]
    if retention == "limits" or not state["messages"] or state.get("num_subjects", 0) > _FEW_SUBJECTS:
        return False
    return retention == "interest" or any(filters_of(consumer["config"]) != [">"] for consumer in consumers.values())


async def _surplus(api: JetStream, stream: str, most: int) -> int:
    return sum([max(count - most, 0) async for count in _subject_counts(api, stream)])


async def _subject_counts(api: JetStream, stream: str) -> AsyncIterator[int]:
    offset = 0
    while True:
        page = await api.call(f"STREAM.INFO.{stream}", {"subjects_filter": ">", "offset": offset})
        counts = page["state"].get("subjects") or {}
        for count in counts.values():
            yield count
        offset += len(counts)
        if not counts or offset >= page.get("total", 0):
            return


async def _count_older(api: JetStream, info: JSON, moment: int) -> int:
    """Count a stream's sequences from before this time, by bisection. The count is 0 if messages cannot be read."""
    first = low = info["state"]["first_seq"]
    high = info["state"]["last_seq"] + 1
    while low < high:
        middle = (low + high) // 2
        answer = await api.hint(f"STREAM.MSG.GET.{info['config']['name']}", {"seq": middle, "next_by_subj": ">"})
        if not answer:
            return 0
        if "message" in answer and units.epoch_nanoseconds(answer["message"]["time"]) < moment:
            low = answer["message"]["seq"] + 1
        else:
            high = middle
    return int(low - first)
