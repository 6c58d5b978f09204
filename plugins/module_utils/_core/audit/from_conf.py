"""Read a parsed config into its outline, and report on the way what only the text shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from ..accounts.model import MANY_REPLIES, Account, Direction, Export, Import, Location, Rule, User
from ..base.errors import suggest
from ..conf import startup
from ..conf.aliases import DEFAULT_SYSTEM_ACCOUNT, Block, account_nodes, is_enabled, listed
from ..conf.nodes import Document, Entry, Node
from ..nats import subjects, versions
from ..nats.endpoint import is_websocket
from ..nats.versions import NEWEST_RELEASE, Version
from . import urls
from .findings import Finding, finding
from .outline import GLOBAL_ACCOUNT, LOOPBACK, Flag, LeafLogin, Outline, Remote

# Each flag, and the first version that heeds it.
KNOWN_FLAGS = {
    versions.ACK_FC_FLAG: versions.FEATURE_FLAGS,
    "js_raft_delete_range": versions.FEATURE_FLAGS,
    versions.REPLY_FLAG: versions.REPLY_V2,
    "js_snapshot_sources": versions.SNAPSHOT_SOURCES,
}
_DEFAULT_CLIENT_PORT, _DEFAULT_LEAF_PORT = 4222, 7422
_URL = re.compile(
    r"(?:[\w+-]+://)?(?:(?P<login>.*)@)?(?P<host>[^@/]*?)(?::(?P<port>[0-9]{1,5}))?(?:/[^@]*)?", re.DOTALL
)


def outline_of(document: Document, version: Version | None = None, name: str = "") -> Outline:
    return _Reading(document, version or NEWEST_RELEASE, name).outline()


def _public_nkey(user: Block) -> str:
    """Someone may have put a seed there, which is not to travel."""
    nkey = user.text("nkey")
    return nkey if nkey.startswith("U") else nkey[:2]


class _Reading:
    def __init__(self, document: Document, version: Version, name: str) -> None:
        self.document, self.version, self.name = document, version, name
        self.findings: list[Finding] = []

    def outline(self) -> Outline:
        self._replacements()
        server = self._block(self.document.root, "server")
        jetstream = server.node("jetstream")
        leafnodes = self._block(server.node("leafnodes"), "leafnodes")
        cluster = Block(server.node("cluster"))
        gateway = Block(server.node("gateway"), "gateway")
        gateways = [gateway, *map(Block, gateway.items("gateways"))]
        accounts = [self._account(name, node, server) for name, node in account_nodes(self.document).items()]
        top = Location(self.name, self.document.files[0], 1)
        users = self._users(self._block(server.node("authorization"), "authorization"))
        for node, cause, fix, certain in startup.mistakes(self.document, self.version):
            outcome = "so the server will not start" if certain else "so the server starts only if a flag sees to that"
            self._report("cannot_start", node, f"{cause}, {outcome}.", fix, "error" if certain else "warning")
        remotes = [self._remote(node) for node in leafnodes.items("remotes")]
        self._check_urls(leafnodes, cluster, gateways)
        self._check_leaf_tls(leafnodes)
        return Outline(
            name=self.name,
            version=self.version,
            location=top,
            jetstream=is_enabled(server.value("jetstream")),
            domain=self._block(jetstream, "jetstream").text("domain"),
            client_port=server.port or _DEFAULT_CLIENT_PORT,
            leaf_port=leafnodes.port,
            no_auth_user=server.text("no_auth_user"),
            system_account=server.text("system_account"),
            cluster=cluster.text("name") or gateway.text("name") if cluster.port else "",
            accounts=(
                *accounts,
                Account(GLOBAL_ACCOUNT, top, users=users, jetstream=not (accounts or server.node("operator"))),
            ),
            leaf_logins=tuple(self._leaf_logins(leafnodes.node("authorization"))),
            remotes=tuple(remote for remote in remotes if remote),
            flags=tuple(self._flags(server.node("feature_flags"))),
            findings=tuple(self.findings),
            asks_leaves_for_a_user=self._asks_leaves_for_a_user(server, leafnodes, accounts),
            has_operator=bool(server.node("operator")),
            gateways=tuple(filter(None, (one.text("name") for one in gateways))) if gateway.port else (),
            cluster_port=cluster.port,
            routes_to_itself=self._routes_to_itself(server, remotes),
        )

    def _check_urls(self, leafnodes: Block, cluster: Block, gateways: list[Block]) -> None:
        remotes = [Block(node, "remote") for node in leafnodes.items("remotes")]
        written = {
            "remote": [node for remote in remotes for node in remote.items("url")],
            "route": cluster.items("routes"),
            "gateway": [node for gateway in gateways for node in (*gateway.items("url"), *gateway.items("urls"))],
        }
        for kind, nodes in written.items():
            for node in nodes:
                fault = urls.fault(node.data) if isinstance(node.data, str) else None
                if fault and fault.is_refused:
                    message = f"The server refuses the config for this {kind}'s URL: {fault.cause}."
                    self._report("invalid_url", node, message, fault.fix)
                elif fault:
                    message = f"The server never reaches this {kind}'s URL: {fault.cause}."
                    self._report("invalid_url", node, message, fault.fix, "warning")

    def _check_leaf_tls(self, leafnodes: Block) -> None:
        tls = leafnodes.node("tls")
        remotes = [Block(node, "remote") for node in leafnodes.items("remotes")]
        lacking = [remote for remote in remotes if not remote.node("tls") and remote.value("disabled") is not True]
        if tls and lacking and not leafnodes.port:
            message = (
                "This tls block is for leaves that connect to this server, which has no leaf port. The remotes do not "
                "use it, so they cannot connect to a hub that has a private CA or asks for a certificate."
            )
            fix = 'Move the block into the remote:\n  remotes: [ { url: "…", tls { … } } ]'
            self._report("misplaced_tls", tls, message, fix)

    def _routes_to_itself(self, server: Block, remotes: list[Remote | None]) -> Location | None:
        """A gateway, or a remote of the system account, brings in other servers that take part in the election."""
        node = server.node("cluster")
        cluster = Block(node, "cluster")
        system = server.text("system_account") or DEFAULT_SYSTEM_ACCOUNT
        extends_a_hub = any(remote and (remote.account == system or server.node("operator")) for remote in remotes)
        if not (node and is_enabled(server.value("jetstream"))) or server.node("gateway") or extends_a_hub:
            return None
        advertised = urls.target(f"//{cluster.text('advertise')}").host
        own_names = {*LOOPBACK, "0.0.0.0", cluster.host, advertised, server.text("server_name"), self.name} - {""}
        routes = [urls.target(str(item.data)) for item in cluster.items("routes")]
        if routes and all(route.host in own_names and route.port == str(cluster.port) for route in routes):
            return self._location(node)
        return None

    def _location(self, at: Node | Entry) -> Location:
        if isinstance(at, Entry):
            return Location(self.name, at.node.source.name, at.line)
        node = at.resolved if at.resolved.source.is_file else at
        return Location(self.name, node.source.name, node.line)

    def _report(
        self, code: str, at: Node | Entry, message: str, fix: str, severity: str = "", subject: str = ""
    ) -> None:
        self.findings.append(finding(code, self._location(at), subject, message, fix, severity))

    def _replacements(self) -> None:
        for node in self.document.root.walk():
            if not node.entries or len(node.entries) == len(node.data):
                continue
            last = node.members()
            for entry in node.entries:
                winner = last[entry.key]
                if entry.node.data == winner.node.data or entry.node in self.document.references:
                    continue
                is_block = isinstance(entry.node.data, (dict, list)) and bool(entry.node.data)
                earlier = f"{entry.node.source.name}:{entry.line}"
                message = f"'{entry.key}' replaces the one at {earlier}, which has no effect. Nothing is merged."
                fix = f"Move what is still wanted from {earlier} to here, and delete it there."
                self._report("replaced_block", winner, message, fix, "error" if is_block else "note")

    def _block(self, node: Node | None, kind: str = "") -> Block:
        block = Block(node, kind)
        for option, (first, *others) in block.spellings.items():
            for other in others:
                if other.node.data != first.node.data:
                    adds_up = option in ("exports", "imports")
                    outcome = (
                        "Both apply, but only by accident" if adds_up else "Which one wins can change at any start"
                    )
                    message = f"'{other.key}' and '{first.key}' on line {first.line} are one option. {outcome}."
                    self._report("ambiguous_key", other, message, f"Merge them under '{option}'.")
        return block

    def _subject(self, node: Node | None) -> str:
        if node is None or not isinstance(node.data, str):
            return ""
        # A subscribe permission may name a queue group after the subject.
        subject = node.data.partition(" ")[0]
        if fault := subjects.fault(subject):
            self._report("invalid_subject", node, f"This entry matches nothing: {fault}.", "Correct it.", "", subject)
            return ""
        return subject

    def _account(self, name: str, node: Node, server: Block) -> Account:
        block = self._block(node, "account")
        jetstream = block.node("jetstream")
        has_jetstream = is_enabled(block.value("jetstream"))
        if jetstream and has_jetstream and not server.node("jetstream"):
            message = (
                f"Account {name} enables JetStream, but the file has no jetstream block of its own. "
                "If command-line flags enable it, a reload before 2.10.28 drops their settings."
            )
            self._report(
                "jetstream_not_in_file", jetstream, message, 'Add at the top level:\n  jetstream { store_dir: "…" }'
            )
        exports = tuple(filter(None, map(self._export, block.items("exports"))))
        imports = tuple(filter(None, map(self._import, block.items("imports"))))
        return Account(name, self._location(node), exports, imports, self._users(block), has_jetstream)

    def _export(self, node: Node) -> Export | None:
        block = self._block(node, "export")
        kind = "service" if block.node("service") else "stream"
        subject = self._subject(block.node(kind))
        if not subject:
            return None
        if block.value("accounts") == []:
            message = f"An empty accounts list makes the export of {subject} public."
            self._report("empty_list", node, message, "Name the accounts, or delete the export.", "", subject)
        position = block.value("account_token_position")
        return Export(
            kind,
            subject,
            tuple(str(item.data) for item in block.items("accounts")),
            position if isinstance(position, int) else 0,
            block.text("response").lower() in MANY_REPLIES,
            self._location(node),
        )

    def _import(self, node: Node) -> Import | None:
        block = self._block(node)
        kind = "service" if block.node("service") else "stream"
        source = self._block(block.node(kind))
        subject = self._subject(source.node("subject"))
        prefix = block.text("prefix").rstrip(".") if kind == "stream" else ""
        local = f"{prefix}.{subject}" if prefix else block.text("to") or subject
        return Import(kind, source.text("account"), subject, local, self._location(node)) if subject else None

    def _users(self, owner: Block) -> tuple[User, ...]:
        users = []
        for node in owner.items("users"):
            block = self._block(node, "user")
            permissions = self._block(block.node("permissions") or owner.node("default_permissions"), "permissions")
            responses = permissions.node("allow_responses")
            publish = self._direction(permissions.node("publish"), empty_allows_all=not (responses and responses.data))
            subscribe = self._direction(permissions.node("subscribe"), empty_allows_all=True)
            if responses and responses.data and not publish.allow:
                # The server then lets nothing but responses through.
                publish = Direction(deny=(Rule(">", self._location(responses)),))
            types = tuple(str(item.data).upper() for item in block.items("allowed_connection_types"))
            name, may_respond = block.text("user") or _public_nkey(block), bool(responses and responses.data)
            users.append(User(name, self._location(node), publish, subscribe, types, may_respond=may_respond))
        return tuple(users)

    def _direction(self, node: Node | None, empty_allows_all: bool) -> Direction:
        block = self._block(node)
        allowed = block.node("allow") if node and isinstance(node.data, dict) else node
        direction = Direction(self._rules(allowed), self._rules(block.node("deny")))
        denies_all = any(rule.subject == ">" for rule in direction.deny)
        if allowed and allowed.data == [] and empty_allows_all and not denies_all:
            message = "An empty allow list allows every subject."
            self._report("empty_list", allowed, message, 'To allow nothing, write instead:\n  deny: [ ">" ]')
        return direction

    def _rules(self, node: Node | None) -> tuple[Rule, ...]:
        return tuple(Rule(subject, self._location(item)) for item in listed(node) if (subject := self._subject(item)))

    def _asks_leaves_for_a_user(self, server: Block, leafnodes: Block, accounts: list[Account]) -> bool:
        clients, leaves = (Block(block.node("authorization"), "authorization") for block in (server, leafnodes))
        other_ways = (
            *map(leaves.node, ("user", "users", "nkey")),
            *map(server.node, ("no_auth_user", "operator")),
            clients.node("auth_callout"),
            *(Block(block.node("tls")).value("verify_and_map") for block in (server, leafnodes)),
        )
        # Where the system account is the only one, the server lets in whoever gives no login.
        system = server.text("system_account") or DEFAULT_SYSTEM_ACCOUNT
        is_open = [account.name for account in accounts] == [system] and not server.node("authorization")
        has_logins = any(account.users for account in accounts) or any(map(clients.value, ("user", "users", "token")))
        return has_logins and not is_open and not any(other_ways)

    def _leaf_logins(self, node: Node | None) -> Iterator[LeafLogin]:
        for login in [node, *Block(node).items("users")] if node else []:
            block = self._block(login, "user")
            if block.text("user") or block.text("account"):
                yield LeafLogin(block.text("user"), block.text("account") or GLOBAL_ACCOUNT, self._location(login))

    def _remote(self, node: Node) -> Remote | None:
        block = self._block(node, "remote")
        if block.value("disabled") is True:
            return None
        parsed = [url for item in block.items("url") if (url := _URL.fullmatch(str(item.data)))]
        # A login without a colon is a token, which is a secret.
        users = [unquote(url["login"].partition(":")[0]) for url in parsed if ":" in (url["login"] or "")]
        return Remote(
            account=block.text("account") or GLOBAL_ACCOUNT,
            user=users[0] if users else "",
            hosts=tuple(url["host"] for url in parsed),
            ports=tuple(int(url["port"] or _DEFAULT_LEAF_PORT) for url in parsed),
            deny_imports=self._rules(block.node("deny_imports")),
            deny_exports=self._rules(block.node("deny_exports")),
            location=self._location(node),
            has_login=any(url["login"] for url in parsed) or any(map(block.node, ("credentials", "nkey"))),
            over_websocket=any(is_websocket(url[0]) for url in parsed),
        )

    def _flags(self, node: Node | None) -> Iterator[Flag]:
        if node is None:
            return
        if self.version < versions.FEATURE_FLAGS:
            message = f"Version {self.version} does not know feature_flags, and will not start or reload."
            fix = f"Delete the block, or upgrade to {versions.FEATURE_FLAGS.floor} first."
            self._report("refused_flag", node, message, fix)
            return
        for name, entry in node.members().items():
            if not isinstance(entry.node.data, bool):
                message = f"The flag {name} is not a bare true or false, so the server will not start or reload."
                self._report("refused_flag", entry, message, f"Write it without quotes:\n  {name}: true")
                continue
            if name not in KNOWN_FLAGS:
                message = f"No server up to {NEWEST_RELEASE} has the flag {name}. An unknown flag is silently ignored."
                self._report("unknown_flag", entry, message, f"Correct or delete it.{suggest(name, KNOWN_FLAGS)}")
            elif self.version < KNOWN_FLAGS[name] and entry.node.data:
                message = f"Version {self.version} ignores the flag {name}."
                self._report("unknown_flag", entry, message, f"Upgrade to {KNOWN_FLAGS[name].floor}, or delete it.")
            yield Flag(name, entry.node.data, self._location(entry))
