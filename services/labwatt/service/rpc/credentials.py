"""TLS for a gRPC server."""

import ssl
from pathlib import Path

import grpc

from labwatt.service.reloading import Reloading
from labwatt.service.tls import load_context


def grpc_credentials(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    """Returns credentials that follow the files. With `client_ca`, callers need a certificate."""

    def build() -> grpc.ServerCertificateConfiguration:
        # gRPC would take a key that does not match, and then fail every handshake.
        load_context(ssl.Purpose.CLIENT_AUTH, client_ca, cert, key)
        roots = client_ca.read_bytes() if client_ca else None
        pair = key.read_bytes(), cert.read_bytes()
        return grpc.ssl_server_certificate_configuration([pair], roots)

    configuration = Reloading([cert, key, client_ca], build)
    return grpc.dynamic_ssl_server_credentials(
        configuration.current(), configuration.current, client_ca is not None
    )
