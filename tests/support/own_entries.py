"""Topologies of one server whose accounts have exports and imports of the user's own, beside links."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.emit import emit
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.compiler import compile_topology
from ansible_collections.leafwright.nats.plugins.module_utils._core.grants.rendering import Rendering

SUBJECTS = {
    "service": ["ask.>", "ask.a", "ask.*", "$JS.FC.>", "$JS.FC.S.*.*"],
    "stream": ["news.>", "news.a", "news.*"],
}


def random_topology(generator):
    names = "ABCDE"
    accounts = {name: {"exports": [], "imports": []} for name in names}
    for _entry in range(generator.randint(1, 7)):
        exporter, importer = generator.sample(names, 2)
        kind = generator.choice(sorted(SUBJECTS))
        subject = generator.choice(SUBJECTS[kind])
        entry = {kind: {"account": exporter, "subject": subject}}
        if entry not in accounts[importer]["imports"]:
            accounts[importer]["imports"].append(entry)
        if {kind: subject} not in accounts[exporter]["exports"]:
            accounts[exporter]["exports"].append({kind: subject})
    links = {}
    for _link in range(generator.randint(0, 3)):
        origin, copy = generator.sample(names, 2)
        links[origin + copy] = {"from": f"hub/{origin}/S", "to": f"hub/{copy}/FROM_{origin}"}
    streams = {link[end]: {} for link in links.values() for end in ("from", "to")}
    return {"sites": {"hub": {"hosts": "hub", "accounts": accounts}}, "streams": streams, "links": links}


def accounts_config(declared):
    rendering = Rendering(compile_topology(declared))
    return emit({"accounts": rendering.account_blocks(rendering.site("hub"))})
