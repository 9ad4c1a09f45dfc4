"""The one thread that takes gRPC's events, and has the calls that have arrived answered together.

No timer holds a call. A batch is whatever arrived while the last one was being answered, so a lone
call waits for nothing, and batches grow with the load.
"""

import logging
import threading
import time

from labwatt.service.memory import Reclaimer, resident_bytes
from labwatt.service.method import MAX_BATCH_CALLS, answer_batch
from labwatt.service.rpc.completion_queue import Listener, QueueEvent, Wire
from labwatt.service.rpc.endpoint import Endpoint
from labwatt.service.rpc.limits import MAX_CALLS, MAX_UNREAD_CALLS
from labwatt.service.rpc.overflow import Overflow
from labwatt.service.rpc.rpcs import STOPPING, StreamRpc, Traffic, UnaryRpc
from labwatt.service.rpc.status import UNIMPLEMENTED
from labwatt.service.rpc.transfers import ALWAYS_ALLOWED, Transfers

log = logging.getLogger(__name__)

_ACCEPTS_AHEAD = 64
# The thread takes events and answers a batch by turns. An answered call makes three events, and a
# shed one makes two and costs nearly half as much. Shedding a call also lets its client send the
# next, so a flood is held back by shedding slowly: one call for every eight that are answered.
_MAX_EVENTS_A_TURN = 3 * MAX_BATCH_CALLS + 2 * MAX_BATCH_CALLS // 8
# gRPC's own threads slow this one down during a flood, so a turn is bounded in time too.
_MAX_TURN_SECONDS = 0.05
# A client's four attempts, each kept this long, outlast the time that a server is given to stop.
_LATECOMER_SECONDS = 5.0
# Reviews are rare, to save an idle server's energy, unless the calls could soon fill the memory.
_REVIEW_SECONDS, _URGENT_REVIEW_SECONDS = 2, 0.05


class Transport:
    """Runs a listener's RPCs, from `start` until the process ends."""

    def __init__(self, listener: Listener, traffic: Traffic) -> None:
        self._listener = listener
        self._traffic = traffic
        self._endpoints: dict[bytes, Endpoint] = {}
        self._transfers = Transfers(traffic.in_flight, resident_bytes(), time.monotonic())
        self._reclaimer = Reclaimer()
        self._overflow = Overflow(listener.calls_started, traffic.in_flight)
        self._is_closing = False
        # The calls that came after `close`, each with the time at which it is to be refused.
        self._latecomers: dict[Wire, float] = {}
        # This is set once the transport is closed, and every call that it took has been answered.
        self.drained = threading.Event()
        # When the thread last showed that it is not stuck, on the monotonic clock.
        self.reviewed_at = time.monotonic()

    def add(self, endpoint: Endpoint) -> None:
        """Serves one more method."""
        self._endpoints[endpoint.path] = endpoint

    def start(self) -> None:
        """Starts to take calls, on a thread of its own."""
        # Health checks have a line of their own, so that they never wait behind a flood of calls.
        public = [endpoint for endpoint in self._endpoints.values() if endpoint.is_public]
        for endpoint in public:
            self._listener.set_apart(endpoint.path)
        self._listener.start()
        for endpoint in public:
            self._accept_public(endpoint)
        for _ in range(_ACCEPTS_AHEAD):
            self._listener.accept(self._on_accepted)
        threading.Thread(target=self._run, name="transport", daemon=True).start()

    def close(self) -> None:
        """Takes no new calls from now on, and ends streams after the answers that they are owed.

        gRPC's own shutdown is never used, because it ends calls that are on their way as CANCELLED,
        which clients do not retry.
        """
        self._is_closing = True
        if open_rpcs := list(self._traffic.open):
            open_rpcs[0].wire.wake(_ignore)
        else:
            self.drained.set()

    def _run(self) -> None:
        while True:
            try:
                self._take_events()
                self._answer_arrived()
            except BaseException:
                # Nothing may end this thread, since the process would live on and answer nobody.
                log.exception("The transport failed to handle an event")

    def _take_events(self) -> None:
        """Handles events until calls have arrived and no more are waiting, or the turn is over."""
        poll, traffic = self._listener.poll, self._traffic
        turn_ends_at = None
        for _ in range(_MAX_EVENTS_A_TURN):
            now = time.monotonic()
            if traffic.arrived:
                turn_ends_at = turn_ends_at or now + _MAX_TURN_SECONDS
                if now > turn_ends_at:
                    return
            may_fill_memory = len(traffic.open) > ALWAYS_ALLOWED or traffic.in_flight.has_had_large
            is_urgent = may_fill_memory or self._is_closing
            pause_seconds = _URGENT_REVIEW_SECONDS if is_urgent else _REVIEW_SECONDS
            seconds_left = self.reviewed_at + pause_seconds - now
            if seconds_left <= 0:
                self._review()
            event = poll(0.0 if traffic.arrived else time.time() + seconds_left)
            handler = event.tag
            if handler is None:
                self._overflow.count(most_waiting=0)
                return
            handler(event)

    def _answer_arrived(self) -> None:
        """Answers one batch for each method, so that a health check never waits for a backlog."""
        arrived = self._traffic.arrived
        for answer in list(arrived):
            calls = arrived.pop(answer)
            if len(calls) > MAX_BATCH_CALLS:
                arrived[answer] = calls[MAX_BATCH_CALLS:]
            answer_batch(answer, calls[:MAX_BATCH_CALLS])

    def _on_accepted(self, event: QueueEvent) -> None:
        self._listener.accept(self._on_accepted)
        if event.success:
            wire = Wire(event)
            self._take(wire, self._endpoints.get(wire.path))

    def _accept_public(self, endpoint: Endpoint) -> None:
        def on_accepted(event: QueueEvent) -> None:
            self._listener.accept_from(endpoint.path, on_accepted)
            if event.success:
                self._take(Wire(event), endpoint)

        self._listener.accept_from(endpoint.path, on_accepted)

    def _take(self, wire: Wire, endpoint: Endpoint | None) -> None:
        self._overflow.taken += 1
        if self._is_closing:
            self._keep_latecomer(wire, endpoint)
        elif endpoint is None:
            wire.finish(None, UNIMPLEMENTED, False, _ignore)
        elif not endpoint.is_public and (refusal := self._traffic.in_flight.refusal_if_full()):
            wire.finish(None, refusal, False, _ignore)
        elif endpoint.is_stream:
            StreamRpc(wire, endpoint, self._traffic).start()
        else:
            UnaryRpc(wire, endpoint, self._traffic).start()

    def _keep_latecomer(self, wire: Wire, endpoint: Endpoint | None) -> None:
        """Leaves a call unread for a while, so that it ends as UNAVAILABLE when the process does.

        A client that is refused while its connection is open may spend all its retries here.
        """
        refuse_at = now = time.monotonic()
        if endpoint and not endpoint.is_public and len(self._latecomers) < MAX_CALLS:
            refuse_at += _LATECOMER_SECONDS
            if wire.deadline is not None:
                # Half of the call's time is left for another replica.
                refuse_at = min(refuse_at, (now + wire.deadline) / 2)
        self._latecomers[wire] = refuse_at

    def _refuse_latecomers(self, now: float) -> None:
        for wire, refuse_at in list(self._latecomers.items()):
            if refuse_at <= now:
                del self._latecomers[wire]
                wire.finish(None, STOPPING, False, _ignore)

    def _review(self) -> None:
        """Does all that depends on time, and not on an event."""
        traffic, now, size_bytes = self._traffic, time.monotonic(), resident_bytes()
        self.reviewed_at = now
        self._overflow.review()
        self._overflow.count(most_waiting=MAX_UNREAD_CALLS + _ACCEPTS_AHEAD)
        if traffic.open:
            # A message whose event is still in the queue is not slow: this thread is. So transfers
            # are judged as of now, but only after the events that are already waiting.
            oldest = next(iter(traffic.open))
            oldest.wire.wake(lambda _: self._transfers.review(traffic.open, size_bytes, now))
        else:
            self._transfers.review((), size_bytes, now)
        self._reclaimer.review(size_bytes, traffic.in_flight.has_been_busy(), now)
        if self._is_closing:
            for rpc in self._traffic.open:
                rpc.end(STOPPING)
            if self._traffic.open:
                self._refuse_latecomers(now)
            else:
                # Nothing is refused from here on. Callers would send again, and Node can miss the
                # end of a connection that closes while it writes.
                self.drained.set()


def _ignore(_event: QueueEvent) -> None:
    pass
