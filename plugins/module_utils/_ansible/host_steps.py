"""The engine behind the two modules that act on a host's server."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule

from .._core import wire
from .._core.servers.orders import CLASSES
from .._host.rollout import Rollout
from .._host.server import Server
from .results import finish


def serve(kind: type[Server], **more: object) -> None:
    options = {"step": {"type": "str", "required": True}, "order": {"type": "str", "no_log": True}, **more}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    step, order = module.params["step"], module.params["order"]
    finish(module, lambda: {"answer": wire.dumps(_answer(step, kind(wire.loads(order, CLASSES))))})


def _answer(step: str, server: Server) -> object:
    rollout = Rollout(server)
    steps = {"inspect": server.inspect, "stage": server.stage, "settle": rollout.settle, "roll_back": rollout.roll_back}
    return steps[step]() if step in steps else rollout.apply(restart=step != "apply", hold=step == "restart_and_hold")
