"""Turns an error into an HTTP status."""

import math
from collections.abc import Mapping
from http import HTTPStatus

from labwatt.core.errors import InputError, OverBudgetError, UnauthenticatedError
from labwatt.service.failures import failure_code, message_for_caller
from labwatt.service.http.route import HttpFailure

# The HTTP status of each of gRPC's codes.
STATUSES = {
    "INVALID_ARGUMENT": HTTPStatus.BAD_REQUEST,
    "UNAUTHENTICATED": HTTPStatus.UNAUTHORIZED,
    "PERMISSION_DENIED": HTTPStatus.FORBIDDEN,
    "NOT_FOUND": HTTPStatus.NOT_FOUND,
    "FAILED_PRECONDITION": HTTPStatus.CONFLICT,
    "RESOURCE_EXHAUSTED": HTTPStatus.TOO_MANY_REQUESTS,
    "INTERNAL": HTTPStatus.INTERNAL_SERVER_ERROR,
    "UNAVAILABLE": HTTPStatus.SERVICE_UNAVAILABLE,
    "DEADLINE_EXCEEDED": HTTPStatus.GATEWAY_TIMEOUT,
}


class HttpError(InputError):
    """A request that is wrong in a way for which HTTP has a status of its own."""

    def __init__(self, status: HTTPStatus, message: str, headers: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def failure_of(error: Exception) -> HttpFailure:
    """Returns the status, reason and message that report the error."""
    code = failure_code(error)
    status = error.status if isinstance(error, HttpError) else STATUSES[code.status]
    return HttpFailure(status, code.reason, message_for_caller(error))


def headers_for(error: Exception) -> Mapping[str, str]:
    """Returns the headers that tell a caller how to do better after the error."""
    if isinstance(error, OverBudgetError):
        return {"Retry-After": str(math.ceil(error.retry_after_seconds))}
    if isinstance(error, UnauthenticatedError):
        return {"WWW-Authenticate": "Bearer"}
    return error.headers if isinstance(error, HttpError) else {}
