"""A reader of the manual, who makes a page's edits and types its commands in a directory on this machine."""

import json
import os
import shutil
import subprocess

import yaml

from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server
from tests.support import ansible
from tests.support.client import Client
from tests.support.estate import derived_password
from tests.support.manual import DOCS, assert_shown, blocks_of, merged
from tools.loopback import free_port
from tools.servers import NEWEST, binary

EXAMPLE = ansible.ROOT / "examples" / "estate"
# The example's hosts, and those that the guides add.
HOSTS = ("hub-1", "hub-2", "hub-3", "hub-4", "hub-5", "dr-1", "ams", "ber", "par")


class Reader:
    """`replacements` maps text of a page, such as a date or a path, to what stands for it in this test."""

    def __init__(self, directory, **environment):
        self.directory = directory
        self.replacements = {}
        self.environment = ansible.environment(directory, **environment)
        self.environment["PATH"] += f"{os.pathsep}{binary().parent}"
        self._unread = []

    def open(self, page):
        self._unread = [block for block in blocks_of(DOCS / f"{page}.md") if block.edited_file or block.commands]

    @property
    def unread_headings(self):
        return list(dict.fromkeys(block.heading for block in self._unread))

    def follow(self, *headings, failing=()):
        """Follow these sections, or all that are left. A command with a word from `failing` has to fail."""
        for heading in headings or self.unread_headings:
            section = [block for block in self._unread if block.heading == heading]
            assert section, f"no unread section is called {heading}"
            for block in section:
                self._unread.remove(block)
                if block.edited_file:
                    self.edit(block.edited_file, yaml.safe_load(self._replaced(block.text)))
                for command, shown in block.commands:
                    is_to_pass = not any(word in command for word in failing)
                    assert_shown(shown, self.run(self._replaced(command), ok=is_to_pass))

    def edit(self, name, edit):
        path = self.directory / name
        present = yaml.safe_load(path.read_text()) if path.exists() else {}
        if name == "hosts.yml":
            # The guides show an inventory group with all of its hosts.
            present.update({group: {} for group, keys in edit.items() if "hosts" in keys})
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(merged(present, edit), sort_keys=False))

    def run(self, command, ok=True):
        done = subprocess.run(
            ["sh", "-ec", command],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        print(f"$ {command}\n{done.stdout}")
        assert (done.returncode == 0) == ok, f"{command}\n{done.stdout[-8000:]}"
        assert "Traceback" not in done.stdout
        return done.stdout

    def close(self):
        for home in self.directory.glob("run/*"):
            end_server(str(home / "nats.conf"), str(home / "nats.pid"))

    def _replaced(self, text):
        for shown, actual in self.replacements.items():
            text = text.replace(shown, actual)
        return text


class ExampleEstate(Reader):
    """A copy of the example estate, on ports that no other test uses."""

    def __init__(self, directory):
        shutil.copytree(EXAMPLE, directory)
        super().__init__(directory)
        self._clients = []
        self._ports = {}
        for host in HOSTS:
            ports = {f"nats_server_{kind}port": free_port() for kind in ("", "leaf_", "cluster_", "monitor_")}
            self._ports[host] = ports["nats_server_port"]
            self.edit(f"host_vars/{host}.yml", ports)
        self.edit("group_vars/all/settings.yml", {"nats_server_settings": {"lame_duck_grace_period": "1s"}})

    def start(self, version=NEWEST):
        self.open("tutorials/example-estate")
        self.follow("3. Make the secret")
        self.use_version(version)
        self.run("ansible-playbook leafwright.nats.deploy")

    def use_version(self, version):
        self.edit("hosts.yml", {"all": {"vars": {"nats_install_version": version}}})
        self.edit("loopback.yml", {"all": {"vars": {"nats_server_binary": str(binary(version))}}})

    def client(self, place, host, **options):
        """An independent client, logged in as the collection is."""
        vault = (self.directory / "group_vars/all/vault.yml").read_text().partition("|\n")[2].replace(" ", "")
        secret = self.run(f"printf %s '{vault}' | ansible-vault decrypt 2>/dev/null")
        user = f"leafwright-{place.partition('/')[2]}"
        url = f"nats://127.0.0.1:{self._ports[host]}"
        self._clients.append(Client(url, user, derived_password(f"account/{place}", secret), **options))
        return self._clients[-1]

    def login(self, app):
        return json.loads((self.directory / "creds" / f"{app}.json").read_text())

    def app(self, login, **options):
        """An independent client with an app's login."""
        urls = login["url"].split(",")
        self._clients.append(
            Client(urls, login["user"], login["password"], inbox_prefix=login["inbox_prefix"], **options)
        )
        return self._clients[-1]

    def kill(self, *hosts):
        for host in hosts:
            self.run(f"kill -KILL $(cat run/{host}/nats.pid)")

    def lose_disks(self, *hosts):
        self.kill(*hosts)
        for host in hosts:
            shutil.rmtree(self.directory / "run" / host / "data")

    def close(self):
        for client in self._clients:
            client.close()
        super().close()
