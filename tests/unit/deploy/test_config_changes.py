"""Two configs, told as accounts, users, grants and settings."""

from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.parse import parse_text
from ansible_collections.leafwright.nats.plugins.module_utils._core.conf.redact import secrets_in
from ansible_collections.leafwright.nats.plugins.module_utils._core.deploy.config_changes import config_changes


def changes(old, new):
    documents = [parse_text(text, "nats.conf") for text in (old, new)]
    secrets = {secret for document in documents for secret in secrets_in(document)}
    found = config_changes(*(document.data for document in documents), secrets)
    return [(one.action, one.kind, one.account, one.name, dict(one.fields)) for one in found]


def user(permissions):
    return f"accounts {{ A {{ users: [{{user: edge, password: secret-1234, permissions: {permissions}}}] }} }}"


def test_another_spelling_or_order_is_no_change():
    old = "leaf { port: 1 }\n" + user('{pub: ["a", "b"]}')
    assert changes(old, "LeafNodes { port: 1 }\n" + user('{publish: {allow: ["b", "a"]}}')) == []


def test_a_first_grant_replaces_the_deny_of_all_without_a_word():
    found = changes(user('{publish: {deny: [">"]}}'), user('{publish: {allow: ["a"]}}'))
    assert found == [("create", "grant", "A", "edge may publish a", {})]


def test_a_user_that_loses_its_restriction_is_seen():
    found = changes(user('{publish: {deny: [">"]}}'), user("{}"))
    assert found == [("update", "user", "A", "edge", {"publish": ("as granted", "anything")})]


def test_a_user_whose_empty_list_comes_to_allow_nothing_is_seen():
    found = changes(user("{publish: [], subscribe: []}"), user('{publish: {deny: [">"]}, subscribe: [a]}'))
    fields = {"publish": ("anything", "nothing"), "subscribe": ("anything", "as granted")}
    assert ("update", "user", "A", "edge", fields) in found


def test_settings_have_dotted_names_and_sizes_have_units():
    found = changes("jetstream { max_file: 1GB }\nport: 1", "jetstream { max_file: 2G }\nport: 2")
    assert found == [("update", "setting", "", "", {"jetstream.max_file": ("1GiB", "2G"), "port": (1, 2)})]


def test_no_secret_is_shown_whether_it_comes_changes_or_goes():
    def config(word):
        return f"""
            jetstream {{ key: "{word}-key" }}
            websocket {{ authorization {{ token: "{word}" }} }}
            leafnodes {{ remotes: [{{url: "nats://leaf:{word}%40url@hub:7422"}}] }}
            server_tags: ["note {word}-key"]
            accounts {{ A {{ users: [{{user: app, pass: "{word}-password"}}] }} }}
        """

    found = changes(config("MARKED-old"), config("MARKED-new"))
    assert found[1] == ("update", "user", "A", "app", {"password": ("[REDACTED]", "[REDACTED, new]")})
    assert len(found[0][4]) == 4
    found += changes("", config("MARKED-new")) + changes(config("MARKED-old") + "UNUSED: MARKED-bare", "port: 1")
    assert "MARKED" not in repr(found)
