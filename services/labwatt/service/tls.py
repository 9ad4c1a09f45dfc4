"""TLS contexts. Replaced certificates take effect without a restart."""

import logging
import ssl
from itertools import chain
from pathlib import Path
from typing import Any

from labwatt.core.errors import InputError
from labwatt.service.listen import ListenSettings
from labwatt.service.reloading import Reloading

log = logging.getLogger(__name__)

# This is OpenSSL's X509_V_ERR_CA_CERT_MISSING_KEY_USAGE.
_AUTHORITY_LACKS_KEY_USAGE = 92


def load_context(
    purpose: ssl.Purpose, ca: Path | None, cert: Path | None, key: Path | None
) -> ssl.SSLContext:
    """Builds a context from PEM files, or raises an `InputError` that says what is wrong."""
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
    """Returns the context for calling a server that `ca` signed, showing `cert` if it is given."""
    return load_context(ssl.Purpose.SERVER_AUTH, ca, cert, key)


def server_context(
    listen: ListenSettings, verify: ssl.VerifyMode = ssl.CERT_REQUIRED
) -> Reloading[ssl.SSLContext]:
    """Returns a listener's context. `verify` applies to callers when there is a `client_ca`."""

    def build() -> ssl.SSLContext:
        context = load_context(
            ssl.Purpose.CLIENT_AUTH, listen.client_ca, listen.tls_cert, listen.tls_key
        )
        if listen.client_ca:
            context.verify_mode = verify
        return context

    return Reloading([listen.tls_cert, listen.tls_key, listen.client_ca], build)


def log_failed_handshake(error: OSError, peer: str) -> None:
    """Logs why TLS failed, unless the peer only hung up, as probes do all the time."""
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
        log.warning("TLS failed", extra={"peer": peer, "problem": connection_problem(error)})


def connection_problem(error: OSError) -> str:
    """Returns why a connection failed, with what was wrong with a certificate that was refused."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        return getattr(error, "reason", None) or str(error)
    problem = f"{error.reason}: {error.verify_message}"
    if error.verify_code == _AUTHORITY_LACKS_KEY_USAGE:
        problem += (
            ". Python requires that from 3.13 on: issue the authority's certificate again, with "
            "the same key and with keyUsage=keyCertSign"
        )
    return problem


def certificate_names(connection: object) -> list[str]:
    """Returns the common name, then the alternative names, of a TLS peer's verified certificate."""
    if not isinstance(connection, ssl.SSLSocket | ssl.SSLObject):
        return []
    certificate: dict[str, Any] = connection.getpeercert() or {}
    subject = dict(chain.from_iterable(certificate.get("subject", ())))
    names = [
        subject.get("commonName"),
        *(name for _, name in certificate.get("subjectAltName", ())),
    ]
    return [name for name in names if name]
