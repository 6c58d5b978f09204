"""An application's consumer, which follows its stream from site to site."""

import asyncio
import contextlib

import nats

from tests.support.client import _loop


class Worker:
    """Pulls from whichever of these (client, stream) pairs has the durable, and notes each number that it gets."""

    def __init__(self, name, *ends):
        self.seen, self._stopping = [], False
        self._done = asyncio.run_coroutine_threadsafe(self._work(name, ends), _loop)

    async def _work(self, name, ends):
        while not self._stopping:
            for client, stream in ends:
                with contextlib.suppress(nats.errors.Error, TimeoutError):
                    while client.nc.is_connected and not self._stopping:
                        subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}"
                        inbox = await client.nc.subscribe(client.nc.new_inbox())
                        try:
                            await client.nc.publish(subject, b'{"batch": 20, "no_wait": true}', reply=inbox.subject)
                            if not await self._take(client, inbox):
                                break
                        finally:
                            await inbox.unsubscribe()
            await asyncio.sleep(0.05)

    async def _take(self, client, inbox):
        for taken in range(20):
            message = await inbox.next_msg(1)
            if not message.reply:
                return taken
            self.seen.append(int(message.data[:400].split(b" ")[1]))
            await client.nc.publish(message.reply, b"")
        return 20

    def stop(self):
        self._stopping = True
        self._done.result(30)
