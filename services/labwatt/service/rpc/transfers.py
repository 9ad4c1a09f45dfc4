"""Bounds the messages that are still on their way in or out, which only gRPC can see.

gRPC gathers a whole message before it says how large that is. Reading only a few at a time would
bound the memory, but a few silent callers could then block everyone. So every message is read at
once, and the process's own size tells whether those that are unfinished hold much.
"""

from collections.abc import Collection

from labwatt.service.rpc.limits import InFlight
from labwatt.service.rpc.rpcs import Rpc

# This many transfers are always left alone, since they cannot hold much between them.
ALWAYS_ALLOWED = 4
LONGEST_SECONDS = 120
# A small message is through long before this, so it is not shed.
_SLOW_SECONDS = 0.05
# Growth that is slower than this is put down to other causes, such as new models.
_USUAL_GROWTH_BYTES_A_SECOND = 2**20
# A flood is over once there have been few slow transfers for this long.
_CALM_SECONDS = 5


class Transfers:
    """Ends the transfers that have taken too long, or that together hold too much memory."""

    def __init__(self, in_flight: InFlight, size_bytes: int, now: float) -> None:
        self._in_flight = in_flight
        self._unary = _Growth(3 * in_flight.max_bytes, size_bytes, now)
        # A stream that is merely idle looks the same, so streams are ended only as a last resort.
        self._streams = _Growth(8 * in_flight.max_bytes, size_bytes, now)

    def review(self, rpcs: Collection[Rpc], size_bytes: int, now: float) -> None:
        """Sheds what must go of these RPCs, which are listed oldest first, at this process size."""
        slow_unary, slow_streams = [], []
        for rpc in rpcs:
            since = rpc.waiting_since
            if since is None or now - since < _SLOW_SECONDS or rpc.endpoint.is_subscription:
                continue
            if rpc.endpoint.is_stream:
                slow_streams.append(rpc)
            elif now - since >= LONGEST_SECONDS:
                rpc.abort(self._in_flight.shed("time"))
            elif rpc.may_hold_much:
                slow_unary.append(rpc)

        for growth, slow in (self._unary, slow_unary), (self._streams, slow_streams):
            if growth.is_too_much(len(slow), size_bytes, now):
                for rpc in slow[ALWAYS_ALLOWED:]:
                    rpc.abort(self._in_flight.shed("transfers"))


class _Growth:
    """How far the process has grown since it last had only a few slow transfers for a while."""

    def __init__(self, max_bytes: int, size_bytes: int, now: float) -> None:
        self._max_bytes = max_bytes
        self._base_bytes = float(size_bytes)
        self._measured_at = now
        self._many_slow_at = now - _CALM_SECONDS

    def is_too_much(self, transfers: int, size_bytes: int, now: float) -> bool:
        usual_bytes = (now - self._measured_at) * _USUAL_GROWTH_BYTES_A_SECOND
        self._measured_at = now
        if transfers > ALWAYS_ALLOWED:
            self._many_slow_at = now
        if now - self._many_slow_at >= _CALM_SECONDS:
            self._base_bytes = size_bytes
        else:
            self._base_bytes = min(self._base_bytes + usual_bytes, size_bytes)
        return size_bytes - self._base_bytes > self._max_bytes
