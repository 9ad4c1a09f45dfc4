"""Reports problems as FHIR does, in an OperationOutcome."""

from collections.abc import Iterable
from http import HTTPStatus

import orjson

from labwatt.gateway.api.fhir.elements import Json
from labwatt.service.http.route import HttpFailure, HttpReply

FHIR_JSON = "application/fhir+json"
_ISSUE_TYPES: dict[int, str] = {
    HTTPStatus.BAD_REQUEST: "invalid",
    HTTPStatus.UNAUTHORIZED: "login",
    HTTPStatus.FORBIDDEN: "forbidden",
    HTTPStatus.NOT_FOUND: "not-found",
    HTTPStatus.METHOD_NOT_ALLOWED: "not-supported",
    HTTPStatus.NOT_ACCEPTABLE: "not-supported",
    HTTPStatus.REQUEST_TIMEOUT: "timeout",
    HTTPStatus.CONFLICT: "business-rule",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "too-costly",
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: "not-supported",
    HTTPStatus.TOO_MANY_REQUESTS: "throttled",
    HTTPStatus.SERVICE_UNAVAILABLE: "transient",
    HTTPStatus.GATEWAY_TIMEOUT: "timeout",
}


def operation_outcome(issues: Iterable[tuple[str, str, str]]) -> Json:
    """Returns an OperationOutcome. Each issue is a severity, FHIR's type of issue, and its text."""
    written = []
    for severity, kind, text in issues:
        written.append({"severity": severity, "code": kind, "details": {"text": text}})
    return {"resourceType": "OperationOutcome", "issue": written}


def failure_reply(failure: HttpFailure) -> HttpReply:
    """Reports a request that failed as a whole."""
    issue = "error", _ISSUE_TYPES.get(failure.status, "exception"), failure.message
    return HttpReply(orjson.dumps(operation_outcome([issue])), FHIR_JSON, failure.status)
