"""A gRPC server with health, reflection, known callers, and a stop that loses no call."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FileDescriptor, ServiceDescriptor
from google.rpc import error_details_pb2
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2
from prometheus_client.registry import Collector

from labwatt.core.background import repeating
from labwatt.service.callers import Callers
from labwatt.service.listen import ServerSettings
from labwatt.service.method import Method
from labwatt.service.metrics import metrics_endpoint
from labwatt.service.rpc.credentials import grpc_credentials
from labwatt.service.rpc.handlers import Handlers

_GRACE_SECONDS = 20
_HEALTH_SECONDS = 0.5
_STALLED_SECONDS = 10
_OPTIONS = {
    # Otherwise two servers would share a port in silence.
    "grpc.so_reuseport": 0,
    # Gateways ping to notice a hung backend.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1000,
    # Clients find new replicas when they reconnect. Calls in progress are not cut.
    "grpc.max_connection_age_ms": 120_000,
    # These limit the calls that Python has not taken up yet. Allowing more would only use memory
    # and delay health checks.
    "grpc.server.max_pending_requests": 512,
    "grpc.server.max_pending_requests_hard_limit": 1024,
}


class Server:
    """Serves the services that are added to it, on the port that its settings name."""

    def __init__(self, settings: ServerSettings, max_message_bytes: int) -> None:
        self._settings = settings
        self._callers = Callers(settings)
        self._handlers = Handlers(self._callers)
        options = _OPTIONS | {"grpc.max_receive_message_length": max_message_bytes}
        self._server = grpc.aio.server(handlers=[self._handlers], options=list(options.items()))
        self._services: list[ServiceDescriptor] = []
        self._health = health.aio.HealthServicer()
        self._reported_serving: bool | None = None
        self.draining = False
        self._heartbeat = time.monotonic()

    def add(self, service: ServiceDescriptor, methods: dict[str, Method]) -> None:
        """Adds a service, with the function that answers each of its RPCs."""
        self._handlers.add(service, methods)
        self._services.append(service)

    async def serve(
        self, stop: asyncio.Event, ready: Callable[[], bool], collectors: Iterable[Collector]
    ) -> None:
        """Prints where it listens, and returns once `stop` is set and calls have finished."""

        def serving() -> bool:
            return not self._callers.problem and ready() and not self.draining

        def live() -> bool:
            return time.monotonic() - self._heartbeat < _STALLED_SECONDS

        self._add_health_and_reflection()
        address = self._bind()
        await self._report_health(serving())
        with metrics_endpoint(self._settings, collectors, serving, live):
            await self._server.start()
            print(f"Serving on {address}", flush=True)
            async with repeating(
                lambda: self._report_health(serving()), _HEALTH_SECONDS, name="health"
            ):
                await stop.wait()
                await self._drain()

    async def _drain(self) -> None:
        self.draining = True
        await self._report_health(False)
        await asyncio.sleep(self._settings.drain_seconds)
        await self._handlers.end_streams()
        await self._server.stop(_GRACE_SECONDS)

    def _bind(self) -> str:
        settings = self._settings
        if settings.unix_socket:
            address = f"unix:{settings.unix_socket}"
        else:
            address = settings.address(settings.port)
        try:
            if not settings.unix_socket:
                # Try the port first, because gRPC logs a page of its own when it cannot bind.
                socket.create_server((settings.host, settings.port), family=settings.family).close()
            if settings.tls_cert and settings.tls_key:
                tls = grpc_credentials(settings.tls_cert, settings.tls_key, settings.client_ca)
                port = self._server.add_secure_port(address, tls)
            else:
                port = self._server.add_insecure_port(address)
        except (OSError, RuntimeError) as error:
            if isinstance(error, OSError) and error.filename:
                raise
            raise settings.cannot_listen(settings.port, "--port") from None
        return address if settings.unix_socket else settings.address(port)

    def _add_health_and_reflection(self) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        files = [service.file for service in self._services]
        files += [health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR, error_details_pb2.DESCRIPTOR]
        names = [service.full_name for service in self._services]
        names += [health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server, _pool_of(files))

    async def _report_health(self, serving: bool) -> None:
        self._heartbeat = time.monotonic()
        if serving != self._reported_serving:
            self._reported_serving = serving
            for name in ("", *(service.full_name for service in self._services)):
                await self._health.set(name, "SERVING" if serving else "NOT_SERVING")


def _pool_of(files: Iterable[FileDescriptor]) -> descriptor_pool.DescriptorPool:
    """Builds a pool for reflection, because the default one lacks Open Inference's descriptors."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        for part in (*file.dependencies, file):
            pool.AddSerializedFile(part.serialized_pb)
    return pool
