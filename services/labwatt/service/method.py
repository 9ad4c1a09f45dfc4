"""What an API hands to a server for each of its methods, and what the server hands back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from google.protobuf.message import Message

from labwatt.service.permissions import Caller

MAX_BATCH_CALLS = 256


class Serialisable(Protocol):
    """A protobuf message, or something that is cheaper to make and stands for one."""

    def SerializeToString(self) -> bytes:
        """Returns the message's bytes."""


class Call(ABC):
    """One request that awaits its answer: a unary call, or one message of a stream.

    Any thread may answer it. The first `respond` or `fail` counts, and later ones are ignored.
    """

    __slots__ = (
        "caller",
        "deadline",
        "held_bytes",
        "method_name",
        "received_at",
        "request",
        "size_bytes",
    )

    # The name of the RPC, such as Predict.
    method_name: str
    request: Any
    # The size of the request as it was sent, after any decompression.
    size_bytes: int
    # What the call counts for among a server's bytes in flight.
    held_bytes: int
    caller: Caller
    # These two are on the monotonic clock. The first is when the whole request had been read.
    received_at: float
    deadline: float | None
    # Whether the call can wait for a power budget without holding other calls up.
    may_wait = True

    @property
    def is_streamed(self) -> bool:
        """Whether the call is one message of a stream."""
        return False

    def header(self, name: str) -> str:
        """Returns the request's header of this lower-case name, or an empty string."""
        return ""

    @abstractmethod
    def respond(self, response: Serialisable | bytes) -> None:
        """Sends the response, which may be serialized already. A stream's are sent in order."""

    @abstractmethod
    def fail(self, error: Exception) -> None:
        """Reports the error instead of a response. A stream ends with it, after earlier answers."""

    @abstractmethod
    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Runs `callback` if the caller goes away, or the deadline passes, before the answer.

        Watching has a cost, so it is for work that is queued. The callback must not block.
        """

    def resume(self, step: Callable[[], None]) -> None:
        """Runs a quick step on the thread that took this call, if the server has such a thread.

        Many answers cost less to send from there, and the callers' next calls then come together.
        """
        step()


@dataclass(frozen=True)
class BatchMethod:
    """Answers together all the calls that have arrived, for every RPC that was given this method.

    `answer` runs on a thread that takes calls, so it must hand slow work to another. It must see to
    it that each call is answered in the end. If it raises, the unanswered calls fail.
    """

    answer: Callable[[list[Call]], None]


# An async method takes the request, the caller, and any deadline on the monotonic clock. It runs
# on the event loop, and is cancelled if its caller goes away.
AsyncMethod = Callable[[Any, Caller, float | None], Awaitable[Message]]
Method = BatchMethod | AsyncMethod


def answer_batch(answer: Callable[[list[Call]], None], calls: list[Call]) -> None:
    """Has a batch method answer the calls, and fails those that it leaves if it raises."""
    try:
        answer(calls)
    except BaseException as error:
        # A panic in a library that is written in Rust, for one, is no `Exception`.
        for call in calls:
            call.fail(error if isinstance(error, Exception) else RuntimeError("A panic"))
