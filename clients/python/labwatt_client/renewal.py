"""Replaces a channel that reaches no server, so that the server's name is looked up afresh.

After failed look-ups, gRPC waits up to two minutes for the next, and no option changes that.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Generic, TypeVar

ChannelT = TypeVar("ChannelT")

# A channel is kept at least this long, so that a name is not looked up for every failed call.
_LEAST_AGE_SECONDS = 2


class RenewedChannel(Generic[ChannelT]):
    """Lends a channel to each call. One that is replaced lives on until its calls have ended.

    Blocking and asyncio channels close differently, so the owner closes those that it is handed.
    """

    def __init__(self, open_channel: Callable[[], ChannelT]) -> None:
        self._open_channel = open_channel
        self._lock = threading.Lock()
        self._current, self._opened_at = open_channel(), time.monotonic()
        self._borrowers = Counter[ChannelT]()
        self._is_closed = False

    def borrow(self) -> ChannelT:
        """Returns the channel for one call, which must give it back."""
        with self._lock:
            self._borrowers[self._current] += 1
            return self._current

    def renew(self, channel: ChannelT) -> None:
        """Gives later calls a new channel in place of this borrowed one, unless it is still new."""
        with self._lock:
            is_old = time.monotonic() - self._opened_at >= _LEAST_AGE_SECONDS
            if channel is self._current and is_old and not self._is_closed:
                self._current, self._opened_at = self._open_channel(), time.monotonic()

    def give_back(self, channel: ChannelT) -> bool:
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
