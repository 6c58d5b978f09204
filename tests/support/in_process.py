"""Drive the modules' planner in this process, which takes milliseconds where a task takes a second."""

from ansible_collections.leafwright.nats.plugins.module_utils._ansible.resources import declare
from ansible_collections.leafwright.nats.plugins.module_utils._client.dispatch import Dispatcher
from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure, Problems
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.endpoint import Endpoint
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import HERE, Consumer, Stream
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.one_account import plan_objects
from ansible_collections.leafwright.nats.plugins.module_utils._workflows.run_plan import carry_out


class Modules(Dispatcher):
    """Objects are given as the modules take them. One with a `stream` is a consumer, and `kind` names a bucket's."""

    def __init__(self, url, **endpoint):
        super().__init__({HERE: Endpoint((url,), **endpoint)})

    def plan(self, *objects):
        """What check mode does."""
        problems, declared = Problems(), []
        for given in map(dict, objects):
            kind = given.pop("kind", "consumer" if "stream" in given else "stream")
            declared += declare(kind, given, given["name"], problems)
        problems.raise_any()
        streams, consumers = ([one for one in declared if isinstance(one, kind)] for kind in (Stream, Consumer))
        return plan_objects(self, streams, consumers)

    def apply(self, *objects):
        plan = self.plan(*objects)
        carry_out(plan, self)
        return [change.action for change in plan.changes]

    def refusal(self, *objects):
        """Why check mode fails, or an empty text."""
        try:
            self.plan(*objects)
        except Failure as failure:
            return str(failure)
        return ""
