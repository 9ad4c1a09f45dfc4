"""An HTTP port that shares the gRPC server's callers and limits, and stops as that does."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from labwatt.core.background import repeating
from labwatt.core.errors import (
    DeadlineError,
    InputError,
    OverloadedError,
    UnavailableError,
    drop_traceback,
)
from labwatt.service.http.bodies import Bodies
from labwatt.service.http.browsers import refuse_web_pages
from labwatt.service.http.calls import AiohttpExchange, Arrivals
from labwatt.service.http.connections import Connection, Connections
from labwatt.service.http.failures import failure_of, headers_for
from labwatt.service.http.paths import Paths
from labwatt.service.http.protocol import protocol_factory
from labwatt.service.http.route import TIMEOUT_HEADER, Exchange, HttpReply, HttpRoute
from labwatt.service.listen import MAX_CONNECTION_AGE_SECONDS, ListenSettings
from labwatt.service.permissions import ANONYMOUS
from labwatt.service.rpc.limits import SMALL_BYTES
from labwatt.service.rpc.parts import UNCOUNTED_BYTES
from labwatt.service.rpc.rpcs import STOPPING, Traffic
from labwatt_client.channel import is_loopback

_REVIEW_SECONDS = 5
_DRAINING_REVIEW_SECONDS = 0.02
# An answer is about a patient, so no proxy may keep it. A browser must not take it for a page.
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Server": "labwatt"}


class HttpServer:
    """Serves routes on the event loop, which must be running."""

    def __init__(
        self,
        listen: ListenSettings,
        port: int,
        routes: Iterable[HttpRoute],
        traffic: Traffic,
        max_body_bytes: int,
    ) -> None:
        """Opens the port, or raises `InputError`."""
        self._paths = Paths(routes)
        self._callers, self._in_flight = traffic.callers, traffic.in_flight
        self._rejections = traffic.rejections
        self._connections = Connections(listen, port, self._in_flight)
        self._bodies = Bodies(max_body_bytes, self._in_flight)
        self._arrivals = Arrivals()
        # A page under another name can pass neither TLS nor the check of its caller.
        is_open = not (listen.tls_cert or self._callers.are_checked)
        self._must_name_loopback = is_open and is_loopback(listen.host)
        self._is_closing = False
        # While this is set, each reply tells its caller to connect again, to another replica.
        self.is_draining = False
        self._url = f"{'https' if listen.tls_cert else 'http'}://{self._connections.address}"

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Prints its URL, and takes calls while the block lasts, or until `close` is called."""
        logging.getLogger("aiohttp.server").addFilter(self._is_worth_logging)
        server = web.Server(self._handle, handler_cancellation=True)
        new_protocol = protocol_factory(server, self._in_flight)
        self._accepting = asyncio.create_task(self._connections.accept(new_protocol))
        print(f"HTTP on {self._url}", flush=True)
        try:
            async with repeating(self._connections.review, _REVIEW_SECONDS, name="connections"):
                yield
        finally:
            self._accepting.cancel()

    async def close(self, grace_seconds: float) -> None:
        """Takes no new calls, and returns once those that were taken have been answered."""
        self._is_closing = self.is_draining = True
        self._accepting.cancel()
        give_up_at = time.monotonic() + grace_seconds
        while self._connections.are_busy() and time.monotonic() < give_up_at:  # noqa: ASYNC110
            await asyncio.sleep(_DRAINING_REVIEW_SECONDS)

    def _is_worth_logging(self, record: logging.LogRecord) -> bool:
        """Takes aiohttp's report of a request that is not HTTP as one more rejection."""
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError):
            self._rejections.note(InputError(), "http", "")
        return not isinstance(error, HttpProcessingError | web.RequestPayloadError)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        route, path_values = await self._paths.match(request)
        connection = self._connections.open.get(request.protocol)
        if connection is None:
            # It has just been ended to make room.
            raise asyncio.CancelledError
        exchange = AiohttpExchange(request, path_values, self._arrivals)
        connection.has_request, connection.waiting_since = True, time.monotonic()
        try:
            reply = await self._answer(route, request, exchange, connection)
        except Exception as error:
            if not exchange.has_method_failed:
                self._rejections.note(error, "http", route.path)
            reply = route.report(failure_of(error))
            reply = reply._replace(headers={**reply.headers, **headers_for(error)})
            drop_traceback(error)
        finally:
            now = time.monotonic()
            connection.has_request, connection.waiting_since = False, now

        if len(reply.body) > SMALL_BYTES:
            self._connections.limit_unsent()
        headers = {"Content-Type": reply.content_type, **_HEADERS, **reply.headers}
        response = web.Response(body=reply.body, status=reply.status, headers=headers)
        if self.is_draining or now - connection.opened_at > MAX_CONNECTION_AGE_SECONDS:
            response.force_close()
        return response

    async def _answer(
        self, route: HttpRoute, request: web.BaseRequest, exchange: Exchange, connection: Connection
    ) -> HttpReply:
        """Makes every check that needs no body, and then has it read and answered in time."""
        headers, in_flight = request.headers, self._in_flight
        refuse_web_pages(headers, self._must_name_loopback)
        exchange.caller = ANONYMOUS
        if route.is_public:
            exchange.body, exchange.deadline = b"", None
            return await route.answer(exchange)
        if self._is_closing:
            raise UnavailableError(STOPPING.details)
        if self._callers.are_checked:
            names = connection.certificate_names(request.transport)
            exchange.caller = self._callers.identify(headers.get("Authorization", ""), names)
        if refusal := in_flight.refusal_if_full():
            raise OverloadedError(refusal.details)
        if TIMEOUT_HEADER not in headers:
            exchange.deadline = None
            return await self._read_and_answer(route, request, exchange, connection)
        seconds = _timeout_seconds(headers[TIMEOUT_HEADER])
        exchange.deadline = time.monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._read_and_answer(route, request, exchange, connection)
        except TimeoutError:
            raise DeadlineError("The deadline passed before the answer: allow more time.") from None

    async def _read_and_answer(
        self, route: HttpRoute, request: web.BaseRequest, exchange: Exchange, connection: Connection
    ) -> HttpReply:
        in_flight = self._in_flight
        exchange.body = await self._bodies.read(request)
        connection.waiting_since, size_bytes = None, len(exchange.body)
        if refusal := in_flight.admit(size_bytes, is_urgent=False):
            raise OverloadedError(refusal.details)
        if size_bytes > UNCOUNTED_BYTES:
            # Each object of JSON becomes a part of a message.
            size_bytes += in_flight.reserve_for(exchange.body.count(b"{"), size_bytes)
        try:
            return await route.answer(exchange)
        finally:
            in_flight.release(size_bytes)


def _timeout_seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"{TIMEOUT_HEADER} is a number above 0, such as 2.5: correct it.")
    return seconds
