"""Deploy the example on loopback, load its links, lose a disk, switch to a standby, run apps, and break a grant."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path
from typing import Any

import nats
from nats.aio.client import Client
from nats.js.api import StreamInfo

from ansible_collections.leafwright.nats.plugins.module_utils._core.jwt.nkeys import password
from ansible_collections.leafwright.nats.plugins.module_utils._host.services import end_server

from .demo_apps import DECLARATION, run_apps
from .demo_writer import keep_writing
from .loopback import free_port, wait_for
from .servers import NEWEST, ROOT, binary

EXAMPLE = ROOT / "examples" / "loopback"
HOSTS = {"hub": "hub-1", "ams": "edge-ams"}
MESSAGES, SIZE = 400, 16 * 1024
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PRIMARY = "hub/ORDERS/PAYMENTS"
STANDBY = "ams/SHOP/PAYMENTS"


class Demo:
    def __init__(self, directory: Path) -> None:
        self.directory, self._secret = directory, secrets.token_hex(32)
        self._ports = {
            host: {f"nats_server_{kind}port": free_port() for kind in ("", "leaf_", "monitor_")}
            for host in HOSTS.values()
        }
        shutil.copytree(EXAMPLE, directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("run"))
        # The example's usual ports may be taken by a server of the user's own.
        (directory / "host_vars").mkdir()
        for host, ports in self._ports.items():
            variables = {**ports, "nats_server_binary": str(binary())}
            (directory / "host_vars" / f"{host}.json").write_text(json.dumps(variables))

    def play(self, name: str, passes: bool = True) -> list[dict[str, Any]]:
        """Run a playbook, and return its report's links. Ansible's own output is shown only for a surprise."""
        report = self.directory / "report.json"
        self._run(name, passes, nats_verify_report=str(report), nats_creds_dir=str(self.directory / "creds"))
        links: list[dict[str, Any]] = json.loads(report.read_text())["links"]
        return links

    def plan(self) -> list[str]:
        """Its lines, without the digest."""
        quoted = re.findall(r'^ {8}("[-+~!P].*"),?$', self._run("plan", passes=True), re.MULTILINE)
        return [json.loads(line) for line in quoted]

    def _run(self, name: str, passes: bool, **variables: str) -> str:
        print(f"   $ ansible-playbook -i hosts.yml leafwright.nats.{name}", flush=True)
        command = [str(Path(sys.executable).with_name("ansible-playbook")), "-i", "hosts.yml"]
        with subprocess.Popen(
            [*command, f"leafwright.nats.{name}", "-e", json.dumps(variables)],
            cwd=self.directory,
            env={
                **os.environ,
                "NATS_SECRET": self._secret,
                "ANSIBLE_COLLECTIONS_PATH": str(ROOT / ".dev"),
                "ANSIBLE_PIPELINING": "true",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate()[0]
            finally:
                # Ansible's workers outlive a killed play, and would start a server after the clean-up.
                if process.returncode is None:
                    process.communicate()
        if (process.returncode == 0) != passes:
            raise SystemExit(f"{output}\nThe playbook {name} should have {'passed' if passes else 'failed'}.")
        return output

    async def publish(self, place: str, subject: str) -> None:
        client = await self._connect(place)
        for _number in range(MESSAGES):
            await client.jetstream().publish(subject, b"." * SIZE)
        await client.close()
        print(f"   {MESSAGES} messages, {MESSAGES * SIZE / 1e6:.1f} MB, to {subject} in {place}", flush=True)

    async def stream_info(self, address: str) -> StreamInfo:
        """Ask a stream's own server about it, over a new connection."""
        place, _slash, name = address.rpartition("/")
        client = await self._connect(place)
        info = await client.jetstream().stream_info(name)
        await client.close()
        return info

    async def holdings(self, address: str) -> str:
        state = (await self.stream_info(address)).state
        return f"the copy holds {state.messages} messages, {state.bytes / 1e6:.1f} MB"

    def edit_topology(self, old: str, new: str) -> None:
        """Replace some text of the topology file, and print the lines that are new."""
        path = self.directory / "group_vars" / "all.yml"
        before = path.read_text()
        after = before.replace(old, new)
        path.write_text(after)
        for line in after.splitlines():
            if line not in before.splitlines():
                print(f"   + {line.strip()}")

    async def deploy_under_writer(self, addresses: list[str], subject: str) -> Counter[str]:
        """Deploy while a writer publishes to whichever stream takes it. Return the acknowledgements by stream."""
        clients = {address: await self._connect(address.rpartition("/")[0]) for address in addresses}
        stop = asyncio.Event()
        writer = asyncio.create_task(keep_writing(clients, subject, stop))
        await asyncio.to_thread(self.play, "deploy")
        stop.set()
        acknowledged = await writer
        for client in clients.values():
            await client.close()
        return acknowledged

    def remove_flow_control_import(self) -> None:
        """Do what a hand-written config most often gets wrong."""
        config = self.directory / "run" / HOSTS["hub"] / "nats.conf"
        lines = config.read_text().splitlines(keepends=True)
        doomed = [line for line in lines if "$JS.FC." in line and "account:" in line]
        for line in doomed:
            print(f"   - {line.strip()}")
        config.write_text("".join(line for line in lines if line not in doomed))
        loaded_at = self._hub_loaded_at()
        os.kill(int(config.with_name("nats.pid").read_text()), signal.SIGHUP)
        wait_for(lambda: self._hub_loaded_at() != loaded_at, "the hub to reload")

    def lose_disk(self, site: str) -> None:
        home = self.directory / "run" / HOSTS[site]
        end_server(str(home / "nats.conf"), str(home / "nats.pid"))
        shutil.rmtree(home)

    def stop_servers(self) -> None:
        for home in self.directory.glob("run/*"):
            end_server(str(home / "nats.conf"), str(home / "nats.pid"))

    async def _connect(self, place: str) -> Client:
        site, account = place.split("/")
        url = f"nats://127.0.0.1:{self._ports[HOSTS[site]]['nats_server_port']}"
        return await nats.connect(
            url, user=f"leafwright-{account}", password=password(self._secret, f"account/{place}")
        )

    def _hub_loaded_at(self) -> str:
        url = f"http://127.0.0.1:{self._ports[HOSTS['hub']]['nats_server_monitor_port']}/varz"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as answer:
            return str(json.load(answer)["config_load_time"])


def show(links: list[dict[str, Any]], remarks: list[str] | None = None) -> None:
    for link, remark in zip(links, remarks or [""] * len(links)):
        route = f"{link['from']} -> {link['to']}"
        print(f"   {link['name']:<11} {link['verdict']:<10} {route:<44} {remark}".rstrip())
        if not link["ok"]:
            print(f"      reason:  {link['reason']}")
            for gap in link["missing"]:
                print(f"      missing: {gap['purpose']}, {gap['subject']} ({gap['where']})")
            print(f"      fix:     {link['fix']}")


def show_holdings(demo: Demo) -> None:
    links = demo.play("verify")
    show(links, [asyncio.run(demo.holdings(link["to"])) for link in links])


def add_standby(demo: Demo) -> None:
    streams = f"    {PRIMARY}: {{subjects: [payments.>]}}\n    {STANDBY}: {{}}\n"
    link = f"    payments: {{from: {PRIMARY}, to: {STANDBY}, mode: standby, primary: origin}}\n"
    demo.edit_topology("\n  links:\n", f"{streams}\n  links:\n{link}")
    demo.play("deploy")


def switch_to_standby(demo: Demo) -> None:
    """Switch under a running writer, and compare what each end holds with what the writer got acknowledged."""
    demo.edit_topology("primary: origin", "primary: copy")
    acknowledged = asyncio.run(demo.deploy_under_writer([PRIMARY, STANDBY], "payments.card"))
    total = acknowledged.total()
    print(
        f"   The writer got {total} acknowledged: {acknowledged[PRIMARY]} at hub, then {acknowledged[STANDBY]} at ams."
    )
    # The writer's last message may still be on its way to the new mirror. A real shortfall is reported below.
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: asyncio.run(demo.stream_info(PRIMARY)).state.messages >= total, timeout=10)
    ends = {address: asyncio.run(demo.stream_info(address)) for address in (STANDBY, PRIMARY)}
    for address, info in ends.items():
        role = "mirror" if info.config.mirror else "primary"
        print(f"   {address:<20} {role:<8} holds {info.state.messages} of {total} acknowledged")
    if any(info.state.messages != total for info in ends.values()):
        raise SystemExit("Each end should hold exactly the messages that were acknowledged.")


def perform(demo: Demo) -> None:
    print(f"1. Plan and start a hub with two accounts and a leaf: examples/loopback, on nats-server {NEWEST}.")
    print("\n".join(f"   {line}" for line in demo.plan()))
    show(demo.play("deploy"))
    print("\n2. Send more down each link than can pass without flow control.")
    asyncio.run(demo.publish("ams/SHOP", "orders.ams.new"))
    asyncio.run(demo.publish("hub/ORDERS", "catalog.item"))
    show_holdings(demo)
    print("\n3. The edge loses its disk. A deploy starts its outbox after what the hub holds, so no new order is lost.")
    demo.lose_disk("ams")
    demo.play("deploy")
    asyncio.run(demo.publish("ams/SHOP", "orders.ams.new"))
    show_holdings(demo)
    print("\n4. Add a stream with a standby at the edge, then switch to the standby while a writer keeps publishing.")
    add_standby(demo)
    switch_to_standby(demo)
    print("\n5. Declare a publisher and a worker. Each gets a login that can do that, and nothing else.")
    demo.edit_topology("\n  links:\n", f"{DECLARATION}\n  links:\n")
    demo.play("deploy")
    asyncio.run(run_apps(demo.directory / "creds", MESSAGES, SIZE))
    print("\n6. Take one grant out of the hub's config. The link is idle, so the server itself reports nothing wrong.")
    demo.remove_flow_control_import()
    show(demo.play("verify", passes=False))


def interrupt(received: int, _frame: object) -> None:
    for number in INTERRUPTS:
        signal.signal(number, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.write(2, b"\nCleaning up, as soon as the running playbook has ended.\n")
    sys.exit(128 + received)


def main() -> None:
    for number in INTERRUPTS:
        signal.signal(number, interrupt)
    with tempfile.TemporaryDirectory(prefix="leafwright-demo-") as directory:
        demo = Demo(Path(directory).resolve())
        try:
            perform(demo)
        finally:
            demo.stop_servers()
    print("\nThe servers are stopped and their files are gone.")


if __name__ == "__main__":
    main()
