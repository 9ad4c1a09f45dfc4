"""The life of an RPC, from its headers to its status.

Handlers of events run on the transport's thread. Answers may come from any thread.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from google.protobuf.message import Message

from labwatt.core.errors import InputError, UnavailableError
from labwatt.service.callers import Callers
from labwatt.service.method import Call, Serialisable
from labwatt.service.permissions import ANONYMOUS, Caller
from labwatt.service.rejections import Rejections
from labwatt.service.rpc.completion_queue import QueueEvent, Wire, message_of
from labwatt.service.rpc.endpoint import Endpoint
from labwatt.service.rpc.limits import MAX_STREAMS_A_CONNECTION, SMALL_BYTES, InFlight
from labwatt.service.rpc.status import OK, Status, status_of

STOPPING = status_of(UnavailableError("This server is stopping: call again."))
_NO_REQUEST = status_of(InputError("The call ended without a request: send one."))

MAX_MESSAGES_AHEAD = 32
_MAX_BYTES_AHEAD = 2**20
# A stream whose answers take longer than this is read less far ahead, so it cannot fill a queue.
_QUICK_SECONDS = 0.02

# An answer is a serialized response, or the status of a failure.
_Answer = bytes | Status


@dataclass
class Traffic:
    """What all of a server's RPCs share."""

    callers: Callers
    in_flight: InFlight
    rejections: Rejections = field(default_factory=Rejections)
    # The RPCs whose status has not yet been sent, oldest first.
    open: dict["Rpc", None] = field(default_factory=dict)
    # How many of them are streams, by the address and port of each connection that has any.
    streams: Counter[bytes] = field(default_factory=Counter)
    # The calls that have arrived, under the function that will answer them.
    arrived: defaultdict[Callable[[list[Call]], None], list[Call]] = field(
        default_factory=lambda: defaultdict(list)
    )


class RpcCall(Call):
    """One message of an RPC."""

    __slots__ = ("answer", "rpc")

    rpc: "Rpc"
    answer: _Answer | None

    @property
    def is_streamed(self) -> bool:
        return self.rpc.endpoint.is_stream

    def header(self, name: str) -> str:
        return self.rpc.wire.header(name)

    def respond(self, response: Serialisable | bytes) -> None:
        if not isinstance(response, bytes):
            response = response.SerializeToString()
        self.rpc.settle(self, response)

    def fail(self, error: Exception) -> None:
        if self.answer is None:
            self.rpc.settle(self, status_of(error))

    def on_cancel(self, callback: Callable[[], object]) -> None:
        self.rpc.on_cancel(self, callback)

    def resume(self, step: Callable[[], None]) -> None:
        self.rpc.wire.wake(lambda _: step())


class Rpc(ABC):
    """Identifies an RPC's caller, and turns each of its messages into a call."""

    def __init__(self, wire: Wire, endpoint: Endpoint, traffic: Traffic) -> None:
        self.wire = wire
        self.endpoint = endpoint
        # When we began to wait for the caller to send a message or to take one, if we are waiting.
        self.waiting_since: float | None = None
        # A message that is on its way in may be of any size, but we know the size of the last out.
        self.may_hold_much = True
        self._traffic = traffic
        self._lock = threading.Lock()
        self._proofs: tuple[str, list[str]] | None = None
        self._on_cancel: dict[RpcCall, list[Callable[[], object]]] = {}
        self._is_watched = False
        self._is_finished = False
        self._is_over = False
        self._is_aborted = False

    def start(self) -> None:
        """Reads the first message, unless the caller is a stranger."""
        self._traffic.open[self] = None
        if self._traffic.callers.are_checked and not self.endpoint.is_public:
            try:
                self._proofs = self.wire.proofs()
                self._identify()
            except Exception as error:
                self._reject(error)
                return
        self._begin()

    @abstractmethod
    def end(self, status: Status) -> None:
        """Takes no more messages, and ends with the status unless a call's answer ends the RPC."""

    def abort(self, status: Status) -> None:
        """Ends the RPC at once, dropping whatever is half sent or half received."""
        self.waiting_since, self._is_aborted = None, True
        self.wire.abort(status)

    def settle(self, call: RpcCall, answer: _Answer) -> None:
        """Sends a call's answer when its turn comes, unless the call has one already."""
        with self._lock:
            if call.answer is None:
                call.answer = answer
                self._on_cancel.pop(call, None)
                self._traffic.in_flight.release(call.held_bytes)
                self._send(call, answer)

    def on_cancel(self, call: RpcCall, callback: Callable[[], object]) -> None:
        """Runs the callback if the RPC is over before the call has its answer."""
        with self._lock:
            if call.answer is not None:
                return
            if not self._is_over:
                self._on_cancel.setdefault(call, []).append(callback)
                self._watch()
                return
        callback()

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _send(self, call: RpcCall, answer: _Answer) -> None: ...

    def _reject(self, error: Exception) -> None:
        self._traffic.rejections.note(error, "grpc", self.endpoint.name)
        self.end(status_of(error))

    def _identify(self) -> Caller:
        return self._traffic.callers.identify(*self._proofs) if self._proofs else ANONYMOUS

    def _receive(self, message: bytes) -> RpcCall | None:
        """Adds the message to the next batch and returns its call, or else ends the RPC."""
        endpoint, traffic = self.endpoint, self._traffic
        call = RpcCall()
        call.size_bytes = call.held_bytes = len(message)
        if refusal := traffic.in_flight.admit(call.size_bytes, endpoint.is_public):
            self.end(refusal)
            return None
        try:
            # The caller is identified for each message, so that revoking a token ends a stream.
            call.caller = self._identify()
            call.request, parts = endpoint.parse(message)
        except Exception as error:
            traffic.in_flight.release(call.size_bytes)
            self._reject(error)
            return None
        if parts:
            call.held_bytes += traffic.in_flight.reserve_for(parts, call.size_bytes)
        call.method_name, call.deadline = endpoint.name, self.wire.deadline
        call.rpc, call.answer, call.received_at = self, None, time.monotonic()
        traffic.arrived[endpoint.answer].append(call)
        return call

    def _watch(self) -> None:
        if not self._is_watched:
            self._is_watched = True
            self.wire.watch(self._on_over)

    def _on_over(self, _event: QueueEvent) -> None:
        with self._lock:
            self._is_over = True
            abandoned, self._on_cancel = self._on_cancel, {}
        for callbacks in abandoned.values():
            for callback in callbacks:
                callback()

    def _finish(self, message: bytes | None, status: Status) -> None:
        self._is_finished = True
        self.may_hold_much = message is not None and len(message) > SMALL_BYTES
        self.waiting_since = time.monotonic()
        self.wire.finish(message, status, self._is_watched, self._on_finished)

    def _on_finished(self, _event: QueueEvent) -> None:
        del self._traffic.open[self]


class UnaryRpc(Rpc):
    """One request, and one response."""

    _has_call = False

    def end(self, status: Status) -> None:
        # Only the transport's thread acts on an RPC that has no call, so no lock is needed.
        if not (self._has_call or self._is_finished):
            self._finish(None, status)

    def _begin(self) -> None:
        self.waiting_since = time.monotonic()
        self.wire.read(self._on_read)

    def _on_read(self, event: QueueEvent) -> None:
        if self._is_finished:
            return
        self.waiting_since = None
        message = message_of(event)
        # A message can be in the queue already when its RPC is aborted. Nobody awaits its answer.
        if message is None or self._is_aborted:
            self.end(_NO_REQUEST)
        else:
            self._has_call = self._receive(message) is not None

    def _send(self, call: RpcCall, answer: _Answer) -> None:
        if isinstance(answer, bytes):
            self._finish(answer, OK)
        else:
            self._finish(None, answer)


class StreamRpc(Rpc):
    """Many requests, answered in order. A caller that takes no answers is read no further."""

    def __init__(self, wire: Wire, endpoint: Endpoint, traffic: Traffic) -> None:
        super().__init__(wire, endpoint, traffic)
        self._owed = deque[RpcCall]()
        self._owed_bytes = 0
        self._messages_ahead = 1
        self._is_reading = False
        self._is_writing = False
        # This follows the answers that are owed. Once it is known, nothing more is read.
        self._last_status: Status | None = None
        self._peer = wire.peer()
        traffic.streams[self._peer] += 1

    def end(self, status: Status) -> None:
        with self._lock:
            self._last_status = self._last_status or status
            self._advance()

    def publish(self, response: Message) -> None:
        """Sends a subscriber one more response."""
        update = RpcCall()
        update.size_bytes, update.answer = 0, response.SerializeToString()
        with self._lock:
            self._owed.append(update)
            self._advance()

    def _begin(self) -> None:
        if self._traffic.streams[self._peer] > MAX_STREAMS_A_CONNECTION:
            self.end(self._traffic.in_flight.shed("streams"))
            return
        with self._lock:
            self._watch()
            self._advance()

    def _on_finished(self, event: QueueEvent) -> None:
        super()._on_finished(event)
        streams = self._traffic.streams
        streams[self._peer] -= 1
        if not streams[self._peer]:
            del streams[self._peer]

    def _on_read(self, event: QueueEvent) -> None:
        message = message_of(event)
        if message is None:
            # A subscriber has nothing more to say, but is still listening.
            if not self.endpoint.is_subscription:
                self.end(OK)
        elif not (self._last_status or self._is_finished) and (call := self._receive(message)):
            with self._lock:
                self._is_reading, self.waiting_since = False, None
                self._owed.append(call)
                self._owed_bytes += call.size_bytes
                self._advance()

    def _send(self, call: RpcCall, answer: _Answer) -> None:
        if not isinstance(answer, bytes):
            self._last_status = self._last_status or answer
        elif time.monotonic() - call.received_at < _QUICK_SECONDS:
            self._messages_ahead = min(self._messages_ahead + 1, MAX_MESSAGES_AHEAD)
        else:
            self._messages_ahead = max(self._messages_ahead // 2, 1)
        self._advance()

    def _on_written(self, _event: QueueEvent) -> None:
        with self._lock:
            self._is_writing = False
            if not self._is_reading:
                self.waiting_since = None
            self._advance()

    def _on_over(self, event: QueueEvent) -> None:
        super()._on_over(event)
        self.end(OK)

    def _advance(self) -> None:
        """Starts whichever of a write, the status and a read are now due. The lock must be held."""
        if not (self._is_writing or self._is_finished):
            self._write_next()
        has_room = len(self._owed) < self._messages_ahead and self._owed_bytes < _MAX_BYTES_AHEAD
        if has_room and not (self._is_reading or self._last_status):
            self._is_reading, self.waiting_since = True, time.monotonic()
            self.wire.read(self._on_read)

    def _write_next(self) -> None:
        owed = self._owed
        answer = owed[0].answer if owed and not self._is_over else None
        if isinstance(answer, bytes):
            self._owed_bytes -= owed.popleft().size_bytes
            more_follow = bool(owed) and isinstance(owed[0].answer, bytes)
            self._is_writing, self.waiting_since = True, time.monotonic()
            self.wire.write(answer, more_follow, self._on_written)
        elif self._last_status and (answer or not owed or self._is_over):
            owed.clear()
            self._finish(None, answer or self._last_status)
