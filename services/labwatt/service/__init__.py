"""What every service shares: starting and stopping, TLS, callers, logs, metrics and gRPC."""
