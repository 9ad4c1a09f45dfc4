"""What an API hands to the HTTP server for each of its paths, and what the server hands back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import orjson
from google.protobuf.message import Message

from labwatt.service.method import Method
from labwatt.service.permissions import Caller

T = TypeVar("T")

JSON = "application/json"
# A caller sets a deadline with this header.
TIMEOUT_HEADER = "Timeout-Seconds"


class HttpReply(NamedTuple):
    """An HTTP response."""

    body: bytes
    content_type: str = JSON
    status: int = HTTPStatus.OK
    headers: Mapping[str, str] = {}


class HttpFailure(NamedTuple):
    """An error as a caller may see it."""

    status: int
    # The same word that gRPC gives in `google.rpc.ErrorInfo`, such as NO_MODEL_FITS.
    reason: str
    message: str


class Exchange(ABC):
    """One request, which has been read whole and admitted, from a caller who is known."""

    __slots__ = ("body", "caller", "deadline", "headers", "path_values")

    body: bytes
    # Their names are found in either case.
    headers: Mapping[str, str]
    # What stood in the place of each `{name}` of the route's path.
    path_values: Mapping[str, str]
    caller: Caller
    # This is on the monotonic clock.
    deadline: float | None

    @abstractmethod
    def query(self, *names: str) -> dict[str, str]:
        """Returns the URL's parameters. It raises `InputError` for a repeat, or any other name."""

    @abstractmethod
    async def call(self, method: Method, name: str, request: Message, may_wait: bool = True) -> Any:
        """Has the method answer the request as its RPC `name`, just as gRPC would.

        A batch method gets it together with the others that have arrived. This returns the
        response, just as the method made it, or raises the method's error. Unless it
        `may_wait`, a call that a power budget would delay is shed instead.
        """

    @abstractmethod
    async def work(self, step: Callable[..., T], *arguments: object, reply_bytes: int = 0) -> T:
        """Runs a step whose cost grows with the body: at once if that is small, or on a thread.

        A step that encodes a response gives its size too, since a small body can have a large one.
        """


def error_reply(failure: HttpFailure) -> HttpReply:
    """Reports a failure in the form that Open Inference specifies, with its reason added."""
    body = orjson.dumps({"error": failure.message, "reason": failure.reason})
    return HttpReply(body, status=failure.status)


@dataclass(frozen=True)
class HttpRoute:
    """One method and path, and the function that answers it on the event loop.

    The function is cancelled if its caller goes away, or the deadline passes.
    """

    verb: str
    # A part in braces, as in /v2/models/{name}, stands for any one segment.
    path: str
    answer: Callable[[Exchange], Awaitable[HttpReply]]
    # This words every failure of the route, including those of the server's own checks.
    report: Callable[[HttpFailure], HttpReply] = error_reply
    # Anyone who can connect may call it, and it is never shed.
    is_public: bool = False
