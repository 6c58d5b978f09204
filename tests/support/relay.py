"""A TCP relay on loopback that stands in for the network between a leaf and its hub."""

import asyncio
import contextlib
import time

from tests.support.client import run
from tools.loopback import free_port


class Relay:
    """Set `bits_per_second` and `round_trip` at any time. While `swallows`, connections stay open and carry nothing."""

    def __init__(self, target_port):
        self.port, self._target = free_port(), target_port
        self.bits_per_second, self.round_trip, self.swallows, self._is_cut = None, 0, False, False
        self._writers, self._hub_writers, self._keeps_leaves = set(), set(), False
        self._server = run(asyncio.start_server(self._serve, "127.0.0.1", self.port))

    def cut(self):
        self._is_cut = True
        run(self._hang_up(self._writers))

    def lose_the_hub(self):
        """End the hub's side of each connection, and tell the leaf nothing, as when a hub node loses its power."""
        self.swallows = True
        self._keeps_leaves = True
        run(self._hang_up(self._hub_writers))

    def mend(self):
        self._is_cut = False

    def close(self):
        self.cut()
        self._server.get_loop().call_soon_threadsafe(self._server.close)

    async def _hang_up(self, writers):
        for writer in writers:
            writer.transport.abort()
        writers.clear()

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            if not self._is_cut:
                hub_reader, hub_writer = await asyncio.open_connection("127.0.0.1", self._target)
                self._writers |= {writer, hub_writer}
                self._hub_writers.add(hub_writer)
                await asyncio.gather(self._carry(reader, hub_writer), self._carry(hub_reader, writer))

    async def _carry(self, reader, writer):
        on_the_way, free_at = asyncio.Queue(), 0

        async def deliver():
            with contextlib.closing(writer):
                while (packet := await on_the_way.get()) is not None:
                    await asyncio.sleep(packet[0] - time.monotonic())
                    if not self.swallows and not writer.is_closing():
                        writer.write(packet[1])

        delivery = asyncio.ensure_future(deliver())
        with contextlib.suppress(OSError):
            while data := await reader.read(16 * 1024 if self.bits_per_second else 1024**2):
                now = time.monotonic()
                free_at = max(free_at, now - 0.02) + 8 * len(data) / self.bits_per_second if self.bits_per_second else 0
                on_the_way.put_nowait((max(free_at, now) + self.round_trip / 2, data))
                await asyncio.sleep(free_at - now)
        if self._keeps_leaves and not writer.is_closing():
            await writer.wait_closed()
        on_the_way.put_nowait(None)
        await delivery
