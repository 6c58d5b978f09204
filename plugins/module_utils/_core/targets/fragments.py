"""Each site's grants and flags as files to include, for configs that users keep themselves."""

from __future__ import annotations

from ..conf.emit import emit
from ..nats.schema import JSON
from ..topology import derived_names
from ..topology.model import Site
from .target import Target

MARK = "# Written by leafwright.nats.render."


class Fragments(Target[str]):
    def render(self, site: Site) -> dict[str, str]:
        rendering, texts = self._rendering, {}
        for account, blocks in rendering.account_blocks(site).items() if not site.has_operator else ():
            texts[f"{site.name}/accounts/{account}.conf"] = _text(f"inside account {account}", blocks)
        for leaf, account in rendering.leaf_connections(site) if not site.has_operator else ():
            path = f"{site.name}/leaves/{derived_names.leaf_user(leaf).removeprefix('leaf-')}.conf"
            where = f"inside the user of account {account} that leaf {leaf} logs in as"
            texts[path] = _text(where, {"permissions": rendering.blocks.permissions(leaf)})
        if site.version:
            flags = rendering.declared_flags(site)
            tree = {"feature_flags": flags} if flags else {}
            texts[f"{site.name}/feature_flags.conf"] = _text("at the top level", tree)
        return texts


def _text(where: str, tree: JSON) -> str:
    return f"{MARK} Include it {where}.\n{emit(tree)}"
