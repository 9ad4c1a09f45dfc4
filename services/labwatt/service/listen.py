"""Where a service listens, and what must protect it there."""

import socket
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from labwatt.core.addresses import join_address
from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt_client.channel import is_loopback

# Clients find new replicas when they reconnect, and show their certificates again.
MAX_CONNECTION_AGE_SECONDS = 120


class ListenSettings(Record, title="Listening"):
    """The host and protection that all of a service's ports share, including that of metrics."""

    host: str = Field(
        "127.0.0.1",
        description="The address to listen on. Any but loopback needs TLS and known callers.",
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="Serve /metrics, /livez and /readyz on this port."
    )
    tls_cert: Path | None = Field(None, description="This service's certificate chain (PEM).")
    tls_key: Path | None = Field(None, description="That certificate's private key.")
    client_ca: Path | None = Field(
        None, description="Admit only callers whose certificate this authority signed."
    )
    callers: Path | None = Field(
        None, description="Admit only the callers that this TOML file lists, each to its own tasks."
    )
    insecure: bool = Field(False, description="Allow any host without TLS or known callers.")

    @model_validator(mode="after")
    def _is_protected(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("--tls-cert and --tls-key go together: give both")
        if self.client_ca and not self.tls_cert:
            raise ValueError("--client-ca needs TLS: add --tls-cert and --tls-key")
        protected = self.tls_cert and (self.client_ca or self.callers)
        if not (is_loopback(self.host) or protected or self.insecure):
            raise ValueError(
                f"Other machines can reach {self.host}: add --tls-cert and --tls-key with "
                "--client-ca or --callers, or accept the risk with --insecure"
            )
        return self

    @property
    def family(self) -> socket.AddressFamily:
        """The kind of socket that the host needs, IPv4 or IPv6."""
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def address(self, port: int) -> str:
        """Returns the HOST:PORT of one of the service's ports."""
        return join_address(self.host, port)

    def cannot_listen(self, port: int, option: str) -> InputError:
        """Returns the error for a port that cannot be opened. `option` is the one that sets it."""
        return InputError(
            f"Cannot listen on {self.address(port)}: "
            f"stop the program that has the port, or choose another {option} or --host."
        )


class ServerSettings(ListenSettings, title="Listening"):
    """Where a gRPC service listens, and how it stops."""

    port: int = Field(50051, ge=0, le=65535, description="The gRPC port. 0 takes any free one.")
    unix_socket: Path | None = Field(None, description="Listen on this socket instead of a port.")
    drain_seconds: float = Field(
        0, ge=0, description="After SIGTERM, keep serving this long, until load balancers notice."
    )
    in_flight_mib: int = Field(
        64, ge=64, description="How many MiB of requests may await answers before calls are shed."
    )
