"""A service's HTTP port: Prometheus metrics, and probes for Kubernetes."""

import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from prometheus_client import (
    CollectorRegistry,
    MetricsHandler,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.registry import Collector

from labwatt.errors import UnauthenticatedError
from labwatt.rpc.callers import Callers
from labwatt.rpc.listen import ListenSettings
from labwatt.rpc.tls import certificate_names, server_context

Probe = Callable[[], bool]
_IDLE_SECONDS = 10


@contextmanager
def metrics_endpoint(
    listen: ListenSettings,
    collectors: Iterable[Collector],
    ready: Probe = lambda: True,
    live: Probe = lambda: True,
) -> Iterator[None]:
    """Serves on threads of its own, and prints where. Does nothing without `metrics_port`."""
    if listen.metrics_port is None:
        yield
        return

    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    for collector in (ProcessCollector(registry=None), *collectors):
        registry.register(collector)
    with _Server(listen, listen.metrics_port, registry, {"/readyz": ready, "/livez": live}) as http:
        threading.Thread(target=http.serve_forever, name="metrics", daemon=True).start()
        scheme = "https" if listen.tls_cert else "http"
        print(f"Metrics on {scheme}://{listen.address(http.server_address[1])}/metrics", flush=True)
        try:
            yield
        finally:
            http.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self,
        listen: ListenSettings,
        port: int,
        metrics: CollectorRegistry,
        probes: dict[str, Probe],
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
        self.probes = probes
        self.callers = Callers(listen)
        # A kubelet has no client certificate, so only /metrics insists on one.
        self._tls = server_context(listen, ssl.CERT_OPTIONAL) if listen.tls_cert else None
        try:
            super().__init__((listen.host, port), _Handler.factory(metrics))
        except OSError:
            raise listen.cannot_listen(port, "--metrics-port") from None

    def finish_request(self, request: object, client_address: tuple[str, int]) -> None:
        assert isinstance(request, socket.socket)
        request.settimeout(_IDLE_SECONDS)
        with suppress(OSError):  # A peer that hangs up or fails its handshake is not our fault.
            if self._tls:
                request = self._tls.current().wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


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
        except UnauthenticatedError as error:
            self.send_error(HTTPStatus.UNAUTHORIZED, explain=str(error))
        else:
            super().do_GET()
