"""What can be seen of a host's server without parsing its config: files, digests, versions and its VARZ."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable
from typing import Any

from .._core.base import units
from .._core.base.errors import Failure
from .._core.deploy.messages import Glance, Inspection
from .._core.nats.versions import Version
from .._core.targets.stamps import HEADER, record_in
from .._core.topology.host_settings import Host
from . import files
from .monitoring_port import local_address, read_page
from .services import Service, service_of
from .store import Store


def glance(host: Host) -> Glance | None:
    """Look at a running server whose config the collection wrote. Return None in any other state."""
    path = host.config_file
    service = service_of(host)
    text = files.read(path) or b""
    if not text.startswith(HEADER.encode()) or os.path.exists(f"{path}.pending") or not service.instance():
        return None
    varz = read_page(local_address(f"{host.monitor_bind}:{host.monitor_port}"), "/varz")
    # What answers may be another server on this host.
    if not varz or varz.get("port") != host.port:
        return None
    creds_files = glob.glob(f"{glob.escape(path)}.leaf-*")
    found = without_config(host, service, varz, version_of(program_of(host)), [path], creds_files)
    return Glance(found, varz.get("config_digest") or "", has_loaded(host, varz, [path]))


def without_config(
    host: Host,
    service: Service,
    varz: dict[str, Any] | None,
    version: Version | None,
    config_files: Iterable[str],
    creds_files: Iterable[str],
) -> Inspection:
    """Fill in the parts of an inspection that take no parser. `varz` is None while the server does not run."""
    text = files.read(host.config_file) or b""
    directories = [os.path.normpath(host.data_dir), reported_store(varz, service)]
    accounts = {account for directory in directories if directory for account in Store(directory).accounts()}
    certificates = [files.read(path) or b"" for path in (host.tls_cert_file, host.tls_ca_file) if path]
    return Inspection(
        version=version,
        running=Version.parse(varz["version"]) if varz else None,
        flags=(varz or {}).get("feature_flags") or {},
        text_digest=hashlib.sha256(text).hexdigest(),
        record=tuple(record_in(text.decode(errors="surrogateescape"))),
        accounts_with_streams=tuple(sorted(accounts)),
        certificates=hashlib.sha256(b"".join(certificates)).hexdigest()[:16] if certificates else "",
        files_digest=digest_of_files(config_files),
        creds={path: hashlib.sha256(files.read(path) or b"").hexdigest() for path in creds_files},
        disk=None if host.service == "container" else _disk_of(os.path.abspath(directories[1] or directories[0])),
    )


def _disk_of(directory: str) -> tuple[int, int]:
    """A store that is yet to be made will lie on the disk of the nearest directory above it."""
    while not os.path.isdir(directory):
        directory = os.path.dirname(directory)
    usage = shutil.disk_usage(directory)
    return usage.used, usage.free


def program_of(host: Host) -> str:
    return os.path.abspath(shutil.which(host.program) or host.program)


def version_of(program: str) -> Version | None:
    """Ask a binary for its version. Return None if it is not installed."""
    if not os.path.exists(program):
        return None
    said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=30, check=False)
    found = re.search(r"nats-server: (v\S+)", said.stdout)
    if not found:
        raise Failure(f"{program} does not answer --version as a nats-server does. Check nats_server_binary.")
    return Version.parse(found[1])


def digest_of_files(paths: Iterable[str]) -> str:
    return hashlib.sha256(repr([files.read(path) for path in paths]).encode()).hexdigest()


def reported_store(varz: dict[str, Any] | None, service: Service) -> str:
    """Return the store directory of the running server, or an empty text if it has none."""
    inner = jetstream_part(varz, "config").get("store_dir")
    return os.path.dirname(os.path.normpath(os.path.join(service.working_directory(), inner))) if inner else ""


def jetstream_part(varz: dict[str, Any] | None, part: str) -> dict[str, Any]:
    return dict(((varz or {}).get("jetstream") or {}).get(part) or {})


def has_loaded(host: Host, varz: dict[str, Any], paths: Collection[str]) -> bool:
    """Tell from the times alone whether the server has loaded these files. Before 2.11, it has no digest of them.

    A file that is moved into place keeps its old time of modification, so the time of the move counts too. A file
    whose time of modification is exactly that of the load is one in which a deploy has changed only comments.
    """
    if not loaded_after(varz, paths):
        return False
    if not reloads_moved_files(host):
        return True
    loaded_at = units.epoch_nanoseconds(varz["config_load_time"])
    statuses = [os.stat(path) for path in paths if os.path.exists(path)]
    return all(status.st_ctime_ns <= loaded_at or status.st_mtime_ns == loaded_at for status in statuses)


def reloads_moved_files(host: Host) -> bool:
    """A chmod looks like a move. So only a config of our own counts as moved, and only if we can reload it."""
    return host.owns_config and host.service != "none"


def loaded_after(varz: dict[str, Any], paths: Iterable[str], event: str = "config_load_time") -> bool:
    """Tell whether the server's last load, or another event of its VARZ, came after the last write to these files."""
    written = [os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)]
    return units.epoch_nanoseconds(varz[event]) >= max(written, default=0)
