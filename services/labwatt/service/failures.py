"""How each of labwatt's errors is reported to a caller, whatever the transport."""

import logging
from typing import NamedTuple

from labwatt.bundle.live import NotInServiceError
from labwatt.core import errors
from labwatt.service.permissions import TrialForbiddenError, WebPageError

log = logging.getLogger(__name__)


class FailureCode(NamedTuple):
    """The two names by which a program recognises a failure."""

    # The name of a canonical status code, such as NOT_FOUND.
    status: str
    # A finer cause, which `google.rpc.ErrorInfo` carries.
    reason: str


_CODES: dict[type[Exception], FailureCode] = {
    errors.InputError: FailureCode("INVALID_ARGUMENT", "BAD_REQUEST"),
    errors.NotFoundError: FailureCode("NOT_FOUND", "NOT_FOUND"),
    errors.NoRouteError: FailureCode("FAILED_PRECONDITION", "NO_MODEL_FITS"),
    errors.SchemaChangedError: FailureCode("FAILED_PRECONDITION", "SCHEMA_CHANGED"),
    NotInServiceError: FailureCode("FAILED_PRECONDITION", "NOT_IN_SERVICE"),
    errors.BundleError: FailureCode("UNAVAILABLE", "BUNDLE_DAMAGED"),
    errors.UnavailableError: FailureCode("UNAVAILABLE", "UNAVAILABLE"),
    errors.BackendDownError: FailureCode("UNAVAILABLE", "BACKEND_DOWN"),
    errors.OverloadedError: FailureCode("RESOURCE_EXHAUSTED", "OVER_LIMIT"),
    errors.OverBudgetError: FailureCode("RESOURCE_EXHAUSTED", "OVER_POWER_BUDGET"),
    errors.DeadlineError: FailureCode("DEADLINE_EXCEEDED", "DEADLINE_PASSED"),
    errors.UnauthenticatedError: FailureCode("UNAUTHENTICATED", "UNKNOWN_CALLER"),
    errors.ForbiddenError: FailureCode("PERMISSION_DENIED", "TASK_NOT_ALLOWED"),
    TrialForbiddenError: FailureCode("PERMISSION_DENIED", "TRIAL_NOT_ALLOWED"),
    WebPageError: FailureCode("PERMISSION_DENIED", "WEB_PAGE"),
    errors.ModelError: FailureCode("INTERNAL", "MODEL_FAILED"),
    errors.LabwattError: FailureCode("INTERNAL", "INTERNAL"),
}
FAILURE_STATUSES = sorted({code.status for code in _CODES.values()})
_ERRORS = {code.reason: error_type for error_type, code in _CODES.items()}
_BUG = "labwatt failed unexpectedly: its log has the details."


def failure_code(error: Exception) -> FailureCode:
    """Returns the code of the error's nearest listed class. A bug's is INTERNAL."""
    for base in type(error).__mro__:
        if base in _CODES:
            return _CODES[base]
    return _CODES[errors.LabwattError]


def error_from(reason: str, message: str) -> Exception:
    """Rebuilds the error that another process reported."""
    return _ERRORS.get(reason, errors.LabwattError)(message)


def presentable(error: Exception, request_id: str = "") -> errors.LabwattError:
    """Returns an error that a caller may see.

    A bug is logged and replaced, because its text could quote a patient's values.
    """
    if isinstance(error, errors.LabwattError):
        return error
    log.error("Unexpected failure", exc_info=error, extra={"request_id": request_id})
    return errors.LabwattError(_BUG)


def message_for_caller(error: Exception) -> str:
    """Returns the sentence that tells a caller about the error, in text that can be sent."""
    # A file's name may not be valid Unicode, which neither protobuf nor JSON can carry.
    return str(presentable(error)).encode(errors="replace").decode()
