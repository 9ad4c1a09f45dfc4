"""A backend in other processes, reached over gRPC."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from labwatt.backends import wire
from labwatt.backends.backend import BackendState, Job, JobResult
from labwatt.backends.settings import RemoteSettings
from labwatt.bundle.bundle import BundleId
from labwatt.core.background import in_running_loop
from labwatt.core.errors import BackendDownError, InputError, OverloadedError, UnavailableError
from labwatt.service.reloading import Reloading
from labwatt.service.tls import client_context
from labwatt_client import Tls
from labwatt_client.channel import channel_options, is_local
from labwatt_client.errors import code_of, is_worded_by_server
from labwatt_client.renewal import RenewedChannel, close_soon
from labwatt_client.stubs import backend_pb2

M = TypeVar("M", bound=Message)

_MAX_JOBS_IN_FLIGHT = 1024
_HUNG_SECONDS = 15
_LOAD_SECONDS = 120
_PROBE_SECONDS = 2

_RETRY_ON_ANOTHER_REPLICA = {
    "maxAttempts": 3,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.05s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_OPTIONS: dict[str, int | str] = dict(channel_options(True, _RETRY_ON_ANOTHER_REPLICA)) | {
    # Pings find a frozen replica within seconds, and its calls move to another.
    "grpc.keepalive_time_ms": 3000,
    "grpc.keepalive_timeout_ms": 3000,
    "grpc.http2.ping_timeout_ms": 3000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.max_pings_without_data": 0,
    # Despite its name, this is the time allowed for making a connection.
    "grpc.min_reconnect_backoff_ms": 2000,
    "grpc.dns_min_time_between_resolutions_ms": 2000,
}


def connect_backends(settings: RemoteSettings, insecure: bool) -> dict[str, "RemoteBackend"]:
    """Returns the backends that the settings name, unless lab values would travel unprotected."""
    addresses = settings.addresses
    if not addresses:
        raise InputError("A gateway needs backends: give --trees, --neural or --vision.")
    if (settings.backend_cert or settings.backend_key) and not all(settings.tls_files):
        raise InputError("--backend-cert, --backend-key and --backend-ca go together.")
    for address in addresses.values():
        if not (settings.backend_ca or insecure or is_local(address)):
            raise InputError(
                f"Lab values would travel to {address} in the clear: "
                "add --backend-ca, or accept the risk with --insecure."
            )
    return {name: RemoteBackend(name, address, settings) for name, address in addresses.items()}


class RemoteBackend:
    """A `Backend` whose jobs are balanced across the replicas at one address.

    It must be made on the event loop, which then makes all its calls.
    """

    def __init__(self, name: str, address: str, settings: RemoteSettings) -> None:
        self.address = address
        self._name = name
        open_channel = partial(_open_channel, address, settings)
        self._channels = RenewedChannel(
            partial(Reloading, settings.tls_files, open_channel),
            lambda old: close_soon(old.current()),
        )
        self._jobs_in_flight = 0
        self._in_loop = in_running_loop()

    async def load(self, bundle: BundleId) -> dict[str, str]:
        request = backend_pb2.LoadRequest()
        wire.write_bundle(request.bundle, bundle)
        response = await self._call("Load", request, backend_pb2.LoadResponse, _LOAD_SECONDS)
        return dict(response.problems)

    async def probe(self) -> BackendState:
        request, response_type = backend_pb2.GetEnergyRequest(), backend_pb2.GetEnergyResponse
        response = await self._call("GetEnergy", request, response_type, _PROBE_SECONDS)
        return BackendState(response.energy, response.device_problems)

    def check_room(self) -> None:
        if self._jobs_in_flight >= _MAX_JOBS_IN_FLIGHT:
            raise OverloadedError(f"The {self._name} queue is full: send less, or add replicas.")

    def run(self, job: Job) -> Future[JobResult]:
        return self._in_loop(self._run(job))

    async def _run(self, job: Job) -> JobResult:
        self.check_room()
        request = backend_pb2.RunRequest()
        wire.write_job(request.job, job)
        timeout_seconds = _HUNG_SECONDS + 10 * job.expected_seconds
        self._jobs_in_flight += 1
        try:
            response = await self._call("Run", request, backend_pb2.RunResponse, timeout_seconds)
        finally:
            self._jobs_in_flight -= 1
        return wire.read_result(response.result)

    async def _call(
        self, method: str, request: Message, response_type: type[M], timeout_seconds: float
    ) -> M:
        path = f"/labwatt.v1.BackendService/{method}"
        with self._channels.lend() as channel:
            try:
                call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
                call = channel.current().unary_unary(path)
                reply = await call(request.SerializeToString(), timeout=timeout_seconds)
            except grpc.aio.AioRpcError as error:
                if channel.current().get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
                    # While the TLS files are broken, the old channel is the only one to be had.
                    with suppress(InputError, OSError):
                        self._channels.renew(channel)
                raise self._failure(error) from None
        return response_type.FromString(reply)

    def _failure(self, error: grpc.aio.AioRpcError) -> Exception:
        if code_of(error) == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return OverloadedError(f"The {self._name} backend is over a limit: send less at once.")
        if is_worded_by_server(error):
            return UnavailableError(error.details())
        return BackendDownError(
            f"The {self._name} backend does not answer at {self.address}: "
            "check that it is running, and its TLS settings."
        )


def _open_channel(address: str, settings: RemoteSettings) -> grpc.aio.Channel:
    options = list(_OPTIONS.items())
    if not settings.backend_ca:
        return grpc.aio.insecure_channel(address, options)
    # Python reads the files first because, unlike gRPC, it says what is wrong with them.
    client_context(*settings.tls_files)
    return grpc.aio.secure_channel(address, Tls(*settings.tls_files).credentials(), options)
