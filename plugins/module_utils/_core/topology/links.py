"""Turn each declared link into single links, with their kind, names and source config."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

from ..base.errors import SHOWN_PROBLEMS, Problems, suggest
from ..nats import subjects
from ..nats.schema import JSON
from ..nats.subject_table import API
from . import derived_names, standbys
from .model import Link, Route, Wiring
from .objects import BUCKET_PREFIX, Address, Consumer, Place, Stream, declare_consumer
from .routes import Routes
from .sites import MEMBER_PLACEHOLDER, DeclaredSites, for_member


def route_or_problem(routes: Routes, origin: Place, target: Place, path: str, problems: Problems) -> Route | None:
    route = routes.between(origin, target)
    if route is None:
        problems.add(
            path,
            f"no leaf connection joins {origin.site} and {target.site}. Make one a leaf of the other with leaf_of.",
        )
    return route


class Links:
    def __init__(
        self, sites: DeclaredSites, routes: Routes, streams: Mapping[Address, Stream], problems: Problems
    ) -> None:
        self._sites, self._routes, self._streams, self._problems = sites, routes, streams, problems
        # Copies of a fleet that has no members yet.
        self.unfed: list[Stream] = []
        # The declared origin and copy of each standby link, and which of them is the primary.
        self.standbys: list[tuple[Address, Address, Address]] = []

    def expand(self, name: str, given: JSON) -> Iterator[Link]:
        path, absent = f"links.{name}", given.get("state") == "absent"
        origins = self.streams_at(given["from"], f"{path}.from", absent)
        if not given["to"]:
            self._problems.add(f"{path}.to", "name at least one copy.")
        if "primary" in given and given.get("mode") != "standby":
            self._problems.add(f"{path}.primary", "only a standby can take over. Add mode: standby, or remove this.")
        if "term" in given and given.get("mode") != "standby":
            self._problems.add(f"{path}.term", "only a standby link has terms. Add mode: standby, or remove this.")
        for target in given["to"]:
            copies = self.streams_at(target, f"{path}.to", absent)
            fleets = [
                site for site in (given["from"].split("/")[0], target.split("/")[0]) if site in self._sites.fleets
            ]
            if len(set(fleets)) > 1:
                self._problems.add(path, "a link cannot join two fleets. Copy through a stream on the hub.")
                continue
            self.unfed += () if origins else copies
            if len(fleets) == 2:
                pairs = list(zip(origins, copies))
            else:
                pairs = [(origin, copy) for origin in origins for copy in copies]
            for origin, copy in pairs:
                members = [end.address.site for end in (origin, copy) if self._sites.by_name[end.address.site].fleet]
                own = for_member(given, members[0]) if members else given
                is_standby = given.get("mode") == "standby"
                link = self._standby(name, own, origin, copy) if is_standby else self._link(name, own, origin, copy)
                if link:
                    yield link

    def streams_at(self, text: str, path: str, may_be_gone: bool = False) -> list[Stream]:
        """The streams or buckets that `site/ACCOUNT/NAME` stands for."""
        site, account, name = text.split("/")
        found = []
        for place in self._sites.places(site, account, path) or ():
            plain = self._streams.get(Address(*place, name))
            buckets = (self._streams.get(Address(*place, prefix + name)) for prefix in BUCKET_PREFIX.values())
            matches = ([plain] if plain else []) + [bucket for bucket in buckets if bucket and bucket.bucket]
            if len(matches) > 1:
                self._problems.add(path, f"{text} is both a stream and a bucket. Rename one.")
            elif matches and matches[0].absent and not may_be_gone:
                self._problems.add(path, f"{text} has state: absent. Mark this as absent too.")
            elif matches or may_be_gone:
                found.append(matches[0] if matches else Stream(Address(*place, name), path, {}, managed=False))
            else:
                shown = self._streams.values() if len(self._problems) < SHOWN_PROBLEMS else ()
                known = [stream.path.partition(".")[2] for stream in shown]
                advice = suggest(text, known) or " Declare it, with managed: false if it is someone else's."
                self._problems.add(path, f"{text} is not among the streams or buckets.{advice}")
                break
        return found

    def _standby(self, name: str, given: JSON, origin: Stream, copy: Stream) -> Link | None:
        """A mirror from whichever end is the primary."""
        is_fleet = any(self._sites.by_name[end.address.site].fleet for end in (origin, copy))
        if not standbys.check_declaration(f"links.{name}", given, origin, copy, is_fleet, self._problems):
            return None
        mirror = {**given, "mode": "mirror"}
        forward, backward = self._link(name, mirror, origin, copy), self._link(name, mirror, copy, origin)
        if not forward or not backward:
            return None
        if given.get("primary") == "copy":
            forward, backward = backward, forward
        self.standbys.append((origin.address, copy.address, forward.origin))
        return replace(forward, standby=backward.wiring, term=given.get("term", 0))

    def _link(self, name: str, given: JSON, origin: Stream, copy: Stream) -> Link | None:
        path = f"links.{name}"
        ends = origin.address, copy.address
        if ends[0] == ends[1]:
            self._problems.add(path, "from and to are the same stream. Name another stream as the copy.")
            return None
        route = route_or_problem(self._routes, ends[0].place, ends[1].place, path, self._problems)
        if route is None:
            return None
        absent = given.get("state") == "absent" or any(self._sites.by_name[end.site].retired for end in ends)
        mirror = given.get("mode") == "mirror"
        kind = given.get("consumer", "auto")
        if kind == "auto":
            kind = "ephemeral" if origin.retention == "limits" else "durable"
        if not absent:
            self._check_kind(path, given, kind, origin)
        api_prefix = self._api_prefix(path, given, route)
        transforms = self._transforms(path, given, origin, copy)
        source: JSON = {"name": ends[0].name, **({"external": {"api": api_prefix}} if route else {})}
        start = {"opt_start_seq": given.get("start_sequence"), "opt_start_time": given.get("start_time")}
        start = {key: value for key, value in start.items() if value}
        renames = any(transform["dest"] for transform in transforms)
        durable = None
        if kind == "durable":
            durable = self._durable(path, given, ends, [transform["src"] for transform in transforms], start)
            deliver = durable.config["deliver_subject"]
            source["consumer"] = {"name": durable.name, "deliver_subject": deliver}
        else:
            prefix = given.get("deliver_prefix", derived_names.deliver_subject(*ends)) if route else ""
            deliver = f"{prefix}.>" if prefix else "$JS.M.>" if mirror else "$JS.S.>"
            source.update(start)
            if prefix:
                source["external"]["deliver"] = prefix
        if renames or (not durable and len(transforms) > 1) or "subject_transforms" in given:
            source["subject_transforms"] = transforms
        elif transforms and not durable:
            source["filter_subject"] = transforms[0]["src"]
        wiring = Wiring(kind, *ends, api_prefix, durable.name if durable else "*", deliver, name)
        allow = frozenset(given.get("allow", ()))
        continues = given.get("on_change") == "continue"
        return Link(name, wiring, source, durable, mirror, absent, allow, given.get("verify", {}), continues)

    def _check_kind(self, path: str, given: JSON, kind: str, origin: Stream) -> None:
        add, retention = self._problems.add, origin.retention
        if kind == "managed" and retention == "limits":
            add(
                f"{path}.consumer",
                "the server manages a durable only on a workqueue or interest origin, and this one has limits "
                "retention. Use ephemeral or durable.",
            )
        if kind == "ephemeral" and retention != "limits" and "message_loss" not in given.get("allow", ()):
            add(
                f"{path}.consumer",
                f"an ephemeral consumer acknowledges nothing, so it can lose messages of a {retention} origin. "
                "Use durable, or on servers before 2.14 add allow: [message_loss].",
            )
        if "durable" in given and kind != "durable":
            add(f"{path}.durable", f"this link's consumer is {kind}. Add consumer: durable, or remove this.")
        if "deliver_prefix" in given and kind == "durable":
            add(f"{path}.deliver_prefix", "a durable has no deliver prefix. Use durable.deliver_subject.")
        starts = [key for key in ("start_sequence", "start_time") if key in given]
        if len(starts) > 1:
            add(path, "start_sequence and start_time exclude each other. Keep one.")
        elif starts and retention == "workqueue":
            add(f"{path}.{starts[0]}", "a workqueue is always read from its first message. Remove this.")

    def _api_prefix(self, path: str, given: JSON, route: Route) -> str:
        chosen = given.get("api_prefix", "")
        if not route:
            for key in {"api_prefix", "deliver_prefix"}.intersection(given):
                self._problems.add(f"{path}.{key}", "both ends are in one account, so there is no prefix. Remove it.")
            return ""
        prefixes = self._routes.api_prefixes(route, chosen)
        last_import = max((index for index, boundary in enumerate(route) if not boundary.leaf), default=None)
        if chosen and last_import is None and chosen != prefixes[-1]:
            self._problems.add(
                f"{path}.api_prefix",
                f"across a leaf alone, the prefix follows from the origin's domain and is {prefixes[-1]}. "
                "Set the site's domain instead.",
            )
        elif chosen and last_import is not None:
            domains = (self._sites.by_name[boundary.copy_side.site].domain for boundary in route[last_import:])
            if chosen == API or chosen in map(derived_names.domain_prefix, domains):
                self._problems.add(f"{path}.api_prefix", f"{chosen} is the importing site's own API. Choose another.")
        return prefixes[-1]

    def _transforms(self, path: str, given: JSON, origin: Stream, copy: Stream) -> list[JSON]:
        """Filters and transforms as one list: a filter is a transform with no destination."""
        filters = list(dict.fromkeys(given.get("filter_subjects", ())))
        transforms = [
            {"src": t.get("src") or ">", "dest": t.get("dest", "")} for t in given.get("subject_transforms", ())
        ]
        if origin.bucket == "kv":
            old, new = (f"$KV.{end.address.name.removeprefix('KV_')}." for end in (origin, copy))
            filters = [key if key.startswith(old) else old + key for key in filters]
            if copy.bucket == "kv" and old != new and not transforms:
                transforms = [{"src": key, "dest": _renamed(key, old, new)} for key in filters or [f"{old}>"]]
        if copy.bucket and not given.get("subject_transforms"):
            if copy.bucket != origin.bucket:
                self._problems.add(f"{path}.to", "a bucket can only copy a bucket of the same kind.")
            elif copy.bucket == "object" and copy.address.name != origin.address.name:
                self._problems.add(f"{path}.to", "objects name their store, so the copy needs the same name.")
        taken = {transform["src"] for transform in transforms}
        transforms += [{"src": subject, "dest": ""} for subject in filters if subject not in taken]
        for first, second in combinations((transform["src"] for transform in transforms), 2):
            if subjects.overlaps(first, second):
                self._problems.add(path, f"the filters {first} and {second} overlap, which the server refuses.")
        for transform in transforms:
            fault = subjects.transform_fault(transform["src"], transform["dest"])
            if MEMBER_PLACEHOLDER in transform["src"] + transform["dest"]:
                fault = f"{MEMBER_PLACEHOLDER} only has a meaning where one end is a fleet"
            if fault:
                self._problems.add(path, f"cannot copy {transform['src']} as '{transform['dest']}': {fault}.")
        return transforms

    def _durable(
        self, path: str, given: JSON, ends: tuple[Address, Address], filters: list[str], start: JSON
    ) -> Consumer:
        consents = {"recopy": "recreate", "message_loss": "message_loss"}
        config = {
            "deliver_subject": derived_names.deliver_subject(*ends),
            "ack_policy": "flow_control",
            "filter_subjects": filters,
            "allow": [consents[word] for word in given.get("allow", ()) if word in consents],
            **(dict(list(start.items())[:1]) or {"deliver_policy": "all"}),
            **given.get("durable", {}),
        }
        name = config.get("name") or derived_names.durable_name(*ends)
        return declare_consumer(ends[0], name, path, config, self._problems)


def _renamed(key: str, old: str, new: str) -> str:
    stars = iter(range(1, len(key)))
    return new + ".".join(f"${next(stars)}" if token == "*" else token for token in key[len(old) :].split("."))
