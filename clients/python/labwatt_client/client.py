"""The blocking client."""

from collections.abc import Iterable, Iterator
from typing import Self

import grpc

from labwatt_client.channel import Tls, bearer, channel_options
from labwatt_client.errors import call_errors
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs.diagnostics_pb2_grpc import DiagnosticsServiceStub


class Client:
    """Thread-safe. Failed calls raise `CallError`; `UNAVAILABLE` is retried first."""

    def __init__(
        self,
        address: str,
        *,
        tls: Tls | None = None,
        token: str | None = None,
        timeout_seconds: float = 30,
        retry: bool = True,
    ) -> None:
        self.address = address
        self._metadata = bearer(address, tls, token)
        self._timeout_seconds = timeout_seconds
        options = channel_options(retry)
        self._channel = (
            grpc.secure_channel(address, tls.credentials(), options)
            if tls
            else grpc.insecure_channel(address, options)
        )
        self._stub = DiagnosticsServiceStub(self._channel)

    def tasks(self) -> list[pb.Task]:
        return list(self._list_tasks(pb.ListTasksRequest()).tasks)

    def task(self, name: str, version: str = "") -> pb.Task:
        return self._list_tasks(pb.ListTasksRequest(task=name, version=version)).tasks[0]

    def _list_tasks(self, request: pb.ListTasksRequest) -> pb.ListTasksResponse:
        with call_errors(self.address):
            return self._stub.ListTasks(request, self._timeout_seconds, self._metadata)

    def status(self) -> pb.GetStatusResponse:
        with call_errors(self.address):
            request = pb.GetStatusRequest()
            return self._stub.GetStatus(request, self._timeout_seconds, self._metadata)

    def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        with call_errors(self.address):
            return self._stub.Predict(request, self._timeout_seconds, self._metadata)

    def predict_stream(self, requests: Iterable[pb.PredictRequest]) -> Iterator[pb.PredictResponse]:
        """Responses in order. `requests` is read on another thread, and there is no timeout."""
        failures: list[Exception] = []

        def until_failure() -> Iterator[pb.PredictRequest]:
            # gRPC would log the exception and report only that the call was cancelled.
            try:
                yield from requests
            except Exception as failure:
                failures.append(failure)

        call = self._stub.PredictStream(until_failure(), metadata=self._metadata)
        try:
            with call_errors(self.address):
                yield from call
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def detect(self, request: pb.DetectRequest) -> pb.DetectResponse:
        with call_errors(self.address):
            return self._stub.Detect(request, self._timeout_seconds, self._metadata)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
