"""The engine behind the two modules that act on a host's server."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ansible.module_utils.basic import AnsibleModule

from .._core.base import codec
from .._core.conf.emit import Commented
from .._core.deploy.messages import CLASSES, HostRequest
from .._core.targets.splice.additions import Additions
from .._host import retiring
from .._host.lock import locked
from .._host.rollout import Rollout
from .._host.server import Server
from .results import finish

REQUEST_CLASSES = (*CLASSES, Additions, Commented)


def serve(kind: type[Server], **more: object) -> None:
    options = {"step": {"type": "str", "required": True}, "order": {"type": "str", "no_log": True}, **more}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    step, order = module.params["step"], module.params["order"]
    finish(module, lambda: {"answer": codec.dumps(answer(step, kind, codec.loads(order, REQUEST_CLASSES)))})


def answer(step: str, kind: type[Server], order: HostRequest) -> object:
    """Take one step, as the only run at this host."""
    with locked(order.host, writing=step not in ("inspect", "stage", "inspect_retired")):
        server = kind(order)
        rollout = Rollout(server)
        steps: dict[str, Callable[[], object]] = {
            "inspect": server.inspect,
            "stage": server.stage,
            "settle": rollout.settle,
            "roll_back": rollout.roll_back,
            "start_again": rollout.start_again,
            "inspect_retired": partial(retiring.inspect, server),
            "close": partial(retiring.close, server),
            "stop": partial(retiring.stop, server),
        }
        return steps[step]() if step in steps else rollout.apply(step != "apply", hold=step == "restart_and_hold")
