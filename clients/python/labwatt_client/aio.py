"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self, TypeVar

import grpc

from labwatt_client.channel import Tls, bearer, channel_options, traced
from labwatt_client.errors import CallError, call_errors
from labwatt_client.patience import Patience
from labwatt_client.renewal import RenewedChannel, close_soon
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceStub

if TYPE_CHECKING:
    from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceAsyncStub

T = TypeVar("T")


class _Connection:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.channel = channel
        self.stub = DiagnosticsServiceStub(channel)


class AsyncClient:
    """The same as `Client`, for asyncio. Create it inside the event loop that will use it."""

    def __init__(
        self,
        address: str,
        *,
        tls: Tls | None = None,
        token: str | None = None,
        timeout_seconds: float = 30,
        retry: bool = True,
        patience_seconds: float = 600,
    ) -> None:
        self.address = address
        self._metadata = bearer(address, tls, token)
        self._timeout_seconds = timeout_seconds
        self._patience_seconds = patience_seconds if retry else 0
        options, credentials = channel_options(retry), tls.credentials() if tls else None

        def connect() -> _Connection:
            if credentials:
                return _Connection(grpc.aio.secure_channel(address, credentials, options))
            return _Connection(grpc.aio.insecure_channel(address, options))

        self._connection = RenewedChannel(connect, lambda old: close_soon(old.channel))

    @contextmanager
    def _calling(self) -> Iterator["DiagnosticsServiceAsyncStub"]:
        """Lends the stub for one call, and turns gRPC's errors into `CallError`."""
        with self._connection.lend() as connection, call_errors(self.address):
            yield connection.stub

    async def _patiently(self, call: Callable[["DiagnosticsServiceAsyncStub"], Awaitable[T]]) -> T:
        """Makes a call, and makes it again for as long as the server asks and patience lasts."""
        patience = Patience(self._patience_seconds)
        while True:
            try:
                with self._calling() as stub:
                    return await call(stub)
            except CallError as error:
                await asyncio.sleep(patience.pause_after(error))

    async def tasks(self) -> list[pb.Task]:
        """Returns a description of the live version of every task that the caller may use."""
        return list((await self._list_tasks(pb.ListTasksRequest())).tasks)

    async def task(self, name: str, version: str = "") -> pb.Task:
        """Returns a task's fields, models and figures. The default version is the live one."""
        return (await self._list_tasks(pb.ListTasksRequest(task=name, version=version))).tasks[0]

    async def _list_tasks(self, request: pb.ListTasksRequest) -> pb.ListTasksResponse:
        with self._calling() as stub:
            return await stub.ListTasks(
                request, timeout=self._timeout_seconds, metadata=self._metadata
            )

    async def status(self) -> pb.GetStatusResponse:
        """Returns the server's health and the energy counters of its processes."""
        with self._calling() as stub:
            return await stub.GetStatus(
                pb.GetStatusRequest(), timeout=self._timeout_seconds, metadata=self._metadata
            )

    async def predict(
        self, request: pb.PredictRequest, *, traceparent: str | None = None
    ) -> pb.PredictResponse:
        """Scores specimens. A refused specimen is a result with a refusal, and raises no error."""
        metadata = traced(self._metadata, traceparent)
        return await self._patiently(
            lambda stub: stub.Predict(request, timeout=self._timeout_seconds, metadata=metadata)
        )

    async def predict_stream(
        self, requests: AsyncIterable[pb.PredictRequest]
    ) -> AsyncIterator[pb.PredictResponse]:
        """Yields a response for each request, in order. The stream has no timeout."""
        failures: list[Exception] = []

        async def until_failure() -> AsyncIterator[pb.PredictRequest]:
            # gRPC would log the exception and report only that the call was cancelled.
            try:
                async for request in requests:
                    yield request
            except Exception as failure:
                failures.append(failure)

        with self._calling() as stub:
            call = stub.PredictStream(until_failure(), metadata=self._metadata)
            try:
                async for response in call:
                    yield response
            finally:
                call.cancel()
        if failures:
            raise failures[0]

    async def detect(
        self, request: pb.DetectRequest, *, traceparent: str | None = None
    ) -> pb.DetectResponse:
        """Searches one image. A refused image is a response with a refusal, and raises no error."""
        metadata = traced(self._metadata, traceparent)
        return await self._patiently(
            lambda stub: stub.Detect(request, timeout=self._timeout_seconds, metadata=metadata)
        )

    async def record_notes(self, task: str, notes: Iterable[pb.Note]) -> bool:
        """Audits withdrawals and the caller's own refusals. Returns False if there is no log."""
        request = pb.RecordNotesRequest(task=task, notes=notes)
        with self._calling() as stub:
            response = await stub.RecordNotes(
                request, timeout=self._timeout_seconds, metadata=self._metadata
            )
        return response.recorded

    async def close(self) -> None:
        """Closes the connection, and cancels any calls that are under way."""
        for connection in self._connection.stop():
            await connection.channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
