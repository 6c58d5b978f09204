"""The engine behind the resource modules, their _info twins and jetstream_apply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._client.dispatch import Dispatcher
from .._core.base.errors import Problems
from .._core.jetstream.describe import describe_bucket, describe_consumer
from .._core.jetstream.snapshot import AccountQuery
from .._core.nats import fields
from .._core.nats.schema import INVALID, JSON, NAME, Field, Integer, Record
from .._core.planning.plan import JetStreamPlan
from .._core.topology.objects import (
    BUCKET_PREFIX,
    HERE,
    Address,
    Consumer,
    Stream,
    declare_bucket,
    declare_consumer,
    declare_stream,
)
from .._core.verify.evidence import Thresholds
from .._workflows.leases import Leases
from .._workflows.one_account import plan_objects, warn_of_gaps
from .._workflows.run_plan import carry_out
from . import options
from .changes import summary
from .results import Result, finish

_NAME = Field("name", NAME, "Its name.", required=True)
_STREAM = Field("stream", NAME, "The stream that it reads.", required=True)
_COMMON = (fields.STATE, fields.ALLOW)
RESOURCES = {
    "stream": Record(_NAME, *_COMMON, *fields.STREAM_FIELDS, *fields.COPY_FIELDS),
    "consumer": Record(_STREAM, _NAME, *_COMMON, *fields.CONSUMER_FIELDS),
    "kv_bucket": Record(_NAME, *_COMMON, *fields.KV_FIELDS),
    "object_store": Record(_NAME, *_COMMON, *fields.OBJECT_STORE_FIELDS),
}
_RESET = Field("reset_to", Integer(0), "")
_BUCKET_KINDS = {"kv_bucket": "kv", "object_store": "object"}


def run(spec: JSON, work: Callable[[Any, Dispatcher], Result], **checks: Any) -> None:
    """Be a module that speaks to one account."""
    module = AnsibleModule(argument_spec={**options.CONNECTION, **spec}, supports_check_mode=True, **checks)
    for given in (module.params, *(module.params.get("origins") or module.params.get("copies") or ())):
        module.no_log_values.update(options.url_secrets(given["servers"]))

    def connected() -> Result:
        with Dispatcher({HERE: options.endpoint(module.params)}) as dispatcher:
            return work(module, dispatcher)

    finish(module, connected)


def manage(kind: str) -> None:
    record = RESOURCES[kind]
    extra = [_RESET] if kind == "consumer" else []
    spec = options.argument_spec([*record.fields.values(), *extra])
    for name in ("name", "stream"):
        spec.get(name, {}).update(required=True)

    def work(module: Any, dispatcher: Dispatcher) -> Result:
        problems = Problems()
        given = {key: module.params[key] for key in record.fields}
        declared = declare(kind, given, f"{kind} {given['name']}", problems)
        problems.raise_any()
        plan = converge(module, dispatcher, declared, reset_to=module.params.get("reset_to"))
        return {**summary(plan.changes), "config": _config_after(declared[0], plan, dispatcher, module)}

    run(spec, work)


def declare(kind: str, given: Any, path: str, problems: Problems) -> list[Stream | Consumer]:
    """The object, or nothing if it is mistaken."""
    settings = RESOURCES[kind].read(given, path, problems)
    if settings is INVALID:
        return []
    if kind == "consumer":
        return [declare_consumer(Address(*HERE, settings["stream"]), settings["name"], path, settings, problems)]
    address = Address(*HERE, settings["name"])
    if kind == "stream":
        return [declare_stream(address, path, settings)]
    return [declare_bucket(_BUCKET_KINDS[kind], address, path, settings, problems)]


def converge(
    module: Any,
    dispatcher: Dispatcher,
    declared: Sequence[Stream | Consumer],
    owner: str = "",
    prune: bool = False,
    reset_to: int | None = None,
) -> JetStreamPlan:
    streams = [one for one in declared if isinstance(one, Stream)]
    consumers = [one for one in declared if isinstance(one, Consumer)]
    plan_them = partial(plan_objects, dispatcher, streams, consumers, owner, prune, reset_to)
    plan = plan_them()
    with Leases(dispatcher, Thresholds.timeout) as leases:
        while not module.check_mode and leases.take(plan.replaced, "a recreate"):
            plan = plan_them()
        warn_of_gaps(plan, dispatcher)
        for warning in [*plan.warnings, *leases.warnings]:
            module.warn(warning)
        if not module.check_mode:
            carry_out(plan, dispatcher)
    return plan


def _config_after(declared: Stream | Consumer, plan: JetStreamPlan, dispatcher: Dispatcher, module: Any) -> JSON:
    if declared.absent:
        return {}
    if plan.changes and module.check_mode:
        return plan.changes[0].after
    if isinstance(declared, Stream):
        name = declared.address.name
        return dict(dispatcher.one(HERE, AccountQuery((name,))).streams[name]["config"])
    stream = declared.stream.name
    return dict(
        dispatcher.one(HERE, AccountQuery((stream,), consumers=(stream,))).consumers[stream][declared.name]["config"]
    )


def show(kind: str) -> None:
    """One object by its name, or all of them. A name that does not exist gives an empty list."""
    spec: JSON = {
        "name": {"type": "str"},
        **({"stream": {"type": "str", "required": True}} if kind == "consumer" else {}),
    }

    def work(module: Any, dispatcher: Dispatcher) -> Result:
        problems = Problems()
        given = {key: NAME.read(module.params[key], key, problems) for key in spec if module.params[key] is not None}
        problems.raise_any()
        name = given.get("name")
        if kind == "consumer":
            stream = given["stream"]
            infos = dispatcher.one(HERE, AccountQuery((stream,), consumers=(stream,))).consumers.get(stream, {})
            found = [describe_consumer(infos[one]) for one in sorted(infos) if name in (None, one)]
        else:
            prefix = BUCKET_PREFIX[_BUCKET_KINDS[kind]] if kind in _BUCKET_KINDS else ""
            infos = dispatcher.one(HERE, AccountQuery((prefix + name,) if name else None)).streams
            matching = [(one.removeprefix(prefix), infos[one]) for one in sorted(infos) if one.startswith(prefix)]
            found = [describe_bucket(one, info) if prefix else {"name": one, **info} for one, info in matching]
        return {f"{kind}s": found, "exists": bool(found)}

    run(spec, work)
