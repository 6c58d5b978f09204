"""Hosts that install their server, from a loopback mirror with archives built from the pinned binaries."""

import base64
import hashlib
import platform
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tools.servers import binary

MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
PLATFORM = f"{platform.system().lower()}-{MACHINE}"


class Mirror:
    """`downloads` lists the archives that were served. Set `login` to `user:password` to require it."""

    def __init__(self, estate):
        directory = estate.directory / "mirror"
        self.directory, self.downloads, self.login = directory, [], None
        mirror = self

        class Handler(SimpleHTTPRequestHandler):
            def __init__(self, *arguments):
                super().__init__(*arguments, directory=directory)

            def do_GET(self):
                given = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
                if mirror.login and given != mirror.login:
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
                    self.end_headers()
                    return
                if self.path.endswith(".tar.gz"):
                    mirror.downloads.append(self.path.rpartition("/")[2])
                super().do_GET()

            def log_message(self, *_arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        estate.variables.update(nats_install_base_url=self.url, nats_install_cache_dir=str(estate.directory / "cache"))
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def add(self, version, program=None):
        """Publish a release, and return its archive."""
        name = f"nats-server-v{version}-{PLATFORM}"
        archive = self.directory / f"v{version}" / f"{name}.tar.gz"
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            tar.add(program or binary(version), f"{name}/nats-server")
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        archive.with_name("SHA256SUMS").write_text(f"{'0' * 64}  {name}.zip\n{digest}  {archive.name}\n")
        return archive

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._server.shutdown()
        self._server.server_close()


def add_host(estate, name, **variables):
    """A host without a binary of its own. Returns its directory."""
    home = estate.directory / name
    estate.host(name, nats_install_dir=str(home / "lib"), nats_install_link=str(home / "bin" / "nats-server"))
    del estate.hosts[name]["nats_server_binary"]
    estate.hosts[name].update(variables)
    return home


def install(estate, *arguments, **options):
    """Run the role alone."""
    play = {"hosts": "all", "gather_facts": False, "roles": ["leafwright.nats.nats_install"]}
    (estate.directory / "install.yml").write_text(yaml.safe_dump([play]))
    return estate.play("install.yml", *arguments, **options)
