"""What a release leaves on servers has to stay as it is. These are the values of format 1."""

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream import ownership
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.ownership import (
    Baseline,
    LinkMark,
    Resume,
)
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.planning.topology_planner import TopologyPlanner
from ansible_collections.leafwright.nats.plugins.module_utils._core.targets import record, stamps
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from tests.support.running import Running

TOPOLOGY = compile_topology(
    {
        "name": "shop",
        "sites": {
            "hub": {"hosts": "hub", "accounts": ["A", "B"]},
            "stores": {"each": "s1.example", "accounts": "L", "leaf_of": {"site": "hub", "accounts": {"L": "A"}}},
        },
        "streams": {"stores/L/OUT": {"retention": "workqueue"}, "hub/A/ALL": {}, "hub/B/COPY": {}},
        "links": {
            "across": {"from": "hub/A/ALL", "to": "hub/B/COPY"},
            "far": {"from": "stores/L/OUT", "to": "hub/B/COPY"},
        },
    }
)
DURABLE = "hub_B_COPY_Jt15aNpd"
RECORD = [
    "format 1",
    "member stores s1_example",
    "link across ephemeral hub/A/ALL hub/B/COPY ACC.A.API * DELIVER.hub.B.COPY.hub.A.ALL.> wide",
    f"link far durable s1_example/L/OUT hub/B/COPY ACC.s1_example.L.API {DURABLE} "
    "DELIVER.hub.B.COPY.s1_example.L.OUT wide",
]


def test_derived_names_and_the_record_in_a_config():
    wirings = [link.wiring for link in TOPOLOGY.links]
    assert list(record.lines_for(Rendering(TOPOLOGY), TOPOLOGY.sites["hub"], "")) == RECORD
    memory = record.GrantRecord()
    memory.read(stamps.record_in("".join(f"# leafwright: {line}\r\n" for line in [*RECORD, "later kinds are skipped"])))
    assert (list(memory.links.values()), memory.members) == (wirings, {"stores": {"s1_example"}})


def test_derived_logins_are_hkdf_sha256():
    logins = Logins(TOPOLOGY, "the secret", None, ())
    expected = {
        "account/hub/A": (logins.account(Place("hub", "A")), "leafwright-A"),
        "leaf/s1_example/L/0": (logins.leaf(Place("s1_example", "L")), "leaf-s1_example.L"),
        "route/hub": (logins.route(TOPOLOGY.sites["hub"]), "route"),
    }
    for purpose, (login, user) in expected.items():
        password = HKDF(hashes.SHA256(), 24, b"leafwright.nats/1", purpose.encode()).derive(b"the secret").hex()
        assert (login.user, login.password) == (user, password)


def test_ownership_metadata():
    live = {
        Place(site.name, account): AccountSnapshot(Version(2, 15))
        for site in TOPOLOGY.sites.values()
        for account in site.accounts
    }
    changes = TopologyPlanner(TOPOLOGY, live, set(TOPOLOGY.sites)).plan.changes
    owner = {"leafwright.topology": "shop"}
    assert {change.name: change.after["metadata"] for change in changes} == {
        "hub/A/ALL": owner,
        "hub/B/COPY": {
            **owner,
            "leafwright.link.hub/A/ALL": "Y2mW6eio across since=1 owner=shop",
            "leafwright.link.s1_example/L/OUT": "09FrK0gR far stores since=1 owner=shop",
        },
        "s1_example/L/OUT": {**owner, "leafwright.feeds": "hub"},
        f"s1_example/L/OUT/{DURABLE}": {
            **owner,
            "leafwright.copy": "hub/B/COPY",
            "leafwright.since": "1",
            "leafwright.filters": ">",
        },
    }


def test_a_durable_with_the_metadata_of_release_1_1_is_ours_and_needs_no_change():
    estate = Running(consumer="durable", filter_subjects="up.x")
    (durable,) = estate.origin.consumers.values()
    durable["config"]["metadata"] = {
        "leafwright.topology": compile_topology(estate.declared).name,
        "leafwright.copy": "hub/A/C-up",
        "leafwright.since": "1",
    }
    assert estate.deploy() == []
    estate.link.update(filter_subjects="up.*", on_change="continue")
    while estate.deploy():
        pass
    (durable,) = estate.origin.consumers.values()
    assert durable["config"]["metadata"]["leafwright.filters"] == "up.*"


def test_the_first_releases_link_marks_still_read():
    assert LinkMark.read("Y2mW6eio across") == LinkMark("Y2mW6eio", "across", "", Baseline(), "")
    assert LinkMark.read("09FrK0gR far stores") == LinkMark("09FrK0gR", "far", "stores", Baseline(), "")


def test_a_moved_links_marks():
    text = "09FrK0gR far stores since=31 patchy=1 after=120 position=30 lost=30 doubled=2 unproven=1 time=9 owner=shop"
    mark = LinkMark("09FrK0gR", "far", "stores", Baseline(31, 1, 120, 30, 30, 2, 1, 9), "shop")
    assert (str(mark), LinkMark.read(f"{text} later=words")) == (text, mark)
    info = {"config": {"metadata": {"leafwright.resume.hub/A/ALL": "31 Y2mW6eio"}}}
    assert ownership.resumes(info) == {("hub", "A", "ALL"): Resume(31, ("Y2mW6eio",))}
    assert ownership.STOPPED_UNTIL == "2222-02-22T22:22:22Z"


def test_an_edges_record_cannot_vouch_for_a_member_or_a_grant_on_its_hub():
    hub, edge = record.GrantRecord(), record.GrantRecord()
    hub.read(RECORD)
    edge.read(["member stores stranger", "link mine ephemeral hub/A/ALL s1_example/L/X $JS.hub.API * > wide"])
    records = {"hub": hub, "s1_example": edge}
    assert record.trusted_members({"stores": "hub"}, records) == {"stores": {"s1_example"}}
    assert record.trusted_members({"stores": "hub"}, {"hub": hub, "mid-tier": edge}) == {"stores": {"s1_example"}}
    assert [link.owner for link in record.trusted_links(TOPOLOGY, records).values()] == ["across", "far"]
