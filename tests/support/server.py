"""One real nats-server on loopback, run from a config that a test wrote."""

import json
import os
import signal
import subprocess
import urllib.request

from tools.loopback import free_port, wait_for
from tools.servers import NEWEST, binary

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def monitor(port, page):
    """A page of a server's monitoring port, or None while it does not answer."""
    try:
        with _DIRECT.open(f"http://127.0.0.1:{port}/{page}", timeout=10) as answer:
            return json.load(answer)
    except OSError:
        return None


def check_config(path, version=NEWEST, env=None):
    """The finished `nats-server -t`; the digest or the error is in its stderr."""
    return subprocess.run([binary(version), "-t", "-c", path], capture_output=True, text=True, env=env)


def start_process(program, config, **options):
    """Start a server without the collection, which would start a mute node again.

    With a single thread for its goroutines, a node of nats-server 2.10 does not run into the race that makes it mute.
    """
    may_start_mute = "/2.10." in str(program) and "routes" in config.read_text(errors="replace")
    environment = {**os.environ, "GOMAXPROCS": "1"} if may_start_mute else None
    return subprocess.Popen([program, "-c", config], env=environment, **options)


class Server:
    """`body` is the config without its name, ports and JetStream block, which are added here."""

    def __init__(self, directory, body="", version=NEWEST, domain=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.version, self.domain = directory, version, domain
        self.port, self.monitor_port = free_port(), free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.config, self.log = directory / "server.conf", directory / "server.log"
        self.write(body)
        self.start()

    def write(self, body):
        domain = f', domain: "{self.domain}"' if self.domain else ""
        self.config.write_text(
            f'server_name: "{self.directory.name}"\nlisten: "127.0.0.1:{self.port}"\n'
            f'http: "127.0.0.1:{self.monitor_port}"\npid_file: "{self.directory}/server.pid"\n'
            f'jetstream {{ store_dir: "{self.directory}/data"{domain} }}\n{body}\n'
        )

    def start(self):
        with self.log.open("a") as log:
            self.process = start_process(binary(self.version), self.config, stdout=log, stderr=log)
        wait_for(lambda: self.process.poll() is not None or self.monitor("healthz?js-enabled-only=true"), "the start")
        assert self.process.poll() is None, self.log.read_text()

    def reload(self, body=None):
        if body is not None:
            self.write(body)
        loaded = self.monitor("varz")["config_load_time"]
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.monitor("varz")["config_load_time"] != loaded, f"a reload; see {self.log}")

    def monitor(self, page):
        return monitor(self.monitor_port, page)

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(30)


def wait_for_members(servers):
    """Wait until a new cluster's meta leader lists every server."""

    def all_have_joined():
        for server in servers:
            meta = (server.monitor("jsz") or {}).get("meta_cluster") or {}
            if meta.get("leader") == server.directory.name:
                members = {meta["leader"], *(peer["name"] for peer in meta.get("replicas") or ())}
                return members >= {server.directory.name for server in servers}
        return False

    wait_for(all_have_joined, "every node to join its cluster", 60)
