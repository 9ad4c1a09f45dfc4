"""Turns an error into a gRPC status."""

import math
from typing import NamedTuple

from google.rpc import code_pb2, error_details_pb2, status_pb2

from labwatt.core.errors import OverBudgetError
from labwatt.service.failures import failure_code, message_for_caller
from labwatt_client.errors import RETRY_PUSHBACK

# A status travels in trailers, which peers may refuse beyond 8 kB.
_MAX_MESSAGE_CHARACTERS = 700


class Status(NamedTuple):
    """How an RPC ended."""

    code: int
    details: str = ""
    trailers: tuple[tuple[str, bytes], ...] | None = None


OK = Status(code_pb2.OK)
UNIMPLEMENTED = Status(code_pb2.UNIMPLEMENTED, "This server has no such method: check its name.")


def status_of(error: Exception) -> Status:
    """Returns the status that reports the error, with its reason in a `google.rpc.ErrorInfo`."""
    code = failure_code(error)
    message = message_for_caller(error)[:_MAX_MESSAGE_CHARACTERS]
    status = status_pb2.Status(code=code_pb2.Code.Value(code.status), message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=code.reason, domain="labwatt"))
    trailers = []
    if isinstance(error, OverBudgetError):
        milliseconds = math.ceil(1000 * error.retry_after_seconds)
        retry = error_details_pb2.RetryInfo()
        retry.retry_delay.FromMilliseconds(milliseconds)
        status.details.add().Pack(retry)
        trailers.append((RETRY_PUSHBACK, str(milliseconds).encode()))
    trailers.append(("grpc-status-details-bin", status.SerializeToString()))
    return Status(status.code, message, tuple(trailers))
