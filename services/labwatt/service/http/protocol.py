"""aiohttp's protocol for one connection, with a bound on what it holds before a request is taken.

aiohttp bounds each header and each body's buffer, but not their sum. It also parses up to 32
pipelined requests ahead, so anyone who could connect could make one connection hold over 20 MB.
"""

import asyncio
from collections import deque

from aiohttp import EMPTY_PAYLOAD, StreamReader, web

from labwatt.service.rpc.limits import SMALL_BYTES, InFlight

_MAX_HEADERS = 64
# Data is parsed in pieces, so that a body is not counted with the headers that it came behind.
_PIECE_BYTES = 2**14


class BoundedProtocol(web.RequestHandler):
    """Ends its connection if unfinished headers and pipelined requests come to over 64 KiB."""

    def __init__(self, server: web.Server, in_flight: InFlight) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=_MAX_HEADERS,
            read_bufsize=SMALL_BYTES,
        )
        self._in_flight = in_flight
        self._newest_body: StreamReader = EMPTY_PAYLOAD
        # These are the sizes of the requests in aiohttp's queue, `_messages`, and of the next one.
        self._queued_bytes: deque[int] = deque()
        self._unfinished_bytes = 0

    def data_received(self, data: bytes) -> None:
        while len(self._queued_bytes) > len(self._messages):
            self._queued_bytes.popleft()
        # aiohttp calls this with no data, to carry on with what it had put aside.
        for start in range(0, len(data) or 1, _PIECE_BYTES):
            self._parse(data[start : start + _PIECE_BYTES])
            if self.transport and sum(self._queued_bytes) + self._unfinished_bytes > SMALL_BYTES:
                self._in_flight.shed("transfers")
                self.transport.abort()
                return

    def _parse(self, piece: bytes) -> None:
        # The body of the request that is being answered, or is next, has limits of its own.
        if self._newest_body.is_eof() or len(self._messages) > 1:
            self._unfinished_bytes += len(piece)
        super().data_received(piece)
        while len(self._queued_bytes) < len(self._messages):
            self._queued_bytes.append(self._unfinished_bytes)
            self._unfinished_bytes = 0
            _, self._newest_body = self._messages[-1]
