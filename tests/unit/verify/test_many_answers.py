import pytest

from ansible_collections.leafwright.nats.plugins.module_utils._core.verify.many_answers import pass_the_import


def node(exports, *imported, exporter="A"):
    return {
        "A": {"exports": [{"subject": subject, "many_replies": many} for subject, many in exports.items()]},
        "B": {"imports": [{"subject": subject, "account": exporter} for subject in imported]},
    }


MANY, ONE = node({"tax.rate": True}, "tax.rate"), node({"tax.rate": False}, "tax.rate")


@pytest.mark.parametrize(
    ("nodes", "passes"),
    [
        ([MANY, MANY], True),
        ([MANY, ONE], False),
        ([node({"tax.>": True}, "tax.rate")], True),
        # An import takes its response type from the export of its own subject.
        ([node({"tax.>": False, "tax.rate": True}, "tax.>")], False),
        ([node({"tax.>": False, "tax.rate": True}, "tax.rate")], True),
        ([node({"tax.rate": True}, "tax.rate", exporter="C")], None),
        ([node({"tax.rate": True})], None),
        # A node in operator mode loads an account only once someone uses it.
        ([MANY, {"A": ONE["A"]}], True),
        ([], None),
    ],
)
def test_the_export_behind_the_import_decides_on_every_node(nodes, passes):
    assert pass_the_import("tax.rate", "A", "B", nodes) is passes
