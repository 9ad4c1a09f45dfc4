"""The only use of OpenTelemetry's SDK, which samples spans and sends them from its own thread.

No span is ever made current, because one thread works on many calls at once. An error's message is
never recorded, because it may quote a lab value.
"""

import logging
import threading
import time
from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Attributes = Mapping[str, str | int | float]

_W3C = TraceContextTextMapPropagator()
# A collector that is down must not keep a service from stopping.
_FLUSH_SECONDS = 2

# OpenTelemetry would log each malformed `tracestate` that a caller sent, and quote it.
logging.getLogger("opentelemetry.trace").setLevel(logging.ERROR)


class TraceSpan:
    """One step of a trace, which has begun. Any thread may end it."""

    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer = tracer
        self._span = span

    @property
    def is_sampled(self) -> bool:
        """Whether the span is to be sent, and has not ended."""
        return self._span.is_recording()

    def traceparent(self) -> str:
        """Returns the W3C header that makes another process's span a child of this one."""
        headers: dict[str, str] = {}
        _W3C.inject(headers, self._context())
        return headers["traceparent"]

    def begin_call(self, name: str) -> "TraceSpan":
        """Begins a child, for a call that this process makes."""
        child = self._tracer.start_span(name, self._context(), trace.SpanKind.CLIENT)
        return TraceSpan(self._tracer, child)

    def end(self, attributes: Attributes, failure: str = "") -> None:
        """Ends the span, as an error if it is given a failure's reason, such as NO_MODEL_FITS."""
        if not self.is_sampled:
            return
        self._span.set_attributes(attributes)
        if failure:
            self._span.set_attribute("error.type", failure)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()

    def _context(self) -> Context:
        return trace.set_span_in_context(self._span, Context())


class Tracer:
    """Begins spans. The standard `OTEL_` variables say which are sent, where to, and how."""

    def __init__(self, service: str, protocol: str) -> None:
        resource = Resource.create({SERVICE_VERSION: version("labwatt")})
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: f"labwatt-{service}"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(_exporter(protocol)))
        self._tracer = self._provider.get_tracer("labwatt")

    def begin_answer(
        self, name: str, received_at: float, traceparent: str, tracestate: str = ""
    ) -> TraceSpan:
        """Begins the span of a call that came at this time on the monotonic clock.

        Without a valid `traceparent`, it begins a new trace.
        """
        parent = _W3C.extract({"traceparent": traceparent, "tracestate": tracestate}, Context())
        started_ns = time.time_ns() - round(1e9 * (time.monotonic() - received_at))
        span = self._tracer.start_span(name, parent, trace.SpanKind.SERVER, start_time=started_ns)
        return TraceSpan(self._tracer, span)

    def begin_call(self, name: str) -> TraceSpan:
        """Begins a new trace, for a call that this process makes."""
        return TraceSpan(
            self._tracer, self._tracer.start_span(name, Context(), trace.SpanKind.CLIENT)
        )

    def close(self) -> None:
        """Sends the spans that are left, if the collector takes them promptly."""
        closing = threading.Thread(target=self._provider.shutdown, name="tracing", daemon=True)
        closing.start()
        closing.join(_FLUSH_SECONDS)


def _exporter(protocol: str) -> SpanExporter:
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    raise ValueError(f"the protocol must be http/protobuf or grpc, not {protocol!r}.")
