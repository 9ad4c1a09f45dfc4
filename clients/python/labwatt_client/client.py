"""The blocking client."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

import grpc

from labwatt_client.channel import Tls, bearer, channel_options, traced
from labwatt_client.errors import CallError, call_errors
from labwatt_client.patience import Patience
from labwatt_client.renewal import RenewedChannel
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceStub

T = TypeVar("T")


class _Connection:
    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.stub = DiagnosticsServiceStub(channel)


class Client:
    """A thread-safe client of a labwatt server. A call that fails raises `CallError`.

    `address` is `HOST:PORT` or any other gRPC target. `token` is a bearer token, which is sent only
    over TLS or to this machine. With `retry`, a call that fails as `UNAVAILABLE` is tried up to
    four times, and one that a server's power budget sheds is sent again when the server says, for
    up to `patience_seconds`. `timeout_seconds` applies to each of those attempts.

    `predict` and `detect` take a W3C `traceparent`, to make the server's spans part of your trace.
    """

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
                return _Connection(grpc.secure_channel(address, credentials, options))
            return _Connection(grpc.insecure_channel(address, options))

        self._connection = RenewedChannel(connect, lambda old: old.channel.close())

    @contextmanager
    def _calling(self) -> Iterator[DiagnosticsServiceStub]:
        """Lends the stub for one call, and turns gRPC's errors into `CallError`."""
        with self._connection.lend() as connection, call_errors(self.address):
            yield connection.stub

    def _patiently(self, call: Callable[[DiagnosticsServiceStub], T]) -> T:
        """Makes a call, and makes it again for as long as the server asks and patience lasts."""
        patience = Patience(self._patience_seconds)
        while True:
            try:
                with self._calling() as stub:
                    return call(stub)
            except CallError as error:
                time.sleep(patience.pause_after(error))

    def tasks(self) -> list[pb.Task]:
        """Returns a description of the live version of every task that the caller may use."""
        return list(self._list_tasks(pb.ListTasksRequest()).tasks)

    def task(self, name: str, version: str = "") -> pb.Task:
        """Returns a task's fields, models and figures. The default version is the live one."""
        return self._list_tasks(pb.ListTasksRequest(task=name, version=version)).tasks[0]

    def _list_tasks(self, request: pb.ListTasksRequest) -> pb.ListTasksResponse:
        with self._calling() as stub:
            return stub.ListTasks(request, self._timeout_seconds, self._metadata)

    def status(self) -> pb.GetStatusResponse:
        """Returns the server's health and the energy counters of its processes."""
        with self._calling() as stub:
            request = pb.GetStatusRequest()
            return stub.GetStatus(request, self._timeout_seconds, self._metadata)

    def predict(
        self, request: pb.PredictRequest, *, traceparent: str | None = None
    ) -> pb.PredictResponse:
        """Scores specimens. A refused specimen is a result with a refusal, and raises no error."""
        metadata = traced(self._metadata, traceparent)
        return self._patiently(lambda stub: stub.Predict(request, self._timeout_seconds, metadata))

    def predict_stream(self, requests: Iterable[pb.PredictRequest]) -> Iterator[pb.PredictResponse]:
        """Yields a response for each request, in order.

        `requests` is read on another thread, and the stream has no timeout.
        """
        failures: list[Exception] = []

        def until_failure() -> Iterator[pb.PredictRequest]:
            # gRPC would log the exception and report only that the call was cancelled.
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        with self._calling() as stub:
            call = stub.PredictStream(until_failure(), metadata=self._metadata)
            try:
                yield from call
            finally:
                call.cancel()
        if failures:
            raise failures[0]

    def detect(
        self, request: pb.DetectRequest, *, traceparent: str | None = None
    ) -> pb.DetectResponse:
        """Searches one image. A refused image is a response with a refusal, and raises no error."""
        metadata = traced(self._metadata, traceparent)
        return self._patiently(lambda stub: stub.Detect(request, self._timeout_seconds, metadata))

    def record_notes(self, task: str, notes: Iterable[pb.Note]) -> bool:
        """Audits withdrawals and the caller's own refusals. Returns False if there is no log."""
        request = pb.RecordNotesRequest(task=task, notes=notes)
        with self._calling() as stub:
            return stub.RecordNotes(request, self._timeout_seconds, self._metadata).recorded

    def close(self) -> None:
        """Closes the connection, and cancels any calls that are under way."""
        for connection in self._connection.stop():
            connection.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
