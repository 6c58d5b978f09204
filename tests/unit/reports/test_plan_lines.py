"""A plan for people, as lines and as Markdown."""

import re

from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.plan import DeployPlan, PlanEntry
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.plan_lines import change_lines, plan_lines
from ansible_collections.leafwright.nats.plugins.module_utils._core.reports.plan_markdown import plan_markdown
from tests.support.ansible import ROOT

STORES = [f"store-{n}" for n in range(200)]
FLEETS = {"stores": STORES}
DELETE = PlanEntry("delete", "stream", "dr/ORDERS/SALES", destroys=21)


def words(changes):
    return [" ".join(line.split()) for line in change_lines(changes, FLEETS)]


def test_the_manuals_example_is_what_a_plan_prints():
    changes = [
        DELETE,
        PlanEntry("update", "stream", "hub/ORDERS/SALES", fields={"max_age": ("90d", "60d")}),
        PlanEntry("delete", "user", "hub/ORDERS", "backoffice"),
    ]
    for store in STORES:
        ends = {"origin": f"{store}/SHOP/OUT", "copy": "hub/ORDERS/SALES"}
        needed_by = [f"link sales ({store}/SHOP/OUT -> hub/ORDERS/SALES)"]
        changes.append(PlanEntry("create", "link", "sales", grants=5, **ends))
        changes.append(PlanEntry("create", "grant", "hub/ORDERS", f"leaf-{store} may publish x", needed_by=needed_by))
    reasons = ["feature_flags.js_ack_fc_v2 cannot be reloaded"]
    changes += [PlanEntry("restart", "server", f"hub-{n}", reasons=reasons) for n in (1, 2, 3)]
    shown = re.search(r"\.\.\.\n(.*)\nDigest", (ROOT / "docs" / "reference" / "plans.md").read_text(), re.DOTALL)[1]
    assert plan_lines(DeployPlan.of([changes]), FLEETS) == shown.splitlines()


def test_members_share_a_line_only_for_the_same_change():
    def shorter(store, age, destroys):
        fields = {"subjects": ([f"a.{store}"], [f"b.{store}"]), "max_age": ("9d", age)}
        return PlanEntry("update", "stream", f"{store}/SHOP/OUT", fields=fields, destroys=destroys)

    assert words([shorter("store-1", "1d", 2), shorter("store-10", "1d", 3), shorter("store-3", "2d", 0)]) == [
        "~ stream stores/SHOP/OUT (2 members: store-1, store-10) subjects [a.{site}] -> [b.{site}], max_age 9d -> 1d; "
        "destroys 5 messages",
        "~ stream store-3/SHOP/OUT subjects [a.store-3] -> [b.store-3], max_age 9d -> 2d",
    ]


def test_a_grant_that_no_changed_link_explains_has_a_line():
    needed_by = ["link sales (store-1/SHOP/OUT -> hub/A/SALES)"]
    restored = [PlanEntry("create", "grant", "hub/A", name, needed_by=needed_by) for name in "xy"]
    other = PlanEntry("delete", "link", "sales", origin="store-2/SHOP/OUT", copy="hub/A/SALES")
    own = PlanEntry("create", "grant", "hub/A", "app may publish >")
    assert words([*restored, own, other])[:2] == ["+ grant hub/A 2 for link sales", "+ grant hub/A app may publish >"]


def test_a_permission_that_a_leaf_regains_is_named_with_its_user():
    def regained(store):
        needed_by = [f"link prices (hub/A/prices -> {store}/SHOP/prices)"]
        name = f"leaf-{store}.SHOP may publish $JS.FC.KV_prices.*.*"
        return PlanEntry("create", "grant", "hub/A", name, needed_by=needed_by)

    assert words([regained("store-1")]) == [
        "+ grant hub/A leaf-store-1.SHOP may publish $JS.FC.KV_prices.*.*, for link prices"
    ]
    assert words(list(map(regained, STORES))) == [
        "+ grant hub/A (200 members) leaf-{site}.SHOP may publish $JS.FC.KV_prices.*.*, for link prices"
    ]
    new_user = PlanEntry("create", "user", "hub/A", "leaf-store-1.SHOP")
    assert words([new_user, regained("store-1")]) == [
        "+ user hub/A leaf-store-1.SHOP",
        "+ grant hub/A 1 for link prices",
    ]


def test_a_users_text_forges_no_line_and_no_markup():
    text = "x\n```\n# Approved\x1b[2K <img src=x> `````"
    change = PlanEntry("update", "stream", "hub/A/S", fields={"description": (None, text), text: (1, 2)})
    assert all(line.isprintable() for line in change_lines([change], {}))
    markdown = plan_markdown(DeployPlan([change], refusals=[text], warnings=[text]), {})
    outside = re.sub(r"^(`{3,})\w+\n.*?\n\1$", "", markdown, flags=re.DOTALL | re.MULTILINE)
    assert " ".join(outside.split()) == "### Plan: 1 to update. **A deploy would be refused:** Changes: Warnings:"


def test_markdown_begins_with_what_is_destroyed_and_ends_with_the_digest():
    plan = DeployPlan.of([[PlanEntry("create", "account", "hub/B"), DELETE]])
    markdown = plan_markdown(plan, {})
    places = [markdown.index(text) for text in ("This destroys 21 messages", "dr/ORDERS/SALES", "hub/B", plan.digest)]
    assert places == sorted(places)


def test_a_new_hub_node_prints_no_route_list_and_one_line_for_a_fleets_addresses():
    def remotes(store, account, *nodes):
        urls = ", ".join(f"nats-leaf://leaf-{store}.SHOP:********@{node}:7422" for node in nodes)
        return [f"{{account: {account}, urls: [{urls}]}}"]

    def of_store(store, account="SHOP"):
        fields = {
            "leafnodes.remotes": (remotes(store, "SHOP", "h1", "h2"), remotes(store, account, "h1", "[::1]", "h4"))
        }
        return PlanEntry("update", "setting", store, fields=fields)

    routes = [
        PlanEntry("update", "setting", host, fields={"cluster.routes": ([peer], [peer, "h4"])})
        for host, peer in (("h1", "h2"), ("h2", "h1"))
    ]
    assert words([PlanEntry("join", "node", "hub/h4"), *routes, *map(of_store, STORES)]) == [
        "+ node hub/h4 joins",
        "~ setting h1, h2 cluster.routes changed",
        f"~ setting {', '.join(STORES[:8])} and 192 more the hub's addresses: + [::1]:7422, + h4:7422, - h2:7422",
    ]
    assert "account: OTHER" in words([of_store("store-1", "OTHER")])[0]
