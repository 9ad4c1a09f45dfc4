"""Counts the calls that ended in gRPC's own queue, which was full or kept them too long.

gRPC tells nobody of them, so they are worked out from its total of the calls that have started.
"""

from collections.abc import Callable

from labwatt.service.rpc.limits import InFlight

# Asking gRPC takes a while, and a queue that overflows has far more calls than this still to give.
_CALLS_BETWEEN_LOOKS = 256


class Overflow:
    """Finds the calls that started and will never be taken. Only the transport's thread uses it."""

    def __init__(self, calls_started: Callable[[], int], in_flight: InFlight) -> None:
        self._calls_started = calls_started
        self._in_flight = in_flight
        # The transport adds each call that it takes.
        self.taken = 0
        self._taken_at_last_look = self._started_at_last_look = self._queued = self._counted = 0

    def review(self) -> None:
        """Looks at gRPC's total, if that is due."""
        # A call is in the total a moment before it is in the queue, so an older total is used.
        self._queued = self._started_at_last_look
        if self.taken - self._taken_at_last_look >= _CALLS_BETWEEN_LOOKS:
            self._taken_at_last_look = self.taken
            self._started_at_last_look = self._calls_started()

    def count(self, most_waiting: int) -> None:
        """Counts as shed the calls that have not been taken, and cannot still be waiting."""
        lost = self._queued - self.taken - most_waiting
        if lost > self._counted:
            self._in_flight.shed("unread", lost - self._counted)
            self._counted = lost
