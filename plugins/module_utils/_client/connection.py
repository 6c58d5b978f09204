"""A connection to NATS with one login. All use of nats-py is here, so that the library can be replaced."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import itertools
import json
import logging
import os
import re
import ssl
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from .._core.base.errors import Failure
from .._core.jetstream import warrants
from .._core.nats.endpoint import Endpoint, Login
from .._core.nats.schema import JSON
from .._core.nats.versions import Version

T = TypeVar("T")

# Earlier releases log in without TLS, although it was asked for, if the server does not offer it.
OLDEST_NATS_PY = (2, 17)
CLIENT_NAME = "leafwright.nats"
IN_FLIGHT = 32
FIRST_WAIT = 5
MALFORMED = b"{"
_LONGEST_CONNECT = 5
# OpenSSL's codes for what only its strict mode refuses, which Python turns on from 3.13.
_STRICT_ONLY = range(80, 95)

# nats-py starts TLS in a way that makes asyncio warn at each close, and Ansible reports any output of a worker.
logging.getLogger("asyncio").addFilter(lambda record: "returning true from eof_received" not in str(record.msg))


class Offline(Failure):
    """Nothing answers at that address."""


class NoResponders(Failure):
    pass


class NoAnswer(Failure):
    pass


class Cleared(str):
    """The subject of a destructive request that has passed the gate. Only `gate.py` makes one."""


def nats_py(with_nkeys: bool = False) -> Any:
    """Import and return the client module of nats-py. Fail with advice if it is missing or too old.

    It is imported this late so that a host can be handed a copy first.
    """
    fix = f"Run: {sys.executable} -m pip install --upgrade 'nats-py[nkeys]'"
    wanted = ".".join(map(str, OLDEST_NATS_PY))
    try:
        module = importlib.import_module("nats.aio.client")
        if with_nkeys:
            importlib.import_module("nkeys")
    except ImportError as error:
        raise Failure(f"this needs nats-py {wanted} or later, but {error.name} cannot be imported. {fix}") from None
    found = tuple(map(int, re.findall(r"\d+", module.__version__)[:2]))
    # A copy without its package metadata calls itself 0.0.
    if (0, 0) < found < OLDEST_NATS_PY:
        raise Failure(f"this needs nats-py {wanted} or later, but {module.__version__} is installed. {fix}")
    return module


def seed_of(nkey: str) -> str:
    """Return an nkey's seed. `nkey` is either the seed itself or the path of a file that holds it."""
    if re.fullmatch(r"S[A-Z2-7]{57}", nkey.strip()):
        return nkey.strip()
    try:
        with open(os.path.expanduser(nkey), encoding="utf-8", errors="replace") as file:
            found = re.search(r"\bSU[A-Z2-7]{56}\b", file.read())
    except (OSError, ValueError):
        found = None
    if not found:
        raise Failure("the nkey is neither a user's seed (SU...) nor a readable file that holds one.")
    return found[0]


def public_key(nkey: str) -> str:
    nats_py(with_nkeys=True)
    nkeys = importlib.import_module("nkeys")
    return str(nkeys.from_seed(bytearray(seed_of(nkey).encode())).public_key.decode())


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all of these at once, like `asyncio.gather`. If one fails, the others end before its error is raised."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]


class Connection:
    def __init__(self, endpoint: Endpoint, say: Callable[[str], None] | None = None) -> None:
        login = endpoint.login
        self.endpoint = endpoint
        # Tells the user how a long job is getting on, where there is a user to tell.
        self.say = say or (lambda _message: None)
        self._module = nats_py(with_nkeys=bool(login.nkey or login.creds))
        self._client = self._module.Client()
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._waiting: dict[asyncio.Future[Any], str] = {}
        self._errors: list[Exception] = []
        self._infos: list[JSON] = []
        # The subjects for which the server has reported a permissions violation, in lower case as nats-py reports them.
        self.denied: set[str] = set()

    @property
    def address(self) -> str:
        """The servers' addresses, without any login that their URLs hold."""
        return ", ".join(url.rpartition("@")[2].rpartition("//")[2] for url in self.endpoint.servers)

    @property
    def is_open(self) -> bool:
        return bool(self._client.is_connected)

    @property
    def greeting(self) -> JSON:
        """The INFO that the server sent when the connection was opened."""
        return dict(self._client._server_info)

    @property
    def version(self) -> Version:
        return Version.parse(self.greeting["version"])

    @property
    def certificate_expiry(self) -> int:
        """When the server's certificate ends, in seconds. It is 0 without TLS."""
        writer = getattr(self._client._transport, "_io_writer", None)
        certificate = writer and writer.get_extra_info("peercert")
        return int(ssl.cert_time_to_seconds(certificate["notAfter"])) if certificate else 0

    @property
    def clustered(self) -> bool:
        """Whether this server shows that it is in a cluster."""
        # A single server with leaf remotes calls its cluster after itself, but then it has no peers to name.
        greeting = self.greeting
        is_named = greeting.get("cluster") not in (None, "", greeting.get("server_name"))
        return is_named or len(greeting.get("connect_urls") or ()) > 1

    async def max_payload(self) -> int:
        """The largest message that this login may send. An account's own limit comes after the server's greeting."""
        await self.flush()
        return int(min(info["max_payload"] for info in self._infos if info.get("max_payload", 0) > 0))

    async def open(self, cluster: str = "") -> None:
        """Connect to the first server that accepts the login. With `cluster`, that server has to be in this cluster.

        Each server is tried once. The library's own retries would hide the cause of a failure for two minutes.
        """
        logins = _ways_to_log_in(self.endpoint.login)
        if self.endpoint.previous_login:
            logins.append(self.endpoint.previous_login)
        attempts = [self._options(login) for login in logins]
        failures: list[Failure] = []
        for url, options in itertools.product(self.endpoint.servers, attempts):
            try:
                await self._connect(url, options)
                if cluster in ("", self.greeting.get("cluster")):
                    return
                failures.append(Offline(f"none of {self.address} is in the cluster {cluster}.", cause="offline"))
            except Exception as error:
                failures.append(self._explain(self._errors[-1] if self._errors else error))
            await self.close()
        raise next((failure for failure in failures if not isinstance(failure, Offline)), failures[0])

    async def _connect(self, url: str, options: JSON) -> None:
        """Connect to one server, and try a second time if the server resets the connection.

        A server drops a client that takes two seconds to log in, which can happen on a busy machine.
        """
        for is_last_try in (False, True):
            self._client = self._new_client()
            self._errors = []
            try:
                await self._client.connect([_with_port(url)], **options)
                return
            except Exception as error:
                cause = self._errors[-1] if self._errors else error
                if is_last_try or not isinstance(cause, ConnectionResetError):
                    raise
            await self.close()

    async def close(self) -> None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self._client.close(), 2)

    async def request(
        self, subject: str, payload: bytes = b"", timeout: float | None = None, headers: Mapping[str, str] | None = None
    ) -> bytes:
        """Send a request once, and return the payload of its answer.

        A subject that the login may not use fails at once. Left to the library, it would only time out.
        """
        self._require_clearance(subject, payload)
        seconds = timeout or self.endpoint.timeout
        errors = self._module.errors
        async with self._slots:
            pending = asyncio.ensure_future(self._client.request(subject, payload, timeout=seconds, headers=headers))
            self._waiting[pending] = subject.lower()
            try:
                if self._is_denied(subject.lower()):
                    pending.cancel()
                return bytes((await pending).data)
            except asyncio.CancelledError:
                if not self._is_denied(subject.lower()):
                    raise
                raise self._denial(subject) from None
            except errors.NoRespondersError:
                raise NoResponders(f"nothing at {self.address} answers {subject}.") from None
            except asyncio.TimeoutError:
                raise NoAnswer(f"{self.address} did not answer {subject} within {seconds:g} s.") from None
            except (errors.Error, OSError) as error:
                raise self._explain(error) from None
            finally:
                del self._waiting[pending]

    async def ask(self, subject: str, payload: bytes = b"", timeout: float | None = None) -> bytes:
        """Send a request that is safe to repeat, and send it again if no answer comes.

        The first try is given up early, and the second gets all of the timeout.

        An election can swallow a request. So can a single server, when two accounts make its first requests at once: it
        subscribes to the answers of an exported service only after it has handed out their prefix.
        """
        seconds = timeout or self.endpoint.timeout
        try:
            return await self.request(subject, payload, min(seconds / 2, FIRST_WAIT))
        except NoAnswer:
            return await self.request(subject, payload, seconds)

    async def collect(self, subject: str, body: JSON, expected: int, seconds: float) -> list[JSON]:
        """Send one request in JSON, and return the decoded answers of several servers."""
        answers = await self.gather(subject, json.dumps(body).encode(), expected, seconds)
        return [json.loads(answer or b"{}") for answer in answers]

    async def gather(self, subject: str, payload: bytes, expected: int, seconds: float | None = None) -> list[bytes]:
        """Send one request, and return its answers once `expected` many have come or the time is up."""
        answers: list[bytes] = []
        inbox = self.new_inbox()
        is_complete = asyncio.Event()

        def receive(message: Any) -> None:
            answers.append(bytes(message.data))
            if len(answers) >= expected:
                is_complete.set()

        async with self._slots:
            stop = await self.listen(inbox, receive)
            await self.publish(subject, payload, reply=inbox)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(is_complete.wait(), seconds or self.endpoint.timeout)
            await stop()
        return answers

    def new_inbox(self) -> str:
        return str(self._client.new_inbox())

    async def listen(self, subject: str, receive: Callable[[Any], Any]) -> Callable[[], Awaitable[None]]:
        """Subscribe to a subject, and return a function that unsubscribes."""

        async def deliver(message: Any) -> None:
            if asyncio.iscoroutine(result := receive(message)):
                await result

        async def stop() -> None:
            with contextlib.suppress(self._module.errors.Error):
                await subscription.unsubscribe()

        subscription = await self._explaining_errors(self._client.subscribe(subject, cb=deliver))
        return stop

    async def publish(
        self, subject: str, payload: bytes, reply: str = "", headers: Mapping[str, str] | None = None
    ) -> None:
        self._require_clearance(subject, payload)
        await self._explaining_errors(self._client.publish(subject, payload, reply=reply, headers=headers))

    async def request_verbatim(self, subject: str, headers: bytes, payload: bytes) -> bytes:
        """Send a request with a header block exactly as it is given.

        The library's map of headers cannot hold one name twice.
        """
        self._require_clearance(subject, payload)
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        inbox = self.new_inbox()
        stop = await self.listen(inbox, lambda reply: None if answer.done() else answer.set_result(bytes(reply.data)))
        sizes = f"{len(headers)} {len(headers) + len(payload)}" if headers else str(len(payload))
        line = f"{'HPUB' if headers else 'PUB'} {subject} {inbox} {sizes}\r\n"
        try:
            await self._explaining_errors(self._client._send_command(line.encode() + headers + payload + b"\r\n"))
            await self._explaining_errors(self._client._flush_pending())
            said = await asyncio.wait_for(answer, self.endpoint.timeout)
        except asyncio.TimeoutError:
            if self._is_denied(subject.lower()):
                raise self._denial(subject) from None
            raise NoAnswer(f"{self.address} did not answer {subject} within {self.endpoint.timeout:g} s.") from None
        finally:
            await stop()
        if not said:
            raise NoResponders(f"nothing at {self.address} answers {subject}.")
        return said

    async def flush(self) -> None:
        await self._explaining_errors(self._client.flush(self.endpoint.timeout))

    def _denial(self, subject: str) -> Failure:
        inbox = f"subscribe to {self.endpoint.inbox_prefix}.>"
        right = f"publish to {subject}" if subject.lower() in self.denied else inbox
        return Failure(f"{self._who()} may not {right}. Add that to its permissions.", cause="permission")

    def _require_clearance(self, subject: str, payload: bytes) -> None:
        """Refuse to send a destructive request that has not passed the gate.

        A probe may use such a subject, since its body is one that the server turns down.
        """
        is_guarded = warrants.is_guarded_subject(subject, self.endpoint.api_prefix)
        if is_guarded and not isinstance(subject, Cleared) and payload != MALFORMED:
            raise Failure(f"a request to {subject} was not sent, since it did not pass the gate. Please report this.")

    def _new_client(self) -> Any:
        """Make a client that keeps each INFO of the server. The library takes its limits from the first INFO alone."""
        client = self._module.Client()
        process_info = client._process_info
        self._infos = []

        async def keep_info(info: JSON, initial_connection: bool = False) -> None:
            self._infos.append(info)
            await process_info(info, initial_connection)

        client._process_info = keep_info
        return client

    async def _explaining_errors(self, work: Awaitable[T]) -> T:
        try:
            return await work
        except (self._module.errors.Error, OSError, asyncio.TimeoutError) as error:
            raise self._explain(error) from None

    def _options(self, login: Login) -> JSON:
        endpoint = self.endpoint
        options: JSON = {
            "name": CLIENT_NAME,
            "allow_reconnect": False,
            "max_reconnect_attempts": 1,
            "reconnect_time_wait": 0,
            "connect_timeout": min(endpoint.timeout, _LONGEST_CONNECT),
            "error_cb": self._on_error,
            "inbox_prefix": endpoint.inbox_prefix,
            "user": login.user or None,
            # Without any password the library leaves the user out too.
            "password": login.password if login.user else None,
            "token": login.token or None,
        }
        if login.nkey:
            options["nkeys_seed_str"] = seed_of(login.nkey)
        if login.creds:
            options["user_credentials"] = self._module.RawCredentials(_creds_text(login.creds))
        if endpoint.tls or endpoint.tls_ca or endpoint.tls_first or login.tls_cert:
            options.update(tls=_tls_context(endpoint), tls_handshake_first=endpoint.tls_first)
            options["tls_hostname"] = endpoint.tls_hostname or None
        return options

    async def _on_error(self, error: Exception) -> None:
        self._errors = [error]
        if found := re.search(r'permissions violation for \w+ to "([^"]+)"', str(error), re.IGNORECASE):
            self.denied.add(found[1].lower())
            for pending, subject in self._waiting.items():
                if self._is_denied(subject):
                    pending.cancel()

    def _is_denied(self, subject: str) -> bool:
        """Whether a request on this subject cannot work, because the subject or the inbox for answers is denied."""
        inbox = self.endpoint.inbox_prefix.lower() + "."
        return subject in self.denied or any(name.startswith(inbox) and name.endswith(".*") for name in self.denied)

    def _who(self) -> str:
        login = self.endpoint.login
        return f"user {login.user}" if login.user and login.user != login.token else "the login"

    def _explain(self, error: BaseException) -> Failure:
        """Turn an error of the library or the network into a Failure that tells the user what to check."""
        text = str(error).lower()
        at = self.address
        if isinstance(error, ssl.SSLCertVerificationError):
            advice = "Check the CA and the host name."
            if error.verify_code in _STRICT_ONLY:
                advice = (
                    "From 3.13, Python holds certificates strictly to RFC 5280. Issue that certificate again with the "
                    "same key and what it lacks: for a CA, add -addext keyUsage=critical,keyCertSign,cRLSign to "
                    "`openssl req -x509`. Or run this with an older Python."
                )
            return Failure(f"the certificate of {at} is not trusted: {error.verify_message}. {advice}", cause="tls")
        if isinstance(error, ssl.SSLError) or "secure connection" in text or "tls" in text:
            reason = getattr(error, "reason", None) or error
            advice = "Check that both sides use TLS, the client certificate, and whether TLS comes first."
            return Failure(f"TLS with {at} failed: {reason}. {advice}", cause="tls")
        if "authorization" in text or "authentication" in text:
            return Failure(f"{at} refused {self._who()}: authorization violation. Check the password.", cause="login")
        if isinstance(error, asyncio.TimeoutError) or "empty response" in text:
            advice = "Check the address, and whether the server expects TLS first."
            return Offline(f"{at} sent no greeting. {advice}", cause="offline")
        if isinstance(error, ConnectionRefusedError):
            return Offline(f"{at} refused the connection. Check the port, and that the server runs.", cause="offline")
        if isinstance(error, (OSError, self._module.errors.Error)):
            return Offline(f"no connection to {at}: {getattr(error, 'strerror', None) or error}.", cause="offline")
        return Failure(f"cannot connect to {at}: {type(error).__name__}. Check the URL and the login.", cause="login")


def _ways_to_log_in(login: Login) -> list[Login]:
    """The ways to present a login. One word that may be a token or a user's name is tried as the token first."""
    if login.token and login.token == login.user:
        return [replace(login, user=""), replace(login, token="")]
    return [login]


def _with_port(url: str) -> str:
    """Add the default scheme and port to a URL that lacks them.

    The library fills in those defaults for a single URL, but not for a list.
    """
    full = url if "://" in url else f"nats://{url}"
    parts = urlsplit(full)
    return f"{full.rstrip('/')}:4222" if parts.port is None and not parts.scheme.startswith("ws") else full


def _creds_text(creds: str) -> str:
    if "-----BEGIN" not in creds:
        try:
            with open(os.path.expanduser(creds), encoding="utf-8", errors="replace") as file:
                creds = file.read()
        except (OSError, ValueError):
            raise Failure("creds is neither the text of a creds file nor a readable file.") from None
    if "BEGIN NATS USER JWT" not in creds or "BEGIN USER NKEY SEED" not in creds:
        raise Failure("the creds lack a user JWT or its seed. Use the file that `nsc generate creds` writes.")
    return creds


def _tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    login = endpoint.login
    reading = endpoint.tls_ca
    try:
        context = ssl.create_default_context(cafile=os.path.expanduser(endpoint.tls_ca) or None)
        if login.tls_cert:
            reading = f"{login.tls_cert} and its key"
            context.load_cert_chain(os.path.expanduser(login.tls_cert), os.path.expanduser(login.tls_key) or None, "")
    except OSError as error:
        raise Failure(
            f"cannot load {reading}: {error.strerror}. It must be a readable PEM file.", cause="tls"
        ) from None
    return context
