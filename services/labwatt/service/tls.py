"""TLS for gRPC and for plain sockets. Replaced certificates take effect without a restart."""

import ssl
from pathlib import Path
from typing import Any

import grpc

from labwatt.core.errors import InputError
from labwatt.service.listen import ListenSettings
from labwatt.service.renewed import Renewed


def _context(
    purpose: ssl.Purpose, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=ca)
        if cert:
            # An empty password fails an encrypted key at once, instead of prompting for one.
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        files = ", ".join(str(path) for path in (cert, key, ca) if path)
        raise InputError(
            f"Cannot use {files} for TLS ({error.reason or 'not PEM'}): "
            "give PEM certificates and their own unencrypted key."
        ) from None
    return context


def client_context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    return _context(ssl.Purpose.SERVER_AUTH, ca, cert, key)


def server_context(
    listen: ListenSettings, verify: ssl.VerifyMode = ssl.CERT_REQUIRED
) -> Renewed[ssl.SSLContext]:
    """`verify` applies to callers when there is a `client_ca`."""

    def build() -> ssl.SSLContext:
        context = _context(
            ssl.Purpose.CLIENT_AUTH, listen.client_ca, listen.tls_cert, listen.tls_key
        )
        if listen.client_ca:
            context.verify_mode = verify
        return context

    return Renewed([listen.tls_cert, listen.tls_key, listen.client_ca], build)


def grpc_credentials(cert: Path, key: Path, client_ca: Path | None) -> grpc.ServerCredentials:
    def build() -> grpc.ServerCertificateConfiguration:
        # gRPC would take a key that does not match, and then fail every handshake.
        _context(ssl.Purpose.CLIENT_AUTH, client_ca, cert, key)
        roots = client_ca.read_bytes() if client_ca else None
        pair = key.read_bytes(), cert.read_bytes()
        return grpc.ssl_server_certificate_configuration([pair], roots)

    configuration = Renewed([cert, key, client_ca], build)
    return grpc.dynamic_ssl_server_credentials(
        configuration.current(), configuration.current, client_ca is not None
    )


def certificate_names(connection: object) -> list[str]:
    """The common name, then the alternative names, of a TLS peer's verified certificate."""
    if not isinstance(connection, ssl.SSLSocket | ssl.SSLObject):
        return []
    certificate: dict[str, Any] = connection.getpeercert() or {}
    subject = dict(pair for part in certificate.get("subject", ()) for pair in part)
    names = [
        subject.get("commonName"),
        *(name for _, name in certificate.get("subjectAltName", ())),
    ]
    return [name for name in names if name]
