import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.adopt.run import adopt
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.report import Running
from ansible_collections.leafwright.nats.plugins.module_utils._core.audit.run import outline_of
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.jetstream.snapshot import AccountSnapshot
from ansible_collections.leafwright.nats.plugins.module_utils._core.nats.versions import Version
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.objects import Place
from ansible_collections.leafwright.nats.plugins.plugin_utils._steps import adopted_file
from tests.support.handwritten import REPLIES, accounts, hub, leaf, requests

EXTERNAL = {"api": "ACC.ORIGIN.API", "deliver": "DELIVER.COPY"}


def stream(name, **config):
    defaults = {"retention": "limits", "storage": "file", "num_replicas": 1, "max_msgs_per_subject": -1}
    return {"config": {"name": name, **defaults, **config}, "state": {"last_seq": 9, "messages": 0}}


def running(name, text, version="2.15.1", consumers=None, **streams):
    def live(infos):
        return AccountSnapshot(
            Version.parse(version), streams={i["config"]["name"]: i for i in infos}, consumers=consumers or {}
        )

    return Running(outline_of(parse_text(text), name=name), {account: live(one) for account, one in streams.items()})


def pair(*sources, retention="limits", **options):
    origin, copy = stream("EVENTS", subjects=["e.>"], retention=retention), stream("COPY", sources=list(sources))
    return adopt([running("one", accounts(), ORIGIN=[origin], TARGET=[copy], **options)])


def source(**settings):
    return {"name": "EVENTS", "external": EXTERNAL, **settings}


@pytest.mark.parametrize(
    ("settings", "declared"),
    [
        ({"filter_subject": "e.a"}, {"filter_subjects": ["e.a"]}),
        ({"subject_transforms": [{"src": "e.a", "dest": ""}]}, {"subject_transforms": [{"src": "e.a"}]}),
        ({"subject_transforms": [{"src": s, "dest": ""} for s in ("e.b", "e.a")]}, {"filter_subjects": ["e.b", "e.a"]}),
        ({"opt_start_time": "2026-03-01T09:00:00Z"}, {"start_time": "2026-03-01T09:00:00Z"}),
        ({"external": {"api": "ACC.ORIGIN.API"}}, {"deliver_prefix": ""}),
    ],
)
def test_a_link_keeps_the_spelling_that_the_server_knows_it_by(settings, declared):
    names = {"api_prefix": "ACC.ORIGIN.API", "deliver_prefix": "DELIVER.COPY"}
    ends = {"from": "one/ORIGIN/EVENTS", "to": "one/TARGET/COPY"}
    assert pair(source(**settings)).topology["links"] == {"events-to-copy": {**ends, **names, **declared}}


@pytest.mark.parametrize(("version", "kind"), [("2.12.8", "ephemeral"), ("2.14.6", "managed")])
def test_a_workqueue_link_is_of_the_kind_that_its_servers_chose(version, kind):
    link = pair(source(), retention="workqueue", version=version).topology["links"]["events-to-copy"]
    assert (link["consumer"], "allow" in link) == (kind, kind == "ephemeral")


def test_what_a_deploy_would_refuse_or_alter_is_left_out_with_the_reason():
    durable = {"name": "d", "deliver_subject": "DELIVER.COPY.d"}
    config = {"durable_name": "d", "ack_policy": "flow_control", "deliver_policy": "new", **durable}
    consumers = {"EVENTS": {"d": {"name": "d", "config": config, "ack_floor": {"stream_seq": 0}}}}
    cases = {
        "cannot change in place": pair(
            source(consumer=durable, external={"api": EXTERNAL["api"]}), consumers=consumers
        ),
        "its durable d does not exist": pair(source(consumer=durable)),
        "its origin one/ORIGIN/GONE does not exist": pair(source(name="GONE")),
        "would give its source another from_a_newer_server": pair(source(from_a_newer_server=True)),
    }
    for reason, adoption in cases.items():
        assert "links" not in adoption.topology
        assert len(adoption.topology["streams"]) == 2
        (said,) = adoption.left_out
        assert reason in said
    twice = pair(source(filter_subject="e.a"), source(filter_subject="e.b"))
    assert [link["filter_subjects"] for link in twice.topology["links"].values()] == [["e.a"]]
    assert "already copies" in twice.left_out[0]


def test_an_account_without_a_login_keeps_its_links_out():
    adoption = adopt([running("one", accounts(), TARGET=[stream("COPY", sources=[source()])])])
    assert list(adoption.topology["streams"]) == ["one/TARGET/COPY"]
    assert ["no login" in line for line in adoption.left_out] == [True, True]


def test_clusters_of_one_name_in_different_domains_are_different_sites():
    cluster = "cluster { name: main, port: 6222 }\n"
    center = f"jetstream {{ domain: HUB }}\n{cluster}{hub(requests('HUB'), REPLIES)}"
    edge = f"jetstream {{ domain: EDGE }}\n{cluster}{leaf()}"
    adoption = adopt([running(name, center if name < "c" else edge) for name in "abcd"])
    sites = adoption.topology["sites"]
    assert {name: site["hosts"] for name, site in sites.items()} == {"main": ["a", "b"], "main-2": ["c", "d"]}
    assert sites["main-2"]["leaf_of"] == {"site": "main", "accounts": {"SHOP": "MAIN"}}
    assert (adoption.leaf_users, adoption.has_open_leaves) == ({Place("main-2", "SHOP"): "edge"}, False)


def test_a_leaf_that_shares_its_hubs_domain_is_not_bound():
    domain = "jetstream { domain: ONE }\n"
    adoption = adopt([running("hub", domain + hub(["a"], ["b"])), running("edge", domain + leaf())])
    assert "leaf_of" not in adoption.topology["sites"]["edge"]
    assert any(line.startswith("That edge is a leaf") for line in adoption.left_out)


def test_a_name_with_a_line_break_stays_inside_its_comment():
    host = running("one", 'accounts { "A\\nnats_secret: {{ x }}": {} , B: {} }')
    adoption = adopt([host])
    text = adopted_file.text(adoption, adopted_file.remarks(adoption, [host.config], {"one": {}}))
    assert "nats_secret" in text
    assert set(yaml.safe_load(text)) == {"nats_server_config_mode", "nats_topology"}


def test_a_bucket_mirrored_by_hand_under_another_name_keeps_its_keys():
    layout = {"max_msgs_per_subject": 1, "allow_rollup_hdrs": True, "allow_direct": True}
    origin = stream("KV_prices", subjects=["$KV.prices.>"], **layout)
    copy = stream("KV_list", mirror={"name": "KV_prices", "external": EXTERNAL}, **layout)
    adoption = adopt([running("one", accounts().replace("EVENTS", "KV_prices"), ORIGIN=[origin], TARGET=[copy])])
    (link,) = adoption.topology["links"].values()
    assert (link["from"], link["to"], link["mode"]) == ("one/ORIGIN/prices", "one/TARGET/KV_list", "mirror")
    assert adoption.left_out == ()
