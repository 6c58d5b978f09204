"""What an app's entries come to, and the mistakes in them."""

import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants import app_warnings
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.app_permissions import permission_block
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.rehearsal.stand_ins import stand_in
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.diagram import Diagram
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.apps import SHOP, allowed, shop

INFO = "$SYS.REQ.USER.INFO"


def test_a_consumer_in_another_account_gives_its_subjects_under_the_imports_prefix():
    topology = shop({"billing": {"in": "hub/B", "consumes": "hub/A/ALL/billing"}})
    assert permission_block(topology.app("billing")) == {
        "publish": {
            "allow": [
                "$JS.ACK.*.*.ALL.billing.>",
                "$JS.ACK.ALL.billing.>",
                INFO,
                "ACC.A.API.CONSUMER.INFO.ALL.billing",
                "ACC.A.API.CONSUMER.MSG.NEXT.ALL.billing",
            ]
        },
        "subscribe": {"allow": ["_INBOX_hub.B.billing.>"]},
    }


def test_an_entry_implies_the_same_imports_as_readers_would():
    app = {"billing": {"in": "hub/B", "consumes": "hub/A/ALL/billing"}}
    declared = {"hub/A/ALL/billing": {"readers": ["hub/B"], "readers_may_inspect": True}}
    implied, explicit, both = shop(app), shop({}, consumers=declared), shop(app, consumers=declared)
    imports = [set(Rendering(one).blocks.imports[Place("hub", "B")]) for one in (implied, explicit, both)]
    assert imports[0] == imports[1] == imports[2]
    assert implied.implied
    assert not both.implied


def test_a_member_of_a_fleet_uses_its_own_stream_and_an_app_at_the_hub_that_of_every_member():
    topology = shop(
        {
            "till": {"in": "stores/SHOP", "publishes": "stores/SHOP/OUT", "allow": {"publish": "log.{site}"}},
            "office": {"in": "hub/A", "publishes": "stores/SHOP/OUT"},
        }
    )
    assert allowed(topology, "till", "s2") == [INFO, "log.s2", "out.s2"]
    assert not topology.app("till", "s2").wirings
    assert allowed(topology, "office") == [INFO, "out.s1", "out.s2"]
    with pytest.raises(Failure, match=r"logs in at s1, s2. Name one"):
        topology.app("till")


@pytest.mark.parametrize(
    ("name", "only", "inside"),
    [("hub/A/prices", "eu.>", "$KV.prices.eu.>"), ("hub/A/ALL", "orders.eu.>", "orders.eu.>")],
)
def test_only_leaves_out_every_subject_that_would_open_the_whole_stream(name, only, inside):
    subjects = allowed(shop({"a": {"in": "hub/A", "reads": {"name": name, "only": only}}}), "a")
    reading = [one for one in subjects if ".CREATE." in one or ".GET." in one]
    assert len(reading) == 2
    assert all(one.endswith(f".{inside}") for one in reading)


def test_only_narrows_the_user_and_not_the_import_which_would_overlap_another():
    apps = {
        name: {"in": "hub/B", "publishes": {"name": "hub/A/ALL", "only": only}}
        for name, only in (("one", "orders.*.new"), ("two", "orders.eu.*"))
    }
    topology = shop(apps)
    assert allowed(topology, "one") == [INFO, "orders.*.new"]
    subjects = [entry.subject for entry in Rendering(topology).blocks.imports[Place("hub", "B")]]
    assert [one for one in subjects if one.startswith("orders")] == ["orders.>"]


def test_fewer_clients_need_fewer_subjects_and_the_order_of_entries_does_not_matter():
    entries = ["hub/A/prices", "hub/A/ALL"]
    every, turned, go = (
        allowed(shop({"a": {"in": "hub/A", "reads": reads, **more}}), "a")
        for reads, more in ((entries, {}), (entries[::-1], {}), (entries, {"clients": "Go"}))
    )
    assert every == turned
    assert set(go) < set(every)
    assert "$JS.API.INFO" not in go


@pytest.mark.parametrize(("answers", "responses"), [("one", True), ("many", {"max": -1})])
def test_a_service_of_apps_needs_no_callers_and_its_server_may_answer(answers, responses):
    service = {"subjects": ["stock.{site}"], "at": "hub/A", "answers": answers}
    apps = {"s": {"in": "hub/A", "serves": "stock"}, "c": {"in": "stores/SHOP", "calls": "stock"}}
    topology = shop(apps, services={"stock": service})
    assert permission_block(topology.app("s"))["allow_responses"] == responses
    assert allowed(topology, "s", direction="subscribe") == ["_INBOX_hub.A.s.>", "stock.*"]
    assert allowed(topology, "c", "s1") == [INFO, "stock.s1"]
    assert not topology.warnings
    with pytest.raises(Failure, match=r"services.stock.callers: name at least one"):
        shop({}, services={"stock": service})


@pytest.mark.parametrize("primary", ["origin", "copy"])
def test_at_a_standbys_ends_nothing_crosses_and_a_third_account_publishes_only_to_the_primary(primary):
    topology = shop(
        {name: {"in": place, "publishes": "hub/A/ALL"} for name, place in (("near", "hub/A"), ("far", "s1/SHOP"))},
        sites={"dr": {"hosts": "dr", "accounts": ["A"], "leaf_of": {"site": "hub", "accounts": ["A"]}}},
        streams={"dr/A/SPARE": {}},
        links={"spare": {"from": "hub/A/ALL", "to": "dr/A/SPARE", "mode": "standby", "primary": primary}},
    )
    ends = [topology.app("near", site) for site in ("hub", "dr")]
    assert [(one.inbox_prefix, one.wirings) for one in ends] == [("_INBOX_hub.A.near", ())] * 2
    assert allowed(topology, "near", "dr") == [INFO, "orders.>"]
    wanted = "hub/A/ALL" if primary == "origin" else "dr/A/SPARE"
    assert [str(wiring.origin) for wiring in topology.app("far", "s1").wirings] == [wanted]


@pytest.mark.parametrize("primary", ["origin", "copy"])
def test_a_publish_that_would_pass_through_a_standby_below_its_primary_is_refused(primary):
    with pytest.raises(Failure, match="would pass through dr/A"):
        shop(
            {"till": {"in": "dr/B", "publishes": "hub/A/ALL"}},
            sites={"dr": {"hosts": "dr", "accounts": ["A", "B"], "leaf_of": {"site": "hub", "accounts": ["A"]}}},
            streams={"dr/A/ALL": {}},
            links={"spare": {"from": "hub/A/ALL", "to": "dr/A/ALL", "mode": "standby", "primary": primary}},
        )


def test_accounts_that_read_from_each_other_load_without_the_account_info():
    apps = {"a": {"in": "hub/A", "reads": "hub/B/NEWS"}, "b": {"in": "hub/B", "reads": "hub/A/ALL"}}
    topology = shop(apps, streams={"hub/B/NEWS": {}})
    assert "account_info" not in {wiring.kind for wiring in topology.applications}
    assert "Set checkAPI: false" in topology.warnings[0]


@pytest.mark.parametrize(
    ("app", "message"),
    [
        ({"in": "hub/C"}, "apps.a.in: site hub has no account 'C'"),
        ({"consumes": "hub/A/ALL/biling"}, r"apps.a.consumes\[0\]: .* no declared consumer 'biling'. Did you mean"),
        ({"consumes": "hub/A/ALL"}, "not of the form site/ACCOUNT/STREAM/NAME"),
        ({"consumes": {"name": "hub/A/ALL/billing", "only": "x"}}, "only: unknown key. Give the consumer a filter"),
        ({"reads": "hub/A/price"}, r"apps.a.reads\[0\]: .* Did you mean 'hub/A/prices'"),
        ({"in": "stores/SHOP", "writes": "stores/SHOP/prices"}, r"^apps.a.writes\[0\]: .* origin hub/A/prices here"),
        ({"writes": "hub/A/ALL"}, "Move it to publishes"),
        ({"publishes": "hub/A/prices"}, "Move it to writes"),
        ({"publishes": {"name": "hub/A/ALL", "only": "order.x"}}, "only: hub/A/ALL does not take order.x"),
        ({"reads": {"name": "hub/A/ALL", "only": []}}, "only: name at least one"),
        ({"reads": {"name": "hub/A/files", "only": "x"}}, "no permission can select objects"),
        ({"reads": {"name": "hub/A/prices", "only": "$KV.prices.eu.>"}}, r"this takes keys. Write eu.>"),
        ({"reads": "hub/A/JOBS"}, "is a workqueue, which allows no ordered read"),
        ({"calls": "loyalti"}, "no service 'loyalti'. Did you mean 'loyalty'"),
        ({"in": "hub/B", "serves": "loyalty"}, "only an app in that account can serve it"),
        ({"in": "hub/B", "calls": "loyalty", "inbox_prefix": "_INBOX"}, "only a derived inbox prefix crosses"),
        ({"clients": []}, "apps.a.clients: name at least one"),
        ({"password": "hush"}, "belongs in nats_credentials.apps"),
    ],
)
def test_a_mistake_is_refused_with_its_key_and_the_fix(app, message):
    with pytest.raises(Failure, match=message):
        shop({"a": {"in": "hub/A", **app}}, streams={"hub/A/JOBS": {"retention": "workqueue"}})


def test_a_publish_that_two_streams_or_two_imports_would_store_is_refused():
    app = {"a": {"in": "hub/B", "publishes": "hub/A/ALL"}}
    with pytest.raises(Failure, match=r"hub/B/OWN takes orders.> too"):
        shop(app, streams={"hub/B/OWN": {"subjects": ["orders.eu"]}})
    accounts = {
        "A": {"exports": [{"service": "orders.eu"}]},
        "B": {"imports": [{"service": {"account": "A", "subject": "orders.eu"}}]},
    }
    with pytest.raises(Failure, match=r"imports orders.eu itself"):
        shop(app, sites={"hub": {"hosts": "hub", "accounts": accounts}})


def test_validate_warns_of_what_reads_opens_and_of_what_a_client_cannot_do():
    worker = {"in": "hub/A", "consumes": "hub/A/ALL/billing"}
    narrow = {"in": "hub/A", "reads": {"name": "hub/A/prices", "only": "eu.>"}}
    quiet = {"worker": {**worker, "reads": "hub/A/ALL"}, "narrow": {**narrow, "clients": ["js", "go"]}}
    assert app_warnings.warnings(shop(quiet)) == ()
    curious = {"in": "hub/A", "reads": "hub/A/ALL", "allow": {"subscribe": ">"}}
    opened, unwatchable, overheard = app_warnings.warnings(shop({"worker": worker, "curious": curious, "n": narrow}))
    assert "change and pull from the durables of app worker" in opened
    assert unwatchable.startswith("apps.n.reads[0]: with only, nats-py")
    assert "hears the answers to n, worker" in overheard


def test_a_rehearsal_gives_an_app_a_login_in_place_of_its_hand_written_user():
    apps = {"a": {"in": "hub/A", "existing_user": "worker"}}
    assert stand_in({**SHOP, "apps": apps}, shop(apps))["apps"] == {"a": {"in": "hub/A"}}


def test_the_diagram_draws_a_fleets_app_once_with_what_it_does():
    text = Diagram(shop({"till": {"in": "stores/SHOP", "publishes": "hub/A/ALL", "calls": "loyalty"}})).mermaid()
    assert [text.count(words) for words in ('"app till"', '"service loyalty"', '|"publishes"|', '|"calls"|')] == [1] * 4
