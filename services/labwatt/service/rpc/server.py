"""A gRPC server with health, reflection, known callers, and a stop that loses no call."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from google.protobuf.descriptor import ServiceDescriptor
from prometheus_client.registry import Collector

from labwatt.core.background import repeating
from labwatt.service.callers import Callers
from labwatt.service.http.route import HttpRoute
from labwatt.service.listen import MAX_CONNECTION_AGE_SECONDS, ServerSettings
from labwatt.service.method import BatchMethod, Method
from labwatt.service.metrics import metrics_endpoint
from labwatt.service.rpc.async_methods import on_event_loop
from labwatt.service.rpc.completion_queue import Listener
from labwatt.service.rpc.credentials import grpc_credentials
from labwatt.service.rpc.endpoint import Endpoint
from labwatt.service.rpc.limits import MAX_CALLS_A_CONNECTION, MAX_UNREAD_CALLS, InFlight
from labwatt.service.rpc.rpcs import Traffic
from labwatt.service.rpc.standard_services import HEALTH, REFLECTION, Health, reflection_methods
from labwatt.service.rpc.transport import Transport

if TYPE_CHECKING:
    from labwatt.service.http.server import HttpServer

_GRACE_SECONDS = 20
# This lets callers finish what they are sending, so that their connections close cleanly.
_SETTLING_SECONDS = 0.1
_HEALTH_SECONDS = 0.5
_STALLED_SECONDS = 10
_OPTIONS = {
    # Otherwise two servers would share a port in silence.
    "grpc.so_reuseport": 0,
    # Gateways ping to notice a hung backend.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    # Calls in progress are not cut.
    "grpc.max_connection_age_ms": MAX_CONNECTION_AGE_SECONDS * 1000,
    # A connection's further calls wait in its client, where they cost the server nothing.
    "grpc.max_concurrent_streams": MAX_CALLS_A_CONNECTION,
    # Otherwise gRPC also refuses calls within that limit, while it still holds finished ones.
    "grpc.http.overload_protection": 0,
    "grpc.server.max_pending_requests": MAX_UNREAD_CALLS,
    "grpc.server.max_pending_requests_hard_limit": MAX_UNREAD_CALLS,
    # Otherwise gRPC widens its windows, and takes in megabytes that nothing has asked to read.
    "grpc.http2.bdp_probe": 0,
}


class Server:
    """Serves the services that are added to it, on the port that its settings name."""

    def __init__(self, settings: ServerSettings, max_message_bytes: int) -> None:
        self._settings = settings
        self._callers = Callers(settings)
        self._in_flight = InFlight(settings.in_flight_mib * 2**20)
        self._listener = Listener(_OPTIONS | {"grpc.max_receive_message_length": max_message_bytes})
        self._max_message_bytes = max_message_bytes
        self._traffic = Traffic(self._callers, self._in_flight)
        self._transport = Transport(self._listener, self._traffic)
        self._http: HttpServer | None = None
        self._services: list[ServiceDescriptor] = []
        self.draining = False
        self._heartbeat = time.monotonic()

    def add(self, service: ServiceDescriptor, methods: Mapping[str, Method]) -> None:
        """Adds a service, with what answers each of its RPCs. The event loop must be running."""
        self._add_endpoints(service, methods, is_public=False)
        self._services.append(service)

    def add_http(self, port: int, routes: Iterable[HttpRoute]) -> None:
        """Also serves these routes on an HTTP port, with the same callers, limits and stop."""
        from labwatt.service.http.server import HttpServer

        settings, traffic = self._settings, self._traffic
        self._http = HttpServer(settings, port, routes, traffic, self._max_message_bytes)

    async def serve(
        self,
        stop: asyncio.Event,
        ready: Callable[[], bool],
        collectors: Iterable[Collector],
        other_certificates: Sequence[Path | None] = (),
    ) -> None:
        """Prints where it listens, and returns once `stop` is set and calls have finished.

        The process should then end at once, which ends any later call as UNAVAILABLE.
        """
        health = Health(self._services)
        reflection = reflection_methods([*self._services, HEALTH, REFLECTION])
        self._add_endpoints(HEALTH, health.methods(), is_public=True)
        self._add_endpoints(REFLECTION, reflection, is_public=True)

        def serving() -> bool:
            return not self._callers.problem and ready() and not self.draining

        async def report_health() -> None:
            self._heartbeat = time.monotonic()
            health.report(serving())

        address = self._bind()
        await report_health()
        collectors = [*collectors, self._in_flight, self._traffic.rejections]
        with metrics_endpoint(
            self._settings, collectors, serving, self._live, lambda: other_certificates
        ):
            self._transport.start()
            async with (
                self._http.serving() if self._http else nullcontext(),
                repeating(report_health, _HEALTH_SECONDS, name="health"),
            ):
                print(f"Serving on {address}", flush=True)
                await stop.wait()
                self.draining = True
                await report_health()
                await self._drain()

    def _add_endpoints(
        self, service: ServiceDescriptor, methods: Mapping[str, Method], is_public: bool
    ) -> None:
        for name, method in methods.items():
            if not isinstance(method, BatchMethod):
                method = on_event_loop(method, self._traffic.rejections)
            self._transport.add(Endpoint(service.methods_by_name[name], method, is_public))

    def _live(self) -> bool:
        """Says whether both the event loop and the transport's thread are still turning."""
        last_seen = min(self._heartbeat, self._transport.reviewed_at)
        return time.monotonic() - last_seen < _STALLED_SECONDS

    async def _drain(self) -> None:
        if self._http:
            self._http.is_draining = True
        await asyncio.sleep(self._settings.drain_seconds)
        self._transport.close()
        if self._settings.unix_socket:
            self._settings.unix_socket.unlink(missing_ok=True)
        http = [self._http.close(_GRACE_SECONDS)] if self._http else []
        await asyncio.gather(asyncio.to_thread(self._transport.drained.wait, _GRACE_SECONDS), *http)
        await asyncio.sleep(_SETTLING_SECONDS)

    def _bind(self) -> str:
        settings = self._settings
        tls = None
        if settings.tls_cert and settings.tls_key:
            tls = grpc_credentials(settings.tls_cert, settings.tls_key, settings.client_ca)
        if settings.unix_socket:
            address = f"unix:{settings.unix_socket}"
        else:
            address = settings.address(settings.port)
            try:
                # Try the port first, because gRPC logs a page of its own when it cannot bind.
                socket.create_server((settings.host, settings.port), family=settings.family).close()
            except OSError:
                raise settings.cannot_listen(settings.port, "--port") from None
        port = self._listener.bind(address, tls)
        if not port:
            raise settings.cannot_listen(settings.port, "--port")
        return address if settings.unix_socket else settings.address(port)
