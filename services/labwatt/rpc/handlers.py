"""Turns plain async functions into gRPC handlers that know their caller and report errors."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message

from labwatt.errors import UnavailableError
from labwatt.rpc.callers import ANONYMOUS, Caller, Callers
from labwatt.rpc.status import status_of

Context = grpc.aio.ServicerContext[Any, Any]
# Takes the request, the caller, and the deadline on the monotonic clock.
Method = Callable[[Any, Caller, float | None], Awaitable[Message]]

_STOPPING = "This server is stopping: call again."


class Handlers:
    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._idle_streams: set[Context] = set()
        self._closing = False

    def of(self, service: ServiceDescriptor, methods: dict[str, Method]) -> grpc.GenericRpcHandler:
        """A streaming RPC's method is given one message at a time."""
        handlers = {}
        for rpc in service.methods:
            parse = message_factory.GetMessageClass(rpc.input_type).FromString
            serialize = message_factory.GetMessageClass(rpc.output_type).SerializeToString
            method = methods[rpc.name]
            handlers[rpc.name] = (
                grpc.stream_stream_rpc_method_handler(self._stream(method), parse, serialize)
                if rpc.client_streaming
                else grpc.unary_unary_rpc_method_handler(self._unary(method), parse, serialize)
            )
        return grpc.method_handlers_generic_handler(service.full_name, handlers)

    async def end_streams(self) -> None:
        """Ends idle streams now, and the others after the answer that they are working on."""
        self._closing = True
        for context in list(self._idle_streams):
            with suppress(grpc.aio.BaseError):
                await _abort(context, UnavailableError(_STOPPING))

    def _identify(self, context: Context) -> Caller:
        if not self._callers.are_checked:
            return ANONYMOUS
        metadata = dict(context.invocation_metadata() or ())
        peer = context.auth_context()
        names = [*peer.get("x509_common_name", ()), *peer.get("x509_subject_alternative_name", ())]
        authorization = str(metadata.get("authorization", ""))
        return self._callers.identify(authorization, [name.decode() for name in names])

    def _unary(self, method: Method) -> Callable[[Message, Context], Awaitable[Message]]:
        async def handle(request: Message, context: Context) -> Message:
            try:
                return await method(request, self._identify(context), _deadline(context))
            except Exception as error:
                await _abort(context, error)

        return handle

    def _stream(self, method: Method) -> Callable[[object, Context], Awaitable[None]]:
        async def handle(_requests: object, context: Context) -> None:
            deadline = _deadline(context)
            while (request := await self._next_request(context)) is not grpc.aio.EOF:
                try:
                    # Identified anew for each message, so that a revoked token ends a long stream.
                    response = await method(request, self._identify(context), deadline)
                except Exception as error:
                    await _abort(context, error)
                await context.write(response)

        return handle

    async def _next_request(self, context: Context) -> object:
        if self._closing:
            await _abort(context, UnavailableError(_STOPPING))
        self._idle_streams.add(context)
        try:
            return await context.read()
        finally:
            self._idle_streams.discard(context)


def _deadline(context: Context) -> float | None:
    seconds: float | None = context.time_remaining()
    return None if seconds is None else time.monotonic() + seconds


async def _abort(context: Context, error: Exception) -> NoReturn:
    status = status_of(error)
    await context.abort(status.code, status.details, status.trailing_metadata)
