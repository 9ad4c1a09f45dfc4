"""What every service shares: start, stop, TLS, health and metrics."""
