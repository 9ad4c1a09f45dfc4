"""The only use of grpcio's private module, which gives gRPC's core with nothing in between.

grpc.aio hands every event from a polling thread to the event loop, which costs several times what
gRPC itself does. Here, each operation names a handler, and whoever polls the queue runs it when the
operation is done. pyproject.toml bounds grpcio to the versions that this has been tested with.
"""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

import grpc
from grpc._cython import cygrpc

from labwatt.service.rpc.status import Status

# An event is opaque outside this module. A poll that timed out gives one whose `tag` is None.
QueueEvent = Any
Handler = Callable[[QueueEvent], None]

_NO_FLAGS = 0
# gRPC reports the lack of a deadline as a time that is billions of years away.
_NEVER = 1e15


class Listener:
    """A gRPC server's port, and the queue on which all of its events arrive."""

    def __init__(self, options: Mapping[str, int]) -> None:
        self._queue = cygrpc.CompletionQueue()
        self._server = cygrpc.Server(tuple(options.items()), False)
        self._server.register_completion_queue(self._queue)
        # This waits for an event until the given `time.time()`. The event's `tag` is its handler.
        self.poll: Callable[[float], QueueEvent] = self._queue.poll

    def bind(self, address: str, tls: grpc.ServerCredentials | None) -> int:
        """Opens the address, and returns its port, or 0 if it cannot be opened."""
        credentials = tls._credentials if tls else None  # type: ignore[attr-defined]
        port: int = self._server.add_http2_port(address.encode(), credentials)
        return port

    def set_apart(self, path: bytes) -> None:
        """Gives a method a line of its own, which only `accept_from` takes. Call before `start`."""
        self._server.register_method(path.decode())

    def start(self) -> None:
        """Starts to accept connections."""
        self._server.start()

    def calls_started(self) -> int:
        """Returns how many RPCs have reached this process, whether or not they were accepted."""
        (server,) = json.loads(cygrpc.channelz_get_servers(0))["server"]
        return int(server["data"].get("callsStarted", 0))

    def accept(self, handler: Handler) -> None:
        """Asks for one more RPC. The handler makes a `Wire` of its event."""
        self._server.request_call(self._queue, self._queue, handler)

    def accept_from(self, path: bytes, handler: Handler) -> None:
        """Asks for one more RPC of a method that was set apart. Its `Wire` has no path."""
        self._server.request_registered_call(self._queue, self._queue, path.decode(), handler)


class Wire:
    """One RPC's operations. Any thread may start one, but only one of each kind at a time."""

    __slots__ = ("_call", "_has_sent_headers", "_metadata", "deadline", "path")

    def __init__(self, accepted: QueueEvent) -> None:
        details = accepted.call_details
        self._call = accepted.call
        self._metadata = accepted.invocation_metadata
        self._has_sent_headers = False
        self.path: bytes = details.method
        # This is on the monotonic clock.
        self.deadline: float | None = None
        if (deadline := details.deadline) < _NEVER:
            self.deadline = deadline - time.time() + time.monotonic()

    def proofs(self) -> tuple[str, list[str]]:
        """Returns the caller's authorization header, and the names in its verified certificate."""
        peer = cygrpc.auth_context(self._call)
        names = [
            *peer.get(b"x509_common_name", ()),
            *peer.get(b"x509_subject_alternative_name", ()),
        ]
        return self.header("authorization"), [name.decode() for name in names]

    def header(self, name: str) -> str:
        """Returns the text that the caller sent under this name, or an empty string."""
        value: str = dict(self._metadata).get(name, "")
        return value

    def peer(self) -> bytes:
        """Returns the caller's address and port. All callers on a Unix socket have the same."""
        peer: bytes = self._call.peer()
        return peer

    def read(self, handler: Handler) -> None:
        """Receives the next message, however large. `message_of` finds it in the event."""
        self._call.start_server_batch((cygrpc.ReceiveMessageOperation(_NO_FLAGS),), handler)

    def watch(self, handler: Handler) -> None:
        """Runs the handler when the RPC is over, whether it was finished or cancelled."""
        self._call.start_server_batch((cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS),), handler)

    def wake(self, handler: Handler) -> None:
        """Has the polling thread run the handler soon, whatever has become of the RPC."""
        self._call.start_server_batch((), handler)

    def write(self, message: bytes, more_follow: bool, handler: Handler) -> None:
        """Sends a message of a stream. If more follow at once, they may share a packet."""
        flags = cygrpc.WriteFlag.buffer_hint if more_follow else _NO_FLAGS
        operations = self._headers()
        operations.append(cygrpc.SendMessageOperation(message, flags))
        self._call.start_server_batch(operations, handler)

    def finish(
        self, message: bytes | None, status: Status, is_watched: bool, handler: Handler
    ) -> None:
        """Sends any last message and the status, in one step."""
        operations = self._headers()
        if message is not None:
            operations.append(cygrpc.SendMessageOperation(message, _NO_FLAGS))
        code, details, trailers = status
        operations.append(cygrpc.SendStatusFromServerOperation(trailers, code, details, _NO_FLAGS))
        if not is_watched:
            operations.append(cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS))
        self._call.start_server_batch(operations, handler)

    def abort(self, status: Status) -> None:
        """Ends the RPC at once, dropping whatever is half sent or half received."""
        self._call.cancel(status.code, status.details)

    def _headers(self) -> list[object]:
        if self._has_sent_headers:
            return []
        self._has_sent_headers = True
        return [cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS)]


def message_of(read: QueueEvent) -> bytes | None:
    """Returns the message that was read, or None if the caller will send no more."""
    message: bytes | None = read.batch_operations[0].message()
    return message
