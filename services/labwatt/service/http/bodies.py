"""Receives request bodies, and bounds the memory that unfinished ones can hold."""

from http import HTTPStatus

from aiohttp import HttpVersion11, web

from labwatt.core.errors import OverloadedError
from labwatt.service.http.compression import decoded, misencoded_error
from labwatt.service.http.failures import HttpError
from labwatt.service.rpc.limits import SMALL_BYTES, InFlight


class Bodies:
    """Reads bodies, and decompresses those that were sent so."""

    def __init__(self, max_body_bytes: int, in_flight: InFlight) -> None:
        self._max_body_bytes = max_body_bytes
        self._in_flight = in_flight
        self._unfinished_bytes = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        """Returns the request's whole body, or raises `LabwattError` as soon as it is too much."""
        try:
            # A small body has usually come with its headers.
            if request.content.is_eof() and "Content-Encoding" not in request.headers:
                body = request.content.read_nowait()
                self._check_size(len(body))
                return body
            return await self._read_chunks(request)
        except web.RequestPayloadError:
            raise misencoded_error() from None

    async def _read_chunks(self, request: web.BaseRequest) -> bytes:
        encoding = request.headers.get("Content-Encoding") or "identity"
        chunks = decoded(request.content.iter_any(), encoding)
        self._check_size(request.content_length or 0)
        is_waiting = request.headers.get("Expect", "").lower() == "100-continue"
        if is_waiting and request.version == HttpVersion11 and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        # A list of chunks would take many times their size, if they came a byte at a time.
        body = bytearray()
        try:
            async for chunk in chunks:
                body += chunk
                self._unfinished_bytes += len(chunk)
                self._check_size(len(body))
                is_too_much = self._unfinished_bytes > 2 * self._in_flight.max_bytes
                if is_too_much and len(body) > SMALL_BYTES:
                    raise OverloadedError(self._in_flight.shed("transfers").details)
            return bytes(body)
        finally:
            self._unfinished_bytes -= len(body)
            body.clear()

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_body_bytes:
            raise HttpError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"A body may hold {self._max_body_bytes // 2**20} MiB: send less in each call.",
            )
