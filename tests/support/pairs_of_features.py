"""Estates that together have every pair of values of the collection's features."""

from itertools import combinations, product

FEATURES = {
    "auth": ("config", "operator"),
    "run_on": ("controller", "host"),
    "config": ("whole", "splice"),
    "hub": ("single", "cluster", "supercluster"),
    "leaf": ("site", "fleet"),
    "transport": ("tcp", "websocket"),
    "login": ("password", "nkey", "certificate"),
    "tls": ("plain", "tls"),
    "kind": ("source", "mirror", "standby", "bucket", "objects", "reader", "service"),
}
# The pairs that are not supported, each with the words of its refusal. docs/limits.md lists them.
UNSUPPORTED = {
    (("auth", "operator"), ("login", "nkey")): "a leaf logs in with a JWT",
    (("auth", "operator"), ("login", "certificate")): "a leaf logs in with a JWT",
    (("login", "certificate"), ("tls", "plain")): "takes nats_server_tls_cert_file",
    (("leaf", "fleet"), ("kind", "standby")): "fleet",
}
SIMPLEST = {feature: values[0] for feature, values in FEATURES.items()}


def pairs_of(choices):
    return set(combinations(choices.items(), 2))


def covering_choices():
    """Take the estate with the most pairs that no earlier one has, until no supported pair is left."""
    every = (dict(zip(FEATURES, values)) for values in product(*FEATURES.values()))
    supported = [(choices, pairs_of(choices)) for choices in every if pairs_of(choices).isdisjoint(UNSUPPORTED)]
    missing = set().union(*(pairs for _choices, pairs in supported))
    chosen = []
    while missing:
        choices, pairs = max(supported, key=lambda candidate: len(candidate[1] & missing))
        chosen.append(choices)
        missing -= pairs
    return chosen
