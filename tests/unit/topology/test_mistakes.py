"""A mistaken topology is refused with the place of each mistake and the way out."""

import pytest
import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._core.base.errors import Failure
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.topology.logins import Logins

BASE = """
sites:
  hub: {hosts: hub, accounts: [A, B, C, D, E]}
  edge: {hosts: edge, accounts: [A], leaf_of: {site: hub, accounts: [A]}}
  island: {hosts: island, accounts: [A]}
streams:
  hub/A/S: {subjects: [s.>]}
  hub/A/Q: {subjects: [q.>], retention: workqueue}
  hub/A/T: {}
  hub/B/S: {subjects: [b.>]}
  hub/B/COPY: {}
  hub/C/COPY: {}
  island/A/COPY: {}
"""


def problems(changes):
    topology = yaml.safe_load(BASE)
    for section, entries in yaml.safe_load(changes).items():
        topology[section] = {**topology.get(section, {}), **entries} if isinstance(entries, dict) else entries
    with pytest.raises(Failure) as caught:
        compile_topology(topology)
    return [f"{problem['path']}: {problem['message']}" for problem in caught.value.fields["problems"]]


def link(more, origin="hub/A/S", copy="hub/B/COPY"):
    return f"links: {{x: {{from: {origin}, to: {copy}, {more}}}}}"


def test_all_mistakes_come_together_with_suggestions():
    assert problems(
        """
        stream: {}
        streams: {hub/A/X: {retention: workque, max_agee: 1d}, hbu/A/Y: {}, hub/a/Z: {}}
        links: {x: {from: hub/A/s, to: hub/B/COPY}, y: {to: hub/B/COPY}}
        """
    ) == [
        "streams.hub/A/X.retention: 'workque' is not one of the choices. Did you mean 'workqueue'?",
        "streams.hub/A/X.max_agee: unknown key. Did you mean 'max_age'?",
        "stream: unknown key. Did you mean 'streams'?",
        "links.y.from: this key is required. The origin stream or bucket.",
        "streams.hbu/A/Y: there is no site 'hbu'. Choose from: edge, hub, island.",
        "streams.hub/a/Z: site hub has no account 'a'. Did you mean 'A'?",
        "links.x.from: hub/A/s is not among the streams or buckets. Did you mean 'hub/A/S'?",
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (link("consumer: managed"), "links.x.consumer: the server manages a durable only on a workqueue"),
        (link("consumer: ephemeral", "hub/A/Q"), "add allow: [message_loss]"),
        (link("start_sequence: 5", "hub/A/Q"), "links.x.start_sequence: a workqueue is always read from its first"),
        (link("start_sequence: 5, start_time: 2026-01-01"), "exclude each other"),
        (link("durable: {max_ack_pending: 5}"), "links.x.durable: this link's consumer is ephemeral"),
        (link("filter_subjects: [s.a.*, s.*.b]"), "the filters s.a.* and s.*.b overlap"),
        (link("filter_subjects: 's.a.>,s.b.>'"), "Give them as a list"),
        (link("subject_transforms: [{src: s.*, dest: t.*}]"), "as $1, $2"),
        (link("subject_transforms: [{src: s.*, dest: t.$2}]"), "a '*' that the source does not have"),
        (link("mode: mirror", copy="hub/B/S"), "a mirror has no subjects"),
        (link("api_prefix: $JS.hub.API"), "the importing site's own API"),
        (link("deliver_prefix: s.x"), "streams.hub/A/S would store this link's own traffic"),
        (link("deliver_prefix: 'D.>'"), "wildcards are not allowed"),
        (link("", copy="island/A/COPY"), "no leaf connection joins hub and island"),
        (link("", copy="hub/A/S"), "from and to are the same stream"),
        (link("", "hub/A/Q", "[hub/B/COPY, hub/C/COPY]"), "a workqueue gives each message to one consumer"),
        (link("", "hub/A/Q") + "\nconsumers: {hub/A/Q/c: {filter_subject: q.a}}", "a workqueue gives each message"),
        ("links: {x: {from: hub/A/S, to: hub/B/COPY}, y: {from: hub/A/S, to: hub/B/COPY}}", "links.x already copies"),
        ("links: {x: {from: hub/A/S, to: hub/B/COPY, mode: mirror}, y: {from: hub/A/T, to: hub/B/COPY}}", "one origin"),
        ("links: {x: {from: hub/A/T, to: hub/B/COPY}, y: {from: hub/B/COPY, to: hub/A/T}}", "without end"),
        ("links: {x: {from: hub/A/S, to: hub/B/COPY}, y: {from: hub/B/S, to: hub/A/T}}", "consumer: durable"),
        ("streams: {hub/A/U: {subjects: s.a}}", "streams.hub/A/U.subjects: s.a overlaps a subject of streams.hub/A/S"),
        ("streams: {hub/A/U: {sources: [{name: S}]}}", "Declare a link"),
        ("streams: {hub/A/S: {state: absent}}\n" + link(""), "has state: absent"),
        ("sites: {x: {hosts: x, servers: y, accounts: A}}", "exactly one of hosts"),
        ("sites: {x: {hosts: hub, accounts: A}}", "host hub also belongs to sites.hub"),
        ("sites: {x: {servers: 'nats://u:hunter2@h', accounts: A}}", "Logins belong in nats_credentials"),
        (
            "sites: {x: {hosts: x, accounts: A, domain: hub, leaf_of: {site: hub, accounts: A}}}",
            "has the domain hub too",
        ),
        ("sites: {x: {hosts: x, accounts: A, leaf_of: {site: x, accounts: A}}}", "leaves form a circle"),
        ("sites: {x: {hosts: x, accounts: [SYS]}}", "is the system account"),
        ("sites: {x: {hosts: x, accounts: {A: {exports: [{stream: a, accounts: []}]}}}}", "makes the export public"),
        ("sites: {x: {hosts: x, accounts: [NO]}}", "sites.x.accounts[0]: YAML read this as a boolean"),
        ("sites: {x: {hosts: x, accounts: A, version: 2.10}}", 'Put it in quotes: "2.10"'),
        ("sites: {x: {hosts: x, accounts: [007]}}", "which can change its spelling. Put it in quotes"),
        ("links: [a]", "links: expected a map, but found a list"),
    ],
)
def test_a_mistake_is_named(changes, expected):
    found = "\n".join(problems(changes))
    assert expected in found
    assert "hunter2" not in found


@pytest.mark.parametrize("name", ["*", ">", "a.b", "a b", "a\\nb", 'a\\"b', "$1", "{x}", "a\\tb", "a/b", "a\\u200bb"])
@pytest.mark.parametrize(
    "template",
    [
        'streams: {"hub/A/%s": {}}',
        'sites: {x: {hosts: x, accounts: ["%s"]}}',
        'sites: {"%s": {hosts: x, accounts: A}}',
        'sites: {x: {hosts: x, accounts: A, domain: "%s"}}',
        'consumers: {"hub/A/S/%s": {}}',
        link('consumer: durable, durable: {name: "%s"}'),
    ],
)
def test_a_name_cannot_widen_a_grant_or_leave_its_quotes(template, name):
    (found,) = problems(template % name)
    assert "valid name" in found or "is not of the form" in found


def test_a_diamond_of_same_named_streams_is_refused_although_the_server_loads_it_at_times():
    edges = ["AB", "BC", "BD", "CE", "DE", "EF"]
    topology = {
        "sites": {"hub": {"hosts": "hub", "accounts": list("ABCDEF")}},
        "streams": {f"hub/{account}/EVENTS": {} for account in "ABCDEF"},
        "links": {edge: {"from": f"hub/{edge[1]}/EVENTS", "to": f"hub/{edge[0]}/EVENTS"} for edge in edges},
    }
    with pytest.raises(Failure, match="import cycle"):
        compile_topology(topology)
    for settings in topology["links"].values():
        settings["consumer"] = "durable"
    assert len(compile_topology(topology).links) == len(edges)


def test_an_export_that_would_lock_out_an_import_of_the_users_is_refused():
    theirs = {"service": {"account": "A", "subject": "$JS.API.CONSUMER.CREATE.S"}, "to": "a.create"}
    topology = yaml.safe_load(BASE + link(""))
    topology["sites"]["hub"]["accounts"] = {
        "A": {"exports": [{"service": "$JS.API.>"}]},
        "B": {},
        "C": {"imports": [theirs]},
    }
    with pytest.raises(Failure, match=r"accounts\.C\.imports\[0\]: link x needs a restricted export"):
        compile_topology(topology)


def leaf(more, hub="hub"):
    return f"far: {{hosts: far, accounts: [A, B], leaf_of: {{site: {hub}, {more}}}}}"


WIDE = "wide: {clusters: {eu: {hosts: eu}, us: {hosts: us}}, accounts: [A]}"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ("sites: {far: {hosts: far, accounts: A, leaf_of: [{site: hub}, {site: island}]}}", "a leaf has one hub"),
        (f"sites: {{{leaf('accounts: [A, SYS]')}}}", "the leaf can reload its hub"),
        ("sites: {far: {hosts: far, accounts: A, domain: hub, leaf_of: {site: hub, accounts: A}}}", "extends over"),
        (f"sites: {{{leaf('accounts: A, login: certificate')}}}", "takes no other login, and edge has one"),
        (f"sites: {{{leaf('accounts: A, certificate_name: x')}}}", "this is for login: certificate"),
        (f"sites: {{{WIDE}, {leaf('accounts: A, cluster: eur', 'wide')}}}", "no cluster 'eur'. Did you mean 'eu'?"),
        (f"{{sites: {{{WIDE}}}, streams: {{wide/A/S: {{}}}}}}", "Add placement: {cluster: NAME}"),
        (f"{{sites: {{{WIDE}}}, buckets: {{wide/A/b: {{placement: {{cluster: EU}}}}}}}}", "no cluster 'EU'"),
        ("sites: {wide: {clusters: {eu: {hosts: x}, us: {hosts: x}}, accounts: A}}", "host x is in two clusters"),
        ("sites: {wide: {clusters: {eu: {hosts: x}}, accounts: A}}", "at least two clusters"),
        ("services: {all: {subjects: '>', at: hub/A, callers: edge/A}}", "the server's own traffic"),
        ("services: {x: {subjects: x, at: hub/A, callers: island/A}}", "no leaf connection joins"),
        ("buckets: {hub/A/files: {kind: object, writers: hub/B}}", "only a key-value bucket has writers"),
    ],
)
def test_a_network_or_an_application_that_cannot_work_is_refused_with_its_reason(changes, said):
    (problem,) = problems(changes)
    assert said in problem


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            "{streams: {'hub/A/{{ env }}': {}}, links: {x: {from: hub/A/prod, to: hub/B/COPY}}}",
            "streams: the key 'hub/A/{{ env }}' holds a variable, and Ansible fills those in only in values.",
        ),
        ("sites: {hub: {hosts: hub, accounts: 'A, B'}}", "sites.hub.accounts: this is one text with commas in it."),
        ("sites: {hub: {hosts: hub, accounts: [A, B.b, C]}}", "sites.hub.accounts[1]: 'B.b' is not a valid name."),
        ("streams: {hub/A/T: {max_age:30d}}", "streams.hub/A/T: YAML needs a space after the colon of 'max_age:'."),
        ("links: {x: {from:hub/A/S, to: hub/B/COPY}}", "links.x: YAML needs a space after the colon of 'from:'."),
    ],
)
def test_a_slip_of_the_keyboard_is_named_once_by_its_cause(changes, expected):
    (problem,) = problems(changes)
    assert problem.startswith(expected)


@pytest.mark.parametrize("login", ["{user: a, password:hush}", "{user: a, password: ab,hush}"])
def test_a_password_that_yaml_takes_for_a_key_is_not_shown(login):
    topology = compile_topology(yaml.safe_load(BASE))
    for credentials in (f"accounts: {{hub/A: {login}}}", f"users: {{hub/A: [{login}]}}"):
        with pytest.raises(Failure, match=r"nats_credentials\.\w+\.hub/A") as caught:
            Logins(topology, "secret", yaml.safe_load(credentials), ())
        assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("subject", "meaning"),
    [
        ("orders.new,orders.paid", "write a list: [orders.new, orders.paid]."),
        ("\u201corders.>\u201d", "If you mean orders.>, use straight quotes, or none."),
        ("orders.#", "Did you mean orders.>?"),
        ("orders.+.paid", "Did you mean orders.*.paid?"),
        ("orders*", "wildcards only as a whole token, as in orders.*."),
    ],
)
def test_a_subject_that_is_valid_but_hardly_meant_is_warned_of_with_its_likely_meaning(subject, meaning):
    topology = yaml.safe_load(BASE)
    assert compile_topology(topology).warnings == ()
    topology["streams"]["hub/A/T"] = {"subjects": subject}
    (warning,) = compile_topology(topology).warnings
    assert warning.startswith("streams.hub/A/T.subjects: ")
    assert warning.endswith(meaning)
