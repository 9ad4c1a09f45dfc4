"""OpenTelemetry traces. Only `tracer.py` loads the SDK, and only if an endpoint is set."""
