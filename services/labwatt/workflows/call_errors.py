"""Turns a failed call to a server back into the error that the server raised."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from labwatt.core.errors import DeadlineError, UnavailableError
from labwatt.service.failures import error_from
from labwatt_client import CallError


@contextmanager
def as_labwatt_errors() -> Iterator[None]:
    """Replaces a `CallError` by the `LabwattError` that has the same meaning and message."""
    try:
        yield
    except CallError as error:
        raise _translated(error) from None


def _translated(error: CallError) -> Exception:
    if not error.from_server:
        is_late = error.code == grpc.StatusCode.DEADLINE_EXCEEDED
        return DeadlineError(str(error)) if is_late else UnavailableError(str(error))
    info = error_details_pb2.ErrorInfo()
    for detail in rpc_status.from_call(error.__cause__).details:
        detail.Unpack(info)
    return error_from(info.reason, str(error))
