"""Bounds the messages that are still on their way in or out, which only gRPC can see.

gRPC gathers a whole message before it says how large that is. Reading only a few at a time would
bound the memory, but a few silent callers could then block everyone. So every message is read at
once, and the process's own size tells whether those that are unfinished hold much.
"""

import ctypes
import mmap
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from labwatt.service.rpc.limits import InFlight
from labwatt.service.rpc.rpcs import Rpc

# This many transfers are always left alone, since they cannot hold much between them.
ALWAYS_ALLOWED = 4
LONGEST_SECONDS = 120
# A small message is through long before this, so it is never shed.
_SLOW_SECONDS = 0.05
# Growth that is slower than this is put down to other causes, such as new models.
_USUAL_GROWTH_BYTES_A_SECOND = 2**20


class Transfers:
    """Ends the transfers that have taken too long, or that together hold too much memory."""

    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self._unary = _Growth(2 * in_flight.max_bytes)
        # A stream that is merely idle looks the same, so streams are ended only as a last resort.
        self._streams = _Growth(5 * in_flight.max_bytes)

    def review(self, rpcs: Collection[Rpc], now: float) -> None:
        """Sheds what must go of these RPCs, which are given oldest first."""
        slow_unary, slow_streams = [], []
        for rpc in rpcs:
            since = rpc.waiting_since
            if since is None or now - since < _SLOW_SECONDS or rpc.endpoint.is_subscription:
                continue
            if rpc.endpoint.is_stream:
                slow_streams.append(rpc)
            elif now - since < LONGEST_SECONDS:
                slow_unary.append(rpc)
            else:
                rpc.abort(self._in_flight.shed("time"))

        size_bytes = resident_bytes()
        for growth, slow in (self._unary, slow_unary), (self._streams, slow_streams):
            if growth.is_too_much(len(slow), size_bytes, now):
                for rpc in slow[ALWAYS_ALLOWED:]:
                    rpc.abort(self._in_flight.shed("transfers"))


class _Growth:
    """How far the process has grown since it last had only a few slow transfers."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._base_bytes = float(resident_bytes())
        self._measured_at: float | None = None
        self._was_too_much = False

    def is_too_much(self, transfers: int, size_bytes: int, now: float) -> bool:
        seconds, self._measured_at = now - (self._measured_at or now), now
        if transfers > ALWAYS_ALLOWED:
            self._base_bytes += seconds * _USUAL_GROWTH_BYTES_A_SECOND
            self._base_bytes = min(self._base_bytes, size_bytes)
            is_too_much = size_bytes - self._base_bytes > self._max_bytes
            self._was_too_much |= is_too_much
            return is_too_much
        if not self._was_too_much:
            self._base_bytes = size_bytes
        elif transfers == 0:
            # Otherwise each flood would start from the size that the last one reached.
            _return_free_memory()
            self._base_bytes, self._was_too_much = resident_bytes(), False
        return False


def resident_bytes() -> int:
    """Returns the memory that this process holds, or 0 on a system other than Linux."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except FileNotFoundError:
        return 0


def _return_free_memory() -> None:
    # Only glibc has this function, and only glibc needs it.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
