"""Bounds the calls that a server has taken on, and counts those that it sheds."""

import threading
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from labwatt.core.errors import OverloadedError
from labwatt.service.rpc.status import Status, status_of

MAX_CALLS = 2048
# A full connection makes further calls wait in the client, and a stream may never end. So streams
# are refused before they can fill a connection, and the rest of it is left to calls that do end.
MAX_STREAMS_A_CONNECTION = 512
MAX_CALLS_A_CONNECTION = MAX_STREAMS_A_CONNECTION + 32
# These wait in gRPC until the transport takes them, and each can hold a window of 64 KiB. A smaller
# window would let more wait, but makes streams and calls of 50 kB cost more CPU. Beyond them, gRPC
# itself ends calls, and no option makes it say anything but CANCELLED.
MAX_UNREAD_CALLS = 10 * MAX_CALLS_A_CONNECTION
# Small calls have some room of their own, so that large ones cannot shut them out.
SMALL_BYTES = 2**16
_ROOM_FOR_SMALL_BYTES = 16 * 2**20
# A part takes up to a hundred bytes once it is parsed, however few it was sent in.
_BYTES_A_PART = 16

# The statuses are made once, because shedding must be cheap.
_REFUSALS = {
    limit: status_of(OverloadedError(advice))
    for limit, advice in {
        "calls": "Too many calls are under way: send fewer at once, or add replicas.",
        "unread": "Too many calls are waiting to be read: send fewer at once, or add replicas.",
        "streams": f"A connection may hold {MAX_STREAMS_A_CONNECTION} streams: open another.",
        "bytes": "Too many large requests are under way: send fewer at once, or add replicas.",
        "transfers": "Too many large messages are in transit: send fewer at once.",
        "time": "The message was too long in transit: check the network, or send less in a call.",
    }.items()
}


class InFlight(Collector):
    """The requests that have been received and not yet answered. Any thread may use it."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._calls = 0
        # Whether a large request has been admitted since `has_been_busy` was last called.
        self.has_had_large = False
        self._bytes = 0
        self._shed = dict.fromkeys(_REFUSALS, 0)
        self._lock = threading.Lock()

    def admit(self, size_bytes: int, is_urgent: bool) -> Status | None:
        """Counts a request in, or returns the status that refuses it.

        A small urgent request, such as a health check, is always admitted.
        """
        is_small = size_bytes <= SMALL_BYTES
        with self._lock:
            if not (is_urgent and is_small):
                if self._calls >= MAX_CALLS:
                    return self.shed("calls")
                if self._bytes + size_bytes > self._limit_for(size_bytes):
                    return self.shed("bytes")
            self._calls += 1
            self._bytes += size_bytes
            if not is_small:
                self.has_had_large = True
        return None

    def reserve_for(self, parts: int, size_bytes: int) -> int:
        """Counts in an admitted request's parts, and returns the further bytes to release with it.

        They take only the room that is left for a request of its size, so the parts of large ones
        never shut small ones out.
        """
        with self._lock:
            room_bytes = max(self._limit_for(size_bytes) - self._bytes, 0)
            reserved_bytes = min(parts * _BYTES_A_PART, room_bytes)
            self._bytes += reserved_bytes
        return reserved_bytes

    def _limit_for(self, size_bytes: int) -> int:
        return self.max_bytes + (_ROOM_FOR_SMALL_BYTES if size_bytes <= SMALL_BYTES else 0)

    def refusal_if_full(self) -> Status | None:
        """Returns the status that refuses a call unread, if there is no room for another."""
        return self.shed("calls") if self._calls >= MAX_CALLS else None

    def release(self, size_bytes: int) -> None:
        """Counts out a request that has been answered."""
        with self._lock:
            self._calls -= 1
            self._bytes -= size_bytes

    def has_been_busy(self) -> bool:
        """Says whether a large request has been in flight since this was last asked."""
        with self._lock:
            was_busy, self.has_had_large = self.has_had_large, False
            return was_busy or self._bytes > SMALL_BYTES

    def shed(self, limit: str, calls: int = 1) -> Status:
        """Counts calls that passed the named limit, and returns the status that refuses them."""
        self._shed[limit] += calls
        return _REFUSALS[limit]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "labwatt_in_flight_calls", "Requests received and not yet answered.", self._calls
        )
        yield GaugeMetricFamily(
            "labwatt_in_flight_bytes", "The size of those requests and their parts.", self._bytes
        )
        shed = CounterMetricFamily(
            "labwatt_shed_calls", "Calls refused at the server's own limits.", labels=["limit"]
        )
        for limit, calls in self._shed.items():
            shed.add_metric([limit], calls)
        yield shed
