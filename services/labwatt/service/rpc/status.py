"""Turns an error into a gRPC status."""

import grpc
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_status import rpc_status

from labwatt.service.failures import failure_code, presentable

# A status travels in trailers, which peers may refuse beyond 8 kB.
_MAX_MESSAGE_CHARACTERS = 700


def status_of(error: Exception) -> grpc.Status:
    """Returns the status that reports the error, with its reason in a `google.rpc.ErrorInfo`."""
    code = failure_code(error)
    message = str(presentable(error))[:_MAX_MESSAGE_CHARACTERS]
    status = status_pb2.Status(code=code_pb2.Code.Value(code.status), message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=code.reason, domain="labwatt"))
    grpc_status: grpc.Status = rpc_status.to_status(status)
    return grpc_status
