"""What a service's `answers` and `discoverable` grant."""

import shlex

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets.nsc import NscCommands
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.topologies import hub_and_leaves

BY_NAME = ["$SRV.PING.tax", "$SRV.INFO.tax", "$SRV.STATS.tax"]
BY_ID = [f"{subject}.*" for subject in BY_NAME]


def rendered(name="tax", hub=None, **service):
    sites = hub_and_leaves(["one"])
    sites["hub"].update(hub or {})
    declared = {"subjects": "tax.rate", "at": "hub/B", "callers": "one/L", **service}
    return Rendering(compile_topology({"sites": sites, "services": {name: declared}}))


def exports(rendering):
    return {export.subject: export.many_replies for export in rendering.blocks.exports[Place("hub", "B")]}


@pytest.mark.parametrize(("service", "many"), [({}, False), ({"answers": "one"}, False), ({"answers": "many"}, True)])
def test_only_a_service_with_many_answers_exports_a_stream_of_replies(service, many):
    assert exports(rendered(**service)) == {"tax.rate": many}


def test_discovery_is_granted_by_name_and_leaves_the_service_itself_at_one_answer():
    rendering = rendered(discoverable=True)
    assert exports(rendering) == {"tax.rate": False, **dict.fromkeys(BY_NAME, True), **dict.fromkeys(BY_ID, False)}
    allowed = {
        direction: [entry.value for entry in rendering.blocks.allowed(Place("one", "L"), direction)]
        for direction in ("publish", "subscribe")
    }
    assert allowed == {"publish": ["tax.rate", *BY_NAME, *BY_ID], "subscribe": ["_INBOX_one.L.>"]}


def test_the_nsc_script_sets_the_response_type():
    rendering = rendered(hub={"auth": "operator"}, answers="many", discoverable=True)
    script = NscCommands(rendering, Logins(rendering.topology, None, None, {"hub"}), ()).render(rendering.site("hub"))[
        "hub/grants.sh"
    ]
    streamed = [line for line in script.splitlines() if "--response-type=Stream" in line]
    assert [shlex.split(line)[3] for line in streamed] == ["tax.rate", *BY_NAME]


def test_a_name_that_micro_cannot_take_is_refused_only_for_discovery():
    assert exports(rendered("tax.eu")) == {"tax.rate": False}
    with pytest.raises(Failure, match=r"services\.tax\.eu\.discoverable: micro allows no dot"):
        rendered("tax.eu", discoverable=True)


def test_an_own_wide_import_with_one_reply_is_refused_for_discovery():
    accounts = {
        "A": {"imports": [{"service": {"account": "B", "subject": "$SRV.>"}}]},
        "B": {"exports": [{"service": "$SRV.>", "accounts": ["A"]}]},
    }
    with pytest.raises(Failure, match=r"callers of tax reach \$SRV\.PING\.tax .* Add response: stream"):
        rendered(hub={"accounts": accounts}, discoverable=True)


def test_one_subject_from_two_accounts_is_refused_on_2_10():
    services = {
        name: {"subjects": "quote.get", "at": f"hub/{name}", "callers": "hub/C", "answers": "many"} for name in "AB"
    }
    hub = {"hosts": "hub", "accounts": ["A", "B", "C"], "version": "2.10.26"}
    with pytest.raises(Failure, match=r"callers of B: hub/C imports quote\.get from both A and B, which needs 2\.11"):
        Rendering(compile_topology({"sites": {"hub": hub}, "services": services}))


def sharing(first, second, subject="quote.get", **more):
    services = {
        "first": {"subjects": subject, "at": first[0], "callers": list(first[1:]), **more},
        "second": {"subjects": "quote.get", "at": second[0], "callers": list(second[1:])},
    }
    sites = hub_and_leaves()
    sites["hub"]["accounts"] = ["A", "B", "C"]
    return compile_topology({"sites": sites, "services": services})


@pytest.mark.parametrize("subject", ["quote.get", "quote.>"])
def test_a_call_that_would_arrive_twice_is_refused_for_many_answers_and_warned_of_for_one(subject):
    ends = ("one/L", "hub/C"), ("hub/B", "hub/C", "two/L")
    said = "share quote.get, and their grants take a call from hub/C to hub/B along two paths"
    assert [said in warning for warning in sharing(*ends, subject).warnings] == [True]
    with pytest.raises(Failure, match=said):
        sharing(*ends, subject, answers="many")


@pytest.mark.parametrize(
    "ends",
    [
        (("hub/A", "hub/C"), ("hub/B", "hub/C")),
        (("hub/A", "one/L", "two/L"), ("one/L", "hub/A", "two/L")),
        (("one/L", "two/L"), ("two/L", "one/L")),
    ],
)
def test_services_may_share_a_subject_while_each_call_has_one_path(ends):
    assert sharing(*ends, answers="many").warnings == ()
