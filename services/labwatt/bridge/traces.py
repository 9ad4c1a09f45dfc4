"""Begins a trace at each of the bridge's calls to the gateway."""

from typing import TYPE_CHECKING

from labwatt_client import CallError, Client, pb

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer


def traced_predict(
    tracer: "Tracer | None", gateway: Client, request: pb.PredictRequest
) -> pb.PredictResponse:
    """Scores a request, within a span if there is a tracer. The span does not name the specimen."""
    if tracer is None:
        return gateway.predict(request)
    span, failure = tracer.begin_call("score"), ""
    try:
        return gateway.predict(request, traceparent=span.traceparent())
    except CallError as error:
        failure = error.code.name
        raise
    finally:
        span.end({"labwatt.task": request.task}, failure)
