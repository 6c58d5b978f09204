"""Run `helm template` on the real chart, and start a server on loopback as its pod would start one."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.server import monitor
from tools.loopback import free_port, wait_for
from tools.servers import binary

CHART = os.environ.get("TEST_HELM_CHART")
needs_helm = pytest.mark.skipif(
    not (CHART and shutil.which("helm")), reason="this needs helm, and the NATS chart's directory in TEST_HELM_CHART"
)


class Release:
    """`secrets` holds the keys of each Kubernetes Secret by its name. `own_values` are what the user adds to ours."""

    def __init__(self, directory, secrets, own_values=None):
        self.directory, self._secrets, self._own_values = directory, secrets, own_values or {}
        self.port, self.leaf_port, self.monitor_port = free_port(), free_port(), free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self._process = None

    def template(self, values_file):
        """The release's objects, by their kind and name."""
        on_loopback = {
            "nats": {"port": self.port},
            "monitor": {"enabled": False},
            "leafnodes": {"port": self.leaf_port, "merge": {"host": "127.0.0.1"}},
            "merge": {"host": "127.0.0.1", "http": f"127.0.0.1:{self.monitor_port}"},
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        command = ["helm", "template", "nats", CHART, "--values", values_file]
        for name, values in (("loopback", {"config": on_loopback}), ("own", self._own_values)):
            (self.directory / f"{name}.yaml").write_text(yaml.safe_dump(values))
            command += ["--values", self.directory / f"{name}.yaml"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(done.stdout) if one}

    def start(self, values_file, version):
        objects = self.template(values_file)
        pod = objects["StatefulSet", "nats"]["spec"]["template"]["spec"]
        container = pod["containers"][0]
        text = objects["ConfigMap", "nats-config"]["data"]["nats.conf"]
        for mount in container["volumeMounts"]:
            text = text.replace(f'"{mount["mountPath"]}', f'"{self._mounted(mount, pod["volumes"])}')
        (self.directory / "nats.conf").write_text(text)
        with (self.directory / "server.log").open("w") as log:
            command = [binary(version), "-c", self.directory / "nats.conf"]
            self._process = subprocess.Popen(command, env=self.environment(container), stdout=log, stderr=log)
        wait_for(lambda: self._process.poll() is not None or self.monitor("healthz"), "the start")
        assert self._process.poll() is None, (self.directory / "server.log").read_text()

    def _mounted(self, mount, volumes):
        """A directory in place of a volume, with the files of its Secret if it has one."""
        place = self.directory / "volumes" / mount["name"]
        place.mkdir(parents=True, exist_ok=True)
        for volume in volumes:
            if volume["name"] == mount["name"] and "secret" in volume:
                for key, content in self._secrets[volume["secret"]["secretName"]].items():
                    (place / key).write_text(content)
        return place

    def environment(self, container):
        """Kubernetes fills `$(NAME)` in from the variables before it."""
        filled = {}
        for variable in container["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                filled[variable["name"]] = self._secrets[reference["name"]][reference["key"]]
            elif "valueFrom" in variable:
                filled[variable["name"]] = "nats-0"
            else:
                filled[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda found: filled[found[1]], variable["value"])
        return filled

    def monitor(self, page):
        return monitor(self.monitor_port, page)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
