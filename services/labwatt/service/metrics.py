"""A service's HTTP port: Prometheus metrics, and probes for Kubernetes."""

import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus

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

Probe = Callable[[], bool]


@contextmanager
def metrics_endpoint(
    listen: ListenSettings,
    collectors: Iterable[Collector],
    ready: Probe = lambda: True,
    live: Probe = lambda: True,
) -> Iterator[None]:
    """Serves the metrics port, if one is set, while the block lasts, and prints its URL."""
    if listen.metrics_port is None:
        yield
        return

    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    for collector in (ProcessCollector(registry=None), *collectors):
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
        if probe := self.server.probes.get(self.path):
            self.send_response(HTTPStatus.OK if probe() else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        try:
            names = certificate_names(self.connection)
            self.server.callers.identify(self.headers.get("Authorization", ""), names)
        except UnavailableError as error:
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        except UnauthenticatedError as error:
            self.send_error(HTTPStatus.UNAUTHORIZED, explain=str(error))
        else:
            super().do_GET()
