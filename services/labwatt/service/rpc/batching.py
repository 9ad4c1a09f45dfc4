"""Batches concurrent calls, so that they are answered one straight after another.

Python code that alternates with gRPC's runs at a third of its speed, because each pushes the other
out of the processor's caches.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

MAX_BATCH_SIZE = 32
LONGEST_WAIT_SECONDS = 0.004
# After this long with no batch, calls are taken to be coming one at a time again.
_IDLE_SECONDS = 0.02
# gRPC needs this many turns of the event loop to announce a call whose headers have come.
_TURNS_TO_ANNOUNCE = 4
_MAX_BYTES_AHEAD = 2**20


class CallBatcher:
    """Holds unary calls until there are as many as have lately been under way at once.

    gRPC hands over one call at a time. The only sign of concurrent calls is that another's headers
    have come while these are unanswered. A caller that waits for each answer never gives that
    sign, and so is never held.
    """

    def __init__(self) -> None:
        self._batch_size = 1
        self._announced = 0
        self._held: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._released, self._released_at = 0, 0.0

    def announce(self) -> None:
        """Notes that a call's headers have come, and that its message should follow."""
        self._announced += 1

    def arrive(self) -> asyncio.Future[None] | None:
        """Returns what a call must wait for once its message has come, or None if it is alone."""
        self._announced = max(self._announced - 1, 0)
        if not self._held:
            if time.monotonic() - self._released_at > _IDLE_SECONDS:
                self._batch_size = 1
            if self._batch_size == 1 and not self._announced:
                return None
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self._held.append(turn)
        self._grow(len(self._held) + self._announced)
        if len(self._held) == self._batch_size:
            self._release()
        elif self._timer is None:
            self._timer = loop.call_later(LONGEST_WAIT_SECONDS, self._release_early)
        return turn

    async def wait_for_batch(self) -> None:
        """Keeps a held call's answer from gRPC until the others have theirs.

        It also lets a call that came meanwhile be announced, and so join the next batch.
        """
        released = self._released
        for _ in range(_TURNS_TO_ANNOUNCE):
            await asyncio.sleep(0)
        self._grow(released + self._announced)

    def _grow(self, calls: int) -> None:
        self._batch_size = min(max(self._batch_size, calls), MAX_BATCH_SIZE)

    def _release_early(self) -> None:
        """Stops waiting: there are fewer callers now, or an announced message may never come."""
        self._batch_size, self._announced = len(self._held), 0
        self._release()

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        self._released, self._released_at = len(held), time.monotonic()
        for turn in held:
            if not turn.done():
                turn.set_result(None)


class ReadAhead:
    """Reads a stream's messages while earlier answers are being written."""

    def __init__(self, read: Callable[[], Awaitable[object]]) -> None:
        self._messages = deque[bytes]()
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read_all(read))
        self._reader.add_done_callback(lambda _: self._arrived.set())

    async def wait(self) -> bool:
        """Waits for a message, and returns False if the stream has ended instead."""
        while not (self._messages or self._reader.done()):
            self._arrived.clear()
            await self._arrived.wait()
        if not self._messages:
            self._reader.result()
        return bool(self._messages)

    def take(self, most: int) -> list[bytes]:
        """Removes and returns up to `most` of the messages that have been read."""
        self._taken.set()
        return [self._messages.popleft() for _ in range(min(most, len(self._messages)))]

    def close(self) -> None:
        """Stops reading the stream."""
        self._reader.cancel()

    async def _read_all(self, read: Callable[[], Awaitable[object]]) -> None:
        messages = self._messages
        while isinstance(message := await read(), bytes):
            messages.append(message)
            self._arrived.set()
            while len(messages) >= MAX_BATCH_SIZE or sum(map(len, messages)) > _MAX_BYTES_AHEAD:
                self._taken.clear()
                await self._taken.wait()
