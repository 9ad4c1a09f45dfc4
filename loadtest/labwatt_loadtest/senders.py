"""Unary calls and streams behind one `send`, so that pacing and timing treat them alike."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import grpc

from labwatt_client import AsyncClient, CallError, pb

LoadRequest = pb.PredictRequest | pb.DetectRequest
LoadResponse = pb.PredictResponse | pb.DetectResponse
Send = Callable[[LoadRequest], Awaitable[LoadResponse]]


def call(client: AsyncClient, request: LoadRequest) -> Awaitable[LoadResponse]:
    """Sends a request by the unary RPC that takes its type."""
    if isinstance(request, pb.DetectRequest):
        return client.detect(request)
    return client.predict(request)


@asynccontextmanager
async def sender(client: AsyncClient, stream: bool, timeout_seconds: float) -> AsyncIterator[Send]:
    """Yields a function that sends one request, by unary calls or on a stream.

    The function raises `CallError`, and may be called again before an answer has come. A stream
    that has ended is opened again.
    """
    if not stream:
        yield lambda request: call(client, request)
        return

    current = _Stream(client)

    async def send(request: LoadRequest) -> LoadResponse:
        nonlocal current
        assert isinstance(request, pb.PredictRequest)
        if current.has_ended:
            current = _Stream(client)
        return await current.send(request, timeout_seconds)

    try:
        yield send
    finally:
        await current.finish()


class _Stream:
    """One `PredictStream` call, which matches responses to requests by their order."""

    def __init__(self, client: AsyncClient) -> None:
        self.has_ended = False
        self._unsent: asyncio.Queue[pb.PredictRequest | None] = asyncio.Queue()
        self._waiting: deque[asyncio.Future[pb.PredictResponse]] = deque()
        self._reader = asyncio.create_task(self._read(client))

    async def send(self, request: pb.PredictRequest, timeout_seconds: float) -> pb.PredictResponse:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[pb.PredictResponse] = loop.create_future()
        self._waiting.append(answer)
        self._unsent.put_nowait(request)
        timer = loop.call_later(timeout_seconds, self._time_out)
        try:
            return await answer
        finally:
            timer.cancel()

    async def finish(self) -> None:
        self._unsent.put_nowait(None)
        await asyncio.wait([self._reader], timeout=1)
        self._reader.cancel()

    async def _requests(self) -> AsyncIterator[pb.PredictRequest]:
        while (request := await self._unsent.get()) is not None:
            yield request

    async def _read(self, client: AsyncClient) -> None:
        try:
            async for response in client.predict_stream(self._requests()):
                if not (answer := self._waiting.popleft()).cancelled():
                    answer.set_result(response)
        except CallError as error:
            self._end(error.code, str(error))
        else:
            self._end(grpc.StatusCode.UNAVAILABLE, "The server closed the stream.")

    def _time_out(self) -> None:
        self._reader.cancel()
        self._end(grpc.StatusCode.DEADLINE_EXCEEDED, "The stream did not answer in time.")

    def _end(self, code: grpc.StatusCode, message: str) -> None:
        """Fails every waiting request, since none can be answered once the stream has ended."""
        self.has_ended = True
        while self._waiting:
            if not (answer := self._waiting.popleft()).cancelled():
                answer.set_exception(CallError(code, message))
