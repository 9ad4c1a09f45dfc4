"""The one mapping between labwatt's errors and gRPC statuses."""

import logging
from typing import NamedTuple

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from labwatt.bundle.live import NotInServiceError
from labwatt.core import errors
from labwatt.service.callers import TrialForbiddenError

log = logging.getLogger(__name__)

# A status travels in trailers, which peers may refuse beyond 8 kB.
_MAX_MESSAGE_CHARACTERS = 700


class _Meaning(NamedTuple):
    code: grpc.StatusCode
    reason: str


_Code = grpc.StatusCode
_MEANINGS: dict[type[Exception], _Meaning] = {
    errors.InputError: _Meaning(_Code.INVALID_ARGUMENT, "BAD_REQUEST"),
    errors.NotFoundError: _Meaning(_Code.NOT_FOUND, "NOT_FOUND"),
    errors.NoRouteError: _Meaning(_Code.FAILED_PRECONDITION, "NO_MODEL_FITS"),
    errors.SchemaChangedError: _Meaning(_Code.FAILED_PRECONDITION, "SCHEMA_CHANGED"),
    NotInServiceError: _Meaning(_Code.FAILED_PRECONDITION, "NOT_IN_SERVICE"),
    errors.BundleError: _Meaning(_Code.UNAVAILABLE, "BUNDLE_DAMAGED"),
    errors.UnavailableError: _Meaning(_Code.UNAVAILABLE, "UNAVAILABLE"),
    errors.BackendDownError: _Meaning(_Code.UNAVAILABLE, "BACKEND_DOWN"),
    errors.OverloadedError: _Meaning(_Code.RESOURCE_EXHAUSTED, "OVER_LIMIT"),
    errors.DeadlineError: _Meaning(_Code.DEADLINE_EXCEEDED, "DEADLINE_PASSED"),
    errors.UnauthenticatedError: _Meaning(_Code.UNAUTHENTICATED, "UNKNOWN_CALLER"),
    errors.ForbiddenError: _Meaning(_Code.PERMISSION_DENIED, "TASK_NOT_ALLOWED"),
    TrialForbiddenError: _Meaning(_Code.PERMISSION_DENIED, "TRIAL_NOT_ALLOWED"),
    errors.ModelError: _Meaning(_Code.INTERNAL, "MODEL_FAILED"),
    errors.LabwattError: _Meaning(_Code.INTERNAL, "INTERNAL"),
}
_ERRORS = {meaning.reason: error_type for error_type, meaning in _MEANINGS.items()}
_BUG = "labwatt failed unexpectedly: its log has the details."


def meaning_of(error: Exception) -> _Meaning:
    known = (_MEANINGS[base] for base in type(error).__mro__ if base in _MEANINGS)
    return next(known, _MEANINGS[errors.LabwattError])


def error_from(reason: str, message: str) -> Exception:
    return _ERRORS.get(reason, errors.LabwattError)(message)


def presentable(error: Exception, request_id: str = "") -> errors.LabwattError:
    """Logs a bug and hides its text, which callers must not see."""
    if isinstance(error, errors.LabwattError):
        return error
    log.error("Unexpected failure", exc_info=error, extra={"request_id": request_id})
    return errors.LabwattError(_BUG)


def status_of(error: Exception) -> grpc.Status:
    code, reason = meaning_of(error)
    message = str(presentable(error))[:_MAX_MESSAGE_CHARACTERS]
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="labwatt"))
    grpc_status: grpc.Status = rpc_status.to_status(status)
    return grpc_status
