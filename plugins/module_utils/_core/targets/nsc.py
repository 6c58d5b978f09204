"""Each site's grants as nsc commands, for an operator whose keys the collection does not get."""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from ..accounts.claims import AccountClaims, import_of
from ..base.errors import Problems
from ..grants import import_checks
from ..grants.rendering import Rendering
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.apps import App
from ..topology.logins import Logins
from ..topology.model import Site
from ..topology.objects import Place
from .fragments import MARK
from .jwts import settings
from .jwts.preview import previewed_accounts
from .target import RenderedTarget

# nsc has no way to add something only if it is missing, so these functions read its refusals.
_START = rf"""#!/bin/sh
{MARK} Run it with this site's operator selected in nsc. It adds what is missing.
set -eu
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

stop() {{
  echo "$1" >&2
  exit 1
}}

# Print the exports or imports ($2) of the account $1 that have the subject $3, as JSON and one to a line.
# nsc spells out a local subject that is the same as the subject, and that is left out here.
entries() {{
  nsc describe account --name="$1" --field="nats.$2" | awk '{{ gsub(/[}}],[{{]/, "}}\n{{"); print }}' |
    sed 's/\\u003e/>/g; s/\\u003c/</g; s/\\u0026/\&/g' | grep -F -- "\"subject\":\"$3\"" |
    same="\"local_subject\":\"$3\"" awk 'index($0, ENVIRON["same"]) {{ sub(/"local_subject":/, "") }} {{ print }}'
}}

# Add an export of the subject $3 under the name $2 to the account $1, unless it has one that contains that subject.
# A JWT holds no export inside another, so narrower exports of an earlier run make way. Their activations stay valid.
add_export() {{
  account=$1 name=$2 subject=$3 part=exports existing=
  shift 3
  until nsc add export --account="$account" --name="$name" --subject="$subject" "$@" >"$work/said" 2>&1; do
    inner=$(sed -n 's/.* already exports "\(.*\)"$/\1/p' "$work/said")
    if [ "$inner" = "$subject" ]; then
      existing=$(sed -n 's/.* subject "\(.*\)" already exports .*/\1/p' "$work/said")
      return 0
    fi
    entries "$account" exports "$inner" | grep -qF "\"name\":\"$name\"" || stop "$(cat "$work/said")"
    nsc delete export --account="$account" --subject="$inner"
  done
}}

# Add an import of the subject $2 to the account $1, unless it already imports that subject from that exporter.
add_import() {{
  account=$1 subject=$2 part=imports existing=
  shift 2
  nsc add import --account="$account" "$@" >"$work/said" 2>&1 && return 0
  grep -q 'already imports' "$work/said" || stop "$(cat "$work/said")"
  existing=$subject
}}

# If the last export or import was there already, stop unless it has each of these pieces of JSON. A piece after a `!`
# has to be absent.
require() {{
  [ -n "$existing" ] || return 0
  found=$(entries "$account" "$part" "$existing") || true
  for piece in "$@"; do
    case $piece in
      !*) without=-v wanted="to be without ${{piece#!}}" ;;
      *) without= wanted="to have ${{piece%,}}" ;;
    esac
    found=$(printf '%s\n' "$found" | grep . | grep -F $without -- "${{piece#!}}") ||
      stop "$account already $part $existing, but that entry has $wanted. Delete it with nsc, and run this again."
  done
}}

# Add the user $2 of a leaf or an app to the account $1, with the permissions that follow. Those go into a signing
# key of its own. The seed of that key is not kept, since nsc would pick it to sign other users too.
add_login() {{
  account=$1 name=$2
  shift 2
  if key=$(nsc describe user --account="$account" --name="$name" --field=iss 2>/dev/null); then
    nsc edit signing-key --account="$account" --sk="$(echo "$key" | tr -d '"')" --role="$name" "$@"
  else
    nsc generate nkey --account >"$work/pair" 2>&1
    grep '^SA' "$work/pair" >"$work/seed"
    nsc edit signing-key --account="$account" --sk="$(grep '^A' "$work/pair")" --role="$name" "$@"
    nsc add user --account="$account" --name="$name" --private-key="$work/seed"
  fi
}}

# End the user $2 of the account $1, if it is there, by removing its signing key.
end_login() {{
  key=$(nsc describe user --account="$1" --name="$2" --field=iss 2>/dev/null) || return 0
  nsc edit account --name="$1" --rm-sk="$(echo "$key" | tr -d '"')"
  nsc delete user --account="$1" --name="$2"
}}

"""
# How many of an app's earlier users the script looks for.
_ROTATIONS_TO_END = 20
_TOKEN_FILE = '"$work/activation.jwt"'


class NscCommands(RenderedTarget[str]):
    """`own_operators` are the sites under an operator that the collection makes."""

    def __init__(self, rendering: Rendering, logins: Logins, own_operators: Collection[str]) -> None:
        super().__init__(rendering)
        self._logins = logins
        self._own_operators = own_operators

    def render(self, site: Site) -> dict[str, str]:
        if not site.has_operator:
            return {}
        accounts = self._checked_accounts(site)
        ordered = sorted(accounts.values(), key=lambda account: account.name)
        others = {account.name for account in ordered if account.imports}
        others.update(account for _leaf, account in self._rendering.leaf_connections(site))
        others.update(app.place.account for app in self._rendering.topology.apps_at(site.name))
        # An importer that is loaded before its exporter stays without its imports, so one that is both goes twice.
        lines = [
            *(line for account in ordered for entry in account.exports for line in self._export(account, entry)),
            *(_nsc("push", {"account": account.name}) for account in ordered if account.exports),
            *(line for account in ordered for line in self._imports(site, account, accounts)),
            *self._leaves(site),
            *(line for app in self._rendering.topology.apps_at(site.name) for line in _app(app)),
            *(_nsc("push", {"account": account}) for account in sorted(others)),
        ]
        return {f"{site.name}/grants.sh": _START + "".join(f"{line}\n" for line in lines)}

    def _checked_accounts(self, site: Site) -> dict[str, AccountClaims]:
        problems = Problems()
        import_checks.check_site(site, self._rendering.blocks, problems)
        accounts = previewed_accounts(self._rendering, site, site.name in self._own_operators, problems)
        for account in accounts.values():
            imported = Counter(import_of(entry)[:3] for entry in account.imports)
            for _kind, exporter, subject in (item for item, count in imported.items() if count > 1):
                problems.add(
                    f"{site.path}.accounts.{account.name}",
                    f"it imports {subject} from {accounts[exporter].name} under two names, which nsc refuses. Give "
                    "its links from that stream the same api_prefix, or let deploy push the JWTs.",
                )
        for path in self._settings_without_a_command(site):
            if site.name in (*self._own_operators, *self._logins.operators):
                self.notes.append(f"{path} is not in the script. With this site's keys, deploy sees to it.")
            else:
                problems.add(
                    path, "the nsc script holds only exports, imports, leaves and apps. Set this with nsc instead."
                )
        problems.raise_any()
        return accounts

    def _settings_without_a_command(self, site: Site) -> Iterator[str]:
        for account, declared in site.accounts.items():
            for key in ("jetstream", "limits", "mappings", "default_permissions"):
                # A plain `jetstream: true` or `false` tells the collection what the account has.
                if isinstance(declared.get(key), Mapping) and declared[key]:
                    yield f"{site.path}.accounts.{account}.{key}"
        for account in (*site.accounts, site.system_account):
            if self._logins.users(Place(site.name, account)):
                yield f"nats_credentials.users.{Place(site.name, account)}"

    @property
    def _name(self) -> str:
        """The name of each entry. It is not the mark of a deploy's entries, which a deploy would take for its own."""
        return f"links of {self._rendering.topology.name}"

    def _export(self, account: AccountClaims, entry: JSON) -> Iterator[str]:
        latency = entry.get("service_latency", {})
        options = {
            "private": entry.get("token_req"),
            "service": entry["type"] == "service",
            "response-type": entry.get("response_type"),
            "response-threshold": entry.get("response_threshold") and f"{entry['response_threshold']}ns",
            "latency": latency.get("results"),
            "sampling": latency and str(latency["sampling"]).removesuffix("s"),
            "allow-trace": entry.get("allow_trace"),
            "account-token-position": entry.get("account_token_position"),
        }
        yield f"{shlex.join(['add_export', account.name, self._name, entry['subject']])} {_options(options)}"
        claims = ("token_req", "account_token_position", "response_threshold", "service_latency", "allow_trace")
        pieces = [_piece(entry, claim) for claim in claims if entry.get(claim)]
        if entry.get("response_type"):
            pieces.append('!"response_type":"Singleton"')
        yield shlex.join(["require", *pieces])

    def _imports(self, site: Site, account: AccountClaims, accounts: Mapping[str, AccountClaims]) -> Iterator[str]:
        importer = site.accounts[account.name].get("key", account.name)
        for entry in account.imports:
            exporter, local = accounts[entry["account"]].name, entry.get("local_subject")
            command = shlex.join(["add_import", account.name, entry["subject"]])
            options = {
                "name": self._name,
                "local-subject": local,
                "share": entry.get("share"),
                "allow-trace": entry.get("allow_trace"),
            }
            if entry.get("token"):
                granted = {"account": exporter, "subject": entry["subject"], "target-account": importer}
                yield f"{_nsc('generate activation', granted)} --output-file={_TOKEN_FILE}"
                yield f"{command} {_options(options)} --token={_TOKEN_FILE}"
                yield f"rm {_TOKEN_FILE}"
            else:
                public = {
                    "src-account": site.accounts[exporter].get("key", exporter),
                    "remote-subject": entry["subject"],
                    "service": entry["type"] == "service",
                }
                yield f"{command} {_options({**options, **public})}"
            pieces = [_piece(entry, claim) for claim in ("local_subject", "share", "allow_trace")]
            yield shlex.join(["require", *pieces])

    def _leaves(self, site: Site) -> Iterator[str]:
        blocks = self._rendering.blocks
        for leaf, account in self._rendering.leaf_connections(site):
            allowed = ([entry.value for entry in blocks.allowed(leaf, way)] for way in ("publish", "subscribe"))
            template = settings.leaf_template(*allowed)
            permissions = {f"allow-{way}": _list(template[way]["allow"]) for way in ("pub", "sub")}
            options = _options({**permissions, "conn-type": _list(template["allowed_connection_types"])})
            yield f"{shlex.join(['add_login', account, derived_names.leaf_user(leaf)])} {options}"


def _app(app: App) -> Iterator[str]:
    """Add the app's user for this rotation, bring that of the previous one up to date or end it, and end the rest."""
    template = settings.app_template(app)
    options = {f"allow-{way}": _list(template[way]["allow"]) for way in ("pub", "sub")}
    options["allow-pub-response"] = template.get("resp", {}).get("max")
    options["conn-type"] = _list(template["allowed_connection_types"])
    oldest_valid = max(app.rotation - 1, 0) if app.keeps_previous else app.rotation
    for rotation in range(max(app.rotation - _ROTATIONS_TO_END, 0), app.rotation + 1):
        user = [app.place.account, derived_names.app_user(app.name, str(rotation))]
        if rotation < oldest_valid:
            yield shlex.join(["end_login", *user])
        else:
            yield f"{shlex.join(['add_login', *user])} {_options(options)}"


def _piece(entry: JSON, claim: str) -> str:
    """A claim as nsc prints it, for the script's `require`. A claim that the entry lacks has to be absent."""
    if not entry.get(claim):
        return f'!"{claim}"'
    value = json.dumps(entry[claim], ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    # The comma keeps 3 from matching 30. The entry's `type` always follows.
    return f'"{claim}":{value},'


def _nsc(command: str, options: JSON) -> str:
    return f"nsc {command} {_options(options)}"


def _options(options: JSON) -> str:
    """Each value is joined to its option, so that one that begins with a dash stays a value."""
    given = {name: value for name, value in options.items() if value}
    return " ".join(
        f"--{name}" if value is True else f"--{name}={shlex.quote(str(value))}" for name, value in given.items()
    )


def _list(values: list[str]) -> str:
    """nsc reads a list as a line of CSV."""
    return ",".join('"' + value.replace('"', '""') + '"' if "," in value or '"' in value else value for value in values)
