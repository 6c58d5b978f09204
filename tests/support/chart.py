"""What a pod makes of Helm values, as far as ours rely on it."""

import json
import re


def environment(values, secrets):
    """Kubernetes fills `$(NAME)` in from the variables before, and the chart lists them by name."""
    filled = {}
    for name, given in sorted(values["container"]["env"].items()):
        if isinstance(given, dict):
            reference = given["valueFrom"]["secretKeyRef"]
            filled[name] = secrets[reference["name"]][reference["key"]]
        else:
            filled[name] = re.sub(r"\$\((\w+)\)", lambda found: filled[found[1]], given)
    return filled


def config_text(settings):
    return re.sub(r'"<< (.*?) >>"', r"\1", json.dumps(settings, indent=1))[1:-1]
