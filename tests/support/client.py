"""A blocking client on bare nats-py. It shares no code with the collection, so it can judge the collection's work."""

import asyncio
import base64
import concurrent.futures
import contextlib
import json
import os
import ssl
import threading

import nats

from tools.loopback import wait_for

# 400 messages of 16 KiB are 6.5 MB: three times what passes without flow control.
LOAD, SIZE = 400, 16 * 1024

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, daemon=True).start()


def run(coroutine, timeout=300):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop).result(timeout)


async def listed(call, *arguments):
    """Call `keys` or `history` of a bucket that is not empty.

    nats-py takes a bucket for empty if the consumer's info overtakes its first delivery, as it can on a busy machine.
    """
    for _attempt in range(5):
        with contextlib.suppress(nats.js.errors.NoKeysError):
            return await call(*arguments)
    return await call(*arguments)


def tls_context(ca_file):
    return ssl.create_default_context(cafile=ca_file)


def _payload(subject, number, size, incompressible):
    payload = f"{subject} {number} ".encode().ljust(size, b".")
    return payload[:400] + os.urandom(size - 400) if incompressible else payload


class Client:
    def __init__(self, url, user=None, password=None, **options):
        self.errors = []

        async def record(error):
            self.errors.append(error)

        options = {"reconnect_time_wait": 0.2, "max_reconnect_attempts": 600, "error_cb": record, **options}
        self.nc = run(nats.connect(url, user=user, password=password, **options), 30)

    def close(self):
        # If the server has just gone, nats-py closes the socket, cancels its own wait for that, and raises the result.
        with contextlib.suppress(concurrent.futures.CancelledError):
            run(self.nc.close())

    def send(self, subject):
        run(self.nc.publish(subject, b""))
        run(self.nc.flush())

    def request(self, subject, body=None):
        payload = b"" if body is None else json.dumps(body).encode()
        return json.loads(run(self.nc.request(subject, payload, timeout=10)).data)

    def api(self, subject, body=None, check=True):
        """One JetStream request; `subject` is the part after `$JS.API.`."""
        answer = self.request(f"$JS.API.{subject}", body)
        assert not check or "error" not in answer, answer
        return answer

    def add_stream(self, name, **config):
        return self.api(f"STREAM.CREATE.{name}", {"name": name, **config})

    def add_consumer(self, stream, name, **config):
        body = {"stream_name": stream, "config": {"durable_name": name, **config}}
        return self.api(f"CONSUMER.CREATE.{stream}.{name}", body)

    def stream(self, name):
        """The stream's info, or None if there is no such stream."""
        answer = self.api(f"STREAM.INFO.{name}", check=False)
        return None if answer.get("error", {}).get("err_code") == 10059 else answer

    def consumers(self, stream):
        return {info["name"]: info for info in self.api(f"CONSUMER.LIST.{stream}")["consumers"] or []}

    def count(self, stream):
        return self.stream(stream).get("state", {}).get("messages")

    def wait_for_count(self, stream, count, timeout=60):
        try:
            wait_for(lambda: self.count(stream) == count, timeout=timeout)
        except TimeoutError:
            raise AssertionError(f"{stream} should hold {count} messages: {self.stream(stream)}") from None

    def wait_for_more(self, stream, count):
        wait_for(lambda: (self.count(stream) or 0) > count, f"more than {count} messages in {stream}", 90)

    def publish(self, subject, count=LOAD, size=SIZE, first=0, headers=None, incompressible=False):
        """Store messages whose payloads begin `<subject> <number> `."""

        async def store(number):
            payload = _payload(subject, number, size, incompressible)
            answer = json.loads((await self.nc.request(subject, payload, timeout=30, headers=headers)).data)
            assert "error" not in answer, answer

        async def store_all():
            for start in range(first, first + count, 50):
                await asyncio.gather(*(store(n) for n in range(start, min(start + 50, first + count))))

        run(store_all())

    def stored(self, stream):
        """(stored subject, published subject, number) of each message that `publish` sent, read without a consumer."""
        state = self.stream(stream)["state"]

        async def fetch(sequence):
            body = json.dumps({"seq": sequence}).encode()
            answer = await self.nc.request(f"$JS.API.STREAM.MSG.GET.{stream}", body, timeout=30)
            if message := json.loads(answer.data).get("message"):
                published, number = base64.b64decode(message["data"][:400]).decode().split(" ")[:2]
                return message["subject"], published, int(number)
            return None

        async def fetch_all():
            sequences = range(max(state["first_seq"], 1), state["last_seq"] + 1)
            batches = [sequences[start : start + 50] for start in range(0, len(sequences), 50)]
            return [found for batch in batches for found in await asyncio.gather(*map(fetch, batch)) if found]

        return run(fetch_all())

    def numbers(self, stream):
        return [number for _stored, _published, number in self.stored(stream)]


class Publisher:
    """Publishes without pause until stopped, and retries under one message id, as an application would.

    With an `other` client, it changes sides at each retry.
    """

    def __init__(self, client, subject, size=SIZE, pause=0.02, incompressible=False, other=None, attempts=200):
        self.sent, self._stopping, self._incompressible, self._other = 0, False, incompressible, (other or client).nc
        self._done = asyncio.run_coroutine_threadsafe(self._publish(client.nc, subject, size, pause, attempts), _loop)

    async def _publish(self, nc, subject, size, pause, attempts):
        while not self._stopping or self.sent < LOAD:
            payload = _payload(subject, self.sent, size, self._incompressible)
            for _attempt in range(attempts):
                with contextlib.suppress(nats.errors.Error, TimeoutError):
                    answer = await nc.request(subject, payload, 2, headers={"Nats-Msg-Id": f"{subject}-{self.sent}"})
                    if "error" not in json.loads(answer.data):
                        break
                if nc.is_closed:
                    return
                nc, self._other = self._other, nc
                await asyncio.sleep(0.2)
            else:
                raise AssertionError(f"message {self.sent} was never stored")
            self.sent += 1
            await asyncio.sleep(0 if self._stopping else pause)

    def stop(self):
        """The number of messages stored, which is at least the usual load."""
        self._stopping = True
        self._done.result(300)
        return self.sent

    def abandon(self):
        """Give up the message that is being retried, and return the number of messages that were acknowledged."""
        self._done.cancel()
        return self.sent
