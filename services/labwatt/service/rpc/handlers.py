"""Turns plain async functions into gRPC handlers that know their caller and report errors."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import DecodeError, Message

from labwatt.core.errors import InputError, UnavailableError
from labwatt.service.callers import Callers
from labwatt.service.method import AsyncMethod, Method
from labwatt.service.permissions import ANONYMOUS, Caller
from labwatt.service.rpc.batching import (
    LONGEST_WAIT_SECONDS,
    MAX_BATCH_SIZE,
    CallBatcher,
    ReadAhead,
)
from labwatt.service.rpc.status import status_of

Context = grpc.aio.ServicerContext[Any, Any]
_Exchange = Callable[[bytes, Context], Awaitable[bytes]]

_STOPPING = "This server is stopping: call again."


class Handlers(grpc.GenericRpcHandler):
    """Identifies each call's caller, parses its message, and hands both to the API's method."""

    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._by_path: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        self._batcher = CallBatcher()
        self._idle_streams: set[Context] = set()
        self._closing = False

    def add(self, service: ServiceDescriptor, methods: dict[str, Method]) -> None:
        """Adds a service's methods. That of a streaming RPC is given one message at a time."""
        for rpc in service.methods:
            request_type = message_factory.GetMessageClass(rpc.input_type)
            method = methods[rpc.name]
            assert callable(method)
            exchange = self._exchange(method, request_type)
            self._by_path[f"/{service.full_name}/{rpc.name}"] = (
                grpc.stream_stream_rpc_method_handler(self._stream(exchange))
                if rpc.client_streaming
                else grpc.unary_unary_rpc_method_handler(self._unary(exchange))
            )

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        """Returns a call's handler. gRPC asks once the headers have come, before the message."""
        handler = self._by_path.get(details.method)
        if handler and not handler.request_streaming:
            self._batcher.announce()
        return handler

    async def end_streams(self) -> None:
        """Ends idle streams now, and the others after the answers that they are working on."""
        self._closing = True
        for context in list(self._idle_streams):
            with suppress(grpc.aio.BaseError):
                await _abort(context, UnavailableError(_STOPPING))

    def _exchange(self, method: AsyncMethod, request_type: type[Message]) -> _Exchange:
        async def exchange(message: bytes, context: Context) -> bytes:
            # The caller is identified for each message, so that revoking a token ends a stream.
            caller = self._identify(context) if self._callers.are_checked else ANONYMOUS
            try:
                request = request_type.FromString(message)
            except DecodeError:
                raise InputError(
                    f"This is not a {request_type.__name__}: check the method."
                ) from None
            seconds: float | None = context.time_remaining()
            deadline = None if seconds is None else time.monotonic() + seconds
            return (await method(request, caller, deadline)).SerializeToString()

        return exchange

    def _identify(self, context: Context) -> Caller:
        metadata = dict(context.invocation_metadata() or ())
        peer = context.auth_context()
        names = [*peer.get("x509_common_name", ()), *peer.get("x509_subject_alternative_name", ())]
        authorization = str(metadata.get("authorization", ""))
        return self._callers.identify(authorization, [name.decode() for name in names])

    def _unary(self, exchange: _Exchange) -> _Exchange:
        async def handle(message: bytes, context: Context) -> bytes:
            if turn := self._batcher.arrive():
                await turn
            try:
                answer = await exchange(message, context)
            except Exception as error:
                await _abort(context, error)
            if turn:
                await self._batcher.wait_for_batch()
            return answer

        return handle

    def _stream(self, exchange: _Exchange) -> Callable[[object, Context], Awaitable[None]]:
        async def handle(_requests: object, context: Context) -> None:
            batch_size = 1
            with closing(ReadAhead(context.read)) as inbox:
                while await self._wait(inbox, context):
                    started = time.monotonic()
                    exchanges = [exchange(each, context) for each in inbox.take(batch_size)]
                    answers = await asyncio.gather(*exchanges, return_exceptions=True)
                    # Slow messages go one at a time, so that a stream cannot fill a queue.
                    was_quick = time.monotonic() - started < LONGEST_WAIT_SECONDS
                    batch_size = (
                        min(2 * batch_size, MAX_BATCH_SIZE)
                        if was_quick
                        else max(batch_size // 2, 1)
                    )
                    for answer in answers:
                        if isinstance(answer, Exception):
                            await _abort(context, answer)
                        await context.write(answer)

        return handle

    async def _wait(self, inbox: ReadAhead, context: Context) -> bool:
        if self._closing:
            await _abort(context, UnavailableError(_STOPPING))
        self._idle_streams.add(context)
        try:
            return await inbox.wait()
        finally:
            self._idle_streams.discard(context)


async def _abort(context: Context, error: Exception) -> NoReturn:
    status = status_of(error)
    await context.abort(status.code, status.details, status.trailing_metadata)
