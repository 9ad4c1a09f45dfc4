"""A service's HTTP port: Prometheus metrics, and probes for Kubernetes."""

import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    MetricsHandler,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.registry import Collector

from labwatt.core.errors import UnauthenticatedError, UnavailableError
from labwatt.service.listen import ListenSettings
from labwatt.service.sockets import SocketServer
from labwatt.service.tls import certificate_names
from labwatt.service.upkeep import CertificateGauges

Probe = Callable[[], bool]


@contextmanager
def metrics_endpoint(
    listen: ListenSettings,
    collectors: Iterable[Collector],
    ready: Probe = lambda: True,
    live: Probe = lambda: True,
    other_certificates: Callable[[], Iterable[Path | None]] = tuple,
) -> Iterator[None]:
    """Serves the metrics port, if one is set, while the block lasts, and prints its URL.

    `other_certificates` names the files with which the service calls others, to show their expiry.
    """
    if listen.metrics_port is None:
        yield
        return

    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    certificates = CertificateGauges(
        lambda: (listen.tls_cert, listen.client_ca, *other_certificates())
    )
    own: list[Collector] = [ProcessCollector(registry=None), certificates]
    for collector in (*own, *collectors):
        registry.register(collector)
    handler = _Handler.factory(registry)
    http = _Server(listen, listen.metrics_port, "--metrics-port", handler, ssl.CERT_OPTIONAL)
    http.probes = {"/readyz": lambda: not http.callers.problem and ready(), "/livez": live}
    with http.serving():
        scheme = "https" if listen.tls_cert else "http"
        print(f"Metrics on {scheme}://{http.address}/metrics", flush=True)
        yield


class _Server(SocketServer):
    """A kubelet has no client certificate, so only /metrics insists on one."""

    probes: dict[str, Probe]


class _Handler(MetricsHandler):
    server: _Server

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._send_metrics()
        elif probe := self.server.probes.get(path):
            self.send_response(HTTPStatus.OK if probe() else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Length", "0")
            self.end_headers()
        else:
            self.send_error(HTTPStatus.NOT_FOUND, explain="Ask for /metrics, /livez or /readyz")

    def _send_metrics(self) -> None:
        try:
            names = certificate_names(self.connection)
            self.server.callers.identify(self.headers.get("Authorization", ""), names)
        except UnavailableError as error:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        except UnauthenticatedError as error:
            self.send_error(HTTPStatus.UNAUTHORIZED, explain=str(error))
        else:
            super().do_GET()
