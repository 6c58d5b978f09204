"""Servers of an Estate that run from a hand-written tree, and that the collection may only splice into."""

import socket

from tests.support.client import Client
from tests.support.server import start_process
from tools.loopback import wait_for


def login(user):
    return {"user": user, "password": f"hush-{user}"}


def user(name):
    return f"{{ user: {name}, password: hush-{name} }}"


class ByHand:
    """Every password is `hush-` and the user's name. An account's user is called after it, in lower case."""

    def __init__(self, estate):
        self.estate, self._processes, self._clients = estate, [], []
        self.credentials = {"accounts": {}, "leaves": {}}
        estate.variables.update(nats_server_config_mode="splice", nats_credentials=self.credentials)
        del estate.variables["nats_secret"]

    def start(self, name, body, files=None, domain=None, version=None, monitored=True):
        host, home = self.estate.host(name, version), self.estate.directory / name
        lines = [
            f"# {name}, kept by the platform team",
            f"server_name = {name}",
            f"listen:      127.0.0.1:{host['nats_server_port']}   // clients",
            *([f"http:        127.0.0.1:{host['nats_server_monitor_port']}"] if monitored else []),
            f'pid_file:    "{home}/nats.pid"',
            f'log_file:    "{home}/nats.log"',
            'lame_duck_grace_period: "1s"',
            f'jetstream {{ store_dir: "{home}/data"{f", domain: {domain}" if domain else ""} }}',
            "system_account: SYS",
        ]
        for path, text in {"nats.conf": "\n".join([*lines, body]), **(files or {})}.items():
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_bytes(text.encode())
        self._processes.append(start_process(host["nats_server_binary"], home / "nats.conf"))
        wait_for(lambda: self._processes[-1].poll() is not None or self._answers(name), f"{name} to start")
        assert self._processes[-1].poll() is None

    def _answers(self, name):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.estate.hosts[name]["nats_server_port"])) == 0

    def leaf_port(self, name):
        return self.estate.host(name)["nats_server_leaf_port"]

    def allow(self, site, *accounts):
        """Give the collection the logins of these accounts."""
        self.credentials["accounts"].update({f"{site}/{account}": login(account.lower()) for account in accounts})

    def client(self, host, account):
        self._clients.append(Client(self.estate.url(host), **login(account.lower())))
        return self._clients[-1]

    def files(self, *hosts):
        paths = (path for host in hosts for path in (self.estate.directory / host).rglob("*.conf*"))
        return {str(path.relative_to(self.estate.directory)): path.read_bytes() for path in paths if path.is_file()}

    def close(self):
        for client in self._clients:
            client.close()
        for process in self._processes:
            process.kill()
            process.wait()
