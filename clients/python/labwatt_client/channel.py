"""The connection settings that both clients share."""

import ipaddress
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import grpc

Metadata = tuple[tuple[str, str], ...]

MAX_MESSAGE_BYTES = 64 * 2**20

# Scoring changes nothing but the audit log, so a call that reached no server is safe to repeat. A
# call that an overloaded server shed is not retried, since that would add to its load.
_RETRY_POLICY = {
    "maxAttempts": 4,
    "initialBackoff": "0.1s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


@dataclass(frozen=True)
class Tls:
    """The PEM files for TLS.

    Without `ca`, the usual public roots are trusted. `cert` and `key` identify you, for mutual TLS.
    """

    ca: Path | str | None = None
    cert: Path | str | None = None
    key: Path | str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        """Reads the files, and returns them as gRPC's credentials."""
        pems = (Path(pem).read_bytes() if pem else None for pem in (self.ca, self.key, self.cert))
        return grpc.ssl_channel_credentials(*pems)


def channel_options(
    retry: bool, retry_policy: Mapping[str, object] = _RETRY_POLICY
) -> list[tuple[str, int | str]]:
    """Returns gRPC's options for a channel that takes a server's replicas in turn."""
    service_config = {
        "loadBalancingConfig": [{"round_robin": {}}],
        "methodConfig": [{"name": [{}], "retryPolicy": retry_policy}] if retry else [],
        # A second connection is opened when the first is full, so that a small call need not wait
        # behind slow ones. Any more would bring a flood to the server instead of holding it here.
        "connectionScaling": {"maxConnectionsPerSubchannel": 2},
    }
    return [
        ("grpc.service_config", json.dumps(service_config)),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        # By default, gRPC keeps too little of a request to send an image again.
        ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2000),
        # Otherwise a new client would inherit another's connection, and its backoff.
        ("grpc.use_local_subchannel_pool", 1),
        # A web proxy in the environment was not set up with patients' data in mind.
        ("grpc.enable_http_proxy", 0),
    ]


def is_loopback(host: str) -> bool:
    """Returns whether a host is `localhost` or a loopback address. No name is looked up."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def is_local(target: str) -> bool:
    """Returns whether a gRPC target, which may list several addresses, stays on this machine."""
    addresses = re.sub(r"^(dns:///|ipv[46]:)", "", target).split(",")
    return target.startswith("unix:") or all(is_loopback(a.rpartition(":")[0]) for a in addresses)


def traced(metadata: Metadata, traceparent: str | None) -> Metadata:
    """Returns the metadata with any W3C `traceparent`, which puts a call in its caller's trace."""
    return (*metadata, ("traceparent", traceparent)) if traceparent else metadata


def bearer(address: str, tls: Tls | None, token: str | None) -> Metadata:
    """Returns the metadata that carries a token. It raises `ValueError` if that would be unsafe."""
    if token is None:
        return ()
    if tls is None and not is_local(address):
        raise ValueError(f"The token would travel to {address} in the clear: use TLS.")
    return (("authorization", f"Bearer {token}"),)
