"""Turns tracing on if OpenTelemetry's standard variables name a collector."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer

log = logging.getLogger(__name__)


@contextmanager
def open_tracer(service: str) -> Iterator["Tracer | None"]:
    """Yields the process's tracer, or None if there are to be no traces."""
    if tracer := _tracer(service):
        with closing(tracer):
            yield tracer
    else:
        yield None


def _tracer(service: str) -> "Tracer | None":
    exporters = os.getenv("OTEL_TRACES_EXPORTER", "").lower() or "otlp"
    is_disabled = os.getenv("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if is_disabled or "otlp" not in exporters or not _exporter_setting("ENDPOINT"):
        return None
    # A cluster may set these variables for every program, so a problem must not stop the service.
    try:
        from labwatt.service.tracing.tracer import Tracer

        return Tracer(service, _exporter_setting("PROTOCOL") or "http/protobuf")
    except ImportError:
        problem = "Install labwatt with its extra: pip install 'labwatt[tracing]'."
    except (ValueError, OSError) as error:
        problem = f"Check the OTEL_ variables: {error}"
    log.warning("No traces will be sent", extra={"problem": problem})
    return None


def _exporter_setting(name: str) -> str:
    for_traces = os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}")
    return (for_traces or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()
