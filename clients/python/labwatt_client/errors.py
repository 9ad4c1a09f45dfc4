"""The error of a call that failed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast

import grpc

_SERVER_DETAILS = "grpc-status-details-bin"
# This is gRPC's own trailer for the milliseconds to wait before trying a call again.
RETRY_PUSHBACK = "grpc-retry-pushback-ms"
# grpcio's message includes this if the call was under way when its own channel was closed.
_CLOSED_HERE = "Channel closed!"


class CallError(Exception):
    """A whole call failed. The message names the cause; `code` is the gRPC status."""

    def __init__(
        self,
        code: grpc.StatusCode,
        message: str,
        from_server: bool = False,
        retry_after_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        # This is False if the connection failed, so that no server saw the call.
        self.from_server = from_server
        # A server that is at its power budget says when to send the call again.
        self.retry_after_seconds = retry_after_seconds

    @property
    def is_unreachable(self) -> bool:
        """Whether the call failed because no connection to a server could be made or kept."""
        return self.code == grpc.StatusCode.UNAVAILABLE and not self.from_server


@contextmanager
def call_errors(address: str) -> Iterator[None]:
    """Turns an error from gRPC into a `CallError` whose message says what to do."""
    try:
        yield
    except grpc.RpcError as error:
        pushback = _trailers(error).get(RETRY_PUSHBACK, "")
        retry_after_seconds = int(pushback) / 1000 if pushback.isdigit() else None
        code, sentence = code_of(error), _sentence(error, address)
        raise CallError(code, sentence, is_worded_by_server(error), retry_after_seconds) from error


def code_of(error: grpc.RpcError) -> grpc.StatusCode:
    """Returns the error's status, which is `RESOURCE_EXHAUSTED` however a server shed the call."""
    return grpc.StatusCode.RESOURCE_EXHAUSTED if _was_shed_unread(error) else error.code()


def _was_shed_unread(error: grpc.RpcError) -> bool:
    """Returns whether the server's gRPC had no room for the call, which it can only cancel."""
    is_closed_here = _CLOSED_HERE in (error.details() or "")
    return error.code() == grpc.StatusCode.CANCELLED and not is_closed_here


def is_worded_by_server(error: grpc.RpcError) -> bool:
    """Returns whether labwatt wrote the error's message. gRPC's own are not meant for people."""
    return _SERVER_DETAILS in _trailers(error)


def _trailers(error: grpc.RpcError) -> dict[str, str | bytes]:
    trailers = cast("Iterable[tuple[str, str | bytes]]", error.trailing_metadata() or ())
    return dict(iter(trailers))


def _sentence(error: grpc.RpcError, address: str) -> str:
    worded_by_server = is_worded_by_server(error)
    if not worded_by_server and error.code() == grpc.StatusCode.UNAVAILABLE:
        return (
            f"No labwatt server answers at {address}: "
            "check that it is running, the address, and the TLS settings on both sides."
        )
    if not worded_by_server and error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return f"{address} did not answer in time: check its load, or allow a longer timeout."
    if _was_shed_unread(error):
        return f"{address} dropped the call, as it does when overloaded: send fewer at once."
    return error.details() or f"The call to {address} failed with {error.code().name}."
