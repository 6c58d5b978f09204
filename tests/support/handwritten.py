"""Configs as people write them, one entry a line, and a reader of the audit's fixes that applies them to the text."""

import re

CREATE, CREATE_FILTERED = "$JS.API.CONSUMER.CREATE.EVENTS", "$JS.API.CONSUMER.CREATE.EVENTS.>"
FC_V1, FC_V2, DELIVER = "$JS.FC.EVENTS.>", "$JS.FC.*.*.EVENTS.>", "DELIVER.COPY.>"
LINK = (CREATE, CREATE_FILTERED, FC_V1, FC_V2, DELIVER)
V2_ON = "feature_flags { js_ack_fc_v2: true }\n"


def without(entries, *dropped):
    return [entry for entry in entries if entry not in dropped]


def _kind(subject):
    return "service" if subject.startswith("$JS.") and not subject.startswith("$JS.S") else "stream"


def accounts(exported=LINK, imported=None, options=", accounts: [ TARGET ]"):
    """ORIGIN exports these subjects and TARGET imports them, with the API under ACC.ORIGIN.API."""
    exports = "".join(f'      {{ {_kind(subject)}: "{subject}"{options} }}\n' for subject in exported)
    imports = "".join(
        f'      {{ {_kind(subject)}: {{ account: ORIGIN, subject: "{subject}" }}, '
        f'to: "{subject.replace("$JS.API", "ACC.ORIGIN.API")}" }}\n'
        for subject in (exported if imported is None else imported)
    )
    return f"""accounts {{
  ORIGIN {{
    jetstream: enabled
    users: [ {{ user: origin, password: hush-origin }} ]
    exports: [ # the exports of account ORIGIN
{exports}    ]
  }}
  TARGET {{
    jetstream: enabled
    users: [ {{ user: target, password: hush-target }} ]
    imports: [ # the imports of account TARGET
{imports}    ]
  }}
}}
"""


def requests(domain):
    """What the sourcing side of a leaf link sends."""
    return [subject.replace("$JS.API", f"$JS.{domain}.API") for subject in without(LINK, DELIVER)]


REPLIES = (DELIVER, "$JSC.R.>")


def hub(publish, subscribe, port=7422):
    publish, subscribe = ("".join(f'          "{subject}"\n' for subject in way) for way in (publish, subscribe))
    return f"""leafnodes {{ listen: "127.0.0.1:{port}" }}
accounts {{
  MAIN {{
    jetstream: enabled
    users: [
      {{ user: hub, password: hush-hub }}
      {{ user: edge, password: hush-edge, permissions: {{
        publish: {{ allow: [ # the publish allow list of user edge
{publish}        ] }}
        subscribe: {{ allow: [ # the subscribe allow list of user edge
{subscribe}        ] }}
      }} }}
    ]
  }}
}}
"""


def leaf(port=7422, remote=""):
    return f"""accounts {{ SHOP {{ jetstream: enabled, users: [ {{ user: leaf, password: hush-leaf }} ] }} }}
leafnodes {{ remotes: [ {{
  url: "nats://edge:hush-edge@127.0.0.1:{port}", account: SHOP
  {remote}
}} ] }}
"""


def with_fix(text, found):
    """The text of the finding's file, after doing what its fix says."""
    lines = text.split("\n")
    at = found.line - 1
    steps = re.findall(r"^(\S.*):\n  (.*)", found.fix, re.MULTILINE)
    if found.fix.startswith("Remove "):
        del lines[at]
    for instruction, entry in steps:
        if instruction == "Replace it with":
            lines[at] = entry
        elif instruction == "Add to this export":
            lines[at] = lines[at].replace("{", f"{{ {entry},", 1)
        else:
            (opening,) = (n for n, line in enumerate(lines) if line.endswith(instruction.replace("Add to", "#")))
            lines.insert(opening + 1, entry)
    assert lines != text.split("\n"), found
    return "\n".join(lines)
