"""Replaces a channel that reaches no server, so that the server's name is looked up afresh.

After failed look-ups, gRPC waits up to two minutes for the next, and no option changes that.
"""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import grpc

from labwatt_client.errors import CallError

ChannelT = TypeVar("ChannelT")

# A channel is kept at least this long, so that a name is not looked up for every failed call.
_LEAST_AGE_SECONDS = 2
# An event loop holds only weak references to its tasks.
_closing = set[asyncio.Task[None]]()


class RenewedChannel(Generic[ChannelT]):
    """Lends a channel to each call. One that is replaced is closed once its calls have ended."""

    def __init__(
        self, open_channel: Callable[[], ChannelT], close_channel: Callable[[ChannelT], None]
    ) -> None:
        self._open_channel, self._close_channel = open_channel, close_channel
        self._lock = threading.Lock()
        self._current, self._opened_at = open_channel(), time.monotonic()
        self._borrowers = Counter[ChannelT]()
        self._is_closed = False

    @contextmanager
    def lend(self) -> Iterator[ChannelT]:
        """Lends the channel for one call, and renews it if a `CallError` finds it unreachable."""
        with self._lock:
            channel = self._current
            self._borrowers[channel] += 1
        try:
            yield channel
        except CallError as error:
            if error.is_unreachable:
                self.renew(channel)
            raise
        finally:
            if self._give_back(channel):
                self._close_channel(channel)

    def renew(self, channel: ChannelT) -> None:
        """Gives later calls a new channel in place of this borrowed one, unless it is still new."""
        with self._lock:
            is_old = time.monotonic() - self._opened_at >= _LEAST_AGE_SECONDS
            if channel is self._current and is_old and not self._is_closed:
                self._current, self._opened_at = self._open_channel(), time.monotonic()

    def _give_back(self, channel: ChannelT) -> bool:
        """Ends a loan, and returns whether the channel is now to be closed."""
        with self._lock:
            self._borrowers[channel] -= 1
            if self._borrowers[channel] or channel is self._current:
                return False
            del self._borrowers[channel]
            return True

    def stop(self) -> set[ChannelT]:
        """Opens no more channels, and returns those that are to be closed."""
        with self._lock:
            self._is_closed = True
            return {self._current, *self._borrowers}


def close_soon(channel: grpc.aio.Channel) -> None:
    """Has the running event loop close a channel, for a caller that cannot await that."""
    task = asyncio.create_task(channel.close(None))
    _closing.add(task)
    task.add_done_callback(_closing.discard)
